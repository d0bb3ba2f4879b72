"""`convert`'s work: each sample becomes one record, by way of its fields' kinds."""

import hashlib
import io
import pickle
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import IMAGE, LABEL, Blob, Field, Label, Sample
from tfrec_cli.core.text import human_size
from tfrec_cli.features.image import is_stored_unchanged
from tfrec_cli.features.kind import Conversion, ConvertSettings, FeatureKind
from tfrec_cli.pipeline.plan import Work
from tfrec_cli.records.example import Feature, serialize_around, serialize_pieces
from tfrec_cli.records.framing import OVERHEAD, frame, frame_pieces
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.sources.samples import SampleColumns, Samples

Contents = Mapping[Field, Any]
_FEW_CLASSES = 100
_LARGEST_REPEATED_ROW = 1 << 16  # for larger images, protobuf's share of the time is small


class Encoder(NamedTuple):
    """All that turns one split's samples into records."""

    kinds: dict[Field, FeatureKind]
    layout: Layout
    settings: ConvertSettings
    seed: int
    copies: int
    max_record_size: int

    def fingerprint(self) -> bytes:
        pickler = pickle.Pickler(buffer := io.BytesIO(), protocol=4)
        pickler.fast = True  # no memo, so that equal values give equal bytes
        pickler.dump(self)
        return hashlib.sha256(buffer.getbuffer()).digest()

    def for_samples(self, samples: Samples) -> "Encoder":
        """With only their own classes, where sending all would cost more than the samples do."""
        classes = self.settings.classes
        if len(classes) <= max(_FEW_CLASSES, len(samples.sizes)):
            return self
        own = {label: classes[label] for label in samples.labels(self.kinds)}
        return self._replace(settings=self.settings._replace(classes=own))

    def record(self, sample: Sample, contents: Contents, entry: int, report: Report) -> bytes:
        """The framed record. `contents` is the sample's fields with the bytes of each Blob."""
        features, conversion = self.features(sample, contents, entry, report)
        record = frame_pieces(serialize_pieces(features))
        self.check_size(len(record) - OVERHEAD)
        report.problems += conversion.changes
        if conversion.not_stored:
            report.omit(conversion.not_stored)
        return record

    def features(
        self, sample: Sample, contents: Contents, entry: int, report: Report
    ) -> tuple[dict[str, Feature], Conversion]:
        number, copy = divmod(entry, self.copies)
        seed = f"{self.seed}/{sample.name or number}/{copy}"
        conversion = Conversion(self.settings, sample, number, copy, seed, report.tally)
        # Every field is loaded before the image is transformed, as a crop looks at the boxes.
        loaded = [
            (kind, self.layout.keys[field], kind.load(contents[field], conversion))
            for field, kind in self.kinds.items()
            if field in contents
        ]
        features = self.layout.defaults.copy()
        gone = conversion.geometry.objects.count(None)
        for kind, keys, value in loaded:
            conversion.geometry = kind.narrow(value, conversion.geometry)
            encoded = kind.encode(kind.move(value, conversion.geometry), conversion)
            for role, (key, value_type) in keys.items():
                if role in encoded:
                    features[key] = Feature(value_type, encoded[role])
        if lost := conversion.geometry.objects.count(None) - gone:
            conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
        if conversion.shape:
            report.add_shape(conversion.shape)
        return features, conversion

    def check_size(self, size: int) -> None:
        if size > self.max_record_size:
            limit = human_size(self.max_record_size)
            raise SampleError(
                f"{human_size(size)} is over the limit of {limit}; if that is real, "
                "raise --max-record-size",
                "record-too-large",
            )


class SampleWork(NamedTuple):
    """The samples that one task turns into records."""

    encoder: Encoder
    samples: Samples
    entries: Sequence[int]  # each sample's number * copies + its copy

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), repr(self.entries).encode(), self.samples.identity()

    def records(self, report: Report) -> Iterator[bytes | None]:
        first = next(iter(self.samples), None)
        if first and isinstance(self.samples, SampleColumns) and self._can_repeat(first):
            return self._repeated(self.samples, report)
        return self._encoded(first.file if first else None, report)

    def _encoded(self, first_file: Blob | None, report: Report) -> Iterator[bytes | None]:
        store = storage.store_for(first_file.path if first_file else "")
        for index, (sample, contents) in enumerate(store.overlap(self._fetch, self.samples)):
            try:
                if isinstance(contents, SampleError):
                    raise contents
                yield self.encoder.record(sample, contents, self.entries[index], report)
            except SampleError as error:
                report.skip(self.samples.problem(index, error.code, str(error)))
                yield None

    def _fetch(self, sample: Sample) -> tuple[Sample, Contents | SampleError]:
        """This runs ahead in threads for an object store, so its errors travel as values."""
        contents = dict(sample.fields)
        try:
            for field, value in sample.fields.items():
                if isinstance(value, Blob):
                    self.encoder.check_size(value.size)
                    contents[field] = storage.read_blob(value)
        except SampleError as error:
            return sample, error
        except FileNotFoundError as error:
            message = f"{error.filename} has gone since it was listed"
            return sample, SampleError(message, "missing-file")
        except PermissionError as error:
            message = f"{error.filename} cannot be read: {error.strerror}"
            return sample, SampleError(message, "unreadable")
        return sample, contents

    def _can_repeat(self, sample: Sample) -> bool:
        """Whether the records of one class differ only in raw pixels that are stored unchanged."""
        encoder, pixels = self.encoder, sample.fields.get(IMAGE)
        return (
            pixels is not None
            and not sample.file
            and sample.fields.keys() <= {IMAGE, LABEL}
            and "image" in encoder.layout.keys[IMAGE]
            and is_stored_unchanged(pixels, encoder.settings.recipe)
            and pixels.nbytes <= min(_LARGEST_REPEATED_ROW, encoder.max_record_size // 2)
        )

    def _repeated(self, samples: SampleColumns, report: Report) -> Iterator[bytes]:
        """Encode one record of each class, and put the pixels of the others in its place."""
        key, _ = self.encoder.layout.keys[IMAGE]["image"]
        labels = samples.columns.get(LABEL) or [None] * len(samples.rows)
        around: dict[Label | None, tuple[bytes, bytes]] = {}
        for pixels, label in zip(samples.columns[IMAGE], labels, strict=True):
            if label not in around:
                fields = {IMAGE: pixels} if label is None else {IMAGE: pixels, LABEL: label}
                features, _ = self.encoder.features(Sample("", fields), fields, 0, report)
                around[label] = serialize_around(features, key)
            before, after = around[label]
            yield frame(b"".join((before, pixels.tobytes(), after)))


class SampleFeed:
    """One split's samples in their final order."""

    def __init__(
        self, split: str, samples: Samples, entries: Sequence[int], encoder: Encoder
    ) -> None:
        self.split, self.samples, self.entries, self.encoder = split, samples, entries, encoder
        self.record_bytes = 1
        self.has_files = any(sample.file for sample in samples.take([0]))

    def __len__(self) -> int:
        return len(self.entries)

    def fingerprint(self) -> tuple[str, bytes, bytes]:
        return self.split, self.samples.identity(), self.encoder.fingerprint()

    def source_sizes(self) -> Iterator[int]:
        return map(self.samples.sizes.__getitem__, self._indices(self.entries))

    def work(self, start: int, stop: int) -> Work:
        entries = self.entries[start:stop]
        samples = self.samples.take(self._indices(entries))
        return SampleWork(self.encoder.for_samples(samples), samples, entries)

    def blame(self, position: int, cause: str) -> Problem:
        return self.samples.problem(self.entries[position] // self.encoder.copies, "crash", cause)

    def _indices(self, entries: Sequence[int]) -> Sequence[int]:
        copies = self.encoder.copies
        return array("q", (entry // copies for entry in entries)) if copies > 1 else entries
