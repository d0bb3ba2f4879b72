"""Walking a PNG's chunks and checking its pixel stream, as strictly as TensorFlow's decoder."""

import struct
import zlib
from collections.abc import Iterator

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.images.formats import ImageHeader, exif_orientation

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURE_SIZE = len(_SIGNATURE)
_IHDR = struct.Struct(">IIBBBBB")
_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_MODES = {0: "L", 2: "RGB", 4: "LA", 6: "RGBA"}
_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), _PALETTE: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# Each pass of an interlaced image: its first column and row, and its steps across and down.
_ADAM7 = (
    *((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)),
    *((0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)),
)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each whole chunk through IEND. One that is not needed for the pixels may have a bad CRC."""
    view, start = memoryview(data), _SIGNATURE_SIZE
    while (end := start + 12 + int.from_bytes(data[start : start + 4])) <= len(data):
        name = data[start + 4 : start + 8]
        if not name.isalpha() or (name[:1].isupper() and name not in _CRITICAL):
            raise SampleError(f"a damaged PNG: unknown chunk at byte {start:,}")
        if zlib.crc32(view[start + 4 : end - 4]) == int.from_bytes(data[end - 4 : end]):
            yield name, view[start:end]
        elif name in _CRITICAL:
            raise SampleError(f"a damaged PNG: bad checksum in {name.decode()} at byte {start:,}")
        if name == b"IEND":
            return
        start = end
    raise SampleError(f"a PNG that is cut short: no end chunk in its {len(data):,} bytes")


def colour_type(data: bytes) -> int | None:
    return data[25] if len(data) > 25 else None


def is_deep(data: bytes) -> bool:
    """Whether some bytes are a PNG with 16 bits a value."""
    return data.startswith(_SIGNATURE) and data[24:25] == b"\x10"


def frame_count(data: bytes) -> int:
    """More than one if it is animated."""
    counts = (int.from_bytes(chunk[8:12]) for name, chunk in _chunks(data) if name == b"acTL")
    return next(counts, 1)


def encode_deep(pixels: Array) -> bytes:
    """A PNG of 16-bit pixels with up to four channels. Pillow writes only gray ones."""
    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = _IHDR.pack(width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows, 3), b"IEND"
    return _SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def read_header(data: bytes) -> ImageHeader:
    chunks = list(_chunks(data))
    names = [name for name, _ in chunks]
    if len(chunks[0][1]) != 25 or not data.startswith(b"IHDR", 12) or b"IDAT" not in names:
        raise SampleError("a damaged PNG: its header or its pixels are missing")
    width, height, depth, colour, *methods, interlace = _IHDR.unpack_from(data, 16)
    sound = depth in _DEPTHS.get(colour, ()) and not any(methods) and interlace < 2
    if not (width and height and sound):
        raise SampleError("a damaged PNG: its header is not valid")
    before_pixels = names[: names.index(b"IDAT")]
    channels = _SAMPLES[colour]
    if colour == _PALETTE:
        if b"PLTE" not in before_pixels:
            raise SampleError("a damaged PNG: its palette is missing")
        channels = 4 if b"tRNS" in before_pixels else 3
    exif = b"".join(chunk[8:-4] for name, chunk in chunks if name == b"eXIf")
    orientation = exif_orientation(exif.removeprefix(b"Exif\0\0"))
    return ImageHeader("png", width, height, channels, orientation, palette=colour == _PALETTE)


def check_pixels(data: bytes) -> bytes:
    """The inflated rows. Pillow would fill missing ones with black, where TensorFlow fails."""
    from isal import isal_zlib

    passes = list(_passes(data))
    expected = sum(row_size * rows for row_size, rows in passes)
    inflater = isal_zlib.decompressobj()
    packed = b"".join(chunk[8:-4] for name, chunk in _chunks(data) if name == b"IDAT")
    try:
        pixels = inflater.decompress(packed, expected + 1)
    except isal_zlib.error as error:  # type: ignore[misc]  # its stub lacks the base class
        raise SampleError(f"a damaged PNG: its pixels do not inflate ({error})") from error
    if len(pixels) < expected or (len(pixels) == expected and not inflater.eof):
        raise SampleError("a damaged PNG: it holds fewer rows than its header says")
    start = 0
    for row_size, rows in passes:
        if max(pixels[start : start + row_size * rows : row_size]) > 4:
            raise SampleError("a damaged PNG: a row has an unknown filter")
        start += row_size * rows
    return pixels


def plain_mode(data: bytes) -> str | None:
    """Pillow's name for the pixels, if they have 8 bits a value and lie in order."""
    _, _, depth, colour, _, _, interlaced = _IHDR.unpack_from(data, 16)
    return _MODES.get(colour) if depth == 8 and not interlaced else None


def _passes(data: bytes) -> Iterator[tuple[int, int]]:
    width, height, depth, colour, _, _, interlaced = _IHDR.unpack_from(data, 16)
    for left, top, across, down in _ADAM7 if interlaced else ((0, 0, 1, 1),):
        columns, rows = len(range(left, width, across)), len(range(top, height, down))
        if columns and rows:
            yield 1 + (columns * depth * _SAMPLES[colour] + 7) // 8, rows


def essentials(data: bytes) -> bytes:
    """The file without its metadata, over which Pillow refuses some images that are sound."""
    kept = (chunk for name, chunk in _chunks(data) if name in _CRITICAL or name == b"tRNS")
    return b"".join((data[:_SIGNATURE_SIZE], *kept))
