"""Whether TensorFlow can read the images and masks in a record, and reads them rightly."""

import struct
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import size_text
from tfrec_cli.features.image.storage import SPELLINGS, TENSOR, ImageStorage, unwrap, wrapping_of
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.numbers import report_non_finite
from tfrec_cli.images import jpeg, jpegcheck, png, probe
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import ImageHeader, describe_impostor, sniff
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.jpegcheck import JpegFault
from tfrec_cli.images.pixels import Pixels, as_array, decode, shape_of
from tfrec_cli.images.quality import reduction_for, small_gray

_PLAIN_BMPS = ((8, "L"), (24, "RGB"), (32, "RGB"), (32, "RGBA"))  # bits a pixel, Pillow's mode


class CheckedImage(NamedTuple):
    """An image or a mask that has passed far enough to be looked at."""

    size: Size
    pixels: Callable[[], Pixels]
    header: ImageHeader | None = None  # of a file
    gray: Array | None = None  # a small copy, if checking a file has decoded it
    fault: JpegFault | None = None


def check_image(image: ImageStorage, record: RecordCheck) -> list[CheckedImage]:
    has_own_size = image is record.spec.images[0] or image in record.spec.pairs
    stated = image.stated_size(record.example) if has_own_size and image.form == "encoded" else None
    found = readable(image, record, is_mask=False)
    for size in (one.size for one in found):
        record.image_size = record.image_size or size
        if stated and stated[::-1] != size:
            message = f"is {size_text(size)}, but its record says {size_text(stated[::-1])}"
            record.report("size-mismatch", f'"{image.key}" {message}')
    return found


def readable(image: ImageStorage, record: RecordCheck, *, is_mask: bool) -> list[CheckedImage]:
    """Check each image of a feature, and return those that can be read."""
    check = _check_file if image.form == "encoded" else _check_raw
    found = (check(image, item, record, is_mask) for item in image.items(record.example))
    return list(filter(None, found))


def refuse_damaged(images: Iterable[ImageStorage], record: RecordCheck) -> None:
    """For files that are copied from one record to another."""
    for image in (one for one in images if one.form == "encoded"):
        readable(image, record, is_mask=False)
    for fault in (one for one in record.found if one.code in ("bad-image", jpegcheck.CORRUPT)):
        raise SampleError(f"{fault.message}; --check structure copies it", fault.code)


def _check_raw(
    image: ImageStorage, item: Any, record: RecordCheck, is_mask: bool
) -> CheckedImage | None:
    name = f'"{image.key}"'
    if image.wrapping in SPELLINGS:
        record.report("raw-as-text", f"{name} is {SPELLINGS[image.wrapping]} text of raw pixels")
    if not image.states_size:  # nothing says what the size should be
        return None
    try:
        pixels = image.pixels(record.example, item)
    except SampleError as error:
        record.report("mask-size" if is_mask else "size-mismatch", f"{name}: {error}")
        return None
    if image.form == "raw":
        report_non_finite(image.key, as_array(pixels), record)
    height, width, _ = shape_of(pixels)
    return CheckedImage((width, height), lambda: pixels)


def _check_file(
    image: ImageStorage, data: bytes, record: RecordCheck, is_mask: bool
) -> CheckedImage | None:
    data = image.stored_bytes(data) if image.wrapping == TENSOR else data
    name, wrapping = f'"{image.key}"', None if sniff(data) else wrapping_of(data)
    if wrapping:
        cause = f"is {SPELLINGS[wrapping]} text, which TensorFlow cannot decode"
        record.report("image-as-text", f"{name} {cause}; store the bytes")
    try:
        found = _checked(unwrap(data, wrapping), record.max_pixels, record.lint and not is_mask)
    except SampleError as error:
        record.report("bad-image", f"{name}: {error}")
        return None
    header = found.header
    assert header
    if found.fault:
        record.report(found.fault.code, f"{name} {found.fault.message}")
    if header.unfit:
        record.report("risky-image", f"{name} is {header.unfit}")
    elif header.orientation != 1:
        message = f"has EXIF orientation {header.orientation}, which TensorFlow ignores"
        record.report("risky-image", f"{name} {message}")
    if is_mask and header.palette:
        message = "has a palette, so TensorFlow gives its colours and not its classes"
        record.report("mask-palette", f"{name} {message}")
    return found


def _checked(data: bytes, max_pixels: int, needs_gray: bool) -> CheckedImage:
    """Raise for what TensorFlow refuses or misreads. A header's `unfit` says what needs care."""
    gray, fault = None, None
    header = probe.read_header(data, max_pixels)
    if header is None:
        header = _check_rare_format(data, max_pixels)
    elif probe.too_large_for_tensorflow(*header[:4]):
        raise SampleError(f"{header.width}x{header.height} is more than TensorFlow decodes")
    elif header.format == "png":
        rows = png.check_pixels(data)
        if needs_gray and (mode := png.plain_mode(data)):  # spares opening and inflating it again
            gray = small_gray(
                Image.frombytes(mode, header[1:3], zlib.compress(rows, 0), "zip", mode)
            )
    elif header.unfit is None:
        reduction = reduction_for(header.width, header.height) if needs_gray else 8
        pixels, fault = jpegcheck.check(data, header, reduction)
        if needs_gray:
            gray = small_gray(pixels, (header.width / reduction, header.height / reduction))
    elif header.unfit != jpeg.CMYK:
        raise SampleError(header.unfit)
    elif b"Adobe" not in data:
        raise SampleError("a CMYK JPEG without Adobe's marker, whose colours TensorFlow misreads")
    else:
        open_image(data, max_pixels)
        fault = jpegcheck.fault_of(data, header)
    size = header.width, header.height
    return CheckedImage(size, partial(decode, data, max_pixels), header, gray, fault)


def _check_rare_format(data: bytes, max_pixels: int) -> ImageHeader:
    name = sniff(data)
    if name is None:
        raise SampleError(describe_impostor(data))
    image = open_image(data, max_pixels)
    is_plain_webp = name == "webp" and image.mode == "RGB" and getattr(image, "n_frames", 1) == 1
    if not (name == "gif" or is_plain_webp or (name == "bmp" and _is_plain_bmp(data, image))):
        raise SampleError(f"a {name.upper()} image of a kind that TensorFlow refuses or misreads")
    unfit = f"a {name.upper()} image, which not all of TensorFlow's decoders take"
    return ImageHeader(name, image.width, image.height, 3, unfit=unfit)


def _is_plain_bmp(data: bytes, image: Image.Image) -> bool:
    """TensorFlow takes the rows as they lie: no palette, no run lengths, and nothing after them."""
    start, header_size = struct.unpack_from("<II", data, 10)
    if header_size < 40:  # OS/2
        return False
    depth, method = struct.unpack_from("<HI", data, 28)
    row_bytes = (image.width * depth + 31) // 32 * 4
    is_exact = len(data) == start + row_bytes * image.height
    return is_exact and (depth, image.mode) in _PLAIN_BMPS and method in (0, 3)
