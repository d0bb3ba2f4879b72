"""Many small Examples at once, as a column for each key.

NumPy walks the same field of all payloads in one step. Every tag, length and key is checked, so the
columns are exactly what `parse` gives. Anything unusual is left to `parse`.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.records.example import Example, Feature

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A  # the tags of fields that have a length
_KINDS: dict[int, ValueType] = {_FIELD_1: "bytes", _FIELD_2: "float", _FIELD_3: "int64"}
_FEWEST_RECORDS = 24  # fewer are parsed sooner one by one
_LONGEST_KEY = 200


class FeatureColumn(NamedTuple):
    """One key in many records."""

    kind: ValueType
    counts: Array  # of each record's values
    values: Array  # of all records in a row. Bytes are objects, or void if all are of one size

    @property
    def width(self) -> int:
        """The number of values that each record has, or 0 if they differ."""
        return int(self.counts[0]) if _is_constant(self.counts) else 0

    @property
    def is_constant(self) -> bool:
        return bool(self.width) and _is_constant(self.values.reshape(-1, self.width))

    @property
    def has_even_bytes(self) -> bool:
        """Whether each record has one value of bytes, and all are of one size."""
        return self.values.dtype.kind == "V"

    def hashable(self) -> Iterable[Hashable]:
        """For each record, something that is equal where the values are."""
        exact = self._replace(values=self.values.view("<u4")) if self.kind == "float" else self
        return exact.values.tolist() if self.width == 1 else map(tuple, exact.lists())

    def lists(self) -> list[list[Any]]:
        if width := self.width:
            rows: list[list[Any]] = self.values.reshape(-1, width).tolist()
            return rows
        flat = self.values.tolist()
        return [flat[start:stop] for start, stop in pairwise([0, *self.counts.cumsum().tolist()])]


Columns = dict[str, FeatureColumn]


class _Unusual(Exception):
    """The payloads are not all plain Examples with the same keys and types."""


def parse_columns(payloads: Sequence[bytes]) -> Columns | None:
    """The columns in the first record's order of keys, or None if `parse` must do it."""
    if len(payloads) < _FEWEST_RECORDS:
        return None
    try:
        return _Walk(payloads).columns()
    except _Unusual:
        return None


def example_at(columns: Columns, place: int) -> Example:
    features = {}
    for key, (kind, counts, found) in columns.items():
        start = counts[:place].sum()
        features[key] = Feature(kind, found[start : start + counts[place]].tolist())
    return Example(features)


class _Walk:
    """Each array of positions has one for each record, or a row of those for each entry."""

    def __init__(self, payloads: Sequence[bytes]) -> None:
        self._data = b"".join(payloads)
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))

    def columns(self) -> Columns:
        _require(self._sizes > 0)
        ends = self._sizes.cumsum()
        starts, stops = self._entries(self._only_field(ends - self._sizes, ends, _FIELD_1), ends)
        key_starts, key_stops = self._field(starts, _FIELD_1)
        order = self._order_of_keys(key_starts, key_stops)
        keys = list(map(as_text, self._slices(key_starts[:, 0], key_stops[:, 0])))
        _require(len(set(keys)) == len(keys))
        if order is not None:
            key_stops, stops = (np.take_along_axis(one, order, 0) for one in (key_stops, stops))

        features = self._only_field(key_stops, stops, _FIELD_2)
        tags = self._at(features[:, :1])
        _require(set(tags.flat) <= _KINDS.keys())
        starts = self._only_field(features, stops, tags)
        # A list is empty, or is one field: a value of bytes, or packed numbers.
        is_filled = starts < stops
        starts[is_filled] = self._only_field(starts[is_filled], stops[is_filled], _FIELD_1)
        kinds = map(_KINDS.__getitem__, tags.flat)
        return dict(zip(keys, map(self._column, kinds, starts, stops, is_filled), strict=True))

    def _at(self, positions: Array) -> Array:
        """A position past the end gives some byte, and the lengths then do not add up."""
        return self._bytes.take(positions, mode="clip")

    def _field(self, positions: Array, tag: int | Array) -> tuple[Array, Array]:
        """Where the content of the fields at these positions starts and stops."""
        _require(self._at(positions) == tag)
        byte, starts = self._at(positions + 1), positions + 2
        sizes = (byte & 0x7F).astype(np.int64)
        for shift in (7, 14, 21, 28):
            if not (goes_on := byte > 0x7F).any():
                return starts, starts + sizes
            byte = self._at(starts) * goes_on
            sizes |= (byte & 0x7F).astype(np.int64) << shift
            starts += goes_on
        raise _Unusual

    def _only_field(self, positions: Array, ends: Array, tag: int | Array) -> Array:
        starts, stops = self._field(positions, tag)
        _require(stops == ends)
        return starts

    def _entries(self, positions: Array, ends: Array) -> tuple[Array, Array]:
        found = []
        while (positions < ends).all():
            found.append(self._field(positions, _FIELD_1))
            positions = found[-1][1]
        _require(bool(found) and positions == ends)
        starts, stops = zip(*found, strict=True)
        return np.array(starts), np.array(stops)

    def _order_of_keys(self, starts: Array, stops: Array) -> Array | None:
        """Which entry of each record has each of the first record's keys, unless all agree."""
        sizes = stops - starts
        _require((longest := sizes.max()) <= _LONGEST_KEY)
        places = np.arange(longest + 1)
        names = self._at(starts[..., None] + places) * (places < sizes[..., None])
        names[..., -1] = sizes  # so that a key that ends in a zero byte is another
        if (names == names[:, :1]).all():
            return None
        names = names.view(f"S{longest + 1}")[..., 0]
        ranked = names.argsort(axis=0)
        order: Array = ranked[ranked[:, 0].argsort()]
        _require(np.take_along_axis(names, order, 0) == names[:, :1])
        return order

    def _slices(self, starts: Array, stops: Array) -> Iterator[bytes]:
        return map(self._data.__getitem__, map(slice, starts.tolist(), stops.tolist()))

    def _column(
        self, kind: ValueType, starts: Array, stops: Array, is_filled: Array
    ) -> FeatureColumn:
        sizes = stops - starts
        if kind == "bytes" and sizes[0] and _is_constant(sizes):
            cell = np.dtype(f"V{sizes[0]}")
            anywhere = np.ndarray(
                len(self._data) - cell.itemsize + 1, cell, self._data, strides=(1,)
            )
            return FeatureColumn(kind, np.ones_like(sizes), anywhere[starts])
        if kind == "bytes":
            found = np.fromiter(self._slices(starts[is_filled], stops[is_filled]), object)
            return FeatureColumn(kind, is_filled.astype(np.int64), found)
        ends = sizes.cumsum()
        if ends[-1] > 64 * len(sizes):
            packed = np.frombuffer(bytearray().join(self._slices(starts, stops)), np.uint8)
        else:
            packed = self._at((stops - ends).repeat(sizes) + np.arange(ends[-1]))
        if kind == "float":
            _require(sizes % 4 == 0)
            return FeatureColumn(kind, sizes // 4, packed.view("<f4"))
        if (is_last := packed < 0x80).all():
            return FeatureColumn(kind, sizes, packed.astype(np.int64))
        _require(is_last[ends[sizes > 0] - 1])
        lasts = np.flatnonzero(is_last)
        counts = np.diff(lasts.searchsorted(ends), prepend=0)
        return FeatureColumn(kind, counts, _varints(packed, lasts))


def _varints(packed: Array, lasts: Array) -> Array:
    """The numbers whose last bytes, which hold their highest bits, are at these positions."""
    sizes = np.diff(lasts, prepend=-1)
    numbers = packed[lasts].astype(np.int64)
    _require((sizes < 10) | ((sizes == 10) & (numbers < 2)))
    for back in range(1, sizes.max()):
        longer = np.flatnonzero(sizes > back)
        numbers[longer] = numbers[longer] << 7 | packed[lasts[longer] - back] & 0x7F
    return numbers


def _is_constant(rows: Array) -> bool:
    if rows.dtype == object:
        return bool((rows == rows[:1]).all())
    return rows.tobytes() == rows[:1].tobytes() * len(rows)


def _require(holds: Array | bool) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise _Unusual
