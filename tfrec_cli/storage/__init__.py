"""Files on a local disk or in an object store, behind one interface. Paths are plain strings."""

import functools
import os
import posixpath
import re

from tfrec_cli.core.sample import Blob
from tfrec_cli.storage.base import Identity, Store
from tfrec_cli.storage.local import LocalStore

_LOCAL = LocalStore()
_URL = re.compile(r"([a-z][a-z0-9]+)://")


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def store_for(path: str) -> Store:
    return _remote_store(path.partition("://")[0]) if is_url(path) else _LOCAL


@functools.cache
def _remote_store(scheme: str) -> Store:
    from tfrec_cli.storage.remote import RemoteStore

    return RemoteStore(scheme)


os.register_at_fork(after_in_child=_remote_store.cache_clear)  # a client's thread is not inherited


def normal(path: str) -> str:
    """Resolve `.` and `..` and drop a closing slash, leaving a URL's scheme alone."""
    if is_url(path):
        scheme, _, rest = path.partition("://")
        return f"{scheme}://{posixpath.normpath(rest)}"
    return posixpath.normpath(path)


def absolute(path: str) -> str:
    """A path that means the same to a worker with another current directory."""
    return normal(path) if is_url(path) else posixpath.abspath(path)


def join(folder: str, *names: str) -> str:
    return normal(posixpath.join(folder, *names))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def folder_name_of(path: str) -> str:
    """The name of the folder that holds a file. That of /dev/stdin says nothing about it."""
    folder = absolute(parent(path))
    return "" if folder == "/dev" else name_of(folder)


def stem_of(path: str) -> str:
    return posixpath.splitext(name_of(path))[0]


def suffix_of(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def read(path: str, most: int = -1) -> bytes:
    return store_for(path).read(path, most)


def read_blob(blob: Blob) -> bytes:
    if not blob.size:  # a named pipe would never end
        return b""
    if blob.offset is None:
        return read(blob.path)
    return store_for(blob.path).read_range(blob.path, blob.offset, blob.offset + blob.size)


def is_dir(path: str) -> bool:
    return store_for(path).is_dir(path)


def is_file(path: str) -> bool:
    return store_for(path).stat(path) is not None


def identities(path: str) -> list[Identity]:
    return store_for(path).identities(path)
