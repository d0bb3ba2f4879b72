"""`part=(rank, world)`: each rank gets one unbroken run of the records, and reads only that."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.offsets import index_path, listed_offsets
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.records.reader import START, Block, Position, checked

_TO_THE_END = sys.maxsize


def share_of(total: int, part: tuple[int, int]) -> range:
    """The numbers of a rank's records. The first ranks take what does not divide."""
    rank, world = part
    each, rest = divmod(total, world)
    return range(rank * each + min(rank, rest), (rank + 1) * each + min(rank + 1, rest))


class ShardSlice(NamedTuple):
    """A shard's records from `start` up to `stop`. Reading begins at `entry`."""

    number: int  # of the shard
    shard: Shard
    entry: Position = START
    start: int = 0
    stop: int = _TO_THE_END
    listed_end: int | None = None  # where an index file makes the next rank begin

    def blocks(self, note: Callable[[str], None] | None) -> Iterator[Block]:
        if (self.start, self.stop) == (0, _TO_THE_END):
            yield from self.shard.blocks(note)
            return
        with open_shard(self.shard) as reader:
            yield from checked(self._within(reader.blocks(self.entry)))

    def _within(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            yield (wanted := block.between(self.start, self.stop))
            if block.end.record >= self.stop:
                if self.listed_end not in (None, wanted.end.offset):
                    raise TfrecError(f"{index_path(self.shard)} does not fit its shard; remove it")
                return


def slices_of(shards: Sequence[Shard], part: tuple[int, int]) -> list[ShardSlice]:
    if part[1] == 1:
        return [ShardSlice(*numbered) for numbered in enumerate(shards)]
    counts = list(map(_count, shards))
    share, slices, before = share_of(sum(counts), part), [], 0
    for number, (shard, records) in enumerate(zip(shards, counts, strict=True)):
        start, stop = max(share.start - before, 0), min(share.stop - before, records)
        if start < stop:
            offsets = listed_offsets(shard) if stop - start < records else None
            entry = Position(start, offsets[start]) if offsets else _skimmed_entry(shard, start)
            # A shard's last rank reads on, so that a wrong count loses no record.
            if stop == records:
                slices.append(ShardSlice(number, shard, entry, start))
            else:
                listed_end = offsets[stop] if offsets else None
                slices.append(ShardSlice(number, shard, entry, start, stop, listed_end))
        before += records
    return slices


def _count(shard: Shard) -> int:
    if shard.entry and shard.entry.records and shard.entry.bytes == shard.file.size:
        return shard.entry.records
    offsets = listed_offsets(shard)
    return len(offsets) - 1 if offsets else shard.count_records()


def _skimmed_entry(shard: Shard, record: int) -> Position:
    if not record:
        return START
    with open_shard(shard) as reader:
        if reader.compression != "none":
            return START
        for block in reader.blocks(skim=True):
            if block.end.record >= record:
                return block.position(record - block.start.record)
    return START
