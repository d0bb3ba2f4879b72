"""What the exports for detectors share: images, a list of objects for each, and the classes."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.features import feature_kind
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.images.geometry import Size
from tfrec_cli.ops.extract.export import ExportRecord, without_images
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.imagefiles import (
    FileName,
    ImageExporter,
    ImageFile,
    ImageFilesExport,
    drafted,
    noting_faults,
)

Object = dict[str, Any]  # its properties under COCO's names


class ExportedImage(NamedTuple):
    """An image that has been written."""

    stored_id: str | None
    name: str  # its path under DIR
    size: Size
    objects: list[Object]


class _Annotation(NamedTuple):
    objects: list[Object]
    keys: set[str | None]  # that they come from
    faults: list[str]


class _Prepared(NamedTuple):
    files: list[ImageFile]
    annotations: list[_Annotation | None]  # of each file that is an image


class DetectionExport(ImageFilesExport[_Prepared]):
    """Writes the images at once, and collects their objects for `close`."""

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        self.by_split: dict[str, list[ExportedImage]] = defaultdict(list)
        self.categories = dict(self.spec.class_names) if has_boxes(self.spec) else {}
        self._ids = {name: number for number, name in self.categories.items()}
        self._stored_names: dict[int, str] = {}
        self._last_category = max(self.categories, default=0)

    def prepare(self, record: ExportRecord) -> _Prepared:
        """Readers turn a photo by its EXIF tag, and a record's boxes are for it as stored."""
        exporter = self.exporter._replace(removes_turns=True)
        files = self.image_files(record, self.file_name(record), exporter)
        sizes = (file.size for file in files if file.data)
        return _Prepared(files, [size and self._annotation(record, size) for size in sizes])

    def _annotation(self, record: ExportRecord, size: Size) -> _Annotation:
        objects, keys = self.objects(record, size, faults := list[str]())
        for one in (one for one in objects if "segmentation" in one):
            with noting_faults(faults):
                one["segmentation"] = self.outline(one, one.pop("segmentation"), size)
        return _Annotation(objects, keys, faults)

    def outline(self, one: Object, segmentation: Any, size: Size) -> Any:
        """An object's polygons or run lengths, if this format has a place for them.

        It may run in a worker.
        """
        return None

    def packed(
        self, record: ExportRecord, prepared: _Prepared, drafts: Drafts | None
    ) -> tuple[ExportRecord, _Prepared]:
        files = drafted(record, prepared.files, drafts)
        return without_images(record, self.images), prepared._replace(files=files)

    def add(self, record: ExportRecord, prepared: _Prepared) -> None:
        spec, example = self.spec, record.example
        written: set[str | None] = {one.key for one in self.images}
        stored_id = next(map(str, spec.values(example, "source_id")), None)
        files = self.write(record, prepared.files)
        for file, annotation in zip(files, prepared.annotations, strict=True):
            if not (file.size and annotation):
                continue
            objects, keys, faults = annotation
            self.report_masks(record, faults)
            for one in objects:
                one["category_id"] = self._category(
                    one.pop("category_name"), one.pop("category", None)
                )
            image = ExportedImage(stored_id, file.name, file.size, objects)
            written |= self.take(record, image, keys)
            if not self._template or storage.stem_of(spec.filename(example) or "") in file.name:
                written.add(spec.key("filename"))
            self.by_split[record.split].append(image)
        self.account_for(example, spec, written)

    def take(
        self, record: ExportRecord, image: ExportedImage, keys: set[str | None]
    ) -> set[str | None]:
        """Return the keys that the format has a place for. `keys` are those of the objects."""
        raise NotImplementedError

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
        self.categories.setdefault(number, name)
        return number


class PairedFilesExport(DetectionExport):
    """A format that pairs each image with its annotation by their stem."""

    properties: ClassVar[tuple[str, ...]]  # those of an object that it has a place for
    written_kinds: ClassVar[tuple[str, ...]]  # the kinds of feature that those are from
    _FLAGS = ("iscrowd", "difficult", "truncated", "pose")

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        self._stems: set[str] = set()
        self._roles = {"boxes"}.union(*(feature_kind(one).roles for one in self.written_kinds))

    def file_name(self, record: ExportRecord, fields: Mapping[str, object] = {}) -> FileName:
        """`--name` gives a path in the folder of images."""
        name = super().file_name(record, fields)
        if not name.picks_format:
            return name
        return name._replace(stem=f"{self.folder_for(record)}/{name.stem}")

    def write(self, record: ExportRecord, image_files: list[ImageFile]) -> list[ImageFile]:
        """`a.jpg` and `A.png` would share their annotation, and lists are cut at spaces."""
        renamed = []
        for file in image_files:
            folder = storage.parent(file.name)
            name, suffix = os.path.splitext(storage.name_of(file.name))
            stem = wanted = f"{folder}/{'_'.join(name.split())}"
            while stem.casefold() in self._stems:
                stem += f"-{record.number}" if stem == wanted else "_"
            self._stems.add(stem.casefold())
            self.folder.refuse_existing(stem + suffix)
            renamed.append(file._replace(name=stem + suffix))
        return super().write(record, renamed)

    def take(
        self, record: ExportRecord, image: ExportedImage, keys: set[str | None]
    ) -> set[str | None]:
        for one in image.objects:
            for flag in set(self._FLAGS) - set(self.properties):
                self.not_stored[f'"{flag}" fields'] += one.get(flag) not in (None, 0, "Unspecified")
            for name in one.keys() - {"bbox", "category_id", *self.properties}:
                del one[name]
        spec = self.spec.for_record(record.example)
        return {key for key in keys if spec[key or ""].role in self._roles}
