"""Faults for a tfrec process and its workers, which load this file as `sitecustomize`.

Python's audit events show each step on the file system just before it is taken, so the product
needs no hooks. `faults.Sabotage` describes the fault.
"""

import contextlib
import errno
import fcntl
import json
import multiprocessing
import os
import re
import signal
import sys
import time

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")


def strike(action, folder):
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif action == "exhaust memory":
        raise MemoryError
    elif action == "fill disk":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    elif action == "hold":
        with contextlib.suppress(FileExistsError):
            os.symlink(str(os.getpid()), f"{folder}/held-{os.getpid()}")
        while not os.path.exists(f"{folder}/released"):
            time.sleep(0.02)


def install(fault, folder):
    log = os.open(f"{folder}/log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def hook(event, arguments):
        if event != "open" and event not in CHANGES:
            return
        step = f"{event} {arguments[0]} {arguments[1]}"
        in_worker = multiprocessing.parent_process() is not None
        if re.search(fault["at"], step) and not (in_worker and fault["parent_only"]):
            # Lines of one length, so that the position in the log counts for all processes.
            fcntl.lockf(log, fcntl.LOCK_EX)  # forked workers share that position
            os.write(log, f"{step[-199:]:199}\n".encode())
            number = os.lseek(log, 0, os.SEEK_CUR) // 200
            fcntl.lockf(log, fcntl.LOCK_UN)
            if fault["first"] <= number < fault["first"] + fault["times"]:
                strike(fault["action"], folder)

    if fault["spawn"] and "--multiprocessing-fork" not in sys.orig_argv:
        multiprocessing.set_start_method("spawn")
    sys.addaudithook(hook)


if __name__ == "sitecustomize":
    install(json.loads(os.environ["FAULT"]), os.path.dirname(__file__))
