"""gzip and zlib around a record stream: recognising, reading, and writing in independent pieces."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.records.crc import CRC32_POLYNOMIAL, join_adlers, join_crcs
from tfrec_cli.records.framing import HEADER_SIZE, checked_length

SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zz"}
HEADERS = {"none": b"", "gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "zlib": b"\x78\x9c"}
SNIFF_SIZE = 4096
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_LEVEL = 2  # isal's default: over ten times as fast as zlib's, and within a fifth of its size
_FINAL_BLOCK = b"\x03\x00"
_INPUT_SIZE = 256 << 10


class StreamBroken(TfrecError):
    """A compressed stream is cut short or damaged."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.code, self.cause = code, cause


def recognise(head: bytes) -> str:
    """Tell the compression from a file's first bytes. A plain file can start with either magic."""
    if checked_length(head) is not None:
        return "none"
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        # One plain file in 2,000 starts like this, and its length ends in four zero bytes.
        return "zlib" if holds_records(head, "zlib") or head[4:8] != bytes(4) else "none"
    return "none"


def holds_records(head: bytes, compression: str) -> bool:
    """Whether a file's first bytes inflate to a sound header, or to an empty stream."""
    if compression == "none":
        return checked_length(head) is not None
    inflater = zlib.decompressobj(_WINDOW_BITS[compression])
    try:
        start = inflater.decompress(head, HEADER_SIZE)
    except zlib.error:
        return False
    return checked_length(start) is not None or (inflater.eof and not start)


class Inflater:
    """Reads any number of gzip members, or one zlib stream, and insists on a clean ending."""

    def __init__(self, read: Callable[[int], bytes], compression: str) -> None:
        from isal import isal_zlib

        self.members = 1
        self._read, self._compression, self._isal = read, compression, isal_zlib
        self._inflater = isal_zlib.decompressobj(_WINDOW_BITS[compression])
        self._input = b""

    def read(self, size: int) -> bytes:
        while True:
            if self._inflater.eof and not self._next_member():
                return b""
            data = self._input or self._read(_INPUT_SIZE)
            try:
                output = self._inflater.decompress(data, size)
            except self._isal.error as error:  # type: ignore[misc]  # its stub lacks the base
                cause = f"the {self._compression} data is damaged at or after this point ({error})"
                raise StreamBroken("bad-compression", cause) from error
            ended = self._inflater.eof
            self._input = self._inflater.unused_data if ended else self._inflater.unconsumed_tail
            if output:
                return output
            if not data and not ended:
                cause = f"the file is cut short: its {self._compression} stream does not end"
                raise StreamBroken("truncated", cause)

    def _next_member(self) -> bool:
        self._input += self._read(2)
        if not self._input:
            return False
        if self._compression == "zlib" or not self._input.startswith(b"\x1f\x8b"):
            cause = f"more bytes follow the end of the {self._compression} stream"
            raise StreamBroken("bad-compression", cause)
        self._inflater = self._isal.decompressobj(_WINDOW_BITS["gzip"])
        self.members += 1
        return True


def readable_beginning(read: Callable[[int], bytes], compression: str) -> Iterator[bytes | None]:
    """Inflate every byte that precedes the damage, and end with None if there is damage.

    A failing call loses its output, so it is repeated bytewise from a copy, which only zlib makes.
    """
    inflater: Any = zlib.decompressobj(_WINDOW_BITS[compression])
    data = b""
    while data := data or read(SNIFF_SIZE * 4):
        if inflater.eof:
            inflater = zlib.decompressobj(_WINDOW_BITS[compression])
        before = inflater.copy()
        try:
            yield inflater.decompress(data)
        except zlib.error:
            try:
                for index in range(len(data)):
                    yield before.decompress(data[index : index + 1])
            except zlib.error:
                break
        data = inflater.unused_data
    if data or not inflater.eof:
        yield None


class Checksum(NamedTuple):
    """What a compressed stream's trailer needs to know about some uncompressed bytes."""

    value: int
    length: int


class Deflater:
    """Compresses pieces that stand alone, so that any process can make any part of one member.

    TensorFlow can silently lose the members after the first, so there is never a second one.
    """

    def __init__(self, compression: str) -> None:
        self._compression = compression
        self.checksum = Checksum(1 if compression == "zlib" else 0, 0)

    def piece(self, data: bytes) -> tuple[bytes, ...]:
        """What is to be written for some data, in order."""
        if self._compression == "none" or not data:
            return (data,)
        from isal import isal_zlib

        update = isal_zlib.crc32 if self._compression == "gzip" else isal_zlib.adler32
        self.checksum = Checksum(
            update(data, self.checksum.value), self.checksum.length + len(data)
        )
        deflater = isal_zlib.compressobj(_LEVEL, wbits=-15)
        return deflater.compress(data), deflater.flush(isal_zlib.Z_SYNC_FLUSH)


def trailer(compression: str, parts: Iterable[Checksum]) -> bytes:
    """The bytes that close a stream made of these parts."""
    if compression == "none":
        return b""
    total, length = Deflater(compression).checksum
    for part in parts:
        if compression == "gzip":
            total = join_crcs(total, part.value, part.length, CRC32_POLYNOMIAL)
        else:
            total = join_adlers(total, part.value, part.length)
        length += part.length
    if compression == "gzip":
        return _FINAL_BLOCK + struct.pack("<II", total, length & 0xFFFFFFFF)
    return _FINAL_BLOCK + struct.pack(">I", total)
