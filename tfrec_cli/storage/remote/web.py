"""Files on a web server, which may state no size, and may send all when a range is asked for."""

import os
import shutil
import tempfile
import threading
from typing import IO, Any

from tfrec_cli.storage.remote.store import READ_SIZE, Info, RemoteStore

_MOST_COPIES = 4


class WebStore(RemoteStore):
    """http:// and https://. A file that cannot be read in ranges is read from a temporary copy."""

    def __init__(self, scheme: str) -> None:
        super().__init__(scheme)
        self._has_ranges: dict[str, bool] = {}
        self._sizes: dict[str, int] = {}  # where the server states none
        self._copies: dict[str, IO[bytes]] = {}
        self._turn = threading.Lock()

    def _info(self, path: str) -> Info:
        info = super()._info(path)
        if info["type"] == "file" and info.get("size") is None:
            with self._turn:
                if path not in self._sizes:
                    self._sizes[path] = self._copy_of(path).seek(0, os.SEEK_END)
            info["size"], self._has_ranges[path] = self._sizes[path], False
        return info

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        if path not in self._has_ranges:
            self._has_ranges[path] = self._call(self._sends_one_byte, path)
        if self._has_ranges[path]:
            return super().read_range(path, start, stop)
        with self._turn:
            (copy := self._copy_of(path)).seek(start)
            return copy.read(max(stop - start, 0))

    def _sends_one_byte(self, path: str) -> bool:
        headers = self._fs.kwargs.get("headers", {}) | {"Range": "bytes=0-0"}
        with self._stream(path, headers=headers) as answer:
            return len(answer.read(1) + answer.read(1)) == 1

    def _copy_of(self, path: str) -> IO[bytes]:
        if path not in self._copies:
            if len(self._copies) == _MOST_COPIES:
                self._copies.pop(next(iter(self._copies))).close()
            self._copies[path] = self._call(self._download, path)
        return self._copies[path]

    def _download(self, path: str) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with self._stream(path) as answer:
            shutil.copyfileobj(answer, copy, READ_SIZE)
        return copy

    def _stream(self, path: str, **settings: Any) -> Any:
        return self._fs.open(path, block_size=0, **settings)
