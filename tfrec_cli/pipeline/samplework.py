"""`convert`'s work: from a run of samples to framed records."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import storage
from tfrec_cli.errors import SampleError
from tfrec_cli.images.prepare import Remarks, prepare
from tfrec_cli.images.recipe import Recipe, Stored
from tfrec_cli.pipeline.plan import Report, Work
from tfrec_cli.records.example import serialize
from tfrec_cli.records.framing import frame
from tfrec_cli.sample import File, Problem, Sample
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.schemas.schema import Item
from tfrec_cli.sources.catalog import SampleList
from tfrec_cli.sources.classes import ClassMap
from tfrec_cli.text import human_size

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows

_SHAPES_KEPT = 8


class Encoder(NamedTuple):
    """All that turns one split's samples into records."""

    recipe: Recipe
    layout: Layout
    class_map: ClassMap
    seed: int
    copies: int
    max_record_size: int

    def fingerprint(self) -> bytes:
        pickler = pickle.Pickler(digest := _Digest(), protocol=4)
        pickler.fast = True  # no memo, so that equal values give equal bytes
        pickler.dump(self)
        return digest.sha256.digest()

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


class _Digest:
    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()
        self.write = self.sha256.update


def note_shape(report: Report, picture: Stored) -> None:
    """Keep enough shapes to tell which sides vary."""
    shape = picture.height, picture.width, picture.channels, picture.dtype or picture.format
    if shape not in report.shapes and (
        len(report.shapes) < _SHAPES_KEPT
        or any(
            len(seen := {known[i] for known in report.shapes}) == 1 and side not in seen
            for i, side in enumerate(shape)
        )
    ):
        report.shapes.add(shape)


class FileWork(NamedTuple):
    encoder: Encoder
    packed: list[bytes]
    entries: Sequence[int]

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), repr(self.entries).encode(), *self.packed

    def records(self, report: Report) -> Iterator[bytes | None]:
        first = Sample.unpack(self.packed[0]).image if self.packed else None
        store = storage.store_for(first.path if first else "")
        fetched = store.overlap(self._fetch, map(Sample.unpack, self.packed))
        for (sample, contents), entry in zip(fetched, self.entries, strict=True):
            number, copy = divmod(entry, self.encoder.copies)
            path, remarks, picture = sample.image.path if sample.image else "", Remarks(), None
            try:
                if isinstance(contents, SampleError):
                    raise contents
                if contents[0] is not None:
                    seed = self.encoder.seed_for(sample.name, copy)
                    picture = prepare(
                        sample, contents[0], contents[1], self.encoder.recipe, seed, remarks
                    )
                    note_shape(report, picture)
                record = frame(self.encoder.payload(sample, picture, number))
            except SampleError as error:
                report.skip(Problem("skipped", error.code, path, str(error), sample.origin))
                record = None
            else:
                report.problems += (
                    Problem(action, code, path, text, sample.origin)
                    for action, code, text in remarks.changes
                )
            if remarks.tally:
                report.tally += remarks.tally
            yield record

    def _fetch(
        self, sample: Sample
    ) -> tuple[Sample, tuple[bytes | None, bytes | None] | SampleError]:
        try:
            return sample, (self._read(sample.image), self._read(sample.mask))
        except SampleError as error:
            return sample, error
        except FileNotFoundError as error:
            return sample, SampleError(
                f"{error.filename} has gone since it was listed", "missing-file"
            )
        except PermissionError as error:
            return sample, SampleError(
                f"{error.filename} cannot be read: {error.strerror}", "unreadable"
            )

    def _read(self, file: File | None) -> bytes | None:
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

    def __len__(self) -> int:
        return len(self.entries)

    def source_sizes(self) -> Iterator[int]:
        sizes, copies = self.pool.sizes, self.encoder.copies
        return (sizes[entry // copies] for entry in self.entries)

    def work(self, start: int, stop: int) -> Work:
        entries, copies = self.entries[start:stop], self.encoder.copies
        indices = [entry // copies for entry in entries] if copies > 1 else entries
        if isinstance(self.pool, SampleList):
            return FileWork(self.encoder, self.pool.take(indices), entries)
        from tfrec_cli.pipeline.arraywork import ArrayWork

        return ArrayWork(
            self.encoder, self.pool.name, self.pool.fingerprint(), self.pool.take(indices), entries
        )

    def blame(self, position: int, cause: str) -> Problem:
        index = self.entries[position] // self.encoder.copies
        if not isinstance(self.pool, SampleList):
            return Problem("skipped", "crash", self.pool.name, cause, f"row {index}")
        sample = Sample.unpack(self.pool.take([index])[0])
        return Problem(
            "skipped", "crash", sample.image.path if sample.image else "", cause, sample.origin
        )
