"""`batches`: records in their order for training, decoded ahead in background threads."""

from collections.abc import Generator, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import chain, count, islice, repeat
from operator import itemgetter
from random import Random

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, WarningListener
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.resources import map_ahead, worker_count
from tfrec_cli.dataset.examples import parsed, place_of
from tfrec_cli.dataset.finder import open_dataset
from tfrec_cli.images.transforms import Transform
from tfrec_cli.loader.options import LoaderOptions, check_pooling, decoders_for, record_seed
from tfrec_cli.loader.rows import Batch
from tfrec_cli.loader.shares import Stretch, stretches_of
from tfrec_cli.loader.wholebatch import WholeBatchDecoder
from tfrec_cli.pipeline.shuffle import rng_for
from tfrec_cli.records.reader import Position

_Record = tuple[bytes, Stretch, int, int]  # with its number and its offset in the shard


@dataclass(frozen=True)
class BatchOptions(LoaderOptions):
    """The arguments of `batches`."""

    batch_size: int
    _: KW_ONLY
    shuffle_buffer: int = 0
    epochs: int | None = 1
    drop_remainder: bool = False


def run(options: BatchOptions, _: Listener) -> Generator[Batch, None, None]:
    """Check the options now. The files are opened when the first batch is asked for."""
    values.at_least("batch_size", options.batch_size, 1)
    values.at_least("shuffle_buffer", options.shuffle_buffer, 0)
    values.at_least("epochs", options.epochs, 0)
    return _batches(options, options.checked_steps(), worker_count(options.workers))


def _batches(
    options: BatchOptions, steps: tuple[Transform, ...], threads: int
) -> Generator[Batch, None, None]:
    with open_dataset(options, warner := WarningListener()) as dataset:
        check_pooling(dataset, "batches mix", warner)
        decoder, collator = decoders_for(dataset, options, steps, warner)
        at_once = WholeBatchDecoder(decoder, collator)

        def make_batch(epoch_and_group: tuple[int, list[_Record]]) -> Batch:
            epoch, group = epoch_and_group
            if batch := at_once.batch(list(map(itemgetter(0), group))):
                return batch
            rows = []
            for payload, (number, shard, *_), *place in group:
                position = Position(*place)
                seed = record_seed(options.seed, epoch, number, position.record)
                try:
                    rows.append(decoder.row(parsed(payload, shard, position), shard.split, seed))
                except SampleError as error:
                    raise TfrecError(f"{place_of(shard, position)}: {error}") from error
            return collator.collate(rows)

        stretches = stretches_of(dataset.shards, options.part)
        yield from map_ahead(make_batch, _groups(stretches, options, warner), threads)


def _groups(
    stretches: list[Stretch], options: BatchOptions, warner: Listener
) -> Iterator[tuple[int, list[_Record]]]:
    smallest = options.batch_size if options.drop_remainder else 1
    for epoch in count() if options.epochs is None else range(options.epochs):
        records = _epoch(list(stretches), options, epoch, warner)
        is_empty = True
        while len(group := list(islice(records, options.batch_size))) >= smallest:
            is_empty = False
            yield epoch, group
        if is_empty:  # endless epochs of nothing would never return
            return


def _epoch(
    stretches: list[Stretch], options: BatchOptions, epoch: int, warner: Listener
) -> Iterator[_Record]:
    rng = rng_for(options.seed, epoch, options.part[0])
    if shuffles := options.shuffle_buffer > 1:
        rng.shuffle(stretches)
    records = chain.from_iterable(
        zip(block.payloads(), repeat(stretch), count(block.start.record), block.offsets())
        for stretch in stretches
        for block in stretch.blocks(warner.note if epoch == 0 else None)
    )
    return _shuffled(records, options.shuffle_buffer, rng) if shuffles else records


def _shuffled(records: Iterator[_Record], size: int, rng: Random) -> Iterator[_Record]:
    buffer = list(islice(records, size))
    for record in records:
        slot = rng.randrange(size)
        yield buffer[slot]
        buffer[slot] = record
    rng.shuffle(buffer)
    yield from buffer
