"""TIFFs that Pillow cannot give whole: many bands, wide numbers, or a page for each channel."""

import io
import logging
import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.imports import require_for_sample
from tfrec_cli.core.sample import Array
from tfrec_cli.images.channelorder import has_channels_first
from tfrec_cli.images.formats import (
    BANDS_TAG,
    BITS_TAG,
    ORIENTATION_TAG,
    PHOTOMETRIC_TAG,
    PLANES_TAG,
    USUAL_BANDS,
    check_pixel_count,
)

_COMPRESSION, _DESCRIPTION, _EXTRA_BANDS, _NUMBER_FORMAT = 259, 270, 338, 339
_UNSIGNED, _FLOAT, _PLAIN_ALPHA, _GRAY = 1, 3, 2, 1
_COLOURS = {2: 3, 5: 4, 6: 3}  # by the photometric tag: RGB, CMYK and YCbCr
_STACK = re.compile(r'(?s){"shape": \[\d+, \d+, |ImageJ=.*channels=|.*SizeC="(?!1")')
_BAND_AXES = "SCQ"  # samples, channels, and an axis that has no name


class TiffBands(NamedTuple):
    """The first picture of a TIFF."""

    pixels: Array
    orientation: int
    frames: int


def _tags(data: bytes) -> ImageFileDirectory_v2 | None:
    try:
        tags = ImageFileDirectory_v2(data[:16] if data[2:4] == b"+\0" else data[:8])
        (stream := io.BytesIO(data)).seek(tags.next)
        with warnings.catch_warnings(action="ignore"):
            tags.load(stream)
            dict(tags)  # they are parsed on demand
    except Exception:  # the decoder will say what is wrong
        return None
    return tags


def band_count(data: bytes) -> int:
    bands = tags.get(BANDS_TAG) if (tags := _tags(data)) else None
    return bands if isinstance(bands, int) else 1


def is_misread_by_pillow(data: bytes) -> bool:
    """It swaps the bytes of wide, compressed, big-endian values twice."""
    tags = _tags(data) if data.startswith(b"MM") else None
    if not tags or tags.get(_COMPRESSION, 1) == 1:
        return False
    bits = max(tags.get(BITS_TAG) or [8])
    number_format = max(tags.get(_NUMBER_FORMAT) or [_UNSIGNED])
    return bool(bits > 16 or (bits == 16 and number_format != _UNSIGNED))


def has_three_grays(data: bytes) -> bool:
    """GDAL marks three bands as red, green and blue only if they have 8 bits."""
    if not (tags := _tags(data)) or (tags.get(BANDS_TAG), tags.get(PHOTOMETRIC_TAG)) != (3, _GRAY):
        return False
    number_format = max(tags.get(_NUMBER_FORMAT) or [_UNSIGNED])
    return number_format == _UNSIGNED and max(tags.get(BITS_TAG) or [1]) in (8, 16)


def is_beyond_pillow(data: bytes, *, keeps_dtype: bool) -> bool:
    if not (tags := _tags(data)):
        return data.startswith(b"MM\0+")
    bands, bits = band_count(data), max(tags.get(BITS_TAG) or [8])
    number_format = max(tags.get(_NUMBER_FORMAT) or [_UNSIGNED])
    has_alpha = tuple(tags.get(_EXTRA_BANDS) or [_PLAIN_ALPHA]) == (_PLAIN_ALPHA,)
    colours = _COLOURS.get(tags.get(PHOTOMETRIC_TAG, 0), 1)
    if bands > colours + has_alpha or (bands > 1 and number_format != _UNSIGNED):
        return True
    if bands == 1 and _STACK.match(str(tags.get(_DESCRIPTION, ""))):
        return True
    if bands > 1:
        return bits > 16 or (bits > 8 and (bands == 2 or tags.get(PLANES_TAG) == 2))
    is_usual = bits == 32 if number_format == _FLOAT else number_format == _UNSIGNED and bits <= 16
    return not is_usual and (keeps_dtype or number_format == _FLOAT or bits > 32)


def read_bands(data: bytes, max_pixels: int) -> TiffBands:
    tifffile = require_for_sample("tifffile", "tiff", "reading all bands of a TIFF")
    logging.getLogger("tifffile").disabled = True  # what matters is raised
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            series = file.series[0]
            sides = dict(zip(series.axes, series.shape, strict=True))
            check_pixel_count(sides["X"], sides["Y"], max_pixels)
            if math.prod(series.shape) > USUAL_BANDS * max_pixels:
                raise SampleError(
                    f"its {math.prod(series.shape):,} values are over the limit; "
                    "if that is real, raise --max-pixels",
                    "image-too-large",
                )
            _refuse_missing_data(series, len(data))
            pixels, axes = series.asarray(maxworkers=1), series.axes
            tag = series.keyframe.tags.valueof(ORIENTATION_TAG, 1)
            pictures = len(file.series)
    except (SampleError, MemoryError):
        raise
    except Exception as error:  # it fails in many ways on bad bytes
        raise SampleError(f"a TIFF that cannot be decoded: {error}") from error
    if pixels.dtype.kind not in "biuf":
        raise SampleError(f"its {pixels.dtype} values are no pixels")
    if axes == "QYX" and has_channels_first(pixels.shape) is False:  # an array, saved as it was
        axes = "YXQ"
    others = [number for number, axis in enumerate(axes) if axis not in f"YX{_BAND_AXES}"]
    pixels = np.moveaxis(
        pixels, [*others, axes.index("Y"), axes.index("X")], range(len(others) + 2)
    )
    first = pixels[(0,) * len(others)]
    frames = math.prod(pixels.shape[: len(others)]) + pictures - 1
    return TiffBands(first.reshape(*first.shape[:2], -1), tag if 1 <= tag <= 8 else 1, frames)


def _refuse_missing_data(series: Any, size: int) -> None:
    """tifffile would give zeros for what lies past the end of a file that is cut short."""
    if series.dataoffset is not None:
        return
    for page in series.pages:
        strips = zip(page.dataoffsets, page.databytecounts, strict=True) if page else ()
        if not page or max(offset + count for offset, count in strips) > size:
            raise SampleError("a TIFF that is cut short")


def encode_bands(pixels: Array) -> bytes:
    tifffile = require_for_sample("tifffile", "tiff", "writing all bands of a TIFF")
    planes = "contig" if pixels.shape[2] > 1 else None
    tifffile.imwrite(
        buffer := io.BytesIO(),
        pixels if planes else pixels[..., 0],
        photometric="rgb" if pixels.shape[2] == 3 else "minisblack",
        planarconfig=planes,
        metadata=None,
    )
    return buffer.getvalue()
