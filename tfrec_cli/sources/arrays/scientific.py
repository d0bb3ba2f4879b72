"""The arrays in HDF5 and MATLAB files."""

from typing import Any

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.images.arrayfiles import USUAL_CHANNELS
from tfrec_cli.sources.arrays.files import Mapped, NamedArray, check_memory, seekable

_HDF5, _MATLAB, _MATLAB_HDF5 = b"\x89HDF", b"MATLAB", b"MATLAB 7.3"


def load_scientific(file: Blob) -> list[NamedArray] | None:
    """Return None for a file of another format."""
    head = storage.read(file.path, len(_MATLAB_HDF5))
    if not head.startswith((_HDF5, _MATLAB)):
        return None
    try:
        if head.startswith(_HDF5):
            return _load_hdf5(file)
        if head != _MATLAB_HDF5:
            return _with_rows_first(_load_matlab(file))
        stored = _load_hdf5(file)  # which has each array's axes in the reverse order
        return _with_rows_first([NamedArray(one.name, file, one.values.T) for one in stored])
    except (TfrecError, MemoryError):
        raise
    except Exception as error:  # both libraries fail in many ways on bad bytes
        raise TfrecError(f"{file.path}: it is cut short or damaged ({error})") from error


def _load_hdf5(file: Blob) -> list[NamedArray]:
    h5py = require("h5py", "hdf5", "reading HDF5")
    found: dict[str, Any] = {}
    with h5py.File(seekable(file), "r") as opened:
        opened.visititems(found.__setitem__)  # which follows no link to another file
        datasets = {
            name: one
            for name, one in found.items()
            if isinstance(one, h5py.Dataset) and one.shape and not name.startswith("#")
        }
        for name, one in datasets.items():
            if one.external or one.is_virtual:
                raise TfrecError(f"{file.path}: {name} is stored in other files; use h5repack")
        mapped = {name: _mapped(one, file) for name, one in datasets.items()}
        check_memory(sum(one.nbytes for n, one in datasets.items() if not mapped[n]), file.path)
        return [
            NamedArray(name, file, own.open() if (own := mapped[name]) else _values(one), own)
            for name, one in datasets.items()
        ]


def _mapped(dataset: Any, file: Blob) -> Mapped | None:
    """Only what is neither chunked nor compressed lies in the file as it would in memory."""
    is_plain = (
        storage.is_on_disk(file) and dataset.dtype.kind in "iuf" and not dataset.file.userblock_size
    )
    offset = dataset.id.get_offset() if is_plain else None
    return Mapped.of(file, offset, dataset.dtype.str, dataset.shape) if offset else None


def _values(dataset: Any) -> Array:
    values = np.asarray(dataset[()])
    is_text = values.dtype == object and all(isinstance(one, bytes) for one in values.flat)
    return values.astype(bytes) if is_text else values


def _load_matlab(file: Blob) -> list[NamedArray]:
    matlab = require("scipy.io", "mat", "reading .mat files")
    variables = matlab.loadmat(seekable(file))
    return [
        NamedArray(name, file, np.char.strip(one) if one.dtype.kind == "U" else one)
        for name, one in variables.items()
        if isinstance(one, np.ndarray) and not name.startswith("__")
    ]


def _with_rows_first(arrays: list[NamedArray]) -> list[NamedArray]:
    """MATLAB has no vectors, and samples often lie along the last axis, as in SVHN."""
    vectors = [
        one._replace(values=one.values.ravel()) if _is_vector(one.values) else one for one in arrays
    ]
    counts = {len(one.values) for one in vectors if one.values.ndim == 1} - {1}
    counts |= {one.values.shape[3] for one in vectors if _ends_with_samples(one.values)}
    return [
        one._replace(values=np.moveaxis(one.values, -1, 0))
        if _ends_with_samples(one.values)
        or (one.values.shape[-1] in counts and len(one.values) not in counts)
        else one
        for one in vectors
    ]


def _is_vector(values: Array) -> bool:
    return values.ndim == 2 and 1 in values.shape


def _ends_with_samples(values: Array) -> bool:
    """Height x width x channels x samples."""
    sides, most = values.shape, max(USUAL_CHANNELS)
    return len(sides) == 4 and sides[2] in USUAL_CHANNELS and sides[1] > most
