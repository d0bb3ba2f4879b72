"""Which kind a source is. Where two readings are plausible and differ, neither is chosen."""

from collections.abc import Iterable, Mapping, Sequence

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import BOXES
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.sources.check.rivals import Description, say_the_same
from tfrec_cli.sources.check.unread import ways_to_files_of_images
from tfrec_cli.sources.formats.folders import class_names, could_be_class_folders
from tfrec_cli.sources.formats.table.finding import (
    DOCUMENT_SUFFIXES,
    tables_anywhere,
    tables_at_top,
)
from tfrec_cli.sources.kind import Certainty, Match, Source, SourceKind, ambiguity
from tfrec_cli.sources.layouts.looks import Looks
from tfrec_cli.sources.layouts.maskpairs import mask_readings, ways_to_masks
from tfrec_cli.sources.layouts.splitlists import lists_of_splits

_ADVICE = {
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".rar", ".7z"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save it as CSV"),
    **dict.fromkeys((".pkl", ".pickle", ".p"), "pickles are never read; save it as .npz"),
    **dict.fromkeys((".part", ".crdownload"), "its download has not finished"),
    ".arrow": "save it with to_parquet",
}
_FOR_PATTERNS = ("parquet", "webdataset", "arrayrecord", "episodes", "records")


def kind_of(source: Source, kinds: Mapping[str, SourceKind]) -> str:
    takers: dict[str, list[str]] = {}  # the kinds that take each option that is given
    for name, kind in kinds.items():
        for option in filter(source.options.is_given, kind.options):
            takers.setdefault(option, []).append(name)
    if source.options.join:  # that table's labels can be lists too
        takers.pop("multi_label", None)
    if BOXES.name in source.options.companions:
        takers.pop("columns", None)
    implied = next((names[0] for names in takers.values() if len(names) == 1), None)
    chosen = source.options.from_ or (implied and _borrower(source, kinds, takers)) or implied
    schema = source.options.schema or (implied and kinds[implied].schema)
    if not source.options.from_ and (
        own := [n for n in kinds if schema and kinds[n].schema == schema]
    ):
        chosen = _with_own_layout(source, kinds) if source.path != STDIN else own[0]
    chosen = chosen or _recognised(source, kinds)
    for option, names in takers.items():
        if chosen not in names and option not in kinds[chosen].borrows:
            flag = source.options.flag(option)
            raise UsageError(f"{flag} does not apply to {source.path}, which is read as {chosen}")
    return chosen


def _with_own_layout(source: Source, kinds: Mapping[str, SourceKind]) -> str | None:
    """For an option that asks for clips or episodes. The source may be records of them already."""
    special = (name for name in reversed(list(kinds)) if kinds[name].schema or name == "records")
    matches = ((name, kinds[name].recognise(source)) for name in special)
    return next((name for name, one in matches if one and one.certainty >= Certainty.LIKELY), None)


def _borrower(source: Source, kinds: Mapping[str, SourceKind], given: Iterable[str]) -> str | None:
    """A kind that recognises the source and takes all given options, some of them borrowed."""
    for name, kind in kinds.items():
        takes_all = kind.borrows and {*kind.options, *kind.borrows}.issuperset(given)
        match = kind.recognise(source) if takes_all and source.path != STDIN else None
        if match and match.certainty >= Certainty.LIKELY:
            return name
    return None


def _recognised(source: Source, kinds: Mapping[str, SourceKind]) -> str:
    if source.path == STDIN:
        return "table"
    if not (source.is_dir or storage.is_file(source.path)):
        kinds = {name: kinds[name] for name in _FOR_PATTERNS}
    matches = {name: match for name, kind in kinds.items() if (match := kind.recognise(source))}
    if not matches:
        usual = f"name its kind with --from {'|'.join(kinds)}"
        advice = _ADVICE.get(storage.suffix_of(source.path), usual)
        raise TfrecError(f"{source.path}: not a kind of source that tfrec knows; {advice}")
    surest = max(match.certainty for match in matches.values())
    best = [name for name in reversed(matches) if matches[name].certainty == surest]
    if len(best) > 1 and not say_the_same(source, map(kinds.__getitem__, best)):
        lists = (
            {"split_list": found} if source.is_dir and (found := lists_of_splits(source)) else {}
        )
        ways = [Way(f"to read it as {name}", {"from_": name, **lists}) for name in best]
        raise _stop(source, ambiguity(source, {name: matches[name].sign for name in best}), ways)
    if best == ["folders"] and source.is_dir and _is_described_by_tables(source):
        return "table"
    chosen = min(best, key=lambda name: (name == "table", name))  # a table holds the least
    if len(best) == 1 and (doubt := matches[chosen].doubt):
        raise _stop(source, doubt, matches[chosen].ways)
    _pass_over_originals(source, [one for one in matches.values() if one.certainty < surest])
    return chosen


def _is_described_by_tables(source: Source) -> bool:
    """No folders give classes, and tables that do not overlap annotate most of the images."""
    options = source.options
    if options.files or options.has_companions or could_be_class_folders(class_names(source)):
        return False
    paths = tables_anywhere(source) if source.survey.images else []
    if not paths or tables_at_top(source.survey):
        return False
    tables = [Description.of_table(path, source) for path in paths]
    images = [image for table in tables for image in table.splits]
    are_whole = all(
        not table.has_faults and (table.boxes or not path.lower().endswith(DOCUMENT_SUFFIXES))
        for path, table in zip(paths, tables, strict=True)
    )
    are_apart = len(images) == len(set(images)) and all(table.splits for table in tables)
    return are_whole and are_apart and len(images) > source.survey.total / 3


def _stop(source: Source, message: str, ways: Sequence[Way]) -> TfrecError:
    """Masks would be images to `--from folders`."""
    if source.is_dir and (readings := mask_readings(source, source.survey, Looks(source))):
        others = (way for way in ways if way.options.get("from_") != "folders")
        return TfrecError(
            f"{message}; it holds masks too", ways=[*ways_to_masks(readings), *others]
        )
    is_open = source.is_dir and any(way.options.get("from_") == "folders" for way in ways)
    return TfrecError(message, ways=[*(ways_to_files_of_images(source) if is_open else ()), *ways])


def _pass_over_originals(source: Source, beaten: Iterable[Match]) -> None:
    """A labelling tool's own files give way to what was made of them."""
    for match in beaten if source.is_dir else ():
        if match.certainty == Certainty.CLEAR and (suffix := storage.suffix_of(match.sign)):
            source.passes_over(*source.survey.files(suffix))
