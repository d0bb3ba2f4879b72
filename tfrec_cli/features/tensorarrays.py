"""The values of a declared tensor as an array."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.features.tensorlayout import Sides, TensorLayout, inflated
from tfrec_cli.records.example import Example

NUMPY_DTYPES: dict[str | None, Any] = {"bytes": object, "float": np.float32, "int64": np.int64}


def tensor_array(example: Example, layout: TensorLayout) -> Array:
    """It has an axis for its sequence, if it lies in one, and then those of its shape.

    Inner sequences, and elements of unequal shapes, are arrays in an array of objects.
    """
    length, found = layout.length(example), example.values(layout.key)
    dtype = np.dtype("O" if layout.dtype == "string" else layout.dtype)
    if layout.optional and not (length or layout.levels):
        return np.zeros(0, dtype)
    if layout.encoding == "none":
        flat = np.array(found, NUMPY_DTYPES[layout.value_type]).astype(dtype, copy=False)
        elements = _shaped(flat, (None if layout.levels else 1, *layout.shape), layout)
    else:
        shapes = (layout.shape_at(example, number) for number in range(len(found)))
        arrays = [_unpacked(*pair, dtype, layout) for pair in zip(found, shapes, strict=True)]
        empty = np.zeros((0, *(side or 0 for side in layout.shape)), dtype)
        elements = stacked_or_apart(arrays) if arrays else empty
    return in_sequences(elements, example, layout)


def in_sequences(elements: Array, example: Example, layout: TensorLayout) -> Array:
    """All of a tensor's elements, dealt out to the sequences that it lies in."""
    for key in reversed(layout.row_keys):
        bounds = pairwise(accumulate(example.values(key), initial=0))
        elements = array_of_arrays([elements[start:stop] for start, stop in bounds])
    return elements if layout.levels else elements[0, ...]


def _unpacked(data: bytes, shape: Sides, dtype: np.dtype[Any], layout: TensorLayout) -> Array:
    data = inflated(data) if layout.encoding == "zlib" else data
    if len(data) % dtype.itemsize:
        raise layout.misfit(f"has {len(data):,} bytes")
    return _shaped(np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype), shape, layout)


def _shaped(flat: Array, shape: Sides, layout: TensorLayout) -> Array:
    try:
        return flat.reshape([-1 if side is None else side for side in shape])
    except ValueError as error:
        raise layout.misfit(f"has {len(flat):,} values") from error


def stacked_or_apart(arrays: Sequence[Array]) -> Array:
    is_even = len({(one.shape, one.dtype) for one in arrays}) == 1
    return np.stack(arrays) if is_even else array_of_arrays(arrays)


def array_of_arrays(cells: Sequence[Any]) -> Array:
    """`np.array` would merge arrays that happen to be equally long."""
    return np.fromiter(cells, object, len(cells))
