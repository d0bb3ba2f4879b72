"""A few bytes that stay alike when a picture is recompressed, resized, brightened or made gray.

They are its lowest DCT frequencies. Photos are strongest in the very lowest, so each is
weighted by its frequency: all then count about equally, and different photos hardly correlate.
"""

import functools
from collections.abc import Sequence

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.quality import transformed

FREQUENCIES = 12  # down and across
SIZE = FREQUENCIES * FREQUENCIES
_DOWN, _ACROSS = np.indices((FREQUENCIES, FREQUENCIES), np.float32).reshape(2, SIZE)
# Frequencies along one axis count for little: bars around a picture, or a horizon, would rule.
_WEIGHTS = np.hypot(_DOWN, _ACROSS) * np.where(_DOWN * _ACROSS, 1, 0.05).astype(np.float32)


def fingerprints(grays: Array) -> tuple[Array, Array]:
    """For each of a stack: its fingerprint, and its strongest coefficient, or 0 if it has none."""
    height, width, count = grays.shape
    if min(width, height) < FREQUENCIES:
        return np.zeros((count, SIZE), np.int8), np.zeros(count)
    return _packed(transformed(grays, _basis(height), _basis(width)) * _WEIGHTS)


def _packed(dct: Array) -> tuple[Array, Array]:
    """A byte for each coefficient, as a share of the strongest, and the strength of that."""
    strongest = np.abs(dct).max(1)
    dct *= 127 / strongest[:, None]
    return dct.astype(np.int8), np.where(np.isfinite(strongest), strongest, 0)


def joined(prints: Sequence[bytes]) -> bytes | None:
    """One fingerprint for several pictures, which is like another only if all of them are."""
    if len(prints) == 1:
        return prints[0]
    dct = np.array([np.frombuffer(one, np.int8) for one in prints], np.float32)
    dct /= np.linalg.norm(dct, axis=1, keepdims=True)
    # Shifting by whole rows makes their order count, and keeps what a mirror does to each.
    total = np.sum([np.roll(one, FREQUENCIES * place) for place, one in enumerate(dct)], axis=0)
    return _packed(total[None])[0].tobytes() if total.any() else None


@functools.lru_cache(maxsize=2048)
def _basis(side: int) -> Array:
    """Each cosine's integral over each pixel, so that a picture's size does not matter."""
    edges = np.arange(side + 1) / side
    frequencies = np.arange(FREQUENCIES)[:, None]
    return np.diff(edges * np.sinc(frequencies * edges)).astype(np.float32)
