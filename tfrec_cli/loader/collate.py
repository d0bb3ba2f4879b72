"""Joining the rows of a batch into one NumPy array for each key."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import some_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.loader.decode import Row
from tfrec_cli.records.example import Example

Batch = dict[str, Array]
_DTYPES: dict[object, Any] = {"int64": np.int64, "float": np.float32, "bytes": object}
_KINDS = {int: "int64", float: "float", bytes: "bytes"}


class Collator:
    """Joins rows into batches. The first records settle which keys are ragged, for all batches."""

    def __init__(self, spec: RecordSpec, examples: Sequence[Example]) -> None:
        self._spec = spec.with_lengths(examples)
        self._sequences = {key for example in examples for key in example.sequences or ()}

    def collate(self, rows: list[Row]) -> Batch:
        keys = dict.fromkeys(chain.from_iterable(rows))
        return {key: self._column(key, [row.get(key) for row in rows]) for key in keys}

    def _column(self, key: str, cells: list[Any]) -> Array:
        if self._spec[key].storage:
            return _stacked(key, cells)
        if any(isinstance(cell, np.ndarray) for cell in cells):  # the masks of objects
            return _array_of_arrays(cells)
        cells = [cell or [] for cell in cells]
        if key in self._sequences or any(isinstance(cell[0], list) for cell in cells if cell):
            return _array_of_arrays([self._joined(key, steps) for steps in cells])
        if self._spec[key].is_ragged:
            dtype = self._dtype(key, cells)
            return _array_of_arrays([np.array(cell, dtype) for cell in cells])
        return self._joined(key, cells)

    def _joined(self, key: str, cells: list[list[Any]]) -> Array:
        """One array if the lists are equally long, with single values out of their lists."""
        dtype, lengths = self._dtype(key, cells), set(map(len, cells))
        if len(lengths) > 1:
            return _array_of_arrays([np.array(cell, dtype) for cell in cells])
        joined = np.array(cells, dtype)
        return joined[:, 0] if lengths == {1} else joined

    def _dtype(self, key: str, cells: list[list[Any]]) -> Any:
        kinds = {_KINDS[type(cell[0])] for cell in cells if cell}
        if len(kinds) > 1:
            raise TfrecError(
                f'"{key}" is {" and ".join(sorted(kinds))} within a batch; '
                "tfrec verify --deep names the records"
            )
        return _DTYPES.get(kinds.pop() if kinds else self._spec[key].type, object)


def _stacked(key: str, pictures: list[Array | None]) -> Array:
    present = [picture for picture in pictures if picture is not None]
    if not present:  # a test split without masks
        return _array_of_arrays(pictures)
    if len(present) < len(pictures):
        raise TfrecError(f'"{key}" is missing from some records of a batch')
    if len(shapes := {picture.shape for picture in present}) > 1:
        raise TfrecError(
            f'"{key}" differs in shape within a batch ({some_of(sorted(shapes), 3)}); '
            "pass resize=, or color="
        )
    return np.stack(present)


def _array_of_arrays(cells: Sequence[Any]) -> Array:
    """`np.array` would merge arrays that happen to be equally long."""
    column = np.empty(len(cells), object)
    for index, cell in enumerate(cells):
        column[index] = cell
    return column
