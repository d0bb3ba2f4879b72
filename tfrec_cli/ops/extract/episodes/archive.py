"""Arrays as an .npz file that loads without pickles."""

import contextlib
import io
import zipfile
from collections.abc import Iterable

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import valid_text


def npz_bytes(arrays: Iterable[tuple[str, Array]]) -> bytes:
    """Only one of the arrays is held at a time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays:
            for key, part in _without_objects(valid_text(name), array).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, part, allow_pickle=False)
    return buffer.getvalue()


def is_ragged(array: Array) -> bool:
    return array.dtype == object and array.size > 0 and isinstance(array.flat[0], np.ndarray)


def _without_objects(name: str, array: Array) -> dict[str, Array]:
    """What is ragged becomes its values, and the lengths or the shapes that part them again."""
    parts: dict[str, Array] = {}
    while is_ragged(array):
        rows = list(array)
        if len({row.shape[1:] for row in rows}) == 1:
            parts[f"{name}/row_lengths_{len(parts)}"] = np.array(list(map(len, rows)), np.int64)
        else:
            parts[f"{name}/shapes"] = np.array([row.shape for row in rows], np.int64)
            rows = [row.ravel() for row in rows]
        array = np.concatenate(rows)
    if array.dtype == object and any(text.endswith(b"\0") for text in array.flat):
        # NumPy's strings drop the zeros at their end.
        parts[f"{name}/byte_lengths"] = np.vectorize(len, [np.int64])(array)
        array = np.frombuffer(b"".join(array.flat), np.uint8)
    elif array.dtype == object:
        array = array.astype(bytes)
        with contextlib.suppress(UnicodeDecodeError):
            array = np.char.decode(array, "utf-8").astype(str)
    return {f"{name}/values" if parts else name: array} | parts
