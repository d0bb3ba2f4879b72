"""Walking a JPEG's markers, which finds cut and garbled files that Pillow would let through."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.images.formats import ImageHeader, exif_orientation

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a stuffed byte, a restart, or padding
_NEARBY, _CHUNK = 2048, 1 << 18
_END, SCAN, _EXIF = 0xD9, 0xDA, 0xE1
_DECODABLE_FRAMES = frozenset((0xC0, 0xC1, 0xC2, 0xC9, 0xCA))
FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SKIPPABLE = frozenset((0xC4, 0xCC, SCAN, 0xDB, 0xDC, 0xDD, 0xFE, *range(0xE0, 0xF0)))
CMYK = "a CMYK JPEG, whose colours depend on the decoder"


def read_header(data: bytes, *, whole: bool = True) -> ImageHeader:
    """Check every marker through to the end of the image, or without `whole`, up to the pixels."""
    header, orientation, scanned, position = None, 0, False, 2
    while start := _after_next_marker(data, position):
        marker = data[start - 1]
        if marker == _END or (marker == SCAN and not whole):
            if header is None or (marker == _END and not scanned):
                raise SampleError("a damaged JPEG: it holds no picture")
            return header._replace(orientation=orientation) if orientation > 1 else header
        position = start + int.from_bytes(data[start : start + 2])
        if max(position, start + 2) > len(data):
            break
        if marker in FRAMES and header is None and position >= start + 8:
            header = _frame(marker, data[start + 2 : start + 8])
        elif marker not in _SKIPPABLE or position < start + 2 or (marker == SCAN and not header):
            raise SampleError(f"a damaged JPEG: stray marker {marker:02X} at byte {start - 2:,}")
        elif marker == _EXIF and not orientation and data.startswith(b"Exif\0\0", start + 2):
            orientation = exif_orientation(data[start + 8 : position])
        scanned = scanned or marker == SCAN
    raise SampleError(f"a JPEG that is cut short: no end marker in its {len(data):,} bytes")


class Segment(NamedTuple):
    """One marker with its fields. Pixel data, or stray bytes, lie between `end` and `following`."""

    marker: int
    start: int
    end: int
    following: int


def segments(data: bytes) -> Iterator[Segment]:
    """Those before the end marker of a file that has passed `read_header`."""
    start = _after_next_marker(data, 2)
    while start and data[start - 1] != _END:
        end = start + int.from_bytes(data[start : start + 2])
        following = _after_next_marker(data, end)
        yield Segment(data[start - 1], start - 2, end, following - 2 if following else len(data))
        start = following


def without_exif(data: bytes) -> bytes:
    """XMP has the same marker, and goes too: it may repeat the orientation."""
    for one in reversed(list(segments(data))):
        if one.marker == _EXIF:
            data = data[: one.start] + data[one.end :]
    return data


def _after_next_marker(data: bytes, position: int) -> int | None:
    """NumPy crosses pixel data much faster, but a plain copy would not repay its import."""
    numpy = sys.modules.get("numpy")
    found = _MARKER.search(data, position, position + _NEARBY if numpy else len(data))
    if found or not numpy:
        return found.end() if found else None
    octets = numpy.frombuffer(data, numpy.uint8)
    for start in range(position, len(data) - 1, _CHUNK):
        chunk = octets[start : start + _CHUNK + 1]
        is_marker = chunk[:-1] == 0xFF
        is_marker &= chunk[1:] != 0
        if not is_marker[first := int(is_marker.argmax())]:
            continue
        if _MARKER.match(data, start + first):
            return start + first + 2
        places = is_marker.nonzero()[0]  # there are restarts or padding
        codes = chunk[1:][places]
        markers = places[(codes != 0xFF) & (codes & 0xF8 != 0xD0)]
        if len(markers):
            return start + int(markers[0]) + 2
    return None


def _frame(marker: int, fields: bytes) -> ImageHeader:
    bits, components = fields[0], fields[5]
    height, width = int.from_bytes(fields[1:3]), int.from_bytes(fields[3:5])
    if bits != 8:
        raise SampleError(f"a {bits}-bit JPEG; only 8-bit ones can be decoded")
    if not width or not height or components not in (1, 3, 4):
        raise SampleError(f"a damaged JPEG: it claims {width}x{height} with {components} channels")
    unfit = None
    if marker not in _DECODABLE_FRAMES:
        unfit = "a lossless or hierarchical JPEG, which TensorFlow refuses"
    elif components == 4:
        unfit = CMYK
    return ImageHeader("jpeg", width, height, min(components, 3), unfit=unfit)
