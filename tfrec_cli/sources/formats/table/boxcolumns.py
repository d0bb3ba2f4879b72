"""Boxes in a table: four columns with a row for each box, or lists nested in one column."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.features.keypoints import Pose
from tfrec_cli.sources.annotations.boxfields import (
    BOX_FIELDS,
    UNNAMED_CLASS,
    SourceObject,
    box_around,
    coco_pose,
    coordinate,
    make_box,
    omit_other_fields,
)
from tfrec_cli.sources.annotations.convention import convention_by_area
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.formats.table.columnroles import ColumnRoles
from tfrec_cli.sources.formats.table.labels import (
    LABEL_COLUMNS,
    OBJECT_CLASS_FIELDS,
    OBJECT_NAME_FIELDS,
)
from tfrec_cli.sources.formats.table.parsing import (
    Cells,
    Table,
    by_folded_name,
    first_field,
    folded,
    parsed_cell,
)
from tfrec_cli.sources.formats.table.sides import (
    CENTRED,
    NAMED_SIDES,
    QUADRILATERAL,
    object_fields_of,
    sides_among,
)
from tfrec_cli.sources.kind import ClassName, Source

ObjectFields = dict[str, Any]  # one object's, by folded name

_BOX = ("bbox", "bboxes", "box", "boxes", "bndbox")
_FIELD_ALIASES = {"isgroupof": "iscrowd", "istruncated": "truncated"}  # Open Images' names
PER_BOX_COLUMNS = (*BOX_FIELDS, *_FIELD_ALIASES)
_READ_FIELDS = {*PER_BOX_COLUMNS, *OBJECT_CLASS_FIELDS, *_BOX, *chain(*NAMED_SIDES)}
_READ_FIELDS |= {"id", "coordinates"}
_POSE_FIELDS = {"keypoints", "numkeypoints", "keypointnames", "flipidx"}


def box_columns(columns: Sequence[str]) -> list[str]:
    """Those that give the corners of boxes."""
    by_folded = {folded(column.rpartition("/")[2]): column for column in columns}
    sides = sides_among(by_folded.keys())
    return [by_folded[name] for name in (*sides, *_BOX, "objects") if name in by_folded]


def label_in(cell: Any, name: Any, origin: str, names: list[ClassName]) -> str | None:
    """A cell as a label. Where it is a number and a name stands beside it, that names the class."""
    if isinstance(cell, list | dict):
        raise SampleError("its label is a list; --multi-label stores several classes", "bad-label")
    if cell in (None, ""):
        return None
    if name not in (None, "") and (number := whole_number(str(cell))) is not None:
        names.append(ClassName(number, str(name), origin))
    return str(cell)


def with_fitting_convention(table: Table, columns: ColumnRoles, source: Source) -> ColumnRoles:
    """Lists of four numbers take the convention that gives the boxes their own areas."""

    def with_areas() -> Iterator[tuple[Any, Any]]:
        for row in table.first_rows:
            with contextlib.suppress(SampleError):  # it is reported when the row's turn comes
                objects = _objects(row, columns)
                yield from ((first_field(one, _BOX), one.get("area")) for one in objects)

    if not columns.nested or source.options.box_format:
        return columns
    if not (fitting := convention_by_area(with_areas())) and table.is_document:
        _refuse_possible_corners([box for box, _ in with_areas()], table.path)
    if fitting in (None, columns.box_format):
        return columns
    source.note(f"{table.path}: boxes are read as {fitting}, which alone fits their areas")
    return columns._replace(box_format=str(fitting))


def _refuse_possible_corners(boxes: Sequence[Any], path: str) -> None:
    lists = [box for box in boxes if isinstance(box, list) and len(box) == 4]
    with contextlib.suppress(TypeError):
        if lists and all(box[0] < box[2] and box[1] < box[3] for box in lists):
            raise TfrecError(
                f"{path}: its boxes, such as {lists[0]}, fit two conventions",
                ways=[
                    Way("if they are two corners", {"box_format": "xyxy"}),
                    Way("if they are a corner and a size", {"box_format": "xywh"}),
                ],
            )


def objects_in(
    row: Cells, columns: ColumnRoles, source: Source, origin: str, names: list[ClassName]
) -> list[SourceObject]:
    objects = []
    for fields in _objects(row, columns):
        if columns.object_label:
            fields["label"] = fields.pop(columns.object_label, None)
        cell, name = first_field(fields, LABEL_COLUMNS), first_field(fields, OBJECT_NAME_FIELDS)
        if isinstance(cell, dict) and "name" in (inner := by_folded_name(cell)):
            cell = inner["name"]
        label = label_in(name if cell is None else cell, name, origin, names)
        if label is None and (columns.label or not fields.keys().isdisjoint(LABEL_COLUMNS)):
            raise SampleError("a box has no class", "bad-box")
        numbers, box_format, ring = _sides(fields, columns.box_format)
        if ring and not fields.get("segmentation"):
            fields["segmentation"] = [ring]
        fields |= {own: fields[alias] for alias, own in _FIELD_ALIASES.items() if alias in fields}
        pose = _pose(fields)
        omit_other_fields(source, fields, _READ_FIELDS | (_POSE_FIELDS if pose else set()))
        box = make_box(numbers, box_format, label or UNNAMED_CLASS, fields)
        objects.append(SourceObject(box, fields.get("segmentation"), pose))
    return objects


def _pose(fields: ObjectFields) -> Pose | None:
    """Keypoints in COCO's form. Tables have many other forms, which are not stored."""
    if not fields.get("keypoints"):
        return None
    try:
        return coco_pose(fields["keypoints"], fields.get("keypointnames"), fields.get("flipidx"))
    except SampleError:
        if "keypointnames" in fields:
            raise
        return None


def _objects(row: dict[str, Any], columns: ColumnRoles) -> list[ObjectFields]:
    """Each object of a row, with what the row's other cells say of it."""
    shared = {name: cell for name, cell in by_folded_name(row).items() if name in PER_BOX_COLUMNS}
    for name, column in (("label", columns.label), ("labelname", columns.label_name)):
        if column:
            shared[name] = row.get(column)
    if columns.corners:
        numbers = [row.get(name, "") for name in columns.corners]
        is_blank = all(number in ("", None) for number in numbers)
        if not is_blank and (columns.box_format == CENTRED or len(numbers) == len(QUADRILATERAL)):
            names = QUADRILATERAL if numbers[4:] else ("xcenter", "ycenter", "w", "h")
            return [shared | dict(zip(names, numbers, strict=True))]
        return [] if is_blank else [shared | {"bbox": numbers}]

    nested = parsed_cell(row.get(columns.nested or "") or [], "bad-box")
    if isinstance(nested, list) and all(isinstance(item, dict) for item in nested):
        objects = list(map(object_fields_of, nested))
        # An object's own class beats the class of its image.
        return [
            o if first_field(o, OBJECT_CLASS_FIELDS) is not None else shared | o for o in objects
        ]
    if isinstance(nested, list) and nested[2:] and all(map(_is_point, nested)):
        corners = _as_corners(points := list(chain(*nested)), is_centred=False)
        sides = dict(zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
        return [shared | sides | {"segmentation": [list(map(coordinate, points))]}]
    if not isinstance(nested, list | dict):
        raise SampleError(f"its boxes are not a list: {nested!r:.60}", "bad-box")
    fields = by_folded_name(nested) if isinstance(nested, dict) else {"bbox": nested}
    if first_field(fields, OBJECT_CLASS_FIELDS) is None:
        fields = {name: parsed_cell(cell, "bad-box") for name, cell in shared.items()} | fields
    return _unzip_lists(fields)


def _is_point(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def _unzip_lists(fields: ObjectFields) -> list[ObjectFields]:
    """Parallel lists as one object each. A value that is no list holds for all of them."""
    box = first_field(fields, _BOX)
    is_single_box = isinstance(box, list) and box and not isinstance(box[0], list | tuple | dict)
    lists = {name: cells for name, cells in fields.items() if isinstance(cells, list)}
    if is_single_box or not lists:
        return [fields]
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{name} {len(cells)}" for name, cells in lists.items())
        raise SampleError(f"the lists of its objects differ in length: {lengths}", "bad-box")
    rows = zip(*lists.values(), strict=True)
    return [fields | dict(zip(lists, cells, strict=True)) for cells in rows]


def _sides(fields: ObjectFields, box_format: str) -> tuple[Any, str, list[float]]:
    """An object's four numbers and their convention, which their names decide if they have any.

    Where they are the box around four corners, those come third.
    """
    if isinstance(centred := fields.get("coordinates"), dict):  # CreateML's x and y are the centre
        named, names = by_folded_name(centred), ("x", "y", "width", "height")
        return _as_corners([named.get(name) for name in names], is_centred=True), "xyxy", []
    box = first_field(fields, _BOX)
    if box is not None and not isinstance(box, dict):
        return box, box_format, []
    named = by_folded_name(box) if isinstance(box, dict) else fields
    if not (sides := sides_among(named.keys())):
        raise SampleError(f"an object has no bbox (it has: {', '.join(named):.80})", "bad-box")
    numbers, is_centred = [named[name] for name in sides], NAMED_SIDES[sides] == CENTRED
    if is_centred:
        return _as_corners(numbers, is_centred=True), "xyxy", []
    if len(sides) == len(QUADRILATERAL):
        return _as_corners(numbers, is_centred=False), "xyxy", list(map(coordinate, numbers))
    return numbers, NAMED_SIDES[sides], []


def _as_corners(cells: Sequence[Any], *, is_centred: bool) -> list[float]:
    """The box around a centre and a size, or around several points."""
    try:
        numbers = list(map(coordinate, cells))
    except (TypeError, ValueError, OverflowError) as error:
        needed = "x, y, width and height" if is_centred else "numbers"
        raise SampleError(f"its coordinates need {needed}, not {cells!r:.80}", "bad-box") from error
    if is_centred:
        x, y, width, height = numbers
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return list(box_around(numbers))
