"""The height, width and channels of an array's rows, and whether the channels come first."""

import math
from typing import Any

from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import Array
from tfrec_cli.images.channelorder import (
    CHANNELS_CHOICE,
    USUAL_CHANNELS,
    doubt_about_channels,
    has_channels_first,
    square_shape,
)
from tfrec_cli.images.frames import Shape
from tfrec_cli.images.rawshape import RawShape, looks_planar, smoothest
from tfrec_cli.sources.formats.arrays.files import NamedArray
from tfrec_cli.sources.kind import Source

_ROWS_JUDGED = 32
_CHANNEL_WAYS = (
    Way("to read the channels first", {"channels_first": True}),
    Way("to read the channels last", {"channels_first": False}),
)


def in_row_order(images: NamedArray, source: Source) -> NamedArray:
    """MATLAB flattens a picture down its columns, but a .mat file may hold another tool's rows."""
    shape, values = source.options.shape, images.values
    is_open = images.is_matlab and values.ndim == 2 and source.options.channels_first is None
    if not (is_open and shape and math.prod(shape) == values.shape[1]) or 1 in shape[:2]:
        return images
    height, width, channels = shape
    columns = RawShape(width, height, channels, channels > 1)
    rows = list(dict.fromkeys([RawShape(*shape), RawShape(*shape, channels > 1)]))
    spread = _spread(images)
    if columns not in rows and all(smoothest(spread, one, [columns]) == columns for one in rows):
        return images._replace(values=values.reshape(-1, *shape[::-1]).transpose(0, 3, 2, 1))
    if smoothest(spread, columns, rows) != columns:
        return images
    raise TfrecError(
        f"{images}: a row can be a picture's columns, as MATLAB flattens it, or its rows",
        ways=_matlab_ways(shape),
    )


def _matlab_ways(shape: Shape) -> list[Way]:
    height, width, channels = shape
    rows: dict[str, Any] = {"shape": f"{height},{width},{channels}", "channels_first": False}
    columns = {"shape": f"{width},{height},{channels}", "channels_first": True}
    planes = Way("to read one channel after another, as CIFAR's", rows | {"channels_first": True})
    return [
        Way("to read down the columns", columns | {"transforms": ["transpose"]}),
        Way("to read along the rows", rows),
        *([planes] if channels > 1 else []),
    ]


def _spread(images: NamedArray) -> list[Array]:
    return [one.ravel() for one in images.values[:: len(images.values) // _ROWS_JUDGED + 1]]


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
    fault = f"{images}: rows of shape {row} need a picture's shape"
    if not (square := square_shape(math.prod(row))):
        raise TfrecError(f"{fault}; add --shape H,W,C")
    shape = ",".join(map(str, square))
    ways = [Way("to read them as squares", {"shape": shape})]
    is_open = images.is_matlab and len(row) == 1 and first is None
    raise TfrecError(
        f"{fault}, such as --shape {shape}", ways=_matlab_ways(square) if is_open else ways
    )


def _guess_order(images: NamedArray, source: Source) -> bool:
    first = has_channels_first(sides := images.values.shape[1:])
    if first is None:
        raise TfrecError(f"{images}: {doubt_about_channels(sides)}", ways=_CHANNEL_WAYS)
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
    if looks_planar(_spread(images), shape):
        raise TfrecError(
            f"{images}: the rows look like one whole channel after another, as CIFAR's are; "
            f"{CHANNELS_CHOICE}",
            ways=_CHANNEL_WAYS,
        )
    return False
