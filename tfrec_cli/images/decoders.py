"""The calls into Pillow's decoders. Whatever they raise becomes a SampleError."""

import contextlib
import io
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from PIL import Image, UnidentifiedImageError

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.imports import require_for_sample
from tfrec_cli.images import png
from tfrec_cli.images.formats import (
    BANDS_TAG,
    BITS_TAG,
    ORIENTATION_TAG,
    PHOTOMETRIC_TAG,
    PLANES_TAG,
    ImageHeader,
    check_pixel_count,
    describe_impostor,
    sniff,
    too_many_pixels,
)
from tfrec_cli.images.geometry import inverse_of

PILLOW_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE_IS_ZERO = 0
_FAX = ("tiff_ccitt", "group3", "group4")
# Which files give their stored numbers, and not the shades that these stand for.
Unscaled = Literal["none", "deep", "all"]
_PILLOW_LOCK = threading.RLock()  # its pixel limit and the filters of warnings are global


def decode_jpeg(data: bytes, header: ImageHeader, mode: str, reduction: int = 1) -> Image.Image:
    """Decode a gray or colour JPEG at 1/1, 1/2, 1/4 or 1/8 of its size.

    This is what `Image.draft` sets up, less a second, slower parse of the markers.
    """
    image = Image.new(mode, header.reduced_size(reduction), None)
    try:
        image.frombytes(data, "jpeg", mode, "", reduction, 0)
    except ValueError as error:
        raise SampleError(f"a damaged JPEG: {error}") from error
    return image


def open_image(data: bytes, max_pixels: int) -> Image.Image:
    """Decode the first frame of any image, in its own mode and as it is stored."""
    return decode_file(data, max_pixels).image


class DecodedFile(NamedTuple):
    """An image as Pillow decodes it, and what else its file holds."""

    image: Image.Image
    format: str
    orientation: int
    frames: int
    lost_bands: int
    is_cut_to_eight_bits: bool
    has_low_bytes: bool  # that `decode_file` can give


def decode_file(
    data: bytes, max_pixels: int, *, low_bytes: bool = False, unscaled: Unscaled = "none"
) -> DecodedFile:
    """Pillow keeps the high bytes of 16-bit colour. `low_bytes` asks for the others."""
    with _as_sample_error(data):
        if sniff(data) == "heic":
            return _decode_heic(data, max_pixels)
        try:
            return _decode(data, max_pixels, low_bytes, unscaled)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            with _pillow_limit(max_pixels):
                return _decode(data, max_pixels, low_bytes, unscaled)


def _open_heic(data: bytes, max_pixels: int, **settings: bool) -> Any:
    """The pixels come upright, so the EXIF tag, which says the same turn, is not looked at."""
    library = require_for_sample("pillow_heif", "heic", "reading HEIC")
    file = library.open_heif(io.BytesIO(data), **settings)
    check_pixel_count(file.size[0], file.size[1], max_pixels)
    return file


def _decode_heic(data: bytes, max_pixels: int) -> DecodedFile:
    file = _open_heic(data, max_pixels)
    image = Image.frombytes(file.mode, file.size, file.data, "raw", file.mode, file.stride)
    is_deep = file.info["bit_depth"] > 8
    return DecodedFile(image, "HEIC", 1, len(file), 0, is_deep, is_deep)


def decode_deep_heic(data: bytes, max_pixels: int) -> Any:
    """10 or 12 bits as the high bits of 16, in a form that NumPy takes."""
    return _open_heic(data, max_pixels, convert_hdr_to_8bit=False)


def _decode(data: bytes, max_pixels: int, low_bytes: bool, unscaled: Unscaled) -> DecodedFile:
    image: Any
    if sniff(data) == "png":
        from PIL.PngImagePlugin import PngImageFile

        image = PngImageFile(io.BytesIO(png.essentials(data)))
        tag, frames = None, png.frame_count(data)
    else:
        Image.init()
        formats = [name for name in Image.ID if name != "EPS"]  # that one runs Ghostscript
        with _PILLOW_LOCK, warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(data), formats=formats)
            tag, frames = image.getexif().get(ORIENTATION_TAG), getattr(image, "n_frames", 1)
    check_pixel_count(image.width, image.height, max_pixels)
    orientation = tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
    name, tags = str(image.format), getattr(image, "tag_v2", {})
    bits = 16 if png.is_deep(data) else max(tags.get(BITS_TAG, [8]))
    lost_bands = max(tags.get(BANDS_TAG, 0) - len(image.getbands()), 0)
    is_cut = bits > 8 and not image.mode.startswith(("I", "F"))
    in_planes = tags.get(PLANES_TAG) == 2  # there Pillow disregards the layout that it is given
    if is_cut and in_planes and image.info["compression"] == "raw":
        raise SampleError("Pillow misreads 16-bit planes in an uncompressed TIFF; save it as a PNG")
    can_swap = is_cut and not in_planes
    swapped = [_other_byte_order(tile) for tile in image.tile] if can_swap else [None]
    if low_bytes:
        image.tile = swapped
    if name == "PPM" and image.mode in {"none": (), "deep": ("I",), "all": ("I", "L")}[unscaled]:
        image.tile = [_without_maxval(tile, image.mode) for tile in image.tile]
    image.load()
    if name == "TIFF" and unscaled == "all" and image.mode in ("1", "L"):
        image = _stored_grays(image, bits)
    if name == "TIFF" and orientation != 1:  # Pillow turns these, and no others
        image = image.transpose(PILLOW_TURNS[inverse_of(orientation)])
    return DecodedFile(image, name, orientation, frames, lost_bands, is_cut, None not in swapped)


def _without_maxval(tile: Any, mode: str) -> Any:
    """Pillow stretches a PGM's values until its maxval is 255 or 65535."""
    if tile[0] == "ppm_plain":
        return tile._replace(args=(mode, 255 if mode == "L" else 65535))
    return tile._replace(codec_name="raw", args="L" if mode == "L" else "I;16B")


def _stored_grays(image: Any, bits: int) -> Any:
    """Pillow stretches a TIFF of 2 or 4 bits, and inverts one whose 0 is white.

    tifffile and ImageJ mark masks so. A fax has no choice, so there the shades are what was meant.
    """
    is_inverted = image.tag_v2.get(PHOTOMETRIC_TAG, _WHITE_IS_ZERO) == _WHITE_IS_ZERO
    if image.mode == "1" and is_inverted and image.info["compression"] not in _FAX:
        return image.point(lambda shade: 0 if shade else 255)
    if image.mode == "L" and (is_inverted or bits < 8):
        step = 255 // (2**bits - 1)
        return image.point(lambda shade: (255 - shade if is_inverted else shade) // step)
    return image


def _other_byte_order(tile: Any) -> Any:
    """The tile with the bytes of each value swapped, or None if Pillow has no such layout."""
    layout = tile.args if isinstance(tile.args, str) else tile.args[0]
    if layout == "LA;16B":  # Pillow has no swapped form of it, so all four bytes are taken
        other = "RGBA"
    elif match := re.fullmatch(r"(RGB[AX]?;16)([BLN])", layout):
        is_big = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
        other = match[1] + ("L" if is_big else "B")
    else:
        return None
    return tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:]))


@contextlib.contextmanager
def _pillow_limit(max_pixels: int) -> Iterator[None]:
    """Pillow's limit is the whole process's, so it is changed only for an image that is over it."""
    with _PILLOW_LOCK:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
        try:
            yield
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise too_many_pixels("it", max_pixels) from error
        finally:
            Image.MAX_IMAGE_PIXELS = before


@contextlib.contextmanager
def _as_sample_error(data: bytes) -> Iterator[None]:
    try:
        yield
    except (SampleError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's plugins fails in its own ways
        found = sniff(data)
        if isinstance(error, UnidentifiedImageError) and not found:
            raise SampleError(describe_impostor(data), "not-an-image") from error
        cause = "" if isinstance(error, UnidentifiedImageError) else f": {error}"
        verdict = "cannot be decoded" if found == "heic" else "Pillow cannot decode"
        raise SampleError(f"a {(found or 'file').upper()} that {verdict}{cause}") from error
