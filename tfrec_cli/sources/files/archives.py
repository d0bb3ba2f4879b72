"""Opening the archives that a run's paths lead into, so that every kind reads them as folders."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob, Member
from tfrec_cli.core.text import some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.access import RecordAccess
from tfrec_cli.sources.files.survey import NOT_DATA, is_in_junk, is_junk, walk
from tfrec_cli.sources.formats.webdataset.shards import are_shards, is_tar_name
from tfrec_cli.sources.options import PathsBySplit, SourceSettings
from tfrec_cli.storage.archives import in_place
from tfrec_cli.storage.archives.entries import Entry
from tfrec_cli.storage.archives.limits import Limits
from tfrec_cli.storage.archives.tree import ArchiveTree

_ARCHIVE_IN_PATH = re.compile(rf"{values.ARCHIVE_SUFFIX}(?=/|$)", re.IGNORECASE)
_PART = re.compile(
    rf"(\.z\d\d|({values.ARCHIVE_SUFFIX}|\.7z)[._-]?(part)?[._-]?(\d+|a[a-z]))$", re.IGNORECASE
)
_NO_SOURCE = (".txt", ".md", ".sh", ".pdf")
_DEEPEST = 3  # archives in archives


def is_folder_of_archives(path: str) -> bool:
    """Each was packed as a group of its own, and is read as a folder with its name."""
    return storage.is_mounted(path) and not _ARCHIVE_IN_PATH.search(path)


class Archives:
    """The archives of one run. They are folders for as long as `storage.mounts` lasts."""

    def __init__(self, options: SourceSettings, access: RecordAccess, listener: Listener) -> None:
        self._options, self._access, self._listener = options, access, listener
        self._trees: dict[str, ArchiveTree] = {}
        self._outer_limits: dict[Member | None, Limits] = {}  # by the place of an inner archive
        self._scratch: str | None = None
        self._copied: list[str] = []

    def opened(self, given: PathsBySplit) -> tuple[PathsBySplit, SourceSettings]:
        """The sources and options, with each path as it is spelled inside its archive."""
        options = self._options
        sources = PathsBySplit(
            (split, self._source(path)) for split, spelled in given for path in _zips_of(spelled)
        )
        folders = {
            name: PathsBySplit(
                (split, self._folder(path)) for split, path in getattr(options, name)
            )
            for name in ("images", "masks", "labels")
        }
        options = options._replace(
            **folders,  # type: ignore[arg-type]
            pair={name: self._folder(path) for name, path in options.pair.items()},
            classes=options.classes and self._path(options.classes),
            join=list(map(self._path, options.join)),
        )
        if self._copied:  # once for all, as each call looks through the copies made so far
            self._access.scratch(self._copied)
        return sources, options

    def _source(self, path: str) -> str:
        if not storage.is_dir(path):
            file = storage.reader_for(path).stat(path) if values.is_archive_name(path) else None
            return path if file and self._are_shards([file]) else self._path(path)
        if storage.is_mounted(path):
            return path
        archives = _lone_archives(path)
        if len(archives) == 1:
            inside = self._source(whole := storage.join(path, archives[0]))
            return inside if storage.is_mounted(whole) else path
        if archives:
            tree = ArchiveTree(path, self._access.max_record_size)
            stat = storage.store_for(path).bulk_stat()
            for inner in _files_under(path):
                if file := stat(storage.join(path, inner)):
                    tree.add(Entry(inner, file.size), file.version)
            self._mount(tree)
            return _inside(path, "") if _are_parts(archives) else path
        return path

    def _folder(self, path: str) -> str:
        return self._source(path) if storage.is_dir(path) else self._path(path)

    def _path(self, path: str) -> str:
        if _PART.search(path) and storage.is_file(path):
            from tfrec_cli.storage.archives.zips import SPLIT

            raise TfrecError(f"{path}: {SPLIT}")
        for match in _ARCHIVE_IN_PATH.finditer(path):
            root, inner = path[: match.end()], path[match.end() + 1 :]
            if file := storage.store_for(root).stat(root):
                if (place := storage.absolute(root)) not in self._trees:
                    self._trees[place] = tree = ArchiveTree(root, self._access.max_record_size)
                    for entry in self._entries(file):
                        tree.add(entry, file.version)
                    self._mount(tree)
                return _inside(root, inner)
        return path

    def _mount(self, tree: ArchiveTree) -> None:
        storage.mount(tree.root, tree)
        for _ in range(_DEEPEST):
            if not self._open_inner(tree):
                break
        self._listener.omit("replaced archive members", tree.replaced)

    def _open_inner(self, tree: ArchiveTree) -> bool:
        """An archive in the tree becomes a folder. Numbered parts fill one together."""
        names = list(_files_under(tree.root))
        has_images = any(map(is_image_name, names))
        archives = {
            inner: file
            for inner in filter(values.is_archive_name, names)
            if (file := tree.stat(storage.join(tree.root, inner)))
            and not _is_packed_copy(file.path, tree, is_among_images=has_images)
        }
        if not archives or self._are_shards(list(archives.values())):
            return False
        folders, are_parts = _folders_for(list(archives)), _are_parts(archives)
        named = []  # the archives whose folders keep their names, and may become classes
        for inner, file in archives.items():
            entries = [one for one in self._entries(file) if not is_in_junk(one.name)]
            tree.discard(inner)
            folder, replaced = folders[inner], tree.replaced
            tops = {entry.name.rpartition("/")[0].partition("/")[0] for entry in entries}
            is_one_file = len(entries) == 1 and storage.name_of(folder) == entries[0].name
            if is_one_file or (are_parts and "" not in tops):  # train.csv.zip, or part1.zip
                folder, wrapper = posixpath.dirname(folder), ""
            else:
                wrapper = _wrapper(tops, inner)
                if not values.split_of_folder(storage.name_of(folder)):
                    named.append(inner)
            for entry in entries:
                name = posixpath.join(folder, entry.name[len(wrapper) :].lstrip("/"))
                tree.add(entry._replace(name=name), file.version)
            if are_parts and tree.replaced > replaced:
                raise TfrecError(f"{file.path} repeats the names of other files; unpack it first")
        if len(named) > 1:
            self._listener.note(f"{some_of(named, 3)}: each is read as a folder with its name")
        return True

    def _are_shards(self, files: list[Blob]) -> bool:
        chosen = self._options.from_
        if chosen:
            return chosen == "webdataset" and all(is_tar_name(file.path) for file in files)
        return are_shards(files)

    def _entries(self, file: Blob) -> Iterator[Entry]:
        from tfrec_cli.storage.archives.tars import tar_entries
        from tfrec_cli.storage.archives.zips import zip_entries

        self._access.versions.add(file)

        def scratch() -> str:
            self._scratch = self._scratch or self._access.scratch([file.path])
            self._copied.append(file.path)
            return self._scratch

        encoding, listener = self._options.text_encoding, self._listener
        limits = self._outer_limits.get(file.member) or Limits(file)
        with storage.open_blob(file) as stream:
            head = stream.read(4)
        if head.startswith(b"PK") or _has_split_parts(file):
            entries = zip_entries(file, in_place(file, scratch), encoding, limits)
        else:
            entries = tar_entries(file, scratch, self._access.max_record_size, encoding, limits)
        listener.begin(f"listing {storage.name_of(file.path)}", 0, "files")
        for entry in entries:
            listener.advance(1)
            if entry.member and values.is_archive_name(entry.name):
                self._outer_limits[entry.member] = limits
            yield entry


def _zips_of(path: str) -> list[str]:
    """Expand a pattern such as `*.zip` that no shell has expanded."""
    is_pattern = "*" in path and path.lower().endswith(".zip")
    return (storage.store_for(path).glob(path) if is_pattern else []) or [path]


def _is_packed_copy(path: str, tree: ArchiveTree, *, is_among_images: bool) -> bool:
    """Among images, a zip is likelier a backup, unless it is named like a split or a table."""
    unpacked = values.without_archive_suffix(path)
    if tree.is_dir(unpacked) or tree.stat(unpacked):
        return True
    is_needed = values.split_of_folder(storage.name_of(path)) or storage.suffix_of(unpacked)
    return is_among_images and path.lower().endswith(".zip") and not is_needed


def _are_parts(archives: Collection[str]) -> bool:
    patterns = {re.sub(r"\d+", "0", name) for name in archives}
    is_split = any(values.split_of_folder(storage.name_of(name)) for name in archives)
    return len(archives) > 1 and len(patterns) == 1 and not is_split


def _folders_for(archives: list[str]) -> dict[str, str]:
    """`img_train.tar` beside `img_val.tar` are the splits `train` and `val`."""
    folders = {name: values.without_archive_suffix(name) for name in archives}
    splits = [values.split_of_file(storage.name_of(folder)) for folder in folders.values()]
    are_plain = all(values.split_of_folder(storage.name_of(one)) for one in folders.values())
    are_distinct = len(splits) > 1 and len(set(splits)) == len(splits)
    if are_plain or not are_distinct or None in splits or "trainval" in splits:
        return folders
    if any(map(storage.suffix_of, folders.values())):  # train.csv.zip
        return folders
    pairs = zip(archives, splits, strict=True)
    return {name: posixpath.join(posixpath.dirname(name), str(split)) for name, split in pairs}


def _has_split_parts(file: Blob) -> bool:
    """The last part of a split zip is the one called .zip, and starts in the middle of a file."""
    return file.path.lower().endswith(".zip") and storage.is_file(f"{file.path[:-3]}z01")


def _files_under(root: str) -> Iterator[str]:
    return (posixpath.join(folder, name) for folder, names in walk(root) for name in names)


def _lone_archives(folder: str) -> list[str]:
    """The archives in a folder, unless it has other data too: they may be a copy of that."""
    archives = []
    for name in _files_under(folder):
        if _PART.search(name):
            return []
        if values.is_archive_name(name):
            archives.append(name)
        elif not (NOT_DATA.fullmatch(storage.name_of(name)) or name.endswith(_NO_SOURCE)):
            return []
    return archives


def _wrapper(tops: Iterable[str], archive: str) -> str:
    """The one folder that holds all of an archive, unless it is a split of the dataset."""
    top, *others = list(tops) or [""]
    own = values.split_of_folder(storage.name_of(archive))
    is_split = values.split_of_folder(top) not in (None, own)
    return "" if others or is_split else top


def _inside(root: str, inner: str) -> str:
    """The path of `inner` in an archive. It may omit a wrapping folder, or name an inner tar."""
    folders, files = storage.reader_for(root).entries(root)
    tops = {name for name in folders if not is_junk(name)}
    wrapper = _wrapper(tops | {"" for name in files if not is_junk(name)}, root)
    if not inner:
        return storage.join(root, wrapper)
    as_folders = "/".join(map(values.without_archive_suffix, inner.split("/")))
    paths = [storage.join(root, top, one) for one in (inner, as_folders) for top in ("", wrapper)]
    return next((path for path in paths if storage.is_dir(path) or storage.is_file(path)), paths[1])
