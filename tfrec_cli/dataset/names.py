"""What the files of a dataset are called.

Nothing but a shard may match `train*`, `*.record*` or `*.tfrec*`: people read with such globs.
"""

import os
import re
from collections.abc import Container
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import UsageError
from tfrec_cli.records.compression import SUFFIXES

DEFAULT_SHARD_NAME = "{split}-{index}-of-{total}.tfrecord"
UNFINISHED_EXTRACT = "_unfinished-extract.txt"  # in a folder that `extract` is filling
HASHES_FILE = "samples.hashes"
LAYOUT_FILE = "export.json"  # beside the shards of another container
_SINGLE_FILE = re.compile(r"(.*)\.(?:tfrecords?|tfrec|record)(\.gz|\.zz)?", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d+)(.*)")
_SHARD_LIKE = re.compile(r"\.(tfrec|records?(?![a-z]))|\d-of-\d", re.IGNORECASE)
_SIDECAR_SUFFIXES = frozenset(
    (
        *(".json", ".jsonl", ".txt", ".pbtxt", ".idx", ".index", ".tfindex", ".md", ".csv"),
        *(".yaml", ".yml", ".html", ".py", ".log", ".crc", ".md5", ".sha256", ".dvc", ".parquet"),
        ".hashes",
    )
)


class Place(NamedTuple):
    """Where a dataset's files go: a folder of its own, or beside one file."""

    folder: str
    file: str | None = None

    @classmethod
    def of(cls, out: str) -> "Place":
        if _SINGLE_FILE.fullmatch(storage.name_of(out)) and not storage.is_dir(out):
            return cls(storage.parent(storage.normal(out)), storage.name_of(out))
        return cls(storage.normal(out))

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def sidecar(self, name: str) -> str:
        """`labels.txt` in a folder of its own, and `labels.test.txt` beside `test.record`."""
        single = _SINGLE_FILE.fullmatch(self.file or "")
        if not single:
            return name
        stem, dot, suffix = name.partition(".")
        tag = re.sub(r"\.(?=record|tfrec)", "_", f".{single[1]}", flags=re.IGNORECASE)
        return f"{stem}{tag}{dot}{suffix}"

    @property
    def manifest(self) -> str:
        return self.path(self.sidecar("manifest.json"))

    @property
    def journal(self) -> str:
        return self.path(self.sidecar("_journal.json"))

    @property
    def staging(self) -> str:
        return self.path(self.sidecar("_staging"))

    @property
    def implied_compression(self) -> str | None:
        return {".gz": "gzip", ".zz": "zlib"}.get(storage.suffix_of(self.file or ""))

    def __str__(self) -> str:
        return self.path(self.file or "")


def shard_name(
    template: str, split: str, compression: str, *, index: int, total: int, count: int
) -> str:
    try:
        name = template.format(split=split, index=_Padded(index), total=_Padded(total), count=count)
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise UsageError(
            f'--shard-name: cannot fill in "{template}"; it takes {{split}}, '
            f"{{index}}, {{total}} and {{count}}"
        ) from error
    if not name or os.path.basename(name) != name or is_sidecar(name):
        raise UsageError(f'--shard-name: "{name}" would not be taken for a shard in OUT')
    return name.removesuffix(SUFFIXES[compression]) + SUFFIXES[compression]


class _Padded(int):
    def __format__(self, spec: str) -> str:
        return format(int(self), spec or "05d")


def index_name(shard: str) -> str:
    stem = re.sub(r"\.(tfrecords?|tfrec|record)", "", shard, flags=re.IGNORECASE)
    return f"index/{stem}.idx"


def is_staging(name: str) -> bool:
    return name == "_staging" or name.startswith("_staging.")


def is_journal(name: str) -> bool:
    return name.startswith("_journal.") and name.endswith(".json")


def is_hashes_name(name: str) -> bool:
    return name.startswith("samples.") and name.endswith(".hashes")


def companion_of(name: str, beside: Container[str]) -> str | None:
    """The shard beside it that a file is named after, as `a.tfrecord.sha1` is."""
    starts = (name[: cut.start()] for cut in re.finditer("[._](?=[^\\W\\d])", name))
    shards = (start for start in starts if start in beside and is_named_like_shard(start))
    return None if name.endswith((".gz", ".zz")) else next(shards, None)


def is_sidecar(name: str) -> bool:
    if name.startswith(".") or name.endswith("~"):
        return True
    return storage.suffix_of(name) in _SIDECAR_SUFFIXES


def is_named_like_shard(name: str) -> bool:
    return _SHARD_LIKE.search(name) is not None and not is_sidecar(name)


class Numbered(NamedTuple):
    """A name such as `train-00002-of-00008.tfrecord`, taken apart."""

    prefix: str
    number: str
    total: str
    suffix: str

    def sibling(self, number: int) -> str:
        return f"{self.prefix}{number:0{len(self.number)}d}-of-{self.total}{self.suffix}"


def numbered(name: str) -> Numbered | None:
    match = _NUMBERED.fullmatch(name)
    return Numbered(*match.groups()) if match else None
