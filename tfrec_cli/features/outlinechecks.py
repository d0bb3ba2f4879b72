"""Whether an object's outline lies where its box does."""

import math
from collections.abc import Sequence

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Box
from tfrec_cli.features.kind import Conversion, RecordCheck
from tfrec_cli.images.geometry import Size, Window, area_of, shared_area

_BOX_MARGIN = 2  # pixels: a box may have been rounded, or made from a mask
# An outline's extent and its box: the least share of one that must lie in the other.
_WITHIN_BOX, _NEAR_BOX, _OF_BOX = 0.8, 0.5, 0.25
_FEWEST_TO_JUDGE, _ENOUGH_TO_JUDGE = 3, 1000


def judge_outline(
    number: int, point: Sequence[float] | None, box: Box, conversion: Conversion
) -> None:
    """By one of its points, which is quick. It has none if it covers no pixel."""
    left, top, right, bottom = _widened(box[:4], conversion.size)
    x, y = (left + right) / 2, (top + bottom) / 2
    conversion.tally["outlines"] += 1
    if not point or abs(point[0] - x) > right - left or abs(point[1] - y) > bottom - top:
        conversion.tally["outlines astray"] += 1
        fault = "lies far outside that box" if point else "covers no pixel"
        conversion.tell("suspect", "polygon-box", f"the outline of box {number} {fault}")


def refuse_stray_outlines(report: Report, *, is_final: bool) -> None:
    total, wrong = report.tally["outlines"], report.tally["outlines astray"]
    if (is_final or total >= _ENOUGH_TO_JUDGE) and wrong >= max(_FEWEST_TO_JUDGE, total / 2):
        raise TfrecError(
            f"{wrong:,} of {total:,} outlines are not where their boxes are; check that they are "
            "in the unit of the boxes, with x before y"
        )


def compare_with_box(
    name: str, extent: Window, box: Window, size: Size, record: RecordCheck
) -> None:
    """A box that is drawn by hand may be loose, and that of a hidden object much larger."""
    if not (box[0] <= box[2] and box[1] <= box[3]) or not math.isfinite(sum(extent)):
        return  # these have codes of their own
    shared = shared_area(_widened(extent, size), _widened(box, size))
    within, filled = (shared / area_of(_widened(one, size)) for one in (extent, box))
    place = f"{name} spans ({', '.join(f'{side:.4g}' for side in extent)})"
    if within < _WITHIN_BOX:
        message = f"{place}, and only {within:.0%} of that lies in the box"
        record.report("polygon-box", message, is_mild=within >= _NEAR_BOX)
    elif filled < _OF_BOX:
        record.report("polygon-box", f"{place}, only {filled:.0%} of the box", is_mild=True)


def _widened(corners: Window, size: Size) -> Window:
    across, down = _BOX_MARGIN / size[0], _BOX_MARGIN / size[1]
    return corners[0] - across, corners[1] - down, corners[2] + across, corners[3] + down
