"""WebDataset: tars in which the files of one sample share their name up to its first dot."""

from collections.abc import Callable, Iterator
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.names import LAYOUT_FILE
from tfrec_cli.sources.files.shardfiles import shard_files
from tfrec_cli.sources.formats.containers import ContainerSource
from tfrec_cli.sources.formats.table.packed import PackedRows
from tfrec_cli.sources.formats.table.parsing import Table
from tfrec_cli.sources.formats.webdataset.minusone import with_labels_settled
from tfrec_cli.sources.formats.webdataset.shards import are_shards, is_tar_name
from tfrec_cli.sources.kind import Found, Match, Source


class WebDatasetSource(ContainerSource):
    """A tar, a folder of them, or a pattern."""

    noun = "tar files"

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir and source.survey.images:
            return None
        files = self.files(source) if source.is_dir or is_tar_name(source.path) else []
        is_pattern = not (source.is_dir or storage.is_file(source.path))
        is_export = source.is_dir and storage.is_file(storage.join(source.path, LAYOUT_FILE))
        is_own = files and (is_pattern or is_export or source.more_paths or are_shards(files))
        return Match(storage.name_of(files[0].path)) if is_own else None

    def files(self, source: Source) -> list[Blob]:
        return shard_files(source, is_tar_name)

    def read(self, source: Source) -> Iterator[Found]:
        self._tables: dict[str, Table] = {}
        yield from super().read(source)
        for split, table in with_labels_settled(source, self._tables).items():
            yield from super().read_table(source, table, split)
        self.note_surprises(source)

    def read_table(self, source: Source, table: Table, split: str) -> Iterator[Found]:
        """A split waits for the others, as it takes all to tell what the label -1 means."""
        self._tables[split] = table
        return iter(())

    def workers(self) -> tuple[Callable[..., PackedRows], Callable[..., Any]]:
        from tfrec_cli.sources.formats.webdataset.tarsamples import exported_rows, pack_rows

        return pack_rows, exported_rows
