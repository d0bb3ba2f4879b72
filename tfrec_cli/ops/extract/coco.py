"""`extract --as coco`: a folder of images and an annotation file for each split."""

import json
from collections.abc import Iterator
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.values import PLAIN_ID
from tfrec_cli.features.segmentations import Segmentation, run_lengths
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.tracing import untraced
from tfrec_cli.ops.extract.detection import DetectionExport, ExportedImage, Object
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter
from tfrec_cli.ops.extract.naming import safe_name

_OF_CATEGORY = {"keypoint_names": "keypoints", "flip_idx": "flip_idx"}


class CocoExport(DetectionExport):
    """Writes each split's annotations at the end."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing("annotations")
        self._details: dict[int, dict[str, Any]] = {}  # of each category

    def folder_for(self, record: ExportRecord) -> str:
        return safe_name(record.split)

    def outline(self, one: Object, segmentation: Any, size: Size) -> Any:
        """COCO has run lengths for a crowd, and polygons for any other object."""
        shape = Segmentation.of(segmentation, size)
        if one.get("iscrowd"):
            mask = untraced(shape.polygons, size) if shape.polygons else None
            return segmentation if mask is None else run_lengths(mask)
        return [ring.ravel().tolist() for ring in shape.rings] or segmentation

    def take(
        self, record: ExportRecord, image: ExportedImage, keys: set[str | None]
    ) -> set[str | None]:
        for one in image.objects:
            details = {new: one.pop(old) for old, new in _OF_CATEGORY.items() if old in one}
            if details and self._details.setdefault(one["category_id"], details) != details:
                raise SampleError("an earlier object of the same class has other keypoints")
        return keys | {self.spec.key("source_id")}

    def close(self) -> None:
        categories = [
            {"id": number, "name": name} | self._details.get(number, {})
            for number, name in sorted(self.categories.items())
        ]
        for split, found in self.by_split.items():
            images, annotations = [], list[dict[str, Any]]()
            for image_id, (_, path, (width, height), objects) in zip(
                self._image_ids(found), found, strict=True
            ):
                name = path.removeprefix(f"{safe_name(split)}/")
                images.append({"id": image_id, "file_name": name, "width": width, "height": height})
                for one in objects:
                    ids = {"id": len(annotations) + 1, "image_id": image_id}
                    defaults = {"iscrowd": 0, "area": one["bbox"][2] * one["bbox"][3]}
                    annotations.append(ids | defaults | one)
            document = {
                "info": {},
                "licenses": [],
                "images": images,
                "annotations": annotations,
                "categories": categories,
            }
            with self.folder.create(f"annotations/instances_{safe_name(split)}.json") as file:
                file.write(json.dumps(document).encode())

    def _image_ids(self, images: list[ExportedImage]) -> Iterator[int]:
        """The records' own, by which detections are scored. Any other image gets the next free."""
        texts = (image.stored_id or "" for image in images)
        given = [int(text) if PLAIN_ID.fullmatch(text) else None for text in texts]
        taken, last = set(), max(filter(None, given), default=0)
        for image, number in zip(images, given, strict=True):
            if number is None or number in taken:
                self.not_stored["repeated or non-numeric image ids"] += image.stored_id is not None
                number = last = last + 1
            taken.add(number)
            yield number
