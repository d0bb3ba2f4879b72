"""OUT: who may write there, what may be replaced, and the commit of a staged dataset."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset import names
from tfrec_cli.dataset.classfiles import class_sidecars
from tfrec_cli.dataset.finder import has_records
from tfrec_cli.dataset.history import Step
from tfrec_cli.dataset.manifest import (
    Manifest,
    begins_like_manifest,
    read_manifest,
    sidecar_checksum,
)
from tfrec_cli.dataset.names import Place
from tfrec_cli.pipeline.journal import Journal, Move, Rename, digest
from tfrec_cli.pipeline.staging import Staging
from tfrec_cli.pipeline.uptodate import finished_manifest, result_in
from tfrec_cli.storage.base import Identity

_BEGINNINGS = {  # of the sidecars whose content is known only at the end
    ".jsonl": re.compile(rb'{"action": "[^"]+", "code": "[^"]+", "path": '),
    ".idx": re.compile(rb"0 (\d+)\n(\1 |\Z)"),
    ".hashes": re.compile(rb'{"format": "tfrec-hashes"'),
}


class Destination:
    """The place that a job writes to. It removes only what tfrec wrote, and never an input."""

    def __init__(self, place: Place, *, overwrite: bool, appends: bool = False) -> None:
        self.place, self.staging, self._overwrite = place, Staging(place.staging), overwrite
        self._store, self._appends = storage.store_for(place.folder), appends
        self._interrupted: Journal | None = None  # an earlier run's commit
        self._inputs: dict[Identity, str] = {}
        self._sidecars: Mapping[str, bytes] = {}
        self._is_rerun = self._may_be_done = False

    def expect(self, step: Step) -> None:
        """A dataset that the same command has made is not refused until `result_of` has looked."""
        old = finished_manifest(self.place)
        self._is_rerun = self._may_be_done = bool(old and old.history[-1].repeats(step))

    def result_of(self, step: Step) -> Manifest | None:
        """The manifest, if the job is done already. If not, OUT must be free for it."""
        if not self._may_be_done:
            return None
        if step.can_be_compared and (manifest := result_in(self.place, step.fingerprint)):
            return manifest
        self._may_be_done = False
        self.refuse_if_taken()
        return None

    def refuse_if_taken(self) -> None:
        """Stop if OUT holds a dataset that may not be replaced, or a staging folder of others'."""
        place = self.place
        if storage.is_file(place.folder):
            raise TfrecError(f"{place.folder} is a file; OUT is a folder, or ends in .tfrecord")
        has_journal = storage.is_file(place.journal)
        self.staging.refuse_if_foreign(has_journal=has_journal)
        if place.file:
            self._refuse_namesake()
        if has_journal and not (self._overwrite or self._appends):
            self._refuse_unfinished_append()
        if self._overwrite or has_journal or self._may_be_done:
            return
        if place.file and storage.is_file(str(place)):
            raise TfrecError(f"{place} exists; --overwrite replaces it")
        try:
            old = read_manifest(place.manifest)
        except TfrecError as error:
            if begins_like_manifest(place.manifest):
                raise TfrecError(f"{error}; --overwrite replaces it") from error
            return  # it is somebody else's file, which `check_room` refuses
        stat = self._store.bulk_stat()
        held = [shard.name for shard in old.shards if stat(place.path(shard.name))] if old else []
        if held and not self._appends:
            cause = (
                ", and it or its sources have changed since this command made it" * self._is_rerun
            )
            raise TfrecError(
                f"{place.manifest} describes a finished dataset ({some_of(held, 2)}){cause}; "
                "--overwrite removes that dataset and puts the new one in its place"
            )
        self._refuse_edited({})

    def _refuse_edited(self, sidecars: Mapping[str, bytes | None]) -> None:
        """Stop at a sidecar that is not as tfrec wrote it, unless the new one is the same."""
        try:
            old = read_manifest(self.place.manifest) or Manifest()
        except TfrecError:
            return
        written = class_sidecars(old, self.place).items()  # for a manifest without checksums
        checksums = old.sidecar_checksums or {
            name: sidecar_checksum(data) for name, data in written
        }
        editable = (name for name in old.sidecars if storage.suffix_of(name) not in _BEGINNINGS)
        for name in filter(checksums.__contains__, editable):
            if storage.is_file(path := self.place.path(name)):
                data = storage.read(path)
                if sidecar_checksum(data) != checksums[name] and data != sidecars.get(name):
                    raise TfrecError(
                        f"{path} has been edited, and would be lost; move it away or remove it"
                    )

    def _refuse_unfinished_append(self) -> None:
        """Nobody has asked for its old records to be replaced."""
        if (journal := Journal.find(self.place)) and journal.renames:
            raise TfrecError(
                f"{self.place}: an --append is unfinished; run that command again, "
                "or pass --overwrite to replace the whole dataset"
            )

    def finish_interrupted(self) -> None:
        """Complete an earlier run's commit, so that the dataset can be read and added to."""
        if storage.is_file(self.place.journal):
            with self.claimed():
                if not (self._interrupted and self._interrupted.result(self.place)):
                    raise TfrecError(f"{self.place} is unfinished; run its command again first")
                self._clean_up(self._interrupted)

    def protect(self, inputs: Iterable[str], sidecars: Mapping[str, bytes] | None = None) -> None:
        """Refuse, now and later, to remove an input. One that is also a new sidecar just stays."""
        self._inputs |= {entry: path for path in inputs for entry in storage.identities(path)}
        self._sidecars = sidecars or self._sidecars
        self._refuse_to_remove_inputs([self.place.file] if self.place.file else [])

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the lock. If the block fails with nothing worth resuming, leave nothing behind."""
        existed = storage.is_dir(self.place.folder)
        with contextlib.ExitStack() as stack:
            emptied = stack.enter_context(contextlib.ExitStack())
            stack.callback(self.staging.remove_folder)
            try:
                stack.enter_context(self.staging.lock())
                self._refuse_if_journal_is_locked()
            except (BlockingIOError, FileNotFoundError) as error:  # it was removing the folder
                raise TfrecError(
                    f"{self.place}: another run is writing here; wait for it to end"
                ) from error
            try:
                self.refuse_if_taken()
                self._refuse_to_remove_inputs()
                self._interrupted = Journal.find(self.place)
                if self._interrupted:
                    self._refuse_newcomers(self._interrupted)
                    self._interrupted.replay(self.place)
                yield
            except TfrecError:
                if not self._is_worth_resuming():
                    self.staging.remove()
                    if not existed:
                        emptied.callback(self._store.remove_if_empty, self.place.folder)
                raise

    def already_holds(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the run whose commit was just finished had this very job."""
        journal = self._interrupted
        if journal is None:
            return None
        if journal.fingerprint == fingerprint and (manifest := journal.result(self.place)):
            self._clean_up(journal)
            return manifest
        # OUT stays unfinished until one of the jobs ends. The staged names are about to be reused.
        journal._replace(old=journal.names, moves=[], renames=()).write(self.place)
        return None

    def check_room(
        self, shards: Collection[str], sidecars: Mapping[str, bytes | None]
    ) -> list[str]:
        """Refuse to destroy, or to mix with, files that no manifest of ours accounts for.

        `sidecars` has the content of each, if that is known. Return the other shards that will
        stay beside the new ones.
        """
        folders, files = self._store.entries(self.place.folder)
        if any(name.startswith("index/") for name in sidecars):
            files += (f"index/{name}" for name in self._store.entries(self.place.path("index"))[1])
        self._refuse_other_spellings([*shards, *sidecars], files)
        foreign = set(files) - self.old_files()
        namesakes, taken = foreign.intersection(shards), foreign.intersection(sidecars)
        others = sorted(filter(names.is_named_like_shard, foreign - namesakes))
        in_the_way = set(folders).intersection([*shards, *sidecars])
        new_sets = {parts.prefix for parts in map(names.numbered, shards) if parts}
        for name in others:
            if (parts := names.numbered(name)) and parts.prefix in new_sets:
                in_the_way.add(name)
        in_the_way.update(name for name in taken if not self._is_ours(name, sidecars[name]))
        in_the_way.update(name for name in namesakes if not self._could_be_shard(name))
        advice = ", or pass --overwrite" if namesakes and not in_the_way else ""
        # Shards with the very same names are a dataset that has lost its manifest.
        if not (namesakes and self._overwrite):
            in_the_way |= namesakes | taken
        if in_the_way:
            raise TfrecError(
                f"{self.place.folder} holds {some_of(sorted(in_the_way), 3)}, "
                f"which no manifest lists; move that away, or choose another OUT{advice}"
            )
        self._refuse_to_remove_inputs(namesakes | taken)
        self._refuse_edited(sidecars)
        return others

    def commit(
        self, moves: list[Move], manifest: bytes, fingerprint: str, renames: Sequence[Rename]
    ) -> None:
        """Move staged files to their names. The manifest is the last of them."""
        self.staging.confirm_lock()  # a run that has taken over removes what is staged
        staged = set(self.staging.names())
        if lost := [move.name for move in moves if move.staged not in staged]:
            raise TfrecError(
                f"{self.place.staging}: what was staged for {some_of(lost, 2)} is gone; "
                "let only one run write here, and run the command again"
            )
        unchanged = self._unchanged_inputs()
        old = sorted(self.old_files() - unchanged)
        moves = [move for move in moves if move.name not in unchanged]
        journal = Journal(fingerprint, digest(manifest), old, moves, renames)
        self.staging.confirm_lock()
        journal.write(self.place)
        journal.replay(self.place)
        self._clean_up(journal)

    def old_files(self) -> set[str]:
        """What an earlier run has put here, by its manifest or its journal."""
        journal = Journal.find(self.place)
        files = set(journal.names if journal else ())
        with contextlib.suppress(TfrecError):  # a damaged manifest vouches for nothing
            if old := read_manifest(self.place.manifest):
                files.update(old.files, [storage.name_of(self.place.manifest)])
        return files

    def _refuse_other_spellings(self, new: list[str], present: list[str]) -> None:
        """Two names can be one file: by letter case on some disks, and by `//` in a store."""
        place, by_folded = self.place, {name.casefold(): name for name in new}
        for name in (*new, *set(present) - self.old_files()):
            other = by_folded.get(name.casefold(), name)
            if other != name and self.staging.ignores_case():
                raise TfrecError(
                    f"{place.folder}: {name} and {other} would be one file, as this disk ignores "
                    "letter case; rename a split or that file, or choose another OUT"
                )
        for name in present if storage.is_url(place.folder) else ():
            if (real := self._store.real_path(place.path(name))) != place.path(name):
                raise TfrecError(f"{real} cannot be replaced or kept apart; choose another OUT")

    def _is_ours(self, name: str, new_content: bytes | None) -> bool:
        """Whether a sidecar that no manifest lists shows by its content that tfrec wrote it."""
        path = self.place.path(name)
        if path == self.place.manifest:
            return begins_like_manifest(path)
        if beginning := _BEGINNINGS.get(storage.suffix_of(name)):
            return beginning.match(storage.read(path, 100)) is not None
        return new_content is not None and self._holds(name, new_content)

    def _could_be_shard(self, name: str) -> bool:
        file = self._store.stat(self.place.path(name))
        return names.is_named_like_shard(name) or not file or has_records(file)

    def _holds(self, name: str, data: bytes) -> bool:
        path = self.place.path(name)
        return storage.is_file(path) and storage.read(path, len(data) + 1) == data

    def _refuse_newcomers(self, journal: Journal) -> None:
        """Stop at a file that has taken a sidecar's name since its commit was interrupted."""
        for staged, name in journal.waiting(self.place):
            path = self.place.path(name)
            is_there = name not in journal.old and names.is_sidecar(name) and storage.is_file(path)
            if is_there and not self._is_ours(name, storage.read(self.staging.path(staged))):
                raise TfrecError(f"{path} is in the way of an unfinished run; move it away")

    def _refuse_namesake(self) -> None:
        """a.tfrecord and a.record are two datasets, but their sidecars have the same names."""
        place = self.place
        own = storage.identities(str(place))[:1]
        for path in map(place.path, filter(names.is_named_like_shard, self.old_files())):
            if storage.is_file(path) and storage.identities(path)[:1] != own:
                raise TfrecError(
                    f"{place} would share {storage.name_of(place.manifest)} with {path}, which is "
                    "another dataset; remove that one, or choose another name"
                )

    def _refuse_to_remove_inputs(self, replaced: Iterable[str] = ()) -> None:
        removed = sorted(self.old_files().union(replaced) - self._unchanged_inputs())
        for path in (*map(self.place.path, removed), *self.staging.own_files()):
            if given := self._input_at(path):
                raise UsageError(
                    f"{self.place} would replace its own input, {given}; "
                    "choose another OUT, or give a copy of that file"
                )

    def _unchanged_inputs(self) -> set[str]:
        """The inputs that are sidecars of both the old and the new dataset, such as labels.txt."""
        journal = Journal.find(self.place)
        return {
            name
            for name, data in self._sidecars.items()
            if self._input_at(self.place.path(name))
            and self._holds(name, data)
            and (not journal or journal.leaves(self.place, name, data))
        }

    def _input_at(self, path: str) -> str | None:
        entries = storage.identities(path)
        return self._inputs.get(entries[0]) if entries else None

    def _is_worth_resuming(self) -> bool:
        has_receipts = any(name.endswith(".receipt") for name in self.staging.names())
        return has_receipts or storage.is_file(self.place.journal)

    def _refuse_if_journal_is_locked(self) -> None:
        try:
            with self._store.lock(self.place.journal, create=False):
                return
        except FileNotFoundError:
            return
        except BlockingIOError:
            self.staging.remove()  # its owner is done with the folder, and we have made it anew
            raise

    def _clean_up(self, journal: Journal) -> None:
        self.staging.confirm_lock()
        # The staging folder's lock goes with the folder, so the journal's own takes over.
        with self._store.lock(self.place.journal, create=False):
            self.staging.remove()
            if any(name.startswith("index/") for name in journal.old):
                self._store.remove_if_empty(self.place.path("index"))
            self._store.remove(self.place.journal)
        self._store.sync(self.place.folder)
