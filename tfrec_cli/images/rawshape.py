"""Working out the shape of raw pixels from the values alone.

Each row of an image resembles the next. So the values differ little from those exactly one row
further on, and more from those a few pixels to either side of that. Every divisor of the length is
scored by how deep that dip is. Noise and embeddings have no dip.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array

_MIN_SIDE, _MAX_ASPECT = 8, 40
_CLEAR_DIP = 0.87
_VALUES_KEPT, _VALUES_SCORED = 1_600_000, 100_000
_SHAPES_OFFERED = 5


class RawShape(NamedTuple):
    """How flat values are arranged into an image."""

    height: int
    width: int
    channels: int
    planar: bool = False  # one whole channel after another, as in CIFAR's files

    def __str__(self) -> str:
        """As `--shape` takes it."""
        return f"{self.height},{self.width},{self.channels}"

    def arrange(self, values: Array) -> Array:
        if self.planar:
            return values.reshape(self.channels, self.height, self.width).transpose(1, 2, 0)
        return values.reshape(self[:3])

    def turned(self) -> "RawShape":
        return self._replace(height=self.width, width=self.height)


def guess_shape(samples: Sequence[Array]) -> RawShape | None:
    """The layout that clearly wins for flat arrays of one length, if any does."""
    rows = _stacked(samples)
    channels = _interleaved_channels(rows)
    pixels = rows.shape[1] // channels
    width = _width(rows, channels)
    if width is None or _is_periodic(rows, width * channels, channels):
        return None
    height = pixels // width
    if channels == 1 and _has_three_planes(rows, height, width):
        return RawShape(height // 3, width, 3, planar=True)
    return RawShape(height, width, channels)


def fitting_shapes(length: int) -> list[RawShape]:
    """Gray and colour shapes with this many values, the squarest first."""
    shapes = [
        RawShape(length // channels // width, width, channels)
        for channels in (1, 3)
        if length % channels == 0
        for width in _widths(length // channels)
    ]
    return sorted(shapes, key=lambda shape: max(shape[:2]) / min(shape[:2]))[:_SHAPES_OFFERED]


def smoothest(samples: Sequence[Array], usual: RawShape, others: Sequence[RawShape]) -> RawShape:
    """The usual reading of some values, unless another makes a far smoother image."""
    rows = _stacked(samples)

    def roughness(shape: RawShape) -> float:
        step = 1 if shape.planar else shape.channels
        return _unlikeness(rows, step) + _unlikeness(rows, step * shape.width)

    best = min(others, key=roughness, default=usual)
    return best if roughness(best) < 0.7 * roughness(usual) else usual


def _stacked(samples: Sequence[Array]) -> Array:
    count = max(1, _VALUES_KEPT // max(len(samples[0]), 1))
    with np.errstate(all="ignore"):
        rows = np.stack(samples[:count]).astype(np.float32)
    return np.clip(np.nan_to_num(rows, copy=False, posinf=0, neginf=0), -1e12, 1e12)


def _interleaved_channels(rows: Array) -> int:
    """In a gray image, values differ more the further apart they are, whatever their phase."""
    possible = [channels for channels in (2, 3, 4) if rows.shape[1] % channels == 0]
    for channels in sorted(possible, key=lambda channels: _unlikeness(rows, channels)):
        if _unlikeness(rows, channels) < 0.97 * _unlikeness(rows, channels - 1):
            return channels
    if 3 in possible:  # pale colours change less within a pixel than from one to the next
        values = rows.ravel()
        steps = [np.abs(values[start + 1 :: 3] - values[start:-1:3]).sum() for start in range(3)]
        if min(steps) < max(steps) / 2:
            return 3
    return 1


def _width(rows: Array, channels: int) -> int | None:
    changes = np.count_nonzero(_differences(rows, channels)) + 1
    chance = max(3 / math.sqrt(rows.size), 2 / math.sqrt(changes))  # of few or sparse values
    clear = _CLEAR_DIP - chance
    dips = {
        width: _dip(rows, width * channels, aside=channels * max(2, width // 8))
        for width in _widths(rows.shape[1] // channels)
    }
    depths = {width: 1 - dip for width, dip in dips.items() if dip < clear}
    if not depths:
        return None
    # Every second row is alike too, so the true width can be a divisor of the best.
    best = max(depths, key=depths.__getitem__)
    return min(width for width in depths if best % width == 0 and depths[width] > depths[best] / 2)


def _is_periodic(rows: Array, row: int, channels: int) -> bool:
    """A tone dips at each multiple of its period: also inside a "row", or just beside its end."""
    at_row = _unlikeness(rows, row)
    beside = min(_unlikeness(rows, row - channels), _unlikeness(rows, row + channels))
    inside = _unlikeness(rows, _likest_lag(rows, row // 4, 3 * row // 4))
    return beside < 0.6 * at_row or inside < at_row / _CLEAR_DIP


def _likest_lag(rows: Array, low: int, high: int) -> int:
    start = max(rows.shape[1] - _VALUES_SCORED, 0) // 2
    signals = rows[: max(_VALUES_SCORED // rows.shape[1], 1), start : start + _VALUES_SCORED]
    signals = signals - signals.mean(axis=1, keepdims=True, dtype=np.float64)
    power = np.abs(np.fft.rfft(signals, 1 << (signals.shape[1] + high).bit_length())) ** 2
    likeness = np.fft.irfft(power.sum(axis=0))  # the autocorrelation, for every lag at once
    return low + int(likeness[low:high].argmax())


def _has_three_planes(rows: Array, height: int, width: int) -> bool:
    """Planes look like one tall gray image that repeats itself."""
    if height % 3 or height < 3 * _MIN_SIDE:
        return False
    return _dip(rows, height // 3 * width, aside=width * max(2, height // 24)) < _CLEAR_DIP


def _dip(rows: Array, lag: int, aside: int) -> float:
    shoulders = min(_unlikeness(rows, lag - aside), _unlikeness(rows, lag + aside))
    return _unlikeness(rows, lag) / shoulders if shoulders else 1.0


def _unlikeness(rows: Array, lag: int) -> float:
    """The mean difference between values that are `lag` apart."""
    differences = _differences(rows, lag)
    return float(np.abs(differences).mean()) if differences.size else 0.0


def _differences(rows: Array, lag: int) -> Array:
    step = rows.size // _VALUES_SCORED // 6 * 6 + 1  # never in step with the channels
    return rows[:, lag::step] - rows[:, :-lag:step]


def _widths(pixels: int) -> list[int]:
    """The widths at which so many pixels make an image of believable proportions."""
    shortest = max(_MIN_SIDE, math.isqrt(pixels // _MAX_ASPECT))
    short_sides = [side for side in range(shortest, math.isqrt(pixels) + 1) if pixels % side == 0]
    return sorted({*short_sides, *(pixels // side for side in short_sides)})
