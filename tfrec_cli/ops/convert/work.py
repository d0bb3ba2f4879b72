"""`convert`'s work: from a run of samples to framed records."""

import hashlib
import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Blob, Label, Sample
from tfrec_cli.core.text import human_size
from tfrec_cli.images.prepare import Remarks, prepare
from tfrec_cli.images.recipe import Recipe, Stored
from tfrec_cli.pipeline.plan import Work
from tfrec_cli.records.example import serialize
from tfrec_cli.records.framing import frame
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.schemas.schema import Item
from tfrec_cli.sources.catalog import SampleList
from tfrec_cli.sources.classes import ClassMap

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows, RowBatch

_SHAPES_KEPT = 32
_Contents = tuple[bytes | None, bytes | None]  # of the image file and of the mask file
_LARGEST_COPIED_ROW = 1 << 16  # for larger ones, protobuf's share of the time is small


class Encoder(NamedTuple):
    """All that turns one split's samples into records."""

    recipe: Recipe
    layout: Layout
    class_map: ClassMap
    seed: int
    copies: int
    max_record_size: int

    def fingerprint(self) -> bytes:
        pickler = pickle.Pickler(buffer := io.BytesIO(), protocol=4)
        pickler.fast = True  # no memo, so that equal values give equal bytes
        pickler.dump(self)
        return hashlib.sha256(buffer.getbuffer()).digest()

    def seed_for(self, name: object, copy: int) -> str:
        return f"{self.seed}/{name}/{copy}"

    def payload(self, sample: Sample, picture: Stored | None, number: int) -> bytes:
        labels = self.class_map.labels
        label, name = (None, None) if sample.label is None else labels[sample.label]
        given_id = sample.source_id or ""
        item = Item(
            sample.name,
            picture,
            label,
            name if self.class_map.has_names or self.layout.schema != "simple" else None,
            [labels[box.label] for box in picture.boxes] if picture else None,
            given_id if given_id.isdecimal() else str(number + 1),  # EfficientDet needs a number
            self.recipe.instance_masks,
        )
        payload = serialize(self.layout.features(item, sample.columns))
        self.check_size(len(payload))
        return payload

    def check_size(self, size: int) -> None:
        if size > self.max_record_size:
            limit = human_size(self.max_record_size)
            raise SampleError(
                f"{human_size(size)} is over the limit of {limit}; if that is real, "
                "raise --max-record-size",
                "record-too-large",
            )


def note_shape(report: Report, picture: Stored) -> None:
    """The least and the greatest of each side are enough to tell which sides vary."""
    report.shapes.add(
        (picture.height, picture.width, picture.channels, picture.dtype or picture.format)
    )
    if len(report.shapes) > _SHAPES_KEPT:
        sides = list(zip(*report.shapes, strict=True))
        report.shapes = {tuple(map(min, sides)), tuple(map(max, sides))}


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
            remarks = Remarks()
            try:
                if isinstance(contents, SampleError):
                    raise contents
                record = self._record(sample, contents, entry, remarks, report)
            except SampleError as error:
                report.skip(Problem("skipped", error.code, sample.path, str(error), sample.origin))
                record, remarks.changes = None, []
            for action, code, message in remarks.changes:
                report.problems.append(Problem(action, code, sample.path, message, sample.origin))
            if remarks.tally:
                report.tally += remarks.tally
            yield record

    def _record(
        self, sample: Sample, contents: _Contents, entry: int, remarks: Remarks, report: Report
    ) -> bytes:
        (image, mask), encoder, picture = contents, self.encoder, None
        number, copy = divmod(entry, encoder.copies)
        if image is not None:
            seed = encoder.seed_for(sample.name, copy)
            picture = prepare(sample, image, mask, encoder.recipe, seed, remarks)
            note_shape(report, picture)
        return frame(encoder.payload(sample, picture, number))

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
