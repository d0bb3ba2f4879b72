"""Parsing a COCO file. Its annotations are most of it, and are parsed a few megabytes at a time."""

import contextlib
import json
import math
import re
import struct
from collections import defaultdict
from typing import Annotated, Any, BinaryIO, Literal

import msgspec

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Box
from tfrec_cli.core.text import as_bytes
from tfrec_cli.sources.kind import FROM_PYTHON
from tfrec_cli.sources.options import SourceSettings
from tfrec_cli.sources.spool import TemporaryValues
from tfrec_cli.storage.textfiles import decode_text, parse_json, read_text

Entry = dict[str, Any]

_PIECE = 4 << 20
_START = re.compile(rb'"annotations"\s{0,99}:\s{0,99}\[')
_BETWEEN_ENTRIES = re.compile(rb"}\s*,(?=\s*{)")
_POLYGONS = re.compile(r'"segmentation": ?(\[(?:\[[-+.,eE 0-9]++\](?:, ?)?)++\])')
_REQUIRED_KEYS = {"images": ("id",), "annotations": ("image_id",), "categories": ("id", "name")}
_LONGEST_BLANK = 32  # such as `[ ]` with its indentation
_PACKED = struct.Struct("4dqBd")  # a Box up to its area. Its outline follows
_BOX_DEFAULTS = Box(0, 0, 0, 0, "")[7:]


class _PlainEntry(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An annotation as COCO's own files have it. Its outline stays text."""

    image_id: int
    category_id: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
    bbox: tuple[float, float, float, float]
    area: float = math.nan  # which JSON cannot spell
    iscrowd: Literal[0, 1] = 0
    id: int | str | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


_decode_plain = msgspec.json.Decoder(list[_PlainEntry]).decode


def box_in(packed: bytes) -> Box:
    """Unpack a plain annotation. Its label is its category's id."""
    box = _PACKED.unpack_from(packed)
    # A missing area is packed as NaN, which is not equal to itself.
    return tuple.__new__(Box, (box if box[6] == box[6] else (*box[:6], None)) + _BOX_DEFAULTS)


def outline_in(packed: bytes) -> bytes:
    """Its ticket, if outlines are kept."""
    return packed[_PACKED.size :]


def count_outlines(packed: list[bytes]) -> int:
    return len(packed) - list(map(len, packed)).count(_PACKED.size)


class CocoParser:
    """Gives the document, and apart from it the annotations by the id of their image."""

    def __init__(
        self, path: str, options: SourceSettings, box_format: str, outlines: TemporaryValues
    ) -> None:
        """If they are kept, the JSON of each outline goes to `outlines`, and leaves a ticket."""
        self._path, self._box_format, self._outlines = path, box_format, outlines
        self._encoding, self._keeps_outlines = options.text_encoding, bool(options.outline_fields)
        self.by_image: dict[str, list[Entry | bytes]] = defaultdict(list)
        self._count = 0

    def parse(self) -> Entry:
        if self._encoding:
            document = self._parsed(storage.read(self._path))
        else:
            with storage.reader_for(self._path).open(self._path) as file:
                document = self._in_pieces(file)
        if document is None:  # this also gives the line and the column of a fault
            self.by_image, self._count = defaultdict(list), 0
            document = parse_json(
                read_text(self._path, self._encoding), self._path, 1, self._shrink
            )
        if not isinstance(document, dict) or "images" not in document:
            raise malformed(self._path, 'it has no "images"')
        self._add(document.pop("annotations", None))
        return document

    def _in_pieces(self, file: BinaryIO) -> Any:
        """A cut is between two annotations if what lies before it parses as a list."""
        data, searched = bytearray(), 0
        while not (start := _START.search(data, searched)):
            searched = max(len(data) - 256, 0)
            if not (more := file.read(_PIECE)):
                return self._parsed(data)
            data += more
        if not isinstance(head := self._parsed(data[: start.end()] + b"]}"), dict):
            return None
        if head.pop("annotations", None) != []:  # it was the end of another key
            return None
        del data[: start.end()]
        while more := file.read(_PIECE):
            cuts = list(_BETWEEN_ENTRIES.finditer(data, max(len(data) - _PIECE // 16, 0)))
            is_stuck = bool(cuts) and not self._add_piece(
                b"".join((b"[", data[: cuts[-1].start() + 1], b"]"))
            )
            if is_stuck:
                more += file.read()
            elif cuts:
                del data[: cuts[-1].end()]
            data += more
        # The last annotations get a key that no file has, so that a second "annotations" shows.
        tail = self._parsed(b'{"\\u0000":[' + data)
        if not tail or "annotations" in tail:
            return None
        return head | {"annotations": tail.pop("\0")} | tail

    def _add_piece(self, piece: bytes) -> bool:
        try:
            plain = _decode_plain(piece)
            outlines = [self._outline(entry.segmentation) for entry in plain]
        except (msgspec.DecodeError, ValueError, RecursionError):
            self._add(entries := self._parsed(piece))
            return entries is not None
        by_image, has_sides, pack = self.by_image, self._box_format == "xywh", _PACKED.pack
        for entry, outline in zip(plain, outlines, strict=True):
            x, y, right, bottom = entry.bbox
            if has_sides:
                right, bottom = x + right, y + bottom
            head = pack(x, y, right, bottom, entry.category_id, entry.iscrowd, entry.area)
            by_image[str(entry.image_id)].append(head + outline)
        self._count += len(plain)
        return True

    def _outline(self, text: msgspec.Raw) -> bytes:
        """Nothing if there is none, and one byte if it is only to be counted."""
        if len(text) > _LONGEST_BLANK and not self._keeps_outlines:
            return b"["
        data = bytes(text)
        if len(data) <= _LONGEST_BLANK and not json.loads(data):
            return b""
        if not (data.startswith((b"[", b"{")) and data.isascii()):
            raise ValueError("an unusual outline")
        return self._outlines.put(data) if self._keeps_outlines else b"["

    def _parsed(self, data: bytes | bytearray) -> Any:
        """Polygons are slow to parse. In quotes, each passes through the parser as one string."""
        with contextlib.suppress(TfrecError):
            text = decode_text(bytes(data), self._path, self._encoding)
            text = _POLYGONS.sub(r'"segmentation":"\1"', text)
            return parse_json(text, self._path, hook=self._shrink)
        return None

    def _shrink(self, entry: Entry) -> Entry:
        if shape := entry.pop("segmentation", None):
            entry["segmentation"] = self._kept(shape)
            if not entry.get("bbox") and isinstance(shape, str | list):
                entry["bbox"] = _box_around(shape, self._box_format)
        return entry

    def _kept(self, shape: Any) -> bytes:
        if not self._keeps_outlines:
            return b"["  # only to be counted
        return self._outlines.put(as_bytes(shape if isinstance(shape, str) else json.dumps(shape)))

    def _add(self, entries: Any) -> None:
        for entry in checked_entries(self._path, "annotations", entries, self._count):
            self.by_image[id_text(entry["image_id"])].append(entry)
            self._count += 1


def checked_entries(path: str, section: str, entries: Any, first: int = 0) -> list[Entry]:
    if not isinstance(entries := entries or [], list):
        raise malformed(path, f'"{section}" is not a list')
    for number, entry in enumerate(entries, first):
        for key in _REQUIRED_KEYS[section]:
            if not isinstance(entry, dict) or entry.get(key) in (None, ""):
                raise malformed(path, f'{section}[{number}] has no "{key}"')
    return entries


def malformed(path: str, cause: str) -> TfrecError:
    return TfrecError(f"{path}: not COCO's layout: {cause}; {FROM_PYTHON}")


def id_text(value: Any) -> str:
    """Scripts write one id as 7, "7" and 7.0, even within a file."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box_around(shape: str | list[Any], box_format: str) -> list[float] | None:
    try:
        polygons = json.loads(shape) if isinstance(shape, str) else shape
        across = [x for polygon in polygons for x in polygon[0::2]]
        down = [y for polygon in polygons for y in polygon[1::2]]
        left, top, right, bottom = min(across), min(down), max(across), max(down)
        if box_format == "xywh":
            return [left, top, right - left, bottom - top]
        return [left, top, right, bottom]
    except (TypeError, ValueError, KeyError):
        return None
