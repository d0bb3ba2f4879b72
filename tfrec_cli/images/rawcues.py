"""What a count of bits cannot say of raw values: whether they are a picture at all, and its quirks.

`step` is the number of values from one pixel to the next, and `width` is in pixels.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.rawcost import Excerpt

Cause = Literal["channels", "faint channels", "enlarged", "unknown"]

_CLEARLY_LESS = 0.95
_STANDARD_ERRORS = 3.2
_VALUES_CORRELATED = 1 << 15
_LEVEL_ROWS = 0.05  # the share of the variance that is between rows
_FEW_LEVELS = 6
_BITS_OF_PROOF = 9  # so many coincidences of one in two are taken for no chance
_PLANES_ALIKE = 0.3


def has_rows(values: Excerpt, width: int, step: int) -> bool:
    """Each row resembles the next: more so than if it were shifted a little to either side."""
    row, asides = width * step, sorted({step * max(2, width // part) for part in (8, 4)})
    return any(_is_more_alike(values, row, [row - aside, row + aside]) for aside in asides)


def is_picture(values: Excerpt, height: int, width: int, step: int) -> bool:
    """Likeness fades with distance, both across and down. In sound and in tables it does not."""
    row = width * step
    if not has_rows(values, width, step) or not _holds_in_most_records(values, width, step):
        return False
    if not _is_more_alike(values, step, [step * max(3, width // 4), step * max(4, width // 3)]):
        return False
    if not _is_more_alike(values, row, [row * max(3, height // 4), row * max(4, height // 3)]):
        return False
    if any(_is_more_alike(values, step * far, [step]) for far in (2, 3)):
        return False
    across, down = values.unlikeness(step), values.unlikeness(row)
    far = values.unlikeness(step * max(3, width // 4))
    if (down < across / 2 and across > 0.7 * far) or (down < across / 8 and across > far / 2):
        return False  # the columns of a table, which are too few to rule out chance
    # A slanted stroke is most alike one pixel aside, but so is all of a picture with another width.
    slack = 0.95 - 8 / math.sqrt(np.count_nonzero(values.differences(row)) + 1)
    beside = min(values.unlikeness(row - step), values.unlikeness(row + step))
    if beside < max(slack, 0.5) * down:
        return False
    if len(values.levels) <= _FEW_LEVELS and down > 4 * across and beside < 1.1 * down:
        return False  # a thin sliver, which another width shears into one that is as likely
    return not _is_periodic(values, row, step)


def is_wave(values: Excerpt, width: int, step: int) -> bool:
    """Sound runs on from one "row" into the next, and has much the same mean in each."""
    row = width * step
    starts = np.unique(values.places[:: len(values.places) // 150 + 1] // row) * row
    places = starts[:, None] + np.arange(0, width, width // 200 + 1) * step
    with np.errstate(all="ignore"):
        numbers = values.data[places].astype(np.float64)
        power, row_means = np.square(numbers).mean(), numbers.mean(axis=1)
        is_centred = np.square(row_means.mean()) < _LEVEL_ROWS / 10 * power
        if is_centred and np.square(row_means).mean() < _LEVEL_ROWS * power:
            return True
    if values.unlikeness(2 * step) < 1.15 * values.unlikeness(step):  # grain would hide a break
        return False
    rows = values.ranks_at(places)
    around_start = values.ranks_at(starts[starts > 0, None] + np.arange(-2, 2) * step)
    steps = np.abs(np.diff(around_start))
    if not steps.size or np.mean(steps[:, 1] > 0) < 0.5:  # a blank border
        return False
    before, at_start, after = steps.mean(axis=0)
    beside, far = max(before, after), values.unlikeness(step * max(3, width // 4))
    if at_start > beside + 0.3 * max(far - beside, beside / 2):  # a break between the two sides
        return False
    aside = step * max(2, width // 8)
    shoulder = min(values.unlikeness(row - aside), values.unlikeness(row + aside))
    is_faint = shoulder - values.unlikeness(row) < 0.3 * (shoulder - values.unlikeness(step))
    return bool(is_centred or is_faint or rows.mean(axis=1).var() < _LEVEL_ROWS * rows.var())


def has_odd_channel(values: Excerpt, channels: int) -> bool:
    """Halves of wider values make channels that are zero, equal, or noise beside a smooth one."""
    if channels % 2:
        return False
    channel = values.places % channels
    if not values.values[channel == channels - 1].any():
        return True
    if not values.differences(1)[channel % 2 == 1].any():
        return True
    far = values.length // channels * 38 // 100 * channels  # any unrelated pixel
    near_sums, far_sums = (np.bincount(channel, values.differences(n)) for n in (channels, far))
    roughness = near_sums / np.maximum(far_sums, 1)
    return bool(roughness[0] > 0.75 and roughness[1] < 0.8 * roughness[0])


def has_like_channels(values: Excerpt, channels: int) -> bool:
    """Smooth gray pixels, taken as channels, step as far within a pixel as between two."""
    evenness = _evenness(values.differences(1), values.places % channels, channels)
    # Those of a pale colour are close too, but not evenly so. Few edges are uneven by chance.
    if channels == 3 and evenness <= (0.85 if len(values.levels) > _FEW_LEVELS else 0):
        return False
    return values.unlikeness(1) < 0.7 * values.unlikeness(channels)


def has_stripes(values: Excerpt) -> bool:
    """A tint, taken as gray pixels, rises and falls in the same way at every third one."""
    slopes = [np.sign(values.before(lag) - values.before(lag + 1)) for lag in range(8)]
    agreement = [int((slopes[0] * slope).sum()) for slope in slopes]
    least = 0.04 * agreement[0] + _STANDARD_ERRORS * math.sqrt(agreement[0])
    return all(agreement[n] - (agreement[n - 1] + agreement[n + 1]) / 2 > least for n in (3, 6))


def has_cut_out(values: Excerpt) -> bool:
    """Whether the second of two channels is on or off, as alpha often is and a high byte is not."""
    levels = np.unique(values.values[values.places % 2 == 1]).tolist()
    shades = np.unique(values.values[values.places % 2 == 0])
    return len(levels) <= 2 and len(shades) > 32 and levels[-1] - levels[0] in (0, 255)


def planes(values: Excerpt, width: int, counts: Sequence[int]) -> tuple[int, bool]:
    """Which of these numbers of planes a tall gray picture is made of, or 1, and whether surely."""
    likeness = {count: _likeness_of_planes(values, width, count) for count in counts}
    # With only one pair of planes, chance agreement is likelier.
    if alike := [n for n in counts if likeness[n].min() > _PLANES_ALIKE * (2 if n == 2 else 1)]:
        return max(alike), True
    seams = {count: _seams(values, width, count) for count in counts}
    if seamed := [count for count in counts if seams[count].all()]:
        return max(seamed), True
    for count in reversed(counts):
        is_alike = np.median(likeness[count]) > _PLANES_ALIKE / 2
        is_partly_alike = count <= 4 and likeness[count].max() > 1.5 * _PLANES_ALIKE
        if count > 2 and (is_alike or is_partly_alike or seams[count].mean() >= 0.6):
            return count, False
    # Planes of flat colours need not resemble each other, but are usually about square.
    is_flat = np.mean(values.differences(1) > 0) < 0.4
    for count in set(counts) & {3, 4}:
        if 0.7 < values.length / count / width**2 < 1.4 and (is_flat or seams[count].any()):
            return count, False
    return 1, True


def _likeness_of_planes(values: Excerpt, width: int, count: int) -> Array:
    """How much better each plane's slopes agree with the one before than with it some rows off."""
    plane, reach = values.length // count, 2 * width + 2
    places = values.places[:: len(values.places) // 3000 + 1]
    channel = places % values.length // plane
    is_used = (channel > 0) & ((channel < 3) | (count > 4))  # a fourth is alpha, and like no other
    places, channel = places[is_used], channel[is_used]
    # Flat colours share their edges, but not the direction of the step.
    is_flat = np.mean(values.differences(reach) > 0) < 0.4

    def slopes(lag: int) -> Array:
        here = (places - lag) % len(values.data)
        signs = np.sign(values.ranks_at(here) - values.ranks_at(here - reach))
        return np.asarray(np.abs(signs) if is_flat else signs)

    def agreement(own: Array, other: Array) -> Array:
        # The constant keeps a few edges from agreeing by chance.
        sizes = np.bincount(channel, own * own + other * other) / 2 + 40
        return np.asarray(np.abs(np.bincount(channel, own * other) / sizes)[1:])

    own, aside = slopes(0), max(plane // width // 3, 3) * width
    gains = agreement(own, slopes(plane))
    if len(gains) == 0 or gains.max() <= _PLANES_ALIKE / 2:
        return np.zeros(1)
    anyway = np.max([agreement(own, slopes(plane + off)) for off in (-aside, aside)], axis=0)
    return np.asarray((gains - anyway) / (1 - anyway))


def _seams(values: Excerpt, width: int, count: int) -> Array:
    """For each border between planes, whether rows jump far more there than at other places."""
    height = values.length // width
    borders = np.arange(1, count) * (height // count)
    starts = np.arange(0, len(values.data), values.length)[:8, None]
    columns = (starts + np.arange(0, width, math.ceil(width * len(starts) / 200))).ravel()

    def jumps(rows: Array) -> Array:
        places = rows[:, None] * width + columns
        return np.asarray(np.abs(values.ranks_at(places) - values.ranks_at(places - width)))

    at_borders = jumps(borders)
    # A straight edge in a mask is a jump too, but leaves much of its row as it was.
    is_whole = np.asarray((at_borders > 0).mean(axis=1) > 0.6)
    if not is_whole.any():
        return is_whole
    near = (borders[:3, None] + np.arange(-4, 5)).ravel()
    others = np.setdiff1d(np.union1d(near, np.arange(1, height, height // 24 + 1)), borders)
    is_large = at_borders.mean(axis=1) > 1.5 * jumps(others).mean(axis=1).max()
    return np.asarray(is_whole & is_large)


def cause_of_groups(values: Excerpt, width: int, step: int, times: int) -> Cause | None:
    """Why pixels are more alike within each group of `times` in a row than between, if they are.

    Channels make groups only across, and an enlargement makes them down as well.
    """
    row = width * step
    if values.unlikeness(step) > _CLEARLY_LESS * values.unlikeness(step * times):
        return None
    places = values.places % values.length
    columns, rows = places % row // step, places // row
    across = values.differences(step) * (columns > 0)
    evenness = _evenness(across, columns % times, times)
    if evenness > 0.85:
        return None
    down = values.differences(row) * (rows > 0)
    evenness_down = _evenness(down, rows % times, times)
    is_regular = len(values.levels) > _FEW_LEVELS and _is_regular(across, columns, times)
    if evenness > 0.25:  # the pixels of a group are close, but no repeats
        if not is_regular or evenness_down < max(0.8, evenness + 0.1):
            return None
        return "channels" if evenness < 0.6 else "faint channels"
    edge_columns, edge_rows = np.unique(columns[across > 0]), np.unique(rows[down > 0])
    wide, tall = int(np.gcd.reduce(edge_columns)), int(np.gcd.reduce(edge_rows))
    if len(edge_columns) * math.log2(max(wide, times)) < _BITS_OF_PROOF:
        return "unknown"
    some_rows_repeat = np.mean(down == 0) > 0.2 and _evenness(down == 0, rows % times, times) < 0.5
    if is_regular and wide <= times and evenness_down > 0.25 and some_rows_repeat:
        return "unknown"
    if wide > max(tall, times) or evenness_down > 0.25:
        return "channels" if is_regular else None
    is_proven = len(edge_rows) * math.log2(max(tall, times)) >= _BITS_OF_PROOF
    return "enlarged" if is_proven else "unknown"


def _evenness(changes: Array, phases: Array, count: int) -> float:
    """1 if all phases change as much, and 0 if one never does."""
    sums = np.bincount(phases, changes, count)
    return float(sums.min() / sums.max()) if sums.any() else 1.0


def _is_regular(changes: Array, columns: Array, times: int) -> bool:
    """Whether nearly every group of columns changes most at one place, not just a few edges."""
    if np.mean(changes > 0) < 0.1:
        return False
    size = (int(columns.max()) // times + 1) * times
    means = np.bincount(columns, changes, size) / np.maximum(np.bincount(columns, None, size), 1)
    groups = means.reshape(-1, times)[1:]
    peaks = groups[groups.any(axis=1)].argmax(axis=1)
    return len(peaks) >= _BITS_OF_PROOF and bool(np.bincount(peaks).max() > 0.7 * len(peaks))


def _is_more_alike(values: Excerpt, lag: int, others: Sequence[int]) -> bool:
    """Whether values differ less at this lag than at each of the others, and not by chance."""
    is_inside = values.places % values.length >= max(lag, *others)  # else it is another record's
    near = values.differences(lag) * is_inside
    for other in others:
        far = values.differences(other) * is_inside
        gain = (far - near).astype(np.float32)
        chance = _STANDARD_ERRORS * math.sqrt(float(np.square(gain).sum()))
        if near.sum() >= _CLEARLY_LESS * far.sum() or gain.sum() <= chance:
            return False
    return True


def _holds_in_most_records(values: Excerpt, width: int, step: int) -> bool:
    """Among tones of many pitches, a few fit any width."""
    row, aside = width * step, step * max(2, width // 4)
    record = values.places // values.length
    at_row, *shoulders = (
        np.bincount(record, values.differences(row + off)) for off in (0, -aside, aside)
    )
    shoulder = np.minimum(*shoulders)
    return bool((at_row < shoulder).sum() >= 2 * (at_row > shoulder).sum())


def _is_periodic(values: Excerpt, row: int, step: int) -> bool:
    """A tone resembles itself at each multiple of its period, so also well inside a "row"."""
    count = min(len(values.data), max(_VALUES_CORRELATED, 4 * row))
    start = min(int(values.places[len(values.places) // 2]), len(values.data) - count)
    signal = values.ranks_at(np.arange(start, start + count)).astype(np.float64)
    power = np.abs(np.fft.rfft(signal - signal.mean(), 1 << (count + row).bit_length())) ** 2
    likeness = np.fft.irfft(power)  # the autocorrelation, for every lag at once
    lags = np.arange(max(row // step // 4, 3), 3 * row // step // 4 + 1) * step
    return not _is_more_alike(values, row, [int(lags[likeness[lags].argmax()])])
