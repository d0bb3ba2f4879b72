"""Boxes from the fields of an annotation, whether they come from JSON, XML or a table's cells."""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import (
    BOXES,
    KEYPOINTS,
    OBJECT_MASKS,
    POLYGONS,
    STATED_SIZE,
    Box,
    BoxFormat,
    Field,
    Label,
)
from tfrec_cli.features.boxscale import BoxScale
from tfrec_cli.features.keypoints import ABSENT, OCCLUDED, VISIBLE, Pose
from tfrec_cli.features.skeleton import Skeleton
from tfrec_cli.images.geometry import Size, Window
from tfrec_cli.sources.kind import Declaration, Source

UNNAMED_CLASS = "object"  # the class of a box that has none
OBJECT_FIELDS = (BOXES, OBJECT_MASKS, KEYPOINTS, POLYGONS)
BOX_FIELDS = ("iscrowd", "area", "difficult", "truncated", "pose")
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes"), 1),
    **dict.fromkeys(("0", "false", "no", "", "none", "unspecified", "-1"), 0),
}
_THOUSANDS_OR_DECIMALS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


class SourceObject(NamedTuple):
    """One object, as its annotation has it."""

    box: Box
    outline: Any = None  # a segmentation, as `Segmentation.of` takes it
    pose: Pose | None = None


def coordinate(value: Any) -> float:
    """A number, or its text with a decimal point or comma. Raises as `float` does."""
    if not isinstance(value, str):
        return float(value)
    if _THOUSANDS_OR_DECIMALS.fullmatch(value):
        raise SampleError(
            f'a box has "{value}", whose comma may mark thousands or decimals; '
            "save numbers with a decimal point and no grouping",
            "bad-box",
        )
    return float(value.replace(",", "."))


def _corners(numbers: Any, box_format: str) -> tuple[float, float, float, float]:
    try:
        x, y, third, fourth = map(coordinate, numbers if isinstance(numbers, list | tuple) else ())
    except (TypeError, ValueError, OverflowError) as error:
        raise SampleError(f"a box needs four numbers, not {numbers!r:.80}", "bad-box") from error
    return (x, y, x + third, y + fourth) if box_format == "xywh" else (x, y, third, fourth)


def declare_boxes(source: Source, box_format: BoxFormat) -> Iterator[Declaration]:
    if units := source.options.box_units:
        box_format = box_format._replace(relative=units == "fractions", are_units_given=True)
        yield Declaration(BOXES, BoxScale(is_stated=units == "stated"))
    yield Declaration(BOXES, box_format)
    yield from (Declaration(field, None) for field in source.options.outline_fields)


def object_fields(
    source: Source, objects: Sequence[SourceObject], size: Size | None = None
) -> dict[Field, Any]:
    """The fields of a sample with these objects. `size` is what the annotation states."""
    found: dict[Field, Any] = {STATED_SIZE: size} if size else {}
    if objects:
        found[BOXES] = tuple(one.box for one in objects)
        for field in source.options.outline_fields:
            found[field] = tuple(
                shape if isinstance(shape, str | None) else json.dumps(shape)
                for _, shape, _ in objects
            )
        if any(one.pose for one in objects):
            found[KEYPOINTS] = tuple(one.pose for one in objects)
    return found


def add_objects(fields: dict[Field, Any], more: Mapping[Field, Any]) -> None:
    """Add the objects of a second annotation of one image."""
    counts = [len(one.get(BOXES, ())) for one in (fields, more)]
    for field in OBJECT_FIELDS:
        if field in fields or field in more:
            old, new = ((None,) * count for count in counts)
            fields[field] = fields.get(field, old) + more.get(field, new)


def coco_pose(numbers: Any, names: Any, flip_idx: Any) -> Pose:
    """COCO's keypoints: x, y and a visibility for each name."""
    try:
        flat = list(map(float, numbers if isinstance(numbers, list) else ()))
    except (TypeError, ValueError, OverflowError):
        flat = []
    count = len(names) if isinstance(names, list | tuple) and names else len(flat) // 3
    if not flat or len(flat) != 3 * count or not set(flat[2::3]) <= {ABSENT, OCCLUDED, VISIBLE}:
        cause = f"x, y and a visibility of 0, 1 or 2 for each of {count} keypoints"
        raise SampleError(f"expected {cause}, not {numbers!r:.80}", "bad-keypoints")
    own = names if isinstance(names, list | tuple) and names else range(count)
    order = tuple(map(str, flip_idx)) if isinstance(flip_idx, list | tuple) else None
    return Pose(_skeleton(tuple(map(str, own)), order), flat)


_skeleton = functools.lru_cache(maxsize=1024)(Skeleton.of)


def box_around(numbers: Sequence[float]) -> Window:
    """That of some points, given as x and y in turn."""
    across, down = numbers[0::2], numbers[1::2]
    return min(across), min(down), max(across), max(down)


def corners_around(pose: Pose) -> Window | None:
    """A box for an object that has only keypoints. It is at least a pixel wide and high."""
    triples = zip(pose.numbers[0::3], pose.numbers[1::3], pose.numbers[2::3], strict=True)
    if not (points := [(x, y) for x, y, visibility in triples if visibility]):
        return None
    (left, right), (top, bottom) = (_span(side) for side in zip(*points, strict=True))
    return left, top, right, bottom


def _span(places: Sequence[float]) -> tuple[float, float]:
    margin = max(1 - (max(places) - min(places)), 0) / 2
    return min(places) - margin, max(places) + margin


def omit_other_fields(source: Source, fields: Mapping[str, Any], read: Set[str]) -> None:
    """Count what an object has beside the fields that are read. A zero or a blank says nothing."""
    for name in fields.keys() - read:
        if not fields[name]:
            continue
        if name != "segmentation":
            source.omit(f'"{name:.40}" fields')
        else:
            source.omit_outlines("segmentations")


def make_box(
    numbers: Sequence[Any], box_format: str, label: Label, fields: Mapping[str, Any]
) -> Box:
    """`fields` may hold COCO's and Pascal VOC's other attributes, under their own names."""
    return Box(
        *_corners(numbers, box_format),
        label=label,
        crowd=_flag(fields, "iscrowd"),
        area=_area(fields.get("area")),
        difficult=_flag(fields, "difficult"),
        truncated=_flag(fields, "truncated"),
        view=str(fields.get("pose") or "Unspecified"),
    )


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """The size that an annotation states. Many state none, or 0x0."""
    try:
        size = int(coordinate(width)), int(coordinate(height))
    except (TypeError, ValueError, OverflowError, SampleError):
        return None
    return size if min(size) > 0 else None


def _flag(fields: Mapping[str, Any], key: str) -> int:
    if not (value := fields.get(key)):
        return 0
    text = re.sub(r"[.,]0+$", "", str(value).strip().lower())
    if text not in _FLAGS:
        raise SampleError(f'a box has {key} "{text:.40}", where 0 or 1 is expected', "bad-box")
    return _FLAGS[text]


def _area(value: Any) -> float | None:
    try:
        return None if value in (None, "") else coordinate(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise SampleError(f"a box has the area {value!r:.40}", "bad-box") from error
