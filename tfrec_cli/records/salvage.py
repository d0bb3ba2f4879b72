"""Finding the intact records in damaged bytes, without inventing any.

A payload can itself hold records, so nothing that lies wholly inside a record's known extent is
ever taken. Scanning is the last resort, and what it finds is marked.
"""

import re
from collections.abc import Generator, Iterator
from itertools import chain
from typing import NamedTuple

from tfrec_cli.records.framing import (
    BAD_PAYLOAD,
    HEADER,
    HEADER_SIZE,
    OVERHEAD,
    checked_length,
    header_for,
    payload_matches,
)

# Where a header could start: a length under 4 GiB, then a CRC, which for zeros is not zero.
_HIGH_LENGTH_BYTES = re.compile(rb"\0(?=\0\0\0(?!\0\0\0\0))")


class IntactRecord(NamedTuple):
    """The bytes of a record that is kept, and how it was found."""

    start: int
    end: int
    how: str  # "intact", "mended" (its header was rebuilt) or "scanned"


class LostRange(NamedTuple):
    """Bytes that hold no intact record, and why."""

    start: int
    end: int
    cause: str


def salvage(data: memoryview) -> Generator[IntactRecord | LostRange, None, None]:
    position, how = 0, "intact"
    while position < len(data):
        length = _length_at(data, position)
        if length is None:
            found = _after_bad_header(data, position)
            yield found
            if isinstance(found, LostRange) and not _spans_one_record(data, found):
                how = "scanned"
            position = found.end
            continue
        end = position + length + OVERHEAD
        if end > len(data):
            yield LostRange(position, len(data), "the last record is cut short")
            return
        if payload_matches(data, position, end):
            yield IntactRecord(position, end, how)
        elif resumed := _records_across(data, position, end):
            yield LostRange(position, resumed, "bytes are missing from a record")
            position, how = resumed, "scanned"
            continue
        else:
            yield LostRange(position, end, BAD_PAYLOAD)
        position, how = end, "intact"


def _records_across(data: memoryview, start: int, end: int) -> int | None:
    """Where bytes went missing, later records have moved up into a record's stated extent.

    They are told from records within its payload by running on past its end.
    """
    if end == len(data) or _length_at(data, end) is not None:
        return None
    reached = start
    for candidate in sound_headers(data[: end + HEADER_SIZE], start + 1):
        if reached <= candidate < end and (reached := _end_of_run(data, candidate, end)) > end:
            return candidate
    return None


def _length_at(data: memoryview, position: int) -> int | None:
    return checked_length(data[position : position + HEADER_SIZE])


def _end_of_run(data: memoryview, position: int, stop: int) -> int:
    """Follow sound headers until there is none, or `stop` is passed."""
    while position <= stop and (length := _length_at(data, position)) is not None:
        position += length + OVERHEAD
    return position


def _after_bad_header(data: memoryview, start: int) -> IntactRecord | LostRange:
    if start + OVERHEAD > len(data):
        return LostRange(start, len(data), "too few bytes for a record")
    stated_end = start + HEADER.unpack_from(data, start)[0] + OVERHEAD
    if stated_end <= len(data) and payload_matches(data, start, stated_end):
        return IntactRecord(start, stated_end, "mended")

    # The length is gone. A later header, or the end of the data, may still prove where the record
    # stopped: by the payload's CRC, or by the header's. That passes over any records inside it.
    first = None
    for tries, candidate in enumerate(chain(sound_headers(data, start + 1), [len(data)])):
        first = first or candidate
        if candidate >= start + OVERHEAD:
            if payload_matches(data, start, candidate):
                return IntactRecord(start, candidate, "mended")
            lost = LostRange(start, candidate, "the record is damaged")
            if _spans_one_record(data, lost):
                return lost
        if tries * (candidate - start) > 1 << 30:  # each try reads the whole range again
            break
    return LostRange(start, _past_inner_records(data, first or len(data)), "no sound header")


def _spans_one_record(data: memoryview, lost: LostRange) -> bool:
    """Whether the length, or its CRC, in a damaged header agrees with the extent of the loss."""
    if lost.end - lost.start < OVERHEAD:
        return False
    stored = data[lost.start : lost.start + HEADER_SIZE]
    expected = header_for(lost.end - lost.start - OVERHEAD)
    return stored[:8] == expected[:8] or stored[8:] == expected[8:]


def sound_headers(data: memoryview, start: int) -> Iterator[int]:
    for match in _HIGH_LENGTH_BYTES.finditer(data, start + 4):
        header = match.start() - 4
        if _length_at(data, header) is not None:
            yield header


def _past_inner_records(data: memoryview, start: int) -> int:
    """Skip a run of records that stops four bytes before a header: the tail of a lost payload."""
    position = _end_of_run(data, start, len(data))
    outer = position + 4
    follows = outer == len(data) or _length_at(data, outer) is not None
    # Four bytes of a cut last header look the same, but are a plausible length.
    if follows and position > start and not (outer == len(data) and data[outer - 1] == 0):
        return outer
    return start
