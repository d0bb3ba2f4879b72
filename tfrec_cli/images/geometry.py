"""What the transforms of one image did to its coordinates, for its annotations to follow."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

from tfrec_cli.core.sample import Array

T = TypeVar("T")
Size = tuple[int, int]  # width and height
# Left, top, right and bottom, as fractions of the width and height.
Window = tuple[float, float, float, float]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)
MIN_SIDE = 1e-6  # of the image: the corners of a thinner box could be one float32
_MOST_APART = 0.05  # of a side: a window is rounded to whole pixels
# EXIF's orientations as: swap the axes, then mirror left to right, then top to bottom.
_TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_UPRIGHT = False, False, False
FLIP_LEFT_RIGHT, FLIP_UP_DOWN, TRANSPOSE = 2, 4, 5


class GeometryStep(NamedTuple):
    """One turn, crop, padding or resize."""

    grid: Callable[[Array, int], Array]  # the same for a mask, given the value to pad it with
    orientation: int = 1
    window: Window = WHOLE  # the part of the old image that the new one shows

    def point(self, x: float, y: float) -> tuple[float, float]:
        swap, mirror_x, mirror_y = _TURNS.get(self.orientation, _UPRIGHT)
        left, top, right, bottom = self.window
        x, y = (x - left) / (right - left), (y - top) / (bottom - top)
        x, y = (y, x) if swap else (x, y)
        return 1 - x if mirror_x else x, 1 - y if mirror_y else y

    def box(self, corners: Window) -> Window | None:
        if self.orientation == 1 and self.window == WHOLE:
            return corners
        (xmin, ymin), (xmax, ymax) = self.point(*corners[:2]), self.point(*corners[2:])
        if self.window == WHOLE:
            _, mirror_x, mirror_y = _TURNS[self.orientation]
            xmin, xmax = (xmax, xmin) if mirror_x else (xmin, xmax)
            ymin, ymax = (ymax, ymin) if mirror_y else (ymin, ymax)
            return xmin, ymin, xmax, ymax
        xmin, ymin, xmax, ymax = (min(max(side, 0.0), 1.0) for side in (xmin, ymin, xmax, ymax))
        return None if min(xmax - xmin, ymax - ymin) < MIN_SIDE else (xmin, ymin, xmax, ymax)


class Remnant(NamedTuple):
    """What crops have left of an object whose shape is known better than by its box."""

    corners: Window | None  # around it in the new image, or None if nothing is left
    share: float = 0.0  # of its old area
    area: float = 0.0  # as a share of the new image


class Geometry(NamedTuple):
    """A map from an image's old coordinates to its new ones, and the objects that are left.

    Coordinates are fractions of the width and height. The steps are not merged into one, because a
    box that a crop has clipped must stay clipped when padding follows.
    """

    objects: Sequence[Window | None] = ()  # where each object is now, or None if it is gone
    steps: tuple[GeometryStep, ...] = ()
    remnants: Mapping[int, Remnant] = {}  # by the object's number, once all steps are done
    remnant: Remnant | None = None  # that of the one object which is being moved

    def of_object(self, number: int) -> "Geometry":
        return self._replace(remnant=self.remnants[number]) if number in self.remnants else self

    def with_remnants(self, remnants: Mapping[int, Remnant]) -> "Geometry":
        """The box of each becomes that of what is left of it."""
        objects = list(self.objects)
        for number, remnant in remnants.items():
            objects[number] = remnant.corners
        return self._replace(objects=objects, remnants=remnants)

    def then(self, step: GeometryStep) -> "Geometry":
        objects = [corners and step.box(corners) for corners in self.objects]
        return Geometry(objects, (*self.steps, step))

    def followed_by(self, steps: Sequence[GeometryStep]) -> "Geometry":
        return functools.reduce(Geometry.then, steps, self)

    def turned(self, orientation: int) -> "Geometry":
        """Turn or mirror as an EXIF orientation does."""
        if orientation == 1:
            return self
        return self.then(GeometryStep(lambda values, _: turn(values, orientation), orientation))

    @property
    def crops(self) -> bool:
        windows = (step.window for step in self.steps)
        return any(
            max(left, top, 1 - right, 1 - bottom) > 0 for left, top, right, bottom in windows
        )

    @property
    def only_stretches(self) -> bool:
        """Whether each point keeps its fractions of the width and height."""
        corners = (0.0, 0.0), (1.0, 0.0), (0.0, 1.0)
        return all(math.dist(self.point(*one), one) < MIN_SIDE for one in corners)

    @property
    def mirrors(self) -> bool:
        """Whether left and right have changed places. Two flips make a half turn."""
        return sum(sum(_TURNS.get(step.orientation, ())) for step in self.steps) % 2 == 1

    def kept(self, values: Sequence[T]) -> list[T]:
        """Of a value for each object, those whose objects are left."""
        assert len(values) == len(self.objects)
        return list(compress(values, self.objects))

    def point(self, x: float, y: float) -> tuple[float, float]:
        """A point that a crop has left out ends outside 0 to 1."""
        for step in self.steps:
            x, y = step.point(x, y)
        return x, y

    def box(self, corners: Window, area: float = 0.0) -> tuple[Window, float]:
        """The box of an object that is left, and the object's share of the image's area."""
        if self.remnant and self.remnant.corners:
            return self.remnant.corners, self.remnant.area
        for step in self.steps:
            moved = step.box(corners)
            assert moved
            if step.window != WHOLE:  # the object is taken to fill the same part of its box
                area *= area_of(moved) / area_of(corners)
            corners = moved
        return corners, area

    def visible_share(self, corners: Window) -> float:
        """How much of an object that is left, or else of its box, is still in the image."""
        if self.remnant:
            return self.remnant.share
        share = 1.0
        for step in self.steps:
            moved = step.box(corners)
            assert moved
            share *= area_of(moved) * area_of(step.window) / area_of(corners)
            corners = moved
        return share

    def grid(self, values: Array, fill: int) -> Array:
        """Move a value for each pixel, such as a mask. Padding gets `fill`."""
        for step in self.steps:
            values = step.grid(values, fill)
        return values


def show_different_parts(first: tuple[Size, Geometry], second: tuple[Size, Geometry]) -> bool:
    """Whether two scales of one scene were cut differently. Each comes with its old size."""
    ((width, height), geometry), ((other_width, other_height), other) = first, second
    if height == other_height or height * other_width != width * other_height:
        return False
    own_corners = *geometry.point(0, 0), *geometry.point(1, 1)
    other_corners = *other.point(0, 0), *other.point(1, 1)
    return any(abs(a - b) > _MOST_APART for a, b in zip(own_corners, other_corners, strict=True))


def area_of(corners: Window) -> float:
    xmin, ymin, xmax, ymax = corners
    return (xmax - xmin) * (ymax - ymin)


def pixel_window(corners: Window, size: Size) -> tuple[int, int, int, int]:
    """The pixels that a box within its image touches by more than a rounding error."""
    scaled = (share * side for share, side in zip(corners, size * 2, strict=True))
    left, top, right, bottom = (round(place, 2) for place in scaled)
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def window_around(one: Window, other: Window) -> Window:
    left, top = min(one[0], other[0]), min(one[1], other[1])
    return left, top, max(one[2], other[2]), max(one[3], other[3])


def shared_area(one: Window, other: Window) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    return max(width, 0) * max(height, 0)


def intersection_over_union(one: Window, other: Window) -> float:
    shared = shared_area(one, other)
    return shared and shared / (area_of(one) + area_of(other) - shared)


def inverse_of(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def same_proportions(first: Size, second: Size) -> bool:
    """Up to the rounding of the smaller one's sides."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def turn(values: Array, orientation: int) -> Array:
    swap, mirror_x, mirror_y = _TURNS.get(orientation, _UPRIGHT)
    values = values.swapaxes(0, 1) if swap else values
    return values[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
