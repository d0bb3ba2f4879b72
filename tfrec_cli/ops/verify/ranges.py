"""Checking one large file on all cores.

Each worker starts at the first thing that looks like a header in its range. That can be a record
inside a payload, so the result counts only if every range begins exactly where the last ended.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import Damage
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.crc import CRC32C_POLYNOMIAL, crc32c, join_crcs
from tfrec_cli.records.framing import HEADER_SIZE, checked_length
from tfrec_cli.records.reader import BLOCK_SIZE, Position, checked
from tfrec_cli.records.salvage import sound_headers

RANGE_BYTES = 64 << 20


class CheckedRange(NamedTuple):
    """A range of bytes in which every record is sound."""

    start: int
    end: int
    records: int
    crc: int


def is_divisible(shard: Shard) -> bool:
    """Whether a file is large, and uncompressed so that it can be entered in the middle."""
    return (
        shard.file.size >= 2 * RANGE_BYTES
        and checked_length(storage.read(shard.file.path, HEADER_SIZE)) is not None
    )


def check_in_ranges(shard: Shard, executor: Executor, tick: Tick) -> CheckedRange | None:
    """The whole file as one range if it is sound. Else one reader must say what is wrong."""
    size = shard.file.size
    count = min(size // RANGE_BYTES, 4 * executor.workers)
    tasks = [(shard, *pair) for pair in pairwise(size * n // count for n in range(count + 1))]
    whole = CheckedRange(0, 0, 0, 0)
    for part in run_all(executor, _check_range, tasks, lambda _: shard.name, tick):
        if part is None or part.start != whole.end:
            return None
        crc = join_crcs(whole.crc, part.crc, part.end - part.start, CRC32C_POLYNOMIAL)
        whole = CheckedRange(0, part.end, whole.records + part.records, crc)
    return whole if whole.end == size else None


def _check_range(task: tuple[Shard, int, int], tick: Tick) -> CheckedRange | None:
    """Check the records that begin between two offsets."""
    shard, low, high = task
    start = end = _first_header(shard, low)
    records = crc = 0
    try:
        with open_shard(shard) as reader:
            for block in checked(reader.blocks(Position(0, start))):
                wanted = min(bisect_left(block.bounds, high - end), block.records)
                crc = crc32c(memoryview(block.data)[: block.bounds[wanted]], crc)
                records, end = records + wanted, end + block.bounds[wanted]
                if end >= high:
                    break
    except Damage:
        return None
    tick(high - low)
    return CheckedRange(start, end, records, crc)


def _first_header(shard: Shard, offset: int) -> int:
    path, size = shard.file.path, shard.file.size
    for start in range(offset, size, BLOCK_SIZE):
        data = storage.store_for(path).read_range(path, start, start + BLOCK_SIZE + HEADER_SIZE)
        for found in sound_headers(memoryview(data), 0):
            return start + found
    return size
