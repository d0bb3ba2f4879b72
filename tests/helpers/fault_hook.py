"""Faults for a tfrec process and its workers, which load this file as `sitecustomize`.

Python's audit events show each step on the file system just before it is taken, so the product
needs no hooks. `faults.Sabotage` describes the fault.
"""

import contextlib
import errno
import json
import multiprocessing
import os
import re
import signal
import sys
import time

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")
SIGKILL = 9  # Windows takes any number as the exit code
ACCESS_VIOLATION = 0xC0000005 - (1 << 32)
FAR = 1 << 30


def strike(action, folder):
    if action == "kill":
        os.kill(os.getpid(), SIGKILL)
    elif action == "segfault":
        os.kill(os.getpid(), ACCESS_VIOLATION if sys.platform == "win32" else signal.SIGSEGV)
    elif action == "exhaust memory":
        raise MemoryError
    elif action == "fill disk":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    elif action == "hold":
        os.close(os.open(f"{folder}/held-{os.getpid()}", os.O_WRONLY | os.O_CREAT))
        while not os.path.exists(f"{folder}/released"):
            time.sleep(0.02)


@contextlib.contextmanager
def turn(log):
    """Forked workers share the position in the log."""
    if sys.platform == "win32":
        os.lseek(log, FAR, os.SEEK_SET)
        while True:
            with contextlib.suppress(PermissionError):
                msvcrt.locking(log, msvcrt.LK_NBLCK, 1)
                break
        yield
        os.lseek(log, FAR, os.SEEK_SET)
        msvcrt.locking(log, msvcrt.LK_UNLCK, 1)
    else:
        fcntl.lockf(log, fcntl.LOCK_EX)
        yield
        fcntl.lockf(log, fcntl.LOCK_UN)


def install(fault, folder):
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
    log = os.open(f"{folder}/log", flags)

    def hook(event, arguments):
        if (event != "open" and event not in CHANGES) or "held-" in str(arguments[0]):
            return
        step = f"{event} {arguments[0]} {arguments[1]}".replace(os.sep, "/")
        in_worker = multiprocessing.parent_process() is not None
        if re.search(fault["at"], step) and not (in_worker and fault["parent_only"]):
            # Lines of one length, so that the position in the log counts for all processes.
            with turn(log):
                os.write(log, f"{step[-199:]:199}\n".encode())
                number = os.lseek(log, 0, os.SEEK_CUR) // 200
            if fault["first"] <= number < fault["first"] + fault["times"]:
                strike(fault["action"], folder)

    if fault["spawn"] and "--multiprocessing-fork" not in sys.orig_argv:
        multiprocessing.set_start_method("spawn")
    sys.addaudithook(hook)


if __name__ == "sitecustomize":
    install(json.loads(os.environ["FAULT"]), os.path.dirname(__file__))
