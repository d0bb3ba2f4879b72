"""A dataset's records as parsed Examples: all of a shard's, or the first few of several."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest

from tfrec_cli import storage
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import Position

_RECORDS, _BYTES, _SHARDS = 96, 32 << 20, 4
_MOST_ADDED = 32


def by_split(shards: Iterable[Shard]) -> dict[str, list[Shard]]:
    groups: dict[str, list[Shard]] = {}
    for shard in shards:
        groups.setdefault(shard.split, []).append(shard)
    return groups


def spread(shards: list[Shard], most: int) -> list[Shard]:
    """Up to `most` shards, from end to end of every split."""
    if len(shards) <= most:
        return shards
    splits = by_split(shards)
    each = max(most // len(splits), 1)
    picks = [group[:: -(-len(group) // each)] for group in splits.values()]
    return [shard for row in zip_longest(*picks) for shard in row if shard][:most]


def first_examples(dataset: ShardSet) -> list[Example]:
    examples: list[Example] = []
    shards = spread([shard for shard in dataset.shards if shard.file.size], _SHARDS)
    total = 0
    for shard in shards:
        size = 0
        sampling = storage.store_for(shard.file.path).sampling()
        with sampling, contextlib.suppress(Damage):  # the real pass reports it
            for _, payload in islice(shard.payloads(), _RECORDS // len(shards)):
                examples += filter(None, [parse(payload)])
                if (size := size + len(payload)) > _BYTES // len(shards):
                    break
        if (total := total + size) > 2 * _BYTES:  # records so large that a few must do
            break
    return examples


def examples_until(dataset: ShardSet, is_enough: Callable[[list[Example]], bool]) -> list[Example]:
    """The first records, and for as long as they are not enough, each that has a further key."""
    examples = first_examples(dataset)
    if dataset.features or is_enough(examples):
        return examples
    seen = {key for one in examples for key in filter(one.values, one.features)}
    most = len(examples) + _MOST_ADDED
    payloads = (payload for shard in dataset.shards for _, payload in shard.payloads())
    with contextlib.suppress(Damage):
        for example in filter(None, map(parse, payloads)):
            if keys := set(filter(example.values, example.features.keys() - seen)):
                seen |= keys
                examples.append(example)
                if len(examples) == most or is_enough(examples):
                    break
    return examples


def examples_of(
    shard: Shard, note: Callable[[str], None] | None = None
) -> Iterator[tuple[Position, Example]]:
    for position, payload in shard.payloads(note):
        yield position, parsed(payload, shard, position)


def parsed(payload: bytes, shard: Shard, position: Position) -> Example:
    example = parse(payload)
    if example is None:
        raise TfrecError(
            f"{place_of(shard, position)}: not an Example or SequenceExample; "
            "tfrec inspect says more"
        )
    return example


def place_of(shard: Shard, position: Position) -> str:
    return f"{shard.name}: record {position.record} at byte {position.offset}"
