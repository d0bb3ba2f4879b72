"""Settling the dtype and shape of a feature of raw pixels: as told, as stored, or by a guess."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.images.pixels import Array
from tfrec_cli.images.rawlayout import RawShape, guess_dtype, guess_shape
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField

_USUAL_CHANNELS = (1, 2, 3, 4)
_SIZES_TRIED = 6
_Pairs = list[tuple[Example, Any]]


class Undecided(TfrecError):
    def __init__(self, message: str, candidates: Sequence[RawShape] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


def lay_out(
    field: ImageField,
    examples: Sequence[Example],
    dtype: str | None,
    shape: tuple[int, ...] | None,
    channels_key: str | None,
    dtype_option: str,
) -> ImageField:
    pairs = [(example, item) for example in examples for item in field.items(example)[:4]]
    is_mask = dtype_option != "--dtype"
    if shape:
        field = replace(field, shape=RawShape(shape[0], shape[1], shape[2]))
    elif is_mask:
        field = replace(field, channels=1)
    per_pixel = _units_per_pixel(field, pairs)
    if per_pixel is None and shape:
        size = len(pairs[0][1])
        raise Undecided(
            f'"{field.key}" has a length of {size:,}, which does not fit {_sides(shape)}'
        )
    if per_pixel is None:
        field = replace(field, size_keys=())

    dtype_guessed = dtype is None and field.storage == "raw"
    if field.storage == "numbers":
        dtype = "float32" if isinstance(pairs[0][1][0], float) else "int64"
    elif dtype is None:
        stated = pairs[0][0].first(channels_key) if not is_mask else 1
        channels = shape[2] if shape else stated if isinstance(stated, int) else None
        sizes = _item_sizes(per_pixel, channels)
        dtype = guess_dtype([field.stored_bytes(item) for _, item in pairs[:16]], sizes)
        dtype_guessed = sizes != [1]
    field = replace(field, dtype=dtype)

    guess = None
    if not is_mask and (
        per_pixel is None
        or (dtype_guessed and not shape)
        or (field.size_keys and not shape and not channels_key)
    ):
        guess, candidates, varies = _guess(field, pairs)
    if per_pixel is None:
        if is_mask:
            raise Undecided(f'"{field.key}" is not the size of the image')
        if guess is None:
            options = "; ".join(map(_sides, candidates))
            fits = f"Shapes that fit are {options}" if options else "No picture's shape fits"
            raise Undecided(
                f'"{field.key}": {_amount(field, pairs[0][1])}, and no layout clearly wins. '
                f"{fits}. "
                f"If it is a picture, give --image-key, --shape H,W,C and --dtype.",
                candidates,
            )
        field = replace(field, shape=None if varies else guess, planar=guess.planar)
    elif guess and guess.planar and guess[:2] == field.stated_size(pairs[0][0]):
        field = replace(field, planar=True)
    if per_pixel is not None and not dtype_guessed:
        return field
    if guess is None or per_pixel is not None:
        guess = _first_shape(field, pairs)
    how = "guessed from the values" if per_pixel is None else "dtype guessed"
    planes = ", one channel after another" if field.planar else ""
    advice = dtype_option if is_mask else f"--shape H,W,C and {dtype_option}"
    explanation = (
        f'{field.explanation} "{field.key}": '
        f"{_amount(field, pairs[0][1])} = {_sides(guess or ())}{planes} "
        f"({how}; override with {advice})."
    )
    return replace(field, guessed=True, explanation=explanation.strip())


def _first_shape(field: ImageField, pairs: _Pairs) -> RawShape | None:
    try:
        return field.raw_shape(pairs[0][0], field.flat(pairs[0][1]))
    except SampleError:
        return None


def _length(field: ImageField, item: Any) -> int:
    return len(item if field.storage == "numbers" else field.stored_bytes(item))


def _units_per_pixel(field: ImageField, pairs: _Pairs) -> int | None:
    """Bytes or numbers for each pixel, if the known size explains at least half of the records."""
    found: Counter[int] = Counter()
    for example, item in pairs:
        size = field.shape[:2] if field.shape else field.stated_size(example)
        if size and min(size) > 0 and _length(field, item) % math.prod(size) == 0:
            found[_length(field, item) // math.prod(size)] += 1
    return math.gcd(*found) if found.total() >= len(pairs) / 2 else None


def _item_sizes(per_pixel: int | None, channels: int | None) -> list[int]:
    sizes = [size for size in (8, 4, 2, 1) if (per_pixel or 8) % size == 0]
    if per_pixel is None:
        return sizes
    stated = [size for size in sizes if per_pixel // size == channels]
    return stated or [size for size in sizes if per_pixel // size in _USUAL_CHANNELS] or sizes


def _guess(field: ImageField, pairs: _Pairs) -> tuple[RawShape | None, list[RawShape], bool]:
    """The first record's layout, the candidates for it, and whether the sizes vary."""
    by_length: dict[int, list[Array]] = {}
    for _, item in pairs:
        with contextlib.suppress(SampleError):
            by_length.setdefault(len(flat := field.flat(item)), []).append(flat)
    guesses = [guess_shape(group) for group in list(by_length.values())[:_SIZES_TRIED]]
    found = [guess for guess, _ in guesses if guess]
    if len(found) <= len(guesses) / 2:
        return None, guesses[0][1] if guesses else [], False
    # Upright and sideways photos have the same length.
    alone = (
        guess_shape([flat])[0] for flat in next(iter(by_length.values()))[:16] if len(flat) > 10_000
    )
    turned = found[0]._replace(height=found[0].width, width=found[0].height)
    return found[0], found, len(by_length) > 1 or (turned != found[0] and turned in alone)


def _amount(field: ImageField, item: Any) -> str:
    length = _length(field, item)
    if field.storage == "numbers":
        return f"{length} {field.dtype} values"
    return f"{length} bytes = {length // np.dtype(field.dtype).itemsize} {field.dtype} values"


def _sides(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape[:3]))


def with_value_range(field: ImageField, examples: Sequence[Example]) -> ImageField:
    """Choose the values that stand for black and white, once for the whole dataset."""
    if field.storage == "encoded" or field.dtype == "uint8":
        return field
    low, high = math.inf, -math.inf
    for item in (item for example in examples for item in field.items(example)[:4]):
        with contextlib.suppress(SampleError):
            finite = (flat := field.flat(item))[np.isfinite(flat)]
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    usual = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255)) if "float" in field.dtype else ((0, 255),)
    fitting = (r for r in usual if r[0] - 1e-3 <= low and high <= r[1] + 1e-3)
    return replace(field, value_range=next(fitting, (low, max(high, low + 1))))
