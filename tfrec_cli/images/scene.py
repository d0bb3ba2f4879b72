"""A picture with its boxes and masks, and the three motions that keep them all together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from tfrec_cli.core.sample import Array, Box
from tfrec_cli.images.boxes import MIN_SIDE
from tfrec_cli.images.pixels import Pixels, as_array, shape_of
from tfrec_cli.images.resize import WHOLE, Size, Window, nearest, resample

Move = Callable[[Array, int], Array]  # from a mask and the value to pad it with

IGNORED_CLASS = 255
# EXIF's orientations as: swap the axes, then mirror left to right, then top to bottom.
_MOVES = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_PILLOW_MOVES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FLIP_LEFT_RIGHT, FLIP_UP_DOWN, TRANSPOSE = 2, 4, 5


class LazyMasks(Sequence[Array]):
    """A mask for each item, made when asked for: a hundred of a 12 MP photo take a gigabyte."""

    def __init__(self, make: Callable[[Any], Array], items: Sequence[Any]) -> None:
        self._make, self._items = make, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._make(self._items[index])


@dataclass(frozen=True)
class Marks:
    """A picture's annotations. Box corners are fractions of its sides, and areas of its area."""

    boxes: tuple[Box, ...] = ()
    mask: Array | None = None
    instances: Sequence[Array] = ()  # none, or one mask for each box

    def turned(self, orientation: int) -> "Marks":
        if orientation not in _MOVES:
            return self
        boxes = tuple(_turn_box(box, orientation) for box in self.boxes)
        return replace(self, boxes=boxes)._with_masks(lambda mask, _: turn(mask, orientation))

    def seen_through(self, window: Window, move: Move) -> "Marks":
        """Crop or pad to a window. Boxes are clipped to it, and objects outside it go."""
        if window == WHOLE:
            return self._with_masks(move)
        seen = [_box_in_window(box, window) for box in self.boxes]
        kept = [number for number, box in enumerate(seen) if box and self.instances]
        instances = LazyMasks(self.instances.__getitem__, kept)
        return Marks(tuple(filter(None, seen)), self.mask, instances)._with_masks(move)

    def _with_masks(self, move: Move) -> "Marks":
        mask = None if self.mask is None else move(self.mask, IGNORED_CLASS)
        instances = LazyMasks(lambda instance: move(instance, 0), self.instances)
        return Marks(self.boxes, mask, instances)


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    marks: Marks
    size: Size  # the picture's true size: a JPEG about to be shrunk is decoded smaller
    extent: tuple[float, float] = (1.0, 1.0)  # the part of such pixels that is not padding

    @classmethod
    def of(cls, pixels: Pixels, marks: Marks) -> "Scene":
        height, width, _ = shape_of(pixels)
        return cls(pixels, marks, (width, height))

    def turned(self, orientation: int) -> "Scene":
        if orientation not in _MOVES:
            return self
        if isinstance(self.pixels, Image.Image):
            pixels: Pixels = self.pixels.transpose(_PILLOW_MOVES[orientation])
        else:
            pixels = turn(self.pixels, orientation)
        return Scene.of(pixels, self.marks.turned(orientation))

    def cut(self, left: int, top: int, size: Size) -> "Scene":
        """Take a rectangle of pixels, which may reach past the edges."""
        width, height = self.size
        window = left / width, top / height, (left + size[0]) / width, (top + size[1]) / height

        def move(values: Array, fill: int) -> Array:
            return _cut(values, left, top, size, fill)

        return Scene.of(move(as_array(self.pixels), 0), self.marks.seen_through(window, move))

    def resampled(self, size: Size, interpolation: str, window: Window = WHOLE) -> "Scene":
        across, down = self.extent
        source = window[0] * across, window[1] * down, window[2] * across, window[3] * down
        marks = self.marks.seen_through(window, lambda mask, _: nearest(mask, size, window))
        return Scene(resample(self.pixels, size, interpolation, source), marks, size)


def inverse(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def turn(values: Array, orientation: int) -> Array:
    swap, mirror_x, mirror_y = _MOVES.get(orientation, (False, False, False))
    values = values.swapaxes(0, 1) if swap else values
    return values[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]


def _turn_box(box: Box, orientation: int) -> Box:
    swap, mirror_x, mirror_y = _MOVES[orientation]
    x, y = (box.xmin, box.xmax), (box.ymin, box.ymax)
    x, y = (y, x) if swap else (x, y)
    x = (1 - x[1], 1 - x[0]) if mirror_x else x
    y = (1 - y[1], 1 - y[0]) if mirror_y else y
    return box._replace(xmin=x[0], xmax=x[1], ymin=y[0], ymax=y[1])


def _box_in_window(box: Box, window: Window) -> Box | None:
    left, top, right, bottom = window
    xmin, xmax = (_share_of(x, left, right) for x in (box.xmin, box.xmax))
    ymin, ymax = (_share_of(y, top, bottom) for y in (box.ymin, box.ymax))
    if min(xmax - xmin, ymax - ymin) < MIN_SIDE:
        return None
    # The object is taken to fill the same part of its box as before.
    growth = (xmax - xmin) * (ymax - ymin) / ((box.xmax - box.xmin) * (box.ymax - box.ymin))
    area = None if box.area is None else box.area * growth
    return box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, area=area)


def _share_of(position: float, start: float, end: float) -> float:
    return min(max((position - start) / (end - start), 0.0), 1.0)


def _cut(values: Array, left: int, top: int, size: Size, fill: int) -> Array:
    inside = values[max(top, 0) : top + size[1], max(left, 0) : left + size[0]]
    if inside.shape[:2] == size[::-1]:
        return inside
    dtype = np.promote_types(values.dtype, np.uint8) if fill else values.dtype
    canvas = np.full((size[1], size[0], *values.shape[2:]), fill, dtype)
    row, column = max(-top, 0), max(-left, 0)
    canvas[row : row + inside.shape[0], column : column + inside.shape[1]] = inside
    return canvas
