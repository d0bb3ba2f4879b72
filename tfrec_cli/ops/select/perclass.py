"""`--per-class N`: at most N samples of each class, in each split that is not held out."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, compress

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.core.values import is_held_out
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.editing.recordclasses import (
    all_classes,
    class_keys,
)
from tfrec_cli.features.label import UNLABELLED
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.select.options import Selection
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.shuffle import rng_for
from tfrec_cli.records.block import Lookup, record_blocks
from tfrec_cli.records.example import Example

Classes = frozenset[Hashable]


def capped_splits(splits: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(splits))
    if names and all(map(is_held_out, names)):
        raise UsageError(f"--per-class would have no effect: it leaves {some_of(names)} alone")
    return [name for name in names if not is_held_out(name)]


def capped(
    samples: Iterable[Classes], split: str, selection: Selection, listener: Listener
) -> bytearray:
    """A flag for each sample. One with several classes needs room in all, so rare ones go first."""
    shared: dict[Classes, Classes] = {}
    classes = [shared.setdefault(one, one) for one in samples]
    totals = Counter(chain.from_iterable(classes))
    if classes and not totals:
        raise UsageError(f"--per-class: no record of {split} has a label or an object's class")
    if classless := classes.count(frozenset()):
        listener.note(
            f"--per-class keeps the {plural(classless, 'record')} of {split} without a class"
        )
    rarity = {own: min(map(totals.__getitem__, own), default=0) for own in shared}
    order = list(range(len(classes)))
    rng_for(selection.seed, "per class", split).shuffle(order)
    order.sort(key=lambda number: rarity[classes[number]])
    flags, taken = bytearray(len(classes)), Counter[Hashable]()
    for number in order:
        if all(taken[one] < selection.per_class for one in classes[number]):
            flags[number] = True
            taken.update(classes[number])
    return flags


def capped_files(
    files: Sequence[OffsetIndex],
    spec: RecordSpec,
    selection: Selection,
    executor: Executor,
    listener: Listener,
) -> list[OffsetIndex]:
    """`files` have the records that are kept so far, under their final splits."""
    files, read = list(files), partial(_classes_in, spec)
    for split in capped_splits(one.shard.split for one in files if one.records):
        places = [n for n, one in enumerate(files) if one.shard.split == split and one.records]
        own = [files[place] for place in places]
        listener.begin("counting classes", sum(one.records for one in own), "records")
        found = run_all(executor, read, own, lambda one: one.shard.name, listener.advance)
        flags = iter(capped(chain.from_iterable(found), split, selection, listener))
        for place, file in zip(places, own, strict=True):
            files[place] = file._replace(kept=array("q", compress(file.kept or (), flags)))
    return files


def _classes_in(spec: RecordSpec, file: OffsetIndex, tick: Tick) -> list[Classes]:
    span, lookup = file.span(0, file.records), Lookup(class_keys(spec), partial(_classes, spec))
    found = chain.from_iterable(map(lookup.over, record_blocks(span.blocks())))
    kept = list(compress(found, span.flags or ()))
    tick(file.records)
    return kept


def _classes(spec: RecordSpec, example: Example) -> Classes:
    return frozenset(all_classes(spec, example)).difference(UNLABELLED)
