"""Which samples go into which split and shard, and in what order.

Shards are cut before any record exists, by file sizes or by a few records made as a trial.
"""

from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.sample import LABEL, Label
from tfrec_cli.core.text import human_size, some_of, suggestion
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.features.kind import ALL_SOURCES
from tfrec_cli.features.label import as_tuple
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.executors.base import Executor, WorkerDeath
from tfrec_cli.pipeline.executors.running import try_all
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.parts import try_work
from tfrec_cli.pipeline.plan import ShardPlan, plan_shards
from tfrec_cli.pipeline.shuffle import arrange, rng_for
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap
from tfrec_cli.sources.samples import labels_in

Members = tuple[str, "array[int]"]  # a split of the source, and the numbers of some of its samples
_MOST_SUGGESTIONS = 50  # each looks through all classes
_TRIED_AT_LEAST, _TRIED_AT_MOST = 4, 32
_GROWTH_WORTH_A_NOTE = 2
_SIZE_FIXING_STEPS = ("resize", "crop-or-pad", "random-crop")


@dataclass
class Choice:
    """The samples that are to be written, by their numbers in each split of the sources."""

    members: dict[str, "array[int]"]
    divided: str | None = None  # the split that is dealt out
    lots: list["array[float]"] = field(default_factory=list)  # its hashes, for each grouping
    dropped: list[Iterable[Problem]] = field(default_factory=list)
    left_out: list[Section] = field(default_factory=list)  # by `--where` and `--drop`

    def keep(self, split: str, flags: bytes | bytearray) -> None:
        self.members[split] = array("q", compress(self.members[split], flags))
        if split == self.divided:
            self.lots = [array("d", compress(lots, flags)) for lots in self.lots]


def choose_by_class(catalog: Catalog, class_map: ClassMap, listener: Listener) -> Choice:
    """Leave out the samples of classes that are not kept, and list those of unknown ones."""
    choice = Choice(
        {name: array("q", range(len(one.label_codes))) for name, one in catalog.splits.items()}
    )
    faults = {
        source: _unknown_label_messages(names, class_map)
        for source, names in class_map.unknown.items()
    }
    if not (any(faults.values()) or any(None in one.values() for one in class_map.labels.values())):
        return choice
    for split, (samples, _) in catalog.splits.items():
        flags = bytearray()
        for index, sample in enumerate(samples):
            classes, own = class_map.of_source(sample.source), faults.get(sample.source)
            unknown = [one for one in labels_in(sample, catalog.fields) if one not in classes]
            labels = as_tuple(sample.fields.get(LABEL))
            flags.append(not unknown and (not labels or any(map(classes.get, labels))))
            if unknown:
                fault = (own or faults[ALL_SOURCES])[unknown[0]]
                catalog.problems.append(samples.problem(index, "unknown-label", fault))
            elif not flags[-1]:
                listener.omit("unselected records")
        choice.keep(split, flags)
    return choice


def _unknown_label_messages(names: Mapping[Label, str], class_map: ClassMap) -> dict[Label, str]:
    faults = {}
    for number, (label, name) in enumerate(names.items()):
        near = suggestion(name, class_map.classes) if number < _MOST_SUGGESTIONS else ""
        near = near or f" ({some_of(class_map.classes)})"
        faults[label] = f'the label "{name}" is not in --classes{near}'
    return faults


def capped_members(
    placed: Mapping[str, Members],
    options: ParsedOptions,
    catalog: Catalog,
    class_map: ClassMap,
    listener: Listener,
) -> dict[str, Members]:
    """`--per-class`, by the classes as they will be stored."""
    from tfrec_cli.ops.select.perclass import capped, capped_splits

    kept = dict(placed)
    for split in capped_splits(placed):
        origin, members = placed[split]
        classes = (
            frozenset(map(class_map.of_source(one.source).get, labels_in(one, catalog.fields)))
            for one in catalog.splits[origin].samples.take(members)
        )
        flags = capped((one - {None} for one in classes), split, options.selection, listener)
        kept[split] = origin, array("q", compress(members, flags))
        listener.omit("unselected records", flags.count(0))
    return kept


def make_feeds(
    options: ParsedOptions,
    catalog: Catalog,
    encoder: Encoder,
    placed: Mapping[str, Members],
    listener: Listener,
) -> list[SampleFeed]:
    feeds, is_shuffled = [], _shuffles(options, catalog)
    for split, (origin, members) in placed.items():
        samples = catalog.splits[origin].samples
        recipe, copies = encoder.settings.recipe, options.copies
        if values.is_held_out(split) and any(step.is_random for step in recipe.steps):
            listener.note(f"random transforms and --copies leave {split} alone")
            recipe, copies = recipe.for_held_out_data(), 1
        rng = rng_for(options.seed, split) if is_shuffled else None
        entries = arrange(members, rng, options.limit, copies)
        listener.omit("unselected records", len(members) - len(entries) // copies)
        last_id = max(catalog.source_ids[origin], default=0)
        count = len(samples.sizes)
        settings = encoder.settings._replace(
            recipe=recipe,
            last_given_id=last_id,
            ids_per_copy=count if recipe.tiling else 10 ** len(str(last_id + count)),
            ids_per_tile=count * copies,
        )
        own = encoder._replace(settings=settings, copies=copies)
        feeds.append(SampleFeed(split, samples, entries, own))
    return feeds


def _shuffles(options: ParsedOptions, catalog: Catalog) -> bool:
    """Records keep their order, unless they are merged, copied, cut short or given a seed."""
    if options.shuffle is not None:
        return options.shuffle
    are_stored = catalog.has_only_records
    are_merged = any(len(sources) > 1 for sources in catalog.sources_of.values())
    return not are_stored or are_merged or options.copies > 1 or bool(options.limit or options.seed)


def split_members(choice: Choice, dealt: Mapping[str, bytes]) -> dict[str, Members]:
    """By the split that they go into. `dealt` has each new split's flags for the divided one."""
    found: dict[str, Members] = {}
    for split, members in choice.members.items():
        if split != choice.divided:
            found[split] = split, members
            continue
        for name, flags in dealt.items():
            found[name] = split, array("q", compress(members, flags))
    usual = {name: rank for rank, name in enumerate(values.USUAL_SPLITS)}
    ordered = sorted(found, key=lambda split: usual.get(split, len(usual)))
    return {split: found[split] for split in ordered if found[split][1]}


class _SizeModel(NamedTuple):
    """A record's size: some fixed bytes, plus a multiple of the size of its source."""

    fixed: float
    growth: float


_COPIED = _SizeModel(200, 1)


def plan_all_shards(
    feeds: list[SampleFeed],
    output: Output,
    executor: Executor,
    listener: Listener,
    *,
    dry_run: bool,
) -> tuple[list[ShardPlan], int]:
    """The shards, and about how many bytes they will hold before compression."""
    shards, total, source_total = [], 0, 0
    for feed in feeds:
        source = sum(feed.source_sizes())
        fixed, growth = _fit_model(feed, executor, dry_run)
        size = round(fixed * len(feed) + growth * source)
        feed.record_bytes = max(size, source) // len(feed)
        feed.written_bytes = size // len(feed)
        count, running_bytes = output.sharding.shard_count(size), None
        if growth and count > 1 and not output.sharding.shards:
            running_bytes = array("d", accumulate(fixed + growth * s for s in feed.source_sizes()))
        shards += plan_shards(feed, count, running_bytes)
        total, source_total = total + size, source_total + source

    times = total / max(source_total, 1)
    is_raw = any(
        one.encoder.settings.recipe.encoding == "raw" and one.has_files for one in feeds[:1]
    )
    if is_raw and times > _GROWTH_WORTH_A_NOTE:
        listener.note(
            f"raw pixels will take about {human_size(total)}, {times:.0f} times the "
            f"{human_size(source_total)} of the source; --resize or --encoding keep takes less"
        )
    return shards, total


def _fit_model(feed: SampleFeed, executor: Executor, counts_tiles: bool) -> _SizeModel:
    recipe = feed.encoder.settings.recipe
    if feed.encoder.edits is not None and not feed.encoder.edits.recipe:
        return _SizeModel(0, 1)
    if feed.has_files and recipe.encoding == "keep":
        if not recipe.steps:
            return _COPIED
        if recipe.tiling and not (recipe.steps[1:] or counts_tiles):  # a trial would take long
            return _COPIED._replace(growth=recipe.tiling.growth)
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
    counts = (outcome[0] for outcome in outcomes if not isinstance(outcome, WorkerDeath))
    feed.records_each = sum(counts) / len(made)
    is_fixed = any(step.name in _SIZE_FIXING_STEPS for step in recipe.steps) and not recipe.tiling
    if is_fixed or not feed.has_files:
        return _SizeModel(sum(made.values()) / len(made), 0)
    sources = sum(feed.samples.sizes[feed.entries[p] // feed.encoder.copies] for p in made)
    return _SizeModel(0, sum(made.values()) / sources)
