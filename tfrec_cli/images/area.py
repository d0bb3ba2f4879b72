"""`tf.image.resize`'s "area": each old pixel counts by how much of it a new pixel covers.

Pillow's box filter counts a pixel wholly or not at all, which is up to half a pixel off.
"""

import math

import numpy as np

from tfrec_cli.images.ndarray import Array
from tfrec_cli.images.pixels import rounded_like


def average_over_areas(
    pixels: Array, size: tuple[int, int], box: tuple[float, float, float, float]
) -> Array:
    """Resample the part of a picture between left, top, right and bottom, given in pixels."""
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
