"""Choosing an executor, and running a function over items on it, with retries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.resources import worker_count
from tfrec_cli.pipeline.executors.base import (
    Executor,
    R,
    T,
    Tick,
    WorkerDeath,
    no_tick,
)

ATTEMPTS = 3


def make_executor(kind: str, workers: int | None) -> Executor:
    if values.choice("--executor", kind) == "ray":
        from tfrec_cli.pipeline.executors.ray import RayExecutor

        return RayExecutor(None if workers is None else worker_count(workers))
    from tfrec_cli.pipeline.executors.local import ProcessExecutor

    return ProcessExecutor(worker_count(workers))


def map_with_retries(
    executor: Executor, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
) -> Iterator[tuple[int, R | WorkerDeath]]:
    """Like `Executor.map`, but an item is lost only if its worker dies at every attempt."""
    fresh = ((number, item, 1) for number, item in enumerate(items))
    lost: list[tuple[int, T, int]] = []
    running: dict[int, tuple[int, T, int]] = {}

    def draw() -> Iterator[T]:
        for slot in count():
            if not (entry := lost.pop(0) if lost else next(fresh, None)):
                return
            running[slot] = entry
            yield entry[1]

    while True:
        for slot, outcome in executor.map(function, draw(), tick):
            number, item, attempt = running.pop(slot)
            if isinstance(outcome, WorkerDeath) and attempt < ATTEMPTS:
                lost.append((number, item, attempt + 1))
            else:
                yield number, outcome
        if not lost:
            return


def try_all(
    executor: Executor,
    function: Callable[[T, Tick], R],
    items: Sequence[T],
    tick: Tick = no_tick,
) -> list[R | WorkerDeath]:
    """The outcomes in order."""
    outcomes = dict(map_with_retries(executor, function, items, tick))
    return [outcomes[number] for number in range(len(items))]


def run_all(
    executor: Executor,
    function: Callable[[T, Tick], R],
    items: Sequence[T],
    describe: Callable[[T], Any],
    tick: Tick = no_tick,
) -> list[R]:
    """The results in order, or an error that describes an item that is lost."""
    results = []
    for item, outcome in zip(items, try_all(executor, function, items, tick), strict=True):
        if isinstance(outcome, WorkerDeath):
            raise TfrecError(f"{describe(item)}: {outcome.cause}, {ATTEMPTS} times")
        results.append(outcome)
    return results
