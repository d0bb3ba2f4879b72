"""`--match boxes=PATTERN`: a text file for each image, whose lines `--columns` explains."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tfrec_cli.core.errors import SampleError, UsageError, errors_about
from tfrec_cli.core.sample import Field
from tfrec_cli.core.text import plural
from tfrec_cli.core.values import is_number
from tfrec_cli.sources.annotations.boxfields import object_fields
from tfrec_cli.sources.formats.table.boxcolumns import objects_in
from tfrec_cli.sources.formats.table.columnroles import ColumnRoles
from tfrec_cli.sources.formats.table.parsing import folded
from tfrec_cli.sources.formats.table.sides import (
    CONVENTIONS,
    QUADRILATERAL,
    could_be_corners,
    sides_among,
)
from tfrec_cli.sources.kind import Source

_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_ROLES = ColumnRoles(nested="objects")


def refuse_other_columns(names: Sequence[str]) -> None:
    if not sides_among(set(map(folded, names))):
        raise UsageError(
            "--match boxes=PATTERN needs --columns, with the names of a line's cells: "
            "xmin,ymin,xmax,ymax or x,y,w,h or x_center,y_center,w,h, and class"
        )


def boxes_in(text: str, path: str, source: Source) -> dict[Field, Any]:
    """A class at either end of the line may hold spaces."""
    names, objects = list(map(folded, source.options.columns)), []
    sides = sides_among(set(names))
    most_cuts = 0 if names[-1] in sides else len(names) - 1
    for number, line in _lines(text):
        cells = _cells(line, most_cuts)
        words = cells[: max(len(cells) - len(names) + 1, 0)]
        if words[1:] and names[0] not in sides and not any(map(is_number, words)):
            cells[: len(words)] = [" ".join(words)]
        if len(cells) != len(names):
            cause = f"it has {plural(len(cells), 'cell')} for {plural(len(names), 'column')}"
            raise SampleError(f"{path}:{number}: {cause}", "bad-box")
        if list(map(folded, cells)) != names:
            objects.append(dict(zip(names, cells, strict=True)))
    with errors_about(path):
        return object_fields(source, objects_in({"objects": objects}, _ROLES, source, path, []))


def _cells(line: str, most_cuts: int = 0) -> list[str]:
    return [cell.strip('"') for cell in _SEPARATOR.split(line, most_cuts)]


def _lines(text: str) -> list[tuple[int, str]]:
    """With their numbers, and without a first one that counts the others."""
    stripped = (line.rstrip(",; \t").strip() for line in text.splitlines())
    lines = [pair for pair in enumerate(stripped, 1) if pair[1]]
    return lines[1:] if lines and lines[0][1] == str(len(lines) - 1) else lines


def readings_of(texts: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """What the lines of some files may be, and the names of their cells if they are."""
    rows = [_cells(line) for text in texts for _, line in _lines(text)]
    columns = list(zip(*rows, strict=False))
    numeric = "".join("n" if all(map(is_number, cells)) else "-" for cells in columns)
    is_even = len(set(map(len, rows))) == 1
    if not (run := re.search("n{4,}", numeric)) or (numeric.endswith("n") and not is_even):
        return
    size = len(QUADRILATERAL) if len(run[0]) in (8, 9) else 4
    # A class has fewer values than a coordinate.
    starts = range(run.start(), run.end() - size + 1)
    start = max(starts, key=lambda at: min(len(set(one)) for one in columns[at : at + size]))
    names = [f"column{number + 1}" for number in range(len(columns))]
    others = [at for at in range(len(columns)) if not start <= at < start + size]
    classes = [at for at in others if len(set(columns[at])) <= max(len(rows) / 2, 1)]
    if len(others) == 1:
        names[others[0]] = "class" if classes or numeric[others[0]] == "n" or is_even else "text"
    elif words := [at for at in others if numeric[at] != "n"] or classes:
        names[words[0]] = "class"
    are_corners = could_be_corners([list(map(float, row[start : start + 4])) for row in rows])
    for meaning, sides in CONVENTIONS.items() if size == 4 else [("four corners", QUADRILATERAL)]:
        if are_corners or meaning != "two corners":
            yield meaning, [*names[:start], *sides, *names[start + size :]]
