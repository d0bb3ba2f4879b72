"""A feed in parts, of which workers make payloads or hashes that are not written to a shard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Listener, Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.sample import RECORD, RECORD_NUMBER
from tfrec_cli.ops.convert import sourcehashes
from tfrec_cli.ops.convert.work import SampleFeed, SampleWork
from tfrec_cli.ops.select.screen import PartBlock, run_on_parts
from tfrec_cli.ops.select.where import Place
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import runs_of

_PART_SAMPLES, _PART_BYTES = 20_000, 64 << 20


@dataclass(frozen=True)
class SamplePart:
    """Some of a feed's samples. They are taken out of it only on their way to a worker."""

    feed: SampleFeed
    start: int
    stop: int
    is_wanted = True

    @property
    def split(self) -> str:
        return self.feed.split

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def work(self) -> SampleWork:
        return self.feed.work(self.start, self.stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return _SentPart, (self.split, self.work)

    def payloads(self) -> Iterator[bytes | SampleError]:
        return payloads_of(self.work)

    def blocks(self) -> Iterator[PartBlock]:
        return _blocks_of(self.payloads())

    def places(self) -> Iterator[Place]:
        yield from _places_of(self.work)

    def place(self, position: int) -> str:
        row = self.dropped(position, "", "", "")
        return ": ".join(filter(None, (row.origin, row.path, row.message.removesuffix(": "))))

    def dropped(self, position: int, name: str, code: str, message: str) -> Problem:
        row = self.feed.samples.problem(
            self.feed.entries[self.start + position], code, message, name
        )
        return row._replace(action="dropped")


class _SentPart(NamedTuple):
    """What a SamplePart becomes when it is pickled for a worker."""

    split: str
    work: SampleWork
    is_wanted: bool = True

    def payloads(self) -> Iterator[bytes | SampleError]:
        return payloads_of(self.work)

    def blocks(self) -> Iterator[PartBlock]:
        return _blocks_of(self.payloads())

    def places(self) -> Iterator[Place]:
        return _places_of(self.work)


def _places_of(work: SampleWork) -> Iterator[Place]:
    for sample in work.samples:
        yield sample.origin, sample.fields[RECORD_NUMBER]


def _blocks_of(payloads: Iterable[bytes | SampleError]) -> Iterator[PartBlock]:
    for run in runs_of(payloads, lambda one: (1, len(one) if isinstance(one, bytes) else 0)):
        errors = {row: one for row, one in enumerate(run) if isinstance(one, SampleError)}
        yield (
            RecordBlock.of_payloads([one if isinstance(one, bytes) else b"" for one in run]),
            errors,
        )


def payloads_of(work: SampleWork) -> Iterator[bytes | SampleError]:
    """One for each sample. Of its tiles, the largest is the likeliest to tell it from others."""
    no_tiles = SampleError("--empty-tiles keeps none of its tiles")
    for made in work.outcomes(Report(), hashes=False):
        outcome = max(made, key=len, default=no_tiles) if isinstance(made, list) else made
        yield outcome[HEADER_SIZE:-FOOTER_SIZE] if isinstance(outcome, bytes) else outcome


def parse_each(payloads: Iterable[bytes | SampleError]) -> Iterator[Example | None]:
    """None stands for a sample that gives no Example."""
    return (parse(one) if isinstance(one, bytes) else None for one in payloads)


def parts_of(feed: SampleFeed, workers: int) -> list[SamplePart]:
    by_bytes = len(feed) * _PART_BYTES // max(sum(feed.source_sizes()), 1)
    step = max(min(-(-len(feed) // (2 * workers)), _PART_SAMPLES, by_bytes), 1)
    return [SamplePart(feed, n, min(n + step, len(feed))) for n in range(0, len(feed), step)]


def hashes_of_samples(
    feed: SampleFeed, executor: Executor, listener: Listener, *, reads_files: bool
) -> Hashes:
    """Those of their sources. One that cannot be read has only zeros."""
    whole, parts = Hashes.empty(), parts_of(feed, executor.workers)
    for own in run_on_parts(partial(_hashes, reads_files), parts, executor, listener, "hashing"):
        whole.extend(own)
    whole.record.extend(repeat(0, len(feed)))
    return whole


def _hashes(reads_files: bool, part: SamplePart, tick: Tick) -> Hashes:
    hashes, work = Hashes.empty(), part.work
    listed = ((sample, sample.fields) for sample in work.samples)
    has_records = any(sample.source in work.encoder.forms for sample in work.samples)
    for sample, contents in work.fetched() if reads_files or has_records else listed:
        if isinstance(contents, SampleError):
            own = 0, 0, 0
        else:
            is_read = reads_files or RECORD in contents
            own = sourcehashes.of_sample(
                sample, contents if is_read else sample.fields, work.encoder
            )
        sourcehashes.add_to(hashes, own)
    tick(len(hashes.source))
    return hashes
