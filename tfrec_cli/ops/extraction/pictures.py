"""One record's pictures as files, and its annotations in pixels."""

import io
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli import storage, values
from tfrec_cli.errors import SampleError
from tfrec_cli.images import probe
from tfrec_cli.images.colour import fitted_mean
from tfrec_cli.images.draw import draw
from tfrec_cli.images.formats import describe_impostor, sniff, suffix_for
from tfrec_cli.images.outlines import run_lengths
from tfrec_cli.images.pixels import Array, Pixels, as_array, cast, eight_bit, encode, shape_of
from tfrec_cli.images.scene import Marks
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.view import View

WRITABLE = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".png": "png",
    ".bmp": "bmp",
    ".gif": "gif",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".webp": "webp",
}


class Record(NamedTuple):
    number: int  # among all records read, whether or not `--where` keeps them
    split: str
    place: str
    example: Example | None
    payload: bytes


class Picture(NamedTuple):
    name: str  # with the extension of its format
    data: bytes
    size: tuple[int, int] | None  # width and height, unless the image is damaged
    fault: str | None = None


class Developer(NamedTuple):
    view: View
    mean: Array | None
    draws: bool

    def pixels(self, example: Example, field: ImageField, item: Any) -> Pixels:
        pixels = field.pixels(example, item)
        if self.mean is None:
            return field.viewable(pixels)
        restored = as_array(pixels) + fitted_mean(self.mean, as_array(pixels))
        return np.asarray(np.clip(np.rint(restored), 0, 255), np.uint8)

    def picture(
        self, example: Example, field: ImageField, item: Any, name: str, *, name_rules: bool
    ) -> Picture:
        """The stored bytes if they will do. With `name_rules`, the extension picks the format."""
        data = field.stored_bytes(item) if field.storage == "encoded" else b""
        stored, named = sniff(data), WRITABLE.get(storage.suffix_of(name))
        target = (
            (named if name_rules else None)
            or (stored if not self.draws or stored == "jpeg" else None)
            or "png"
        )
        stem = name[: len(name) - len(storage.suffix_of(name))] if named else name
        name = name if named == target else stem + suffix_for(target)
        if data and not stored:
            return Picture(f"{stem}.bin", data, None, describe_impostor(data))
        if stored == target and not self.draws and self.mean is None:
            try:
                header = probe.read_header(data, values.MAX_PIXELS, whole=False)
                height, width = (
                    (header.height, header.width)
                    if header
                    else shape_of(field.pixels(example, item))[:2]
                )
            except SampleError as error:
                return Picture(name, data, None, str(error))
            return Picture(name, data, (width, height))
        pixels = self.pixels(example, field, item)
        pixels = draw(pixels, self.view.marks(example)) if self.draws else pixels
        height, width, _ = shape_of(pixels)
        return Picture(
            name,
            encode(pixels if target == "png" else eight_bit(pixels), target)[0],
            (width, height),
        )

    def mask_file(self, example: Example) -> tuple[str, bytes] | None:
        """The mask as a PNG of class values, or as .npy if a PNG cannot hold them."""
        field = self.view.mask
        items = field.items(example) if field else ()
        if not field or not items:
            return None
        if field.storage == "encoded":
            return suffix_for(sniff(data := field.stored_bytes(items[0])) or "bin"), data
        mask = field.mask(example, items[0])
        try:
            return ".png", encode(
                cast(mask, "uint8" if mask.max() < 256 else "uint16", "")[..., None], "png"
            )[0]
        except SampleError:
            np.save(buffer := io.BytesIO(), mask)
            return ".npy", buffer.getvalue()

    def objects(self, example: Example, size: tuple[int, int]) -> list[dict[str, Any]]:
        """Each object under COCO's and Pascal VOC's names, with its box as x, y, width, height."""
        view = self.view
        marks = view.marks(example) if "object_mask" in view.roles else Marks(view.boxes(example))
        roles = {
            "category": "label",
            "iscrowd": "crowd",
            "area": "area",
            "difficult": "difficult",
            "truncated": "truncated",
            "pose": "view",
        }
        lists = {name: view.values(example, f"object_{role}") for name, role in roles.items()}
        lists["segmentation"] = list(map(run_lengths, marks.instances))
        objects = []
        for number, box in enumerate(marks.boxes):
            width, height = size if isinstance(box.xmin, float) else (1, 1)
            corners = (
                box.xmin * width,
                box.ymin * height,
                (box.xmax - box.xmin) * width,
                (box.ymax - box.ymin) * height,
            )
            fields = {
                name: found[number]
                for name, found in lists.items()
                if len(found) == len(marks.boxes)
            }
            objects.append(
                {"bbox": [round(c, 3) for c in corners], "category_name": box.label} | fields
            )
        return objects
