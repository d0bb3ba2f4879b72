"""The records that stand out from the rest of their dataset, the worst first."""

from collections.abc import Callable
from typing import NamedTuple

from tfrec_cli.core.sample import Array


class Suspicion(NamedTuple):
    """What a finding says about one of them."""

    message: str
    object_index: int | None = None  # the number of its box, if it is about one
    given: str | None = None  # a class's name
    suggested: str | None = None


class Suspects(NamedTuple):
    """Those of one code."""

    code: str
    records: Array
    scores: Array  # from 0 to 1, falling
    describe: Callable[[int], Suspicion]  # by a place in those; there can be very many
