"""What people draw in a labelling tool, and how the shapes of one image become its objects."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import OBJECT_MASKS, Box, Label
from tfrec_cli.core.text import natural_key
from tfrec_cli.features.keypoints import ABSENT, Pose
from tfrec_cli.features.skeleton import Skeleton
from tfrec_cli.images.geometry import Window, window_around
from tfrec_cli.sources.annotations.boxfields import (
    SourceObject,
    box_around,
    coordinate,
    corners_around,
    make_box,
)
from tfrec_cli.sources.kind import Source

Place = tuple[float, float]
BOX, POINTS, SKELETON = "boxes", "points", "skeletons"
_ELLIPSE_CORNERS = 180


class Shape(NamedTuple):
    """One shape, in pixels. One without corners or points has no place in a record."""

    kind: str  # a plural noun, under which it is counted if it is not stored
    label: str = ""
    corners: Window | None = None
    outline: Sequence[Any] = ()  # polygons and patches, as `Segmentation.of` takes them
    points: Sequence[tuple[str, float, float, int]] = ()  # each with its name and visibility
    group: Hashable = None
    properties: Mapping[str, Any] = {}  # under the names of BOX_FIELDS
    skeleton: Skeleton | None = None  # if its tool declares which points it can have
    fill: int | None = None  # its value in a class mask, if it is a region and no object
    place: int = 0  # among the shapes of its image


def numbers(*given: Any) -> list[float]:
    try:
        found = list(map(coordinate, given))
    except (TypeError, ValueError, OverflowError):
        found = [math.nan]
    if not all(map(math.isfinite, found)):
        raise SampleError(f"a shape has {list(given)!r:.80}, where numbers are expected", "bad-box")
    return found


def places(given: Any, fewest: int) -> list[Place]:
    pairs = given if isinstance(given, list) else []
    if len(pairs) < fewest or not all(isinstance(one, list) and len(one) == 2 for one in pairs):
        cause = f"a shape needs {fewest} or more pairs of x and y, not {given!r:.80}"
        raise SampleError(cause, "bad-box")
    flat = numbers(*chain.from_iterable(pairs))
    return list(zip(flat[0::2], flat[1::2], strict=True))


def polygon(points: Sequence[Place], kind: str = "polygons") -> Shape:
    ring = list(chain.from_iterable(points))
    return Shape(kind, corners=box_around(ring), outline=[ring])


def polygon_or_line(points: Sequence[Place]) -> Shape:
    return polygon(points) if len(points) > 2 else Shape("lines")


def rectangle(corners: Window, degrees: float = 0, pivot: Place | None = None) -> Shape:
    """It is turned clockwise about `pivot`, or else about its centre."""
    left, top, right, bottom = corners
    points = [(left, top), (right, top), (right, bottom), (left, bottom)]
    if not degrees % 360:
        return polygon(points, BOX)._replace(corners=corners)  # reversed ones are reported later
    centre = pivot or ((left + right) / 2, (top + bottom) / 2)
    return polygon(_turned(points, centre, degrees), "turned boxes")


def turned_object(box: Box, degrees: float) -> SourceObject:
    """Some formats have a turned box as it was before, and its angle beside it."""
    shape = rectangle(box[:4], degrees)
    xmin, ymin, xmax, ymax = shape.corners or box[:4]
    return SourceObject(box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax), shape.outline)


def quadrilateral(points: Sequence[Place]) -> Shape:
    is_upright = all(len(set(side)) <= 2 for side in zip(*points, strict=True))
    return polygon(points, BOX if is_upright else "turned boxes")


def ellipse(centre: Place, radii: Place, degrees: float = 0, kind: str = "ellipses") -> Shape:
    (x, y), (across, down), angle = centre, radii, math.radians(degrees)
    steps = (2 * math.pi * number / _ELLIPSE_CORNERS for number in range(_ELLIPSE_CORNERS))
    rim = [(x + across * math.cos(step), y + down * math.sin(step)) for step in steps]
    half_width = math.hypot(across * math.cos(angle), down * math.sin(angle))
    half_height = math.hypot(across * math.sin(angle), down * math.cos(angle))
    corners = x - half_width, y - half_height, x + half_width, y + half_height
    return polygon(_turned(rim, centre, degrees), kind)._replace(corners=corners)


def patch(left: int, top: int, width: int, height: int, **pixels: Any) -> Shape:
    """A painted rectangle. `pixels` is its `png` in base64, or its `runs` along the rows."""
    corners = left, top, left + width, top + height
    return Shape(
        "masks", corners=corners, outline=[{"patch": [left, top, width, height], **pixels}]
    )


def _turned(points: Iterable[Place], centre: Place, degrees: float) -> list[Place]:
    (x, y), cos, sin = centre, math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((a - x, b - y) for a, b in points)
    return [(x + cos * a - sin * b, y + sin * a + cos * b) for a, b in offsets]


class Figure(NamedTuple):
    """The shapes that make one object."""

    parts: list[Shape]
    points: list[Shape]

    @property
    def label(self) -> str:
        return self.parts[0].label

    @property
    def outlined(self) -> list[Shape]:
        """The parts that give its shape."""
        return [one for one in self.parts if one.kind != BOX] or self.parts

    @property
    def fill(self) -> int | None:
        return self.parts[0].fill


def figures_of(shapes: Iterable[Shape], source: Source) -> list[Figure]:
    """Outlines of one class in one group are one object. Points go to their group's only object."""
    groups: dict[Hashable, list[Shape]] = {}
    for number, shape in enumerate(shapes):
        if shape.corners or shape.points or shape.kind == SKELETON:
            key = number if shape.group is None else (shape.group,)
            groups.setdefault(key, []).append(shape._replace(place=number))
        else:
            source.omit(shape.kind)
    figures = []
    for group in groups.values():
        own = [Figure(parts, []) for parts in _objects([one for one in group if one.corners])]
        skeletons = [one for one in group if one.kind == SKELETON]
        if len(own) == len(skeletons) == 1:
            own[0].points.extend(skeletons)
        else:
            own += (Figure([one], [one]) for one in skeletons)
        for shape in (one for one in group if one.kind == POINTS):
            if len(own) == 1:
                own[0].points.append(shape)
            else:
                source.omit(POINTS, len(shape.points))
                source.note_once("a point is a keypoint only in a group with one box or outline")
        figures += own
    if source.options.may_paint_masks:
        figures = [layer for figure in figures for layer in _layers(figure)]
    if source.options.may_paint_masks or source.options.polygons:
        figures.sort(key=lambda figure: figure.outlined[0].place)
    return figures


def _layers(figure: Figure) -> list[Figure]:
    """Each outline on its own, as another object may be drawn between them."""
    first, *others = figure.outlined
    if not others:
        return [figure]
    return [Figure([first], figure.points), *(Figure([one], []) for one in others)]


def _objects(shapes: Sequence[Shape]) -> Iterator[list[Shape]]:
    """Two boxes are two objects, but a lone box beside outlines of its class is theirs."""
    for label in dict.fromkeys(shape.label for shape in shapes):
        own = [shape for shape in shapes if shape.label == label]
        boxes = [shape for shape in own if shape.kind.endswith(BOX)]
        if len(boxes) < 2:
            yield own
        else:
            yield from ([box] for box in boxes)
            if outlines := [shape for shape in own if shape not in boxes]:
                yield outlines


def point_names(figure: Figure) -> tuple[str, ...]:
    """A name that occurs twice is numbered."""
    return Skeleton.of(point[0] for shape in figure.points for point in shape.points).names


def skeleton_for(names: Iterable[str]) -> Skeleton:
    """In an order that does not depend on who clicked what first."""
    return Skeleton.of(sorted(sorted(set(names)), key=natural_key))


def declared_skeleton(figure: Figure) -> Skeleton | None:
    own = figure.points[0].skeleton if figure.points else None
    return own if own and set(own.names) >= set(point_names(figure)) else None


def as_object(figure: Figure, label: Label, loose: Skeleton, source: Source) -> SourceObject | None:
    """`loose` has the points of all figures whose tool declares no skeleton for them."""
    pose = _pose(figure, declared_skeleton(figure) or loose) if figure.points else None
    boxes = [shape for shape in figure.parts if shape.kind == BOX]
    outlines = [shape for shape in figure.parts if shape.corners and shape.kind != BOX]
    if framed := [shape.corners for shape in boxes or outlines if shape.corners]:
        corners: Window | None = reduce(window_around, framed)
    else:
        corners = corners_around(pose) if pose else None
    if not corners:
        source.omit("unplaced objects")
        return None
    for shape in outlines:
        source.omit_outlines("box rotations" if shape.kind.endswith(BOX) else shape.kind)
    if boxes and not outlines and OBJECT_MASKS in source.options.outline_fields:
        source.note_once("the mask of a plain box is the whole box")
    properties = {name: value for one in figure.parts for name, value in one.properties.items()}
    outline = [piece for shape in outlines or boxes for piece in shape.outline]
    return SourceObject(make_box(corners, "xyxy", label, properties), outline or None, pose)


def _pose(figure: Figure, skeleton: Skeleton) -> Pose:
    points = (point[1:] for shape in figure.points for point in shape.points)
    by_name = dict(zip(point_names(figure), points, strict=True))
    triples = (by_name.get(name, (0, 0, ABSENT)) for name in skeleton.names)
    return Pose(skeleton, list(chain.from_iterable(triples)))
