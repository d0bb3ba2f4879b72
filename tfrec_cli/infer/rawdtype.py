"""Working out the dtype of raw pixels from their bytes alone.

All bytes of 8-bit pixels are alike. In a wider type, each place within a value has a character of
its own: the top byte hardly moves, and the lowest is noise or zero.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tfrec_cli.core.sample import Array

ITEM_SIZES = (8, 4, 2, 1)
_USUAL_DTYPE = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}
_BYTES_EXAMINED = 200_000
_WHOLE_PIXELS = 96  # bytes: a whole number of pixels, with 1 to 4 channels of any type


def guess_dtype(blobs: Sequence[bytes], item_sizes: Sequence[int] = ITEM_SIZES) -> str:
    """The first dtype, of those with one of these sizes, that makes ordinary numbers."""
    sizes = [size for size in item_sizes if all(len(blob) % size == 0 for blob in blobs)]
    data = b"".join(_excerpt(blob, _BYTES_EXAMINED // len(blobs)) for blob in blobs)
    if len(data) >= 16 and data.strip(b"\0"):
        for dtype, is_ordinary in _TESTS:
            if np.dtype(dtype).itemsize in sizes:
                with np.errstate(all="ignore"):
                    if is_ordinary(np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))):
                        return dtype
    return _USUAL_DTYPE[min(sizes, default=1)]


def _excerpt(blob: bytes, most: int) -> bytes:
    """Stretches from all over an image, as any one part of it can be blank."""
    stretch = 8 * _WHOLE_PIXELS
    if len(blob) <= max(most, stretch):
        return blob[: len(blob) // 8 * 8]
    step = len(blob) // max(most // stretch, 1) // _WHOLE_PIXELS * _WHOLE_PIXELS
    return b"".join(blob[start : start + stretch] for start in range(0, len(blob) - stretch, step))


def _are_floats(values: Array) -> bool:
    numbers = values[(values != 0) & ~np.isnan(values)]
    if not numbers.size or np.abs(numbers).max() > 1e6 or np.median(np.abs(numbers)) < 1e-5:
        return False
    # Dark 8-bit pixels make floats of ordinary size too.
    places = np.sort(numbers.view(np.uint8).reshape(len(numbers), -1), axis=0).astype(np.int16)
    return bool(np.abs(places - places[:, -1:]).mean(axis=0).max() > 12)


def _are_whole_floats(values: Array) -> bool:
    """Halves of a wider float pass for floats, but every other one is then mostly zero."""
    even, odd = np.count_nonzero(values[::2]), np.count_nonzero(values[1::2])
    return bool(even > odd / 2) and _are_floats(values)


def _are_half_floats(values: Array) -> bool:
    """Most 16-bit integers are valid float16, so only the usual scales of pixels count."""
    peak = float(np.abs(values).max())
    is_whole = (values == np.rint(values)).all()
    is_usual = 0.5 < peak <= 1 or (peak <= 255 and (values.min() < 0 or is_whole))
    return bool(is_usual) and _are_whole_floats(values)


def _are_small_integers(values: Array) -> bool:
    return bool(values.min() >= -(1 << 15) and values.max() < 1 << 16)


def _are_sixteen_bit(values: Array) -> bool:
    octets = values.view(np.uint8)
    if (octets[0::2] == octets[1::2]).all():  # 8 bits times 257, or a flat area
        return bool(np.count_nonzero(np.diff(values)) > len(values) / 8)
    if not octets[1::2].any():
        return True
    # Both pairs must agree, or a constant alpha channel would pass for a high byte.
    low, high, next_low, next_high = (_roughness(octets[place::4]) for place in range(4))
    return min(low, next_low) > 1.5 * max(high, next_high)


def _are_signed(values: Array) -> bool:
    """Read as unsigned, signed values leap wherever they cross zero."""
    unsigned = values.view("<u2")
    is_smoother = _roughness(values) < 0.8 * _roughness(unsigned)
    return is_smoother and _are_sixteen_bit((unsigned + np.uint16(1 << 15)).astype("<u2"))


def _roughness(values: Array) -> float:
    """How much near neighbours differ, at whichever distance is that of one channel."""
    wide = values.astype(np.int32)
    return min(float(np.abs(wide[lag:] - wide[:-lag]).mean()) for lag in (1, 2, 3))


# Narrow floats come first, because two of them often make one that is twice as wide.
_TESTS: tuple[tuple[str, Callable[[Array], bool]], ...] = (
    ("float16", _are_half_floats),
    ("float32", _are_whole_floats),
    ("float64", _are_floats),
    ("int64", _are_small_integers),
    ("int32", _are_small_integers),
    ("int16", _are_signed),
    ("uint16", _are_sixteen_bit),
)
