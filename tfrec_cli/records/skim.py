"""Looking into a large payload without copying it: its bytes and floats stay views."""

import sys
from collections.abc import Container, Iterator
from typing import Any

from tfrec_cli.core.text import as_text
from tfrec_cli.records.example import Example, Feature, parse_feature
from tfrec_cli.records.wire import wire_fields

_FEATURES, _FEATURE_LISTS = 1, 2
_BYTES, _FLOATS = 1, 2


def skimmed(payload: memoryview, keys: Container[str]) -> Example | None:
    """Those of these keys that a record has. None if it is no Example or SequenceExample."""
    features, lists = {}, {}
    try:
        for number, entries in _messages(payload):
            for _, entry in _messages(entries) if number in (_FEATURES, _FEATURE_LISTS) else ():
                parts = dict(_messages(entry))
                if (key := as_text(bytes(parts[1]))) in keys and number == _FEATURES:
                    features[key] = _feature(parts[2])
                elif key in keys:
                    lists[key] = [_feature(step) for _, step in _messages(parts[2])]
    except (ValueError, KeyError, TypeError):
        return None
    return Example(features, lists or None)


def _messages(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    for number, value, _ in wire_fields(data):
        if isinstance(value, int):
            raise ValueError("a number in place of a message")
        yield number, value


def _feature(data: memoryview) -> Feature:
    """Protobuf parses whole numbers, and what is not written in the usual way."""
    if len(kinds := list(_messages(data))) == 1 and kinds[0][0] in (_BYTES, _FLOATS):
        found: list[Any] = [value for _, value, _ in wire_fields(kinds[0][1])]
        are_views = all(isinstance(one, memoryview) for one in found)
        if are_views and kinds[0][0] == _BYTES:
            return Feature("bytes", found)
        if are_views and len(found) == 1 and sys.byteorder == "little":
            return Feature("float", found[0].cast("f"))
    if feature := parse_feature(bytes(data)):
        return feature
    raise ValueError("not a feature")


def copied(example: Example) -> Example:
    """A skimmed record, or a part of one, as parsing would give it."""

    def own(feature: Feature) -> Feature:
        kind, found = feature
        return Feature(kind, list(map(bytes, found) if kind == "bytes" else found))

    lists = example.sequences and {k: list(map(own, v)) for k, v in example.sequences.items()}
    return Example({key: own(one) for key, one in example.features.items()}, lists)
