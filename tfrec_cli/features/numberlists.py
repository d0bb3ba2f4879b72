"""The numbers of a feature, whether they are its values, a serialized tensor or text."""

import re
from collections.abc import Sequence
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.records.example import Feature
from tfrec_cli.records.tensors import read_tensor, tensor_bytes

_NUMBER = re.compile(rb"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_BETWEEN_NUMBERS = b" \t,;()[]"
_MOST_BYTES = 1 << 16


def numbers_in(found: Sequence[Any]) -> Sequence[Any] | None:
    """None if it holds something else."""
    if not found or not isinstance(data := found[0], bytes):
        return found
    if len(found) > 1 or len(data) > _MOST_BYTES:
        return None
    if tensor := read_tensor(data):
        return None if tensor.dtype == "string" else tensor.array().ravel().tolist()
    if re.sub(_NUMBER, b"", data).strip(_BETWEEN_NUMBERS):
        return None
    texts = _NUMBER.findall(data)
    return list(map(int if all(one.lstrip(b"-").isdigit() for one in texts) else float, texts))


def stored_like(numbers: Sequence[float], old: Feature) -> Feature:
    """As many numbers as `old` has, in its form. Whole numbers stay whole."""
    if all(isinstance(one, int) for one in numbers_in(old.values) or ()) and old.kind != "float":
        numbers = list(map(round, numbers))
    if old.kind != "bytes":
        return Feature(old.kind, numbers)
    if tensor := read_tensor(old.values[0]):
        array = tensor.array().copy()
        array.flat[:] = numbers
        if array.dtype.kind != "f" and array.ravel().tolist() != numbers:
            raise SampleError(f"a moved point does not fit {tensor.dtype}", "does-not-fit")
        return Feature(
            "bytes", [tensor_bytes(tensor._replace(content=memoryview(array.tobytes())))]
        )
    rest = iter(numbers)
    return Feature("bytes", [_NUMBER.sub(lambda _: b"%r" % round(next(rest), 6), old.values[0])])
