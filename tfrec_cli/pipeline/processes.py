"""Worker processes on this machine.

`multiprocessing.Pool` hangs when a worker dies, leaves orphans when its parent does, and needs a
main guard under `spawn`. These workers have a pipe each, and none of those faults.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from tfrec_cli.pipeline.executor import Executor, InlineExecutor, Lost, R, T, Tick, no_tick

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class ProcessExecutor(Executor):
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._processes: dict[Connection, BaseProcess] = {}
        self._inline = (
            multiprocessing.current_process().daemon
        )  # such a process may have no children

    def __enter__(self) -> "ProcessExecutor":
        # Forked before the plan is made, they hold no copy of it.
        while not self._inline and _can_fork() and len(self._processes) < self.workers:
            self._start()
        return self

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | Lost]]:
        if self._inline:
            yield from InlineExecutor().map(function, items, tick)
            return
        waiting = enumerate(items)
        busy: dict[Connection, int] = {}
        try:
            while True:
                while len(busy) < self.workers and (entry := next(waiting, None)):
                    pipe = (
                        next((p for p in self._processes if p not in busy), None) or self._start()
                    )
                    busy[pipe] = entry[0]
                    with contextlib.suppress(ConnectionError):  # its death shows when it is read
                        pipe.send((function, entry[1]))
                if not busy:
                    return
                for ready in wait(list(busy)):
                    assert isinstance(ready, Connection)
                    kind, content = self._receive(ready)
                    if kind == "tick":
                        tick(content)
                    elif kind == "error":
                        raise content
                    else:
                        yield busy.pop(ready), content
        finally:
            self._stop(list(busy))

    def close(self) -> None:
        self._stop(list(self._processes))

    def _receive(self, pipe: Connection) -> tuple[str, Any]:
        try:
            message: tuple[str, Any] = pipe.recv()
        except (EOFError, OSError):
            process = self._processes[pipe]
            process.join(1)
            code = process.exitcode or 0
            self._stop([pipe])
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return "result", Lost(f"the worker died ({how})")
        return message

    def _start(self) -> Connection:
        context: Any = multiprocessing.get_context("fork" if _can_fork() else "spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        # A spawned child would run the caller's script again, and must not hear Ctrl-C meanwhile.
        main = sys.modules["__main__"]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            sys.modules["__main__"] = types.ModuleType("__main__")
            process.start()
            self._processes[ours] = process
        finally:
            sys.modules["__main__"] = main
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        pipe: Connection = ours
        return pipe

    def _stop(self, pipes: list[Connection]) -> None:
        stopping = [(pipe, self._processes.pop(pipe)) for pipe in pipes if pipe in self._processes]
        for _, process in stopping:
            process.kill()
        for pipe, process in stopping:
            process.join()
            pipe.close()


def _can_fork() -> bool:
    """Forking takes a millisecond, but is safe only while no other thread can hold a lock."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (
        sys.platform == "linux"
        and chosen in (None, "fork")
        and len(os.listdir("/proc/self/task")) == 1
    )


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, item = pipe.recv()
            try:
                message = "result", function(item, lambda done: pipe.send(("tick", done)))
            except Exception as error:
                import traceback

                error.add_note(traceback.format_exc())
                message = "error", error
            pipe.send(message)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
