"""Preparing records in worker processes, and getting them back in their order."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.dataset.firstrecords import place_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.ops.extract.export import Export, ExportRecord
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.selection import ChosenRecord, SkimmedRecord
from tfrec_cli.pipeline.executors.base import Executor, Tick, WorkerDeath
from tfrec_cli.pipeline.executors.running import ATTEMPTS, map_with_retries
from tfrec_cli.records.crc import CRC32C_POLYNOMIAL, crc32c, join_crcs
from tfrec_cli.records.framing import OVERHEAD, unframed
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import Position, damage_in
from tfrec_cli.storage.openfiles import read_at

Outcome = tuple[ExportRecord, Any]  # with what was prepared, or the SampleError
_Task = list[ChosenRecord | SkimmedRecord]  # of one shard
_TASK_BYTES, _TASK_RECORDS = 8 << 20, 256
_WORTH_READING_AGAIN = 16 << 10


class _Done(NamedTuple):
    shard: Shard
    outcomes: list[Outcome]
    size: int  # of the records that the worker has read, with their checksum
    crc: int
    damage: TfrecError | None  # which ended the task


def prepared_here(records: Iterator[ChosenRecord], writer: Export[Any]) -> Iterator[Outcome]:
    return (_prepared(writer, *record) for record in records)


class Preparation:
    """Hands records to workers. A worker reads a large one itself, as a pipe is slower."""

    def __init__(self, writer: Export[Any], folder: OutputFolder, executor: Executor) -> None:
        drafts = writer.drafts_in(folder) if executor.is_local or not folder.is_temporary else None
        executor.require_shared([drafts.folder] if drafts else ())
        self._prepare = partial(_prepare_all, writer.for_workers(), drafts)
        self._executor = executor
        self._failure: Exception | None = None
        self._places: list[str] = []  # where each task begins
        self._read: dict[Shard, tuple[int, int]] = {}  # the records and the checksum so far

    def outcomes(self, records: Iterator[ChosenRecord | SkimmedRecord]) -> Iterator[Outcome]:
        waiting: dict[int, _Done] = {}
        turn = 0
        for number, result in map_with_retries(self._executor, self._prepare, self._tasks(records)):
            if isinstance(result, WorkerDeath):
                place = f"{self._places[number]}, or one soon after it"
                raise TfrecError(f"{place}: {result.cause}, {ATTEMPTS} times")
            waiting[number] = result
            while done := waiting.pop(turn, None):
                yield from done.outcomes
                if done.damage:
                    raise done.damage
                count, crc = self._read.get(done.shard, (0, 0))
                crc = join_crcs(crc, done.crc, done.size, CRC32C_POLYNOMIAL)
                self._read[done.shard], turn = (count + len(done.outcomes), crc), turn + 1
        if self._failure:
            raise self._failure

    def compare_with_manifests(self, shards: Sequence[Shard], note: Callable[[str], None]) -> None:
        """For shards that were only skimmed, once the workers have read all of them."""
        for shard in shards:
            if difference := shard.difference(*self._read.get(shard, (0, 0))):
                note(str(difference))

    def _tasks(self, records: Iterator[ChosenRecord | SkimmedRecord]) -> Iterator[_Task]:
        """An error ends them, and waits until the records before it are written."""
        task: _Task = []
        size, can_read = 0, cache(Shard.is_seekable)
        try:
            for record in records:
                number, shard, position, payload = record
                is_full = size >= _TASK_BYTES or len(task) == _TASK_RECORDS
                if task and (is_full or shard is not task[0][1]):
                    yield task
                    task, size = [], 0
                if not task:
                    self._places.append(place_of(shard, position))
                size += (own := payload if isinstance(payload, int) else len(payload))
                is_large = isinstance(payload, bytes) and own >= _WORTH_READING_AGAIN
                is_read = is_large and can_read(shard)
                task.append((number, shard, position, own) if is_read else record)
        except (TfrecError, OSError) as error:
            self._failure = error
        if task:
            yield task


def _prepare_all(writer: Export[Any], drafts: Drafts | None, task: _Task, _: Tick) -> _Done:
    outcomes: list[Outcome] = []
    size = crc = 0
    for number, shard, position, sent in task:
        if isinstance(sent, int):
            data = read_at(shard.file.path, shard.file, position.offset, wanted := sent + OVERHEAD)
            if len(data) != wanted or (payload := unframed(data)) is None:
                damage = damage_in(data, wanted, position).at(shard.name)
                return _Done(shard, outcomes, size, crc, damage)
            size, crc = size + wanted, crc32c(data, crc)
        else:
            payload = sent
        record, prepared = _prepared(writer, number, shard, position, payload)
        if isinstance(prepared, SampleError):
            outcomes.append((record.without_content(), prepared))
        else:
            outcomes.append(writer.packed(record, prepared, drafts))
    return _Done(task[0][1], outcomes, size, crc, None)


def _prepared(
    writer: Export[Any], number: int, shard: Shard, position: Position, payload: bytes
) -> Outcome:
    record = ExportRecord(number, shard.split, place_of(shard, position), parse(payload), payload)
    try:
        return record, writer.prepare(record)
    except SampleError as error:
        return record, error
