"""Running the work of a reading command on every shard."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from tfrec_cli.dataset.find import Dataset
from tfrec_cli.dataset.shardfile import Shard
from tfrec_cli.listener import Listener
from tfrec_cli.pipeline.executor import InlineExecutor, Tick, make_executor, run_all
from tfrec_cli.threads import worker_count

R = TypeVar("R")


def each_shard(
    function: Callable[[Shard, Tick], R],
    dataset: Dataset,
    workers: int | None,
    listener: Listener,
    *,
    worth_workers: bool,
) -> Iterator[tuple[Shard, R]]:
    """Run a function on every shard, in other processes only where starting them pays."""
    listener.begin("reading", dataset.size, "B")
    workers = min(worker_count(workers), len(dataset.shards))
    inline = workers < 2 or not worth_workers or dataset.has_pipes
    with InlineExecutor() if inline else make_executor("local", workers) as executor:
        results = run_all(
            executor, function, dataset.shards, lambda shard: shard.name, listener.advance
        )
    return zip(dataset.shards, results, strict=True)
