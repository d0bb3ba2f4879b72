"""`batches`: records in their order for training, decoded ahead in background threads."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import accumulate, count, islice
from random import Random
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, WarningListener
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.resources import map_ahead, worker_count
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.classfiles import refuse_mixed_classes
from tfrec_cli.dataset.examples import first_examples, parsed, place_of
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.images.transforms import Transform, parse_steps
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.records import infer_dataset
from tfrec_cli.loader.rows import Batch, Collator, RowDecoder
from tfrec_cli.pipeline.shuffle import rng_for
from tfrec_cli.records.reader import Position


@dataclass(frozen=True)
class BatchOptions(DatasetOptions, Overrides):
    """The arguments of `batches`."""

    batch_size: int
    _: KW_ONLY
    shuffle_buffer: int = 0
    seed: int = 0
    epochs: int | None = 1
    drop_remainder: bool = False
    resize: str | int | Sequence[int] | None = None
    fit: str = "stretch"
    interpolation: str = "bilinear"
    color: str | None = None
    transforms: str | Iterable[str] = ()
    part: tuple[int, int] = (0, 1)


class _Record(NamedTuple):
    shard: Shard
    position: Position
    payload: bytes
    seed: str  # of its random transforms


def run(options: BatchOptions, _: Listener) -> Generator[Batch, None, None]:
    """Check the options now. The files are opened when the first batch is asked for."""
    values.at_least("batch_size", options.batch_size, 1)
    values.at_least("shuffle_buffer", options.shuffle_buffer, 0)
    values.at_least("epochs", options.epochs, 0)
    if len(options.part) != 2 or not 0 <= options.part[0] < options.part[1]:
        raise UsageError(f"part is (rank, world) with 0 <= rank < world, not {options.part}")
    fit = values.choice("fit", options.fit)
    interpolation = values.choice("interpolation", options.interpolation)
    color = options.color and values.choice("color", options.color)
    steps = parse_steps(options.transforms, options.resize, fit, interpolation)
    if options.resize is None and fit != "stretch":
        raise UsageError("fit says how to reach the size of resize, which is not given")
    return _batches(options, steps, color, worker_count(options.workers))


def _batches(
    options: BatchOptions, steps: tuple[Transform, ...], color: str | None, threads: int
) -> Generator[Batch, None, None]:
    with open_dataset(options, warner := WarningListener()) as dataset:
        refuse_mixed_classes(dataset)
        spec, examples = infer_dataset(dataset, options), first_examples(dataset)
        if steps and examples and not spec.images:
            message = f"{dataset.name}: no images were found to resize or transform"
            raise TfrecError(message, spec.undecided)
        for feature in (*spec.images, *spec.masks):
            if feature.guessed:
                warner.note(feature.explanation)
        splits = list(dict.fromkeys(shard.split for shard in dataset.shards))
        if len(splits) > 1 and any(map(values.is_held_out, splits)):
            warner.note(f"{dataset.name}: batches mix {some_of(splits)}; split= picks one")
        decoder = RowDecoder(spec, examples, steps, color, options.max_pixels, warner.note)
        collator = Collator(spec, examples)

        def make_batch(group: list[_Record]) -> Batch:
            rows = []
            for shard, position, payload, seed in group:
                try:
                    rows.append(decoder.row(parsed(payload, shard, position), shard.split, seed))
                except SampleError as error:
                    raise TfrecError(f"{place_of(shard, position)}: {error}") from error
            return collator.collate(rows)

        yield from map_ahead(make_batch, _groups(dataset, options, warner), threads)


def _groups(dataset: ShardSet, options: BatchOptions, warner: Listener) -> Iterator[list[_Record]]:
    smallest = options.batch_size if options.drop_remainder else 1
    starts = _first_record_numbers(dataset, options)
    for epoch in count() if options.epochs is None else range(options.epochs):
        records = _epoch(dataset, options, epoch, starts, warner)
        is_empty = True
        while len(group := list(islice(records, options.batch_size))) >= smallest:
            is_empty = False
            yield group
        if is_empty:  # endless epochs of nothing would never return
            return


def _first_record_numbers(dataset: ShardSet, options: BatchOptions) -> list[int]:
    """Ranks take turns across the ends of shards, so that their shares are equal to within one."""
    if options.part[1] == 1:
        return [0] * len(dataset.shards)
    return list(accumulate(map(Shard.count_records, dataset.shards), initial=0))


def _epoch(
    dataset: ShardSet, options: BatchOptions, epoch: int, starts: list[int], warner: Listener
) -> Iterator[_Record]:
    rank, world = options.part
    rng = rng_for(options.seed, epoch, rank)
    shards = list(enumerate(dataset.shards))
    if shuffles := options.shuffle_buffer > 1:
        rng.shuffle(shards)
    records = (
        _Record(shard, position, payload, f"{options.seed}/{epoch}/{number}/{position.record}")
        for number, shard in shards
        for position, payload in shard.payloads(warner.note if epoch == 0 else None)
        if (starts[number] + position.record) % world == rank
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
