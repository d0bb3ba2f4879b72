"""`extract --as voc`: Pascal VOC's folders, with its lists of each split."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import printable, valid_text
from tfrec_cli.dataset.classfiles import LARGEST_LISTED_ID, label_lines
from tfrec_cli.features.boxes import CORNERS, has_boxes
from tfrec_cli.features.image.maskchecks import names_mask_classes
from tfrec_cli.features.mask import mask_of
from tfrec_cli.features.objectmasks import ObjectMasksKind
from tfrec_cli.images.maskcolours import VOID
from tfrec_cli.images.pixels import cast
from tfrec_cli.ops.extract.detection import ExportedImage, PairedFilesExport
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter, noting_faults
from tfrec_cli.ops.extract.naming import safe_name

_IMAGES = "JPEGImages"
# VOC's colours: the bits of an index are dealt out to red, green and blue, from their highest down.
_PALETTE = [
    sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
    for index in range(256)
    for channel in range(3)
]


class VocExport(PairedFilesExport):
    """Writes an image's XML and masks with it, and the lists at the end."""

    properties = ("difficult", "truncated", "pose")
    written_kinds = ("boxes",)

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        for name in ("Annotations", "ImageSets", "SegmentationClass", "SegmentationObject"):
            folder.refuse_existing(name)
        self._lists: dict[str, list[str]] = defaultdict(list)

    def folder_for(self, record: ExportRecord) -> str:
        return _IMAGES

    def take(
        self, record: ExportRecord, image: ExportedImage, keys: set[str | None]
    ) -> set[str | None]:
        written, split = super().take(record, image, keys), safe_name(record.split)
        stem = os.path.splitext(image.name.removeprefix(f"{_IMAGES}/"))[0]
        if has_boxes(self.spec):
            self.folder.write(f"Annotations/{stem}.xml", self._xml(record, image), record.number)
            self._lists[f"Main/{split}"].append(stem)
        is_segmented = False
        with noting_faults(faults := list[str]()):
            for folder, key, mask in self._masks(record, image):
                self.folder.write(f"{folder}/{stem}.png", _palette_png(mask), record.number)
                written, is_segmented = written | {key}, True
        self.report_masks(record, faults)
        if is_segmented:
            self._lists[f"Segmentation/{split}"].append(stem)
        image.objects.clear()
        return written

    def _xml(self, record: ExportRecord, image: ExportedImage) -> bytes:
        def add(parent: ElementTree.Element, **children: object) -> None:
            for tag, value in children.items():
                ElementTree.SubElement(parent, tag).text = printable(valid_text(str(value)))

        root, (width, height) = ElementTree.Element("annotation"), image.size
        depth = next(iter(self.spec.numbers(record.example, "channels")), 3)
        add(root, folder=_IMAGES, filename=storage.name_of(image.name))
        add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=depth)
        add(root, segmented=int(bool(self.spec.masks or self.spec.key("object_mask"))))
        for one in image.objects:
            element, (x, y, across, down) = ElementTree.SubElement(root, "object"), one["bbox"]
            add(
                element,
                name=self.categories[one["category_id"]],
                pose=one.get("pose") or "Unspecified",
            )
            add(
                element,
                truncated=int(one.get("truncated", 0) > 0),
                difficult=one.get("difficult", 0),
            )
            sides = (f"{side:.2f}".rstrip("0").rstrip(".") for side in (x, y, x + across, y + down))
            add(ElementTree.SubElement(element, "bndbox"), **dict(zip(CORNERS, sides, strict=True)))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=False)) + b"\n"

    def _masks(
        self, record: ExportRecord, image: ExportedImage
    ) -> Iterator[tuple[str, str | None, Array]]:
        """An object's number is its place in the XML. A smaller one is painted over a larger."""
        example, spec = record.example, self.spec
        if (classes := mask_of(example, spec)) is not None:
            yield "SegmentationClass", spec.masks[0].key, classes
        makers = ObjectMasksKind().decode(example, spec, None)
        if not spec.key("object_mask") or len(makers) != len(image.objects):
            return
        if len(makers) >= VOID:
            raise SampleError(f"SegmentationObject holds {VOID - 1} objects, and not {len(makers)}")
        ids, overlaps = np.zeros(image.size[::-1], np.uint8), False
        areas = [one["bbox"][2] * one["bbox"][3] for one in image.objects]
        for place in sorted(range(len(makers)), key=lambda place: -areas[place]):
            if (region := makers[place]() != 0).shape != ids.shape:
                raise SampleError("an object's mask is not the size of its image")
            overlaps |= bool(ids[region].any())
            ids[region] = place + 1
        self.not_stored["mask overlaps"] += overlaps
        yield "SegmentationObject", spec.key("object_mask"), ids

    def close(self) -> None:
        for name, stems in self._lists.items():
            with self.folder.create(f"ImageSets/{name}.txt") as file:
                file.write("".join(f"{stem}\n" for stem in stems).encode())
        names = self.spec.class_names
        is_listable = names and 0 <= min(names) <= max(names) <= LARGEST_LISTED_ID
        if self._lists and self.spec.masks and is_listable and names_mask_classes(self.spec):
            with self.folder.create("class_names.txt") as file:
                file.write(label_lines({name: number for number, name in names.items()}))
        images = (image for own in self.by_split.values() for image in own)
        if not all(image.name.endswith(".jpg") for image in images):
            self.notes.append(
                "some images are not called .jpg, which most readers of VOC expect; "
                "--name '{stem}.jpg' makes them so"
            )


def _palette_png(mask: Array) -> bytes:
    image = Image.fromarray(cast(mask, "uint8", "VOC's masks have 8 bits"))
    image.putpalette(_PALETTE)
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
