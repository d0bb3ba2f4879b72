"""The one reader of record streams. It describes damage; its callers decide what to do about it.

Records come in blocks of about a megabyte, so that the loops over small records stay tight.
Headers are checked as blocks are formed. Payloads are checked on request, because the length of a
record with a bad payload is still good and reading can go on after it.
"""

import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.core.text import AN_LFS_POINTER, human_size, plural
from tfrec_cli.records.compression import StreamBroken
from tfrec_cli.records.crc import MASK_DELTA, crc32c
from tfrec_cli.records.framing import (
    BAD_PAYLOAD,
    FOOTER,
    FOOTER_SIZE,
    HEADER_SIZE,
    OVERHEAD,
    checked_length,
)

T = TypeVar("T")

BLOCK_SIZE = 1 << 20
_LARGEST_READ = 16 << 20
_WORTH_A_SEEK = 16 << 10
_JUMPS_IN_A_BLOCK = 4096
_JOINED_RECORDS, _JOINED_SIZE = 2048, 4 << 20
_KNOWN_HEADERS = 1 << 16
_OTHER_FILES = {  # what a failed download leaves, by its first bytes in lower case
    b"version http": AN_LFS_POINTER,
    b"<!doctype ht": "an HTML page",
    b"<html": "an HTML page",
    b"<?xml versio": "XML text, such as a server's error",
    b"/annex/objec": "a git-annex pointer; fetch the real file with: git annex get",
    b"pk\x03\x04\x14\x00": "a ZIP archive; unpack it first",
}


class Readable(Protocol):
    """A stream of bytes. A read may return fewer than were asked for."""

    def read(self, size: int, /) -> bytes: ...


class Position(NamedTuple):
    """A record's number, and its offset in the uncompressed stream."""

    record: int = 0
    offset: int = 0


START = Position()


class Block(NamedTuple):
    """Whole records in a row. Record i of the block is data[bounds[i]:bounds[i + 1]]."""

    start: Position
    data: bytes
    bounds: list[int]

    @property
    def records(self) -> int:
        return len(self.bounds) - 1

    @property
    def end(self) -> Position:
        return self.position(self.records)

    def position(self, index: int) -> Position:
        offset = self.start.offset + self.bounds[index] - self.bounds[0]
        return Position(self.start.record + index, offset)

    def offsets(self) -> Iterator[int]:
        return map((self.start.offset - self.bounds[0]).__add__, self.bounds[:-1])

    def positions(self) -> Iterator[Position]:
        return map(Position._make, enumerate(self.offsets(), self.start.record))

    def payloads(self) -> list[bytes]:
        data = self.data
        return [data[a + HEADER_SIZE : b - FOOTER_SIZE] for a, b in pairwise(self.bounds)]

    def placed_payloads(self) -> Iterator[tuple[Position, bytes]]:
        return zip(self.positions(), self.payloads(), strict=True)

    def framed(self) -> list[bytes]:
        data = self.data
        return [data[a:b] for a, b in pairwise(self.bounds)]

    def between(self, first: int, stop: int) -> "Block":
        """The part of the block that holds the stream's records from `first` up to `stop`."""
        low = min(max(first - self.start.record, 0), self.records)
        high = max(stop - self.start.record, low)
        return Block(self.position(low), self.data, self.bounds[low : high + 1])

    def bad_payloads(self) -> Iterator[Damage]:
        view, stored_crc = memoryview(self.data), FOOTER.unpack_from
        for start, end in pairwise(self.bounds):
            crc = crc32c(view[start + 12 : end - 4])  # masked_crc, inlined: this loop is `verify`
            if ((crc >> 15 | crc << 17) + MASK_DELTA) & 0xFFFFFFFF != stored_crc(view, end - 4)[0]:
                position = self.position(bisect_left(self.bounds, start))
                yield Damage("payload-crc", *position, BAD_PAYLOAD)


def read_blocks(
    stream: Readable, max_record_size: int, start: Position = START, *, skim: bool = False
) -> Iterator[Block]:
    """Yield all records with sound headers, then raise Damage unless the stream ends cleanly.

    With `skim` the stream must be seekable: large payloads are jumped over, and only the bounds of
    the blocks are of use.
    """
    sizes, wanted = _RecordSizes(max_record_size), _WORTH_A_SEEK
    try:
        # Reads start small, for those who want few records, and again after each jump.
        while data := stream.read(wanted):
            wanted = min(wanted * 4, BLOCK_SIZE)
            block = Block(start, data, _whole_records(data, sizes))
            if block.records:
                yield block
            start, rest = block.end, data[block.bounds[-1] :]
            if skim:
                bounds, rest = _jump_over_large_records(stream, rest, sizes)
                if len(bounds) > 1:
                    yield (block := Block(start, b"", bounds))
                    start, wanted = block.end, _WORTH_A_SEEK
            if rest:
                yield (block := _completed(stream, rest, start, sizes))
                start = block.end
    except StreamBroken as broken:
        raise Damage(broken.code, *start, broken.cause) from broken


def joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """The same records in fewer blocks, for work that has a fixed cost for each."""
    return map(_as_one, runs_of(blocks, lambda one: (one.records, one.bounds[-1] - one.bounds[0])))


def runs_of(items: Iterable[T], size_of: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """The same for anything that has a number of records and of bytes."""
    run, records, size = list[T](), 0, 0
    try:
        for item in items:
            more_records, more_bytes = size_of(item)
            if run and more_bytes >= _JOINED_SIZE:  # joining would copy a large record
                yield run
                run = []
            run.append(item)
            records, size = records + more_records, size + more_bytes
            if records >= _JOINED_RECORDS or size >= _JOINED_SIZE:
                yield run
                run, records, size = [], 0, 0
    except (TfrecError, OSError):  # what came before a fault is delivered first
        if run:
            yield run
        raise
    if run:
        yield run


def _as_one(blocks: list[Block]) -> Block:
    """It empties the list."""
    whole, bounds = blocks[0], [0]
    if len(blocks) > 1:
        for block in blocks:
            bounds += map((bounds[-1] - block.bounds[0]).__add__, block.bounds[1:])
        data = b"".join(memoryview(one.data)[one.bounds[0] : one.bounds[-1]] for one in blocks)
        whole = Block(whole.start, data, bounds)
    blocks.clear()
    return whole


def checked(blocks: Iterator[Block]) -> Iterator[Block]:
    """Pass blocks on up to the first bad payload, and raise its Damage."""
    for block in blocks:
        for damage in block.bad_payloads():
            yield block.between(0, damage.record)
            raise damage
        yield block


def damage_in(data: bytes, size: int, position: Position) -> Damage:
    """Why some bytes that were read at a known place are not the record of that size."""
    if len(data) == size and checked_length(data) == size - OVERHEAD:
        return Damage("payload-crc", *position, BAD_PAYLOAD)
    cause = "the record is not where it was; the file has changed, or its index is wrong"
    return Damage("length-crc", *position, cause)


class _RecordSizes(dict[bytes, int]):
    """The whole size of the record that a header begins, or 0 if the header will not do.

    Lengths repeat, and a header that has passed once needs no CRC.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def __missing__(self, header: bytes) -> int:
        length = checked_length(header)
        if length is None or length > self.limit:
            return 0
        if len(self) > _KNOWN_HEADERS:
            self.clear()
        self[header] = length + OVERHEAD
        return length + OVERHEAD


def _whole_records(data: bytes, sizes: _RecordSizes) -> list[int]:
    bounds, end, available = [0], 0, len(data)
    while (size := sizes[data[end : end + HEADER_SIZE]]) and (end := end + size) <= available:
        bounds.append(end)
    return bounds


def _jump_over_large_records(
    stream: Readable, begun: bytes, sizes: _RecordSizes
) -> tuple[list[int], bytes]:
    """Return the bounds of the records passed, and what has been read of the next one."""
    assert isinstance(stream, io.IOBase)
    bounds = [0]
    while (size := sizes[begun[:HEADER_SIZE]]) > _WORTH_A_SEEK and len(bounds) < _JUMPS_IN_A_BLOCK:
        to_last_byte = size - len(begun) - 1
        stream.seek(to_last_byte, io.SEEK_CUR)
        if not (last_byte_and_header := stream.read(1 + HEADER_SIZE)):
            stream.seek(-to_last_byte, io.SEEK_CUR)  # it is cut, and reading it will say where
            break
        bounds.append(bounds[-1] + size)
        begun = last_byte_and_header[1:]
    return bounds, begun


def _completed(stream: Readable, begun: bytes, start: Position, sizes: _RecordSizes) -> Block:
    """The record of which a read has held only the beginning."""
    data = _extend(stream, begun, HEADER_SIZE)
    if not (size := sizes[data[:HEADER_SIZE]]):
        raise _header_damage(data[:HEADER_SIZE], start, sizes.limit)
    data = _extend(stream, data, size)
    if len(data) < size:
        cause = f"the file is cut short: {len(data):,} of the record's {size:,} bytes are here"
        raise Damage("truncated", *start, cause)
    return Block(start, data, [0, size])


def _extend(stream: Readable, data: bytes, size: int) -> bytes:
    """Read on until there are `size` bytes. Memory grows with what arrives, not what is claimed."""
    buffer = io.BytesIO()  # it hands over its bytes, where joining pieces would copy them
    missing = size - buffer.write(data)
    while missing > 0 and (piece := stream.read(min(missing, _LARGEST_READ))):
        missing -= buffer.write(piece)
    return buffer.getvalue()


def _header_damage(header: bytes, position: Position, max_record_size: int) -> Damage:
    if len(header) < HEADER_SIZE:
        cause = f"the file is cut short: it ends {plural(len(header), 'byte')} into a record header"
        return Damage("truncated", *position, cause)
    if (length := checked_length(header)) is not None:
        cause = (
            f"the header claims {length:,} bytes, over the limit of {human_size(max_record_size)}; "
            "if that is real, raise --max-record-size"
        )
        return Damage("record-too-large", *position, cause)
    cause = "the length's checksum does not match"
    if position.offset == 0:
        for start, what in _OTHER_FILES.items():
            if header.lower().startswith(start):
                return Damage("length-crc", *position, f"this is not a TFRecord file but {what}")
        cause += ": this is not a TFRecord file, or its first header is damaged"
    return Damage("length-crc", *position, cause)
