"""Doubts about a folder of images that its own structure raises."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import some_of
from tfrec_cli.images.formats import sniff
from tfrec_cli.sources.check.beside import ways_to_the_images
from tfrec_cli.sources.files.survey import HEAD_SIZE
from tfrec_cli.sources.formats.folders import class_folders
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.layouts.looks import Looks
from tfrec_cli.sources.layouts.patterns import literal
from tfrec_cli.sources.sampling import spread

_NO_CLASS = re.compile(r"(jpe?g|png)?_?(images?|imgs?)|masks|labels|annotations?", re.IGNORECASE)
_SCENES_COMPARED = 6


def refuse_unlikely_source(source: Source, kind: str) -> None:
    survey, path = source.survey, source.path
    _refuse_images_under_other_names(source)
    if not survey.images:
        seen = f" (it holds {some_of(survey.others, 3)})" if survey.others else ""
        advice = "; save it with to_parquet" if survey.files(".arrow") else ""
        suffixes = list(filter(None, map(storage.suffix_of, survey.others)))
        usual = [f"*{Counter(suffixes).most_common(1)[0][0]}"] if suffixes else []
        raise TfrecError(
            f"{path}: no images, tables, arrays or annotations found{seen}{advice}",
            ways=[
                *ways_to_the_images(source, ()),
                *(Way(f"to store each {one} as it is", {"files": [one]}) for one in usual),
            ],
        )
    out = source.out.removeprefix(f"{storage.absolute(path)}/")
    if any(f"{folder}/".startswith(f"{out}/") for folder in survey.images if folder):
        raise TfrecError(
            f"{storage.join(path, out)} is OUT and holds images, which may be a part of the "
            "source or not; choose another OUT",
            ways=[Way("to read them too", {"from_": kind})],
        )


def refuse_unlikely_folders(source: Source, kind: str = "folders") -> None:
    for cause, ways in _doubts(source, are_pictures=kind == "folders"):
        confirming = Way("to read the folders as classes", {"from_": kind})
        message = f"{source.path} can be read as {cause}; --match says any other layout"
        raise TfrecError(message, ways=[*ways, confirming])


def _refuse_images_under_other_names(source: Source) -> None:
    """Most files are images by their content alone, as `subject01.happy` is."""
    survey = source.survey
    if len(survey.others) <= survey.total or source.options.files:
        return
    files = (source.files.stat(one) for one in spread(survey.files(""), _SCENES_COMPARED))
    kinds = {
        one.path: sniff(storage.read(one.path, HEAD_SIZE)) for one in files if one and one.size
    }
    if len(found := [path for path, kind in kinds.items() if kind]) > len(kinds) / 2:
        name = storage.name_of(found[0])
        is_nested = all("/" in survey.relative(one) for one in found)
        label = "**/{label}/*" if is_nested else "**/{label:[^./]+}*"
        raise TfrecError(
            f"{source.path} holds images that are not named as images are, such as {name}",
            ways=[
                Way(
                    f"to take their classes from the {'folders' if is_nested else 'names'}",
                    {"match": [label]},
                ),
                Way("to store them without labels", {"match": ["**/*"]}),
            ],
        )


def _doubts(source: Source, *, are_pictures: bool) -> Iterator[tuple[str, Sequence[Way]]]:
    by_top = class_folders(source)
    classes = set().union(*by_top.values())
    if sources := _splits_as_sources(source, by_top):
        way = Way("to read those that are named like splits", {"source": sources})
        yield "class folders or as splits", [way]
    if source.options.has_companions and len(classes) < 2:
        return
    if len(classes) == 1 and not classes <= source.known_classes:
        way = Way(
            f"to store the {'images' if are_pictures else 'clips'} without labels",
            {"match": ["**/*"]},
        )
        yield f'one class, "{min(classes)}", or as one folder too high', [way]
    for top, names in by_top.items():
        others = {other: own for other, own in by_top.items() if other != top and len(own) > 1}
        if len(names) == 1 and others and not names <= source.known_classes.union(*others.values()):
            patterns = [f"{_under(one)}{{label}}/**/*" for one in others] + [f"{_under(top)}**/*"]
            way = Way(f"to read {top} without labels", {"match": patterns})
            yield f'class folders, but "{min(names)}" is the only one in {top}', [way]
    if odd := _holding_classes(source, by_top):
        yield (
            f"class folders, but {odd} holds folders like those beside it",
            [
                _without(source, [odd]),
                Way(f"to read only {odd}", {"source": [storage.join(source.path, odd)]}),
            ],
        )
    if names := set(filter(_NO_CLASS.fullmatch, classes - source.known_classes)):
        folders = [posixpath.join(top, one) for top, own in by_top.items() for one in own & names]
        only = {"match": [f"{_under(one)}**/*" for one in sorted(folders)]}
        yield (
            f'class folders, but "{min(names)}" is an unlikely class',
            [
                Way(f"to read only {some_of(sorted(names))}, without labels", only),
                *([_without(source, sorted(folders))] if len(classes - names) > 1 else []),
            ],
        )
    if copies := _repeating_others(source, by_top):
        cause = f"class folders, but {copies} repeats the images of those beside it"
        yield cause, [_without(source, [copies])]
    if are_pictures and (pair := _same_scenes(source, Looks(source))):
        cause = f"class folders or as pairs: {pair[0]} and {pair[1]} show the same scenes"
        yield cause, [_way_to_pair(*pair)]
    if inner := _inner_folders(source, by_top):
        cause = f"class folders, but these hold folders of their own ({some_of(inner[0], 2)})"
        yield cause, list(_ways_to_levels(*inner))


def _under(folder: str) -> str:
    return f"{literal(folder)}/" if folder else ""


def _without(source: Source, folders: Sequence[str]) -> Way:
    patterns = (f"{_under(one)}**" for one in folders)
    return Way(f"to leave out {some_of(folders, 3)}", source.options.excluding(patterns))


def _splits_as_sources(source: Source, by_top: Mapping[str, set[str]]) -> list[str]:
    """SPLIT=PATH for what would be classes, such as `train` and `test` beside `extra`."""
    for top, names in by_top.items():
        splits = {
            str(values.split_of_folder(one)): one for one in filter(values.split_of_folder, names)
        }
        if splits := splits or values.splits_among(sorted(names)):
            pairs = sorted(splits.items())
            return [f"{split}={storage.join(source.path, top, name)}" for split, name in pairs]
    return []


def _holding_classes(source: Source, by_top: Mapping[str, set[str]]) -> str | None:
    """A folder such as `augmented`, which has the other classes inside."""
    inner = defaultdict[str, set[str]](set)
    for folder in source.survey.images:
        inner[posixpath.dirname(folder)].add(storage.name_of(folder))
    for top, names in by_top.items():
        for name in sorted(names):
            if len(inner[folder := posixpath.join(top, name)] & names - {name}) > 1:
                return folder
    return None


def _repeating_others(source: Source, by_top: Mapping[str, set[str]]) -> str | None:
    """A folder such as `all`, with files of the same names and sizes as several classes have."""
    images = source.survey.images
    for top, names in by_top.items():
        own = [one for name in sorted(names) if (one := posixpath.join(top, name)) in images]
        own.sort(key=lambda one: -images[one].total)
        if len(own) < 3 or images[own[0]].total < images[own[1]].total + images[own[2]].total:
            continue
        tried = [(one, images[one].names[0]) for one in spread(own[1:], _SCENES_COMPARED)]
        sizes = (
            {_size(storage.join(source.path, one, name), source) for one in (own[0], folder)}
            for folder, name in tried
        )
        if sum(len(two) == 1 and None not in two for two in sizes) > max(1, len(tried) / 2):
            return own[0]
    return None


def _size(path: str, source: Source) -> int | None:
    return file.size if (file := source.files.stat(path)) else None


def _inner_folders(
    source: Source, by_top: Mapping[str, set[str]]
) -> tuple[list[str], list[str]] | None:
    """The folders of images and their tops, if most classes are divided further."""
    inside = defaultdict[str, list[str]](list)
    classes = {posixpath.join(top, name) for top, names in by_top.items() for name in names}
    for folder in source.survey.images:
        above = (folder[: slash.start()] for slash in re.finditer("/", folder))
        if own := next(filter(classes.__contains__, above), None):
            inside[own].append(folder)
    divided = {
        one: own for one, own in inside.items() if own[1:] and one not in source.survey.images
    }
    if len(divided) <= len(classes) / 2 or source.known_classes:
        return None
    return list(chain(*divided.values())), sorted({posixpath.dirname(one) for one in divided})


def _ways_to_levels(folders: Sequence[str], tops: Sequence[str]) -> Iterator[Way]:
    """The class is the folder at one depth, or those at the first two together."""
    starts = tuple(f"{top}/" for top in tops if top)
    paths = [
        next((one.removeprefix(s) for s in starts if one.startswith(s)), one) for one in folders
    ]
    levels = list(zip(*(path.split("/") for path in paths), strict=False))
    parts = ["{split}" if all(map(values.split_of_folder, own)) else "*" for own in levels]
    free = [at for at, own in enumerate(levels) if parts[at] == "*" and len(set(own)) > 1]
    spans = [(at, at + 1) for at in free if at or "{split}" in parts]
    for start, end in [*spans, *([(0, 2)] if free[:2] == [0, 1] else [])]:
        label = "{label}" if end == start + 1 else "{label:[^/]+/[^/]+}"
        pattern = "/".join((*parts[:start], label, *parts[end:], "**/*"))
        example = "/".join(own[0] for own in levels[start:end])
        patterns = [_under(top) + pattern for top in tops]
        yield Way(f'to take those like "{example}" for the classes', {"match": patterns})


def _same_scenes(source: Source, looks: Looks) -> tuple[str, str] | None:
    """Two folders in which each picture is most like its namesake, as a sharp and a blurred one."""
    for folders in source.survey.twin_folders()[:1]:
        own = (source.survey.images[one].names for one in folders)
        names = spread(list(zip(*own, strict=True)), _SCENES_COMPARED)
        paths = [
            [f"{folder}/{one}" for folder, one in zip(folders, two, strict=True)] for two in names
        ]
        seen = looks.at(path for two in paths for path in two)
        pairs = [(seen[a], seen[b]) for a, b in paths if a in seen and b in seen]
        hits = sum(
            all(
                first.likeness(own) > first.likeness(other)
                for _, other in pairs
                if other is not own
            )
            for first, own in pairs
        )
        if hits >= _SCENES_COMPARED - 1:
            return folders
    return None


def _way_to_pair(first: str, second: str) -> Way:
    parts = [list(map(literal, folder.split("/"))) for folder in (first, second)]
    name = re.sub(r"\W", "_", next((b for a, b in zip(*parts, strict=False) if a != b), "other"))
    for number, (a, b) in enumerate(zip(*parts, strict=False)):
        if a == b:
            field = "split" if values.split_of_folder(a) else "_folder"
            parts[0][number] = parts[1][number] = f"{{{field}{number if field != 'split' else ''}}}"
    texts = ["/".join((*own, "{_id}.*")) for own in parts]
    key = name if name[0].isalpha() and name != "image" else "other"
    return Way(
        f'to store each pair in one record, with "{key}"',
        {"match": [texts[0], f"{key}={texts[1]}"]},
    )
