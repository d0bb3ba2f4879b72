"""`extract --as images`: image files, and a metadata.jsonl with which `convert` reads them back."""

import json
import os
from typing import IO, Any

from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.jsonvalues import json_value, text_in
from tfrec_cli.features.kind import ExportedFile
from tfrec_cli.features.label import label_name_of
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder, safe_name
from tfrec_cli.ops.extract.imagefiles import METADATA, ImageExporter, ImageFile, ImageFilesExport
from tfrec_cli.records.example import Example, Feature

_METADATA_KEYS = ("file_name", "split", "label", "label_name", "mask", "objects")
_LONGEST_CELL = 4096


class ImageFolderExport(ImageFilesExport):
    """Writes each image into its class's folder, with a row of metadata."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing(METADATA)
        self._metadata: IO[bytes] | None = None
        specs = self.spec.specs.values()
        self._understood = {one.key for one in specs if one.has_meaning}

    def folder_for(self, record: ExportRecord) -> str:
        split, name = safe_name(record.split), label_name_of(record.example, self.spec)
        return split if name is None else f"{split}/{safe_name(name)}"

    def add(self, record: ExportRecord, prepared: list[ImageFile]) -> None:
        example, image_files = record.example, self.write(record, prepared)
        if not image_files:
            return
        row: dict[str, Any] = {"split": record.split}
        stem = os.path.splitext(image_files[0].name)[0]
        for kind in self.exporter.kinds:
            for name, cell in kind.export(example, self.spec).items():
                if isinstance(cell, ExportedFile):
                    path = f"{cell.folder}/{stem}{cell.suffix}"
                    cell = self.folder.write(path, cell.data, record.number)
                row[name] = cell
        self._metadata = self._metadata or self.folder.create(METADATA)
        for image in image_files:
            if has_boxes(self.spec) and image.size:
                row["objects"] = _as_lists(self.exporter.objects(example, image.size))
            line = json.dumps({"file_name": image.name} | row | self._columns(example))
            self._metadata.write(line.encode() + b"\n")

    def close(self) -> None:
        if self._metadata:
            self._metadata.close()

    def _columns(self, example: Example) -> dict[str, Any]:
        """The features that mean nothing to tfrec, as far as a table can hold them."""
        self.left_out.update((example.sequences or {}).keys() - self._understood)
        columns = {}
        for key, feature in sorted(example.features.items()):
            if key in self._understood or not feature.kind:
                continue
            if _fits_a_cell(feature):
                column = f"record/{key}" if key in _METADATA_KEYS else key
                columns[column] = json_value(feature, self.spec[key])
            else:
                self.left_out.add(key)
        return columns


def _as_lists(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Hugging Face's layout: a list for each property."""
    keys = objects[0] if objects else ["bbox"]
    return {key: [one[key] for one in objects] for key in keys}


def _fits_a_cell(feature: Feature) -> bool:
    blobs = feature.values if feature.kind == "bytes" else ()
    is_text = all(len(blob) <= _LONGEST_CELL and text_in(blob) is not None for blob in blobs)
    return is_text and len(feature.values) <= _LONGEST_CELL
