"""Images in IDX, .npy and .npz files."""

import re
from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.sources.kind import Found, Match, Source, SourceKind
from tfrec_cli.sources.survey import Survey

_ARRAY_NAME = re.compile(r"(\.np[yz]|[-.]idx\d?(-\w+)?(\.gz)?|-ubyte(\.gz)?)$", re.IGNORECASE)


class ArraysSource(SourceKind):
    """Arrays with a row for each image, and arrays of their labels."""

    options = ("labels", "shape", "channels_first", "multi_label")
    labels_may_be_ids = gives_raw_pixels = True

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            return None if source.survey.images else Match.by_first(_array_files(source.survey))
        return Match(source.path) if _ARRAY_NAME.search(source.path) else None

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.arrays.reader import read_arrays  # recognising needs no NumPy

        return read_arrays(source, _paths(source))


def _array_files(survey: Survey) -> list[str]:
    named = filter(_ARRAY_NAME.search, survey.files("", depth=1))
    return [path for path in named if not _is_record_index(path)]


def _is_record_index(path: str) -> bool:
    """The index of a shard is named .idx too. It is text, and its first offset is 0."""
    return path.endswith(".idx") and storage.read(path, 2) in (b"0 ", b"")


def _paths(source: Source) -> list[str]:
    if source.is_dir:
        paths = _array_files(source.survey)  # MNIST's loaders keep each .gz beside its content
        source.used(*paths)
        return [path for path in paths if not (path.endswith(".gz") and path[:-3] in paths)]
    name = storage.name_of(source.path).replace("images", "labels").replace("idx3", "idx1")
    labels = storage.join(storage.parent(source.path), name)
    labels_are_beside = labels != source.path and storage.is_file(labels)
    return (
        [source.path, labels] if labels_are_beside and not source.options.labels else [source.path]
    )
