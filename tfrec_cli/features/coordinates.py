"""Features of the kinds x, y and xy: places in the image, in pixels or as fractions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.features.boxes import SURELY_PIXELS
from tfrec_cli.features.kind import Change, FeatureKind, Restated
from tfrec_cli.features.numberlists import numbers_in, stored_like
from tfrec_cli.features.spec import Coordinates, FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import Geometry, Size
from tfrec_cli.records.example import Example, Feature


class _Points(NamedTuple):
    """One feature's points, as fractions. A key of one axis may not know the other."""

    spec: FeatureSpec
    how: Coordinates
    points: Sequence[tuple[float, float] | float]  # or the placeholder of a missing one
    has_both_axes: bool


class CoordinatesKind(FeatureKind):
    """Only records and columns have it, when `--kind` says so. A point may leave the image."""

    def is_in(self, spec: RecordSpec) -> bool:
        return bool(spec.points)

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> dict[str, _Points]:
        assert size
        return {
            one.key: _decoded(example, one, one.coordinates, size)
            for one in spec.points
            if one.coordinates
        }

    def move(self, value: Mapping[str, _Points], geometry: Geometry) -> dict[str, _Points]:
        moved = {key: _moved(one, geometry) for key, one in value.items()}
        if not geometry.mirrors:
            return moved
        return {k: _with_points_of(one, moved[one.how.mirror_key]) for k, one in moved.items()}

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
            numbers = [p[n] * sides[n] if isinstance(p, tuple) else p for p in points for n in axes]
            if stored.kind == "bytes":  # its text or its shape goes with the points
                stored = example.features.get(how.mirror_key) if change.geometry.mirrors else stored
            if numbers and stored:
                features[key] = stored_like(numbers, stored._replace(kind=own.type or stored.kind))
            else:
                features[key] = Feature(own.type or example.features[key].kind, [])
        return features


def are_pixels(numbers: Sequence[Any]) -> bool:
    return any(n > SURELY_PIXELS or (isinstance(n, int) and n >= 0) for n in numbers)


def _with_points_of(own: _Points, other: _Points) -> _Points:
    return own._replace(points=other.points, how=own.how._replace(in_pixels=other.how.in_pixels))


def _decoded(example: Example, spec: FeatureSpec, how: Coordinates, size: Size) -> _Points:
    own, other = numbers_in(example.values(spec.key)), numbers_in(example.values(how.other_axis))
    if own is None or other is None:
        raise SampleError(f'"{spec.key}" holds text, and coordinates are numbers', "feature-type")
    how = how._replace(in_pixels=how.in_pixels or are_pixels((*own, *other)))
    if spec.kind == "xy":
        if len(own) % 2:
            raise SampleError(f'"{spec.key}" has {len(own)} numbers, and no pairs', "odd-length")
        own, other = own[0::2], own[1::2]
    has_both, (width, height) = len(own) == len(other), size if how.in_pixels else (1, 1)
    points: list[tuple[float, float] | float] = []
    for first, second in zip(own, other if has_both else own, strict=True):
        x, y = (second, first) if spec.kind == "y" else (first, second)
        points.append(x if x == y <= -1 else (x / width, y / height))
    return _Points(spec, how, points, has_both)


def _moved(value: _Points, geometry: Geometry) -> _Points:
    (key, kind), order = (value.spec.key, value.spec.kind), value.how.mirror_order
    if not value.points:
        return value
    if not value.has_both_axes and geometry.point(0, 0)[0] != geometry.point(0, 1)[0]:
        raise TfrecError(f'x and y change places, and "{key}" has no partner of the other axis')
    points = [geometry.point(*one) if isinstance(one, tuple) else one for one in value.points]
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
