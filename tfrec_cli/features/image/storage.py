"""Reading images out of a feature: encoded files, raw bytes, numbers, or text that spells bytes."""

import ast
import base64
import binascii
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.features.tensorlayout import UNREADABLE, Sides, TensorLayout, inflated
from tfrec_cli.images import probe
from tfrec_cli.images.arrayfiles import class_values, open_mask
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.pixels import Pixels, as_array, decode, shape_of
from tfrec_cli.images.rawshape import RawShape, guess_shape
from tfrec_cli.records.example import Example
from tfrec_cli.records.tensors import read_tensor

_ITEMS_SAMPLED = 4  # of each record: a video has many frames
SPELLINGS = {"base64": "base64", "repr": "Python's b'...'"}
TENSOR = "tensor"
ZLIB, PACKED_FLOATS = "zlib", "packed floats"  # as TFDS stores tensors, and float images
_BASE64 = re.compile(rb"(data:[\w/+.-]+;base64,)?([\w+/\r\n-]{64,}=*\s*)")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_BYTES_LITERAL = re.compile(rb"""b'(?:[^'\\]++|\\.)*+'|b"(?:[^"\\]++|\\.)*+\"""")


@dataclass(frozen=True)
class ImageStorage:
    """How one feature holds images or masks."""

    key: str
    form: str  # "encoded", "raw" (bytes) or "numbers" (a list of floats or integers)
    wrapping: str | None = None  # one of SPELLINGS, TENSOR, ZLIB or PACKED_FLOATS
    in_sequence: bool = False
    dtype: str = "uint8"
    shape: RawShape | None = None  # if all records have the same
    size_keys: tuple[str, ...] = ()  # height and width; or one key that lists the shape
    channels_key: str | None = None
    channels: int | None = None
    dtype_key: str | None = None  # if each record states its own
    planar: bool = False
    value_range: tuple[float, float] = (0, 255)  # what stands for black and white
    guess: str = ""  # what was guessed, and how to override it
    shape_guessed: bool = False
    tensor_rank: int = 0  # 2 or 3 if each image is a serialized tensor that has its own shape
    max_pixels: int = values.MAX_PIXELS
    sized_like: "ImageStorage | None" = None  # the image file whose size it has
    needed_options: str = ""  # if the guess is too weak to be stored or trained on without them
    layout: TensorLayout | None = None  # if it is declared

    @property
    def guessed(self) -> bool:
        return bool(self.guess)

    @property
    def explanation(self) -> str:
        if self.wrapping == TENSOR:
            return f'"{self.key}" is from tf.io.serialize_tensor. {self.guess}'.strip()
        if self.wrapping not in SPELLINGS:
            return self.guess
        return f'"{self.key}" is {SPELLINGS[self.wrapping]} text, not bytes. {self.guess}'.strip()

    @property
    def scale_explanation(self) -> str:
        black, white = self.value_range
        if (black, white) == (0, 255):
            return ""
        is_centred = black < -1 and white > 16
        advice = "; extract --add-mean undoes a subtracted mean" if is_centred else ""
        return f'"{self.key}" is shown with {black:g} as black and {white:g} as white{advice}.'

    @property
    def is_series(self) -> bool:
        """Whether a record has a list of pictures, even if that is of one."""
        return self.in_sequence or bool(self.layout and self.layout.levels)

    def samples(self, examples: Sequence[Example]) -> list[tuple[Example, Any]]:
        """The first few images of each record, with their record."""
        return [(one, item) for one in examples for item in self.items(one)[:_ITEMS_SAMPLED]]

    def items(self, example: Example) -> Sequence[Any]:
        """One item for each image in a record: its bytes, or its numbers."""
        if self.in_sequence:
            features = (example.sequences or {}).get(self.key, [])
        else:
            features = [example.features[self.key]] if self.key in example.features else []
        if self.form == "numbers":
            lists = (f.values for f in features if f.values and f.kind != "bytes")
            return [one for numbers in lists for one in self.pictures_in(numbers)]
        return [value for f in features if f.kind == "bytes" for value in f.values if value]

    def pictures_in(self, numbers: Sequence[Any]) -> list[Sequence[Any]]:
        """The pictures of a declared sequence follow each other in one list."""
        each = self.layout.values_each if self.layout and self.layout.levels else len(numbers)
        return [numbers[start : start + each] for start in range(0, len(numbers), each)]

    def has_gaps(self, example: Example) -> bool:
        """Whether some frames are empty, and others are not."""
        steps = (example.sequences or {}).get(self.key, ()) if self.in_sequence else ()
        slots = len(steps) if steps or self.form == "numbers" else len(example.values(self.key))
        return 0 < len(self.items(example)) < slots

    @property
    def describing_keys(self) -> list[str]:
        """The other features that it takes to read the pixels."""
        like = self.sized_like.key if self.sized_like else None
        shapes = self.layout.keys if self.layout and self.layout.states_shapes else []
        return list(
            filter(None, (*shapes, *self.size_keys, self.channels_key, self.dtype_key, like))
        )

    @property
    def is_plain_raw(self) -> bool:
        return self.form != "encoded" and not (self.wrapping or self.is_series)

    @property
    def states_size(self) -> bool:
        is_declared = self.layout and self.form != "encoded"
        return bool(
            is_declared or self.shape or self.size_keys or self.tensor_rank or self.sized_like
        )

    def stored_bytes(self, item: bytes) -> bytes:
        return unwrap(item, self.wrapping)

    def flat(self, item: Any) -> Array:
        if self.form == "numbers":
            return np.array(item, self.dtype)
        data, dtype = self.stored_bytes(item), np.dtype(self.dtype).newbyteorder("<")
        if len(data) % dtype.itemsize:
            raise SampleError(
                f"{len(data):,} bytes are not a whole number of {self.dtype} values",
                "size-mismatch",
            )
        return np.frombuffer(data, dtype)

    def pixels(self, example: Example, item: Any) -> Pixels:
        """The image with its values as they are stored."""
        if self.form == "encoded":
            return decode(self.stored_bytes(item), self.max_pixels)
        if self.wrapping == PACKED_FLOATS:
            return _packed_floats(item, self.max_pixels)
        if self.layout:
            return self._declared_pixels(example, item, self.layout)
        own = as_text(example.first(self.dtype_key) or b"") if self.dtype_key else None
        flat = (replace(self, dtype=own) if own in values.DTYPES else self).flat(item)
        shape = self._tensor_shape(item) if self.tensor_rank else self.raw_shape(example, flat)
        return shape.arrange(flat)

    def _declared_pixels(self, example: Example, item: Any, layout: TensorLayout) -> Array:
        number = example.values(self.key).index(item) if layout.states_shapes else 0
        sides, flat = layout.shape_at(example, number), self.flat(item)
        try:
            pixels = np.atleast_3d(flat.reshape([side or -1 for side in sides]))
        except ValueError as error:
            raise layout.misfit(f"has {len(flat):,} values") from error
        return np.moveaxis(pixels, 0, 2) if self.planar else pixels

    def declared_sides(self, height: int | None, width: int | None, channels: int | None) -> Sides:
        """A picture's shape, in the order and the rank that its layout has."""
        if self.planar:
            return channels, height, width
        is_flat = self.layout and len(self.layout.shape) == 2 and channels == 1
        return (height, width) if is_flat else (height, width, channels)

    def stated_pixels(self, example: Example) -> Array | None:
        """A record's one raw image, unless its shape would be guessed from its pixels."""
        if not self.is_plain_raw or len(items := self.items(example)) != 1:
            return None
        if self.shape or self.stated_size(example):
            with contextlib.suppress(SampleError):
                stated = replace(self, shape_guessed=False) if self.shape_guessed else self
                return as_array(stated.pixels(example, items[0]))
        return None

    def _tensor_shape(self, item: bytes) -> RawShape:
        tensor = read_tensor(item)
        is_alike = tensor and len(tensor.shape) == self.tensor_rank and all(tensor.shape)
        if not (tensor and is_alike and pixel_dtype(tensor.dtype) == self.dtype):
            message = f"it is not a serialized {self.dtype} tensor of rank {self.tensor_rank}"
            raise SampleError(message, "size-mismatch")
        if self.planar:
            channels, height, width = tensor.shape
        else:
            height, width, channels = (*tensor.shape, 1)[:3]
        return RawShape(height, width, channels, self.planar)

    def mask(self, example: Example, item: Any) -> Array:
        if self.form == "encoded":
            return class_values(open_mask(self.stored_bytes(item), None, self.max_pixels))
        if (channels := (pixels := as_array(self.pixels(example, item))).shape[2]) > 1:
            cause = f'"{self.key}" has {channels} channels here, and one in the first records'
            raise SampleError(cause, "mask-channels")
        return pixels[..., 0]

    def shape_of(self, example: Example, item: Any) -> tuple[int, int, int]:
        """An image's height, width and channels, from its header if that will do."""
        data = self.stored_bytes(item) if self.form == "encoded" else b""
        if header := probe.read_header(data, self.max_pixels, whole=False):
            return header.height, header.width, header.channels
        return shape_of(self.pixels(example, item))

    def shapes(self, example: Example) -> Iterator[tuple[int, int, int]]:
        """Those of a record's first few images that can be read."""
        for item in self.items(example)[:_ITEMS_SAMPLED]:
            with contextlib.suppress(SampleError):
                yield self.shape_of(example, item)

    def stated_size(self, example: Example) -> tuple[int, int] | None:
        """The height and width that a record's own features give."""
        if self.sized_like:
            return next((sides[:2] for sides in self.sized_like.shapes(example)), None)
        sides = [side for key in self.size_keys for side in example.values(key)]
        if len(sides) < 2 or not all(isinstance(side, int) for side in sides):
            return None
        height, width = sides[1:3] if len(sides) == 3 and self.planar else sides[:2]
        return height, width

    def raw_shape(self, example: Example, flat: Array) -> RawShape:
        size = self.shape[:2] if self.shape else self.stated_size(example)
        if size is None:
            return self._guess_alone(flat)
        channels = self.shape.channels if self.shape else self.channels
        channels = channels or example.first(self.channels_key)
        pixels = size[0] * size[1]
        if not isinstance(channels, int):
            channels = len(flat) // max(pixels, 1) or 1
        shape = RawShape(size[0], size[1], channels, self.planar)
        if min(size) > 0 and pixels * channels == len(flat):
            return shape
        if self.shape_guessed and (other := guess_shape([flat])):  # the first records were alike
            return other
        message = f"its {len(flat):,} {self.dtype} values do not make the shape {shape}"
        raise SampleError(message, "size-mismatch")

    def _guess_alone(self, flat: Array) -> RawShape:
        shape = guess_shape([flat])
        if shape is None:
            message = f"no layout clearly fits its {len(flat):,} values; give --shape H,W,C"
            raise SampleError(message, "no-shape")
        planes = self.channels or 3
        if self.planar and shape.channels == 1 and shape.height % planes == 0:  # as the others are
            return RawShape(shape.height // planes, shape.width, planes, planar=True)
        return shape

    def viewable(self, pixels: Pixels) -> Pixels:
        """Scale raw values to 8 bits, unless a PNG holds them, and keep three channels of many."""
        if self.form == "encoded":
            return pixels
        array = as_array(pixels)
        array = array[..., :3] if array.shape[2] > 4 else array
        black, white = self.value_range
        is_deep_gray = array.dtype == np.uint16 and array.shape[2] == 1 and white > 255
        if array.dtype == np.uint8 or is_deep_gray:
            return array
        with np.errstate(all="ignore"):
            scaled = (array.astype(np.float64) - black) * (255 / (white - black))
        return np.asarray(np.clip(np.rint(np.nan_to_num(scaled)), 0, 255), np.uint8)


def _packed_floats(data: bytes, max_pixels: int) -> Array:
    """A float image is an RGBA PNG, with a float's four bytes in each pixel."""
    pixels = as_array(decode(data, max_pixels))
    if pixels.dtype != np.uint8 or pixels.shape[2] != 4:
        raise SampleError("it is declared as floats, and is no RGBA PNG", UNREADABLE)
    return np.ascontiguousarray(pixels).view("<f4")


def pixel_dtype(dtype: str) -> str:
    return "uint8" if dtype == "bool" else dtype


def wrapping_of(data: bytes) -> str | None:
    if b"\\x" in data[:200] and _BYTES_LITERAL.fullmatch(data):
        return "repr"
    return "base64" if _BASE64.fullmatch(data) else None


def unwrap(data: bytes, wrapping: str | None) -> bytes:
    """Data that is not wrapped after all comes back as it is."""
    if wrapping == TENSOR:
        return bytes(tensor.content) if (tensor := read_tensor(data)) else data
    if wrapping == ZLIB:
        return inflated(data)
    if wrapping == PACKED_FLOATS:
        return _packed_floats(data, values.MAX_PIXELS).tobytes()
    if wrapping is None or wrapping_of(data) != wrapping:
        return data
    try:
        if wrapping == "base64":
            return binascii.a2b_base64(data.rpartition(b",")[2].translate(_URL_SAFE) + b"==")
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return bytes(ast.literal_eval(data.decode("ascii")))
    except (ValueError, SyntaxError) as error:
        raise SampleError(f"its {SPELLINGS[wrapping]} text is damaged") from error


def spelled_like(data: bytes, old: bytes, wrapping: str | None) -> bytes:
    """Bytes as text of the kind that `old` is, if it is any."""
    if wrapping not in SPELLINGS or wrapping_of(old) != wrapping:
        return data
    if wrapping == "repr":
        return repr(data).encode()
    prefix, comma, text = old.rpartition(b",")
    if comma:
        prefix = f"data:image/{sniff(data)};base64".encode() if sniff(data) else prefix
    # TensorFlow decodes only the alphabet for URLs, so that is the one if nothing tells.
    is_standard = comma or re.search(rb"[+/]", text)
    return prefix + comma + (base64.b64encode if is_standard else base64.urlsafe_b64encode)(data)
