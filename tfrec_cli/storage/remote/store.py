"""Object stores through fsspec: bulk listings, large reads, and many small reads in flight."""

import contextlib
import errno
import io
import os
import posixpath
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from tfrec_cli.core.imports import require
from tfrec_cli.core.resources import map_ahead
from tfrec_cli.core.sample import Blob, Member
from tfrec_cli.storage.base import LEASE, Identity, Store
from tfrec_cli.storage.local import LocalStore
from tfrec_cli.storage.members import RangeReader
from tfrec_cli.storage.remote.failures import as_os_error
from tfrec_cli.storage.remote.joining import join_objects
from tfrec_cli.storage.remote.lease import Answer, Lease
from tfrec_cli.storage.remote.listings import Listing, Listings, OddKeys
from tfrec_cli.storage.remote.rangereader import Beginnings, ReadAhead

T = TypeVar("T")
R = TypeVar("R")
Info = dict[str, Any]

READ_SIZE = 8 << 20
READS_IN_FLIGHT = 32
_UPLOAD_PART_SIZE = 16 << 20  # S3 allows 10,000 parts, so a file can reach 160 GB
_PAUSES = (0.1, 0.5, 2, 8)  # seconds before each further attempt


class RemoteStore(Store):
    """One kind of object store. Its subclasses use what only some kinds can do."""

    library, extra = "fsspec", "all"
    read_size = READ_SIZE
    most_joined = 0  # the objects that it can join without sending them

    def __init__(self, scheme: str) -> None:
        require(self.library, self.extra, f"{scheme}://")
        import fsspec

        self._prefix, self._has_answered = f"{scheme}://", False
        self._odd_keys, self._beginnings = OddKeys(), Beginnings(self.read_range)
        self._leases: dict[str, Lease] = {}
        with as_os_error(self._prefix):
            # A cached listing would hide what the other processes of a run have written.
            self._fs = fsspec.filesystem(scheme, use_listings_cache=False, **self._settings())

    def _settings(self) -> dict[str, Any]:
        return {}

    def _write_if(self, path: str, data: bytes, version: int | str | None) -> Answer:
        return Answer.NOT_SUPPORTED

    def _call(self, action: Callable[..., R], path: str, *arguments: Any, **keywords: Any) -> R:
        """The clients retry only some failures of some calls, and all of ours can be repeated."""
        pauses = iter(_PAUSES)
        while True:
            try:
                with as_os_error(path):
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
        if self._odd_keys.has_folder(path):
            return {"type": "directory"}
        try:
            return dict(self._call(self._fs.info, self.real_path(path)))
        except FileNotFoundError:
            return {"type": None}
        except PermissionError:
            # Credentials for `team/*` may not ask about `team`, nor whether a key is absent.
            if (kind := self._type_by_listing(path)) == "file":
                raise
            return {"type": kind}

    def _type_by_listing(self, path: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            if any(self._inside(path, self._call(self._fs.ls, path, detail=True))):
                return "directory"
        with contextlib.suppress(FileNotFoundError, PermissionError):
            folder, _, name = path.rpartition("/")
            return "file" if name in self._list_folder(folder).files else None
        return None

    def _inside(self, folder: str, infos: Iterable[Info]) -> Iterator[tuple[str, Info]]:
        """Each entry with its path relative to the folder."""
        start = self._fs._strip_protocol(folder).rstrip("/") + "/"
        for info in infos:
            name = info["name"] + ("/" if info["type"] == "directory" else "")
            if name.startswith(start):
                yield name.removeprefix(start), info

    def _list_folder(self, folder: str) -> Listing:
        listing, has_odd_keys = Listing(set(), {}), False
        with contextlib.suppress(FileNotFoundError):
            for path, info in self._inside(folder, self._call(self._fs.ls, folder, detail=True)):
                if (name := path.rstrip("/")) in ("", "."):
                    has_odd_keys |= info["type"] == "directory"  # or it is the folder's marker
                elif file := _file(name, info):
                    listing.files[name] = file.size, file.version
                else:
                    listing.folders.add(name)
        if has_odd_keys or self._odd_keys.were_under(folder):
            self._sweep(folder)
        return self._odd_keys.added_to(listing, folder)

    def _sweep(self, folder: str) -> list[Blob]:
        found = self._inside(folder, self._call(self._fs.find, folder, detail=True).values())
        files = filter(None, (_file(path, info) for path, info in found))
        return self._odd_keys.straighten(folder, files)

    def real_path(self, path: str) -> str:
        return self._odd_keys.paths.get(path, path)

    def _blob(self, path: str, size: int, version: int | str) -> Blob:
        real = self.real_path(path)
        return Blob(path, size, version, member=None if real == path else Member(real, 0, size))

    def stat(self, path: str) -> Blob | None:
        file = _file(path, self._info(path))
        return file and self._blob(path, file.size, file.version)

    def times_of(self, path: str) -> tuple[float, ...]:
        return (self._call(self._fs.modified, self.real_path(path)).timestamp(),)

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
        from fsspec.utils import glob_translate

        keys = self._call(self._fs.glob, pattern)
        found = {self._prefix + key.removeprefix(self._prefix) for key in keys}
        root = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
        if root.count("/") > 1:  # odd keys show in a listing, and count by their plain paths
            is_deep = "/" in pattern[len(root) + 1 :]
            (self._sweep if is_deep else self._list_folder)(root)
        odd, matches = self._odd_keys.paths, re.compile(glob_translate(pattern)).match
        return sorted(found.difference(odd.values()).union(filter(matches, odd)))

    def read(self, path: str, most: int = -1) -> bytes:
        if most < 0:
            return cast(bytes, self._call(self._fs.cat_file, self.real_path(path)))
        return self.read_range(path, 0, min(most, self._existing(path).size))

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        if stop <= start:  # the stores refuse an empty range
            return b""
        real = self.real_path(path)
        return cast(bytes, self._call(self._fs.cat_file, real, start=start, end=stop))

    def open(self, path: str, stop: int | None = None) -> BinaryIO:
        file = self._existing(path)
        limit = file.size if stop is None else min(stop, file.size)
        ahead = ReadAhead(partial(self._beginnings.read, file), READ_SIZE, limit)
        return io.BufferedReader(RangeReader(ahead.read, file.size))

    def sampling(self) -> contextlib.AbstractContextManager[None]:
        return self._beginnings.keeping()

    def _existing(self, path: str) -> Blob:
        if not (file := self.stat(path)):
            raise FileNotFoundError(errno.ENOENT, "No such object", path)
        return file

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        # Spooling first lets a failed upload be repeated, and never commits half an object.
        # The file has no name, so that a killed worker leaves nothing on the disk.
        with tempfile.TemporaryFile() as spool:
            try:
                yield cast(BinaryIO, spool)
                spool.flush()
            except OSError as error:
                error.filename = error.filename or tempfile.gettempdir()  # a full disk names none
                raise
            self._call(self._upload, path, spool)

    def _upload(self, path: str, spool: BinaryIO) -> None:
        size = spool.seek(0, os.SEEK_END)
        spool.seek(0)
        if size <= _UPLOAD_PART_SIZE:
            self._fs.pipe_file(path, spool.read())
            return
        upload = self._fs.open(path, "wb", block_size=_UPLOAD_PART_SIZE, autocommit=False)
        try:
            with upload:
                shutil.copyfileobj(spool, upload, _UPLOAD_PART_SIZE)
            upload.commit()
        except Exception:
            with contextlib.suppress(Exception):
                upload.discard()
            raise

    def write(self, path: str, data: bytes) -> None:
        self._call(self._fs.pipe_file, path, data)

    def concatenate(self, parts: Sequence[tuple[str, int]], tail: bytes) -> str:
        def merge(joined: str, paths: list[str]) -> None:
            self._call(self._fs.merge, joined, list(map(self._fs._strip_protocol, paths)))

        return join_objects(self, parts, tail, merge, self.most_joined)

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

    @contextlib.contextmanager
    def lock(self, path: str, *, create: bool) -> Iterator[None]:
        """A new lock is a lease on its folder. A file that exists has no lock of its own."""
        if not create:
            yield
            return
        write_if = partial(self._call, self._write_if)
        with Lease(self, write_if, posixpath.join(posixpath.dirname(path), LEASE)) as lease:
            self._leases[path] = lease
            try:
                yield
            finally:
                del self._leases[path]

    def confirm_lock(self, path: str) -> None:
        if lease := self._leases.get(path):
            lease.confirm()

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
            return self._blob(path, *found) if found else None

        return stat

    def overlap(self, fetch: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map_ahead(fetch, items, READS_IN_FLIGHT)


def _file(path: str, info: Info) -> Blob | None:
    if info["type"] != "file":
        return None
    tags = (info.get(key) for key in ("ETag", "generation", "etag", "mtime", "Last-Modified"))
    return Blob(path, int(info["size"] or 0), str(next(filter(None, tags), "")))
