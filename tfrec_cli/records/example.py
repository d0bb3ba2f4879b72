"""Example and SequenceExample through protobuf.

Maps are declared as the lists of entries that they are on the wire: that fixes the order of keys
when writing, and shows entries that TensorFlow refuses when reading.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.records.messages import message_class

_MESSAGES = {
    "BytesList": ["repeated bytes value"],
    "FloatList": ["repeated float value"],
    "Int64List": ["repeated int64 value"],
    "Feature": ["oneof BytesList bytes", "oneof FloatList float", "oneof Int64List int64"],
    "Entry": ["required bytes key", "required Feature value"],
    "Features": ["repeated Entry entries"],
    "FeatureList": ["repeated Feature steps"],
    "ListEntry": ["required bytes key", "required FeatureList value"],
    "FeatureLists": ["repeated ListEntry entries"],
    "Example": ["optional Features features", "optional FeatureLists feature_lists"],
}
_Example = message_class("Example", _MESSAGES)


class Feature(NamedTuple):
    """One feature's type and values."""

    kind: ValueType | None  # None is a null, which TensorFlow treats like a missing key
    values: Sequence[Any]


class Example(NamedTuple):
    """A parsed Example or SequenceExample."""

    features: dict[str, Feature]
    sequences: dict[str, list[Feature]] | None = None  # a SequenceExample's feature lists

    def values(self, key: str | None) -> Sequence[Any]:
        feature = self.features.get(key) if key is not None else None
        return feature.values if feature else ()

    def first(self, key: str | None) -> Any:
        values = self.values(key)
        return values[0] if values else None


def serialize(features: Mapping[str, Feature]) -> bytes:
    payload: bytes = _message(features).SerializeToString()
    return payload


def serialize_around(features: Mapping[str, Feature], key: str) -> tuple[bytes, bytes]:
    """The payload before and after one key's bytes, which others of that length can replace."""
    payload, (value,) = serialize(features), features[key].values
    later = _message({other: features[other] for other in features if other > key})
    end = len(payload) - later.features.ByteSize()
    return payload[: end - len(value)], payload[end:]


def _message(features: Mapping[str, Feature]) -> Any:
    example = _Example()
    example.features.SetInParent()
    add = example.features.entries.add
    for key in sorted(features):
        kind, values = features[key]
        feature = add(key=as_bytes(key)).value
        if kind:
            getattr(feature, kind).value.extend(values)
        else:
            feature.SetInParent()
    return example


def parse(payload: bytes) -> Example | None:
    """Parse either message, or return None. Other messages often "parse", so all must fit."""
    try:
        message = _Example.FromString(payload)
    except DecodeError:
        return None
    if not message.IsInitialized():
        return None
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        return None
    features = {as_text(entry.key): _feature(entry.value) for entry in message.features.entries}
    if not message.HasField("feature_lists"):
        return Example(features)
    lists = message.feature_lists.entries
    return Example(features, {as_text(e.key): list(map(_feature, e.value.steps)) for e in lists})


def _feature(message: Any) -> Feature:
    kind = message.WhichOneof("kind")
    return Feature(kind, getattr(message, kind).value[:] if kind else [])
