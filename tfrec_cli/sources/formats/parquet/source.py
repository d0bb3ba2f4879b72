"""Parquet files, and the folders of them that Hugging Face publishes."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import some_of
from tfrec_cli.sources.files.shardfiles import shard_files, split_of_shard
from tfrec_cli.sources.formats.containers import ContainerSource, RowsTask
from tfrec_cli.sources.formats.table.packed import PackedRows
from tfrec_cli.sources.kind import Certainty, Match, Source

_SUFFIXES = (".parquet", ".parq", ".pq")
_LEAST_PART = 16 << 20
_MOST_WAYS = 3


def _is_parquet_name(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def _ways_among_versions(source: Source, files: list[Blob]) -> list[Way]:
    """A version is the first folder in which the files differ, where that is no split."""
    folders = sorted({storage.parent(source.survey.relative(file.path)) for file in files})
    depth = len(posixpath.commonprefix([folder.split("/") for folder in folders]))
    versions = sorted({"/".join(folder.split("/")[: depth + 1]) for folder in folders})
    each = [storage.join(source.path, one) for one in versions]
    everything = [f"{source.path}/**/*{storage.suffix_of(files[0].path)}"]
    are_apart = "." not in versions and not any(
        values.split_of_folder(storage.name_of(one)) or one.count("/") < depth for one in versions
    )
    ways = [Way(f"to read {one} alone", {"source": [one]}) for one in each if are_apart]
    return [*ways[:_MOST_WAYS], Way("to merge them", {"source": each if are_apart else everything})]


class ParquetSource(ContainerSource):
    """Rows with their images in them, or with the paths of images."""

    noun = "Parquet files"

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            return Match(source.path) if _is_parquet_name(source.path) else None
        paths = source.survey.files(*_SUFFIXES)
        if source.survey.images:
            paths = [path for path in paths if storage.stem_of(path) == "metadata"]
        return Match.by_first(paths, Certainty.LIKELY)

    def files(self, source: Source) -> list[Blob]:
        files = shard_files(source, _is_parquet_name)
        if not source.is_dir:
            return files
        folders: dict[str, set[str]] = defaultdict(set)
        for file in files:
            parts = source.survey.relative(file.path).split("/")[:-1]
            own = (part for part in parts if "=" not in part and not values.split_of_folder(part))
            folders[split_of_shard(source, file.path)].add("/".join(own))
        for split, found in folders.items():
            if len(found) > 1 and split != values.DEFAULT_SPLIT:
                raise TfrecError(
                    f"{source.path} has a split {split} in each of {some_of(sorted(found), 3)}, "
                    "which may be versions of one dataset",
                    ways=_ways_among_versions(source, files),
                )
        return files

    def tasks(self, whole: RowsTask, workers_for_it: int) -> list[RowsTask]:
        parts = 1 if whole.file.member else min(workers_for_it, whole.file.size // _LEAST_PART + 1)
        return [whole._replace(part=part, parts=parts) for part in range(parts)]

    def workers(self) -> tuple[Callable[..., PackedRows], Callable[..., Any]]:
        from tfrec_cli.sources.formats.parquet.rowgroups import exported_rows, pack_rows

        return pack_rows, exported_rows
