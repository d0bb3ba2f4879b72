"""The staging folder, and the journal that swaps a staged dataset in.

A journal is written when all files are staged and removed when all are in place. Each step that it
describes can be repeated, so whoever finds one finishes the swap.
"""

import contextlib
import json
import os
from collections.abc import Collection, Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.dataset import names
from tfrec_cli.dataset.manifest import Manifest, check_names, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.errors import TfrecError
from tfrec_cli.listener import Listener
from tfrec_cli.text import some_of


class Destination:
    def __init__(self, place: Place, *, overwrite: bool) -> None:
        self.place, self._overwrite = place, overwrite
        self._store = storage.store_for(place.folder)
        self._recovered: str | None = None  # the fingerprint of a job that a journal has finished

    def refuse_if_finished(self) -> None:
        if storage.is_file(self.place.folder):
            raise TfrecError(
                f"{self.place.folder} is a file; OUT is a folder, or ends in .tfrecord"
            )
        if self._overwrite or storage.is_file(self.place.journal):
            return
        if self.place.file and storage.is_file(str(self.place)):
            raise TfrecError(f"{self.place} exists; --overwrite replaces it")
        if old := read_manifest(self.place.manifest):
            held = some_of((shard.name for shard in old.shards), 2)
            raise TfrecError(
                f"{self.place.manifest} describes a finished dataset ({held}); "
                "--overwrite replaces it"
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
                if storage.is_file(self.place.journal):
                    self._recovered = self._replay()
                yield
            except TfrecError:
                staged = self._store.entries(self.place.staging)[1]
                if not any(n.endswith(".receipt") for n in staged) and not storage.is_file(
                    self.place.journal
                ):
                    self._store.remove_tree(self.place.staging)
                    if not existed:
                        with contextlib.suppress(OSError):
                            os.rmdir(self.place.folder)
                raise

    def already_holds(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the run whose commit was just finished had this very job."""
        if self._recovered is None:
            return None
        manifest = self._old_manifest()
        whole = manifest and all(storage.is_file(self.place.path(name)) for name in manifest.files)
        if self._recovered != fingerprint or not whole:
            self._overwrite = True  # its owner never saw that dataset finished, and wants this one
            self._store.remove(self.place.journal)
            return None
        self._clean_up()
        return manifest

    def check_room(
        self, shards: Sequence[str], sidecars: Collection[str], listener: Listener
    ) -> None:
        """Refuse to destroy, or to stand beside, files that no manifest of ours accounts for."""
        old = self._old_manifest()
        ours = {*old.files, storage.name_of(self.place.manifest)} if old else set()
        foreign = set(self._store.entries(self.place.folder)[1]) - ours
        replaced = foreign.intersection(shards)
        in_the_way = (
            set() if replaced and self._overwrite else replaced | foreign.intersection(sidecars)
        )
        sets = {parts.prefix for parts in map(names.numbered, shards) if parts}
        others = sorted(filter(names.is_named_like_shard, foreign - replaced))
        in_the_way.update(
            n for n in others if (parts := names.numbered(n)) and parts.prefix in sets
        )
        if in_the_way:
            advice = ", or pass --overwrite" if replaced and not self._overwrite else ""
            raise TfrecError(
                f"{self.place.folder} holds {some_of(sorted(in_the_way), 3)}, "
                "which no manifest lists; "
                f"move that away, or choose another OUT{advice}"
            )
        if others and not self.place.file:
            listener.note(f"{self.place.folder} also holds {some_of(others, 3)}, which stays")

    def replaced_files(self) -> list[str]:
        old = self._old_manifest()
        return [
            self.place.path(name)
            for name in (*(old.files if old else ()), *filter(None, [self.place.file]))
        ]

    def commit(self, moves: list[tuple[str, str]], fingerprint: str) -> None:
        """Move staged files to their names. The manifest is the last of them."""
        old = self._old_manifest()
        self._store.sync(self.place.staging)
        journal = {"fingerprint": fingerprint, "old": old.files if old else [], "moves": moves}
        draft = storage.join(self.place.staging, "journal")
        self._store.write(draft, json.dumps(journal).encode())
        self._store.move(draft, self.place.journal)
        self._store.sync(self.place.folder)
        self._replay()
        self._clean_up()

    def _old_manifest(self) -> Manifest | None:
        try:
            return read_manifest(self.place.manifest)
        except TfrecError:
            return None

    def _replay(self) -> str:
        place, store = self.place, self._store
        try:
            journal = json.loads(storage.read(place.journal))
            moves = [(staged, name) for staged, name in journal["moves"]]
            check_names([*journal["old"], *(name for move in moves for name in move)])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise TfrecError(
                f"{place.journal}: the journal is damaged; remove it and pass --overwrite"
            ) from error
        staged_names = set(store.entries(place.staging)[1])
        waiting = [(storage.join(place.staging, s), name) for s, name in moves if s in staged_names]
        if waiting:
            arrived = {name for staged, name in moves if staged not in staged_names}
            store.remove(place.manifest)
            stale = sorted({*journal["old"], *(name for _, name in waiting)} - arrived)
            list(store.overlap(store.remove, map(place.path, stale)))
            for group in (waiting[:-1], waiting[-1:]):
                list(store.overlap(lambda move: store.move(move[0], place.path(move[1])), group))
                store.sync(place.folder)
        return str(journal["fingerprint"])

    def _clean_up(self) -> None:
        self._store.remove_tree(self.place.staging)
        with contextlib.suppress(OSError):
            os.rmdir(self.place.path("index"))  # only if a dataset without indexes has emptied it
        self._store.remove(self.place.journal)
        self._store.sync(self.place.folder)
