"""Reading pictures out of a feature, once it is known how they are stored there."""

import ast
import base64
import binascii
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrec_cli import values
from tfrec_cli.errors import SampleError
from tfrec_cli.images.arrayfiles import read_mask
from tfrec_cli.images.pixels import Array, Pixels, as_array, decode
from tfrec_cli.images.rawlayout import RawShape, guess_shape
from tfrec_cli.records.example import Example

_BASE64 = re.compile(rb"(data:[\w/+.-]+;base64,)?([\w+/\r\n-]{64,}=*\s*)")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def wrapping_of(data: bytes) -> str | None:
    """Whether bytes are really text that spells other bytes."""
    if data.startswith((b"b'", b'b"')) and data.endswith(data[1:2]) and b"\\x" in data[:200]:
        return "repr"
    return "base64" if _BASE64.fullmatch(data) else None


def unwrap(data: bytes, wrapping: str | None) -> bytes:
    try:
        if wrapping == "base64":
            return base64.b64decode(data.rpartition(b",")[2].translate(_URL_SAFE) + b"==")
        if wrapping == "repr":
            spelled = (
                ast.literal_eval(data.decode("ascii")) if wrapping_of(data) == "repr" else None
            )
            return spelled if isinstance(spelled, bytes) else data
    except (binascii.Error, ValueError, SyntaxError) as error:
        raise SampleError(f"its {wrapping} text is damaged") from error
    return data


@dataclass(frozen=True)
class ImageField:
    key: str
    storage: str  # "encoded", "raw" (bytes) or "numbers" (a list of floats or integers)
    wrapping: str | None = None
    in_sequence: bool = False
    dtype: str = "uint8"
    shape: RawShape | None = None  # if all records have the same
    size_keys: tuple[str, ...] = ()  # height and width; or one key that lists the shape
    channels: int | None = None
    planar: bool = False
    value_range: tuple[float, float] = (0, 255)  # what stands for black and white
    guessed: bool = False
    explanation: str = ""

    @property
    def scale_explanation(self) -> str:
        black, white = self.value_range
        if (black, white) == (0, 255):
            return ""
        advice = (
            "; extract --add-mean undoes a subtracted mean" if black < -1 and white > 16 else ""
        )
        return f'"{self.key}" is shown with {black:g} as black and {white:g} as white{advice}.'

    def items(self, example: Example) -> Sequence[Any]:
        """One item for each picture in a record: its bytes, or its numbers."""
        if self.in_sequence:
            features = (example.sequences or {}).get(self.key, [])
        else:
            features = [example.features[self.key]] if self.key in example.features else []
        if self.storage == "numbers":
            return [f.values for f in features if f.values and f.kind != "bytes"]
        return [value for f in features if f.kind == "bytes" for value in f.values if value]

    def stored_bytes(self, item: bytes) -> bytes:
        return unwrap(item, self.wrapping)

    def flat(self, item: Any) -> Array:
        if self.storage == "numbers":
            return np.array(item, self.dtype)
        data, dtype = self.stored_bytes(item), np.dtype(self.dtype).newbyteorder("<")
        if len(data) % dtype.itemsize:
            raise SampleError(
                f"{len(data):,} bytes are not a whole number of {self.dtype} values",
                "size-mismatch",
            )
        return np.frombuffer(data, dtype)

    def pixels(self, example: Example, item: Any, max_pixels: int = values.MAX_PIXELS) -> Pixels:
        """The picture with its values as they are stored."""
        if self.storage == "encoded":
            return decode(self.stored_bytes(item), max_pixels)
        flat = self.flat(item)
        return self.raw_shape(example, flat).arrange(flat)

    def mask(self, example: Example, item: Any) -> Array:
        if self.storage == "encoded":
            return read_mask(self.stored_bytes(item), None, values.MAX_PIXELS)
        return as_array(self.pixels(example, item))[..., 0]

    def stated_size(self, example: Example) -> tuple[int, int] | None:
        """The height and width that a record's own features give."""
        sides = [side for key in self.size_keys for side in example.values(key)]
        if len(sides) < 2 or isinstance(sides[0], bytes):
            return None
        start = 1 if len(sides) == 3 and self.planar else 0
        return int(sides[start]), int(sides[start + 1])

    def raw_shape(self, example: Example, flat: Array) -> RawShape:
        size = self.shape[:2] if self.shape else self.stated_size(example)
        if size is None:
            if guess := guess_shape([flat])[0]:
                return guess
            raise SampleError(
                f"no layout clearly fits its {len(flat):,} values; give --shape H,W,C", "no-shape"
            )
        channels, rest = divmod(len(flat), size[0] * size[1]) if min(size) > 0 else (0, 0)
        expected = self.shape.channels if self.shape else self.channels
        if rest or not channels or channels != (expected or channels):
            stated = "x".join(map(str, (*size, *filter(None, [expected]))))
            raise SampleError(
                f"its {len(flat):,} {self.dtype} values do not make {stated}", "size-mismatch"
            )
        return RawShape(size[0], size[1], channels, self.planar)

    def viewable(self, pixels: Pixels) -> Pixels:
        """Scale raw values to 8 bits, and keep three channels of many."""
        if self.storage == "encoded":
            return pixels
        array = as_array(pixels)
        array = array[..., :3] if array.shape[2] > 4 else array
        if array.dtype == np.uint8 or (
            array.dtype == np.uint16 and array.shape[2] == 1 and self.value_range[1] > 255
        ):
            return array
        black, white = self.value_range
        scaled = (np.nan_to_num(array.astype(np.float64)) - black) * (255 / (white - black))
        return np.clip(np.rint(scaled), 0, 255).astype(np.uint8)
