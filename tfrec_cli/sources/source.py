"""One SOURCE argument, with the options that say how to read it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.sources.survey import Survey

BySplit = values.Paths | Mapping[str, values.Path]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    from_: str | None = None
    images: BySplit = ()
    masks: BySplit = ()
    labels: BySplit = ()
    label_regex: str | None = None
    columns: str | Iterable[str] = ()
    image_column: str | None = None
    label_column: str | None = None
    mask_column: str | None = None
    split_column: str | None = None
    box_format: str | None = None
    text_encoding: str | None = None
    shape: str | Sequence[int] | None = None
    instance_masks: bool = False
    unannotated: str | None = None
    classes: values.Path | None = None
    schema: str | None = None


def split_paths(given: BySplit) -> list[tuple[str | None, str]]:
    """Read `PATH` and `SPLIT=PATH` items. A file that really has such a name wins."""
    if isinstance(given, Mapping):
        return [(values.split_name(s), storage.normal(os.fspath(p))) for s, p in given.items()]
    pairs: list[tuple[str | None, str]] = []
    for text in values.paths(given):
        named = re.fullmatch(r"(\w[\w.-]*)=(.+)", text)
        if named and not (storage.is_file(text) or storage.is_dir(text)):
            pairs.append((values.split_name(named[1]), storage.normal(named[2])))
        else:
            pairs.append((None, storage.normal(text)))
    return pairs


def path_for(given: BySplit, split: str) -> str | None:
    """The `--images`, `--masks` or `--labels` that applies to a split."""
    paths = dict(split_paths(given))
    return paths.get(split) or paths.get(None)


@dataclass(frozen=True)
class Source:
    path: str
    split: str | None  # as named on the command line
    options: SourceOptions
    excluded: frozenset[str]  # absolute paths of folders that are not input: OUT, and --masks

    @cached_property
    def is_dir(self) -> bool:
        return storage.is_dir(self.path)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.path, self.excluded)

    def split_for(self, path: str) -> str:
        """The split of an annotation file: as named, or from its name, or from its folder's."""
        folder = storage.name_of(storage.absolute(storage.parent(path)))
        named = values.split_of_file(storage.stem_of(path)) or values.split_of_folder(folder)
        return self.split or named or values.DEFAULT_SPLIT

    def split_within(self, relative: str) -> str:
        """The split of something under this source, from the folders on the way to it."""
        folders = [*relative.split("/"), storage.name_of(storage.absolute(self.path))]
        named = filter(None, map(values.split_of_folder, folders))
        return self.split or next(named, values.DEFAULT_SPLIT)


def make_sources(
    given: BySplit, options: SourceOptions, out_folders: Iterable[str]
) -> list[Source]:
    pairs = list(dict.fromkeys(split_paths(given)))
    if not pairs:
        raise UsageError("no source is given")
    masks = [path for _, path in split_paths(options.masks)]
    for path in masks + [path for _, path in split_paths(options.images)]:
        if not storage.is_dir(path):
            raise TfrecError(f"{path}: no such folder")
    excluded = frozenset(map(storage.absolute, (*out_folders, *masks)))
    sources = [Source(path, split, options, excluded) for split, path in pairs]
    for source in sources:
        if not source.is_dir and not storage.is_file(source.path):
            raise TfrecError(f"{source.path}: no such file or folder")
    return sources


class SourceSettings(NamedTuple):
    """SourceOptions, parsed and checked."""

    schema: str | None
    text_encoding: str | None
    instance_masks: bool

    @classmethod
    def of(cls, options: SourceOptions) -> "SourceSettings":
        schema = options.schema and values.choice("--schema", options.schema)
        return cls(schema, options.text_encoding, options.instance_masks)
