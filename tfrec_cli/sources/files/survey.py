"""A first look at a folder: where its images are, and what other files lie there."""

import copy
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.dataset.names import is_staging
from tfrec_cli.images.formats import is_image_name

_JUNK = frozenset(("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin"))
_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
)
_NAMES_KEPT, _FEWEST_TWINS = 200, 6
_SUFFIX = re.compile(r"\.[^./]*(?=/|$)")
NOT_DATA = re.compile(
    r"(read_?me|licen[cs]e|copying|copyright|notice|credits?|authors|attributions?|citation"
    r"|changelog|(md5|sha\d*|check)_?sums?|sample_?submission)(?![a-z]).*"
    r"|problems(\..*)?\.jsonl|manifest(\..*)?\.json|samples(\..*)?\.hashes",
    re.IGNORECASE,
)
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


def is_video_name(name: str) -> bool:
    return name.lower().endswith(_VIDEO_SUFFIXES)


def is_junk(name: str) -> bool:
    """What operating systems, notebooks and tfrec's own unfinished runs leave in folders."""
    return name.startswith(".") or name.lower() in _JUNK or is_staging(name)


def is_in_junk(path: str) -> bool:
    return any(map(is_junk, path.split("/")))


def split_of_folders(names: Iterable[str]) -> str | None:
    """The split of the first of these folders that is named after one."""
    return next(filter(None, map(values.split_of_folder, names)), None)


def split_of_stem(path: str) -> str | None:
    return values.split_of_file(storage.stem_of(path))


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
        self._names: dict[str, str] = {}  # of all images, joined by slashes to save memory
        for folder, names in walk(root, excluded):
            images = list(filter(is_sample, names))
            if images:
                self._add(folder, images)
            if len(images) < len(names):
                self.others += (posixpath.join(folder, n) for n in names if not is_sample(n))

    def _add(self, folder: str, images: list[str]) -> None:
        step = len(images) // _NAMES_KEPT + 1
        self.images[folder] = FolderImages(len(images), images[::step])
        self._names[folder] = "/".join(images)

    def with_samples(self, paths: Iterable[str]) -> "Survey":
        """One in which these files or folders, relative to the root, count as the images."""
        other, by_folder = copy.copy(self), dict[str, list[str]]()
        vars(other).pop("wrapper", None)
        other.images, other._names = {}, {}
        for folder, name in map(posixpath.split, own := dict.fromkeys(paths)):
            by_folder.setdefault(folder, []).append(name)
        for folder, names in by_folder.items():
            other._add(folder, names)
        other.others = [path for path in self.others if path not in own]
        return other

    def names_in(self, folder: str) -> list[str]:
        return self._names[folder].split("/")

    def files(self, *suffixes: str, depth: int = 99) -> list[str]:
        """The paths of the files with these suffixes, at most `depth` folders down."""
        found = (p for p in self.others if p.lower().endswith(suffixes) and p.count("/") <= depth)
        return [storage.join(self.root, path) for path in found]

    @property
    def total(self) -> int:
        return sum(found.total for found in self.images.values())

    @cached_property
    def wrapper(self) -> str:
        """The deepest folder that holds all images."""
        return posixpath.commonpath(list(self.images)) if self.images else ""

    def image_paths(self) -> Iterator[str]:
        """All, relative to the root."""
        for folder, names in self._names.items():
            yield from map(f"{folder}/".lstrip("/").__add__, names.split("/"))

    def names(self) -> Iterator[str]:
        return chain.from_iterable(names.split("/") for names in self._names.values())

    def stems(self) -> Iterator[str]:
        return chain.from_iterable(_SUFFIX.sub("", one).split("/") for one in self._names.values())

    def twin_folders(self) -> list[tuple[str, str]]:
        """Those whose images have the same stems, and are enough for that to mean something."""
        firsts: dict[str, str] = {}
        large = (one for one, found in self.images.items() if found.total >= _FEWEST_TWINS)
        pairs = ((firsts.setdefault(_SUFFIX.sub("", self._names[f]), f), f) for f in large)
        return [(first, second) for first, second in pairs if first != second]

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
