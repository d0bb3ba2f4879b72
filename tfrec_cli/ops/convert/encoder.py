"""Turning one sample into one record, by way of its fields' kinds."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import LABEL, RECORD, Field, Sample
from tfrec_cli.core.text import human_size
from tfrec_cli.features.kind import Conversion, ConvertSettings, FeatureKind
from tfrec_cli.features.spec import COLUMN
from tfrec_cli.ops.convert.rewrite import Edits
from tfrec_cli.ops.convert.rewrite.classes import counts_of_objects
from tfrec_cli.ops.convert.rewrite.edit import edited
from tfrec_cli.records.example import (
    Example,
    Feature,
    parse,
    serialize_example,
    serialize_pieces,
)
from tfrec_cli.records.framing import (
    FOOTER_SIZE,
    HEADER_SIZE,
    OVERHEAD,
    frame_pieces,
    payload_matches,
)
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.sources.classes import is_joined
from tfrec_cli.sources.samples import Samples
from tfrec_cli.sources.stored import RecordForm

Contents = Mapping[Field, Any]
_FEW_CLASSES = 100
_CARRIED = ("value", "file")  # the kinds that do not follow the image


class Encoder(NamedTuple):
    """All that turns one split's samples into records."""

    kinds: dict[Field, FeatureKind]
    layout: Layout
    settings: ConvertSettings
    seed: int
    copies: int
    max_record_size: int
    forms: Mapping[int, RecordForm] = {}  # of the sources that are records
    edits: Edits | None = None  # if all are, and they keep their keys
    reads_files: bool = True  # without, a record has only what the listing says, to be chosen by

    def fingerprint(self) -> bytes:
        pickler = pickle.Pickler(buffer := io.BytesIO(), protocol=4)
        pickler.fast = True  # no memo, so that equal values give equal bytes
        # In that mode, Python's pickler fails after some fifty frozensets, and specs have those.
        forms = [(n, list(form.spec.specs.values()), *form[1:]) for n, form in self.forms.items()]
        pickler.dump((self._replace(forms={}), ascii(forms)))
        return hashlib.sha256(buffer.getbuffer()).digest()

    def for_samples(self, samples: Samples) -> "Encoder":
        """With only their own classes, where sending all would cost more than the samples do."""
        by_source = self.settings.classes
        if sum(map(len, by_source.values())) <= max(_FEW_CLASSES, len(samples.sizes)):
            return self
        labels = dict.fromkeys(samples.labels(self.kinds))
        own = {
            source: {label: classes[label] for label in labels if label in classes}
            for source, classes in by_source.items()
        }
        return self._replace(settings=self.settings._replace(classes=own))

    def record(self, sample: Sample, contents: Contents, entry: int, report: Report) -> bytes:
        """The framed record. `contents` is the sample's fields with the bytes of each Blob."""
        if RECORD in contents:
            return self._rewritten(sample, contents[RECORD], entry, report)
        conversion = self.conversion(sample, entry, report)
        record = frame_pieces(serialize_pieces(self.features(contents, conversion)))
        return self._reported(record, conversion, report)

    def conversion(self, sample: Sample, entry: int, report: Report) -> Conversion:
        number, copy = divmod(entry, self.copies)
        seed = f"{self.seed}/{sample.name or number}/{copy}"
        return Conversion(self.settings, sample, number, copy, seed, report.tally)

    def _reported(self, record: bytes, conversion: Conversion, report: Report) -> bytes:
        self.check_size(len(record) - OVERHEAD)
        self.take_note(conversion, report)
        return record

    def take_note(self, conversion: Conversion, report: Report) -> None:
        report.problems += conversion.changes
        if conversion.shape:
            report.add_shape(conversion.shape)
        for name, shape in conversion.other_shapes.items():
            report.add_shape(shape, name)
        if conversion.not_stored:
            report.omit(conversion.not_stored)

    def _rewritten(self, sample: Sample, framed: bytes, entry: int, report: Report) -> bytes:
        if len(framed) != sample.fields[RECORD].size:
            raise TfrecError(f"{sample.origin}: it changed while it was read")
        if not payload_matches(memoryview(framed), 0, len(framed)):
            raise SampleError("the payload's checksum does not match", "payload-crc")
        if self.edits is not None and not (any(self.edits) or is_joined(sample.fields.get(LABEL))):
            return framed
        form, example = self.forms[sample.source], parse(framed[HEADER_SIZE:-FOOTER_SIZE])
        if example is None:
            raise SampleError("it is not an Example or a SequenceExample", "bad-payload")
        named = sample._replace(name=form.spec.filename(example) or "")
        conversion = self.conversion(named, entry, report)
        if self.edits is None:
            new = Example(self._laid_out_anew(example, form, conversion))
        else:
            new = edited(example, form, self.edits, conversion)
        record = framed if new == example else frame_pieces(serialize_example(new))
        return self._reported(record, conversion, report)

    def _laid_out_anew(
        self, example: Example, form: RecordForm, conversion: Conversion
    ) -> dict[str, Feature]:
        from tfrec_cli.ops.convert.rewrite.annotations import refuse_unmoved
        from tfrec_cli.ops.convert.rewrite.unpack import unpacked

        features = self.features(unpacked(example, form, conversion), conversion)
        kept = {f.name for f, keys in self.layout.keys.items() if f.kind in _CARRIED and keys}
        plain = Example({key: example.features[key] for key in kept & example.features.keys()})
        geometry = conversion.geometry
        if None in geometry.objects:
            counts = counts_of_objects(plain, form.spec, geometry)
            for key, count in counts.items():
                features[self.layout.keys[Field("value", key)][COLUMN][0]] = count
        if geometry.steps:
            refuse_unmoved(plain, form.spec, (), conversion.size, geometry)
        return features

    def features(self, contents: Contents, conversion: Conversion) -> dict[str, Feature]:
        # Every field is loaded before the image is transformed, as a crop looks at the boxes.
        loaded = [
            (kind, self.layout.keys[field], kind.load(contents.get(field, kind.blank), conversion))
            for field, kind in self.kinds.items()
            if field in contents or kind.blank is not None
        ]
        features = self.layout.defaults.copy()
        gone = conversion.geometry.objects.count(None)
        for kind, keys, value in loaded:
            conversion.geometry = kind.narrow(value, conversion.geometry)
            if kind.per_object and not keys:
                continue
            encoded = kind.encode(kind.move(value, conversion.geometry), conversion)
            for role, (key, value_type) in keys.items():
                if role in encoded:
                    features[key] = Feature(value_type, encoded[role])
        if lost := conversion.geometry.objects.count(None) - gone:
            conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
        return features

    def check_size(self, size: int) -> None:
        if size > self.max_record_size:
            limit = human_size(self.max_record_size)
            raise SampleError(
                f"{human_size(size)} is over the limit of {limit}; if that is real, "
                "raise --max-record-size",
                "record-too-large",
            )
