"""Opening IDX, .npy and .npz files. A local file that is not compressed is mapped, not read."""

import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.resources import fits_in_memory
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.core.text import human_size, size_text
from tfrec_cli.records.compression import Inflater, StreamBroken
from tfrec_cli.storage.textfiles import read_lines

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK = 1 << 20
_SMALL_FILE, _BYTES_PER_MAPPING, _PAGES_PER_FAULT = 64 << 20, 8 << 20, 64 << 10


class Mapped(NamedTuple):
    """An array in a local file. Workers map it themselves, so the pixels are never sent."""

    blob: Blob
    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, file: Blob, offset: int, dtype: str, shape: tuple[int, ...]) -> "Mapped":
        return cls(
            Blob(storage.absolute(file.path), file.size - offset, file.version, offset),
            dtype,
            shape,
        )

    def open(self) -> Array:
        offset = self.blob.offset or 0
        return np.asarray(np.memmap(self.blob.path, self.dtype, "r", offset, self.shape))


@dataclass(frozen=True)
class ImageRows:
    """A column of images, each an array of height x width x channels."""

    values: Array | Mapped
    shape: tuple[int, int, int]
    channels_first: bool
    chosen: Sequence[int] | None = None  # of a mapped array's rows

    def take(self, indices: Sequence[int]) -> "ImageRows":
        if isinstance(self.values, Mapped):
            chosen = indices if self.chosen is None else [self.chosen[n] for n in indices]
            return replace(self, chosen=chosen)
        return replace(self, values=self.values[np.asarray(indices)])

    def __iter__(self) -> Iterator[Array]:
        for rows in self._chunks():
            height, width, channels = self.shape
            if self.channels_first:
                yield from rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
            else:
                yield from rows.reshape(-1, height, width, channels)

    def _chunks(self) -> Iterator[Array]:
        if not isinstance(self.values, Mapped):
            yield self.values
            return
        count, size = self.values.shape[0], self.values.blob.size
        chosen, step = np.asarray(range(count) if self.chosen is None else self.chosen), count
        if size > _SMALL_FILE:  # a mapping keeps every page that it has touched, so map anew often
            step = max(_BYTES_PER_MAPPING // (size // count + _PAGES_PER_FAULT), 1)
        for start in range(0, len(chosen), step):
            yield self.values.open()[chosen[start : start + step]]


class NamedArray(NamedTuple):
    """One array of a file."""

    name: str  # the file's, or its name inside the file
    file: Blob
    values: Array
    mapped: Mapped | None = None
    is_matlab: bool = False

    def __str__(self) -> str:
        inside = "" if self.name == storage.name_of(self.file.path) else f":{self.name}"
        return f"{self.file.path}{inside}"


def load_arrays(file: Blob, text_encoding: str | None) -> list[NamedArray]:
    path = file.path
    if storage.suffix_of(path) in (".txt", ".csv"):
        return [_load_text(file, text_encoding)]
    head = storage.read(path, 6)
    if not head.startswith((b"PK", b"\x93NUMPY")):
        return [_load_idx(file, gzipped=head.startswith(b"\x1f\x8b"))]
    try:
        return _load_npz(file) if head.startswith(b"PK") else [_load_npy(file)]
    except TfrecError:
        raise
    except Exception as error:  # NumPy and zipfile fail in many ways on bad bytes
        is_pickle = "object" in str(error).lower() and isinstance(error, ValueError)
        cause = "it holds pickled objects, which are never loaded" if is_pickle else error
        raise TfrecError(f"{path}: cannot be read as an array: {cause}") from error


def _load_text(file: Blob, text_encoding: str | None) -> NamedArray:
    """A name on each line, or numbers as `numpy.savetxt` writes them."""
    lines = read_lines(file.path, text_encoding)
    rows = [re.split(r"[,;\s]+", line) for line in lines]
    are_numbers = all(values.is_number(cell) for row in rows for cell in row)
    is_table = are_numbers and len(set(map(len, rows))) == 1
    array = np.array(rows, np.float64) if is_table else np.array(lines, str)
    return NamedArray(storage.name_of(file.path), file, array)


def _load_npz(file: Blob) -> list[NamedArray]:
    with np.load(seekable(file), allow_pickle=False) as archive:
        check_memory(sum(member.file_size for member in archive.zip.infolist()), file.path)
        return [NamedArray(key, file, np.atleast_1d(archive[key])) for key in archive.files]


def _load_npy(file: Blob) -> NamedArray:
    path, name = file.path, storage.name_of(file.path)
    if not storage.is_on_disk(file):
        return NamedArray(name, file, np.atleast_1d(np.load(seekable(file), allow_pickle=False)))
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    mapped = Mapped.of(file, loaded.offset, loaded.dtype.str, loaded.shape)
    return NamedArray(
        name, file, np.atleast_1d(loaded), mapped if loaded.flags.c_contiguous else None
    )


def seekable(file: Blob) -> str | io.BytesIO:
    if storage.is_on_disk(file):
        return file.path
    check_memory(file.size, file.path)
    with storage.reader_for(file.path).open(file.path) as stream:
        return io.BytesIO(stream.read())


def _load_idx(file: Blob, *, gzipped: bool) -> NamedArray:
    path, name = file.path, storage.name_of(file.path)
    try:
        with storage.reader_for(path).open(path) as stream:
            read = Inflater(stream.read, "gzip").read if gzipped else stream.read
            header = _read_idx_header(read, path)
            if gzipped or not storage.is_on_disk(file):
                check_memory(header.data_size, path)
                return NamedArray(name, file, _read_idx_values(read, header, path))
    except StreamBroken as error:
        raise TfrecError(f"{path}: {error}") from error
    header.check_data_size(file.size - header.size, path)
    mapped = Mapped.of(file, header.size, header.dtype, header.shape)
    return NamedArray(name, file, mapped.open(), mapped)


def check_memory(size: int, path: str) -> None:
    if not fits_in_memory(size):
        raise TfrecError(
            f"{path}: it claims {human_size(size)}, more than this machine's memory; "
            "a local .npy or IDX file that is not compressed can be of any size"
        )


class _IdxHeader(NamedTuple):
    """MNIST's IDX format: two zero bytes, a type, a rank, the sides, then big-endian values."""

    dtype: str
    shape: tuple[int, ...]
    size: int

    @property
    def data_size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def check_data_size(self, present: int, path: str) -> None:
        if present != self.data_size:
            fault = "is cut short" if present < self.data_size else "goes on too long"
            shape = size_text(self.shape)
            raise TfrecError(
                f"{path}: the file {fault} for the {shape} values that its header claims"
            )


def _read_idx_header(read: Callable[[int], bytes], path: str) -> _IdxHeader:
    magic = _exactly(read, 4)
    if (
        len(magic) < 4
        or magic[:2] != b"\0\0"
        or magic[2] not in _IDX_DTYPES
        or not 1 <= magic[3] <= 4
    ):
        raise TfrecError(
            f"{path}: not an IDX, NumPy, HDF5 or MATLAB file (it begins {magic.hex(' ')})"
        )
    sides = _exactly(read, 4 * magic[3])
    shape = tuple(int.from_bytes(sides[i : i + 4]) for i in range(0, 4 * magic[3], 4))
    if len(sides) < 4 * magic[3] or 0 in shape:
        raise TfrecError(f"{path}: the IDX file holds no values")
    return _IdxHeader(_IDX_DTYPES[magic[2]], shape, 4 + len(sides))


def _read_idx_values(read: Callable[[int], bytes], header: _IdxHeader, path: str) -> Array:
    data = _exactly(read, header.data_size + 1)
    header.check_data_size(len(data), path)
    return np.frombuffer(data, header.dtype).reshape(header.shape)


def _exactly(read: Callable[[int], bytes], size: int) -> bytearray:
    data = bytearray()
    while len(data) < size and (more := read(min(size - len(data), _CHUNK))):
        data += more
    return data
