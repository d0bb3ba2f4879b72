"""Features of the kinds x, y and xy: places in the image, in pixels or as fractions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.features.kind import Change, FeatureKind, Restated
from tfrec_cli.features.spec import Coordinates, FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import Geometry, Size
from tfrec_cli.records.example import Example, Feature

_MISSING = -1  # marks a point that is not annotated


class _Points(NamedTuple):
    """One feature's points, as fractions. A key of one axis may not know the other."""

    spec: FeatureSpec
    how: Coordinates
    points: Sequence[tuple[float, float] | None]
    has_both_axes: bool


class CoordinatesKind(FeatureKind):
    """Only records and columns have it, when `--kind` says so. A point may leave the image."""

    def is_in(self, spec: RecordSpec) -> bool:
        return any(one.coordinates and not one.in_sequence for one in spec.specs.values())

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> dict[str, _Points]:
        assert size
        return {
            key: _decoded(example, one, one.coordinates, size)
            for key, one in spec.specs.items()
            if one.coordinates and not one.in_sequence
        }

    def move(self, value: Mapping[str, _Points], geometry: Geometry) -> dict[str, _Points]:
        moved = {key: _moved(one, geometry) for key, one in value.items()}
        if not geometry.mirrors:
            return moved
        return {
            k: one._replace(points=moved[one.how.mirror_key].points) for k, one in moved.items()
        }

    def restate(
        self, value: Mapping[str, _Points], example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        features = {}
        for key, (own, how, points, _) in value.items():
            stored = example.features.get(key) or example.features.get(how.mirror_key)
            if not (stored and (points or example.values(key))):
                continue
            sides = change.size if how.in_pixels else (1, 1)
            axes = ["xy".index(axis) for axis in str(own.kind)]
            numbers = [one[n] * sides[n] if one else _MISSING for one in points for n in axes]
            if (value_type := own.type or stored.kind) == "int64":
                numbers = list(map(round, numbers))
            features[key] = Feature(value_type, numbers)
        return features


def _decoded(example: Example, spec: FeatureSpec, how: Coordinates, size: Size) -> _Points:
    own, other = example.values(spec.key), example.values(how.other_axis)
    if any(isinstance(number, bytes) for number in (*own, *other)):
        raise SampleError(f'"{spec.key}" holds text, and coordinates are numbers', "feature-type")
    if spec.kind == "xy":
        if len(own) % 2:
            raise SampleError(f'"{spec.key}" has {len(own)} numbers, and no pairs', "odd-length")
        own, other = own[0::2], own[1::2]
    has_both = len(own) == len(other)
    other = other if has_both else [0] * len(own)
    pairs = zip(*((other, own) if spec.kind == "y" else (own, other)), strict=True)
    width, height = size if how.in_pixels else (1, 1)
    is_missing = [x == _MISSING == (y if has_both else x) for x, y in zip(own, other, strict=True)]
    points = [
        None if missing else (x / width, y / height)
        for (x, y), missing in zip(pairs, is_missing, strict=True)
    ]
    return _Points(spec, how, points, has_both)


def _moved(value: _Points, geometry: Geometry) -> _Points:
    (key, kind), order = (value.spec.key, value.spec.kind), value.how.mirror_order
    if not value.points:
        return value
    if not value.has_both_axes and geometry.point(0, 0)[0] != geometry.point(0, 1)[0]:
        raise TfrecError(f'x and y change places, and "{key}" has no partner of the other axis')
    points = [point and geometry.point(*point) for point in value.points]
    if geometry.mirrors and order is None:
        raise TfrecError(
            f'a mirrored image needs its left and right points swapped, and which of "{key}" are '
            f"partners is not known; give the point that each becomes, as in the kind "
            f"{kind}:1,0,2, or {kind}:same"
        )
    if geometry.mirrors and order:
        if len(points) % len(order):
            cause = f'"{key}" has {len(points)} points, and its kind orders {len(order)}'
            raise SampleError(cause, "odd-length")
        points = [points[start + n] for start in range(0, len(points), len(order)) for n in order]
    return value._replace(points=points)
