"""A first look at a folder: where its images are, and what other files lie there."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.dataset.names import is_staging
from tfrec_cli.images.formats import is_image_name

_JUNK = frozenset(("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin"))
_NAMES_KEPT = 200
TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".lst", ".list")
HEAD_SIZE, FILES_PEEKED = 1 << 16, 200  # how much is read to recognise a format
IMAGE_FOLDER = re.compile(r"(jpeg|jpg|png)?_?(images?|imgs?)|photos|pictures|data", re.IGNORECASE)


_IMAGES = re.compile("images?|imgs?", re.IGNORECASE)
MASK_ENDINGS = ("_mask", "_seg", "_segmentation", "_label", "_gt")
MASK_ENDING = re.compile(
    rf"(?:{'|'.join(MASK_ENDINGS)})(?:_\d+)?\.\w+$", re.IGNORECASE | re.MULTILINE
)
MASK_FOLDER = re.compile(r"(mask|label|annotation|seg(mentation)?|trimap|gt)s?", re.IGNORECASE)


def beside_image_folders(folders: Iterable[str]) -> list[str]:
    """Those of some folders that lie beside one called `images`, and so are no classes."""
    parts = [folder.split("/") for folder in folders]
    all_folders = {(tuple(one[:depth]), name) for one in parts for depth, name in enumerate(one)}
    parents = {parent for parent, name in all_folders if _IMAGES.fullmatch(name)}
    beside = (f for f in all_folders if f[0] in parents and f[1] and not _IMAGES.fullmatch(f[1]))
    return sorted("/".join((*parent, name)) for parent, name in beside)


def is_junk(name: str) -> bool:
    """What operating systems, notebooks and tfrec's own unfinished runs leave in folders."""
    return name.startswith(".") or name.lower() in _JUNK or is_staging(name)


def is_in_junk(path: str) -> bool:
    return any(map(is_junk, path.split("/")))


def split_of_folders(names: Iterable[str]) -> str | None:
    """The split of the first of these folders that is named after one."""
    return next(filter(None, map(values.split_of_folder, names)), None)


def as_ascii(head: bytes) -> bytes:
    """The start of a file without a byte order mark, leading blanks or UTF-16's zero bytes.

    A format is then recognised in UTF-16 too, so that its reader's error can name the encoding.
    """
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def walk(root: str, excluded: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Each folder under `root`, relative to it, with the names of its files.

    `excluded` has the absolute paths of folders and files that are passed over.
    """
    top, with_excluded = storage.absolute(root), set(map(storage.parent, excluded))

    def skip(relative: str) -> bool:
        return is_junk(storage.name_of(relative)) or storage.join(top, relative) in excluded

    for folder, names in storage.reader_for(root).walk(root, skip):
        if (place := storage.join(top, folder)) in with_excluded:
            names = [name for name in names if storage.join(place, name) not in excluded]
        yield folder, [name for name in names if not is_junk(name)]


def _mask_among(names: list[str]) -> str | None:
    """One of many files that are named like masks: `a_mask.png`, or `a.png` beside `a.jpg`."""
    listing = "\n".join(names)
    marked = MASK_ENDING.findall(listing) if "_" in listing else ()
    if len(names) / 4 <= len(marked) < len(names):
        return next(filter(MASK_ENDING.search, names))
    if ".png" not in listing or ".jp" not in listing:
        return None
    photos = {name.rpartition(".")[0] for name in names if not name.endswith(".png")}
    twins = [name for name in names if name.endswith(".png") and name[:-4] in photos]
    return twins[0] if len(twins) > max(len(names) / 3, 1) else None


class FolderImages(NamedTuple):
    """The images in one folder."""

    total: int
    names: list[str]  # a sample from end to end


class Survey:
    """A folder's images, counted and sampled, and all its other files."""

    def __init__(
        self, root: str, excluded: frozenset[str], is_sample: Callable[[str], bool] = is_image_name
    ) -> None:
        """`is_sample` says which files count as the images."""
        self.root = root
        self.images: dict[str, FolderImages] = {}
        self.others: list[str] = []
        self.masks_beside_images: list[str] = []  # one from each folder that seems to have both
        for folder, names in walk(root, excluded):
            images = list(filter(is_sample, names))
            if images:
                step = len(images) // _NAMES_KEPT + 1
                self.images[folder] = FolderImages(len(images), images[::step])
                if mask := _mask_among(images):
                    self.masks_beside_images.append(posixpath.join(folder, mask))
            if len(images) < len(names):
                self.others += (posixpath.join(folder, n) for n in names if not is_sample(n))

    def files(self, *suffixes: str, depth: int = 99) -> list[str]:
        """The paths of the files with these suffixes, at most `depth` folders down."""
        found = (p for p in self.others if p.lower().endswith(suffixes) and p.count("/") <= depth)
        return [storage.join(self.root, path) for path in found]

    def image_stems(self) -> set[str]:
        return {storage.stem_of(name) for _, names in self.images.values() for name in names}

    def holds(self, path: str) -> bool:
        if self.root == ".":
            return not (
                path.startswith(("/", "../")) or os.path.isabs(path) or storage.is_url(path)
            )
        return path.startswith(f"{self.root}/")

    def relative(self, path: str) -> str:
        return path if self.root == "." else path[len(self.root) :].lstrip("/")
