"""The samples of one COCO file."""

import contextlib
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import BOXES, IMAGE, SOURCE_ID, STATED_SIZE, Blob, Field, Sample
from tfrec_cli.core.text import as_text, plural, some_of
from tfrec_cli.images.geometry import Size
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.boxfields import (
    BOX_FIELDS,
    SourceObject,
    coco_pose,
    corners_around,
    make_box,
    object_fields,
    omit_other_fields,
    stated_size,
)
from tfrec_cli.sources.annotations.convention import convention_by_area
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.locate import PATHS_TRIED, Locator, rejection
from tfrec_cli.sources.formats.coco.labelstudio import as_seen, is_from_label_studio
from tfrec_cli.sources.formats.coco.parser import (
    CocoParser,
    Entry,
    box_in,
    checked_entries,
    count_outlines,
    id_text,
    malformed,
    outline_in,
)
from tfrec_cli.sources.kind import ClassName, Found, Source, Unannotated
from tfrec_cli.sources.spool import TemporaryValues

_POSE_KEYS = ("keypoints", "num_keypoints")
_OWN_KEYS = frozenset(("id", "image_id", "category_id", "bbox", *_POSE_KEYS, *BOX_FIELDS))
_PROVENANCE = ("coco_url", "flickr_url", "url", "license", "date_captured")  # no annotations
_IMAGE_KEYS = frozenset(("id", "file_name", "width", "height", *_PROVENANCE))


class CocoDocument:
    """One annotation file, parsed."""

    def __init__(self, path: str, source: Source, outlines: TemporaryValues) -> None:
        self._path, self._source, self._outlines = path, source, outlines
        self._outline_fields = source.options.outline_fields
        self._split = source.split_for(path)
        source.used(path)
        document = self._parse(source.options.box_format or "xywh")
        entries = chain.from_iterable(self._by_image.values())
        if not source.options.box_format and convention_by_area(map(_stated, entries)) == "xyxy":
            source.note(f"{path}: its boxes are read as corners, which alone give their areas")
            document = self._parse("xyxy")
        self._is_label_studios = is_from_label_studio(document.get("info"))
        self._images = checked_entries(path, "images", document["images"])
        placed = (
            isinstance(entry, bytes) or "bbox" in entry or entry.get("keypoints")
            for entry in chain.from_iterable(self._by_image.values())
        )
        if self._by_image and not any(placed):
            name = re.sub("^[a-z]+_", "instances_", storage.name_of(path))
            twin = storage.join(storage.parent(path), name)
            is_there = twin != path and storage.is_file(twin)
            raise TfrecError(
                f"{path}: its annotations have no boxes; give the instances file",
                ways=[Way("to read that", {"source": [twin]})] if is_there else [],
            )
        self._categories = checked_entries(path, "categories", document.get("categories"))
        self._by_id = {id_text(entry["id"]): entry for entry in self._categories}
        self._class_ids: dict[str, int] = {}

    def _parse(self, box_format: str) -> Entry:
        parser = CocoParser(self._path, self._source.options, box_format, self._outlines)
        document = parser.parse()
        self.box_format, self._by_image = box_format, parser.by_image
        return document

    def read(self, descriptions: Descriptions | None, others: list[str]) -> Iterator[Found]:
        """Call `class_names` first. `others` are the source's other files."""
        locator = self._locator(others)
        rivals, copies = self._with_one_file(locator)
        by_image, seen = self._by_image, set()
        known = {number for text, number in self._class_ids.items() if text == str(number)}
        for image in self._images:
            name, image_id = self._file_name(image), id_text(image["id"])
            origin = f"{self._path}: image {image_id}"
            if image_id in seen:
                raise TfrecError(
                    f"{origin}: two images have this id, so their objects would be mixed"
                )
            seen.add(image_id)
            entries = by_image.pop(image_id, [])
            if image_id in copies:
                cause = "an earlier image has the same file and the same objects"
                yield Problem("left out", "ambiguous-file", copies[image_id], cause, origin)
                continue
            try:
                file = locator.find(name)
                if image_id in rivals:
                    cause = f"the images {some_of(rivals[image_id], 3)} have this one file"
                    raise SampleError(f"{cause}, and different objects", "ambiguous-file")
                size = stated_size(image.get("width"), image.get("height"))
                objects, size = self._object_fields(entries, known, size, file)
            except SampleError as error:
                yield rejection(error, name, origin)
                continue
            omit_other_fields(self._source, image, _IMAGE_KEYS)
            fields = (
                {IMAGE: file, SOURCE_ID: image_id} | ({STATED_SIZE: size} if size else {}) | objects
            )
            sample = Sample(name, fields, origin, self._split)
            if descriptions and descriptions.is_copy(sample, self._path, objects):
                continue
            yield sample if objects else Unannotated(sample, "it has no objects", default="keep")
        for image_id, entries in by_image.items():
            cause = f'it has {plural(len(entries), "annotation")}, but is not in "images"'
            yield rejection(SampleError(cause, "bad-row"), "", f"{self._path}: image {image_id}")

    def _with_one_file(self, locator: Locator) -> tuple[dict[str, list[str]], dict[str, str]]:
        """Of images that share a file, by id: the rivals of each, and the file of each copy."""
        names = [self._file_name(one).replace("\\", "/").rpartition("/")[2] for one in self._images]
        counts, by_file = Counter(names), dict[str, list[str]]()
        for image, name in zip(self._images, names, strict=True):
            if counts[name] > 1:
                with contextlib.suppress(SampleError):
                    file = locator.find(self._file_name(image))
                    by_file.setdefault(file.path, []).append(id_text(image["id"]))
        rivals, copies = dict[str, list[str]](), dict[str, str]()
        for path, ids in by_file.items():
            first, *more = (list(map(self._content, self._by_image.get(one, ()))) for one in ids)
            if all(one == first for one in more):
                copies |= dict.fromkeys(ids[1:], path)
            else:
                rivals |= dict.fromkeys(ids, ids)
        return rivals, copies

    def class_names(self) -> Iterator[ClassName]:
        for entry in self._categories:
            number, name = whole_number(id_text(entry["id"])), str(entry["name"]).strip()
            if number is None:
                raise TfrecError(f'{self._path}: the id of "{name}" is not a whole number')
            if number != 0 or not self._is_project_name(entry):
                self._class_ids[id_text(entry["id"])] = number
                yield ClassName(number, name, self._path)

    def _is_project_name(self, category: Entry) -> bool:
        """Roboflow lists the project itself as category 0: the parent of all others, never used."""
        return (
            category.get("supercategory") == "none"
            and any(other.get("supercategory") == category["name"] for other in self._categories)
            and "0" not in map(_category_of, chain.from_iterable(self._by_image.values()))
        )

    def _locator(self, others: list[str]) -> Locator:
        names = list(map(self._file_name, self._images[:PATHS_TRIED]))
        given = self._source.options.images.for_split(self._split)
        # CVAT keeps the images of instances_default.json in images/default.
        subset = re.sub("^(instances|person_keypoints)_", "", storage.stem_of(self._path))
        own_split = dataclasses.replace(self._source, split=None).split_for(self._path)
        for folder_name in dict.fromkeys((own_split, subset, self._split)):
            locator = Locator(self._source.files, self._path, folder_name, given, names)
            if locator.hits or not names:
                return locator
        if others:
            raise TfrecError(
                f"{self._path}: its images were not found, such as {names[0]}; if they lie "
                f"elsewhere, --images {self._split}=DIR says where",
                ways=[
                    Way("to go on without it", {"source": others}),
                    Way(
                        "to skip each image that is missing",
                        {"source": [self._path, *others], "on_error": "skip"},
                    ),
                ],
            )
        return locator

    def _file_name(self, image: Entry) -> str:
        # LVIS has only the address, which ends in the folder and the name.
        address = str(image.get("coco_url") or "")
        name = image.get("file_name") or "/".join(address.split("/")[-2:])
        if not name:
            raise malformed(self._path, f'the image {image["id"]} has no "file_name"')
        return str(name)

    def _object_fields(
        self, entries: list[Any], known: set[int], size: Size | None, file: Blob
    ) -> tuple[dict[Field, Any], Size | None]:
        """The objects, and the size of the picture that they were drawn on."""
        if not self._is_label_studios and set(map(type, entries)) == {bytes}:
            boxes = tuple(map(box_in, entries))
            if known.issuperset([box.label for box in boxes]):
                self._source.omit_outlines("segmentations", count_outlines(entries))
                fields = self._outline_fields
                outlines = tuple(map(self._outline, map(outline_in, entries))) if fields else ()
                return {BOXES: boxes, **dict.fromkeys(fields, outlines)}, size
        objects: Sequence[SourceObject] = list(filter(None, map(self._object, entries)))
        if self._is_label_studios and objects and size:
            objects, size = as_seen(objects, size, file)
        return object_fields(self._source, objects), size

    def _outline(self, ticket: bytes | None) -> str | None:
        """Its JSON. One that is only counted has a bracket for that."""
        if not ticket:
            return None
        return as_text(self._outlines.get(ticket) if self._outline_fields else ticket)

    def _content(self, entry: Entry | bytes) -> object:
        """What an annotation says, without its ids."""
        if isinstance(entry, bytes):
            return box_in(entry), self._outline(outline_in(entry))
        outline = self._outline(entry.get("segmentation"))
        return entry | {"id": None, "image_id": None, "segmentation": outline}

    def _object(self, entry: Entry | bytes) -> SourceObject | None:
        if (category := _category_of(entry)) not in self._class_ids:
            cause = f'an object has the category_id {category}, which "categories" lacks'
            raise SampleError(cause, "bad-box")
        if isinstance(entry, bytes):
            self._source.omit_outlines("segmentations", bool(ticket := outline_in(entry)))
            return SourceObject(box_in(entry), self._outline(ticket))
        label = self._class_ids[category]
        omit_other_fields(self._source, entry, _OWN_KEYS)
        numbers, box_format, pose = entry.get("bbox") or [], self.box_format, None
        if points := entry.get("keypoints"):
            own = self._by_id[category]
            pose = coco_pose(points, own.get("keypoints"), own.get("flip_idx"))
        if pose and numbers in ([], [0, 0, 0, 0]):
            numbers, box_format = corners_around(pose), "xyxy"
            self._source.note_once("an object without a bbox gets the box around its keypoints")
            if not numbers:
                self._source.omit("unplaced objects")
                return None
        box = make_box(numbers, box_format, label, entry)
        outline, more = self._outline(entry.get("segmentation")), entry.get("attributes")
        is_cvats = isinstance(more, dict) and "occluded" in more and not outline
        if is_cvats and (degrees := shapes.numbers(entry["attributes"].get("rotation") or 0)[0]):
            self._source.omit_outlines("box rotations")
            return shapes.turned_object(box, degrees)._replace(pose=pose)
        return SourceObject(box, outline, pose)


def _stated(entry: Entry | bytes) -> tuple[Any, Any]:
    """The bbox and the area of an annotation that was parsed as x, y, width, height."""
    if not isinstance(entry, bytes):
        return entry.get("bbox"), entry.get("area")
    box = box_in(entry)
    return (box.xmin, box.ymin, box.xmax - box.xmin, box.ymax - box.ymin), box.area


def _category_of(entry: Entry | bytes) -> str:
    return id_text(box_in(entry).label if isinstance(entry, bytes) else entry.get("category_id"))
