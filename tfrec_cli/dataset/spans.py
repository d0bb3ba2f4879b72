"""Runs of one shard's records, and the index that finds where they begin."""

import contextlib
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count, pairwise
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Finding
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.records.crc import crc32c
from tfrec_cli.records.reader import START, Block, Position, checked

TO_THE_END = sys.maxsize
_TICK_BYTES = 32 << 20


class Span(NamedTuple):
    """A shard's records from `start` up to `stop`. Reading begins at `entry`."""

    shard: Shard
    entry: Position = START
    start: int = 0
    stop: int = TO_THE_END
    flags: bytearray | None = None  # for each of them, whether it is one of the span's
    end: int | None = None  # an offset at which they are over

    @property
    def records(self) -> int:
        return self.stop - self.start if self.flags is None else self.flags.count(1)

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop, self.flags) == (0, TO_THE_END, None)

    def holds(self, record: int) -> bool:
        return self.flags is None or bool(self.flags[record - self.start])

    def checked_blocks(self) -> Iterator[Block]:
        """Like `blocks`, but a bad payload among the span's own records is raised."""
        for block in self.blocks():
            for damage in block.bad_payloads():
                if self.holds(damage.record):
                    raise damage.at(self.shard.name)
            yield block

    def framed(self) -> Iterator[bytes]:
        """The records as they are stored, each with both CRCs checked."""
        for block in self.checked_blocks():
            if self.flags is None:
                yield from block.framed()
            else:
                first = block.start.record - self.start
                yield from compress(block.framed(), self.flags[first : first + block.records])

    def payloads_of(self, records: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """Those of these records that it has, in order. Damage, which is known, ends them."""
        if not (left := sorted((n for n in records if self.start <= n < self.stop), reverse=True)):
            return
        with contextlib.suppress(Damage):
            for block in self.blocks():
                while left and left[-1] < block.end.record:
                    record = left.pop()
                    yield record, block.between(record, record + 1).payloads()[0]
                if not left:
                    return

    def blocks(self) -> Iterator[Block]:
        """All records from `start` up to `stop`. Their payloads are not checked."""
        reached = self.entry.record
        with open_shard(self.shard, stop=self.end) as reader:
            for block in reader.blocks(self.entry):
                if (wanted := block.between(self.start, self.stop)).records:
                    yield wanted
                if (reached := block.end.record) >= self.stop:
                    return
        if self.stop != TO_THE_END:
            raise TfrecError(
                f"{self.shard.name}: it changed while it was read, and ends at record {reached}"
            )


class OffsetIndex(NamedTuple):
    """Record records_at[i] of a shard starts at offsets[i]. The last pair is the file's end.

    With `kept` it stands for only those records, and their sizes are estimates.
    """

    shard: Shard
    compression: str
    records_at: "array[int]"
    offsets: "array[int]"
    difference: Finding | None = None  # from its manifest
    kept: "array[int] | None" = None
    is_unread: bool = False

    @classmethod
    def by_manifest(cls, shard: Shard) -> "OffsetIndex":
        """For an uncompressed shard that is not read now. Its span checks the manifest."""
        assert shard.entry
        ends = array("q", [0, shard.entry.records]), array("q", [0, shard.file.size])
        return cls(shard, "none", *ends, is_unread=True)

    def only(self, flags: bytes) -> "OffsetIndex":
        return self._replace(kept=array("q", compress(count(), flags)))

    @property
    def records(self) -> int:
        return self.records_at[-1] if self.kept is None else len(self.kept)

    @property
    def size(self) -> int:
        return self.offsets[-1] * self.records // max(self.records_at[-1], 1)

    def span(self, start: int, stop: int) -> "Span":
        flags = None
        if self.kept is not None:
            chosen = self.kept[start:stop]
            start, stop = chosen[0], chosen[-1] + 1
            flags = bytearray(stop - start)
            for record in chosen:
                flags[record - start] = 1
        mark = bisect_right(self.records_at, start) - 1
        if self.compression != "none":
            return Span(self.shard, START, start, stop, flags)
        entry = Position(self.records_at[mark], self.offsets[mark])
        end = self.offsets[min(bisect_left(self.records_at, stop), len(self.offsets) - 1)]
        return Span(self.shard, entry, start, stop, flags, end)

    def payloads(self) -> Iterator[tuple[Position, bytes]]:
        """Each payload that is kept, checked, with its position."""
        if not self.records:
            return
        span = self.span(0, self.records)
        for block in span.checked_blocks():
            for position, payload in block.placed_payloads():
                if span.holds(position.record):
                    yield position, payload

    def bytes_before(self, record: int) -> float:
        if self.kept is not None:
            return self.size * record / self.records
        mark = min(bisect_right(self.records_at, record), len(self.records_at) - 1)
        (low, high), (start, end) = (
            self.records_at[mark - 1 : mark + 1],
            self.offsets[mark - 1 : mark + 1],
        )
        return start + (end - start) * (record - low) / (high - low)


def index_offsets(shard_and_spacing: tuple[Shard, int], tick: Callable[[int], None]) -> OffsetIndex:
    shard, spacing = shard_and_spacing
    records_at, offsets, end = array("q", [0]), array("q", [0]), START
    with open_shard(shard, checksum=bool(shard.entry)) as reader:
        for block in reader.blocks(skim=not shard.entry):
            end = block.end
            while offsets[-1] + spacing <= end.offset:
                index = bisect_right(block.bounds, offsets[-1] + spacing - block.start.offset - 1)
                records_at.append(block.position(index).record)
                offsets.append(block.position(index).offset)
    if end.record > records_at[-1]:
        records_at.append(end.record)
        offsets.append(end.offset)
    tick(shard.file.size)
    difference = shard.difference(end.record, reader.crc)
    return OffsetIndex(shard, reader.compression, records_at, offsets, difference)


def divided(shard: Shard, most_bytes: int) -> list[Span]:
    """Spans of about equal size. A damaged file stays whole, and its reader says what is wrong."""
    count = -(-shard.file.size // most_bytes)
    try:
        if count < 2 or not shard.is_seekable():
            return [Span(shard)]
        index = index_offsets(
            (shard._replace(entry=None), -(-shard.file.size // count)), lambda _: None
        )
    except (Damage, OSError):
        return [Span(shard)]
    return [index.span(*ends)._replace(shard=shard) for ends in pairwise(index.records_at)]


class SpanReader:
    """Reads a span once, and keeps what it takes to compare the shard with its manifest."""

    def __init__(self, span: Span, tick: Callable[[int], None]) -> None:
        self.span, self.shard, self._tick = span, span.shard, tick
        self.records = self.size = self.crc = self.gzip_members = self._told = 0
        self.compression = "none"  # known from the first block on

    def checked(self) -> Iterator[Block]:
        """Damage is raised."""
        try:
            yield from checked(self.blocks())
        except Damage as damage:
            raise damage.at(self.shard.name) from None

    def blocks(self) -> Iterator[Block]:
        """Their payloads are not checked."""
        for block in self._whole() if self.span.is_whole else self._part():
            self.records += block.records
            yield block
            if self.size > self._told + _TICK_BYTES:
                self.tell_progress()

    def tell_progress(self) -> None:
        self._tick(self.size - self._told)
        self._told = self.size

    def _whole(self) -> Iterator[Block]:
        with open_shard(self.shard, checksum=bool(self.shard.entry)) as reader:
            self.compression = reader.compression
            for block in reader.blocks():
                self.size = reader.size
                yield block
        self.size, self.crc, self.gzip_members = reader.size, reader.crc, reader.gzip_members

    def _part(self) -> Iterator[Block]:
        for block in self.span.blocks():
            stored = memoryview(block.data)[block.bounds[0] : block.bounds[-1]]
            self.size += len(stored)
            self.crc = crc32c(stored, self.crc) if self.shard.entry else 0
            yield block
