"""Many small reads from a few files, which stay open between them."""

import functools
import os
import sys
import threading
import weakref

_MOST_OPEN = 48  # in the whole process, however many datasets it has


class _Descriptor:
    """It closes with its last reference, so no thread loses it in the middle of a read."""

    def __init__(self, path: str) -> None:
        self.number = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        self.turn = threading.Lock()
        weakref.finalize(self, os.close, self.number).atexit = False


@functools.lru_cache(_MOST_OPEN)
def _opened(path: str, _reader: object) -> _Descriptor:
    return _Descriptor(path)


def read_at(path: str, reader: object, offset: int, size: int) -> bytes:
    """No position is kept, so threads and forked processes can share a descriptor.

    Each `reader` opens the file anew, as another may still hold one that has been replaced.
    """
    descriptor = _opened(path, reader)
    if sys.platform == "win32":  # it has neither pread nor fork
        with descriptor.turn:
            os.lseek(descriptor.number, offset, os.SEEK_SET)
            return os.read(descriptor.number, size)
    return os.pread(descriptor.number, size, offset)


def close_all() -> None:
    _opened.cache_clear()
