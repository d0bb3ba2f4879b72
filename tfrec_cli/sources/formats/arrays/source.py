"""Images in IDX, NumPy, HDF5 and MATLAB files, and in CIFAR's batches."""

import re
from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.sources.files.survey import Survey
from tfrec_cli.sources.formats.arrays.cifar import is_batch, read_batches
from tfrec_cli.sources.formats.folders import is_array_tree
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind

_ARRAY_NAME = re.compile(r"(\.np[yz]|[-.]idx\d?(-\w+)?(\.gz)?|-ubyte(\.gz)?)$", re.IGNORECASE)
_SCIENTIFIC_SUFFIXES = (".h5", ".hdf5", ".hdf", ".mat")


class ArraysSource(SourceKind):
    """Arrays with a row for each image, and arrays of their labels."""

    options = ("labels", "shape", "channels_first", "multi_label")
    borrows = ("image_key", "label_key")
    labels_may_be_ids = True

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            is_named = source.path.lower().endswith(_SCIENTIFIC_SUFFIXES)
            is_own = is_named or _ARRAY_NAME.search(source.path) or _batches(source)
            return Match(source.path) if is_own else None
        if source.survey.images or is_array_tree(source):
            return None
        if sure := Match.by_first(_array_files(source.survey) or _batches(source)):
            return sure
        others = _scientific_files(source.survey)  # which may be a model beside the data
        return Match.by_first(others, Certainty.HINT)

    def read(self, source: Source) -> Iterator[Found]:
        # Imported here, as recognising a source needs no NumPy.
        from tfrec_cli.sources.formats.arrays.choosing import read_arrays

        if batches := _batches(source):
            return read_batches(source, batches)
        return read_arrays(source, _paths(source))


def _batches(source: Source) -> list[str]:
    paths = source.survey.files("", depth=1) if source.is_dir else [source.path]
    return list(filter(is_batch, paths))


def _scientific_files(survey: Survey) -> list[str]:
    return survey.files(*_SCIENTIFIC_SUFFIXES, depth=1)


def _array_files(survey: Survey) -> list[str]:
    named = filter(_ARRAY_NAME.search, survey.files("", depth=1))
    return [path for path in named if not _is_record_index(path)]


def _is_record_index(path: str) -> bool:
    """The index of a shard is named .idx too. It is text, and its first offset is 0."""
    return path.endswith(".idx") and storage.read(path, 2) in (b"0 ", b"")


def _paths(source: Source) -> list[str]:
    if source.is_dir:
        paths = _array_files(source.survey) or _scientific_files(source.survey)
        source.used(*paths)
        # MNIST's loaders keep each .gz beside its content.
        return [path for path in paths if not (path.endswith(".gz") and path[:-3] in paths)]
    name = storage.name_of(source.path).replace("images", "labels").replace("idx3", "idx1")
    labels = storage.join(storage.parent(source.path), name)
    labels_are_beside = labels != source.path and storage.is_file(labels)
    return (
        [source.path, labels] if labels_are_beside and not source.options.labels else [source.path]
    )
