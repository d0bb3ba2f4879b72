"""Turning a record into a row of a batch: images are decoded, and annotations move with them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError
from tfrec_cli.images import probe
from tfrec_cli.images.pixels import as_array, eight_bit, is_plain_jpeg, shape_of, with_color
from tfrec_cli.images.render import open_jpeg
from tfrec_cli.images.scene import Marks, Scene
from tfrec_cli.images.transforms import Step, gives_floats, run_steps
from tfrec_cli.infer.roles import CORNERS, Described
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.view import View

Row = dict[str, Any]  # a list of values, or a picture's array, for each key


class RowDecoder:
    def __init__(
        self,
        view: View,
        described: Described,
        examples: Sequence[Example],
        steps: tuple[Step, ...],
        color: str | None,
    ) -> None:
        self._view, self._steps = view, steps
        self._held_out_steps = tuple(step for step in steps if not step.is_random)
        self._gives_floats = any(map(gives_floats, steps))
        self._is_changed = bool(steps or color)
        self._colors = {
            image.key: color or _usual_color(image, examples, described) for image in view.images
        }

    def row(self, example: Example, split: str, seed: str) -> Row:
        row: Row = {key: found.values for key, found in example.features.items() if found.kind}
        for key, features in (example.sequences or {}).items():
            row[key] = [feature.values for feature in features]
        steps = self._steps
        if steps and values.is_held_out(split):
            steps = self._held_out_steps
        for image in self._view.images:
            is_main = image is self._view.images[0]
            marks = self._numbered_marks(example) if is_main else Marks()
            opened = [self._open(example, image, item, steps) for item in image.items(example)]
            if not opened:
                raise SampleError(f'it has no image under "{image.key}"')
            scenes = [run_steps(replace(scene, marks=marks), steps, seed) for scene in opened]
            row[image.key] = self._pixels(image, scenes)
            if is_main:
                self._store_masks(row, scenes[0])
            if is_main and self._is_changed:
                self._restate_size(row, scenes[0])
                self._restate_objects(row, len(marks.boxes), opened[0], scenes[0])
        return row

    def _open(self, example: Example, image: ImageField, item: Any, steps: Sequence[Step]) -> Scene:
        color = self._colors[image.key]
        if image.storage != "encoded":
            return Scene.of(with_color(image.pixels(example, item), color), Marks())
        data = image.stored_bytes(item)
        header = probe.read_header(data, values.MAX_PIXELS, whole=False)
        if header and is_plain_jpeg(header):
            scene = open_jpeg(data, header, steps, color)
            return replace(scene, pixels=with_color(scene.pixels, color))
        return Scene.of(with_color(eight_bit(image.pixels(example, item)), color), Marks())

    def _pixels(self, image: ImageField, scenes: list[Scene]) -> Any:
        frames = [as_array(scene.pixels) for scene in scenes]
        if len({frame.shape for frame in frames}) > 1:
            raise SampleError(f'the pictures under "{image.key}" differ in shape; pass resize=')
        pixels = np.stack(frames) if len(frames) > 1 or image.in_sequence else frames[0]
        return pixels.astype(np.float32) if self._gives_floats else pixels

    def _numbered_marks(self, example: Example) -> Marks:
        """Each box is labelled with its number, to tell which objects a crop has kept."""
        if not (self._view.mask or self._view.has_boxes):
            return Marks()
        marks = self._view.marks(example)
        boxes = tuple(box._replace(label=n, area=1.0) for n, box in enumerate(marks.boxes))
        return replace(marks, boxes=boxes)

    def _store_masks(self, row: Row, scene: Scene) -> None:
        if self._view.mask:
            row[self._view.mask.key] = scene.marks.mask
        if key := self._view.roles.get("object_mask"):
            height, width, _ = shape_of(scene.pixels)
            row[key] = np.array(list(scene.marks.instances), np.uint8).reshape(-1, height, width)

    def _restate_size(self, row: Row, scene: Scene) -> None:
        roles, shape = self._view.roles, shape_of(scene.pixels)
        for role, side in zip(("height", "width", "channels"), shape, strict=True):
            if role in roles:
                row[roles[role]] = [side]
        if self._gives_floats and "dtype" in roles:
            row[roles["dtype"]] = [b"float32"]

    def _restate_objects(self, row: Row, count: int, before: Scene, after: Scene) -> None:
        roles, boxes = self._view.roles, after.marks.boxes
        for role, key in roles.items():
            is_list_of_objects = role.startswith("object_") and role != "object_mask"
            if is_list_of_objects and len(row.get(key, ())) == count:
                row[key] = [row[key][box.label] for box in boxes]
        if areas := row.get(roles.get("object_area", "")):
            growth = after.size[0] * after.size[1] / (before.size[0] * before.size[1])
            pairs = zip(areas, boxes, strict=False)
            row[roles["object_area"]] = [area * growth * (box.area or 0) for area, box in pairs]
        if "boxes" in roles:
            row[roles["boxes"]] = [n for b in boxes for n in (b.ymin, b.xmin, b.ymax, b.xmax)]
        for corner in CORNERS:
            if corner in roles:
                row[roles[corner]] = [getattr(box, corner) for box in boxes]


def _usual_color(image: ImageField, examples: Sequence[Example], described: Described) -> str:
    """Encoded images can mix gray, colour and alpha, and a batch needs one kind."""
    if image.storage != "encoded":
        return "keep"
    if shape := described.get(image.key, {}).get("shape"):
        return "gray" if shape[2] == 1 else "rgb"
    pictures = (image.pixels(e, item) for e in examples for item in image.items(e)[:1])
    with contextlib.suppress(SampleError):  # it is raised again when its record's turn comes
        if all(shape_of(pixels)[2] == 1 for pixels in pictures):
            return "gray"
    return "rgb"
