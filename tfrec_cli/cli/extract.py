"""The options and the printed output of `tfrec extract`."""

import sys
from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, not_stored_line
from tfrec_cli.cli.options import flag, number, option, path, topical_command
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import plural

_TOPICS = {
    "Output": [
        path(
            "-o",
            "--out",
            "--output",
            metavar="DIR",
            required=True,
            help="The folder to fill, or - to stream JSON Lines.",
        ),
        option("--as", "as_", help="Default: images, with a metadata.jsonl that converts back."),
        option(
            "--name",
            metavar="TEMPLATE",
            help="The path under DIR, from {index}, {split}, {label}, {label_name}, {filename}, "
            "{stem} or any feature. Its extension picks the format.",
        ),
        option(
            "--fps",
            type=float,
            metavar="N",
            help="For mp4 and lerobot: the steps in a second. Default: the records' own.",
        ),
        number("--shards", help="For a container: shards for each split."),
        option("--shard-size", metavar="SIZE", help="Or about this much in each. Default: 200MB."),
        flag("--overwrite", help="Replace an earlier export in DIR, and nothing else."),
        flag("--draw", help="Draw boxes, outlines, keypoints and masks on the images."),
        flag("--crops", help="Write the box of each object into the folder of its class."),
        option(
            "--add-mean",
            metavar="FILE[:VARIABLE]",
            help="Add back a mean that was subtracted; also R,G,B.",
        ),
    ],
    "Records": [
        shared.SPLIT,
        *shared.SELECTION,
        shared.SEED,
        number("--limit", help="At most this many."),
        shared.MAX_PIXELS,
    ],
    "What the records hold, if tfrec guesses wrong": shared.OVERRIDES,
    "General": [shared.EXECUTOR],
}


@topical_command("extract", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Turn records back into images and labels.

    Encoded images keep their bytes, and raw pixels become PNG.

    \b
    Examples:
      tfrec extract records/ -o images/
      tfrec extract records/ -o look/ --draw --limit 20
      tfrec extract records/ -o objects/ --crops
      tfrec extract records/ -o hub/ --as parquet
      tfrec extract episodes/ -o robot/ --as lerobot --fps 5
      tfrec extract records/ -o - --where label_name=cat
    """
    from tfrec_cli.ops.extract import command as operation

    console, streams = Console(options), options["out"] == "-"
    if streams and console.as_json:
        raise UsageError("-o - and --json would share standard output; give one of them")
    result = operation.run(operation.ExtractOptions(**options), console, sys.stdout.buffer)
    summary = (
        f"extracted {plural(result.records, 'record')} to {result.out} "
        f"({plural(result.files, 'file')})"
    )
    if result.unwritten:
        summary += f"; {plural(result.unwritten, result.unit)} could not be written"
    failed = bool(result.unwritten)
    lines = [] if streams else [summary, *not_stored_line(result.not_stored)]
    console.show(result, lines, failed=failed, is_summary=not failed)
