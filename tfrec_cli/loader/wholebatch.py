"""Making a batch of small records in one step, where that gives what their rows would."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.pixels import as_array, with_color
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import is_pointwise, run_steps
from tfrec_cli.loader.rows import Batch, Collator, RowDecoder
from tfrec_cli.records.columns import Columns, FeatureColumn, first_example, parse_columns
from tfrec_cli.records.example import Example

_LARGEST_RECORD = 16 << 10  # for larger ones, the copies cost more than the parsing


class WholeBatchDecoder:
    """For plain values and raw pixels of one shape. The first record stands for all."""

    def __init__(self, decoder: RowDecoder, collator: Collator) -> None:
        self._decoder, self._collator, self._spec = decoder, collator, decoder.spec
        self._applies = (
            decoder.changes_only_images
            and not (self._spec.pairs or self._spec.masks)
            and all(map(_is_plain_raw, self._spec.images))
            and all(map(is_pointwise, decoder.steps))
        )

    def batch(self, payloads: Sequence[bytes]) -> Batch | None:
        """None if the records must be decoded one by one, which also names one that is bad."""
        if not self._applies or sum(map(len, payloads)) > _LARGEST_RECORD * len(payloads):
            return None
        if not (columns := parse_columns(payloads)) or not self._are_alike(columns):
            return None
        with contextlib.suppress(SampleError):
            return self._joined(columns, first_example(columns), len(payloads))
        return None

    def _joined(self, columns: Columns, first: Example, count: int) -> Batch | None:
        batch, row = {}, self._decoder.row(first, "", "")
        for key in self._collator.keys_of([row]):
            if image := self._spec[key].storage:
                if (pixels := self._pixels(image, columns.get(key), first)) is None:
                    return None
                batch[key] = pixels.astype(row[key].dtype, copy=False)
            elif key in columns and not self._spec[key].follows_from_image:
                batch[key] = self._collator.stored_column(key, columns[key])
            else:
                alone = self._collator.column(key, [row.get(key)])
                is_nested = isinstance(alone[0], np.ndarray) and alone.dtype == object
                cells = [row.get(key)] * count
                batch[key] = (
                    self._collator.column(key, cells) if is_nested else alone.repeat(count, axis=0)
                )
        return batch

    def _are_alike(self, columns: Columns) -> bool:
        """Whether all records say the same of their images, and have the keys that were sampled."""
        spec = self._spec
        said = {key for key in columns if spec[key].follows_from_image}
        for image in spec.images:
            said.update(filter(None, (*image.size_keys, image.channels_key, image.dtype_key)))
        is_known = spec.sampled_keys is None or columns.keys() <= spec.sampled_keys
        return is_known and all(key in columns and columns[key].is_constant for key in said)

    def _pixels(
        self, image: ImageStorage, column: FeatureColumn | None, first: Example
    ) -> Array | None:
        if column is None or self._collator.is_optional(image.key) or not column.width:
            return None
        if len(items := image.items(first)) != 1 or not (image.shape or image.stated_size(first)):
            return None
        # A shape that is guessed from the first record's pixels need not be that of the others.
        stored = as_array(replace(image, shape_guessed=False).pixels(first, items[0]))
        if image.form == "raw" and len(set(map(len, column.values))) == 1:
            flat = np.frombuffer(bytearray().join(column.values), stored.dtype)
        elif image.form == "numbers" and _fits(column.values, stored):
            flat = column.values.astype(stored.dtype)
        else:
            return None
        height, width, channels = stored.shape
        if image.planar:
            flat = flat.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
        tall = with_color(flat.reshape(-1, width, channels), self._decoder.color_of(image))
        changed = as_array(run_steps(Scene.of(tall), self._decoder.steps, "").pixels)
        return np.ascontiguousarray(changed).reshape(len(column.counts), height, width, -1)


def _is_plain_raw(image: ImageStorage) -> bool:
    return image.form != "encoded" and not (image.wrapping or image.in_sequence)


def _fits(numbers: Array, like: Array) -> bool:
    """A cast of many would wrap around where that of one record fails."""
    with np.errstate(all="ignore"):
        return bool((numbers.astype(like.dtype) == numbers).all())
