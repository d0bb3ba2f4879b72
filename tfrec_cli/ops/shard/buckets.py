"""`shard`'s work when the order changes, for data larger than memory.

Each record gets a key: a seeded hash of its position, or the position itself. Workers sort runs of
records by key and note where each bucket of keys begins. An output task then reads one bucket from
every run. The order depends only on the keys, so neither on memory nor on the number of workers.
"""

import hashlib
import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, islice, pairwise
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.spans import OffsetIndex, Span
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.pipeline.plan import Work
from tfrec_cli.records.framing import OVERHEAD

_KEY_SIZE = 8
_MEMORY_PER_RECORD = 64  # what Python adds to each bytes object in a list
_BUCKET_BYTES, _REMOTE_BUCKET_BYTES = 32 << 20, 512 << 10
_MOST_BUCKETS = 2048


class BucketPlan(NamedTuple):
    """How the records of one split are keyed."""

    records: int
    buckets: int
    run_bytes: int
    seed: int
    shuffle: bool

    @classmethod
    def of(
        cls,
        files: Sequence[OffsetIndex],
        shards: int,
        seed: int,
        *,
        shuffle: bool,
        is_remote: bool,
    ) -> "BucketPlan":
        """Two tasks that share a bucket both read it, so remote buckets are small."""
        records = sum(file.records for file in files)
        weight = sum(file.size for file in files) + records * _MEMORY_PER_RECORD
        each = _REMOTE_BUCKET_BYTES if is_remote else _BUCKET_BYTES
        buckets = min(max(math.ceil(weight / each), shards), _MOST_BUCKETS)
        return cls(records, buckets, max(_BUCKET_BYTES, weight // buckets), seed, shuffle)

    def keys(self, first: int) -> Iterator[bytes]:
        if not self.shuffle:
            return (
                ((position << 64) // self.records).to_bytes(_KEY_SIZE) for position in count(first)
            )
        return (
            hashlib.blake2b(b"%d/%d" % (self.seed, p), digest_size=_KEY_SIZE).digest()
            for p in count(first)
        )


class SortedRun(NamedTuple):
    """A file of records, sorted by key."""

    path: str
    records_before: list[int]  # for each bucket, and for the end
    bytes_before: list[int]


class SortTask(NamedTuple):
    """Some spans of the input, which one worker sorts into runs."""

    spans: list[Span]
    first: int  # the position of its first record in the input split
    plan: BucketPlan
    stem: str  # of the files that it writes
    checks_manifest: bool  # if so, its spans are whole shards


def plan_sorting(
    split: str, files: Sequence[OffsetIndex], plan: BucketPlan, scratch: str, origin: str
) -> list[SortTask]:
    groups: list[list[Span]] = [[]]
    weight = 0.0
    for file in (file for file in files if file.records):
        per_record = file.size / file.records + _MEMORY_PER_RECORD
        is_divisible = file.compression == "none" and not file.is_unread
        step = max(int(plan.run_bytes / per_record), 1) if is_divisible else file.records
        for start in range(0, file.records, step):
            span = file.span(start, min(start + step, file.records))
            weight += (added := span.records * per_record)
            if weight > plan.run_bytes and groups[-1]:
                groups.append([])
                weight = added
            groups[-1].append(span)
    firsts = accumulate((sum(span.records for span in group) for group in groups), initial=0)
    name = hashlib.sha256(ascii((origin, plan, split)).encode()).hexdigest()[:20]
    return [
        SortTask(group, first, plan, f"{scratch}/{name}-{first}", files[0].is_unread)
        for group, first in zip(groups, firsts, strict=False)
    ]


def sort_into_runs(task: SortTask, tick: Tick) -> list[SortedRun]:
    store, receipt = storage.store_for(task.stem), f"{task.stem}.json"
    if store.stat(receipt):
        stored = json.loads(store.read(receipt))
        return [SortedRun(f"{task.stem}-{n}", *rest) for n, (_, *rest) in enumerate(stored)]
    plan, runs, held = task.plan, list[SortedRun](), 0
    entries: list[bytes] = []

    def write_run() -> None:
        runs.append(_write_run(entries, f"{task.stem}-{len(runs)}", plan.buckets))
        tick(len(entries))
        entries.clear()

    records = chain.from_iterable(
        map(_as_listed if task.checks_manifest else Span.framed, task.spans)
    )
    for record, key in zip(records, plan.keys(task.first), strict=False):
        entries.append(key + record)
        held += len(record) + _MEMORY_PER_RECORD
        if held > plan.run_bytes * 1.25:
            write_run()
            held = 0
    if entries:
        write_run()
    store.write(receipt, json.dumps(runs).encode())
    return runs


def _as_listed(span: Span) -> Iterator[bytes]:
    differences: list[str] = []
    for block in span.shard.blocks(differences.append):
        yield from block.between(0, span.stop).framed()
    for difference in differences:
        raise TfrecError(f"{difference}; --salvage goes on with the records that are there")


def _write_run(entries: list[bytes], path: str, buckets: int) -> SortedRun:
    entries.sort()
    lowest_keys = (((bucket << 64) // buckets).to_bytes(_KEY_SIZE) for bucket in range(buckets))
    records_before = [*(bisect_left(entries, key) for key in lowest_keys), len(entries)]
    sizes = (sum(map(len, entries[start:stop])) for start, stop in pairwise(records_before))
    with storage.store_for(path).create(path) as stream:
        stream.writelines(entries)
    return SortedRun(path, records_before, [0, *accumulate(sizes)])


class BucketWork(NamedTuple):
    """The records of some buckets, in the order of their keys."""

    buckets: list[list[tuple[str, int, int]]]  # for each, its range of bytes in each run
    skip: int
    length: int
    origin: str

    def identity(self) -> Iterable[bytes]:
        return [self.origin.encode()]

    def records(self, report: Report) -> Iterator[bytes | None]:
        entries = chain.from_iterable(map(_load_bucket, self.buckets))
        return (entry[_KEY_SIZE:] for entry in islice(entries, self.skip, self.skip + self.length))


def _load_bucket(ranges: list[tuple[str, int, int]]) -> list[bytes]:
    entries, store = [], storage.store_for(ranges[0][0] if ranges else "")
    for data in store.overlap(lambda byte_range: store.read_range(*byte_range), ranges):
        start = 0
        while start < len(data):
            length = int.from_bytes(data[start + _KEY_SIZE : start + _KEY_SIZE + 8], "little")
            entries.append(data[start : (start := start + _KEY_SIZE + OVERHEAD + length)])
    entries.sort()
    return entries


class BucketFeed:
    """One output split, read from the sorted runs."""

    def __init__(self, split: str, runs: Sequence[SortedRun], origin: str) -> None:
        self.split, self._runs, self._origin = split, runs, f"{origin}/{split}"
        self._starts = list(map(sum, zip(*(run.records_before for run in runs), strict=True)))
        self.size = sum(run.bytes_before[-1] for run in runs) - _KEY_SIZE * len(self)
        self.record_bytes = self.written_bytes = self.size // len(self)

    def __len__(self) -> int:
        return self._starts[-1]

    def work(self, start: int, stop: int) -> Work:
        first = bisect_right(self._starts, start) - 1
        last = bisect_left(self._starts, stop)
        weight = (self.size + len(self) * _MEMORY_PER_RECORD) / (len(self._starts) - 1)
        together = max(int(_BUCKET_BYTES / weight), 1)  # small neighbours are read as one
        buckets = [
            [
                (run.path, run.bytes_before[low], run.bytes_before[high])
                for run in self._runs
                if run.bytes_before[low] < run.bytes_before[high]
            ]
            for low, high in pairwise((*range(first, last, together), last))
        ]
        return BucketWork(buckets, start - self._starts[first], stop - start, self._origin)

    def blame(self, position: int, cause: str) -> Problem:
        return Problem(
            "skipped", "crash", self.split, f"record {position} of the new order: {cause}"
        )
