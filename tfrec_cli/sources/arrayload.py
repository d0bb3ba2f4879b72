"""Opening IDX, .npy and .npz files. A local file that is not compressed is mapped, not read."""

import io
import os
import re
from typing import NamedTuple

import numpy as np

from tfrec_cli import storage, values
from tfrec_cli.errors import TfrecError
from tfrec_cli.images.ndarray import Array
from tfrec_cli.records.compression import Inflater, StreamBroken
from tfrec_cli.sample import File
from tfrec_cli.sources import idx
from tfrec_cli.sources.arrayrows import Mapped
from tfrec_cli.storage.textfiles import read_lines
from tfrec_cli.text import human_size


class Named(NamedTuple):
    name: str  # the file's, or its key in an .npz
    file: File
    values: Array
    mapped: Mapped | None = None

    def __str__(self) -> str:
        inside = "" if self.name == storage.name_of(self.file.path) else f":{self.name}"
        return f"{self.file.path}{inside}"


def load_arrays(path: str, text_encoding: str | None) -> list[Named]:
    file = storage.store_for(path).stat(path)
    if file is None:
        raise TfrecError(f"{path}: no such file")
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


def _load_text(file: File, text_encoding: str | None) -> Named:
    """A name on each line, or numbers as `numpy.savetxt` writes them."""
    lines = read_lines(file.path, text_encoding)
    rows = [re.split(r"[,;\s]+", line) for line in lines]
    are_numbers = all(values.kind_of_text(cell) != "bytes" for row in rows for cell in row)
    is_table = are_numbers and len(set(map(len, rows))) == 1
    array = np.array(rows, np.float64) if is_table else np.array(lines, str)
    return Named(storage.name_of(file.path), file, array)


def _load_npz(file: File) -> list[Named]:
    with np.load(_seekable(file.path), allow_pickle=False) as archive:
        _check_memory(sum(member.file_size for member in archive.zip.infolist()), file.path)
        return [Named(key, file, np.atleast_1d(archive[key])) for key in archive.files]


def _load_npy(file: File) -> Named:
    path, name = file.path, storage.name_of(file.path)
    if storage.is_url(path):
        _check_memory(file.size, path)
        return Named(name, file, np.atleast_1d(np.load(_seekable(path), allow_pickle=False)))
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    mapped = Mapped(storage.absolute(path), loaded.dtype.str, loaded.shape, loaded.offset)
    return Named(name, file, np.atleast_1d(loaded), mapped if loaded.flags.c_contiguous else None)


def _seekable(path: str) -> str | io.BytesIO:
    return io.BytesIO(storage.read(path)) if storage.is_url(path) else path


def _load_idx(file: File, *, gzipped: bool) -> Named:
    path, name = file.path, storage.name_of(file.path)
    try:
        with storage.store_for(path).open(path) as stream:
            read = Inflater(stream.read, "gzip").read if gzipped else stream.read
            header = idx.read_header(read, path)
            if gzipped or storage.is_url(path):
                _check_memory(header.data_size, path)
                return Named(name, file, idx.read_values(read, header, path))
    except StreamBroken as error:
        raise TfrecError(f"{path}: {error}") from error
    header.check_data_size(file.size - header.size, path)
    mapped = Mapped(storage.absolute(path), header.dtype, header.shape, header.size)
    return Named(name, file, mapped.open(), mapped)


def _check_memory(size: int, path: str) -> None:
    if size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise TfrecError(
            f"{path}: it claims {human_size(size)}, more than this machine's memory; "
            "a local .npy or IDX file that is not compressed can be of any size"
        )
