"""Looking at a few features of many records, without parsing the others."""

from collections.abc import Iterable

from google.protobuf.message import DecodeError

from tfrec_cli.core.text import valid_text
from tfrec_cli.records.example import Example, Feature, parse_feature, serialize
from tfrec_cli.records.messages import message_class
from tfrec_cli.records.parse import parse

Picked = tuple[bytes | None, ...]
_Outline = message_class(
    "Outline",
    {
        "FeaturesEntry": ["optional string key", "optional bytes value"],
        "Features": ["map FeaturesEntry features"],
        "Outline": ["optional Features features"],
    },
)


class FeaturePicker:
    """Gives some features as they are on the wire. Records that agree in them give equal tuples."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = list(keys)
        self._are_utf8 = all(valid_text(key) == key for key in self._keys)

    def pick(self, payload: bytes) -> Picked:
        if not self._are_utf8:  # protobuf's maps cannot be asked for such a key
            features = (parse(payload) or Example({})).features
            return (serialize({key: features[key] for key in self._keys if key in features}),)
        try:
            return tuple(map(_Outline.FromString(payload).features.features.get, self._keys))
        except (DecodeError, UnicodeDecodeError):
            return (None,) * len(self._keys)

    def example(self, picked: Picked) -> Example:
        if not self._are_utf8:
            return parse(picked[0] or b"") or Example({})
        features: dict[str, Feature] = {}
        for key, data in zip(self._keys, picked, strict=True):
            if data is not None and (feature := parse_feature(data)):
                features[key] = feature
        return Example(features)
