"""A sparse index of where a shard's records start, and reading a span of them through it."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.records.reader import START, Position, checked


class OffsetIndex(NamedTuple):
    """Record records_at[i] of a shard starts at offsets[i]. The last pair is the file's end."""

    shard: Shard
    compression: str
    records_at: "array[int]"
    offsets: "array[int]"

    @property
    def records(self) -> int:
        return self.records_at[-1]

    @property
    def size(self) -> int:
        return self.offsets[-1]

    def span(self, start: int, stop: int) -> "Span":
        mark = bisect_right(self.records_at, start) - 1
        entry = (
            Position(self.records_at[mark], self.offsets[mark])
            if self.compression == "none"
            else START
        )
        return Span(self.shard, entry, start, stop)

    def bytes_before(self, record: int) -> float:
        mark = min(bisect_right(self.records_at, record), len(self.records_at) - 1)
        (low, high), (start, end) = (
            self.records_at[mark - 1 : mark + 1],
            self.offsets[mark - 1 : mark + 1],
        )
        return start + (end - start) * (record - low) / (high - low)


def index_offsets(shard_and_spacing: tuple[Shard, int], tick: Callable[[int], None]) -> OffsetIndex:
    shard, spacing = shard_and_spacing
    records_at, offsets, end = array("q", [0]), array("q", [0]), START
    with open_shard(shard) as reader:
        for block in reader.blocks(skim=True):
            end = block.end
            while offsets[-1] + spacing <= end.offset:
                index = bisect_right(block.bounds, offsets[-1] + spacing - block.start.offset - 1)
                records_at.append(block.position(index).record)
                offsets.append(block.position(index).offset)
    if end.record > records_at[-1]:
        records_at.append(end.record)
        offsets.append(end.offset)
    tick(shard.file.size)
    return OffsetIndex(shard, reader.compression, records_at, offsets)


class Span(NamedTuple):
    """A shard's records from `start` up to `stop`. Reading begins at `entry`."""

    shard: Shard
    entry: Position
    start: int
    stop: int

    def framed(self) -> Iterator[bytes]:
        """The records as they are stored, each with both CRCs checked."""
        reached = self.entry.record
        with open_shard(self.shard) as reader:
            for block in reader.blocks(self.entry):
                for sound in checked(iter([block.between(self.start, self.stop)])):
                    yield from sound.framed()
                if (reached := block.end.record) >= self.stop:
                    return
        raise TfrecError(
            f"{self.shard.name}: it changed while it was read, and ends at record {reached}"
        )
