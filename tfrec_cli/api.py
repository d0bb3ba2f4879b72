"""The commands as Python functions. Their keyword arguments are the fields of their options."""

import inspect as reflection
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.text import suggestion
from tfrec_cli.loader.batches import BatchOptions
from tfrec_cli.loader.batches import run as run_batches
from tfrec_cli.loader.dataset import Dataset
from tfrec_cli.loader.decoding import Decoder, decode_image, decode_tensor
from tfrec_cli.loader.options import plain_value
from tfrec_cli.loader.read import read
from tfrec_cli.loader.writer import Writer
from tfrec_cli.ops.convert import ConvertOptions
from tfrec_cli.ops.convert import run as run_convert
from tfrec_cli.ops.count import CountOptions
from tfrec_cli.ops.count import run as run_count
from tfrec_cli.ops.diff import DiffOptions
from tfrec_cli.ops.diff import run as run_diff
from tfrec_cli.ops.extract import ExtractOptions
from tfrec_cli.ops.extract import run as run_extract
from tfrec_cli.ops.inspect import InspectOptions
from tfrec_cli.ops.inspect import run as run_inspect
from tfrec_cli.ops.shard import ShardOptions
from tfrec_cli.ops.shard import run as run_shard
from tfrec_cli.ops.verify import VerifyOptions
from tfrec_cli.ops.verify import run as run_verify

__all__ = [
    "Dataset",
    "Decoder",
    "Writer",
    "batches",
    "convert",
    "count",
    "decode_image",
    "decode_tensor",
    "diff",
    "extract",
    "inspect",
    "read",
    "shard",
    "verify",
]

P = ParamSpec("P")
Options = TypeVar("Options")
Result = TypeVar("Result")


class Count(int):
    """A number of records, which also carries what `tfrec count --json` prints."""

    records: int
    counts: dict[str, int]
    notes: list[str]


def _count(options: CountOptions, listener: Listener) -> Count:
    counted = run_count(options, listener)
    number = Count(counted.records)
    number.records, number.counts, number.notes = counted.records, counted.counts, counted.notes
    return number


def _function(
    name: str, options: Callable[P, Options], run: Callable[[Options, Listener], Result], doc: str
) -> Callable[P, Result]:
    signature = reflection.signature(options)

    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        for key in keywords.keys() - signature.parameters.keys():
            hint = suggestion(key, signature.parameters)
            raise TypeError(f"{name}() has no keyword argument {key!r}{hint}")
        given = signature.bind(*arguments, **keywords).arguments
        make: Callable[..., Options] = options
        return run(
            make(**{key: plain_value(key, value) for key, value in given.items()}), Listener()
        )

    call.__name__ = call.__qualname__ = name
    call.__doc__ = reflection.cleandoc(doc)
    returned = reflection.signature(run).return_annotation
    call.__dict__["__signature__"] = signature.replace(return_annotation=returned)  # for help()
    return call


convert = _function(
    "convert",
    ConvertOptions,
    run_convert,
    """Turn images, tables, arrays, annotations or records into records, as `tfrec convert` does.

    `source` is a path, a list of paths, or a dict from split to path. Keywords are named like the
    options, with `from_` for --from, `transforms` for -t and `shuffle=False` for --no-shuffle.
    The result has `records`, `splits`, `classes`, `skipped` and `notes`.
    """,
)
count = _function(
    "count",
    CountOptions,
    _count,
    """Count records by walking them. The result is an int; with `by=`, see its `counts`.""",
)
shard = _function(
    "shard",
    ShardOptions,
    run_shard,
    """Split, merge, filter, shuffle, recompress or salvage records, as `tfrec shard` does.""",
)
verify = _function(
    "verify",
    VerifyOptions,
    run_verify,
    """Check a dataset, as `tfrec verify` does. Bad data is not raised but reported: the result has
    `ok`, `records` and `findings`, and is true if all is well.
    """,
)
extract = _function(
    "extract",
    ExtractOptions,
    run_extract,
    """Turn records back into images and labels, as `tfrec extract` does, with `as_` for --as.

    The result has `records`, `files`, and `unwritten`, the images of which no file could be made.
    """,
)
inspect = _function(
    "inspect",
    InspectOptions,
    run_inspect,
    """Say what is in records, as `tfrec inspect --json` does. `code="tf"` adds a reader.""",
)
diff = _function(
    "diff",
    DiffOptions,
    run_diff,
    """Compare two datasets, as `tfrec diff` does. The result has `same`, the numbers `added`,
    `removed`, `changed` and `moved`, and `features`, `classes` and `examples`.
    """,
)
batches = _function(
    "batches",
    BatchOptions,
    run_batches,
    """Yield dicts of NumPy arrays, with images decoded to N x height x width x channels.

    Each record comes once an epoch; `epochs=None` goes on for ever. `shuffle_buffer` records are
    held to shuffle, and `workers` threads decode a batch each ahead of the caller. `resize` is
    (width, height). `part=(rank, world)` gives each rank its own records, in equal numbers to
    within one. Leaving the loop, or `close()`, stops the threads.
    """,
)
