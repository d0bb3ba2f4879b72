"""Telling what some bytes are from how they begin. File names are not evidence."""

import re
from typing import NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import AN_LFS_POINTER

IMAGE_SUFFIXES = frozenset(
    (
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".dib"),
        *(".webp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".hif"),
        *(".jp2", ".j2k", ".ico", ".tga"),
        *(".ppm", ".pgm", ".pbm", ".pnm", ".pcx", ".qoi"),
    )
)
_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<gif>GIF8[79]a)"
    rb"|(?P<bmp>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<webp>RIFF....WEBP)|(?P<tiff>II\*\0|MM\0\*)"
    rb"|(?P<bigtiff>II\+\0\x08\0\0\0|MM\0\+\0\x08\0\0)"
    rb"|(?P<heic>....ftyp(?:he[iv][cxms]|m[is]f1.{4,24}he[iv][cx]))"
    rb"|(?P<avif>....ftypavi[fs])|(?P<jp2>\0\0\0\x0cjP  )|(?P<ppm>P[1-6]\n[#\d])",
    re.DOTALL,
)
LFS_POINTER, NUMPY_MAGIC = b"version https://git-lfs", b"\x93NUMPY"
# TIFF's, which EXIF has too.
BITS_TAG, PHOTOMETRIC_TAG, ORIENTATION_TAG, BANDS_TAG, PLANES_TAG = 258, 262, 274, 277, 284
USUAL_BANDS = 4  # the values that each pixel of `--max-pixels` stands for
_IMPOSTORS = (
    (rb"\Z", "an empty file"),
    (LFS_POINTER, AN_LFS_POINTER),
    (rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", "an HTML page"),
    (rb"\s*<(\?xml|svg)", "XML or SVG text"),
    (rb"/9j/|_9j_|iVBORw0KGgo|data:image/", "base64 text of an image, which must be decoded first"),
    (rb"b['\"]\\x", "Python's b'...' text of some bytes"),
    (rb"%PDF", "a PDF document"),
    (rb"PK\x03\x04", "a ZIP archive"),
    (rb"\0\x05\x16\x07", "a macOS resource file"),
    (rb"[\t\n\r -~]+\Z", "plain text"),
)


class ImageHeader(NamedTuple):
    """What the structure of a JPEG or PNG says."""

    format: str
    width: int
    height: int
    channels: int  # as TensorFlow decodes it when not told a number
    orientation: int = 1  # EXIF's, from 1 to 8
    unfit: str | None = None  # why a valid file still cannot go to TensorFlow as it is
    palette: bool = False

    def reduced_size(self, reduction: int) -> tuple[int, int]:
        """The width and height of a JPEG that is decoded at a smaller scale, rounded up."""
        return -(-self.width // reduction), -(-self.height // reduction)


class StoredImage(NamedTuple):
    """An image as it goes into a record."""

    data: bytes
    format: str
    height: int
    width: int
    channels: int
    dtype: str | None = None  # of raw pixels


def check_pixel_count(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise too_many_pixels(f"{width}x{height}", max_pixels)


def too_many_pixels(size: str, max_pixels: int) -> SampleError:
    return SampleError(
        f"{size} is over the limit of {max_pixels:,} pixels; if that is real, raise --max-pixels",
        "image-too-large",
    )


def sniff(data: bytes) -> str | None:
    match = _SIGNATURES.match(data)
    return match and str(match.lastgroup).removeprefix("big")


def suffix_for(image_format: str) -> str:
    return ".jpg" if image_format == "jpeg" else f".{image_format}"


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def describe_impostor(data: bytes) -> str:
    for pattern, description in _IMPOSTORS:
        if re.match(pattern, data[:512]):
            return f"not an image: it is {description}"
    return f"not an image in a format that Pillow can read (it begins {data[:8].hex(' ')})"


def exif_orientation(tiff: bytes) -> int:
    """Read one tag of an EXIF block. Pillow would parse them all, for longer than a copy takes."""

    def number(start: int, size: int) -> int:
        return int.from_bytes(tiff[start : start + size], "little" if tiff[:2] == b"II" else "big")

    directory = number(4, 4)
    entries_end = min(directory + 2 + 12 * number(directory, 2), len(tiff))
    for entry in range(directory + 2, entries_end, 12):
        if number(entry, 2) == ORIENTATION_TAG:
            orientation = number(entry + 8, 4 if number(entry + 2, 2) == 4 else 2)
            return orientation if 1 <= orientation <= 8 else 1
    return 1
