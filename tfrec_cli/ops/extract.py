"""Records back to images, labels, boxes and masks."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import numpy as np

from tfrec_cli import storage, values
from tfrec_cli.dataset.find import Dataset, DatasetOptions, open_dataset
from tfrec_cli.errors import SampleError, TfrecError, UsageError
from tfrec_cli.images.arrayfiles import read_mean
from tfrec_cli.listener import Listener
from tfrec_cli.ops.extraction import formats
from tfrec_cli.ops.extraction.folder import Folder
from tfrec_cli.ops.extraction.pictures import Developer, Record
from tfrec_cli.ops.firstlook import place_of, view_of
from tfrec_cli.records.example import Example, parse
from tfrec_cli.schemas.overrides import Overrides
from tfrec_cli.schemas.view import View
from tfrec_cli.text import as_bytes, plural, some_of, suggestion
from tfrec_cli.threads import map_ahead, worker_count

_FAULTS_NOTED = 10


@dataclass(frozen=True)
class ExtractOptions(DatasetOptions, Overrides):
    out: values.Path
    as_: str | None = field(default=None, kw_only=True)
    name: str | None = field(default=None, kw_only=True)
    draw: bool = field(default=False, kw_only=True)
    limit: int | None = field(default=None, kw_only=True)
    where: str | Iterable[str] | Mapping[str, object] = field(default=(), kw_only=True)
    add_mean: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Extracted:
    out: str
    records: int
    files: int
    faults: int  # records whose image is damaged or absent
    notes: list[str]


def run(options: ExtractOptions, listener: Listener, stdout: IO[bytes] | None = None) -> Extracted:
    out = os.fspath(options.out)
    implied = (
        "jsonl" if out == "-" else {".jsonl": "jsonl", ".npz": "npz"}.get(storage.suffix_of(out))
    )
    kind = values.choice(
        "--as", options.as_ or implied or "images", ("images", "jsonl", "npz", "coco")
    )
    if out == "-" and kind != "jsonl":
        raise UsageError("-o - streams JSON Lines, and no other format")
    if (options.name or options.draw) and kind in ("jsonl", "npz"):
        raise UsageError(f"--name and --draw are for image files, not --as {kind}")
    values.at_least("--limit", options.limit, 1)
    where = {key: str(value) for key, value in values.assignments("--where", options.where).items()}
    file_name = storage.name_of(out) if kind == implied and out != "-" else None

    with (
        open_dataset(options, listener) as dataset,
        _local_folder(storage.parent(out) if file_name else out) as folder,
    ):
        view = view_of(dataset, options)
        if kind != "jsonl":
            _explain(view, dataset, options, listener)
        developer = Developer(view, _mean(options.add_mean), options.draw)
        writer: formats.Format
        if kind == "jsonl":
            writer = formats.JsonLines(
                folder, developer, stdout if out == "-" else None, file_name or "records.jsonl"
            )
        elif kind == "npz":
            writer = formats.Npz(
                folder, developer, [shard.split for shard in dataset.shards], file_name
            )
        else:
            writer = (formats.Images if kind == "images" else formats.Coco)(
                folder, developer, options.name
            )
        records = _write(
            islice(_matching(dataset, view, where, listener), options.limit),
            writer,
            options.workers,
        )
    if not records:
        listener.note("no record matches --where" if where else "there are no records")
    for fault in writer.faults[:_FAULTS_NOTED]:
        listener.note(fault)
    if more := len(writer.faults[_FAULTS_NOTED:]):
        listener.note(f"and {plural(more, 'more such record')}")
    if writer.left_out:
        listener.note(
            f"--as {kind} has no place for {some_of(sorted(writer.left_out))}; "
            "--as jsonl keeps everything"
        )
    return Extracted(out, records, folder.files, len(writer.faults), listener.notes)


def _mean(text: str | None) -> Any:
    try:
        return read_mean(text) if text else None
    except ValueError as error:
        raise UsageError(f'--add-mean: expected FILE[:VARIABLE] or R,G,B, not "{text}"') from error


def _explain(view: View, dataset: Dataset, options: ExtractOptions, listener: Listener) -> None:
    if not view.images:
        for shard in dataset.shards[:1]:
            next(shard.payloads(), None)  # damage is the likelier cause
        raise TfrecError(
            f"{dataset.name}: no images were found in the records; --image-key names them, "
            "and --as jsonl takes any records",
            view.undecided,
        )
    for explanation in view.explanations(scaled=not options.add_mean and options.as_ != "npz"):
        listener.note(explanation)


def _write(records: Iterator[Record], writer: formats.Format, workers: int | None) -> int:
    def prepare(record: Record) -> tuple[Record, Any]:
        with _placed(record):
            return record, writer.prepare(record)

    written = 0
    for record, prepared in map_ahead(prepare, records, worker_count(workers)):
        with _placed(record):
            writer.add(record, prepared)
        written += 1
    writer.close()
    return written


@contextlib.contextmanager
def _placed(record: Record) -> Iterator[None]:
    try:
        yield
    except SampleError as error:
        raise TfrecError(f"{record.place}: {error}") from error


def _matching(
    dataset: Dataset, view: View, where: dict[str, str], listener: Listener
) -> Iterator[Record]:
    listener.begin(
        "extracting",
        sum(shard.entry.records if shard.entry else 0 for shard in dataset.shards),
        "records",
    )
    number, keys = 0, set[str]()
    for shard in dataset.shards:
        for position, payload in shard.payloads():
            example = parse(payload)
            keys.update(example.features if example and where else ())
            if all(
                example and _holds(example, key, wanted, view, shard.split)
                for key, wanted in where.items()
            ):
                yield Record(number, shard.split, place_of(shard, position), example, payload)
            number += 1
            listener.advance(1)
    for key in where.keys() - keys - {"split"}:
        raise TfrecError(
            f'--where: no record has "{key}" (found: '
            f"{some_of(sorted(keys), 20)}){suggestion(key, keys)}"
        )


def _holds(example: Example, key: str, wanted: str, view: View, split: str) -> bool:
    """Whether a feature holds the wanted value. A label also goes by its class's name."""
    if key == "split" and key not in example.features:
        return split == wanted
    found = example.values(key)
    if found and isinstance(found[0], bytes):
        return as_bytes(wanted) in found
    if values.kind_of_text(wanted) != "bytes":
        return (
            int(wanted) if values.kind_of_text(wanted) == "int64" else float(np.float32(wanted))
        ) in found
    if key == view.roles.get("label"):
        return view.label_name(example) == wanted
    return key == view.roles.get("object_label") and any(
        box.label == wanted for box in view.boxes(example)
    )


@contextlib.contextmanager
def _local_folder(out: str) -> Iterator[Folder]:
    """A URL is filled from a temporary folder."""
    if not storage.is_url(out):
        yield Folder(out)
        return
    store = storage.store_for(out)
    if any(store.entries(out)):
        raise TfrecError(f"{out} is not empty, and extract overwrites nothing")
    with tempfile.TemporaryDirectory() as local:
        yield Folder(local)

        def upload(path: str) -> None:
            with (
                open(path, "rb") as source,
                store.create(storage.join(out, os.path.relpath(path, local))) as target,
            ):
                shutil.copyfileobj(source, target)

        list(
            store.overlap(
                upload,
                (os.path.join(top, name) for top, _, names in os.walk(local) for name in names),
            )
        )
