"""`extract --as images`: image files, and a metadata.jsonl with which `convert` reads them back."""

import json
import os
from collections.abc import Container
from typing import IO, Any

from tfrec_cli.core.sample import Label
from tfrec_cli.features.boxes import BoxesKind, has_boxes
from tfrec_cli.features.jsonvalues import json_value, text_in
from tfrec_cli.features.kind import ExportedFile
from tfrec_cli.features.label import label_name_of, labels_of
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder, safe_name
from tfrec_cli.ops.extract.imagefiles import METADATA, ImageExporter, ImageFile, ImageFilesExport
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas import FILENAME_COLUMN, RECORD_PREFIX, SOURCE_ID_COLUMN

_METADATA_KEYS = ("file_name", "split", "label", "label_name", "mask", "objects")
_OBJECT_ROLES = (*BoxesKind.roles, "object_mask")
_LONGEST_CELL = 4096


class ImageFolderExport(ImageFilesExport):
    """Writes each image into its class's folder, with a row of metadata."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing(METADATA)
        self._metadata: IO[bytes] | None = None
        self._used_classes: set[Label] = set()

    def folder_for(self, record: ExportRecord) -> str:
        split, name = safe_name(record.split), label_name_of(record.example, self.spec)
        return split if name is None else f"{split}/{safe_name(name)}"

    def add(self, record: ExportRecord, prepared: list[ImageFile]) -> None:
        example, image_files = record.example, self.write(record, prepared)
        if not image_files:
            return
        row: dict[str, Any] = {"split": record.split}
        spec, stem = self.spec, os.path.splitext(image_files[0].name)[0]
        written: set[str | None] = {image.key for image in spec.images}
        for kind in self.exporter.kinds:
            with self.noting_faults(record):
                cells = kind.export(example, spec)
                row |= {name: self._cell(cell, stem, record) for name, cell in cells.items()}
                written.update(map(spec.key, kind.roles if cells else ()))
        if (synset := spec.key("synset")) and spec[synset].type is None:
            written.discard(synset)  # it is the class's name only where a manifest describes it
        if has_boxes(spec) and image_files[0].size:
            objects, keys = self.objects(record, image_files[0].size)
            row["objects"] = _as_lists(objects)
            written |= keys
        for role, column in (("filename", FILENAME_COLUMN), ("source_id", SOURCE_ID_COLUMN)):
            if len(found := spec.values(example, role)) == 1:
                row[column] = found[0]
                written.add(spec.key(role))
        columns = self._columns(example, written)
        self.account_for(example, spec, written | columns.keys())
        if columns:  # which tells `convert` not to look for a label among them
            row.setdefault("label", None)
        self._used_classes.update(spec.numbers(example, "object_label"), labels_of(example, spec))
        row |= {
            RECORD_PREFIX + key if key in _METADATA_KEYS else key: c for key, c in columns.items()
        }
        self._metadata = self._metadata or self.folder.create(METADATA)
        for image in image_files:
            self._metadata.write(json.dumps({"file_name": image.name} | row).encode() + b"\n")

    def close(self) -> None:
        self.not_stored["unused class names"] = len(
            self.spec.class_names.keys() - self._used_classes
        )
        if self._metadata:
            self._metadata.close()

    def _cell(self, cell: Any, stem: str, record: ExportRecord) -> Any:
        if not isinstance(cell, ExportedFile):
            return cell
        return self.folder.write(f"{cell.folder}/{stem}{cell.suffix}", cell.data, record.number)

    def _columns(self, example: Example, written: Container[str | None]) -> dict[str, Any]:
        """The features that have no place of their own, as far as a table can hold them."""
        return {
            key: json_value(feature, self.spec[key])
            for key, feature in sorted(example.features.items())
            if feature.kind
            and key not in written
            and not (self.spec[key].follows_from_image or self.spec[key].role in _OBJECT_ROLES)
            and _fits_a_cell(feature)
        }


def _as_lists(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Hugging Face's layout: a list for each property."""
    keys = objects[0] if objects else ["bbox"]
    return {key: [one[key] for one in objects] for key in keys}


def _fits_a_cell(feature: Feature) -> bool:
    blobs = feature.values if feature.kind == "bytes" else ()
    is_text = all(len(blob) <= _LONGEST_CELL and text_in(blob) is not None for blob in blobs)
    return is_text and len(feature.values) <= _LONGEST_CELL
