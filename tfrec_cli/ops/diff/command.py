"""`diff`: what two datasets hold differently, whatever their order, shards and compression."""

import contextlib
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import by_count, found_keys
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.finder import DatasetOptions, open_dataset
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.ops.diff.pairing import Pairs, pair_up
from tfrec_cli.ops.diff.sides import Side
from tfrec_cli.pipeline.scan import reading_executor

_EXAMPLES = 5  # of each kind of difference
_LEAST_ROOM, _ROOM_A_RECORD = 8 << 20, 40  # bytes for the checksums of changed records' features


@dataclass(frozen=True)
class DiffOptions:
    """The options of `diff`."""

    old: values.Paths
    new: values.Paths
    _: KW_ONLY
    key: str | None = None
    split: values.Splits = None
    max_record_size: str | int = values.MAX_RECORD_SIZE
    workers: int | None = None
    executor: str = "local"


@dataclass(frozen=True, kw_only=True)
class DiffResult:
    """What `diff` found. docs/output.md lists the fields."""

    same: bool
    added: int
    removed: int
    changed: int
    moved: int
    unchanged: int
    old_records: int
    new_records: int
    paired_by: str | None  # the key, or None for the content
    features: dict[str, int]
    classes: dict[str, dict[str, int | None]]
    examples: list[dict[str, Any]]
    notes: list[str]


def run(options: DiffOptions, listener: Listener) -> DiffResult:
    if all(STDIN in values.paths(one) for one in (options.old, options.new)):
        raise UsageError("only one of the datasets can come from standard input")
    with contextlib.ExitStack() as stack:
        datasets = []
        for paths in (options.old, options.new):
            own = DatasetOptions(
                paths, split=options.split, max_record_size=options.max_record_size
            )
            datasets.append(stack.enter_context(open_dataset(own, listener)))
        executor = stack.enter_context(
            reading_executor(options.executor, options.workers, *datasets, work="parsing")
        )
        old, new = sides = [Side(dataset, executor, listener) for dataset in datasets]
        keys = [side.key_for(options.key) for side in sides]
        keys = keys if all(keys) else [None, None]
        splits = _split_numbers(old, new, listener)
        digests = [side.read(key, splits) for side, key in zip(sides, keys, strict=True)]
        for side, key in zip(sides, keys, strict=True):
            if options.key and len(side) and key not in side.keys:
                found = found_keys(str(key), side.keys)
                raise TfrecError(f'--key: no record of {side.dataset.name} has "{key}" {found}')
        pairs = pair_up(*digests)
        del digests
        features, examples = _changed_features(old, new, pairs), _examples(old, new, pairs)
        classes = _changed_classes(*map(classes_of, datasets))
    moved = len(pairs.moved[0]) + pairs.changed_and_moved
    added, removed, changed = len(pairs.added), len(pairs.removed), len(pairs.changed[0])
    return DiffResult(
        same=not (added or removed or changed or moved or classes),
        added=added,
        removed=removed,
        changed=changed,
        moved=moved,
        unchanged=pairs.unchanged,
        old_records=len(old),
        new_records=len(new),
        paired_by=keys[0],
        features=features,
        classes=classes,
        examples=examples,
        notes=listener.notes,
    )


def _split_numbers(old: Side, new: Side, listener: Listener) -> dict[str, int]:
    """Where nothing says what a dataset's split is, its records cannot have moved."""
    names = list(dict.fromkeys(shard.split for side in (old, new) for shard in side.dataset.shards))
    for side in (old, new):
        shards = side.dataset.shards
        is_unsplit = all(one.split == values.DEFAULT_SPLIT and not one.entry for one in shards)
        if is_unsplit and len(names) > 1:
            listener.note(f"{side.dataset.name} names no splits, so splits are not compared")
            return dict.fromkeys(names, 0)
    return {name: number for number, name in enumerate(names)}


def _changed_features(old: Side, new: Side, pairs: Pairs) -> dict[str, int]:
    """For each key, the changed records in which it differs. Many take several readings."""
    room = max(_LEAST_ROOM, _ROOM_A_RECORD * len(old))
    step, counts = max(room // (8 * len(old.keys | new.keys) + 8), 1), Counter[str]()
    for start in range(0, len(pairs.changed[0]), step):
        before, after = (
            side.checksums(numbers[start : start + step])
            for side, numbers in zip((old, new), pairs.changed, strict=True)
        )
        for key in before.keys() | after.keys():
            counts[key] += int(np.count_nonzero(before.get(key, 0) != after.get(key, 0)))
    return by_count(+counts)


def _examples(old: Side, new: Side, pairs: Pairs) -> list[dict[str, Any]]:
    def firsts(*numbers: Any) -> list[Any]:
        return list(zip(*(one[:_EXAMPLES].tolist() for one in numbers), strict=True))

    rows: list[Any] = [("added", None, number) for (number,) in firsts(pairs.added)]
    rows += (("removed", number, None) for (number,) in firsts(pairs.removed))
    rows += (("changed", *pair) for pair in firsts(*pairs.changed))
    rows += (("moved", *pair) for pair in firsts(*pairs.moved))
    olds, news = old.previews(row[1] for row in rows), new.previews(row[2] for row in rows)
    examples = []
    for change, *numbers in rows:
        before, after = olds.get(numbers[0]), news.get(numbers[1])
        either = after or before
        assert either
        examples.append(
            {
                "change": change,
                "name": either.name,
                "old": before and before.place,
                "new": after and after.place,
                "features": before.differences(after) if before and after else {},
            }
        )
    return examples


def _changed_classes(old: dict[str, int], new: dict[str, int]) -> dict[str, dict[str, int | None]]:
    """A dataset without a class map says nothing about classes."""
    names = [name for name in old | new if old.get(name) != new.get(name)] if old and new else []
    return {name: {"old": old.get(name), "new": new.get(name)} for name in names}
