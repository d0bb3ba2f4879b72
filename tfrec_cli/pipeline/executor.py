"""Executors only map a function over items. Retries and progress sit above them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from tfrec_cli import values
from tfrec_cli.errors import TfrecError
from tfrec_cli.threads import worker_count

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[int], None]
ATTEMPTS = 3


class Lost(NamedTuple):
    """The outcome of an item whose worker died."""

    cause: str


def no_tick(_: int) -> None:
    pass


class Executor(ABC):
    workers = 1

    @abstractmethod
    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | Lost]]:
        """Yield each item's number and outcome as it ends. What the function raises is raised here.

        Items are drawn only as workers become free. The function reports progress to `tick`.
        """

    def close(self) -> None:  # noqa: B027
        """Stop all work at once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InlineExecutor(Executor):
    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | Lost]]:
        return ((number, function(item, tick)) for number, item in enumerate(items))


def make_executor(kind: str, workers: int | None) -> Executor:
    if values.choice("--executor", kind, ("local", "ray")) == "ray":
        from tfrec_cli.pipeline.raycluster import RayExecutor

        return RayExecutor(workers and worker_count(workers))
    from tfrec_cli.pipeline.processes import ProcessExecutor

    return ProcessExecutor(worker_count(workers))


def run_all(
    executor: Executor,
    function: Callable[[T, Tick], R],
    items: Sequence[T],
    describe: Callable[[T], Any],
    tick: Tick = no_tick,
) -> list[R]:
    """The results in order. An item whose worker dies is tried again."""
    results: dict[int, R] = {}
    for attempt in range(1, ATTEMPTS + 1):
        waiting = [number for number in range(len(items)) if number not in results]
        for index, outcome in executor.map(function, (items[n] for n in waiting), tick):
            if not isinstance(outcome, Lost):
                results[waiting[index]] = outcome
            elif attempt == ATTEMPTS:
                raise TfrecError(
                    f"{describe(items[waiting[index]])}: {outcome.cause}, {ATTEMPTS} times"
                )
    return [results[number] for number in range(len(items))]
