"""Working out the dtype and shape of raw pixels from the values alone.

Each row of a picture resembles the next. So the values differ little from those exactly one row
further on, and more from those a few pixels to either side of that. Every divisor of the length is
scored by how deep that dip is. Noise and embeddings have no dip.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.images.pixels import Array

_MIN_SIDE = 8
_CLEAR_DIP = 0.87
_VALUES_SCORED = 400_000


class RawShape(NamedTuple):
    height: int
    width: int
    channels: int
    planar: bool = False  # one whole channel after another, as in CIFAR's files

    def arrange(self, values: Array) -> Array:
        if self.planar:
            return values.reshape(self.channels, self.height, self.width).transpose(1, 2, 0)
        return values.reshape(self[:3])


def guess_dtype(blobs: Sequence[bytes], item_sizes: Sequence[int] = (8, 4, 2, 1)) -> str:
    """The widest dtype under which the bytes are ordinary numbers."""
    sizes = [size for size in item_sizes if all(len(blob) % size == 0 for blob in blobs)]
    data = b"".join(_middle(blob, _VALUES_SCORED // len(blobs)) for blob in blobs)
    blank = not data.strip(b"\0")
    for dtype in ("float32", "float64", "int64", "int32", "float16", "int16", "uint16"):
        if np.dtype(dtype).itemsize in sizes and not blank and _is_ordinary(data, dtype, sizes):
            return dtype
    return {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}[min(sizes, default=1)]


def _middle(blob: bytes, most: int) -> bytes:
    start = max(len(blob) - most, 0) // 192 * 96  # a whole number of pixels of any kind
    return blob[start : start + most // 96 * 96]


def _is_ordinary(data: bytes, dtype: str, sizes: Sequence[int]) -> bool:
    values = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))
    if values.itemsize == 2:
        # The low bytes of 16-bit pixels are noise, or the high ones are nearly constant.
        low, high = (_unlikeness(np.frombuffer(data, np.uint8)[None, i::2], 12) for i in (0, 1))
        if low < 2.5 * high or not low:
            return False
        if dtype == "float16":
            return bool(np.isfinite(values).all() and 0.2 < np.abs(values).max() <= 255)
        return dtype == "uint16" or -4096 <= values.min() < 0
    if values.dtype.kind == "i":
        return bool(values.min() >= -32768 and values.max() <= 65535)
    with np.errstate(all="ignore"):
        magnitudes = np.abs(values[values != 0])
        if not (len(magnitudes) and (magnitudes < 1e6).all() and np.median(magnitudes) > 1e-5):
            return False
    # The low halves of float64 values read as float32 are zeros, or numbers of any size.
    even, odd = np.count_nonzero(values[::2]), np.count_nonzero(values[1::2])
    halves_alike = dtype == "float64" or 8 not in sizes or even > odd / 2
    # The bytes of uint8 pixels can be floats of ordinary size too, but are as smooth as pixels.
    octets = np.frombuffer(data, np.uint8).reshape(-1, values.itemsize)[values != 0]
    exponent_stands_out = abs(np.median(octets[:, -1]) - np.median(octets[:, 0])) > 16
    return bool(halves_alike and (exponent_stands_out or 1 not in sizes or octets[:, 0].std() > 60))


def guess_shape(samples: Sequence[Array]) -> tuple[RawShape | None, list[RawShape]]:
    """The layout that clearly wins for flat arrays of one length, if any, and the candidates."""
    length = len(samples[0])
    count = max(1, min(len(samples), 4 * _VALUES_SCORED // length))
    rows = np.nan_to_num(np.stack(samples[:count]).astype(np.float32), posinf=0, neginf=0)
    channels = _interleaved_channels(rows)
    pixels = length // channels
    widths = [w for w in _divisors(pixels) if min(w, pixels // w) >= _MIN_SIDE]
    dips = {w: _dip(rows, w * channels, channels * max(2, w // 8)) for w in widths}
    deep = [w for w in widths if dips[w] < _CLEAR_DIP - 3 / math.sqrt(rows.size)]
    if not deep:
        shapes = (
            RawShape(length // c // w, w, c)
            for c in (1, 3)
            for w in _divisors(length // c)
            if length % c == 0 and min(w, length // c // w) >= _MIN_SIDE
        )
        return None, sorted(shapes, key=lambda s: abs(math.log(s.height / s.width)))[:5]
    # Every second row, and the same place in the next plane, are alike too.
    best = min(deep, key=dips.__getitem__)
    width = min(w for w in deep if best % w == 0 and 1 - dips[w] > (1 - dips[best]) / 2)
    shape = RawShape(pixels // width, width, channels)
    if channels == 1 and shape.height % 3 == 0 and shape.height >= 3 * _MIN_SIDE:
        third = length // 3
        if _dip(rows, third, width * max(2, shape.height // 24)) < _CLEAR_DIP:
            shape = RawShape(shape.height // 3, width, 3, planar=True)
    return shape, [shape]


def _interleaved_channels(rows: Array) -> int:
    """In a gray picture, values differ more the further apart they are, whatever their phase."""
    for channels in (3, 4):
        if rows.shape[1] % channels == 0:
            steps = np.abs(np.diff(rows[:, :_VALUES_SCORED], axis=1))
            by_phase = [steps[:, phase::channels].mean() for phase in range(channels)]
            gray_as_colour = min(by_phase) < max(by_phase) / 4
            closer = _unlikeness(rows, channels) < 0.97 * _unlikeness(rows, channels - 1)
            if gray_as_colour or closer:
                return channels
    return 1


def _dip(rows: Array, lag: int, aside: int) -> float:
    shoulders = min(_unlikeness(rows, lag - aside), _unlikeness(rows, lag + aside))
    return _unlikeness(rows, lag) / shoulders if shoulders else 1.0


def _unlikeness(rows: Array, lag: int) -> float:
    step = rows.size // _VALUES_SCORED // 6 * 6 + 1  # never in step with the channels
    differences = rows[:, lag::step].astype(np.float32) - rows[:, :-lag:step]
    return float(np.abs(differences).mean()) if differences.size else 0.0


def _divisors(number: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})
