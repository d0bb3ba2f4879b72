"""What a model judges in a record: its picture, and the crop of each of its objects."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tfrec_cli.core.hashes import hash_of
from tfrec_cli.editing.recordclasses import classes_of_objects, image_classes
from tfrec_cli.features.boxes import as_fractions, corners_of, has_boxes, object_names, uneven_lists
from tfrec_cli.features.label import UNLABELLED, UNLABELLED_ID, label_name_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.draw import drawable
from tfrec_cli.images.geometry import Size, pixel_window
from tfrec_cli.records.example import Example

PICTURE = -1  # in place of an object's number
SMALLEST_OBJECT = 16  # pixels on each side
# A ledger's row for each. `key` tells its pixels from all others, and `label` is -1 for none.
SUBJECT = [("key", "<u8"), ("row", "<i8"), ("object", "<i4"), ("label", "<i4"), ("side", "<i4")]
PACKED_SUBJECT = struct.Struct("<Qqiii")


class Subject(NamedTuple):
    """One picture or object."""

    object: int
    name: str | None  # of its class, if it has just one
    window: tuple[int, int, int, int]  # in pixels
    salt: int  # which makes its key out of the digest of the record's images

    @property
    def side(self) -> int:
        left, top, right, bottom = self.window
        return min(right - left, bottom - top)


def subjects_of(example: Example, spec: RecordSpec, size: Size) -> Iterator[Subject]:
    """`size` is that of the record's image. A scene with objects is judged only for a label."""
    image = spec.images[0]
    if len(image.items(example)) != 1:
        return
    reading = size, image.dtype, image.planar, image.value_range

    def subject(number: int, name: str | None, window: tuple[int, int, int, int]) -> Subject:
        return Subject(number, name, window, hash_of(repr((reading, window)).encode()))

    label = image_classes(example, spec)
    is_labelled = not isinstance(label, tuple) and label not in (None, *UNLABELLED)
    if is_labelled or not has_boxes(spec):
        yield subject(PICTURE, label_name_of(example, spec) if is_labelled else None, (0, 0, *size))
    if not has_boxes(spec) or uneven_lists(example, spec):
        return
    crowds = {n for n, is_crowd in enumerate(spec.numbers(example, "object_crowd")) if is_crowd}
    boxes, labels = as_fractions(corners_of(example, spec), size), classes_of_objects(example, spec)
    for number, name in enumerate(object_names(example, spec)):
        own = None if labels[number] == UNLABELLED_ID else name
        found = subject(number, own, pixel_window(drawable(boxes[number]), size))
        if found.side >= SMALLEST_OBJECT and number not in crowds:
            yield found
