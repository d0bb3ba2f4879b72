"""Reading a file that lies inside another. Its Blob says where, so a worker needs no listing."""

import errno
import io
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

from tfrec_cli.core.sample import BARE, Blob, Member
from tfrec_cli.storage.base import Store

STORED, DEFLATED = 0, 8  # zip's methods
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_USUAL_HEADER_SIZE = 512
_BUFFER_SIZE = 64 << 10


class DamagedMember(OSError):
    """A member's bytes are not those that its archive lists."""

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(errno.EBADMSG, f"it is damaged in its archive ({cause})", path)
        self._given = path, str(cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return DamagedMember, self._given


class RangeReader(io.RawIOBase):
    """`size` bytes as a seekable file. `fetch` gives those from a start up to a stop."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = self._fetch(self._position, stop) if stop > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def read_member(blob: Blob, member: Member, store: Store) -> bytes:
    """One request in the usual case, and never more bytes than the listing states."""
    path, start, size, method, crc = member
    if method not in (BARE, STORED, DEFLATED):
        with open_member(blob, member, store) as stream:
            return stream.read()
    if method == BARE:
        data = store.read_range(path, start, start + size)
    else:
        data = _unzipped(blob, member, store)
    if len(data) != blob.size:
        raise DamagedMember(blob.path, f"{len(data):,} bytes in place of {blob.size:,}")
    if method != BARE and _isal().crc32(data) != crc:
        raise DamagedMember(blob.path, "its checksum does not match")
    return data


def _unzipped(blob: Blob, member: Member, store: Store) -> bytes:
    path, start, size, method, _ = member
    found = store.read_range(path, start, start + _USUAL_HEADER_SIZE + size)
    if (skipped := _header_size(found, blob)) > _USUAL_HEADER_SIZE:
        found = store.read_range(path, start, start + skipped + size)
    if method == STORED:
        return found[skipped : skipped + size]
    try:
        packed = memoryview(found)[skipped : skipped + size]
        return bytes(_isal().decompressobj(-15).decompress(packed, blob.size + 1))
    except _isal().error as error:
        raise DamagedMember(blob.path, error) from error


def _isal() -> Any:
    from isal import isal_zlib

    return isal_zlib


def _header_size(head: bytes, blob: Blob) -> int:
    magic, name_size, extra_size = _LOCAL_HEADER.unpack_from(head.ljust(_LOCAL_HEADER.size))
    if magic != b"PK\3\4":
        raise DamagedMember(blob.path, "its header is missing")
    return int(_LOCAL_HEADER.size + name_size + extra_size)


def data_offset(blob: Blob, member: Member, store: Store) -> int:
    """Where a member's bytes start, compressed or not."""
    if member.method == BARE:
        return member.offset
    head = store.read_range(member.container, member.offset, member.offset + _LOCAL_HEADER.size)
    return member.offset + _header_size(head, blob)


def open_member(blob: Blob, member: Member, store: Store) -> BinaryIO:
    """A zip's member is checked when it has been read to its end, and is slow to seek in."""
    start = data_offset(blob, member, store)
    window = RangeReader(
        lambda low, high: store.read_range(member.container, start + low, start + high), member.size
    )
    packed = io.BufferedReader(window, store.read_size or _BUFFER_SIZE)
    if member.method == BARE:
        return packed
    import zipfile

    info = zipfile.ZipInfo(blob.path)
    info.compress_type, info.CRC = member.method, member.crc
    info.compress_size, info.file_size = member.size, blob.size
    unpacked = zipfile.ZipExtFile(packed, "r", info)

    def fetch(low: int, high: int) -> bytes:
        try:
            unpacked.seek(low)
            data = unpacked.read(high - low)
        except Exception as error:  # each decompressor has its own
            if isinstance(error, OSError) and error.errno:  # from the store
                raise
            raise DamagedMember(blob.path, str(error) or "it ends early") from error
        if len(data) < high - low:
            raise DamagedMember(blob.path, "it ends early")
        return data

    return io.BufferedReader(RangeReader(fetch, blob.size), _BUFFER_SIZE)
