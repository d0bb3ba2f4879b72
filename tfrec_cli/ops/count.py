"""Counting records by walking them. A manifest is never trusted."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.dataset.shard import OF_SHARDS, Shard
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

    by: str | Iterable[str] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class CountResult:
    """What `count` found."""

    records: int
    counts: dict[str, Any]  # with `by`, and a level for each key
    notes: list[str]


def run(options: CountOptions, listener: Listener) -> CountResult:
    selection = Selection.of(options)
    by = list(dict.fromkeys([options.by] if isinstance(options.by, str) else options.by or ()))
    is_by_label = "label" in by or "label_name" in by
    selection.refuse_idle(replace(options, label_key=None) if is_by_label else options)
    selection.refuse_idle_seed()
    is_by_feature = not OF_SHARDS.keys() >= set(by)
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
                found = count_values(dataset, chosen, by, options, executor, listener)
            return CountResult(found[0], _nested(found[1]), listener.notes)
        counts: Counter[tuple[str, ...]] = Counter()
        if chosen:
            by_shard = {shard: file.records for shard, file in chosen.items()}
        else:
            by_shard = _count_shards(dataset, options.workers, listener)
        for shard, records in by_shard.items():
            counts[tuple(OF_SHARDS[name](shard) for name in by)] += records
    return CountResult(counts.total(), _nested(counts) if by else {}, listener.notes)


def _nested(counts: Mapping[tuple[str, ...], int]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for (*outer, last), count in counts.items():
        reduce(lambda level, value: level.setdefault(value, {}), outer, table)[last] = count
    return table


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
