"""A sample of a dataset's records, and parsing one at a known place."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from tfrec_cli import storage
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import Block, Position, joined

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


def first_blocks(dataset: ShardSet) -> Iterator[Block]:
    """The first records of a few shards. Damage ends a shard, and is left to the real pass."""
    shards = spread([shard for shard in dataset.shards if shard.file.size], _SHARDS)
    total = 0
    for shard in shards:
        with storage.store_for(shard.file.path).sampling(), contextlib.suppress(Damage):
            for block in shard.blocks():
                yield (block := block.between(0, _RECORDS // len(shards)))
                total += block.bounds[-1] - block.bounds[0]
                records, size = block.end
                if records >= _RECORDS // len(shards) or size > _BYTES // len(shards):
                    break
        if total > 2 * _BYTES:  # records so large that a few must do
            break


def first_payloads(dataset: ShardSet) -> list[bytes]:
    return [payload for block in first_blocks(dataset) for payload in block.payloads()]


def first_examples(dataset: ShardSet) -> list[Example]:
    return list(filter(None, map(parse, first_payloads(dataset))))


def with_new_keys(dataset: ShardSet, known: Iterable[Example]) -> Iterator[Example]:
    """Each record that is the first to have values under some key, up to a limit."""
    from tfrec_cli.records.block import RecordBlock

    seen, left = {key for one in known for key in one.filled_keys()}, _MOST_ADDED
    blocks = (block for shard in dataset.shards for block in joined(shard.blocks()))
    with contextlib.suppress(Damage):
        for block in map(RecordBlock.of, blocks):
            sizes = {key: block.column(key).sizes for key in block.keys if key not in seen}
            firsts = {key: int((one > 0).argmax()) for key, one in sizes.items() if one.any()}
            seen.update(firsts)
            rows = sorted(set(firsts.values()))[:left]
            yield from filter(None, map(block.example, rows))
            if not (left := left - len(rows)):
                return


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
