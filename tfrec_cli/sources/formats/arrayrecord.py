"""ArrayRecord files, which Grain and TFDS use. Their records are read as any others are."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Blob
from tfrec_cli.sources.files.shardfiles import refuse_gaps, shard_files
from tfrec_cli.sources.formats.records.source import RecordsSource
from tfrec_cli.sources.kind import Found, Match, Source, SourceKind

_NAME = re.compile(r"\.array[-_]?records?(-\d+-of-\d+)?$", re.IGNORECASE)
_RIEGELI = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"  # how its container format starts
_RECORDS_AT_ONCE = 64


class ArrayRecordSource(SourceKind):
    """A file, a folder of them, or a pattern."""

    borrows = RecordsSource.options

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            paths = [] if source.survey.images else source.survey.files("", depth=1)
            return Match.by_first(list(filter(_NAME.search, paths)))
        is_own = _NAME.search(source.path) or _starts_like_one(source.files.stat(source.path))
        return Match(source.path) if is_own else None

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.formats.exported import find_layout, read_exported

        if not (files := shard_files(source, _NAME.search)):
            raise TfrecError(f"{source.path}: no ArrayRecord files here")
        if not (found := find_layout(source, files)):
            refuse_gaps(source, files)
        return read_exported(source, files, found, _payloads)


def _starts_like_one(file: Blob | None) -> bool:
    return bool(file and file.size and storage.read(file.path, len(_RIEGELI)) == _RIEGELI)


def _payloads(file: Blob, *_: Any) -> Iterator[bytes]:
    library = require(
        "array_record.python.array_record_module", "arrayrecord", "reading ArrayRecord"
    )
    with contextlib.ExitStack() as stack:
        path = file.path
        if not storage.is_on_disk(file):  # the library opens only files on disk
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(stack.enter_context(storage.open_blob(file)), copy)
            copy.flush()
            path = copy.name
        try:
            reader = library.ArrayRecordReader(path, "readahead_buffer_size:0,max_parallelism:0")
            if not reader.ok():
                reader.close()  # which raises the cause
            count = reader.num_records()
            for start in range(0, count, _RECORDS_AT_ONCE):
                yield from reader.read(start, min(start + _RECORDS_AT_ONCE, count))
            reader.close()
        except (RuntimeError, ValueError, IndexError) as error:
            cause = str(error).partition(";")[0]
            raise TfrecError(
                f"{file.path}: cut short, damaged or not ArrayRecord: {cause}"
            ) from error
