"""Embeddings in the user's cache folder, under a hash of the pixels that they are of."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array

_VERSION = 1  # of how pictures are prepared and embeddings are pooled
_STORED = np.dtype("<f2")
_KEYS_AT_ONCE, _PATIENCE = 900, 120  # seconds, for another run's write


class EmbeddingCache:
    """Those of one model at one size. Runs can share it, and a stopped one loses a batch."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("CREATE TABLE IF NOT EXISTS embeddings (key INTEGER PRIMARY KEY, data)")

    def lacking(self, keys: Array) -> Array:
        found = np.fromiter((key for key, _ in self._rows(keys, "0")), np.int64)
        return keys[~np.isin(keys.view(np.int64), found)]

    def store(self, keys: Array, embeddings: Array) -> None:
        rows = zip(
            keys.view(np.int64).tolist(), map(bytes, embeddings.astype(_STORED)), strict=True
        )
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", rows)

    def read(self, keys: Array) -> Array:
        """A row for each key. They must all be there, and may repeat."""
        embeddings = np.zeros((0, 0), _STORED)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            own = keys[start : start + _KEYS_AT_ONCE]
            found = dict(self._rows(own, "data"))
            data = b"".join([found[key] for key in own.view(np.int64).tolist()])
            rows = np.frombuffer(data, _STORED).reshape(len(own), -1)
            if not start:
                embeddings = np.empty((len(keys), rows.shape[1]), _STORED)
            embeddings[start : start + len(own)] = rows
        return embeddings

    def _rows(self, keys: Array, column: str) -> Iterator[tuple[int, bytes]]:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            own = keys[start : start + _KEYS_AT_ONCE].view(np.int64).tolist()
            query = (
                f"SELECT key, {column} FROM embeddings WHERE key IN ({','.join('?' * len(own))})"
            )
            yield from self._connection.execute(query, own)


@contextlib.contextmanager
def open_cache(model_digest: str, side: int) -> Iterator[EmbeddingCache]:
    folder = Path(require("platformdirs", "model", "--model").user_cache_dir("tfrec", False))
    path = folder / f"embeddings-{_VERSION}-{model_digest}-{side}.sqlite"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, _PATIENCE)) as connection:
            yield EmbeddingCache(connection)
    except sqlite3.Error as error:
        raise TfrecError(f"{path}: {error}; it is only a cache, and may be removed") from error
