"""Pixels in memory, and changes of their form that keep the image.

They stay a Pillow image (L, LA, RGB or RGBA) while they can, which saves two copies on the way
from a JPEG to a JPEG. Otherwise they are an array of height x width x channels.
"""

import io

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.images import jpeg2000, png
from tfrec_cli.images.decoders import DecodedFile, decode_deep_heic, decode_file, decode_jpeg
from tfrec_cli.images.formats import ImageHeader, sniff
from tfrec_cli.images.probe import read_header

Pixels = Image.Image | Array
LUMA = (0.299, 0.587, 0.114)
_JPEG_MAX_SIDE = 65_500


def decode(data: bytes, max_pixels: int) -> Pixels:
    """Decode in the stored orientation, as TensorFlow does."""
    header = read_header(data, max_pixels, whole=False)
    if header and is_plain_jpeg(header):
        return decode_jpeg(data, header, "L" if header.channels == 1 else "RGB")
    if sniff(data) == "tiff":
        from tfrec_cli.images import tiff

        if (
            tiff.band_count(data) > 4
            or tiff.is_misread_by_pillow(data)
            or tiff.has_three_grays(data)
        ):
            return tiff.read_bands(data, max_pixels).pixels
    if stream := jpeg2000.beyond_pillow(data):
        return jpeg2000.read_bands(data, stream, max_pixels, as_stored=False)
    return with_all_bits(decode_file(data, max_pixels), data, max_pixels)


def with_all_bits(file: DecodedFile, data: bytes, max_pixels: int) -> Pixels:
    if not file.has_low_bytes:
        return from_pillow(file.image)
    if file.format == "HEIC":
        return np.atleast_3d(np.array(decode_deep_heic(data, max_pixels)))
    low = np.asarray(decode_file(data, max_pixels, low_bytes=True).image)
    if (header := read_header(data, max_pixels)) and header.channels == 2:
        return low.view(">u2").astype(np.uint16)
    return np.asarray(np.asarray(file.image).astype(np.uint16) << 8 | low)


def is_plain_jpeg(header: ImageHeader) -> bool:
    return header.format == "jpeg" and not header.unfit


def from_pillow(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversions clip these at 255
        values = np.asarray(image)[..., None]
        sixteen_bits = image.mode != "F" and values.min() >= 0 and values.max() <= 0xFFFF
        return values.astype(np.uint16) if sixteen_bits else values
    if image.mode not in ("L", "LA", "RGB", "RGBA"):
        alpha = image.has_transparency_data
        image = image.convert("L" if image.mode == "1" else "RGBA" if alpha else "RGB")
    image.info = {}  # a comment or a profile would be copied into what is encoded from it
    return image


def shape_of(pixels: Pixels) -> tuple[int, int, int]:
    if isinstance(pixels, Image.Image):
        return pixels.height, pixels.width, len(pixels.mode)
    height, width, channels = pixels.shape
    return height, width, channels


def as_array(pixels: Pixels) -> Array:
    if isinstance(pixels, Image.Image):
        return np.asarray(pixels).reshape(shape_of(pixels))
    return pixels


def fits_png(pixels: Array) -> bool:
    return bool(pixels.shape[2] <= {"uint8": 4, "uint16": 1}.get(pixels.dtype.name, 0))


def as_image(pixels: Pixels) -> Image.Image:
    if isinstance(pixels, Image.Image):
        return pixels
    if pixels.shape[2] > 4:
        raise SampleError(f"{pixels.shape[2]} channels can only be stored raw", "does-not-fit")
    values = cast(pixels, "uint8", "store such pixels with --encoding raw")
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def is_sixteen_bit(pixels: Pixels) -> bool:
    return isinstance(pixels, np.ndarray) and pixels.dtype == np.uint16


def eight_bit(pixels: Pixels) -> Pixels:
    """Keep the high byte of 16-bit pixels, as TensorFlow's decoder does."""
    return (as_array(pixels) >> 8).astype(np.uint8) if is_sixteen_bit(pixels) else pixels


def stretched(pixels: Pixels) -> Pixels:
    """A 16-bit file often uses only 12 bits or fewer, and would look black."""
    if not is_sixteen_bit(pixels):
        return pixels
    values = as_array(pixels)
    return values * np.uint16(0xFFFF // max(int(values.max()), 1))


def with_depth(pixels: Pixels, dtype: str) -> Pixels:
    """Make decoded pixels uint8 or uint16, with white staying white, as TensorFlow does."""
    if dtype != "uint16":
        return eight_bit(pixels)
    return as_array(pixels) * np.uint16(257) if as_array(pixels).dtype == np.uint8 else pixels


def with_color(pixels: Pixels, color: str) -> Pixels:
    """Apply `--color`. Alpha is dropped and not blended, as in TensorFlow."""
    if color == "keep":
        return pixels
    if isinstance(pixels, Image.Image):
        mode = "RGB" if color == "rgb" else "L"
        return pixels if pixels.mode == mode else pixels.convert(mode)
    if pixels.shape[2] < 3:
        return np.repeat(pixels[..., :1], 3 if color == "rgb" else 1, axis=2)
    if color == "rgb":
        return pixels[..., :3]
    return rounded_like((pixels[..., :3] * LUMA).sum(axis=2, keepdims=True), pixels)


def rounded_like(values: Array, model: Array) -> Array:
    """Bring computed values back to the dtype of the pixels that they came from."""
    if model.dtype.kind != "f":
        limits = np.iinfo(model.dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    return values.astype(model.dtype)


def cast(values: Array, dtype: str, advice: str) -> Array:
    """Change to a little-endian dtype without rescaling. Floats may lose precision, not range."""
    target = np.dtype(dtype).newbyteorder("<")
    if values.dtype == target:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(target)
    lost = np.isinf(result) & np.isfinite(values) if target.kind == "f" else result != values
    if lost.any():
        message = f"the value {values[lost][0]} does not fit {dtype}; {advice}"
        raise SampleError(message, "does-not-fit")
    return result


def encode(
    pixels: Pixels, image_format: str, quality: int = 95, *, full_colour: bool = False
) -> tuple[bytes, int]:
    """Return the encoded file and its number of channels."""
    if image_format == "png" and is_sixteen_bit(pixels) and shape_of(pixels)[2] == 1:
        image = Image.fromarray(as_array(pixels)[..., 0])
    elif image_format == "png" and is_sixteen_bit(pixels) and shape_of(pixels)[2] <= 4:
        return png.encode_deep(as_array(pixels)), shape_of(pixels)[2]
    else:
        image = as_image(pixels)
    settings: dict[str, int] = {}
    if image_format == "jpeg":
        if max(image.size) > _JPEG_MAX_SIDE:
            message = f"a JPEG's sides end at {_JPEG_MAX_SIDE:,}; use --encoding png or --resize"
            raise SampleError(message, "does-not-fit")
        image = image.convert(image.mode[:-1]) if image.mode.endswith("A") else image
        settings = {"quality": quality, "subsampling": 0 if full_colour else 2}
    elif image_format == "png":
        settings["compress_level"] = 3  # a few percent larger than the default, in half the time
    buffer = io.BytesIO()
    image.save(buffer, image_format, **settings)
    return buffer.getvalue(), len(image.getbands())
