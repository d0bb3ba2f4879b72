"""LabelMe, and AnyLabeling, which shares its format: a JSON file for each image."""

import base64
import contextlib
import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import IMAGE, Blob, Member, Sample
from tfrec_cli.features.keypoints import OCCLUDED, VISIBLE
from tfrec_cli.features.label import IGNORED_CLASS, IGNORED_NAME
from tfrec_cli.images.formats import is_image_name, sniff, suffix_for
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.boxfields import BOX_FIELDS, omit_other_fields, stated_size
from tfrec_cli.sources.annotations.drawings import (
    OPTIONS,
    Drawing,
    json_files,
    other_images,
    samples_of,
)
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.files.locate import MissingFile, StemIndex, rejection
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE, IMAGE_FOLDER, as_ascii
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind
from tfrec_cli.storage.archives import scratch_file
from tfrec_cli.storage.textfiles import parse_json

_SIGN = re.compile(rb'"imageData"\s*:|"shapes"\s*:\s*\[.*"(imagePath|shape_type)"', re.DOTALL)
_FILLS = {IGNORED_NAME: IGNORED_CLASS, "_background_": 0}
_SHAPE_KEYS = frozenset(
    (
        *("label", "points", "group_id", "shape_type", "flags", "mask", "direction", *BOX_FIELDS),
        *("line_color", "fill_color", "locked"),
    )
)


class LabelMeSource(SourceKind):
    """A folder with LabelMe's JSON files, or one of them."""

    options = OPTIONS

    def recognise(self, source: Source) -> Match | None:
        first = next(filter(_is_labelme, json_files(source)[:FILES_PEEKED]), None)
        return Match(storage.name_of(first), Certainty.CLEAR) if first else None

    def read(self, source: Source) -> Iterator[Found]:
        return samples_of(_Reader(source).read(), source)


def _is_labelme(path: str) -> bool:
    head = as_ascii(storage.read(path, HEAD_SIZE))
    return head.startswith(b"{") and bool(_SIGN.search(head))


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._files = source, source.files
        self._described: dict[str, str] = {}  # the file that is about each image
        self._indexes: dict[str, StemIndex] = {}
        self._held = contextlib.ExitStack()

    def read(self) -> Iterator[Drawing | Found]:
        source, paths = self._source, json_files(self._source)
        if not paths:
            raise TfrecError(f"{source.path}: no JSON file of LabelMe's here")
        contents = storage.reader_for(source.path).overlap(storage.read, paths)
        with self._held:
            for path, data in zip(paths, contents, strict=True):
                try:
                    if drawing := self._drawing(path, data):
                        source.used(path)
                        yield drawing
                except SampleError as error:
                    source.used(path)
                    yield rejection(error, "", path)
        yield from other_images(source, self._described, "no JSON file describes it")

    def _drawing(self, path: str, data: bytes) -> Drawing | None:
        source = self._source
        text = source.text(path, data)
        try:
            document = parse_json(text, storage.name_of(path))
        except TfrecError as error:
            raise SampleError(str(error), "bad-json") from error
        if not isinstance(document, dict) or "shapes" not in document:
            return None
        inside = source.survey.relative(path) if source.is_dir else storage.name_of(path)
        split = source.split_within(inside.rpartition("/")[0]) if source.is_dir else source.split
        image = self._image(path, document, split or "")
        if (first := self._described.setdefault(storage.absolute(image.path), path)) != path:
            raise SampleError(f"{first} describes its image {image.path} too", "ambiguous-file")
        is_inside = source.is_dir and source.survey.holds(image.path) and ".." not in image.path
        name = source.survey.relative(image.path) if is_inside else storage.name_of(image.path)
        sample = Sample(self._files.readable(name), {IMAGE: image}, path)
        entries = document["shapes"] or []
        if not (isinstance(entries, list) and all(isinstance(one, dict) for one in entries)):
            raise SampleError('its "shapes" is not a list of objects', "bad-json")
        return Drawing(
            sample._replace(split=split or sample.split),
            stated_size(document.get("imageWidth"), document.get("imageHeight")),
            [_shape(entry, source) for entry in entries],
            list(_true_flags(document)),
        )

    def _image(self, path: str, document: dict[str, Any], split: str) -> Blob:
        """A file's own name is renamed with its image, and the imagePath inside goes stale."""
        stated = str(document.get("imagePath") or "").replace("\\", "/")
        stems = storage.stem_of(path), storage.stem_of(stated)
        if given := self._source.options.images.for_split(split):
            file = self._under(given, stems, stated, path)
        else:
            folder, spellings = storage.parent(path), [stated, storage.name_of(stated)]
            if stems[0] != stems[1]:
                spellings.insert(0, stems[0])
            elif not document.get("imageData"):  # else a.png may be the mask of a lost a.jpg
                spellings.append(stems[0])
            tried = (
                storage.join(folder, one) for one in spellings if one and not storage.is_url(one)
            )
            file = next(filter(None, (self._files.find(one, is_image_name) for one in tried)), None)
        if not file and document.get("imageData"):
            return self._embedded(path, document["imageData"])
        if not (file or given) and self._source.is_dir:
            file = self._under(self._source.path, stems, stated, path)
            others = (
                set(storage.parent(file.path).split("/")) - set(path.split("/")) if file else ()
            )
            file = file if all(map(IMAGE_FOLDER.fullmatch, others)) else None
        if not file:
            raise MissingFile(stated or stems[0])
        return file

    def _under(self, folder: str, stems: tuple[str, str], stated: str, path: str) -> Blob | None:
        if folder not in self._indexes:
            self._indexes[folder] = StemIndex(folder, is_image_name, self._source.excluded)
        index = self._indexes[folder]
        found = index.nearest(stems[0], path) or index.nearest(stems[1], path)
        exact = [one for one in found if storage.name_of(one) == storage.name_of(stated)]
        return self._files.only(exact or found)

    def _embedded(self, path: str, text: Any) -> Blob:
        try:
            data = base64.b64decode(text)
        except (TypeError, ValueError) as error:
            raise SampleError(f"its imageData is not base64: {error}") from error
        (spool, stream), file = self._spool, self._files.stat(path)
        place = Member(spool, stream.tell(), len(data))
        stream.write(data)
        self._source.note_once("where an image's file is missing, its copy in imageData is used")
        name = path.rpartition(".")[0] + suffix_for(sniff(data) or "bin")
        return Blob(name, len(data), file.version if file else 0, member=place)

    @cached_property
    def _spool(self) -> tuple[str, IO[bytes]]:
        path = scratch_file(self._source.records.scratch(()), self._source.path, self._source.split)
        return path, self._held.enter_context(storage.store_for(path).create_scratch(path))


def _true_flags(entry: dict[str, Any]) -> dict[str, Any]:
    flags = entry.get("flags")
    return {name: on for name, on in flags.items() if on} if isinstance(flags, dict) else {}


def _shape(entry: dict[str, Any], source: Source) -> Shape:
    label = "" if entry.get("label") is None else str(entry["label"]).strip()
    if label in _FILLS:
        if not source.options.may_paint_masks:
            return Shape(f"{label} regions")
        return _geometry(entry, label, VISIBLE)._replace(label=label, fill=_FILLS[label])
    properties = _true_flags(entry) | {key: one for key, one in entry.items() if key in _SHAPE_KEYS}
    is_hidden = bool(properties.get("difficult") or properties.get("occluded"))
    shape = _geometry(entry, label, OCCLUDED if is_hidden else VISIBLE)
    if not (label or shape.kind.endswith(("lines", "strips"))):
        raise SampleError("a shape has no label", "bad-box")
    read = _SHAPE_KEYS | {"occluded"} if shape.points else _SHAPE_KEYS
    omit_other_fields(source, properties | entry, read)
    group = None if entry.get("group_id") in (None, "") else str(entry["group_id"])
    own = {key: properties[key] for key in BOX_FIELDS if key in properties}
    return shape._replace(label=label, group=group, properties=own)


def _geometry(entry: dict[str, Any], label: str, visibility: int) -> Shape:
    points = entry.get("points")
    match kind := entry.get("shape_type") or "polygon":
        case "polygon":
            return shapes.polygon_or_line(shapes.places(points, 1))
        case "rectangle" | "rotation" | "oriented_rectangle" | "quadrilateral":
            corners = shapes.places(points, 2)
            if len(corners) > 2:
                return shapes.quadrilateral(corners)
            return shapes.rectangle(shapes.polygon(corners).corners or (0, 0, 0, 0))  # in any order
        case "circle":
            centre, rim, *_ = shapes.places(points, 2)
            radius = math.dist(centre, rim)
            return shapes.ellipse(centre, (radius, radius), kind="circles")
        case "mask":
            (left, top), (right, bottom), *_ = (map(int, one) for one in shapes.places(points, 2))
            return shapes.patch(
                left, top, right - left + 1, bottom - top + 1, png=entry.get("mask")
            )
        case "point" | "points":
            named = [(label, x, y, visibility) for x, y in shapes.places(points, 1)]
            return Shape(shapes.POINTS, points=named)
    return Shape(f"{kind!s:.40}s")
