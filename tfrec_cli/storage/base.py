"""What tfrec needs from a place that holds files."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple, TypeVar

from tfrec_cli.core.sample import Blob

T = TypeVar("T")
R = TypeVar("R")

LEASE = ".lease"  # the file that holds a folder's lock in an object store


class MissingBucket(FileNotFoundError):
    """Not one object is missing, but all."""


class Identity(NamedTuple):
    """One entry of a folder. Hard links share `file`, and removing one leaves the others."""

    place: object
    file: object


class ReadableStore(ABC):
    """Folders and files that can be read: a `Store`, or the inside of an archive."""

    @abstractmethod
    def stat(self, path: str) -> Blob | None:
        """The file's size and version, or None if there is no such file."""

    @abstractmethod
    def is_dir(self, path: str) -> bool: ...

    @abstractmethod
    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The sorted names of the folders and of the files in a folder, if it exists."""

    @abstractmethod
    def walk(self, root: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
        """Each folder under `root` (relative to it) with its file names, in sorted order.

        `skip` is asked about the relative path of every folder.
        """

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def read(self, path: str, most: int = -1) -> bytes: ...

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open for large sequential reads."""

    def bulk_stat(self) -> Callable[[str], Blob | None]:
        """A `stat` for very many calls, which may answer from listings that it has made."""
        return self.stat

    def overlap(self, fetch: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map a function that waits for this store over items, in order."""
        return map(fetch, items)


def walk_through_links(
    real_folder: Callable[[str], T],
    entries: Callable[[T], tuple[list[str], list[str]]],
    skip: Callable[[str], bool],
) -> Iterator[tuple[str, list[str]]]:
    """`walk` for a store with links. `real_folder` says where a relative path leads."""
    pending: list[tuple[str, tuple[T, ...]]] = [("", ())]
    while pending:
        relative, ancestors = pending.pop()
        if (real := real_folder(relative)) in ancestors:  # a link back up would never end
            continue
        folders, files = entries(real)
        yield relative, files
        children = (posixpath.join(relative, name) for name in reversed(folders))
        pending.extend((child, (*ancestors, real)) for child in children if not skip(child))


class Store(ReadableStore):
    """A file system or an object store."""

    read_size = 0  # how much is worth asking for at once, if a request is slow
    smallest_part = 0  # a smaller one is costly to `concatenate`

    @abstractmethod
    def open(self, path: str, stop: int | None = None) -> BinaryIO:
        """`stop` is an offset past which reading ahead would be in vain."""

    @abstractmethod
    def times_of(self, path: str) -> tuple[float, ...]:
        """When a file was last changed, by each clock that the store keeps."""

    @abstractmethod
    def read_range(self, path: str, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Write a file, which is on stable storage once the block ends."""

    def create_scratch(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Write a file that each run makes anew, and so need not survive a power cut."""
        return self.create(path)

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Write a small file that is either whole or absent."""

    @abstractmethod
    def concatenate(self, parts: Sequence[tuple[str, int]], tail: bytes) -> str:
        """Join parts (path, size) and a tail into one file. Safe to repeat after a crash."""

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file if it exists."""

    @abstractmethod
    def remove_if_empty(self, folder: str) -> None: ...

    @abstractmethod
    def sync(self, folder: str) -> None:
        """Make the moves and removals in a folder survive a power cut."""

    @abstractmethod
    def lock(self, path: str, *, create: bool) -> AbstractContextManager[None]:
        """Hold a file's lock, or raise BlockingIOError if another process holds it."""

    def real_path(self, path: str) -> str:
        """The key of a file that has been listed, which may have `//` where the path has `/`."""
        return path

    def sampling(self) -> AbstractContextManager[None]:
        """A block that reads the beginnings of a few files, which will soon be read again."""
        return nullcontext()

    def confirm_lock(self, path: str) -> None:
        """Raise if a lock that this process took has gone to another."""

    @abstractmethod
    def identities(self, path: str) -> list[Identity]:
        """The entry that a path names, then each one that its links lead to, however spelled."""

    def remove_all(self, paths: Iterable[str]) -> None:
        for _ in self.overlap(self.remove, paths):
            pass
