"""What can be wrong with the images and masks in a record."""

import struct
from typing import Any

from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import size_text
from tfrec_cli.features.image.storage import SPELLINGS, TENSOR, ImageStorage, unwrap, wrapping_of
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.images import jpeg, probe
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import ImageHeader, describe_impostor, sniff
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.pixels import shape_of

_PLAIN_BMPS = ((8, "L"), (24, "RGB"), (32, "RGB"), (32, "RGBA"))  # bits a pixel, Pillow's mode


def check_images(record: RecordCheck) -> None:
    for image in record.spec.images:
        has_own_size = image is record.spec.images[0] or image in record.spec.pairs
        stated = (
            image.stated_size(record.example) if has_own_size and image.form == "encoded" else None
        )
        for size in _readable_sizes(image, record, is_mask=False):
            record.image_size = record.image_size or size
            if stated and stated[::-1] != size:
                message = f"is {size_text(size)}, but its record says {size_text(stated[::-1])}"
                record.report("size-mismatch", f'"{image.key}" {message}')


def check_masks(masks: ImageStorage, record: RecordCheck) -> None:
    for size in _readable_sizes(masks, record, is_mask=True):
        if record.image_size and record.image_size != size:
            message = f"is {size_text(size)}, but the image is {size_text(record.image_size)}"
            record.report("mask-size", f'"{masks.key}" {message}')


def _readable_sizes(image: ImageStorage, record: RecordCheck, *, is_mask: bool) -> list[Size]:
    """Check each image of a feature, and return the sizes of those that can be read."""
    measure = _encoded_size if image.form == "encoded" else _raw_size
    sizes = (measure(image, item, record, is_mask) for item in image.items(record.example))
    return list(filter(None, sizes))


def _raw_size(image: ImageStorage, item: Any, record: RecordCheck, is_mask: bool) -> Size | None:
    name = f'"{image.key}"'
    if image.wrapping in SPELLINGS:
        record.report("raw-as-text", f"{name} is {SPELLINGS[image.wrapping]} text of raw pixels")
    if not image.states_size:  # nothing says what the size should be
        return None
    try:
        height, width, _ = shape_of(image.pixels(record.example, item))
    except SampleError as error:
        record.report("mask-size" if is_mask else "size-mismatch", f"{name}: {error}")
        return None
    return width, height


def _encoded_size(
    image: ImageStorage, data: bytes, record: RecordCheck, is_mask: bool
) -> Size | None:
    data = image.stored_bytes(data) if image.wrapping == TENSOR else data
    name, wrapping = f'"{image.key}"', None if sniff(data) else wrapping_of(data)
    if wrapping:
        cause = f"is {SPELLINGS[wrapping]} text, which TensorFlow cannot decode"
        record.report("image-as-text", f"{name} {cause}; store the bytes")
    try:
        header = _judge(unwrap(data, wrapping), record.max_pixels)
    except SampleError as error:
        record.report("bad-image", f"{name}: {error}")
        return None
    if header.unfit:
        record.report("risky-image", f"{name} is {header.unfit}")
    elif header.orientation != 1:
        message = f"has EXIF orientation {header.orientation}, which TensorFlow ignores"
        record.report("risky-image", f"{name} {message}")
    if is_mask and header.palette:
        message = "has a palette, so TensorFlow gives its colours and not its classes"
        record.report("mask-palette", f"{name} {message}")
    return header.width, header.height


def _judge(data: bytes, max_pixels: int) -> ImageHeader:
    """Raise for what TensorFlow refuses or misreads. `unfit` says what only needs care."""
    header = probe.read_header(data, max_pixels)
    if header is None:
        return _judge_rare_format(data, max_pixels)
    if probe.too_large_for_tensorflow(*header[:4]):
        raise SampleError(f"{header.width}x{header.height} is more than TensorFlow decodes")
    if header.unfit is None:
        probe.check_pixels(data, header)
    elif header.unfit != jpeg.CMYK:
        raise SampleError(header.unfit)
    elif b"Adobe" not in data:
        raise SampleError("a CMYK JPEG without Adobe's marker, whose colours TensorFlow misreads")
    else:
        open_image(data, max_pixels)
    return header


def _judge_rare_format(data: bytes, max_pixels: int) -> ImageHeader:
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
