"""The commands as Python functions. Their keyword arguments are the fields of their options."""

from typing import Any

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.loader.keywords import as_function
from tfrec_cli.ops.convert.command import run as run_convert
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.ops.count import CountOptions
from tfrec_cli.ops.count import run as run_count
from tfrec_cli.ops.diff.command import DiffOptions
from tfrec_cli.ops.diff.command import run as run_diff
from tfrec_cli.ops.extract.command import ExtractOptions
from tfrec_cli.ops.extract.command import run as run_extract
from tfrec_cli.ops.inspect.command import InspectOptions
from tfrec_cli.ops.inspect.command import run as run_inspect
from tfrec_cli.ops.shard.command import ShardOptions
from tfrec_cli.ops.shard.command import run as run_shard
from tfrec_cli.ops.verify.command import VerifyOptions
from tfrec_cli.ops.verify.command import run as run_verify


class Count(int):
    """A number of records, which also carries what `tfrec count --json` prints."""

    records: int
    counts: dict[str, Any]
    notes: list[str]


def _count(options: CountOptions, listener: Listener) -> Count:
    counted = run_count(options, listener)
    number = Count(counted.records)
    number.records, number.counts, number.notes = counted.records, counted.counts, counted.notes
    return number


convert = as_function(
    "convert",
    ConvertOptions,
    run_convert,
    """Turn images, tables, arrays, annotations or records into records, as `tfrec convert` does.

    `source` is a path, paths, rows, or a dict from split to a path or rows. Rows are any iterable
    of dicts, in which an image is a path, bytes, an array or a Pillow image. Keywords are named
    like the options, with `from_` for --from, `transforms` for -t and `shuffle=False` for
    --no-shuffle.
    The result has `records`, `splits`, `classes`, `skipped` and `notes`.
    """,
)
count = as_function(
    "count",
    CountOptions,
    _count,
    """Count records by walking them. The result is an int; with `by=`, see its `counts`.""",
)
shard = as_function(
    "shard",
    ShardOptions,
    run_shard,
    """Split, merge, filter, shuffle, recompress or salvage records, as `tfrec shard` does.""",
)
verify = as_function(
    "verify",
    VerifyOptions,
    run_verify,
    """Check a dataset, as `tfrec verify` does. Bad data is not raised but reported: the result has
    `ok`, `records` and `findings`, and is true if all is well.
    """,
)
extract = as_function(
    "extract",
    ExtractOptions,
    run_extract,
    """Turn records back into images and labels, as `tfrec extract` does, with `as_` for --as.

    The result has `records`, `files`, and `unwritten`, the images of which no file could be made.
    """,
)
inspect = as_function(
    "inspect",
    InspectOptions,
    run_inspect,
    """Say what is in records, as `tfrec inspect --json` does. `code="tf"` adds a reader.""",
)
diff = as_function(
    "diff",
    DiffOptions,
    run_diff,
    """Compare two datasets, as `tfrec diff` does. The result has `same`, the numbers `added`,
    `removed`, `changed` and `moved`, and `features`, `classes` and `examples`.
    """,
)
