"""Pairs of records whose images look the same, found without comparing all pairs.

This is locality-sensitive hashing. Each table sorts the fingerprints by which side of some random
planes they are on. In at least one table a copy lands beside its original, so only neighbours are
compared.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from tfrec_cli.core.resources import map_ahead, worker_count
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
_CHUNK, _MOST_THREADS = 1 << 11, 4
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
    numbers, prints = census.appearances("print")
    images, ranks = census.facts["image"][numbers], census.ranks[numbers]
    is_wanted = np.ones(len(numbers), bool) if wanted is None else wanted[numbers]
    order = sorted_by(among[numbers] & prints.any(1), images, ranks, ~is_wanted)
    stand_ins = np.full(len(numbers), -1)  # of exact copies, which have their own finding
    stand_ins[order] = firsts(order, images, ranks)
    distinct = np.flatnonzero(stand_ins == np.arange(len(numbers)))
    search = Search(prints, distinct, images, ranks, is_wanted)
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
        size = min(_SAMPLE, len(members))
        self._sample = self._units(self._random.choice(members, size, replace=False))
        # Where many images are alike, as a shop's trousers are, a copy must be far nearer.
        self._has_crowds = size > 2 * _CROWD
        self._scale = 1.0  # of the angles between fingerprints, against those of photos
        if self._has_crowds:
            typical = float(np.median(_nearest_distance(self._sample, self._sample)))
            self._scale = max(typical, math.sqrt(_ALWAYS_NEAR / _FARTHEST))
        self._farthest = _FARTHEST * self._scale**2
        self._distances = np.full((2, len(prints)), self._farthest, np.float32)

    def twins(self) -> Array:
        """Two rows with an index for each fingerprint, or -1."""
        if len(self._members) < 2:
            return self._twins
        shared_bits = math.log2(max(len(self._members) / _NEIGHBOURS, 2))
        tables = math.ceil(math.log(_MISSED) / math.log(1 - (1 - _FLIP) ** shared_bits))
        planes = self._random.standard_normal((_IS_EVEN.sum(), (2 + tables) * 32), np.float32)
        threads = min(worker_count(None), _MOST_THREADS)  # NumPy works outside Python's lock
        chunks = np.split(self._members, range(_CHUNK, len(self._members), _CHUNK))
        keys = np.hstack(list(map_ahead(partial(self._sides, planes), chunks, threads)))
        sketches = keys[0].astype(np.uint64) << np.uint64(32) | keys[1]
        for pairs in map_ahead(partial(self._candidates, sketches), keys[2:], threads):
            self._compare(*pairs)
        if self._has_crowds:
            self._forget_lookalikes()
        return self._twins

    def _sides(self, planes: Array, members: Array) -> Array:
        """For each 32 planes a row, with a bit for the side of each that a member is on."""
        sides = np.packbits(self._prints[members][:, _IS_EVEN].astype(np.float32) @ planes > 0, 1)
        return np.ascontiguousarray(sides).view(">u4").T.astype(np.uint32)

    def _candidates(self, sketches: Array, keys: Array) -> tuple[Array, Array, Array]:
        """The near pairs of one table, and their distances. 64 more planes rule out most."""
        order, most = np.argsort(keys), _MOST_BITS_APART * self._scale**0.75
        members, sketches, pairs = self._members[order], sketches[order], []
        for first, second in _neighbours(self._ranks[members]):
            is_close = _bits_set(sketches[first] ^ sketches[second]) <= most
            pairs.append((members[first][is_close], members[second][is_close]))
        both = np.hstack(pairs)
        chunks = np.split(both, range(_CHUNK, both.shape[1], _CHUNK), 1)
        distances = np.concatenate([self._distances_of(*chunk) for chunk in chunks])
        is_near = distances < self._farthest
        return both[0, is_near], both[1, is_near], distances[is_near]

    def _distances_of(self, first: Array, second: Array) -> Array:
        products = np.multiply(
            self._prints.take(first, 0), self._prints.take(second, 0), dtype="i2"
        )
        even, odd = (products.astype(np.float32) @ _BY_PARITY).T
        # A mirror changes the sign of the odd DCT coefficients.
        return np.asarray(1 - (even + np.abs(odd)) / (self._lengths[first] * self._lengths[second]))

    def _compare(self, first: Array, second: Array, distances: Array) -> None:
        """Keep each one's nearest twin."""
        ranks = self._ranks
        is_leak = ranks[first] != ranks[second]
        lists_first = np.where(is_leak, ranks[first] > ranks[second], first > second)
        own, twin = np.where(lists_first, first, second), np.where(lists_first, second, first)
        row = is_leak.astype(np.intp)
        is_new = (distances < self._distances[row, own]) & (self._images[own] != self._images[twin])
        nearer = np.flatnonzero(is_new & (is_leak | (self._is_wanted[own] & self._is_wanted[twin])))
        nearer = nearer[np.argsort(-distances[nearer], kind="stable")]  # the last one holds
        self._distances[row[nearer], own[nearer]] = distances[nearer]
        self._twins[row[nearer], own[nearer]] = twin[nearer]

    def _units(self, indices: Array) -> Array:
        return np.asarray(self._prints[indices] / self._lengths[indices, None])

    def _forget_lookalikes(self) -> None:
        """Each image's own crowd counts too.

        The powers are fitted to photos with planted copies, and to Fashion-MNIST.
        """
        doubtful = np.flatnonzero(((self._twins >= 0) & (self._distances > _ALWAYS_NEAR)).any(0))
        for start in range(0, len(doubtful), _CHUNK):
            own = doubtful[start : start + _CHUNK]
            crowding = _nearest_distance(self._units(own), self._sample)
            reach = self._farthest * crowding**4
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
