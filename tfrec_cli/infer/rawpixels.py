"""Settling the dtype and shape of a feature of raw pixels: as told, as stored, or by a guess."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.rawshape import RawShape, fitting_shapes, guess_shape, smoothest
from tfrec_cli.infer.rawdtype import ITEM_SIZES, guess_dtype
from tfrec_cli.records.example import Example

_USUAL_CHANNELS = (1, 2, 3, 4)
_USUAL_FLOAT_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255))
_RECORDS_TRIED, _LENGTHS_TRIED = 16, 6
_ENOUGH_ALONE = 10_000  # values: one image of this size shows its own shape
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


def lay_out_image(feature: ImageStorage, samples: _Samples, stated: StatedLayout) -> ImageStorage:
    feature = replace(feature, shape=stated.shape)
    per_pixel = _units_per_pixel(feature, samples)
    if per_pixel is None:
        if stated.shape:
            raise _misfit(feature, samples)
        feature = replace(feature, size_keys=(), channels_key=None)
        return _with_guessed_shape(_with_dtype(feature, samples, stated, ITEM_SIZES), samples)

    channels = stated.shape.channels if stated.shape else _stated_channels(feature, samples[0][0])
    item_sizes = _item_sizes(per_pixel, channels)
    feature = _with_dtype(feature, samples, stated, item_sizes)
    if channels and not stated.shape and per_pixel != channels * _units_per_value(feature):
        feature = replace(feature, channels_key=None)  # some scripts write 3 whatever the image has
    if stated.shape and per_pixel != stated.shape.channels * _units_per_value(feature):
        raise _misfit(feature, samples)
    if stated.dtype is None and feature.form == "raw" and item_sizes != [1]:
        shape = _first_shape(feature, samples)
        guess = f"{_amount(feature, samples)} = {shape} (dtype guessed; {_OVERRIDE})."
        feature = replace(feature, guess=guess)
    return feature


def lay_out_mask(feature: ImageStorage, samples: _Samples, stated: StatedLayout) -> ImageStorage:
    """A mask has the size of its image, and one channel."""
    feature = replace(feature, shape=stated.shape, channels=1, channels_key=None)
    per_pixel = _units_per_pixel(feature, samples)
    if per_pixel is None or per_pixel not in (ITEM_SIZES if feature.form == "raw" else (1,)):
        raise Undecided(f'"{feature.key}" is not the size of the image')
    feature = _with_dtype(feature, samples, stated, [per_pixel])
    if stated.dtype is None and per_pixel > 1:
        guess = f"{_amount(feature, samples)} (dtype guessed; override with --mask-dtype)."
        feature = replace(feature, guess=guess)
    return feature


def with_likeliest_order(
    feature: ImageStorage, samples: _Samples, *, may_turn: bool
) -> ImageStorage:
    """A stated size leaves open whether channels come first, and scripts often swap its sides."""
    usual = _first_shape(feature, samples)
    if usual is None or feature.shape_guessed or feature.planar:
        return feature
    others = [usual._replace(planar=True)] if usual.channels > 1 else []
    if may_turn and len(feature.size_keys) == 2:
        others.append(usual.turned())
    size = feature.stated_size(samples[0][0])
    alike = [sample for sample in samples if feature.stated_size(sample[0]) == size]
    best = smoothest(next(iter(_by_length(feature, alike).values())), usual, others)
    if best.planar:
        guess = f'"{feature.key}" holds one channel after another (guessed from the values).'
        feature = replace(feature, planar=True)
    elif best != usual:
        height_key, width_key = feature.size_keys
        guess = (
            f'"{height_key}" and "{width_key}" seem to be swapped '
            "(guessed from the values; override with --shape H,W,C)."
        )
        feature = replace(feature, size_keys=(width_key, height_key))
    else:
        return feature
    return replace(feature, guess=f"{feature.guess} {guess}".strip())


def with_value_range(feature: ImageStorage, samples: _Samples) -> ImageStorage:
    """Choose the values that stand for black and white, once for the whole dataset."""
    if feature.dtype == "uint8":
        return feature
    flats = (flat for group in _by_length(feature, samples).values() for flat in group)
    finite = (flat[np.isfinite(flat)] for flat in flats)
    ends = [float(end) for flat in finite if flat.size for end in (flat.min(), flat.max())]
    low, high = min(ends, default=0), max(ends, default=0)
    for black, white in _USUAL_FLOAT_RANGES if "float" in feature.dtype else [(0, 255)]:
        if black - 1e-3 <= low and high <= white + 1e-3:
            return replace(feature, value_range=(black, white))
    if feature.dtype == "uint16":  # black stays 0, and white is the top of the bits in use
        return replace(feature, value_range=(0, 2 ** int(high).bit_length() - 1))
    return replace(feature, value_range=(low, high if high > low else low + abs(low) + 1))


def _units_per_pixel(feature: ImageStorage, samples: _Samples) -> int | None:
    """Bytes or numbers for each pixel, if the stated size explains at least half of the records."""
    found: Counter[int] = Counter()
    for example, item in samples:
        size = feature.shape[:2] if feature.shape else feature.stated_size(example)
        if size and min(size) > 0:
            units, rest = divmod(len(_unwrapped(feature, item)), math.prod(size))
            if units and not rest:
                found[units] += 1
    return found.most_common(1)[0][0] if found.total() >= len(samples) / 2 else None


def _units_per_value(feature: ImageStorage) -> int:
    return 1 if feature.form == "numbers" else np.dtype(feature.dtype).itemsize


def _stated_channels(feature: ImageStorage, example: Example) -> int | None:
    listed = example.values(feature.size_keys[0])
    if len(listed) == 3:
        return int(listed[0 if feature.planar else 2])
    channels = example.first(feature.channels_key)
    return channels if isinstance(channels, int) else None


def _item_sizes(bytes_per_pixel: int, channels: int | None) -> list[int]:
    """The sizes of a value that give the stated channels, else a usual number, else any."""
    sizes = [size for size in ITEM_SIZES if bytes_per_pixel % size == 0]
    stated = [size for size in sizes if bytes_per_pixel // size == channels]
    usual = [size for size in sizes if bytes_per_pixel // size in _USUAL_CHANNELS]
    return stated or usual or sizes


def _with_dtype(
    feature: ImageStorage, samples: _Samples, stated: StatedLayout, item_sizes: Sequence[int]
) -> ImageStorage:
    if feature.form == "numbers":
        is_float = isinstance(samples[0][1][0], float)
        return replace(feature, dtype="float32" if is_float else "int64")
    blobs = [_unwrapped(feature, item) for _, item in samples[:_RECORDS_TRIED]]
    return replace(feature, dtype=stated.dtype or guess_dtype(blobs, item_sizes))


def _with_guessed_shape(feature: ImageStorage, samples: _Samples) -> ImageStorage:
    groups = list(_by_length(feature, samples).values())[:_LENGTHS_TRIED]
    shapes = [guess_shape(group) for group in groups]
    found = [shape for shape in shapes if shape]
    explained = sum(len(group) for group, shape in zip(groups, shapes, strict=True) if shape)
    if explained <= sum(map(len, groups)) / 2:
        candidates = fitting_shapes(len(groups[0][0])) if groups else []
        listed = "; ".join(map(str, candidates))
        fits = f"Shapes that fit are {listed}" if candidates else "No picture's shape fits"
        raise Undecided(
            f"{_amount(feature, samples)}, and no layout clearly wins. {fits}. "
            "If it is a picture, give --image-key, --shape H,W,C and --dtype.",
            candidates,
        )
    varies = len(found) > 1 or _some_are_turned(groups[shapes.index(found[0])], found[0])
    planar = sum(shape.planar for shape in found) > len(found) / 2
    feature = replace(
        feature, shape=None if varies else found[0], planar=planar, shape_guessed=True
    )
    planes = ", one channel after another" if planar else ""
    others = " in the first record; the sizes vary" if varies else ""
    shape = _first_shape(feature, samples) or found[0]
    how = f"guessed from the values; {_OVERRIDE}"
    return replace(feature, guess=f"{_amount(feature, samples)} = {shape}{planes}{others} ({how}).")


def _some_are_turned(flats: list[Array], shape: RawShape) -> bool:
    """Upright and sideways photos have the same length."""
    if shape.height == shape.width or len(flats[0]) < _ENOUGH_ALONE:
        return False
    return any(smoothest([flat], shape, [shape.turned()]) != shape for flat in flats)


def _by_length(feature: ImageStorage, samples: _Samples) -> dict[int, list[Array]]:
    groups: dict[int, list[Array]] = {}
    for _, item in samples:
        with contextlib.suppress(SampleError):
            flat = feature.flat(item)
            groups.setdefault(len(flat), []).append(flat)
    return groups


def _first_shape(feature: ImageStorage, samples: _Samples) -> RawShape | None:
    example, item = samples[0]
    try:
        return feature.raw_shape(example, feature.flat(item))
    except SampleError:
        return None


def _unwrapped(feature: ImageStorage, item: Any) -> Any:
    try:
        return feature.stored_bytes(item)
    except SampleError:  # the real pass reports it, with the record's place
        return b""


def _amount(feature: ImageStorage, samples: _Samples) -> str:
    length = len(_unwrapped(feature, samples[0][1]))
    numbers = f"{length // _units_per_value(feature)} {feature.dtype} values"
    stored = "" if feature.form == "numbers" else f"{length} bytes = "
    return f'"{feature.key}": {stored}{numbers}'


def _misfit(feature: ImageStorage, samples: _Samples) -> Undecided:
    return Undecided(f"{_amount(feature, samples)}, which do not make the shape {feature.shape}")
