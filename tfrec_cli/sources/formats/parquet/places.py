"""Where a cell's bytes lie in a Parquet file on disk, so that an image needs no copy in staging."""

from typing import Any, BinaryIO

from tfrec_cli.core.sample import Member

_LENGTH_SIZE = 4  # before each value
_END_SIZE, _LONGEST_PAGE_HEADER = 256, 32 << 10


class CellPlaces:
    """Follows one row group's uncompressed columns."""

    def __init__(self, path: str, stream: BinaryIO | None, group: Any) -> None:
        self._path, self._stream = path, stream
        chunks = list(map(group.column, range(group.num_columns)))
        self._plain = {
            chunk.path_in_schema.removesuffix(".bytes")
            for chunk in chunks
            if set(chunk.encodings) <= {"PLAIN", "RLE", "BIT_PACKED"}
        }
        self._next: dict[str, int] = {
            chunk.path_in_schema.removesuffix(".bytes"): chunk.dictionary_page_offset
            or chunk.data_page_offset
            for chunk in chunks
            if chunk.compression == "UNCOMPRESSED"
        }

    def find(self, column: str, data: bytes) -> Member | None:
        """After one miss, as with a dictionary's repeated value, the column is not searched."""
        if not (self._stream and data and (start := self._next.pop(column, None))):
            return None
        head, tail = (
            len(data).to_bytes(_LENGTH_SIZE, "little") + data[:_END_SIZE],
            data[-_END_SIZE:],
        )
        for gap in (0, _LONGEST_PAGE_HEADER):
            self._stream.seek(start)
            if (at := self._stream.read(gap + len(head)).find(head)) < 0:
                continue
            offset = start + at + _LENGTH_SIZE
            # Only in a plain column is the value that follows the last one sure to be this row's.
            wanted = tail if column in self._plain and not at else data
            self._stream.seek(offset + len(data) - len(wanted))
            if self._stream.read(len(wanted)) == wanted:
                self._next[column] = offset + len(data)
                return Member(self._path, offset, len(data))
        return None
