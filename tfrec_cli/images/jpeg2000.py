"""JPEG 2000 files that Pillow misreads: it shifts their values, and wraps the brightest to 0."""

import re
import struct
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.imports import require_for_sample
from tfrec_cli.core.sample import Array
from tfrec_cli.images.formats import USUAL_BANDS, check_pixel_count, sniff

_START = b"\xff\x4f\xff\x51"  # the markers of a codestream, and of its sizes
_CODESTREAM_BOX = re.compile(b"jp2c(?:.{8})?" + _START, re.DOTALL)
_SIZES = struct.Struct(">4xIIII16xH")
_SIGNED = 0x80


class Codestream(NamedTuple):
    """What the start of one says."""

    width: int
    height: int
    bits: tuple[int, ...]  # of each band
    is_signed: bool


def beyond_pillow(data: bytes) -> Codestream | None:
    """None for other formats, and for the 8-bit pictures and 16-bit gray that Pillow gets right."""
    box = _CODESTREAM_BOX.search(data) if sniff(data) == "jp2" else None
    start = box.end() if box else len(_START)
    if not (box or data.startswith(_START)) or len(data) < start + _SIZES.size:
        return None
    right, bottom, left, top, bands = _SIZES.unpack_from(data, start)
    depths = data[start + _SIZES.size :][: 3 * bands : 3]
    bits, is_signed = tuple(one % _SIGNED + 1 for one in depths), max(depths, default=0) >= _SIGNED
    is_usual = bits == (16,) or (set(bits) <= {8} and bands <= USUAL_BANDS)
    if is_usual and not is_signed:
        return None
    return Codestream(right - left, bottom - top, bits, is_signed)


def read_bands(data: bytes, stream: Codestream, max_pixels: int, *, as_stored: bool) -> Array:
    """The stored numbers, or else values that fill 8 or 16 bits, so that white stays white."""
    check_pixel_count(stream.width, stream.height, max_pixels)
    check_pixel_count(stream.width, stream.height * len(stream.bits) // USUAL_BANDS, max_pixels)
    purpose = f"reading a JPEG 2000 of {max(stream.bits)} bits"
    codecs = require_for_sample("imagecodecs", "tiff", purpose)
    try:
        pixels: Array = np.atleast_3d(codecs.jpeg2k_decode(data, planar=False))
    except MemoryError:
        raise
    except Exception as error:  # it fails in many ways on bad bytes
        raise SampleError(f"a JPEG 2000 that cannot be decoded: {error}") from error
    if as_stored or stream.is_signed or pixels.shape[2] != len(stream.bits):  # the last: a palette
        return pixels
    dtype = np.uint8 if max(stream.bits) <= 8 else np.uint16
    scale = np.iinfo(dtype).max / (2.0 ** np.array(stream.bits) - 1)
    return pixels if (scale == 1).all() else np.rint(pixels * scale).astype(dtype)
