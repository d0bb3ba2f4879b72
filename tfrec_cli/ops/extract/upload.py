"""The folder that `extract` fills for a URL, and the choice between that and a local one."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.ops.extract.filelists import (
    EXPORTED,
    MARKER_START,
    add_to_exported,
    exported,
    in_the_way,
    listed_in,
    locked,
    marker_for,
    name_lines,
)
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.storage.base import LEASE


class UploadedFolder(OutputFolder):
    """A temporary folder whose files go to a URL at the end. Reserved ones go there directly."""

    is_temporary = True

    def __init__(self, path: str, one_file: str | None, url: str, *, overwrite: bool) -> None:
        super().__init__(path, one_file, overwrite=False)
        self._url, self._store, self._replaces = url, storage.store_for(url), overwrite
        self._remote_marker, self._reserved = storage.join(url, marker_for(one_file)), list[str]()
        self._earlier: list[str] = []

    def clear_url(self) -> None:
        """An earlier export stays until the first file of this one is ready."""
        store, url = self._store, self._url
        if storage.is_file(self._remote_marker):
            self._remove_remotely(listed_in(self._remote_marker))
            store.remove(self._remote_marker)
        earlier = [self._one_file] if self._one_file else exported(storage.join(url, EXPORTED))
        self._earlier = [*earlier, EXPORTED] if earlier and not self._one_file else earlier
        if present := [name for names in store.entries(url) for name in names if name != LEASE]:
            is_exported = not set(present).isdisjoint(self._earlier)
            if not is_exported:
                raise TfrecError(
                    f"{url} is not empty, and extract overwrites nothing but an export"
                )
            if not self._replaces:
                raise in_the_way(storage.join(url, earlier[0]), is_exported)

    def _remove_remotely(self, names: Iterable[str]) -> None:
        self._store.remove_all([storage.join(self._url, name) for name in names])

    def _keep_list(self) -> None:
        """It is written at the URL."""

    def reserve(self, names: Sequence[str]) -> list[str]:
        self._list_remotely(names)
        self._reserved += names
        self.files += len(names)
        return [storage.join(self._url, name) for name in names]

    def upload_all(self) -> None:
        paths = (os.path.join(top, name) for top, _, files in os.walk(self.path) for name in files)
        names = [values.path(os.path.relpath(path, self.path)) for path in paths]

        def upload(name: str) -> None:
            storage.copy(self._path_of(name), storage.join(self._url, name))

        self._list_remotely(names)
        for at_top in (False, True):  # metadata.jsonl comes after the images that it names
            list(self._store.overlap(upload, [one for one in names if ("/" not in one) == at_top]))
        self._store.confirm_lock(self._remote_marker)
        if not self._one_file:
            add_to_exported(storage.join(self._url, EXPORTED), (*self._reserved, *names))
        self._store.remove(self._remote_marker)

    def _list_remotely(self, names: Sequence[str]) -> None:
        if self._replaces:  # else the URL was empty
            paths = (storage.join(self._url, one) for one in sorted({*names} - {*self._earlier}))
            for path in filter(self._store.bulk_stat(), paths):
                raise in_the_way(path, is_exported=False)
        self._store.confirm_lock(self._remote_marker)
        lines = name_lines((*self._earlier, *self._reserved, *names))
        self._store.write(self._remote_marker, MARKER_START + lines)
        self._remove_remotely(self._earlier)
        self._earlier = []


@contextlib.contextmanager
def output_folder(out: str, one_file: str | None, *, overwrite: bool) -> Iterator[OutputFolder]:
    """The folder to fill, or that of the one file."""
    if not storage.is_url(out):
        with OutputFolder(out, one_file, overwrite=overwrite) as folder:
            yield folder
        return
    with (
        locked(out, storage.join(out, marker_for(one_file)), create=True),
        tempfile.TemporaryDirectory() as local,
    ):
        uploaded = UploadedFolder(local, one_file, out, overwrite=overwrite)
        uploaded.clear_url()
        with uploaded:
            yield uploaded
        uploaded.upload_all()
