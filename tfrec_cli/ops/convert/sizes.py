"""Cutting splits into shards before any record exists, from file sizes or a fixed sample."""

from array import array
from itertools import accumulate
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.text import human_size
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.executors import try_all
from tfrec_cli.pipeline.executors.base import Executor, WorkerDeath
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.parts import try_work
from tfrec_cli.pipeline.plan import ShardPlan, plan_shards

_TRIED_AT_LEAST, _TRIED_AT_MOST = 4, 32
_GROWTH_WORTH_A_NOTE = 2
_SIZE_FIXING_STEPS = ("resize", "crop-or-pad", "random-crop")


class _Model(NamedTuple):
    """A record's size: some fixed bytes, plus a multiple of the size of its source."""

    fixed: float
    growth: float


_COPIED = _Model(200, 1)


def plan_all_shards(
    feeds: list[SampleFeed], output: Output, executor: Executor, listener: Listener
) -> tuple[list[ShardPlan], int]:
    """The shards, and about how many bytes they will hold before compression."""
    shards, total, source_total = [], 0, 0
    for feed in feeds:
        source = sum(feed.source_sizes())
        fixed, growth = _fit_model(feed, executor)
        size = round(fixed * len(feed) + growth * source)
        feed.record_bytes = max(size, source) // len(feed)
        count, running_bytes = output.shard_count(size), None
        if growth and count > 1 and not output.shards:
            running_bytes = array("d", accumulate(fixed + growth * s for s in feed.source_sizes()))
        shards += plan_shards(feed, count, running_bytes)
        total, source_total = total + size, source_total + source

    times = total / max(source_total, 1)
    if (
        feeds[0].encoder.settings.recipe.encoding == "raw"
        and feeds[0].has_files
        and times > _GROWTH_WORTH_A_NOTE
    ):
        listener.note(
            f"raw pixels will take about {human_size(total)}, {times:.0f} times the "
            f"{human_size(source_total)} of the source; --resize or --encoding keep takes less"
        )
    return shards, total


def _fit_model(feed: SampleFeed, executor: Executor) -> _Model:
    recipe = feed.encoder.settings.recipe
    if feed.has_files and recipe.encoding == "keep" and not recipe.steps:
        return _COPIED
    count = min(max(len(feed) // 100, _TRIED_AT_LEAST), _TRIED_AT_MOST, len(feed))
    positions = [len(feed) * number // count for number in range(count)]
    outcomes = try_all(executor, try_work, [feed.work(p, p + 1) for p in positions])
    made = {
        position: outcome[1]
        for position, outcome in zip(positions, outcomes, strict=True)
        if not isinstance(outcome, WorkerDeath) and outcome[0]
    }
    if not made:
        return _COPIED
    if not feed.has_files or any(step.name in _SIZE_FIXING_STEPS for step in recipe.steps):
        return _Model(sum(made.values()) / len(made), 0)
    sources = sum(feed.samples.sizes[feed.entries[p] // feed.encoder.copies] for p in made)
    return _Model(0, sum(made.values()) / sources)
