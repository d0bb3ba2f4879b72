"""`shard`'s work when the order stays: copying spans of uncompressed files."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tfrec_cli.dataset.shardfile import Shard, open_shard
from tfrec_cli.errors import TfrecError
from tfrec_cli.pipeline.executor import Tick
from tfrec_cli.pipeline.plan import Report, Work
from tfrec_cli.records.reader import START, Position, checked
from tfrec_cli.sample import Problem


class Census(NamedTuple):
    """One file, counted. Record records_at[i] starts at offsets[i]; the last pair is the end."""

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


def take_census(shard_and_spacing: tuple[Shard, int], tick: Tick) -> Census:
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
    return Census(shard, reader.compression, records_at, offsets)


class Span(NamedTuple):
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


class SpanWork(NamedTuple):
    spans: list[Span]
    origin: str

    def identity(self) -> Iterable[bytes]:
        return [
            ascii((self.origin, [(s.shard.name, s.start, s.stop) for s in self.spans])).encode()
        ]

    def records(self, report: Report) -> Iterator[bytes | None]:
        for span in self.spans:
            yield from span.framed()


class SpanFeed:
    def __init__(self, split: str, files: Sequence[Census], origin: str) -> None:
        self.split, self._origin = split, origin
        self._files = [file for file in files if file.records]
        self._starts = [0, *accumulate(file.records for file in self._files)]
        self._bytes_before = [0, *accumulate(file.size for file in self._files)]
        self.size = self._bytes_before[-1]
        self.record_bytes = self.size // max(len(self), 1)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: int) -> float:
        """About how many bytes the records up to and including this one take."""
        number = bisect_right(self._starts, position) - 1
        return self._bytes_before[number] + self._files[number].bytes_before(
            position + 1 - self._starts[number]
        )

    def work(self, start: int, stop: int) -> Work:
        spans = []
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            first, end = self._starts[number], min(stop, self._starts[number + 1])
            spans.append(self._files[number].span(start - first, end - first))
            start = end
        return SpanWork(spans, self._origin)

    def blame(self, position: int, cause: str) -> Problem:
        number = bisect_right(self._starts, position) - 1
        record = f"record {position - self._starts[number]}: {cause}"
        return Problem("skipped", "crash", self._files[number].shard.name, record)
