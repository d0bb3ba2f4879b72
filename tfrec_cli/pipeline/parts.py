"""What a worker does: write one part of a shard and leave a receipt, or join a shard's parts."""

import base64
import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import time
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.hashes import Hashes, hash_of
from tfrec_cli.core.typed import as_typed
from tfrec_cli.dataset.offsets import write_index
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.pipeline.plan import Made, ShardRange, Work
from tfrec_cli.records.compression import Checksum, trailer
from tfrec_cli.records.crc import CRC32C_POLYNOMIAL, crc32c, join_crcs
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.writer import RecordWriter
from tfrec_cli.version import VERSION

_TICK_SECONDS = 0.1
_LIBRARIES = {  # how the name of each distribution starts, and its package
    **{f"{name}-": name for name in ("numpy", "isal", "scipy", "pycocotools", "av", "shapely")},
    **{f"{name}-": name for name in ("tifffile", "imagecodecs", "pillow_heif", "simplejpeg")},
    "pillow-": "PIL",
    "protobuf-": "google",
    "cykooz": "cykooz_resizer",
}


class Task(NamedTuple):
    """What a worker needs to write one part of a shard."""

    cut: ShardRange
    works: list[Work | Problem]  # a problem stands for one record that kills its worker
    opens: bool  # whether the part starts its shard
    closes: bool  # whether it is the whole shard
    step: int
    compression: str
    with_index: bool
    staging: str
    errors_allowed: float

    def digest(self) -> str:
        place = self.cut[1:], self.opens, self.closes
        settings = place, self.step, self.compression, self.with_index
        digest = hashlib.sha256(repr((library_versions(), settings)).encode())
        for work in self.works:
            if not isinstance(work, Problem):
                digest.update(b"".join(work.identity()))
        return digest.hexdigest()


class _StoredReceipt(NamedTuple):
    head: tuple[ShardRange, str, str, int, int, int, Checksum, bool]
    problems: list[Problem]
    tally: dict[str, int]
    shapes: list[tuple[Any, ...]]
    hashes: tuple[bytes, bytes, bytes, bytes, bytes]


class Receipt(NamedTuple):
    """A finished part's size, checksums and report, with a digest of all that went into it."""

    cut: ShardRange
    digest: str
    part: str  # its name in the staging folder
    records: int
    size: int
    crc: int
    checksum: Checksum
    closed: bool
    report: Report

    def dumps(self) -> bytes:
        problems = [one.without_secrets() for one in self.report.problems]
        report = problems, self.report.tally, sorted(self.report.shapes)
        hashes = [base64.b64encode(column).decode() for column in self.report.hashes]
        return json.dumps((self[:-1], *report, hashes)).encode()

    @classmethod
    def loads(cls, data: bytes) -> "Receipt":
        head, problems, tally, shapes, hashes = as_typed(json.loads(data), _StoredReceipt)
        report = Report(
            problems, shapes=set(shapes), hashes=Hashes(*(array("Q", one) for one in hashes))
        )
        report.tally.update(tally)
        report.errors = sum(problem.is_error for problem in problems)
        return cls(*head, report)


@functools.cache
def library_versions() -> tuple[str, ...]:
    """From the names of the installed distributions: importing them would take ten times longer."""
    found = filter(None, map(importlib.util.find_spec, _LIBRARIES.values()))
    places = [place for spec in found for place in spec.submodule_search_locations or ()]
    names = (name for folder in set(map(os.path.dirname, places)) for name in os.listdir(folder))
    return VERSION, *sorted(name for name in names if name.lower().startswith(tuple(_LIBRARIES)))


def run_task(task: Task, tick: Tick) -> Receipt | Report:
    """Return the receipt, or only the report if there were too many errors to go on."""
    if not (storage.is_url(task.staging) or storage.is_dir(task.staging)):
        import socket

        raise TfrecError(
            f"{task.staging} is not there on {socket.gethostname()}; "
            "OUT must stay in place, and be shared by all machines of a cluster"
        )
    # The name is new each time, as a worker that is presumed dead may still be writing.
    part, store = f"{os.urandom(10).hex()}.part", storage.store_for(task.staging)
    path, report = storage.join(task.staging, part), Report()
    try:
        with store.create(path) as stream:
            writer = _write_part(task, stream, report, tick)
    except Exception:
        with contextlib.suppress(OSError):
            store.remove(path)  # it may be what has filled the disk
        raise
    if report.errors > task.errors_allowed:
        return report
    written = writer.records, writer.size, writer.crc, writer.deflater.checksum
    if writer.sizes is not None:
        store.write(f"{path}.index", writer.sizes.tobytes())
    receipt = Receipt(task.cut, task.digest(), part, *written, task.closes, report)
    store.write(f"{path}.receipt", receipt.dumps())
    return receipt


def _write_part(task: Task, stream: BinaryIO, report: Report, tick: Tick) -> RecordWriter:
    writer = RecordWriter(
        stream, task.compression, first_part=task.opens, keeps_sizes=task.with_index
    )
    done, told, next_tick = 0, 0, time.monotonic() + _TICK_SECONDS
    add_hash = report.hashes.record.append
    for done, record in enumerate(chain.from_iterable(_runs(task, report)), 1):
        if record is not None:
            for one in record if isinstance(record, list) else (record,):
                writer.add(one)
                add_hash(hash_of(memoryview(one)[HEADER_SIZE:-FOOTER_SIZE]))
        elif report.errors > task.errors_allowed:
            break
        if done % task.step == 0:
            writer.end_piece()
        if time.monotonic() > next_tick:
            tick(done - told)
            told, next_tick = done, time.monotonic() + _TICK_SECONDS
    if task.closes:
        writer.end_file()
    else:
        writer.end_piece()
    tick(done - told)
    return writer


def _runs(task: Task, report: Report) -> Iterator[Iterable[Made]]:
    for work in task.works:
        if isinstance(work, Problem):
            report.skip(work)
            yield [None]
        else:
            yield work.records(report)


def try_work(work: Work, _: Tick) -> tuple[int, int]:
    """Make the records and keep only their number and bytes."""
    made = (one if isinstance(one, list) else [one] for one in work.records(Report()) if one)
    sizes = list(map(len, chain.from_iterable(made)))
    return len(sizes), sum(sizes)


class JoinTask(NamedTuple):
    """The parts of one shard, to be joined into one file."""

    parts: list[Receipt]
    compression: str
    staging: str
    with_index: bool


class JoinedShard(NamedTuple):
    """A whole shard in the staging folder."""

    name: str
    size: int
    crc: int
    index_name: str | None


def join_parts(task: JoinTask, _: Tick) -> JoinedShard:
    closed = task.parts[0].closed
    tail = b"" if closed else trailer(task.compression, (part.checksum for part in task.parts))
    store = storage.store_for(task.staging)
    path = store.concatenate(
        [(storage.join(task.staging, p.part), p.size) for p in task.parts], tail
    )
    crc = 0
    for part in task.parts:
        crc = join_crcs(crc, part.crc, part.size, CRC32C_POLYNOMIAL)
    size = sum(part.size for part in task.parts) + len(tail)
    index = f"{os.urandom(10).hex()}.part.index" if task.with_index else None
    if index:
        listed = (store.read(storage.join(task.staging, f"{p.part}.index")) for p in task.parts)
        sizes = chain.from_iterable(array("Q", data) for data in listed)
        write_index(sizes, storage.join(task.staging, index))
    return JoinedShard(storage.name_of(path), size, crc32c(tail, crc), index)
