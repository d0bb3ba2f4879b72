"""Finding the pictures in anyone's records by their content, and saying what was guessed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfrec_cli import values
from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.images.formats import sniff
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField, unwrap, wrapping_of
from tfrec_cli.schemas.overrides import Overrides
from tfrec_cli.schemas.rawfields import Undecided, lay_out, with_value_range
from tfrec_cli.schemas.roles import find_roles
from tfrec_cli.schemas.view import View
from tfrec_cli.text import as_text, some_of, suggestion

_SMALLEST_PICTURE = 64
_MASK_KEY = re.compile(r"mask|seg|label|annot|trimap|truth|(^|[/_])gt", re.IGNORECASE)
_IMAGE_KEY = re.compile(r"(^|/)(encoded|image|img|jpe?g|png)$|image_?(bytes|data)", re.IGNORECASE)


def discover(
    examples: Sequence[Example],
    described: Mapping[str, Mapping[str, Any]],
    classes: Mapping[str, int],
    overrides: Overrides,
) -> View:
    """Work out a dataset's meaning from some of its records, its manifest and the user's word."""
    keys = list({key: None for e in examples for key in (*e.features, *(e.sequences or ()))})
    roles = find_roles(examples, described)
    for role in ("image", "mask", "label"):
        if (key := getattr(overrides, f"{role}_key")) is not None:
            if key not in keys:
                raise TfrecError(
                    f'--{role}-key: no feature "{key}" (found: '
                    f"{some_of(keys, 20)}){suggestion(key, keys)}"
                )
            roles = {other: held for other, held in roles.items() if held != key} | {role: key}
    if overrides.label_key:
        classes = classes if described.get(overrides.label_key, {}).get("role") == "label" else {}
        roles.pop("label_name", None)

    free = [] if described else [key for key in sorted(keys) if key not in roles.values()]
    mask_keys = [roles["mask"]] if "mask" in roles else list(filter(_MASK_KEY.search, free))
    image_keys = [roles["image"]] if "image" in roles else [k for k in free if k not in mask_keys]
    finder = _FieldFinder(examples, described, roles, overrides)
    images = list(filter(None, map(finder.image, image_keys)))
    if not images and "image" not in roles and "mask" not in roles:  # such as `image_with_labels`
        images, mask_keys = list(filter(None, map(finder.image, mask_keys))), []
    if any(not image.guessed for image in images):
        finder.undecided.clear()
    images.sort(key=lambda image: (image.guessed, not _IMAGE_KEY.search(image.key)))
    undecided = list(finder.undecided)
    masks = (finder.mask(key, images[0] if images else None) for key in mask_keys)
    mask = next(filter(None, masks), None) if images or "mask" in roles else None
    roles |= {"image": images[0].key} if images else {}
    roles |= {"mask": mask.key} if mask else {}
    names = {number: name for name, number in classes.items()}
    return View(images, mask, roles, names, [] if images else undecided)


class _FieldFinder:
    def __init__(
        self,
        examples: Sequence[Example],
        described: Mapping[str, Mapping[str, Any]],
        roles: Mapping[str, str],
        overrides: Overrides,
    ) -> None:
        self.undecided: list[str] = []
        self._examples, self._described, self._roles, self._overrides = (
            examples,
            described,
            roles,
            overrides,
        )

    def image(self, key: str) -> ImageField | None:
        dtype = self._overrides.dtype and values.choice(
            "--dtype", self._overrides.dtype, values.DTYPES
        )
        shape = values.image_shape(self._overrides.shape) if self._overrides.shape else None
        stored = self._examples[0].first(self._roles.get("dtype")) if self._examples else None
        if isinstance(stored, bytes) and as_text(stored) in values.DTYPES:
            dtype = dtype or as_text(stored)
        found = self._field(key, dtype, shape, "--dtype")
        return found and with_value_range(found, self._examples)

    def mask(self, key: str, image: ImageField | None) -> ImageField | None:
        dtype = self._overrides.mask_dtype and values.choice(
            "--mask-dtype", self._overrides.mask_dtype, values.DTYPES
        )
        shape = (*image.shape[:2], 1) if image and image.shape else None
        return self._field(key, dtype, shape, "--mask-dtype")

    def _field(
        self, key: str, dtype: str | None, shape: tuple[int, ...] | None, option: str
    ) -> ImageField | None:
        spec = self._described.get(key, {})
        in_sequence = not any(key in example.features for example in self._examples)
        pair = [self._roles[role] for role in ("height", "width") if role in self._roles]
        sizes = tuple(pair) if len(pair) == 2 else tuple(filter(None, [self._roles.get("shape")]))
        found = ImageField(key, "raw", in_sequence=in_sequence, size_keys=sizes)
        named = key in (self._roles.get("image"), self._roles.get("mask"))
        items = [item for example in self._examples for item in found.items(example)[:4]]
        if spec.get("encoding") == "raw":
            stated = spec.get("shape") or [None]
            shape = shape or (tuple([*stated, 1][:3]) if None not in stated else None)
            dtype = dtype or spec.get("dtype")
        elif "encoding" in spec or (not items and key == "image/encoded"):
            return replace(found, storage="encoded")
        elif items:
            found = _with_wrapping(found, items)
            starts = [_start(item, found.wrapping) for item in items]
            if sum(map(bool, map(sniff, starts))) >= len(items) / 4:
                return replace(found, storage="encoded")
            if not named and all(map(_is_text, starts)):
                return (
                    replace(found, storage="encoded")
                    if _IMAGE_KEY.search(key) and max(map(len, items)) > 300
                    else None
                )
        else:
            found = replace(found, storage="numbers")
            items = [item for example in self._examples for item in found.items(example)[:4]]
        if not items or (max(map(len, items)) < _SMALLEST_PICTURE and not named):
            return None
        try:
            return lay_out(found, self._examples, dtype, shape, self._roles.get("channels"), option)
        except Undecided as doubt:
            if named and shape:
                raise TfrecError(str(doubt)) from doubt
            if key == "image/encoded" and found.storage == "raw" and not doubt.candidates:
                return replace(found, storage="encoded")  # a format without a signature, or junk
            self.undecided.append(str(doubt))
            return None


def _with_wrapping(found: ImageField, items: list[bytes]) -> ImageField:
    wrappings = set(map(wrapping_of, items))
    wrapping = wrappings.pop() if len(wrappings) == 1 else None
    if wrapping is None or min(map(len, items)) < 80:  # a hash in hex is no picture
        return found
    spelling = "base64" if wrapping == "base64" else "Python's b'...'"
    return replace(
        found, wrapping=wrapping, explanation=f'"{found.key}" is {spelling} text, not bytes.'
    )


def _start(item: bytes, wrapping: str | None) -> bytes:
    try:
        return unwrap(item, wrapping)[:4096]
    except SampleError:
        return b""


def _is_text(data: bytes) -> bool:
    octets = np.frombuffer(data, np.uint8)
    controls = (octets < 32) & ~np.isin(octets, (9, 10, 13))
    # Mid-gray pixels are printable too, but neighbouring ones are alike and letters are not.
    rough = (
        len(data) < _SMALLEST_PICTURE or np.abs(np.diff(octets.astype(np.int16)[::12])).mean() > 12
    )
    return bool(rough and not controls.any() and "\ufffd" not in data.decode(errors="replace")[:-3])
