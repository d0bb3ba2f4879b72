"""Reading an object in order with few requests, and with few bytes that nobody asked for."""

import contextlib
from collections.abc import Callable, Iterator

from tfrec_cli.core.sample import Blob

_FIRST_SIZE = 256 << 10
_MOST_KEPT = 64 << 20


class ReadAhead:
    """Fetches ranges that grow, up to `largest`, for as long as the reads follow each other."""

    def __init__(self, fetch: Callable[[int, int], bytes], largest: int, limit: int) -> None:
        self._fetch, self._largest, self._limit = fetch, largest, limit
        self._run_start, self._start, self._data = 0, 0, b""

    def read(self, start: int, stop: int) -> bytes:
        """It may return less. Past the limit, it fetches only what is asked for."""
        end = self._start + len(self._data)
        if not self._start <= start < end:
            if not end <= start <= end + max(end - self._run_start, self._largest // 8):
                self._run_start = start
            ahead = min(max((start - self._run_start) * 2 // 3, _FIRST_SIZE), self._largest)
            wanted = min(max(stop, start + ahead), self._limit) if start < self._limit else stop
            self._start, self._data = start, self._fetch(start, wanted)
        return self._data[start - self._start : stop - self._start]


class Beginnings:
    """The first bytes of the objects that were sampled, for the full reading that follows."""

    def __init__(self, read_range: Callable[[str, int, int], bytes]) -> None:
        self._read_range, self._is_keeping = read_range, False
        self._kept: dict[Blob, bytes] = {}

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        self._is_keeping = True
        try:
            yield
        finally:
            self._is_keeping = False

    def read(self, file: Blob, start: int, stop: int) -> bytes:
        """It may return less."""
        known = self._kept.get(file, b"")
        if start < len(known):
            return known[start:stop]
        data = self._read_range(file.path, start, stop)
        if self._is_keeping and file.version and start == len(known):
            if sum(map(len, self._kept.values())) + len(data) > _MOST_KEPT:
                self._kept = {}
            if stop <= _MOST_KEPT:
                self._kept[file] = known + data
        return data
