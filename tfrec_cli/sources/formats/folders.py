"""Class folders: `class/**/x.jpg` and `split/class/**/x.jpg`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.sample import FILE, IMAGE, LABEL, Blob, Field, Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.sources.files.survey import IMAGE_FOLDER, walk
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind, Unannotated

# What the arrays of a whole dataset are called, unlike those of one sample.
_DATASET_ARRAY = re.compile(r"(.*[-_])?(y|label|target|class(e)?|image)s?([-_][a-z]+)?\.npy", re.I)
_MOST_DATASET_ARRAYS = 8


class FoldersSource(SourceKind):
    """Images whose folders name their classes, or images alone."""

    options = ("masks", "pair", "files")
    borrows = ("channels_first",)

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            return Match(
                source.path, Certainty.LIKELY if is_array_tree(source) else Certainty.FALLBACK
            )
        return Match(source.path) if source.is_sample(source.path) else None

    def read(self, source: Source) -> Iterator[Found]:
        source, field = with_samples(source, "folders")
        folders = ClassFolders(source)
        for folder, images in groupby(images_of(source), key=itemgetter(0)):
            yield from folders.samples_in(folder, field, (one[1:] for one in images))


class ClassFolders:
    """Gives samples the class and the split of the folders that they lie in."""

    def __init__(self, source: Source) -> None:
        self._source, self._places = source, _places(source)
        self._unlabelled = _tops_without_classes(source)
        if not source.options.has_companions:
            for top in sorted(self._unlabelled):
                where = storage.join(source.path, top)
                source.note(
                    f"{where} has no class folders, so its records have no label; see --match"
                )

    def samples_in(
        self, folder: str, field: Field, named: Iterable[tuple[str, object]]
    ) -> Iterator[Found]:
        """`named` has each sample's name, and its value of `field` or a Problem."""
        top, inner = self._places[folder]
        split, label = self._source.split_within(top), self._source.files.readable(inner)
        for name, value in named:
            if isinstance(value, Problem):
                yield value
            elif top in self._unlabelled:
                yield Sample(name, {field: value}, split=split)
            elif label:
                yield Sample(name, {field: value, LABEL: label}, split=split)
            else:
                sample = Sample(name, {field: value}, split=split)
                yield Unannotated(sample, "it lies outside the class folders")


def is_array_tree(source: Source) -> bool:
    """Whether a folder has a .npy file for each sample, and not arrays with a row for each."""
    survey = source.survey
    paths = [] if survey.images else list(filter(_is_array_name, survey.others))
    if len(paths) < 2 or all(map(_DATASET_ARRAY.fullmatch, map(storage.name_of, paths))):
        return False
    if any(
        re.fullmatch(r"(?i)(y|labels?|targets?)([-_].*)?\.npy", storage.name_of(p)) for p in paths
    ):
        return False
    folders = Counter(path.rpartition("/")[0] for path in paths)
    classes = [
        name for name in folders if name and not values.split_of_folder(storage.name_of(name))
    ]
    are_many = max(folders.values()) > _MOST_DATASET_ARRAYS or bool(source.options.masks)
    are_numbered = all(re.search(r"\d", storage.stem_of(path)) for path in paths)
    return len(classes) > 1 or (are_many and are_numbered)


def _is_array_name(name: str) -> bool:
    return name.lower().endswith(".npy")


def with_samples(source: Source, kind: str) -> tuple[Source, Field]:
    """The source as it sees its samples, and the field that their files go into."""
    options = source.options
    is_empty = source.is_dir and not source.survey.images
    if options.files and is_empty:
        globs = some_of(one.text for one in options.files)
        seen = f" (it holds {some_of(source.survey.others, 3)})" if source.survey.others else ""
        raise TfrecError(f"{source.path}: no file matches --files {globs}{seen}")
    if is_empty and source.survey.files(".npy"):
        return replace(source, is_sample=_is_array_name), IMAGE
    refuse_options(source, ("channels_first",), kind)  # it is for .npy files alone
    return source, FILE if options.files else IMAGE


def images_of(
    source: Source, *, notes_others: bool = True
) -> Iterator[tuple[str, str, Blob | Problem]]:
    """Every image under a source, with its folder and its name as a sample."""
    files = source.files
    if not source.is_dir:
        if not source.is_sample(source.path):
            raise TfrecError(f"{source.path}: expected a folder of images")
        yield "", storage.name_of(source.path), files.listed(source.path)
        return
    for folder, names in walk(source.path, source.excluded):
        base = storage.join(source.path, folder)
        prefix = f"{files.readable(folder)}/" if folder else ""
        for name in filter(source.is_sample, names):
            yield folder, prefix + files.readable(name), files.listed(f"{base}/{name}")
    if notes_others and (others := source.survey.others):
        wanted = "--files says" if source.options.files else "images"
        source.note(
            f"passed over {plural(len(others), 'file')} not named as {wanted}: {some_of(others, 3)}"
        )


def class_folders(source: Source) -> dict[str, set[str]]:
    """For the folder of each split, or of all, the names of the folders in it that hold images."""
    found: dict[str, set[str]] = {}
    for top, name in _places(source).values():
        found.setdefault(top, set()).update(filter(None, [name]))
    return found


def class_names(source: Source) -> set[str]:
    """The names of the folders that would be classes."""
    return set().union(*class_folders(source).values())


def could_be_class_folders(names: set[str]) -> bool:
    special = (values.split_of_folder(name) or IMAGE_FOLDER.fullmatch(name) for name in names)
    return len(names) > 1 and not any(special)


def _places(source: Source) -> dict[str, tuple[str, str]]:
    """For each folder of images, the folder that holds its class, and that class if it has one."""
    if not source.is_dir:
        return {"": ("", "")}
    folders = list(source.survey.images)
    root = _below_wrappers("", folders, source)
    heads = {_head(one, root) for one in folders} - {""}
    are_splits = all(map(values.split_of_folder, heads))
    if not source.options.from_:
        are_splits = are_splits or len(values.splits_among(sorted(heads))) == len(heads)
    tops = {"": root}
    if heads and are_splits:
        inner = {head: posixpath.join(root, head) for head in heads}
        names = {frozenset(_head(one, top) for one in folders) - {""} for top in inner.values()}
        is_class = any(len(one) > 1 for one in names)  # then another split's only folder may be one
        tops |= {h: _below_wrappers(t, folders, source, is_class) for h, t in inner.items()}
    pairs = ((one, tops.get(_head(one, root), root)) for one in folders)
    return {folder: (top, _head(folder, top)) for folder, top in pairs}


def _head(folder: str, top: str) -> str:
    """The first folder below `top` on the way to another."""
    start = f"{top}/" if top else ""
    return folder[len(start) :].partition("/")[0] if folder.startswith(start) else ""


def _below_wrappers(top: str, folders: list[str], source: Source, is_class: bool = False) -> str:
    """A lone folder is no class if it holds only folders, or is called like `images`."""
    while len(heads := {_head(one, top) for one in folders} - {""}) == 1:
        (name,), inner = heads, posixpath.join(top, *heads)
        is_meant = source.options.from_ or name in source.known_classes
        if is_meant or (not top and values.split_of_folder(name)) or (top and top in folders):
            break
        is_own_name = name == storage.name_of(top)
        if not (IMAGE_FOLDER.fullmatch(name) or is_own_name) and (is_class or inner in folders):
            break
        top = inner
    return top


def _tops_without_classes(source: Source) -> set[str]:
    """The folders of splits, or of all, whose images have no labels."""
    classes = class_folders(source)
    # The one folder `photos` beside `masks` is no class.
    fewest = 2 if source.options.has_companions and not source.options.from_ else 1
    strays = {min(classes, key=len)} if len(classes) > 1 else set()  # images beside the splits
    strays = {top for top in strays if not values.split_of_file(top)}
    return {top for top, names in classes.items() if len(names) < fewest} - strays


def refuse_options(source: Source, names: tuple[str, ...], what: str) -> None:
    for name in filter(source.options.is_given, names):
        flag = source.options.flag(name)
        raise UsageError(f"{flag} does not apply to {source.path}, which is read as {what}")
