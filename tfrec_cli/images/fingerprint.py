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


def fingerprints(stacks: Sequence[Array]) -> Array:
    """For each record, a byte for each coefficient, as a share of the strongest; or else zeros.

    Each stack has one picture of each record. Two records are then alike only if all theirs are.
    """
    total = np.zeros((stacks[0].shape[2], SIZE), np.float32)
    for place, stack in enumerate(stacks):
        if min(stack.shape[:2]) >= FREQUENCIES:
            dct = transformed(stack, *map(_basis, stack.shape[:2])) * _WEIGHTS
            dct /= np.sqrt(np.einsum("ij,ij->i", dct, dct))[:, None]
            # Shifting by whole rows makes their order count, and keeps what a mirror does to each.
            total += np.roll(dct, FREQUENCIES * place, 1) if place else dct
        elif not place:
            break
    total *= 127 / np.abs(total).max(1, keepdims=True)
    return np.where(np.isfinite(total), total, 0).astype(np.int8)


@functools.lru_cache(maxsize=2048)
def _basis(side: int) -> Array:
    """Each cosine's integral over each pixel, so that a picture's size does not matter."""
    edges = np.arange(side + 1) / side
    frequencies = np.arange(FREQUENCIES)[:, None]
    return np.diff(edges * np.sinc(frequencies * edges)).astype(np.float32)
