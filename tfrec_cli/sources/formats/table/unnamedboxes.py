"""Four columns of coordinates that have no names, or none that tfrec knows."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import some_of
from tfrec_cli.core.values import is_number
from tfrec_cli.sources.formats.table.parsing import Table
from tfrec_cli.sources.formats.table.sides import CONVENTIONS, could_be_corners
from tfrec_cli.sources.kind import FROM_PYTHON

_OF_A_POINT = re.compile(r".+[\W_][xy]", re.IGNORECASE)
_COORDINATES = re.compile(r"\[[\[(\s]*(-?[\d.]+[\[\](),\s]+){4,}")
_MOST_READINGS = 2


def unnamed_corners(
    table: Table, image: str, others: Sequence[str], *, is_named: bool
) -> tuple[str, ...]:
    """The corners in `path,x1,y1,x2,y2,class`, RetinaNet's form. Any other order stops the run.

    `others` are the columns that have no role yet. `is_named` is for those that `--columns` names.
    """
    numeric = [name for name in others if _holds_coordinates(table, name)]
    if table.has_header:  # names that mean nothing to tfrec may be those of any measurements
        numeric = [name for name in numeric if _varies_in_an_image(table, image, name)]
    fours = (tuple(table.columns[start:][:4]) for start in range(len(table.columns) - 3))
    found = [four for four in fours if set(four) <= set(numeric)]
    # Points such as eye_x and eye_y are stored as coordinates, and follow the image.
    found = [four for four in found if not all(map(_OF_A_POINT.fullmatch, four))]
    if not found:
        return ()
    fitting = [four for four in found if _are_corners(table, four)]
    is_retinanet = table.columns[0] == image and fitting == [tuple(table.columns[1:-1])]
    if is_retinanet and not table.has_header and not is_named:
        return fitting[0]
    # A class has fewer values than a coordinate.
    found.sort(key=lambda four: -min(len(set(map(str, table.first_cells(n)))) for n in four))
    ways = [
        _way(table, others, four, convention)
        for four in found[:_MOST_READINGS]
        for convention in CONVENTIONS
        if four in fitting or convention != "two corners"
    ]
    advice = "--columns says which is which"
    if _has_lists_of_boxes(table, numeric):
        advice, ways = FROM_PYTHON, []
    plain = {"columns": ",".join(table.columns), "label_column": ""}
    raise TfrecError(
        f"{table.path}: {some_of(numeric, 6)} may hold boxes; {advice}",
        ways=[*ways, Way("to keep them as plain features", plain)],
    )


def refuse_cells_of_coordinates(table: Table, image: str, others: Sequence[str]) -> None:
    """Rows of one image that each have their own list of numbers are its objects."""
    for name in others:
        cells = list(map(str, table.first_cells(name)))
        are_lists = cells and all(map(_COORDINATES.fullmatch, cells))
        if are_lists and _varies_in_an_image(table, image, name):
            columns = ",".join("bbox" if one == name else one for one in table.columns)
            plain = {"label_column": ""}
            raise TfrecError(
                f'{table.path}: "{name}" may hold a box or an outline in each row',
                ways=[
                    Way("to take it for the boxes", {"columns": columns}),
                    Way("to store the image once for each row, with plain features", plain),
                ],
            )


def _has_lists_of_boxes(table: Table, numeric: Sequence[str]) -> bool:
    """Naming four columns would then keep one box of each image."""
    counts = {sum(bool(row.get(name)) for name in numeric) for row in table.first_rows}
    filled = [count for count in counts if count >= 4]
    return bool(filled) and max(filled) - min(filled) >= 4


def _holds_coordinates(table: Table, column: str) -> bool:
    """One cell such as `n/a` makes a bad row, and no class of the column."""
    cells = list(map(str, table.first_cells(column)))
    return bool(cells) and sum(map(is_number, cells)) >= len(cells) / 2


def _varies_in_an_image(table: Table, image: str, column: str) -> bool:
    cells = defaultdict(set)
    for row in table.first_rows:
        cells[str(row.get(image))].add(str(row.get(column)))
    return any(len(own) > 1 for own in cells.values())


def _are_corners(table: Table, four: Sequence[str]) -> bool:
    rows = ([str(row.get(name)) for name in four] for row in table.first_rows)
    return could_be_corners([list(map(float, row)) for row in rows if all(map(is_number, row))])


def _way(table: Table, others: Sequence[str], four: Sequence[str], convention: str) -> Way:
    names = dict(zip(four, CONVENTIONS[convention], strict=True))
    purpose = f"if {four[0]} to {four[3]} are {convention}"
    rest = [name for name in others if name not in four]
    texts = [name for name in rest if not _holds_coordinates(table, name)]
    if not table.has_header and len(labels := texts or rest) == 1:
        names[labels[0]], purpose = "class", f"{purpose}, and {labels[0]} is the class"
    return Way(purpose, {"columns": ",".join(names.get(name, name) for name in table.columns)})
