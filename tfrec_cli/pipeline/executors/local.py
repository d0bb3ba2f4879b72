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
from collections.abc import Callable, Container, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from tfrec_cli.core.resources import tune_memory
from tfrec_cli.pipeline.executors.base import (
    OUT_OF_MEMORY,
    Executor,
    InlineExecutor,
    R,
    T,
    Tick,
    WorkerDeath,
    no_tick,
)

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_MAIN_LOCK = threading.Lock()
_DESCRIPTORS_PER_WORKER = 4  # three pipes, and room for the files that the parent reads
_MOST_ON_WINDOWS = 61  # a process can wait for no more pipes at once


class ProcessExecutor(Executor):
    """Runs items in worker processes, and replaces a worker that dies."""

    def __init__(self, workers: int) -> None:
        self.workers = min(workers, _most_workers())
        self._processes: dict[Connection, BaseProcess] = {}
        # A daemon, such as a worker of a PyTorch loader, may have no children.
        self._inline = multiprocessing.current_process().daemon

    def __enter__(self) -> "ProcessExecutor":
        # Forked before the plan is made, they hold no copy of it.
        while not self._inline and _can_fork() and len(self._processes) < self.workers:
            self._start()
        return self

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | WorkerDeath]]:
        if self._inline:
            yield from InlineExecutor().map(function, items, tick)
            return
        waiting = enumerate(items)
        busy: dict[Connection, int] = {}
        told: set[Connection] = set()  # the function can hold a large class map, so it is sent once
        try:
            while True:
                while len(busy) < self.workers and (entry := next(waiting, None)):
                    pipe = self._idle_worker(busy)
                    busy[pipe] = entry[0]
                    with contextlib.suppress(ConnectionError):  # its death shows when it is read
                        pipe.send((None if pipe in told else function, entry[1]))
                    told.add(pipe)
                if not busy:
                    return
                for ready in cast(list[Connection], wait(list(busy))):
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

    def _idle_worker(self, busy: Container[Connection]) -> Connection:
        for pipe in [pipe for pipe in self._processes if pipe not in busy]:
            if self._processes[pipe].is_alive():
                return pipe
            self._stop([pipe])  # it died while idle, which is no item's fault
        return self._start()

    def _receive(self, pipe: Connection) -> tuple[str, Any]:
        try:
            message: tuple[str, Any] = pipe.recv()
        except (EOFError, OSError):
            process = self._processes[pipe]
            process.join(1)
            code = process.exitcode or 0
            self._stop([pipe])
            return "result", WorkerDeath(f"the worker died ({_ending(code)})")
        return message

    def _start(self) -> Connection:
        method = "fork" if _can_fork() else "spawn"
        context: Any = multiprocessing.get_context(method)
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _deaf_to_interrupts(method):
            with _main_hidden() if method == "spawn" else contextlib.nullcontext():
                process.start()
            self._processes[ours] = process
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


def _ending(code: int) -> str:
    if code < 0:
        return signal.strsignal(-code) or f"signal {-code}"
    return f"exit code {code:#x}" if code > 255 else f"exit code {code}"  # as Windows lists crashes


def _most_workers() -> int:
    if sys.platform == "win32":
        return _MOST_ON_WINDOWS
    import resource

    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if open_files == resource.RLIM_INFINITY:
        return sys.maxsize
    return max(open_files // _DESCRIPTORS_PER_WORKER - 4, 1)


@contextlib.contextmanager
def _deaf_to_interrupts(method: str) -> Iterator[None]:
    """A child that starts in this block does not hear Ctrl-C, which it would die of aloud."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
        return
    if method == "spawn":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # its start unblocks the signals, so it comes first
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned child would run the caller's script again."""
    with _MAIN_LOCK:  # or one thread would put back another's stand-in
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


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
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tune_memory()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        function: Any = None
        while True:
            new_function, item = pipe.recv()
            function = new_function or function
            pipe.send(_attempt(function, item, lambda done: pipe.send(("tick", done))))


def _attempt(function: Callable[[T, Tick], R], item: T, tick: Tick) -> tuple[str, object]:
    try:
        return "result", function(item, tick)
    except MemoryError:
        return "result", OUT_OF_MEMORY
    except Exception as error:
        import traceback

        error.add_note(traceback.format_exc())  # a traceback does not cross a pipe
        return "error", error


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
