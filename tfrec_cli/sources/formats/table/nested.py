"""The column that holds a list of objects, and the field of these that is their class."""

from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import some_of
from tfrec_cli.core.values import is_number
from tfrec_cli.sources.annotations.boxfields import BOX_FIELDS
from tfrec_cli.sources.formats.table.labels import (
    OBJECT_CLASS_FIELDS,
    is_named_like_prose,
    label_way,
)
from tfrec_cli.sources.formats.table.parsing import Cells, Table, folded
from tfrec_cli.sources.formats.table.sides import object_fields_of, sides_among

NESTED = ("objects", "annotations", "annotation", "bboxes", "boxes", "bbox")
ONE_CLASS = Way("to give all boxes one class", {"label_column": ""})
_MOST_WAYS = 4


def nested_boxes(table: Table, others: list[str]) -> str | None:
    """The column that is named as boxes are, or else the one whose objects name their sides."""
    named = [
        name
        for name in others
        if folded(name) in NESTED and any(str(one)[0] in "[{" for one in table.first_cells(name))
    ]
    found = [n for n in others if any(sides_among(one.keys()) for one in _first_objects(table, n))]
    first, *rivals = dict.fromkeys((*named, *found)) or [""]
    lacking = (row for row in table.first_rows if first not in row)
    if rival := next((name for row in lacking for name in rivals if row.get(name)), None):
        raise TfrecError(
            f'{table.path}: some rows have their objects in "{first}", and others in "{rival}"; '
            "give them one name"
        )
    return first if named or len(found) == 1 else None


def _first_objects(table: Table, column: str) -> list[Cells]:
    lists = (cell for cell in table.first_cells(column) if isinstance(cell, list))
    return [object_fields_of(item) for own in lists for item in own if isinstance(item, dict)]


def object_field(table: Table, name: str | None) -> str | None:
    """The field of nested objects that `--label-column` names, if it names no column."""
    if not name or folded(name) in map(folded, table.columns):
        return None
    objects = (one for column in table.columns for one in _first_objects(table, column))
    return folded(name) if any(folded(name) in one for one in objects) else None


def class_field(table: Table, column: str) -> str | None:
    """Where no field has a class's name, the one text that all objects have is their class."""
    objects = _first_objects(table, column)
    if not objects or any(not one.keys().isdisjoint(OBJECT_CLASS_FIELDS) for one in objects):
        return None
    texts = [
        name
        for name in objects[0]
        if not (name in BOX_FIELDS or is_named_like_prose(name) or name.endswith("id"))
        and all(isinstance(text := one.get(name), str) and not is_number(text) for one in objects)
    ]
    if len(texts) > 1:
        raise TfrecError(
            f"{table.path}: which field names the boxes' class ({some_of(texts)})?",
            ways=[*map(label_way, texts[:_MOST_WAYS]), ONE_CLASS],
        )
    return next(iter(texts), None)
