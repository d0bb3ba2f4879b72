"""CVAT's own XML, "for images" and "for video", of a task, a job or a project."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import IMAGE, Sample
from tfrec_cli.core.text import natural_key
from tfrec_cli.features.keypoints import ABSENT, OCCLUDED, VISIBLE
from tfrec_cli.features.skeleton import Skeleton
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.images.geometry import Size
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.boxfields import BOX_FIELDS, omit_other_fields, stated_size
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.annotations.drawings import OPTIONS, Drawing, other_images, samples_of
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.annotations.xmlfiles import parse_xml, text_at
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.locate import PATHS_TRIED, Locator, rejection
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE, walk
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind, Unannotated

_SIGN = re.compile(rb"<annotations\s*>\s*(<!--.*?-->\s*)?<(version|meta|image|track)\b", re.DOTALL)
_DEFAULT_SUBSET = "default"
_NOTHING = ("0", "false", "__undefined__")


class CvatSource(SourceKind):
    """An annotations.xml, or the folder or zip that holds it."""

    options = OPTIONS

    def recognise(self, source: Source) -> Match | None:
        return Match.by_first(_xml_files(source, FILES_PEEKED), Certainty.CLEAR)

    def read(self, source: Source) -> Iterator[Found]:
        if not (paths := _xml_files(source) if source.is_dir else [source.path]):
            raise TfrecError(f"{source.path}: no annotations.xml of CVAT's here")
        documents = [_Document(path, source) for path in paths]
        classes = [name for document in documents for name in document.classes]
        return samples_of(_drawings(documents, source), source, classes)


def _drawings(documents: "Sequence[_Document]", source: Source) -> Iterator[Drawing | Found]:
    described, descriptions = set(), Descriptions.among(source, [one.path for one in documents])
    for document in documents:
        for one in document.read():
            if isinstance(one, Drawing):
                described.add(storage.absolute(one.sample.fields[IMAGE].path))
                if documents[1:] and descriptions.is_copy(one.sample, document.path, one[1:4]):
                    continue
            yield one
    if video := next((one for one in documents if one.has_tracks), None):
        splits = {one.split for one in documents}
        for frame in other_images(source, described, "no track is on this frame"):
            if (
                isinstance(frame, Unannotated)
                and len(splits) == 1
                and frame.sample.split == values.DEFAULT_SPLIT
            ):
                frame = frame._replace(sample=frame.sample._replace(split=video.split))
            yield frame


def is_cvat(head: bytes) -> bool:
    return bool(_SIGN.search(head.replace(b"\0", b"")))


def _xml_files(source: Source, most_tried: int | None = None) -> list[str]:
    paths = source.survey.files(".xml", depth=2) if source.is_dir else [source.path]
    named = (path for path in paths[:most_tried] if storage.suffix_of(path) == ".xml")
    return [path for path in named if is_cvat(storage.read(path, HEAD_SIZE))]


class _Frame(NamedTuple):
    name: str
    size: Size | None
    elements: Sequence[Element]


class _Document:
    def __init__(self, path: str, source: Source) -> None:
        self.path, self._source = path, source
        source.used(path)
        try:
            self._root = parse_xml(storage.read(path), path, source.options.text_encoding)
        except SampleError as error:
            raise TfrecError(f"{path}: {error}") from error
        if self._root.tag != "annotations":
            raise TfrecError(f"{path}: its root is <{self._root.tag}>, not CVAT's <annotations>")
        by_parent: dict[str, list[str]] = defaultdict(list)
        for label in self._root.iterfind("meta/*/labels/label"):
            by_parent[text_at(label, "parent")].append(text_at(label, "name"))
        self._subset = text_at(self._root, "meta/*/subset") or _DEFAULT_SUBSET
        self.split = self._split(self._subset)
        self.has_tracks = self._root.find("track") is not None
        self.classes = list(filter(None, by_parent.pop("", ())))
        self._skeletons = {name: Skeleton.of(points) for name, points in by_parent.items()}

    def read(self) -> Iterator[Drawing | Found]:
        source = self._source
        for subset, frames in self._frames().items():
            split, names = self._split(subset), [frame.name for frame in frames[:PATHS_TRIED]]
            given = source.options.images.for_split(split)
            tried = (Locator(source.files, self.path, one, given, names) for one in (subset, split))
            locator = max(tried, key=lambda one: one.hits)
            for name, size, elements in frames:
                origin = f"{self.path}: {name}"
                try:
                    sample = Sample(name, {IMAGE: locator.find(name)}, origin, split)
                    drawn = [self._shape(one) for one in self._stacked(elements)]
                except SampleError as error:
                    yield rejection(error, "", origin)
                    continue
                tags = [self._tag(one) for one in elements if one.tag == "tag"]
                yield Drawing(sample, size, drawn, list(filter(None, tags)), f"{subset}/{name}")

    def _frames(self) -> dict[str, list[_Frame]]:
        """By subset. A track has each of its frames written out, with those between keyframes."""
        root, frames = self._root, defaultdict[str, list[_Frame]](list)
        usual = self._subset
        for image in root.iterfind("image"):
            size = stated_size(image.get("width"), image.get("height"))
            frames[image.get("subset") or usual].append(
                _Frame(image.get("name", ""), size, [*image])
            )
        tracked = defaultdict[tuple[str, str], list[Element]](list)
        for track in root.iterfind("track"):
            self._source.omit("track ids")
            for shape in track:
                shape.attrib |= {key: track.get(key, "") for key in ("label", "group_id")}
                points = [one.get("outside") for one in shape.iterfind("points")]
                if "0" in points or (not points and shape.get("outside") != "1"):
                    place = track.get("subset") or usual, shape.get("frame", "").zfill(6)
                    tracked[place].append(shape)
        video = next(
            chain(*map(root.iterfind, ("meta/original_size", "meta/task/original_size"))), root
        )
        size = stated_size(text_at(video, "width"), text_at(video, "height"))
        modes = {(one.text or "").strip() for one in root.iterfind("meta//mode")}
        names = self._image_names() if tracked and "annotation" in modes else None
        for (subset, number), elements in sorted(tracked.items(), key=lambda item: item[0]):
            if names is None:
                frames[subset].append(_Frame(f"frame_{number}", size, elements))
            elif name := names.get(number):
                frames[subset].append(_Frame(name, None, elements))
            else:
                raise self._unnamed_frames(f"no image is at the place {number:.20}")
        return frames

    def _image_names(self) -> dict[str, str]:
        """In a task of images, a track's frame is a place among them, and not a part of a name."""
        root, source = self._root, self._source
        if len(root.findall("meta/project/tasks/task")) > 1:
            raise self._unnamed_frames("the images of several tasks are numbered together")
        beside = storage.join(storage.parent(self.path), "images")
        top = source.options.images.for_split(self.split) or beside
        top = top if storage.is_dir(top) else storage.parent(self.path)
        found = walk(top, source.excluded)
        names = sorted(posixpath.join(f, n) for f, own in found for n in own if is_image_name(n))
        if not names or whole_number(text_at(root, "meta//size")) not in (None, len(names)):
            raise self._unnamed_frames(
                f"{top} has {len(names):,} images, and not those of the task"
            )
        if names != sorted(names, key=natural_key):
            raise self._unnamed_frames("the task may have sorted their names as text or by number")
        first = whole_number(text_at(root, "meta//start_frame")) or 0
        step = whole_number(text_at(root, "meta//frame_filter").removeprefix("step=")) or 1
        return {f"{first + place * step:06}": name for place, name in enumerate(names)}

    def _unnamed_frames(self, cause: str) -> TfrecError:
        return TfrecError(
            f"{self.path}: its tracks know the images only by their places in the task, but "
            f'{cause}; export it as "CVAT for images", which names them'
        )

    def _tag(self, element: Element) -> str:
        omit_other_fields(self._source, _attributes(element), set())
        return element.get("label", "")

    def _split(self, subset: str) -> str:
        source = self._source
        if source.split or subset.lower() == _DEFAULT_SUBSET:
            return source.split_for(self.path)
        return values.as_split(subset)

    def _stacked(self, elements: Iterable[Element]) -> list[Element]:
        """The shapes. Where they may be painted, now or later, the lowest comes first."""
        drawn, options = [one for one in elements if one.tag != "tag"], self._source.options
        if options.polygons or options.may_paint_masks:
            drawn.sort(key=lambda one: whole_number(one.get("z_order", "")) or 0)
        return drawn

    def _shape(self, element: Element) -> Shape:
        if not (label := element.get("label", "").strip()):
            raise SampleError(f"a <{element.tag}> has no label", "bad-box")
        given, shape = _attributes(element), self._geometry(element, label)
        if not shape.points and element.get("occluded", "") not in ("", *_NOTHING):
            given["occluded"] = element.get("occluded", "")
        omit_other_fields(self._source, given, {*BOX_FIELDS, "is_crowd"} - {"area"})
        given["iscrowd"] = given.get("iscrowd") or given.get("is_crowd", "")
        properties = {key: given[key] for key in BOX_FIELDS if key != "area" and given.get(key)}
        group = None if element.get("group_id", "") in ("", "0") else element.get("group_id")
        return shape._replace(label=label, group=group, properties=properties)

    def _geometry(self, element: Element, label: str) -> Shape:
        def read(*names: str) -> list[float]:
            return shapes.numbers(*map(element.get, names))

        (degrees,) = shapes.numbers(element.get("rotation") or 0)
        match element.tag:
            case "box":
                left, top, right, bottom = read("xtl", "ytl", "xbr", "ybr")
                return shapes.rectangle((left, top, right, bottom), degrees)
            case "ellipse":
                x, y, across, down = read("cx", "cy", "rx", "ry")
                return shapes.ellipse((x, y), (across, down), degrees)
            case "polygon":
                return shapes.polygon(_places(element))
            case "mask":
                left, top, width, height = map(int, read("left", "top", "width", "height"))
                return shapes.patch(left, top, width, height, runs=element.get("rle", ""))
            case "points":
                return Shape(shapes.POINTS, points=_points(element))
            case "skeleton":
                points = [point for one in element.iterfind("points") for point in _points(one)]
                return Shape(shapes.SKELETON, points=points, skeleton=self._skeletons.get(label))
        return Shape(f"{element.tag:.40}s")


def _attributes(element: Element) -> dict[str, str]:
    """Those that are set."""
    given = {one.get("name", ""): one.text or "" for one in element.iterfind("attribute")}
    return {name: text for name, text in given.items() if text.strip().lower() not in _NOTHING}


def _places(element: Element) -> list[shapes.Place]:
    pairs = filter(str.strip, element.get("points", "").split(";"))
    return shapes.places([pair.split(",") for pair in pairs], 1)


def _points(element: Element) -> list[tuple[str, float, float, int]]:
    visibility = OCCLUDED if element.get("occluded") == "1" else VISIBLE
    visibility = ABSENT if element.get("outside") == "1" else visibility
    return [(element.get("label", "").strip(), x, y, visibility) for x, y in _places(element)]
