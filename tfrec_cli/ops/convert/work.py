"""`convert`'s work: from a run of samples to framed records."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import IMAGE, MASK, Array, Blob, Label, Sample
from tfrec_cli.features.image import is_stored_unchanged
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.pipeline.plan import Work
from tfrec_cli.records.example import serialize_around
from tfrec_cli.records.framing import frame
from tfrec_cli.sources.catalog import SampleList

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows, RowBatch

_Contents = tuple[bytes | None, bytes | None]  # of the image file and of the mask file
_LARGEST_COPIED_ROW = 1 << 16  # for larger ones, protobuf's share of the time is small


class FileWork(NamedTuple):
    encoder: Encoder
    packed: list[bytes]
    entries: Sequence[int]

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), repr(self.entries).encode(), *self.packed

    def records(self, report: Report) -> Iterator[bytes | None]:
        store = storage.store_for(Sample.unpack(self.packed[0]).path if self.packed else "")
        fetched = store.overlap(self._fetch, map(Sample.unpack, self.packed))
        for (sample, contents), entry in zip(fetched, self.entries, strict=True):
            try:
                if isinstance(contents, SampleError):
                    raise contents
                read = {f: c for f, c in zip((IMAGE, MASK), contents, strict=True) if c is not None}
                yield self.encoder.record(sample, sample.fields | read, entry, report)
            except SampleError as error:
                report.skip(sample.problem("skipped", error.code, str(error)))
                yield None

    def _fetch(self, sample: Sample) -> tuple[Sample, _Contents | SampleError]:
        """This runs ahead in threads for an object store, so its errors travel as values."""
        try:
            return sample, (self._read(sample.image), self._read(sample.mask))
        except SampleError as error:
            return sample, error
        except FileNotFoundError as error:
            message = f"{error.filename} has gone since it was listed"
            return sample, SampleError(message, "missing-file")
        except PermissionError as error:
            message = f"{error.filename} cannot be read: {error.strerror}"
            return sample, SampleError(message, "unreadable")

    def _read(self, file: Blob | None) -> bytes | None:
        if file is None:
            return None
        self.encoder.check_size(file.size)
        return storage.read(file.path) if file.size else b""  # a named pipe would never end


class SampleFeed:
    def __init__(
        self, split: str, pool: "SampleList | ArrayRows", entries: Sequence[int], encoder: Encoder
    ) -> None:
        self.split, self.pool, self.entries, self.encoder = split, pool, entries, encoder
        self.record_bytes = 1
        self.has_files = isinstance(pool, SampleList) and bool(
            Sample.unpack(pool.take([0])[0]).image
        )

    def __len__(self) -> int:
        return len(self.entries)

    def fingerprint(self) -> tuple[str, str, bytes]:
        return self.split, self.pool.fingerprint(), self.encoder.fingerprint()

    def source_sizes(self) -> Iterator[int]:
        sizes, copies = self.pool.sizes, self.encoder.copies
        return (sizes[entry // copies] for entry in self.entries)

    def work(self, start: int, stop: int) -> Work:
        entries, copies = self.entries[start:stop], self.encoder.copies
        indices = [entry // copies for entry in entries] if copies > 1 else entries
        if isinstance(self.pool, SampleList):
            return FileWork(self.encoder, self.pool.take(indices), entries)
        return ArrayWork(
            self.encoder, self.pool.name, self.pool.fingerprint(), self.pool.take(indices), entries
        )

    def blame(self, position: int, cause: str) -> Problem:
        index = self.entries[position] // self.encoder.copies
        if not isinstance(self.pool, SampleList):
            return Problem("skipped", "crash", self.pool.name, cause, f"row {index}")
        sample = Sample.unpack(self.pool.take([index])[0])
        return Problem("skipped", "crash", sample.path, cause, sample.origin)


class ArrayWork(NamedTuple):
    encoder: Encoder
    name: str
    fingerprint: str
    rows: "RowBatch"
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
        is_small = chunk[0].nbytes <= min(_LARGEST_COPIED_ROW, self.encoder.max_record_size // 2)
        is_stored = "image" in self.encoder.layout.keys[IMAGE]
        return is_small and is_stored and is_stored_unchanged(chunk, self.encoder.settings.recipe)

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
        sample = Sample("", None, label)
        features, _ = self.encoder.features(sample, sample.fields | {IMAGE: chunk[0]}, 0, report)
        return serialize_around(features, self.encoder.layout.keys[IMAGE]["image"][0])

    def _rendered(
        self, report: Report, pixels: Array, label: Label | None, entry: int
    ) -> bytes | None:
        number, sample = entry // self.encoder.copies, Sample("", None, label)
        try:
            return self.encoder.record(sample, sample.fields | {IMAGE: pixels}, entry, report)
        except SampleError as error:
            report.skip(Problem("skipped", error.code, self.name, f"row {number}: {error}"))
            return None
