"""`shard`'s work when the order stays: copying spans of uncompressed files."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.dataset.spans import OffsetIndex, Span
from tfrec_cli.pipeline.plan import Work


class SpanWork(NamedTuple):
    """Some spans of records, copied as they are."""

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
    """One split's records in their stored order."""

    def __init__(self, split: str, files: Sequence[OffsetIndex], origin: str) -> None:
        self.split, self._origin = split, f"{origin}/{split}"
        self._files = [file for file in files if file.records]
        self._starts = [0, *accumulate(file.records for file in self._files)]
        self._bytes_before = [0, *accumulate(file.size for file in self._files)]
        self.size = self._bytes_before[-1]
        self.record_bytes = self.written_bytes = self.size // max(len(self), 1)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: int) -> float:
        """About how many bytes the records up to and including this one take."""
        number = bisect_right(self._starts, position) - 1
        return self._bytes_before[number] + self._files[number].bytes_before(
            position + 1 - self._starts[number]
        )

    def work(self, start: int, stop: int) -> Work:
        return SpanWork(self.spans(start, stop), self._origin)

    def spans(self, start: int, stop: int) -> list[Span]:
        spans = []
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            first, end = self._starts[number], min(stop, self._starts[number + 1])
            spans.append(self._files[number].span(start - first, end - first))
            start = end
        return spans

    def blame(self, position: int, cause: str) -> Problem:
        number = bisect_right(self._starts, position) - 1
        record = f"record {position - self._starts[number]}: {cause}"
        return Problem("skipped", "crash", self._files[number].shard.name, record)
