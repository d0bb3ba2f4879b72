"""Decoding small records that are alike without a row for each, and with the same result.

They hold plain values, and raw pixels of one shape. One goes the usual way and stands for all.
"""

import contextlib
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.pixels import as_array, with_color
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import is_pointwise, run_steps
from tfrec_cli.loader.rows import Batch, Collator, RowDecoder
from tfrec_cli.loader.templates import LARGEST_RECORD, Variation
from tfrec_cli.records.columns import Columns, FeatureColumn, example_at, parse_columns
from tfrec_cli.records.example import Example


class AlikeDecoder:
    """Each method gives None for records that need the usual way, which also names a bad one."""

    def __init__(self, decoder: RowDecoder, collator: Collator) -> None:
        self._decoder, self._collator, self._spec = decoder, collator, decoder.spec
        self._applies = (
            decoder.changes_only_images
            and not (self._spec.pairs or self._spec.masks)
            and all(image.is_plain_raw for image in self._spec.images)
            and all(map(is_pointwise, decoder.steps))
        )

    def batch(self, payloads: Sequence[bytes]) -> Batch | None:
        if not self._applies or sum(map(len, payloads)) > LARGEST_RECORD * len(payloads):
            return None
        columns = parse_columns(payloads)
        if not columns or (shared := self._shared_keys(columns)) is None:
            return None
        if all(columns[key].is_constant for key in shared):
            with contextlib.suppress(SampleError):
                return self._joined(columns, len(payloads))
        return None

    def variation(self, example: Example) -> Variation | None:
        """For the templates of a `Dataset`."""
        if not self._applies or (shared := self._shared_keys(example.features)) is None:
            return None
        readers: dict[str, Callable[[bytes], Array]] = {}
        for image in self._spec.images:
            if image.form != "raw" or len(example.values(image.key)) != 1:
                return None
            if (stored := image.stated_pixels(example)) is None:
                return None
            is_changed = image.planar or self._decoder.is_changed
            change = partial(self._changed, image, stored) if is_changed else None
            readers[image.key] = _pixel_reader(stored, change)
        return Variation(shared, readers, lambda key, one: self._collator.cell(key, one.values))

    def _shared_keys(self, keys: Collection[str]) -> set[str] | None:
        """The keys that describe the images, in which the records must agree."""
        spec = self._spec
        shared = {key for key in keys if spec[key].follows_from_image}
        for image in spec.images:
            shared.update(image.describing_keys)
        is_known = spec.sampled_keys is None or spec.sampled_keys.issuperset(keys)
        return shared if is_known and shared.issubset(keys) else None

    def _joined(self, columns: Columns, count: int) -> Batch | None:
        collator, first = self._collator, example_at(columns, 0)
        batch, row = {}, self._decoder.row(first, "", "")
        for key in collator.keys_of([row]):
            if image := self._spec[key].storage:
                stored = None if collator.is_optional(key) else image.stated_pixels(first)
                if stored is None or (flat := _flat(columns[key], image, stored)) is None:
                    return None
                batch[key] = self._changed(image, stored, flat)
            elif key in columns and not self._spec[key].follows_from_image:
                batch[key] = collator.stored_column(key, columns[key])
            else:
                batch[key] = collator.repeated(key, row.get(key), count)
        return batch

    def _changed(self, image: ImageStorage, like: Array, flat: Array) -> Array:
        """The images of some records, from their values. They pass as one tall image."""
        height, width, channels = like.shape
        if image.planar:
            flat = flat.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
        tall = with_color(flat.reshape(-1, width, channels), self._decoder.color_of(image))
        tall = as_array(run_steps(Scene.of(tall), self._decoder.steps, "").pixels)
        dtype = np.float32 if self._decoder.gives_floats else None
        return np.ascontiguousarray(tall, dtype).reshape(-1, height, *tall.shape[1:])


def _flat(column: FeatureColumn, image: ImageStorage, like: Array) -> Array | None:
    if not column.width:
        return None
    if image.form == "raw":
        return column.values.view(like.dtype) if column.has_even_bytes else None
    with np.errstate(all="ignore"):  # a cast of many wraps around where that of one record fails
        flat = column.values.astype(like.dtype)
    return flat if (flat == column.values).all() else None


def _pixel_reader(like: Array, change: Callable[[Array], Array] | None) -> Callable[[bytes], Array]:
    shape, dtype = like.shape, like.dtype
    if change:
        return lambda data: change(np.frombuffer(bytearray(data), dtype))[0]
    return lambda data: np.ndarray(shape, dtype, bytearray(data))
