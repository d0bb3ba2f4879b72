"""`convert`'s work for the rows of an array."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tfrec_cli.errors import SampleError
from tfrec_cli.images.ndarray import Array
from tfrec_cli.images.recipe import Stored
from tfrec_cli.pipeline.plan import Report
from tfrec_cli.pipeline.samplework import Encoder, note_shape
from tfrec_cli.records.framing import frame
from tfrec_cli.sample import Label, Problem, Sample
from tfrec_cli.sources.arrayrows import RowBatch

_LARGEST_COPIED_ROW = 1 << 16  # for larger ones, protobuf's share of the time is small


class ArrayWork(NamedTuple):
    encoder: Encoder
    name: str
    fingerprint: str
    rows: RowBatch
    entries: Sequence[int]

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), ascii((self.fingerprint, self.entries)).encode()

    def records(self, report: Report) -> Iterator[bytes | None]:
        start = 0
        for chunk in self.rows.chunks():
            rows = slice(start, start := start + len(chunk))
            labels, entries = self.rows.labels[rows], self.entries[rows]
            if self._is_stored_as_it_is(chunk):
                yield from self._copied(chunk, labels, report)
            else:
                yield from map(partial(self._rendered, report), chunk, labels, entries)

    def _is_stored_as_it_is(self, chunk: Array) -> bool:
        recipe, dtype = self.encoder.recipe, chunk.dtype
        untouched = recipe.encoding == "raw" and not recipe.steps and recipe.color == "keep"
        same_dtype = dtype.isnative and dtype.kind != "b" and recipe.dtype in (None, dtype.name)
        return (
            untouched
            and same_dtype
            and chunk[0].nbytes <= min(_LARGEST_COPIED_ROW, self.encoder.max_record_size // 2)
        )

    def _copied(
        self, chunk: Array, labels: Sequence[Label | None], report: Report
    ) -> Iterator[bytes]:
        """Records of one class differ only in their pixels, so protobuf builds just one of each."""
        size, data = chunk[0].nbytes, memoryview(chunk.tobytes())
        around: dict[Label | None, tuple[bytes, bytes]] = {}
        for start, label in zip(range(0, len(data), size), labels, strict=True):
            if label not in around:
                around[label] = self._around_pixels(chunk, label, report)
            before, after = around[label]
            yield frame(b"".join((before, data[start : start + size], after)) if before else after)

    def _around_pixels(
        self, chunk: Array, label: Label | None, report: Report
    ) -> tuple[bytes, bytes]:
        """The bytes before and after the pixels; or nothing and all, if `--only` drops them."""
        zeros = Stored(bytes(chunk[0].nbytes), "raw", *self.rows.shape, chunk.dtype.name)
        marked = zeros._replace(data=b"\1" + zeros.data[1:])
        note_shape(report, zeros)
        first, second = (
            self.encoder.payload(Sample("", None, label), p, 0) for p in (zeros, marked)
        )
        if first == second:
            return b"", first
        start = next(index for index, byte in enumerate(first) if byte != second[index])
        return first[:start], first[start + len(zeros.data) :]

    def _rendered(
        self, report: Report, pixels: Array, label: Label | None, entry: int
    ) -> bytes | None:
        from tfrec_cli.images.render import render_array

        number, copy = divmod(entry, self.encoder.copies)
        try:
            picture = render_array(pixels, self.encoder.recipe, self.encoder.seed_for(number, copy))
            note_shape(report, picture)
            return frame(self.encoder.payload(Sample("", None, label), picture, number))
        except SampleError as error:
            report.skip(Problem("skipped", error.code, self.name, f"row {number}: {error}"))
            return None
