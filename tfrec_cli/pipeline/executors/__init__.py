"""Choosing an executor, and running a function over items on it, with retries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.resources import worker_count
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import OffsetIndex, Shard, index_offsets, is_pipe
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


def reading_executor(
    kind: str,
    workers: int | None,
    *datasets: ShardSet,
    worth_workers: bool,
    tasks: int | None = None,
) -> Executor:
    """On this machine, workers are started only where that pays, and no more than `tasks`."""
    if values.choice("--executor", kind) == "local":
        workers = worker_count(workers)
        workers = workers if tasks is None else min(workers, tasks)
        is_inline = workers < 2 or not worth_workers or any(one.has_pipes for one in datasets)
        return InlineExecutor() if is_inline else make_executor(kind, workers)
    shards = [shard for dataset in datasets for shard in dataset.shards]
    if any(is_pipe(shard.source_path) or shard.name == "stdin" for shard in shards):
        raise UsageError("--executor ray: a cluster cannot read a pipe; save it as a file first")
    executor = make_executor(kind, workers)
    executor.require_shared(shard.file.path for shard in shards)
    return executor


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


def each_shard(
    function: Callable[[Shard, Tick], R], dataset: ShardSet, executor: Executor, listener: Listener
) -> Iterator[tuple[Shard, R]]:
    listener.begin("reading", dataset.size, "B")
    results = run_all(executor, function, dataset.shards, lambda one: one.name, listener.advance)
    return zip(dataset.shards, results, strict=True)


def index_shards(
    shards: Sequence[Shard], executor: Executor, listener: Listener, spacing: int
) -> list[OffsetIndex]:
    listener.begin("counting", sum(shard.file.size for shard in shards), "B")
    tasks = [(shard, spacing) for shard in shards]
    return run_all(executor, index_offsets, tasks, lambda task: task[0].name, listener.advance)
