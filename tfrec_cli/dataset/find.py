"""From DATASET arguments to shards, with what their manifests and names say about them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfrec_cli import storage, values
from tfrec_cli.dataset import names
from tfrec_cli.dataset.findings import Finding, finding
from tfrec_cli.dataset.manifest import Manifest, ShardEntry, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.dataset.shardfile import STDIN, Shard
from tfrec_cli.errors import TfrecError, UsageError
from tfrec_cli.listener import Listener
from tfrec_cli.records import compression
from tfrec_cli.sample import File
from tfrec_cli.text import some_of

_MOST_MISSING_LISTED = 1000


@dataclass(frozen=True)
class DatasetOptions:
    dataset: values.Paths
    split: str | None = field(default=None, kw_only=True)
    max_record_size: str | int = field(default=values.MAX_RECORD_SIZE, kw_only=True)
    workers: int | None = field(default=None, kw_only=True)


@dataclass
class Dataset:
    name: str
    shards: list[Shard] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    folders: dict[str, list[str]] = field(default_factory=dict)  # the file names in each

    @property
    def size(self) -> int:
        return sum(shard.file.size for shard in self.shards)

    @property
    def has_pipes(self) -> bool:
        return any(_is_pipe(shard.file.path) for shard in self.shards)

    @property
    def manifest(self) -> Manifest | None:
        """The one description that holds for every shard, if there is one."""
        first = self.manifests[0] if self.manifests else None
        alike = all(first and m.classes == first.classes for m in self.manifests)
        return first if alike and all(shard.entry for shard in self.shards) else None

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """The features as all manifests describe them. They may differ in the pictures' sizes."""
        merged = {
            key: dict(spec)
            for key, spec in (self.manifest.features if self.manifest else {}).items()
        }
        for other in self.manifests:
            for key, spec in merged.items():
                theirs = other.features.get(key, {})
                if theirs | {"shape": None} != spec | {"shape": None} or len(other.features) > len(
                    merged
                ):
                    return {}
                if "shape" in spec:
                    spec["shape"] = [
                        a if a == b else None
                        for a, b in zip(spec["shape"], theirs["shape"], strict=False)
                    ]
        return merged


def find_dataset(options: DatasetOptions) -> Dataset:
    """Find the shards. What is wrong with them as a set is left in `findings`."""
    arguments = values.paths(options.dataset)
    if not arguments:
        raise UsageError("no dataset is given")
    finder = _Finder(
        " ".join(arguments), values.byte_size("--max-record-size", options.max_record_size)
    )
    for argument in arguments:
        finder.add(argument)
    dataset = finder.dataset
    if options.split and dataset.shards:
        _keep_split(dataset, values.split_name(options.split))
    return dataset


@contextlib.contextmanager
def open_dataset(
    options: DatasetOptions, listener: Listener, *, one_pass: bool = False
) -> Iterator[Dataset]:
    """For commands other than `verify`: stop if there is nothing to read, and warn of the rest."""
    dataset = find_dataset(options)
    for found in dataset.findings:
        if found.code in ("unfinished", "no-records"):
            raise TfrecError(str(found))
    for found in dataset.findings[:5]:
        listener.note(f"{found}; run tfrec verify for all that is wrong")
    with contextlib.nullcontext() if one_pass else pipes_copied(dataset):
        yield dataset


@contextlib.contextmanager
def pipes_copied(dataset: Dataset) -> Iterator[None]:
    """Give each pipe a temporary file, which can be read more than once and by any process."""
    with contextlib.ExitStack() as copies:
        for index, shard in enumerate(dataset.shards):
            if _is_pipe(path := shard.file.path):
                import shutil
                import sys
                import tempfile

                copy = copies.enter_context(tempfile.NamedTemporaryFile())
                pipe = sys.stdin.buffer if path == STDIN else copies.enter_context(open(path, "rb"))
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                file = File(copy.name, copy.tell(), os.stat(copy.name).st_mtime_ns)
                dataset.shards[index] = shard._replace(file=file)
        yield


def _is_pipe(path: str) -> bool:
    return path == STDIN or not (storage.is_url(path) or os.path.isfile(path))


def _keep_split(dataset: Dataset, split: str) -> None:
    def is_chosen(shard: Shard) -> bool:
        named = not shard.entry and storage.name_of(shard.name).startswith(
            (f"{split}-", f"{split}.")
        )
        return shard.split == split or named

    chosen = [shard._replace(split=split) for shard in dataset.shards if is_chosen(shard)]
    if not chosen:
        known = some_of(dict.fromkeys(shard.split for shard in dataset.shards))
        raise TfrecError(f'{dataset.name}: there is no split "{split}" (found: {known})')
    dataset.shards = chosen


class _Finder:
    def __init__(self, name: str, max_record_size: int) -> None:
        self.dataset = Dataset(name)
        self._max_record_size = max_record_size
        self._entries: dict[Place, dict[str, ShardEntry] | None] = {}
        self._seen: set[str] = set()

    def add(self, argument: str) -> None:
        if argument == STDIN:
            stdin = Shard("stdin", File(STDIN, 0, 0), values.DEFAULT_SPLIT, self._max_record_size)
            self.dataset.shards.append(stdin)
            return
        store, path = storage.store_for(argument), storage.normal(argument)
        if file := store.stat(path):
            self._add_file(file)
        elif store.is_dir(path):
            self._add_folder(path)
        elif any(sign in argument for sign in "*?["):
            self._add_matches(argument)
        elif (place := Place.of(path)).file and storage.is_dir(place.staging):
            self._report_unfinished(place)
        elif not (place.file and self._described(place) == {}):
            raise TfrecError(f"{argument}: no such file or folder")

    def _add_matches(self, pattern: str) -> None:
        store = storage.store_for(pattern)
        stat = store.bulk_stat()
        matches = [
            path for path in store.glob(pattern) if not names.is_sidecar(storage.name_of(path))
        ]
        files = [file for file in map(stat, matches) if file]
        for file in files:
            self._add_file(file)
        if not files:
            for folder in matches:
                self._add_folder(folder)
        if not matches:
            raise TfrecError(f"{pattern}: no file matches")

    def _add_folder(self, folder: str) -> None:
        store, place = storage.store_for(folder), Place(folder)
        subfolders, self.dataset.folders[folder] = store.entries(folder)
        listed, stat = self._described(place), store.bulk_stat()
        before = len(self.dataset.shards)
        for name in self.dataset.folders[folder]:
            if name.startswith("_journal") and name.endswith(".json") and listed != {}:
                self._report_unfinished(place)
            elif not names.is_sidecar(name) and (file := stat(place.path(name))):
                is_named = name in (listed or ()) or names.is_named_like_shard(name)
                if is_named or _has_records(file):
                    self._add_file(file)
        self._check_completeness(place, listed, self.dataset.shards[before:])
        for name in subfolders if listed is None else ():
            inner = place.path(name)
            if _split_of_folder(name) and any(
                map(names.is_named_like_shard, store.entries(inner)[1])
            ):
                self._add_folder(inner)
        if len(self.dataset.shards) > before or listed is not None:
            return
        if any(name.startswith("_staging") for name in subfolders):
            self._report_unfinished(place)
        elif not self._seen:
            hint = (
                f"; is it in one of its folders ({some_of(subfolders, 4)})?" if subfolders else ""
            )
            self._report("no-records", folder, f"no TFRecord files here{hint}")

    def _add_file(self, file: File) -> None:
        if (identity := storage.absolute(file.path)) in self._seen:
            return
        self._seen.add(identity)
        folder, name = storage.parent(file.path), storage.name_of(file.path)
        entry = (self._described(Place(folder)) or {}).get(name)
        if not entry and (beside := Place(folder, name)).manifest != Place(folder).manifest:
            entry = (self._described(beside) or {}).get(name)
        guessed = values.split_of_file(name) or _split_of_folder(storage.name_of(folder))
        split = entry.split if entry else guessed or values.DEFAULT_SPLIT
        self.dataset.shards.append(Shard(file.path, file, split, self._max_record_size, entry))

    def _described(self, place: Place) -> dict[str, ShardEntry] | None:
        """The shards in a place's manifest: None without one, and empty during a commit."""
        if place in self._entries:
            return self._entries[place]
        if place.folder not in self.dataset.folders:
            self.dataset.folders[place.folder] = []
            with contextlib.suppress(
                PermissionError
            ):  # a file can be open to us and its folder not
                self.dataset.folders[place.folder] = storage.store_for(place.folder).entries(
                    place.folder
                )[1]
        present, entries = self.dataset.folders[place.folder], None
        if storage.name_of(place.journal) in present:
            self._report_unfinished(place)
            entries = {}
        elif storage.name_of(place.manifest) in present:
            try:
                if manifest := read_manifest(place.manifest):
                    self.dataset.manifests.append(manifest)
                    entries = {entry.name: entry for entry in manifest.shards}
            except TfrecError as error:
                self._report("bad-manifest", place.manifest, str(error).partition(": ")[2])
        self._entries[place] = entries
        return entries

    def _check_completeness(
        self, place: Place, listed: dict[str, ShardEntry] | None, shards: list[Shard]
    ) -> None:
        present = {storage.name_of(shard.name) for shard in shards}
        if listed:
            for name in sorted(listed.keys() - present):
                self._report("missing-shard", place.path(name), "in the manifest, but not there")
            for shard in shards:
                if not shard.entry:
                    self._report(
                        "stray-shard", shard.name, "a shard that the manifest does not list"
                    )
        elif listed is None:
            for code, name, message in _numbering_faults(present):
                self._report(code, place.path(name), message)

    def _report_unfinished(self, place: Place) -> None:
        message = "unfinished: a run is writing it or was stopped; run that command again"
        self._report("unfinished", str(place), message)

    def _report(self, code: str, path: str, message: str) -> None:
        self.dataset.findings.append(finding(code, path, message))


def _numbering_faults(present: set[str]) -> Iterator[tuple[str, str, str]]:
    sets: dict[str, dict[int, list[names.Numbered]]] = {}
    for parts in filter(None, map(names.numbered, sorted(present))):
        sets.setdefault(parts.prefix, {}).setdefault(int(parts.total), []).append(parts)
    for by_total in sets.values():
        total, members = max(by_total.items(), key=lambda item: len(item[1]) / max(item[0], 1))
        for other in (
            parts for size, group in by_total.items() if size != total for parts in group
        ):
            yield "stray-shard", other.sibling(int(other.number)), f"it is beside a set of {total}"
        numbers = {int(parts.number) for parts in members}
        first = 1 if total in numbers and 0 not in numbers else 0
        for number in range(first, first + min(total, len(numbers) + _MOST_MISSING_LISTED)):
            if number not in numbers:
                yield "missing-shard", members[0].sibling(number), f"missing from a set of {total}"


def _split_of_folder(name: str) -> str | None:
    return values.split_of_folder(name.removeprefix("Split-"))  # TFX's spelling


def _has_records(file: File) -> bool:
    if _is_pipe(file.path) or not file.size:
        return False
    head = storage.read(file.path, compression.SNIFF_SIZE)
    return compression.holds_records(head, compression.recognise(head))
