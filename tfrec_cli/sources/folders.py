"""`class/**/x.jpg` and `split/class/**/x.jpg`."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.source import Source
from tfrec_cli.sources.survey import walk


def has_split_folders(source: Source) -> bool:
    tops = {folder.partition("/")[0] for folder in source.survey.images} - {""}
    return bool(tops) and all(map(values.split_of_folder, tops))


def class_folders(source: Source) -> dict[str, set[str]]:
    """For each split folder, or for the root, the names of the folders in it that hold images."""
    found: dict[str, set[str]] = {}
    by_split = has_split_folders(source)
    for folder in source.survey.images:
        top, name = _take_apart(folder, by_split=by_split)
        found.setdefault(top, set()).update(filter(None, [name]))
    return found


def _take_apart(folder: str, *, by_split: bool) -> tuple[str, str]:
    top, _, rest = folder.partition("/") if by_split else ("", "", folder)
    return top, rest.partition("/")[0]


def images_of(source: Source, catalog: Catalog) -> Iterator[tuple[str, Sample]]:
    """Every image under a source, unlabelled, with its folder."""
    if not source.is_dir:
        if not is_image_name(source.path):
            raise TfrecError(f"{source.path}: expected a folder of images")
        if file := catalog.listed_file(source.path):
            yield "", Sample(storage.name_of(source.path), file)
        return
    for folder, names in walk(source.path, source.excluded):
        base = storage.join(source.path, folder)
        prefix = f"{catalog.files.readable(folder)}/" if folder else ""
        for name in filter(is_image_name, names):
            if file := catalog.listed_file(f"{base}/{name}"):
                yield folder, Sample(prefix + catalog.files.readable(name), file)
    if others := source.survey.others:
        catalog.note(
            f"passed over {plural(len(others), 'file')} not named as images: {some_of(others, 3)}"
        )


def read(source: Source, catalog: Catalog) -> None:
    by_split = source.is_dir and has_split_folders(source)
    unlabelled = _tops_without_classes(source, by_split=by_split)
    for top in () if source.options.masks else sorted(unlabelled):
        where = storage.join(source.path, top)
        catalog.note(f"{where} has no class folders, so its records have no label")

    for folder, images in groupby(images_of(source, catalog), key=itemgetter(0)):
        top, name = _take_apart(folder, by_split=by_split)
        split, label = source.split_within(top), catalog.files.readable(name)
        for _, sample in images:
            if top in unlabelled:
                catalog.add(split, sample)
            elif name:
                catalog.add(split, Sample(sample.name, sample.image, label))
            elif catalog.keeps_unannotated(sample, "it lies outside the class folders"):
                catalog.add(split, sample)


def _tops_without_classes(source: Source, *, by_split: bool) -> set[str]:
    """The split folders, or the root, whose images have no labels at all."""
    classes = class_folders(source) if source.is_dir else {"": set()}
    # The one folder `images` beside `masks` is no class.
    fewest = 2 if source.options.masks and not source.options.from_ else 1
    return {top for top, names in classes.items() if len(names) < fewest and (top or not by_split)}
