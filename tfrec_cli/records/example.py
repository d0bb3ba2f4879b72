"""Example and SequenceExample through protobuf.

Maps are declared as the lists of entries that they are on the wire: that fixes the order of keys
when writing, and shows entries that TensorFlow refuses when reading.
"""

import functools
import hashlib
import marshal
import struct
import sys
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.records.messages import message_class
from tfrec_cli.records.wire import field_start, varint_bytes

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
_KIND_NUMBERS = {"bytes": 1, "float": 2, "int64": 3}
LARGE_PAYLOAD = 8 << 20
_WORTH_CLEARING, _WORTH_A_HEAD = 32 << 10, 4 << 10
_Example = message_class("Example", _MESSAGES)
_Features = type(_Example().features)
_Feature = type(_Features().entries.add().value)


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

    def all_features(self) -> Iterator[tuple[str, Feature]]:
        """Each feature with its key, and then each step of the feature lists."""
        yield from self.features.items()
        for key, steps in (self.sequences or {}).items():
            for step in steps:
                yield key, step

    def steps(self, keys: Collection[str]) -> "list[Example]":
        """Each step of some of the feature lists, as a record of its own."""
        lists = {key: steps for key, steps in (self.sequences or {}).items() if key in keys}
        rows = (zip(lists, row, strict=True) for row in zip_longest(*lists.values()))
        return [Example({key: step for key, step in row if step}) for row in rows]

    def retyped(self, cells: Mapping[str | None, Sequence[Any]]) -> dict[str, Feature]:
        """New values for those of some keys that the record has, in their old types."""
        return {
            key: Feature(old.kind, list(map(round, cell)) if old.kind == "int64" else cell)
            for key, cell in cells.items()
            if key is not None and (old := self.features.get(key)) and old.kind
        }

    def filled_values(self, key: str) -> Iterator[Sequence[Any]]:
        """A feature's values, or those of each step of a feature list, unless they are empty."""
        steps = (self.sequences or {}).get(key) or filter(None, [self.features.get(key)])
        return (step.values for step in steps if any(value != b"" for value in step.values))

    def has(self, key: str) -> bool:
        return next(self.filled_values(key), None) is not None

    def filled_keys(self) -> list[str]:
        """Empty bytes are as good as no value."""
        features = self.features.items()
        return [key for key, (kind, own) in features if (any if kind == "bytes" else len)(own)]


def serialize(features: Mapping[str, Feature]) -> bytes:
    return b"".join(serialize_pieces(features))


def serialize_pieces(features: Mapping[str, Feature]) -> list[bytes]:
    entries = _entries(features, sorted(features))
    return [field_start(1, sum(map(len, entries))), *entries]


def serialize_example(example: Example) -> list[bytes]:
    """The pieces of an Example, or of a SequenceExample if it has feature lists."""
    pieces = serialize_pieces(example.features)
    if example.sequences is None:
        return pieces
    entries = []
    for key, steps in sorted(example.sequences.items()):
        own = [piece for step in steps for piece in _field(1, _feature_pieces(step))]
        entries += _entry(key, own)
    return [*pieces, *_field(2, entries)]


def _field(number: int, pieces: Sequence[bytes]) -> list[bytes]:
    return [field_start(number, sum(map(len, pieces))), *pieces]


def _entry(key: str, value: Sequence[bytes]) -> list[bytes]:
    return _field(1, [*_field(1, [as_bytes(key)]), *_field(2, value)])


def _feature_pieces(feature: Feature) -> list[bytes]:
    """Bytes only need heads before them. Protobuf would copy each frame twice."""
    if feature.kind != "bytes":
        return [serialize_feature(feature)]
    return _field(1, [piece for one in feature.values for piece in (field_start(1, len(one)), one)])


def content_digest(example: Example) -> int:
    """64 bits that are the same for the same features, in whatever order they were written."""
    digest = hashlib.sha1(usedforsecurity=False)
    for key, content in sorted(_contents_of(example).items()):
        digest.update(marshal.dumps((key, len(content)), 2))
        digest.update(content)
    return int.from_bytes(digest.digest()[:8])


def _contents_of(example: Example) -> dict[str, bytes]:
    """For each key, equal bytes for equal values. Datasets store their digest, so keep them."""
    features: Any = example.features.items()
    found = {key: marshal.dumps((one.kind, one.values), 2) for key, one in features}
    for key, steps in (example.sequences or {}).items():
        found[key] = found.get(key, b"") + marshal.dumps(list(map(tuple, steps)), 2)
    return found


def _fill(message: Any, feature: Feature) -> None:
    if feature.kind:
        getattr(message, feature.kind).value.extend(feature.values)
    else:
        message.SetInParent()


def _entries(features: Mapping[str, Feature], keys: Iterable[str]) -> list[bytes]:
    """The entries of these keys, in pieces. Neighbours that need protobuf share one message."""
    pieces: list[bytes] = []
    message = None
    for key in keys:
        if own := _entry_by_hand(key, features[key]):
            if message is not None:
                pieces.append(message.SerializeToString())
                message = None
            pieces += own
        else:
            message = _Features() if message is None else message
            _fill(message.entries.add(key=as_bytes(key)).value, features[key])
    return pieces if message is None else [*pieces, message.SerializeToString()]


def _entry_by_hand(key: str, feature: Feature) -> Sequence[bytes]:
    """A lone value of bytes only needs a head before it, and so does an `array` of floats.

    Protobuf would copy an image twice, and make an object of each number.
    """
    kind, values = feature
    if kind == "bytes" and len(values) == 1:
        return _head(key, len(values[0]), kind), values[0]
    if kind == "int64" and len(values) == 1:
        return _integer_entry(key, values[0])
    if kind == "float" and isinstance(values, array) and values:
        return _head(key, 4 * len(values), kind), _packed_floats(values)
    if kind == "bytes" and values and len(values[0]) > _WORTH_A_HEAD:
        return _entry(key, _feature_pieces(feature))
    return ()


@functools.lru_cache(maxsize=4096, typed=True)
def _integer_entry(key: str, number: int) -> tuple[bytes]:
    """Labels and sizes repeat."""
    message = _Features()
    _fill(message.entries.add(key=as_bytes(key)).value, Feature("int64", [number]))
    return (message.SerializeToString(),)


def _packed_floats(numbers: Sequence[float]) -> bytes:
    packed = array("f", numbers)
    if sys.byteorder == "big":
        packed.byteswap()
    return packed.tobytes()


def entry_of(key: str, feature: Feature) -> bytes:
    return b"".join(_entries({key: feature}, [key]))


def lone_entries(key: str, kind: ValueType, found: Sequence[Any]) -> list[bytes]:
    """An entry for each of these values, as the only one of its feature."""
    if kind == "float":
        found = [one for (one,) in struct.iter_unpack("4s", _packed_floats(found))]
    elif kind == "int64":
        varints = {number: varint_bytes(number % (1 << 64)) for number in set(found)}
        found = list(map(varints.__getitem__, found))
    heads = {size: _head(key, size, kind) for size in set(map(len, found))}
    return [heads[len(one)] + one for one in found]


def joined_entries(entries: Iterable[bytes]) -> bytes:
    """The payload that has these entries."""
    features = b"".join(entries)
    return _features_start(len(features)) + features


_features_start = functools.lru_cache(maxsize=4096)(functools.partial(field_start, 1))


@functools.lru_cache(maxsize=4096)
def _head(key: str, size: int, kind: ValueType = "bytes") -> bytes:
    """All of an entry but its one value of `size` bytes, from the inside out."""
    name, head = as_bytes(key), field_start(1, size)  # the list's value
    head = field_start(_KIND_NUMBERS[kind], len(head) + size) + head  # Feature
    head = field_start(1, len(name)) + name + field_start(2, len(head) + size) + head  # Entry
    return field_start(1, len(head) + size) + head  # Features.entries


def parse_message(payload: bytes) -> Example | None:
    """Parse either message, or return None. Other messages often "parse", so all must fit."""
    try:
        message = _Example.FromString(payload)
    except DecodeError:
        return None
    if not message.IsInitialized():
        return None
    entries = message.features.entries
    features = {as_text(entry.key): _feature(entry.value) for entry in entries}
    # Measuring a message copies it, so the large values go first.
    if len(payload) > _WORTH_CLEARING and len(entries) == len(features):
        for entry, (kind, found) in zip(entries, features.values(), strict=True):
            if kind == "bytes" and found and len(found[0]) > _WORTH_CLEARING // 2:
                entry.value.bytes.ClearField("value")
    if _has_unknown_fields(message) and not _has_unknown_fields_only_on_top(payload):
        return None
    if not message.HasField("feature_lists"):
        return Example(features)
    lists = message.feature_lists.entries
    return Example(features, {as_text(e.key): list(map(_feature, e.value.steps)) for e in lists})


def _has_unknown_fields(message: Any) -> bool:
    size = message.ByteSize()
    message.DiscardUnknownFields()
    return bool(message.ByteSize() != size)


def _has_unknown_fields_only_on_top(payload: bytes) -> bool:
    """TensorFlow passes over those, and refuses one among the features."""
    whole = _Example.FromString(payload)
    parts = whole.features, whole.feature_lists
    return bool(whole.features.entries) and not any(map(_has_unknown_fields, parts))


def serialize_feature(feature: Feature) -> bytes:
    _fill(message := _Feature(), feature)
    return bytes(message.SerializeToString())


def parse_feature(data: bytes) -> Feature | None:
    try:
        message = _Feature.FromString(data)
    except DecodeError:
        return None
    return None if _has_unknown_fields(message) else _feature(message)


def _feature(message: Any) -> Feature:
    kind = message.WhichOneof("kind")
    return Feature(kind, getattr(message, kind).value[:] if kind else [])
