"""Which samples go into which split and shard, and in what order.

Shards are cut before any record exists, by file sizes or by a few records made as a trial.
"""

from array import array
from itertools import accumulate
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.text import human_size, some_of, suggestion
from tfrec_cli.ops.convert.design import RecordDesign
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.work import Encoder, SampleFeed
from tfrec_cli.pipeline.executors import try_all
from tfrec_cli.pipeline.executors.base import Executor, WorkerDeath
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.parts import try_work
from tfrec_cli.pipeline.plan import ShardPlan, plan_shards
from tfrec_cli.pipeline.shuffle import arrange, divide, rng_for
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap

_Members = tuple[str, "array[int]"]  # a split of the source, and the numbers of some of its samples
_MOST_SUGGESTIONS = 50  # each looks through all classes
_TRIED_AT_LEAST, _TRIED_AT_MOST = 4, 32
_GROWTH_WORTH_A_NOTE = 2
_SIZE_FIXING_STEPS = ("resize", "crop-or-pad", "random-crop")


def make_feeds(
    options: ParsedOptions, catalog: Catalog, design: RecordDesign, listener: Listener
) -> list[SampleFeed]:
    _reject_unknown_labels(catalog, design.class_map)
    feeds = []
    for split, (origin, members) in _split_members(
        catalog, options.output, options.seed, listener
    ).items():
        samples = catalog.splits[origin].samples
        recipe, copies = design.settings.recipe, options.copies
        if values.is_held_out(split) and any(step.is_random for step in recipe.steps):
            listener.note(f"random transforms and --copies leave {split} alone")
            recipe, copies = recipe.for_held_out_data(), 1
        rng = rng_for(options.seed, split) if options.shuffle else None
        entries = arrange(members, rng, options.limit, copies)
        last_id = max(catalog.source_ids[origin], default=0)
        settings = design.settings._replace(
            recipe=recipe,
            last_given_id=last_id,
            ids_per_copy=10 ** len(str(last_id + len(samples.sizes))),
        )
        encoder = Encoder(
            design.kinds,
            design.layout,
            settings,
            options.seed,
            copies,
            options.max_record_size,
        )
        feeds.append(SampleFeed(split, samples, entries, encoder))
    return feeds


def _reject_unknown_labels(catalog: Catalog, class_map: ClassMap) -> None:
    faults = {}
    unknown = (label for label in catalog.labels.codes if label not in class_map.labels)
    for number, label in enumerate(unknown):
        name = catalog.labels.names.get(label, str(label)) if isinstance(label, int) else label
        near = suggestion(name, class_map.classes) if number < _MOST_SUGGESTIONS else ""
        near = near or f" ({some_of(class_map.classes)})"
        faults[label] = f'the label "{name}" is not in --classes{near}'
    if faults:
        catalog.reject_labels(faults)


def _split_members(
    catalog: Catalog, output: Output, seed: int, listener: Listener
) -> dict[str, _Members]:
    divided = output.split_to_divide(catalog.splits, listener)
    found: dict[str, _Members] = {}
    for split, (_, label_codes) in catalog.splits.items():
        if split == divided:
            dealt = divide(label_codes, output.shares, seed)
            found |= {name: (split, members) for name, members in dealt.items()}
        else:
            found[split] = split, array("q", range(len(label_codes)))
    if empty := [split for split, (_, members) in found.items() if not members]:
        listener.note(f"no samples are left for {some_of(empty)}")
    usual = {name: rank for rank, name in enumerate(values.USUAL_SPLITS)}
    ordered = sorted(found, key=lambda split: usual.get(split, len(usual)))
    return {split: found[split] for split in ordered if split not in empty}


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
