"""The folder in OUT where a job's files wait for the commit.

Files are removed one by one, and only under the names that tfrec gives them. The folder may be
somebody's own, or hold something of theirs.
"""

import contextlib
import os
import re
from collections.abc import Container
from contextlib import AbstractContextManager

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import some_of

_LOCK, _SCRATCH = "lock", "scratch"
_DISTINCTIVE = re.compile(
    r"([0-9a-f]{20}\.part(\.joined)?(\.index|\.receipt)?"
    r"|scratch/(salvaged-\d+|copy-[0-9a-f]{20}|[0-9a-f]{20}-\d+(-\d+|\.json)))~?"
)
_ORDINARY = re.compile(r"(\d+\.file|journal)~?")  # a person could choose these names too


class Staging:
    """One staging folder: its lock, and the files in it that are tfrec's."""

    def __init__(self, folder: str) -> None:
        self.folder, self._store = folder, storage.store_for(folder)
        self.scratch = self.path(_SCRATCH)  # for records that are sorted, salvaged or unpacked

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def names(self) -> list[str]:
        return self._store.entries(self.folder)[1]

    def lock(self) -> AbstractContextManager[None]:
        return self._store.lock(self.path(_LOCK), create=True)

    def ignores_case(self) -> bool:
        """It can be told while the lock is held."""
        return storage.is_file(self.path(_LOCK.upper()))

    def confirm_lock(self) -> None:
        self._store.confirm_lock(self.path(_LOCK))

    def refuse_if_foreign(self, *, has_journal: bool) -> None:
        """Stop unless everything in the folder is from a run of tfrec."""
        if storage.is_file(self.folder):
            raise TfrecError(f"{self.folder} is a file, and tfrec needs that name; move it away")
        entries = self._entries()
        ours = set(filter(_DISTINCTIVE.fullmatch, entries))
        if (lock := self._store.stat(self.path(_LOCK))) and not lock.size:
            ours.add(_LOCK)
        if ours or has_journal:
            ours.update(filter(_ORDINARY.fullmatch, entries))
        if foreign := [name for name in entries if name not in ours]:
            raise TfrecError(
                f"{self.folder} holds {some_of(foreign, 3)}, which tfrec did not write, and tfrec "
                "needs that folder for unfinished work; move it away, or choose another OUT"
            )

    def own_files(self) -> list[str]:
        """The paths of tfrec's files. Those that prove the others to be tfrec's come last."""
        entries = self._entries()
        names = [*filter(_ORDINARY.fullmatch, entries), *filter(_DISTINCTIVE.fullmatch, entries)]
        return list(map(self.path, names))

    def remove_stale(self, kept: Container[str]) -> None:
        """Remove what an earlier run has staged, except the named files and the scratch files."""
        self.confirm_lock()
        self._store.remove_all(
            path
            for path in self.own_files()
            if storage.name_of(path) not in kept and storage.parent(path) != self.scratch
        )

    def remove(self) -> None:
        # A job that is done has not failed if some of this stays.
        with contextlib.suppress(OSError):
            self.confirm_lock()
            self._store.remove_all(self.own_files())
            self._store.remove_if_empty(self.scratch)
            self._store.remove(self.path(_LOCK))
            self._store.remove_if_empty(self.folder)

    def remove_folder(self) -> None:
        """For when the lock is closed. Until then, NFS and Windows may keep it in the folder."""
        if os.path.isdir(self.folder):
            self._store.remove_if_empty(self.folder)

    def _entries(self) -> list[str]:
        """The names of all files and folders, without hidden ones such as .DS_Store."""
        folders, files = self._store.entries(self.folder)
        if _SCRATCH in folders:
            folders.remove(_SCRATCH)
            inner_folders, inner_files = self._store.entries(self.scratch)
            folders += (f"{_SCRATCH}/{name}" for name in inner_folders)
            files += (f"{_SCRATCH}/{name}" for name in inner_files)
        visible = [name for name in files if not storage.name_of(name).startswith(".")]
        return [f"{name}/" for name in folders] + visible
