"""Stored values as arrays: one at a time, or all those of a payload."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.finder import DatasetOptions
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.pixels import as_array, decode, with_color, with_depth
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.records import infer_dataset
from tfrec_cli.loader.keywords import plain_value
from tfrec_cli.loader.options import open_files
from tfrec_cli.loader.plain import PlainRecords
from tfrec_cli.loader.templates import Record
from tfrec_cli.records.example import Example, parse
from tfrec_cli.records.tensors import read_tensor


def decode_image(data: bytes, *, color: str = "keep", dtype: str | None = None) -> Array:
    """An image file's pixels as height x width x channels, not turned by its EXIF tag.

    `color` is "keep", "rgb" or "gray". `dtype` is "uint8" or "uint16"; by default it is the file's.
    """
    pixels = decode(data, values.MAX_PIXELS)
    if dtype:
        pixels = with_depth(pixels, values.choice("dtype", dtype, ("uint8", "uint16")))
    return as_array(with_color(pixels, values.choice("color", color)))


def decode_tensor(data: bytes) -> Array | bytes:
    """What `tf.io.serialize_tensor` was given: an array of numbers, or one string."""
    if not (tensor := read_tensor(data)):
        raise TfrecError("not a serialized tensor of numbers, or of one string")
    return bytes(tensor.content) if tensor.dtype == "string" else tensor.array()


class Decoder:
    """Turns a payload into the dict that `read` gives, with arrays for images, masks and tensors.

    `dataset` is examined once to learn what its records hold. Each image and mask becomes height x
    width x channels, and several under one key a list. Encoded images are RGB unless `color` has
    "gray" or "keep" for their key. `cast` gives some keys' arrays another dtype, and `wrap` is
    called on every array. `lists` is as in `read`, and the other keywords as in `batches`.
    """

    def __init__(
        self,
        dataset: values.Paths,
        *,
        lists: str | Iterable[str] = (),
        color: Mapping[str, str] | None = None,
        cast: Mapping[str, str] | None = None,
        wrap: Callable[[Array], Any] = np.asarray,
        max_record_size: str | int = values.MAX_RECORD_SIZE,
        **overrides: Any,
    ) -> None:
        stated = Overrides(**{key: plain_value(key, value) for key, value in overrides.items()})
        options = DatasetOptions(dataset, max_record_size=max_record_size)
        self._lists = {lists} if isinstance(lists, str) else set(lists)
        found = open_files(options, Listener())
        self._spec, self._plain = infer_dataset(found, stated), PlainRecords(found, self._lists)
        self._colors = {key: values.choice("color", one) for key, one in (color or {}).items()}
        self._casts, self._wrap = cast or {}, wrap
        specs = self._spec.specs.values()
        self._tensors = [one.key for one in specs if one.tensor_dtype and not one.storage]
        for key in (*self._colors, *self._casts):
            if not self._spec[key].storage:
                raise UsageError(f'color and cast are for images and masks, and "{key}" is neither')

    def __call__(self, payload: bytes) -> Record:
        if (example := parse(payload)) is None:
            raise TfrecError("not an Example or SequenceExample; tfrec inspect says more")
        record = self._plain.record(example)
        for image in (*self._spec.images, *self._spec.masks):
            if arrays := [self._array(example, image, item) for item in image.items(example)]:
                is_list = arrays[1:] or image.in_sequence or image.key in self._lists
                record[image.key] = arrays if is_list else arrays[0]
        for key in self._tensors:
            if isinstance(data := record.get(key), bytes) and data:
                found = decode_tensor(data)
                record[key] = found if isinstance(found, bytes) else self._wrap(found.copy())
        return record

    def _array(self, example: Example, image: ImageStorage, item: Any) -> Any:
        if image.form != "encoded":
            found = image.pixels(example, item) if image.states_size else image.flat(item)
        elif image in self._spec.masks:  # of a palette, its indices
            mask = open_image(image.stored_bytes(item), image.max_pixels)
            found = np.atleast_3d(np.asarray(mask))
        else:
            found = with_depth(image.pixels(example, item), image.dtype)
            found = with_color(found, self._colors.get(image.key, "rgb"))
        return self._wrap(np.array(as_array(found), self._casts.get(image.key), order="C"))
