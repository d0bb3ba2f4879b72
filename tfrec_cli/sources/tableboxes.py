"""Boxes in a table: four columns with a row for each box, or lists nested in one column."""

import json
from typing import Any

from tfrec_cli.errors import SampleError
from tfrec_cli.sample import Box
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.objects import make_box
from tfrec_cli.sources.tablecolumns import LABEL, LABEL_NAME, Columns, pick
from tfrec_cli.sources.tabletext import folded

BOX_FIELDS = ("iscrowd", "area", "difficult", "truncated", "pose")
_UNNAMED_CLASS = "object"


def label_of(cell: Any, name: Any, catalog: Catalog, origin: str) -> str | None:
    """A cell as a label. Where it is a number and a name stands beside it, that names the class."""
    if isinstance(cell, list | dict):
        raise SampleError("its label is a list; a record has one class", "bad-label")
    if cell in (None, ""):
        return None
    if name not in (None, "") and (number := whole_number(str(cell))) is not None:
        catalog.name_class(number, str(name), origin)
    return str(cell)


def boxes_of(
    row: dict[str, Any], columns: Columns, catalog: Catalog, origin: str, *, outlines: bool
) -> list[Box]:
    boxes = []
    for fields in _objects(row, columns):
        cell, name = (fields.get(pick(fields, names) or "") for names in (LABEL, LABEL_NAME))
        label = label_of(cell if cell is not None else name, name, catalog, origin)
        if label is None and columns.label:
            raise SampleError("a box has no class", "bad-box")
        numbers = fields.get(pick(fields, ("bbox", "bboxes", "box", "boxes")) or "") or ()
        boxes.append(
            make_box(numbers, columns.box_format, label or _UNNAMED_CLASS, fields, outline=outlines)
        )
    return boxes


def _objects(row: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    label = {"label": row.get(columns.label or ""), "label_name": row.get(columns.label_name or "")}
    shared = {folded(name): cell for name, cell in row.items() if folded(name) in BOX_FIELDS}
    if columns.corners:
        numbers = [row.get(name, "") for name in columns.corners]
        return (
            [shared | label | {"bbox": numbers}]
            if any(n not in ("", None) for n in numbers)
            else []
        )
    nested = row.get(columns.nested or "") or []
    if isinstance(nested, str):
        try:
            nested = json.loads(nested)
        except (ValueError, RecursionError) as error:
            raise SampleError(f"its boxes are not valid JSON: {nested[:60]}", "bad-box") from error
    if not isinstance(nested, list | dict):
        raise SampleError(f"its boxes are not a list: {nested!r:.60}", "bad-box")
    if isinstance(nested, list):
        if all(isinstance(item, dict) for item in nested):
            return nested
        if not isinstance(nested[0], list):
            return [shared | label | {"bbox": nested}]
        many = {
            key: cell if isinstance(cell, list) else [cell] * len(nested)
            for key, cell in label.items()
        }
        nested = many | {"bbox": nested}
    lists = {key: cells for key, cells in nested.items() if isinstance(cells, list)}
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{key} {len(cells)}" for key, cells in lists.items())
        raise SampleError(f"the lists of its objects differ in length: {lengths}", "bad-box")
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
