"""Where a cell's bytes lie in a Parquet file on disk, so that an image needs no copy in staging."""

from typing import Any, BinaryIO

from tfrec_cli.core.sample import Member

_LENGTH_SIZE = 4  # before each value
_LONGEST_PAGE_HEADER = 64 << 10


class CellPlaces:
    """Follows one row group's uncompressed columns. A place is given only if its bytes match."""

    def __init__(self, path: str, stream: BinaryIO | None, group: Any) -> None:
        self._path, self._stream = path, stream
        chunks = map(group.column, range(group.num_columns))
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
        for gap in (_LENGTH_SIZE, _LONGEST_PAGE_HEADER):
            self._stream.seek(start)
            found = self._stream.read(gap + len(data))
            at = found.find(data[:256])
            if at >= 0 and found.startswith(data, at):
                self._next[column] = start + at + len(data)
                return Member(self._path, start + at, len(data))
        return None
