"""Users' XML, read without expanding or fetching anything."""

from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from tfrec_cli.core.errors import SampleError
from tfrec_cli.storage.textfiles import decode_text


class _NoEntities(TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        cause = "it has a DOCTYPE, whose entities are never expanded or fetched; remove it"
        raise SampleError(cause, "bad-xml")


def parse_xml(data: bytes, path: str, encoding: str | None) -> Element:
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


def text_at(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
