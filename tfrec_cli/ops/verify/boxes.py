"""What can be wrong with one record's boxes."""

from collections.abc import Iterator

from tfrec_cli.core.findings import Fault
from tfrec_cli.infer.roles import CORNERS
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.view import View

_SLACK = 1e-4  # float32 rounding
_CLASS_ROLES = ("object_label", "object_name")


def check_boxes(example: Example, view: View) -> Iterator[Fault]:
    lengths = _list_lengths(example, view)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{key} {length}" for key, length in lengths.items())
        yield Fault("box-lists", f"the lists of its objects differ in length: {listed}")
        return
    for number, box in enumerate(zip(*view.corner_lists(example), strict=True)):
        xmin, ymin, xmax, ymax = box
        name = f"box {number} ({xmin:.4g}, {ymin:.4g}, {xmax:.4g}, {ymax:.4g})"
        is_relative = isinstance(xmin, float)
        if is_relative and not all(-_SLACK <= corner <= 1 + _SLACK for corner in box):
            hint = "; is it in pixels?" if max(box) > 2 else ""
            yield Fault("box-range", f"{name} is outside 0 to 1{hint}")
        elif xmin > xmax or ymin > ymax:
            yield Fault("box-reversed", f"{name} has its corners reversed")
        elif xmin == xmax or ymin == ymax:
            yield Fault("box-empty", f"{name} has no area")


def _list_lengths(example: Example, view: View) -> dict[str, int]:
    """A list other than the corners may be left empty, but detectors need one of the classes."""
    lengths = dict(zip(CORNERS, map(len, view.corner_lists(example)), strict=True))
    for role, key in view.roles.items():
        if role.startswith("object_") and example.values(key):
            lengths[key] = len(example.values(key))
    class_keys = [view.roles[role] for role in _CLASS_ROLES if role in view.roles]
    needed = [key for key in class_keys if key.startswith("image/object/class/")]
    if needed and not any(key in lengths for key in class_keys):
        lengths[needed[0]] = 0
    return lengths
