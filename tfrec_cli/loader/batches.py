"""`batches`: records in their order for training, decoded ahead in background threads."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import chain, count, islice, repeat
from random import Random

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, WarningListener
from tfrec_cli.core.resources import map_ahead, worker_count
from tfrec_cli.dataset.finder import open_dataset
from tfrec_cli.dataset.firstrecords import parsed
from tfrec_cli.dataset.spans import Span
from tfrec_cli.images.transforms import Transform
from tfrec_cli.loader.blocks import BlockDecoder
from tfrec_cli.loader.collate import Batch
from tfrec_cli.loader.keywords import as_function
from tfrec_cli.loader.options import LoaderOptions, decoders_for, record_seed, refuse_unfit
from tfrec_cli.loader.parts import too_short
from tfrec_cli.loader.shares import checked_blocks, spans_of
from tfrec_cli.pipeline.shuffle import rng_for
from tfrec_cli.records.reader import Position, runs_of

# With its shard's number, its own number and offset, and the first step of its window.
_Record = tuple[bytes, int, int, int, int]
_Group = tuple[int, list[_Record]]  # one batch's records, with their epoch
_Items = Callable[[Iterator[_Record]], Iterator[_Record]]  # the records, or their windows


@dataclass(frozen=True)
class BatchOptions(LoaderOptions):
    """The arguments of `batches`."""

    batch_size: int
    _: KW_ONLY
    shuffle_buffer: int = 0
    epochs: int | None = 1
    drop_remainder: bool = False


def _run(options: BatchOptions, _: Listener) -> Generator[Batch, None, None]:
    """Check the options now. The files are opened when the first batch is asked for."""
    values.at_least("batch_size", options.batch_size, 1)
    values.at_least("shuffle_buffer", options.shuffle_buffer, 0)
    values.at_least("epochs", options.epochs, 0)
    return _batches(options, options.checked_steps(), worker_count(options.workers))


def _batches(
    options: BatchOptions, steps: tuple[Transform, ...], threads: int
) -> Generator[Batch, None, None]:
    with open_dataset(options, warner := WarningListener()) as dataset:
        refuse_unfit(dataset, options)
        decoder, collator, parts = decoders_for(dataset, options, steps, warner)
        by_column = BlockDecoder(decoder, collator)

        def make_batch(task: tuple[int, list[_Record], Batch | None]) -> Batch:
            epoch, group, batch = task
            if batch:
                return batch
            rows = []
            for payload, number, record, offset, step in group:
                shard, position = dataset.shards[number], Position(record, offset)
                seed = record_seed(options.seed, epoch, number, record, step)
                if parts:
                    example = parts.example(memoryview(payload), shard, position, step)
                else:
                    example = parsed(payload, shard, position)
                rows.append(decoder.row_at(example, shard, position, seed))
            return collator.collate(rows)

        def windows(records: Iterator[_Record]) -> Iterator[_Record]:
            assert parts and options.steps
            short = 0
            for payload, number, record, offset, _ in records:
                place = dataset.shards[number], Position(record, offset)
                count = parts.count_windows(memoryview(payload), *place)
                short += not count
                yield from ((payload, number, record, offset, step) for step in range(count))
            if short:
                warner.note(too_short(short, options.steps))

        spans = spans_of(dataset.shards, options.part)
        groups = _groups(spans, options, warner, windows if options.steps else iter)
        yield from map_ahead(make_batch, _with_batches(groups, by_column), threads)


def _with_batches(
    groups: Iterator[_Group], by_column: BlockDecoder
) -> Iterator[tuple[int, list[_Record], Batch | None]]:
    """Several batches of small records are decoded at once, and here: threads would only wait."""
    if not by_column.applies:
        yield from ((*group, None) for group in groups)
        return
    for run in runs_of(groups, lambda one: (len(one[1]), len(one[1]) * len(one[1][0][0]))):
        columns, start = by_column.columns([one[0] for _, group in run for one in group]), 0
        for epoch, group in run:
            rows, start = slice(start, start + len(group)), start + len(group)
            yield epoch, group, columns and {key: one[rows] for key, one in columns.items()}


def _groups(
    spans: dict[int, Span], options: BatchOptions, warner: Listener, items_of: _Items
) -> Iterator[_Group]:
    smallest = options.batch_size if options.drop_remainder else 1
    for epoch in count() if options.epochs is None else range(options.epochs):
        records = _epoch(list(spans.items()), options, epoch, warner, items_of)
        is_empty = True
        while len(group := list(islice(records, options.batch_size))) >= smallest:
            is_empty = False
            yield epoch, group
        if is_empty:  # endless epochs of nothing would never return
            return


def _epoch(
    spans: list[tuple[int, Span]],
    options: BatchOptions,
    epoch: int,
    warner: Listener,
    items_of: _Items,
) -> Iterator[_Record]:
    rng = rng_for(options.seed, epoch, options.part[0])
    if shuffles := options.shuffle_buffer > 1:
        rng.shuffle(spans)
    records: Iterator[_Record] = chain.from_iterable(
        zip(block.payloads(), repeat(number), count(block.start.record), block.offsets(), repeat(0))
        for number, span in spans
        for block in checked_blocks(span, warner.note if epoch == 0 else None)
    )
    records = items_of(records)
    return _shuffled(records, options.shuffle_buffer, rng) if shuffles else records


def _shuffled(records: Iterator[_Record], size: int, rng: Random) -> Iterator[_Record]:
    buffer = list(islice(records, size))
    slots = filter(size.__gt__, map(rng.getrandbits, repeat(size.bit_length())))  # as `randrange`
    for record, slot in zip(records, slots, strict=False):
        yield buffer[slot]
        buffer[slot] = record
    rng.shuffle(buffer)
    yield from buffer


batches = as_function(
    "batches",
    BatchOptions,
    _run,
    """Yield dicts of NumPy arrays, with images decoded to N x height x width x channels.

    Each record comes once an epoch; `epochs=None` goes on for ever. `shuffle_buffer` records are
    held to shuffle, and `workers` threads decode a batch each ahead of the caller. `resize` is
    (width, height). `part=(rank, world)` gives each rank its own run of the records, of equal
    length to within one. `keys` chooses features, and `steps=N` gives each run of N steps of
    an episode or a clip in place of the whole. Leaving the loop, or `close()`, stops the threads.
    """,
)
