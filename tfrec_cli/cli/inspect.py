"""The options and the printed output of `tfrec inspect`."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, finding_lines, table
from tfrec_cli.cli.options import flag, number, option, path, topical_command
from tfrec_cli.core import values
from tfrec_cli.core.text import human_size, plural, printable, some_of

if TYPE_CHECKING:
    from tfrec_cli.ops.inspect.command import InspectResult

_MOST_FEATURES, _LONGEST_KEY = 30, 48
_MOST_STREAM_ROWS, _MOST_TEXT_STREAMS, _MOST_TEXTS = 48, 4, 5
_SOURCES = {"counted": "", "manifest": " by the manifest", "estimated": " by estimate"}
_COMPRESSIONS = {
    "none": "not compressed",
    "gzip": 'gzip (read with compression_type="GZIP")',
    "zlib": 'zlib (read with compression_type="ZLIB")',
    "mixed": "differently compressed",
}
_PAYLOADS = {"example": "Example", "sequence_example": "SequenceExample"}
_TOPICS = {
    "Views": [
        number("--head", help="Also show the first records."),
        option("--code", help="Print a module that reads these records, and nothing else."),
        flag(
            "--history", help="Print a shell script that makes the dataset again, and nothing else."
        ),
        path(
            "--html", metavar="FILE", help="Also write a page with findings, pictures and charts."
        ),
        shared.MODEL,
        number("--limit", help="Examine this many records. Default: up to 100,000, or 256 MB."),
        shared.SPLIT,
        shared.MAX_PIXELS,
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
      tfrec inspect records/ --history > make.sh
    """
    from tfrec_cli.ops.inspect import command as operation

    console = Console(options)
    result = operation.run(operation.InspectOptions(**options), console, decodes=console.as_json)
    if result.code:
        sample = [f"the reader is made from {_sample(result)}"] if result.sampled else []
        for line in (*sample, *result.explanations, *finding_lines(result.findings)):
            console.note(line)
    if "html" in options:
        console.note(f"wrote {values.path(options['html'])}")
    lines = _source_lines(result.code) if result.code else _lines(result)
    if result.script:
        lines = result.script.splitlines()
    console.show(result, lines, failed=bool(result.findings))


def _source_lines(code: str) -> list[str]:
    """Python reads a file as UTF-8, whatever the encoding in which it was printed."""
    is_utf8 = codecs.lookup(sys.stdout.encoding).name == "utf-8"
    return (code if is_utf8 else code.encode("ascii", "backslashreplace").decode()).splitlines()


def _lines(result: "InspectResult") -> Iterator[str]:
    import shutil
    import textwrap

    width = max(shutil.get_terminal_size((100, 0)).columns, 60)
    wrapper = textwrap.TextWrapper(width, subsequent_indent=" " * 9, break_on_hyphens=False)
    for title, text in chain(_file_facts(result), _content_facts(result)):
        yield from wrapper.wrap(f"{title:9}{printable(text)}")
    for index, step in enumerate(result.history):
        yield f"{'' if index else 'history':9}{step['line']}"
    for title, features in (("feature", result.features), ("feature list", result.feature_lists)):
        if features:
            yield ""
            yield from _cut(_feature_table(title, features), width)
    if result.episodes:
        yield from _cut(_text_lines(result.episodes["instructions"]), width)
        yield from _stream_lines(result)
    if result.explanations or result.findings:
        yield from ("", *result.explanations, *finding_lines(result.findings))
    for index, record in enumerate(result.head):
        yield from ("", f"record {index}")
        yield from table([(f"  {key}", _json(value)) for key, value in record.items()])


def _cut(lines: Iterable[str], width: int) -> Iterator[str]:
    return (line if len(line) <= width else f"{line[: width - 3]}..." for line in lines)


def _json(value: Any) -> str:
    import json

    return json.dumps(value, ensure_ascii=False)


def _range(low_and_high: list[int]) -> str:
    return " to ".join(f"{n:,}" for n in dict.fromkeys(low_and_high))


def _sample(result: "InspectResult") -> str:
    return f"{plural(result.examined, 'record')}; --limit N examines more"


def _file_facts(result: "InspectResult") -> Iterator[tuple[str, str]]:
    compression = _COMPRESSIONS[result.compression]
    yield "files", f"{result.files:,}, {human_size(result.bytes)}, {compression}"
    records = f"{result.records:,}{_SOURCES[result.records_source]}"
    splits = some_of(f"{split} {count:,}" for split, count in result.splits.items())
    yield "records", records if list(result.splits) == ["data"] else f"{records} ({splits})"
    if result.sampled:
        yield "sampled", f"all below is from {_sample(result)}"


def _content_facts(result: "InspectResult") -> Iterator[tuple[str, str]]:
    from tfrec_cli.ops.inspect.episodetext import steps_text

    sizes = f"{_range(result.payload_bytes)} bytes"
    if result.payload in _PAYLOADS:
        faults = f"; {result.unparsed:,} do not parse" if result.unparsed else ""
        yield "payload", f"{_PAYLOADS[result.payload]}, {sizes}{faults}"
    elif result.examined:
        advice = "count, verify and shard take any payload"
        yield "payload", f"not Example or SequenceExample, {sizes}; {advice}"
    if result.episodes and result.examined:
        yield "steps", steps_text(result.episodes)
    if images := result.images:
        yield "images", _images_text(images, has_steps=bool(result.episodes))
    if images and images["sizes"]:
        sides = f"width {_range(images['width'])}, height {_range(images['height'])}"
        yield "sizes", f"{sides}, channels {' or '.join(map(str, images['channels']))}"
    if result.classes:
        counts = some_of((f"{name} ({count:,})" for name, count in result.classes.items()), 10)
        yield "classes", f"{len(result.classes):,}: {counts}"


def _images_text(images: dict[str, Any], *, has_steps: bool) -> str:
    formats = some_of(
        f"{name} in {plural(count, 'record')}" if has_steps else f"{name} {count:,}"
        for name, count in images["formats"].items()
    )
    group = images["key"].rpartition("/")[0] + "/"
    others = some_of(
        f'".../{key.removeprefix(group)}"' if has_steps and key.startswith(group) else f'"{key}"'
        for key in images["other_keys"]
    )
    mask = f', masks in "{images["mask_key"]}"' if images["mask_key"] else ""
    return f'"{images["key"]}": {formats or "empty"}{others and f", also {others}"}{mask}'


def _text_lines(instructions: dict[str, dict[str, Any]]) -> Iterator[str]:
    from tfrec_cli.ops.inspect.episodetext import distinct_text

    for name, texts in list(instructions.items())[:_MOST_TEXT_STREAMS]:
        commonest = list(texts["commonest"].items())[:_MOST_TEXTS]
        rows = [(f"{count:,}", _json(text)) for text, count in commonest]
        yield ""
        yield from table([("records", f"{name}: {distinct_text(texts)}"), *rows], right=(0,))
    if more := len(list(instructions)[_MOST_TEXT_STREAMS:]):
        yield f"and {plural(more, 'more stream')} of text, which --json lists"


def _stream_lines(result: "InspectResult") -> Iterator[str]:
    from tfrec_cli.ops.inspect.episodetext import STREAM_HEADER, stream_caveats, stream_rows

    streams = result.episodes["streams"] if result.episodes else {}
    if rows := list(stream_rows(streams, _MOST_STREAM_ROWS)):
        named = [(_short_key(name), *figures) for name, *figures in rows]
        yield ""
        yield from table([STREAM_HEADER, *named], right=range(1, len(STREAM_HEADER) - 1))
        yield from map(printable, stream_caveats(result, rows))


def _short_key(key: str) -> str:
    return key if len(key) <= _LONGEST_KEY else f"...{key[3 - _LONGEST_KEY :]}"


def _feature_table(title: str, features: dict[str, dict[str, Any]]) -> list[str]:
    largest = sorted(features, key=lambda key: -features[key]["share"])[:_MOST_FEATURES]
    header = (title, "type", "values", "present", "bytes", "kind", "first")
    rows = [_feature_row(key, features[key]) for key in sorted(largest)]
    lines = table([header, *rows], right=(2, 3, 4))
    if more := len(features) - len(largest):
        lines.append(f"and {more:,} smaller ones, which --json lists")
    return lines


def _feature_row(key: str, feature: dict[str, Any]) -> tuple[str, ...]:
    from tfrec_cli.ops.inspect.episodetext import tensor_type

    kinds = "|".join(feature["types"]) or "null"
    if feature["dtype"]:
        kinds = tensor_type(feature["dtype"], feature["shape"])
    presence = "all" if feature["presence"] == 1 else f"{min(feature['presence'], 0.999):.1%}"
    share, first = f"{feature['share']:.1%}", _json(feature["first"])
    kind = feature["kind"]
    if kind not in ("value", "unknown") or feature["kind_from"] == "option":
        kind += f" ({feature['kind_from']})"
    return _short_key(key), kinds, _range(feature["length"]), presence, share, kind, first
