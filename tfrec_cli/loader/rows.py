"""Decoding and transforming one record into a row of values and arrays."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array, Field
from tfrec_cli.dataset.firstrecords import place_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.decoded.decode import decode
from tfrec_cli.decoded.restate import restated
from tfrec_cli.decoded.sizes import restated_sizes, sizes_of_steps
from tfrec_cli.decoded.transform import transform
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import Masks
from tfrec_cli.features.spec import MAPS, FeatureSpec, RecordSpec, UnknownKind
from tfrec_cli.features.tensorarrays import in_sequences, tensor_array
from tfrec_cli.images import probe
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.pixels import (
    as_array,
    is_plain_jpeg,
    is_sixteen_bit,
    shape_of,
    with_color,
    with_depth,
)
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import Transform, gives_floats, open_jpeg
from tfrec_cli.loader.collate import Row
from tfrec_cli.records.example import Example
from tfrec_cli.records.reader import Position
from tfrec_cli.records.tensors import read_tensor


class RowDecoder:
    """Gives each record its transforms, and arrays for its images, masks and tensors."""

    def __init__(
        self,
        spec: RecordSpec,
        examples: Sequence[Example],
        steps: tuple[Transform, ...],
        color: str | None,
        warn: Callable[[str], None],
    ) -> None:
        self.spec, self.steps, self._color, self._warn = spec, steps, color, warn
        self._lists = {key for one in examples for key in one.features if one.values(key)[1:]}
        self._held_out_steps = tuple(step for step in steps if not step.is_random)
        self._has_tensors = any(one.is_tensor for one in spec.specs.values())
        self.gives_floats = any(map(gives_floats, steps))
        self.is_changed = bool(steps or color)
        self._moves = any(step.is_geometric for step in steps)
        self._recolours = color not in (None, "keep") or any(one.invents_values for one in steps)
        self._colors = {image.key: _usual_color(image, examples, spec) for image in spec.images}

    def color_of(self, image: ImageStorage) -> str:
        usual = "rgb" if image.form == "encoded" else "keep"
        return self._color or self._colors.get(image.key, usual)

    def row_at(self, example: Example, shard: Shard, position: Position, seed: str) -> Row:
        """The row, or an error that names the record."""
        try:
            return self.row(example, shard.split, seed)
        except SampleError as error:
            raise TfrecError(f"{place_of(shard, position)}: {error}") from error
        except UnknownKind as error:
            raise TfrecError(error.for_loaders) from error

    def row(self, example: Example, split: str, seed: str) -> Row:
        spec = self.spec.for_record(example)
        spec.refuse_weak_guesses(as_keywords)
        spec.refuse_gaps(example)
        steps = self._held_out_steps if self.steps and values.is_held_out(split) else self.steps
        opener = partial(self._open, example, spec, () if spec.pairs else steps)
        decoded = decode(
            example, spec, opener, moves=self._moves, recolours=self._recolours, wants_masks=True
        )
        moved, masks = transform(decoded, steps, seed), list[Masks]()
        record = example
        if moved.geometry.steps or moved.values or moved.objects:
            record, masks = restated(example, spec, moved, moved.change)
        row: Row = {key: found.values for key, found in record.features.items() if found.kind}
        for key, features in (record.sequences or {}).items():
            row[key] = [feature.values for feature in features]
        for key in row.keys() - self._lists:
            if spec[key].tensor_dtype and not spec[key].storage:
                row[key] = _tensor_cell(key, row[key])
        row |= {image.key: None for image in spec.images}
        row |= {one.storage.key: _masks_cell(one, spec, moved.change.size) for one in masks}
        row |= self._pictures(example, spec, moved.pictures)
        return _with_tensors(row, record, spec) if self._has_tensors else row

    def _open(
        self,
        example: Example,
        spec: RecordSpec,
        steps: Sequence[Transform],
        image: ImageStorage,
        item: Any,
        lead: Frame | None,
    ) -> Frame:
        is_map = bool(lead) and spec[image.key].kind in MAPS
        color, data = "keep" if is_map else self.color_of(image), b""
        if image.form == "encoded":
            data = image.stored_bytes(item)
        header = probe.read_header(data, image.max_pixels, whole=False) if data else None
        if header and is_plain_jpeg(header) and image.dtype == "uint8":
            scene = open_jpeg(data, header, () if lead else steps, color)
            shape = header.height, header.width, header.channels
            return Frame(shape, scene._replace(pixels=with_color(scene.pixels, color)))
        shape = shape_of(pixels := image.pixels(example, item))
        if not data and color != "keep" and shape[2] > 4:
            self._warn(f'"{image.key}" has {shape[2]} bands, and color= takes the first 3 for RGB')
        if data and not is_map and is_sixteen_bit(pixels) != (image.dtype == "uint16"):
            self._warn(f'"{image.key}" mixes 8 and 16 bits, and all are scaled to {image.dtype}')
            pixels = with_depth(pixels, image.dtype)
        return Frame(shape, Scene.of(with_color(pixels, color)))

    def _pictures(self, example: Example, spec: RecordSpec, found: Mapping[Field, Picture]) -> Row:
        """Their arrays, and the features that describe them."""
        row, shapes = Row(), {}
        for (_, key), picture in found.items():
            frames = [as_array(one.scene.pixels) for one in picture.frames if one.scene]
            pixels = _stacked_frames(frames, spec[key])
            row[key] = pixels.astype(np.float32) if self.gives_floats else pixels
            shapes[key] = picture.frames[0].shape, shape_of(frames[0])
        if shapes and (self.is_changed or spec.pairs):
            sizes = restated_sizes(example, spec, shapes)
            for key, steps in sizes_of_steps(example, spec, list(shapes.values())).items():
                row[key] = [step.values for step in steps]
            row |= {
                key: one.values for key, one in sizes.items() if self.is_changed or spec[key].image
            }
        for own in spec.with_role("dtype") if self.gives_floats else ():
            row[own.key] = [b"float32"]
        return row


def _with_tensors(row: Row, record: Example, spec: RecordSpec) -> Row:
    """Each declared tensor is one array, under the key of its values."""
    for key, own in spec.specs.items():
        if not (own.is_tensor and (layout := own.layout)):
            continue
        if key != layout.key:
            row.pop(key, None)
        elif not (own.storage or layout.encoding == "image"):
            row[key] = tensor_array(record, layout)
        elif isinstance(pixels := row.get(key), np.ndarray):
            pixels = pixels[..., None] if own.role in ("mask", "object_mask") else pixels
            if own.storage and own.storage.planar:
                pixels = np.moveaxis(pixels, -1, -3)
            pixels = pixels[..., 0] if (len(layout.shape), pixels.shape[-1]) == (2, 1) else pixels
            row[key] = in_sequences(pixels, record, layout) if layout.row_keys else pixels
    return row


def _stacked_frames(frames: Sequence[Array], spec: FeatureSpec) -> Array:
    if len(frames) == 1 and not (spec.storage and spec.storage.is_series):
        return frames[0]
    if len({frame.shape for frame in frames}) > 1:
        raise SampleError(f'the pictures under "{spec.key}" differ in shape; pass resize=')
    return np.stack(frames)


def _masks_cell(masks: Masks, spec: RecordSpec, size: Size) -> Array | None:
    own, arrays = spec[masks.storage.key], list(masks.arrays)
    if masks.are_objects:
        stacked = _stacked_frames(arrays, own) if arrays else np.zeros(0)
        sides = arrays[0].shape if arrays else size[::-1]
        return stacked.astype(np.uint8).reshape(len(arrays), *sides)
    if own.role == "image":  # a further image has its channel
        arrays = [one[..., None] for one in arrays]
    return _stacked_frames(arrays, own) if arrays else None


def as_keywords(options: str) -> str:
    """`--shape 8,8,1 --dtype uint16`, as Python takes it."""
    spelled = re.sub(r"--shape (\d[\d,]*)", r"shape=(\1),", options)
    return re.sub(r"--dtype (u?int\d+|float\d+)", r'dtype="\1"', spelled)


def _tensor_cell(key: str, blobs: Sequence[Any]) -> Any:
    """A lone serialized tensor as its array or its string. Lists of them stay as they are."""
    if len(blobs) != 1 or not isinstance(blobs[0], bytes) or not blobs[0]:
        return blobs
    if not (tensor := read_tensor(blobs[0])):
        raise SampleError(f'"{key}" is not a serialized tensor, as it is in the first records')
    return [bytes(tensor.content)] if tensor.dtype == "string" else tensor.array()


def _usual_color(image: ImageStorage, examples: Sequence[Example], spec: RecordSpec) -> str:
    """Encoded images can mix gray, colour and alpha, and a batch needs one kind."""
    if image.form != "encoded":
        return "keep"
    if image.layout and (channels := image.layout.shape[2]):
        return {1: "gray", 3: "rgb"}.get(channels, "keep")
    if shape := spec[image.key].shape:
        return "gray" if shape[2] == 1 else "rgb"
    images = (image.pixels(e, item) for e in examples for item in image.items(e)[:1])
    with contextlib.suppress(SampleError):  # it is raised again when its record's turn comes
        if all(shape_of(pixels)[2] == 1 for pixels in images):
            return "gray"
    return "rgb"
