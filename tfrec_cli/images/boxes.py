"""Checking annotated boxes against their picture, and noticing a wrong convention."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Box

Tell = Callable[[str, str, str], None]  # action, code, message
Corners = tuple[float, float, float, float]

MIN_SIDE = 1e-6  # of the picture: the corners of a thinner box could be one float32
_ROUNDING = 0.02  # pixels: an overshoot this small comes from printing floats
_FAR_OUT = 0.02  # of a side: more than a slip of the annotator's mouse
_FEWEST_TO_JUDGE = 3
_HINTS = {
    "xywh": "they fit as corners (xmin, ymin, xmax, ymax), where x, y, width, height is expected; "
    "use --box-format xyxy",
    "xyxy": "they fit as x, y, width, height, where corners are expected; use --box-format xywh",
    "yolo": "they fit as corners, where YOLO expects centre x, centre y, width, height",
}


def mend(box: Box, number: int, size: tuple[int, int], *, fail: bool, tell: Tell) -> Box | None:
    """Take a box in pixels to fractions of the picture: swapped, clipped or dropped if need be."""

    def report(action: str, code: str, fault: str) -> None:
        corners = ", ".join(f"{corner:g}" for corner in box[:4])
        message = f"box {number} ({box.label}: {corners}) {fault}"
        if fail:
            raise SampleError(f"{message}; --bad-boxes fix mends such boxes", code)
        tell(action, code, message)

    width, height = size
    left, right = sorted((box.xmin, box.xmax))
    top, bottom = sorted((box.ymin, box.ymax))
    xmin, xmax = max(left / width, 0.0), min(right / width, 1.0)
    ymin, ymax = max(top / height, 0.0), min(bottom / height, 1.0)
    if not all(map(math.isfinite, box[:4])) or min(xmax - xmin, ymax - ymin) < MIN_SIDE:
        report("dropped", "box-empty", "has no area inside the image")
        return None
    if (left, top) != (box.xmin, box.ymin):
        report("swapped", "box-reversed", "has its corners reversed")
    if max(-left, -top, right - width, bottom - height) > _ROUNDING:
        report("clipped", "box-outside", f"passes the edge of {width}x{height}")
    area = None if box.area is None else box.area / (width * height)
    return box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, area=area)


def weigh(box: Box, size: tuple[int, int], box_format: str, tally: Counter[str]) -> None:
    """Count whether a box is far off, and whether it would be in the other convention."""
    tally["boxes"] += 1
    tally["boxes far off"] += not _fits(box[:4], size)
    tally["boxes far off otherwise"] += not _fits(_read_otherwise(box, box_format), size)
    tally["boxes under a pixel"] += max(box[:4]) <= 1 < min(size)
    tally["boxes outside"] += (
        min(box.xmin, box.xmax) >= size[0] or min(box.ymin, box.ymax) >= size[1]
    )


def check_convention(tally: Mapping[str, int], box_format: str) -> None:
    """Stop if the boxes that `weigh` has counted are wrong throughout: mending would hide that."""
    counts = Counter(tally)
    total, wrong = counts["boxes"], counts["boxes far off"]
    nearly_all = max(_FEWEST_TO_JUDGE, 0.9 * total)
    if counts["boxes under a pixel"] >= nearly_all:
        wrong = counts["boxes under a pixel"]
        hint = "they look like fractions of the image, where pixels are expected"
    elif wrong >= max(_FEWEST_TO_JUDGE, total / 10, 4 * counts["boxes far off otherwise"]):
        hint = _HINTS[box_format]
    elif wrong > max(10, total / 2) or counts["boxes outside"] >= nearly_all:
        units = "fractions from 0 to 1" if box_format == "yolo" else "pixels of these very images"
        hint = f"check that they are in {units}, with x before y"
    else:
        return
    raise TfrecError(f"{wrong:,} of {total:,} boxes are wrong, too many to be slips: {hint}")


def _read_otherwise(box: Box, box_format: str) -> Corners:
    """The corners that the annotation's four numbers give in the convention that it is not in."""
    xmin, ymin, xmax, ymax = box[:4]
    if box_format == "xywh":
        return xmin, ymin, xmax - xmin, ymax - ymin
    if box_format == "xyxy":
        return xmin, ymin, xmin + xmax, ymin + ymax
    return (xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin


def _fits(corners: Corners, size: tuple[int, int]) -> bool:
    (xmin, ymin, xmax, ymax), (width, height) = corners, size
    return (
        -_FAR_OUT <= xmin / width <= xmax / width <= 1 + _FAR_OUT
        and -_FAR_OUT <= ymin / height <= ymax / height <= 1 + _FAR_OUT
    )
