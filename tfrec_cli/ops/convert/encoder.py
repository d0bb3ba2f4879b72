"""Turning one sample into one record, by way of its fields' kinds."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, compress, count
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.sample import (
    IMAGE,
    JOINED_OBJECTS,
    LABEL,
    RECORD,
    SOURCE_ID,
    Deferred,
    Field,
    Sample,
)
from tfrec_cli.core.text import human_size
from tfrec_cli.decoded.model import Decoded, Part
from tfrec_cli.decoded.transform import transform
from tfrec_cli.editing.edits import Edits
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.onerecord import edited
from tfrec_cli.editing.stepvalues import StepValues
from tfrec_cli.features.boxes import large_enough
from tfrec_cli.features.kind import Conversion, ConvertSettings, FeatureKind
from tfrec_cli.features.label import is_joined
from tfrec_cli.ops.convert.movedcolumns import moved_columns
from tfrec_cli.records.example import Example, Feature, serialize_example
from tfrec_cli.records.framing import (
    BAD_PAYLOAD,
    FOOTER_SIZE,
    HEADER_SIZE,
    OVERHEAD,
    frame_pieces,
    payload_matches,
)
from tfrec_cli.records.parse import parse
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.samples import Samples

Contents = Mapping[Field, Any]
_FEW_CLASSES = 100


class MadeRecord(NamedTuple):
    """A framed record, and the hash of its image, by which an extracted copy is known."""

    framed: bytes
    image_hash: int = 0  # if the image is as it came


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
    source_names: Mapping[int, Mapping[int, str]] = {}  # that each source gives to its class ids
    step_values: StepValues | None = None

    def fingerprint(self) -> bytes:
        """The text of a large array leaves out its middle, so a mean goes in as its bytes."""
        arguments = (one for step in self.settings.recipe.steps for one in step.arguments)
        arrays = [one.tobytes() for one in arguments if hasattr(one, "tobytes")]
        return hashlib.sha256(b"".join((ascii(self).encode(), *arrays))).digest()

    def stores(self, field: Field) -> bool:
        return field in self.kinds and bool(self.layout.keys[field])

    def is_spooled(self, field: Field) -> bool:
        return field in self.kinds and self.kinds[field].is_bulky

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
        numbers = [number for number in map(whole_number, labels) if number is not None]
        names = {
            source: {number: one[number] for number in numbers if number in one}
            for source, one in self.source_names.items()
        }
        return self._replace(settings=self.settings._replace(classes=own), source_names=names)

    def record(
        self, sample: Sample, contents: Contents, entry: int, report: Report
    ) -> MadeRecord | list[MadeRecord]:
        """The record, or those of the image's tiles.

        `contents` is the sample's fields with the bytes of each Blob.
        """
        if RECORD in contents:
            return self._rewritten(sample, contents[RECORD], entry, report)
        conversion = self.conversion(sample, entry, report)
        if self.settings.recipe.tiling:
            return self._tiles(contents, conversion, report)
        example = self.layout.example(self.features(contents, conversion))
        if self.step_values:
            example = self.step_values.applied(example)
            blobs = (one.values for one in example.features.values() if one.kind == "bytes")
            self.check_size(sum(map(len, chain(*blobs))))  # protobuf ends at 2 GB
        record = self._made(frame_pieces(serialize_example(example)), example, sample, contents)
        self.take_note(conversion, report)
        return record

    def conversion(self, sample: Sample, entry: int, report: Report) -> Conversion:
        number, copy = divmod(entry, self.copies)
        seed = f"{self.seed}/{sample.name or number}/{copy}"
        return Conversion(self.settings, sample, number, copy, seed, report.tally)

    def _made(
        self, framed: bytes, example: Example, sample: Sample, contents: Contents
    ) -> MadeRecord:
        self.check_size(len(framed) - OVERHEAD)
        image, file = example.first(self._image_key(sample.source)), contents.get(IMAGE)
        is_new = isinstance(image, bytes) and not (isinstance(file, bytes) and file == image)
        return MadeRecord(framed, hash_of(image) if is_new else 0)

    def _image_key(self, source: int) -> str | None:
        """Where a record has its image, unless no record's image is changed."""
        if self.edits is None:
            key, _ = self.layout.keys.get(IMAGE, {}).get("image", (None, None))
            return key
        if not self.edits.recipe:
            return None
        key = self.forms[source].spec.images[0].key
        return self.edits.new_keys.get(key, key)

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
    ) -> MadeRecord | list[MadeRecord]:
        if len(framed) != sample.fields[RECORD].size:
            raise TfrecError(f"{sample.origin}: it changed while it was read")
        if not payload_matches(memoryview(framed), 0, len(framed)):
            raise SampleError(BAD_PAYLOAD, "payload-crc")
        is_mended = is_joined(sample.fields.get(LABEL)) or JOINED_OBJECTS in sample.fields
        if self.edits is not None and not (any(self.edits) or is_mended):
            return MadeRecord(framed)
        form, example = self.forms[sample.source], parse(framed[HEADER_SIZE:-FOOTER_SIZE])
        if example is None:
            raise SampleError("it is not an Example or a SequenceExample", "bad-payload")
        named = sample._replace(name=form.spec.filename(example) or "")
        conversion = self.conversion(named, entry, report)
        if self.edits is None:
            from tfrec_cli.editing.unpack import unpacked

            contents = unpacked(example, form, conversion)
            if self.settings.recipe.tiling:
                return self._tiles(contents, conversion, report)
            new = Example(self.features(contents, conversion))
        else:
            new = edited(example, form, self.edits, conversion)
            new = self.step_values.applied(new) if self.step_values else new
        framed = framed if new == example else frame_pieces(serialize_example(new))
        record = self._made(framed, new, sample, {})
        self.take_note(conversion, report)
        return record

    def features(self, contents: Contents, conversion: Conversion) -> dict[str, Feature]:
        decoded = self._decoded(contents, conversion)
        moved = _transformed(decoded, conversion)
        features = self._encoded(moved, conversion)
        if lost := moved.geometry.objects.count(None) - decoded.geometry.objects.count(None):
            self._tell_of_lost_boxes(lost, conversion)
        return features

    def _tiles(self, contents: Contents, whole: Conversion, report: Report) -> list[MadeRecord]:
        """The fields are loaded once, and moved and encoded for each tile."""
        if IMAGE not in contents:
            raise SampleError("it has no image to cut into tiles")

        from tfrec_cli.ops.convert.tiling import tile_filter, tiles_of

        decoded, records, parts = self._decoded(contents, whole), [], []
        lost = {place for place, corners in enumerate(decoded.geometry.objects) if corners}
        keeps = tile_filter(decoded, whole)
        for part, own, corner in tiles_of(decoded, whole):
            values = {field: Part(self.kinds[field], cell) for field, cell in corner.items()}
            moved = _transformed(own._replace(values={**own.values, **values}), part)
            if not keeps(moved.geometry):
                whole.omit("empty tiles")
                continue
            tile = Example(self._encoded(moved, part))
            records.append(
                self._made(frame_pieces(serialize_example(tile)), tile, whole.sample, {})
            )
            lost.difference_update(compress(count(), moved.geometry.objects))
            parts.append(replace(part, changes=[], not_stored={}))
        if lost:
            self._tell_of_lost_boxes(len(lost), whole)
        whole.omit("image ids", SOURCE_ID in whole.sample.fields)
        whole.changes = list(dict.fromkeys(whole.changes))
        for part in (whole, *parts):
            self.take_note(part, report)
        return records

    def _decoded(self, contents: Contents, conversion: Conversion) -> Decoded:
        parts = {}
        for field, kind in self.kinds.items():
            value = contents.get(field, kind.blank)
            is_left_out = isinstance(value, Deferred)
            if (field in contents or value is not None) and not is_left_out:
                conversion.loaded[field] = kind.load(value, conversion)
                parts[field] = Part(kind, conversion.loaded[field])
        # A column of the objects that is left out need not be able to move.
        kept = {
            f: one for f, one in parts.items() if self.layout.keys[f] or not one.kind.per_object
        }
        return Decoded.of(kept, conversion.geometry)

    def _encoded(self, moved: Decoded, conversion: Conversion) -> dict[str, Feature]:
        features = self.layout.defaults.copy()
        for field, kind in self.kinds.items():
            keys = self.layout.keys[field]
            if field in moved.pictures:
                encoded = kind.encode(moved.pictures[field], conversion)
            elif part := moved.values.get(field) or moved.objects.get(field):
                encoded = kind.encode(part.value, conversion)
            else:
                continue
            for role, (key, value_type) in keys.items():
                if role in encoded:
                    features[key] = Feature(value_type, encoded[role])
        if conversion.settings.carried and (moved.geometry.steps or None in moved.geometry.objects):
            features |= moved_columns(features, self.layout, moved, conversion)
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


def _transformed(decoded: Decoded, conversion: Conversion) -> Decoded:
    recipe, narrow = conversion.settings.recipe, None
    if recipe.min_box or recipe.min_visible or conversion.tile is not None:
        narrow = partial(large_enough, decoded.geometry, recipe)
    return transform(decoded, recipe.steps, conversion.seed, narrow)
