"""Writing framed records to a stream, as a whole file or as one part of a file."""

from array import array
from typing import BinaryIO

from tfrec_cli.records.compression import HEADERS, Deflater, trailer
from tfrec_cli.records.crc import crc32c

_LARGEST_PIECE = 2 << 20
_LARGEST_PLAIN_PIECE = 64 << 10  # a photo is then written alone, which saves a copy


class RecordWriter:
    """Keeps the count, size and CRC-32C of what it writes, so that nothing is read back."""

    def __init__(
        self,
        stream: BinaryIO,
        compression: str,
        *,
        first_part: bool = True,
        keeps_sizes: bool = False,
    ) -> None:
        self.records = self.size = self.crc = 0
        self.sizes = array("Q") if keeps_sizes else None
        self.deflater = Deflater(compression)
        self._stream, self._compression = stream, compression
        self._pending: list[bytes] = []
        self._pending_size = 0
        self._largest_piece = _LARGEST_PLAIN_PIECE if compression == "none" else _LARGEST_PIECE
        if first_part:
            self._emit(HEADERS[compression])

    def add(self, framed: bytes) -> None:
        self.records += 1
        if self.sizes is not None:
            self.sizes.append(len(framed))
        self._pending.append(framed)
        self._pending_size += len(framed)
        if self._pending_size >= self._largest_piece:
            self.end_piece()

    def end_piece(self) -> None:
        """Write what is pending. The bytes that follow do not depend on the bytes before."""
        for data in self.deflater.piece(b"".join(self._pending)):
            self._emit(data)
        self._pending, self._pending_size = [], 0

    def end_file(self) -> None:
        self.end_piece()
        self._emit(trailer(self._compression, [self.deflater.checksum]))

    def _emit(self, data: bytes) -> None:
        self._stream.write(data)
        self.size += len(data)
        self.crc = crc32c(data, self.crc)
