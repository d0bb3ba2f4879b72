"""COCO's instance annotations: one JSON file, or the root of a download or an export."""

import json
import re
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Box, Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.sources.boxes import frame_of, make_box
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.detect import coco_files
from tfrec_cli.sources.locate import Locator
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.storage.textfiles import parse_json, read_text

Entry = dict[str, Any]

_PATHS_TRIED = 50
_POLYGONS = re.compile(r'"segmentation": ?(\[(?:\[[-+.,eE 0-9]++\](?:, ?)?)++\])')
_REQUIRED_KEYS = {"images": ("id",), "annotations": ("image_id",), "categories": ("id", "name")}


def read(source: Source, catalog: Catalog) -> None:
    box_format = values.choice("--box-format", source.options.box_format or "xywh")
    catalog.expect_boxes(box_format)
    for path in _files_in(source) if source.is_dir else [source.path]:
        _Document(path, source, catalog, box_format).read()


def _files_in(source: Source) -> list[str]:
    """One annotation file for each split."""
    paths = coco_files(source.survey)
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
    def __init__(self, path: str, source: Source, catalog: Catalog, box_format: str) -> None:
        self._path, self._source, self._catalog = path, source, catalog
        self._box_format = box_format
        self._split = source.split_for(path)
        document = self._load()
        if not isinstance(document, dict) or "images" not in document:
            raise self._malformed('it has no "images"')
        self._images = self._entries(document, "images")
        self._annotations = self._entries(document, "annotations")
        if self._annotations and not any("bbox" in entry for entry in self._annotations):
            raise TfrecError(f"{path}: its annotations have no boxes; give the instances file")
        self._class_ids = self._name_classes(self._entries(document, "categories"))

    def read(self) -> None:
        catalog, locator = self._catalog, self._locator()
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
                boxes = tuple(map(self._box, by_image.pop(image_id, ())))
                file = locator.find(name)
            except SampleError as error:
                catalog.reject(error, name, origin)
                continue
            frame = frame_of(image.get("width"), image.get("height"))
            sample = Sample(name, file, origin=origin, boxes=boxes, frame=frame, source_id=image_id)
            if boxes or catalog.keeps_unannotated(sample, "it has no objects", default="keep"):
                catalog.add(self._split, sample)
        for image_id, entries in by_image.items():
            cause = f'it has {plural(len(entries), "annotation")}, but is not in "images"'
            catalog.reject(SampleError(cause, "bad-row"), "", f"{self._path}: image {image_id}")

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

    def _name_classes(self, categories: list[Entry]) -> dict[str, int]:
        """Tell the catalog the categories' names, and return their ids."""
        class_ids = {}
        for entry in categories:
            number, name = whole_number(_id(entry["id"])), str(entry["name"]).strip()
            if number is None:
                raise TfrecError(f'{self._path}: the id of "{name}" is not a whole number')
            if number != 0 or not self._is_project_name(entry, categories):
                self._catalog.name_class(number, name, self._path)
                class_ids[_id(entry["id"])] = number
        return class_ids

    def _is_project_name(self, category: Entry, categories: list[Entry]) -> bool:
        """Roboflow lists the project itself as category 0: the parent of all others, never used."""
        return (
            category.get("supercategory") == "none"
            and any(other.get("supercategory") == category["name"] for other in categories)
            and all(_id(entry.get("category_id")) != "0" for entry in self._annotations)
        )

    def _locator(self) -> Locator:
        names = list(map(self._file_name, self._images[:_PATHS_TRIED]))
        given = path_for(self._source.options.images, self._split)
        # CVAT keeps the images of instances_default.json in images/default.
        subset = storage.stem_of(self._path).removeprefix("instances_")
        for folder_name in (self._split, subset):
            locator = Locator(self._catalog.files, self._path, folder_name, given, names)
            if locator.hits or not names:
                return locator
        if self._source.is_dir:
            self._catalog.note(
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

    def _box(self, entry: Entry) -> Box:
        category = _id(entry.get("category_id"))
        if category not in self._class_ids:
            cause = f'an object has the category_id {category}, which "categories" lacks'
            raise SampleError(cause, "bad-box")
        label = self._class_ids[category]
        return make_box(entry.get("bbox") or [], self._box_format, label, entry, outline=True)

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
