"""A table that holds its files: Parquet, WebDataset, rows from Python, or pixels in cells.

Its rows have only small cells. Files and long cells stay on disk, and a cell says where.
"""

import contextlib
import hashlib
import marshal
import re
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, BinaryIO, Self

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Blob, Member
from tfrec_cli.core.text import as_bytes
from tfrec_cli.core.values import VALUE_TYPES, ValueType
from tfrec_cli.images import png
from tfrec_cli.images.formats import sniff, suffix_for
from tfrec_cli.records.example import Feature, serialize_feature
from tfrec_cli.sources.formats.table.cells import EmbeddedFile, LongCell
from tfrec_cli.sources.formats.table.parsing import Cells, Table

HEAD_BYTES = 4096  # of a file, to tell what it is
_ROWS_PACKED_TOGETHER = 1024
_LONGEST_TEXT, _LONGEST_LIST = 512, 64
_MAY_HAVE_ROLE = re.compile(
    r"label|class|categor|target|box|object|annot|area|crowd|encodedpixels|rle", re.IGNORECASE
)
_TYPES: dict[type, ValueType] = {**VALUE_TYPES, str: "bytes"}
_GRAY, _PALETTE = 0, 3  # PNG's colour types


@dataclass
class PackedRows:
    """Some rows of one file."""

    file: Blob
    first: int = 1  # the number of its first row
    count: int = 0
    chunks: list[bytes] = field(default_factory=list)
    containers: list[str] = field(default_factory=list)
    # For each column, how many cells hold an "image", a "map" (a gray or palette PNG) or a "file".
    columns: dict[str, Counter[str]] = field(default_factory=dict)
    class_names: dict[tuple[str, ...], list[str]] = field(default_factory=dict)  # by their field
    not_stored: Counter[str] = field(default_factory=Counter)


class RowPacker:
    """Collects rows. What cannot be read in place is copied to the file `spool`."""

    def __init__(self, rows: PackedRows, spool: str, named: Sequence[str]) -> None:
        """`named` are the columns that options name, which the parent must see."""
        self.rows, self._spool, self._named = rows, spool, named
        self._stack = contextlib.ExitStack()
        self._stream: BinaryIO | None = None
        self._pending: list[Cells | str] = []
        self._digest = hashlib.sha256()

    @property
    def checksum(self) -> str:
        """Of all that was copied to disk."""
        return self._digest.hexdigest()[:20]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._flush()
        self._stack.__exit__(*error)

    def add(self, row: Cells | SampleError) -> None:
        """A row's files are cells from `file_cell`."""
        self.rows.count += 1
        if isinstance(row, SampleError):
            self._pending.append(str(row))
        else:
            for name, cell in row.items():
                kinds = self.rows.columns.setdefault(name, Counter())
                if isinstance(cell, tuple):
                    kinds[cell[0]] += 1
                elif isinstance(cell, str | list | bytes) and len(cell) > 1:
                    row[name] = self._spool_if_long(name, cell)
            self._pending.append(row)
        if len(self._pending) == _ROWS_PACKED_TOGETHER:
            self._flush()

    def spooled(self, data: bytes) -> Member:
        if self._stream is None:
            store = storage.store_for(self._spool)
            self._stream = self._stack.enter_context(store.create_scratch(self._spool))
        place = Member(self._spool, self._stream.tell(), len(data))
        self._stream.write(data)
        self._digest.update(zlib.crc32(data).to_bytes(4))
        return place

    def file_cell(
        self, place: Member, name: str, head: bytes, *, is_image: bool
    ) -> tuple[Any, ...]:
        """With `is_image` it is meant to be one, whatever its first bytes are."""
        image_format = sniff(head)
        is_map = image_format == "png" and png.colour_type(head) in (_GRAY, _PALETTE)
        kind = "map" if is_map else "image" if image_format or is_image else "file"
        return kind, *self._packed(place), name, image_format or ""

    def array_cell(self, pixels: Array, name: str) -> tuple[Any, ...]:
        from tfrec_cli.images.arrayfiles import npy_bytes

        is_map = pixels.dtype.kind in "biu" and pixels.shape[2:] in ((), (1,))
        return (
            "map" if is_map else "image",
            *self._packed(self.spooled(npy_bytes(pixels))),
            name,
            "",
        )

    def _packed(self, place: Member) -> tuple[int, int, int]:
        if place.container not in self.rows.containers:
            self.rows.containers.append(place.container)
        return self.rows.containers.index(place.container), place.offset, place.size

    def _spool_if_long(self, name: str, cell: Any) -> Any:
        """Move a long cell, such as a caption or an embedding, to disk as a serialised feature."""
        items = cell if isinstance(cell, list) else [cell]
        has_long_text = any(
            isinstance(one, str | bytes) and len(one) > _LONGEST_TEXT for one in items
        )
        if not (has_long_text or len(items) > _LONGEST_LIST):
            return cell
        types = {_TYPES.get(type(one)) for one in items}
        if types == {"int64", "float"}:
            types = {"float"}
        value_type = types.pop() if len(types) == 1 else None
        has_role = name in self._named or _MAY_HAVE_ROLE.search(name)
        if value_type is None or (has_role and not isinstance(items[0], bytes)):
            return cell
        if value_type == "int64" and not -(2**63) <= min(items) <= max(items) < 2**63:
            return cell
        values = [as_bytes(one) if isinstance(one, str) else one for one in items]
        place = self.spooled(serialize_feature(Feature(value_type, values)))
        return "long", *self._packed(place), value_type, len(cell) if cell is items else None

    def _flush(self) -> None:
        self.rows.chunks.append(zlib.compress(marshal.dumps(self._pending), 1))
        self._pending = []


class PackedTable(Table):
    """The rows of one split's files, numbered through all of them."""

    is_typed = True

    def __init__(self, path: str, parts: Sequence[PackedRows]) -> None:
        self.path, self._parts = path, parts
        self._ends = list(accumulate(part.count for part in parts))
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for part in parts:
            for name, own in part.columns.items():
                kinds[name].update(own)
        self.columns = list(kinds)
        self.embedded = {name: _kind_of(own) for name, own in kinds.items() if own}
        self.class_names = {
            column: list(dict.fromkeys(tuple(one.class_names.get(column, ())) for one in parts))
            for column in {column for part in parts for column in part.class_names}
        }

    def place(self, line: int) -> str:
        number = bisect_left(self._ends, line)
        part = self._parts[number]
        return f"{part.file.path}:{part.first + line - 1 - (self._ends[number] - part.count)}"

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        line = 0
        for part in self._parts:
            rows = (row for chunk in part.chunks for row in marshal.loads(zlib.decompress(chunk)))
            for number, row in enumerate(rows, part.first):
                line += 1
                if isinstance(row, str):
                    yield line, SampleError(row, "bad-row")
                    continue
                for name, cell in row.items():
                    if isinstance(cell, tuple):
                        row[name] = _unpacked(cell, part, number)
                yield line, row


def _kind_of(counts: Counter[str]) -> str:
    if counts["file"] > 3 * (counts["image"] + counts["map"]):
        return "file"
    return "map" if counts["map"] > counts["image"] else "image"


def _unpacked(cell: tuple[Any, ...], part: PackedRows, row: int) -> EmbeddedFile | LongCell:
    kind, container, offset, size, *details = cell
    file, place = part.file, Member(part.containers[container], offset, size)
    if kind == "long":
        value_type, length = details
        return LongCell(Blob(file.path, size, file.version, None, place), value_type, length)
    name, image_format = details
    suffix = suffix_for(image_format) if image_format else ""
    name = name or f"{storage.stem_of(file.path)}-{row}{suffix}"
    return EmbeddedFile(Blob(f"{file.path}/{name}", size, file.version, None, place), name)
