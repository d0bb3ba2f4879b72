"""Which files a DATASET argument stands for, and what is wrong with them as a set."""

from collections.abc import Iterator

from tfrec_cli import storage, values
from tfrec_cli.dataset import names
from tfrec_cli.dataset.findings import Finding, finding
from tfrec_cli.dataset.manifest import Manifest, ShardEntry, read_manifest
from tfrec_cli.dataset.names import Numbered, Place
from tfrec_cli.dataset.shardfile import STDIN, Shard, is_pipe
from tfrec_cli.errors import TfrecError
from tfrec_cli.records import compression
from tfrec_cli.sample import File
from tfrec_cli.text import some_of

_MOST_MISSING_LISTED = 1000
_Listed = dict[str, ShardEntry]


class Finder:
    def __init__(self, max_record_size: int) -> None:
        self.shards: list[Shard] = []
        self.manifests: list[Manifest] = []
        self.findings: list[Finding] = []
        self.folders: dict[str, set[str]] = {}  # the file names in each
        self._max_record_size = max_record_size
        self._listed: dict[Place, _Listed | None] = {}
        self._unfinished: set[Place] = set()
        self._seen: set[str] = set()

    def add(self, argument: str) -> None:
        if argument == STDIN:
            stdin = File(STDIN, 0, 0)
            self.shards.append(Shard("stdin", stdin, values.DEFAULT_SPLIT, self._max_record_size))
            return
        store, path = storage.store_for(argument), storage.normal(argument)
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
        store = storage.store_for(pattern)
        matches = [p for p in store.glob(pattern) if not names.is_sidecar(storage.name_of(p))]
        if not matches:
            raise TfrecError(f"{pattern}: no file matches")
        files = list(filter(None, map(store.bulk_stat(), matches)))
        for file in files:
            self._add_file(file)
        for folder in () if files else matches:
            self._add_folder(folder)

    def _add_folder(self, folder: str) -> None:
        store, place = storage.store_for(folder), Place(folder)
        subfolders, files = store.entries(folder)
        self.folders[folder] = set(files)
        listed, stat, before = self._listed_in(place), store.bulk_stat(), len(self.shards)
        for name in files:
            if name.startswith("_journal") and name.endswith(".json"):
                self._report_unfinished(place)
            elif not names.is_sidecar(name) and (file := stat(place.path(name))):
                is_named = name in (listed or ()) or names.is_named_like_shard(name)
                if is_named or _has_records(file):
                    self._add_file(file)
        if place in self._unfinished:
            return
        if listed is not None:
            self._compare_with_manifest(place, listed, self.shards[before:])
            return
        for code, name, message in _numbering_faults(self.shards[before:]):
            self._report(code, place.path(name), message)
        for inner in map(place.path, filter(_split_of_folder, subfolders)):
            if any(map(names.is_named_like_shard, store.entries(inner)[1])):
                self._add_folder(inner)
        if len(self.shards) == before and any(name.startswith("_staging") for name in subfolders):
            self._report_unfinished(place)
        elif not self.shards:
            hint = (
                f"; is it in one of its folders ({some_of(subfolders, 4)})?" if subfolders else ""
            )
            self._report("no-records", folder, f"no TFRecord files here{hint}")

    def _add_file(self, file: File) -> None:
        if (identity := storage.absolute(file.path)) in self._seen:
            return
        self._seen.add(identity)
        folder, name = storage.parent(file.path), storage.name_of(file.path)
        entry = (self._listed_in(Place(folder)) or {}).get(name)
        if not entry and (beside := Place(folder, name)).manifest != Place(folder).manifest:
            entry = (self._listed_in(beside) or {}).get(name)
        guessed = values.split_of_file(name) or _split_of_folder(storage.name_of(folder))
        split = entry.split if entry else guessed or values.DEFAULT_SPLIT
        self.shards.append(Shard(file.path, file, split, self._max_record_size, entry))

    def _listed_in(self, place: Place) -> _Listed | None:
        """The shards in a place's manifest, or None if it has none that holds."""
        if place not in self._listed:
            self._listed[place], present = None, self._names_in(place.folder)
            if storage.name_of(place.journal) in present:
                self._report_unfinished(place)
            elif storage.name_of(place.manifest) in present and (found := self._manifest_of(place)):
                self.manifests.append(found)
                self._listed[place] = {entry.name: entry for entry in found.shards}
        return self._listed[place]

    def _names_in(self, folder: str) -> set[str]:
        if folder not in self.folders:
            try:
                self.folders[folder] = set(storage.store_for(folder).entries(folder)[1])
            except PermissionError:  # a file can be open to us and its folder not
                self.folders[folder] = set()
        return self.folders[folder]

    def _manifest_of(self, place: Place) -> Manifest | None:
        try:
            return read_manifest(place.manifest)
        except TfrecError as error:
            self._report(
                "bad-manifest", place.manifest, str(error).removeprefix(f"{place.manifest}: ")
            )
            return None

    def _compare_with_manifest(self, place: Place, listed: _Listed, shards: list[Shard]) -> None:
        for name in sorted(listed.keys() - {storage.name_of(shard.name) for shard in shards}):
            self._report("missing-shard", place.path(name), "in the manifest, but not there")
        for shard in shards:
            if not shard.entry:
                self._report("stray-shard", shard.name, "a shard that the manifest does not list")

    def _report_unfinished(self, place: Place) -> None:
        if place not in self._unfinished:
            self._unfinished.add(place)
            message = "unfinished: a run is writing it or was stopped; run that command again"
            self._report("unfinished", str(place), message)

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


def _has_records(file: File) -> bool:
    if is_pipe(file.path) or not file.size:
        return False
    head = storage.read(file.path, compression.SNIFF_SIZE)
    return compression.holds_records(head, compression.recognise(head))
