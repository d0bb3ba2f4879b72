"""Reading the rows of a table without files by column, where they have nothing to report."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import LABEL, Field
from tfrec_cli.sources.formats.table.cells import flat_cell
from tfrec_cli.sources.formats.table.columnroles import ColumnRoles
from tfrec_cli.sources.formats.table.parsing import NumberedCells, Table, split_in
from tfrec_cli.sources.samples import SampleRun

ROWS_IN_A_RUN = 1024
_FEWEST_ROWS = 16
_NUMBERS = {int, float, bool}
_FLAT = {*_NUMBERS, str, bytes, list, type(None)}


def has_only_values(columns: ColumnRoles) -> bool:
    """Whether no column has a role but the label and the split."""
    return columns._replace(label=None, split=None, blank=None) == ColumnRoles()


def run_of(
    rows: Sequence[NumberedCells],
    table: Table,
    roles: ColumnRoles,
    extras: Mapping[Field, str],
    split: str,
) -> SampleRun | None:
    """None if the rows must be read one by one. `split` is for a table without such a column."""
    lines, cells = zip(*rows, strict=True)
    if len(rows) < _FEWEST_ROWS or set(map(type, cells)) != {list}:
        return None
    by_name = dict(zip(table.columns, zip(*cells, strict=True), strict=True))
    try:
        columns = {field: _flat(by_name[name], table) for field, name in extras.items()}
        if roles.label:
            columns[LABEL] = _texts(by_name[roles.label])
        splits = [split] * len(rows)
        if roles.split:
            texts = _texts(by_name[roles.split])
            splits = list(map({text: split_in(text) for text in set(texts)}.__getitem__, texts))
    except SampleError:
        return None
    # Fields are listed in the order in which they first have a value.
    firsts = {
        field: next((row for row, cell in enumerate(column) if cell is not None), -1)
        for field, column in columns.items()
    }
    ordered = {f: columns[f] for f in sorted(columns, key=firsts.__getitem__) if firsts[f] >= 0}
    return SampleRun(ordered, list(map(table.place, lines)), splits) if ordered else None


def _flat(cells: Sequence[Any], table: Table) -> Sequence[Any]:
    if not table.is_typed or (types := set(map(type, cells))) <= _NUMBERS:
        return cells
    if not types <= _FLAT:
        raise SampleError("a cell is nested, or waits on disk")
    return [None if cell is None else flat_cell(cell, is_typed=True) for cell in cells]


def _texts(cells: Sequence[Any]) -> list[str]:
    if not set(map(type, cells)) <= {str, *_NUMBERS}:
        raise SampleError("a cell is absent, or a list")
    if not all(texts := list(map(str.strip, map(str, cells)))):
        raise SampleError("a cell is empty")
    return texts
