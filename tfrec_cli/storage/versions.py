"""Noticing that an input has changed since it was listed."""

import os
from collections.abc import Callable, Iterable
from functools import cache

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob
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


class InputVersions(dict[str, Blob]):
    """The files that a run depends on, as they were when it first saw them."""

    def add(self, file: Blob | None) -> None:
        if file and not file.member and (storage.is_url(file.path) or os.path.isfile(file.path)):
            self.setdefault(file.path, file)

    def refuse_if_changed(self) -> None:
        refuse_changed(self.values(), are_few=len(self) <= _FEW)
