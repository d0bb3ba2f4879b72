"""Resampling: SIMD and antialiased for 8-bit pixels, exact nearest-neighbour for masks."""

import functools
import threading
from typing import Any

import numpy as np
from PIL import Image

from tfrec_cli.images.area import average_over_areas
from tfrec_cli.images.ndarray import Array
from tfrec_cli.images.pixels import Pixels, as_array, as_image, rounded_like, shape_of

Size = tuple[int, int]
# Left, top, right and bottom, as fractions of the width and height.
Window = tuple[float, float, float, float]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)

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
        return average_over_areas(as_array(pixels), size, box)
    if isinstance(pixels, np.ndarray) and (pixels.dtype != np.uint8 or channels > 4):
        planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels.astype(np.float32), 2, 0))
        resized = [np.asarray(p.resize(size, _FILTERS[interpolation][1], box)) for p in planes]
        return rounded_like(np.stack(resized, axis=2), pixels)
    image = as_image(pixels)
    if image.mode.endswith("A"):  # premultiplying would blacken colours that TensorFlow shows
        bands = [_resample_simd(band, size, interpolation, box) for band in image.split()]
        return Image.merge(image.mode, bands)
    return _resample_simd(image, size, interpolation, box)


def nearest(values: Array, size: Size, window: Window = WHOLE) -> Array:
    """Pick the value under each new pixel's centre, with `tf.image.resize`'s own arithmetic."""

    def picks(old: int, new: int, low: float, high: float) -> Array:
        centres = np.arange(new, dtype=np.float32) + np.float32(0.5)
        positions = centres * np.float32((high - low) * old / new) + np.float32(low * old)
        return np.minimum(positions.astype(np.intp), old - 1)

    rows = picks(values.shape[0], size[1], window[1], window[3])
    columns = picks(values.shape[1], size[0], window[0], window[2])
    return values.take(rows, axis=0).take(columns, axis=1)


def _resample_simd(image: Image.Image, size: Size, interpolation: str, box: Window) -> Image.Image:
    import cykooz_resizer as simd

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
def _algorithm(interpolation: str) -> Any:
    import cykooz_resizer as simd

    return simd.ResizeAlg.convolution(simd.FilterType[_FILTERS[interpolation][0]])
