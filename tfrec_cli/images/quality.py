"""The exposure and the sharpness of pictures, measured on small gray copies.

Pictures of one size are stacked as height x width x pictures, so that NumPy works along them.
"""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfrec_cli.core.sample import Array
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.pixels import LUMA, Pixels, as_array, shape_of
from tfrec_cli.images.resize import resample

SIDE = 128  # the shorter one: a blur that does not show at this size hardly matters to a model
MEASURES = ("light", "shade", "contrast", "sharpness")
_CELLS, _TELLING_CELLS = 8, 16  # down and across; and how many of all are the brightest or darkest
_EDGE_WIDTH = 4
_LUMA = np.array(LUMA, np.float32)


class Grays(NamedTuple):
    """A stack of small gray copies."""

    pixels: Array
    size: Size  # of their originals
    shades: tuple[float, float] | None  # black and white, unless the values are ids or measures


def reduction_for(width: int, height: int) -> int:
    """How much smaller a JPEG may be decoded."""
    return next((by for by in (8, 4, 2) if min(width, height) >= by * SIDE), 1)


def in_gray(pixels: Array) -> Array:
    """Without the last axis, which has the channels."""
    return pixels[..., :3] @ _LUMA if pixels.shape[-1] in (3, 4) else pixels[..., 0]


def small_gray(pixels: Pixels, extent: tuple[float, float] | None = None) -> Array:
    """`extent` is the width and height of a reduced JPEG, whose last pixels may be partial."""
    height, width, _ = shape_of(pixels)
    extent = extent or (width, height)
    scale = min(SIDE / min(extent), 1)
    if isinstance(pixels, Image.Image):
        gray: Pixels = pixels if pixels.mode == "L" else pixels.convert("L")
    else:
        gray = in_gray(pixels)[..., None]
    if scale < 1 or extent != (width, height):
        size = round(extent[0] * scale), round(extent[1] * scale)
        gray = resample(gray, size, "bilinear", (0, 0, extent[0] / width, extent[1] / height))
    return as_array(gray)[..., 0]


def transformed(grays: Array, down: Array, across: Array) -> Array:
    """Two matrices applied to the two axes of each picture. The result has a row for each."""
    height, width, count = grays.shape
    rows = down @ grays.reshape(height, -1).astype(np.float32, copy=False)
    return np.asarray(across @ rows.reshape(-1, width, count)).reshape(-1, count).T


def measured(grays: Array, black: float, white: float) -> Array:
    """MEASURES for each picture, from 0 up. A poor picture is low in one of them."""
    height, width, count = grays.shape
    cells = np.sort(transformed(grays, _cells(height), _cells(width)).copy())
    found = np.full((count, len(MEASURES)), np.nan, np.float32)
    found[:, 0] = cells[:, -_TELLING_CELLS:].sum(1) / _TELLING_CELLS - black
    found[:, 1] = white - cells[:, :_TELLING_CELLS].sum(1) / _TELLING_CELLS
    signed = grays.astype(np.int16 if grays.dtype == np.uint8 else np.float32)
    found[:, 2] = signed.max(0).max(0) - signed.min(0).min(0)  # both axes at once is slower
    found[:, :3] /= white - black
    if min(height, width) > 2 * _EDGE_WIDTH:  # a shaken camera blurs only one direction
        found[:, 3] = np.fmin(_sharpness(signed, 0), _sharpness(signed.swapaxes(0, 1), 1))
    return found.clip(0)


def _sharpness(grays: Array, outer: int) -> Array:
    """The strongest bend from one row to the next, against the strongest edge.

    One sharp edge is enough, as in a portrait against a soft background. `outer` is the axis that
    comes first in memory.
    """
    slopes = grays[1:] - grays[:-1]
    bends, edges = slopes[1:] - slopes[:-1], grays[_EDGE_WIDTH:] - grays[:-_EDGE_WIDTH]
    bend, edge = (np.abs(one, out=one).max(outer).max(0) for one in (bends, edges))
    return np.asarray(bend / edge)


@functools.lru_cache(maxsize=2048)
def _cells(side: int) -> Array:
    """Each pixel's share of each cell."""
    edges = np.arange(side + 1) * _CELLS / side - np.arange(_CELLS)[:, None]
    return np.diff(edges.clip(0, 1)).astype(np.float32)
