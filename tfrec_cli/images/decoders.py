"""The calls into Pillow's decoders. Whatever they raise becomes a SampleError."""

import contextlib
import io
import warnings
from collections.abc import Iterator

from PIL import Image, UnidentifiedImageError

from tfrec_cli.core.errors import SampleError
from tfrec_cli.images import png
from tfrec_cli.images.formats import ImageHeader, check_pixel_count, describe_impostor, sniff


def decode_jpeg(data: bytes, header: ImageHeader, mode: str, reduction: int = 1) -> Image.Image:
    """Decode a gray or colour JPEG at 1/1, 1/2, 1/4 or 1/8 of its size.

    This is what `Image.draft` sets up, less a second, slower parse of the markers.
    """
    size = -(-header.width // reduction), -(-header.height // reduction)
    image = Image.new(mode, size, None)
    try:
        image.frombytes(data, "jpeg", mode, "", reduction, 0)
    except ValueError as error:
        raise SampleError(f"a damaged JPEG: {error}") from error
    return image


def open_image(data: bytes, max_pixels: int) -> Image.Image:
    """Decode the first frame of any image, in its own mode."""
    with _as_sample_error(data):
        if sniff(data) == "png":
            from PIL.PngImagePlugin import PngImageFile

            image: Image.Image = PngImageFile(io.BytesIO(png.essentials(data)))
        else:
            Image.init()
            formats = [name for name in Image.ID if name != "EPS"]  # that one runs Ghostscript
            with warnings.catch_warnings(action="ignore"):
                image = Image.open(io.BytesIO(data), formats=formats)
        check_pixel_count(*image.size, max_pixels)
        image.load()
        return image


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
        raise SampleError(
            f"a {(found or 'file').upper()} that Pillow cannot decode{cause}"
        ) from error
