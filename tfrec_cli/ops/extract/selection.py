"""Reading the records that `extract` is to write."""

from collections.abc import Iterable, Iterator
from itertools import compress, count, pairwise, repeat

from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet
from tfrec_cli.dataset.recordkeys import RECORD_KEY
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.select.mistakes import refuse_mistakes, why_none_holds
from tfrec_cli.ops.select.options import Selection
from tfrec_cli.ops.select.screen import nothing_left
from tfrec_cli.ops.select.stored import index_and_choose, note_differences, rules_for
from tfrec_cli.ops.select.where import Evidence, RecordFilter
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.plan import PIECE_BYTES
from tfrec_cli.pipeline.scan import index_shards
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.framing import OVERHEAD
from tfrec_cli.records.reader import Position, joined

ChosenRecord = tuple[int, Shard, Position, bytes]  # with its number among all
SkimmedRecord = tuple[int, Shard, Position, int]  # with its payload's size


def chosen_records(
    dataset: ShardSet,
    options: DatasetOptions,
    selection: Selection,
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> tuple[Iterator[ChosenRecord], Iterable[Problem]]:
    """The records, and the rows for those that are dropped.

    All records are tested first, so that a mistake is found before anything is written. They are
    streamed where a mistake would keep nothing, and `--limit` can then end the reading early.
    """
    can_stream = not any(
        one.is_negated or one.operator == "in" or one.key == RECORD_KEY
        for one in selection.conditions
    )
    if can_stream and not selection._replace(conditions=()):
        return _streamed(dataset, selection, overrides, listener), ()
    files, dropped = chosen_files(dataset, options, selection, overrides, executor, listener)
    return _kept(files, listener), dropped


def skimmed_records(dataset: ShardSet, listener: Listener) -> Iterator[SkimmedRecord]:
    """All records of uncompressed shards, unread and unchecked."""
    _begin(dataset, listener)
    numbers = count()
    for shard in dataset.shards:
        with open_shard(shard) as reader:
            for block in reader.blocks(skim=True):
                sizes = (stop - start - OVERHEAD for start, stop in pairwise(block.bounds))
                for position, size in zip(block.positions(), sizes, strict=True):
                    yield next(numbers), shard, position, size
                listener.advance(block.records)


def _begin(dataset: ShardSet, listener: Listener) -> None:
    listed = sum(shard.entry.records for shard in dataset.shards if shard.entry)
    listener.begin("extracting", listed, "records")


def chosen_files(
    dataset: ShardSet,
    options: DatasetOptions,
    selection: Selection,
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> tuple[list[OffsetIndex], Iterable[Problem]]:
    """The same for workers to read: where the records are."""
    if selection:
        screen, files = index_and_choose(dataset, options, selection, overrides, executor, listener)
        screen.refuse_if_empty(dataset.name)
        return files, screen.problems() if screen.dropped else ()
    files = index_shards(dataset.shards, executor, listener, PIECE_BYTES)
    note_differences(files, listener)
    return files, ()


def _kept(files: list[OffsetIndex], listener: Listener) -> Iterator[ChosenRecord]:
    listener.begin("extracting", sum(file.records for file in files), "records")
    before = 0
    for file in files:
        for position, payload in file.payloads():
            yield before + position.record, file.shard, position, payload
            listener.advance(1)
        before += file.records_at[-1]


def _streamed(
    dataset: ShardSet, selection: Selection, overrides: Overrides, listener: Listener
) -> Iterator[ChosenRecord]:
    _begin(dataset, listener)
    rules = rules_for(dataset, selection, overrides, listener) if selection else None
    evidence, number, kept = Evidence(), 0, 0
    for shard in dataset.shards:
        test = rules and RecordFilter(rules.conditions, rules.spec, shard.split)
        for block in joined(shard.blocks(listener.note)) if test else shard.blocks(listener.note):
            verdicts = test.over(RecordBlock.of(block)) if test else repeat(True)
            for own, (position, payload) in compress(
                enumerate(block.placed_payloads(), number), verdicts
            ):
                kept += 1
                yield own, shard, position, payload
            number += block.records
            listener.advance(block.records)
        if test:
            evidence.merge(test.evidence)
    if rules:
        refuse_mistakes(rules.conditions, evidence, rules.spec, rules.keys)
        if not kept:
            raise nothing_left(dataset.name, why_none_holds(rules.conditions, evidence))
