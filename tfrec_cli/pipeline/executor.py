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
    """The outcome of an item whose worker died or ran out of memory."""

    cause: str


OUT_OF_MEMORY = Lost("the worker ran out of memory")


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

        return RayExecutor(None if workers is None else worker_count(workers))
    from tfrec_cli.pipeline.processes import ProcessExecutor

    return ProcessExecutor(worker_count(workers))


def try_all(
    executor: Executor,
    function: Callable[[T, Tick], R],
    items: Sequence[T],
    tick: Tick = no_tick,
) -> list[R | Lost]:
    """The outcomes in order. An item is lost only if its worker dies at every attempt."""
    outcomes: dict[int, R | Lost] = {}
    waiting = list(range(len(items)))
    for _ in range(ATTEMPTS):
        for index, outcome in executor.map(function, [items[number] for number in waiting], tick):
            outcomes[waiting[index]] = outcome
        waiting = [number for number in waiting if isinstance(outcomes[number], Lost)]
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
        if isinstance(outcome, Lost):
            raise TfrecError(f"{describe(item)}: {outcome.cause}, {ATTEMPTS} times")
        results.append(outcome)
    return results
