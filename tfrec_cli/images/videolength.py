"""Telling a video that is cut off by the sizes in its container.

FFmpeg takes the end of such a file for the end of the video.
"""

from typing import BinaryIO

_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_BOXES_OF_FRAMES = (b"mdat", b"moov", b"moof")  # cameras append data of their own, in no box
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF


def stated_length(stream: BinaryIO) -> int:
    """The bytes that an MP4, Matroska or AVI file has at least. 0 for one that does not say."""
    head = _read(stream, 0, 12)
    if head.startswith(_EBML):
        return _matroska_length(stream)
    if head.startswith(b"RIFF"):
        return _riff_length(stream)
    return _mp4_length(stream) if head[4:8] in (b"ftyp", b"wide", *_BOXES_OF_FRAMES) else 0


def _read(stream: BinaryIO, offset: int, size: int) -> bytes:
    stream.seek(offset)
    return stream.read(size)


def _mp4_length(stream: BinaryIO) -> int:
    offset, length, end = 0, 0, stream.seek(0, 2)
    while offset + 8 <= end:
        head = _read(stream, offset, 16)
        size = int.from_bytes(head[:4])
        if (size := int.from_bytes(head[8:]) if size == 1 else size) < 8:
            break
        offset += size
        length = offset if head[4:8] in _BOXES_OF_FRAMES else length
    return length


def _riff_length(stream: BinaryIO) -> int:
    offset, length, end = 0, 0, stream.seek(0, 2)
    while offset < end and (head := _read(stream, offset, 8)).startswith(b"RIFF"):
        if (size := int.from_bytes(head[4:], "little")) == _UNKNOWN_RIFF_SIZE:
            break
        length = offset + 8 + size
        offset = length + size % 2
    return length


def _matroska_length(stream: BinaryIO) -> int:
    offset = 0
    for name in (_EBML, _SEGMENT):
        head = _read(stream, offset, 12)
        if not head.startswith(name) or len(head) < 12 or not head[4]:
            return 0
        width = 9 - head[4].bit_length()
        unknown = (1 << 7 * width) - 1  # as a live recording has it
        if (size := int.from_bytes(head[4 : 4 + width]) & unknown) == unknown:
            return 0
        offset += 4 + width + size
    return offset
