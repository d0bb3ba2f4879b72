"""Reading the sources of a run: which kind each one is, and what they hold together.

Where two readings of a source are plausible, neither is chosen.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.imports import import_name
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.kind import Source, SourceKind, ambiguity
from tfrec_cli.sources.locate import FileFinder
from tfrec_cli.sources.options import PathsBySplit, SourceSettings

_ADVICE = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".rar", ".7z"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "save it as CSV"),
    **dict.fromkeys((".pkl", ".pickle", ".p"), "pickles are never read; save it as .npz"),
    **dict.fromkeys((".tfrecord", ".record", ".tfrec"), "records go to tfrec shard"),
}


def make_sources(
    given: PathsBySplit, options: SourceSettings, out_folders: Iterable[str], listener: Listener
) -> list[Source]:
    if not given:
        raise UsageError("no source is given")
    for path in options.masks.paths + options.images.paths:
        if not storage.is_dir(path):
            raise TfrecError(f"{path}: no such folder")
    excluded = frozenset(map(storage.absolute, (*out_folders, *options.masks.paths)))
    files = FileFinder(options.text_encoding)
    sources = [
        Source(path, split, options, excluded, files, listener)
        for split, path in dict.fromkeys(given)
    ]
    for source in sources:
        if not source.is_dir and not storage.is_file(source.path):
            raise TfrecError(f"{source.path}: no such file or folder")
    return sources


def read_sources(sources: list[Source], listener: Listener) -> tuple[str, Catalog]:
    """Return the names of the kinds that were recognised, and all that was found."""
    kinds: dict[str, SourceKind] = {
        name: import_name(path)() for name, path in SOURCE_KINDS.items()
    }
    names = [_kind_of(source, kinds) for source in sources]
    used = {name: kinds[name] for name in names}
    catalog = Catalog(sources[0].options, sources[0].files, list(used.values()), listener)
    listener.begin("listing", 0, "samples")
    readings = [kinds[name].read(source) for name, source in zip(names, sources, strict=True)]
    for found in chain(*readings, *(kind.finish() for kind in used.values())):
        catalog.add(found)
    has_validation = any(split.startswith("val") for split in catalog.splits)
    if has_validation and {"train", "trainval"} <= catalog.splits.keys():
        listener.note("passed over trainval, which repeats train and val")
        del catalog.splits["trainval"]
    return "+".join(used), catalog


def _kind_of(source: Source, kinds: Mapping[str, SourceKind]) -> str:
    takers: dict[str, list[str]] = {}  # the kinds that take each option that is given
    for name, kind in kinds.items():
        for option in filter(partial(getattr, source.options), kind.options):
            takers.setdefault(option, []).append(name)
    implied = (names[0] for names in takers.values() if len(names) == 1)
    chosen = source.options.from_ or next(implied, None) or _recognised(source, kinds)
    for option, names in takers.items():
        if chosen not in names:
            flag = "--" + option.replace("_", "-")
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
