"""The splitter: it finds the groups of relatives, and gives each group to a split."""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.ops.split.options import Splitting
from tfrec_cli.ops.split.stratify import GroupCounts, ranges, stratify
from tfrec_cli.ops.split.traits import Traits
from tfrec_cli.pipeline.shuffle import rng_for

# Without `--group-by`, a split that stays as it is counts for more than this much of a share.
_TOLERANCE = 0.005
_NOTED_ERROR = 0.05


class Earlier(NamedTuple):
    """What the splitter must know of a dataset that grows."""

    records: Mapping[str, int]  # by split
    relatives: Mapping[str, Array]  # for each split, which of the new samples have one there


def deal(
    splitting: Splitting,
    lots: Sequence["array[float]"],
    read_traits: Callable[[], Traits],
    listener: Listener,
    earlier: Earlier | None = None,
) -> dict[str, bytes]:
    """For each split that gets samples, a flag for every sample.

    `lots` has the samples' hashes under each grouping. If they are added to a dataset, a
    split may get none.
    """
    names = sorted(splitting.shares)  # so that the order in which they are given does not matter
    shares = [splitting.shares[name] for name in names]
    if splitting.by_hash:
        splits = np.searchsorted(list(accumulate(shares[:-1])), lots[0], side="right")
    else:
        traits = read_traits()
        groups = _groups(traits.identities, [np.array(one).view("u8") for one in lots], splitting)
        table = _counts(groups, traits)
        if earlier:
            counts = np.array([earlier.records.get(name, 0) for name in names])
            shares = _next_shares(np.array(shares), counts, len(groups))
        else:
            _refuse_too_few(table.sizes, splitting)
        of_groups = stratify(table, shares, 0 if lots else _TOLERANCE, fills=not earlier)
        for name, flags in earlier.relatives.items() if earlier else ():
            of_groups[groups[flags]] = names.index(name)
        splits = of_groups[groups]
        error = abs(np.bincount(splits, minlength=len(shares)) / len(splits) - shares).max()
        if error > max(_NOTED_ERROR, 1 / len(splits)) and not earlier:
            listener.note(
                "the shares are as near as whole groups allow: the largest has "
                f"{table.sizes.max():,} of {len(splits):,} samples"
            )
    dealt = {name: (splits == names.index(name)).tobytes() for name in splitting.shares}
    if (empty := [name for name, flags in dealt.items() if 1 not in flags]) and not earlier:
        listener.note(f"no samples are left for {some_of(empty)}")
    return {name: flags for name, flags in dealt.items() if name not in empty}


def _next_shares(shares: Array, counts: Array, added: int) -> list[float]:
    """A split that is behind may catch up by one sample, so that single samples fill it too."""
    goals = (shares * added + (shares * counts.sum() - counts).clip(-1, 1)).clip(_TOLERANCE)
    return list(goals / goals.sum())


def _groups(identities: Array, lots: Sequence[Array], splitting: Splitting) -> Array:
    """The number of each sample's group, in the order of the hashes of the groups' names."""
    name, image = identities["name"], identities["image"]
    keys = lots[0] if lots else np.where(name, name, image | identities["own"])
    order = _hashed(keys, splitting.seed).argsort(kind="stable")
    leaders = _components([column[order] for column in (name, image, *lots)])
    groups = np.empty_like(order)
    groups[order] = (leaders == np.arange(len(order))).cumsum()[leaders] - 1
    return groups


def _hashed(keys: Array, seed: int) -> Array:
    """By the finaliser of SplitMix64."""
    keys = keys ^ np.uint64(rng_for(seed, "split").getrandbits(64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys


def _components(columns: Sequence[Array]) -> Array:
    """For each row, the first to which a chain of equal values leads. 0 equals nothing."""
    links = []
    for column in columns:
        _, firsts, inverse = np.unique(column, return_index=True, return_inverse=True)
        rows = np.flatnonzero((firsts[inverse] != np.arange(len(column))) & (column != 0))
        links.append((rows, firsts[inverse[rows]]))
    ends, leaders = np.hstack(links), np.arange(len(columns[0]))
    while (ends := ends[:, ends[0] != ends[1]]).size:
        np.minimum.at(leaders, ends.max(0), ends.min(0))
        while not np.array_equal(leaders, leaders := leaders[leaders]):
            pass
        ends = leaders[ends]
    return leaders


def _counts(groups: Array, traits: Traits) -> GroupCounts:
    """The samples without a class form one of their own."""
    numbers: dict[Hashable, int] = {}

    def cells(classes: Iterable[Hashable]) -> list[tuple[int, int]]:
        return [(numbers.setdefault(one, len(numbers)), n) for one, n in Counter(classes).items()]

    rows = [cells(one or [None]) for one in traits.classes]
    lengths, flat = np.array(list(map(len, rows))), np.array([c for row in rows for c in row])
    columns, counts = flat[
        ranges((lengths.cumsum() - lengths)[traits.codes], lengths[traits.codes])
    ].T
    places, inverse = np.unique(
        groups.repeat(lengths[traits.codes]) * len(numbers) + columns, return_inverse=True
    )
    columns = np.unique(places % len(numbers), return_inverse=True)[1]
    totals = np.bincount(inverse, counts)
    return GroupCounts(np.bincount(groups), places // len(numbers), columns, totals)


def _refuse_too_few(sizes: Array, splitting: Splitting) -> None:
    if len(sizes) >= len(splitting.shares):
        return
    lack = f"{plural(int(sizes.sum()), 'sample')} cannot fill {some_of(splitting.shares)}"
    if sizes.max() > 1:
        shared = "a value of --group-by, " * bool(splitting.groupings)
        lack += (
            f": those that share {shared}a file name or an image stay together, which leaves "
            f"{plural(len(sizes), 'group')}; --split-by KEY goes by one feature alone"
        )
    raise TfrecError(lack)
