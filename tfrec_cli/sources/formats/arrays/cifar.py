"""CIFAR's binary batches. A row is its label, and then a red, a green and a blue plane."""

import re
from collections.abc import Iterator
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import IMAGE, LABEL, Field
from tfrec_cli.features.value import ValueFormat
from tfrec_cli.sources.kind import ClassName, Declaration, Found, Source
from tfrec_cli.sources.samples import SampleColumns

_CIFAR10_STEM = re.compile(r"data_batch_\d|test_batch")
_CIFAR100_STEM = re.compile(r"train|test")
_SHAPE, _PIXEL_BYTES = (32, 32, 3), 3072
_PICKLE = b"\x80"
# For each byte before a row's pixels: its name, its number of classes, and their list.
_CIFAR10_LABELS = (("label", 10, "batches.meta.txt"),)
_CIFAR100_LABELS = (
    ("coarse_label", 20, "coarse_label_names.txt"),
    ("fine_label", 100, "fine_label_names.txt"),
)


def is_batch(path: str) -> bool:
    """Also of the pickled version, so that it can be refused by name."""
    stem, dot, suffix = storage.name_of(path).partition(".")
    if not (_CIFAR10_STEM.fullmatch(stem) or _CIFAR100_STEM.fullmatch(stem)) or (
        dot and suffix != "bin"
    ):
        return False
    if not dot:
        head = storage.read(path, 200)
        return head.startswith(_PICKLE) and bool(
            _CIFAR10_STEM.fullmatch(stem) or b"filenames" in head
        )
    if _CIFAR10_STEM.fullmatch(stem) or storage.is_file(_beside(path, _CIFAR100_LABELS[1][2])):
        return True
    file = storage.reader_for(path).stat(path)
    return bool(file and file.size and file.size % (_PIXEL_BYTES + 2) == 0)


def _beside(path: str, name: str) -> str:
    return storage.join(storage.parent(path), name)


def read_batches(source: Source, paths: list[str]) -> Iterator[Found]:
    if not all(path.endswith(".bin") for path in paths):
        raise TfrecError(
            f"{source.path} is CIFAR's pickled version, and pickles are never read; download its "
            "binary version, cifar-10-binary.tar.gz or cifar-100-binary.tar.gz"
        )
    options = source.options
    for option in ("labels", "shape", "multi_label", "image_key"):
        if options.is_given(option):
            raise UsageError(
                f"{options.flag(option)} does not apply to CIFAR's batches",
                ways=[Way("to read them as they are", {option: None})],
            )
    if options.channels_first is not None:
        raise UsageError(
            "CIFAR's batches always have the channels first",
            ways=[Way("to read them as they are", {"channels_first": None})],
        )
    by_split = {path: "test" if "test" in storage.name_of(path) else "train" for path in paths}
    if source.split and len(set(by_split.values())) > 1 and source.split != values.DEFAULT_SPLIT:
        if source.split not in by_split.values():
            raise TfrecError(f"{source.path} holds train and test; leave out {source.split}=")
        paths = [path for path in paths if by_split[path] == source.split]
    source.used(*paths)
    for path in paths:
        yield from _batch(source, path, source.split or by_split[path])


def _batch(source: Source, path: str, split: str) -> Iterator[Found]:
    import numpy as np

    from tfrec_cli.sources.formats.arrays.files import ImageRows

    kinds = _CIFAR10_LABELS if _CIFAR10_STEM.match(storage.name_of(path)) else _CIFAR100_LABELS
    keys, size = [kind[0] for kind in kinds], len(kinds) + _PIXEL_BYTES
    label_key = values.choice("--label-key", source.options.label_key or keys[-1], keys)
    data = storage.read(path)
    if not data or len(data) % size:
        raise TfrecError(f"{path}: it is cut short: {len(data):,} bytes are no rows of {size:,}")
    rows, columns = np.frombuffer(data, np.uint8).reshape(-1, size), dict[Field, Any]()
    for ids, (key, classes, listing) in zip(rows.T, kinds, strict=False):
        if ids.max() >= classes:
            fault = f"row {ids.argmax()} has the {key} {ids.max()}, of {classes} classes"
            raise TfrecError(f"{path}: {fault}; it is damaged, or not CIFAR")
        names_path = _beside(path, listing)
        names = source.read_names(names_path) if storage.is_file(names_path) else []
        if names and len(names) != classes:
            raise TfrecError(f"{names_path}: {len(names)} names for {classes} classes")
        if key == label_key:
            columns[LABEL] = ids.tolist()
            yield from (ClassName(*pair, names_path) for pair in enumerate(names))
            continue
        columns[Field("value", key)] = ids.tolist()
        yield Declaration(Field("value", key), ValueFormat("int64", False, False))
        if names:
            columns[Field("value", f"{key}_name")] = [names[number] for number in ids]
            yield Declaration(Field("value", f"{key}_name"), ValueFormat("bytes", False, False))
    columns[IMAGE] = ImageRows(rows[:, len(kinds) :], _SHAPE, channels_first=True)
    version = repr((source.files.stat(path), label_key))
    yield SampleColumns(path, split, columns, range(len(rows)), _PIXEL_BYTES, version)
