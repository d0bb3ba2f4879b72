"""`extract --as coco`: a folder of images and an annotation file for each split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.images.geometry import Size
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder, safe_name
from tfrec_cli.ops.extract.imagefiles import ImageExporter, ImageFile, ImageFilesExport


class _Image(NamedTuple):
    stored_id: str | None
    name: str
    size: Size
    objects: list[dict[str, Any]]


class CocoExport(ImageFilesExport):
    """Writes the images at once, and each split's annotations at the end."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing("annotations")
        self._images: dict[str, list[_Image]] = defaultdict(list)
        self._categories = dict(self.spec.class_names) if has_boxes(self.spec) else {}
        self._ids = {name: number for number, name in self._categories.items()}
        self._stored_names: dict[int, str] = {}
        self._last_category = max(self._categories, default=0)

    def folder_for(self, record: ExportRecord) -> str:
        return safe_name(record.split)

    def add(self, record: ExportRecord, prepared: list[ImageFile]) -> None:
        spec, example = self.spec, record.example
        written = {spec.key("source_id"), *(one.key for one in self.images)}
        stored_id = next(map(str, spec.values(example, "source_id")), None)
        for image in self.write(record, prepared):
            if image.size is None:
                continue
            name = image.name.removeprefix(f"{self.folder_for(record)}/")
            objects, keys = self.objects(record, image.size)
            written |= keys | ({spec.key("filename")} if name == spec.filename(example) else set())
            for one in objects:
                one["category_id"] = self._category(
                    one.pop("category_name"), one.pop("category", None)
                )
            self._images[record.split].append(_Image(stored_id, name, image.size, objects))
        self.account_for(example, spec, written)

    def close(self) -> None:
        categories = [{"id": key, "name": name} for key, name in sorted(self._categories.items())]
        for split, found in self._images.items():
            images, annotations = [], list[dict[str, Any]]()
            for image_id, (_, name, (width, height), objects) in zip(
                self._image_ids(found), found, strict=True
            ):
                images.append({"id": image_id, "file_name": name, "width": width, "height": height})
                for one in objects:
                    ids = {"id": len(annotations) + 1, "image_id": image_id}
                    defaults = {"iscrowd": 0, "area": one["bbox"][2] * one["bbox"][3]}
                    annotations.append(ids | defaults | one)
            document = {"images": images, "annotations": annotations, "categories": categories}
            with self.folder.create(f"annotations/instances_{safe_name(split)}.json") as file:
                file.write(json.dumps(document).encode())

    def _image_ids(self, images: list[_Image]) -> Iterator[int]:
        """The records' own, by which detections are scored. Any other image gets the next free."""
        texts = (image.stored_id or "" for image in images)
        given = [int(text) if re.fullmatch("[0-9]{1,100}", text) else None for text in texts]
        taken, last = set(), max(filter(None, given), default=0)
        for image, number in zip(images, given, strict=True):
            if number is None or number in taken:
                self.not_stored["repeated or non-numeric image ids"] += image.stored_id is not None
                number = last = last + 1
            taken.add(number)
            yield number

    def _category(self, name: str, stored: int | None) -> int:
        """The stored id. Classes that have only a name are numbered as they come."""
        number = self._ids.get(name) if stored is None else stored
        if number is None:
            number = self._last_category + 1
        self._last_category = max(self._last_category, number)
        is_named = name not in ("object", str(number), self.spec.class_names.get(number))
        if is_named and (first := self._stored_names.setdefault(number, name)) != name:
            raise SampleError(
                f'the label {number} is "{name}" here, and "{first}" in an earlier record'
            )
        self._ids.setdefault(name, number)
        self._categories.setdefault(number, name)
        return number
