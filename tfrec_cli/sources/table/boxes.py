"""Boxes in a table: four columns with a row for each box, or lists nested in one column."""

import ast
import json
from collections.abc import Iterable
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.sources.boxes import SourceObject, make_box
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.kind import ClassName
from tfrec_cli.sources.table.columns import LABEL_COLUMNS, LABEL_NAME_COLUMNS, ColumnRoles
from tfrec_cli.sources.table.rows import folded

ObjectFields = dict[str, Any]  # one object's, by folded name

BOX_FIELDS = ("iscrowd", "area", "difficult", "truncated", "pose")
_UNNAMED_CLASS = "object"
_CLASS_NAME = (*LABEL_NAME_COLUMNS, "name", "names", "classes", "cls")
_BOX = ("bbox", "bboxes", "box", "boxes", "bndbox")
_NAMED_SIDES = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("x", "y", "width", "height"): "xywh",
    ("x", "y", "w", "h"): "xywh",
    ("left", "top", "width", "height"): "xywh",
}


def label_in(cell: Any, name: Any, origin: str, names: list[ClassName]) -> str | None:
    """A cell as a label. Where it is a number and a name stands beside it, that names the class."""
    if isinstance(cell, list | dict):
        raise SampleError("its label is a list; a record has one class", "bad-label")
    if cell in (None, ""):
        return None
    if name not in (None, "") and (number := whole_number(str(cell))) is not None:
        names.append(ClassName(number, str(name), origin))
    return str(cell)


def objects_in(
    row: dict[str, Any], columns: ColumnRoles, origin: str, names: list[ClassName]
) -> list[SourceObject]:
    objects = []
    for fields in _objects(row, columns):
        cell, name = _first(fields, LABEL_COLUMNS), _first(fields, _CLASS_NAME)
        label = label_in(name if cell is None else cell, name, origin, names)
        if label is None and (columns.label or not fields.keys().isdisjoint(LABEL_COLUMNS)):
            raise SampleError("a box has no class", "bad-box")
        numbers, box_format = _sides(fields, columns.box_format)
        box = make_box(numbers, box_format, label or _UNNAMED_CLASS, fields)
        objects.append((box, fields.get("segmentation")))
    return objects


def _objects(row: dict[str, Any], columns: ColumnRoles) -> list[ObjectFields]:
    """Each object of a row, with what the row's other cells say of it."""
    shared = {name: cell for name, cell in _by_folded_name(row).items() if name in BOX_FIELDS}
    for name, column in (("label", columns.label), ("labelname", columns.label_name)):
        if column:
            shared[name] = row.get(column)
    if columns.corners:
        numbers = [row.get(name, "") for name in columns.corners]
        is_blank = all(number in ("", None) for number in numbers)
        return [] if is_blank else [shared | {"bbox": numbers}]

    nested = _parsed(row.get(columns.nested or "") or [])
    if isinstance(nested, list) and all(isinstance(item, dict) for item in nested):
        objects = list(map(_by_folded_name, nested))
        # An object's own class beats the class of its image.
        return [
            o if _first(o, (*LABEL_COLUMNS, *_CLASS_NAME)) is not None else shared | o
            for o in objects
        ]
    if not isinstance(nested, list | dict):
        raise SampleError(f"its boxes are not a list: {nested!r:.60}", "bad-box")
    fields = _by_folded_name(nested) if isinstance(nested, dict) else {"bbox": nested}
    if _first(fields, (*LABEL_COLUMNS, *_CLASS_NAME)) is None:
        fields = {name: _parsed(cell) for name, cell in shared.items()} | fields
    return _taken_apart(fields)


def _taken_apart(fields: ObjectFields) -> list[ObjectFields]:
    """Parallel lists as one object each. A value that is no list holds for all of them."""
    box = _first(fields, _BOX)
    is_single_box = isinstance(box, list) and box and not isinstance(box[0], list | tuple | dict)
    lists = {name: cells for name, cells in fields.items() if isinstance(cells, list)}
    if is_single_box or not lists:
        return [fields]
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{name} {len(cells)}" for name, cells in lists.items())
        raise SampleError(f"the lists of its objects differ in length: {lengths}", "bad-box")
    rows = zip(*lists.values(), strict=True)
    return [fields | dict(zip(lists, cells, strict=True)) for cells in rows]


def _sides(fields: ObjectFields, box_format: str) -> tuple[Any, str]:
    """An object's four numbers and their convention, which their names decide if they have any."""
    box = _first(fields, _BOX)
    if box is not None and not isinstance(box, dict):
        return box, box_format
    named = _by_folded_name(box) if box else fields
    for names, named_format in _NAMED_SIDES.items():
        if named.keys() >= set(names):
            return [named[name] for name in names], named_format
    raise SampleError(f"an object has no bbox (it has: {', '.join(named):.80})", "bad-box")


def _parsed(cell: Any) -> Any:
    """A list inside a CSV cell is JSON, or a Python literal if pandas wrote it."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        try:
            return ast.literal_eval(cell)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
            raise SampleError(f"not a valid list: {cell:.60}", "bad-box") from error


def _by_folded_name(fields: dict[Any, Any]) -> ObjectFields:
    return {folded(str(name)): value for name, value in fields.items()}


def _first(fields: ObjectFields, names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
