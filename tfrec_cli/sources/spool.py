"""Keeping bulky values, such as outlines, out of memory while the sources are listed."""

import contextlib
import marshal
import struct
import tempfile
from functools import cached_property
from typing import IO, Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.sample import Blob
from tfrec_cli.sources.access import RecordAccess
from tfrec_cli.storage.archives import scratch_file

_PLACE = struct.Struct("<qI")


class TemporaryValues(contextlib.ExitStack):
    """For a reader that has to see all of its annotations before it knows any sample."""

    _size = 0

    def put(self, data: bytes) -> bytes:
        """Return a short ticket for `get`, which may be called once all has been put."""
        self._size += self._file.write(data)
        return _PLACE.pack(self._size - len(data), len(data))

    def get(self, ticket: bytes) -> bytes:
        offset, size = _PLACE.unpack(ticket)
        self._file.seek(offset)
        return self._file.read(size)

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())


class SampleSpool(contextlib.ExitStack):
    """For the values of samples. The workers read them with `unspooled`, once this is closed."""

    def __init__(self, access: RecordAccess) -> None:
        super().__init__()
        self._access, self._size = access, 0

    def put(self, value: Any) -> Blob:
        """The value is of Python's built-in types."""
        data, (path, stream) = marshal.dumps(value, 2), self._file
        stream.write(data)
        self._size += len(data)
        return Blob(path, len(data), hash_of(data), self._size - len(data))

    @cached_property
    def _file(self) -> tuple[str, IO[bytes]]:
        path = scratch_file(self._access.scratch(()), "bulky values")
        return path, self.enter_context(storage.store_for(path).create_scratch(path))


def unspooled(blob: Blob) -> Any:
    data = storage.read_blob(blob)
    if hash_of(data) != blob.version:
        raise SampleError("its copy in the staging folder is damaged", "unreadable")
    return marshal.loads(data)
