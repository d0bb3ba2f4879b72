"""Keypoints: named points of each object, stored as the Object Detection API reads them.

Its decoder reshapes the lists to objects x points. So every object has all of the dataset's
points, in one order, and a point that it lacks has the visibility 0.
"""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import STATED_SIZE
from tfrec_cli.core.text import as_bytes, some_of
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxes import SLACK, SURELY_PIXELS, corners_of, has_boxes
from tfrec_cli.features.kind import (
    BatchRow,
    Conversion,
    ConvertSettings,
    Encoded,
    FeatureKind,
    RecordCheck,
)
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import Geometry, Size, inverse_of, turned_size
from tfrec_cli.records.example import Example

if TYPE_CHECKING:
    from tfrec_cli.images.draw import Canvas

ABSENT, OCCLUDED, VISIBLE = 0, 1, 2
MOST_POINTS = 1000
_X, _Y, _VISIBILITY, _NAME, _COUNT = (
    f"keypoint_{role}" for role in ("x", "y", "visibility", "name", "count")
)
_EDGE = 1.0  # pixels: a point this far outside is a click on the edge
_FEWEST_TO_JUDGE = 10
# `left_eye`, `LeftEye`, `top-left`, `L_ankle` and `LAnkle`, but not `bright` or `Leg`.
_SIDE = re.compile(
    r"(?<![A-Za-z])(?:left|right|LEFT|RIGHT)|Left|Right"
    r"|(?<![A-Za-z])(?:[lrLR](?![A-Za-z])|[lrLR](?=[A-Z][a-z]))"
)
_PAIRS = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
_OTHER_SIDE = _PAIRS | {right: left for left, right in _PAIRS.items()}


class Skeleton(NamedTuple):
    """The points that objects of one kind have."""

    names: tuple[str, ...]
    flip_idx: tuple[int, ...] | None = None  # the point that each becomes in a mirror

    @classmethod
    def of(cls, names: Iterable[object], flip_idx: Any = None) -> "Skeleton":
        """Without `flip_idx`, the names may say which points are left and right."""
        own, seen = [], Counter[str]()
        for name in map(str, names):
            seen[name] += 1
            own.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
        if not flip_idx:
            return cls(tuple(own), _flips_by_name(own))
        order = list(map(str, flip_idx)) if isinstance(flip_idx, list | tuple) else []
        if sorted(order) != sorted(map(str, range(len(own)))):
            cause = f"flip_idx must hold each number from 0 to {len(own) - 1} once"
            raise SampleError(cause, "bad-keypoints")
        return cls(tuple(own), tuple(map(int, order)))


class Pose(NamedTuple):
    """One object's keypoints, as its source has them."""

    skeleton: Skeleton
    numbers: Sequence[float]  # x, y and visibility of each point, in the unit of the boxes


Point = tuple[float, float, int]  # fractions of the image, and the visibility
_NO_POINT: Point = (0.0, 0.0, ABSENT)


class _Points(NamedTuple):
    objects: Sequence[Sequence[Point]]
    skeleton: Skeleton
    is_mirrored: bool = False  # by undoing an EXIF orientation, so the sides are yet to be swapped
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
    blank = ()

    def __init__(self) -> None:
        super().__init__()
        self._skeletons: dict[Skeleton, int] = {}
        self._all = Skeleton(())

    def declare(self, details: Skeleton, source: int) -> None:
        if details not in self._skeletons:
            self._skeletons[details] = len(self._skeletons)
            self._all = _together(list(self._skeletons))

    def observe(self, value: Sequence[Pose | None], source: int) -> None:
        for pose in filter(None, value):
            self.declare(pose.skeleton, source)

    def continue_from(self, earlier: RecordSpec) -> None:
        if earlier.key(_X):
            self._all = _together([_described(earlier), *self._skeletons])

    def pack(self, value: Sequence[Pose | None]) -> Any:
        def packed(pose: Pose) -> tuple[int, bytes]:
            number = self._skeletons.setdefault(pose.skeleton, len(self._skeletons))
            return number, array("d", pose.numbers).tobytes()

        return [pose and packed(pose) for pose in value]

    def unpack(self, packed: Any) -> Sequence[Pose | None]:
        skeletons = list(self._skeletons)
        return [one and Pose(skeletons[one[0]], array("d", one[1])) for one in packed]

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs, (names, flip_idx) = super().describe(settings, optional=optional), self._all
        details = {"names": list(names), "flip_idx": flip_idx and list(flip_idx)}
        return specs | {_X: replace(specs[_X], details=details)}

    def load(self, value: Sequence[Pose | None], conversion: Conversion) -> _Points:
        poses = value or [None] * len(conversion.geometry.objects)
        if not any(poses):
            return _Points([[_NO_POINT] * len(self._all.names)] * len(poses), self._all)
        seen = conversion.annotated_orientation(conversion.sample.fields.get(STATED_SIZE))
        size, back = turned_size(conversion.size, seen), Geometry().turned(inverse_of(seen))
        objects = []
        for number, pose in enumerate(poses):
            is_kept = pose and conversion.geometry.objects[number]
            own = _loaded(pose, number, size, conversion) if pose and is_kept else {}
            if pose and not is_kept:
                conversion.omit("keypoints", sum(map(bool, pose.numbers[2::3])))
            objects.append([_moved(own.get(name, _NO_POINT), back) for name in self._all.names])
        return _Points(objects, self._all, back.mirrors)

    def move(self, value: _Points, geometry: Geometry) -> _Points:
        if value.fault:
            if geometry.steps:
                raise SampleError(value.fault, "box-lists")
            return value
        is_by_box = len(value.objects) == len(geometry.objects)
        kept = geometry.kept(value.objects) if is_by_box else value.objects
        objects = [[_moved(point, geometry) for point in points] for points in kept]
        if geometry.mirrors != value.is_mirrored and any(p[2] for p in chain(*objects)):
            if not (order := value.skeleton.flip_idx):
                raise _unknown_sides(value)
            objects = [[points[other] for other in order] for points in objects]
        return value._replace(objects=objects, is_mirrored=False)

    def encode(self, value: _Points, conversion: Conversion) -> Encoded:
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

    def decode(self, example: Example, spec: RecordSpec) -> _Points:
        across, down, flags = (spec.numbers(example, role) for role in (_X, _Y, _VISIBILITY))
        skeleton = _skeleton_of(example, spec)
        if fault := _fault_of_lists(example, spec, skeleton):
            return _Points([], skeleton, fault=fault)
        # Without visibilities, a missing point is NaN or all zeros.
        flags = flags or [VISIBLE * bool(x or y) for x, y in zip(across, down, strict=True)]
        points = [
            (x, y, int(flag)) if flag > 0 and math.isfinite(x + y) else _NO_POINT
            for x, y, flag in zip(across, down, flags, strict=True)
        ]
        size = [side for role in ("width", "height") for side in spec.numbers(example, role)]
        if in_pixels := any(max(x, y) > SURELY_PIXELS for x, y, _ in points):
            if len(size) != 2 or min(size) <= 0:
                fault = "its keypoints are in pixels, and no feature holds the image's size"
                return _Points([], skeleton, in_pixels=True, fault=fault)
            points = [(x / size[0], y / size[1], flag) for x, y, flag in points]
        step = len(skeleton.names) or 1
        objects = [points[start : start + step] for start in range(0, len(points), step)]
        return _Points(objects, skeleton, in_pixels=in_pixels)

    def restate(self, value: _Points, row: BatchRow) -> None:
        if not row.geometry.steps:
            return
        for role, cell in _lists(value, row.size if value.in_pixels else (1, 1)).items():
            # The boxes have cut these lists already, and an empty one stays empty.
            if role != _NAME and (key := row.spec.key(role)) and row.cells.get(key):
                row.cells[key] = cell

    def declaration(self, examples: Sequence[Example], spec: RecordSpec) -> Skeleton:
        return _together([_described(spec), *(_skeleton_of(one, spec) for one in examples)])

    def as_given(self, example: Example, spec: RecordSpec) -> Sequence[Pose]:
        value = self.decode(example, spec)
        if value.fault:
            raise SampleError(value.fault, "box-lists")
        if not set(spec.values(example, _NAME)) <= set(value.skeleton.names):
            raise SampleError("its objects have different or repeated keypoints", "bad-keypoints")
        return [Pose(value.skeleton, list(chain(*points))) for points in value.objects]

    def check(self, record: RecordCheck) -> None:
        example, spec = record.example, record.spec
        value = self.decode(example, spec)
        if value.in_pixels:
            record.report("keypoint-range", "its keypoints are in pixels, and not in 0 to 1")
        elif value.fault:
            record.report("box-lists", value.fault)
        elif odd := set(spec.numbers(example, _VISIBILITY)) - {ABSENT, OCCLUDED, VISIBLE}:
            record.report("keypoint-range", f"a keypoint has the visibility {min(odd)}")
        for number, points in enumerate(value.objects):
            for name, (x, y, _) in zip(value.skeleton.names, points, strict=True):
                if not value.in_pixels and not _is_inside(x, y):
                    what = f'the keypoint "{name}" of box {number} ({x:.4g}, {y:.4g})'
                    record.report("keypoint-range", f"{what} is outside 0 to 1", is_mild=True)

    def draw(self, example: Example, spec: RecordSpec, canvas: "Canvas") -> None:
        for points in self.decode(example, spec).objects:
            for number, (x, y, visibility) in enumerate(points):
                if visibility:
                    canvas.dot((x, y), number, is_hollow=visibility == OCCLUDED)

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        objects, (names, flip_idx), *_ = self.decode(example, spec)
        triples = [
            [n for x, y, flag in one for n in (round(x * size[0], 3), round(y * size[1], 3), flag)]
            for one in objects
        ]
        found: dict[str, Sequence[Any]] = {
            "keypoints": triples,
            "num_keypoints": [sum(map(bool, one[2::3])) for one in triples],
            "keypoint_names": [names] * len(objects),
        }
        return found | ({"flip_idx": [flip_idx] * len(objects)} if flip_idx else {})


def _flips_by_name(names: Sequence[str]) -> tuple[int, ...] | None:
    """None unless some names have a side, and each of those has its partner."""
    places = {name: place for place, name in enumerate(names)}
    others = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in names]
    if others == list(names) or not places.keys() >= set(others):
        return None
    return tuple(places[name] for name in others)


def _together(skeletons: Sequence[Skeleton]) -> Skeleton:
    """One skeleton with the points of all. It can be flipped if they all can, and agree."""
    names = list(dict.fromkeys(name for one in skeletons for name in one.names))
    if len(names) > MOST_POINTS:
        raise TfrecError(f"the objects have over {MOST_POINTS:,} keypoints with different names")
    pairs = {
        (name, one.names[other])
        for one in skeletons
        for name, other in zip(one.names, one.flip_idx or (), strict=False)
    }
    if len(pairs) != len(names) or len(partners := dict(pairs)) != len(names):
        return Skeleton(tuple(names))
    return Skeleton(tuple(names), tuple(names.index(partners[name]) for name in names))


def _described(spec: RecordSpec) -> Skeleton:
    details = spec[spec.key(_X) or ""].details
    flip_idx = details.get("flip_idx")
    return Skeleton(tuple(details.get("names", ())), tuple(flip_idx) if flip_idx else None)


def _skeleton_of(example: Example, spec: RecordSpec) -> Skeleton:
    """The manifest's, or else the names that all objects of the record have."""
    if (described := _described(spec)).names:
        return described
    names, total = spec.values(example, _NAME), len(example.values(spec.key(_X)))
    objects = len(corners_of(example, spec)) or len(example.values(spec.key(_COUNT)))
    count = total // (objects or max(names.count(names[0]) if names else 1, 1))
    is_named = names and count and names == names[:count] * (total // count)
    return Skeleton.of(names[:count] if is_named else range(count))


def _fault_of_lists(example: Example, spec: RecordSpec, skeleton: Skeleton) -> str | None:
    lengths = {role: len(spec.numbers(example, role)) for role in (_X, _Y, _VISIBILITY)}
    names, total, each = spec.values(example, _NAME), lengths[_X], len(skeleton.names)
    if lengths[_Y] != total or not {lengths[_VISIBILITY], len(names)} <= {0, total}:
        listed = ", ".join(f"{role[9:]} {length}" for role, length in lengths.items())
        return f"the lists of its keypoints differ in length: {listed}, text {len(names)}"
    boxes = len(corners_of(example, spec)) if has_boxes(spec) else total // max(each, 1)
    if total and total != boxes * each:
        return f"its {total} keypoints cannot be shared equally among its {boxes} boxes"
    return None


def _loaded(pose: Pose, number: int, size: Size, conversion: Conversion) -> dict[str, Point]:
    """An object's labelled points by name, as fractions of the image."""
    points, (width, height) = {}, size
    triples = zip(pose.numbers[0::3], pose.numbers[1::3], pose.numbers[2::3], strict=True)
    for name, (x, y, visibility) in zip(pose.skeleton.names, triples, strict=True):
        if not visibility:
            continue
        across, down = (x * width, y * height) if conversion.in_fractions else (x, y)
        is_inside = -_EDGE <= across <= width + _EDGE and -_EDGE <= down <= height + _EDGE
        conversion.tally["keypoints"] += 1
        conversion.tally["keypoints astray"] += not is_inside or max(across, down) <= 1
        if is_inside:
            points[name] = _clipped(across / width), _clipped(down / height), int(visibility)
            continue
        message = f'the keypoint "{name}" of box {number} ({x:g}, {y:g}) is outside the image'
        if conversion.settings.recipe.fail_on_bad_boxes:
            raise SampleError(f"{message}; --bad-boxes fix hides it", "keypoint-outside")
        conversion.tell("dropped", "keypoint-outside", message)
    return points


def _moved(point: Point, geometry: Geometry) -> Point:
    """Step by step, as padding must not bring back a point that a crop has removed."""
    x, y, visibility = point
    for step in geometry.steps if visibility else ():
        x, y = step.point(x, y)
        if not _is_inside(x, y):
            return _NO_POINT
        x, y = _clipped(x), _clipped(y)
    return x, y, visibility


def _is_inside(x: float, y: float) -> bool:
    return min(x, y) >= -SLACK and max(x, y) <= 1 + SLACK


def _clipped(fraction: float) -> float:
    return min(max(fraction, 0.0), 1.0)


def _lists(value: _Points, size: Size) -> dict[str, list[Any]]:
    points = list(chain(*value.objects))
    return {
        _X: [x * size[0] for x, _, _ in points],
        _Y: [y * size[1] for _, y, _ in points],
        _VISIBILITY: [visibility for _, _, visibility in points],
        _NAME: list(map(as_bytes, value.skeleton.names)) * len(value.objects),
        _COUNT: [sum(bool(point[2]) for point in one) for one in value.objects],
    }


def _unknown_sides(value: _Points) -> TfrecError:
    return TfrecError(
        "a mirrored image needs its left and right keypoints swapped, and nothing says which they "
        f"are ({some_of(value.skeleton.names, 4)}); name them left_ and right_, give flip_idx in "
        "data.yaml or in COCO's category, or do not flip"
    )
