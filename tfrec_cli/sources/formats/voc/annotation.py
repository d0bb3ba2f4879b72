"""One Pascal VOC XML file."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Box
from tfrec_cli.sources.annotations.boxfields import make_box, stated_size
from tfrec_cli.sources.annotations.shapes import around_turned
from tfrec_cli.sources.annotations.xmlfiles import parse_xml, text_at

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PROPERTIES = ("difficult", "truncated", "pose")


class Annotation(NamedTuple):
    """What one XML file says about its image."""

    filename: str
    size: tuple[int, int] | None
    boxes: tuple[Box, ...]
    unread: list[str]  # the tag of each other element of its objects


class OtherXml(SampleError):
    """Sound XML that is not Pascal VOC's."""


def read_annotation(data: bytes, path: str, encoding: str | None, box_format: str) -> Annotation:
    root = parse_xml(data, path, encoding)
    if root.tag != "annotation":
        advice = "; --from cvat reads that" if root.tag == "annotations" else ""
        raise OtherXml(
            f"its root is <{root.tag}>, not Pascal VOC's <annotation>{advice}", "bad-xml"
        )
    objects = [*root.iterfind("object"), *root.iterfind("objects/object")]
    if len(list(root.iter("bndbox"))) > sum(len(list(one.iter("bndbox"))) for one in objects):
        raise SampleError("it has a <bndbox> outside any <object>", "bad-box")
    return Annotation(
        storage.name_of(text_at(root, "filename").replace("\\", "/")),
        stated_size(text_at(root, "size/width"), text_at(root, "size/height")),
        tuple(box for number, one in enumerate(objects) for box in _boxes(one, number, box_format)),
        [child.tag for one in objects for child in one if _is_unread(child)],
    )


def _is_unread(element: Element) -> bool:
    is_read = element.tag in ("name", "bndbox", *_PROPERTIES)
    return not is_read and "".join(element.itertext()).strip() not in ("", "0")


def _boxes(element: Element, number: int, box_format: str) -> Iterator[Box]:
    """Some tools write one <object> for each class, with all its boxes."""
    names = [(name.text or "").strip() for name in element.iterfind("name")]
    frames = element.findall("bndbox") or [Element("bndbox")]
    if not (names and all(names)):
        raise SampleError(f"object {number} has no <name>", "bad-box")
    if len(set(names)) == 1:
        names = names[:1] * len(frames)
    elif len(names) != len(frames):
        raise SampleError(f"object {number} has {len(names)} different names", "bad-box")
    fields = {key: text_at(element, key) for key in _PROPERTIES}
    degrees = text_at(element, "attributes/attribute[name='rotation']/value")
    for name, frame in zip(names, frames, strict=True):
        for corner in _CORNERS:
            if not text_at(frame, corner):
                raise SampleError(f"object {number} has no <bndbox><{corner}>", "bad-box")
        box = make_box([text_at(frame, corner) for corner in _CORNERS], box_format, name, fields)
        yield around_turned(box, degrees) if degrees else box
