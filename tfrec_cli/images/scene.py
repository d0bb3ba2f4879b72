"""Cropping, resizing and flipping an image. Each rounds as its `tf.image` namesake does."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.images.decoders import PILLOW_TURNS
from tfrec_cli.images.geometry import (
    FLIP_LEFT_RIGHT,
    FLIP_UP_DOWN,
    TRANSPOSE,
    WHOLE,
    Geometry,
    GeometryStep,
    Size,
    Window,
    area_of,
    shared_area,
    turn,
)
from tfrec_cli.images.pixels import Pixels, as_array, shape_of
from tfrec_cli.images.resize import nearest, resample
from tfrec_cli.images.tiles import Tile

# The defaults of tf.image.sample_distorted_bounding_box.
_ASPECT_RANGE = (0.75, 1.33)
_AREA_RANGE = (0.05, 1.0)
_ATTEMPTS = 100
_COARSEST_GRID = 16


class Scene(NamedTuple):
    """An image that is being transformed, and the geometry of what has been done to it so far."""

    pixels: Pixels
    size: Size  # the image's true size: a JPEG about to be shrunk is decoded smaller
    geometry: Geometry = Geometry()
    extent: tuple[float, float] = (1.0, 1.0)  # the part of such pixels that is not padding
    partners: "tuple[Partner, ...]" = ()

    @classmethod
    def of(cls, pixels: Pixels) -> "Scene":
        height, width, _ = shape_of(pixels)
        return cls(pixels, (width, height))

    def turned(self, orientation: int) -> "Scene":
        if orientation == 1:
            return self
        if isinstance(self.pixels, Image.Image):
            pixels: Pixels = self.pixels.transpose(PILLOW_TURNS[orientation])
        else:
            pixels = turn(self.pixels, orientation)
        partners = self._partners(lambda one: one.scene.turned(orientation))
        geometry = self.geometry.turned(orientation)
        return Scene.of(pixels)._replace(geometry=geometry, partners=partners)

    def cut(self, left: int, top: int, size: Size) -> "Scene":
        """Take a rectangle of pixels, which may reach past the edges."""
        width, height = self.size
        if self.partners:
            left, top = self._on_all_grids(left), self._on_all_grids(top)
        window = left / width, top / height, (left + size[0]) / width, (top + size[1]) / height
        step = GeometryStep(lambda values, fill: cut(values, left, top, size, fill), window=window)

        def follow(one: Partner) -> Scene:
            return one.scene.cut(*one.scaled((left, top)), one.size_for(size))

        pixels = step.grid(as_array(self.pixels), 0)
        return Scene(pixels, size, self.geometry.then(step), partners=self._partners(follow))

    def resampled(self, size: Size, interpolation: str, window: Window) -> "Scene":
        across, down = self.extent
        source = window[0] * across, window[1] * down, window[2] * across, window[3] * down
        step = GeometryStep(lambda values, _: nearest(values, size, window), window=window)

        def follow(one: Partner) -> Scene:
            own_interpolation = "nearest" if one.is_map else interpolation
            return one.scene.resampled(one.size_for(size), own_interpolation, window)

        pixels = resample(self.pixels, size, interpolation, source)
        is_same = size == self.size and window == WHOLE
        geometry = self.geometry if is_same else self.geometry.then(step)
        return Scene(pixels, size, geometry, partners=self._partners(follow))

    def recoloured(self, change: Callable[[Array], Array]) -> "Scene":
        partners = self._partners(lambda p: p.scene if p.is_map else p.scene.recoloured(change))
        return self._replace(pixels=change(as_array(self.pixels)), partners=partners)

    def as_arrays(self) -> "Scene":
        partners = self._partners(lambda one: one.scene.as_arrays())
        return self._replace(pixels=as_array(self.pixels), partners=partners)

    def with_partners(self, partners: "Iterable[Partner]") -> "Scene":
        """Only an image of the same proportions can show the same scene."""
        return self._replace(partners=tuple(one.beside(self.size) for one in partners))

    def _partners(self, follow: "Callable[[Partner], Scene]") -> "tuple[Partner, ...]":
        return tuple(p._replace(scene=follow(p)) if p.follows else p for p in self.partners)

    def _on_all_grids(self, start: int) -> int:
        """A cut starts between two pixels of each smaller partner, or the pair would be shifted."""
        unit = math.lcm(*(one.scale.denominator for one in self.partners if one.follows))
        return int(start / unit) * unit if unit <= _COARSEST_GRID else start


class Partner(NamedTuple):
    """A further image of a sample, which gets the same transforms as the first."""

    scene: Scene
    is_map: bool = False  # its values are ids or distances
    follows: bool = True
    scale: Fraction = Fraction(1)  # of its sides to those of the first

    def beside(self, size: Size) -> "Partner":
        """The scale is the simplest that gives its sides, which may have been rounded."""
        exact = Fraction(sum(self.scene.size), sum(size))
        simple = (exact.limit_denominator(limit) for limit in (1, 2, 4, _COARSEST_GRID))
        for scale in (*simple, exact):
            pairs = zip(size, self.scene.size, strict=True)
            if all(abs(first * scale - own) < max(scale, Fraction(1)) for first, own in pairs):
                return self._replace(scale=scale)
        return self._replace(follows=False)

    def scaled(self, sides: Size) -> Size:
        width, height = (round(side * self.scale) for side in sides)
        return width, height

    def size_for(self, size: Size) -> Size:
        width, height = self.scaled(size)
        return max(width, 1), max(height, 1)


def cut(values: Array, left: int, top: int, size: Size, fill: int) -> Array:
    inside = values[max(top, 0) : top + size[1], max(left, 0) : left + size[0]]
    if inside.shape[:2] == size[::-1]:
        return inside
    dtype = np.promote_types(values.dtype, np.uint8) if fill else values.dtype
    shape = size[1], size[0], *values.shape[2:]
    canvas = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
    row, column = max(-top, 0), max(-left, 0)
    canvas[row : row + inside.shape[0], column : column + inside.shape[1]] = inside
    return canvas


def plan_fit(size: Size, target: Size, fit: str) -> tuple[Size, Window]:
    """The size to resample to, before any padding, and the part of the image that fills it."""
    if fit == "stretch":
        return target, WHOLE
    across, down = target[0] / size[0], target[1] / size[1]
    if fit == "crop":
        margin_x, margin_y = ((1 - scale / max(across, down)) / 2 for scale in (across, down))
        return target, (margin_x, margin_y, 1 - margin_x, 1 - margin_y)
    scale = min(across, down)
    return (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))), WHOLE


def resize(scene: Scene, _: Random, size: Size, fit: str, interpolation: str) -> Scene:
    inner, window = plan_fit(scene.size, size, fit)
    scene = scene.resampled(inner, interpolation, window)
    return crop_or_pad(scene, _, size) if fit == "pad" and inner != size else scene


def crop_or_pad(scene: Scene, _: Random, size: Size) -> Scene:
    left, top = (int((old - new) / 2) for old, new in zip(scene.size, size, strict=True))
    return scene.cut(left, top, size)


def tile(scene: Scene, _: Random, place: Tile) -> Scene:
    """A further image is cut only if it shows the same scene, and has the tile on its own grid."""
    for partner in scene.partners:
        if not partner.follows:
            raise SampleError("its images differ in their proportions, so no tile fits all")
        if partner.scale.denominator <= _COARSEST_GRID and any(
            (side * partner.scale).denominator > 1 for side in (place.left, place.top, *place.size)
        ):
            raise SampleError(
                "a tile would split the pixels of its smaller image; its size, --tile and "
                f"--overlap must be multiples of {partner.scale.denominator}"
            )
    return scene.cut(*place)


def central_crop(scene: Scene, _: Random, fraction: float) -> Scene:
    width, height = scene.size
    left, top = (int((side - side * fraction) / 2) for side in scene.size)
    return scene.cut(left, top, (width - 2 * left, height - 2 * top))


def random_crop(scene: Scene, rng: Random, size: Size) -> Scene:
    (width, height), (new_width, new_height) = scene.size, size
    if new_width > width or new_height > height:
        raise SampleError(
            f"{width}x{height} is too small for random-crop={new_width}x{new_height}; "
            "put -t resize=WxH or -t crop-or-pad=WxH before it",
            "too-small",
        )
    left, top = rng.randint(0, width - new_width), rng.randint(0, height - new_height)
    return scene.cut(left, top, size)


def distorted_crop(scene: Scene, rng: Random, min_covered: float) -> Scene:
    """A random crop that holds enough of one box, or of the image if it has none."""
    width, height = scene.size
    boxes = filter(None, scene.geometry.objects)
    subjects = [box for box in boxes if box[0] < box[2] and box[1] < box[3]] or [WHOLE]
    for _ in range(_ATTEMPTS):
        aspect = rng.uniform(*_ASPECT_RANGE)
        lowest, highest = (math.sqrt(share * width * height / aspect) for share in _AREA_RANGE)
        rows = int(rng.uniform(lowest, min(highest, height, width / aspect)) + 0.5)
        columns = round(rows * aspect)
        if not (0 < rows <= height and 0 < columns <= width):
            continue
        left, top = rng.randint(0, width - columns), rng.randint(0, height - rows)
        window = left / width, top / height, (left + columns) / width, (top + rows) / height
        if any(shared_area(box, window) / area_of(box) >= min_covered for box in subjects):
            return scene.cut(left, top, (columns, rows))
    return scene


def flip_left_right(scene: Scene, rng: Random, probability: float) -> Scene:
    return scene.turned(FLIP_LEFT_RIGHT) if rng.random() < probability else scene


def flip_up_down(scene: Scene, rng: Random, probability: float) -> Scene:
    return scene.turned(FLIP_UP_DOWN) if rng.random() < probability else scene


def transpose(scene: Scene, _: Random) -> Scene:
    return scene.turned(TRANSPOSE)
