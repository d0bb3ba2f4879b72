"""The order of samples: seeded, and the same on every run."""

from array import array
from random import Random


def rng_for(seed: int, *purpose: object) -> Random:
    return Random(ascii((seed, *purpose)))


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
