"""Decoding a JPEG while listening to libjpeg-turbo's warnings, which Pillow and TensorFlow ignore.

The library stops at its first warning. If that one may be harmless, the picture is decoded again
without what caused it, so that no damage hides behind it.
"""

import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from tfrec_cli.core.sample import Array
from tfrec_cli.images import jpeg
from tfrec_cli.images.decoders import decode_jpeg
from tfrec_cli.images.formats import ImageHeader
from tfrec_cli.images.geometry import Size

CORRUPT, ODD = "corrupt-jpeg", "odd-jpeg"
_WARNING = re.compile(r"Corrupt JPEG|Inconsistent progr|Invalid SOS|Unknown Adobe|unknown JFIF")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")
_RUNS_OUT = "premature end of data segment"
_FEW_BYTES = 8  # less than a block of a photo takes
_HOLE = bytes(64)
_LONG_HOLE = bytes(256)  # a refining scan can hold up to 1,000 bits in a row that are no codes
_ZEROS_BEFORE_DATA = re.compile(rb"\0*+(?!\xff[^\0])")
_FILLERS = b"\x55" * 512, b"\xaa" * 512
_SMALLEST_SCALED = 64  # below this, simplejpeg's scales give equal sizes and it may take another
_TABLES, _HUFFMAN = (0xC4, 0xCC, 0xDB, 0xDD), 0xC4
_RESTART_INTERVAL, _RESTART = 0xDD, re.compile(rb"\xff[\xd0-\xd7]")
_SEQUENTIAL = (0xC0, 0xC1)
_PROGRESSIVE = 0xC2
_AC, _ENDS_OF_BLOCKS = 0x10, range(0, 0xF0, 0x10)


class JpegFault(NamedTuple):
    """What is wrong with a JPEG that decodes."""

    code: str  # CORRUPT if pixels are lost, and ODD if the picture is whole
    message: str


def check(data: bytes, header: ImageHeader, reduction: int = 8) -> tuple[Array, JpegFault | None]:
    """The picture in gray. An eighth of its size is the least work that reads all data."""
    pixels, error = _decode_strictly(data, "GRAY", *header.reduced_size(reduction))
    if pixels is None:
        pixels = np.asarray(decode_jpeg(data, header, "L", reduction))[..., None]
    return pixels, _fault(data, header, error)


def checked_decode(
    data: bytes, header: ImageHeader, mode: str, reduction: int
) -> tuple[Image.Image, JpegFault | None]:
    """The same pixels as `decode_jpeg` gives."""
    if min(header.width, header.height) < _SMALLEST_SCALED and reduction > 1:
        return decode_jpeg(data, header, mode, reduction), fault_of(data, header)
    size = header.reduced_size(reduction)
    pixels, error = _decode_strictly(data, "GRAY" if mode == "L" else "RGBX", *size)
    if pixels is None:
        image = decode_jpeg(data, header, mode, reduction)
    else:
        image = Image.new(mode, size, None)
        image.frombytes(pixels.data, "raw", "L" if mode == "L" else "RGBX")
    return image, _fault(data, header, error)


def fault_of(data: bytes, header: ImageHeader) -> JpegFault | None:
    return _fault(data, header, _decode_strictly(data)[1])


def _decode_strictly(
    data: bytes, colours: str = "GRAY", width: int = 1, height: int = 1
) -> tuple[Array | None, str]:
    """The pixels, or else the first warning or error."""
    try:
        return simplejpeg.decode_jpeg(data, colours, min_width=width, min_height=height), ""
    except ValueError as error:
        return None, str(error)


def _fault(data: bytes, header: ImageHeader, error: str) -> JpegFault | None:
    """After an error that is no warning, it is for Pillow to say whether the picture decodes."""
    warning = error if _WARNING.search(error) else ""
    if not warning and _HOLE not in data:
        return None
    segments = list(jpeg.segments(data))
    if hole := _zeroed_at(data, segments):
        return JpegFault(CORRUPT, f"has lost pixels: its data is zeroed from byte {hole:,}")
    if not warning:
        return None
    if _lacks_restarts(data, segments, header):
        return JpegFault(CORRUPT, f"has lost pixels: {_quoted(warning)}")
    stripped = _stripped(data, segments)
    remaining = _decode_strictly(stripped)[1]
    if not remaining or _ends_cleanly(_decode_strictly(_stripped(data, segments, trimmed=True))[1]):
        return JpegFault(ODD, f"is whole, but decoders warn of it: {_quoted(warning)}")
    if _RUNS_OUT in remaining and _ends_in_last_block(stripped, header):
        message = f"is whole up to its last block, but decoders warn: {_quoted(remaining)}"
        return JpegFault(ODD, message)
    return JpegFault(CORRUPT, f"has lost or garbled pixels: {_quoted(remaining)}")


def _lacks_restarts(data: bytes, segments: list[jpeg.Segment], header: ImageHeader) -> bool:
    """Each missing interval is left gray, whatever the first warning was about."""
    unit, interval = _unit_size(data, segments, header), 0
    for marker, start, end, following in segments:
        if marker == _RESTART_INTERVAL:
            interval = int.from_bytes(data[start + 4 : start + 6])
        elif marker == jpeg.SCAN and interval and unit:
            units = -(-header.width // unit[0]) * -(-header.height // unit[1])
            return len(_RESTART.findall(data, end, following)) < (units - 1) // interval
    return False


def _unit_size(data: bytes, segments: list[jpeg.Segment], header: ImageHeader) -> Size | None:
    """The pixels that are coded together, if one scan holds the whole picture."""
    frames = [one.start for one in segments if one.marker in _SEQUENTIAL]
    if not frames or sum(one.marker == jpeg.SCAN for one in segments) != 1:
        return None
    factors = (
        data[frames[0] + 11 : frames[0] + 11 + 3 * header.channels : 3]
        if header.channels > 1
        else b"\x11"
    )
    return 8 * max(one >> 4 for one in factors), 8 * max(one & 15 for one in factors)


def _ends_cleanly(error: str) -> bool:
    extra = _LEFT_OVER.search(error)
    return not error or bool(extra and int(extra[1]) <= _FEW_BYTES)


def _quoted(warning: str) -> str:
    return f'"{warning.removeprefix("Corrupt JPEG data: ")}"'


def _stripped(data: bytes, segments: list[jpeg.Segment], *, trimmed: bool = False) -> bytes:
    """Only tables and scans. `trimmed` also shortens a run of one byte at the end of each scan."""
    is_sequential = any(one.marker in _SEQUENTIAL for one in segments)
    pieces = [data[:2]]
    for marker, start, end, following in segments:
        if marker in _TABLES or marker in jpeg.FRAMES:
            pieces.append(data[start:end])
        elif marker == jpeg.SCAN:
            # Some cameras leave out the range of coefficients, which can only be all of them.
            pieces.append(data[start : end - 3] + b"\0\x3f\0" if is_sequential else data[start:end])
            scan = data[end:following]
            is_padded = trimmed and scan.endswith(scan[-1:] * _FEW_BYTES)
            pieces.append(scan.rstrip(scan[-1:]) + scan[-_FEW_BYTES // 2 :] if is_padded else scan)
    return b"".join((*pieces, b"\xff\xd9"))


def _zeroed_at(data: bytes, segments: list[jpeg.Segment]) -> int | None:
    """The decoder often resynchronises after a run of zeros, and then does not warn.

    Such a run is a flat area if the code of all zeros ends a block. Otherwise it stands for blocks
    with one value in every coefficient, which no picture has.
    """
    markers = {one.marker for one in segments}
    is_progressive, symbols = _PROGRESSIVE in markers, dict[int, int]()
    if not is_progressive and markers.isdisjoint(_SEQUENTIAL):
        return None
    for marker, header, start, end in segments:
        if marker == _HUFFMAN:
            symbols |= _first_symbols(data[header + 4 : start])
        if marker != jpeg.SCAN or (is_progressive and data[start - 3] == 0):  # of mean values only
            continue
        is_refining = is_progressive and data[start - 1] >> 4
        hole = data.find(_LONG_HOLE if is_refining else _HOLE, start, end)
        is_flat = symbols.get(_AC | data[header + 6] & 0xF) in _ENDS_OF_BLOCKS
        if hole >= 0 and not is_flat and _ZEROS_BEFORE_DATA.match(data, hole):
            return hole
    return None


def _first_symbols(tables: bytes) -> dict[int, int]:
    """What the code of all zeros stands for in each of a segment's Huffman tables."""
    symbols, place = {}, 0
    while place + 17 < len(tables):
        symbols[tables[place]] = tables[place + 17]
        place += 17 + sum(tables[place + 1 : place + 17])
    return symbols


def _ends_in_last_block(stripped: bytes, header: ImageHeader) -> bool:
    """OpenCV's video encoder garbles the last bytes of each frame, and real datasets have those.

    Then more bytes are all that is lacking, and they do not reach the first pixel of the last unit.
    """
    if header.unfit or not (unit := _unit_size(stripped, list(jpeg.segments(stripped)), header)):
        return False
    column = (header.width - 1) // unit[0] * unit[0] // 8
    row = (header.height - 1) // unit[1] * unit[1] // 8
    filled = [stripped[:-2] + filler + stripped[-2:] for filler in _FILLERS]
    errors = (_decode_strictly(one)[1] for one in filled)
    if any(error and not _LEFT_OVER.search(error) for error in errors):
        return False
    pictures = (decode_jpeg(one, header, "L", 8) for one in (stripped, *filled))
    return len({picture.getpixel((column, row)) for picture in pictures}) == 1
