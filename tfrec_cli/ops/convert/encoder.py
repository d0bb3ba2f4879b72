"""Turning one sample into one record, by way of its fields' kinds."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Field, Sample
from tfrec_cli.core.text import human_size
from tfrec_cli.features.kind import Conversion, ConvertSettings, FeatureKind
from tfrec_cli.records.example import Feature, serialize_pieces
from tfrec_cli.records.framing import OVERHEAD, frame_pieces
from tfrec_cli.schemas.layout import Layout

Contents = Mapping[Field, Any]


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

    def record(self, sample: Sample, contents: Contents, entry: int, report: Report) -> bytes:
        """The framed record. `contents` is the sample's fields with the bytes of each Blob."""
        features, changes = self.features(sample, contents, entry, report)
        record = frame_pieces(serialize_pieces(features))
        self.check_size(len(record) - OVERHEAD)
        report.problems += changes
        return record

    def features(
        self, sample: Sample, contents: Contents, entry: int, report: Report
    ) -> tuple[dict[str, Feature], list[Problem]]:
        number, copy = divmod(entry, self.copies)
        seed = f"{self.seed}/{sample.name or number}/{copy}"
        conversion = Conversion(self.settings, sample, number, seed, report.tally)
        # Every field is loaded before the image is transformed, as a crop looks at the boxes.
        loaded = [
            (kind, self.layout.keys[field], kind.load(contents[field], conversion))
            for field, kind in self.kinds.items()
            if field in contents
        ]
        features = self.layout.defaults.copy()
        for kind, keys, value in loaded:
            encoded = kind.encode(kind.move(value, conversion.geometry), conversion)
            for role, (key, value_type) in keys.items():
                if role in encoded:
                    features[key] = Feature(value_type, encoded[role])
        if conversion.shape:
            report.add_shape(conversion.shape)
        return features, conversion.changes

    def check_size(self, size: int) -> None:
        if size > self.max_record_size:
            limit = human_size(self.max_record_size)
            raise SampleError(
                f"{human_size(size)} is over the limit of {limit}; if that is real, "
                "raise --max-record-size",
                "record-too-large",
            )
