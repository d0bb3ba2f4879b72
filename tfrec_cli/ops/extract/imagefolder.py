"""`extract --as images`: image files, and a metadata.jsonl with which `convert` reads them back."""

import json
import os
from collections.abc import Container
from typing import IO, Any

from tfrec_cli import storage
from tfrec_cli.core.sample import Label
from tfrec_cli.features.boxes import BoxesKind, has_boxes
from tfrec_cli.features.file import files_under, suffix_of_file
from tfrec_cli.features.jsonvalues import json_value, text_in
from tfrec_cli.features.kind import ExportedFile
from tfrec_cli.features.label import label_name_of, labels_of
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder, safe_name
from tfrec_cli.ops.extract.imagefiles import (
    METADATA,
    ImageExporter,
    ImageFile,
    ImageFilesExport,
    with_suffix,
)
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas import (
    FILE_COLUMN_END,
    FILENAME_COLUMN,
    IMAGE_COLUMN_END,
    RECORD_PREFIX,
    SOURCE_ID_COLUMN,
)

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

    def prepare(self, record: ExportRecord) -> list[ImageFile]:
        """A further image or file goes into a folder with the name of its key."""
        example, spec, name = record.example, self.spec, self.file_name(record)
        files, plain = super().prepare(record), self.exporter._replace(draws=False)
        for image in spec.pairs:
            own = name._replace(stem=f"{safe_name(image.key)}/{name.stem}")
            found = (plain.file_or_fault(example, image, one, own) for one in image.items(example))
            files += (file._replace(key=image.key) for file in found)
        for key in (one.key for one in spec.with_role("file")):
            is_first = key == spec.key("file") and not self.images
            stem = name.stem if self.images else os.path.splitext(name.stem + name.suffix)[0]
            path = name.stem + name.suffix if is_first else f"{safe_name(key)}/{stem}"
            for data in files_under(example, key):
                suffix = suffix_of_file(data, storage.name_of(path) if is_first else None)
                files.append(ImageFile(with_suffix(path, suffix), data, None, key=key))
        return files

    def add(self, record: ExportRecord, prepared: list[ImageFile]) -> None:
        example, all_files = record.example, self.write(record, prepared)
        image_files = [file for file in all_files if not file.key]
        if not (image_files if self.images else all_files):
            return
        paths = self._paths(all_files)
        row: dict[str, Any] = {"split": record.split} | paths
        spec, stem = self.spec, os.path.splitext(all_files[0].name)[0]
        written: set[str | None] = {image.key for image in spec.images}
        written.update(one.key for one in spec.with_role("file"))
        for kind in self.exporter.kinds:
            with self.noting_faults(record):
                cells = kind.export(example, spec)
                row |= {name: self._cell(cell, stem, record) for name, cell in cells.items()}
                written.update(map(spec.key, kind.roles if cells else ()))
        if (synset := spec.key("synset")) and spec[synset].type is None:
            written.discard(synset)  # it is the class's name only where a manifest describes it
        if has_boxes(spec) and image_files and image_files[0].size:
            objects, keys = self.objects(record, image_files[0].size)
            row["objects"] = _as_lists(objects)
            written |= keys
        for role, column in (("filename", FILENAME_COLUMN), ("source_id", SOURCE_ID_COLUMN)):
            if len(found := spec.values(example, role)) == 1:
                row[column] = found[0]
                written.add(spec.key(role))
        columns = self._columns(example, written)
        self.account_for(example, spec, written | columns.keys())
        if columns or paths:  # which tells `convert` not to look for a label among them
            row.setdefault("label", None)
        self._used_classes.update(spec.numbers(example, "object_label"), labels_of(example, spec))
        row |= {
            RECORD_PREFIX + key if _is_own_column(key) else key: c for key, c in columns.items()
        }
        self._metadata = self._metadata or self.folder.create(METADATA)
        heads = [{"file_name": image.name} for image in image_files]
        for head in heads or [dict([next(iter(paths.items()))])]:
            self._metadata.write(json.dumps(head | row).encode() + b"\n")

    def _paths(self, files: list[ImageFile]) -> dict[str, Any]:
        """The cell of each further image and file. Several under one key are a list."""
        paths: dict[str, list[str]] = {}
        for name, key in ((file.name, file.key) for file in files if file.key):
            end = IMAGE_COLUMN_END if self.spec[key].storage else FILE_COLUMN_END
            paths.setdefault(key + end, []).append(name)
        return {column: names if names[1:] else names[0] for column, names in paths.items()}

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


def _is_own_column(key: str) -> bool:
    return key in _METADATA_KEYS or key.endswith((IMAGE_COLUMN_END, FILE_COLUMN_END))


def _as_lists(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Hugging Face's layout: a list for each property."""
    keys = objects[0] if objects else ["bbox"]
    return {key: [one[key] for one in objects] for key in keys}


def _fits_a_cell(feature: Feature) -> bool:
    blobs = feature.values if feature.kind == "bytes" else ()
    is_text = all(len(blob) <= _LONGEST_CELL and text_in(blob) is not None for blob in blobs)
    return is_text and len(feature.values) <= _LONGEST_CELL
