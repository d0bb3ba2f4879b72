"""The type of a table's column: int, else float, else text, by all of its cells."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Blob, Field
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.features.value import WIDTHS, ValueFormat, WholeNumbers
from tfrec_cli.sources.kind import Declaration

_EXACT_IN_FLOAT32 = 2**24
_NOT_TEXT = ("", "nan", "inf", "-inf")  # JSON has no other way to write these floats
_LIKE_A_NUMBER = re.compile(r"[-+]?\d[\d,.'\s]*%?")
_IS_INEXACT = float(_EXACT_IN_FLOAT32).__lt__
# For many cells, a line each.
_INTEGERS = re.compile(rf"(?:(?:{values.INTEGER.pattern})\n)*+")
_FLOATS = re.compile(rf"(?:(?:{values.FLOAT.pattern})\n)*+")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}(\.0*)?")
_LONG_INTEGER = re.compile(r"^[-+]?[0-9]{19,}+$", re.MULTILINE)
_SOME_NUMBER = re.compile(rf"^(?:{values.FLOAT.pattern}|{_LIKE_A_NUMBER.pattern})$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class EmbeddedFile:
    """A cell that holds a file."""

    blob: Blob
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class LongCell:
    """A long text or list, which waits on disk."""

    blob: Blob
    type: values.ValueType
    length: int | None  # if it is a list


@dataclass
class ColumnType:
    """The narrowest type that holds all cells of a column so far."""

    type: values.ValueType = "int64"
    is_list: bool = False
    filled: int = 0
    per_object: bool | None = None  # until a table with boxes shows it
    _like_numbers: int = 0
    _is_whole: bool = True
    _first_text: tuple[str, str] | None = None  # its place, and the cell
    _first_large: tuple[str, str] | None = None

    def add(self, cell: Any, place: str) -> None:
        """Widen the type to hold a cell from `flat_cell`."""
        self.filled += cell != ""
        if isinstance(cell, LongCell):
            self.type = max(self.type, cell.type, key=WIDTHS.index)
            self.is_list |= cell.length is not None
            self._is_whole &= cell.type == "int64"
        elif isinstance(cell, list):
            self.is_list = True
            for item in cell:
                self._add_item(item, place)
        elif cell != "":
            self._add_item(cell, place)

    def add_all(self, cells: Sequence[Any], places: Sequence[str]) -> None:
        """The same for many, in one step unless one of them may be worth a note."""
        filled = [cell for cell in cells if cell is not None and cell != ""]
        own = _shared_type(filled)
        if own == "bytes":
            is_plain = bool(self._first_text)
        else:
            sizes = map(abs, map(float, filled))
            is_plain = bool(own and (self._first_large or not any(map(_IS_INEXACT, sizes))))
        if own and is_plain:
            self.type = max(self.type, own, key=WIDTHS.index)
            self.filled += len(filled)
            self._is_whole = self._is_whole and (own == "int64" or all(map(_is_whole, filled)))
            self._like_numbers += 0 if own == "bytes" else len(filled)
            return
        for cell, place in zip(cells, places, strict=True):
            if cell is not None:
                self.add(cell, place)

    def _add_item(self, item: Any, place: str) -> None:
        own = _type_of(item)
        self._is_whole = self._is_whole and (own == "int64" or _is_whole(item))
        if own != self.type and WIDTHS.index(own) > WIDTHS.index(self.type):
            self.type = own
        if own == "bytes":
            if not self._first_text:
                text = as_text(item[:320]) if isinstance(item, bytes) else str(item)
                self._first_text = place, text[:80]
            self._like_numbers += (
                isinstance(item, str) and _LIKE_A_NUMBER.fullmatch(item) is not None
            )
        else:
            self._like_numbers += 1
            if not self._first_large and _EXACT_IN_FLOAT32 < abs(float(item)) < float("inf"):
                self._first_large = place, str(item)

    def compare_with_objects(self, lengths: Iterable[tuple[int | None, int]]) -> None:
        """A list that is always as long as its image has objects has a value for each."""
        pairs = set(lengths)
        if any(own != objects for own, objects in pairs):
            self.per_object = False
        elif self.per_object is None and pairs - {(0, 0)}:
            self.per_object = True

    @property
    def _needs_integers(self) -> bool:
        """1.0 and 2.0 may be measurements, and stay floats. A float32 would round 20230001.0."""
        return self._is_whole and self._first_large is not None

    def declaration(self, field: Field) -> Declaration:
        """A blank cell is stored in a column of text, and is left out in one of numbers."""
        is_text = self.type == "bytes" or not self.filled
        own = "bytes" if is_text else "int64" if self._needs_integers else self.type
        form = WholeNumbers if self._is_whole and not is_text else ValueFormat
        details = form(own, self.is_list, bool(self.per_object))
        return Declaration(field, details)

    def surprise(self, name: str) -> str | None:
        """What to say if the type is not what a glance at the column would suggest."""
        if self.type == "float" and self._first_large and not self._needs_integers:
            place, cell = self._first_large
            return f'{place}: "{name}" is stored as float32, which keeps about 7 digits of {cell}'
        if self._first_text and self._like_numbers >= self.filled / 2:
            place, cell = self._first_text
            if not (cell.isascii() and cell.isdigit()):  # 007 is meant to stay text
                return f'{place}: "{name}" is stored as text, as "{cell[:40]}" is no plain number'
        return None


def _shared_type(cells: Sequence[Any]) -> values.ValueType | None:
    """The type of cells that are all numbers, or none of which is like one."""
    types = set(map(type, cells))
    if types <= {int, bool}:
        return "int64" if max(map(abs, cells), default=0) < 2**63 else None
    if types in ({float}, {bytes}):
        return "float" if float in types else "bytes"
    if types != {str}:
        return None
    lines = "\n".join(cells) + "\n"
    if not _SOME_NUMBER.search(lines):
        return "bytes"
    if lines.count("\n") != len(cells) or _LONG_INTEGER.search(lines):
        return None
    if _INTEGERS.fullmatch(lines):
        return "int64"
    return "float" if _FLOATS.fullmatch(lines) else None


def _is_whole(item: Any) -> bool:
    if isinstance(item, float):
        return item.is_integer() and abs(item) <= 2**53
    return isinstance(item, str) and _WHOLE.fullmatch(item) is not None


def _type_of(item: Any) -> values.ValueType:
    if isinstance(item, str):
        return values.type_of_text(item)
    if isinstance(item, bytes):
        return "bytes"
    if isinstance(item, float):
        return "float"
    return "int64" if -(2**63) <= item < 2**63 else "bytes"


def flat_cell(cell: Any, *, is_typed: bool) -> Any:
    """Keep a scalar or a flat list, and turn anything deeper into JSON text.

    Where cells are typed, as in JSON, "3" is text. It becomes bytes, which are never a number.
    """
    if not is_typed or isinstance(cell, LongCell):
        return cell
    items = [as_spelled(item) for item in (cell if isinstance(cell, list) else [cell])]
    if any(isinstance(item, list | dict | None) for item in items):
        return as_bytes(json.dumps(cell, ensure_ascii=False))
    items = [
        as_bytes(item) if isinstance(item, str) and item not in _NOT_TEXT else item
        for item in items
    ]
    return items if isinstance(cell, list) else items[0]


def spells_bytes(item: Any) -> bool:
    """Whether a cell is {"base64": ...}, as `extract --as jsonl` writes an image."""
    return isinstance(item, dict) and list(item) == ["base64"]


def as_spelled(item: Any) -> Any:
    """The bytes that a cell spells, or else the cell."""
    try:
        return base64.b64decode(item["base64"], validate=True) if spells_bytes(item) else item
    except (ValueError, TypeError) as error:
        raise SampleError(f"a cell is not valid base64: {error}", "bad-row") from error
