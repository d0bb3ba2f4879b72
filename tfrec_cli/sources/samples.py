"""Holding the samples of one split in little memory, and handing some of them to a worker."""

import hashlib
import marshal
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.sample import LABEL, Blob, Field, Label, Sample
from tfrec_cli.features import feature_kind
from tfrec_cli.features.kind import FeatureKind


def labels_in(sample: Sample, kinds: Mapping[Field, FeatureKind]) -> list[Label]:
    stored = sample.fields.items()
    return [label for field, value in stored if field.kind for label in kinds[field].labels(value)]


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

    def problem(self, index: int, code: str, message: str) -> Problem:
        """The row of problems.jsonl for one that is skipped."""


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
        blobs, others = {}, {}
        for field, value in sample.fields.items():
            if (number := self._numbers.get(field)) is None:
                number = self._numbers[field] = len(self._kinds)
                self._kinds.append(feature_kind(field.kind) if field.kind else FeatureKind())
            if isinstance(value, Blob):
                blobs[number] = tuple(value)
            else:
                others[number] = self._kinds[number].pack(value)
        # Format 2 gives equal bytes for equal values.
        self._packed += marshal.dumps((sample.name, sample.origin, blobs, others), 2)
        self._bounds.append(len(self._packed))
        self.sizes.append(file.size if (file := sample.file) else 1)

    def __iter__(self) -> Iterator[Sample]:
        fields, kinds = list(self._numbers), self._kinds
        for start, stop in pairwise(self._bounds):
            name, origin, blobs, others = marshal.loads(self._packed[start:stop])
            found = {fields[number]: Blob(*blob) for number, blob in blobs.items()}
            for number, packed in others.items():
                found[fields[number]] = kinds[number].unpack(packed)
            yield Sample(name, found, origin)

    def take(self, indices: Sequence[int]) -> "SampleList":
        some, bounds = SampleList(), self._bounds
        some._numbers, some._kinds = self._numbers, self._kinds
        for index in indices:
            some._packed += self._packed[bounds[index] : bounds[index + 1]]
            some._bounds.append(len(some._packed))
            some.sizes.append(self.sizes[index])
        return some

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        return (label for sample in self for label in labels_in(sample, kinds))

    def identity(self) -> bytes:
        return hashlib.sha256(self._packed).digest() + ascii(self._numbers).encode()

    def problem(self, index: int, code: str, message: str) -> Problem:
        (sample,) = self.take([index])
        return sample.problem("skipped", code, message)


class Column(Protocol):
    """One field's values for many samples, where a list would not do. They have one shape."""

    def __iter__(self) -> Iterator[Any]: ...

    def take(self, indices: Sequence[int]) -> "Column": ...


@dataclass(frozen=True)
class SampleColumns:
    """A whole split at once, for samples that are too many and too small to be an object each."""

    name: str  # of where they are
    split: str
    columns: Mapping[Field, list[Any] | Column]
    rows: Sequence[int]  # the number of each
    row_size: int
    version: str  # it changes when their content does

    @cached_property
    def sizes(self) -> Sequence[int]:
        return array("q", [self.row_size]) * len(self.rows)

    def __iter__(self) -> Iterator[Sample]:
        for row in zip(*self.columns.values(), strict=True):
            yield Sample("", dict(zip(self.columns, row, strict=True)))

    def take(self, indices: Sequence[int]) -> "SampleColumns":
        columns = {
            field: [column[i] for i in indices]
            if isinstance(column, list)
            else column.take(indices)
            for field, column in self.columns.items()
        }
        return replace(self, columns=columns, rows=indices)

    def labels(self, kinds: Mapping[Field, FeatureKind]) -> Iterable[Label]:
        return (
            label for cell in self.columns.get(LABEL) or () for label in kinds[LABEL].labels(cell)
        )

    def identity(self) -> bytes:
        return ascii(self.version).encode()

    def problem(self, index: int, code: str, message: str) -> Problem:
        return Problem("skipped", code, self.name, f"row {self.rows[index]}: {message}")
