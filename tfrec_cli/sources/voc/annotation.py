"""One Pascal VOC XML file, read without expanding or fetching anything."""

from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Box
from tfrec_cli.sources.boxes import make_box, stated_size
from tfrec_cli.storage.textfiles import decode_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Annotation(NamedTuple):
    """What one XML file says about its image."""

    filename: str
    size: tuple[int, int] | None
    boxes: tuple[Box, ...]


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
    return Annotation(
        storage.name_of(_text(root, "filename").replace("\\", "/")),
        stated_size(_text(root, "size/width"), _text(root, "size/height")),
        tuple(_box(element, number, box_format) for number, element in enumerate(objects)),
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


def _box(element: Element, number: int, box_format: str) -> Box:
    for tag in ("name", *(f"bndbox/{corner}" for corner in _CORNERS)):
        if not _text(element, tag):
            raise SampleError(f"object {number} has no <{tag.replace('/', '><')}>", "bad-box")
    numbers = [_text(element, f"bndbox/{corner}") for corner in _CORNERS]
    fields = {key: _text(element, key) for key in ("difficult", "truncated", "pose")}
    return make_box(numbers, box_format, _text(element, "name"), fields)
