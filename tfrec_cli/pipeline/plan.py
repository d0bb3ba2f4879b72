"""Which records go into which shard, and how shards are cut into tasks."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

from tfrec_cli.core.diagnostics import Problem, Report

PIECE_BYTES = 1 << 20
_TASK_BYTES = 256 << 20
_TASK_RECORDS = 50_000
_PART_MARGIN = 1.4  # as the sizes of records are guesses
Made = bytes | list[bytes] | None  # a framed record, or several, or None for one that is skipped


class Work(Protocol):
    """A run of one split's records, in a form that can be sent to a worker."""

    def identity(self) -> Iterable[bytes]:
        """All that the records' bytes depend on."""

    def records(self, report: Report) -> Iterator[Made]:
        """What each position gives. It may add the hashes of their sources to the report."""


class Feed(Protocol):
    """One split's records in their final order."""

    split: str
    record_bytes: int  # how much a worker reads or writes for one record, on average
    written_bytes: int  # how much it writes for one

    def __len__(self) -> int: ...

    def work(self, start: int, stop: int) -> Work: ...

    def blame(self, position: int, cause: str) -> Problem: ...


class RunningBytes(Protocol):
    """For each position, the bytes of all records up to and including it."""

    def __len__(self) -> int: ...

    def __getitem__(self, position: int, /) -> float: ...


class ShardPlan(NamedTuple):
    """The positions of a feed that go into one shard."""

    feed: Feed
    start: int
    stop: int

    @property
    def step(self) -> int:
        """Records in a compressed piece. Tasks are cut between pieces, which leaves no trace."""
        return max(PIECE_BYTES // max(self.feed.record_bytes, 1), 1)


def plan_shards(
    feed: Feed, shards: int, running_bytes: RunningBytes | None = None
) -> list[ShardPlan]:
    """Cut a split into shards of equal bytes, or without `running_bytes`, of equal counts."""
    shards = min(shards, len(feed))
    if running_bytes is None:
        cuts = [len(feed) * number // shards for number in range(shards + 1)] if shards else []
    else:
        goals = (running_bytes[len(feed) - 1] * number / shards for number in range(1, shards))
        cuts = sorted({0, len(feed), *(bisect_left(running_bytes, goal) + 1 for goal in goals)})
    return [ShardPlan(feed, start, stop) for start, stop in pairwise(cuts)]


class ShardRange(NamedTuple):
    """The positions of one shard that one task writes."""

    shard: int
    start: int
    stop: int


def cut_tasks(
    shards: Sequence[ShardPlan], gaps: Sequence[ShardRange], workers: int, smallest_part: int = 0
) -> Iterator[ShardRange]:
    """Whole shards while there are enough to go round, so that most data is written once.

    Towards the end the tasks shrink, and all workers finish together. No part is planned to be
    under `smallest_part`, unless that would take a task too long.
    """
    remaining = sum(gap.stop - gap.start for gap in gaps)
    for shard, start, stop in gaps:
        plan = shards[shard]
        largest = min(_TASK_BYTES // max(plan.feed.record_bytes, 1), _TASK_RECORDS)
        least = _PART_MARGIN * smallest_part / max(plan.feed.written_bytes, 1)
        least = least if least <= largest / 4 else 0
        while start < stop:
            size = stop - start
            if size > largest or size > remaining / workers * 1.05:
                fair = min(remaining / (2 * workers) if workers > 1 else largest, largest)
                size = min(math.ceil(max(fair, least, 1) / plan.step) * plan.step, size)
                if stop - start - size < least:
                    size = stop - start
            yield ShardRange(shard, start, start + size)
            start, remaining = start + size, remaining - size
