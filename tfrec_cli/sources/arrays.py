"""Images in arrays: MNIST's IDX files, .npy and .npz."""

import io
import math
import os
import re
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from tfrec_cli import storage, values
from tfrec_cli.errors import TfrecError
from tfrec_cli.images.pixels import Array
from tfrec_cli.records.compression import Inflater, StreamBroken
from tfrec_cli.sample import File, Label
from tfrec_cli.sources import idx
from tfrec_cli.sources.arrayrows import ArrayRows, Mapped, RowBatch
from tfrec_cli.sources.catalog import NO_LABEL, Catalog
from tfrec_cli.sources.detect import array_files
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.storage.textfiles import read_lines
from tfrec_cli.text import human_size, some_of

_LABEL_NAME = re.compile(r"label|target|class|(^|[^a-z])y([^a-z]|$)", re.IGNORECASE)


class _Named(NamedTuple):
    name: str
    file: File
    values: Array
    mapped: Mapped | None = None

    def __str__(self) -> str:
        inside = "" if self.name == storage.name_of(self.file.path) else f":{self.name}"
        return f"{self.file.path}{inside}"


def read(source: Source, catalog: Catalog) -> None:
    paths = array_files(source.survey) if source.is_dir else [source.path]
    if not source.is_dir and not source.options.labels:
        name = storage.name_of(source.path).replace("images", "labels").replace("idx3", "idx1")
        beside = storage.join(storage.parent(source.path), name)
        paths += [beside] if beside != source.path and storage.is_file(beside) else []
    paths = [path for path in paths if path.removesuffix(".gz") == path or path[:-3] not in paths]
    by_split: dict[str, list[_Named]] = {}
    for path in paths:
        for found in _load(path, source):
            named = values.split_of_file(found.name.replace("t10k", "test"))
            by_split.setdefault(named or source.split_for(path), []).append(found)
    if not by_split:
        raise TfrecError(f"{source.path}: no IDX, .npy or .npz files here")
    if source.split and len(by_split) > 1 and source.split not in by_split:
        raise TfrecError(
            f"{source.path} holds the splits {some_of(by_split)}; leave out {source.split}="
        )
    catalog.labels_may_be_ids = catalog.has_images = True
    for split, arrays in by_split.items():
        if len(by_split) == 1 or source.split in (None, split):
            _add(source.split or split, arrays, source, catalog)


def _add(split: str, arrays: list[_Named], source: Source, catalog: Catalog) -> None:
    if split in catalog.splits:
        raise TfrecError(
            f'{source.path}: the split "{split}" already has an array; give each its own SPLIT=PATH'
        )
    images = max(arrays, key=lambda found: (found.values.ndim > 1, found.values.size))
    if images.values.ndim < 2 or images.values.dtype.kind not in "biuf" or not images.values.size:
        raise TfrecError(
            f"{images}: {images.values.dtype} of shape {images.values.shape} holds no images"
        )
    others = [found for found in arrays if found is not images]
    if path := path_for(source.options.labels, split):
        others = _load(path, source)
    likely = [found for found in others if _LABEL_NAME.search(found.name)] or others
    likely = [found for found in likely if len(found.values) == len(images.values)] or likely
    if len(likely) > 1:
        raise TfrecError(
            f"{images}: which holds its labels, {some_of(likely)}? Give a file with --labels"
        )
    if unused := [found for found in others if found is not likely[0]]:
        catalog.note(f"passed over {some_of(unused)}")

    labels: list[Label | None] = [None] * len(images.values)
    codes = [NO_LABEL] * len(labels)
    if likely:
        found_labels = _labels(likely[0], len(labels))
        code_of = {label: catalog.code_of(label) for label in dict.fromkeys(found_labels)}
        labels, codes = list(found_labels), list(map(code_of.__getitem__, found_labels))
        catalog.labelled += len(labels)
    else:
        catalog.note(f"{images} has no labels; see --labels")
    catalog.added += len(labels)
    shape, channels_first = _image_shape(images, source, catalog)
    whole = RowBatch(
        images.file, np.empty(0), labels, shape, channels_first, images.mapped or images.values
    )
    fingerprint = repr((shape, [(found.name, found.file) for found in (images, *likely)]))
    catalog.splits[split] = ArrayRows(str(images), whole, codes, fingerprint)


def _image_shape(
    images: _Named, source: Source, catalog: Catalog
) -> tuple[tuple[int, int, int], bool]:
    row = images.values.shape[1:]
    if source.options.shape:
        shape = values.image_shape(source.options.shape)
        if math.prod(shape) != math.prod(row):
            raise TfrecError(
                f"{images}: a row has {math.prod(row):,} values, "
                f"and --shape makes {math.prod(shape):,}"
            )
        return shape, row != shape and row == (shape[2], *shape[:2])
    if len(row) == 2:
        return (row[0], row[1], 1), False
    if len(row) == 3:
        if channels_first := row[0] in (1, 3, 4) and row[2] > 4:
            catalog.note(f"{images}: read as channels first; --shape H,W,C says otherwise")
        return (row[1], row[2], row[0]) if channels_first else (
            row[0],
            row[1],
            row[2],
        ), channels_first
    squares = [(math.isqrt(row[0] // c), c) for c in (1, 3)]
    guess = next((f"{s},{s},{c}" for s, c in squares if s * s * c == math.prod(row)), "H,W,C")
    raise TfrecError(f"{images}: rows of shape {row} need a picture's shape; add --shape {guess}")


def _labels(found: _Named, count: int) -> list[Label]:
    labels = np.asarray(found.values)
    if len(labels) != count:
        raise TfrecError(f"{found}: {len(labels):,} labels for {count:,} images")
    if labels.ndim > 2:
        raise TfrecError(f"{found}: labels cannot have the shape {labels.shape}; see --labels")
    if labels.ndim == 2 and labels.shape[1] > 1:
        one_hot = ((labels == 1).sum(axis=1) == 1) & ((labels != 0).sum(axis=1) == 1)
        if not one_hot.all():
            raise TfrecError(f"{found}: row {one_hot.argmin()} is not one-hot")
        labels = labels.argmax(axis=1)
    labels = labels.reshape(count)
    if labels.dtype.kind in "SU":
        return [os.fsdecode(label) for label in labels.tolist()]
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64)
    if (wrong := whole != labels).any():
        raise TfrecError(
            f"{found}: row {wrong.argmax()} has the label {labels[wrong][0]}, not a class id"
        )
    return list(whole.tolist())


def _load(path: str, source: Source) -> list[_Named]:
    store, name = storage.store_for(path), storage.name_of(path)
    file = store.stat(path)
    if file is None:
        raise TfrecError(f"{path}: no such file")
    if storage.suffix_of(path) in (".txt", ".csv"):
        return [_Named(name, file, np.array(read_lines(path, source.options.text_encoding)))]
    head, is_local = store.read(path, 6), not storage.is_url(path)
    try:
        if head.startswith(b"PK"):
            with np.load(
                path if is_local else io.BytesIO(store.read(path)), allow_pickle=False
            ) as archive:
                _check_memory(sum(item.file_size for item in archive.zip.infolist()), path)
                return [_Named(key, file, np.atleast_1d(archive[key])) for key in archive.files]
        if head != b"\x93NUMPY":
            return [_load_idx(file, gzipped=head.startswith(b"\x1f\x8b"))]
        if not is_local:
            return [
                _Named(
                    name,
                    file,
                    np.atleast_1d(np.load(io.BytesIO(store.read(path)), allow_pickle=False)),
                )
            ]
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        mapped = Mapped(path, loaded.dtype.str, loaded.shape, loaded.offset)
        return [
            _Named(name, file, np.atleast_1d(loaded), mapped if loaded.flags.c_contiguous else None)
        ]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, StreamBroken) as error:
        cause = (
            "it holds pickled objects, which are never loaded"
            if "object" in str(error).lower()
            else error
        )
        raise TfrecError(f"{path}: cannot be read as an array: {cause}") from error


def _load_idx(file: File, *, gzipped: bool) -> _Named:
    path, name = file.path, storage.name_of(file.path)
    with storage.store_for(path).open(path) as stream:
        read_bytes = Inflater(stream.read, "gzip").read if gzipped else stream.read
        header = idx.read_header(read_bytes, path)
        if gzipped or storage.is_url(path):
            _check_memory(header.data_size, path)
            return _Named(name, file, idx.read_values(read_bytes, header, path))
    header.check_data_size(file.size - header.size, path)
    mapped = Mapped(path, header.dtype, header.shape, header.size)
    return _Named(name, file, mapped.open(), mapped)


def _check_memory(size: int, path: str) -> None:
    if size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise TfrecError(
            f"{path}: it claims {human_size(size)}, more than this machine's memory; "
            "a local .npy or IDX file that is not compressed can be of any size"
        )
