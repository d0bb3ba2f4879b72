"""Reading a record's image or mask, and storing the changed one in the same form."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import PACKED_FLOATS, TENSOR, ZLIB, ImageStorage, spelled_like
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.mask import mask_png, png_dtype
from tfrec_cli.features.maskvalues import remapped
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.tensorlayout import Sides
from tfrec_cli.images.formats import StoredImage, sniff
from tfrec_cli.images.frames import Shape
from tfrec_cli.images.pixels import as_array, cast, encode, shape_of
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import Tensor, read_tensor, tensor_bytes


def read_image(example: Example, image: ImageStorage, item: Any) -> tuple[bytes | Array, Shape]:
    """A file or raw pixels, with their shape."""
    if image.form == "encoded":
        return image.stored_bytes(item), image.shape_of(example, item)
    pixels = as_array(image.pixels(example, item))
    return pixels, shape_of(pixels)


def as_stored(old: bytes | Array, shape: Shape) -> StoredImage:
    if isinstance(old, bytes):
        return StoredImage(old, sniff(old) or "", *shape)
    return StoredImage(old.tobytes(), "raw", *shape, old.dtype.name)


def with_images(
    example: Example, image: ImageStorage, new: Iterable[StoredImage | None]
) -> Example:
    """The record with each image of one key replaced, or with None, kept."""
    rest, key = iter(new), image.key
    if image.in_sequence and example.sequences and key in example.sequences:
        steps = [_with_items(step, image, rest) for step in example.sequences[key]]
        return example._replace(sequences=example.sequences | {key: steps})
    if key not in example.features:
        return example
    changes = list(rest)
    features = {key: _with_items(example.features[key], image, iter(changes))}
    if (layout := image.layout) and layout.states_shapes:
        old = (layout.shape_at(example, number) for number in range(len(changes)))
        shapes = map(partial(_tensor_shape, image), changes, old)
        features[layout.shapes.key] = Feature("int64", [side for one in shapes for side in one])
    return example._replace(features=example.features | features)


def _tensor_shape(image: ImageStorage, new: StoredImage | None, old: Sides) -> Sides:
    return image.declared_sides(*new[2:5]) if new else old


def _with_items(
    feature: Feature, image: ImageStorage, changes: Iterator[StoredImage | None]
) -> Feature:
    if image.form == "numbers" and feature.values and feature.kind != "bytes":
        olds = (feature._replace(values=one) for one in image.pictures_in(feature.values))
        parts = [_stored_one(old, image, next(changes)) for old in olds]
        return Feature(parts[0].kind, [value for part in parts for value in part.values])
    if feature.kind != "bytes":
        return feature
    alone = (Feature("bytes", [item]) for item in feature.values)
    items = (_stored_one(one, image, next(changes)) if one.values[0] else one for one in alone)
    return Feature("bytes", [one.values[0] for one in items])


def _stored_one(old: Feature, image: ImageStorage, new: StoredImage | None) -> Feature:
    if new is None:
        return old
    if (image.form == "encoded") == bool(new.dtype):  # `--encoding` has changed its form
        return Feature("bytes", [new.data])
    if new.dtype:
        pixels = np.frombuffer(new.data, np.dtype(new.dtype).newbyteorder("<"))
        return _in_form(image, pixels.reshape(new.height, new.width, new.channels), old)
    return _file_in_form(image, new.data, old)


def _file_in_form(image: ImageStorage, data: bytes, old: Feature) -> Feature:
    if image.wrapping == TENSOR:
        return Feature("bytes", [tensor_bytes(Tensor("string", (), memoryview(data)))])
    return Feature("bytes", [spelled_like(data, old.values[0], image.wrapping)])


def _in_form(image: ImageStorage, pixels: Array, old: Feature) -> Feature:
    """Raw pixels as numbers, bytes or a tensor, and in planes if they were."""
    is_planar = image.planar or bool(image.shape and image.shape.planar)
    values = np.ascontiguousarray(pixels.transpose(2, 0, 1) if is_planar else pixels)
    if image.form == "numbers":
        return Feature("float" if values.dtype.kind == "f" else old.kind, values.ravel().tolist())
    if image.wrapping == ZLIB:
        return Feature("bytes", [zlib.compress(values.tobytes())])
    if image.wrapping == PACKED_FLOATS:
        if values.dtype != np.float32 or values.shape[2] != 1:
            raise TfrecError(f'"{image.key}" is a float image, and TFDS has only one form of these')
        return Feature("bytes", [encode(values.view(np.uint8), "png")[0]])
    if image.wrapping != TENSOR:
        return Feature("bytes", [spelled_like(values.tobytes(), old.values[0], image.wrapping)])
    is_gray = image.tensor_rank == 2 and pixels.shape[2] == 1
    shape = values.shape[:2] if is_gray else values.shape
    if not image.tensor_rank:
        shape = (values.size,)
    was = read_tensor(old.values[0])
    dtype = "bool" if was and was.dtype == "bool" and values.max() <= 1 else values.dtype.name
    return Feature("bytes", [tensor_bytes(Tensor(dtype, shape, memoryview(values.tobytes())))])


def stored_mask(storage: ImageStorage, mask: Array) -> StoredImage:
    advice = f"{IGNORED_CLASS} marks padding and classes that are left out"
    height, width = mask.shape
    if storage.form != "encoded":
        return as_stored(cast(mask, storage.dtype, advice), (height, width, 1))
    return StoredImage(mask_png(cast(mask, png_dtype(mask), advice)), "png", height, width, 1)


def with_mask_values(example: Example, spec: RecordSpec, changes: Mapping[int, int]) -> Example:
    """A mask in which nothing changes keeps its bytes."""
    masks, new = spec.class_masks[0], list[StoredImage | None]()
    for item in masks.items(example):
        values = remapped(old := masks.mask(example, item), changes)
        new.append(None if np.array_equal(values, old) else stored_mask(masks, values))
    if any(new) and masks.form == "encoded":
        formats = example.retyped({spec.key("mask_format"): [b"png"]})
        example = example._replace(features={**example.features, **formats})
    return with_images(example, masks, new)
