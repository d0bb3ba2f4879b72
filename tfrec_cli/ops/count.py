"""Counting records by walking them. A manifest is never trusted."""

from collections import Counter
from dataclasses import dataclass, field

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.select.options import Selection, SelectionOptions
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.scan import reading_executor

_SKIMMED_RECORD, _LARGEST_SKIMMED = 16 << 10, 3 << 30


@dataclass(frozen=True)
class CountOptions(DatasetOptions, SelectionOptions, Overrides):
    """The options of `count`."""

    by: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class CountResult:
    """What `count` found."""

    records: int
    counts: dict[str, int] = field(default_factory=dict)  # with `by`
    notes: list[str] = field(default_factory=list)


def run(options: CountOptions, listener: Listener) -> CountResult:
    selection = Selection.of(options)
    selection.refuse_idle(options)
    selection.refuse_idle_seed()
    is_by_feature = options.by not in (None, "file", "split")
    with open_dataset(options, listener, one_pass=not (selection or is_by_feature)) as dataset:
        chosen: dict[Shard, OffsetIndex] = {}
        if selection:
            from tfrec_cli.ops.select.stored import index_and_choose

            with reading_executor("local", options.workers, dataset, work="parsing") as executor:
                _, files = index_and_choose(
                    dataset, options, selection, options, executor, listener
                )
            chosen = {file.shard: file for file in files}
        if is_by_feature:
            from tfrec_cli.ops.valuecounts import count_values

            with reading_executor("local", options.workers, dataset, work="parsing") as executor:
                found = count_values(dataset, chosen, str(options.by), options, executor, listener)
            return CountResult(*found, listener.notes)
        counts: Counter[str] = Counter()
        if chosen:
            by_shard = {shard: file.records for shard, file in chosen.items()}
        else:
            by_shard = _count_shards(dataset, options.workers, listener)
        for shard, records in by_shard.items():
            counts[shard.split if options.by == "split" else shard.name] += records
    return CountResult(counts.total(), dict(counts) if options.by else {}, listener.notes)


def _count_shards(dataset: ShardSet, workers: int | None, listener: Listener) -> dict[Shard, int]:
    shards, work = (
        dataset.shards,
        None if dataset.has_pipes or _is_quickly_skimmed(dataset) else "framing",
    )
    with reading_executor("local", workers, dataset, work=work, tasks=len(shards)) as executor:
        listener.begin("reading", dataset.size, "B")
        found = run_all(executor, _count_records, shards, lambda one: one.name, listener.advance)
    counts = dict(zip(shards, found, strict=True))
    for shard, records in counts.items():
        if difference := shard.difference(records):
            listener.note(str(difference))
    return counts


def _is_quickly_skimmed(dataset: ShardSet) -> bool:
    """Jumping over a few gigabytes of large local records is over before a worker has started."""
    first = dataset.shards[0].file.path
    if storage.is_url(first) or dataset.size > _LARGEST_SKIMMED:
        return False
    return _SKIMMED_RECORD < int.from_bytes(storage.read(first, 8), "little") < 1 << 32


def _count_records(shard: Shard, tick: Tick) -> int:
    records = shard.count_records()
    tick(shard.file.size)
    return records
