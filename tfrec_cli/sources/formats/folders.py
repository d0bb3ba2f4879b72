"""Class folders: `class/**/x.jpg` and `split/class/**/x.jpg`."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.sample import FILE, IMAGE, LABEL, Blob, Field, Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.sources.files.survey import walk
from tfrec_cli.sources.files.unread import masks_among_images, refuse_unread_annotations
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
        refuse_if_in_doubt(source, "folders")
        by_split = source.is_dir and _has_split_folders(source)
        unlabelled = _tops_without_classes(source, by_split=by_split)
        if not source.options.masks:
            for top in sorted(unlabelled):
                where = storage.join(source.path, top)
                source.note(f"{where} has no class folders, so its records have no label")
        for folder, images in groupby(images_of(source), key=itemgetter(0)):
            top, inner = _split_and_class(folder, by_split=by_split)
            split, label = source.split_within(top), source.files.readable(inner)
            for _, name, image in images:
                if isinstance(image, Problem):
                    yield image
                elif top in unlabelled:
                    yield Sample(name, {field: image}, split=split)
                elif label:
                    yield Sample(name, {field: image, LABEL: label}, split=split)
                else:
                    sample = Sample(name, {field: image}, split=split)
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
        seen = f" (it holds {some_of(source.survey.others, 3)})" if source.survey.others else ""
        raise TfrecError(f"{source.path}: no file matches --files {some_of(options.files)}{seen}")
    if is_empty and source.survey.files(".npy"):
        return replace(source, is_sample=_is_array_name), IMAGE
    if options.is_given("channels_first"):
        flag = "--channels-first" if options.channels_first else "--channels-last"
        raise UsageError(f"{flag} does not apply to {source.path}, which is read as {kind}")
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


def class_names(source: Source) -> set[str]:
    """The names of the folders that would be classes."""
    return set().union(*_class_folders(source).values())


def refuse_if_in_doubt(source: Source, kind: str) -> None:
    """Stop at a folder that may be something other than it seems, unless the user has chosen."""
    is_chosen = source.options.from_ or source.options.label_regex
    if source.is_dir and not is_chosen and (doubt := _doubt_about_folder(source, kind)):
        raise TfrecError(doubt)


def _doubt_about_folder(source: Source, kind: str) -> str | None:
    survey, path, classes = source.survey, source.path, class_names(source)
    if not survey.images:
        seen = f" (it holds {some_of(survey.others, 3)})" if survey.others else ""
        advice = "; --files GLOB stores any files" if survey.others else ""
        advice = "; save it with to_parquet" if survey.files(".arrow") else advice
        return f"{path}: no images, tables, arrays or annotations found{seen}{advice}"
    out = source.out.removeprefix(f"{storage.absolute(path)}/")
    if any(f"{folder}/".startswith(f"{out}/") for folder in survey.images if folder):
        return (
            f"{storage.join(path, out)} is OUT and holds images, which may be a part of the "
            f"source or not; choose another OUT, or --from {kind} to read them too"
        )
    if not source.options.masks and (pair := masks_among_images(source, classes)):
        return (
            f"{path} can be read as class folders or as images with masks ({pair}); "
            "choose with --from folders, or with --masks DIR"
        )
    if len(classes) > 1 or not source.options.masks:
        refuse_unread_annotations(source, kind, has_labels=kind == "filenames" or len(classes) > 1)
    if kind == "folders" and (sources := _splits_as_sources(source)):
        return (
            f"{path} can be read as class folders or as splits; "
            f"choose with --from folders, or give the sources as {sources}"
        )
    if splits := sorted(filter(values.split_of_folder, classes)):
        return (
            f'{path} can be read as class folders or as splits, because of "{splits[0]}"; '
            "choose with --from folders, or name each split as SPLIT=PATH"
        )
    if len(classes) == 1 and not (source.options.masks or classes <= source.known_classes):
        top, name = next(
            (top, min(names)) for top, names in _class_folders(source).items() if names
        )
        return (
            f'{path} can be read as one class, "{name}", or as one folder too high; '
            f"give {storage.join(path, top, name)} as the source, or choose --from folders"
        )
    return None


def _splits_as_sources(source: Source) -> str:
    """SPLIT=PATH for what would be class folders, such as `seg_train` and `seg_test`."""
    heads: dict[str, set[str]] = defaultdict(set)
    for folder in source.survey.images:
        top, name = _split_and_class(folder, by_split=True)
        heads[top].add(name)
    # An archive often unpacks into a folder of its own name.
    places = {top: f"{top}/{top}" if inner == {top} else top for top, inner in heads.items()}
    if _has_split_folders(source) and not all("/" in place for top, place in places.items() if top):
        return ""
    splits = values.splits_among(sorted(places)).items()
    return shlex.join(f"{split}={storage.join(source.path, places[top])}" for split, top in splits)


def _has_split_folders(source: Source) -> bool:
    tops = {folder.partition("/")[0] for folder in source.survey.images} - {""}
    return bool(tops) and all(map(values.split_of_folder, tops))


def _class_folders(source: Source) -> dict[str, set[str]]:
    """For each split folder, or for the root, the names of the folders in it that hold images."""
    found: dict[str, set[str]] = {}
    by_split = _has_split_folders(source)
    for folder in source.survey.images:
        top, name = _split_and_class(folder, by_split=by_split)
        found.setdefault(top, set()).update(filter(None, [name]))
    return found


def _split_and_class(folder: str, *, by_split: bool) -> tuple[str, str]:
    """The split folder, if there are such, and the class folder at the start of a path."""
    top, _, rest = folder.partition("/") if by_split else ("", "", folder)
    return top, rest.partition("/")[0]


def _tops_without_classes(source: Source, *, by_split: bool) -> set[str]:
    """The split folders, or the root, whose images have no labels at all."""
    classes = _class_folders(source) if source.is_dir else {"": set()}
    # The one folder `images` beside `masks` is no class.
    fewest = 2 if source.options.masks and not source.options.from_ else 1
    return {top for top, names in classes.items() if len(names) < fewest and (top or not by_split)}
