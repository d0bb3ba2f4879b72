"""Object stores through fsspec: bulk listings, large reads, and many small reads in flight."""

import contextlib
import errno
import io
import logging
import posixpath
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from tfrec_cli.core.imports import require
from tfrec_cli.core.resources import map_ahead
from tfrec_cli.core.sample import Blob
from tfrec_cli.storage.base import Identity, Store
from tfrec_cli.storage.listings import Listing, Listings
from tfrec_cli.storage.local import LocalStore
from tfrec_cli.storage.members import RangeReader

T = TypeVar("T")
R = TypeVar("R")
Info = dict[str, Any]

_BACKENDS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
_READ_SIZE = 8 << 20
_UPLOAD_PART_SIZE = 16 << 20  # S3 allows 10,000 parts, so a shard can reach 160 GB
_READS_IN_FLIGHT = 32
_PAUSES = (0.1, 0.5, 2, 8)  # seconds before each further attempt


class RemoteStore(Store):
    """One kind of object store, such as S3."""

    read_size = _READ_SIZE

    def __init__(self, scheme: str) -> None:
        module, extra = _BACKENDS.get(scheme, ("fsspec", "all"))
        require(module, extra, f"{scheme}://")
        import fsspec

        # A cached listing would hide what the other processes of a run have written.
        settings: dict[str, Any] = {"use_listings_cache": False}
        if scheme == "s3":
            # Above 1, s3fs asks for an object's size before each read. Its pool has 10 connections.
            own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            pool = {"max_pool_connections": _READS_IN_FLIGHT}
            settings |= {"max_concurrency": 1, "config_kwargs": pool | own}
        # gcsfs logs a traceback for each failure that it raises.
        logging.getLogger("gcsfs").addHandler(logging.NullHandler())
        self._prefix, self._has_answered = f"{scheme}://", False
        with _as_os_error(self._prefix):
            self._fs = fsspec.filesystem(scheme, **settings)

    def _call(self, action: Callable[..., R], path: str, *arguments: Any, **keywords: Any) -> R:
        """The clients retry only some failures of some calls, and all of ours can be repeated."""
        pauses = iter(_PAUSES)
        while True:
            try:
                with _as_os_error(path):
                    result = action(path, *arguments, **keywords)
            except (FileNotFoundError, PermissionError):
                self._has_answered = True
                raise
            except OSError:
                # If nothing has worked yet, the endpoint or the credentials are wrong.
                pause = next(pauses, None) if self._has_answered else None
                if pause is None:
                    raise
                time.sleep(pause)
            else:
                self._has_answered = True
                return result

    def _info(self, path: str) -> Info:
        try:
            return dict(self._call(self._fs.info, path))
        except FileNotFoundError:
            return {"type": None}

    def _inside(self, folder: str, infos: Iterable[Info]) -> Iterator[tuple[str, Info]]:
        """Each entry with its path relative to the folder."""
        start = self._fs._strip_protocol(folder).rstrip("/") + "/"
        for info in infos:
            if info["name"].startswith(start):
                yield info["name"].removeprefix(start), info

    def _list_folder(self, folder: str) -> Listing:
        listing = Listing(set(), {})
        with contextlib.suppress(FileNotFoundError):
            for path, info in self._inside(folder, self._call(self._fs.ls, folder, detail=True)):
                if not (name := path.rstrip("/")):  # the folder's own marker object
                    continue
                if file := _file(name, info):
                    listing.files[name] = file.size, file.version
                else:
                    listing.folders.add(name)
        return listing

    def _sweep(self, folder: str) -> Iterator[Blob]:
        found = self._inside(folder, self._call(self._fs.find, folder, detail=True).values())
        return filter(None, (_file(path, info) for path, info in found))

    def stat(self, path: str) -> Blob | None:
        return _file(path, self._info(path))

    def is_dir(self, path: str) -> bool:
        return bool(self._info(path)["type"] == "directory")

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        listing = self._list_folder(folder)
        return sorted(listing.folders), sorted(listing.files)

    def walk(self, root: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
        listings, pending = Listings(self._list_folder, self._sweep), [""]
        while pending:
            relative = pending.pop()
            folder = posixpath.join(root, relative).rstrip("/")
            listing = listings.of(folder)
            listings.forget(folder)
            yield relative, sorted(listing.files)
            names = sorted(filter(None, listing.folders), reverse=True)
            children = (posixpath.join(relative, name) for name in names)
            pending.extend(child for child in children if not skip(child))

    def glob(self, pattern: str) -> list[str]:
        found = self._call(self._fs.glob, pattern)
        return sorted(self._prefix + key.removeprefix(self._prefix) for key in found)

    def read(self, path: str, most: int = -1) -> bytes:
        if most < 0:
            return cast(bytes, self._call(self._fs.cat_file, path))
        return self.read_range(path, 0, min(most, self._call(self._fs.size, path)))

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        if stop <= start:  # the stores refuse an empty range
            return b""
        return cast(bytes, self._call(self._fs.cat_file, path, start=start, end=stop))

    def open(self, path: str) -> BinaryIO:
        size = self._call(self._fs.size, path)
        return io.BufferedReader(RangeReader(partial(self.read_range, path), size), _READ_SIZE)

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        # Spooling first lets a failed upload be repeated, and never commits half an object.
        import tempfile

        # The file has no name, so that a killed worker leaves nothing on the disk.
        with tempfile.TemporaryFile() as spool:

            def upload(url: str) -> None:
                spool.seek(0)
                self._fs.put_file(f"/dev/fd/{spool.fileno()}", url, chunksize=_UPLOAD_PART_SIZE)

            try:
                yield cast(BinaryIO, spool)
                spool.flush()
            except OSError as error:
                error.filename = error.filename or tempfile.gettempdir()  # a full disk names none
                raise
            self._call(upload, path)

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

    def remove_if_empty(self, folder: str) -> None:
        """A folder is gone with its last object."""

    def sync(self, folder: str) -> None:
        """An object is durable as soon as its upload is acknowledged."""

    def lock(self, path: str, *, create: bool) -> contextlib.AbstractContextManager[None]:
        """An object store has no lock that ends with its owner."""
        return contextlib.nullcontext()

    def identities(self, path: str) -> list[Identity]:
        key = self._fs._strip_protocol(path)
        if getattr(self._fs, "local_file", False):  # file://
            return LocalStore().identities(key)
        return [Identity(None, (type(self._fs), key))]  # gs:// and gcs:// are one store

    def bulk_stat(self) -> Callable[[str], Blob | None]:
        listings = Listings(self._list_folder, self._sweep)

        def stat(path: str) -> Blob | None:
            folder, _, name = path.rpartition("/")
            if folder.endswith("/"):  # the path is a bucket
                return None
            found = listings.of(folder).files.get(name)
            return Blob(path, *found) if found else None

        return stat

    def overlap(self, fetch: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map_ahead(fetch, items, _READS_IN_FLIGHT)


def _file(path: str, info: Info) -> Blob | None:
    if info["type"] != "file":
        return None
    tags = (info.get(key) for key in ("ETag", "generation", "etag", "mtime"))
    return Blob(path, int(info["size"] or 0), str(next(filter(None, tags), "")))


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    """Each client has its own exception classes, and few of them name the object."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, "No such object or bucket", path) from error
    except PermissionError as error:
        raise PermissionError(errno.EACCES, f"Access denied ({error})", path) from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        if cause.startswith("Forbidden") or getattr(error, "code", None) == 401:  # from gcsfs
            raise PermissionError(errno.EACCES, f"Access denied ({cause})", path) from error
        raise OSError(errno.EIO, cause, path) from error
