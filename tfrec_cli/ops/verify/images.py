"""What can be wrong with one record's images and masks."""

import struct
from typing import Any, NamedTuple

from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.findings import Fault
from tfrec_cli.images import jpeg, probe
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import ImageHeader, describe_impostor, sniff
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.view import View
from tfrec_cli.schemas.wrapping import SPELLINGS, unwrap, wrapping_of

_PLAIN_BMPS = ((8, "L"), (24, "RGB"), (32, "RGB"), (32, "RGBA"))  # bits a pixel, Pillow's mode


class _Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def check_pictures(example: Example, view: View, max_pixels: int) -> list[Fault]:
    check, image_size = _PictureCheck(example, max_pixels), None
    for field in view.images:
        is_main = field is view.images[0]
        stated = field.stated_size(example) if is_main and field.storage == "encoded" else None
        for size in check.sizes(field, is_mask=False):
            image_size = image_size or size
            if stated and stated != size:
                said = _Size(*stated)
                check.report("size-mismatch", field, f"is {size}, but its record says {said}")
    for field in filter(None, (view.mask, view.instance_masks)):
        for size in check.sizes(field, is_mask=True):
            if image_size not in (None, size):
                check.report("mask-size", field, f"is {size}, but the image is {image_size}")
    return check.faults


class _PictureCheck:
    def __init__(self, example: Example, max_pixels: int) -> None:
        self.faults: list[Fault] = []
        self._example, self._max_pixels = example, max_pixels

    def report(self, code: str, field: ImageField, message: str) -> None:
        self.faults.append(Fault(code, f'"{field.key}" {message}'))

    def sizes(self, field: ImageField, *, is_mask: bool) -> list[_Size]:
        """Check each picture of a feature, and return the sizes of the readable ones."""
        measure = self._encoded if field.storage == "encoded" else self._raw
        sizes = (measure(field, item, is_mask) for item in field.items(self._example))
        return list(filter(None, sizes))

    def _raw(self, field: ImageField, item: Any, is_mask: bool) -> _Size | None:
        if field.wrapping:
            self.report("raw-as-text", field, f"is {SPELLINGS[field.wrapping]} text of raw pixels")
        if not (field.shape or field.size_keys):  # nothing says what the size should be
            return None
        try:
            return _Size(*field.raw_shape(self._example, field.flat(item))[:2])
        except SampleError as error:
            code = "mask-size" if is_mask else "size-mismatch"
            self.faults.append(Fault(code, f'"{field.key}": {error}'))
            return None

    def _encoded(self, field: ImageField, data: bytes, is_mask: bool) -> _Size | None:
        wrapping = None if sniff(data) else wrapping_of(data)
        if wrapping:
            cause = f"is {SPELLINGS[wrapping]} text, which TensorFlow cannot decode"
            self.report("image-as-text", field, f"{cause}; store the bytes")
        try:
            header = _judge(unwrap(data, wrapping), self._max_pixels)
        except SampleError as error:
            self.faults.append(Fault("bad-image", f'"{field.key}": {error}'))
            return None
        if header.unfit:
            self.report("risky-image", field, f"is {header.unfit}")
        elif header.orientation != 1:
            message = f"has EXIF orientation {header.orientation}, which TensorFlow ignores"
            self.report("risky-image", field, message)
        if is_mask and header.palette:
            message = "has a palette, so TensorFlow gives its colours and not its classes"
            self.report("mask-palette", field, message)
        return _Size(header.height, header.width)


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
