"""Reading a record's image or mask, and storing the changed one in the same form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import TENSOR, ImageStorage, spelled_like
from tfrec_cli.features.mask import mask_png, png_dtype
from tfrec_cli.images import probe
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.geometry import Geometry
from tfrec_cli.images.pixels import as_array, cast, shape_of
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import Tensor, read_tensor, tensor_bytes

Shape = tuple[int, int, int]


class ImageChange(NamedTuple):
    """One image before and after."""

    old: bytes | Array
    old_shape: Shape
    old_format: str
    new: bytes
    shape: Shape
    format: str
    dtype: str | None  # of raw pixels
    geometry: Geometry


def read_image(
    example: Example, image: ImageStorage, item: Any
) -> tuple[bytes | Array, Shape, str]:
    """A file or raw pixels, with their shape and format."""
    if image.form != "encoded":
        pixels = as_array(image.pixels(example, item))
        return pixels, shape_of(pixels), "raw"
    data = image.stored_bytes(item)
    header = probe.read_header(data, image.max_pixels, whole=False)
    sides = header and (header.height, header.width, header.channels)
    return data, sides or shape_of(image.pixels(example, item)), sniff(data) or ""


def with_new_images(
    feature: Feature, image: ImageStorage, changes: Iterator[ImageChange]
) -> Feature:
    """A feature with each of its images replaced."""
    if image.form == "numbers" and feature.values and feature.kind != "bytes":
        return _stored_one(feature, image, next(changes))
    if feature.kind != "bytes":
        return feature
    alone = (Feature("bytes", [item]) for item in feature.values)
    items = (_stored_one(one, image, next(changes)) if one.values[0] else one for one in alone)
    return Feature("bytes", [one.values[0] for one in items])


def _stored_one(old: Feature, image: ImageStorage, change: ImageChange) -> Feature:
    if change.new is change.old:
        return old
    if (image.form == "encoded") == bool(change.dtype):  # `--encoding` has changed its form
        return Feature("bytes", [change.new])
    if change.dtype:
        pixels = np.frombuffer(change.new, np.dtype(change.dtype).newbyteorder("<"))
        return _in_form(image, pixels.reshape(change.shape), old)
    return _file_in_form(image, change.new, old)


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
    if image.wrapping != TENSOR:
        return Feature("bytes", [spelled_like(values.tobytes(), old.values[0], image.wrapping)])
    is_gray = image.tensor_rank == 2 and pixels.shape[2] == 1
    shape = values.shape[:2] if is_gray else values.shape
    if not image.tensor_rank:
        shape = (values.size,)
    was = read_tensor(old.values[0])
    dtype = "bool" if was and was.dtype == "bool" and values.max() <= 1 else values.dtype.name
    return Feature("bytes", [tensor_bytes(Tensor(dtype, shape, memoryview(values.tobytes())))])


def with_new_mask(storage: ImageStorage, mask: Array, old: Feature) -> Feature:
    advice = "padding is marked with that value"
    if storage.form != "encoded":
        return _in_form(storage, cast(mask, storage.dtype, advice)[..., None], old)
    return _file_in_form(storage, mask_png(cast(mask, png_dtype(mask), advice)), old)
