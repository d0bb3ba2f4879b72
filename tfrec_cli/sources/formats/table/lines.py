"""Cutting a text table's lines into cells, and finding the line where the table starts."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, tee
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.values import is_number
from tfrec_cli.sources.files.locate import is_mask_name

if TYPE_CHECKING:
    from _csv import Reader

SPACES = " "
_SEPARATORS = "\t;|,"  # in a tie the first wins, as commas also occur in text and in numbers
_LARGEST_CELL = 64 << 20
_LONGEST_TITLE = 20  # lines above a table
_LONGEST_TITLE_WITHOUT_FILES = 5  # further down, a word such as "name" is more likely a value


class TableLine(NamedTuple):
    """The cells of one row, and the number of its first line."""

    number: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ")

    @property
    def names_a_file(self) -> bool:
        return any(map(is_mask_name, self.cells))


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


def cut_at_separator(lines: Iterable[str], separator: str, path: str) -> Iterator[TableLine]:
    lines, again = tee(lines)
    reader, number = _reader(lines, separator), 1
    try:
        for cells, first in zip(reader, again, strict=False):
            if more := reader.line_num - number:  # a line break in a cell, or a stray quote
                next(_reader([first, *islice(again, more)], separator, strict=True))
            if any(cells := list(map(str.strip, cells))):
                yield tuple.__new__(TableLine, (number, cells))  # half the cost of a call
            number += more + 1
    except csv.Error as error:
        cause = "a quote opens here and is not closed" if reader.line_num > number else error
        raise TfrecError(f"{path}:{number}: {cause}") from error


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))  # run-length masks are long
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def cut_at_spaces(lines: Iterable[str], width: int | None) -> Iterator[TableLine]:
    for number, text in enumerate(map(str.strip, lines), 1):
        if text and not text.startswith("# "):
            yield TableLine(number, _cells_between_spaces(text, width))


def _cells_between_spaces(text: str, width: int | None) -> list[str]:
    """Paths and labels can hold spaces themselves: `my cat.jpg Maine Coon` is two cells."""
    paths, rest = _take_paths(text)
    if paths and not rest:
        label_first = re.fullmatch(r"(\d+) +(.*/.*)", paths[0])  # `3 folder/a.jpg`
        if label_first and len(paths) == 1 and width != 1:
            return list(label_first.groups())
        return paths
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


class TableStart(NamedTuple):
    """A table's first line, below any titles."""

    line: TableLine
    is_header: bool


def find_start(lines: Sequence[TableLine], is_known_name: Callable[[str], bool]) -> TableStart:
    """Titles are told from the table by their fewer cells, and a header from data by its words."""
    top = lines[:_LONGEST_TITLE]
    first_file = next((line for line in top if line.names_a_file), None)
    above = top[: top.index(first_file)] if first_file else top
    # Most rows can be nearly empty, as those of images without boxes are.
    usual = max(_usual_cell_count(lines), sum(map(bool, first_file.cells)) if first_file else 0)
    full = [line for line in above if _cell_count(line) >= usual]

    near_top = above if first_file else above[:_LONGEST_TITLE_WITHOUT_FILES]
    for line in full:
        if line in near_top and any(map(is_known_name, line.cells)):
            return TableStart(line, is_header=True)
    last = above[-1].cells if first_file and above else []
    if sum(map(bool, last)) > 1 and any(map(is_known_name, last)):
        return TableStart(above[-1], is_header=True)  # it is the rows that have too many cells
    if not full:
        return TableStart(first_file or lines[0], is_header=False)
    # Above a file's name, words are a header. Elsewhere one number is a sign of data.
    numbers = list(map(is_number, full[0].cells))
    is_data = all(numbers) if first_file else any(numbers)
    return TableStart(full[0], is_header=not is_data)


def _cell_count(line: TableLine) -> int:
    """An empty first cell counts, because pandas gives its index no name."""
    return 1 + sum(map(bool, line.cells[1:]))


def _usual_cell_count(lines: Sequence[TableLine]) -> int:
    lower_half = lines[len(lines) // 2 :]
    return Counter(sum(map(bool, line.cells)) for line in lower_half).most_common(1)[0][0]
