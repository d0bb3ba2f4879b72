"""The options and the printed output of `tfrec count`."""

import math
from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, table
from tfrec_cli.cli.options import option, topical_command
from tfrec_cli.core.values import is_number

_BY = option(
    "--by",
    metavar="file|split|KEY",
    multiple=True,
    help="A count for each file, split, or value of a feature. Repeat it for a table.",
)
_TOPICS = {
    "Counting": [_BY],
    "Records": [shared.SPLIT, *shared.SELECTION, shared.SEED],
    "What the records hold, if --drop guesses wrong": [*shared.OVERRIDES, shared.MAX_PIXELS],
}


@topical_command("count", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Print the number of records.

    DATASET is a file, a folder, a quoted glob, a URL, or - for standard input. The records are
    always walked, and a cut file is an error.

    \b
    Examples:
      tfrec count records/
      tfrec count 'records/train-*' --by label_name
      tfrec count records/ --where 'width<224'
    """
    from tfrec_cli.ops import count

    console = Console(options)
    by = (one.lower() if one.lower() in ("file", "split") else one for one in options.pop("by", ()))
    keys = list(dict.fromkeys(by))
    result = count.run(count.CountOptions(**options, by=keys), console)
    console.show(result, _lines(result.counts, keys) if keys else [str(result.records)])


def _lines(counts: dict[str, Any], keys: list[str]) -> list[str]:
    """Of several keys, the last has a column for each of its values."""
    if len(keys) == 1:
        return table([(name, str(records)) for name, records in counts.items()], right=[1])
    rows: dict[tuple[str, ...], dict[str, Any]] = {(): counts}
    for _ in keys[1:]:
        rows = {(*row, name): cell for row, level in rows.items() for name, cell in level.items()}
    columns = sorted({name for cells in rows.values() for name in cells}, key=_by_size)
    body = [(*row, *(str(cells.get(name, 0)) for name in columns)) for row, cells in rows.items()]
    header = *keys[:-1], *columns
    return table([header, *body], right=range(len(keys) - 1, len(header)))


def _by_size(text: str) -> tuple[float, str]:
    return float(text) if text != "nan" and is_number(text) else math.inf, text
