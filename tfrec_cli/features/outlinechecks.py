"""Whether an object's outline lies where its box does."""

import math

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Box
from tfrec_cli.features.kind import Conversion, RecordCheck
from tfrec_cli.images.geometry import Size, Window, area_of, shared_area

_BOX_MARGIN = 2  # pixels: a box may have been rounded, or made from a mask
# An outline's extent and its box: the least share of one that must lie in the other.
_WITHIN_BOX, _NEAR_BOX, _OF_BOX = 0.8, 0.5, 0.25
_FEWEST_TO_JUDGE, _ENOUGH_TO_JUDGE = 3, 1000


def judge_outline(number: int, extent: Window | None, box: Box, conversion: Conversion) -> None:
    """It is astray where `verify` calls it an error. It has no extent if it covers no pixel."""
    conversion.tally["outlines"] += 1
    within = _shares(extent, box[:4], conversion.size)[0] if extent else 0
    if within < _NEAR_BOX:
        conversion.tally["outlines astray"] += 1
        fault = f"lies in that box by only {within:.0%}" if extent else "covers no pixel"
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
    within, filled = _shares(extent, box, size)
    place = f"{name} spans ({', '.join(f'{side:.4g}' for side in extent)})"
    if within < _WITHIN_BOX:
        message = f"{place}, and only {within:.0%} of that lies in the box"
        record.report("polygon-box", message, is_mild=within >= _NEAR_BOX)
    elif filled < _OF_BOX:
        record.report("polygon-box", f"{place}, only {filled:.0%} of the box", is_mild=True)


def _shares(extent: Window, box: Window, size: Size) -> tuple[float, float]:
    """How much of each lies in the other."""
    extent, box = _widened(extent, size), _widened(box, size)
    shared = shared_area(extent, box)
    return shared / area_of(extent), shared / area_of(box)


def _widened(corners: Window, size: Size) -> Window:
    across, down = _BOX_MARGIN / size[0], _BOX_MARGIN / size[1]
    return corners[0] - across, corners[1] - down, corners[2] + across, corners[3] + down
