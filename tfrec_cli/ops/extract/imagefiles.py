"""Naming and writing a record's images, for the formats that have image files."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import corners_of, fits_boxes
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.jsonvalues import json_value
from tfrec_cli.features.label import label_name_of, label_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images import probe
from tfrec_cli.images.arrayfiles import npy_bytes
from tfrec_cli.images.colour import fitted_mean
from tfrec_cli.images.draw import Canvas
from tfrec_cli.images.formats import describe_impostor, sniff, suffix_for
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.pixels import Pixels, as_array, eight_bit, encode, fits_png, shape_of
from tfrec_cli.images.tiff import encode_bands
from tfrec_cli.images.turntags import without_turn
from tfrec_cli.ops.extract.export import Export, ExportRecord, Prepared
from tfrec_cli.ops.extract.folder import Draft, Drafts, OutputFolder
from tfrec_cli.ops.extract.naming import NameTemplate, safe_name
from tfrec_cli.records.example import Example

FORMAT_OF_SUFFIX = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".png": "png",
    ".bmp": "bmp",
    ".gif": "gif",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".webp": "webp",
    ".npy": "npy",
}
METADATA = "metadata.jsonl"
_UNLABELLED = "unlabelled"


class FileName(NamedTuple):
    """The name of an image file, before its format is known."""

    stem: str  # the path under DIR
    suffix: str  # one of FORMAT_OF_SUFFIX in any case, or nothing
    picks_format: bool

    def format_or(self, usual: str) -> str:
        return FORMAT_OF_SUFFIX[self.suffix.lower()] if self.picks_format and self.suffix else usual

    def for_format(self, image_format: str) -> str:
        fits = FORMAT_OF_SUFFIX.get(self.suffix.lower()) == image_format
        return self.stem + (self.suffix if fits else suffix_for(image_format))


class ImageFile(NamedTuple):
    """An image file to write."""

    name: str
    data: bytes | Draft  # empty if there is nothing to write
    size: tuple[int, int] | None  # width and height, unless the image is damaged
    fault: str | None = None
    not_stored: tuple[str, ...] = ()
    key: str | None = None  # of a further image, or of a file that is no image


def drafted(record: ExportRecord, files: list[ImageFile], drafts: Drafts | None) -> list[ImageFile]:
    return [
        file._replace(data=drafts.write(record.number, file.data))
        if drafts and file.data and isinstance(file.data, bytes)
        else file
        for file in files
    ]


class ImageExporter(NamedTuple):
    """Turns a record's images into files, with the mean added or annotations drawn if asked."""

    spec: RecordSpec
    mean: Array | None
    draws: bool
    removes_turns: bool = False  # that an EXIF tag asks for

    def values(self, example: Example, feature: ImageStorage, item: Any) -> Pixels:
        """The values as they are stored, or with their mean, the 8-bit pixels that they were."""
        pixels = feature.pixels(example, item)
        if self.mean is None:
            return pixels
        restored = as_array(pixels) + fitted_mean(self.mean, as_array(pixels))
        return np.asarray(np.clip(np.rint(np.nan_to_num(restored)), 0, 255), np.uint8)

    def file_or_fault(
        self, example: Example, feature: ImageStorage, item: Any, name: FileName
    ) -> ImageFile:
        try:
            return self._image_file(example, feature, item, name)
        except SampleError as error:
            return ImageFile(name.stem, b"", None, str(error))

    def _image_file(
        self, example: Example, feature: ImageStorage, item: Any, name: FileName
    ) -> ImageFile:
        data = feature.stored_bytes(item) if feature.form == "encoded" else b""
        stored = sniff(data)
        if data and not stored:
            if found := file_type(data):
                return ImageFile(with_suffix(name.stem, f".{found}"), data, None)
            return ImageFile(f"{name.stem}.bin", data, None, describe_impostor(data))
        if stored and name.format_or(stored) == stored and not self.draws and self.mean is None:
            file = _as_stored(name.for_format(stored), example, feature, item)
            if not (self.removes_turns and file.size):
                return file
            data = without_turn(data, feature.max_pixels)
            return file._replace(name=name.for_format(str(sniff(data))), data=data)
        return self.file_of(self.values(example, feature, item), example, feature, item, name)

    def file_of(
        self,
        stored_values: Pixels,
        example: Example,
        feature: ImageStorage,
        item: Any,
        name: FileName,
    ) -> ImageFile:
        """A new file for the values of an item, or for some of them."""
        is_jpeg = feature.form == "encoded" and sniff(feature.stored_bytes(item)) == "jpeg"
        target = name.format_or("jpeg" if is_jpeg else "png")
        is_array = isinstance(stored_values, np.ndarray) or target == "npy"
        if (
            is_array
            and not self.draws
            and (exact := self._exact_file(stored_values, feature, name))
        ):
            return exact
        if target == "npy":
            raise SampleError("--draw needs an image file, and not .npy")
        pixels = feature.viewable(stored_values)
        height, width, _ = shape_of(pixels)
        if self.draws:
            canvas = Canvas(pixels)
            spec = self.spec.for_record(example)
            for kind in reversed(kinds_in(spec)):
                kind.draw(example, spec, canvas)
            pixels = canvas.finish()
        pixels = pixels if target == "png" else eight_bit(pixels)
        encoded, channels = encode(pixels, target)
        lost = () if self.draws else losses(stored_values, pixels, channels)
        return ImageFile(name.for_format(target), encoded, (width, height), None, lost)

    def _exact_file(self, found: Pixels, feature: ImageStorage, name: FileName) -> ImageFile | None:
        """Deep values go back into the TIFF, .npy or 16-bit PNG file that their name asks for."""
        pixels = as_array(found)
        wanted, (height, width, bands) = FORMAT_OF_SUFFIX.get(name.suffix.lower()), pixels.shape
        is_asked = name.picks_format or self.spec[feature.key].encoding == "raw"
        is_deep = not fits_png(pixels)
        if wanted == "npy" and (name.picks_format or (is_asked and is_deep)):
            return ImageFile(name.for_format(wanted), npy_bytes(pixels), (width, height))
        if wanted == "tiff" and is_asked and is_deep and find_spec("tifffile"):
            return ImageFile(name.for_format(wanted), encode_bands(pixels), (width, height))
        is_sixteen_bit = pixels.dtype == np.uint16 and feature.value_range[1] > 255
        if (
            wanted == "png"
            and self.spec[feature.key].encoding == "raw"
            and is_sixteen_bit
            and bands <= 4
        ):
            return ImageFile(name.for_format(wanted), encode(pixels, wanted)[0], (width, height))
        return None


@contextlib.contextmanager
def noting_faults(faults: list[str]) -> Iterator[None]:
    """Collect a bad mask's error, so that the rest of its record is still written."""
    try:
        yield
    except SampleError as error:
        faults.append(str(error))


def with_suffix(name: str, suffix: str) -> str:
    return name if name.lower().endswith(suffix.lower()) else name + suffix


def losses(stored: Pixels, shown: Pixels, channels: int) -> tuple[str, ...]:
    """What a file lacks of the stored values: an item for each band, and one for the bits."""
    bands = shape_of(stored)[2]
    lost = ("bands" if bands > 4 else "alpha channels",) * max(bands - channels, 0)
    if isinstance(stored, np.ndarray) and stored.dtype != as_array(shown).dtype:
        return (*lost, f"exact {stored.dtype.name} arrays")
    return lost


def _as_stored(name: str, example: Example, feature: ImageStorage, item: bytes) -> ImageFile:
    data = feature.stored_bytes(item)
    try:
        if header := probe.read_header(data, feature.max_pixels):
            return ImageFile(name, data, (header.width, header.height))
        height, width, _ = shape_of(feature.pixels(example, item))
    except SampleError as error:
        return ImageFile(name, data, None, str(error))
    return ImageFile(name, data, (width, height))


class ImageFilesExport(Export[Prepared]):
    """The base class of the formats that write image files."""

    only_in_parent: ClassVar[tuple[str, ...]] = ("folder",)

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__()
        self.folder, self.exporter, self.spec = folder, exporter, exporter.spec
        self._template = NameTemplate(template) if template else None
        self.images = [image for image in self.spec.images if image not in self.spec.pairs]

    def folder_for(self, record: ExportRecord) -> str:
        split, name = safe_name(record.split), label_name_of(record.example, self.spec)
        return split if name is None else f"{split}/{safe_name(name)}"

    def drafts_in(self, folder: OutputFolder) -> Drafts:
        return folder.drafts()

    def image_files(
        self, record: ExportRecord, file_name: FileName, exporter: ImageExporter
    ) -> list[ImageFile]:
        (stem, suffix, picks_format), image_files = file_name, []
        for feature in self.images:
            items = feature.items(record.example)
            key = f"-{safe_name(feature.key)[-40:]}" if len(self.images) > 1 else ""
            for number, item in enumerate(items):
                frame = f"-{number:03d}" if len(items) > 1 or feature.is_series else ""
                if self.spec.key("media_id"):  # the clips of one video have one name
                    frame = f"-{record.number:06d}/{number:06d}"
                name = FileName(stem + key + frame, suffix, picks_format)
                image_files.append(exporter.file_or_fault(record.example, feature, item, name))
        return image_files

    def file_name(self, record: ExportRecord, fields: Mapping[str, object] = {}) -> FileName:
        """`fields` are more for `--name`."""
        stem, suffix = os.path.splitext(self._name(record, fields))
        if suffix.lower() not in FORMAT_OF_SUFFIX:
            stem, suffix = stem + suffix, ""
        return FileName(stem, suffix, picks_format=bool(self._template))

    def write(self, record: ExportRecord, image_files: list[ImageFile]) -> list[ImageFile]:
        """Return the files that were written, under the names that they got."""
        if not image_files:
            self.report(record, f"it holds no {'image' if self.images else 'file'}")
        written = []
        for image in image_files:
            if image.data:
                name = self.folder.write(image.name, image.data, record.number)
                written.append(image._replace(name=name))
                self.not_stored.update(image.not_stored)
            if image.fault:
                outcome = "written as it is stored" if image.data else "not written"
                self.report(record, f"{outcome}: {image.fault}")
        self.unwritten += len(image_files) - len(written)
        return written

    def objects(
        self, record: ExportRecord, size: Size, faults: list[str]
    ) -> tuple[list[dict[str, Any]], set[str | None]]:
        """Each object's properties, with its box in pixels, and the keys that these come from."""
        lists: dict[str, Sequence[Any]] = {}
        spec = self.spec.for_record(record.example)
        count, keys = len(corners_of(record.example, spec)), set[str | None]()
        for kind in reversed(kinds_in(spec)):
            with noting_faults(faults):
                if found := kind.export_objects(record.example, spec, size):
                    for name, cells in (one for one in found.items() if len(one[1]) == count):
                        # Of two kinds that have a property, the first to give a value counts.
                        pairs = zip(lists.get(name, cells), cells, strict=True)
                        lists[name] = [first or second for first, second in pairs]
                    keys.update(map(spec.key, kind.roles))
        whole = {key for key in keys if key and fits_boxes(record.example, spec, key, count)}
        objects = [{name: one[number] for name, one in lists.items()} for number in range(count)]
        return objects, {*whole, spec.key("boxes")}

    def report_masks(self, record: ExportRecord, faults: Sequence[str]) -> None:
        for fault in faults:
            self.report(record, f"a mask or an outline is not written: {fault}")
        self.unwritten += len(faults)

    def _name(self, record: ExportRecord, fields: Mapping[str, object]) -> str:
        stored = self.spec.filename(record.example) or ""
        filename = storage.name_of(stored.replace("\\", "/")) or f"{record.number:06d}"
        if self._template:
            name = self._template.fill({**self._fields(record, filename), **fields})
        else:
            name = f"{self.folder_for(record)}/{safe_name(filename)}"
        return f"_{name}" if name.startswith(f"{METADATA}/") else name

    def _fields(self, record: ExportRecord, filename: str) -> dict[str, object]:
        example = record.example
        scalars = {
            key: json_value(feature, brief=True)
            for key, feature in example.features.items()
            if len(feature.values) == 1
        }
        label = label_of(example, self.spec)
        return scalars | {
            "index": record.number,
            "split": record.split,
            "label": _UNLABELLED if label is None else label,
            "label_name": label_name_of(example, self.spec) or _UNLABELLED,
            "filename": filename,
            "stem": storage.stem_of(filename),
        }
