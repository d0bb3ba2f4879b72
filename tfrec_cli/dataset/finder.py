"""Finding the shards that DATASET arguments name, and what is wrong with them as a set."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Finding, Listener, finding
from tfrec_cli.core.errors import Damage, TfrecError, UsageError
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset import names
from tfrec_cli.dataset.history import Step, joined_histories
from tfrec_cli.dataset.manifest import Manifest, ShardEntry, read_manifest
from tfrec_cli.dataset.names import Numbered, Place
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.dataset.shard import STDIN, Shard, is_pipe
from tfrec_cli.dataset.tfds.description import TfdsDescription, merged_description
from tfrec_cli.dataset.tfds.folders import TfdsFiles, only_tfds_folder, read_tfds_files
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, INFO_FILE
from tfrec_cli.features.spec import FeatureSpec, merged_features
from tfrec_cli.records import compression

_MOST_MISSING_LISTED = 1000
_Listed = dict[str, ShardEntry]


@dataclass(frozen=True)
class DatasetOptions:
    """The options of every command that reads a dataset."""

    dataset: values.Paths
    split: values.Splits = field(default=None, kw_only=True)
    max_record_size: str | int = field(default=values.MAX_RECORD_SIZE, kw_only=True)
    workers: int | None = field(default=None, kw_only=True)

    @property
    def splits(self) -> list[str]:
        """Those that are asked for, or none for all."""
        return list(dict.fromkeys(map(values.split_name, values.names(self.split or ()))))


@dataclass
class ShardSet:
    """The shards that were found, with their manifests and what is wrong with them as a set."""

    name: str
    shards: list[Shard] = field(default_factory=list)
    manifest_files: dict[str, Manifest] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    folders: dict[str, set[str]] = field(default_factory=dict)  # the file names in each
    tfds_files: dict[str, TfdsFiles] = field(default_factory=dict)  # by folder

    @property
    def size(self) -> int:
        return sum(shard.file.size for shard in self.shards)

    @property
    def has_pipes(self) -> bool:
        return any(is_pipe(shard.file.path) for shard in self.shards)

    @property
    def is_listed(self) -> bool:
        """Whether a manifest lists every shard."""
        return all(shard.entry for shard in self.shards)

    @property
    def manifests(self) -> list[Manifest]:
        return list(self.manifest_files.values())

    @property
    def features(self) -> dict[str, FeatureSpec]:
        """The features as all manifests describe them. They may differ in the images' sizes."""
        described = [manifest.features for manifest in self.manifests] if self.is_listed else []
        if not described or any(_shapeless(d) != _shapeless(described[0]) for d in described):
            return {}
        return merged_features(described)

    def records_by_tfds(self, shard: Shard) -> int | None:
        files = self.tfds_files.get(storage.parent(shard.name), TfdsFiles())
        return listed.records if (listed := files.shards.get(storage.name_of(shard.name))) else None

    def description_of(self, shard: Shard) -> TfdsDescription | None:
        """A manifest must list features.json too: it may be left from another dataset."""
        folder = storage.parent(shard.name)
        manifest = self.manifest_files.get(Place(folder).manifest) if shard.entry else None
        is_listed = (
            FEATURES_FILE in manifest.sidecars
            if manifest
            else self.records_by_tfds(shard) is not None
        )
        return (
            self.tfds_files[folder].description if is_listed and folder in self.tfds_files else None
        )

    @property
    def tfds_folders(self) -> dict[str, TfdsDescription]:
        """The descriptions of the folders that the shards lie in."""
        shards = self.shards if any(one.description for one in self.tfds_files.values()) else ()
        return {
            storage.parent(one.name): own for one in shards if (own := self.description_of(one))
        }

    @property
    def tfds(self) -> TfdsDescription | None:
        """What TFDS's files say of all records, unless they disagree or some shards have none."""
        if self.shards and all(map(self.description_of, self.shards)):
            with contextlib.suppress(TfrecError):
                return merged_description(list(self.tfds_folders.values()))
        return None

    @property
    def recipe(self) -> DatasetRecipe:
        """Records that no manifest lists are taken to be as they came."""
        recipes = [manifest.recipe for manifest in self.manifests]
        is_listed = recipes and self.is_listed
        return DatasetRecipe.shared(recipes if is_listed else [*recipes, DatasetRecipe()])

    @property
    def history(self) -> list[Step]:
        return joined_histories(manifest.history for manifest in self.manifests)

    @property
    def kinds(self) -> dict[str, str]:
        return merged_kinds(manifest.kinds for manifest in self.manifests)


def merged_kinds(datasets: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The kinds that datasets state for their keys, except those on which two disagree."""
    pairs = {pair for kinds in datasets for pair in kinds.items()}
    keys = Counter(key for key, _ in pairs)
    return {key: kind for key, kind in sorted(pairs) if keys[key] == 1}


def _shapeless(features: dict[str, FeatureSpec]) -> dict[str, FeatureSpec]:
    return {key: replace(spec, shape=None) for key, spec in features.items()}


def find_dataset(options: DatasetOptions) -> ShardSet:
    """Find the shards. What is wrong with them as a set is left in `findings`."""
    arguments = values.paths(options.dataset)
    if not arguments:
        raise UsageError("no dataset is given")
    finder = ShardFinder(values.byte_size("--max-record-size", options.max_record_size))
    for argument in arguments:
        finder.add(argument)
    name = (
        " ".join(arguments)
        if len(arguments) <= 3
        else f"{arguments[0]} and {len(arguments) - 1} more"
    )
    # A manifest that lies beside a file and does not list it says nothing about it.
    entries = {shard.entry for shard in finder.shards}
    manifests = {path: m for path, m in finder.manifests.items() if entries.intersection(m.shards)}
    dataset = ShardSet(
        name, finder.shards, manifests, finder.findings, finder.folders, finder.tfds_files
    )
    if options.splits and dataset.shards:
        _keep_splits(dataset, options.splits)
    return dataset


@contextlib.contextmanager
def open_dataset(
    options: DatasetOptions, listener: Listener, *, one_pass: bool = False
) -> Iterator[ShardSet]:
    """For commands other than `verify`: stop if there is nothing to read, and warn of the rest."""
    dataset = find_dataset(options)
    for found in dataset.findings:
        if found.code in ("unfinished", "no-records"):
            raise TfrecError(str(found))
    if dataset.findings:
        first, *others = dataset.findings
        listener.note(f"{first}; tfrec verify lists {len(others):,} more" if others else str(first))
    with contextlib.nullcontext() if one_pass else pipes_copied(dataset):
        yield dataset


@contextlib.contextmanager
def pipes_copied(dataset: ShardSet) -> Iterator[None]:
    """Give each pipe a temporary file, which can be read more than once and by any process."""
    with contextlib.ExitStack() as copies:
        for index, shard in enumerate(dataset.shards):
            if is_pipe(path := shard.file.path):
                import shutil
                import sys
                import tempfile

                folder = copies.enter_context(tempfile.TemporaryDirectory())
                pipe = sys.stdin.buffer if path == STDIN else copies.enter_context(open(path, "rb"))
                with open(storage.join(folder, "pipe"), "wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                file = Blob(copy.name, (found := os.stat(copy.name)).st_size, found.st_mtime_ns)
                dataset.shards[index] = shard.moved_to(file)
        yield


def _keep_splits(dataset: ShardSet, splits: Collection[str]) -> None:
    def chosen_as(shard: Shard) -> str | None:
        name = "" if shard.entry else storage.name_of(shard.name)
        named = (split for split in splits if name.startswith((f"{split}-", f"{split}.")))
        return shard.split if shard.split in splits else next(named, None)

    chosen = [one._replace(split=split) for one in dataset.shards if (split := chosen_as(one))]
    for split in splits:
        if all(shard.split != split for shard in chosen):
            known = some_of(dict.fromkeys(shard.split for shard in dataset.shards))
            raise TfrecError(f'{dataset.name}: there is no split "{split}" (found: {known})')
    dataset.shards = chosen


class ShardFinder:
    """Collects the shards of DATASET arguments, and compares them with their manifests."""

    def __init__(self, max_record_size: int) -> None:
        self.shards: list[Shard] = []
        self.manifests: dict[str, Manifest] = {}
        self.findings: list[Finding] = []
        self.folders: dict[str, set[str]] = {}  # the file names in each
        self.tfds_files: dict[str, TfdsFiles] = {}
        self._max_record_size = max_record_size
        self._listed: dict[Place, _Listed | None] = {}
        self._unfinished: set[Place] = set()
        self._seen: set[str] = set()

    def add(self, argument: str) -> None:
        if argument == STDIN:
            stdin = Blob(STDIN, 0, 0)
            self.shards.append(Shard("stdin", stdin, values.DEFAULT_SPLIT, self._max_record_size))
            return
        store, path = storage.reader_for(argument), storage.normal(argument)
        if file := store.stat(path):
            self._add_file(file)
        elif store.is_dir(path):
            self._add_folder(path)
        elif any(sign in argument for sign in "*?["):
            self._add_matches(argument)
        elif (place := Place.of(path)).file and _is_being_written(place):
            self._report_unfinished(place)
        else:
            raise TfrecError(f"{argument}: no such file or folder")

    def _add_matches(self, pattern: str) -> None:
        store = storage.reader_for(pattern)
        matches = [p for p in store.glob(pattern) if not names.is_sidecar(storage.name_of(p))]
        if not matches:
            raise TfrecError(f"{pattern}: no file matches")
        files = list(filter(None, map(store.bulk_stat(), matches)))
        for file in files:
            beside = self._names_in(storage.parent(file.path))
            if not names.companion_of(storage.name_of(file.path), beside) or _is_shard(
                file, beside
            ):
                self._add_file(file)
        if not files:
            for folder in matches:
                self._add_folder(folder)

    def _add_folder(self, folder: str) -> None:
        store, place = storage.reader_for(folder), Place(folder)
        subfolders, files = store.entries(folder)
        self.folders[folder] = set(files)
        listed, stat, before = self._listed_in(place), store.bulk_stat(), len(self.shards)
        for name in files:
            if names.is_journal(name):
                self._report_unfinished(place)
            elif not names.is_sidecar(name) and (file := stat(place.path(name))):
                is_named = name in (listed or ()) or (
                    names.is_named_like_shard(name)
                    and not names.companion_of(name, self.folders[folder])
                )
                if is_named or _is_shard(file, self.folders[folder]):
                    self._add_file(file)
        if place in self._unfinished:
            return
        if listed is not None:
            self._compare_with_manifest(place, listed, self.shards[before:])
            return
        if by_tfds := self._tfds_in(folder).shards:
            self._compare_with_tfds(place, by_tfds.keys(), self.shards[before:])
            return
        for code, name, message in _numbering_faults(self.shards[before:]):
            self._report(code, place.path(name), message)
        for inner in map(place.path, filter(_split_of_folder, subfolders)):
            if any(map(names.is_named_like_shard, store.entries(inner)[1])):
                self._add_folder(inner)
        if len(self.shards) == before and (prepared := only_tfds_folder(folder)):
            self._add_folder(prepared)
        elif len(self.shards) == before and any(map(names.is_staging, subfolders)):
            self._report_unfinished(place)
        elif not self.shards:
            hint = (
                f"; is it in one of its folders ({some_of(subfolders, 4)})?" if subfolders else ""
            )
            self._report("no-records", folder, f"no TFRecord files here{hint}")

    def _add_file(self, file: Blob) -> None:
        identity = storage.absolute(file.path)
        identity = identity if storage.is_url(identity) else os.path.normcase(identity)
        if identity in self._seen:
            return
        self._seen.add(identity)
        folder, name = storage.parent(file.path), storage.name_of(file.path)
        entry = (self._listed_in(Place(folder)) or {}).get(name)
        if not entry and (beside := Place(folder, name)).manifest != Place(folder).manifest:
            entry = (self._listed_in(beside) or {}).get(name)
        folder_name = "" if folder == "/dev" else storage.name_of(folder)
        guessed = values.split_of_file(name) or _split_of_folder(folder_name)
        if listed := self._tfds_in(folder).shards.get(name):
            guessed = listed.split
        split = entry.split if entry else guessed or values.DEFAULT_SPLIT
        self.shards.append(Shard(file.path, file, split, self._max_record_size, entry))

    def _listed_in(self, place: Place) -> _Listed | None:
        """The shards in a place's manifest, or None if it has none that holds."""
        if place not in self._listed:
            self._listed[place], present = None, self._names_in(place.folder)
            if storage.name_of(place.journal) in present:
                self._report_unfinished(place)
            elif storage.name_of(place.manifest) in present and (found := self._manifest_of(place)):
                self.manifests[place.manifest] = found
                self._listed[place] = {entry.name: entry for entry in found.shards}
        return self._listed[place]

    def _names_in(self, folder: str) -> set[str]:
        if folder not in self.folders:
            try:
                self.folders[folder] = set(storage.reader_for(folder).entries(folder)[1])
            except PermissionError:  # a file can be open to us and its folder not
                self.folders[folder] = set()
        return self.folders[folder]

    def _manifest_of(self, place: Place) -> Manifest | None:
        try:
            return read_manifest(place.manifest)
        except TfrecError as error:
            self._report_unread(place.manifest, error)
            return None

    def _compare_with_manifest(self, place: Place, listed: _Listed, shards: list[Shard]) -> None:
        for name in sorted(listed.keys() - {storage.name_of(shard.name) for shard in shards}):
            self._report("missing-shard", place.path(name), "in the manifest, but not there")
        for shard in shards:
            if not shard.entry:
                self._report("stray-shard", shard.name, "a shard that the manifest does not list")

    def _tfds_in(self, folder: str) -> TfdsFiles:
        if folder not in self.tfds_files:
            manifest = self.manifests.get(Place(folder).manifest)
            is_listed = bool(manifest and FEATURES_FILE in manifest.sidecars)
            found = read_tfds_files(folder, self._names_in(folder), has_features=is_listed)
            self.tfds_files[folder] = found
            for path, error in found.faults.items():
                self._report_unread(path, error)
        return self.tfds_files[folder]

    def _compare_with_tfds(self, place: Place, listed: Set[str], shards: list[Shard]) -> None:
        for name in sorted(listed - self.folders[place.folder]):
            self._report("missing-shard", place.path(name), f"in {INFO_FILE}, but not there")
        for shard in shards:
            if storage.name_of(shard.name) not in listed:
                self._report("stray-shard", shard.name, f"a shard that {INFO_FILE} does not list")

    def _report_unfinished(self, place: Place) -> None:
        if place not in self._unfinished:
            self._unfinished.add(place)
            message = "unfinished: a run is writing it or was stopped; run that command again"
            self._report("unfinished", str(place), message)

    def _report_unread(self, path: str, error: TfrecError) -> None:
        self._report("bad-manifest", path, str(error).removeprefix(path).lstrip(": "))

    def _report(self, code: str, path: str, message: str) -> None:
        self.findings.append(finding(code, path, message))


def _is_being_written(place: Place) -> bool:
    return storage.is_dir(place.staging) or storage.is_file(place.journal)


def _numbering_faults(shards: list[Shard]) -> Iterator[tuple[str, str, str]]:
    """Without a manifest, names such as `train-00002-of-00008` still say what should be there."""
    sets: dict[str, dict[int, list[Numbered]]] = {}
    for shard in shards:
        if parts := names.numbered(storage.name_of(shard.name)):
            sets.setdefault(parts.prefix, {}).setdefault(int(parts.total), []).append(parts)
    for by_total in sets.values():
        total = max(by_total, key=lambda total: len(by_total[total]) / max(total, 1))
        members = by_total.pop(total)
        for stray in (parts for group in by_total.values() for parts in group):
            yield "stray-shard", stray.sibling(int(stray.number)), f"it is beside a set of {total}"
        numbers = {int(parts.number) for parts in members}
        first = 1 if total in numbers and 0 not in numbers else 0
        for number in range(first, first + min(total, len(numbers) + _MOST_MISSING_LISTED)):
            if number not in numbers:
                yield "missing-shard", members[0].sibling(number), f"missing from a set of {total}"


def _split_of_folder(name: str) -> str | None:
    return values.split_of_folder(name.removeprefix("Split-"))  # TFX's spelling


def has_records(file: Blob) -> bool:
    if is_pipe(file.path) or not file.size:
        return False
    head = storage.read(file.path, compression.SNIFF_SIZE)
    return compression.holds_records(head, compression.recognise(head))


def missing_shards(dataset: ShardSet, splits: Collection[str] = ()) -> list[Finding]:
    """The shards that are listed in vain. A numbering may be of a part taken on purpose."""
    listed = {
        storage.join(storage.parent(path), entry.name)
        for path, manifest in dataset.manifest_files.items()
        for entry in manifest.shards
        if not splits or entry.split in splits
    }
    listed |= {
        storage.join(folder, name)
        for folder, files in dataset.tfds_files.items()
        for name, shard in files.shards.items()
        if not splits or shard.split in splits
    }
    return [one for one in dataset.findings if one.code == "missing-shard" and one.path in listed]


def refuse_losses(dataset: ShardSet, options: DatasetOptions) -> None:
    """For what would pass a part of a dataset for the whole. It takes no reading."""
    resized = (shard.difference(shard.entry.records) for shard in dataset.shards if shard.entry)
    for loss in filter(None, (*missing_shards(dataset, options.splits), *resized)):
        raise TfrecError(f"{loss}; tfrec shard --salvage makes a dataset of what is there")


def _is_shard(file: Blob, beside: Container[str]) -> bool:
    """A file that is named after a shard of Examples, and holds other messages, describes it."""
    if not has_records(file):
        return False
    if not (name := names.companion_of(storage.name_of(file.path), beside)):
        return True
    described = storage.reader_for(file.path).stat(storage.join(storage.parent(file.path), name))
    return _begins_with_example(file) or not (described and _begins_with_example(described))


def _begins_with_example(file: Blob) -> bool:
    from tfrec_cli.records.parse import parse

    limit = values.byte_size("--max-record-size", values.MAX_RECORD_SIZE)
    with contextlib.suppress(Damage):
        for _, payload in Shard(file.path, file, "", limit).payloads():
            return parse(payload) is not None
    return True
