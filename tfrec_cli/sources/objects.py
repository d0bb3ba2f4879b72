"""Boxes from the fields of an annotation, whether they come from JSON or from a table's cells."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.errors import SampleError
from tfrec_cli.sample import Box, Label

_TRUE, _FALSE = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no", "", "none", "unspecified")


def corners(numbers: Sequence[Any], box_format: str) -> tuple[float, float, float, float]:
    try:
        x, y, third, fourth = map(float, numbers)
    except (TypeError, ValueError, OverflowError) as error:
        raise SampleError(f"a box needs four numbers, not {numbers!r:.80}", "bad-box") from error
    return (x, y, x + third, y + fourth) if box_format == "xywh" else (x, y, third, fourth)


def flag(value: Any) -> int:
    text = str(value).strip().lower()
    if text not in _TRUE + _FALSE:
        raise SampleError(f'a box has "{text:.40}" where 0 or 1 is expected', "bad-box")
    return int(text in _TRUE)


def make_box(
    numbers: Sequence[Any],
    box_format: str,
    label: Label,
    fields: Mapping[str, Any],
    *,
    outline: bool,
) -> Box:
    """`fields` may hold COCO's and Pascal VOC's other attributes, under their own names."""
    area, shape = fields.get("area"), fields.get("segmentation") if outline else None
    try:
        area = None if area in (None, "") else float(area)
    except (TypeError, ValueError, OverflowError) as error:
        raise SampleError(f"a box has the area {area!r:.40}", "bad-box") from error
    return Box(
        *corners(numbers, box_format),
        label=label,
        crowd=flag(fields.get("iscrowd", 0)),
        area=area,
        difficult=flag(fields.get("difficult", 0)),
        truncated=flag(fields.get("truncated", 0)),
        view=str(fields.get("pose") or "Unspecified"),
        outline=shape if shape is None or isinstance(shape, str) else json.dumps(shape),
    )


def frame_of(width: Any, height: Any) -> tuple[int, int] | None:
    """The size that an annotation states. Many state none, or 0x0."""
    try:
        size = int(float(width)), int(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None
