"""A first look at a folder: where its images are, and what other files lie there."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.dataset.names import is_staging
from tfrec_cli.images.formats import is_image_name

_JUNK = frozenset(("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin"))
_NAMES_KEPT = 200
TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".lst", ".list")
HEAD_SIZE, FILES_PEEKED = 1 << 16, 200  # how much is read to recognise a format
IMAGE_FOLDER = re.compile(r"(jpeg|jpg|png)?_?(images?|imgs?)|photos|pictures|data", re.IGNORECASE)


def is_junk(name: str) -> bool:
    """What operating systems, notebooks and tfrec's own unfinished runs leave in folders."""
    return name.startswith(".") or name.lower() in _JUNK or is_staging(name)


def walk(root: str, excluded: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Each folder under `root`, relative to it, with the names of its files.

    `excluded` has the absolute paths of folders and files that are passed over.
    """
    top, with_excluded = storage.absolute(root), set(map(storage.parent, excluded))

    def skip(relative: str) -> bool:
        return is_junk(storage.name_of(relative)) or storage.join(top, relative) in excluded

    for folder, names in storage.store_for(root).walk(root, skip):
        if (place := storage.join(top, folder)) in with_excluded:
            names = [name for name in names if storage.join(place, name) not in excluded]
        yield folder, [name for name in names if not is_junk(name)]


class FolderImages(NamedTuple):
    """The images in one folder."""

    total: int
    names: list[str]  # a sample from end to end


class Survey:
    """A folder's images, counted and sampled, and all its other files."""

    def __init__(self, root: str, excluded: frozenset[str]) -> None:
        self.root = root
        self.images: dict[str, FolderImages] = {}
        self.others: list[str] = []
        for folder, names in walk(root, excluded):
            images = list(filter(is_image_name, names))
            if images:
                step = len(images) // _NAMES_KEPT + 1
                self.images[folder] = FolderImages(len(images), images[::step])
            if len(images) < len(names):
                self.others += (posixpath.join(folder, n) for n in names if not is_image_name(n))

    def files(self, *suffixes: str, depth: int = 99) -> list[str]:
        """The paths of the files with these suffixes, at most `depth` folders down."""
        found = (p for p in self.others if p.lower().endswith(suffixes) and p.count("/") <= depth)
        return [storage.join(self.root, path) for path in found]

    def image_stems(self) -> set[str]:
        return {storage.stem_of(name) for _, names in self.images.values() for name in names}

    def holds(self, path: str) -> bool:
        if self.root == ".":
            return not path.startswith(("/", "../")) and not storage.is_url(path)
        return path.startswith(f"{self.root}/")

    def relative(self, path: str) -> str:
        return path if self.root == "." else path[len(self.root) :].lstrip("/")
