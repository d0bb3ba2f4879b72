"""`read` and `Writer`: records as plain dictionaries."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any, Literal, Self, overload

import numpy as np

from tfrec_cli import storage, values
from tfrec_cli.dataset.find import DatasetOptions, open_dataset
from tfrec_cli.dataset.names import Place
from tfrec_cli.errors import TfrecError, UsageError
from tfrec_cli.listener import Listener
from tfrec_cli.ops.firstlook import examples_of
from tfrec_cli.records.example import Example, Feature, serialize
from tfrec_cli.records.framing import frame
from tfrec_cli.records.writer import RecordWriter
from tfrec_cli.schemas.stats import is_per_object
from tfrec_cli.text import as_bytes

_LOOKED_AHEAD = 64


class Warner(Listener):
    """For functions that return no result object to carry notes."""

    def note(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


@overload
def read(
    dataset: values.Paths,
    *,
    split: str | None = ...,
    parse: Literal[True] = ...,
    max_record_size: str | int = ...,
) -> Iterator[dict[str, Any]]: ...
@overload
def read(
    dataset: values.Paths,
    *,
    split: str | None = ...,
    parse: Literal[False],
    max_record_size: str | int = ...,
) -> Iterator[bytes]: ...
def read(
    dataset: values.Paths,
    *,
    split: str | None = None,
    parse: bool = True,
    max_record_size: str | int = values.MAX_RECORD_SIZE,
) -> Iterator[Any]:
    """Yield each record as a dict, in order, with every checksum checked.

    Values are int, float or bytes. A feature is a list where its length is not always one, and a
    SequenceExample's feature lists are lists of steps. With `parse=False`, yield the payloads.
    """
    options = DatasetOptions(dataset, split=split, max_record_size=max_record_size)
    with open_dataset(options, Warner()) as found:
        if not parse:
            yield from (payload for shard in found.shards for _, payload in shard.payloads())
            return
        lists = {key for key, spec in found.features.items() if spec.get("list")}
        with contextlib.suppress(TfrecError):  # the records before a fault are delivered first
            for _, example in islice(
                chain.from_iterable(map(examples_of, found.shards)), _LOOKED_AHEAD
            ):
                lists.update(list_keys(example))
        for _, example in chain.from_iterable(map(examples_of, found.shards)):
            record = {
                key: plain_value(key, feature, lists) for key, feature in example.features.items()
            }
            for key, steps in (example.sequences or {}).items():
                record[key] = [plain_value(key, step, lists) for step in steps]
            yield record


def list_keys(example: Example) -> Iterator[str]:
    steps = (
        (key, step) for key, all_steps in (example.sequences or {}).items() for step in all_steps
    )
    for key, feature in chain(example.features.items(), steps):
        if is_per_object(key) or (feature.kind and len(feature.values) != 1):
            yield key


def plain_value(key: str, feature: Feature, lists: set[str]) -> Any:
    if not feature.kind:
        return None
    is_scalar = len(feature.values) == 1 and key not in lists and not is_per_object(key)
    return feature.values[0] if is_scalar else list(feature.values)


class Writer:
    """Writes Examples to exactly one path. The file appears, whole, when the writer is closed.

    `compression` is "none", "gzip" or "zlib"; by default a path that ends in .gz is gzip.
    """

    def __init__(self, path: values.Path, *, compression: str | None = None) -> None:
        self.path = os.fspath(path)
        implied = Place("", self.path).implied_compression or "none"
        chosen = values.choice("compression", compression or implied, values.COMPRESSIONS)
        self._store = storage.store_for(self.path)
        self._draft = storage.join(storage.parent(self.path), f"_writing-{os.urandom(8).hex()}~")
        self._stack = contextlib.ExitStack()
        self._writer: RecordWriter | None = RecordWriter(
            self._stack.enter_context(self._store.create(self._draft)), chosen
        )

    def write(self, record: Mapping[str, Any] | bytes) -> None:
        """Add a record: a dict of numbers, text, bytes, and lists or arrays of them; or a payload.

        Arrays are flattened, integers to int64 and floats to float32. For raw pixels, which take
        less room, pass `array.tobytes()`.
        """
        if self._writer is None:
            raise UsageError(f"{self.path}: the writer is closed")
        payload = (
            record
            if isinstance(record, bytes)
            else serialize({key: _feature(key, value) for key, value in record.items()})
        )
        self._writer.add(frame(payload))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with self._stack:
                writer.end_file()
            self._store.move(self._draft, storage.absolute(self.path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:  # half a file would pass for a whole one
            self._writer = None
            self._stack.close()
            self._store.remove(self._draft)


def _feature(key: str, value: Any) -> Feature:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSU":
        value = value.ravel().tolist()
    items = value if isinstance(value, list | tuple) else [value]
    texts = [item for item in items if isinstance(item, str | bytes | bytearray | memoryview)]
    if texts and len(texts) == len(items):
        return Feature("bytes", [as_bytes(t) if isinstance(t, str) else bytes(t) for t in texts])
    with contextlib.suppress(ValueError):  # lists of different lengths
        numbers = np.asarray(value).ravel()
        if numbers.dtype.kind == "f":
            if isinstance(value, list | tuple) and all(isinstance(item, int) for item in items):
                return Feature("int64", list(items)) if not items else _refuse(key, value)
            return Feature("float", numbers.tolist())
        if numbers.dtype.kind in "biu" and not (numbers.size and numbers.max() >= 2**63):
            return Feature("int64", numbers.astype(np.int64).tolist())
    return _refuse(key, value)


def _refuse(key: str, value: Any) -> Feature:
    raise UsageError(
        f'"{key}": a feature holds int64 numbers, floats, text or bytes, all of one kind, '
        f"not {value!r:.60}"
    )
