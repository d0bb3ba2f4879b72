"""A few bytes that stay alike when a picture is recompressed, resized, brightened or made gray.

They are its lowest DCT frequencies. Photos are strongest in the very lowest, so each is
weighted by its frequency: all then count about equally, and different photos hardly correlate.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from tfrec_cli.core.sample import Array
from tfrec_cli.images.pixels import LUMA, Pixels, shape_of

FREQUENCIES = 12  # down and across
SIZE = FREQUENCIES * FREQUENCIES
_LEAST_SIDE = 2 * FREQUENCIES
_DOWN, _ACROSS = np.indices((FREQUENCIES, FREQUENCIES), np.float32)
# Frequencies along one axis count for little: bars around a picture, or a horizon, would rule.
_WEIGHTS = np.hypot(_DOWN, _ACROSS) * np.where(_DOWN * _ACROSS, 1, 0.05).astype(np.float32)
_LUMA = np.array(LUMA, np.float32)


def reduction_for(width: int, height: int) -> int:
    """How much smaller a JPEG may be decoded."""
    side = min(width, height)
    return next((by for by in (8, 4, 2) if side >= max(by * _LEAST_SIDE, 64)), 1)


def small_gray(pixels: Pixels) -> tuple[Array, int]:
    """A picture in gray, and by how much it was reduced."""
    height, width, channels = shape_of(pixels)
    by = max(min(width, height) // (2 * _LEAST_SIDE), 1)
    if isinstance(pixels, Image.Image):
        image = pixels if pixels.mode == "L" else pixels.convert("L")
    else:
        gray = pixels[..., :3] @ _LUMA if channels in (3, 4) else pixels[..., 0]
        if by == 1:
            return gray, 1
        image = Image.fromarray(gray.astype(np.float32))
    return np.asarray(image.reduce(by) if by > 1 else image), by


def fingerprint(gray: Array, width: float, height: float) -> tuple[bytes | None, float]:
    """The fingerprint if a picture has one, and the strength of its strongest coefficient.

    The sides are fractions where the last row and column of a reduced picture are partial.
    """
    if min(width, height) < FREQUENCIES:
        return None, 0
    dct = _basis(height).dot(gray.astype(np.float32)).dot(_basis(width).T)
    dct *= _WEIGHTS
    return _packed(dct)


def _packed(dct: Array) -> tuple[bytes | None, float]:
    """A byte for each coefficient, as a share of the strongest, and the strength of that."""
    strongest = abs(dct.item(np.abs(dct).argmax()))
    if not 0 < strongest < math.inf:
        return None, 0
    dct *= 127 / strongest
    return dct.astype(np.int8).tobytes(), strongest


def joined(prints: Sequence[bytes]) -> bytes | None:
    """One fingerprint for several pictures, which is like another only if all of them are."""
    if len(prints) == 1:
        return prints[0]
    dct = np.array([np.frombuffer(one, np.int8) for one in prints], np.float32)
    dct /= np.linalg.norm(dct, axis=1, keepdims=True)
    # Shifting by whole rows makes their order count, and keeps what a mirror does to each.
    total = np.sum([np.roll(one, FREQUENCIES * place) for place, one in enumerate(dct)], axis=0)
    return _packed(total)[0]


@functools.lru_cache(maxsize=2048)
def _basis(side: float) -> Array:
    """Each cosine's integral over each pixel, so that a picture's size does not matter."""
    edges = np.minimum(np.arange(np.ceil(side) + 1), side) / side
    frequencies = np.arange(FREQUENCIES)[:, None]
    return np.diff(edges * np.sinc(frequencies * edges)).astype(np.float32)
