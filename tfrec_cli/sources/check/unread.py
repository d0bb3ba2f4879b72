"""Files that no reader has used, and that are about the images by their names or their content."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.imports import import_name
from tfrec_cli.core.sample import IMAGE, LABEL
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.names import is_named_like_shard
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.check.listing import FEWEST_TO_TRAIN_ON, ListedSource
from tfrec_cli.sources.check.perimage import files_of_images, ways_to_store
from tfrec_cli.sources.check.rivals import Description
from tfrec_cli.sources.files.survey import NOT_DATA, split_of_stem
from tfrec_cli.sources.formats.table.finding import TABLE_SUFFIXES, is_table_of
from tfrec_cli.sources.kind import FROM_PYTHON, Source
from tfrec_cli.sources.layouts.patterns import literal
from tfrec_cli.sources.layouts.splitlists import is_plain_list

# Programs, documents and logs mention images without describing them.
_NO_ANNOTATIONS = (
    *(".py", ".ipynb", ".m", ".r", ".js", ".sh", ".bat", ".c", ".cpp", ".java", ".lua"),
    *(".md", ".rst", ".html", ".htm", ".tex", ".pdf", ".doc", ".docx", ".log", ".md5", ".sha256"),
)
_SHEETS = (".xlsx", ".xls", ".ods", ".mat")  # their content is compressed
_ANNOTATION_NAME = re.compile(r"label|annot|truth|bbox|boxes|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_SHORTEST_TELLING_STEM = 5  # "12" or "cat" can stand in any text
_OPENED_OF_A_KIND, _MOST_OPENED, _FEW = 8, 64, 3


def refuse_unread_files(listing: ListedSource) -> None:
    source = listing.source
    if not (candidates := _candidates(source)):
        return
    ways: list[Way] = []
    if unread := files_of_images(candidates, source, is_annotated=listing.is_annotated):
        takes_pattern = listing.kind == "folders" and not source.options.match
        cause = "are named after the images"
        ways += ways_to_store(unread, source, listing.fields, takes_pattern=takes_pattern)
    elif unread := _naming_images(candidates, listing):
        cause, ways = "name the images", list(_ways_to_read(unread, listing))
    elif not listing.is_annotated and (unread := _like_annotations(candidates, listing)):
        cause = "seem to be annotations"
    else:
        return
    if storage.is_mounted(source.path) and re.search(r"\.t(ar|gz)", source.path):
        ways.append(Way("to read the tar as a WebDataset shard", {"from_": "webdataset"}))
    raise TfrecError(
        f"{source.path}, read as {listing.kind}, holds files that {cause} and would not be read "
        f"({some_of(map(source.survey.relative, unread), 2)}); {FROM_PYTHON}",
        ways=[
            *ways,
            Way("to go on without them", source.options.excluding(_covering(unread, source))),
        ],
    )


def ways_to_files_of_images(source: Source) -> list[Way]:
    """For a folder whose kind is in doubt. A pattern for its images would settle that."""
    paths = files_of_images(_candidates(source), source, is_annotated=False)
    ways = ways_to_store(paths, source, set(), takes_pattern=True) if paths else ()
    return [way for way in ways if len(way.options["match"]) > 1]


def _covering(unread: Sequence[str], source: Source) -> list[str]:
    """The fewest patterns that match these files, and none that is read."""
    paths = list(map(source.survey.relative, unread))
    if len(paths) <= _FEW:
        return list(map(literal, paths))
    top, is_used = f"{storage.absolute(source.path)}/", source.ledger.accounts_for
    used = [source.survey.relative(one) for one in filter(is_used, source.survey.files(""))]
    used += (one.removeprefix(top) for one in filter(is_used, source.excluded))
    taken = defaultdict[str, list[str]](list)
    for path in used:
        for form in _forms(path):
            taken[form].append(storage.name_of(path))

    def widest(path: str) -> str:
        forms = _forms(path)
        if free := next((one for one in forms if one not in taken), None):
            return free
        if forms and len(names := taken[forms[-1]]) <= _FEW:
            others = literal("|".join(map(re.escape, names)))
            return forms[-1].replace("*", f"{{_:(?!{others})[^/]+}}")
        return literal(path)

    return list(dict.fromkeys(map(widest, paths)))


def _forms(path: str) -> list[str]:
    """Patterns for the files like one, the widest first."""
    folder, name = posixpath.split(path)
    endings = [name[dot.start() :] for dot in re.finditer(r"\.\D", name)][::-1]
    starts = "**/", posixpath.join(folder, "")
    return [literal(f"{start}*{ending}") for ending in endings for start in starts]


def _candidates(source: Source) -> list[str]:
    def is_candidate(path: str) -> bool:
        name = storage.name_of(path)
        if source.ledger.accounts_for(path) or NOT_DATA.fullmatch(name):
            return False
        is_packed = is_named_like_shard(name) or values.is_archive_name(name)
        return not (is_packed or name.lower().endswith(_NO_ANNOTATIONS))

    return list(filter(is_candidate, source.survey.files("")))


def _some_of_each(paths: Sequence[str]) -> list[str]:
    by_kind = defaultdict[tuple[str, str], list[str]](list)
    for path in sorted(paths, key=lambda path: path.count("/")):
        by_kind[storage.parent(path), storage.suffix_of(path)].append(path)
    return [path for own in by_kind.values() for path in own[:_OPENED_OF_A_KIND]][:_MOST_OPENED]


def _naming_images(candidates: Sequence[str], listing: ListedSource) -> list[str]:
    """Without those that say nothing new: copies of the annotations, and lists of no splits."""
    source = listing.source
    found = [path for path in _some_of_each(candidates) if _names_images(path, listing)]
    lists = [path for path in found if is_plain_list(path, source)]
    splits = {split_of_stem(path): path for path in lists}
    splits = {split: path for split, path in splits.items() if split not in (None, "trainval")}
    others = [path for path in found if path not in lists]
    if listing.is_annotated and (tables := _tables(others, source)):
        read = Description.of(source, import_name(SOURCE_KINDS[listing.kind]))
        images = _folder_of_images(source)
        copies = [one for one in tables if Description.of_table(one, source, images).repeats(read)]
        others = [path for path in others if path not in copies]
    return others or (list(splits.values()) if len(splits) > 1 and len(listing.splits) < 2 else [])


def _folder_of_images(source: Source) -> str:
    return storage.join(source.path, source.survey.wrapper)


def _names_images(path: str, listing: ListedSource) -> bool:
    survey = listing.source.survey
    cells = re.split(r"""[\x00-\x1f\udc80-\udcff,;|"'<>/\\]+""", listing.source.head(path))
    words = {word for cell in cells for word in (cell.strip(), *cell.split())}
    stems = {word for word in words if len(word) >= _SHORTEST_TELLING_STEM} - listing.classes
    named = len(words.intersection(survey.names())) + len(stems.intersection(survey.stems()))
    return named >= min(2 if listing.is_annotated else 1, survey.total)


def _like_annotations(candidates: Sequence[str], listing: ListedSource) -> list[str]:
    """Beside many images without labels, any file that has room for a label of each."""
    source = listing.source
    with_shards = {
        storage.parent(one) for one in source.survey.files("") if is_named_like_shard(one)
    }

    def is_likely(path: str) -> bool:
        if _ANNOTATION_NAME.search(source.survey.relative(path)) or path.lower().endswith(_SHEETS):
            return True
        file = source.files.stat(path) if listing.samples >= FEWEST_TO_TRAIN_ON else None
        return bool(file and file.size >= listing.samples and path.lower().endswith(TABLE_SUFFIXES))

    return [one for one in candidates if storage.parent(one) not in with_shards and is_likely(one)]


def _ways_to_read(paths: Sequence[str], listing: ListedSource) -> Iterator[Way]:
    source = listing.source
    by_split = {split_of_stem(path): path for path in paths}
    if None not in by_split and all(is_plain_list(path, source) for path in paths):
        yield Way("to take the splits from them", {"split_list": list(by_split.values())})
    elif listing.fields <= {IMAGE, LABEL} and not source.options.match_texts:
        for own in _alternatives(_tables(paths, source), source)[:_FEW]:
            names = some_of(map(source.survey.relative, own))
            given = [f"{source.split_for(one)}={one}" for one in own] if own[1:] else [*own]
            options = {"source": given}
            if not all(Description.of_table(one, source).splits for one in own):
                options["images"] = [_folder_of_images(source)]
            yield Way(f"to read {names} as the table of samples", options)


def _alternatives(tables: Sequence[str], source: Source) -> list[tuple[str, ...]]:
    """Tables go together if they have one name, or names that differ only in a split."""
    families = defaultdict[tuple[str, ...], dict[str, list[str]]](dict)
    for path in tables:
        words = re.findall(r"[^\W\d_]+", storage.name_of(path).lower())
        family = families[tuple(word for word in words if not values.split_of_file(word))]
        family.setdefault(source.split_for(path), []).append(path)
    alike = (tuple(chain(*family.values())) for family in families.values())
    found = [own for own in alike if len(set(map(storage.name_of, own))) == 1]
    for family in families.values():
        found += islice(product(*family.values()), _FEW)
    return list(dict.fromkeys(found))


def _tables(paths: Sequence[str], source: Source) -> list[str]:
    stems = set(source.survey.stems())
    return [path for path in paths if is_table_of(path, stems, source)]
