"""Listing the folders of an object store with few requests and little memory.

A request returns up to 1,000 keys, and a client holds a kilobyte for each key until the listing
ends. So large folders are listed one by one, and swarms of small ones in one sweep of their parent.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob

_FEW_FILES = 100
_SWARM = 12


class Listing(NamedTuple):
    """The content of one folder."""

    folders: set[str]
    files: dict[str, tuple[int, int | str]]  # the size and version of each


class Listings:
    """`list_folder` lists one folder. `sweep` gives all files under it, by their relative paths."""

    def __init__(
        self, list_folder: Callable[[str], Listing], sweep: Callable[[str], Iterable[Blob]]
    ) -> None:
        self._list_folder, self._sweep = list_folder, sweep
        self._known: dict[str, Listing] = {}
        self._small_children: Counter[str] = Counter()

    def of(self, folder: str) -> Listing:
        if folder not in self._known:
            self._known[folder] = listing = self._list_folder(folder)
            if len(listing.files) < _FEW_FILES and (listing.files or listing.folders):
                parent = folder.rpartition("/")[0]
                self._small_children[parent] += 1
                if self._small_children[parent] == _SWARM and not parent.endswith("/"):
                    self._learn_all_under(parent)
        return self._known[folder]

    def forget(self, folder: str) -> None:
        del self._known[folder]

    def _learn_all_under(self, root: str) -> None:
        self._known |= _by_folder(root, self._sweep(root))


def _by_folder(root: str, files: Iterable[Blob]) -> dict[str, Listing]:
    found: dict[str, Listing] = {}
    for file in files:
        *folders, name = file.path.split("/")
        path = root
        for folder in folders:
            found.setdefault(path, Listing(set(), {})).folders.add(folder)
            path = f"{path}/{folder}"
        listing = found.setdefault(path, Listing(set(), {}))
        if name:  # a folder's marker object has none
            listing.files[name] = file.size, file.version
    return found


class OddKeys:
    """Keys such as `a//b` and `a/./b`. They are seen as `a/b`, as a file system would see them."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}  # the real ones, by the plain ones
        self._found: dict[str, dict[str, Listing]] = {}  # by the folder that was swept, and theirs

    def has_folder(self, path: str) -> bool:
        return any(path in found for found in self._found.values())

    def were_under(self, root: str) -> bool:
        return root in self._found

    def _forget(self, root: str) -> None:
        for folder, listing in self._found.pop(root, {}).items():
            for name in listing.files:
                self.paths.pop(f"{folder}/{name}", None)

    def straighten(self, root: str, files: Iterable[Blob]) -> list[Blob]:
        """Give all files under a folder their plain paths, and remember those that had others."""
        plain: dict[str, Blob] = {}
        odd = []
        self._forget(root)
        for file in files:
            *folders, name = file.path.split("/")
            path = "/".join((*(one for one in folders if one not in ("", ".")), name))
            if name and path in plain:
                raise TfrecError(
                    f"{root}/{plain[path].path} and {root}/{file.path} would be one file; "
                    "remove or rename one of them"
                )
            plain[path] = file
            if name and path != file.path:
                self.paths[f"{root}/{path}"] = f"{root}/{file.path}"
                odd.append(file._replace(path=path))
        if odd:
            self._found[root] = _by_folder(root, odd)
        return [file._replace(path=path) for path, file in plain.items()]

    def added_to(self, listing: Listing, folder: str) -> Listing:
        for found in self._found.values():
            if more := found.get(folder):
                listing.folders.update(more.folders)
                listing.files.update(more.files)
        return listing
