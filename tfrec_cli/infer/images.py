"""Deciding whether one feature holds pictures, and how: encoded, as raw bytes or as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import as_text
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.rawshape import RawShape
from tfrec_cli.infer import rawpixels
from tfrec_cli.infer.overrides import Overrides
from tfrec_cli.infer.rawpixels import StatedLayout, Undecided
from tfrec_cli.infer.roles import Described
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.wrapping import unwrap, wrapping_of

IMAGE_KEY = re.compile(r"(^|/)(encoded|image|img|jpe?g|png)$|image_?(bytes|data)", re.IGNORECASE)
_STANDARD_KEY = "image/encoded"
_SMALLEST_PICTURE = 64
_LONGEST_HASH, _LONGEST_PATH = 80, 300
_MASKS_TRIED = 4


class ImageFinder:
    def __init__(
        self,
        examples: Sequence[Example],
        described: Described,
        roles: Mapping[str, str],
        overrides: Overrides,
    ) -> None:
        self.undecided: list[str] = []  # what could be pictures, and how to say so
        self._examples, self._described = examples, described
        self._roles, self._overrides = roles, overrides
        self._shape = RawShape(*values.image_shape(overrides.shape)) if overrides.shape else None

    def image(self, key: str) -> ImageField | None:
        field = self._storage(key)
        if field is None or field.storage == "encoded":
            return field
        dtype = _chosen("--dtype", self._overrides.dtype) or self._stored_dtype("dtype")
        known, samples = self._known(key, dtype, self._shape), field.samples(self._examples)
        try:
            field = rawpixels.lay_out_image(field, samples, known)
        except Undecided as doubt:
            if self._is_named(key) and self._shape:
                raise TfrecError(f"--shape: {doubt}") from doubt
            if key == _STANDARD_KEY and field.storage == "raw" and not doubt.candidates:
                return replace(field, storage="encoded")  # a format without a signature, or junk
            self.undecided.append(str(doubt))
            return None
        if not self._described:
            field = rawpixels.with_likeliest_order(field, samples, may_turn=not known.shape)
        return rawpixels.with_value_range(field, samples)

    def mask(self, key: str, image: ImageField | None) -> ImageField | None:
        field = self._storage(key)
        if field is None:
            return None
        if field.storage == "encoded":
            return field if self._is_named(key) or not self._is_in_colour(field) else None
        if image and image.size_keys and not image.planar:
            field = replace(field, size_keys=image.size_keys)
        option = _chosen("--mask-dtype", self._overrides.mask_dtype)
        shape = RawShape(*image.shape[:2], 1) if image and image.shape else None
        known = self._known(key, option or self._stored_dtype("mask_dtype"), shape)
        try:
            return rawpixels.lay_out_mask(field, field.samples(self._examples), known)
        except Undecided as doubt:
            if key == self._overrides.mask_key:
                raise TfrecError(f"--mask-key: {doubt}") from doubt
            return None

    def _storage(self, key: str) -> ImageField | None:
        """How a feature would hold pictures, or None if it cannot be any."""
        field, encoding = self._with_size_keys(key), self._described.get(key, {}).get("encoding")
        items = [item for _, item in field.samples(self._examples)]
        if encoding not in (None, "raw") or (key == _STANDARD_KEY and not items):
            return replace(field, storage="encoded")
        if not items:
            field = replace(field, storage="numbers")
            items = [item for _, item in field.samples(self._examples)]
        elif encoding is None:
            field = replace(field, wrapping=_shared_wrapping(items))
            starts = [_start(item, field.wrapping) for item in items]
            if sum(1 for start in starts if sniff(start)) >= len(items) / 4:
                return replace(field, storage="encoded")
            if not self._is_named(key) and all(map(_is_text, starts)):
                is_impostor = IMAGE_KEY.search(key) and max(map(len, items)) > _LONGEST_PATH
                return replace(field, storage="encoded") if is_impostor else None
        least = 1 if self._is_named(key) else _SMALLEST_PICTURE
        return field if max(map(len, items), default=0) >= least else None

    def _with_size_keys(self, key: str) -> ImageField:
        roles, field = self._roles, ImageField(key, "raw", channels_key=self._roles.get("channels"))
        if not any(key in example.features for example in self._examples):
            field = replace(field, in_sequence=True)
        if "height" in roles and "width" in roles:
            return replace(field, size_keys=(roles["height"], roles["width"]))
        if "shape" in roles:
            sides = self._examples[0].values(roles["shape"])
            planar = len(sides) == 3 and sides[0] <= 4 < sides[2]
            return replace(field, size_keys=(roles["shape"],), planar=planar)
        return field

    def _known(self, key: str, dtype: str | None, shape: RawShape | None) -> StatedLayout:
        """The manifest fills in what is not known otherwise."""
        spec = self._described.get(key, {})
        listed = spec.get("shape")
        if shape is None and listed and None not in listed:
            shape = RawShape(listed[0], listed[1], listed[2] if len(listed) > 2 else 1)
        return StatedLayout(dtype or spec.get("dtype"), shape)

    def _stored_dtype(self, role: str) -> str | None:
        stored = self._examples[0].first(self._roles.get(role)) if self._examples else None
        name = as_text(stored) if isinstance(stored, bytes) else None
        return name if name in values.DTYPES else None

    def _is_named(self, key: str) -> bool:
        return key in (self._roles.get("image"), self._roles.get("mask"))

    def _is_in_colour(self, field: ImageField) -> bool:
        """A photo under a key such as `label` is a second image, and no map of classes."""
        samples = field.samples(self._examples)[:_MASKS_TRIED]
        for example, item in samples:
            try:
                field.mask(example, item)
            except SampleError:
                continue
            return False
        return bool(samples)


def _chosen(option: str, dtype: str | None) -> str | None:
    return values.choice(option, dtype, values.DTYPES) if dtype else None


def _shared_wrapping(items: list[bytes]) -> str | None:
    wrappings = set(map(wrapping_of, items))
    is_shared = len(wrappings) == 1 and min(map(len, items)) >= _LONGEST_HASH
    return wrappings.pop() if is_shared else None


def _start(item: bytes, wrapping: str | None) -> bytes:
    try:
        return unwrap(item, wrapping)[:4096]
    except SampleError:
        return b""


def _is_text(data: bytes) -> bool:
    whole = data.decode(errors="replace")[:-3]  # the end can be cut inside a character
    if re.search("[\0-\b\x0e-\x1f\ufffd]", whole):
        return False
    if len(data) < _SMALLEST_PICTURE:
        return True
    # Mid-gray pixels are printable too, but neighbouring ones are alike and letters are not.
    same_channel = np.frombuffer(data, np.uint8)[::12].astype(np.int16)
    return bool(np.abs(np.diff(same_channel)).mean() > 12)
