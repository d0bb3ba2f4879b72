"""Stored values as arrays: one at a time, or all those of a record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.finder import DatasetOptions
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import MAPS, FeatureSpec
from tfrec_cli.features.tensorarrays import tensor_array
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.pixels import Pixels, as_array, decode, with_color, with_depth
from tfrec_cli.loader.keywords import options_from
from tfrec_cli.loader.options import open_files
from tfrec_cli.loader.rows import as_keywords
from tfrec_cli.loader.templates import Record
from tfrec_cli.meaning.overrides import Kinds, Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.records.example import Example, Feature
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
    """Puts arrays in place of the images, masks and serialized tensors of a record from `read`.

    `dataset` is examined once to learn what its records hold. Each image and mask becomes height x
    width x channels. Several under one key become a list, and so does one under a key of `lists`.
    Encoded images are RGB unless `color` says otherwise, for all or by key. `cast` gives some keys'
    arrays another dtype, as `astype` does, and `wrap` is called on every array.
    """

    def __init__(
        self,
        dataset: values.Paths,
        *,
        lists: str | Iterable[str] = (),
        color: str | Mapping[str, str] | None = None,
        cast: Mapping[str, str] | None = None,
        wrap: Callable[[Array], Any] = np.asarray,
        image_key: str | None = None,
        mask_key: str | None = None,
        label_key: str | None = None,
        kinds: Kinds = None,
        shape: str | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        mask_dtype: DTypeLike | None = None,
        max_pixels: int = values.MAX_PIXELS,
    ) -> None:
        overrides = options_from(Overrides, locals())
        found = open_files(DatasetOptions(dataset), Listener())
        self._lists = {lists} if isinstance(lists, str) else set(lists)
        self._spec = spec = resolve_dataset(
            found, overrides, until=lambda spec: spec.specs.keys() >= {*self._lists, *(cast or ())}
        )
        spec.refuse_weak_guesses(as_keywords)
        if isinstance(color, str):
            color = {one.key: color for one in spec.images if spec[one.key].kind not in MAPS}
        self._colors = {key: values.choice("color", one) for key, one in (color or {}).items()}
        self._casts, self._wrap = cast or {}, wrap
        for key in (*self._lists, *self._colors, *self._casts):
            if not spec[key].storage or (key in self._colors and spec[key].role != "image"):
                raise UsageError(f'"{key}" holds no images, so its keyword would have no effect')

    def __call__(self, record: Record) -> Record:
        decoded, spec = dict(record), self._spec
        if not spec.has_seen(key for key, value in record.items() if value not in (b"", [])):
            spec = spec.for_record(_as_example(record))
        for image in (*spec.images, *spec.masks):
            if any(items := _items(record.get(image.key), image)):
                sizes = _describing(record, image)
                arrays = [
                    self._array(sizes, spec[image.key], item) if item else item for item in items
                ]
                is_list = arrays[1:] or image.is_series or image.key in self._lists
                decoded[image.key] = arrays if is_list else arrays[0]
        for own in (spec[key] for key in record if spec[key].is_tensor and not spec[key].storage):
            if (layout := own.layout) and own.key == layout.key and layout.encoding != "image":
                array = tensor_array(
                    _as_example({key: record.get(key) for key in layout.keys}), layout
                )
                decoded[own.key] = array if array.dtype == object else self._wrap(array)
        for key, data in record.items():
            if (
                isinstance(data, bytes)
                and data
                and spec[key].tensor_dtype
                and not spec[key].storage
            ):
                found = decode_tensor(data)
                decoded[key] = found if isinstance(found, bytes) else self._wrap(found.copy())
        return decoded

    def _array(self, sizes: Example, spec: FeatureSpec, item: Any) -> Any:
        image = spec.storage
        assert image
        if image.form != "encoded" and not image.states_size:
            found: Pixels = image.flat(item)
        elif image.form == "encoded" and spec.role == "mask":  # of a palette, its indices
            mask = np.asarray(open_image(image.stored_bytes(item), image.max_pixels))
            found = np.atleast_3d(mask.view(np.uint8) != 0 if mask.dtype == bool else mask)
        elif image.form != "encoded" or spec.kind in MAPS:
            found = with_color(image.pixels(sizes, item), self._colors.get(image.key, "keep"))
        else:
            found = with_depth(image.pixels(sizes, item), image.dtype)
            found = with_color(found, self._colors.get(image.key, "rgb"))
        return self._wrap(np.array(as_array(found), self._casts.get(image.key), order="C"))


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _items(value: Any, image: ImageStorage) -> list[Any]:
    """The bytes or the numbers of each image. An empty one keeps its place."""
    features = list(map(_as_list, _as_list(value) if image.in_sequence else [value]))
    items = [item for one in features for item in one]
    if image.form == "numbers":
        items = [item for one in features for item in (image.pictures_in(one) if one else [one])]
    if image.form != "numbers" and not all(isinstance(item, bytes) for item in items):
        raise TfrecError(f'"{image.key}" holds numbers here, and images in the first records')
    return items


def _describing(record: Record, image: ImageStorage) -> Example:
    return _as_example({key: record.get(key) for key in image.describing_keys})


def _as_example(record: Record) -> Example:
    """A feature list can be told from a feature only if its steps are lists."""
    features = {key: _as_list(value) for key, value in record.items()}
    return Example(
        {
            key: Feature(values.VALUE_TYPES[type(found[0])], found)
            for key, found in features.items()
            if found and type(found[0]) in values.VALUE_TYPES
        }
    )
