"""The figures of one stream over any number of steps, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text, text_in, valid_text
from tfrec_cli.ops.inspect.moments import Moments

FIGURES = ("mean", "std", "min", "q01", "q99", "max")
_KEPT_STEPS, _KEPT_VALUES = 1_000_000, 8_000_000  # for the percentiles
_MOST_DIMENSIONS = 4096
_BATCH_VALUES = 1 << 16  # NumPy would be slow on each short episode alone
_KEPT_TEXT_BYTES, _BYTES_OF_AN_ENTRY = 32 << 20, 100
_COMMONEST_TEXTS = 20


class DimensionStats:
    """Takes rows of one width and dtype. Only the percentiles ever come from a sample."""

    def __init__(self, width: int, dtype: np.dtype[Any]) -> None:
        self._waiting: list[Array] = []
        self._waiting_values = self._rows = 0
        self._moments = Moments(*np.zeros((3, width)))
        self._is_float = dtype.kind == "f"
        self._ends = np.zeros((0, width), dtype)  # not as floats, which would round a timestamp
        self._kept = self._ends.copy()
        self._capacity = min(_KEPT_STEPS, _KEPT_VALUES // width)
        self._random = np.random.default_rng(0)

    def add(self, rows: Array) -> None:
        self._waiting.append(rows)
        self._waiting_values += rows.size
        if self._waiting_values >= _BATCH_VALUES:
            self._measure()

    def _measure(self) -> None:
        rows = np.concatenate(self._waiting)
        self._waiting, self._waiting_values = [], 0
        with np.errstate(all="ignore"):
            self._moments = self._moments.joined(Moments.of(rows))
        finite = np.where(np.isfinite(rows), rows, np.nan) if self._is_float else rows
        both = np.concatenate([self._ends, finite])
        self._ends = np.stack([np.fmin.reduce(both), np.fmax.reduce(both)])
        self._keep(rows)
        self._rows += len(rows)

    def _keep(self, rows: Array) -> None:
        """Reservoir sampling: each row so far is equally likely to be kept."""
        places = np.arange(self._rows, self._rows + len(rows))
        if len(self._kept) < min(places[-1] + 1, self._capacity):
            length = min(2 * (places[-1] + 1), self._capacity)
            self._kept = np.pad(self._kept, ((0, length - len(self._kept)), (0, 0)))
        is_late = places >= self._capacity
        places[is_late] = self._random.integers(places[is_late] + 1)
        is_kept = places < self._capacity
        self._kept[places[is_kept]] = rows[is_kept]

    def summary(self) -> dict[str, Any]:
        if self._waiting:
            self._measure()
        (counts, mean, squares), kept = self._moments, self._kept[: self._rows]
        with np.errstate(all="ignore"):
            q01, q99 = np.transpose([_percentiles(column) for column in kept.T])
            mean, std = np.where(counts, mean, np.nan), np.sqrt(squares / counts)
        low, high = self._ends
        figures = zip(FIGURES, (mean, std, low, q01, q99, high), strict=True)
        return {name: _numbers(own) for name, own in figures} | {
            "not_finite": (self._rows - counts).astype(int).tolist(),
            "percentile_steps": len(kept),
        }


def _percentiles(column: Array) -> Array:
    finite = column[np.isfinite(column)].astype(float)
    return np.percentile(finite, (1, 99)) if len(finite) else np.full(2, np.nan)


def _numbers(values: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


class NumberStream:
    """It has figures while all its steps have one shape and dtype, and are not too wide."""

    def __init__(self) -> None:
        self._steps = 0
        self._form: tuple[str, tuple[int, ...] | None] | None = None
        self._dimensions: DimensionStats | None = None

    def add(self, steps: Array, dtype: str) -> None:
        """Steps of unequal shapes come as an array of objects."""
        shape = None if steps.dtype == object else steps.shape[1:]
        rows = steps.view(np.uint8) if steps.dtype == bool else steps
        if not self._form:
            self._form = dtype, shape
            if shape is not None and 0 < math.prod(shape) <= _MOST_DIMENSIONS:
                self._dimensions = DimensionStats(math.prod(shape), rows.dtype)
        elif self._form != (dtype, shape):
            self._form, self._dimensions = (
                (dtype if dtype == self._form[0] else "mixed", None),
                None,
            )
        self._steps += len(steps)
        if self._dimensions:
            self._dimensions.add(rows.reshape(len(rows), -1))

    def summary(self) -> dict[str, Any]:
        assert self._form
        dtype, shape = self._form
        nothing = {name: list[float]() for name in (*FIGURES, "not_finite")}
        return {
            "dtype": dtype,
            "shape": None if shape is None else list(shape),
            "steps": self._steps,
            **(
                self._dimensions.summary()
                if self._dimensions
                else nothing | {"percentile_steps": 0}
            ),
        }


class TextStream:
    """Counts the episodes that have each value. Once it is full, it takes in no new ones."""

    def __init__(self) -> None:
        self._episodes = Counter[bytes]()
        self._size = 0
        self._is_complete = True

    def add(self, distinct: Iterable[bytes]) -> None:
        for value in distinct:
            if value in self._episodes:
                self._episodes[value] += 1
            elif self._size < _KEPT_TEXT_BYTES:
                self._episodes[value] = 1
                self._size += len(value) + _BYTES_OF_AN_ENTRY
            else:
                self._is_complete = False

    def summary(self) -> dict[str, Any] | None:
        """None if it holds other bytes than text."""
        commonest = self._episodes.most_common(_COMMONEST_TEXTS)
        filled = [value for value, _ in commonest if value]
        if filled and not any(map(text_in, filled)):
            return None
        return {
            "commonest": {valid_text(as_text(value)): count for value, count in commonest},
            "distinct": len(self._episodes),
            "complete": self._is_complete,
        }
