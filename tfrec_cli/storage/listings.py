"""Listing the folders of an object store with few requests and little memory.

A request returns up to 1,000 keys, and a client holds a kilobyte for each key until the listing
ends. So large folders are listed one by one, and swarms of small ones in one sweep of their parent.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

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
        found: dict[str, Listing] = {}
        for file in self._sweep(root):
            *folders, name = file.path.split("/")
            path = root
            for folder in folders:
                found.setdefault(path, Listing(set(), {})).folders.add(folder)
                path = f"{path}/{folder}"
            listing = found.setdefault(path, Listing(set(), {}))
            if name:  # a folder's marker object has none
                listing.files[name] = file.size, file.version
        self._known |= found
