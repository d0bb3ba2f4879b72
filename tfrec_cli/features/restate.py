"""Updating a record's other features after its image has changed, for `batches` and `convert`.

`cells` has a list of values for each key. A kind may put an array in place of one.
"""

import math
import re
from collections.abc import Container, Sequence
from typing import Any

from tfrec_cli.core.sample import TILE_FIELDS
from tfrec_cli.features.boxes import corners_of
from tfrec_cli.features.kind import BatchRow, FeatureKind
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.geometry import Geometry, Size, area_of
from tfrec_cli.records.example import Example

_COORDINATES = re.compile(
    r"(?<![a-z])(b?box|bndbox|(key)?point|landmark|joint|polygon|contour|rois?\b|kps\b)"
    r"|(^|[/_])([xy]\d|[xy]_?(min|max)|area)$",
    re.IGNORECASE,
)
_NOT_COORDINATES = re.compile(
    r"(?<![a-z])(n|num|count|visib[a-z]*|text|names?|labels?|class|ids?|scores?|is|has"
    r"|difficult|truncated|occluded|crowd)(?![a-z])",
    re.IGNORECASE,
)
_PARTNERS = {"x": "y", "cx": "cy", "left": "top"}  # one alone can be anything
_TILE_KEYS = {field.name for field in TILE_FIELDS}
_FEW_PIXELS = 4


def may_hold_coordinates(
    key: str, value_type: str | None, spec: RecordSpec, keys: Container[str]
) -> bool:
    """Whether a feature is named like places in the image, which no kind knows how to move."""
    if key in _TILE_KEYS:  # they are about the image that it was cut from
        return False
    is_numeric = value_type != "bytes" or spec[key].tensor_dtype
    word = re.split("[/_]", key)[-1]
    partner = key.removesuffix(word) + _PARTNERS.get(word, word)
    has_partner = partner != key and partner in keys and not spec[partner].has_meaning
    is_named = has_partner or (_COORDINATES.search(key) and not _NOT_COORDINATES.search(key))
    return bool(is_numeric and is_named and not spec[key].has_meaning)


def restate_size(
    cells: dict[str, Any],
    example: Example,
    spec: RecordSpec,
    old_size: Size,
    shape: tuple[int, int, int],
) -> None:
    height, width, channels = shape
    sides = {"height": [height], "width": [width], "channels": [channels]}
    if stored := list(example.values(spec.key("shape"))):
        is_width_first = stored[:2] == list(old_size) and old_size[0] != old_size[1]  # as in Pillow
        order = [width, height, channels] if is_width_first else [height, width, channels]
        sides["shape"] = order[: len(stored)]
    for role, cell in sides.items():
        if (key := spec.key(role)) and spec[key].follows_from_image:
            cells[key] = cell


def restate_annotations(
    cells: dict[str, Any],
    example: Example,
    spec: RecordSpec,
    kinds: Sequence[FeatureKind],
    geometry: Geometry,
    sizes: tuple[Size | None, Size],
) -> Geometry:
    """Let each kind follow the image, and return the geometry with the objects that are left.

    `sizes` has the old size, or None if the image is as it was stored, and the new one.
    """
    old_size, size = sizes
    growth = math.prod(size) / math.prod(old_size) if old_size else None
    if old_size and has_shares_for_areas(example, spec, old_size):
        growth = 1
    decoded = [kind.decode(example, spec) for kind in kinds]
    if geometry.objects:
        for kind, value in zip(kinds, decoded, strict=True):
            geometry = kind.narrow(value, geometry)
    target = BatchRow(cells, spec, geometry, size, growth)
    for kind, value in zip(kinds, decoded, strict=True):
        kind.restate(kind.move(value, geometry), target)
    return geometry


def has_shares_for_areas(example: Example, spec: RecordSpec, size: Size) -> bool:
    """Areas are in pixels, but some records have them as fractions of the image."""
    areas = spec.numbers(example, "object_area")
    if not areas or max(areas) > 1:
        return False
    return any(area_of(box) * math.prod(size) > _FEW_PIXELS for box in corners_of(example, spec))
