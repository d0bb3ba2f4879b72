"""Turning one sample into one record, by way of its fields' kinds."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import IMAGE, LABEL, RECORD, SOURCE_ID, Field, Sample
from tfrec_cli.core.text import human_size
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxes import large_enough
from tfrec_cli.features.kind import Conversion, ConvertSettings, FeatureKind
from tfrec_cli.features.spec import COLUMN
from tfrec_cli.images.geometry import Geometry
from tfrec_cli.ops.convert.rewrite import Edits
from tfrec_cli.ops.convert.rewrite.classes import counts_of_objects
from tfrec_cli.ops.convert.rewrite.edit import edited
from tfrec_cli.ops.convert.tiles import tiles_of
from tfrec_cli.records.example import Example, Feature, serialize_example, serialize_pieces
from tfrec_cli.records.framing import (
    FOOTER_SIZE,
    HEADER_SIZE,
    OVERHEAD,
    frame_pieces,
    payload_matches,
)
from tfrec_cli.records.parse import parse
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.sources.classes import is_joined
from tfrec_cli.sources.samples import Samples
from tfrec_cli.sources.stored import RecordForm

Contents = Mapping[Field, Any]
_Loaded = tuple[FeatureKind, Mapping[str, tuple[str, ValueType | None]], Any]  # with its keys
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
    reads_files: bool = True  # if false, a record has only what the listing knows, for `--where`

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

    def record(
        self, sample: Sample, contents: Contents, entry: int, report: Report
    ) -> bytes | list[bytes]:
        """The framed record, or those of the image's tiles.

        `contents` is the sample's fields with the bytes of each Blob.
        """
        if RECORD in contents:
            return self._rewritten(sample, contents[RECORD], entry, report)
        conversion = self.conversion(sample, entry, report)
        if self.settings.recipe.tiling:
            return self._tiles(contents, conversion, report)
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

    def _rewritten(
        self, sample: Sample, framed: bytes, entry: int, report: Report
    ) -> bytes | list[bytes]:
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
            from tfrec_cli.ops.convert.rewrite.unpack import unpacked

            contents = unpacked(example, form, conversion)
            carry = partial(self._carry, example, form)
            if self.settings.recipe.tiling:
                return self._tiles(contents, conversion, report, carry)
            features = self.features(contents, conversion)
            new = Example(features | carry(conversion))
        else:
            new = edited(example, form, self.edits, conversion)
        record = framed if new == example else frame_pieces(serialize_example(new))
        return self._reported(record, conversion, report)

    def _carry(
        self, example: Example, form: RecordForm, conversion: Conversion
    ) -> dict[str, Feature]:
        """What changes in the features that a record takes along into a schema."""
        from tfrec_cli.ops.convert.rewrite.annotations import refuse_unmoved

        kept = {f.name for f, keys in self.layout.keys.items() if f.kind in _CARRIED and keys}
        plain = Example({key: example.features[key] for key in kept & example.features.keys()})
        geometry = conversion.geometry
        counts = counts_of_objects(plain, form.spec, geometry) if None in geometry.objects else {}
        if geometry.steps:
            refuse_unmoved(plain, form.spec, (), conversion.size, geometry)
        return {self.layout.keys[Field("value", key)][COLUMN][0]: n for key, n in counts.items()}

    def features(self, contents: Contents, conversion: Conversion) -> dict[str, Feature]:
        loaded = self._loaded(contents, conversion)
        gone = conversion.geometry.objects.count(None)
        features = self._encoded(loaded, conversion)
        if lost := conversion.geometry.objects.count(None) - gone:
            self._tell_of_lost_boxes(lost, conversion)
        return features

    def _tiles(
        self,
        contents: Contents,
        whole: Conversion,
        report: Report,
        carry: Callable[[Conversion], dict[str, Feature]] = lambda _: {},
    ) -> list[bytes]:
        """The fields are loaded once, and moved and encoded for each tile."""
        if IMAGE not in contents:
            raise SampleError("it has no image to cut into tiles")
        loaded, records, parts = self._loaded(contents, whole), [], []
        lost = {place for place, corners in enumerate(whole.geometry.objects) if corners}
        for part, corner in tiles_of(whole):
            features = self._encoded(loaded + self._loaded(corner, part, corner), part)
            features |= carry(part)
            records.append(frame_pieces(serialize_pieces(features)))
            self.check_size(len(records[-1]) - OVERHEAD)
            lost -= {place for place, corners in enumerate(part.geometry.objects) if corners}
            parts.append(replace(part, geometry=Geometry(), partners=[], changes=[], not_stored={}))
        if lost:
            self._tell_of_lost_boxes(len(lost), whole)
        whole.omit("image ids", SOURCE_ID in whole.sample.fields)
        whole.changes = list(dict.fromkeys(whole.changes))
        for part in (whole, *parts):
            self.take_note(part, report)
        return records

    def _loaded(
        self, contents: Contents, conversion: Conversion, fields: Iterable[Field] = ()
    ) -> list[_Loaded]:
        """Every field is loaded before the image is transformed, as a crop looks at the boxes."""
        kinds = {field: self.kinds[field] for field in fields} if fields else self.kinds
        return [
            (kind, self.layout.keys[field], kind.load(contents.get(field, kind.blank), conversion))
            for field, kind in kinds.items()
            if field in contents or kind.blank is not None
        ]

    def _encoded(self, loaded: list[_Loaded], conversion: Conversion) -> dict[str, Feature]:
        features, before = self.layout.defaults.copy(), conversion.geometry
        are_settled = not before.objects
        for kind, keys, value in loaded:
            if kind.per_object and not are_settled:  # the image has been transformed by now
                conversion.geometry, are_settled = _objects_left(loaded, before, conversion), True
            if kind.per_object and not keys:
                continue
            encoded = kind.encode(kind.move(value, conversion.geometry), conversion)
            for role, (key, value_type) in keys.items():
                if role in encoded:
                    features[key] = Feature(value_type, encoded[role])
        return features

    def _tell_of_lost_boxes(self, count: int, conversion: Conversion) -> None:
        recipe = self.settings.recipe
        if recipe.min_box or recipe.min_visible:
            conversion.omit("boxes", count)
            message = f"too little is left of {count} of its boxes for --min-box or --min-visible"
            conversion.tell("dropped", "box-small", message)
        else:
            conversion.tell("dropped", "box-cropped", f"cropping left out {count} of its boxes")

    def check_size(self, size: int) -> None:
        if size > self.max_record_size:
            limit = human_size(self.max_record_size)
            raise SampleError(
                f"{human_size(size)} is over the limit of {limit}; if that is real, "
                "raise --max-record-size",
                "record-too-large",
            )


def _objects_left(loaded: list[_Loaded], before: Geometry, conversion: Conversion) -> Geometry:
    geometry, recipe = conversion.geometry, conversion.settings.recipe
    if conversion.shape and (recipe.min_box or recipe.min_visible or conversion.tile is not None):
        height, width, *_ = conversion.shape
        geometry = large_enough(geometry, before, recipe, (width, height))
    for kind, _, value in loaded:
        geometry = kind.narrow(value, geometry)
    return geometry
