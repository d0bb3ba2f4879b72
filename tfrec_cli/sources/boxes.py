"""Boxes from the fields of an annotation, whether they come from JSON, XML or a table's cells."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, OBJECT_MASKS, STATED_SIZE, Box, BoxFormat, Field, Label
from tfrec_cli.images.geometry import Size
from tfrec_cli.sources.kind import Declaration, Source

SourceObject = tuple[Box, Any]  # with its COCO segmentation, or None
BOX_FIELDS = ("iscrowd", "area", "difficult", "truncated", "pose")
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes"), 1),
    **dict.fromkeys(("0", "false", "no", "", "none", "unspecified", "-1"), 0),
}
_THOUSANDS_OR_DECIMALS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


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
    yield Declaration(BOXES, box_format)
    if source.options.instance_masks:
        yield Declaration(OBJECT_MASKS, box_format)


def object_fields(
    source: Source, objects: Sequence[SourceObject], size: Size | None = None
) -> dict[Field, Any]:
    """The fields of a sample with these objects. `size` is what the annotation states."""
    found: dict[Field, Any] = {STATED_SIZE: size} if size else {}
    if objects:
        found[BOXES] = tuple(box for box, _ in objects)
        if source.options.instance_masks:
            found[OBJECT_MASKS] = tuple(
                shape if isinstance(shape, str | None) else json.dumps(shape)
                for _, shape in objects
            )
    return found


def omit_other_fields(source: Source, fields: Mapping[str, Any], read: Set[str]) -> None:
    """Count what an object has beside the fields that are read. A zero or a blank says nothing."""
    for name in fields.keys() - read:
        if not (value := fields[name]):
            continue
        if name == "keypoints" and isinstance(value, list) and len(value) % 3 == 0:
            source.omit("keypoints", sum(map(bool, value[2::3])))  # those that are labelled
        elif name != "segmentation":
            source.omit(f'"{name:.40}" fields')
        elif not source.options.instance_masks:
            source.omit("segmentations")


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
