"""Where a table starts among a file's first lines, and whether it starts with a header."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfrec_cli.sources.tablecells import Line, is_number

_LONGEST_TITLE = 20  # lines above a table
_LONGEST_TITLE_WITHOUT_FILES = 5  # further down, a word such as "name" is more likely a value


class Start(NamedTuple):
    line: Line
    is_header: bool


def find_start(lines: Sequence[Line], is_known_name: Callable[[str], bool]) -> Start:
    """Titles are told from the table by their fewer cells, and a header from data by its words."""
    top = lines[:_LONGEST_TITLE]
    first_file = next((line for line in top if line.names_a_file), None)
    above = top[: top.index(first_file)] if first_file else top
    usual = _usual_cell_count(lines)
    full = [line for line in above if _cell_count(line) >= usual]

    near_top = above if first_file else above[:_LONGEST_TITLE_WITHOUT_FILES]
    for line in full:
        if line in near_top and any(map(is_known_name, line.cells)):
            return Start(line, is_header=True)
    last = above[-1].cells if first_file and above else []
    if sum(map(bool, last)) > 1 and any(map(is_known_name, last)):
        return Start(above[-1], is_header=True)  # it is the rows that have too many cells
    if not full:
        return Start(first_file or lines[0], is_header=False)
    # Above a file's name, words are a header. Elsewhere one number is a sign of data.
    numbers = list(map(is_number, full[0].cells))
    is_data = all(numbers) if first_file else any(numbers)
    return Start(full[0], is_header=not is_data)


def _cell_count(line: Line) -> int:
    """An empty first cell counts, because pandas gives its index no name."""
    return 1 + sum(map(bool, line.cells[1:]))


def _usual_cell_count(lines: Sequence[Line]) -> int:
    lower_half = lines[len(lines) // 2 :]
    return Counter(sum(map(bool, line.cells)) for line in lower_half).most_common(1)[0][0]
