"""COCO's instance annotations: one JSON file, or the root of a download or an export."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import IMAGE, SOURCE_ID, BoxFormat, Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.sources.boxes import (
    BOX_FIELDS,
    SourceObject,
    coco_pose,
    corners_around,
    declare_boxes,
    make_box,
    object_fields,
    omit_other_fields,
    stated_size,
)
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.kind import ClassName, Found, Match, Source, SourceKind, Unannotated
from tfrec_cli.sources.labelstudio.tasks import is_label_studio
from tfrec_cli.sources.locate import PATHS_TRIED, Locator, rejection
from tfrec_cli.sources.shapes import around_turned
from tfrec_cli.sources.survey import FILES_PEEKED, HEAD_SIZE
from tfrec_cli.storage.textfiles import parse_json, read_text

Entry = dict[str, Any]

_COCO_KEY = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_COCO_PREAMBLE = re.compile(rb'"(categories|licenses)"\s*:\s*\[')
_NOT_INSTANCES = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_POLYGONS = re.compile(r'"segmentation": ?(\[(?:\[[-+.,eE 0-9]++\](?:, ?)?)++\])')
_POSE_KEYS = ("keypoints", "num_keypoints")
_OWN_KEYS = frozenset(("id", "image_id", "category_id", "bbox", *_POSE_KEYS, *BOX_FIELDS))
_PROVENANCE = ("coco_url", "flickr_url", "url", "license", "date_captured")  # no annotations
_IMAGE_KEYS = frozenset(("id", "file_name", "width", "height", *_PROVENANCE))
_REQUIRED_KEYS = {"images": ("id",), "annotations": ("image_id",), "categories": ("id", "name")}


class CocoSource(SourceKind):
    """COCO's JSON files, and the images that they name."""

    options = ("box_format", "images", "instance_masks", "keypoints", "masks", "pair")

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            return Match.by_first(_coco_files(source))
        is_coco = storage.suffix_of(source.path) == ".json" and _is_coco(source.path)
        return Match(source.path) if is_coco else None

    def read(self, source: Source) -> Iterator[Found]:
        box_format = source.options.box_format or "xywh"
        yield from declare_boxes(source, BoxFormat(box_format))
        for path in _files_in(source) if source.is_dir else [source.path]:
            yield from _Document(path, source, box_format).read()


def _is_coco(path: str) -> bool:
    head = storage.read(path, HEAD_SIZE)
    text = head.replace(b"\0", b"")  # UTF-16 too, so that its error names the encoding
    if not text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{"):
        return False
    if is_label_studio(head):  # one task has "annotations" too
        return False
    # Categories alone are Label Studio's notes.json, unless the file goes on past them.
    return bool(_COCO_KEY.search(text) or (len(head) == HEAD_SIZE and _COCO_PREAMBLE.search(text)))


def _coco_files(source: Source) -> list[str]:
    """The files with instances, unless those with keypoints are asked for or are alone."""
    paths = source.survey.files(".json", depth=2)
    instances = [path for path in paths if not storage.name_of(path).startswith(_NOT_INSTANCES)]
    keypoints = [path for path in paths if storage.name_of(path).startswith("person_keypoints_")]
    first, second = (keypoints, instances) if source.options.keypoints else (instances, keypoints)
    found = list(filter(_is_coco, first[:FILES_PEEKED]))
    return found or list(filter(_is_coco, second[:FILES_PEEKED]))


def _files_in(source: Source) -> list[str]:
    """One annotation file for each split."""
    paths = _coco_files(source)
    if not paths:
        raise TfrecError(f"{source.path}: no COCO file with instances here")
    splits = list(map(source.split_for, paths))
    twins = [path for path, split in zip(paths, splits, strict=True) if splits.count(split) > 1]
    if twins:
        raise TfrecError(
            f"{source.path}: several COCO files would make one split ({some_of(twins)}); "
            "give those that you want as the sources"
        )
    return paths


class _Document:
    def __init__(self, path: str, source: Source, box_format: str) -> None:
        self._path, self._source = path, source
        self._box_format = box_format
        self._split = source.split_for(path)
        source.used(path)
        document = self._load()
        if not isinstance(document, dict) or "images" not in document:
            raise self._malformed('it has no "images"')
        self._images = self._entries(document, "images")
        self._annotations = self._entries(document, "annotations")
        placed = ("bbox" in entry or entry.get("keypoints") for entry in self._annotations)
        if self._annotations and not any(placed):
            raise TfrecError(f"{path}: its annotations have no boxes; give the instances file")
        self._categories = self._entries(document, "categories")
        self._by_id = {_id(entry["id"]): entry for entry in self._categories}
        self._class_ids: dict[str, int] = {}

    def read(self) -> Iterator[Found]:
        yield from self._class_names()
        locator = self._locator()
        by_image: dict[str, list[Entry]] = {}
        for entry in self._annotations:
            by_image.setdefault(_id(entry["image_id"]), []).append(entry)
        seen = set()
        for image in self._images:
            name, image_id = self._file_name(image), _id(image["id"])
            origin = f"{self._path}: image {image_id}"
            if image_id in seen:
                raise TfrecError(
                    f"{origin}: two images have this id, so their objects would be mixed"
                )
            seen.add(image_id)
            try:
                objects = list(filter(None, map(self._object, by_image.pop(image_id, ()))))
                file = locator.find(name)
            except SampleError as error:
                yield rejection(error, name, origin)
                continue
            omit_other_fields(self._source, image, _IMAGE_KEYS)
            size = stated_size(image.get("width"), image.get("height"))
            fields = {IMAGE: file, SOURCE_ID: image_id} | object_fields(self._source, objects, size)
            sample = Sample(name, fields, origin, self._split)
            yield sample if objects else Unannotated(sample, "it has no objects", default="keep")
        for image_id, entries in by_image.items():
            cause = f'it has {plural(len(entries), "annotation")}, but is not in "images"'
            yield rejection(SampleError(cause, "bad-row"), "", f"{self._path}: image {image_id}")

    def _load(self) -> Any:
        """Polygons are most of a file. In quotes, each passes through the parser as one string."""
        path, encoding = self._path, self._source.options.text_encoding
        quoted = _POLYGONS.sub(lambda m: f'"segmentation":"{m[1]}"', read_text(path, encoding))
        try:
            return parse_json(quoted, path, hook=self._shrink)
        except TfrecError:  # again, for the column in the file as it is
            return parse_json(read_text(path, encoding), path, hook=self._shrink)

    def _shrink(self, entry: Entry) -> Entry:
        if shape := entry.pop("segmentation", None):
            if self._source.options.instance_masks:
                entry["segmentation"] = shape if isinstance(shape, str) else json.dumps(shape)
            else:
                entry["segmentation"] = True  # only to be counted
            if not entry.get("bbox") and isinstance(shape, str | list):
                entry["bbox"] = _box_around(shape, self._box_format)
        return entry

    def _entries(self, document: Entry, section: str) -> list[Entry]:
        entries = document.get(section) or []
        if not isinstance(entries, list):
            raise self._malformed(f'"{section}" is not a list')
        for number, entry in enumerate(entries):
            for key in _REQUIRED_KEYS[section]:
                if not isinstance(entry, dict) or entry.get(key) in (None, ""):
                    raise self._malformed(f'{section}[{number}] has no "{key}"')
        return entries

    def _class_names(self) -> Iterator[ClassName]:
        for entry in self._categories:
            number, name = whole_number(_id(entry["id"])), str(entry["name"]).strip()
            if number is None:
                raise TfrecError(f'{self._path}: the id of "{name}" is not a whole number')
            if number != 0 or not self._is_project_name(entry, self._categories):
                self._class_ids[_id(entry["id"])] = number
                yield ClassName(number, name, self._path)

    def _is_project_name(self, category: Entry, categories: list[Entry]) -> bool:
        """Roboflow lists the project itself as category 0: the parent of all others, never used."""
        return (
            category.get("supercategory") == "none"
            and any(other.get("supercategory") == category["name"] for other in categories)
            and all(_id(entry.get("category_id")) != "0" for entry in self._annotations)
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
            raise self._malformed(f'the image {image["id"]} has no "file_name"')
        return str(name)

    def _object(self, entry: Entry) -> SourceObject | None:
        category = _id(entry.get("category_id"))
        if category not in self._class_ids:
            cause = f'an object has the category_id {category}, which "categories" lacks'
            raise SampleError(cause, "bad-box")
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

    def _malformed(self, cause: str) -> TfrecError:
        return TfrecError(f"{self._path}: not COCO's layout: {cause}")


def _id(value: Any) -> str:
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
