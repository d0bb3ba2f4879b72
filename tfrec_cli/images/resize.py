"""Resampling: antialiased for images, exact nearest-neighbour for masks."""

import functools
import math
import threading
from typing import Any

import numpy as np
from PIL import Image

from tfrec_cli.core.sample import Array
from tfrec_cli.images.geometry import WHOLE, Size, Window
from tfrec_cli.images.pixels import Pixels, as_array, as_image, rounded_like, shape_of

_FILTERS = {
    "bilinear": ("bilinear", Image.Resampling.BILINEAR),
    "bicubic": ("catmull_rom", Image.Resampling.BICUBIC),
    "lanczos": ("lanczos3", Image.Resampling.LANCZOS),
}
_per_thread = threading.local()


def resample(pixels: Pixels, size: Size, interpolation: str, window: Window = WHOLE) -> Pixels:
    height, width, channels = shape_of(pixels)
    if (width, height) == size and window == WHOLE:
        return pixels
    if interpolation == "nearest":
        return nearest(as_array(pixels), size, window)
    box = window[0] * width, window[1] * height, window[2] * width, window[3] * height
    if interpolation == "area":
        return _average_over_areas(as_array(pixels), size, box)
    if isinstance(pixels, np.ndarray) and (pixels.dtype != np.uint8 or channels > 4):
        planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels.astype(np.float32), 2, 0))
        resized = [np.asarray(p.resize(size, _FILTERS[interpolation][1], box)) for p in planes]
        return rounded_like(np.stack(resized, axis=2), pixels)
    image = as_image(pixels)
    if image.mode.endswith("A"):  # premultiplying would blacken colours that TensorFlow shows
        bands = [_resample_image(band, size, interpolation, box) for band in image.split()]
        return Image.merge(image.mode, bands)
    return _resample_image(image, size, interpolation, box)


def nearest(values: Array, size: Size, window: Window = WHOLE) -> Array:
    """Pick the value under each new pixel's centre, with `tf.image.resize`'s own arithmetic."""

    def picks(old: int, new: int, low: float, high: float) -> Array:
        centres = np.arange(new, dtype=np.float32) + np.float32(0.5)
        positions = centres * np.float32((high - low) * old / new) + np.float32(low * old)
        return np.minimum(positions.astype(np.intp), old - 1)

    rows = picks(values.shape[0], size[1], window[1], window[3])
    columns = picks(values.shape[1], size[0], window[0], window[2])
    return values.take(rows, axis=0).take(columns, axis=1)


def _resample_image(image: Image.Image, size: Size, interpolation: str, box: Window) -> Image.Image:
    if not (simd := _simd()):
        return image.resize(size, _FILTERS[interpolation][1], box)
    left, top, right, bottom = box
    # The library refuses a box that rounding has put a hair past the edge.
    crop = simd.CropBox(left, top, right - left - 1e-9, bottom - top - 1e-9)
    target = Image.new(image.mode, size, None)
    options = simd.ResizeOptions(_algorithm(interpolation), crop_box=crop)
    if not hasattr(_per_thread, "resizer"):
        _per_thread.resizer = simd.Resizer()  # it keeps its buffers
    _per_thread.resizer.resize_pil(image, target, options)
    return target


@functools.cache
def _simd() -> Any:
    try:
        import cykooz_resizer
    except ImportError:  # it has no wheel for this platform
        return None
    return cykooz_resizer


@functools.cache
def _algorithm(interpolation: str) -> Any:
    simd = _simd()
    return simd.ResizeAlg.convolution(simd.FilterType[_FILTERS[interpolation][0]])


def _average_over_areas(pixels: Array, size: Size, box: Window) -> Array:
    """`tf.image.resize`'s "area": each old pixel counts by how much of it a new pixel covers.

    Pillow's box filter counts a pixel wholly or not at all, which is up to half a pixel off.
    """
    left, top, right, bottom = box
    rows = _average_rows(pixels, top, bottom, size[1])
    columns = _average_rows(np.ascontiguousarray(rows.swapaxes(0, 1)), left, right, size[0])
    return rounded_like(columns.swapaxes(0, 1), pixels)


def _average_rows(values: Array, start: float, stop: float, count: int) -> Array:
    edges, span = np.linspace(start, stop, count + 1), (stop - start) / count
    total = np.zeros((count, *values.shape[1:]), np.result_type(values.dtype, np.float32))
    for step in range(math.ceil(span) + 1):
        rows = edges[:-1].astype(np.intp) + step
        covered = np.minimum(rows + 1, edges[1:]) - np.maximum(rows, edges[:-1])
        weights = (np.maximum(covered, 0) / span).astype(total.dtype)
        total += values.take(rows, axis=0, mode="clip") * weights[:, None, None]
    return total
