"""Cutting lines of text into cells: at a separator, or at the spaces of a `path label` list."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfrec_cli import values
from tfrec_cli.errors import TfrecError
from tfrec_cli.sources.locate import is_mask_name

SPACES = " "
_SEPARATORS = "\t;|,"  # in a tie the first wins, as commas also occur in text and in numbers
_LARGEST_CELL = 64 << 20


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ")

    @property
    def names_a_file(self) -> bool:
        return any(map(is_mask_name, self.cells))


def is_number(cell: str) -> bool:
    return values.kind_of_text(cell) != "bytes"


def choose_separator(lines: Sequence[str]) -> str:
    """The separator that gives most lines the same number of cells."""
    scores = {separator: _lines_alike(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else SPACES


def _lines_alike(lines: Sequence[str], separator: str) -> int:
    try:
        rows = list(_reader(lines, separator))
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    from_lists = sum(_is_path_and_more(row[0]) for row in rows if row)
    if not widths or widths.total() < len(rows) / 2 or from_lists >= len(rows) / 2:
        return 0
    return max(widths.values())


def _is_path_and_more(cell: str) -> bool:
    """The comma in `a.jpg 1,2` leaves such a cell: it is spaces that separate that line."""
    paths, rest = _take_paths(cell)
    return len(paths) == 1 and bool(rest)


def cut_at_separator(lines: Iterable[str], separator: str, path: str) -> Iterator[Line]:
    taken: list[str] = []  # the lines of the row that is being read

    def remembered() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    number = 1
    try:
        for cells in _reader(remembered(), separator):
            if len(taken) > 1:  # a line break in a cell, or a stray quote that swallows rows
                next(_reader(taken, separator, strict=True))
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield Line(number, cells)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        cause = "a quote opens here and is not closed" if len(taken) > 1 else error
        raise TfrecError(f"{path}:{number}: {cause}") from error


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))  # run-length masks are long
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def cut_at_spaces(lines: Iterable[str], width: int | None) -> Iterator[Line]:
    for number, text in enumerate(map(str.strip, lines), 1):
        if text and not text.startswith("# "):
            yield Line(number, _cells_between_spaces(text, width))


def _cells_between_spaces(text: str, width: int | None) -> list[str]:
    """Paths and labels can hold spaces themselves: `my cat.jpg Maine Coon` is two cells."""
    paths, rest = _take_paths(text)
    if paths and not rest:
        label_first = re.fullmatch(r"(\d+) +(.*/.*)", paths[0])  # `3 folder/a.jpg`
        return list(label_first.groups()) if label_first and len(paths) == 1 != width else paths
    words = rest.split()
    if all(map(is_number, words)):
        return paths + words
    if width:
        return paths + rest.split(maxsplit=max(width - len(paths) - 1, 0))
    return [*paths, rest] if paths and not any(map(is_number, words)) else paths + words


def _take_paths(text: str) -> tuple[list[str], str]:
    """The paths at the front of a line, and the rest of it. A path ends at its extension."""
    paths, start = [], 0
    for word in re.finditer(r"\S+", text):
        if is_mask_name(word[0].strip('"')):
            paths.append(text[start : word.end()].strip().strip('"'))
            start = word.end()
    return paths, text[start:].strip()
