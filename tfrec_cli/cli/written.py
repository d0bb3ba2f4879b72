"""The summary that `convert` and `shard` print."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfrec_cli.text import human_size, plural, some_of

if TYPE_CHECKING:
    from tfrec_cli.ops.written import Written


def summary_lines(result: "Written", verb: str = "wrote") -> Iterator[str]:
    packed = "" if result.compression == "none" else f", {result.compression}"
    about = "" if verb == "wrote" else "about "
    yield (
        f"{verb} {plural(result.records, 'record')} to {result.out} "
        f"({plural(result.shards, 'shard')}, {about}{human_size(result.bytes)}{packed})"
    )
    yield "  splits    " + ", ".join(
        f"{split} {records:,}" for split, records in result.splits.items()
    )
    if result.classes:
        yield f"  classes   {len(result.classes):,}: {some_of(result.classes, 10)}"
    if result.problems:
        tally = ", ".join(f"{count:,} {action}" for action, count in result.problems.items())
        yield f"  problems  {tally}; see {result.problems_file}"
