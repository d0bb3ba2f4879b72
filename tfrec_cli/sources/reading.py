"""Reading the sources of a run: which kind each one is, and what they hold together.

Where two readings of a source are plausible, neither is chosen.
"""

from collections.abc import Iterable, Mapping
from itertools import chain

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.imports import import_name
from tfrec_cli.core.sample import IMAGE
from tfrec_cli.dataset.names import UNFINISHED_EXTRACT
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.kind import Source, SourceKind, ambiguity
from tfrec_cli.sources.ledger import FileLedger
from tfrec_cli.sources.locate import FileFinder, inner_mask_folders
from tfrec_cli.sources.options import PathsBySplit, SourceSettings
from tfrec_cli.sources.survey import Survey
from tfrec_cli.sources.unread import refuse_unread_annotations

_ADVICE = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".rar", ".7z"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "save it as CSV"),
    **dict.fromkeys((".pkl", ".pickle", ".p"), "pickles are never read; save it as .npz"),
    **dict.fromkeys((".tfrecord", ".record", ".tfrec"), "records go to tfrec shard"),
}


def make_sources(
    given: PathsBySplit,
    options: SourceSettings,
    out: str,
    own_files: Iterable[str],
    listener: Listener,
) -> list[Source]:
    if not given:
        raise UsageError("no source is given")
    for path in options.masks.paths + options.images.paths:
        if not storage.is_dir(path):
            raise TfrecError(f"{path}: no such folder")
    inner = (folder for path in options.masks.paths for folder in inner_mask_folders(path))
    excluded = frozenset(map(storage.absolute, (*own_files, *options.masks.paths, *inner)))
    files, ledger = FileFinder(options.text_encoding), FileLedger()
    for path in filter(None, [options.classes]):
        ledger.add(path)
    sources = [
        Source(path, split, options, excluded, storage.absolute(out), files, listener, ledger)
        for split, path in dict.fromkeys(given)
    ]
    for source in sources:
        if not source.is_dir and not storage.is_file(source.path):
            raise TfrecError(f"{source.path}: no such file or folder")
        _refuse_unfinished(source)
    return sources


def read_sources(sources: list[Source], listener: Listener) -> tuple[str, Catalog]:
    """Return the names of the kinds that were recognised, and all that was found."""
    kinds: dict[str, SourceKind] = {
        name: import_name(path)() for name, path in SOURCE_KINDS.items()
    }
    names = [_kind_of(source, kinds) for source in sources]
    used = {name: kinds[name] for name in names}
    catalog = Catalog(sources[0], list(used.values()))
    listener.begin("listing", 0, "samples")
    readings = [kinds[name].read(source) for name, source in zip(names, sources, strict=True)]
    for found in chain(*readings, *(kind.finish() for kind in used.values())):
        catalog.add(found)
    has_validation = any(split.startswith("val") for split in catalog.splits)
    if has_validation and {"train", "trainval"} <= catalog.splits.keys():
        listener.note("passed over trainval, which repeats train and val")
        del catalog.splits["trainval"]
    if set(catalog.fields) == {IMAGE} and not sources[0].options.from_:
        for name, source in zip(names, sources, strict=True):
            if source.is_dir:  # such as a list that only names the images
                refuse_unread_annotations(source, name, has_labels=False)
    surveys = [source.survey for source in sources if source.is_dir]
    surveys += (Survey(path, frozenset()) for path in sources[0].options.masks.paths)
    listener.not_stored.update(sources[0].ledger.unread(surveys))
    return "+".join(used), catalog


def _refuse_unfinished(source: Source) -> None:
    """Half of what `extract` writes would pass for a smaller dataset."""
    marks = source.survey.files(UNFINISHED_EXTRACT) if source.is_dir else []
    above = (storage.join(source.path, up, UNFINISHED_EXTRACT) for up in ("..", "../.."))
    marks += () if storage.is_url(source.path) else filter(storage.is_file, above)
    if marks:
        raise TfrecError(
            f"{storage.parent(marks[0])}: unfinished: tfrec extract is filling it or was stopped; "
            "run that command again"
        )


def _kind_of(source: Source, kinds: Mapping[str, SourceKind]) -> str:
    takers: dict[str, list[str]] = {}  # the kinds that take each option that is given
    for name, kind in kinds.items():
        for option in filter(source.options.is_given, kind.options):
            takers.setdefault(option, []).append(name)
    implied = (names[0] for names in takers.values() if len(names) == 1)
    chosen = source.options.from_ or next(implied, None) or _recognised(source, kinds)
    for option, names in takers.items():
        if chosen not in names:
            is_negated = getattr(source.options, option) is False
            flag = "--channels-last" if is_negated else "--" + option.replace("_", "-")
            raise UsageError(f"{flag} does not apply to {source.path}, which is read as {chosen}")
    return chosen


def _recognised(source: Source, kinds: Mapping[str, SourceKind]) -> str:
    matches = {name: match for name, kind in kinds.items() if (match := kind.recognise(source))}
    if not matches:
        usual = f"name its kind with --from {'|'.join(kinds)}"
        advice = _ADVICE.get(storage.suffix_of(source.path), usual)
        raise TfrecError(f"{source.path}: not a kind of source that tfrec knows; {advice}")
    surest = max(match.certainty for match in matches.values())
    best = [name for name in reversed(matches) if matches[name].certainty == surest]
    if len(best) > 1:
        raise TfrecError(ambiguity(source, {name: matches[name].sign for name in best}))
    if doubt := matches[best[0]].doubt:
        raise TfrecError(doubt)
    return best[0]
