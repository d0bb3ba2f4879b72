"""`--split-list`: files with a line for each image of a split, or folders of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import as_text
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.files.locate import MissingFile, rejection
from tfrec_cli.sources.files.survey import (
    HEAD_SIZE,
    TEXT_TABLE_SUFFIXES,
    split_of_folders,
    split_of_stem,
)
from tfrec_cli.sources.formats.voc.lists import ImageSets
from tfrec_cli.sources.kind import Source

_MOST_LISTS = 20


class SplitLists:
    """The splits of one source's images."""

    def __init__(self, source: Source) -> None:
        if source.split or not source.is_dir:
            raise UsageError("--split-list needs a folder as the source, without SPLIT=")
        paths = [storage.join(source.path, one) for one in source.survey.image_paths()]
        top = f"{storage.absolute(source.path)}/"
        hidden = (one.removeprefix(top) for one in sorted(source.excluded) if one.startswith(top))
        if source.options.exclude:  # a list may name them
            paths += (storage.join(source.path, one) for one in hidden if is_image_name(one))
        self._splits: dict[str, list[str]] = {}
        self.problems: list[Problem] = []
        for split, path in source.options.split_list:
            if not split and source.split_for(path) == values.DEFAULT_SPLIT:
                raise UsageError(
                    f"--split-list: {path} is named after no split; write SPLIT={path}"
                )
            if storage.is_dir(path):
                own, name = f"{storage.absolute(path)}/", split or source.split_for(path)
                for image in (one for one in paths if storage.absolute(one).startswith(own)):
                    self._splits.setdefault(image, []).append(name)
                continue
            lines = ImageSets([path], replace(source, split=split))
            for image, splits in lines.splits_of(paths).items():
                self._splits.setdefault(image, []).extend(splits)
            missing = (MissingFile(line.text) for line in lines.unmatched())
            self.problems += (rejection(error, "", path) for error in missing)

    def of(self, image: str) -> list[str]:
        return list(dict.fromkeys(self._splits.get(storage.normal(image), ())))


def is_plain_list(path: str, source: Source) -> bool:
    """Whether a file's first lines each name one image of the source, and say nothing else."""
    lines = as_text(storage.read(path, HEAD_SIZE)).removeprefix("\ufeff").splitlines()
    lines = list(filter(None, map(str.strip, lines[:-1] if len(lines) > 100 else lines)))
    names = [storage.name_of(line.replace("\\", "/")) for line in lines]
    stems = {storage.stem_of(name) if is_image_name(name) else name for name in names}
    has_more = any(is_image_name(word) for line in lines for word in line.split()[:-1])
    found = stems.intersection(source.survey.stems())
    return bool(found) and not has_more and len(found) >= len(stems) / 2


def lists_of_splits(source: Source) -> list[str]:
    """One plain list for each of several splits, where no folder names a split."""
    if source.split or any(split_of_folders(one.split("/")) for one in source.survey.images):
        return []
    lists = dict(_lists(source))
    if {"train", "val"} <= set(lists.values()):
        source.used(*(path for path, split in lists.items() if split == "trainval"))
        lists = {path: split for path, split in lists.items() if split != "trainval"}
    counts = Counter(lists.values())
    return list(lists) if len(counts) > 1 and max(counts.values()) == 1 else []


def _lists(source: Source) -> Iterator[tuple[str, str]]:
    paths = source.survey.files(*TEXT_TABLE_SUFFIXES)
    named = [(path, split) for path in paths if (split := split_of_stem(path))]
    few = named if len(named) <= _MOST_LISTS else []  # else they are a file for each image
    return (pair for pair in few if is_plain_list(pair[0], source))
