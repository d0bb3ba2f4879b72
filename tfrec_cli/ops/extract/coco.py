"""`extract --as coco`: a folder of images and an annotation file for each split."""

import json
from collections import defaultdict
from typing import Any

from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder, safe_name
from tfrec_cli.ops.extract.imagefiles import ImageExporter, ImageFile, ImageFilesExport


class CocoExport(ImageFilesExport):
    """Writes the images at once, and each split's annotations at the end."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing("annotations")
        self._images: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._annotations: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._categories = dict(self.spec.class_names) if has_boxes(self.spec) else {}
        self._ids = {name: number for number, name in self._categories.items()}
        self.left_out.update(filter(None, map(self.spec.key, ("mask", "label"))))

    def folder_for(self, record: ExportRecord) -> str:
        return safe_name(record.split)

    def add(self, record: ExportRecord, prepared: list[ImageFile]) -> None:
        images, annotations = self._images[record.split], self._annotations[record.split]
        for image in self.write(record, prepared):
            if image.size is None:
                continue
            name = image.name.removeprefix(f"{self.folder_for(record)}/")
            image_id, (width, height) = len(images) + 1, image.size
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            for one in self.exporter.objects(record.example, image.size):
                category = self._category(one.pop("category_name"), one.pop("category", None))
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category}
                defaults = {"iscrowd": 0, "area": one["bbox"][2] * one["bbox"][3]}
                annotations.append(ids | defaults | one)

    def close(self) -> None:
        categories = [{"id": key, "name": name} for key, name in sorted(self._categories.items())]
        for split, images in self._images.items():
            annotations = self._annotations[split]
            document = {"images": images, "annotations": annotations, "categories": categories}
            with self.folder.create(f"annotations/instances_{safe_name(split)}.json") as file:
                file.write(json.dumps(document).encode())

    def _category(self, name: str, stored: int | None) -> int:
        """The stored id. Classes that have only a name are numbered as they come."""
        number = self._ids.get(name) if stored is None else stored
        if number is None:
            number = max(self._categories, default=0) + 1
        self._ids.setdefault(name, number)
        self._categories.setdefault(number, name)
        return number
