"""Keypoints: named points of each object, stored as the Object Detection API reads them.

Its decoder reshapes the lists to objects x points. So every object has all of the dataset's
points, in one order, and a point that it lacks has the visibility 0.
"""

import functools
import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import as_bytes, some_of
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxes import EDGE, SLACK, SURELY_PIXELS, corners_of, has_boxes
from tfrec_cli.features.kind import (
    ALL_SOURCES,
    Change,
    Conversion,
    ConvertSettings,
    Encoded,
    FeatureKind,
    RecordCheck,
    Restated,
)
from tfrec_cli.features.skeleton import Skeleton, together
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import Geometry, Size
from tfrec_cli.records.example import Example

if TYPE_CHECKING:
    from tfrec_cli.images.draw import Canvas

ABSENT, OCCLUDED, VISIBLE = 0, 1, 2
_X, _Y, _VISIBILITY, _NAME, _COUNT = (
    f"keypoint_{role}" for role in ("x", "y", "visibility", "name", "count")
)
_FEWEST_TO_JUDGE = 10


class Pose(NamedTuple):
    """One object's keypoints, as its source has them."""

    skeleton: Skeleton
    numbers: Sequence[float]  # x, y and visibility of each point, in the unit of the boxes


Point = tuple[float, float, int]  # fractions of the image, and the visibility
_NO_POINT: Point = (0.0, 0.0, ABSENT)


class _Object(NamedTuple):
    skeleton: Skeleton
    points: Sequence[Point]
    is_mirrored: bool = False  # by undoing an EXIF orientation, so the sides are yet to be swapped


class _Skeletons(NamedTuple):
    """Those of all sources so far."""

    each: Mapping[Skeleton, None] = {}
    all: Skeleton = Skeleton(())


class _Points(NamedTuple):
    objects: Sequence[_Object]
    in_pixels: bool = False  # as some records have them
    fault: str | None = None  # why a record's lists cannot be read


class KeypointsKind(FeatureKind):
    """A sample's value has a Pose, or None, for each of its boxes."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        _X: "float",
        _Y: "float",
        _VISIBILITY: "int64",
        _NAME: "bytes",
        _COUNT: "int64",
    }
    per_object = True
    shown_as: ClassVar[Mapping[str, str]] = {_X: "x", _Y: "y"}
    blank = ()

    default_details = _Skeletons()

    def declared(self, details: Skeleton, source: int) -> Self:
        if details in self.details.each:
            return self
        each = {**self.details.each, details: None}
        return super().declared(_Skeletons(each, together(list(each))), ALL_SOURCES)

    def observed(self, value: Sequence[Pose | None], source: int) -> Self:
        skeletons = (pose.skeleton for pose in value if pose)
        return functools.reduce(lambda kind, one: kind.declared(one, source), skeletons, self)

    def continued(self, earlier: RecordSpec) -> Self:
        if not earlier.key(_X):
            return self
        joined = together([_manifest_skeleton(earlier), *self.details.each])
        return super().declared(self.details._replace(all=joined), ALL_SOURCES)

    def pack(self, value: Sequence[Pose | None]) -> Any:
        skeletons = list(dict.fromkeys(pose.skeleton for pose in value if pose))
        poses = [
            pose and (skeletons.index(pose.skeleton), array("d", pose.numbers).tobytes())
            for pose in value
        ]
        return list(map(tuple, skeletons)), poses

    def unpack(self, packed: Any) -> Sequence[Pose | None]:
        skeletons = list(map(Skeleton._make, packed[0]))
        return [one and Pose(skeletons[one[0]], array("d", one[1])) for one in packed[1]]

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=optional)
        names, flip_idx = self.details.all
        details = {"names": list(names), "flip_idx": flip_idx and list(flip_idx)}
        return specs | {_X: replace(specs[_X], details=details)}

    def load(self, value: Sequence[Pose | None], conversion: Conversion) -> list[_Object]:
        poses, names = value or [None] * len(conversion.geometry.objects), self.details.all.names
        if not any(poses):
            return [_Object(self.details.all, [_NO_POINT] * len(names))] * len(poses)
        size, turn_back = conversion.annotated_view()
        back = Geometry().turned(turn_back)
        objects = []
        for number, pose in enumerate(poses):
            is_kept = pose and conversion.geometry.objects[number]
            own = _loaded(pose, number, size, conversion) if pose and is_kept else {}
            if pose and not is_kept:
                conversion.omit("keypoints", sum(map(bool, pose.numbers[2::3])))
            points = [_moved(own.pop(name, _NO_POINT), back) for name in names]
            if own:
                cause = f"it has keypoints that the first records lack: {some_of(own, 3)}"
                raise SampleError(cause, "bad-keypoints")
            objects.append(_Object(self.details.all, points, back.mirrors))
        return objects

    def move(self, value: _Object, geometry: Geometry) -> _Object:
        skeleton, points = value.skeleton, [_moved(point, geometry) for point in value.points]
        if geometry.mirrors != value.is_mirrored and any(point[2] for point in points):
            if not skeleton.flip_idx:
                raise _unknown_sides(skeleton)
            points = [points[other] for other in skeleton.flip_idx]
        return _Object(skeleton, points)

    def encode(self, value: Sequence[_Object], conversion: Conversion) -> Encoded:
        return _lists(value, (1, 1))

    def review(self, report: Report, *, is_final: bool) -> None:
        tally = report.tally
        total, wrong = tally["keypoints"], tally["keypoints astray"]
        if is_final and wrong >= max(_FEWEST_TO_JUDGE, 0.9 * total):
            raise TfrecError(
                f"{wrong:,} of {total:,} keypoints lie outside their image or within its first "
                "pixel; check that they are in the unit of the boxes"
            )

    def is_in(self, spec: RecordSpec) -> bool:
        return bool(spec.key(_X) or spec.key(_Y))

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> Sequence[_Object]:
        if (stored := _stored(example, spec, size)).fault:
            raise SampleError(stored.fault, "box-lists")
        return stored.objects

    def restate(
        self, value: Sequence[_Object], example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        in_pixels = _stored(example, spec, change.old_size).in_pixels
        lists = _lists(value, change.size if in_pixels else (1, 1))
        cells = {spec.key(role): cell for role, cell in lists.items() if role != _NAME}
        return example.retyped({key: cell for key, cell in cells.items() if example.values(key)})

    def declaration(self, examples: Sequence[Example], spec: RecordSpec) -> Skeleton:
        objects = (one for example in examples for one in _stored(example, spec).objects)
        return together([_manifest_skeleton(spec), *dict.fromkeys(one.skeleton for one in objects)])

    def as_given(self, example: Example, spec: RecordSpec, size: Size) -> Sequence[Pose]:
        objects = self.decode(example, spec, size)
        return [Pose(one.skeleton, list(chain(*one.points))) for one in objects]

    def check(self, record: RecordCheck) -> None:
        example, spec = record.example, record.spec
        value = _stored(example, spec)
        if value.in_pixels:
            record.report("keypoint-range", "its keypoints are in pixels, and not in 0 to 1")
        elif value.fault:
            record.report("box-lists", value.fault)
        elif odd := set(spec.numbers(example, _VISIBILITY)) - {ABSENT, OCCLUDED, VISIBLE}:
            record.report("keypoint-range", f"a keypoint has the visibility {min(odd)}")
        for number, (skeleton, points, _) in enumerate(value.objects):
            for name, (x, y, _) in zip(skeleton.names, points, strict=True):
                if not value.in_pixels and not _is_inside(x, y):
                    what = f'the keypoint "{name}" of box {number} ({x:.4g}, {y:.4g})'
                    record.report("keypoint-range", f"{what} is outside 0 to 1", is_mild=True)

    def draw(self, example: Example, spec: RecordSpec, canvas: "Canvas") -> None:
        for _, points, _ in _stored(example, spec).objects:
            for number, (x, y, visibility) in enumerate(points):
                if visibility:
                    canvas.dot((x, y), number, is_hollow=visibility == OCCLUDED)

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        objects, (width, height) = _stored(example, spec).objects, size
        triples = [
            [n for x, y, flag in points for n in (round(x * width, 3), round(y * height, 3), flag)]
            for _, points, _ in objects
        ]
        flips = [one.skeleton.flip_idx for one in objects]
        found: dict[str, Sequence[Any]] = {
            "keypoints": triples,
            "num_keypoints": [sum(map(bool, one[2::3])) for one in triples],
            "keypoint_names": [one.skeleton.names for one in objects],
        }
        return found | ({"flip_idx": flips} if all(flips) else {})


def _stored(example: Example, spec: RecordSpec, known_size: Size | None = None) -> _Points:
    across, down, flags = (spec.numbers(example, role) for role in (_X, _Y, _VISIBILITY))
    try:
        skeletons = _skeletons_of(example, spec)
    except SampleError as error:
        return _Points([], fault=str(error))
    # Without visibilities, a missing point is NaN or all zeros.
    flags = flags or [VISIBLE * bool(x or y) for x, y in zip(across, down, strict=True)]
    points = [
        (x, y, int(flag)) if flag > 0 and math.isfinite(x + y) else _NO_POINT
        for x, y, flag in zip(across, down, flags, strict=True)
    ]
    size = known_size or [
        side for role in ("width", "height") for side in spec.numbers(example, role)
    ]
    if in_pixels := any(max(x, y) > SURELY_PIXELS for x, y, _ in points):
        if len(size) != 2 or min(size) <= 0:
            fault = "its keypoints are in pixels, and no feature holds the image's size"
            return _Points([], in_pixels=True, fault=fault)
        points = [(x / size[0], y / size[1], flag) for x, y, flag in points]
    rest = iter(points)
    objects = [_Object(one, list(islice(rest, len(one.names)))) for one in skeletons]
    return _Points(objects, in_pixels=in_pixels)


def _manifest_skeleton(spec: RecordSpec) -> Skeleton:
    details = spec[spec.key(_X) or ""].details
    flip_idx = details.get("flip_idx")
    return Skeleton(tuple(details.get("names", ())), tuple(flip_idx) if flip_idx else None)


def _skeletons_of(example: Example, spec: RecordSpec) -> list[Skeleton]:
    """Each object's skeleton: the manifest's, or else one made from the record's own names."""
    total, down, flags = (len(spec.numbers(example, role)) for role in (_X, _Y, _VISIBILITY))
    names, counts = spec.values(example, _NAME), spec.numbers(example, _COUNT)
    if down != total or not {flags, len(names)} <= {0, total}:
        listed = f"x {total}, y {down}, visibility {flags}, text {len(names)}"
        raise SampleError(f"the lists of its keypoints differ in length: {listed}")
    if not total:
        return []
    described = _manifest_skeleton(spec)
    if has_boxes(spec):
        objects = len(corners_of(example, spec))
    elif described.names:
        objects = total // len(described.names)
    else:
        objects = len(counts) or (names.count(names[0]) if names else 1)
    each = len(described.names) or total // max(objects, 1)
    if total != objects * each or (sum(counts) == total and len(set(counts)) > 1):
        raise SampleError(f"its {total} keypoints are not shared equally among {objects} objects")
    if described.names:
        return [described] * objects
    all_names = tuple(names) or tuple(range(each)) * objects
    return [_skeleton(all_names[start : start + each]) for start in range(0, total, each)]


_skeleton = functools.lru_cache(maxsize=1024)(Skeleton.of)


def _loaded(pose: Pose, number: int, size: Size, conversion: Conversion) -> dict[str, Point]:
    """An object's labelled points by name, as fractions of the image."""
    points, (width, height) = {}, size
    triples = zip(pose.numbers[0::3], pose.numbers[1::3], pose.numbers[2::3], strict=True)
    for name, (x, y, visibility) in zip(pose.skeleton.names, triples, strict=True):
        if not visibility:
            continue
        across, down = (x * width, y * height) if conversion.in_fractions else (x, y)
        is_inside = -EDGE <= across <= width + EDGE and -EDGE <= down <= height + EDGE
        conversion.tally["keypoints"] += 1
        conversion.tally["keypoints astray"] += not is_inside or max(across, down) <= 1
        if is_inside:
            points[name] = _clipped(across / width), _clipped(down / height), int(visibility)
            continue
        message = f'the keypoint "{name}" of box {number} ({x:g}, {y:g}) is outside the image'
        conversion.mend("dropped", "keypoint-outside", message, "hides it")
    return points


def _moved(point: Point, geometry: Geometry) -> Point:
    """Step by step, as padding must not bring back a point that a crop has removed."""
    x, y, visibility = point
    if not visibility:
        return point
    for step in geometry.steps:
        x, y = step.point(x, y)
        if not _is_inside(x, y):
            return _NO_POINT
        x, y = _clipped(x), _clipped(y)
    return x, y, visibility


def _is_inside(x: float, y: float) -> bool:
    return min(x, y) >= -SLACK and max(x, y) <= 1 + SLACK


def _clipped(fraction: float) -> float:
    return min(max(fraction, 0.0), 1.0)


def _lists(objects: Sequence[_Object], size: Size) -> dict[str, list[Any]]:
    points = [point for one in objects for point in one.points]
    return {
        _X: [x * size[0] for x, _, _ in points],
        _Y: [y * size[1] for _, y, _ in points],
        _VISIBILITY: [visibility for _, _, visibility in points],
        _NAME: [as_bytes(name) for one in objects for name in one.skeleton.names],
        _COUNT: [sum(bool(point[2]) for point in one.points) for one in objects],
    }


def _unknown_sides(skeleton: Skeleton) -> TfrecError:
    return TfrecError(
        "a mirrored image needs its left and right keypoints swapped, and it is not known of each "
        f"of {some_of(skeleton.names, 4)} which is its partner; name them in whole pairs of left "
        "and right, or give every source the same flip_idx, in data.yaml or in COCO's category"
    )
