"""Means and standard deviations that can be joined. NaN and infinity are left out."""

from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array


class Moments(NamedTuple):
    """For each column: its number of values, their mean, and their squared distances from it."""

    values: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        columns = rows.T.astype(float, order="C")
        is_finite = np.isfinite(columns)
        values = is_finite.sum(1).astype(float)
        mean = columns.sum(1, where=is_finite) / np.maximum(values, 1)
        return cls(values, mean, np.square(columns - mean[:, None]).sum(1, where=is_finite))

    def joined(self, other: "Moments") -> "Moments":
        values, step = self.values + other.values, other.mean - self.mean
        share = other.values / np.maximum(values, 1)
        squares = self.squares + other.squares + step**2 * self.values * share
        return Moments(values, self.mean + step * share, squares)

    def restated(self, columns: list[int], divisor: int) -> "Moments":
        values, mean, squares = (one[columns] for one in self)
        return Moments(values, mean / divisor, squares / divisor**2)
