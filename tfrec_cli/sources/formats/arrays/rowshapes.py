"""The height, width and channels of an array's rows, and whether the channels come first."""

import math

from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.images.channelorder import (
    CHANNELS_CHOICE,
    USUAL_CHANNELS,
    doubt_about_channels,
    has_channels_first,
)
from tfrec_cli.images.rawshape import RawShape, smoothest
from tfrec_cli.sources.formats.arrays.files import NamedArray
from tfrec_cli.sources.kind import Source

Shape = tuple[int, int, int]
_ROWS_JUDGED = 32


def row_shape(images: NamedArray, source: Source) -> tuple[Shape, bool]:
    """Height, width and channels, and whether the array has the channels first."""
    row, first = images.values.shape[1:], source.options.channels_first
    if source.options.shape:
        return source.options.shape, _order_in(images, source.options.shape, first)
    match row:
        case (a, b, c):
            first = _guess_order(images, source) if first is None else first
            return ((b, c, a) if first else (a, b, c)), first
        # Rows of 784 x 1 are flat, and rows of 640 x 3 are the lines of a single image.
        case (height, width) if width not in USUAL_CHANNELS or height < 4 * width:
            if first is not None:
                raise UsageError(f"{images}: rows of shape {row} have no channels to order")
            return (height, width, 1), False
    raise TfrecError(
        f"{images}: rows of shape {row} need a picture's shape; "
        f"add --shape {_square_shape(math.prod(row))}"
    )


def _guess_order(images: NamedArray, source: Source) -> bool:
    first = has_channels_first(sides := images.values.shape[1:])
    if first is None:
        raise TfrecError(f"{images}: {doubt_about_channels(sides)}")
    if first:
        source.note(f"{images}: read as channels first; --channels-last says otherwise")
    return first


def _order_in(images: NamedArray, shape: Shape, first: bool | None) -> bool:
    """Whether rows that `--shape` describes have the channels first."""
    row, (height, width, channels) = images.values.shape[1:], shape
    if math.prod(shape) != math.prod(row):
        raise TfrecError(
            f"{images}: a row has {math.prod(row):,} values, and --shape makes {math.prod(shape):,}"
        )
    if first is not None:
        return first
    if row in (shape, (channels, height, width)) or channels == 1:
        return row != shape and row == (channels, height, width)
    spread = images.values[:: len(images.values) // _ROWS_JUDGED + 1]
    usual = RawShape(*shape)
    if smoothest([one.ravel() for one in spread], usual, [usual._replace(planar=True)]).planar:
        raise TfrecError(
            f"{images}: the rows look like one whole channel after another, as CIFAR's are; "
            f"{CHANNELS_CHOICE}"
        )
    return False


def _square_shape(size: int) -> str:
    for channels in (1, 3):
        side = math.isqrt(size // channels)
        if side * side * channels == size:
            return f"{side},{side},{channels}"
    return "H,W,C"
