"""The local file system, with the syncs and the lock that make a commit safe."""

import contextlib
import os
import stat
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, Literal

from tfrec_cli.core.sample import Blob
from tfrec_cli.storage import openfiles
from tfrec_cli.storage.base import Identity, Store, walk_through_links
from tfrec_cli.storage.locks import locked, where_supported

_COPY_CHUNK = 1 << 20
_LONGEST_LINK_CHAIN = 40
_IN_USE = (5, 32)  # Windows gives the first for the target of a rename, and for a read-only file
_PAUSES = (0, 0.05, 0.2, 0.75, 2)  # seconds before each further attempt


class LocalStore(Store):
    """Files on this machine."""

    def stat(self, path: str) -> Blob | None:
        try:
            found = os.stat(path)
        except PermissionError:
            raise
        except (OSError, ValueError):  # a table's cell can be too long for a name, or hold a NUL
            return None
        return None if stat.S_ISDIR(found.st_mode) else Blob(path, found.st_size, found.st_mtime_ns)

    def times_of(self, path: str) -> tuple[float, ...]:
        found = os.stat(path)
        return found.st_mtime_ns, found.st_ctime_ns  # a program can set back only the first

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        folders: list[str] = []
        files: list[str] = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as scan:
            for entry in scan:
                # `is_dir` raises for a link that leads to itself.
                is_dir = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_dir else files).append(entry.name)
        return sorted(folders), sorted(files)

    def walk(self, root: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
        return walk_through_links(
            lambda relative: os.path.realpath(os.path.join(root, relative)), self.entries, skip
        )

    def glob(self, pattern: str) -> list[str]:
        import glob

        return sorted(path.replace(os.sep, "/") for path in glob.glob(pattern, recursive=True))

    def read(self, path: str, most: int = -1) -> bytes:
        # Without a buffer, one read may return less than it could, unless it is for everything.
        with open(path, "rb", buffering=0 if most < 0 else -1) as file:
            return file.read(most)

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def open(self, path: str, stop: int | None = None) -> BinaryIO:
        return open(path, "rb", buffering=0)

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with _written(path, "wb") as file:
            yield file

    @contextlib.contextmanager
    def create_scratch(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with _written(path, "wb", syncs=False) as file:
            yield file

    def write(self, path: str, data: bytes) -> None:
        with self.create(path + "~") as file:
            file.write(data)
        when_closed(os.replace, path + "~", path)

    def concatenate(self, parts: Sequence[tuple[str, int]], tail: bytes) -> str:
        # Appending to the first part saves copying it. Cutting it back undoes an earlier try.
        (first, size), *others = parts
        if os.path.getsize(first) > size:
            os.truncate(first, size)
        with _written(first, "ab") as joined:
            for path, _ in others:
                with self.open(path) as part:
                    while chunk := part.read(_COPY_CHUNK):
                        joined.write(chunk)
            joined.write(tail)
        return first

    def move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
        when_closed(os.replace, source, target)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            when_closed(os.remove, path)

    def remove_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(folder)

    def sync(self, folder: str) -> None:
        if sys.platform == "win32":  # it has no such call, and NTFS logs these changes in order
            return
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with where_supported():
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def lock(self, path: str, *, create: bool) -> contextlib.AbstractContextManager[None]:
        if create:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        return locked(path, create=create)

    def identities(self, path: str) -> list[Identity]:
        found: list[Identity] = []
        with contextlib.suppress(OSError):  # the chain ends at what is absent, or is no link
            while len(found) < _LONGEST_LINK_CHAIN:
                folder, file = os.stat(os.path.dirname(path) or "."), os.lstat(path)
                name = unicodedata.normalize("NFC", os.path.basename(path)).casefold()
                entry = folder.st_dev, folder.st_ino, name
                found.append(Identity(entry, (file.st_dev, file.st_ino)))
                path = os.path.join(os.path.dirname(path), os.readlink(path))
        return found


def when_closed(change: Callable[..., None], *paths: str) -> None:
    """Windows moves and removes no file that is open, as a new one often is in a virus scanner."""
    pauses = iter(_PAUSES)
    while True:
        try:
            return change(*paths)
        except PermissionError as error:
            if (code := getattr(error, "winerror", None)) not in _IN_USE:
                raise
            if (pause := next(pauses, None)) is None:
                cause = "it is open in a program, or read-only; free it and run the command again"
                path = paths[-1] if code == _IN_USE[0] else paths[0]
                raise PermissionError(error.errno, cause, path) from error
            openfiles.close_all()
            time.sleep(pause)


@contextlib.contextmanager
def _written(path: str, mode: Literal["wb", "ab"], *, syncs: bool = True) -> Iterator[BinaryIO]:
    try:
        with open(path, mode) as file:
            yield file
            file.flush()
            if syncs:
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or path  # a full disk names no file
        raise
