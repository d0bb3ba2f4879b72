"""Choosing an executor, and running a function over items on it, with retries."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.resources import worker_count
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import OffsetIndex, Shard, index_offsets
from tfrec_cli.pipeline.executors.base import (
    Executor,
    InlineExecutor,
    R,
    T,
    Tick,
    WorkerDeath,
    no_tick,
)

ATTEMPTS = 3
WORTH_WORKERS = 32 << 20  # bytes: less is read before a worker has started


def make_executor(kind: str, workers: int | None) -> Executor:
    if values.choice("--executor", kind) == "ray":
        from tfrec_cli.pipeline.executors.ray import RayExecutor

        return RayExecutor(None if workers is None else worker_count(workers))
    from tfrec_cli.pipeline.executors.local import ProcessExecutor

    return ProcessExecutor(worker_count(workers))


def local_executor(workers: int | None, *, worth_workers: bool) -> Executor:
    is_inline = worker_count(workers) < 2 or not worth_workers
    return InlineExecutor() if is_inline else make_executor("local", workers)


def try_all(
    executor: Executor,
    function: Callable[[T, Tick], R],
    items: Sequence[T],
    tick: Tick = no_tick,
) -> list[R | WorkerDeath]:
    """The outcomes in order. An item is lost only if its worker dies at every attempt."""
    outcomes: dict[int, R | WorkerDeath] = {}
    waiting = list(range(len(items)))
    for _ in range(ATTEMPTS):
        for index, outcome in executor.map(function, [items[number] for number in waiting], tick):
            outcomes[waiting[index]] = outcome
        waiting = [number for number in waiting if isinstance(outcomes[number], WorkerDeath)]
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


def each_shard(
    function: Callable[[Shard, Tick], R],
    dataset: ShardSet,
    workers: int | None,
    listener: Listener,
    *,
    worth_workers: bool,
) -> Iterator[tuple[Shard, R]]:
    """Run a function on every shard, in other processes only where starting them pays."""
    listener.begin("reading", dataset.size, "B")
    workers = min(worker_count(workers), len(dataset.shards) or 1)
    with local_executor(workers, worth_workers=worth_workers and not dataset.has_pipes) as executor:
        results = run_all(
            executor, function, dataset.shards, lambda shard: shard.name, listener.advance
        )
    return zip(dataset.shards, results, strict=True)


def index_shards(
    shards: Sequence[Shard], executor: Executor, listener: Listener, spacing: int
) -> list[OffsetIndex]:
    listener.begin("counting", sum(shard.file.size for shard in shards), "B")
    tasks = [(shard, spacing) for shard in shards]
    return run_all(executor, index_offsets, tasks, lambda task: task[0].name, listener.advance)
