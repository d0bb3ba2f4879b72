"""Reading all records of some shards in workers. A large shard is divided among them."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Finding, Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.resources import worker_count
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard, is_pipe
from tfrec_cli.dataset.spans import OffsetIndex, Span, SpanReader, divided, index_offsets
from tfrec_cli.pipeline.executors.base import Executor, InlineExecutor, Tick
from tfrec_cli.pipeline.executors.running import make_executor, run_all
from tfrec_cli.records.crc import CRC32C_POLYNOMIAL, join_crcs

R = TypeVar("R")

# The bytes that one process reads before another has started.
_WORTH_WORKERS = {"framing": 32 << 20, "parsing": 2 << 20}
_SMALLEST_SPAN = 1 << 20


class Scanned(NamedTuple, Generic[R]):
    """What was made of one shard."""

    shard: Shard
    results: list[tuple[Span, R]]  # in the order of the records
    records: int
    crc: int
    gzip_members: int

    @property
    def difference(self) -> Finding | None:
        """From its manifest."""
        return self.shard.difference(self.records, self.crc)


def reading_executor(
    kind: str, workers: int | None, *datasets: ShardSet, work: str | None, tasks: int | None = None
) -> Executor:
    """On this machine, workers are started only where that pays, and no more than `tasks`.

    `work` is "framing" or "parsing", or None if little of the datasets is read.
    """
    if values.choice("--executor", kind) == "local":
        workers = min(worker_count(workers), sys.maxsize if tasks is None else tasks)
        pays = work and sum(one.size for one in datasets) > _WORTH_WORKERS[work]
        is_inline = workers < 2 or not pays or any(one.has_pipes for one in datasets)
        return InlineExecutor() if is_inline else make_executor(kind, workers)
    shards = [shard for dataset in datasets for shard in dataset.shards]
    if any(is_pipe(shard.source_path) or shard.name == "stdin" for shard in shards):
        raise UsageError("--executor ray: a cluster cannot read a pipe; save it as a file first")
    executor = make_executor(kind, workers)
    executor.require_shared(shard.file.path for shard in shards)
    return executor


def scan(
    function: Callable[[SpanReader], R],
    shards: Sequence[Shard],
    executor: Executor,
    listener: Listener,
    *,
    title: str = "reading",
    divides: bool = True,
) -> list[Scanned[R]]:
    """Dividing a shard takes a pass over its headers, which only pays for work that parses."""
    size = sum(shard.file.size for shard in shards)
    listener.begin(title, size, "B")
    fair = max(-(-size // executor.workers), _SMALLEST_SPAN)
    divides &= executor.workers > 1
    # A shard that is only a little over a worker's share is not worth that pass.
    spans = [
        divided(one, fair) if divides and one.file.size > 1.2 * fair else [Span(one)]
        for one in shards
    ]
    tasks = [span for some in spans for span in some]
    read = partial(_read, function)
    outcomes = iter(run_all(executor, read, tasks, lambda one: one.shard.name, listener.advance))
    scanned = []
    for shard, some in zip(shards, spans, strict=True):
        whole = Scanned[R](shard, [], 0, 0, 0)
        for span, (result, records, size, crc, members) in zip(some, outcomes, strict=False):
            crc = join_crcs(whole.crc, crc, size, CRC32C_POLYNOMIAL) if whole.results else crc
            results = [*whole.results, (span, result)]
            whole = Scanned(shard, results, whole.records + records, crc, members)
        scanned.append(whole)
    return scanned


def results_of(scanned: Sequence[Scanned[R]], note: Callable[[str], None]) -> list[tuple[Span, R]]:
    """Those of all spans. A shard that differs from its manifest is noted."""
    for difference in filter(None, (one.difference for one in scanned)):
        note(str(difference))
    return [result for one in scanned for result in one.results]


def _read(
    function: Callable[[SpanReader], R], span: Span, tick: Tick
) -> tuple[R, int, int, int, int]:
    result = function(reader := SpanReader(span, tick))
    reader.tell_progress()
    return result, reader.records, reader.size, reader.crc, reader.gzip_members


def index_shards(
    shards: Sequence[Shard], executor: Executor, listener: Listener, spacing: int
) -> list[OffsetIndex]:
    listener.begin("counting", sum(shard.file.size for shard in shards), "B")
    tasks = [(shard, spacing) for shard in shards]
    return run_all(executor, index_offsets, tasks, lambda task: task[0].name, listener.advance)
