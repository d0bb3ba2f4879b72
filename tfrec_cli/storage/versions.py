"""Noticing that an input has changed since it was listed."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import as_bytes, without_secrets
from tfrec_cli.storage.base import Store

_FEW = 64  # files, for which a listing of their folder would cost more


def refuse_changed(
    files: Iterable[Blob], *, are_few: bool = False, may_vanish: bool = False
) -> None:
    """Stop at a file whose size or version is no longer the given one."""
    listings: Callable[[Store], Callable[[str], Blob | None]] = cache(lambda one: one.bulk_stat())
    for file in files:
        # A web server can give one file another version in each answer.
        if file.path.startswith(("http://", "https://")):
            continue
        store = storage.store_for(file.path)
        # A store may spell a version in one way in its listings, and in another for one file.
        stats = (store.stat, listings(store))[:: 1 if are_few else -1]
        found = (now[1:3] if (now := stat(file.path)) else None for stat in stats)
        if not any(one == file[1:3] or (may_vanish and not one) for one in found):
            raise TfrecError(f"{file.path}: it changed while it was read; run the command again")


class FileTally:
    """The number of some files, and a hash of their names, sizes and versions."""

    def __init__(self, files: Iterable[Blob] = ()) -> None:
        self.count, self._sum, self._has_versions = 0, 0, True
        for file in files:
            self.add(file)

    @classmethod
    def of(cls, parts: Sequence["FileTally"]) -> "FileTally":
        whole = cls()
        whole.count, whole._sum = sum(one.count for one in parts), sum(one._sum for one in parts)
        whole._has_versions = all(one._has_versions for one in parts)
        return whole

    def add(self, file: Blob) -> None:
        self.count += 1
        self._sum += hash_of(as_bytes(f"{without_secrets(file.path)} {file.size} {file.version}"))
        self._has_versions &= file.version != ""

    @property
    def fingerprint(self) -> str:
        """It is empty if a change could pass unnoticed."""
        return f"{self._sum % 2**64:016x}" * self._has_versions


class InputVersions(dict[str, Blob]):
    """The files that a run depends on, as they were when it first saw them."""

    def add(self, file: Blob | None) -> None:
        if file and not file.member and (storage.is_url(file.path) or os.path.isfile(file.path)):
            self.setdefault(file.path, file)

    def refuse_if_changed(self) -> None:
        refuse_changed(self.values(), are_few=len(self) <= _FEW)
