"""Rows from Python: dicts whose cells may be paths, bytes, arrays and Pillow images."""

import base64
import datetime
import decimal
import hashlib
import io
import os
import uuid
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.images.formats import sniff, suffix_for
from tfrec_cli.sources.formats.table.columnroles import is_named_like_picture
from tfrec_cli.sources.formats.table.nested import NESTED
from tfrec_cli.sources.formats.table.packed import HEAD_BYTES, PackedRows, PackedTable, RowPacker
from tfrec_cli.sources.formats.table.parsing import folded
from tfrec_cli.sources.kind import Source
from tfrec_cli.storage.archives import scratch_file

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_SMALLEST_SIDE = 8  # an array of N x 4 is more likely points or boxes


class PythonRows(os.PathLike[str]):
    """They take the place of standard input: a table that is read once, and lies in no folder."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self.rows = rows

    def __fspath__(self) -> str:
        return STDIN


def rows_or_paths(source: Any) -> Any:
    """The `source` of `convert`, with each iterable of dicts wrapped. One item of it is taken."""
    if isinstance(source, Mapping):
        return {split: rows_or_paths(own) for split, own in source.items()}
    is_iterable = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    if isinstance(source, str | bytes | os.PathLike) or not is_iterable:
        return source
    rest = iter(source)
    first = list(islice(rest, 1))
    return (
        PythonRows(chain(first, rest))
        if first and isinstance(first[0], Mapping)
        else [*first, *rest]
    )


def rows_by_split(source: Any) -> dict[str | None, Iterable[Any]]:
    parts = source if isinstance(source, Mapping) else {None: source}
    return {
        split and values.split_name(split): own.rows
        for split, own in parts.items()
        if isinstance(own, PythonRows)
    }


def rows_of(source: Source) -> Iterable[Any] | None:
    """`convert` lends them to the source that stands for them."""
    return source.records.rows.get(source.split) if source.path == STDIN else None


def table_of_rows(rows: Iterable[Any], source: Source) -> PackedTable:
    if source.options.columns:
        raise UsageError("--columns does not apply to rows, which name their own")
    options, path = source.options, f"{source.split} rows" if source.split else "rows"
    pictures = [*options.image_column, *filter(None, [options.mask_column])]
    named = [*pictures, *filter(None, (options.label_column, options.split_column))]
    packed = PackedRows(Blob(path, 0, ""))
    with RowPacker(packed, scratch_file(source.records.scratch(()), path), named) as packer:
        cells = _CellPacker(packer, pictures, options.file_column)
        for number, row in enumerate(rows, 1):
            if not (isinstance(row, Mapping) and all(isinstance(name, str) for name in row)):
                raise TfrecError(f"{path}:{number}: expected a dict with text for keys")
            try:
                packer.add({str(name): cells.packed(name, cell) for name, cell in row.items()})
            except SampleError as error:
                packer.add(error)
    # Only their content tells these rows from those of an earlier run.
    packed.file = packed.file._replace(version=packer.checksum)
    table = PackedTable(path, [packed])
    table.names_files = True
    return table


class _CellPacker:
    """Turns a cell into what `RowPacker` takes."""

    def __init__(self, packer: RowPacker, pictures: list[str], files: list[str]) -> None:
        self._packer, self._files = packer, files
        self._has_pictures = dict.fromkeys(pictures, True)  # a column's first array decides

    def packed(self, column: str, cell: Any) -> Any:
        from PIL import Image

        if isinstance(cell, Mapping) and cell.keys() == {"bytes", "path"}:  # as in `datasets`
            cell = cell["bytes"] or cell["path"]
        if isinstance(cell, Image.Image):
            return self._file(column, _encoded(cell))
        if isinstance(cell, bytes | bytearray | memoryview):
            data = bytes(cell)
            is_file = column in self._files or self._has_pictures.get(column)
            return self._file(column, data) if is_file or sniff(data) or file_type(data) else data
        if hasattr(cell, "__array__"):
            import numpy as np

            if (cell := np.asarray(cell)).ndim > 1 and self._is_picture(column, cell):
                name = f"{_digest(cell.tobytes())}.npy"
                return self._packer.array_cell(cell, name)
        plain = _plain(cell)
        return None if plain != plain else plain  # NaN is pandas's empty cell

    def _is_picture(self, column: str, array: Array) -> bool:
        if array.dtype.kind not in "biuf" or folded(column) in NESTED:
            return False
        is_large = array.ndim <= 3 and sorted(array.shape)[-2] >= _SMALLEST_SIDE
        return self._has_pictures.setdefault(column, is_large or is_named_like_picture(column))

    def _file(self, column: str, data: bytes) -> tuple[Any, ...]:
        name = _digest(data) + (suffix_for(found) if (found := sniff(data)) else "")
        is_image = column not in self._files and self._has_pictures.get(column, False)
        place = self._packer.spooled(data)
        return self._packer.file_cell(place, name, data[:HEAD_BYTES], is_image=is_image)


def _digest(data: bytes) -> str:
    """As a name, it keeps an image in its split when rows are added or change places."""
    return hashlib.sha256(data).hexdigest()[:16]


def _encoded(image: Any) -> bytes:
    buffer = io.BytesIO()
    try:
        if image.mode in _PNG_MODES:
            image.save(buffer, "PNG", compress_level=3)
        else:
            image.save(buffer, "TIFF")
    except (OSError, ValueError) as error:
        raise SampleError(f"Pillow cannot save its image: {error}") from error
    return buffer.getvalue()


def _plain(cell: Any) -> Any:
    """A cell as JSON would have it, in exactly Python's own types."""
    if cell is None or type(cell) in (bool, int, float, str):
        return cell
    if hasattr(cell, "tolist"):
        return _plain(cell.tolist())
    if isinstance(cell, bytes):
        return {"base64": base64.b64encode(cell).decode()}
    if isinstance(cell, os.PathLike):
        return os.fsdecode(cell)
    if isinstance(cell, Mapping):
        return {str(name): _plain(one) for name, one in cell.items()}
    if isinstance(cell, list | tuple | range):
        return list(map(_plain, cell))
    if isinstance(cell, int):
        return int(cell)
    if isinstance(cell, float | decimal.Decimal):
        return float(cell)
    if isinstance(cell, str | datetime.date | datetime.time | uuid.UUID):
        return str(cell)
    raise SampleError(f"a cell holds a {type(cell).__name__}, which no feature can")
