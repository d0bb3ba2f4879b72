"""Preparing records in worker processes, and getting them back in their order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.dataset.examples import place_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.ops.extract.export import Export, ExportRecord
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.selection import ChosenRecord
from tfrec_cli.pipeline.executors.base import Executor, InlineExecutor, Tick, WorkerDeath
from tfrec_cli.records.example import parse
from tfrec_cli.records.framing import OVERHEAD, unframed
from tfrec_cli.records.reader import Position

Outcome = tuple[ExportRecord, Any]  # with what was prepared, or the SampleError
_Sent = tuple[int, Shard, Position, bytes | int]  # with its payload, or only the size of that
_TASK_BYTES, _TASK_RECORDS = 8 << 20, 256
_WORTH_READING_AGAIN = 16 << 10


def prepared_records(
    records: Iterator[ChosenRecord], writer: Export[Any], folder: OutputFolder, executor: Executor
) -> Iterator[Outcome]:
    if isinstance(executor, InlineExecutor):
        yield from (_prepared(writer, *record) for record in records)
        return
    places: dict[int, str] = {}
    failures: list[Exception] = []

    def tasks() -> Iterator[list[_Sent]]:
        for number, task in enumerate(_tasks(records, failures)):
            places[number] = place_of(*task[0][1:3])
            yield task

    prepare = partial(_prepare_all, writer.for_workers(), writer.drafts_in(folder))
    done: dict[int, list[Outcome]] = {}
    turn = 0
    for number, outcomes in executor.map(prepare, tasks()):
        place = places.pop(number)
        if isinstance(outcomes, WorkerDeath):
            raise TfrecError(f"{place}, or one soon after it: {outcomes.cause}")
        done[number] = outcomes
        while turn in done:
            yield from done.pop(turn)
            turn += 1
    if failures:
        raise failures[0]


def _tasks(records: Iterator[ChosenRecord], failures: list[Exception]) -> Iterator[list[_Sent]]:
    """An error ends them, and waits in `failures` until the records before it are written."""
    task: list[_Sent] = []
    size, is_plain = 0, dict[Shard, bool]()
    try:
        for number, shard, position, payload in records:
            if shard not in is_plain:
                is_plain[shard] = storage.is_on_disk(shard.file) and shard.is_uncompressed()
            is_sent = len(payload) < _WORTH_READING_AGAIN or not is_plain[shard]
            task.append((number, shard, position, payload if is_sent else len(payload)))
            if (size := size + len(payload)) >= _TASK_BYTES or len(task) == _TASK_RECORDS:
                yield task
                task, size = [], 0
    except (TfrecError, OSError) as error:
        failures.append(error)
    if task:
        yield task


def _prepare_all(
    writer: Export[Any], drafts: Drafts | None, task: list[_Sent], _: Tick
) -> list[Outcome]:
    outcomes = []
    for number, shard, position, sent in task:
        payload = sent if isinstance(sent, bytes) else _read_again(shard, position, sent)
        record, prepared = _prepared(writer, number, shard, position, payload)
        if isinstance(prepared, SampleError):
            outcomes.append((record.without_content(), prepared))
        else:
            outcomes.append(writer.packed(record, prepared, drafts))
    return outcomes


def _read_again(shard: Shard, position: Position, size: int) -> bytes:
    """This is quicker than the way through a pipe."""
    data = storage.read_blob(shard.file._replace(offset=position.offset, size=size + OVERHEAD))
    if (payload := unframed(data)) is None:
        raise TfrecError(f"{place_of(shard, position)}: it changed while it was read")
    return payload


def _prepared(
    writer: Export[Any], number: int, shard: Shard, position: Position, payload: bytes
) -> Outcome:
    record = ExportRecord(number, shard.split, place_of(shard, position), parse(payload), payload)
    try:
        return record, writer.prepare(record)
    except SampleError as error:
        return record, error
