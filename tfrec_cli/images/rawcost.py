"""How many bits raw values take, if each is predicted from its neighbours in a given layout.

The right layout puts similar values side by side, so it takes the fewest. Only an excerpt is
measured, and its neighbours are looked up in place, so time and memory do not grow with the size.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array

_BYTES_JOINED = 8_000_000
_RUN = 48  # values that are taken in a row: whole pixels, and whole values of any wider type
_RUNS_SEARCHED, _RUNS_KEPT = 12_000, 800
_FINEST_GRID = 1 << 16
_CONTEXTS, _SIZE_CLASSES = 12, 20


class Cost(NamedTuple):
    """The size of an excerpt in one layout."""

    bits: float
    modelled: float  # the part that a layout can change; the rest is noise in the low digits


class Excerpt:
    """Runs of values from all over some records of one length.

    Values are replaced by their ranks, so a picture measures the same at any scale.
    """

    def __init__(self, data: Array, length: int, places: Array) -> None:
        self.data, self.length, self.places = data, length, places
        self.values = data[places]
        self.levels = np.unique(self.values)
        self._rank_table = None
        if data.itemsize <= 2:  # several times quicker than a search
            every = np.arange(256**data.itemsize, dtype=f"<u{data.itemsize}").view(data.dtype)
            self._rank_table = _ranks(self.levels, every)
        self._before: dict[int, Array] = {}
        self._rough: dict[int, float] = {}

    @classmethod
    def of(cls, samples: Sequence[Array], runs: int = _RUNS_KEPT) -> "Excerpt":
        """Blank areas say nothing of a layout, so the runs are taken where values change."""
        with np.errstate(invalid="ignore"):  # of NaN
            filled = [sample for sample in samples if sample.any()] or samples
        most = max(_BYTES_JOINED // max(samples[0].nbytes, 1), 1)
        kept = filled[:: math.ceil(len(filled) / most)]
        data = np.concatenate(kept) if len(kept) > 1 else kept[0]
        if len(data) <= runs * _RUN:
            return cls(data, len(samples[0]), np.arange(len(data)))
        whole = data[: len(data) // _RUN * _RUN].reshape(-1, _RUN)
        chosen = _scattered(len(whole), _RUNS_SEARCHED)
        changing = chosen[(whole[chosen] != whole[chosen - 1]).any(axis=1)]
        if len(changing) < runs // 8:
            changing = _all_changing(whole, runs)
        chosen = changing if len(changing) else chosen
        chosen = chosen[_scattered(len(chosen), runs)]
        return cls(data, len(samples[0]), (chosen[:, None] * _RUN + np.arange(_RUN)).ravel())

    def viewed_as(self, dtype: str) -> "Excerpt":
        """The same bytes as values of another dtype, so that their costs can be compared."""
        size = np.dtype(dtype).itemsize
        data = self.data.view(np.dtype(dtype).newbyteorder("<"))
        return Excerpt(data, self.length // size, self.places[::size] // size)

    def before(self, lag: int) -> Array:
        """The rank of the value that is `lag` places before each one."""
        if lag not in self._before:
            self._before[lag] = self.ranks_at(self.places - lag % len(self.data))
        return self._before[lag]

    def ranks_at(self, places: Array) -> Array:
        values = self.data[places]
        if self._rank_table is None:
            return _ranks(self.levels, values)
        return np.asarray(self._rank_table.take(values.view(f"<u{values.itemsize}")))

    def differences(self, lag: int) -> Array:
        """How far in rank each value is from the one `lag` places before it."""
        return np.asarray(np.abs(self.before(0) - self.before(lag)))

    def unlikeness(self, lag: int) -> float:
        """The mean difference between values that are `lag` apart."""
        return float(self.differences(lag).mean())

    def rough_unlikeness(self, lag: int) -> float:
        """The same from fewer values, to screen many lags."""
        if lag not in self._rough:
            step = len(self.places) // 1500 // 6 * 6 + 1  # never in step with the channels
            earlier = self.ranks_at(self.places[::step] - lag % len(self.data))
            self._rough[lag] = float(np.abs(self.before(0)[::step] - earlier).mean())
        return self._rough[lag]

    def cost(self, width: int, channels: int, planar: bool) -> Cost:
        """As a lossless image coder would: the best of a few predictors for each channel."""
        step = 1 if planar else channels
        row, plane = width * step, self.length // channels
        channel = (self.places // plane if planar else self.places) % channels
        lags = (0, step, row, row + step)
        value, left, above, corner = map(self.before, lags)
        activity = np.abs(left - corner) + np.abs(above - corner)
        activity += np.abs(above - self.before(row - step))
        errors = _errors(value, left, above, corner)
        tries = [(error, activity) for error in errors]
        if channels > 1:  # a channel mostly errs as the one before it did
            back = plane if planar else 1
            earlier = _errors(*(self.before(lag + back) for lag in lags))
            is_later = channel > 0
            for error, hint in zip(errors, earlier, strict=True):
                hint = hint * is_later
                tries.append((error - hint, activity + 2 * np.abs(hint)))
        costs = np.array([_coded(error, scale, channel, channels) for error, scale in tries])
        best = costs[costs[:, 0].argmin(axis=0), :, np.arange(channels)].sum(axis=0)
        return Cost(float(best[0]), float(best[1]))

    @cached_property
    def bits_of_levels(self) -> float:
        """What it takes to say which value each rank stands for."""
        levels = self.levels
        if levels.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                levels = levels[np.abs(levels) < np.finfo(levels.dtype).max / 2]
        if len(levels) < 2:
            return 0.0
        gaps = np.diff(levels.astype(np.float64)).clip(1e-300)
        steps = gaps / max(gaps.min(), gaps.max() / _FINEST_GRID)
        if steps.min() < 1 or np.abs(steps - np.rint(steps)).max() > 0.1:  # on no grid
            if levels.dtype.kind == "f":
                patterns = np.abs(levels).view(f"i{levels.itemsize}")
                steps = np.abs(np.diff(patterns)) + 1.0
            else:
                steps = gaps.clip(1) / np.gcd.reduce(gaps.clip(1, 2.0**62).astype(np.int64))
        return float(np.log2(steps).sum() + min(1.5 * len(steps), 2 * (steps > 1.5).sum()))


def _all_changing(runs: Array, most: int) -> Array:
    """Look at every run, as a small object in a large mask is easily missed."""
    found = []
    for start in range(0, len(runs), _RUNS_SEARCHED):
        part = runs[start : start + _RUNS_SEARCHED + 1]
        changing = np.flatnonzero((part[1:] != part[:-1]).any(axis=1))
        found.append(start + 1 + changing[_scattered(len(changing), most)])
    return np.concatenate(found)


def _ranks(levels: Array, values: Array) -> Array:
    if values.dtype == np.float16:  # which NumPy compares slowly
        with np.errstate(invalid="ignore"):
            levels, values = levels.astype(np.float32), values.astype(np.float32)
    if len(levels) < 1000 or values.itemsize <= 2:
        return np.searchsorted(levels, values).astype(np.int32)
    order = values.argsort(axis=None)  # a search among many levels is quicker in order
    ranks = np.empty(values.size, np.int32)
    ranks[order] = np.searchsorted(levels, values.ravel()[order])
    return ranks.reshape(values.shape)


def _scattered(count: int, most: int) -> Array:
    """Some numbers below `count`. Even steps could all fall into one column."""
    if count <= most:
        return np.arange(count)
    golden_ratio = (math.sqrt(5) - 1) / 2
    return np.unique((np.arange(most) * golden_ratio % 1 * count).astype(np.int64))


def _errors(value: Array, left: Array, above: Array, corner: Array) -> tuple[Array, Array]:
    """Of the predictor of JPEG-LS, which follows edges, and of a mean, which damps noise."""
    low, high = np.minimum(left, above), np.maximum(left, above)
    along_edge = np.minimum(np.maximum(left + above - corner, low), high)
    return value - along_edge, value - ((left + above) >> 1)


def _coded(errors: Array, scale: Array, channel: Array, channels: int) -> tuple[Array, Array]:
    """For each channel, all bits and the modelled ones.

    An error's bit length is coded given that of the scale. Its sign and digits are not compressed.
    """
    context = channel * _CONTEXTS + np.minimum(_bit_length(scale), _CONTEXTS - 1)
    cells = context * _SIZE_CLASSES + _bit_length(errors)
    counts = np.bincount(cells, minlength=channels * _CONTEXTS * _SIZE_CLASSES)
    counts = counts.reshape(channels, _CONTEXTS, _SIZE_CLASSES)
    totals = np.maximum(counts.sum(axis=2, keepdims=True), 1)
    entropy = counts * np.log2(totals / np.maximum(counts, 1))
    learning = np.log2(counts + 1) / 2 + (counts > 0)  # or more channels would always pay
    modelled = (entropy + learning).sum(axis=(1, 2))
    return modelled + counts.sum(axis=1) @ np.arange(_SIZE_CLASSES), modelled


def _bit_length(numbers: Array) -> Array:
    """Read off the exponent of a float32, which is several times quicker than a logarithm."""
    exponents = (numbers.astype(np.float32).view(np.int32) >> 23) & 0xFF
    return np.asarray(np.maximum(exponents - 126, 0))
