"""Reading a WebDataset shard's samples in a worker. Nothing in them is unpickled."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Blob, Member
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.exports import MAIN_MEMBER, ExportLayout
from tfrec_cli.features.filetypes import FILE_TYPES
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.files.locate import is_jpeg_name
from tfrec_cli.sources.files.survey import is_in_junk, split_of_folders
from tfrec_cli.sources.formats.containers import RowsTask
from tfrec_cli.sources.formats.table.cells import as_spelled
from tfrec_cli.sources.formats.table.packed import HEAD_BYTES, PackedRows, RowPacker
from tfrec_cli.sources.formats.table.parsing import Cells
from tfrec_cli.sources.formats.webdataset.samplekeys import by_sample
from tfrec_cli.sources.formats.webdataset.shards import key_and_extension
from tfrec_cli.storage.archives.entries import Entry, inner_name
from tfrec_cli.storage.archives.limits import Limits
from tfrec_cli.storage.archives.tars import tar_entries, tar_members
from tfrec_cli.storage.textfiles import decode_text, parse_json

_TEXTS = ("cls", "txt", "json")


def pack_rows(task: RowsTask, tick: Callable[[int], None]) -> PackedRows:
    """A sample's members need not follow each other: `tar` packs a folder in any order."""
    rows, members = PackedRows(task.file), []
    settings = task.largest, task.text_encoding, Limits(task.file)
    for entry in tar_entries(task.file, lambda: task.scratch, *settings):
        if key_and_extension(entry.name)[1]:
            members.append(entry)
        elif not is_in_junk(entry.name):
            rows.not_stored["other files"] += 1
    samples, places = by_sample(members), (entry.member for entry in members)
    container = next(filter(None, places), Member(task.file.path, 0, 0)).container
    with (
        RowPacker(rows, task.spool, task.named) as packer,
        storage.open_blob(Blob(container, 0, 0), scattered=True) as stream,
    ):

        def read(place: Member, most: int) -> bytes:
            stream.seek(max(place.offset, 0))
            return stream.read(min(place.size, most)) if place.offset >= 0 else b""

        for key, entries in samples.items():
            try:
                packer.add(_row(key, entries, read, packer, task))
            except TfrecError as error:
                packer.add(SampleError(str(error)))
    tick(len(samples))
    return rows


def _row(
    key: str,
    entries: list[Entry],
    read: Callable[[Member, int], bytes],
    packer: RowPacker,
    task: RowsTask,
) -> Cells:
    cells: Cells = {}
    described: Any = {}
    counts = Counter(entry.name[len(key) + 1 :].lower() for entry in entries)
    labels = sum(entry.name.endswith(".cls") for entry in entries)
    # Of `a.jpg` and `a.png`, the photo is the image.
    for name, size, place, link in sorted(entries, key=lambda one: not is_jpeg_name(one.name)):
        extension = name[len(key) + 1 :].lower()
        if place is None:
            raise SampleError(f"{name} is a link to {link}; pack it with tar --dereference")
        if counts[extension] > 1:
            raise SampleError(f"{name} is in the tar twice")
        extension = "cls" if extension.endswith(".cls") and labels == 1 else extension
        if extension not in _TEXTS:
            is_image = is_image_name(f".{extension}")
            head = read(place, HEAD_BYTES if extension.endswith("png") or not is_image else 16)
            cell = packer.file_cell(place, name, head, is_image=is_image)
            cells[_column(extension, cells, is_map=cell[0] == "map")] = cell
            continue
        if size > task.largest:
            raise SampleError(f"{name} is over the limit of --max-record-size")
        text = decode_text(read(place, size), name, task.text_encoding)
        if extension == "json":
            described = parse_json(text, name)
        elif extension == "cls":
            cells["label"] = text.strip()
        else:
            cells[extension] = text
    for name, cell in described.items() if isinstance(described, dict) else [("json", described)]:
        cells[f"json/{name}" if name in cells or name == "image" else name] = cell
    if split := _split_in(entries[0].name, task.file.path):
        cells.setdefault("split", split)
    return cells


def _split_in(member: str, shard: str) -> str | None:
    """That of the sample's folder, unless its shard is named after one."""
    split = split_of_folders(member.split("/")[:-1])
    if not split or values.split_of_file(storage.name_of(shard)):
        return None
    return None if values.split_of_folder(storage.folder_name_of(shard)) else split


def _column(extension: str, taken: Cells, *, is_map: bool) -> str:
    """`left.jpg` is `left`, as its format may change. A file that is no image keeps its own."""
    if not is_image_name(f".{extension}"):
        return extension
    name = extension.rpartition(".")[0] or ("mask" if is_map and "image" in taken else "image")
    return extension if name in taken else name


def exported_rows(file: Blob, _: str, layout: ExportLayout) -> Iterator[Cells]:
    columns = {column.member: column.name for column in layout.columns if column.member}
    members = (
        (*key_and_extension(inner_name(header.name)), read(header.size))
        for header, read in tar_members(file)
        if header.isreg()
    )
    seen: set[str] = set()
    for key, own in groupby(filter(lambda one: one[1], members), key=lambda one: one[0]):
        if key in seen:
            raise TfrecError(f"{file.path}: the files of {key} do not follow each other")
        seen.add(key)
        row: Cells = {}
        for _key, extension, data in own:
            if extension == "json":
                place = f"{file.path}/{key}.json"
                cells = parse_json(as_text(data), place)
                cells = cells if isinstance(cells, dict) else {extension: cells}
                try:
                    row |= {name: _with_bytes(cell) for name, cell in cells.items()}
                except SampleError as error:
                    raise TfrecError(f"{place}: {error}") from error
            else:
                stem, dot, _rest = extension.partition(".")
                is_image = not dot and is_image_name(f".{extension}")
                is_main = is_image or extension in (*FILE_TYPES, "bin")
                name = columns.get(MAIN_MEMBER if is_main else stem + dot, extension)
                if name in row:
                    raise TfrecError(f'{file.path}: {key} has two files for "{name}"')
                row[name] = data
        yield row


def _with_bytes(cell: Any) -> Any:
    return list(map(_with_bytes, cell)) if isinstance(cell, list) else as_spelled(cell)
