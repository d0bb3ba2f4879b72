"""Overlapping work that waits or runs outside the interpreter, with a bounded amount in hand."""

import contextlib
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from tfrec_cli import values

T = TypeVar("T")
R = TypeVar("R")


def worker_count(wanted: int | None) -> int:
    values.at_least("--workers", wanted, 1)
    return wanted or _usable_cores()


def _usable_cores() -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    # A container sees all of its host's cores, but may be granted the time of only a few.
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as limit:
        quota, period = map(int, limit.read().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """Like `map`, but a little ahead of the caller. The threads end when the generator does."""
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads, "tfrec")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
