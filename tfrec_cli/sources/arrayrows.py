"""The images of one array, which never become an object each."""

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array, Blob, Label

_SMALL_FILE = 64 << 20
_BYTES_PER_MAPPING = 8 << 20
_PAGES_PER_FAULT = 64 << 10


class Mapped(NamedTuple):
    """An array in a local file. Workers map it themselves, so the pixels are never sent."""

    path: str
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def open(self) -> Array:
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape))


class RowBatch(NamedTuple):
    file: Blob
    indices: Array
    labels: list[Label | None]
    shape: tuple[int, int, int]
    channels_first: bool
    values: Array | Mapped  # just these rows, or where all rows are

    def chunks(self) -> Iterator[Array]:
        """The rows, as N x height x width x channels."""
        if isinstance(self.values, np.ndarray):
            yield self._shaped(self.values)
            return
        # A mapping keeps every page that it has touched, so a large file is mapped anew often.
        row_size = max(self.file.size // self.values.shape[0], 1)
        if self.file.size > _SMALL_FILE:
            step = max(_BYTES_PER_MAPPING // (row_size + _PAGES_PER_FAULT), 1)
        else:
            step = max(len(self.indices), 1)
        for start in range(0, len(self.indices), step):
            yield self._shaped(self.values.open()[self.indices[start : start + step]])

    def _shaped(self, rows: Array) -> Array:
        return rows.transpose(0, 2, 3, 1) if self.channels_first else rows.reshape(-1, *self.shape)


class ArrayRows:
    def __init__(
        self,
        name: str,
        whole: RowBatch,
        label_codes: Sequence[int],
        fingerprint: str,
    ) -> None:
        self.name, self.label_codes = name, label_codes
        self._whole, self._fingerprint = whole, fingerprint
        row_size = int(np.prod(whole.shape)) * np.dtype(whole.values.dtype).itemsize
        self.sizes = array("q", [row_size]) * len(whole.labels)

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, indices: Sequence[int]) -> RowBatch:
        whole, chosen = self._whole, np.asarray(indices)
        values = whole.values if isinstance(whole.values, Mapped) else whole.values[chosen]
        return whole._replace(
            indices=chosen, labels=[whole.labels[i] for i in indices], values=values
        )

    def fingerprint(self) -> str:
        return self._fingerprint
