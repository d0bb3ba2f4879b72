"""Reading one small record by its differences from another that was read before.

A template is a payload with holes where its values are. A payload that has the same bytes around
the holes has the same structure, so only the holes need to be parsed.
"""

import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.records.example import Example, Feature, parse_feature
from tfrec_cli.records.index import EntryIndex, Ranges

Record = dict[str, Any]
LARGEST_RECORD = 16 << 10  # for larger ones, the copies cost more than the parsing
_MOST_TEMPLATES, _MOST_OF_ONE_SIZE = 1024, 8
_MOST_VALUES, _LONGEST_VALUE = 4096, 64  # that are remembered for a key


class Variation(NamedTuple):
    """How records may differ from one that has been read."""

    shared: Collection[str]  # the keys in which they may not
    readers: Mapping[str, Callable[[bytes], Any]]  # for keys that have one value of bytes
    cell: Callable[[str, Feature], Any]  # for all others


class _Template(NamedTuple):
    cut: Callable[[bytes], tuple[bytes, ...]]  # into fixed parts and holes, alternating
    around: tuple[bytes, ...]
    record: Record
    holes: list[tuple[str, int, Callable[[bytes], Any]]]
    mutable: list[str]  # the keys of other values that a caller could change


class _Unparsed(Exception):
    """A hole does not hold a feature."""


class _Cells(dict[bytes, Any]):
    """The value of each serialized feature of one key. Labels and their names repeat."""

    def __init__(self, key: str, cell: Callable[[str, Feature], Any]) -> None:
        self._key, self._cell = key, cell

    def __missing__(self, data: bytes) -> Any:
        if not (feature := parse_feature(data)) or not feature.kind:
            raise _Unparsed
        value = self._cell(self._key, feature)
        if len(self) < _MOST_VALUES and len(data) <= _LONGEST_VALUE and not _is_mutable(value):
            self[data] = value
        return value


class Templates:
    """The templates of one dataset, by the size of their payloads."""

    def __init__(self, variation_of: Callable[[Example], Variation | None]) -> None:
        self._variation_of = variation_of
        self._by_size: dict[int, list[_Template]] = {}
        self._cells: dict[str, _Cells] = {}
        self._tries = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Templates, (self._variation_of,)

    def read(self, payload: bytes) -> Record | None:
        for cut, around, model, holes, mutable in self._by_size.get(len(payload), ()):
            if (pieces := cut(payload))[::2] == around:
                record = model.copy()
                try:
                    for key, place, read in holes:
                        record[key] = read(pieces[place])
                except _Unparsed:
                    return None
                for key in mutable:
                    record[key] = record[key].copy()
                return record
        return None

    def learn(self, payload: bytes, example: Example, record: Record) -> None:
        """Make a template of a record that none has fitted."""
        known = self._by_size.get(len(payload), [])
        is_full = self._tries >= _MOST_TEMPLATES or len(known) >= _MOST_OF_ONE_SIZE
        if is_full or len(payload) > LARGEST_RECORD:
            return
        self._tries += 1
        if (variation := self._variation_of(example)) and (spans := _feature_spans(payload)):
            template = self._template(payload, spans, example, record, variation)
            self._by_size[len(payload)] = [*known, template]

    def _template(
        self,
        payload: bytes,
        spans: Mapping[str, range],
        example: Example,
        record: Record,
        variation: Variation,
    ) -> _Template:
        sizes, holes, end = list[int](), [], 0
        for key, span in spans.items():
            if key in variation.shared or not span:
                continue
            if read := variation.readers.get(key):
                span = span[-len(example.first(key)) :]
            else:
                read = self._cells.setdefault(key, _Cells(key, variation.cell)).__getitem__
            sizes += span.start - end, len(span)
            holes.append((key, len(sizes) - 1, read))
            end = span.stop
        cut = struct.Struct("".join(f"{size}s" for size in (*sizes, len(payload) - end))).unpack
        filled = {key for key, _, _ in holes}
        mutable = [key for key in record if key not in filled and _is_mutable(record[key])]
        model = record | dict.fromkeys(filled) | {key: record[key].copy() for key in mutable}
        return _Template(cut, cut(payload)[::2], model, holes, mutable)


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _feature_spans(payload: bytes) -> dict[str, range] | None:
    """Where each key's serialized feature is, in an Example that is encoded as usual."""
    index = EntryIndex(payload, Ranges(np.array([0]), np.array([len(payload)])))
    starts, stops = (one.tolist() for one in index.features)
    if index.is_irregular[0]:
        return None
    return {key: range(starts[entry], stops[entry]) for key, (entry,) in index.by_key.items()}
