"""The names that tables give to the sides of a box, whether as columns or as an object's fields."""

from collections.abc import Sequence, Set
from itertools import chain
from typing import Any

from tfrec_cli.sources.formats.table.parsing import Cells, by_folded_name

CENTRED = "yolo"  # the convention of a centre and a size
QUADRILATERAL = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
# Folded names, the likeliest first, with their convention.
NAMED_SIDES: dict[tuple[str, ...], str] = {
    QUADRILATERAL: "xyxy",
    ("x0", "y0", *QUADRILATERAL[:-2]): "xyxy",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "xywh",
    ("bboxx", "bboxy", "bboxw", "bboxh"): "xywh",
    ("x", "y", "w", "h"): "xywh",
    ("x", "y", "width", "height"): "xywh",
    ("left", "top", "w", "h"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("xmin", "ymin", "w", "h"): "xywh",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("xcenter", "ycenter", "w", "h"): CENTRED,
    ("xcenter", "ycenter", "width", "height"): CENTRED,
}
_ALL_SIDES = frozenset(chain(*NAMED_SIDES))
# What `--columns` is given for each reading of four numbers.
CONVENTIONS = {
    "two corners": ("xmin", "ymin", "xmax", "ymax"),
    "a corner and a size": ("x", "y", "w", "h"),
    "a centre and a size": ("x_center", "y_center", "w", "h"),
}


def sides_among(names: Set[str]) -> tuple[str, ...]:
    """Those of some folded names that make a box, if any do."""
    return next((sides for sides in NAMED_SIDES if names >= set(sides)), ())


def could_be_corners(boxes: Sequence[Sequence[float]]) -> bool:
    """A few boxes of any dataset are faulty."""
    return sum(x1 < x2 and y1 < y2 for x1, y1, x2, y2 in boxes) > 0.9 * len(boxes)


def object_fields_of(item: dict[Any, Any]) -> Cells:
    """By folded name, with those of the field that holds the box by the names of its sides."""
    fields = by_folded_name(item)
    for name, value in fields.items():
        inner = value[0] if isinstance(value, list) and len(value) == 1 else value
        named = by_folded_name(inner) if isinstance(inner, dict) and name != "coordinates" else {}
        if sides := sides_among(named.keys()):
            outer = {key: one for key, one in fields.items() if key not in {name, *_ALL_SIDES}}
            return named | outer | {side: named[side] for side in sides}
    return fields
