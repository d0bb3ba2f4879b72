"""Pairs of records whose images look the same, found without comparing all pairs.

This is locality-sensitive hashing. Each table sorts the fingerprints by which side of some random
planes they are on. In at least one table a copy lands beside its original, so only neighbours are
compared.
"""

import math
from collections.abc import Iterator

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.fingerprint import FREQUENCIES, SIZE
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.twins import RecordPairs, firsts, sorted_by

# The DCT coefficients that a mirror leaves as they are.
_IS_EVEN = np.arange(SIZE) % FREQUENCIES % 2 == 0
_BY_PARITY = np.stack([_IS_EVEN, ~_IS_EVEN], 1).astype(np.float32)
_NEIGHBOURS = 4
_FLIP, _MISSED = 0.1, 0.01  # how often a plane parts a rough copy, and the share that may be lost
_MOST_BITS_APART = 15  # of 64
_CHUNK = 1 << 11
# Distances are 1 less the cosine of two fingerprints.
_FARTHEST, _ALWAYS_NEAR = 0.1, 0.002
_USUAL_DISTANCE = 0.75  # of a photo
_SAMPLE, _CROWD = 512, 12


def near_pairs(
    census: RecordCensus, among: Array, wanted: Array | None = None
) -> Iterator[RecordPairs]:
    """The record that is listed is the later one, or that of the split with the lower priority.

    Within a split, only records that are `wanted` are compared.
    """
    ledgers = list(zip(census.ledgers, census.starts, strict=False))
    numbers = np.concatenate([np.array(one.fingerprinted, np.int64) + n for one, n in ledgers])
    prints = np.frombuffer(b"".join(one.fingerprints for one, _ in ledgers), np.int8)
    images, ranks = census.facts["image"][numbers], census.ranks[numbers]
    is_wanted = np.ones(len(numbers), bool) if wanted is None else wanted[numbers]
    order = sorted_by(among[numbers], images, ranks, ~is_wanted)
    stand_ins = np.full(len(numbers), -1)  # of exact copies, which have their own finding
    stand_ins[order] = firsts(order, images, ranks)
    distinct = np.flatnonzero(stand_ins == np.arange(len(numbers)))
    search = Search(prints.reshape(-1, SIZE), distinct, images, ranks, is_wanted)
    within, across = search.twins()
    across = np.where(stand_ins >= 0, across[stand_ins], -1)
    for code, twins in (("near-duplicate", within), ("near-leak", across)):
        yield RecordPairs(code, numbers[twins >= 0], numbers[twins[twins >= 0]])


class Search:
    """Finds the nearest twin of each of some fingerprints: in its split, and in another."""

    def __init__(
        self, prints: Array, members: Array, images: Array, ranks: Array, is_wanted: Array
    ) -> None:
        self._prints, self._members = prints, members
        self._images, self._ranks, self._is_wanted = images, ranks, is_wanted
        self._lengths = np.sqrt(np.einsum("ij,ij->i", prints, prints, dtype=np.float32))
        self._random = np.random.default_rng(0)
        self._twins = np.full((2, len(prints)), -1)
        self._distances = np.full((2, len(prints)), _FARTHEST, np.float32)

    def twins(self) -> Array:
        """Two rows with an index for each fingerprint, or -1."""
        if len(self._members) < 2:
            return self._twins
        shared_bits = math.log2(max(len(self._members) / _NEIGHBOURS, 2))
        tables = math.ceil(math.log(_MISSED) / math.log(1 - (1 - _FLIP) ** shared_bits))
        (sketches,) = self._sides(1, 64)
        for keys in self._sides(tables, 32):
            order = np.argsort(keys)
            members, sorted_sketches = self._members[order], sketches[order]
            for first, second in _neighbours(self._ranks[members]):
                apart = _bits_set(sorted_sketches[first] ^ sorted_sketches[second])
                is_close = apart <= _MOST_BITS_APART
                self._compare(members[first][is_close], members[second][is_close])
        self._forget_lookalikes()
        return self._twins

    def _sides(self, tables: int, bits: int) -> Array:
        """For each table and member, a number with a bit for each of some random planes."""
        planes = self._random.standard_normal((_IS_EVEN.sum(), tables * bits), np.float32)
        keys = np.empty((tables, len(self._members)), f"u{bits // 8}")
        for start in range(0, len(self._members), _CHUNK):
            even = self._prints[self._members[start : start + _CHUNK]][:, _IS_EVEN]
            sides = np.packbits(even.astype(np.float32) @ planes > 0, axis=1)
            keys[:, start : start + _CHUNK] = np.ascontiguousarray(sides).view(f">u{bits // 8}").T
        return keys

    def _compare(self, first: Array, second: Array) -> None:
        ranks = self._ranks
        is_leak = ranks[first] != ranks[second]
        lists_first = np.where(is_leak, ranks[first] > ranks[second], first > second)
        own, twin = np.where(lists_first, first, second), np.where(lists_first, second, first)
        row = is_leak.astype(np.intp)
        is_new = (self._twins[row, own] != twin) & (self._images[own] != self._images[twin])
        is_new &= is_leak | (self._is_wanted[own] & self._is_wanted[twin])
        row, own, twin = row[is_new], own[is_new], twin[is_new]
        for start in range(0, len(own), _CHUNK):
            part = slice(start, start + _CHUNK)
            self._keep_nearest(row[part], own[part], twin[part])

    def _keep_nearest(self, row: Array, own: Array, twin: Array) -> None:
        products = np.multiply(self._prints.take(own, 0), self._prints.take(twin, 0), dtype="i2")
        even, odd = (products.astype(np.float32) @ _BY_PARITY).T
        # A mirror changes the sign of the odd DCT coefficients.
        distances = 1 - (even + np.abs(odd)) / (self._lengths[own] * self._lengths[twin])
        nearer = np.flatnonzero(distances < self._distances[row, own])
        nearer = nearer[np.argsort(-distances[nearer], kind="stable")]  # the last one holds
        self._distances[row[nearer], own[nearer]] = distances[nearer]
        self._twins[row[nearer], own[nearer]] = twin[nearer]

    def _units(self, indices: Array) -> Array:
        return np.asarray(self._prints[indices] / self._lengths[indices, None])

    def _forget_lookalikes(self) -> None:
        """Where many images are alike, as a shop's trousers are, a copy must be far nearer.

        The powers are fitted to photos with planted copies, and to Fashion-MNIST.
        """
        size = min(_SAMPLE, len(self._members))
        if size <= 2 * _CROWD:
            return
        sample = self._units(self._random.choice(self._members, size, replace=False))
        typical = np.median(_nearest_distance(sample, sample))
        doubtful = np.flatnonzero(((self._twins >= 0) & (self._distances > _ALWAYS_NEAR)).any(0))
        for start in range(0, len(doubtful), _CHUNK):
            own = doubtful[start : start + _CHUNK]
            reach = _FARTHEST * _nearest_distance(self._units(own), sample) ** 4 * typical**2
            is_far = self._distances[:, own] > np.maximum(reach, _ALWAYS_NEAR)
            self._twins[:, own] = np.where(is_far, -1, self._twins[:, own])


def _nearest_distance(units: Array, sample: Array) -> Array:
    """Each image's distance to the nearest few of a sample, as a share of what photos have."""
    distances = np.partition(1 - units @ sample.T, _CROWD, axis=1)[:, _CROWD]
    return np.asarray(np.minimum(distances / _USUAL_DISTANCE, 1))


def _neighbours(ranks: Array) -> Iterator[tuple[Array | slice, Array | slice]]:
    """Places in a table. The nearest of another split count too, as a video's frames are many."""
    for step in range(1, _NEIGHBOURS + 1):
        yield slice(step, None), slice(None, -step)
    changes = np.flatnonzero(ranks[1:] != ranks[:-1]) + 1
    if len(changes):
        places = np.arange(len(ranks))
        run = np.searchsorted(changes, places, "right")
        for others in (np.r_[0, changes - 1][run], np.r_[changes, len(ranks) - 1][run]):
            is_far = (np.abs(others - places) > _NEIGHBOURS) & (ranks[others] < ranks)
            yield places[is_far], others[is_far]


def _bits_set(numbers: Array) -> Array:
    """NumPy has this only from version 2 on."""
    one, ones = np.uint64(1), np.uint64(0x0101010101010101)
    numbers = numbers - (numbers >> one & ones * np.uint64(0x55))
    pairs = ones * np.uint64(0x33)
    numbers = (numbers & pairs) + (numbers >> np.uint64(2) & pairs)
    numbers = (numbers + (numbers >> np.uint64(4))) & ones * np.uint64(0x0F)
    return np.asarray(numbers * ones >> np.uint64(56))
