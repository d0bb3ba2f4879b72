"""Decoding small records by column, with the result that their rows would give.

They may have any plain features, beside raw pixels of one shape. The first record is decoded as a
row, and its shape is reused for the rest.
"""

import contextlib
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import MAPS
from tfrec_cli.images.pixels import as_array, with_color
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import is_pointwise, run_steps
from tfrec_cli.loader.collate import Batch, Collator
from tfrec_cli.loader.rows import RowDecoder
from tfrec_cli.loader.templates import LARGEST_RECORD, Variation
from tfrec_cli.records.block import Column, RecordBlock
from tfrec_cli.records.example import Example


class BlockDecoder:
    """Each method gives None for records that need rows, which also name a bad one."""

    def __init__(self, decoder: RowDecoder, collator: Collator) -> None:
        self._decoder, self._collator, self._spec = decoder, collator, decoder.spec
        self.applies = (
            not (collator.names or collator.are_windows)
            and not (self._spec.pairs or (self._spec.doubtful and decoder.is_changed))
            and not any(
                one.tensor_dtype or one.is_tensor or one.kind in MAPS
                for one in self._spec.specs.values()
            )
            and not any(kind.has_masks for kind in kinds_in(self._spec))
            and not has_boxes(self._spec)
            and all(image.is_plain_raw for image in self._spec.images)
            and all(map(is_pointwise, decoder.steps))
        )

    def columns(self, payloads: Sequence[bytes]) -> Batch | None:
        if sum(map(len, payloads)) > LARGEST_RECORD * len(payloads):
            return None
        block = RecordBlock.of_payloads(payloads)
        if not block.is_worth_columns or (shared := self._shared_keys(block.keys)) is None:
            return None
        if all(block.column(key).is_constant for key in shared):
            with contextlib.suppress(SampleError):
                return self._joined(block, shared)
        return None

    def variation(self, example: Example) -> Variation | None:
        """For the templates of a `Dataset`."""
        if not self.applies or (shared := self._shared_keys(example.features)) is None:
            return None
        shared.update(key for key in example.features if self._spec[key].follows_from_image)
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
        shared = {key for image in spec.images for key in image.describing_keys}
        if self._decoder.is_changed:
            shared.update(key for key in keys if spec[key].follows_from_image)
            shared.update(one.key for one in spec.sized if one.key in keys)
        return shared if spec.has_seen(keys) and shared.issubset(keys) else None

    def _joined(self, block: RecordBlock, shared: set[str]) -> Batch | None:
        collator, first = self._collator, block.example(0)
        assert first
        batch, row = {}, self._decoder.row(first, "", "")
        for key in collator.keys_of([row]):
            found: Array | None
            if image := self._spec[key].storage:
                stored = None if collator.is_optional(key) else image.stated_pixels(first)
                if stored is None or (flat := _flat(block.column(key), image, stored)) is None:
                    return None
                found = self._changed(image, stored, flat)
            elif key in shared:
                found = collator.repeated(key, row.get(key), len(block))
            elif (found := collator.stored_column(key, block.column(key))) is None:
                return None
            batch[key] = found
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


def _flat(column: Column, image: ImageStorage, like: Array) -> Array | None:
    if image.form == "raw":
        stacked = column.stacked_bytes()
        return None if stacked is None else stacked.view(like.dtype)
    if not (column.width and column.type) or column.type == "bytes":
        return None
    numbers = column.values(column.type)
    with np.errstate(all="ignore"):  # a cast of many wraps around where that of one record fails
        flat = numbers.astype(like.dtype)
    return flat if (flat == numbers).all() else None


def _pixel_reader(like: Array, change: Callable[[Array], Array] | None) -> Callable[[bytes], Array]:
    shape, dtype = like.shape, like.dtype
    if change:
        return lambda data: change(np.frombuffer(bytearray(data), dtype))[0]
    return lambda data: np.ndarray(shape, dtype, bytearray(data))
