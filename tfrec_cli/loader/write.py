"""`Writer`: dictionaries as Examples, in one file that is whole or absent."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import as_bytes
from tfrec_cli.dataset.names import Place
from tfrec_cli.records.example import Feature, serialize
from tfrec_cli.records.framing import frame
from tfrec_cli.records.writer import RecordWriter

_TEXT = str | bytes | bytearray | memoryview
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Writer:
    """Writes Examples to exactly one path. The file appears, whole, when the writer is closed.

    `compression` is "none", "gzip" or "zlib"; by default a path that ends in .gz is gzip.
    """

    def __init__(self, path: values.Path, *, compression: str | None = None) -> None:
        self.path = values.path(path)
        implied = Place("", self.path).implied_compression or "none"
        chosen = values.choice("compression", compression or implied)
        self._target = storage.absolute(self.path)
        if os.path.exists(self._target) and not os.path.isfile(self._target):
            raise UsageError(f"{self.path}: a Writer writes a file, not a folder or a device")
        self._store = storage.store_for(self.path)
        self._draft = storage.join(storage.parent(self._target), f"_writing-{os.urandom(8).hex()}~")
        self._stack = contextlib.ExitStack()
        self._writer = RecordWriter(
            self._stack.enter_context(self._store.create(self._draft)), chosen
        )
        self._kinds: dict[str, values.ValueType] = {}
        self._unclosed = weakref.finalize(
            self, _give_up_unclosed, self._stack, self._draft, self.path, os.getpid()
        )

    def write(self, record: Mapping[str, Any] | bytes) -> None:
        """Add a record: a dict of numbers, text, bytes, and lists or arrays of them; or a payload.

        Arrays are flattened, integers to int64 and floats to float32. For raw pixels, which take
        less room, pass `array.tobytes()`.
        """
        if not self._unclosed.alive:
            raise UsageError(f"{self.path}: the writer is closed")
        if isinstance(record, bytes):
            payload = record
        elif isinstance(record, Mapping):
            features = {}
            for key, value in record.items():  # on Python 3.11 a comprehension would add a frame
                features[key] = self._feature(key, value)
            payload = serialize(features)
        else:
            raise UsageError(f"a record is a dict or bytes, not {record!r:.60}")
        self._writer.add(frame(payload))

    def close(self) -> None:
        if self._unclosed.detach():
            try:
                with self._stack:
                    self._writer.end_file()
                self._store.move(self._draft, self._target)
            except BaseException:
                self._store.remove(self._draft)
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        elif self._unclosed.detach():  # half a file would pass for a whole one
            _discard(self._stack, self._draft)

    def _feature(self, key: str, value: Any) -> Feature:
        if not isinstance(key, str):
            raise UsageError(f"a feature's key is text, not {key!r:.60}")
        if isinstance(value, list | tuple) and not value:
            # TensorFlow refuses an empty list of the wrong type, and takes one of no type.
            return Feature(self._kinds.get(key), [])
        kind, items = _typed(key, value)
        if self._kinds.setdefault(key, kind) != kind:
            warnings.warn(
                f'{self.path}: "{key}" was {self._kinds[key]} and is now {kind}; '
                "TensorFlow parses a key as one type",
                stacklevel=3,
            )
        return Feature(kind, items)


def _discard(stack: contextlib.ExitStack, draft: str) -> None:
    try:
        stack.close()
    finally:
        storage.store_for(draft).remove(draft)


def _give_up_unclosed(stack: contextlib.ExitStack, draft: str, path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's file alone
        _discard(stack, draft)
        warnings.warn(f"{path} was not written, as its Writer was never closed", stacklevel=1)


def _typed(key: str, value: Any) -> tuple[values.ValueType, list[Any]]:
    if isinstance(value, float) and abs(value) <= _LARGEST_FLOAT:  # NumPy is slow for one number
        return "float", [value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSU":
        value = value.ravel().tolist()
    items = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(item, _TEXT) for item in items):
        return "bytes", [as_bytes(t) if isinstance(t, str) else bytes(t) for t in items]
    if all(isinstance(item, int) for item in items):
        return _integers(key, list(map(int, items)))
    with contextlib.suppress(ValueError):  # lists of different lengths
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        numbers = value.astype(np.uint8) if value.dtype == bool else value
        return _integers(key, numbers.ravel().tolist())
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        finite = np.abs(value[np.isfinite(value)])
        if float(finite.max(initial=0)) > _LARGEST_FLOAT:
            raise UsageError(f'"{key}": {finite.max():g} does not fit float32; pass .tobytes()')
        return "float", value.ravel().tolist()
    raise UsageError(
        f'"{key}": a feature holds integers, floats, text or bytes, all of one kind, '
        f"not {items[0] if len(items) == 1 else items!r:.60}"
    )


def _integers(key: str, numbers: list[int]) -> tuple[values.ValueType, list[int]]:
    if numbers and not -(2**63) <= min(numbers) <= max(numbers) < 2**63:
        raise UsageError(f'"{key}": {max(numbers, key=abs)} does not fit int64')
    return "int64", numbers
