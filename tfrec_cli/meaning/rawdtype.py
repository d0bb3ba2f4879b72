"""The dtypes that raw bytes may have, judged by the numbers that they make.

This only rules dtypes out. Which of the rest is right is decided together with the shape.
"""

from collections.abc import Sequence

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.rawcost import Excerpt

ITEM_SIZES = (1, 2, 4, 8)
_LARGEST_INTEGER = 1 << 20
_FEW_LEVELS = 16


def possible_views(octets: Excerpt, item_sizes: Sequence[int] = ITEM_SIZES) -> list[Excerpt]:
    """The bytes as each dtype, of one of these sizes, that makes numbers such as pixels have."""
    sizes = [size for size in item_sizes if octets.length % size == 0]
    if not octets.values.any():  # black, whatever it is
        sizes = sorted(sizes)[:1]
    elif 2 in sizes and _is_times_257(octets.values):
        sizes = [size for size in sizes if size <= 2]
    dtypes: list[str] = []
    with np.errstate(all="ignore"):
        for size in sorted(sizes, reverse=True):
            if size == min(sizes) or _halves_differ(octets.values, size):
                found = _dtypes(octets.values, size)
                dtypes = found + dtypes
                if found and size > 1 and _is_padded(octets.values, found[0]):
                    break
    return [octets if dtype == "uint8" else octets.viewed_as(dtype) for dtype in dtypes]


def _halves_differ(octets: Array, size: int) -> bool:
    """Two narrow values are no wide one: its halves would each have a character of their own."""
    halves = octets.reshape(-1, size // 2).astype(np.int16)
    low, high = halves[0::2], halves[1::2]
    if len(low) < 8:
        return True

    def distance(first: Array, second: Array) -> float:
        return float(np.abs(first - second).mean())

    inside, between = distance(low, high), distance(low[1:], high[:-1])
    roughness = [[distance(half[lag:], half[:-lag]) for half in (low, high)] for lag in (1, 3, 4)]
    if inside and inside + between < 1.3 * min(roughness[0]):  # each lies between its neighbours
        return False
    if min(inside, between) < max(inside, between) / 3:
        return True
    for first, second in zip(low.T, high.T, strict=True):
        counts = np.array([np.bincount(one, minlength=256) for one in (first, second)])
        unequal = first != second
        chance = np.sqrt(np.bincount(np.r_[first[unequal], second[unequal]])).sum()
        if np.abs(counts[0] - counts[1]).sum() > 0.5 * unequal.sum() + chance:
            return True
    return any(min(pair) < 0.7 * max(pair) for pair in roughness)


def _is_padded(octets: Array, dtype: str) -> bool:
    """Whether half of each value is only padding, which no narrower dtype would explain."""
    values = octets.view(np.dtype(dtype).newbyteorder("<"))
    half = values.itemsize // 2
    if values.dtype.kind == "f":
        return not octets.view(f"<u{half}")[0::2].any()
    low, high = int(values.min()), int(values.max())
    top = 1 << 8 * half
    if low >= 0:
        return high < top
    return low >= -top // 2 and high < top // 2 and (high >= 0 or low == -top // 2)


def _dtypes(octets: Array, size: int) -> list[str]:
    """The possible dtypes of one size, with integers first."""
    signed, unsigned = octets.view(f"<i{size}"), octets.view(f"<u{size}")
    if size == 1:
        return _one_byte_dtypes(signed, unsigned)
    if size == 2:
        return _two_byte_dtypes(octets, signed, unsigned)
    floats = octets.view(f"<f{size}")
    if not octets.any():
        return [floats.dtype.name]
    if signed.min() >= -(1 << 15) and signed.max() < _LARGEST_INTEGER:
        return [signed.dtype.name]
    if _are_ordinary(floats):
        # Two narrower floats make a wide one too. Most bits make a float16, so that needs more.
        lows = octets.view(f"<f{size // 2}")[0::2]
        is_pair = _are_ordinary(lows) and len(np.unique(lows)) > (_FEW_LEVELS if size == 4 else 2)
        is_pair |= bool(lows.any() and np.isin(lows, octets.view(lows.dtype)[1::2]).all())
        return [] if is_pair else [floats.dtype.name]
    integers = signed if signed.min() >= 0 or _wraps_at_zero(signed, unsigned) else unsigned
    return [integers.dtype.name] if size == 4 and _are_large_integers(octets, integers) else []


def _one_byte_dtypes(signed: Array, unsigned: Array) -> list[str]:
    if _wraps_at_zero(signed, unsigned):
        return ["int8"]
    # Once 128 has been subtracted, black and white have the bytes 128 and 127.
    levels = np.unique(unsigned).tolist()
    starts_at_black = levels[0] == 128 < levels[-1] < 255
    has_black_and_white = len(levels) <= _FEW_LEVELS and {127, 128} <= {*levels}
    return ["uint8", "int8"] if starts_at_black or has_black_and_white else ["uint8"]


def _two_byte_dtypes(octets: Array, signed: Array, unsigned: Array) -> list[str]:
    if _is_times_257(octets):
        return ["uint16"]
    if _is_gray_with_alpha(octets) or _is_colour_with_alpha(octets):
        return []
    if _wraps_at_zero(signed, unsigned):
        integers = ["int16"]
    elif -(1 << 13) < signed.min() < 0 and signed.max() < 1 << 13:
        is_doubtful = _roughness(unsigned) < 0.75 * _roughness(signed) and signed.min() < -128
        integers = ["uint16", "int16"] if is_doubtful else ["int16"]
    else:
        integers = ["uint16"]
    floats = octets.view("<f2")
    if not _are_ordinary(floats):
        return integers
    # Many 16-bit integers are ordinary as float16 too, so it takes more to rule them out.
    levels = np.unique(floats[np.isfinite(floats)]).astype(np.float64)
    if _are_shades(levels) or _are_shades(levels * 255) or levels[0] < 0 or levels[-1] == 1:
        return ["float16"]
    return [*integers, "float16"] if 0.05 < levels[-1] <= 255 else integers


def _are_shades(levels: Array) -> bool:
    """Whether these are whole numbers up to 255, to the precision of float16."""
    sizes = np.abs(levels)
    return bool(sizes.max() <= 255 and (np.abs(sizes - np.rint(sizes)) <= sizes / 2000).all())


def _is_times_257(octets: Array) -> bool:
    """That is how 8 bits are stretched to 16."""
    return bool((octets[0::2] == octets[1::2]).all())


def _are_large_integers(octets: Array, integers: Array) -> bool:
    """Any four bytes make one, but only there is the low half noise below a smooth high half."""
    low, high = octets.view("<u2").reshape(-1, 2).T
    is_low_noise = _roughness(low) > 1 and _roughness(octets[0::4]) > 1
    return is_low_noise and high.max() > high.min() and _roughness(integers) < 0.6 * _roughness(low)


def _is_gray_with_alpha(octets: Array) -> bool:
    """An alpha of 0 or 255 passes for a sign, but a sign changes only as the low byte wraps."""
    low, high = octets[0::2].astype(np.int16), octets[1::2]
    if not ((high == 0) | (high == 255)).all() or not (low[high == 255] < 128).any():
        return False
    steps = np.abs(np.diff(low))[high[1:] != high[:-1]]
    return not steps.size or bool(np.median(steps) < 48)


def _is_colour_with_alpha(octets: Array) -> bool:
    """Every fourth byte is 0 or 255, which a high byte would be at every second."""
    green, alpha = octets[1::4], octets[3::4]
    if len(green) < 64 or not alpha.any() or _roughness(octets[2::4]) > 1.5:
        return False
    if (alpha == 255).all():
        return bool((green != 255).mean() > 0.1 and (octets[2::4] != 255).any())
    is_cut_out = np.isin(alpha, (0, 255)).all() and not np.isin(green, (0, 255)).all()
    return bool(is_cut_out and (octets[2::4] != alpha).any())


def _are_ordinary(floats: Array) -> bool:
    """NaN marks missing data in some pictures, but as the one pattern that NumPy gives it."""
    smallest, largest = (1e-3, 1024) if floats.itemsize == 2 else (1e-6, 1e7)
    missing = np.isnan(floats)
    sizes = np.abs(floats[~missing & (floats != 0)])
    patterns = floats[missing].view(f"<u{floats.itemsize}")
    if not sizes.size or len(np.unique(patterns)) > 2:
        return False
    return bool(sizes.max() <= largest and np.mean(sizes >= smallest) > 0.75)


def _wraps_at_zero(signed: Array, unsigned: Array) -> bool:
    """Read as unsigned, signed values leap wherever they cross zero."""
    if len(np.unique(signed[signed < 0])) < _FEW_LEVELS // 2:  # such as 255 for "ignore" in a mask
        return False
    # Wide signed values seldom reach both ends of their range, as unsigned ones pass its middle.
    top = 0.97 * np.iinfo(signed.dtype).max
    is_full = signed.itemsize > 1 and signed.min() < -top and signed.max() > top
    return _roughness(signed) < (0.3 if is_full else 0.6) * _roughness(unsigned)


def _roughness(values: Array) -> float:
    """The share of the variance that is between neighbours, for the best number of channels."""
    wide, lags = values.astype(np.float32), range(1, min(5, len(values)))
    steps = min((float(np.square(wide[n:] - wide[:-n]).mean()) for n in lags), default=0)
    return steps / max(float(wide.var()), 1e-9)
