"""The options and the printed output of `tfrec count`."""

from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, table
from tfrec_cli.cli.options import option, topical_command

_BY = option(
    "--by", metavar="file|split|KEY", help="A count for each file, split, or value of a feature."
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
    if options.get("by", "").lower() in ("file", "split"):
        options["by"] = options["by"].lower()
    result = count.run(count.CountOptions(**options), console)
    rows = [(name, str(records)) for name, records in result.counts.items()]
    console.show(result, table(rows, right=[1]) if "by" in options else [str(result.records)])
