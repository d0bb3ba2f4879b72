"""The samples of one COCO file."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import BOXES, IMAGE, SOURCE_ID, STATED_SIZE, Field, Sample
from tfrec_cli.core.text import plural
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
from tfrec_cli.sources.annotations.shapes import around_turned
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.locate import PATHS_TRIED, Locator, rejection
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

_POSE_KEYS = ("keypoints", "num_keypoints")
_OWN_KEYS = frozenset(("id", "image_id", "category_id", "bbox", *_POSE_KEYS, *BOX_FIELDS))
_PROVENANCE = ("coco_url", "flickr_url", "url", "license", "date_captured")  # no annotations
_IMAGE_KEYS = frozenset(("id", "file_name", "width", "height", *_PROVENANCE))


class CocoDocument:
    """One annotation file, parsed."""

    def __init__(self, path: str, source: Source, box_format: str) -> None:
        self._path, self._source = path, source
        self._box_format = box_format
        self._split = source.split_for(path)
        source.used(path)
        parser = CocoParser(path, source.options, box_format)
        document, self._by_image = parser.parse(), parser.by_image
        self._images = checked_entries(path, "images", document["images"])
        placed = (
            isinstance(entry, bytes) or "bbox" in entry or entry.get("keypoints")
            for entry in chain.from_iterable(self._by_image.values())
        )
        if self._by_image and not any(placed):
            raise TfrecError(f"{path}: its annotations have no boxes; give the instances file")
        self._categories = checked_entries(path, "categories", document.get("categories"))
        self._by_id = {id_text(entry["id"]): entry for entry in self._categories}
        self._class_ids: dict[str, int] = {}

    def read(self) -> Iterator[Found]:
        yield from self._class_names()
        locator = self._locator()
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
            try:
                objects = self._object_fields(by_image.pop(image_id, []), known)
                file = locator.find(name)
            except SampleError as error:
                yield rejection(error, name, origin)
                continue
            omit_other_fields(self._source, image, _IMAGE_KEYS)
            size = stated_size(image.get("width"), image.get("height"))
            fields = (
                {IMAGE: file, SOURCE_ID: image_id} | ({STATED_SIZE: size} if size else {}) | objects
            )
            sample = Sample(name, fields, origin, self._split)
            yield sample if objects else Unannotated(sample, "it has no objects", default="keep")
        for image_id, entries in by_image.items():
            cause = f'it has {plural(len(entries), "annotation")}, but is not in "images"'
            yield rejection(SampleError(cause, "bad-row"), "", f"{self._path}: image {image_id}")

    def _class_names(self) -> Iterator[ClassName]:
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

    def _locator(self) -> Locator:
        names = list(map(self._file_name, self._images[:PATHS_TRIED]))
        given = self._source.options.images.for_split(self._split)
        # CVAT keeps the images of instances_default.json in images/default.
        subset = re.sub("^(instances|person_keypoints)_", "", storage.stem_of(self._path))
        for folder_name in (self._split, subset):
            locator = Locator(self._source.files, self._path, folder_name, given, names)
            if locator.hits or not names:
                return locator
        if self._source.is_dir:
            self._source.note(
                f"{self._path}: its images were not found; "
                "to convert without it, give the other annotation files as the sources"
            )
        return locator

    def _file_name(self, image: Entry) -> str:
        # LVIS has only the address, which ends in the folder and the name.
        address = str(image.get("coco_url") or "")
        name = image.get("file_name") or "/".join(address.split("/")[-2:])
        if not name:
            raise malformed(self._path, f'the image {image["id"]} has no "file_name"')
        return str(name)

    def _object_fields(self, entries: list[Any], known: set[int]) -> dict[Field, Any]:
        if set(map(type, entries)) == {bytes} and not self._source.options.instance_masks:
            boxes = tuple(map(box_in, entries))
            if known.issuperset([box.label for box in boxes]):
                self._omit_outlines(count_outlines(entries))
                return {BOXES: boxes}
        return object_fields(self._source, list(filter(None, map(self._object, entries))))

    def _omit_outlines(self, count: int) -> None:
        if not self._source.options.instance_masks:
            self._source.omit("segmentations", count)

    def _object(self, entry: Entry | bytes) -> SourceObject | None:
        if (category := _category_of(entry)) not in self._class_ids:
            cause = f'an object has the category_id {category}, which "categories" lacks'
            raise SampleError(cause, "bad-box")
        if isinstance(entry, bytes):
            self._omit_outlines(count_outlines([entry]))
            return SourceObject(box_in(entry), outline_in(entry))
        label = self._class_ids[category]
        omit_other_fields(self._source, entry, _OWN_KEYS)
        numbers, box_format, pose = entry.get("bbox") or [], self._box_format, None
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
        if isinstance(more := entry.get("attributes"), dict) and not entry.get("segmentation"):
            box = around_turned(box, more.get("rotation") if "occluded" in more else 0)
        return SourceObject(box, entry.get("segmentation"), pose)


def _category_of(entry: Entry | bytes) -> str:
    return id_text(box_in(entry).label if isinstance(entry, bytes) else entry.get("category_id"))
