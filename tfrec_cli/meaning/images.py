"""Deciding whether one feature holds images, and how: encoded, as raw bytes or as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import as_text
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.image.storage import (
    PACKED_FLOATS,
    TENSOR,
    ZLIB,
    ImageStorage,
    pixel_dtype,
    unwrap,
    wrapping_of,
)
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.tensorlayout import Sides, TensorLayout
from tfrec_cli.images import png
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.rawshape import RawShape
from tfrec_cli.meaning import keynames, rawpixels
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.rawpixels import StatedLayout, Undecided, UnknownDtype
from tfrec_cli.records.example import Example
from tfrec_cli.records.tensors import read_tensor
from tfrec_cli.schemas.keys import MODEL_KEYS

_STANDARD_KEY = MODEL_KEYS["image"]
_SMALLEST_IMAGE, _SMALLEST_SIDE = 64, 8
_LONGEST_HASH, _LONGEST_PATH = 80, 300
_MASKS_TRIED = _MOST_COLOURS = 4


class ImageFinder:
    """Finds out from some records whether a feature holds images or masks, and how."""

    def __init__(
        self,
        examples: Sequence[Example],
        spec: RecordSpec,
        overrides: Overrides,
        *,
        has_manifest: bool,
    ) -> None:
        self.undecided: list[str] = []  # what could be images, and how to say so
        self.unread_masks: list[str] = []  # what has a mask's name and size, and why it is none
        self._examples, self._spec, self._has_manifest = examples, spec, has_manifest
        self._mask_key, self._max_pixels = overrides.mask_key, overrides.max_pixels
        self._shape = RawShape(*values.image_shape(overrides.shape)) if overrides.shape else None
        self._dtype = overrides.dtype and values.choice("--dtype", overrides.dtype)
        self._mask_dtype = overrides.mask_dtype and values.choice(
            "--mask-dtype", overrides.mask_dtype
        )

    def image(self, key: str) -> ImageStorage | None:
        if layout := self._spec[key].layout:
            return self._declared(key, layout)
        feature = self._storage(key)
        if feature is None and self._is_named(key) and self.holds_files(key):
            self.undecided.append(
                f'"{key}" begins like a file that is no picture; --shape reads it as raw pixels'
            )
        if feature is None or feature.form == "encoded":
            return feature and self._with_depth(feature)
        if feature.wrapping == TENSOR and not self._shape and (shaped := self._shaped(feature)):
            return rawpixels.with_value_range(shaped, shaped.samples(self._examples))
        dtype = self._dtype or self._tensor_dtype(key) or self._stored_dtype("dtype", key)
        stated, samples = self._stated(key, dtype, self._shape), feature.samples(self._examples)
        if (
            self._spec[key].encoding == "raw"
            and dtype
            and not (self._dtype or self._spec[key].dtype)
        ):
            feature = replace(feature, dtype_key=self._key_of("dtype", key))
            samples = [one for one in samples if one[0].first(feature.dtype_key) == dtype.encode()]
        try:
            feature = rawpixels.lay_out_image(feature, samples, stated)
        except Undecided as doubt:
            if self._is_named(key) and self._shape:
                raise TfrecError(f"--shape: {doubt}") from doubt
            if key == _STANDARD_KEY and feature.form == "raw" and not doubt.candidates:
                return replace(feature, form="encoded")  # a format without a signature, or junk
            self.undecided.append(str(doubt))
            return None
        if not self._has_manifest:
            feature = rawpixels.with_likeliest_order(feature, samples, may_turn=not stated.shape)
        return rawpixels.with_value_range(feature, samples)

    def mask(self, key: str, image: ImageStorage | None) -> ImageStorage | None:
        layout = self._spec[key].layout
        feature = self._declared(key, layout) if layout else self._storage(key)
        if feature is None:
            return None
        if layout or feature.form == "encoded":
            return (
                feature
                if self._spec[key].role == "mask" or not self._is_in_colour(feature)
                else None
            )
        if feature.wrapping == TENSOR and (shaped := self._shaped(feature)):
            shapes = (shape for one in self._examples for shape in shaped.shapes(one))
            return shaped if {channels for _, _, channels in shapes} == {1} else None
        if image and image.size_keys and not image.planar:
            feature = replace(feature, size_keys=image.size_keys)
        elif image and image.form == "encoded" and self._is_named(key):
            feature = replace(feature, sized_like=image)
        dtype = self._mask_dtype or self._tensor_dtype(key) or self._stored_dtype("mask_dtype", key)
        shape = RawShape(*image.shape[:2], 1) if image and image.shape else None
        stated = self._stated(key, dtype, shape)
        try:
            return rawpixels.lay_out_mask(feature, feature.samples(self._examples), stated)
        except Undecided as doubt:
            if key == self._mask_key:
                raise TfrecError(f"--mask-key: {doubt}") from doubt
            if isinstance(doubt, UnknownDtype):
                self.unread_masks.append(str(doubt))
            return None

    def map(self, key: str, image: ImageStorage | None) -> ImageStorage | None:
        """Ids or depths in any number of channels. Raw ones of one are laid out as masks."""
        feature = None if self._spec[key].layout else self._storage(key)
        is_plain = feature and feature.is_plain_raw and image
        return (self.mask(key, image) if is_plain else None) or self.image(key)

    def _declared(self, key: str, layout: TensorLayout) -> ImageStorage | None:
        """Nothing is guessed but whether a tensor with two long sides is a picture."""
        sides, dtype = layout.shape, pixel_dtype(layout.dtype)
        if key != layout.key or dtype not in values.DTYPES or len(sides) not in (2, 3):
            return None
        own = ImageStorage(key, "encoded", dtype=dtype, max_pixels=self._max_pixels, layout=layout)
        if layout.encoding == "image" and dtype != "float32":
            return own
        short = [side is not None and side <= _MOST_COLOURS for side in sides]
        planar = short == [True, False, False]
        size = sides[1:] if planar else sides[:2]
        is_likely = any(short) or keynames.PIXEL_TENSOR.search(layout.name.rpartition("/")[2])
        if not (self._is_named(key) or (is_likely and is_picture_size(size))):
            return None
        wrapping = {"image": PACKED_FLOATS, "zlib": ZLIB}.get(layout.encoding)
        form = "numbers" if layout.encoding == "none" else "raw"
        own = replace(own, form=form, wrapping=wrapping, planar=planar)
        if size[0] and size[1] and (channels := sides[0] if planar else (*sides, 1)[2]):
            own = replace(own, shape=RawShape(size[0], size[1], channels, planar))
        return rawpixels.with_value_range(own, own.samples(self._examples))

    def _items(self, feature: ImageStorage) -> list[Any]:
        return [item for _, item in feature.samples(self._examples)]

    def _with_depth(self, feature: ImageStorage) -> ImageStorage:
        """Encoded images are read with 16 bits only if all have them."""
        items = self._items(feature)
        is_deep = items and all(png.is_deep(_start(item, feature.wrapping)) for item in items)
        return replace(feature, dtype="uint16") if is_deep else feature

    def _tensor_dtype(self, key: str) -> str | None:
        dtype = self._spec[key].tensor_dtype
        return dtype and pixel_dtype(dtype)

    def _shaped(self, feature: ImageStorage) -> ImageStorage | None:
        """Serialized tensors whose own shapes are those of pictures."""
        tensors = filter(None, map(read_tensor, self._items(feature)))
        shapes = {tensor.shape for tensor in tensors}
        if (ranks := set(map(len, shapes))) not in ({2}, {3}) or not all(map(all, shapes)):
            return None
        sides, key = min(shapes), feature.key
        planar = len(sides) == 3 and (sides[0] <= 4 < sides[2] or sides[0] < sides[1] == sides[2])
        size = sides[1:] if planar else sides[:2]
        has_colours = len(sides) == 3 and sides[0 if planar else 2] <= 4
        is_likely = has_colours or keynames.PIXEL_TENSOR.search(key)
        if not (self._is_named(key) or (is_likely and is_picture_size(size))):
            return None
        dtype = str(self._tensor_dtype(key))
        return replace(
            feature,
            dtype=dtype,
            planar=planar,
            size_keys=(),
            channels_key=None,
            tensor_rank=ranks.pop(),
        )

    def _storage(self, key: str) -> ImageStorage | None:
        """How a feature would hold images, or None if it cannot be any."""
        feature, encoding = self._with_size_keys(key), self._spec[key].encoding
        items = self._items(feature)
        if encoding not in (None, "raw") or (key == _STANDARD_KEY and not items):
            return replace(feature, form="encoded")
        if not items:
            feature = replace(feature, form="numbers")
            items = self._items(feature)
        elif self._spec[key].tensor_dtype not in (None, "string"):
            return self._tensors(replace(feature, wrapping=TENSOR), items)
        elif encoding is None:
            wrapping = TENSOR if self._spec[key].tensor_dtype else _shared_wrapping(items)
            feature = replace(feature, wrapping=wrapping)
            starts = [_start(item, feature.wrapping) for item in items]
            if sum(1 for start in starts if sniff(start)) >= len(items) / 4:
                return replace(feature, form="encoded")
            if self._are_files(key, starts):
                return replace(feature, form="encoded") if key == _STANDARD_KEY else None
            if not self._is_named(key) and all(map(_is_text, starts)):
                is_text_for_image = (
                    keynames.IMAGE.search(key) and max(map(len, items)) > _LONGEST_PATH
                )
                return replace(feature, form="encoded") if is_text_for_image else None
        least = 1 if self._is_named(key) else _SMALLEST_IMAGE
        return feature if max(map(len, items), default=0) >= least else None

    def holds_files(self, key: str) -> bool:
        """Whether a feature holds sounds, videos, scans or other files that are no pictures."""
        return self._are_files(key, self._items(self._with_size_keys(key)))

    def _are_files(self, key: str, items: list[bytes]) -> bool:
        has_shape = self._is_named(key) and self._shape
        return not has_shape and sum(map(bool, map(file_type, items))) >= max(len(items) / 4, 1)

    def _tensors(self, feature: ImageStorage, items: list[bytes]) -> ImageStorage | None:
        """Flat tensors are raw pixels of a known dtype, and others must have a picture's shape."""
        tensor = read_tensor(items[0])
        is_flat = tensor and len(tensor.shape) == 1 and tensor.shape[0] >= _SMALLEST_IMAGE
        has_shape = self._is_named(feature.key) and self._shape
        return feature if is_flat or has_shape or self._shaped(feature) else None

    def _with_size_keys(self, key: str) -> ImageStorage:
        height, width, channels, shape = (
            self._key_of(role, key) for role in ("height", "width", "channels", "shape")
        )
        in_sequence = not any(key in example.features for example in self._examples)
        feature = ImageStorage(
            key, "raw", in_sequence=in_sequence, channels_key=channels, max_pixels=self._max_pixels
        )
        if height and width:
            return replace(feature, size_keys=(height, width))
        if shape:
            sides = self._examples[0].values(shape)
            planar = len(sides) == 3 and sides[0] <= 4 < sides[2]
            return replace(feature, size_keys=(shape,), planar=planar)
        return feature

    def _key_of(self, role: str, image: str) -> str | None:
        """The image's own feature with this role, or unless it has its own, the first image's."""
        own = (one.key for one in self._spec.with_role(role) if one.image == image)
        return next(own, None if self._spec[image].image else self._spec.key(role))

    def _stated(self, key: str, dtype: str | None, shape: RawShape | None) -> StatedLayout:
        """The manifest fills in what is not known otherwise."""
        spec = self._spec[key]
        if shape is None and spec.shape and None not in spec.shape:
            height, width, channels = (*filter(None, spec.shape), 1)[:3]
            shape = RawShape(height, width, channels)
        return StatedLayout(dtype or spec.dtype, shape)

    def _stored_dtype(self, role: str, image: str) -> str | None:
        stored = self._examples[0].first(self._key_of(role, image)) if self._examples else None
        name = as_text(stored) if isinstance(stored, bytes) else None
        return name if name in values.DTYPES else None

    def _is_named(self, key: str) -> bool:
        return self._spec[key].role in ("image", "mask")

    def _is_in_colour(self, feature: ImageStorage) -> bool:
        """A photo under a key such as `label` is a second image, and no map of classes."""
        samples = feature.samples(self._examples)[:_MASKS_TRIED]
        for example, item in samples:
            try:
                feature.mask(example, item)
            except SampleError:
                continue
            return False
        return bool(samples)


def _shared_wrapping(items: list[bytes]) -> str | None:
    wrappings = set(map(wrapping_of, items))
    is_shared = len(wrappings) == 1 and min(map(len, items)) >= _LONGEST_HASH
    return wrappings.pop() if is_shared else None


def _start(item: bytes, wrapping: str | None) -> bytes:
    try:
        if wrapping == "base64" and len(item) > 8192:  # cut between two groups of four letters
            item = b"".join(item[:8192].rpartition(b",")[2].split())[:6000]
        return unwrap(item, wrapping)[:4096]
    except SampleError:
        return b""


def _is_text(data: bytes) -> bool:
    whole = data.decode(errors="replace")[:-3]  # the end can be cut inside a character
    if re.search("[\0-\b\x0e-\x1f\ufffd]", whole):
        return False
    if len(data) < _SMALLEST_IMAGE:
        return True
    # Mid-gray pixels are printable too, but neighbouring ones are alike and letters are not.
    same_channel = np.frombuffer(data, np.uint8)[::12].astype(np.int16)
    return bool(np.abs(np.diff(same_channel)).mean() > 12)


def is_picture_size(size: Sides) -> bool:
    return all(side is None or side >= _SMALLEST_SIDE for side in size)
