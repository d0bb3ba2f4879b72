"""The order of samples, and `--sample`: seeded, and the same on every run."""

from array import array
from collections.abc import Iterator, Sequence
from random import Random


def rng_for(seed: int, *purpose: object) -> Random:
    return Random(ascii((seed, *purpose)))


def left_out(label_codes: Sequence[int], share: float, rng: Random) -> Iterator[int]:
    """The samples that are not in a stratified share. Each class's rounding goes to the next."""
    order = array("q", range(len(label_codes)))
    rng.shuffle(order)
    by_class: dict[int, array[int]] = {}
    for index in order:
        by_class.setdefault(label_codes[index], array("q")).append(index)
    total = kept = 0
    for _, members in sorted(by_class.items()):
        total += len(members)
        quota, rest = (int(len(members) * part + 1e-9) for part in (share, 1 - share))
        others = total - kept - len(members) + rest
        is_behind = kept + quota - total * share <= others - total * (1 - share)
        quota += is_behind and quota + rest < len(members)
        kept += quota
        yield from members[quota:]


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
