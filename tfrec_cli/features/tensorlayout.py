"""How a declared tensor lies in a record: its dtype, its shape, and the sequences around it."""

import math
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import plural
from tfrec_cli.core.values import ValueType

if TYPE_CHECKING:
    from tfrec_cli.records.example import Example

UNREADABLE = "tfds-unreadable"
_MOST_INFLATED = 1 << 31
Sides = tuple[int | None, ...]


class Level(NamedTuple):
    """A sequence. All features under its key have an element for each of its places."""

    key: str
    length: int | None = None
    is_time: bool = False  # its places are the steps of an episode, or the frames of a video


class TensorLayout(NamedTuple):
    """`shape` is that of one element, with None for a side that varies."""

    name: str  # the keys of the record begin with it
    dtype: str  # NumPy's name, "string", or "" for a type that tfrec does not know
    shape: Sides = ()
    encoding: str = "none"  # or an element is one value: "bytes", "zlib" or an "image" file
    levels: tuple[Level, ...] = ()  # from the outside in
    optional: bool = False
    class_count: int | None = None  # if its values are class ids; 0 if their number is not stated
    class_names: tuple[str, ...] = ()

    def names_of(self, found: Sequence[Any]) -> list[str]:
        """What people call some of its values."""
        names = ("false", "true") if self.dtype == "bool" else self.class_names
        return [names[one] for one in found if type(one) is int and 0 <= one < len(names)]

    @property
    def per_step(self) -> bool:
        return bool(self.levels) and self.levels[0].is_time

    @property
    def states_shapes(self) -> bool:
        """With several unknown sides, each element's shape is stored beside it."""
        return self.encoding != "image" and self.shape.count(None) > 1

    @property
    def shapes(self) -> "TensorLayout":
        return TensorLayout(f"{self.name}/shape", "int32", (len(self.shape),), levels=self.levels)

    @property
    def key(self) -> str:
        """The one that holds its values."""
        return self._stem + "/ragged_flat_values" * bool(self.row_keys)

    @property
    def row_keys(self) -> list[str]:
        """Those with the length of each inner sequence, for each level below the first."""
        return [f"{self._stem}/ragged_row_lengths_{n}" for n in range(len(self.levels) - 1)]

    @property
    def keys(self) -> list[str]:
        return [self.key, *self.row_keys, *(self.shapes.keys if self.states_shapes else ())]

    @property
    def _stem(self) -> str:
        return self.name + "/value" * self.states_shapes

    @property
    def value_type(self) -> ValueType:
        if self.dtype == "string" or self.encoding != "none":
            return "bytes"
        return "float" if "float" in self.dtype else "int64"

    @property
    def is_scalar(self) -> bool:
        return self.encoding == "none" and not (self.shape or self.levels)

    @property
    def values_each(self) -> int:
        """Of an element, or of one row of it if a side varies."""
        return math.prod(filter(None, self.shape)) if self.encoding == "none" else 1

    def length(self, example: "Example") -> int:
        """That of the outermost sequence, or 1. It raises if the values do not fit."""
        kind, found = example.features.get(self.key, (None, ()))
        if kind not in (None, self.value_type):
            raise self.misfit(f"is {kind}")
        count, rest = divmod(len(found), self.values_each)
        if not self.levels and self.encoding == "none" and None in self.shape:
            count = 1
        if rest or not (self.levels or count == 1 or (self.optional and not found)):
            raise self.misfit(f"has {plural(len(found), 'value')}" if kind else "is missing")
        for key in reversed(self.row_keys):
            rows = example.values(key)
            if not all(type(row) is int and row >= 0 for row in rows) or sum(rows) != count:
                raise self.misfit(
                    f'has {plural(count, "item")}, which do not make the rows of "{key}"'
                )
            count = len(rows)
        if self.levels and self.levels[0].length not in (None, count):
            raise self.misfit(f"has {plural(count, 'item')}")
        if self.states_shapes and self.shapes.length(example) != count:
            raise self.misfit("lacks a shape for each of its values")
        return count

    def shape_at(self, example: "Example", number: int) -> Sides:
        """That of one element, as far as the record states it."""
        if not self.states_shapes:
            return self.shape
        rank = len(self.shape)
        return tuple(example.values(self.shapes.key)[number * rank : (number + 1) * rank])

    def between(self, example: "Example", start: int, stop: int) -> dict[str, Sequence[Any]]:
        """The values of each key for a part of the outermost sequence."""
        part = self.shapes.between(example, start, stop) if self.states_shapes else {}
        for key in self.row_keys:
            rows = example.values(key)
            part[key], start, stop = rows[start:stop], sum(rows[:start]), sum(rows[:stop])
        each = self.values_each
        return part | {self.key: example.values(self.key)[start * each : stop * each]}

    def misfit(self, what: str) -> SampleError:
        sides = (*(level.length for level in self.levels), *self.shape)
        declared = " x ".join(str(side or "any") for side in sides) or "one"
        message = f'"{self.name}" {what}, and features.json says {declared} {self.dtype}'
        return SampleError(message, UNREADABLE)


def inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        whole = inflater.decompress(data, _MOST_INFLATED)
    except zlib.error as error:
        raise SampleError(f"its zlib data is damaged: {error}", UNREADABLE) from error
    if not inflater.eof:
        raise SampleError("its zlib data is cut short, or over 2 GiB", UNREADABLE)
    return whole
