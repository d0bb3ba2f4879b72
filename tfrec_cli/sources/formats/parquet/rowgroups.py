"""Reading a Parquet file's rows in a worker, a row group at a time."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import AN_LFS_POINTER
from tfrec_cli.dataset.exports import ExportLayout
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.images.formats import is_image_name, sniff
from tfrec_cli.sources.formats.containers import RowsTask
from tfrec_cli.sources.formats.parquet.places import CellPlaces
from tfrec_cli.sources.formats.table.packed import HEAD_BYTES, PackedRows, RowPacker
from tfrec_cli.sources.formats.table.parsing import Cells
from tfrec_cli.storage.archives import in_place

_BATCH_BYTES = 1 << 20
_UNLABELLED = -1
_PANDAS_INDEX = "__index_level_0__"


@contextlib.contextmanager
def open_parquet(file: Blob, scratch: str) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    import pyarrow

    if file.member:
        file = file._replace(member=in_place(file, lambda: scratch))
    is_local = storage.is_on_disk(file)
    buffer_size = _BATCH_BYTES if is_local else 0  # elsewhere, a column at a time
    with pyarrow.OSFile(file.path) if is_local else storage.open_blob(file) as stream:
        try:
            yield parquet.ParquetFile(
                stream, pre_buffer=False, buffer_size=buffer_size, page_checksum_verification=True
            )
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            stream.seek(0)
            is_pointer = stream.read(7) == b"version"
            cause = f"it is {AN_LFS_POINTER}" if is_pointer else error
            cause = " ".join(str(cause).split())
            raise TfrecError(f"{file.path}: cut short, damaged or not Parquet: {cause}") from error


def _rows(parquet: Any, group: int) -> Iterator[Cells]:
    about = parquet.metadata.row_group(group)
    step = min(max(about.num_rows * _BATCH_BYTES // max(about.total_byte_size, 1), 1), 8192)
    for batch in parquet.iter_batches(step, [group], use_threads=False):
        yield from _with_times_as_text(batch).to_pylist()


def _with_times_as_text(batch: Any) -> Any:
    """Nanoseconds would need pandas."""
    import pyarrow

    for number, column in enumerate(batch.schema):
        if pyarrow.types.is_temporal(column.type):
            batch = batch.set_column(number, column.name, batch.column(number).cast("string"))
    return batch


def pack_rows(task: RowsTask, tick: Callable[[int], None]) -> PackedRows:
    with open_parquet(task.file, task.scratch) as parquet:
        names, groups = parquet.schema_arrow.names, parquet.num_row_groups
        if twice := [name for name in names if names.count(name) > 1]:
            raise TfrecError(f'{task.file.path}: two columns are called "{twice[0]}"')
        own = range(groups * task.part // task.parts, groups * (task.part + 1) // task.parts)
        sizes = (parquet.metadata.row_group(group).num_rows for group in range(own.start))
        rows = PackedRows(task.file, first=1 + sum(sizes))
        described = _described(parquet.schema_arrow.metadata)
        rows.class_names = {path: one["names"] for path, one in described if one.get("names")}
        images = {path[0] for path, one in described if one["_type"] == "Image" and not path[1:]}
        labels = [path[0] for path in rows.class_names if not path[1:]]
        constants = _partition(task.file.path)
        is_local = storage.is_on_disk(task.file)
        with (
            RowPacker(rows, task.spool, (*task.named, *labels)) as packer,
            storage.open_blob(task.file) if is_local else contextlib.nullcontext() as stream,
        ):
            for group in own:
                places = CellPlaces(task.file.path, stream, parquet.metadata.row_group(group))
                for row in _rows(parquet, group):
                    if not isinstance(index := row.pop(_PANDAS_INDEX, 0), int):
                        row.setdefault("index", index)
                    row |= {name: None for name in labels if row.get(name) == _UNLABELLED}
                    cells = {
                        k: _cell(k, cell, packer, places, k in images) for k, cell in row.items()
                    }
                    packer.add(constants | cells)
                tick(parquet.metadata.row_group(group).num_rows)
    return rows


def _described(metadata: dict[bytes, bytes] | None) -> list[tuple[tuple[str, ...], dict[str, Any]]]:
    """Each of Hugging Face's images and ClassLabels, with the names that lead to it."""
    try:
        pending = [((), json.loads((metadata or {})[b"huggingface"])["info"]["features"])]
    except (KeyError, ValueError, TypeError):
        return []
    found: list[Any] = []
    path: Any
    while pending:
        path, feature = pending.pop()
        if isinstance(feature, list):
            pending += ((path, one) for one in feature)
        elif not isinstance(feature, dict):
            continue
        elif not isinstance(feature.get("_type"), str):
            pending += (((*path, name), one) for name, one in feature.items())
        elif "feature" in feature:
            pending.append((path, feature["feature"]))
        elif path:
            found.append((path, feature))
    return found


def _partition(path: str) -> Cells:
    """Spark and Hive leave a column out of the files, and put it in their folders' names."""
    pairs = (folder.partition("=") for folder in path.split("/")[-2::-1])
    cells: Cells = {}
    for name, equals, text in pairs:
        if not equals:
            break
        text = unquote(text)
        cell = int(text) if values.type_of_text(text) == "int64" else text
        cells[unquote(name)] = None if text == "__HIVE_DEFAULT_PARTITION__" else cell
    return cells


def _is_file(cell: Any) -> bool:
    return isinstance(cell, dict) and "bytes" in cell and cell.keys() <= {"bytes", "path"}


def _cell(column: str, cell: Any, packer: RowPacker, places: CellPlaces, is_image: bool) -> Any:
    name = ""
    if _is_file(cell):
        name = str(cell.get("path") or "")
        if cell["bytes"] is None:
            return name or None
        cell = cell["bytes"]
    elif not isinstance(cell, bytes) or not (sniff(cell) or file_type(cell) or is_image):
        return _plain(cell)
    is_image = is_image or is_image_name(name)
    place = places.find(column, cell) or packer.spooled(cell)
    return packer.file_cell(place, name, cell[:HEAD_BYTES], is_image=is_image)


def _plain(cell: Any, *, is_nested: bool = False) -> Any:
    """A cell as JSON would have it, except that bytes stay bytes where a feature can hold them."""
    if _is_file(cell) and not is_nested:
        cell = cell["bytes"]
    if isinstance(cell, bytes):
        return {"base64": base64.b64encode(cell).decode()} if is_nested else cell
    if isinstance(cell, str | int | float | None):
        return cell
    if isinstance(cell, dict):
        return {name: _plain(one, is_nested=True) for name, one in cell.items()}
    if isinstance(cell, list | tuple):
        is_nested = is_nested or any(isinstance(one, list | tuple | None) for one in cell)
        return [_plain(one, is_nested=is_nested) for one in cell]
    return float(cell) if type(cell).__name__ == "Decimal" else str(cell)


def exported_rows(file: Blob, scratch: str, _: ExportLayout) -> Iterator[Cells]:
    with open_parquet(file, scratch) as parquet:
        for group in range(parquet.num_row_groups):
            for row in _rows(parquet, group):
                row.pop(_PANDAS_INDEX, None)
                yield {name: _plain(cell) for name, cell in row.items()}
