"""Giving whole groups to splits, so that each split has its share of each class.

The groups are numbered in a seeded order. A split takes the first of each class, so a group's
place depends on the others only through the point at which its class is cut.
"""

from collections.abc import Sequence
from itertools import combinations, cycle, islice
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array

_MOST_ROUNDS = 12
_MOVABLE, _CANDIDATES, _MOST_TRIES = 20_000, 128, 1000
_SIZE_WEIGHT = 0.04  # of a split's own share, against those of all classes together
# For the balance of classes, a split's size may be off by this much of it, and by half a group.
_SIZE_SLACK = 0.2


class GroupCounts(NamedTuple):
    """A sparse table: the group `rows[i]` has `counts[i]` of the class `columns[i]`.

    It is sorted by group, and each group has some class.
    """

    sizes: Array  # the samples of each group
    rows: Array
    columns: Array
    counts: Array

    def totals(self, chosen: Array | None = None) -> Array:
        """Of each class, in all groups or the chosen ones."""
        counts = self.counts if chosen is None else self.counts * chosen[self.rows]
        return np.bincount(self.columns, counts)


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers of several ranges, in a row."""
    return np.asarray(
        (starts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(lengths.sum())
    )


def stratify(
    table: GroupCounts, shares: Sequence[float], tolerance: float, *, fills: bool
) -> Array:
    """The number of each group's split. With `fills`, each split gets a group.

    Groups are then swapped while that brings the shares nearer by `tolerance`. Unlike the cuts,
    swaps can all change with one sample.
    """
    *taking, largest = np.argsort(shares, kind="stable").tolist()
    splits, left = np.full(len(table.sizes), largest), 1.0
    strata = _Strata(table)
    for split in taking:
        splits[strata.first(splits == largest, shares[split], left)] = split
        left -= shares[split]
    for empty in np.setdiff1d(range(len(shares)), splits) if fills else ():
        spare = np.flatnonzero(splits == np.bincount(splits).argmax())
        splits[spare[table.sizes[spare].argmin()]] = empty
    if len(table.rows) > len(splits) or np.ptp(table.counts):  # else the cuts are exact
        _Balance(table, np.array(shares), splits).improve(tolerance)
    return splits


class _Strata:
    """Each group belongs to the stratum of its rarest class."""

    def __init__(self, table: GroupCounts) -> None:
        self._table, totals = table, table.totals()
        # Ties go by a class's first group, and so not by how the classes are numbered.
        firsts = np.full(len(totals), len(table.sizes))
        np.minimum.at(firsts, table.columns, table.rows)
        rarity = np.lexsort((firsts, totals)).argsort()[table.columns]
        starts = np.flatnonzero(np.diff(table.rows, prepend=-1))
        own = np.flatnonzero(rarity == np.minimum.reduceat(rarity, starts)[table.rows])
        self._own = own[table.columns[own].argsort(kind="stable")]
        self._others = table._replace(counts=table.counts.copy())
        self._others.counts[own] = 0

    def first(self, free: Array, share: float, left: float) -> Array:
        """Which of the free groups make up a share of all. They stand for the share `left`."""
        table, chosen = self._table, np.zeros(len(free), bool)
        own = self._own[free[table.rows[self._own]]]
        groups, classes, counts = table.rows[own], table.columns[own], table.counts[own]
        before = counts.cumsum() - counts
        before -= np.maximum.accumulate(np.where(np.diff(classes, prepend=-1), before, 0))
        totals, sizes = table.totals(free), table.sizes[groups]
        # The errors of earlier splits are spread, but no rounding adds to another.
        own_part, rest = (np.round(table.totals() * part, 6) for part in (share, left - share))
        low = np.maximum(np.floor(own_part), totals - np.ceil(rest))
        high = np.minimum(np.ceil(own_part), totals - np.floor(rest))
        goals = totals * (share := share / left)
        goals = np.where(low <= high, goals.clip(low, high), goals)
        # What a class gets through rarer strata is first estimated, and then counted.
        brought = self._others.totals(free) * share
        for _ in range(_MOST_ROUNDS):
            wanted = ((goals - brought)[classes] - before) / counts
            chosen[groups] = wanted > 0.5
            if np.array_equal(brought, brought := self._others.totals(chosen)):
                break
        # Rounding makes the total right where it can, and the large classes do the rest.
        within = wanted.clip(0, 1)
        priority = (within + (wanted - within) * counts / totals[classes]).round(9)
        order = np.lexsort((groups, -priority))
        chosen[groups[order]] = sizes[order].cumsum() - sizes[order] / 2 < sizes.sum() * share
        return chosen


class _Balance:
    """Moves and swaps groups, to lower the squared errors of all shares."""

    def __init__(self, table: GroupCounts, shares: Array, splits: Array) -> None:
        self._table, self._splits = table, splits[:_MOVABLE]
        self._slack = np.minimum(shares * _SIZE_SLACK, table.sizes.max() / 2 / table.sizes.sum())
        self._starts = np.flatnonzero(np.diff(table.rows, prepend=-1, append=len(splits)))
        totals = np.r_[table.totals(), table.sizes.sum()]  # the last column counts the samples
        self._scales = 1 / totals.clip(1)
        self._weights = np.r_[np.ones(len(totals) - 1), _SIZE_WEIGHT * (len(totals) - 1)]
        held = [
            np.r_[table.totals(splits == n), table.sizes[splits == n].sum()]
            for n in range(len(shares))
        ]
        self._errors = (np.array(held) - np.outer(shares, totals)) * self._scales

    def improve(self, tolerance: float) -> None:
        pairs, idle = list(combinations(range(len(self._errors)), 2)), 0
        least = tolerance**2 * len(self._weights) + 1e-14
        for first, second in islice(cycle(pairs), _MOST_TRIES):
            idle = 0 if self._swap(first, second, least) else idle + 1
            if idle == len(pairs):
                break

    def _swap(self, first: int, second: int, least_gain: float) -> bool:
        """Make the best exchange between two splits. Row and column 0 stand for no group."""
        gap = self._errors[first] - self._errors[second]
        ours, theirs = self._candidates(first, gap), self._candidates(second, -gap)
        columns, vectors = self._vectors(np.r_[ours, theirs])
        given, taken = (
            np.vstack([np.zeros(len(columns)), part]) for part in np.split(vectors, [len(ours)])
        )
        weights, gap = self._weights[columns], gap[columns]
        gains = (
            ((given * (gap - given)) @ weights)[:, None]
            - (taken * (gap + taken)) @ weights
            + 2 * (given * weights) @ taken.T
        )
        moved, errors = given[:, -1:] - taken[:, -1], self._errors[[first, second], -1]
        limit = max(*abs(errors), self._slack[[first, second]].min()) + 1e-12
        gains[np.maximum(abs(errors[0] - moved), abs(errors[1] + moved)) > limit] = 0
        gains[1:, 0] *= len(ours) > 1  # no split is emptied
        gains[0, 1:] *= len(theirs) > 1
        if gains.max() <= least_gain:
            return False
        # The first of equals, whatever the rounding of this machine's matrix product.
        row, column = np.argwhere(gains >= gains.max() * (1 - 1e-4))[0]
        self._splits[ours[row - 1 : row]], self._splits[theirs[column - 1 : column]] = second, first
        self._errors[first, columns] -= given[row] - taken[column]
        self._errors[second, columns] += given[row] - taken[column]
        return True

    def _candidates(self, split: int, gap: Array) -> Array:
        """A split's first groups, and those that it would best give away."""
        members, end = np.flatnonzero(self._splits == split), self._starts[len(self._splits)]
        rows, columns, counts = (column[:end] for column in self._table[1:])
        shares = counts * self._scales[columns]
        gains = np.bincount(rows, shares * (gap[columns] - shares))[members]
        best = np.argsort(-gains, kind="stable")[:_CANDIDATES]
        return np.union1d(members[:_CANDIDATES], members[best])

    def _vectors(self, groups: Array) -> tuple[Array, Array]:
        """The columns that some groups have, and each group's share of each."""
        table, lengths = self._table, np.diff(self._starts)[groups]
        cells = ranges(self._starts[groups], lengths)
        columns, places = np.unique(table.columns[cells], return_inverse=True)
        columns = np.r_[columns, len(self._scales) - 1]
        vectors = np.zeros((len(groups), len(columns)))
        vectors[np.arange(len(groups)).repeat(lengths), places] = table.counts[cells]
        vectors[:, -1] = table.sizes[groups]
        return columns, vectors * self._scales[columns]
