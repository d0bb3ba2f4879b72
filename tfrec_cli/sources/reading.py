"""Reading the sources of a run: each is recognised, listed and checked."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence, Set

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.imports import import_name
from tfrec_cli.dataset.finder import has_records
from tfrec_cli.dataset.names import UNFINISHED_EXTRACT, is_named_like_shard, numbered
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.access import RecordAccess
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.check.listing import ListedSource
from tfrec_cli.sources.check.reading import check_reading
from tfrec_cli.sources.classes import SourceLabels
from tfrec_cli.sources.files.accounting import FileLedger
from tfrec_cli.sources.files.locate import FileFinder, inner_mask_folders
from tfrec_cli.sources.files.survey import Survey
from tfrec_cli.sources.kind import Source, SourceKind
from tfrec_cli.sources.layouts.settle import narrowed, refuse_idle_exclusions, settled
from tfrec_cli.sources.options import PathsBySplit, SourceSettings
from tfrec_cli.sources.recognising import kind_of

_READ_STDIN = (None, "table", "records", "clips", "episodes")  # or rows from Python
_CONTAINER = re.compile(r"\.(parquet|tar|tgz|tar\.\w+|array_?record[-\w]*)$", re.IGNORECASE)


def make_sources(
    given: PathsBySplit,
    options: SourceSettings,
    out: str,
    own_files: Iterable[str],
    listener: Listener,
    records: RecordAccess,
) -> list[Source]:
    if not given:
        raise UsageError("no source is given")
    for path in (*options.masks.paths, *options.images.paths, *options.pair.values()):
        if not storage.is_dir(path):
            raise TfrecError(f"{path}: no such folder")
    inner = (folder for path in options.masks.paths for folder in inner_mask_folders(path))
    excluded = frozenset(map(storage.absolute, (*own_files, *options.companion_folders, *inner)))
    is_sample = options.is_in_files if options.files else is_image_name
    files, ledger = FileFinder(options.text_encoding), FileLedger(is_sample)
    for path in filter(None, [options.classes, options.mask_colors, *options.join]):
        ledger.add(path)
    shared = options, excluded, storage.absolute(out), files, listener, ledger, records
    sources = [
        Source(path, split, *shared, tuple(more), is_sample=is_sample)
        for split, (path, *more) in _grouped(given)
    ]
    for source in sources:
        is_pattern = any(sign in source.path for sign in "*?[{")  # of shards
        is_stdin = source.path == STDIN and options.from_ in _READ_STDIN
        if not (source.is_dir or storage.is_file(source.path) or is_pattern or is_stdin):
            raise TfrecError(f"{source.path}: no such file or folder")
        _refuse_unfinished(source)
    return sources


def _grouped(given: PathsBySplit) -> Iterable[tuple[str | None, list[str]]]:
    """The shards of one numbered set, as a shell's * lists them, are one source."""
    groups: dict[tuple[str | None, object], list[str]] = {}
    for split, path in dict.fromkeys(given):
        parts = numbered(path) if is_named_like_shard(storage.name_of(path)) else None
        is_shard = parts and (file := storage.reader_for(path).stat(path)) and has_records(file)
        key: object = parts._replace(number="") if parts and is_shard else path
        if _CONTAINER.search(path) and storage.is_file(path):
            key = storage.parent(path), storage.suffix_of(path).partition("-")[0]
        groups.setdefault((split, key), []).append(path)
    return ((split, paths) for (split, _), paths in groups.items())


def read_sources(
    sources: list[Source], listener: Listener, taken_ids: Set[int], classes: Iterable[str]
) -> tuple[str, Catalog]:
    """Return the names of the kinds that were recognised, and all that was found.

    `taken_ids` and `classes` are those of a dataset that grows.
    """
    kinds: dict[str, SourceKind] = {
        name: import_name(path)() for name, path in SOURCE_KINDS.items()
    }
    refuse_idle_exclusions(sources)
    names, surveyed = [], list(sources)
    for number, source in enumerate(surveyed):
        source.known_classes.update(classes)
        with _ways_among(surveyed, source):
            own = narrowed(source)
            own, name = settled(own, kind_of(own, kinds))
            sources[number] = (
                narrowed(source.with_options(own.options)) if own.options.inferred else own
            )
        names.append(name)
    used = {name: kinds[name] for name in names}
    catalog = Catalog(sources, names, kinds, taken_ids)
    listener.begin("listing", 0, "samples")
    with catalog.spool:
        for number, (name, source) in enumerate(zip(names, sources, strict=True)):
            with _ways_among(sources, source):
                for found in kinds[name].read(source):
                    catalog.add(found, number)
            labels = catalog.labels.sources[number]
            known = {*labels.names.values(), *_classes_of(labels)}
            for later in sources[number + 1 :]:
                later.known_classes.update(known)
        for name, kind in used.items():
            for found in kind.finish():
                catalog.add(found, names.index(name))
    for number, (name, source) in enumerate(zip(names, sources, strict=True)):
        splits = {split for split, own in catalog.sources_of.items() if number in own}
        counts = catalog.sample_counts[number], catalog.fields_of[number], splits
        with _ways_among(sources, source):
            check_reading(
                ListedSource(source, name, *counts, _classes_of(catalog.labels.sources[number]))
            )
    catalog.close()
    listed = [source for number, source in enumerate(surveyed) if number not in catalog.stored]
    has_validation = any(split.startswith("val") for split in catalog.splits)
    if has_validation and {"train", "trainval"} <= catalog.splits.keys() and listed:
        listener.note("passed over trainval, which repeats train and val")
        del catalog.splits["trainval"]
    surveys = [source.survey for source in listed if source.is_dir]
    surveys += (Survey(path, frozenset()) for path in sources[0].options.companion_folders)
    listener.not_stored.update(sources[0].ledger.unread(surveys))
    return "+".join(used), catalog


def _classes_of(labels: SourceLabels) -> set[str]:
    return {
        labels.names.get(one, str(one)) if isinstance(one, int) else one for one in labels.labels
    }


@contextlib.contextmanager
def _ways_among(sources: Sequence[Source], stopped: Source) -> Iterator[None]:
    """A way that gives other sources in place of one keeps the rest of them."""

    def arguments(source: Source, others: Sequence[str]) -> Iterator[str]:
        given = [(None, path) for path in (source.path, *source.more_paths)]
        for split, path in PathsBySplit.of(others) if source is stopped else given:
            yield f"{own}={path}" if (own := source.split or split) else path

    def completed(way: Way) -> Way:
        if "source" not in way.options:
            return way
        whole = [word for one in sources for word in arguments(one, way.options["source"])]
        return way._replace(options={**way.options, "source": whole})

    try:
        yield
    except TfrecError as error:
        error.ways = list(map(completed, [*error.ways, *_ways_without_its_file(error, stopped)]))
        raise


def _ways_without_its_file(error: TfrecError, source: Source) -> list[Way]:
    """A file that only looks like an annotation must not block the rest of its folder."""
    is_open = source.is_dir and source.survey.images and not source.options.from_
    paths = source.survey.files("") if is_open else ()
    own = (source.survey.relative(one) for one in paths if error.message.startswith(f"{one}:"))
    return [way for way in map(source.way_without, own) if way not in error.ways]


def _refuse_unfinished(source: Source) -> None:
    """Half of what `extract` writes would pass for a smaller dataset."""
    marks = source.survey.files(UNFINISHED_EXTRACT) if source.is_dir else []
    if not storage.is_url(source.path):
        above = (storage.join(source.path, up, UNFINISHED_EXTRACT) for up in ("..", "../.."))
        marks += filter(storage.is_file, above)
    if marks:
        raise TfrecError(
            f"{storage.parent(marks[0])}: unfinished: tfrec extract is filling it or was stopped; "
            "run that command again"
        )
