"""The folder that `extract` fills. Its files stay inside it, and replace only an export's."""

import contextlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from pathlib import PurePath
from typing import BinaryIO, NamedTuple, Self

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.ops.extract.filelists import (
    DRAFT,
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
from tfrec_cli.storage.local import when_closed

_DRAFT_NAME = re.compile(r"\d+-\d+")


class Draft(NamedTuple):
    """A file that a worker has written, and that has no name yet."""

    path: str


class Drafts(NamedTuple):
    """The folder in which workers write. Only the parent knows which names are free."""

    folder: str

    def write(self, record: int, data: bytes) -> Draft:
        # The name is new each time, as a worker that is presumed dead may still be writing.
        path = f"{self.folder}/{record}-{int.from_bytes(os.urandom(8))}"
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
        self.path, self.files, marker = path, 0, marker_for(one_file)
        self._prefix = posixpath.join(path, "")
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
            with locked(self.path, self._marker, create=False):
                self._remove_listed()
        if self._overwrite:
            own = [self._one_file] if self._one_file else exported(self._path_of(EXPORTED))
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
                    when_closed(os.replace, self._path_of(name + DRAFT), self._path_of(name))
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
            passing = {self._drafts_name, *(name + DRAFT for name in self._drafts)}
            own = (name for name in listed_in(self._marker) if name not in passing)
            add_to_exported(self._path_of(EXPORTED), own)

    def _clear_earlier(self) -> None:
        """As late as can be, so that a run which fails at its options has removed nothing."""
        if self._replaced and not self._one_file:
            self._remove(list(self._replaced))
            storage.store_for(self.path).remove(self._path_of(EXPORTED))
            self._replaced = set()

    def _remove_listed(self) -> None:
        self._remove(listed_in(self._marker))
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
        """A file, or a folder that the export fills."""
        if os.path.lexists(path := self._path_of(name)) and not _is_among(name, self._replaced):
            is_listed = _is_among(name, exported(self._path_of(EXPORTED)))
            raise in_the_way(path, name == self._one_file or is_listed)

    def create(self, name: str) -> BinaryIO:
        """Open a file that describes or holds many records. It gets its name at the very end."""
        self.refuse_existing(name)
        self._drafts[name] = self._open_files.enter_context(self._create(name + DRAFT))
        return self._drafts[name]

    def reserve(self, names: Sequence[str]) -> list[str]:
        """Like `create`, for files that workers fill. Return the paths that they have till then."""
        for name in names:
            self.create(name).close()
        return [self._path_of(name + DRAFT) for name in names]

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
            self._lock.enter_context(locked(self.path, self._marker, create=False))
            self._listing.write(MARKER_START)
        self._listing.write(name_lines([name]))

    def _check_inside(self, folder: str) -> None:
        root = os.path.realpath(self.path)
        if not PurePath(os.path.realpath(folder)).is_relative_to(root):
            raise TfrecError(f"{folder} is a link that leads out of {self.path}")

    def _path_of(self, name: str) -> str:
        return self._prefix + name


def _is_among(name: str, listed: Collection[str]) -> bool:
    return name in listed or any(one.startswith(f"{name}/") for one in listed)


def _variants(name: str, index: int) -> Iterator[str]:
    yield name
    stem, suffix = os.path.splitext(name)
    yield f"{stem}-{index}{suffix}"
    for attempt in count(2):
        yield f"{stem}-{index}-{attempt}{suffix}"
