"""Holding the samples of one split in little memory, and handing some of them to a worker."""

import hashlib
import marshal
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, compress, pairwise, repeat
from typing import Any, ClassVar, NamedTuple, Protocol

from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.sample import (
    IMAGE,
    LABEL,
    OBJECT_CLASSES,
    RECORD,
    RECORD_NUMBER,
    Array,
    Blob,
    Deferred,
    Field,
    Label,
    Member,
    Sample,
)
from tfrec_cli.features import feature_kind
from tfrec_cli.features.kind import FeatureKind

_ROWS_AT_ONCE = 4096
_LARGEST_PLAIN_ROW = 1 << 14  # for larger images, protobuf's share of the time is small


def labels_in(sample: Sample, kinds: Mapping[Field, FeatureKind]) -> list[Label]:
    stored = sample.fields.items()
    own = [label for field, value in stored if field.kind for label in kinds[field].labels(value)]
    return [*own, *sample.fields[OBJECT_CLASSES]] if OBJECT_CLASSES in sample.fields else own


class Samples(Protocol):
    """Samples by number."""

    @property
    def sizes(self) -> Sequence[int]:
        """The bytes that each takes in its source."""

    def __iter__(self) -> Iterator[Sample]: ...

    def take(self, indices: Sequence[int]) -> "Samples":
        """Some of them, in a form that can be sent to a worker."""

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        """The classes that they name."""

    def identity(self) -> bytes:
        """A value that changes when any of them does."""

    def problem(self, index: int, code: str, message: str, name: str = "") -> Problem:
        """The row of problems.jsonl for one that is skipped. A record's name is not known here."""


class SampleRun(NamedTuple):
    """Some samples in a row that have only plain values and a label, as a column for each field."""

    columns: Mapping[Field, Sequence[Any]]  # with None where a sample lacks the field
    origins: Sequence[str]
    splits: Sequence[str]

    def of_split(self, split: str) -> "SampleRun":
        if all(flags := [own == split for own in self.splits]):
            return self
        columns = {field: list(compress(cells, flags)) for field, cells in self.columns.items()}
        return SampleRun(columns, list(compress(self.origins, flags)), [split] * sum(flags))


def _packed_blob(blob: Blob) -> tuple[Any, ...]:
    return *blob[:4], *(blob.member or ())


def _blob(packed: tuple[Any, ...]) -> Blob:
    return Blob._make((*packed[:4], Member._make(packed[4:]) if packed[4:] else None))


def _deferred(packed: list[Any]) -> Deferred:
    reader, *files, arguments = packed
    return Deferred(reader, tuple(map(_blob, files)), arguments)


class SampleList:
    """Samples packed into one buffer, at about 150 bytes each.

    They pass between tfrec's own processes in this form, and are never stored.
    """

    def __init__(self) -> None:
        self.sizes = array("q")
        self._packed, self._bounds = bytearray(), array("q", [0])
        self._numbers: dict[Field, int] = {}  # a field's number takes less room than its name
        self._kinds: list[FeatureKind] = []

    def append(self, sample: Sample) -> None:
        blobs: dict[int, Any] = {}
        others = {}
        for field, value in sample.fields.items():
            if (number := self._numbers.get(field)) is None:
                number = self._number_of(field)
            if isinstance(value, Blob):
                blobs[number] = _packed_blob(value)
            elif isinstance(value, Deferred):
                blobs[number] = [value.reader, *map(_packed_blob, value.files), value.arguments]
            else:
                others[number] = self._kinds[number].pack(value)
        # Format 2 gives equal bytes for equal values.
        self._packed += marshal.dumps((sample.name, sample.origin, sample.source, blobs, others), 2)
        self._bounds.append(len(self._packed))
        self.sizes.append(file.size if (file := sample.fields.get(RECORD) or sample.file) else 1)

    def extend(self, run: SampleRun, source: int) -> None:
        numbers, count = list(map(self._number_of, run.columns)), len(run.origins)
        cells_by_row = zip(*run.columns.values(), strict=True)
        rows: Iterator[dict[int, Any]] = map(dict, map(zip, repeat(numbers), cells_by_row))
        if any(None in cells for cells in run.columns.values()):
            rows = ({n: cell for n, cell in row.items() if cell is not None} for row in rows)
        no_blobs: Iterator[dict[int, Any]] = repeat({})
        samples = zip(repeat(""), run.origins, repeat(source), no_blobs, rows, strict=False)
        packed = list(map(marshal.dumps, samples, repeat(2)))
        self._bounds.extend(accumulate(map(len, packed), initial=self._bounds.pop()))
        self._packed += b"".join(packed)
        self.sizes.extend(repeat(1, count))

    def _number_of(self, field: Field) -> int:
        if field not in self._numbers:
            self._numbers[field] = len(self._kinds)
            self._kinds.append(feature_kind(field.kind) if field.kind else FeatureKind())
        return self._numbers[field]

    def plain_columns(self, start: int, stop: int) -> tuple[int, dict[Field, list[Any]]] | None:
        """The source of some samples and their fields as in a `SampleRun`, if they have no Blob."""
        data, bounds = memoryview(self._packed), pairwise(self._bounds[start : stop + 1])
        _, _, sources, blobs, rows = zip(
            *(marshal.loads(data[a:b]) for a, b in bounds), strict=True
        )
        if any(blobs) or len(set(sources)) > 1 or not self._numbers:
            return None
        fields = self._numbers.items()
        return sources[0], {field: list(map(dict.get, rows, repeat(n))) for field, n in fields}

    def __iter__(self) -> Iterator[Sample]:
        fields, kinds = list(self._numbers), self._kinds
        for start, stop in pairwise(self._bounds):
            name, origin, source, blobs, others = marshal.loads(self._packed[start:stop])
            found: dict[Field, Any] = {
                fields[number]: _deferred(blob) if type(blob) is list else _blob(blob)
                for number, blob in blobs.items()
            }
            for number, packed in others.items():
                found[fields[number]] = kinds[number].unpack(packed)
            yield Sample(name, found, origin, source=source)

    def take(self, indices: Sequence[int]) -> "SampleList":
        some, bounds = SampleList(), self._bounds
        some._numbers, some._kinds = self._numbers, self._kinds
        packed = [self._packed[bounds[index] : bounds[index + 1]] for index in indices]
        some._packed = bytearray().join(packed)
        some._bounds.extend(accumulate(map(len, packed)))
        some.sizes.extend(map(self.sizes.__getitem__, indices))
        return some

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        return (label for sample in self for label in labels_in(sample, kinds))

    def identity(self) -> bytes:
        return hashlib.sha256(self._packed).digest() + ascii(self._numbers).encode()

    def problem(self, index: int, code: str, message: str, name: str = "") -> Problem:
        (sample,) = self.take([index])
        return sample._replace(name=name).problem("skipped", code, message)


class FieldColumn(Protocol):
    """One field's values for many samples, where a list would not do. They have one shape."""

    def __iter__(self) -> Iterator[Any]: ...

    def take(self, indices: Sequence[int]) -> "FieldColumn": ...


@dataclass(frozen=True)
class SampleColumns:
    """A whole split at once, for samples that are too many and too small to be an object each."""

    name: str  # of where they are
    split: str
    columns: Mapping[Field, list[Any] | FieldColumn]
    rows: Sequence[int]  # the number of each
    row_size: int
    version: str  # it changes when their content does
    source: int = 0

    @cached_property
    def sizes(self) -> Sequence[int]:
        return array("q", [self.row_size]) * len(self.rows)

    def __iter__(self) -> Iterator[Sample]:
        for row in zip(*self.columns.values(), strict=True):
            yield Sample("", dict(zip(self.columns, row, strict=True)), source=self.source)

    def take(self, indices: Sequence[int]) -> "SampleColumns":
        columns = {
            field: [column[i] for i in indices]
            if isinstance(column, list)
            else column.take(indices)
            for field, column in self.columns.items()
        }
        return replace(self, columns=columns, rows=array("q", map(self.rows.__getitem__, indices)))

    def plain_columns(self, start: int, stop: int) -> tuple[int, dict[Field, list[Any]]] | None:
        if self.row_size > _LARGEST_PLAIN_ROW or self.columns.keys() - {IMAGE, LABEL}:
            return None
        columns = self.take(range(start, stop)).columns
        return self.source, {field: list(cells) for field, cells in columns.items()}

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        return (
            label for cell in self.columns.get(LABEL) or () for label in kinds[LABEL].labels(cell)
        )

    def identity(self) -> bytes:
        return ascii(self.version).encode()

    def problem(self, index: int, code: str, message: str, name: str = "") -> Problem:
        return Problem("skipped", code, self.name, f"row {self.rows[index]}: {message}")


@dataclass(frozen=True)
class RecordList:
    """Samples that are records already: where each lies, and its classes."""

    COLUMNS: ClassVar = [
        *(("shard", "i4"), ("classes", "i4")),
        *(("number", "i8"), ("offset", "i8"), ("size", "i8")),
    ]

    split: str
    table: Array  # of COLUMNS
    shards: Mapping[int, tuple[Blob, str]]  # each with its name
    classes: Mapping[int, Mapping[Field, Any]]  # the fields that many records share
    source: int = 0

    @cached_property
    def sizes(self) -> Sequence[int]:
        return array("q", self.table["size"].tobytes())

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self.table), _ROWS_AT_ONCE):
            for shard, code, number, offset, size in self.table[start:][:_ROWS_AT_ONCE].tolist():
                (path, _, version, *_), name = self.shards[shard]
                fields = {RECORD: Blob(path, size, version, offset), RECORD_NUMBER: number}
                yield Sample("", {**fields, **self.classes[code]}, name, self.split, self.source)

    def take(self, indices: Sequence[int]) -> "RecordList":
        table = self.table.take(indices)
        shards = {n: self.shards[n] for n in sorted(set(table["shard"].tolist()))}
        classes = {n: self.classes[n] for n in sorted(set(table["classes"].tolist()))}
        return replace(self, table=table, shards=shards, classes=classes)

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        shared = (Sample("", dict(fields)) for fields in self.classes.values())
        return (label for sample in shared for label in labels_in(sample, kinds))

    def identity(self) -> bytes:
        """It does not depend on how the shards were divided to list them."""
        digest = hashlib.sha256(self.table["offset"].tobytes() + self.table["size"].tobytes())
        return digest.digest() + ascii(list(dict.fromkeys(self.shards.values()))).encode()

    def problem(self, index: int, code: str, message: str, name: str = "") -> Problem:
        (sample,) = self.take([index])
        return sample._replace(name=name).problem("skipped", code, message)


class SampleChain:
    """The samples of one split where they are of several forms, such as arrays and files."""

    def __init__(self, parts: Sequence[Samples], order: Sequence[int] | None = None) -> None:
        """`order` has the number of each sample's part, unless they come one part after another."""
        self.parts, self._order = parts, order
        self._starts = [0, *accumulate(len(part.sizes) for part in parts)]

    @cached_property
    def sizes(self) -> Sequence[int]:
        return array("q", self._merged([part.sizes for part in self.parts]))

    def __iter__(self) -> Iterator[Sample]:
        return self._merged(self.parts)

    def _merged(self, by_part: Sequence[Iterable[Any]]) -> Iterator[Any]:
        if self._order is None:
            return chain.from_iterable(by_part)
        iterators = list(map(iter, by_part))
        return map(next, map(iterators.__getitem__, self._order))

    def _place(self, index: int) -> tuple[int, int]:
        if self._order is not None:
            return self._order[index], self._order[:index].count(self._order[index])
        part = bisect_right(self._starts, index) - 1
        return part, index - self._starts[part]

    def take(self, indices: Sequence[int]) -> "SampleChain":
        wanted: list[list[int]] = [[] for _ in self.parts]
        order = array("i")
        for part, index in map(self._place, indices):
            wanted[part].append(index)
            order.append(part)
        pairs = zip(self.parts, wanted, strict=True)
        return SampleChain([part.take(own) if own else SampleList() for part, own in pairs], order)

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        return chain.from_iterable(part.labels(kinds) for part in self.parts)

    def identity(self) -> bytes:
        return b"".join(part.identity() for part in self.parts) + ascii(self._order).encode()

    def problem(self, index: int, code: str, message: str, name: str = "") -> Problem:
        part, index = self._place(index)
        return self.parts[part].problem(index, code, message, name)
