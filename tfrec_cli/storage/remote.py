"""Object stores through fsspec: bulk listings, large reads, and many small reads in flight."""

import contextlib
import errno
import io
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar, cast

from tfrec_cli.extras import require
from tfrec_cli.sample import File
from tfrec_cli.storage.base import Store
from tfrec_cli.threads import map_ahead

T = TypeVar("T")
R = TypeVar("R")

_BACKENDS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
_READ_SIZE = 8 << 20
_UPLOAD_PART_SIZE = 16 << 20  # S3 allows 10,000 parts, so a shard can reach 160 GB
_READS_IN_FLIGHT = 32
_ATTEMPTS = 4


class RemoteStore(Store):
    def __init__(self, scheme: str) -> None:
        module, extra = _BACKENDS.get(scheme, ("fsspec", "all"))
        require(module, extra, f"{scheme}://")
        import fsspec

        self._prefix = f"{scheme}://"
        with _as_os_error(self._prefix):
            # A cached listing would hide what the other processes of a run have written.
            self._fs = fsspec.filesystem(scheme, use_listings_cache=False)

    def _call(self, action: Callable[..., R], path: str, *arguments: Any, **keywords: Any) -> R:
        """The clients retry only some failures of some calls, and all of ours can be repeated."""
        for attempt in range(_ATTEMPTS):
            try:
                with _as_os_error(path):
                    return action(path, *arguments, **keywords)
            except OSError as error:
                if error.errno != errno.EIO or attempt == _ATTEMPTS - 1:
                    raise
                time.sleep(0.1 * 3**attempt)
        raise AssertionError

    def _info(self, path: str) -> dict[str, Any]:
        try:
            return dict(self._call(self._fs.info, path))
        except FileNotFoundError:
            return {"type": None}

    def _listing(self, folder: str) -> dict[str, dict[str, Any]]:
        try:
            found = self._call(self._fs.ls, folder, detail=True)
        except FileNotFoundError:
            return {}
        start = self._fs._strip_protocol(folder).rstrip("/") + "/"
        inside = (info for info in found if info["name"].startswith(start))
        named = ((info["name"].removeprefix(start).rstrip("/"), info) for info in inside)
        return {name: info for name, info in named if name}  # a folder's marker object has none

    def stat(self, path: str) -> File | None:
        return _file(path, self._info(path))

    def is_dir(self, path: str) -> bool:
        return bool(self._info(path)["type"] == "directory")

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        listing = self._listing(folder)
        folders = {name for name, info in listing.items() if info["type"] == "directory"}
        return sorted(folders), sorted(listing.keys() - folders)

    def walk(self, root: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
        start = self._fs._strip_protocol(root).rstrip("/") + "/"
        folders: dict[tuple[str, ...], list[str]] = {(): []}
        for key in self._call(self._fs.find, root):  # a request per 1,000 keys, at any depth
            *parts, name = key.removeprefix(start).split("/")
            if name and key.startswith(start):
                folders.setdefault(tuple(parts), []).append(name)
        for folder, files in sorted(folders.items()):
            if not any(skip("/".join(folder[: depth + 1])) for depth in range(len(folder))):
                yield "/".join(folder), sorted(files)

    def glob(self, pattern: str) -> list[str]:
        found = self._call(self._fs.glob, pattern)
        return sorted(self._prefix + key.removeprefix(self._prefix) for key in found)

    def read(self, path: str, most: int = -1) -> bytes:
        return self.read_range(path, 0, most) if most >= 0 else self._call(self._fs.cat_file, path)

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        return cast(bytes, self._call(self._fs.cat_file, path, start=start, end=stop))

    def open(self, path: str) -> BinaryIO:
        size = self._call(self._fs.size, path)
        return io.BufferedReader(_RangeReader(self, path, size), _READ_SIZE)

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        # Spooling first lets a failed upload be repeated, and never commits half an object.
        import tempfile

        with tempfile.NamedTemporaryFile() as spool:
            yield cast(BinaryIO, spool)
            spool.flush()
            self._call(
                lambda url: self._fs.put_file(spool.name, url, chunksize=_UPLOAD_PART_SIZE), path
            )

    def write(self, path: str, data: bytes) -> None:
        self._call(self._fs.pipe_file, path, data)

    def concatenate(self, parts: Sequence[tuple[str, int]], tail: bytes) -> str:
        first = parts[0][0]
        if len(parts) == 1 and not tail:
            return first
        with self.create(first + ".joined") as joined:
            for path, _ in parts:
                with self.open(path) as part:
                    shutil.copyfileobj(part, joined, _READ_SIZE)
            joined.write(tail)
        return first + ".joined"

    def move(self, source: str, target: str) -> None:
        # There is no rename. The copy is made inside the store and appears whole or not at all.
        self._call(self._fs.cp_file, source, target)
        self.remove(source)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call(self._fs.rm_file, path)

    def remove_tree(self, folder: str) -> None:
        keys = self._call(self._fs.find, folder)
        deque(self.overlap(self.remove, (self._prefix + key for key in keys)), maxlen=0)

    def sync(self, folder: str) -> None:
        """An object is durable as soon as its upload is acknowledged."""

    def lock(self, folder: str) -> contextlib.AbstractContextManager[None]:
        """An object store has no lock that ends with its owner."""
        return contextlib.nullcontext()

    def bulk_stat(self) -> Callable[[str], File | None]:
        listings: dict[str, dict[str, tuple[int, int | str]]] = {}

        def stat(path: str) -> File | None:
            folder, _, name = path.rpartition("/")
            if folder not in listings:
                files = (_file(name, info) for name, info in self._listing(folder).items())
                listings[folder] = {f.path: (f.size, f.version) for f in files if f}
            found = listings[folder].get(name)
            return File(path, *found) if found else None

        return stat

    def overlap(self, fetch: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map_ahead(fetch, items, _READS_IN_FLIGHT)


class _RangeReader(io.RawIOBase):
    """An object as a seekable file. Each read is one request, and is retried as a whole."""

    def __init__(self, store: RemoteStore, path: str, size: int) -> None:
        self._store, self._path, self._size, self._position = store, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        if stop <= self._position:
            return 0
        data = self._store.read_range(self._path, self._position, stop)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _file(path: str, info: dict[str, Any]) -> File | None:
    if info["type"] != "file":
        return None
    tags = (info.get(key) for key in ("ETag", "generation", "etag", "mtime"))
    return File(path, int(info["size"] or 0), str(next(filter(None, tags), "")))


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    """Each client has its own exception classes, and few of them name the object."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, "No such object", path) from error
    except PermissionError as error:
        raise PermissionError(errno.EACCES, f"Access denied ({error})", path) from error
    except Exception as error:
        raise OSError(errno.EIO, str(error) or type(error).__name__, path) from error
