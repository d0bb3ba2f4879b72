"""OUT: who may write there, what may be replaced, and the commit of a staged dataset."""

import contextlib
from collections.abc import Collection, Iterator

from tfrec_cli import storage
from tfrec_cli.dataset import names
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.errors import TfrecError
from tfrec_cli.pipeline.journal import Journal, Move, digest
from tfrec_cli.text import some_of


class Destination:
    def __init__(self, place: Place, *, overwrite: bool) -> None:
        self.place, self._overwrite = place, overwrite
        self._store = storage.store_for(place.folder)
        self._interrupted: Journal | None = None  # an earlier run's commit

    def refuse_if_finished(self) -> None:
        place = self.place
        if storage.is_file(place.folder):
            raise TfrecError(f"{place.folder} is a file; OUT is a folder, or ends in .tfrecord")
        if self._overwrite or storage.is_file(place.journal):
            return
        if place.file and storage.is_file(str(place)):
            raise TfrecError(f"{place} exists; --overwrite replaces it")
        try:
            old = read_manifest(place.manifest)
        except TfrecError as error:
            raise TfrecError(f"{error}; --overwrite replaces it") from error
        stat = self._store.bulk_stat()
        if old and (held := [shard.name for shard in old.shards if stat(place.path(shard.name))]):
            raise TfrecError(
                f"{place.manifest} describes a finished dataset ({some_of(held, 2)}); "
                "--overwrite removes that dataset and puts the new one in its place"
            )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the lock. If the block fails with nothing worth resuming, leave nothing behind."""
        existed = storage.is_dir(self.place.folder)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._store.lock(self.place.staging))
            except BlockingIOError as error:
                raise TfrecError(
                    f"{self.place}: another run is writing here; wait for it to end"
                ) from error
            try:
                self.refuse_if_finished()
                self._interrupted = Journal.find(self.place)
                if self._interrupted:
                    self._interrupted.replay(self.place)
                yield
            except TfrecError:
                if not self._is_worth_resuming():
                    self._store.remove_tree(self.place.staging)
                    if not existed:
                        self._store.remove_if_empty(self.place.folder)
                raise

    def already_holds(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the run whose commit was just finished had this very job."""
        journal = self._interrupted
        if journal is None:
            return None
        if journal.fingerprint == fingerprint and (manifest := journal.result(self.place)):
            self._clean_up()
            return manifest
        # OUT stays unfinished until one of the jobs ends. The staged names are about to be reused.
        journal._replace(old=journal.names, moves=[]).write(self.place)
        return None

    def check_room(self, shards: Collection[str], sidecars: Collection[str]) -> list[str]:
        """Refuse to destroy, or to mix with, files that no manifest of ours accounts for.

        Return the other shards that will stay beside the new ones.
        """
        folders, files = self._store.entries(self.place.folder)
        if any(name.startswith("index/") for name in sidecars):
            files += (f"index/{name}" for name in self._store.entries(self.place.path("index"))[1])
        foreign = set(files) - self._old_files()
        namesakes = foreign.intersection(shards)
        others = sorted(filter(names.is_named_like_shard, foreign - namesakes))

        in_the_way = set(folders).intersection([*shards, *sidecars])
        new_sets = {parts.prefix for parts in map(names.numbered, shards) if parts}
        for name in others:
            if (parts := names.numbered(name)) and parts.prefix in new_sets:
                in_the_way.add(name)
        advice = ", or pass --overwrite" if namesakes and not in_the_way else ""
        # Shards with the very same names are a dataset that has lost its manifest.
        if not (namesakes and self._overwrite):
            in_the_way |= namesakes | foreign.intersection(sidecars)
        if in_the_way:
            raise TfrecError(
                f"{self.place.folder} holds {some_of(sorted(in_the_way), 3)}, "
                f"which no manifest lists; move that away, or choose another OUT{advice}"
            )
        return others

    def replaced_files(self) -> list[str]:
        paths = [self.place.path(name) for name in self._old_files()]
        return [*paths, str(self.place)] if self.place.file else paths

    def commit(self, moves: list[Move], manifest: bytes, fingerprint: str) -> None:
        """Move staged files to their names. The manifest is the last of them."""
        staged = set(self._store.entries(self.place.staging)[1])
        if lost := [move.name for move in moves if move.staged not in staged]:
            raise TfrecError(
                f"{self.place.staging}: what was staged for {some_of(lost, 2)} is gone; "
                "let only one run write here, and run the command again"
            )
        journal = Journal(fingerprint, digest(manifest), sorted(self._old_files()), moves)
        journal.write(self.place)
        journal.replay(self.place)
        self._clean_up()

    def _old_files(self) -> set[str]:
        """What an earlier run has put here, by its manifest or its journal."""
        files = set(self._interrupted.names if self._interrupted else ())
        with contextlib.suppress(TfrecError):  # a damaged manifest vouches for nothing
            if old := read_manifest(self.place.manifest):
                files.update(old.files, [storage.name_of(self.place.manifest)])
        return files

    def _is_worth_resuming(self) -> bool:
        staged = self._store.entries(self.place.staging)[1]
        has_receipts = any(name.endswith(".receipt") for name in staged)
        return has_receipts or storage.is_file(self.place.journal)

    def _clean_up(self) -> None:
        self._store.remove_tree(self.place.staging)
        if not self.place.file:
            self._store.remove_if_empty(self.place.path("index"))
        self._store.remove(self.place.journal)
        self._store.sync(self.place.folder)
