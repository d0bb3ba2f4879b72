"""One Pascal VOC XML file."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.sources.annotations.boxfields import SourceObject, box_around, make_box, stated_size
from tfrec_cli.sources.annotations.shapes import numbers, turned_object
from tfrec_cli.sources.annotations.xmlfiles import parse_xml, text_at
from tfrec_cli.sources.options import SourceSettings

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TURNED = ("cx", "cy", "w", "h", "angle")  # roLabelImg's: radians, clockwise about the centre
_FULL_TURN = 6.3
_FRAMES = ("bndbox", "robndbox")
OUTLINE_TAGS = ("robndbox", "polygon")
_PROPERTIES = ("difficult", "truncated", "pose")


class Annotation(NamedTuple):
    """What one XML file says about its image."""

    filename: str
    size: tuple[int, int] | None
    objects: list[SourceObject]
    unread: list[str]  # the tag of each other element of its objects


class OtherXml(SampleError):
    """Sound XML that is not Pascal VOC's."""


def read_annotation(data: bytes, path: str, options: SourceSettings) -> Annotation:
    root = parse_xml(data, path, options.text_encoding)
    if root.tag != "annotation":
        advice = "; --from cvat reads that" if root.tag == "annotations" else ""
        raise OtherXml(
            f"its root is <{root.tag}>, not Pascal VOC's <annotation>{advice}", "bad-xml"
        )
    objects = [*root.iterfind("object"), *root.iterfind("objects/object")]
    for tag in _FRAMES:
        if len(list(root.iter(tag))) > sum(len(list(one.iter(tag))) for one in objects):
            raise SampleError(f"it has a <{tag}> outside any <object>", "bad-box")
    return Annotation(
        storage.name_of(text_at(root, "filename").replace("\\", "/")),
        stated_size(text_at(root, "size/width"), text_at(root, "size/height")),
        [own for number, one in enumerate(objects) for own in _objects(one, number, options)],
        [child.tag for one in objects for child in one if _is_unread(child)],
    )


def _is_unread(element: Element) -> bool:
    is_read = element.tag in ("name", "bndbox", *_PROPERTIES)
    return not is_read and "".join(element.itertext()).strip() not in ("", "0", *_FRAMES)


def _objects(element: Element, number: int, options: SourceSettings) -> Iterator[SourceObject]:
    """Some tools write one <object> for each class, with all its boxes."""
    names = [(name.text or "").strip() for name in element.iterfind("name")]
    frames = element.findall("bndbox") or element.findall("robndbox") or [Element("bndbox")]
    if not (names and all(names)):
        raise SampleError(f"object {number} has no <name>", "bad-box")
    if len(set(names)) == 1:
        names = names[:1] * len(frames)
    elif len(names) != len(frames):
        raise SampleError(f"object {number} has {len(names)} different names", "bad-box")
    fields = {key: text_at(element, key) for key in _PROPERTIES}
    (degrees,) = numbers(text_at(element, "attributes/attribute[name='rotation']/value") or 0)
    if element.find("polygon") is not None and not any(map(len, frames)):
        rings = _outline_beside(element, number)
        if len(points := list(chain(*rings))) >= 6:
            yield SourceObject(make_box(box_around(points), "xyxy", names[0], fields), rings)
            return
    for name, frame in zip(names, frames, strict=True):
        if frame.tag == "robndbox":
            yield _turned(frame, number, name, fields)
            continue
        box = make_box(_texts(frame, _CORNERS, number), options.box_format or "xyxy", name, fields)
        if degrees:
            yield turned_object(box, degrees)
        elif options.outline_fields and len(frames) == 1:
            yield SourceObject(box, _outline_beside(element, number) or None)
        else:
            yield SourceObject(box)


def _texts(frame: Element, tags: Sequence[str], number: int) -> list[str]:
    texts = [text_at(frame, tag) for tag in tags]
    if "" in texts:
        cause = f"object {number} has no <{frame.tag}><{tags[texts.index('')]}>"
        raise SampleError(cause, "bad-box")
    return texts


def _turned(frame: Element, number: int, name: str, fields: Mapping[str, str]) -> SourceObject:
    x, y, width, height, angle = numbers(*_texts(frame, _TURNED, number))
    if abs(angle) > _FULL_TURN:
        cause = f"object {number} has the <angle> {angle:g}, where radians are expected"
        raise SampleError(cause, "bad-box")
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return turned_object(make_box(corners, "xyxy", name, fields), math.degrees(angle))


def _outline_beside(element: Element, number: int) -> list[Any]:
    """A <robndbox> or a <polygon> that an object has beside its one <bndbox>, or in its place.

    A polygon's numbers are x and y in turn, be they Roboflow's <x1><y1> or LabelMe's <pt><x><y>.
    """
    if (frame := element.find("robndbox")) is not None:
        return list(_turned(frame, number, "", {}).outline)
    return [
        numbers(*(one.text for one in polygon.iter() if re.fullmatch(r"[xy]\d*", one.tag)))
        for polygon in element.iterfind("polygon")
    ]
