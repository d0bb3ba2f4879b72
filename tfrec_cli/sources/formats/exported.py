"""Records that are in another container. Workers copy them into TFRecord files in staging."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.exports import ExportLayout, read_layout
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import ShardEntry, checksum_text
from tfrec_cli.dataset.names import LAYOUT_FILE
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.records.example import serialize
from tfrec_cli.records.framing import frame
from tfrec_cli.records.writer import RecordWriter
from tfrec_cli.sources.files.shardfiles import split_of_shard
from tfrec_cli.sources.formats.records.listdataset import read_records
from tfrec_cli.sources.kind import Found, Source
from tfrec_cli.storage.archives import scratch_file


class FoundLayout(NamedTuple):
    """What `extract` has left beside its shards."""

    path: str
    layout: ExportLayout
    splits: dict[str, str]  # by the absolute path of each shard


class _CopyTask(NamedTuple):
    file: Blob
    scratch: str
    layout: ExportLayout | None
    read: Callable[..., Iterator[Any]]  # it gives payloads, or the cells of rows


def find_layout(source: Source, files: Sequence[Blob]) -> FoundLayout | None:
    """The layout beside these files, or above them, if it lists any of them."""
    places = {storage.absolute(file.path): file.path for file in files}
    for up in (".", ".."):
        folder = storage.join(storage.parent(files[0].path), up)
        path = storage.join(folder, LAYOUT_FILE)
        if not (storage.is_file(path) and (layout := read_layout(path))):
            continue
        shards = layout.manifest.shards
        splits = {storage.absolute(storage.join(folder, one.name)): one.split for one in shards}
        if splits.keys().isdisjoint(places):
            continue
        if others := [given for place, given in places.items() if place not in splits]:
            raise TfrecError(
                f"{path} does not list {some_of(others, 3)}; give that as a source of its own"
            )
        inside = f"{storage.absolute(source.path)}/"
        if lost := [one for one in splits if one.startswith(inside) and one not in places]:
            raise TfrecError(
                f"{path} lists {some_of(map(storage.name_of, lost), 3)}, which is gone"
            )
        return FoundLayout(path, layout, splits)
    return None


def read_exported(
    source: Source,
    files: Sequence[Blob],
    found: FoundLayout | None,
    read: Callable[..., Iterator[Any]],
) -> Iterator[Found]:
    access = source.records
    scratch = access.scratch(file.path for file in files)
    tasks = [_CopyTask(file, scratch, found and found.layout, read) for file in files]
    dataset, entries = ShardSet(source.path), []
    for file, (path, entry) in zip(
        files, access.run(_copy, tasks, lambda task: task.file.path), strict=True
    ):
        split = found.splits[storage.absolute(file.path)] if found else None
        entries.append(entry._replace(split=split or split_of_shard(source, file.path)))
        copy, limit = Blob(path, entry.bytes, file.version), access.max_record_size
        listed = entries[-1] if found else None
        dataset.shards.append(Shard(file.path, copy, entries[-1].split, limit, listed))
    if found:
        dataset.manifest_files[found.path] = replace(found.layout.manifest, shards=entries)
    return read_records(dataset, source)


def _copy(task: _CopyTask, _: Callable[[int], None]) -> tuple[str, ShardEntry]:
    file, scratch, layout, read = task
    path = scratch_file(scratch, file.path, "records")
    with storage.store_for(path).create_scratch(path) as stream:
        writer = RecordWriter(stream, "none")
        for number, row in enumerate(read(file, scratch, layout), 1):
            try:
                payload = serialize(layout.features_of(row)) if layout and layout.columns else row
            except SampleError as error:
                raise TfrecError(f"{file.path}:{number}: {error}") from error
            writer.add(frame(payload))
        writer.end_file()
    name, checksum = storage.name_of(file.path), checksum_text(writer.crc)
    return path, ShardEntry(name, "", writer.records, writer.size, checksum)
