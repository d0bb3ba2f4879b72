"""`extract --as parquet|webdataset|arrayrecord`: workers each write whole shards of a container."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import import_name
from tfrec_cli.dataset.classfiles import classes_of, label_lines
from tfrec_cli.dataset.exports import ExportLayout
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import Manifest, ShardEntry
from tfrec_cli.dataset.names import LAYOUT_FILE
from tfrec_cli.dataset.spans import OffsetIndex, Span
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.extract.containers.base import Container, ShardTask
from tfrec_cli.ops.extract.containers.columns import MOST_CLASSES, Contents, Rows, survey_spans
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.ops.shard.inorder import SpanFeed
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.output import Sharding
from tfrec_cli.pipeline.plan import plan_shards

CONTAINERS = {
    "parquet": "tfrec_cli.ops.extract.containers.parquet:ParquetContainer",
    "webdataset": "tfrec_cli.ops.extract.containers.webdataset:WebDatasetContainer",
    "arrayrecord": "tfrec_cli.ops.extract.containers.arrayrecord:ArrayRecordContainer",
}
_LABELS_FILE = "labels.txt"


class _Planned(NamedTuple):
    name: str
    split: str
    first: int  # the number of its first record in the export
    spans: list[Span]


class ContainerExport:
    """Plans and writes one dataset's shards in one container format."""

    def __init__(
        self, kind: str, sharding: Sharding, executor: Executor, listener: Listener
    ) -> None:
        self._container: Container = import_name(CONTAINERS[kind])()
        self._sharding, self._executor, self._listener = sharding, executor, listener

    def write(
        self,
        dataset: ShardSet,
        files: Sequence[OffsetIndex],
        spec: RecordSpec,
        folder: OutputFolder,
    ) -> int:
        """Return the number of records."""
        planned, classes = list(self._plan(files)), classes_of(dataset)
        if not (total := sum(file.records for file in files)):
            return 0
        splits = dict.fromkeys(_safe_split_name(one.split) for one in planned)
        sidecars = self._container.sidecars(splits, None)
        for name in (LAYOUT_FILE, _LABELS_FILE, *sidecars, *(shard.name for shard in planned)):
            folder.refuse_existing(name)
        rows = self._rows(planned, spec, dataset, total) if self._container.has_columns else None
        sidecars = self._container.sidecars(splits, rows)
        paths = folder.reserve([one.name for one in planned])
        self._executor.require_shared(paths)
        tasks = [
            ShardTask(path, one.first, one.spans, rows)
            for path, one in zip(paths, planned, strict=True)
        ]
        self._listener.begin("extracting", total, "records")
        write, advance = self._container.write_anywhere, self._listener.advance
        sizes = run_all(self._executor, write, tasks, lambda task: task.path, advance)
        entries = [
            ShardEntry(one.name, one.split, sum(span.records for span in one.spans), size, "")
            for one, size in zip(planned, sizes, strict=True)
        ]
        manifest = Manifest(
            entries, classes=classes, features=dataset.features, kinds=dataset.kinds
        )
        if dataset.features:
            manifest = replace(manifest, schema=dataset.manifests[0].schema, recipe=dataset.recipe)
        if (names := rows.classes if rows else classes) and max(names.values()) < MOST_CLASSES:
            sidecars[_LABELS_FILE] = label_lines(names)
        layout = (
            ExportLayout(manifest, rows.columns, rows.boxes) if rows else ExportLayout(manifest)
        )
        for name, data in (sidecars | {LAYOUT_FILE: layout.dumps()}).items():
            folder.create(name).write(data)
        return total

    def _plan(self, files: Sequence[OffsetIndex]) -> Iterator[_Planned]:
        splits, first = list(dict.fromkeys(file.shard.split for file in files)), 0
        words = {split: _safe_split_name(split) for split in splits}
        if clashing := [word for word, count in Counter(words.values()).items() if count > 1]:
            raise TfrecError(f'two splits would both be called "{clashing[0]}"; see --split')
        for split in splits:
            feed = SpanFeed(split, [file for file in files if file.shard.split == split], "")
            shards = plan_shards(feed, self._sharding.shard_count(feed.size))
            for number, (_, start, stop) in enumerate(shards):
                name = self._container.shard_name(words[split], number, len(shards))
                yield _Planned(name, split, first + start, feed.spans(start, stop))
            first += len(feed)

    def _rows(
        self, planned: list[_Planned], spec: RecordSpec, dataset: ShardSet, total: int
    ) -> Rows:
        """All records are looked at first, as a column has one type in all shards."""
        self._listener.begin("reading", total, "records")
        tasks = [(span, spec) for shard in planned for span in shard.spans]
        contents, advance = Contents(), self._listener.advance
        for part in run_all(
            self._executor, survey_spans, tasks, lambda t: t[0].shard.name, advance
        ):
            contents.merge(part)
        rows = contents.rows(spec, dataset.name)
        for note in (*rows.shortcomings(), *self._container.notes(rows)):
            self._listener.note(note)
        kept = {column.key for column in rows.columns if column.is_typeless_if_null}
        lost = (count for key, count in contents.typeless.items() if key not in kept)
        self._listener.omit("typeless features", sum(lost))
        return rows


def _safe_split_name(split: str) -> str:
    """Hugging Face takes no other characters in a split's name."""
    return re.sub(r"\W", "_", split)


def first_records(files: Sequence[OffsetIndex], limit: int | None) -> list[OffsetIndex]:
    if limit is None:
        return list(files)
    chosen = []
    for file in files:
        if file.records > limit:
            if file.kept is None:
                file = file.only(b"\1" * limit)
            else:
                file = file._replace(kept=file.kept[:limit])
        limit -= file.records
        chosen.append(file)
    return chosen
