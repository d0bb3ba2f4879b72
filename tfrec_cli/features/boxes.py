"""Bounding boxes, with the class and the other properties of each object."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import STATED_SIZE, Box, BoxFormat, Label
from tfrec_cli.core.text import as_bytes, printable, size_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxlint import lint_boxes
from tfrec_cli.features.boxscale import FAR_OFF, BoxScale, Extent
from tfrec_cli.features.kind import Change, Conversion, Encoded, FeatureKind, RecordCheck, Restated
from tfrec_cli.features.ragged import ragged_keys, values_per_object
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec
from tfrec_cli.images.geometry import (
    MIN_SIDE,
    Geometry,
    Size,
    Window,
    area_of,
    same_proportions,
)
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.records.example import Example

if TYPE_CHECKING:
    from tfrec_cli.images.draw import Canvas

CORNERS = ("xmin", "ymin", "xmax", "ymax")
UNSELECTED_BOXES = "unselected boxes"
# COCO's and Pascal VOC's name for each property of an object, and its role.
_PROPERTIES = {
    "category": "object_label",
    "iscrowd": "object_crowd",
    "area": "object_area",
    "difficult": "object_difficult",
    "truncated": "object_truncated",
    "pose": "object_view",
}
_CLASS_ROLES = ("object_label", "object_name")
SURELY_PIXELS = 2  # a larger corner is in pixels, and not a fraction that is slightly off
SLACK = 1e-4  # float32 rounding
_LONGEST_CAPTION = 40
_BOXES_ENOUGH_TO_JUDGE = 1000
ROUNDING = 0.02  # pixels: an overshoot this small comes from printing floats
EDGE = 1.0  # pixels: a point this far outside is a click on the edge
_FEWEST_TO_JUDGE = 3
_FEW_PIXELS = 4
_CONVENTIONS = {
    "xywh": "x, y, width, height",
    "xyxy": "corners (xmin, ymin, xmax, ymax)",
    "yolo": "centre x, centre y, width, height",
}
# What `--box-format` can say in place of each. Drawn shapes have no other reading.
_OTHER_CONVENTIONS = {"xywh": ("xyxy",), "xyxy": ("xywh",), "yolo": ("xyxy", "xywh")}


@dataclass(frozen=True)
class BoxesKind(FeatureKind):
    """A sample's value is a tuple of Box. Once loaded, corners and areas are fractions."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        **dict.fromkeys((*CORNERS, "object_area"), "float"),
        **dict.fromkeys(("object_label", "object_crowd"), "int64"),
        **dict.fromkeys(("object_difficult", "object_truncated"), "int64"),
        **dict.fromkeys(("object_name", "object_view"), "bytes"),
    }
    per_object = True
    shown_as: ClassVar[Mapping[str, str]] = {"boxes": "xy", **{one: one[0] for one in CORNERS}}
    default_details = BoxFormat("")

    scales: Mapping[int, BoxScale] = dataclasses.field(default_factory=dict)  # by source

    def declared(self, details: BoxFormat | BoxScale, source: int) -> Self:
        if isinstance(details, BoxScale):
            return replace(self, scales={source: details, **self.scales})  # an option's is first
        if details.relative != self.details_of.get(source, details).relative:
            raise TfrecError(
                "one table has its boxes in pixels and another in fractions; "
                "give each as a source of its own"
            )
        return super().declared(details, source)

    def labels(self, value: Sequence[Box]) -> Iterable[Label]:
        return [box.label for box in value]

    def identity(self, value: Sequence[Box], name_of: Callable[[Label], str]) -> Any:
        return [(*map(float, box[:4]), name_of(box.label), *box[5:]) for box in value]

    def pack(self, value: Sequence[Box]) -> Any:
        return list(map(tuple, value))

    def unpack(self, packed: Any) -> Sequence[Box]:
        return tuple(map(Box._make, packed))

    def load(self, value: Sequence[Box], conversion: Conversion) -> list[Box | None]:
        """A box without area, or of a class that is left out, becomes None."""
        source, conversion.drawn_size = conversion.sample.source, None
        convention, is_relative, _ = self.details_of.get(source, self.details)
        size, turn_back = conversion.annotated_view()
        back, counts = Geometry().turned(turn_back), Counter[str]()
        if (stated := conversion.sample.fields.get(STATED_SIZE)) and value:
            counts["stated sizes"] += 1
            message = f"annotated as {size_text(stated)}, but it is {size_text(size)}"
            if stated != size and not is_relative:
                extent = Extent.of(value, stated, size)
                if _is_scaled(extent, self.scales.get(source), message, counts):
                    conversion.drawn_size = size = stated
                    message += "; its objects are scaled"
            if stated != size or conversion.drawn_size:
                conversion.tell("mended", "stated-size", message)
        boxes: list[Box | None] = []
        classes, conversion.in_fractions = conversion.classes, is_relative
        for number, given in enumerate(value):
            if not classes[given.label]:
                conversion.omit(UNSELECTED_BOXES)
                boxes.append(None)
                continue
            box = _in_pixels(given, size) if is_relative else given
            _tally_box(box, size, convention, counts)
            mended = _mended(box, number, size, conversion)
            boxes.append(mended and _moved(mended, back))
        conversion.tally.update({f"{source}: {what}": count for what, count in counts.items()})
        conversion.geometry = Geometry([box and box[:4] for box in boxes])
        return boxes

    def move(self, value: Box, geometry: Geometry) -> Box:
        return _moved(value, geometry)

    def encode(self, value: Sequence[Box], conversion: Conversion) -> Encoded:
        assert conversion.shape
        height, width = conversion.shape[:2]
        classes = list(filter(None, (conversion.classes[box.label] for box in value)))
        shares = (area_of(box[:4]) if box.area is None else box.area for box in value)
        return {
            **{corner: [box[place] for box in value] for place, corner in enumerate(CORNERS)},
            "object_label": [number for number, _ in classes],
            "object_name": [as_bytes(name) for _, name in classes],
            "object_crowd": [box.crowd for box in value],
            "object_area": [share * width * height for share in shares],
            "object_difficult": [box.difficult for box in value],
            "object_truncated": [box.truncated for box in value],
            "object_view": [as_bytes(box.view) for box in value],
        }

    def review(self, report: Report, *, is_final: bool) -> None:
        for source, form in self.details_of.items():
            own = (key for key in report.tally if key.startswith(f"{source}: "))
            counts = Counter({key.partition(" ")[2]: report.tally[key] for key in own})
            if is_final or counts["boxes"] >= _BOXES_ENOUGH_TO_JUDGE:
                _check_convention(counts, form)
                _check_stated_sizes(counts)

    def is_in(self, spec: RecordSpec) -> bool:
        return has_boxes(spec) or bool(spec.key("object_area"))

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> list[Box]:
        """Each area is a share of the image."""
        assert size
        if fault := uneven_lists(example, spec):
            raise SampleError(fault, "box-lists")
        unit = 1 if has_shares_for_areas(example, spec, size) else math.prod(size)
        areas = [area / unit for area in spec.numbers(example, "object_area")]
        pairs = zip_longest(as_fractions(corners_of(example, spec), size), areas)
        return [Box._make((*corners, "", 0, area, 0, 0, "")) for corners, area in pairs if corners]

    def restate(
        self, value: Sequence[Box], example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        """Boxes in pixels stay in pixels."""
        corners: Sequence[Sequence[float]] = [box[:4] for box in value]
        if _are_pixels(corners_of(example, spec)):
            sides = change.size * 2
            corners = [
                [round(n * s, 4) for n, s in zip(box, sides, strict=True)] for box in corners
            ]
        unit = 1 if has_shares_for_areas(example, spec, change.old_size) else math.prod(change.size)
        cells = {spec.key(role): [box[n] for box in corners] for n, role in enumerate(CORNERS)}
        cells[spec.key("boxes")] = [box[n] for box in corners for n in (1, 0, 3, 2)]
        cells[spec.key("object_area")] = [box.area * unit for box in value if box.area is not None]
        return example.retyped(cells)

    def check(self, record: RecordCheck) -> None:
        if not has_boxes(record.spec):
            return
        if fault := uneven_lists(record.example, record.spec):
            record.report("box-lists", fault)
            return
        boxes = corners_of(record.example, record.spec)
        for number, box in enumerate(boxes):
            xmin, ymin, xmax, ymax = box
            name = f"box {number} ({xmin:.4g}, {ymin:.4g}, {xmax:.4g}, {ymax:.4g})"
            is_relative = isinstance(xmin, float)
            if is_relative and not all(-SLACK <= corner <= 1 + SLACK for corner in box):
                hint = "; is it in pixels?" if max(box) > SURELY_PIXELS else ""
                record.report("box-range", f"{name} is outside 0 to 1{hint}")
            elif xmin > xmax or ymin > ymax:
                record.report("box-reversed", f"{name} has its corners reversed")
            elif xmin == xmax or ymin == ymax:
                record.report("box-empty", f"{name} has no area")
        if record.lint and not any(fault.code == "box-range" for fault in record.found):
            fractions = as_fractions(boxes, record.image_size or (1, 1))
            lint_boxes(fractions, object_classes(record.example, record.spec), record)

    def draw(self, example: Example, spec: RecordSpec, canvas: "Canvas") -> None:
        boxes = as_fractions(corners_of(example, spec), canvas.full_size)
        names, classes = object_names(example, spec), object_classes(example, spec)
        for corners, name, label in zip(boxes, names, classes, strict=True):
            canvas.outline(corners, printable(name)[:_LONGEST_CAPTION], label)

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        (width, height), boxes = size, []
        for xmin, ymin, xmax, ymax in as_fractions(corners_of(example, spec), size):
            left, top = xmin * width, ymin * height
            sides = left, top, xmax * width - left, ymax * height - top
            boxes.append([round(side, 3) for side in sides])
        properties = {name: spec.values(example, role) for name, role in _PROPERTIES.items()}
        return {"bbox": boxes, "category_name": object_names(example, spec), **properties}


_LIST_ROLES = (*BoxesKind.roles, "boxes", "object_mask")


def large_enough(before: Geometry, recipe: Recipe, geometry: Geometry, size: Size) -> Geometry:
    """Leave out the objects under `--min-box` or `--min-visible`.

    A box that ends at a tile's edge may pass it by a rounding error, and is not in the next tile.
    """

    def stays(old: Window, new: Window, own: Geometry) -> bool:
        sides = (new[2] - new[0]) * size[0], (new[3] - new[1]) * size[1]
        if min(sides) < max(recipe.min_box - ROUNDING, ROUNDING):
            return False
        return not recipe.min_visible or own.visible_share(old) >= recipe.min_visible - SLACK

    objects = [
        new if old and new and stays(old, new, geometry.of_object(number)) else None
        for number, (old, new) in enumerate(zip(before.objects, geometry.objects, strict=True))
    ]
    return geometry._replace(objects=objects)


def lists_objects(feature: FeatureSpec) -> bool:
    return feature.per_object or feature.role in _LIST_ROLES


def fits_boxes(example: Example, spec: RecordSpec, key: str, boxes: int) -> bool:
    """Whether a list has the right number of values for each box."""
    feature, length = spec[key], len(example.values(key))
    if key in ragged_keys(spec):
        sizes = values_per_object(example, spec, key)
        return sizes is not None and len(sizes) == boxes
    if feature.role in _LIST_ROLES or not (boxes and length):
        return length == boxes
    return length % boxes == 0


def has_shares_for_areas(example: Example, spec: RecordSpec, size: Size) -> bool:
    """Areas are in pixels, but some records have them as fractions of the image."""
    areas = spec.numbers(example, "object_area")
    if not areas or max(areas) > 1:
        return False
    return any(area_of(box) * math.prod(size) > _FEW_PIXELS for box in corners_of(example, spec))


def _are_pixels(boxes: list[Window]) -> bool:
    return any(max(box) > SURELY_PIXELS or isinstance(box[0], int) for box in boxes)


def box_unit(examples: Iterable[Example], spec: RecordSpec) -> str | None:
    """What the boxes of some records are in, if there are any."""
    boxes = [box for example in examples for box in corners_of(example, spec)]
    return ("pixels" if _are_pixels(boxes) else "fractions") if boxes else None


def has_boxes(spec: RecordSpec) -> bool:
    return bool(spec.key("xmin") or spec.key("boxes"))


def corners_of(example: Example, spec: RecordSpec) -> list[Window]:
    """A record's boxes as they are stored."""
    return list(zip(*_corner_lists(example, spec), strict=False))


def object_names(example: Example, spec: RecordSpec) -> list[str]:
    """The class of each box: its name in the record, else in the class map."""
    stored = map(str, spec.values(example, "object_name"))
    mapped = map(spec.class_name, spec.values(example, "object_label"))
    count = len(corners_of(example, spec))
    rows = islice(zip_longest(stored, mapped, range(count)), count)
    return [own or by_map or "object" for own, by_map, _ in rows]


def object_classes(example: Example, spec: RecordSpec) -> Sequence[Label]:
    """The class of each box: its id if all have one, else its name."""
    ids, names = spec.numbers(example, "object_label"), object_names(example, spec)
    return ids if len(ids) == len(names) else names


def _corner_lists(example: Example, spec: RecordSpec) -> list[list[float]]:
    if spec.key("boxes"):  # TFDS has one list, with ymin, xmin, ymax, xmax for each object
        flat = spec.numbers(example, "boxes")
        return [flat[start::4] for start in (1, 0, 3, 2)]
    return [spec.numbers(example, corner) for corner in CORNERS]


def as_fractions(boxes: list[Window], size: Size) -> list[Window]:
    """Some records have their boxes in pixels."""
    if not _are_pixels(boxes):
        return boxes
    width, height = size
    return [(x0 / width, y0 / height, x1 / width, y1 / height) for x0, y0, x1, y1 in boxes]


def uneven_lists(example: Example, spec: RecordSpec) -> str | None:
    """What is wrong, if the lists of a record's objects differ in length."""
    lengths = _list_lengths(example, spec)
    if len(set(lengths.values())) < 2:
        return None
    listed = ", ".join(f"{key} {length}" for key, length in lengths.items())
    return f"the lists of its objects differ in length: {listed}"


def _list_lengths(example: Example, spec: RecordSpec) -> dict[str, int]:
    """A list other than the corners may be left empty, but detectors need one of the classes.

    A kind of its own may have several values for each box, and checks their number itself.
    """
    lengths = dict(zip(CORNERS, map(len, _corner_lists(example, spec)), strict=True))
    for key, feature in spec.specs.items():
        is_known = feature.per_object and feature.has_meaning and feature.role != "mask"
        is_property = is_known or feature.role in BoxesKind.roles
        if is_property and feature.role not in (*CORNERS, "boxes") and example.values(key):
            length, boxes = len(example.values(key)), lengths["xmin"]
            if key not in ragged_keys(spec):
                lengths[key] = boxes if fits_boxes(example, spec, key, boxes) else length
    class_keys = list(filter(None, map(spec.key, _CLASS_ROLES)))
    needed = [key for key in class_keys if Hint.DETECTOR_CLASSES in spec[key].hints]
    if needed and not any(key in lengths for key in class_keys):
        lengths[needed[0]] = 0
    return lengths


def _moved(box: Box, geometry: Geometry) -> Box:
    if not geometry.steps:
        return box
    (xmin, ymin, xmax, ymax), share = geometry.box(box[:4], box.area or 0.0)
    area = None if box.area is None else share
    return box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, area=area)


def _in_pixels(box: Box, size: Size) -> Box:
    width, height = size
    if box.area and box.area <= 1:
        box = box._replace(area=box.area * width * height)
    return box._replace(
        xmin=box.xmin * width, ymin=box.ymin * height, xmax=box.xmax * width, ymax=box.ymax * height
    )


def _mended(box: Box, number: int, size: Size, conversion: Conversion) -> Box | None:
    """Take a box in pixels to fractions of the image: swapped, clipped or dropped if need be."""

    def report(action: str, code: str, fault: str) -> None:
        corners = ", ".join(f"{corner:g}" for corner in box[:4])
        message = f"box {number} ({box.label}: {corners}) {fault}"
        conversion.mend(action, code, message, "mends such boxes")

    width, height = size
    left, right = sorted((box.xmin, box.xmax))
    top, bottom = sorted((box.ymin, box.ymax))
    xmin, xmax = max(left / width, 0.0), min(right / width, 1.0)
    ymin, ymax = max(top / height, 0.0), min(bottom / height, 1.0)
    if not all(map(math.isfinite, box[:4])) or min(xmax - xmin, ymax - ymin) < MIN_SIDE:
        report("dropped", "box-empty", "has no area inside the image")
        return None
    if (left, top) != (box.xmin, box.ymin):
        report("swapped", "box-reversed", "has its corners reversed")
    if max(-left, -top, right - width, bottom - height) > ROUNDING:
        report("clipped", "box-outside", f"passes the edge of {width}x{height}")
    area = None if box.area is None else box.area / (width * height)
    return box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, area=area)


def _is_scaled(extent: Extent, scale: BoxScale | None, fault: str, counts: Counter[str]) -> bool:
    """Whether boxes are for the stated size. Their whole source, they, or its shape decides."""
    if not extent.differs:
        return False
    is_stated = scale.is_stated if scale else extent.is_stated
    if is_stated and extent.is_turned:
        raise SampleError(f"{fault}, and no EXIF tag says which way it was turned", "bad-box")
    if is_stated is None:
        is_stated = same_proportions(extent.stated, extent.actual)
        counts["stated sizes in doubt"] += not is_stated
    return is_stated


def _check_stated_sizes(counts: Counter[str]) -> None:
    if (doubtful := counts["stated sizes in doubt"]) > counts["stated sizes"] / 2:
        raise TfrecError(
            f"{doubtful:,} of {counts['stated sizes']:,} annotations state a size of other "
            "proportions than their image has, and the boxes do not show which they are for; "
            "if the images were cut since, give the originals with --images DIR",
            ways=[
                Way("if the images were resized since", {"box_units": "stated"}),
                Way("if the stated sizes are wrong", {"box_units": "image"}),
            ],
        )


def _tally_box(box: Box, size: Size, box_format: str, tally: Counter[str]) -> None:
    """Count whether a box is far off, as given and if it is read in each other convention."""
    tally["boxes"] += 1
    tally["far off"] += not _fits(box[:4], size)
    for other in _OTHER_CONVENTIONS.get(box_format, ()):
        tally[other] += not _fits(_read_as(other, box, box_format), size)
    tally["under a pixel"] += max(box[:4]) <= 1 < min(size)
    tally["outside"] += min(box.xmin, box.xmax) >= size[0] or min(box.ymin, box.ymax) >= size[1]


def _check_convention(counts: Counter[str], form: BoxFormat) -> None:
    """Stop if so many boxes are wrong that their format is misread: mending would hide that."""
    total, wrong = counts["boxes"], counts["far off"]
    box_format, is_relative, are_units_given = form
    nearly_all, others = max(_FEWEST_TO_JUDGE, 0.9 * total), _OTHER_CONVENTIONS.get(box_format, ())
    better = [one for one in others if wrong >= max(_FEWEST_TO_JUDGE, total / 10, 4 * counts[one])]
    if counts["under a pixel"] >= nearly_all:
        wrong, hint = counts["under a pixel"], "they look like fractions, and not pixels"
        ways = [Way("to read them as fractions of the image", {"box_units": "fractions"})]
    elif better:
        hint = f"they do not fit as {_CONVENTIONS[box_format]}, and do in another convention"
        ways = _ways_to(better)
    elif (wrong > max(10, total / 2) and not are_units_given) or counts["outside"] >= nearly_all:
        units = "fractions from 0 to 1" if is_relative else "pixels of these very images"
        hint = f"check that they are in {units}, with x before y"
        ways = _ways_to(others if box_format == "yolo" else ())  # those may be in pixels
        if is_relative:
            ways.insert(0, Way("to read them as pixels", {"box_units": "image"}))
        if counts["outside"] < nearly_all:
            confirmed = {"box_units": "fractions" if is_relative else "image"}
            ways.append(Way("if they are, to clip them to their images", confirmed))
    else:
        return
    raise TfrecError(
        f"{wrong:,} of {total:,} boxes are wrong, too many to be slips: {hint}", ways=ways
    )


def _ways_to(conventions: Iterable[str]) -> list[Way]:
    return [Way(f"to read them as {_CONVENTIONS[one]}", {"box_format": one}) for one in conventions]


def _read_as(other: str, box: Box, box_format: str) -> Window:
    """The corners that the annotation's four numbers give in a convention that it is not in."""
    x, y, third, fourth = box[:4]
    if box_format != "xyxy":
        third, fourth = third - x, fourth - y
    if box_format == "yolo":
        x, y = x + third / 2, y + fourth / 2
    return (x, y, third, fourth) if other == "xyxy" else (x, y, x + third, y + fourth)


def _fits(corners: Window, size: Size) -> bool:
    (xmin, ymin, xmax, ymax), (width, height) = corners, size
    return (
        -FAR_OFF <= xmin / width <= xmax / width <= 1 + FAR_OFF
        and -FAR_OFF <= ymin / height <= ymax / height <= 1 + FAR_OFF
    )
