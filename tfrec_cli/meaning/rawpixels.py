"""Settling the dtype and shape of a feature of raw pixels: as told, as stored, or by a guess."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.rawcost import Excerpt
from tfrec_cli.images.rawshape import (
    USUAL_CHANNELS,
    RawShape,
    Reading,
    cheapest,
    fitting_shapes,
    guess_shape,
    plausible_pictures,
    smoothest,
)
from tfrec_cli.meaning.rawdtype import ITEM_SIZES, possible_views
from tfrec_cli.records.example import Example

_USUAL_FLOAT_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255))
_LENGTHS_TRIED, _ENOUGH_WINNERS, _MISFITS_TRIED = 5, 3, 2
_VALUES_AT_ONCE = 1 << 20
_OVERRIDE = "override with --shape H,W,C and --dtype"
_Samples = Sequence[tuple[Example, Any]]


class StatedLayout(NamedTuple):
    """What the user, the manifest or the records themselves say."""

    dtype: str | None
    shape: RawShape | None


class Undecided(TfrecError):
    """A feature's values make no image, or make several that are equally likely."""

    def __init__(self, message: str, candidates: Sequence[RawShape] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


class UnknownDtype(Undecided):
    """A feature has the size of a picture, but its bytes make no ordinary numbers."""


def lay_out_image(feature: ImageStorage, samples: _Samples, stated: StatedLayout) -> ImageStorage:
    feature = replace(feature, shape=stated.shape)
    per_pixel = _units_per_pixel(feature, samples)
    if per_pixel is None:
        if stated.shape:
            raise _misfit(feature, samples)
        feature = replace(feature, size_keys=(), channels_key=None)
        return _with_guessed_layout(feature, samples, stated)
    channels = stated.shape.channels if stated.shape else _stated_channels(feature, samples[0][0])
    item_sizes = _item_sizes(per_pixel, channels)
    feature = _with_dtype(feature, samples, stated, per_pixel, item_sizes)
    if channels and not stated.shape and per_pixel != channels * _units_per_value(feature):
        feature = replace(feature, channels_key=None)  # some scripts write 3 whatever the image has
    if stated.shape and per_pixel != stated.shape.channels * _units_per_value(feature):
        raise _misfit(feature, samples)
    is_plain = item_sizes == [1] and feature.dtype == "uint8"
    if stated.dtype is None and feature.form == "raw" and not is_plain:
        shape = _first_shape(feature, samples)
        guess = f"{_amount(feature, samples)} = {shape} (dtype guessed; {_OVERRIDE})."
        feature = replace(feature, guess=guess)
        if feature.dtype != "uint8" or not (channels or per_pixel in (1, 3)):
            feature = replace(feature, needed_options=f"--dtype {feature.dtype}")
    return feature


def lay_out_mask(feature: ImageStorage, samples: _Samples, stated: StatedLayout) -> ImageStorage:
    """A mask has the size of its image, and one channel."""
    feature = replace(feature, shape=stated.shape, channels=1, channels_key=None)
    per_pixel = _units_per_pixel(feature, samples)
    if per_pixel is None or per_pixel not in (ITEM_SIZES if feature.form == "raw" else (1,)):
        raise Undecided(f'"{feature.key}" is not the size of the image')
    feature = _with_mask_dtype(feature, samples, stated, per_pixel)
    if stated.dtype is None and per_pixel > 1:
        guess = f"{_amount(feature, samples)} (dtype guessed; override with --mask-dtype)."
        feature = replace(feature, guess=guess)
    return feature


def with_likeliest_order(
    feature: ImageStorage, samples: _Samples, *, may_turn: bool
) -> ImageStorage:
    """A stated size leaves open whether channels come first, and scripts often swap its sides."""
    if feature.shape_guessed or feature.planar:
        return feature
    may_turn = may_turn and len(feature.size_keys) == 2
    groups = _by_size(feature, samples)
    if not groups:
        return feature
    # A square shows no swap, so a size with unequal sides speaks for the others.
    size = max(groups, key=lambda size: (size[0] != size[1], len(groups[size])))
    flats = _flats(feature, groups[size])
    channels = len(flats[0]) // math.prod(size) if flats else 0
    if not channels or channels * math.prod(size) != len(flats[0]):
        return feature
    usual = RawShape(*size, channels)
    best = smoothest(flats, usual, _orders(usual, may_turn=may_turn)[1:])
    guesses = [feature.guess]
    if best.planar:
        guesses.append(
            f'"{feature.key}" holds one channel after another (guessed from the values).'
        )
        feature = replace(feature, planar=True)
    if best[:2] != usual[:2]:
        height_key, width_key = feature.size_keys
        guesses.append(
            f'"{height_key}" and "{width_key}" seem to be swapped '
            "(guessed from the values; override with --shape H,W,C)."
        )
        feature = replace(feature, size_keys=(width_key, height_key))
    return replace(feature, guess=" ".join(guesses).strip())


def with_value_range(feature: ImageStorage, samples: _Samples) -> ImageStorage:
    """Choose the values that stand for black and white, once for the whole dataset."""
    if feature.dtype == "uint8":
        return feature
    finite = (part[np.isfinite(part)] for _, item in samples for part in _parts(feature, item))
    ends = [float(end) for flat in finite if flat.size for end in (flat.min(), flat.max())]
    low, high = min(ends, default=0), max(ends, default=0)
    usual_ranges = _USUAL_FLOAT_RANGES if "float" in feature.dtype else [(0, 255)]
    for black, white in usual_ranges:
        if black - 1e-3 <= low and high <= white + 1e-3:
            return replace(feature, value_range=(black, white))
    if feature.dtype == "uint16":  # black stays 0, and white is the top of the bits in use
        return replace(feature, value_range=(0, 2 ** int(high).bit_length() - 1))
    return replace(feature, value_range=(low, high if high > low else low + abs(low) + 1))


def _units_per_pixel(feature: ImageStorage, samples: _Samples) -> int | None:
    """Bytes or numbers for each pixel, if the stated size explains at least half of the records."""
    found: Counter[int] = Counter()
    for example, item in samples:
        if size := _size(feature, example):
            units, rest = divmod(_length(feature, item), math.prod(size))
            if units and not rest:
                found[units] += 1
    return found.most_common(1)[0][0] if found.total() >= len(samples) / 2 else None


def _units_per_value(feature: ImageStorage) -> int:
    return 1 if feature.form == "numbers" else np.dtype(feature.dtype).itemsize


def _stated_channels(feature: ImageStorage, example: Example) -> int | None:
    listed = example.values(feature.size_keys[0]) if feature.size_keys else ()
    if len(listed) == 3:
        return int(listed[0 if feature.planar else 2])
    channels = example.first(feature.channels_key)
    return channels if isinstance(channels, int) else None


def _item_sizes(bytes_per_pixel: int, channels: int | None) -> list[int]:
    """The sizes of a value that give the stated channels, else a usual number, else any."""
    sizes = [size for size in ITEM_SIZES if bytes_per_pixel % size == 0]
    stated = [size for size in sizes if bytes_per_pixel // size == channels]
    usual = [size for size in sizes if bytes_per_pixel // size in USUAL_CHANNELS]
    return stated or usual or sizes


def _with_dtype(
    feature: ImageStorage,
    samples: _Samples,
    stated: StatedLayout,
    per_pixel: int,
    item_sizes: Sequence[int],
) -> ImageStorage:
    """The size is known, so the dtype settles the channels."""
    if dtype := _known_dtype(feature, samples, stated):
        return replace(feature, dtype=dtype)
    size, octets = _sized_bytes(feature, samples, per_pixel)
    views = possible_views(octets, item_sizes)
    if not views:
        raise _unknown_dtype(feature, per_pixel, "--dtype")
    if len(views) == 1:
        return replace(feature, dtype=views[0].data.dtype.name)
    readings = []
    for values in views:
        usual = RawShape(*size, per_pixel // values.data.itemsize)
        orders = _orders(usual, may_turn=not stated.shape)
        best = min((Reading.of(values, one) for one in orders), key=lambda one: one.cost)
        readings.append(best)
    best_readings = cheapest(readings)
    if len(best_readings) > 1:
        raise _tie(feature, samples, best_readings)
    return replace(feature, dtype=best_readings[0].dtype)


def _with_mask_dtype(
    feature: ImageStorage, samples: _Samples, stated: StatedLayout, per_pixel: int
) -> ImageStorage:
    if dtype := _known_dtype(feature, samples, stated):
        return replace(feature, dtype=dtype)
    if per_pixel == 1:
        return replace(feature, dtype="uint8")
    _, octets = _sized_bytes(feature, samples, per_pixel)
    if views := possible_views(octets, [per_pixel]):  # integers come first, and suit classes best
        return replace(feature, dtype=views[0].data.dtype.name)
    if per_pixel > 2 and not octets.values[per_pixel - 1 :: per_pixel].any():  # ids of segments
        return replace(feature, dtype=f"int{8 * per_pixel}")
    raise _unknown_dtype(feature, per_pixel, "--mask-dtype")


def _known_dtype(feature: ImageStorage, samples: _Samples, stated: StatedLayout) -> str | None:
    if feature.form == "numbers":
        return "float32" if isinstance(samples[0][1][0], float) else "int64"
    return stated.dtype


def _sized_bytes(
    feature: ImageStorage, samples: _Samples, per_pixel: int
) -> tuple[tuple[int, int], Excerpt]:
    """The commonest size that fits its records, and an excerpt of their bytes."""
    as_bytes = replace(feature, dtype="uint8")
    fitting = [
        (example, item)
        for example, item in samples
        if (size := _size(feature, example))
        and _length(feature, item) == math.prod(size) * per_pixel
    ]
    groups = _by_size(feature, fitting)
    size = max(groups, key=lambda size: len(groups[size]) * math.prod(size))
    return size, Excerpt.of(_flats(as_bytes, groups[size]))


def _orders(usual: RawShape, *, may_turn: bool) -> list[RawShape]:
    """The ways in which values of a stated size may be stored, the usual one first."""
    shapes = [usual, usual.turned()] if may_turn and usual.height != usual.width else [usual]
    return shapes + [shape._replace(planar=True) for shape in shapes if usual.channels > 1]


def _with_guessed_layout(
    feature: ImageStorage, samples: _Samples, stated: StatedLayout
) -> ImageStorage:
    dtype = _known_dtype(feature, samples, stated)
    feature = replace(feature, dtype=dtype or "uint8")
    groups = _by_length(feature, samples)
    found, tied = _winners(feature, groups[:_LENGTHS_TRIED], dtype)
    varies = len(found) > 1
    if not found and len(groups[0]) > 1:  # of one length, but not of one shape
        singles = [[sample] for sample in groups[0][:_ENOUGH_WINNERS]]
        verdicts = (_pictures(_flats(feature, single), dtype) for single in singles)
        found = [one for (one,) in takewhile(lambda verdict: len(verdict) == 1, verdicts)]
        found = found if len(found) == len(singles) else []
        varies = True
    by_dtype = list({reading.dtype: reading for reading in found}.values())
    if len(by_dtype) != 1:
        rivals = by_dtype or tied
        raise _tie(feature, samples, rivals) if rivals else _no_picture(feature, samples, dtype)

    first = found[0].shape
    feature = replace(feature, dtype=found[0].dtype)
    varies = varies or _some_differ(feature, groups, first)
    planar = sum(reading.shape.planar for reading in found) > len(found) / 2
    feature = replace(feature, shape=None if varies else first, planar=planar, shape_guessed=True)
    if planar:
        feature = replace(
            feature, channels=next(one.shape.channels for one in found if one.shape.planar)
        )
    planes = ", one channel after another" if planar else ""
    others = " in the first record; the sizes vary" if varies else ""
    shape = _first_shape(feature, samples) or first
    how = f"guessed from the values; {_OVERRIDE}"
    needed = [] if dtype or feature.dtype == "uint8" else [f"--dtype {feature.dtype}"]
    if not varies and (needed or shape.channels not in (1, 3)):
        needed = [f"--shape {','.join(map(str, shape[:3]))}", f"--dtype {feature.dtype}"]
    elif not dtype and shape.channels not in (1, 3):
        needed = [f"--dtype {feature.dtype}"]
    guess = f"{_amount(feature, samples)} = {shape}{planes}{others} ({how})."
    return replace(feature, guess=guess, needed_options=" ".join(needed))


def _winners(
    feature: ImageStorage, groups: Sequence[_Samples], dtype: str | None
) -> tuple[list[Reading], list[Reading]]:
    """The clear readings of groups, if they explain most of the samples tried; and a tie."""
    found: list[Reading] = []
    tied: list[Reading] = []
    lead = 0
    for group in groups:
        readings = _pictures(_flats(feature, group), dtype)
        if len(readings) == 1:
            found += readings
            lead += len(group)
        else:
            tied = tied or readings
            lead -= len(group)
        if len(found) == _ENOUGH_WINNERS or lead <= -_ENOUGH_WINNERS:
            break
    return (found if lead > 0 else []), tied


def _pictures(flats: Sequence[Array], dtype: str | None) -> list[Reading]:
    """The plausible readings of values of a known dtype, or else of bytes."""
    if not flats or not len(flats[0]):
        return []
    excerpt = Excerpt.of(flats)
    if dtype:
        return plausible_pictures([excerpt])
    readings = plausible_pictures(possible_views(excerpt))
    return [] if len(readings) == 1 and readings[0].may_be_halves_of_colours else readings


def _some_differ(feature: ImageStorage, groups: Sequence[_Samples], shape: RawShape) -> bool:
    """One length can hide several shapes, as of upright and sideways photos."""
    length = math.prod(shape[:3]) * _units_per_value(feature)
    samples = next(one for one in groups if _length(feature, one[0][1]) == length)
    if len(samples) == 1:
        return False
    misfits = sorted(samples, key=lambda one: -_misfit_of_rows(feature.flat(one[1]), shape))
    for _, item in misfits[:_MISFITS_TRIED]:
        flats = [feature.flat(item)]
        if _misfit_of_rows(flats[0], shape) < 1:
            break
        own = guess_shape(flats) or smoothest(flats, shape, [shape.turned()])
        if own.row != shape.row:
            return True
    return False


def _misfit_of_rows(flat: Array, shape: RawShape) -> float:
    """The difference between adjacent rows, divided by the least difference at other offsets."""
    step = len(flat) // 3000 // 6 * 6 + 1  # never in step with the channels

    def unlikeness(lag: int) -> float:
        with np.errstate(all="ignore"):
            steps = flat[lag::step].astype(np.float32) - flat[:-lag:step]
            return float(np.nansum(np.abs(steps))) / len(steps) + 1e-9

    aside = shape.step * max(2, shape.width // 8)
    others = [shape.row + aside, shape.row - aside, shape.width // 2 * shape.step]
    others += [shape.turned().row] if shape.height != shape.width else []
    return unlikeness(shape.row) / min(map(unlikeness, others))


def _size(feature: ImageStorage, example: Example) -> tuple[int, int] | None:
    size = feature.shape[:2] if feature.shape else feature.stated_size(example)
    return size if size and min(size) > 0 else None


def _by_size(feature: ImageStorage, samples: _Samples) -> dict[tuple[int, int], _Samples]:
    groups: dict[tuple[int, int], list[tuple[Example, Any]]] = {}
    for example, item in samples:
        if size := _size(feature, example):
            groups.setdefault(size, []).append((example, item))
    return {size: _by_length(feature, group)[0] for size, group in groups.items()}


def _by_length(feature: ImageStorage, samples: _Samples) -> list[_Samples]:
    """Samples of one length together, the largest group first."""
    groups: dict[int, list[tuple[Example, Any]]] = {}
    for example, item in samples:
        groups.setdefault(_length(feature, item), []).append((example, item))
    return sorted(groups.values(), key=len, reverse=True)


def _flats(feature: ImageStorage, samples: _Samples) -> list[Array]:
    """The values of samples of one length. Raw bytes are not copied, and lists only a few."""
    is_copied = feature.form == "numbers" or feature.wrapping
    most = max(_VALUES_AT_ONCE // max(len(samples[0][1]), 1), 1) if is_copied else len(samples)
    try:
        return [feature.flat(item) for _, item in samples[:most]]
    except SampleError:
        return []


def _parts(feature: ImageStorage, item: Any) -> Iterator[Array]:
    """All values of an item, a bounded number at a time."""
    with contextlib.suppress(SampleError):
        flat = item if feature.form == "numbers" else feature.flat(item)
        for start in range(0, len(flat), _VALUES_AT_ONCE):
            yield np.asarray(flat[start : start + _VALUES_AT_ONCE], feature.dtype)


def _first_shape(feature: ImageStorage, samples: _Samples) -> RawShape | None:
    example, item = samples[0]
    try:
        return feature.raw_shape(example, feature.flat(item))
    except SampleError:
        return None


def _length(feature: ImageStorage, item: Any) -> int:
    """How many bytes or numbers an item has, once it is unwrapped."""
    try:
        return len(feature.stored_bytes(item))
    except SampleError:  # the real pass reports it, with the record's place
        return 0


def _amount(feature: ImageStorage, samples: _Samples) -> str:
    length = _length(feature, samples[0][1])
    numbers = f"{length // _units_per_value(feature)} {feature.dtype} values"
    stored = "" if feature.form == "numbers" else f"{length} bytes = "
    return f'"{feature.key}": {stored}{numbers}'


def _misfit(feature: ImageStorage, samples: _Samples) -> Undecided:
    return Undecided(f"{_amount(feature, samples)}, which do not make the shape {feature.shape}")


def _tie(feature: ImageStorage, samples: _Samples, readings: Sequence[Reading]) -> Undecided:
    length = _length(feature, samples[0][1])
    unit = "numbers" if feature.form == "numbers" else "bytes"
    return Undecided(
        f'"{feature.key}": {length} {unit}, and no layout clearly wins. '
        f"Give {' or '.join(map(str, readings))}.",
        [reading.shape for reading in readings],
    )


def _no_picture(feature: ImageStorage, samples: _Samples, dtype: str | None) -> Undecided:
    first = _flats(feature, samples[:1])
    if dtype is None and first and len(first[0]):  # the widest dtype says most about the values
        views = possible_views(Excerpt.of(first))
        wide = [one.data.dtype.name for one in views if one.data.itemsize > 2]
        feature = replace(feature, dtype=wide[0] if wide else "uint8")
    length = _length(feature, samples[0][1]) // _units_per_value(feature)
    candidates = fitting_shapes(length)
    listed = "; ".join(map(str, candidates))
    fits = f"Shapes that fit are {listed}" if candidates else "No picture's shape fits"
    return Undecided(
        f"{_amount(feature, samples)}, and no layout clearly wins. {fits}. "
        "If it is a picture, give --image-key, --shape H,W,C and --dtype.",
        candidates,
    )


def _unknown_dtype(feature: ImageStorage, per_pixel: int, option: str) -> Undecided:
    return UnknownDtype(
        f'"{feature.key}" has {per_pixel} bytes for each pixel, and no dtype makes ordinary '
        f"numbers of them. Give {option}."
    )
