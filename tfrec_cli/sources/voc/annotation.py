"""One Pascal VOC XML file, read without expanding or fetching anything."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Box
from tfrec_cli.sources.boxes import make_box, stated_size
from tfrec_cli.storage.textfiles import decode_text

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
    root = _parse(data, path, encoding)
    if root.tag != "annotation":
        advice = "; export from CVAT as Pascal VOC or COCO" if root.tag == "annotations" else ""
        raise OtherXml(
            f"its root is <{root.tag}>, not Pascal VOC's <annotation>{advice}", "bad-xml"
        )
    objects = [*root.iterfind("object"), *root.iterfind("objects/object")]
    if len(list(root.iter("bndbox"))) > sum(len(list(one.iter("bndbox"))) for one in objects):
        raise SampleError("it has a <bndbox> outside any <object>", "bad-box")
    return Annotation(
        storage.name_of(_text(root, "filename").replace("\\", "/")),
        stated_size(_text(root, "size/width"), _text(root, "size/height")),
        tuple(box for number, one in enumerate(objects) for box in _boxes(one, number, box_format)),
        [child.tag for one in objects for child in one if _is_unread(child)],
    )


class _NoEntities(TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        cause = "it has a DOCTYPE, whose entities are never expanded or fetched; remove it"
        raise SampleError(cause, "bad-xml")


def _parse(data: bytes, path: str, encoding: str | None) -> Element:
    content = decode_text(data, path, encoding) if encoding else data
    parser = XMLParser(target=_NoEntities())
    try:
        parser.feed(content.lstrip())
        root: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        advice = "" if data.isascii() else "; if it is not UTF-8, see --text-encoding"
        raise SampleError(f"not valid XML: {error}{advice}", "bad-xml") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # without its namespace
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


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
    fields = {key: _text(element, key) for key in _PROPERTIES}
    for name, frame in zip(names, frames, strict=True):
        for corner in _CORNERS:
            if not _text(frame, corner):
                raise SampleError(f"object {number} has no <bndbox><{corner}>", "bad-box")
        yield make_box([_text(frame, corner) for corner in _CORNERS], box_format, name, fields)
