"""`convert`'s work for the rows of an array."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tfrec_cli.errors import SampleError
from tfrec_cli.images.pixels import Array
from tfrec_cli.images.recipe import Stored
from tfrec_cli.pipeline.plan import Report
from tfrec_cli.pipeline.samplework import Encoder, note_shape
from tfrec_cli.records.framing import frame
from tfrec_cli.sample import Label, Problem, Sample
from tfrec_cli.sources.arrayrows import RowBatch


class ArrayWork(NamedTuple):
    encoder: Encoder
    name: str
    fingerprint: str
    rows: RowBatch
    entries: Sequence[int]

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), ascii((self.fingerprint, self.entries)).encode()

    def records(self, report: Report) -> Iterator[bytes | None]:
        recipe, start = self.encoder.recipe, 0
        for chunk in self.rows.chunks():
            labels, entries = (
                seq[start : start + len(chunk)] for seq in (self.rows.labels, self.entries)
            )
            start += len(chunk)
            as_it_is = recipe.encoding == "raw" and not recipe.steps and recipe.color == "keep"
            if (
                as_it_is
                and chunk.dtype.isnative
                and chunk.dtype.name == (recipe.dtype or chunk.dtype.name) != "bool"
                and chunk[0].nbytes < self.encoder.max_record_size / 2
            ):
                yield from self._copied(chunk, labels, report)
            else:
                yield from map(partial(self._rendered, report), chunk, labels, entries)

    def _copied(
        self, chunk: Array, labels: Sequence[Label | None], report: Report
    ) -> Iterator[bytes]:
        """Records of one class differ only in their pixels, so protobuf builds just one of each."""
        size, data = chunk[0].nbytes, memoryview(chunk.tobytes())
        around: dict[Label | None, tuple[bytes, bytes]] = {}
        for index, label in enumerate(labels):
            if label not in around:
                zeros, ones = (
                    Stored(fill * size, "raw", *self.rows.shape, chunk.dtype.name)
                    for fill in (b"\0", b"\1")
                )
                around[label] = self._around_pixels(zeros, ones, label, report)
            before, after = around[label]
            pixels = data[index * size : (index + 1) * size] if before else b""
            yield frame(b"".join((before, pixels, after)))

    def _around_pixels(
        self, zeros: Stored, ones: Stored, label: Label | None, report: Report
    ) -> tuple[bytes, bytes]:
        note_shape(report, zeros)
        first, second = (self.encoder.payload(Sample("", None, label), p, 0) for p in (zeros, ones))
        start = next((i for i, (a, b) in enumerate(zip(first, second, strict=True)) if a != b), 0)
        return first[:start], first[
            start + len(zeros.data) if start else 0 :
        ]  # --only can drop them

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
