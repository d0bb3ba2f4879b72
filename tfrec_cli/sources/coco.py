"""COCO's instance annotations: one JSON file, or the root of a download or an export."""

import json
from typing import Any

from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.sample import Box, Sample
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.detect import coco_files
from tfrec_cli.sources.locate import Locator
from tfrec_cli.sources.objects import frame_of, make_box
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.storage.textfiles import parse_json, read_text
from tfrec_cli.text import some_of

_PATHS_TRIED = 50


def read(source: Source, catalog: Catalog) -> None:
    paths = coco_files(source.survey) if source.is_dir else [source.path]
    if not paths:
        raise TfrecError(f"{source.path}: no COCO file with instances here")
    splits = list(map(source.split_for, paths))
    if twins := [
        path for path, split in zip(paths, splits, strict=True) if splits.count(split) > 1
    ]:
        raise TfrecError(
            f"{source.path}: several COCO files would make one split ({some_of(twins)}); "
            "give those that you want as the sources"
        )
    catalog.expect_boxes("xywh")
    for path, split in zip(paths, splits, strict=True):
        document = _load(path, source)
        try:
            _read_document(document, path, split, source, catalog)
        except (KeyError, TypeError, AttributeError) as error:
            cause = (
                f"an entry lacks {error}"
                if isinstance(error, KeyError)
                else f"an entry is malformed ({error})"
            )
            raise TfrecError(f"{path}: not COCO's layout: {cause}") from error


def _load(path: str, source: Source) -> dict[str, Any]:
    def shrink(entry: dict[str, Any]) -> dict[str, Any]:
        """Polygons are most of a file, and take ten times their size as lists of floats."""
        if shape := entry.pop("segmentation", None):
            if source.options.instance_masks:
                entry["segmentation"] = json.dumps(shape)
            if not entry.get("bbox") and isinstance(shape, list):
                entry["bbox"] = _bounds(shape)
        return entry

    document = parse_json(read_text(path, source.options.text_encoding), path, hook=shrink)
    if not isinstance(document, dict) or "images" not in document:
        raise TfrecError(f'{path}: not COCO\'s layout: it has no "images"')
    return document


def _bounds(polygons: list[Any]) -> list[float] | None:
    try:
        x, y = ([n for polygon in polygons for n in polygon[axis::2]] for axis in (0, 1))
        return [min(x), min(y), max(x) - min(x), max(y) - min(y)]
    except (TypeError, ValueError, KeyError):
        return None


def _read_document(
    document: dict[str, Any], path: str, split: str, source: Source, catalog: Catalog
) -> None:
    annotations = document.get("annotations") or []
    if annotations and not any("bbox" in entry for entry in annotations):
        raise TfrecError(f"{path}: its annotations have no boxes; give the instances file")
    categories = _read_categories(document, path, catalog)
    by_image: dict[str, list[dict[str, Any]]] = {}
    for entry in annotations:
        by_image.setdefault(str(entry["image_id"]), []).append(entry)

    names = [str(image["file_name"]) for image in document["images"][:_PATHS_TRIED]]
    locator = Locator(catalog.files, path, split, path_for(source.options.images, split), names)
    seen = set()
    for image in document["images"]:
        name, image_id = str(image["file_name"]), str(image["id"])
        origin = f"{path}: image {image_id}"
        if image_id in seen:
            raise TfrecError(
                f"{origin}: two images have this id, so their objects cannot be told apart"
            )
        seen.add(image_id)
        try:
            boxes = tuple(_box(entry, categories) for entry in by_image.pop(image_id, ()))
            frame = frame_of(image.get("width"), image.get("height"))
            sample = Sample(
                name, locator.find(name), None, origin, (), None, boxes, frame, image_id
            )
        except SampleError as error:
            catalog.reject(error, name, origin)
            continue
        if boxes or catalog.keeps_unannotated(sample, "it has no objects", default="keep"):
            catalog.add(split, sample)
    for image_id, entries in by_image.items():
        orphans = SampleError(
            f'{len(entries)} annotations are for an image that "images" lacks', "bad-row"
        )
        catalog.reject(orphans, "", f"{path}: image {image_id}")


def _read_categories(document: dict[str, Any], path: str, catalog: Catalog) -> dict[str, int]:
    categories = document.get("categories") or []
    used = {str(entry.get("category_id")) for entry in document.get("annotations") or ()}
    parents = {entry.get("supercategory") for entry in categories}
    numbers = {}
    for entry in categories:
        number, name = whole_number(str(entry["id"])), str(entry["name"])
        if number is None:
            raise TfrecError(f'{path}: the id of "{name}" is not a whole number')
        # Roboflow lists the project itself as category 0, the parent of all others.
        if number or "0" in used or name not in parents or entry.get("supercategory") != "none":
            catalog.name_class(number, name, path)
            numbers[str(entry["id"])] = number
    return numbers


def _box(entry: dict[str, Any], categories: dict[str, int]) -> Box:
    category = str(entry.get("category_id"))
    if category not in categories:
        raise SampleError(
            f'an object has the category {category}, which "categories" lacks', "bad-box"
        )
    return make_box(entry.get("bbox") or (), "xywh", categories[category], entry, outline=True)
