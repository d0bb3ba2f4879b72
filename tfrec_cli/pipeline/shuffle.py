"""The order of samples: seeded, stratified, and the same on every run."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from random import Random


def rng_for(seed: int, *purpose: object) -> Random:
    return Random(ascii((seed, *purpose)))


def divide(
    label_codes: Sequence[int], shares: Mapping[str, float], seed: int, purpose: str = "split"
) -> dict[str, "array[int]"]:
    """Deal samples out to splits, class by class, always to the split that is furthest behind.

    Each class then has its share to within a sample or so, and the totals are exact too.
    """
    order = array("q", range(len(label_codes)))
    rng_for(seed, purpose).shuffle(order)
    by_class: dict[int, array[int]] = {}
    for index in order:
        by_class.setdefault(label_codes[index], array("q")).append(index)
    dealt = {name: array("q") for name in shares}
    total = 0
    for _, members in sorted(by_class.items()):
        total += len(members)
        quotas = {name: int(len(members) * share + 1e-9) for name, share in shares.items()}
        behind = sorted(
            shares, key=lambda name: len(dealt[name]) + quotas[name] - total * shares[name]
        )
        for name in behind[: len(members) - sum(quotas.values())]:
            quotas[name] += 1
        start = 0
        for name, quota in quotas.items():
            dealt[name] += members[start : start + quota]
            start += quota
    return {name: array("q", sorted(members)) for name, members in dealt.items()}


def arrange(
    members: "array[int]", rng: Random | None, limit: int | None, copies: int
) -> "array[int]":
    """The final order, with each entry as sample * copies + copy."""
    if rng:
        rng.shuffle(members)
    members = members[:limit]
    if copies > 1:
        members = array("q", (index * copies + copy for index in members for copy in range(copies)))
        if rng:
            rng.shuffle(members)
    return members


def deal(lots: Iterable[float], shares: Mapping[str, float]) -> dict[str, "array[int]"]:
    """Give each sample to the split in whose stretch of 0 to 1 its lot falls."""
    names = sorted(shares)  # so that the order in which they are given does not matter
    edges = list(accumulate(shares[name] for name in names[:-1]))
    dealt = {name: array("q") for name in shares}
    for index, lot in enumerate(lots):
        dealt[names[bisect_right(edges, lot)]].append(index)
    return dealt
