"""MNIST's IDX format: two zero bytes, a type, a rank, the sides, then big-endian values."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfrec_cli.errors import TfrecError
from tfrec_cli.images.ndarray import Array

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK = 1 << 20


class IdxHeader(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    size: int

    @property
    def data_size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def check_data_size(self, present: int, path: str) -> None:
        if present != self.data_size:
            fault = "is cut short" if present < self.data_size else "goes on too long"
            shape = "x".join(map(str, self.shape))
            raise TfrecError(
                f"{path}: the file {fault} for the {shape} values that its header claims"
            )


def read_header(read: Callable[[int], bytes], path: str) -> IdxHeader:
    magic = _exactly(read, 4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not 1 <= magic[3] <= 4:
        raise TfrecError(f"{path}: not an IDX, .npy or .npz file (it begins {magic.hex(' ')})")
    sides = _exactly(read, 4 * magic[3])
    shape = tuple(int.from_bytes(sides[i : i + 4]) for i in range(0, 4 * magic[3], 4))
    if len(sides) < 4 * magic[3] or 0 in shape:
        raise TfrecError(f"{path}: the IDX file holds no values")
    return IdxHeader(_DTYPES[magic[2]], shape, 4 + len(sides))


def read_values(read: Callable[[int], bytes], header: IdxHeader, path: str) -> Array:
    data = _exactly(read, header.data_size + 1)
    header.check_data_size(len(data), path)
    return np.frombuffer(data, header.dtype).reshape(header.shape)


def _exactly(read: Callable[[int], bytes], size: int) -> bytearray:
    data = bytearray()
    while len(data) < size and (more := read(min(size - len(data), _CHUNK))):
        data += more
    return data
