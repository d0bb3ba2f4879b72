"""Counting records by walking them. A manifest is never trusted."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text, found_keys
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.dataset.shard import OffsetIndex, Shard
from tfrec_cli.infer import Overrides
from tfrec_cli.ops.select import Selection, SelectionOptions
from tfrec_cli.pipeline.executors import WORTH_WORKERS, each_shard, reading_executor
from tfrec_cli.pipeline.executors.base import R, Tick
from tfrec_cli.records.reader import Block

ABSENT = "(none)"
_LARGEST_VALUE = 200
_SKIMMED_RECORD = 16 << 10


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


class _ValueCounts(NamedTuple):
    records: int
    counts: Counter[object]
    keys: set[str]
    notes: list[str]


def run(options: CountOptions, listener: Listener) -> CountResult:
    selection = Selection.of(options)
    selection.refuse_idle(options)
    selection.refuse_idle_seed()
    with open_dataset(options, listener, one_pass=not selection) as dataset:
        chosen: dict[Shard, OffsetIndex] = {}
        if selection:
            from tfrec_cli.ops.select.stored import WORTH_CHOOSING_IN_WORKERS, index_and_choose

            is_slow = dataset.size > WORTH_CHOOSING_IN_WORKERS
            with reading_executor("local", options.workers, worth_workers=is_slow) as executor:
                _, files = index_and_choose(
                    dataset, options, selection, options, executor, listener
                )
            chosen = {file.shard: file for file in files}
        if options.by not in (None, "file", "split"):
            return _count_by_feature(dataset, chosen, str(options.by), options.workers, listener)
        counts: Counter[str] = Counter()
        if chosen:
            by_shard = {shard: file.records for shard, file in chosen.items()}
        else:
            by_shard = _count_shards(dataset, options.workers, listener)
        for shard, records in by_shard.items():
            counts[shard.split if options.by == "split" else shard.name] += records
    return CountResult(counts.total(), dict(counts) if options.by else {}, listener.notes)


def _count_shards(dataset: ShardSet, workers: int | None, listener: Listener) -> dict[Shard, int]:
    slow = (
        dataset.size > WORTH_WORKERS and not dataset.has_pipes and not _is_quickly_skimmed(dataset)
    )
    counts = dict(_each_shard(_count_records, dataset, workers, listener, is_slow=slow))
    for shard, records in counts.items():
        if difference := shard.difference(records):
            listener.note(str(difference))
    return counts


def _each_shard(
    function: Callable[[Shard, Tick], R],
    dataset: ShardSet,
    workers: int | None,
    listener: Listener,
    *,
    is_slow: bool,
) -> Iterator[tuple[Shard, R]]:
    with reading_executor(
        "local", workers, dataset, worth_workers=is_slow, tasks=len(dataset.shards)
    ) as executor:
        return each_shard(function, dataset, executor, listener)


def _is_quickly_skimmed(dataset: ShardSet) -> bool:
    """Jumping over a few gigabytes of large local records is over before a worker has started."""
    first = dataset.shards[0].file.path
    if storage.is_url(first) or dataset.size > 100 * WORTH_WORKERS:
        return False
    return _SKIMMED_RECORD < int.from_bytes(storage.read(first, 8), "little") < 1 << 32


def _count_records(shard: Shard, tick: Tick) -> int:
    records = shard.count_records()
    tick(shard.file.size)
    return records


def _count_by_feature(
    dataset: ShardSet,
    chosen: Mapping[Shard, OffsetIndex],
    key: str,
    workers: int | None,
    listener: Listener,
) -> CountResult:
    records, counts, keys = 0, Counter[object](), set[str]()
    slow = dataset.size > WORTH_WORKERS // 8
    for _, found in _each_shard(
        partial(_count_values, key, chosen), dataset, workers, listener, is_slow=slow
    ):
        records += found.records
        counts.update(found.counts)
        keys.update(found.keys)
        for note in found.notes:
            listener.note_once(note)
    if records and key not in keys:
        from tfrec_cli.ops.select.stored import own_key

        if not dataset.has_pipes and (own := own_key(dataset, key, keys)) in keys:
            listener.note(f'no record has "{key}", so this counts by "{own}"')
            return _count_by_feature(dataset, chosen, own, workers, listener)
        raise TfrecError(f'--by: no record has "{key}" {found_keys(key, keys)}')
    by_text = Counter[str]()  # the number 1 and the text "1" share a row
    for value in sorted(counts, key=lambda value: (isinstance(value, str), value)):
        by_text[str(value)] += counts[value]
    return CountResult(records, dict(by_text), listener.notes)


def _count_values(
    key: str, chosen: Mapping[Shard, OffsetIndex], shard: Shard, tick: Tick
) -> _ValueCounts:
    """Each value of a list counts, so this also counts objects by class."""
    from tfrec_cli.records.columns import parse_columns
    from tfrec_cli.records.parse import parse

    records, counts, keys = 0, Counter[object](), set[str]()
    notes: list[str] = []
    blocks: Iterator[list[bytes]] = map(Block.payloads, shard.blocks(notes.append))
    if chosen:
        blocks = ([payload] for _, payload in chosen[shard].payloads())
    for payloads in blocks:
        records += len(payloads)
        found: list[object] = []
        if (columns := parse_columns(payloads)) and key in columns:
            keys.update(columns)
            found = columns[key].values.tolist() + [ABSENT] * int((columns[key].counts == 0).sum())
        else:
            for example in map(parse, payloads):
                keys.update(example.features if example else ())
                found += (example.values(key) if example else ()) or [ABSENT]
        for value in found:
            if not isinstance(value, bytes):
                counts[value if value == value else "nan"] += 1  # no NaN equals another
            elif len(value) <= _LARGEST_VALUE:
                counts[as_text(value)] += 1
            else:
                raise TfrecError(f'--by: "{key}" holds {len(value):,} bytes, too much to count by')
    tick(shard.file.size)
    return _ValueCounts(records, counts, keys, notes)
