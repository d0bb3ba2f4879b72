"""What `--lint` asks of a record's boxes: none is annotated twice, and none is too small to see."""

from collections import defaultdict
from collections.abc import Sequence

from tfrec_cli.core.sample import Label
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.images.geometry import Window, intersection_over_union

_SAME = 0.9  # intersection over union
_THINNEST, _SMALLEST_AREA = 2, 16  # pixels
_ROUNDING = 0.01
_MOST_COMPARED = 64  # of the boxes that begin where one does


def lint_boxes(boxes: Sequence[Window], classes: Sequence[Label], record: RecordCheck) -> None:
    """The boxes are fractions. One without area has its own finding."""
    by_class: dict[Label, list[tuple[Window, int]]] = defaultdict(list)
    for number, (box, label) in enumerate(zip(boxes, classes, strict=True)):
        if box[0] < box[2] and box[1] < box[3]:
            by_class[label].append((box, number))
            _check_size(box, number, record)
    for same_class in by_class.values():
        _check_duplicates(sorted(same_class), record)


def _check_size(box: Window, number: int, record: RecordCheck) -> None:
    if not record.image_size:
        return
    width = (box[2] - box[0]) * record.image_size[0]
    height = (box[3] - box[1]) * record.image_size[1]
    if min(width, height) <= _THINNEST + _ROUNDING or width * height < _SMALLEST_AREA - _ROUNDING:
        record.report("tiny-box", f"box {number} is only {width:.3g} by {height:.3g} pixels")


def _check_duplicates(boxes: Sequence[tuple[Window, int]], record: RecordCheck) -> None:
    """The boxes are sorted from left to right, and a duplicate begins close to its box."""
    for place, (box, number) in enumerate(boxes, 1):
        reach = box[0] + (1 - _SAME) * (box[2] - box[0])
        for other, other_number in boxes[place : place + _MOST_COMPARED]:
            if other[0] > reach:
                break
            if (shared := intersection_over_union(box, other)) >= _SAME:
                first, second = sorted((number, other_number))
                message = f"boxes {first} and {second} have one class and share {shared:.0%}"
                record.report("duplicate-box", f"{message} of their area")
                break
