"""How a process uses the machine: its cores, background threads, and memory settings."""

import atexit
import contextlib
import contextvars
import gc
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

from tfrec_cli.core import values

T = TypeVar("T")
R = TypeVar("R")

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2 and 1


def worker_count(wanted: int | None) -> int:
    values.at_least("--workers", wanted, 1)
    return wanted or _usable_cores()


def _usable_cores() -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *granted_cores("/sys/fs/cgroup")])


def granted_cores(cgroups: str) -> Iterator[int]:
    """A container sees all of its host's cores, but may be granted the time of only a few."""
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # without a limit, version 2 says "max"
            words: list[str] = []
            for name in names:
                with open(f"{cgroups}/{name}", encoding="ascii") as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                yield math.ceil(quota / period)


def fits_in_memory(size: int) -> bool:
    if sys.platform != "win32":
        return size <= os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import mmap

    try:
        mmap.mmap(-1, size or 1).close()  # Windows promises no more memory than it has
    except (OSError, OverflowError):
        return False
    return True


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """Like `map`, but a little ahead of the caller. The threads end when the generator does."""
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads, "tfrec")
    pending: deque[Future[R]] = deque()
    is_python_ending = sys.is_finalizing  # by then the modules' names may be gone
    try:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if not is_python_ending():  # or it has joined the threads itself
            pool.shutdown(cancel_futures=True)


def tune_memory() -> None:
    """For tfrec's own processes, which are the command and its workers. Never for a caller's."""
    gc.set_threshold(20_000)  # imports and listings make many objects, and hardly a cycle
    atexit.register(gc.freeze)  # nor is it worth looking for one on the way out
    # glibc keeps freed memory up to twice the largest block that it has seen freed. Without this it
    # returns each image's buffers to the kernel, and the page faults cost more than reading does.
    bytes(12 << 20)
