"""`decode_image` and `decode_tensor`: a value from `read` as an array."""

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.images.pixels import as_array, decode, with_color, with_depth
from tfrec_cli.records.tensors import read_tensor


def decode_image(data: bytes, *, color: str = "keep", dtype: str | None = None) -> Array:
    """An image file's pixels as height x width x channels, not turned by its EXIF tag.

    `color` is "keep", "rgb" or "gray". `dtype` is "uint8" or "uint16"; by default it is the file's.
    """
    pixels = decode(data, values.MAX_PIXELS)
    if dtype:
        pixels = with_depth(pixels, values.choice("dtype", dtype, ("uint8", "uint16")))
    return as_array(with_color(pixels, values.choice("color", color)))


def decode_tensor(data: bytes) -> Array | bytes:
    """What `tf.io.serialize_tensor` was given: an array of numbers, or one string."""
    if not (tensor := read_tensor(data)):
        raise TfrecError("not a serialized tensor of numbers, or of one string")
    return bytes(tensor.content) if tensor.dtype == "string" else tensor.array()
