"""Values that `tf.io.serialize_tensor` wrote: a TensorProto with a dtype, a shape and the bytes."""

import math
from itertools import islice
from typing import NamedTuple

from tfrec_cli.core.sample import Array
from tfrec_cli.records.wire import wire_field, wire_fields

# TensorFlow's number for each dtype, with its name and size.
_DTYPES = {
    1: ("float32", 4),
    2: ("float64", 8),
    19: ("float16", 2),
    10: ("bool", 1),
    4: ("uint8", 1),
    17: ("uint16", 2),
    22: ("uint32", 4),
    23: ("uint64", 8),
    6: ("int8", 1),
    5: ("int16", 2),
    3: ("int32", 4),
    9: ("int64", 8),
}
_STRING = 7
_DTYPE, _SHAPE, _CONTENT, _STRING_VALUE = 1, 2, 4, 8
_MOST_SIDES = 8


class Tensor(NamedTuple):
    """A tensor of numbers, or one string."""

    dtype: str
    shape: tuple[int, ...]
    content: memoryview

    def array(self) -> Array:
        import numpy as np

        little_endian = np.dtype(self.dtype).newbyteorder("<")
        return np.frombuffer(self.content, little_endian).reshape(self.shape)


def read_tensor(data: bytes) -> Tensor | None:
    """None unless every byte fits, which other data does not do by chance."""
    if data[:1] != b"\x08" or data[2:3] != b"\x12":
        return None
    try:
        fields = {number: value for number, value, _ in islice(wire_fields(memoryview(data)), 4)}
        code, shape = fields.pop(_DTYPE), _shape(fields.pop(_SHAPE))
    except (ValueError, KeyError):
        return None
    content = fields.pop(_STRING_VALUE if code == _STRING else _CONTENT, memoryview(b""))
    if fields or isinstance(content, int) or not isinstance(code, int):
        return None
    if code == _STRING:
        return None if shape else Tensor("string", shape, content)
    dtype, size = _DTYPES.get(code, ("", 0))
    is_whole = dtype and size * math.prod(shape) == len(content)
    return Tensor(dtype, shape, content) if is_whole else None


def tensor_bytes(tensor: Tensor) -> bytes:
    """What `tf.io.serialize_tensor` would write."""
    codes = {name: code for code, (name, _) in _DTYPES.items()} | {"string": _STRING}
    sides = b"".join(wire_field(2, wire_field(1, side)) for side in tensor.shape)
    content = wire_field(_STRING_VALUE if tensor.dtype == "string" else _CONTENT, tensor.content)
    return wire_field(_DTYPE, codes[tensor.dtype]) + wire_field(_SHAPE, sides) + content


def _shape(message: int | memoryview) -> tuple[int, ...]:
    if isinstance(message, int):
        raise ValueError
    sides: list[int] = []
    for _, side, _ in wire_fields(message):
        size = None if isinstance(side, int) else next((n for _, n, _ in wire_fields(side)), 0)
        if not isinstance(size, int) or size >= 2**31 or len(sides) == _MOST_SIDES:
            raise ValueError
        sides.append(size)
    return tuple(sides)
