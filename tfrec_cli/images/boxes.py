"""Checking annotated boxes against their picture, and noticing a wrong convention."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.sample import Box

Tell = Callable[[str, str, str], None]  # action, code, message

_ROUNDING = 0.01  # pixels: an overshoot this small comes from printing floats
_FAR_OUT = 0.02  # of a side: more than a slip of the annotator's mouse
_HINTS = {
    "xywh": "they fit as corners (xmin, ymin, xmax, ymax), where x, y, width, height is expected; "
    "correct the file, or for a table use --box-format xyxy",
    "xyxy": "they fit as x, y, width, height, where corners are expected; "
    "correct the file, or for a table use --box-format xywh",
    "yolo": "they fit as corners, where YOLO expects centre x, centre y, width, height",
}


def mend(box: Box, number: int, size: tuple[int, int], *, fail: bool, tell: Tell) -> Box | None:
    """Take a box in pixels to fractions of the picture: swapped, clipped or dropped if need be."""
    width, height = size
    xmin, xmax = (min(max(x, 0.0), width) for x in sorted((box.xmin, box.xmax)))
    ymin, ymax = (min(max(y, 0.0), height) for y in sorted((box.ymin, box.ymax)))
    faults = []
    if not (xmax > xmin and ymax > ymin and math.isfinite(sum(box[:4]))):
        faults.append(("dropped", "box-empty", "has no area inside the image"))
    else:
        if box.xmin > box.xmax or box.ymin > box.ymax:
            faults.append(("swapped", "box-reversed", "has its corners reversed"))
        if not _is_inside(box[:4], size, _ROUNDING / max(size), ordered=False):
            faults.append(("clipped", "box-outside", f"passes the edge of {width}x{height}"))
    for action, code, fault in faults:
        corners = ", ".join(f"{corner:g}" for corner in box[:4])
        message = f"box {number} ({box.label}: {corners}) {fault}"
        if fail:
            raise SampleError(f"{message}; --bad-boxes fix mends such boxes", code)
        tell(action, code, message)
        if action == "dropped":
            return None
    area = None if box.area is None else box.area / (width * height)
    return box._replace(
        xmin=xmin / width, ymin=ymin / height, xmax=xmax / width, ymax=ymax / height, area=area
    )


def weigh(box: Box, size: tuple[int, int], box_format: str, tally: Counter[str]) -> None:
    """Count whether a box is far off, and whether its four numbers fit the other convention."""
    xmin, ymin, xmax, ymax = box[:4]
    other = {
        "xywh": (xmin, ymin, xmax - xmin, ymax - ymin),
        "xyxy": (xmin, ymin, xmin + xmax, ymin + ymax),
        "yolo": ((xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin),
    }[box_format]
    tally["boxes"] += 1
    tally["boxes far off"] += not _is_inside(box[:4], size, _FAR_OUT)
    tally["boxes fitting otherwise"] += _is_inside(other, size, _FAR_OUT)
    tally["boxes under a pixel"] += max(box[:4]) <= 1 < min(size)
    tally["boxes outside"] += min(xmin, xmax) >= size[0] or min(ymin, ymax) >= size[1]


def check_convention(tally: Mapping[str, int], box_format: str) -> None:
    total = tally.get("boxes", 0)
    wrong, tiny = tally.get("boxes far off", 0), tally.get("boxes under a pixel", 0)
    if wrong >= max(3, total / 4) and tally["boxes fitting otherwise"] >= 0.9 * total:
        hint = _HINTS[box_format]
    elif tiny >= max(3, 0.9 * total):
        wrong, hint = tiny, "they look like fractions of the image, where pixels are expected"
    elif wrong > max(10, total / 2) or tally.get("boxes outside", 0) >= max(3, 0.9 * total):
        units = "fractions from 0 to 1" if box_format == "yolo" else "pixels of these very images"
        hint = f"check that they are in {units}, with x before y"
    else:
        return
    raise TfrecError(f"{wrong:,} of {total:,} boxes are wrong, too many to be slips: {hint}")


def _is_inside(
    corners: tuple[float, ...], size: tuple[int, int], slack: float, *, ordered: bool = True
) -> bool:
    sides = zip(corners, size * 2, strict=True)
    inside = all(-slack * side <= corner <= (1 + slack) * side for corner, side in sides)
    return inside and (not ordered or (corners[0] <= corners[2] and corners[1] <= corners[3]))
