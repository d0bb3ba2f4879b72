"""The folder that `extract` fills. Its files stay inside it, and replace only an export's."""

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import PurePath
from typing import BinaryIO, NamedTuple, Self

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.dataset.manifest import check_names
from tfrec_cli.dataset.names import UNFINISHED_EXTRACT
from tfrec_cli.storage.base import LEASE
from tfrec_cli.storage.local import when_closed

_DRAFT = ".unfinished"
_DRAFT_NAME = re.compile(r"\d+-\d+")
_MARKER_START = b"tfrec extract has not finished. Running it again replaces these files:\n"

_EXPORTED = ".tfrec-extract.txt"
_EXPORTED_START = b"tfrec extract has written these files, which its --overwrite replaces:\n"


class Draft(NamedTuple):
    """A file that a worker has written, and that has no name yet."""

    path: str


class Drafts(NamedTuple):
    """The folder in which workers write. Only the parent knows which names are free."""

    folder: str

    def write(self, record: int, data: bytes) -> Draft:
        # The name is new each time, as a worker that is presumed dead may still be writing.
        path = os.path.join(self.folder, f"{record}-{int.from_bytes(os.urandom(8))}")
        with open(path, "xb") as file:
            file.write(data)
        return Draft(path)

    def remove(self) -> None:
        if not os.path.islink(self.folder):
            store = storage.store_for(self.folder)
            names = filter(_DRAFT_NAME.fullmatch, store.entries(self.folder)[1])
            store.remove_all(os.path.join(self.folder, name) for name in names)
            store.remove_if_empty(self.folder)


class OutputFolder:
    """Creates files under DIR, and first lists each in a marker file, which goes at the end.

    A run that finds a marker removes the files that it lists, and starts again. A finished
    export leaves its list in a hidden file, for `--overwrite`.
    """

    is_temporary = False

    def __init__(self, path: str, one_file: str | None, *, overwrite: bool) -> None:
        self.path, self.files, marker = path, 0, _marker_for(one_file)
        self._one_file, self._overwrite, self._replaced = one_file, overwrite, set[str]()
        self.is_blank = True  # until a record is written, a failure leaves nothing behind
        self._marker, self._made = self._path_of(marker), set[str]()
        self._of_workers: Drafts | None = None
        self._existed = os.path.isdir(path)
        self._listing: BinaryIO | None = None
        self._drafts: dict[str, BinaryIO] = {}
        self._open_files, self._lock = contextlib.ExitStack(), contextlib.ExitStack()

    def __enter__(self) -> Self:
        if os.path.lexists(self._marker):
            with _locked(self.path, self._marker, create=False):
                self._remove_listed()
        if self._overwrite:
            own = [self._one_file] if self._one_file else _exported(self._path_of(_EXPORTED))
            self._replaced = set(own)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if not self._listing:
            return
        with self._lock, self._open_files:
            if self._of_workers:
                self._of_workers.remove()
            if error_type is None:
                self._clear_earlier()
                for name, file in self._drafts.items():
                    file.close()
                    self.refuse_existing(name)
                    self._list(name)
                    when_closed(os.replace, self._path_of(name + _DRAFT), self._path_of(name))
            self._open_files.close()  # Windows removes no file that is open to be written
            if error_type is None:
                self._keep_list()
                when_closed(os.remove, self._marker)
            elif self.is_blank:
                self._remove_listed()
        if error_type and self.is_blank and not self._existed:
            storage.store_for(self.path).remove_if_empty(self.path)

    def _keep_list(self) -> None:
        if not self._one_file:
            passing = {self._drafts_name, *(name + _DRAFT for name in self._drafts)}
            own = (name for name in _listed_in(self._marker) if name not in passing)
            _add_to_exported(self._path_of(_EXPORTED), own)

    def _clear_earlier(self) -> None:
        """As late as can be, so that a run which fails at its options has removed nothing."""
        if self._replaced and not self._one_file:
            self._remove(list(self._replaced))
            storage.store_for(self.path).remove(self._path_of(_EXPORTED))
            self._replaced = set()

    def _remove_listed(self) -> None:
        self._remove(_listed_in(self._marker))
        storage.store_for(self.path).remove(self._marker)

    def _remove(self, names: list[str]) -> None:
        store = storage.store_for(self.path)
        folders = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
        for folder in folders:
            self._check_inside(self._path_of(folder))
        if (drafts := self._drafts_name) in names:
            names.remove(drafts)
            Drafts(self._path_of(drafts)).remove()
        store.remove_all(map(self._path_of, names))
        for folder in sorted(folders, reverse=True):
            store.remove_if_empty(self._path_of(folder))

    @property
    def _drafts_name(self) -> str:
        return f".{os.path.basename(self._marker)}.drafts"  # no record's name starts with a dot

    def drafts(self) -> Drafts:
        self.refuse_existing(self._drafts_name)
        self._list(self._drafts_name)
        os.mkdir(path := self._path_of(self._drafts_name))
        self._of_workers = Drafts(path)
        return self._of_workers

    def refuse_existing(self, name: str) -> None:
        if name not in self._replaced and os.path.lexists(path := self._path_of(name)):
            raise _in_the_way(
                path, name == self._one_file or name in _exported(self._path_of(_EXPORTED))
            )

    def create(self, name: str) -> BinaryIO:
        """Open a file that describes or holds many records. It gets its name at the very end."""
        self.refuse_existing(name)
        self._drafts[name] = self._open_files.enter_context(self._create(name + _DRAFT))
        return self._drafts[name]

    def reserve(self, names: Sequence[str]) -> list[str]:
        """Like `create`, for files that workers fill. Return the paths that they have till then."""
        for name in names:
            self.create(name).close()
        return [self._path_of(name + _DRAFT) for name in names]

    def write(self, name: str, data: bytes | Draft, index: int) -> str:
        """Write under this name or, if it is taken, with the record's index added. Return which."""
        self._clear_earlier()
        free = next(
            one for one in _variants(name, index) if not os.path.lexists(self._path_of(one))
        )
        if isinstance(data, Draft):
            when_closed(os.rename, data.path, self._claim(free))
        else:
            with open(self._claim(free), "xb") as file:
                file.write(data)
        return free

    def _create(self, name: str) -> BinaryIO:
        self.refuse_existing(name)
        return open(self._claim(name), "xb")

    def _claim(self, name: str) -> str:
        """List a name that is free, make its folder, and return its path."""
        path = self._path_of(name)
        if (folder := os.path.dirname(path) or ".") not in self._made:
            self._check_inside(folder)
        self._list(name)
        if folder not in self._made:
            os.makedirs(folder, exist_ok=True)
            self._made.add(folder)
        self.files += 1
        return path

    def _list(self, name: str) -> None:
        if self._listing is None:
            os.makedirs(self.path, exist_ok=True)
            self._listing = self._open_files.enter_context(open(self._marker, "xb", buffering=0))  # noqa: SIM115
            self._lock.enter_context(_locked(self.path, self._marker, create=False))
            self._listing.write(_MARKER_START)
        self._listing.write(_lines([name]))

    def _check_inside(self, folder: str) -> None:
        root = os.path.realpath(self.path)
        if not PurePath(os.path.realpath(folder)).is_relative_to(root):
            raise TfrecError(f"{folder} is a link that leads out of {self.path}")

    def _path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)


def _marker_for(one_file: str | None) -> str:
    return f"{one_file}{_DRAFT}.txt" if one_file else UNFINISHED_EXTRACT


def _lines(names: Iterable[str]) -> bytes:
    return as_bytes("".join(f"{name}\n" for name in names))


def _exported(path: str) -> list[str]:
    return _listed_in(path, _EXPORTED_START) if storage.is_file(path) else []


def _add_to_exported(path: str, names: Iterable[str]) -> None:
    """Several exports can share a folder, such as one of each split."""
    lines = _lines(sorted({*_exported(path), *names}))
    storage.store_for(path).write(path, _EXPORTED_START + lines)


def _in_the_way(path: str, is_exported: bool) -> TfrecError:
    if is_exported:
        return TfrecError(
            f"{path} exists, and extract overwrites nothing unasked",
            ways=[Way("to replace the earlier export", {"overwrite": True})],
        )
    return TfrecError(
        f"{path} exists, and extract overwrites nothing that it has not listed in {_EXPORTED}; "
        "remove it or choose another DIR"
    )


def _listed_in(marker: str, start: bytes = _MARKER_START) -> list[str]:
    data = storage.read(marker)
    names = as_text(data.removeprefix(start)).split("\n")[:-1]
    try:
        check_names(names)
        if not start.startswith(data[: len(start)]):
            raise ValueError("tfrec did not write it")
    except ValueError as error:
        raise TfrecError(f"{marker} is in the way ({error}); move it away") from error
    return names


def _variants(name: str, index: int) -> Iterator[str]:
    stem, suffix = os.path.splitext(name)
    yield name
    yield f"{stem}-{index}{suffix}"
    for attempt in count(2):
        yield f"{stem}-{index}-{attempt}{suffix}"


class UploadedFolder(OutputFolder):
    """A temporary folder whose files go to a URL at the end. Reserved ones go there directly."""

    is_temporary = True

    def __init__(self, path: str, one_file: str | None, url: str, *, overwrite: bool) -> None:
        super().__init__(path, one_file, overwrite=False)
        self._url, self._store, self._replaces = url, storage.store_for(url), overwrite
        self._remote_marker, self._reserved = storage.join(url, _marker_for(one_file)), list[str]()
        self._earlier: list[str] = []

    def clear_url(self) -> None:
        """An earlier export stays until the first file of this one is ready."""
        store, url = self._store, self._url
        if storage.is_file(self._remote_marker):
            self._remove_remotely(_listed_in(self._remote_marker))
            store.remove(self._remote_marker)
        exported = [self._one_file] if self._one_file else _exported(storage.join(url, _EXPORTED))
        self._earlier = [*exported, _EXPORTED] if exported and not self._one_file else exported
        if present := [name for names in store.entries(url) for name in names if name != LEASE]:
            is_exported = not set(present).isdisjoint(self._earlier)
            if not is_exported:
                raise TfrecError(
                    f"{url} is not empty, and extract overwrites nothing but an export"
                )
            if not self._replaces:
                raise _in_the_way(storage.join(url, exported[0]), is_exported)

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
            _add_to_exported(storage.join(self._url, _EXPORTED), (*self._reserved, *names))
        self._store.remove(self._remote_marker)

    def _list_remotely(self, names: Sequence[str]) -> None:
        stat, paths = (
            self._store.bulk_stat(),
            (storage.join(self._url, one) for one in set(names).difference(self._earlier)),
        )
        for path in filter(stat, sorted(paths) if self._earlier else ()):
            raise _in_the_way(path, is_exported=False)
        self._store.confirm_lock(self._remote_marker)
        lines = _lines((*self._earlier, *self._reserved, *names))
        self._store.write(self._remote_marker, _MARKER_START + lines)
        self._remove_remotely(self._earlier)
        self._earlier = []


@contextlib.contextmanager
def _locked(out: str, marker: str, *, create: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(storage.store_for(marker).lock(marker, create=create))
        except BlockingIOError as error:
            raise TfrecError(f"{out}: another run is writing here; wait for it to end") from error
        yield


@contextlib.contextmanager
def output_folder(out: str, one_file: str | None, *, overwrite: bool) -> Iterator[OutputFolder]:
    """The folder to fill, or that of the one file."""
    if not storage.is_url(out):
        with OutputFolder(out, one_file, overwrite=overwrite) as folder:
            yield folder
        return
    with (
        _locked(out, storage.join(out, _marker_for(one_file)), create=True),
        tempfile.TemporaryDirectory() as local,
    ):
        uploaded = UploadedFolder(local, one_file, out, overwrite=overwrite)
        uploaded.clear_url()
        with uploaded:
            yield uploaded
        uploaded.upload_all()
