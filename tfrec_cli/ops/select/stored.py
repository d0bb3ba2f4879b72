"""Choosing among the records of a dataset, for `shard`, `extract` and `count`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise, repeat

from tfrec_cli.core.diagnostics import RANKED_CODES, Listener, Problem
from tfrec_cli.core.errors import SampleError
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, find_dataset
from tfrec_cli.dataset.recordkeys import Numbering
from tfrec_cli.dataset.spans import OffsetIndex, Span
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.select.conditions import Grouping
from tfrec_cli.ops.select.options import GROUP_LEAK, LEAK, Selection
from tfrec_cli.ops.select.perclass import capped_files
from tfrec_cli.ops.select.screen import PartBlock, Rules, Screen
from tfrec_cli.ops.select.where import GroupReader, Place, key_for, leak_groups, needs_meaning
from tfrec_cli.ops.split.options import Splitting
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.plan import PIECE_BYTES
from tfrec_cli.pipeline.scan import index_shards
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.reader import joined

_PART_BYTES = 32 << 20
_DAMAGED = "payload-crc"
_ACROSS_SPLITS = {LEAK, GROUP_LEAK, "unseen-class", *RANKED_CODES}


@dataclass(frozen=True)
class SpanPart:
    """Some records of one shard."""

    span: Span
    is_wanted: bool
    takes_damage: bool

    @property
    def split(self) -> str:
        return self.span.shard.split

    def __len__(self) -> int:
        return self.span.records

    def blocks(self) -> Iterator[PartBlock]:
        for block in joined(self.span.blocks()):
            errors = {}
            for damage in block.bad_payloads():
                if not self.takes_damage:
                    raise damage.at(self.span.shard.name)
                errors[damage.record - block.start.record] = SampleError(damage.cause, damage.code)
            yield RecordBlock.of(block).without(list(errors)), errors

    def places(self) -> Iterator[Place]:
        return zip(repeat(self.span.shard.name), count(self.span.start))

    def place(self, position: int) -> str:
        return f"record {self.span.start + position} of {self.span.shard.name}"

    def dropped(self, position: int, name: str, code: str, message: str) -> Problem:
        return Problem.of_record(
            "dropped", code, self.span.shard.name, self.span.start + position, name, message
        )


def spec_for_keys(
    dataset: ShardSet, names: Iterable[str], overrides: Overrides, *, opens_images: bool = False
) -> RecordSpec:
    """`label` stands for a key, and a class's name for an id, only once a record has shown them."""
    aliases = list(filter(needs_meaning, names))

    def has_all(spec: RecordSpec) -> bool:
        return all(key_for(name, spec, spec.specs) in spec.specs for name in aliases)

    return resolve_dataset(dataset, overrides, opens_images=opens_images, until=has_all)


def rules_for(
    dataset: ShardSet,
    selection: Selection,
    overrides: Overrides,
    listener: Listener,
    splitting: Splitting | None = None,
) -> Rules:
    names = [key for one in selection.conditions for key in one.keys]
    names += (word for one in selection.conditions if one.operator != "in" for word in one.wanted)
    names += ["label"] * bool(selection.per_class)
    names += (one.key for one in (splitting.groupings if splitting else ()))
    opens_images = bool(selection.codes or (splitting and splitting.keeps_groups))
    spec = spec_for_keys(dataset, names, overrides, opens_images=opens_images)
    for guess in filter(None, spec.guesses if selection.codes else ()):
        listener.note_once(guess)
    check = ContentCheck.of(dataset, spec, overrides.max_pixels)
    return Rules(selection, check, set(spec.specs), splitting)


def group_readers(
    dataset: ShardSet, groupings: Sequence[Grouping], overrides: Overrides
) -> list[GroupReader]:
    """For `verify --group-by`."""
    keys = [grouping.key for grouping in groupings]
    spec = spec_for_keys(dataset, keys, Overrides(label_key=overrides.label_key))
    return leak_groups(groupings, spec, spec.specs, {shard.split for shard in dataset.shards})


def choose(
    rules: Rules,
    dataset: ShardSet,
    options: DatasetOptions,
    files: Sequence[OffsetIndex],
    executor: Executor,
    listener: Listener,
    divided: str | None = None,
) -> tuple[Screen, list[OffsetIndex]]:
    """Test the files' records. Return the screen, and the files with only those that are kept."""
    beside, codes = [], rules.selection.codes
    if options.split and _ACROSS_SPLITS.intersection(codes):  # these need the other splits too
        names = {shard.name for shard in dataset.shards}
        whole = find_dataset(replace(options, split=None)).shards
        others = [shard for shard in whole if shard.name not in names]
        beside = index_shards(others, executor, listener, PIECE_BYTES)
    if not getattr(options, "salvage", False):
        counts = ((file.shard, file.records) for file in (*files, *beside))
        rules = rules._replace(numbering=Numbering(counts))
    parts = [
        span_parts(file, executor, is_wanted=number < len(files), takes_damage=_DAMAGED in codes)
        for number, file in enumerate((*files, *beside))
    ]
    screen = Screen(rules, [part for some in parts for part in some], executor, listener, divided)
    screen.sample()
    flags = iter(screen.flags)
    chosen = [
        file.only(b"".join(islice(flags, len(some))))
        for file, some in zip(files, parts, strict=False)
    ]
    if _DAMAGED in codes and any(file.difference for file in files):
        # A damaged record that is dropped explains why its file has another checksum.
        damaged = {row.path for row in screen.problems() if row.code == _DAMAGED}
        chosen = [
            _without_checksum_difference(file) if file.shard.name in damaged else file
            for file in chosen
        ]
    return screen, chosen


def _without_checksum_difference(file: OffsetIndex) -> OffsetIndex:
    return file._replace(difference=file.shard.difference(file.records_at[-1]))


def index_and_choose(
    dataset: ShardSet,
    options: DatasetOptions,
    selection: Selection,
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> tuple[Screen, list[OffsetIndex]]:
    """`choose` for a command that writes no manifest, and so only warns of a wrong one."""
    rules = rules_for(dataset, selection, overrides, listener)
    files = index_shards(dataset.shards, executor, listener, PIECE_BYTES)
    screen, chosen = choose(rules, dataset, options, files, executor, listener)
    note_differences(chosen, listener)
    if selection.per_class:
        chosen = capped_files(chosen, rules.spec, selection, executor, listener)
    return screen, chosen


def note_differences(files: Sequence[OffsetIndex], listener: Listener) -> None:
    for file in files:
        if file.difference:
            listener.note(str(file.difference))


def span_parts(
    file: OffsetIndex, executor: Executor, *, is_wanted: bool = True, takes_damage: bool = False
) -> list[SpanPart]:
    """A compressed file cannot be entered in the middle."""
    fair = min(_PART_BYTES, max(file.size // executor.workers, PIECE_BYTES))
    parts = min(-(-file.size // fair) if file.compression == "none" else 1, file.records)
    cuts = (file.records * number // max(parts, 1) for number in range(parts + 1))
    return [SpanPart(file.span(*cut), is_wanted, takes_damage) for cut in pairwise(cuts)]
