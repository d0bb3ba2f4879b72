import json
import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, table
from tfrec_cli.cli.options import number, option, path, topical_command
from tfrec_cli.cli.verify import finding_lines
from tfrec_cli.text import human_size, plural, some_of

if TYPE_CHECKING:
    from tfrec_cli.ops.inspect import Inspected

_MOST_FEATURES = 30
_PAYLOADS = {"example": "Example", "sequence_example": "SequenceExample"}
_TOPICS = {
    "Views": [
        number("--head", help="Also show the first records."),
        option(
            "--code",
            choices=("tf", "torch"),
            help="Print a module that reads these records, and nothing else.",
        ),
        path(
            "--html", metavar="FILE", help="Also write a page with thumbnails, charts and findings."
        ),
        number("--limit", help="Examine this many records. Default: up to 100,000, or 256 MB."),
        shared.SPLIT,
    ],
    "What the records hold, if tfrec guesses wrong": shared.OVERRIDES,
}


@topical_command("inspect", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Show what is in records, and how to parse them.

    \b
    Examples:
      tfrec inspect mystery.tfrecord --head 2
      tfrec inspect records/ --code tf > reader.py
      tfrec inspect records/ --html report.html
    """
    from tfrec_cli.ops import inspect

    console = Console(options)
    result = inspect.run(inspect.InspectOptions(**options), console)
    if result.code:
        for line in (*result.explanations, *finding_lines(result.findings)):
            console.note(line)
    if "html" in options:
        console.note(f"wrote {options['html']}")
    console.show(
        result,
        result.code.splitlines() if result.code else _lines(result),
        failed=bool(result.findings),
    )


def _lines(result: "Inspected") -> Iterator[str]:
    width = max(shutil.get_terminal_size((100, 0)).columns, 60)
    for title, text in _facts(result):
        yield from textwrap.wrap(
            text,
            width,
            initial_indent=f"{title:9}",
            subsequent_indent=" " * 9,
            break_on_hyphens=False,
        )
    for title, features in (("feature", result.features), ("feature list", result.feature_lists)):
        if features:
            yield ""
            yield from (
                line if len(line) <= width else f"{line[: width - 3]}..."
                for line in _feature_table(title, features)
            )
    if result.explanations or result.findings:
        yield ""
    yield from (*result.explanations, *finding_lines(result.findings))
    for index, record in enumerate(result.head):
        yield from ("", f"record {index}")
        yield from table([(f"  {key}", _json(value)) for key, value in record.items()])


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _range(low_and_high: list[int]) -> str:
    return " to ".join(f"{n:,}" for n in dict.fromkeys(low_and_high))


def _facts(result: "Inspected") -> Iterator[tuple[str, str]]:
    packed = {"none": "not compressed", "mixed": "differently compressed"}.get(
        result.compression,
        f'{result.compression} (read with compression_type="{result.compression.upper()}")',
    )
    yield "files", f"{result.files:,}, {human_size(result.bytes)}, {packed}"
    how = {"counted": "", "manifest": " by the manifest", "estimated": " by estimate"}[
        result.records_source
    ]
    splits = some_of(f"{split} {records:,}" for split, records in result.splits.items())
    yield (
        "records",
        f"{result.records:,}{how}" + (f" ({splits})" if list(result.splits) != ["data"] else ""),
    )
    if result.sampled:
        yield (
            "sampled",
            f"all below is from {plural(result.examined, 'record')}; --limit N examines more",
        )
    sizes = f"{_range(result.payload_bytes)} bytes"
    if result.payload in _PAYLOADS:
        faults = f"; {result.unparsed:,} do not parse" if result.unparsed else ""
        yield "payload", f"{_PAYLOADS[result.payload]}, {sizes}{faults}"
    elif result.examined:
        yield (
            "payload",
            f"not Example or SequenceExample, {sizes}; count, verify and shard take any payload",
        )
    if images := result.images:
        formats = (
            some_of(f"{name} {count:,}" for name, count in images["formats"].items()) or "empty"
        )
        others = "".join(f', also "{key}"' for key in images["other_keys"])
        mask = f', masks in "{images["mask_key"]}"' if images["mask_key"] else ""
        yield "images", f'"{images["key"]}": {formats}{others}{mask}'
        if images["sizes"]:
            channels = " or ".join(map(str, images["channels"]))
            yield (
                "sizes",
                f"width {_range(images['width'])}, height {_range(images['height'])}, "
                f"channels {channels}",
            )
    if result.classes:
        counts = some_of((f"{name} ({count:,})" for name, count in result.classes.items()), 10)
        yield "classes", f"{len(result.classes):,}: {counts}"


def _feature_table(title: str, features: dict[str, dict[str, Any]]) -> list[str]:
    largest = sorted(features, key=lambda key: -features[key]["share"])[:_MOST_FEATURES]
    rows = [(title, "type", "values", "present", "bytes", "first")]
    for key in sorted(largest):
        one = features[key]
        presence = "all" if one["presence"] == 1 else f"{min(one['presence'], 0.999):.1%}"
        kinds = "|".join(one["types"]) or "null"
        rows.append(
            (
                key,
                kinds,
                _range(one["length"]),
                presence,
                f"{one['share']:.1%}",
                _json(one["first"]),
            )
        )
    more = len(features) - len(largest)
    return table(rows, right=(2, 3, 4)) + [f"and {more:,} smaller ones, which --json lists"] * bool(
        more
    )
