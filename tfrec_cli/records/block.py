"""Many records at once, of which only the features that are asked for are decoded.

They may have any keys in any order. The index is made when it is first needed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.values import ValueType
from tfrec_cli.records.example import (
    LARGE_PAYLOAD,
    Example,
    Feature,
    parse_feature,
    parse_message,
    serialize,
)
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.index import (
    ABSENT,
    BYTES,
    FLOAT,
    INT64,
    NULL,
    EntryIndex,
    Ranges,
    first_equal,
    varints,
)
from tfrec_cli.records.reader import Block, joined

T = TypeVar("T")
TYPE_NAMES: dict[int, ValueType] = {BYTES: "bytes", FLOAT: "float", INT64: "int64"}
_FEWEST_FOR_COLUMNS, _MOST_COLUMNS = 48, 1000
_MOST_SPARSE = 8  # cells of all columns, for each that is filled
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 20_000, 200


class RecordBlock:
    """The payloads of some records. A payload that is no Example has no features."""

    def __init__(self, data: bytes, payloads: Ranges) -> None:
        self._data, self._payloads = data, payloads
        self._columns: dict[str, Column] = {}

    @classmethod
    def of(cls, block: Block) -> "RecordBlock":
        bounds = np.array(block.bounds, np.int64)
        return cls(block.data, Ranges(bounds[:-1] + HEADER_SIZE, bounds[1:] - FOOTER_SIZE))

    @classmethod
    def of_payloads(cls, payloads: Sequence[bytes]) -> "RecordBlock":
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        return cls(b"".join(payloads), Ranges(sizes.cumsum() - sizes, sizes.cumsum()))

    def __len__(self) -> int:
        return len(self._payloads.starts)

    @property
    def sizes(self) -> Array:
        return np.asarray(self._payloads.stops - self._payloads.starts)

    @property
    def is_worth_columns(self) -> bool:
        """Whether whole records are decoded faster by column than one by one."""
        if len(self) < _FEWEST_FOR_COLUMNS or self.sequences or self.unparsed:
            return False
        index = self._indexed[1]
        return len(index.by_key) <= _MOST_COLUMNS and len(index.by_key) * len(
            self
        ) <= _MOST_SPARSE * len(index.rows)

    def take(self, rows: Array) -> "RecordBlock":
        return RecordBlock(self._data, self._payloads.take(rows))

    def without(self, rows: Sequence[int]) -> "RecordBlock":
        """With empty payloads in these rows."""
        starts, stops = self._payloads.starts, self._payloads.stops.copy()
        stops[rows] = starts[rows]
        return RecordBlock(self._data, Ranges(starts, stops))

    def payload(self, row: int) -> bytes:
        return self._data[self._payloads.starts[row] : self._payloads.stops[row]]

    def payloads(self) -> Iterator[bytes]:
        return self._payloads.slices(self._data)

    @cached_property
    def _indexed(self) -> tuple[bytes, EntryIndex, dict[int, Example | None]]:
        """Protobuf parses the irregular records, and their features are indexed as rewritten."""
        index = EntryIndex(self._data, self._payloads)
        rows = np.flatnonzero(index.is_irregular)
        parsed = {row: parse_message(self.payload(row)) for row in rows.tolist()}
        if not parsed:
            return self._data, index, {}
        rewritten = [serialize(one.features) if one else b"" for one in parsed.values()]
        bounds = np.cumsum([len(self._data), *map(len, rewritten)])
        starts, stops = (one.copy() for one in self._payloads)
        starts[rows], stops[rows] = bounds[:-1], bounds[1:]
        data = b"".join((self._data, *rewritten))
        return data, EntryIndex(data, Ranges(starts, stops)), parsed

    @property
    def keys(self) -> Collection[str]:
        """Those of all records, but for their feature lists."""
        return self._indexed[1].by_key.keys()

    @property
    def unparsed(self) -> list[int]:
        """The rows that are neither an Example nor a SequenceExample."""
        return [row for row, example in self._indexed[2].items() if example is None]

    @cached_property
    def sequences(self) -> dict[int, dict[str, list[Feature]]]:
        """The feature lists of each row that is a SequenceExample."""
        parsed = self._indexed[2].items()
        return {row: one.sequences for row, one in parsed if one and one.sequences is not None}

    def column(self, key: str) -> "Column":
        if key not in self._columns:
            self._columns[key] = Column(*self._indexed[:2], key)
        return self._columns[key]

    def example(self, row: int) -> Example | None:
        """One whole record. Protobuf is quicker for a small one, but holds four copies of it."""
        if "_indexed" in vars(self) and row in self._indexed[2]:
            return self._indexed[2][row]
        if self._payloads.stops[row] - self._payloads.starts[row] < LARGE_PAYLOAD:
            return parse_message(self.payload(row))
        if row in self._indexed[2]:
            return self._indexed[2][row]
        alone = self if len(self) == 1 else self.take(np.array([row]))
        columns = ((key, alone.column(key)) for key in alone.keys)
        return Example({key: Feature(one.type, one.lists()[0]) for key, one in columns})


class Column:
    """One key in all records of a block. The arrays have an item for each record."""

    def __init__(self, data: bytes, index: EntryIndex, key: str) -> None:
        self._data, self._index = data, index
        own = index.by_key.get(key, np.zeros(0, np.int64))
        self._entries = np.full(len(index.is_irregular), -1)
        self._entries[index.rows[own]] = own
        self.is_present = self._entries >= 0  # even as a null
        self._is_everywhere = bool(self.is_present.all())
        self.types = self._of_rows(index.types, ABSENT)
        self.counts = self._of_rows(index.counts)
        self.sizes = self._of_rows(index.sizes)  # the bytes of its values

    def _of_rows(self, of_entries: Array, absent: int = 0) -> Array:
        if not len(of_entries):
            return np.full(len(self._entries), absent)
        if self._is_everywhere:
            return of_entries.take(self._entries)
        return np.where(self.is_present, of_entries[self._entries], absent)

    def _slices(self, of_entries: Ranges) -> Iterator[bytes]:
        return Ranges(*map(self._of_rows, of_entries)).slices(self._data)

    @property
    def is_typed(self) -> Array:
        """Whether each record has it, and not as a null."""
        return self.types > NULL

    @cached_property
    def codes(self) -> Array:
        """For each record, the first row that has the same serialized feature, or lacks it too."""
        return first_equal(self._tagged_features(), self._data)

    def _tagged_features(self) -> Ranges:
        """With the byte before each, so that a null differs from an absent one."""
        starts, stops = map(self._of_rows, self._index.features)
        return Ranges(starts - self.is_present, stops)

    @property
    def is_constant(self) -> bool:
        return bool((self.codes == self.codes[0]).all())

    def values_of(self, row: int) -> list[Any]:
        kind, count = TYPE_NAMES.get(self.types[row]), self.counts[row]
        start = self.counts[:row][self.types[:row] == self.types[row]].sum()
        if kind == "bytes":
            return list(self.items().take(np.arange(start, start + count)).slices(self._data))
        return list(self.values(kind)[start : start + count].tolist()) if kind else []

    @cached_property
    def type_counts(self) -> dict[ValueType, int]:
        """The number of records with each type."""
        counts = np.bincount(self.types - ABSENT, minlength=INT64 - ABSENT + 1)[-ABSENT:].tolist()
        return {name: counts[code] for code, name in TYPE_NAMES.items() if counts[code]}

    @property
    def type(self) -> ValueType | None:
        """None unless the records have just one."""
        return next(iter(self.type_counts)) if len(self.type_counts) == 1 else None

    @cached_property
    def width(self) -> int:
        """The number of values that all records have of one type, or else 0."""
        return int(self.counts[0]) if self.type and (self.counts == self.counts[0]).all() else 0

    def entries(self) -> Iterator[bytes]:
        return self._slices(self._index.entries)

    def packed(self) -> Iterator[bytes]:
        """Bytes that are equal for equal values of one type and count."""
        return self._slices(self._index.values)

    def serialized(self, rows: Array) -> list[bytes | None]:
        found = Ranges(*map(self._of_rows, self._index.features)).take(rows).slices(self._data)
        return [one if has else None for one, has in zip(found, self.is_present[rows], strict=True)]

    def items(self) -> Ranges:
        """Where each value of bytes is."""
        own = self._entries[self.types == BYTES]
        if ((counts := self._index.counts.take(own)) == 1).all():
            return self._index.items.take(self._index.first_item.take(own))
        firsts = self._index.first_item[own] - (counts.cumsum() - counts)
        return self._index.items.take(firsts.repeat(counts) + np.arange(counts.sum()))

    def beginnings(self, size: int, first_byte: int) -> Iterator[bytes]:
        """The start of each value that has this size at least, and begins with this byte."""
        starts, stops = self.items()
        starts = starts[stops - starts >= size]
        starts = starts[np.frombuffer(self._data, np.uint8)[starts] == first_byte]
        return Ranges(starts, starts + size).slices(self._data)

    def values(self, value_type: ValueType) -> Array:
        """All values of one type in a row, as a new array."""
        if value_type == "bytes":
            return np.fromiter(self.items().slices(self._data), object)
        own = self._entries[self.types == (FLOAT if value_type == "float" else INT64)]
        packed = self._index.values.take(own).joined(self._data)
        return packed.view("<f4") if value_type == "float" else varints(packed)

    def stacked_bytes(self) -> Array | None:
        """A new array with a row for each record, if each has one value and all are of one size."""
        if self.type != "bytes" or self.width != 1:
            return None
        stacked = self.items().stacked(self._data)
        return None if stacked is None else stacked.view(np.uint8).reshape(len(stacked), -1)

    def lists(self) -> list[list[Any]]:
        """Each record's values."""
        if self.type and self.width:
            rows: list[list[Any]] = self.values(self.type).reshape(-1, self.width).tolist()
            return rows
        flat, starts = list[Any](), np.zeros(len(self.counts), np.int64)
        for code, name in TYPE_NAMES.items():
            if name in self.type_counts:
                counts = self.counts[has_type := self.types == code]
                starts[has_type] = len(flat) + counts.cumsum() - counts
                flat += self.values(name).tolist()
        return list(
            map(flat.__getitem__, map(slice, starts.tolist(), (starts + self.counts).tolist()))
        )

    def firsts(self) -> list[Any]:
        """Each record's first value, or None."""
        if not self.type_counts:
            return [None] * len(self.counts)
        if self.type == "bytes" and self.width == 1:
            return list(self.items().slices(self._data))
        if self.type and self.width == 1:
            found: list[Any] = self.values(self.type).tolist()
            return found
        return [values[0] if values else None for values in self.lists()]


def record_blocks(blocks: Iterator[Block]) -> Iterator[RecordBlock]:
    return map(RecordBlock.of, joined(blocks))


def first_rows(count: int, traits: Iterable[Array]) -> Array:
    """For each of some rows, the first that agrees with it in all traits, which are from 0 on."""
    firsts = np.zeros(count, np.int64)
    for trait in traits:
        if (trait != trait[:1]).any():
            _, starts, inverse = np.unique(
                trait * count + firsts, return_index=True, return_inverse=True
            )
            firsts = starts[inverse]
    return firsts


def partial_example(keys: Sequence[str], serialized: Sequence[bytes | None]) -> Example:
    pairs = zip(keys, serialized, strict=True)
    parsed = ((key, parse_feature(data)) for key, data in pairs if data is not None)
    return Example({key: feature for key, feature in parsed if feature})


class Lookup(dict[tuple[bytes | None, ...], T], Generic[T]):
    """A function of a few features. It is called once for values that repeat, as labels do."""

    def __init__(self, keys: Iterable[str | None], function: Callable[[Example], T]) -> None:
        self._keys = [key for key in dict.fromkeys(keys) if key is not None]
        self._function = function

    def over(self, block: RecordBlock) -> Iterator[T]:
        """Its result for each record."""
        if not len(block):
            return iter(())
        columns = list(map(block.column, self._keys))
        firsts = first_rows(len(block), (column.codes for column in columns))
        rows, inverse = np.unique(firsts, return_inverse=True)
        distinct = zip(rows, *(column.serialized(rows) for column in columns), strict=True)
        return map([self[one[1:]] for one in distinct].__getitem__, inverse.tolist())

    def __missing__(self, serialized: tuple[bytes | None, ...]) -> T:
        result = self._function(partial_example(self._keys, serialized))
        size = sum(map(len, filter(None, serialized)))
        if size < _LONGEST_REMEMBERED and len(self) < _MOST_REMEMBERED:
            self[serialized] = result
        return result
