"""Class masks that are painted from a sample's objects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.sample import BOXES, OBJECT_MASKS, POLYGONS, REGIONS, Array, Box
from tfrec_cli.features.kind import Conversion
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.mask import MaskKind
from tfrec_cli.features.objectmasks import ObjectMasksKind
from tfrec_cli.features.outlinechecks import judge_outline, refuse_stray_outlines
from tfrec_cli.features.polygons import in_pixels
from tfrec_cli.features.segmentations import NoOutline, Segmentation
from tfrec_cli.images.geometry import Geometry, Size, Window, pixel_window
from tfrec_cli.images.rings import Rings

_REMEDY = f"gives them the value {IGNORED_CLASS}"


class _Layer(NamedTuple):
    place: tuple[int, int]  # lower ones are painted first
    value: int
    make: Callable[[], Array]
    number: int | None = None  # of its box


class PaintedMaskKind(MaskKind):
    """It is loaded after the objects, and has no value of its own.

    A sample's REGIONS each have the number of objects before them, a class value and an outline.
    """

    blank = ()

    def load(self, value: Any, conversion: Conversion) -> Mapping[str, Sequence[Array]]:
        layers = sorted(_layers(conversion), key=lambda layer: layer.place)
        # Runs go down columns, so masks in that order need no copy.
        owners = np.zeros(conversion.size[0] * conversion.size[1], np.int32)
        areas, unknown = np.zeros(len(layers) + 1, int), []
        for owner, layer in enumerate(layers, 1):
            number = layer.number
            box = None if number is None else conversion.loaded[BOXES][number]
            try:
                owners[pixels := _pixels(layer)] = owner
            except NoOutline:
                if box:
                    fault = f"box {number} has no outline, so the class of its pixels is unknown"
                    conversion.mend("mended", "no-outline", fault, _REMEDY)
                    unknown.append(box)
                continue
            if number is not None:
                areas[owner] = len(pixels)
                if box:
                    judge_outline(number, _extent(pixels, conversion.size), box, conversion)
        hidden = np.flatnonzero(2 * np.bincount(owners, minlength=len(areas)) < areas)
        for owner in sorted(hidden.tolist(), key=lambda owner: -areas[owner]):
            pixels = _pixels(layers[owner - 1])
            covered = pixels[areas[owners[pixels]] > areas[owner]]
            if 2 * len(covered) > len(pixels):
                owners[covered] = owner
        values = np.array([0, *(layer.value for layer in layers)])
        by_pixel = values.astype(np.min_scalar_type(values.max()))[owners]
        mask, is_free = (one.reshape(conversion.size).T for one in (by_pixel, owners == 0))
        for box in unknown:
            left, top, right, bottom = pixel_window(box[:4], conversion.size)
            mask[top:bottom, left:right][is_free[top:bottom, left:right]] = IGNORED_CLASS
        conversion.geometry = Geometry()  # the boxes are not stored, so none can be lost
        return {self.name: [np.ascontiguousarray(mask)]}

    def review(self, report: Report, *, is_final: bool) -> None:
        refuse_stray_outlines(report, is_final=is_final)


def _extent(pixels: Array, size: Size) -> Window | None:
    if not len(pixels):
        return None
    (width, height), rows = size, pixels % size[1]
    left, right = int(pixels[0]) // height, int(pixels[-1]) // height + 1
    return left / width, int(rows.min()) / height, right / width, (int(rows.max()) + 1) / height


def _layers(conversion: Conversion) -> Iterator[_Layer]:
    boxes: Sequence[Box | None] = conversion.loaded.get(BOXES, ())
    given = conversion.sample.fields.get(BOXES) or boxes  # an outline outlives an empty box
    outlines = conversion.loaded.get(POLYGONS) or [()] * len(boxes)
    masks = conversion.loaded.get(OBJECT_MASKS)
    for number, box in enumerate(given):
        if box and (own := conversion.classes[box.label]):
            make = masks[number] if masks else partial(_drawn, outlines[number], conversion.size)
            yield _Layer((-1 if box.crowd else number, 1), own[0], make, number)
    for before, value, outline in conversion.sample.fields.get(REGIONS, ()):
        yield _Layer((before, 0), value, ObjectMasksKind().load([outline], conversion)[0])


def _drawn(rings: Rings, size: Size) -> Array:
    return Segmentation(in_pixels(rings, size), None, size).mask()


def _pixels(layer: _Layer) -> Array:
    return np.flatnonzero(layer.make().ravel(order="F") != 0)
