"""`extract --crops`: the box of each object as an image, in the folder of its class."""

from typing import ClassVar, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.boxes import (
    CORNERS,
    as_fractions,
    corners_of,
    object_classes,
    object_names,
    uneven_lists,
)
from tfrec_cli.images.draw import drawable
from tfrec_cli.images.geometry import pixel_window
from tfrec_cli.images.pixels import Pixels, shape_of
from tfrec_cli.ops.extract.export import ExportRecord, keys_left_out
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter, ImageFile, ImageFilesExport, drafted
from tfrec_cli.ops.extract.naming import free_name, safe_name

_WRITTEN_ROLES = (*CORNERS, "boxes", "object_label", "object_name", "filename")


class _Crops(NamedTuple):
    files: list[ImageFile]  # without `--name`, their names lack the folders
    classes: list[str]
    empty: int  # boxes without a pixel
    left_out: list[str]


class CropsExport(ImageFilesExport[_Crops]):
    """Decodes each image once for all its objects."""

    only_in_parent: ClassVar[tuple[str, ...]] = ("folder", "_folders", "_taken")

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        self._folders: dict[str, str] = {}  # of each class
        self._taken: set[str] = set()

    def folder_for(self, record: ExportRecord) -> str:
        return safe_name(record.split)

    def prepare(self, record: ExportRecord) -> _Crops:
        example, image = record.example, self.images[0]
        spec, items = self.spec.for_record(example), image.items(example)
        if fault := uneven_lists(example, spec):
            raise SampleError(fault)
        left_out = keys_left_out(example, spec, {image.key, *spec.keys(_WRITTEN_ROLES)})
        if not (boxes := corners_of(example, spec)):
            return _Crops([], [], 0, left_out)
        if len(items) != 1:
            raise SampleError(f'it has {len(items)} images under "{image.key}", and not one')
        whole = self.exporter.values(example, image, items[0])
        size, files, classes = shape_of(whole)[1::-1], [], []
        rows = as_fractions(boxes, size), object_classes(example, spec), object_names(example, spec)
        for number, (box, label, name) in enumerate(zip(*rows, strict=True)):
            left, top, right, bottom = window = pixel_window(drawable(box), size)
            if left == right or top == bottom:
                continue
            own = self.file_name(record, {"object": number, "label": label, "label_name": name})
            if not own.picks_format:
                own = own._replace(stem=f"{own.stem.partition('/')[2]}-{number}")
            if isinstance(whole, np.ndarray):
                part: Pixels = whole[top:bottom, left:right]
            else:
                part = whole.crop(window)
            files.append(self.exporter.file_of(part, example, image, items[0], own))
            classes.append(name)
        return _Crops(files, classes, len(boxes) - len(files), left_out)

    def packed(
        self, record: ExportRecord, prepared: _Crops, drafts: Drafts | None
    ) -> tuple[ExportRecord, _Crops]:
        files = drafted(record, prepared.files, drafts)
        return record.without_content(), prepared._replace(files=files)

    def add(self, record: ExportRecord, prepared: _Crops) -> None:
        files = prepared.files
        if not self._template:
            folders = (f"{self.folder_for(record)}/{self._folder(n)}" for n in prepared.classes)
            pairs = zip(folders, files, strict=True)
            files = [file._replace(name=f"{folder}/{file.name}") for folder, file in pairs]
        if files:
            self.write(record, files)
        self.not_stored["empty boxes"] += prepared.empty
        self.not_stored["objectless images"] += not (files or prepared.empty)
        self.left_out.update(prepared.left_out)

    def _folder(self, name: str) -> str:
        """Two classes never share one, although file systems allow fewer names."""
        if name not in self._folders:
            self._folders[name] = free_name(safe_name(name), 2, self._taken)
        return self._folders[name]

    def close(self) -> None:
        if changed := [name for name, folder in self._folders.items() if name != folder]:
            self.notes.append(
                f'the class "{changed[0]}" has the folder {self._folders[changed[0]]}'
            )
