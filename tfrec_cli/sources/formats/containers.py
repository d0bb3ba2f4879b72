"""What Parquet and WebDataset share as sources: they are tables that hold their files."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.sources.files.shardfiles import refuse_gaps, split_of_shard
from tfrec_cli.sources.formats.table.packed import PackedRows, PackedTable
from tfrec_cli.sources.formats.table.source import TableSource
from tfrec_cli.sources.kind import Found, Source
from tfrec_cli.storage.archives import scratch_file

_FOR_TEXT = ("columns", "shape", "channels_first")


class RowsTask(NamedTuple):
    """One of `parts` parts of a file, to be read in a worker."""

    file: Blob
    scratch: str
    named: tuple[str, ...]  # the columns that options name
    largest: int  # bytes of one file in it
    text_encoding: str | None
    part: int = 0
    parts: int = 1

    @property
    def spool(self) -> str:
        return scratch_file(self.scratch, self.file.path, "cells", self.part)


class ContainerSource(TableSource):
    """Shards of a table that holds its files. `extract` writes them too, and those are records."""

    options = ()
    borrows = tuple(name for name in TableSource.options if name not in _FOR_TEXT)
    noun = ""  # what messages call its files

    def files(self, source: Source) -> list[Blob]:
        raise NotImplementedError

    def tasks(self, whole: RowsTask, workers_for_it: int) -> list[RowsTask]:
        return [whole]

    def workers(self) -> tuple[Callable[..., PackedRows], Callable[..., Any]]:
        """The function that packs a task's rows, and the one that gives an export's cells."""
        raise NotImplementedError

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.formats.exported import find_layout, read_exported

        if not (files := self.files(source)):
            raise TfrecError(f"{source.path}: no {self.noun} here")
        source.used(*(file.path for file in files))
        pack, cells_of = self.workers()
        of_tables = (one for one in self.borrows if one != "polygons")  # records take that too
        has_table_options = any(map(source.options.is_given, of_tables))
        if not has_table_options and (found := find_layout(source, files)):
            yield from read_exported(source, files, found, cells_of)
            return
        refuse_gaps(source, files)
        splits: dict[str, list[PackedRows]] = defaultdict(list)
        for rows in source.records.run(pack, self._tasks(source, files), lambda one: one.file.path):
            splits[split_of_shard(source, rows.file.path)].append(rows)
            source.listener.not_stored.update(rows.not_stored)
        for split in list(splits):
            parts = splits.pop(split)
            if any(part.count for part in parts):
                yield from self.read_table(source, PackedTable(parts[0].file.path, parts), split)
        self.note_surprises(source)

    def _tasks(self, source: Source, files: list[Blob]) -> list[RowsTask]:
        access, options = source.records, source.options
        scratch = access.scratch(file.path for file in files)
        named = tuple(
            filter(None, (options.label_column, options.split_column, options.mask_column))
        )
        settings = scratch, named, access.max_record_size, options.text_encoding
        share = math.ceil(access.workers / len(files))
        return [task for file in files for task in self.tasks(RowsTask(file, *settings), share)]
