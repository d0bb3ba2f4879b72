"""Outlines: any number of rings for each object. A turned box is one ring of four points."""

import math
from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, Array, Box
from tfrec_cli.core.text import plural, size_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxes import (
    EDGE,
    ROUNDING,
    SLACK,
    SURELY_PIXELS,
    as_fractions,
    corners_of,
    has_boxes,
    object_classes,
)
from tfrec_cli.features.kind import Change, Conversion, Encoded, FeatureKind, RecordCheck, Restated
from tfrec_cli.features.outlinechecks import compare_with_box, judge_outline, refuse_stray_outlines
from tfrec_cli.features.ragged import values_per_object
from tfrec_cli.features.segmentations import Segmentation
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.draw import Canvas
from tfrec_cli.images.geometry import (
    MIN_SIDE,
    WHOLE,
    Geometry,
    Remnant,
    Size,
    Window,
    area_of,
)
from tfrec_cli.images.rings import (
    FEWEST_POINTS,
    Rings,
    bounds_of,
    bounds_of_each,
    clipped,
    enclosed_area,
    overshoot,
)
from tfrec_cli.records.example import Example

_X, _Y, _SIZE, _COUNT = (f"polygon_{role}" for role in ("x", "y", "ring_size", "count"))
_DECIMALS = 3  # of a pixel: float32 keeps these in an image of 8,000 pixels
_FARTHEST = 1e6  # times the image's side


class PolygonsKind(FeatureKind):
    """A sample's value has a segmentation as JSON, or None, for each of its boxes.

    Loaded, each has its rings as fractions of the image.
    """

    roles: ClassVar[Mapping[str, ValueType]] = {
        _X: "float",
        _Y: "float",
        _SIZE: "int64",
        _COUNT: "int64",
    }
    counted_by: ClassVar[Mapping[str, str]] = {_X: _SIZE, _Y: _SIZE, _SIZE: _COUNT}
    shown_as: ClassVar[Mapping[str, str]] = {_X: "x", _Y: "y"}
    per_object = is_bulky = True
    blank = ()

    def load(self, value: Sequence[Any], conversion: Conversion) -> list[Rings]:
        boxes = conversion.geometry.objects
        if not any(value):
            return [()] * len(boxes)
        size, turn_back = conversion.annotated_view()
        given = [one if box else None for one, box in zip(value, boxes, strict=True)]
        whole, inside = _in_fractions(given, size, conversion)
        back = Geometry().turned(turn_back)
        objects = [self.move(rings, back) for rings in inside]
        for number in (n for n, rings in enumerate(inside) if rings and rings is not whole[n]):
            uncut = bounds_of(self.move(whole[number], back))
            _tighten_box(number, uncut, bounds_of(objects[number]), conversion)
        for number, extent in enumerate(bounds_of_each(objects)):
            if extent and (box := conversion.loaded[BOXES][number]):
                judge_outline(number, extent, box, conversion)
                if box.area is None:
                    area = enclosed_area(objects[number])
                    conversion.loaded[BOXES][number] = box._replace(area=area)
        return objects

    def review(self, report: Report, *, is_final: bool) -> None:
        refuse_stray_outlines(report, is_final=is_final)

    def extents(self, cells: Sequence[Rings]) -> Sequence[Window | None]:
        return bounds_of_each(cells)

    def remnant(self, cell: Rings, geometry: Geometry) -> Remnant | None:
        rings, is_cut = _moved(cell, geometry)
        if not is_cut:
            return None
        if not (rings and (area := enclosed_area(rings)) and (before := enclosed_area(cell))):
            return Remnant(None)
        shown = math.prod(area_of(step.window) for step in geometry.steps)
        return Remnant(bounds_of(rings), area * shown / before, area)

    def move(self, value: Rings, geometry: Geometry) -> Rings:
        return _moved(value, geometry)[0]

    def encode(self, value: Sequence[Rings], conversion: Conversion) -> Encoded:
        return _lists(value)

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> Sequence[Rings]:
        objects, fault = _Stored.of(example, spec)
        if fault:
            raise SampleError(fault, "box-lists")
        rings = list(chain.from_iterable(objects))
        if any(len(ring) < FEWEST_POINTS for ring in rings):
            raise SampleError("an outline has a ring of fewer than three points", "polygon-points")
        if any(not overshoot(ring) < SURELY_PIXELS for ring in rings):
            raise SampleError("its outlines are not fractions of the image", "polygon-range")
        return objects

    def restate(
        self, value: Sequence[Rings], example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        return example.retyped({spec.key(role): list(cell) for role, cell in _lists(value).items()})

    def check(self, record: RecordCheck) -> None:
        objects, fault = _Stored.of(record.example, record.spec)
        if fault:
            record.report("box-lists", fault)
        size = record.image_size
        boxes = as_fractions(corners_of(record.example, record.spec), size or (1, 1))
        for number, rings in enumerate(objects):
            name = f"the outline of box {number}"
            if (fewest := min(map(len, rings), default=FEWEST_POINTS)) < FEWEST_POINTS:
                record.report(
                    "polygon-points", f"{name} has a ring of only {plural(fewest, 'point')}"
                )
            elif rings and (beyond := max(map(overshoot, rings))) > SLACK:
                hint = "; is it in pixels?" if beyond > SURELY_PIXELS else ""
                record.report("polygon-range", f"{name} is outside 0 to 1{hint}")
            elif rings and boxes and size:
                compare_with_box(name, bounds_of(rings), boxes[number], size, record)

    def draw(self, example: Example, spec: RecordSpec, canvas: Canvas) -> None:
        objects, _ = _Stored.of(example, spec)
        for rings, label in zip(objects, object_classes(example, spec), strict=False):
            for ring in filter(len, rings):
                canvas.ring(ring, label)

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        objects = (in_pixels(rings, size) for rings in self.decode(example, spec, size))
        return {"segmentation": [[ring.ravel().tolist() for ring in one] for one in objects]}


def in_pixels(rings: Rings, size: Size) -> list[Array]:
    """Rounding gives back the numbers that a source had, and with them its very masks."""
    return [(ring * size).round(_DECIMALS) for ring in rings]


class _Stored(NamedTuple):
    objects: Sequence[Rings]
    fault: str | None = None  # why a record's lists cannot be read

    @classmethod
    def of(cls, example: Example, spec: RecordSpec) -> Self:
        across, down, sizes, counts = (
            spec.numbers(example, one) for one in (_X, _Y, _SIZE, _COUNT)
        )
        if not (across or down or sizes or counts):
            return cls([])
        key = spec.key(_X)
        if not key or values_per_object(example, spec, key) is None or len(across) != len(down):
            listed = f"x {len(across)}, y {len(down)}, ring_size {len(sizes)}, num {len(counts)}"
            return cls([], f"the lists of its outlines do not add up; their lengths are {listed}")
        if has_boxes(spec) and len(counts) != (boxes := len(corners_of(example, spec))):
            return cls([], f"it has {boxes} boxes, and outlines for {len(counts)}")
        rings = iter(np.split(np.array([across, down], float).T, np.cumsum(sizes, dtype=int)))
        return cls([list(islice(rings, count)) for count in counts])


def _in_fractions(
    given: Sequence[str | Rings | None], size: Size, conversion: Conversion
) -> tuple[list[Rings], list[Rings]]:
    """The rings of each object, whole and clipped. They are scaled together, as most are small."""
    objects = [_parsed(one, number, size, conversion) for number, one in enumerate(given)]
    if not (rings := list(chain.from_iterable(objects))):
        return objects, objects
    points = np.concatenate(rings) / size
    scaled = (points[a:b] for a, b in pairwise(accumulate(map(len, rings), initial=0)))
    objects = [list(islice(scaled, len(one))) for one in objects]
    if overshoot(points) <= 0:
        return objects, objects
    return objects, [_inside(one, number, size, conversion) for number, one in enumerate(objects)]


def _parsed(given: str | Rings | None, number: int, size: Size, conversion: Conversion) -> Rings:
    if not isinstance(given, str):  # it is from a record
        return [ring * size for ring in given or ()]
    shape = Segmentation.of(given, size, relative=conversion.in_fractions)
    if any(0 < len(points) < FEWEST_POINTS for points in shape.polygons):
        fault = f"the outline of box {number} has a ring of fewer than three points"
        conversion.mend("dropped", "polygon-points", fault, "drops such rings")
    return shape.rings


def _inside(rings: Rings, number: int, size: Size, conversion: Conversion) -> Rings:
    name = f"the outline of box {number}"
    if not all(overshoot(ring) < _FARTHEST for ring in rings):  # nor is NaN
        raise SampleError(f"{name} has a point that is no number, or is far outside", "bad-box")
    beyond = max((np.maximum(-ring, ring - 1) * size).max() for ring in rings) if rings else 0
    if beyond <= 0:
        return rings
    # A click on the edge is moved onto it, so that a turned box keeps its four corners.
    inside = [ring.clip(0, 1) for ring in rings] if beyond <= EDGE else clipped(rings)[0]
    if not inside:
        judge_outline(number, None, conversion.loaded[BOXES][number], conversion)
    if beyond > ROUNDING:
        fault = f"{name} passes the edge of {size_text(size)}"
        conversion.mend("clipped" if inside else "dropped", "polygon-outside", fault, "clips it")
    return inside


def _tighten_box(number: int, uncut: Window, cut: Window, conversion: Conversion) -> None:
    """A box that is only the extent of an outline follows when that is clipped."""
    box = conversion.loaded[BOXES][number]
    if np.allclose(np.clip(uncut, 0, 1), box[:4], atol=SLACK) and area_of(cut) > MIN_SIDE**2:
        conversion.loaded[BOXES][number] = Box(*cut, *box[4:])
        boxes = (one and one[:4] for one in conversion.loaded[BOXES])
        conversion.geometry = conversion.geometry._replace(objects=list(boxes))


def _moved(rings: Rings, geometry: Geometry) -> tuple[Rings, bool]:
    """With whether they were cut. Padding must not bring back what a crop has removed."""
    is_cut, noise = False, MIN_SIDE
    for step in geometry.steps:
        rings = [np.transpose(step.point(*ring.T)) for ring in rings]
        if step.window != WHOLE:
            left, top, right, bottom = step.window
            noise /= min(right - left, bottom - top)  # that of float32 grows with the scale
            rings, loses = clipped(rings, noise)
            is_cut |= loses
    return rings, is_cut


def _lists(objects: Sequence[Rings]) -> Encoded:
    rings = [ring for one in objects for ring in one]
    points = np.concatenate(rings, dtype=np.float32) if rings else np.zeros((0, 2))
    across, down = (array("f", axis.tobytes()) for axis in points.T)
    return {_X: across, _Y: down, _SIZE: list(map(len, rings)), _COUNT: list(map(len, objects))}
