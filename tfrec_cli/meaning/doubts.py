"""Features without a role that may be about places in the image: coordinates, and grids."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, pairwise
from typing import Any

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text, text_in
from tfrec_cli.features.coordinates import are_pixels
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.numberlists import numbers_in
from tfrec_cli.features.skeleton import Skeleton
from tfrec_cli.features.spec import Coordinates, Doubt, FeatureSpec, Hint, RecordSpec
from tfrec_cli.features.tensorlayout import Sides, TensorLayout
from tfrec_cli.images.formats import NUMPY_MAGIC, sniff
from tfrec_cli.meaning import keynames
from tfrec_cli.records.example import Example
from tfrec_cli.records.tensors import read_tensor

AXES = ("x", "y", "xy")
_Seen = list[tuple[Sequence[Any], tuple[int, int]]]  # a key's values, and the height and width
_RECORDS_MEASURED = 16
_FEWEST_PIXELS, _MOST_BYTES_A_PIXEL, _SMALLEST_GRID = 64, 32, 5
_FEWEST_NUMBERS, _MOST_NUMBERS = 4, 4096
_FAR_OUTSIDE = 100  # times the image's longer side
_SLACK = 1.05  # a point may lie just outside its image
_FILE_NAME = re.compile(r"\.[a-z]\w{1,4}$", re.IGNORECASE)
_OF_GRIDS = ("mask", "depth", "image", "value")
_OF_POINTS = (*AXES, "value")


def doubtful_features(
    spec: RecordSpec, examples: Sequence[Example], keys: Collection[str]
) -> Iterator[FeatureSpec]:
    """Those of some keys that a transform might make untrue, each with its doubt."""

    if not spec.images:
        return

    @cache
    def size(number: int) -> tuple[int, int]:
        return next((sides[:2] for sides in spec.images[0].shapes(examples[number])), (0, 0))

    free = {key for key, one in spec.specs.items() if not one.has_meaning}
    for key in keys:
        own = spec[key]
        if (
            own.kind
            or own.storage
            or own.doubt
            or (own.layout and key != own.layout.key)
            or (own.has_meaning and own.role not in ("image", "mask", "file"))
        ):
            continue
        # Distinct values count, as many records may hold a placeholder.
        firsts = (next(one.filled_values(key), None) for one in examples)
        found = {tuple(values): n for n, values in enumerate(firsts) if values is not None}
        seen: _Seen = [(values, size(n)) for values, n in islice(found.items(), _RECORDS_MEASURED)]
        doubt = None
        if seen and (layout := own.layout):
            number = next(iter(found.values()))
            doubt = _declared_doubt(
                layout, layout.shape_at(examples[number], 0), size(number), free
            )
        if seen and not (doubt or (own.layout and own.per_step)):
            doubt = _doubt(own, seen, free)
        if doubt:
            yield replace(own, doubt=doubt)


def _declared_doubt(
    layout: TensorLayout, shape: Sides, size: tuple[int, int], free: Collection[str]
) -> Doubt | None:
    if _has_grid([side or 0 for side in shape], size):
        return Doubt("move", "has the proportions of the image", _OF_GRIDS)
    is_stream = layout.per_step and layout.dtype != "string"
    return place_doubt(layout.name, shape, free) if is_stream else None


def place_doubt(name: str, shape: Sides, free: Collection[str]) -> Doubt | None:
    """For a stream. A robot's joints and poses are named like points, but come in other numbers."""
    is_place = (1, *shape)[-1] in (1, 2, 4) and keynames.is_like_coordinates(name, free)
    return Doubt("non-stretch", "is named like coordinates", _OF_POINTS) if is_place else None


def _has_grid(shape: Sequence[int], size: tuple[int, int]) -> bool:
    grids = pairwise(shape) if all(size) else ()
    return any(min(one) >= _SMALLEST_GRID and one[0] * size[1] == one[1] * size[0] for one in grids)


def _doubt(spec: FeatureSpec, seen: _Seen, free: Collection[str]) -> Doubt | None:
    key, first = spec.key, seen[0][0][0]
    if spec.role == "file" and isinstance(first, bytes) and file_type(first) not in (None, "npy"):
        return None
    is_data = bool(spec.tensor_dtype) or any(_is_data(found[0]) for found, _ in seen)
    if is_data and keynames.is_like_coordinates(key, free) and not _are_far_outside(seen):
        return Doubt("non-stretch", "is named like coordinates", _OF_POINTS)
    if any(_covers_image(*one) for one in seen):
        return Doubt("move", "looks like a picture or a mask", _OF_GRIDS)
    is_long = isinstance(first, bytes) or any(len(found) > _FEWEST_NUMBERS for found, _ in seen)
    if is_data and is_long and keynames.OUTLINE.search(key):
        return Doubt("move", "is named like a mask", _OF_GRIDS)
    if keynames.OF_THE_ORIGINAL.search(key) or keynames.NOT_COORDINATES.search(key):
        return None
    is_restated = spec.hints & (Hint.HEIGHT | Hint.WIDTH)
    if not is_restated and all(list(found) in ([size[0]], [size[1]]) for found, size in seen):
        return Doubt("resize", "equals a side of the image in the records seen", ("value",))
    if not (spec.hints & Hint.SHAPE or keynames.ANY_SIZE.search(key)) and _fit_as_points(
        spec, seen
    ):
        return Doubt("non-stretch", "has numbers that fit as points in the image", _OF_POINTS)
    return None


def _are_far_outside(seen: _Seen) -> bool:
    """As the coordinates of a place on Earth are."""
    sides = (abs(n) / max(*size, 1) for found, size in seen for n in numbers_in(found) or [0])
    return all(size[0] for _, size in seen) and all(side > _FAR_OUTSIDE for side in sides)


def _is_data(value: Any) -> bool:
    """Whether it is a number, binary, or text full of numbers, such as run lengths."""
    if not isinstance(value, bytes):
        return True
    if (text := text_in(value[:4096])) is None:
        return True
    return len(re.findall(r"\d+", text)) >= _FEWEST_NUMBERS and not _FILE_NAME.search(text)


def _covers_image(found: Sequence[Any], size: tuple[int, int]) -> bool:
    area, blob = math.prod(size), found[0] if isinstance(found[0], bytes) else None
    if blob and sniff(blob) in ("jpeg", "png"):
        return True
    if blob and blob.startswith(NUMPY_MAGIC):
        return len(blob) > area
    tensor = read_tensor(blob) if blob else None
    if tensor and _has_grid(tensor.shape, size):
        return True
    length = len(tensor.content if tensor else found if blob is None else blob)
    if not area or length < _FEWEST_PIXELS or length % area or length > _MOST_BYTES_A_PIXEL * area:
        return False
    return blob is None or bool(tensor) or not as_text(blob).isprintable()


def _fit_as_points(spec: FeatureSpec, seen: _Seen) -> bool:
    """Whether all are pairs or triples, spread over the image in pixels or as fractions."""
    lists = [numbers_in(found) or () for found, _ in seen]
    lengths = set(map(len, lists))
    is_grouped = all(n % 2 == 0 for n in lengths) or all(n % 3 == 0 and n > 3 for n in lengths)
    if spec.per_object or not is_grouped or not 0 < min(lengths) <= max(lengths) <= _MOST_NUMBERS:
        return False
    finite = [[n for n in one if math.isfinite(n) and n > -1] for one in lists]
    lowest, highest = (pick((n for one in finite for n in one), default=0) for pick in (min, max))
    if highest <= _SLACK:
        are_flags = all(n in (0, 1) for one in finite for n in one)
        are_probabilities = all(abs(sum(one) - 1) < 0.01 for one in finite)
        return lowest >= 1 - _SLACK and not (are_flags or are_probabilities)
    sides = [max(size) for _, size in seen]
    is_inside = all(
        max(one, default=0) <= _SLACK * side for one, side in zip(finite, sides, strict=True)
    )
    return is_inside and lowest >= (1 - _SLACK) * max(sides) and highest > min(sides) / 4


def stated_coordinates(
    spec: RecordSpec, examples: Sequence[Example], kinds: Mapping[str, str]
) -> Iterator[FeatureSpec]:
    """The features of the kinds x, y and xy, with their units, partners and mirror images."""
    stated = [one for one in spec.specs.values() if one.kind in AXES and not one.has_meaning]
    by_axis = {axis: sorted(one.key for one in stated if one.kind == axis) for axis in AXES}
    others = _other_axes(by_axis["x"], by_axis["y"])
    for own in stated:
        lists, beside = (_number_lists(examples, key) for key in (own.key, others.get(own.key, "")))
        in_pixels = any(map(are_pixels, (*lists, *beside)))
        in_pixels |= bool(own.coordinates and own.coordinates.in_pixels)
        if own.kind == "xy" and in_pixels and _are_triples(lists):
            raise TfrecError(f'--kind: "{own.key}" seems to hold x, y and a visibility, not pairs')
        siblings, (_, _, order) = by_axis[str(own.kind)], kinds[own.key].partition(":")
        mirror_key, mirror_order = own.key, None
        if order:
            mirror_order = () if order == "same" else tuple(map(int, order.split(",")))
        elif max(map(len, lists), default=0) <= len(str(own.kind)):  # one point
            flips = Skeleton.of(siblings).flip_idx
            mirror_key = siblings[flips[siblings.index(own.key)]] if flips else own.key
            mirror_order = () if flips or len(siblings) == 1 else None
        how = Coordinates(in_pixels, others.get(own.key), mirror_key, mirror_order)
        yield replace(own, coordinates=how)


def _number_lists(examples: Sequence[Example], key: str) -> list[Sequence[Any]]:
    lists = [numbers_in(values) for one in examples for values in one.filled_values(key)]
    if None in lists:
        raise TfrecError(f'--kind: "{key}" holds text or bytes, and coordinates are numbers')
    return list(filter(None, lists))


def _are_triples(lists: Sequence[Sequence[Any]]) -> bool:
    thirds = [n for one in lists for n in one[2::3]]
    return all(len(one) % 3 == 0 for one in lists) and any(thirds) and set(thirds) <= {0, 1, 2}


def _other_axes(across: Sequence[str], down: Sequence[str]) -> dict[str, str]:
    """Pair each key of the kind x with the key of the kind y that is named like it."""
    if len(across) == len(down) == 1:
        return {across[0]: down[0], down[0]: across[0]}
    by_name = {re.sub("(?i)[xy]", "", key): key for key in down}
    pairs = {x: y for x in across if (y := by_name.get(re.sub("(?i)[xy]", "", x)))}
    return pairs | {y: x for x, y in pairs.items()}
