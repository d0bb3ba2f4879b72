"""The options and the printed output of `tfrec shard`."""

from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, summary_lines
from tfrec_cli.cli.options import flag, topical_command

_TOPICS = {
    "Output": shared.OUTPUT,
    "Records": [
        shared.SPLIT,
        *shared.SELECTION,
        flag("--shuffle", help="Shuffle each split as a whole, however large."),
        shared.SEED,
        *shared.SPLITTING,
        flag("--salvage", help="Keep every intact record of damaged files, and list what is lost."),
    ],
    "What the records hold, if tfrec guesses wrong": [*shared.OVERRIDES, shared.MAX_PIXELS],
}


@topical_command("shard", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Split, merge, filter, shuffle, recompress or salvage records.

    Payloads are copied untouched and in order, and known splits are kept apart.

    \b
    Examples:
      tfrec shard big.tfrecord -o shards/ --shards 64 --shuffle
      tfrec shard 'parts/*.gz' -o merged.tfrecord
      tfrec shard records/ -o clean/ --drop duplicate,split-leak,errors
      tfrec shard damaged.tfrecord -o rescued.tfrecord --salvage
    """
    from tfrec_cli.ops.shard import command as operation

    console = Console(options)
    result = operation.run(operation.ShardOptions(**options), console)
    console.show(result, summary_lines(result), is_summary=True)
