"""Telling WebDataset's shards from tars of folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.sample import Blob
from tfrec_cli.sources.files.survey import is_in_junk

_MEMBERS_PEEKED, _BYTES_PEEKED = 60, 4096
# What a labelling tool saves beside each image: YOLO's rows, and labelme's shapes.
_ANNOTATION = re.compile(rb'(?s)\W*\d+([ \t]+-?[\d.][\d.e+-]*){4}|.*"shapes"\s*:')
_OF_OTHER_KINDS = ("xml", "yaml", "yml", "csv", "names", "data", "mat", "parquet", "tar", "zip")


def is_tar_name(path: str) -> bool:
    return values.is_archive_name(path) and not path.lower().endswith(".zip")


def key_and_extension(name: str) -> tuple[str, str]:
    """`a/b.left.jpg` is the `left.jpg` of the sample `a/b`. Junk has no extension."""
    folder, slash, base = name.rpartition("/")
    key, _, extension = base.partition(".")
    return folder + slash + key, "" if is_in_junk(name) else extension.lower()


def are_shards(files: Sequence[Blob]) -> bool:
    if not all(is_tar_name(file.path) for file in files):
        return False
    samples = _first_samples(files[0])
    extensions = {extension for sample in samples.values() for extension in sample}
    if any(extension.rpartition(".")[2] == "cls" for extension in extensions):
        return True
    if not samples or not extensions.isdisjoint(_OF_OTHER_KINDS):
        return False
    if any(_ANNOTATION.match(head) for sample in samples.values() for head in sample.values()):
        return False
    # The members of a sample follow each other. The last one may be cut by the peeking.
    whole = list(samples.values())[:-1] or list(samples.values())
    numbered = (re.search(r"\.\d+\.", f".{extension}") for extension in extensions)  # cat.0.jpg
    are_grouped = all(len(sample) > 1 for sample in whole) and not any(numbered)
    is_flat = not any("/" in key for key in samples)  # folders may be classes
    if _are_numbered(files):
        return are_grouped or (is_flat and len(files) > 1)
    return are_grouped and is_flat


def _first_samples(file: Blob) -> dict[str, dict[str, bytes]]:
    """The extensions of each, with the start of its text files."""
    from tfrec_cli.storage.archives.entries import inner_name
    from tfrec_cli.storage.archives.tars import tar_members

    with storage.open_blob(file) as stream:
        if stream.read(2) == b"PK":
            return {}
    samples: dict[str, dict[str, bytes]] = defaultdict(dict)
    for header, read in islice(tar_members(file), _MEMBERS_PEEKED):
        key, extension = key_and_extension(inner_name(header.name))
        if header.isreg() and extension:
            is_text = extension in ("txt", "json")
            samples[key][extension] = read(min(header.size, _BYTES_PEEKED)) if is_text else b""
            if (last := extension.rpartition(".")[2]) in _OF_OTHER_KINDS:  # and it may be large
                return {key: {last: b""}}
    return samples


def _are_numbered(files: Sequence[Blob]) -> bool:
    """`shard-000.tar` and `00000.tar` are shards, and `0.tar` or `n01440764.tar` may be a class."""
    stems = (values.without_archive_suffix(storage.name_of(file.path)) for file in files)
    return all(re.fullmatch(r"(.*[-_.])?0\d{2,}", stem) for stem in stems)
