"""The options and the printed output of `tfrec diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console
from tfrec_cli.cli.options import option, topical_command
from tfrec_cli.core.text import plural, some_of

if TYPE_CHECKING:
    from tfrec_cli.ops.diff.command import DiffResult

_KEY = option(
    "--key", metavar="KEY", help="Pair records by this feature. Default: the file name, else all."
)
_LONGEST_VALUE = 40


@topical_command(
    "diff", ("old", "new"), {"Comparing": [_KEY, shared.SPLIT], "General": [shared.EXECUTOR]}
)
def command(options: dict[str, Any]) -> None:
    """Compare two datasets, and exit with 1 if they differ.

    Only their content counts: not the order of records, the shards or the compression.

    \b
    Examples:
      tfrec diff records/ v2/
      tfrec diff 'old/train-*' new.tfrecord --key image/source_id
    """
    from tfrec_cli.ops.diff import command as operation

    console = Console(options)
    result = operation.run(operation.DiffOptions(**options), console)
    console.show(result, _lines(result), failed=not result.same, is_summary=result.same)


def _lines(result: "DiffResult") -> Iterator[str]:
    if result.same:
        yield f"same: {plural(result.new_records, 'record')}"
        return
    kinds = ("added", "removed", "changed", "moved", "unchanged")
    tally = ", ".join(f"{count:,} {kind}" for kind in kinds if (count := getattr(result, kind)))
    yield f"DIFFERENT: {tally} (paired by {result.paired_by or 'content'})"
    if result.features:
        yield "  features  " + some_of((f"{k} in {n:,}" for k, n in result.features.items()), 20)
    if result.classes:
        changes = (f"{name} {_change(ids)}" for name, ids in result.classes.items())
        yield f"  classes   {some_of(changes, 20)}"
    for example in result.examples:
        old, new = example["old"], example["new"]
        place = new or old
        name = example["name"] or f"record {place['record']} of {place['path']}"
        changes = (f"{key} {_change(values)}" for key, values in example["features"].items())
        split = f"{old['split']} -> " if old and new and old["split"] != new["split"] else ""
        details = f": {some_of(changes, 4)}" if example["features"] else ""
        yield f"  {example['change']:<8}  {name} ({split}{place['split']}){details}"


def _change(values: dict[str, Any]) -> str:
    old, new = ("none" if one is None else repr(one) for one in values.values())
    return (
        "differs" if old == new or max(len(old), len(new)) > _LONGEST_VALUE else f"{old} -> {new}"
    )
