"""`part=(rank, world)`: each rank gets one unbroken run of the records, and reads only that."""

from collections.abc import Callable, Iterator, Sequence

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.offsets import index_path, listed_offsets
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.dataset.spans import Span
from tfrec_cli.records.reader import START, Block, Position, checked


def share_of(total: int, part: tuple[int, int]) -> range:
    """The numbers of a rank's records. The first ranks take what does not divide."""
    rank, world = part
    each, rest = divmod(total, world)
    return range(rank * each + min(rank, rest), (rank + 1) * each + min(rank + 1, rest))


def checked_blocks(span: Span, note: Callable[[str], None] | None) -> Iterator[Block]:
    """A span's `end` is where an index file makes the next rank begin."""
    if span.is_whole:
        yield from span.shard.blocks(note)
        return
    with open_shard(span.shard) as reader:
        for block in checked(
            one.between(span.start, span.stop) for one in reader.blocks(span.entry)
        ):
            yield block
            if block.end.record >= span.stop:
                if span.end not in (None, block.end.offset):
                    raise TfrecError(f"{index_path(span.shard)} does not fit its shard; remove it")
                return


def spans_of(shards: Sequence[Shard], part: tuple[int, int]) -> dict[int, Span]:
    """A rank's records, by the number of their shard."""
    if part[1] == 1:
        return dict(enumerate(map(Span, shards)))
    counts = list(map(_count, shards))
    share, spans, before = share_of(sum(counts), part), {}, 0
    for number, (shard, records) in enumerate(zip(shards, counts, strict=True)):
        start, stop = max(share.start - before, 0), min(share.stop - before, records)
        if start < stop:
            offsets = listed_offsets(shard) if stop - start < records else None
            entry = Position(start, offsets[start]) if offsets else _skimmed_entry(shard, start)
            # A shard's last rank reads on, so that a wrong count loses no record.
            if stop == records:
                spans[number] = Span(shard, entry, start)
            else:
                end = offsets[stop] if offsets else None
                spans[number] = Span(shard, entry, start, stop, end=end)
        before += records
    return spans


def _count(shard: Shard) -> int:
    if shard.entry and shard.entry.records and shard.entry.bytes == shard.file.size:
        return shard.entry.records
    offsets = listed_offsets(shard)
    return len(offsets) - 1 if offsets else shard.count_records()


def _skimmed_entry(shard: Shard, record: int) -> Position:
    if not record:
        return START
    with open_shard(shard) as reader:
        if reader.compression != "none":
            return START
        for block in reader.blocks(skim=True):
            if block.end.record >= record:
                return block.position(record - block.start.record)
    return START
