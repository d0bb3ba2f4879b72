"""The journal that swaps a staged dataset in.

It is written when all files are staged and removed when all are in place. Each step that it
describes can be repeated, so whoever finds one finishes the swap.
"""

import hashlib
import json
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.typed import as_typed
from tfrec_cli.dataset.manifest import Manifest, check_names, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.pipeline.staging import Staging


class Move(NamedTuple):
    """A file's name in the staging folder, and the name that it gets in OUT."""

    staged: str
    name: str


class Rename(NamedTuple):
    """A file in OUT that stays in the new dataset. Its two names may be the same."""

    old: str
    new: str


class Journal(NamedTuple):
    """The files that a commit removes and moves in."""

    fingerprint: str  # of the job
    manifest_digest: str
    old: list[str]
    moves: list[Move]  # the manifest is the last
    renames: Sequence[Rename] = ()  # a journal of release 1.0 has none

    @classmethod
    def find(cls, place: Place) -> "Journal | None":
        if not storage.is_file(place.journal):
            return None
        try:
            journal = as_typed(tuple(cls(**json.loads(storage.read(place.journal)))), cls)
            check_names([*journal.names, *(move.staged for move in journal.moves)])
        except (ValueError, TypeError, AttributeError) as error:
            raise TfrecError(
                f"{place.journal}: the journal is damaged; remove it and pass --overwrite"
            ) from error
        return journal

    @property
    def names(self) -> list[str]:
        """The files of both datasets."""
        return [*self.old, *(move.name for move in self.moves), *chain(*self.renames)]

    def write(self, place: Place) -> None:
        store, draft = storage.store_for(place.folder), storage.join(place.staging, "journal")
        store.write(draft, json.dumps(self._asdict()).encode())
        store.sync(place.staging)
        store.move(draft, place.journal)
        store.sync(place.folder)

    def waiting(self, place: Place) -> list[Move]:
        """The moves that are still to be made."""
        staged = set(Staging(place.staging).names())
        return [move for move in self.moves if move.staged in staged]

    def leaves(self, place: Place, name: str, data: bytes) -> bool:
        """Whether a file that holds `data` holds it after a replay too."""
        waiting = {move.name: move.staged for move in self.waiting(place)}
        if name in waiting:
            return storage.read(storage.join(place.staging, waiting[name])) == data
        return not waiting or name not in self.old or name in (move.name for move in self.moves)

    def replay(self, place: Place) -> None:
        """Remove all that is old, rename what stays, then move in what is still staged."""
        store, waiting = storage.store_for(place.folder), self.waiting(place)
        if not waiting:
            return
        arrived = {move.name for move in set(self.moves).difference(waiting)}
        store.remove(place.manifest)
        store.remove_all(
            map(place.path, sorted(set(self.names).difference(arrived, *self.renames)))
        )

        def rename(pair: Rename) -> None:
            if pair.old != pair.new and storage.is_file(place.path(pair.old)):
                store.move(place.path(pair.old), place.path(pair.new))

        list(store.overlap(rename, self.renames))
        if any("/" in pair.new for pair in self.renames):
            store.sync(place.path("index"))

        def move_in(move: Move) -> None:
            store.move(storage.join(place.staging, move.staged), place.path(move.name))

        for group in (waiting[:-1], waiting[-1:]):
            list(store.overlap(move_in, group))
            store.sync(place.folder)

    def result(self, place: Place) -> Manifest | None:
        """The new manifest, unless somebody has removed a part of the new dataset."""
        stat = storage.store_for(place.folder).bulk_stat()
        if not stat(place.manifest) or digest(storage.read(place.manifest)) != self.manifest_digest:
            return None
        manifest = read_manifest(place.manifest)
        assert manifest
        sizes = {name: file.size for name in manifest.files if (file := stat(place.path(name)))}
        shards_fit = all(sizes.get(shard.name) == shard.bytes for shard in manifest.shards)
        return manifest if shards_fit and sizes.keys() == set(manifest.files) else None


def digest(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()
