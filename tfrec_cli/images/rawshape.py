"""Working out the shape of raw pixels from the values alone.

Every reading of the values is priced by the bits that an image coder would need for it, with a
surcharge for what is unusual. The cheapest stands if it looks like a picture and no other is close.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images import rawcues
from tfrec_cli.images.frames import Shape
from tfrec_cli.images.rawcost import Cost, Excerpt

_MIN_SIDE, _MAX_ASPECT = 8, 40
USUAL_CHANNELS, _MAX_CHANNELS = (1, 2, 3, 4), 16
_WIDTHS_SCREENED, _SHAPES_OFFERED = 10, 5
_WIDE_FLOATS = ("float32", "float64")
_PALETTE = 64  # values
_RUNS_OF_ONE_DTYPE = 300
_CODER_BIAS = 0.03  # a share of the modelled bits
# Surcharges, counted in margins: above 1, a reading loses to a plain one of the same cost.
_TO_LOSE_A_TIE, _FOR_RARITY, _FOR_ODDITY = 1.5, 6.0, 10.0
_FOR_CHANNELS = {1: 0.0, 2: _TO_LOSE_A_TIE, 3: 0.0, 4: 0.5}


class RawShape(NamedTuple):
    """How flat values are arranged into an image."""

    height: int
    width: int
    channels: int
    planar: bool = False  # one whole channel after another, as in CIFAR's files

    def __str__(self) -> str:
        """As `--shape` takes it."""
        return f"{self.height},{self.width},{self.channels}"

    @property
    def step(self) -> int:
        """How many values it is from a pixel to the next."""
        return 1 if self.planar else self.channels

    @property
    def row(self) -> int:
        """How many values it is from a pixel to the one below."""
        return self.width * self.step

    def arrange(self, values: Array) -> Array:
        if self.planar:
            return values.reshape(self.channels, self.height, self.width).transpose(1, 2, 0)
        return values.reshape(self[:3])

    def turned(self) -> "RawShape":
        return self._replace(height=self.width, width=self.height)


class Reading(NamedTuple):
    """One way to make a picture of some bytes, and what speaks against it."""

    values: Excerpt
    shape: RawShape
    cost: Cost
    surcharge: float

    @classmethod
    def of(cls, values: Excerpt, shape: RawShape) -> "Reading":
        bits, modelled = values.cost(shape.width, shape.channels, shape.planar)
        cost = Cost(bits + values.bits_of_levels, modelled)
        return cls(values, shape, cost, _surcharge(values, shape))

    @property
    def dtype(self) -> str:
        return self.values.data.dtype.name

    @property
    def pixel_bytes(self) -> int:
        return self.shape.step * self.values.data.itemsize

    @property
    def may_be_halves_of_colours(self) -> bool:
        """Two wide channels of a few values are more likely the four of a palette."""
        is_wide = self.values.data.itemsize > 1
        return is_wide and self.shape.step == 2 and len(self.values.levels) <= _PALETTE

    def __str__(self) -> str:
        """As the options that choose it."""
        planes = " (one channel after another)" if self.shape.planar else ""
        return f"--shape {self.shape} --dtype {self.dtype}{planes}"


def guess_shape(samples: Sequence[Array]) -> RawShape | None:
    """The layout that clearly wins for the flat values of pictures of one length, if any does."""
    if len(samples[0]) < _MIN_SIDE**2:
        return None
    found = _best_readings([Excerpt.of(samples, _RUNS_OF_ONE_DTYPE)])
    return found[0].shape if len(found) == 1 else None


def plausible_pictures(views: Sequence[Excerpt]) -> list[Reading]:
    """The best readings of some bytes, given as each dtype that they may have.

    One is a clear winner, several are a tie, and none means that the bytes are no picture.
    """
    best = _best_readings(views)
    is_audio = best and rawcues.is_wave(best[0].values, best[0].shape.width, best[0].shape.step)
    return [] if is_audio else best


def _best_readings(views: Sequence[Excerpt]) -> list[Reading]:
    readings = [reading for values in views for reading in _readings(values)]
    if not readings:
        return []
    readings += _other_widths(cheapest(readings)[0])
    readings += _as_gray(cheapest(readings)[0], readings)
    best = _with_repeats_settled(readings)
    pictures = list(filter(_is_picture, best))
    # Where the cheapest is no picture, a costlier one only shows a pattern in something else.
    return pictures if pictures and pictures[0] is best[0] else []


def cheapest(readings: Sequence[Reading]) -> list[Reading]:
    """The cheapest reading, and then those that are too close to it to be ruled out."""
    margin = _margin(min(reading.cost for reading in readings).modelled)
    wide_floats = {one.values.data.itemsize for one in readings if one.dtype in _WIDE_FLOATS}

    def price(reading: Reading) -> float:
        # Channels rarely join into a float of ordinary size by chance.
        size = reading.values.data.itemsize
        is_split = any(
            size < wide and reading.pixel_bytes / wide in (1, 3, 4) for wide in wide_floats
        )
        return reading.cost.bits + (reading.surcharge + is_split * _FOR_ODDITY) * margin

    ranked = sorted(readings, key=price)
    best = ranked[0]
    return [
        one
        for one in ranked
        if price(one) - price(best) <= margin * _margins(one.shape, best.shape)
    ]


def fitting_shapes(length: int) -> list[RawShape]:
    """Gray and colour shapes with this many values, the squarest first."""
    shapes = [shape for channels in (1, 3) for shape in _shapes(length, channels)]
    return sorted(shapes, key=lambda shape: max(shape[:2]) / min(shape[:2]))[:_SHAPES_OFFERED]


def smoothest(samples: Sequence[Array], usual: RawShape, others: Sequence[RawShape]) -> RawShape:
    """The usual reading of some values, unless another is clearly cheaper and is a picture."""
    if not others or not len(samples[0]):
        return usual
    values = Excerpt.of(samples, _RUNS_OF_ONE_DTYPE)
    costs = {one: values.cost(one.width, one.channels, one.planar) for one in (usual, *others)}
    best = min(costs, key=costs.__getitem__)
    if not rawcues.has_rows(values, best.width, best.step):
        return usual
    margins = _margins(best, usual) if rawcues.has_rows(values, usual.width, usual.step) else 0.2
    saved = costs[usual].bits - costs[best].bits
    return best if saved > margins * _margin(costs[best].modelled) else usual


def looks_planar(samples: Sequence[Array], shape: Shape) -> bool:
    """Whether the values seem to be one whole channel after another."""
    usual = RawShape(*shape)
    return smoothest(samples, usual, [usual._replace(planar=True)]).planar


def _surcharge(values: Excerpt, shape: RawShape) -> float:
    """How unusual a reading's channels are."""
    surcharge = _FOR_CHANNELS.get(shape.channels, _FOR_RARITY)
    if shape.step == 1:
        return surcharge
    if shape.step == 2 and values.data.itemsize == 1:  # 16-bit gray is far commoner
        surcharge = 0 if rawcues.has_cut_out(values) else _FOR_RARITY
    elif shape.step == 2 and len(values.levels) <= _PALETTE:  # more likely halves of RGBA colours
        surcharge = _FOR_RARITY
    if rawcues.has_like_channels(values, shape.step):
        surcharge += _TO_LOSE_A_TIE if shape.step == 3 else _FOR_RARITY
    return surcharge + _FOR_ODDITY * rawcues.has_odd_channel(values, shape.step)


def _margin(modelled_bits: float) -> float:
    """For the coder's own bias, and for chance."""
    return _CODER_BIAS * modelled_bits + math.sqrt(modelled_bits)


def _margins(first: RawShape, second: RawShape) -> float:
    """How many margins it takes to tell two readings apart."""
    if first == second:  # two dtypes of one size rank most values alike
        return math.inf
    is_shear = first.step == second.step and 0 < abs(first.width - second.width) <= 4
    return 5 if is_shear else 1  # a shear can set a slanted object upright, and so be cheaper


def _is_picture(reading: Reading) -> bool:
    shape = reading.shape
    return rawcues.is_picture(reading.values, shape.height, shape.width, shape.step)


def _readings(values: Excerpt) -> Iterator[Reading]:
    """The likeliest width for each number of channels, interleaved and in planes."""
    many = [n for n in range(5, _MAX_CHANNELS + 1) if values.length % n == 0]
    most_alike = min([*USUAL_CHANNELS, *many], key=values.rough_unlikeness)
    for channels in sorted({*USUAL_CHANNELS, most_alike}):
        for shape in _likeliest_shapes(values, channels)[:1]:
            yield from _in_planes(values, shape) if channels == 1 else [Reading.of(values, shape)]


def _likeliest_shapes(values: Excerpt, channels: int) -> list[RawShape]:
    """Those whose rows resemble each other, the most alike first; else the nearest to that."""
    shapes = _shapes(values.length, channels)
    rough = {shape: values.rough_unlikeness(shape.row) for shape in shapes}
    shapes = sorted(shapes, key=rough.__getitem__)[:_WIDTHS_SCREENED]

    def dip(shape: RawShape) -> float:
        """Short "rows" are alike only as any near values are: more so if they are shorter."""
        return rough[shape] - values.rough_unlikeness(shape.row * 3 // 4 // channels * channels)

    if len(values.levels) > _PALETTE:  # flat colours have too few edges for a rough measure
        shapes = list({*shapes[:2], *sorted(shapes, key=dip)[:2]})
    shapes.sort(key=lambda shape: values.unlikeness(shape.row))
    return [one for one in shapes if rawcues.has_rows(values, one.width, channels)] or shapes[:1]


def _other_widths(best: Reading) -> list[Reading]:
    """The runners-up, which are priced only for the best dtype and channels."""
    shapes = _likeliest_shapes(best.values, best.shape.step)[1:3]
    return [Reading.of(best.values, shape) for shape in shapes]


def _as_gray(best: Reading, readings: Sequence[Reading]) -> list[Reading]:
    """The same rows with one channel, if the screening of widths has passed them over."""
    gray = RawShape(best.shape.height, best.shape.row, 1)
    if best.shape.step == 1 or any(one[:2] == (best.values, gray) for one in readings):
        return []
    return [Reading.of(best.values, gray)]


def _in_planes(values: Excerpt, gray: RawShape) -> list[Reading]:
    """Planes look like one tall gray picture, which repeats itself or has seams."""
    counts = range(2, min(_MAX_CHANNELS, gray.height // _MIN_SIDE) + 1)
    count, is_sure = rawcues.planes(values, gray.width, [n for n in counts if gray.height % n == 0])
    tall = Reading.of(values, gray)
    if count == 1:
        return [tall]
    shape = RawShape(gray.height // count, gray.width, count, planar=True)
    if is_sure and count in (3, 4):  # other numbers may as well be frames
        return [Reading.of(values, shape)._replace(surcharge=0)]
    return [tall, tall._replace(shape=shape)]


def _with_repeats_settled(readings: list[Reading]) -> list[Reading]:
    """The cheapest readings, once it is settled why a picture's pixels come in groups.

    They may be the channels of gray or pale colours, or bytes of 8 bits times 257. They may be the
    blocks of an enlarged picture, or chance where there are few edges. The cost cannot tell.
    """
    best = cheapest(readings)
    winner = best[0]
    for other in sorted(readings, key=lambda reading: -reading.pixel_bytes):
        fine, coarse = sorted((winner, other), key=lambda reading: reading.pixel_bytes)
        times, rest = divmod(coarse.pixel_bytes, fine.pixel_bytes)
        # The bytes of a float or a long integer come in groups, and are no pixels.
        splits_wide_values = coarse.values.data.itemsize > max(fine.values.data.itemsize, 2)
        if times < 2 or rest or splits_wide_values:
            continue
        shares_rows = fine.shape.width == coarse.shape.width * times
        if fine is winner and not (shares_rows and coarse.shape.channels == times == 3):
            continue
        cause = rawcues.cause_of_groups(fine.values, fine.shape.width, fine.shape.step, times)
        is_tinted = fine is winner and cause != "enlarged" and rawcues.has_stripes(fine.values)
        if fine is winner and (cause == "channels" or is_tinted):
            return [coarse] if cause == "channels" or coarse in best else [winner, coarse]
        # Three channels would show as groups or stripes.
        is_gray = fine is winner and fine.shape.channels == 1 and cause is None
        if is_gray and coarse in best:
            best.remove(coarse)
        if cause == "enlarged" and coarse is winner:
            return _with_repeats_settled(
                [one for one in readings if one.pixel_bytes <= fine.pixel_bytes]
            )
        is_open = cause == "unknown" if coarse is winner else cause == "faint channels"
        if is_open and shares_rows and other not in best:
            best.append(other)
    return best


def _shapes(length: int, channels: int) -> list[RawShape]:
    """The shapes of believable proportions that so many values make."""
    pixels, rest = divmod(length, channels)
    if rest:
        return []
    sides = np.arange(max(_MIN_SIDE, math.isqrt(pixels // _MAX_ASPECT)), math.isqrt(pixels) + 1)
    short_sides = sides[pixels % sides == 0].tolist()
    widths = sorted({*short_sides, *(pixels // side for side in short_sides)})
    return [RawShape(pixels // width, width, channels) for width in widths]
