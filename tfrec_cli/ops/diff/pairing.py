"""Pairing the records of two datasets by their digests. One record may occur many times."""

from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.ops.diff.digests import ODD


class Digests(NamedTuple):
    """For each record of a dataset: its content, its key, and the number of its split."""

    contents: Array
    keys: Array
    splits: Array


class Pairs(NamedTuple):
    """Records by their numbers. A pair of arrays has those in the old and in the new dataset."""

    unchanged: int
    moved: tuple[Array, Array]  # and not changed
    changed: tuple[Array, Array]
    changed_and_moved: int
    removed: Array
    added: Array


def pair_up(old: Digests, new: Digests) -> Pairs:
    """Equal records are paired first, and those in the same split before the others."""
    left = [np.arange(len(side.contents), dtype=np.uint32) for side in (old, new)]

    def match(column: str, *, in_split: bool) -> tuple[Array, Array]:
        digests = []
        for side, numbers in zip((old, new), left, strict=True):
            digests.append(getattr(side, column)[numbers])
            if in_split:
                digests[-1] += side.splits[numbers].astype(np.uint64) * ODD
        places = _equal_digests(*digests)
        paired = left[0][places[0]], left[1][places[1]]
        left[:] = (np.delete(numbers, own) for numbers, own in zip(left, places, strict=True))
        return paired

    unchanged = len(match("contents", in_split=True)[0])
    moved = match("contents", in_split=False)
    changed, also_moved = match("keys", in_split=True), match("keys", in_split=False)
    both = np.concatenate((changed[0], also_moved[0])), np.concatenate((changed[1], also_moved[1]))
    return Pairs(unchanged, moved, both, len(also_moved[0]), left[0], left[1])


def _equal_digests(old: Array, new: Array) -> tuple[Array, Array]:
    """The places of equal digests, with the nth of each in `old` paired to the nth in `new`."""
    old_order, new_order = (np.argsort(one, kind="stable").astype(np.uint32) for one in (old, new))
    old.sort()
    new.sort()
    places = np.arange(len(old)) - np.searchsorted(old, old)
    places += np.searchsorted(new, old)
    is_paired = places < np.searchsorted(new, old, "right")
    old_places, new_places = old_order[is_paired], new_order[places[is_paired]]
    order = np.argsort(old_places)
    return old_places[order], new_places[order]
