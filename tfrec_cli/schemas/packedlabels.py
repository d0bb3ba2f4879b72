"""Labels that were stored as an array's raw bytes: one number, or a one-hot row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrec_cli.core.sample import Array

_DTYPES = ("float64", "float32", "int64", "int32", "uint8")
_LARGEST_ID = 1 << 20


def is_one_hot(numbers: Sequence[Any]) -> bool:
    return len(numbers) > 1 and numbers.count(1) == 1 and numbers.count(0) == len(numbers) - 1


def packed_dtype(labels: Sequence[Sequence[Any]]) -> str | None:
    """The widest dtype under which every label is a class id, unless they are text or numbers."""
    blobs = [found[0] for found in labels if len(found) == 1 and isinstance(found[0], bytes)]
    is_binary = any(min(blob, default=32) < 9 for blob in blobs)
    if not is_binary or len(set(map(len, blobs))) != 1:
        return None
    for dtype in _DTYPES:
        if all(unpack_label(blob, dtype) is not None for blob in blobs):
            return dtype
    return None


def unpack_label(blob: bytes, dtype: str) -> int | None:
    if not blob or len(blob) % np.dtype(dtype).itemsize:
        return None
    numbers: Array = np.frombuffer(blob, np.dtype(dtype).newbyteorder("<"))
    if len(numbers) > 1:
        places = np.flatnonzero(numbers)
        return int(places[0]) if len(places) == 1 and numbers[places[0]] == 1 else None
    number = float(numbers[0])
    return int(number) if number.is_integer() and -1 <= number < _LARGEST_ID else None
