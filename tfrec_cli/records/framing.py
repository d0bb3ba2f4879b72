"""The bytes around one payload: a length, the length's CRC, the payload, the payload's CRC."""

import functools
import struct
from collections.abc import Sequence

from tfrec_cli.records.crc import Buffer, crc32c, masked_crc

HEADER_SIZE = 12
FOOTER_SIZE = 4
OVERHEAD = HEADER_SIZE + FOOTER_SIZE
HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
BAD_PAYLOAD = "the payload's checksum does not match"


@functools.lru_cache(maxsize=1024)
def header_for(length: int) -> bytes:
    return HEADER.pack(length, masked_crc(length.to_bytes(8, "little")))


def frame(payload: bytes) -> bytes:
    return b"".join((header_for(len(payload)), payload, FOOTER.pack(masked_crc(payload))))


def frame_pieces(pieces: Sequence[bytes]) -> bytes:
    """Frame a payload that is in pieces, and copy it only once."""
    crc = 0
    for piece in pieces[:-1]:
        crc = crc32c(piece, crc)
    footer = FOOTER.pack(masked_crc(pieces[-1], crc))
    return b"".join((header_for(sum(map(len, pieces))), *pieces, footer))


def unframed(record: bytes) -> bytes | None:
    """The payload of exactly one record, if both of its checksums match."""
    payload = record[HEADER_SIZE:-FOOTER_SIZE]
    is_sound = record.startswith(header_for(len(payload)))
    return payload if is_sound and record.endswith(FOOTER.pack(masked_crc(payload))) else None


def is_whole_record(record: bytes) -> bool:
    """The same check, which copies nothing."""
    is_sound = len(record) >= OVERHEAD and record.startswith(header_for(len(record) - OVERHEAD))
    return is_sound and payload_matches(memoryview(record), 0, len(record))


def checked_length(header: Buffer) -> int | None:
    """The payload length in a header, or None unless the header is whole and its CRC matches."""
    if len(header) < HEADER_SIZE:
        return None
    length, crc = HEADER.unpack_from(header)
    return length if crc == masked_crc(header[:8]) else None


def payload_matches(data: memoryview, start: int, end: int) -> bool:
    """Whether the payload of the record at data[start:end] has the CRC in its footer."""
    footer = end - FOOTER_SIZE
    return bool(
        masked_crc(data[start + HEADER_SIZE : footer]) == FOOTER.unpack_from(data, footer)[0]
    )
