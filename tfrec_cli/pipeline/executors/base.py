"""Executors only map a function over items. Retries and progress sit above them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[int], None]


class WorkerDeath(NamedTuple):
    """The outcome of an item whose worker died or ran out of memory."""

    cause: str


OUT_OF_MEMORY = WorkerDeath("the worker ran out of memory")


def no_tick(_: int) -> None:
    pass


class Executor(ABC):
    """Runs a function on many items, in worker processes or on a cluster."""

    workers = 1
    is_local = True  # or its workers may not see this machine's files

    def require_shared(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Fail every task on a machine that lacks one of these, or its files would seem lost."""

    @abstractmethod
    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | WorkerDeath]]:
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
    """Runs everything in this process."""

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | WorkerDeath]]:
        return ((number, function(item, tick)) for number, item in enumerate(items))
