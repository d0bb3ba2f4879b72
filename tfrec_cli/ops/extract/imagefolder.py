"""`extract --as images`: image files, and a metadata.jsonl with which `convert` reads them back."""

import contextlib
import json
import os
from collections.abc import Container, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Label
from tfrec_cli.core.text import text_in
from tfrec_cli.core.values import MAX_PIXELS
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import BoxesKind, has_boxes
from tfrec_cli.features.file import files_under, suffix_of_file
from tfrec_cli.features.jsonvalues import json_value
from tfrec_cli.features.kind import ExportedFile, ExportedFrames
from tfrec_cli.features.label import labels_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.tensorarrays import tensor_array
from tfrec_cli.images.turntags import without_turn
from tfrec_cli.ops.extract.export import ExportRecord, has_geometry, keys_left_out
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.imagefiles import (
    METADATA,
    ImageExporter,
    ImageFile,
    ImageFilesExport,
    drafted,
    noting_faults,
    with_suffix,
)
from tfrec_cli.ops.extract.naming import safe_name
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas.keys import (
    FILE_COLUMN_END,
    FILENAME_COLUMN,
    IMAGE_COLUMN_END,
    RECORD_PREFIX,
    SOURCE_ID_COLUMN,
)

_METADATA_KEYS = ("file_name", "split", "label", "label_name", "mask", "objects")
_OBJECT_ROLES = (*BoxesKind.roles, "object_mask")
_LONGEST_CELL = 4096


class _Prepared(NamedTuple):
    files: list[ImageFile]
    cells: dict[str, Any] | None  # of its row but for the files' names, if it gets one
    faults: list[str]  # of masks
    left_out: list[str]
    classes: list[Label]


class ImageFolderExport(ImageFilesExport[_Prepared]):
    """Writes each image into its class's folder, with a row of metadata."""

    only_in_parent = ("folder", "_metadata")

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        folder.refuse_existing(METADATA)
        self._metadata: IO[bytes] | None = None
        self._used_classes: set[Label] = set()
        spec = self.spec
        self._own_keys: set[str | None] = {one.key for one in spec.images}
        self._own_keys.update(one.key for one in spec.with_role("file"))

    def prepare(self, record: ExportRecord) -> _Prepared:
        files = self._files(record)
        images = [file for file in files if file.data and not file.key]
        has_others = any(file.data and file.key for file in files)
        if not (images if self.images else has_others):
            return _Prepared(files, None, [], [], [])
        example, row, faults = record.example, dict[str, Any](), list[str]()
        spec, written = self.spec.for_record(example), self._own_keys.copy()
        for kind in reversed(kinds_in(spec)):
            with noting_faults(faults):
                if cells := kind.export(example, spec):
                    row |= cells
                    written.update(spec.keys(kind.roles))
        if (synset := spec.key("synset")) and spec[synset].type is None:
            written.discard(synset)  # it is the class's name only where a manifest describes it
        if has_boxes(spec) and images and images[0].size:
            objects, keys = self.objects(record, images[0].size, faults)
            row["objects"] = _as_lists(objects)
            written |= keys
        for role, column in (("filename", FILENAME_COLUMN), ("source_id", SOURCE_ID_COLUMN)):
            if len(found := spec.values(example, role)) == 1:
                row[column] = found[0]
                written.add(spec.key(role))
        columns = _columns(example, spec, written)
        for name, keys, cell in _tensor_cells(example, spec, written):
            columns = {key: own for key, own in columns.items() if key not in keys} | {name: cell}
            written.update(keys)
        if columns or has_others:  # which tells `convert` not to look for a label among them
            row.setdefault("label", None)
        row |= {
            RECORD_PREFIX + key if _is_own_column(key) else key: c for key, c in columns.items()
        }
        classes = [*spec.numbers(example, "object_label"), *labels_of(example, spec)]
        left_out = keys_left_out(example, spec, written | columns.keys())
        return _Prepared(files, row, faults, left_out, classes)

    def _files(self, record: ExportRecord) -> list[ImageFile]:
        """A further image or file goes into a folder with the name of its key."""
        example, spec, name = record.example, self.spec, self.file_name(record)
        exporter = self.exporter._replace(removes_turns=has_geometry(spec.for_record(example)))
        files = self.image_files(record, name, exporter)
        for image in spec.pairs:
            own = name._replace(stem=f"{safe_name(image.key)}/{name.stem}")
            plain = exporter._replace(draws=False)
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

    def packed(
        self, record: ExportRecord, prepared: _Prepared, drafts: Drafts | None
    ) -> tuple[ExportRecord, _Prepared]:
        files = drafted(record, prepared.files, drafts)
        return record.without_content(), _Prepared(files, *prepared[1:])

    def add(self, record: ExportRecord, prepared: _Prepared) -> None:
        files = self.write(record, prepared.files)
        if prepared.cells is None:
            return
        self.report_masks(record, prepared.faults)
        if prepared.left_out:
            self.left_out.update(prepared.left_out)
        self._used_classes.update(prepared.classes)
        paths = self._paths(files)
        row = {"split": record.split} | paths | prepared.cells
        heads: list[dict[str, Any]] = [{"file_name": file.name} for file in files if not file.key]
        stems = [os.path.splitext(file.name)[0] for file in files]
        for name, cell in prepared.cells.items():
            if isinstance(cell, ExportedFile):
                row[name] = self._write_beside(stems[0], cell, record)
            elif isinstance(cell, ExportedFrames) and len(cell.files) == len(heads):
                del row[name]
                for head, stem, file in zip(heads, stems, cell.files, strict=False):
                    head[name] = self._write_beside(stem, file, record)
            elif isinstance(cell, ExportedFrames):
                numbered = ((f"{stems[0]}-{n:03d}", file) for n, file in enumerate(cell.files))
                row[name] = [self._write_beside(*one, record) for one in numbered]
        self._metadata = self._metadata or self.folder.create(METADATA)
        if not heads:  # a record without images starts its row with its first file
            column = next(iter(paths))
            heads = [{column: paths[column]}]
        for head in heads:
            self._metadata.write(json.dumps(head | row).encode() + b"\n")

    def _write_beside(self, stem: str, file: ExportedFile, record: ExportRecord) -> str:
        data = without_turn(file.data, MAX_PIXELS) if file.suffix == ".png" else file.data
        return self.folder.write(f"{file.folder}/{stem}{file.suffix}", data, record.number)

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


def _columns(example: Example, spec: RecordSpec, written: Container[str | None]) -> dict[str, Any]:
    """The features that have no place of their own, as far as a table can hold them."""
    return {
        key: json_value(feature, spec[key])
        for key, feature in sorted(example.features.items())
        if feature.kind
        and key not in written
        and not (spec[key].follows_from_image or spec[key].role in _OBJECT_ROLES)
        and _fits_a_cell(feature)
    }


def _tensor_cells(
    example: Example, spec: RecordSpec, written: Container[str | None]
) -> Iterator[tuple[str, set[str | None], Any]]:
    """The name, the keys and the cell of each declared tensor that is packed into bytes."""
    for one in spec.specs.values():
        layout = one.layout
        if not (layout and layout.encoding in ("bytes", "zlib") and one.key == layout.key):
            continue
        if one.key not in written and not one.storage and example.values(one.key):
            with contextlib.suppress(SampleError):  # it is then counted as not stored
                cell, count = _nested_lists(tensor_array(example, layout))
                if count <= _LONGEST_CELL:
                    yield layout.name, {*layout.keys}, cell


def _nested_lists(array: Array) -> tuple[Any, int]:
    """An array as JSON, which has no NaN, and the number of its values."""
    if array.dtype == object:
        rows = list(map(_nested_lists, array))
        return [row for row, _ in rows], sum(count for _, count in rows)
    if array.size > _LONGEST_CELL:
        return None, array.size
    return np.where(
        np.isfinite(array), array.astype(object), array.astype(str)
    ).tolist(), array.size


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
