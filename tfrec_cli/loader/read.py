"""`read`: records as plain dictionaries."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, overload

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import WarningListener
from tfrec_cli.dataset.finder import DatasetOptions, open_dataset
from tfrec_cli.dataset.firstrecords import parsed
from tfrec_cli.loader.plain import PlainRecords
from tfrec_cli.records.block import RecordBlock


@overload
def read(
    dataset: values.Paths,
    *,
    split: values.Splits = ...,
    lists: str | Iterable[str] = ...,
    parse: Literal[True] = ...,
    max_record_size: str | int = ...,
) -> Iterator[dict[str, Any]]: ...
@overload
def read(
    dataset: values.Paths,
    *,
    split: values.Splits = ...,
    parse: Literal[False],
    max_record_size: str | int = ...,
) -> Iterator[bytes]: ...
def read(
    dataset: values.Paths,
    *,
    split: values.Splits = None,
    lists: str | Iterable[str] = (),
    parse: bool = True,
    max_record_size: str | int = values.MAX_RECORD_SIZE,
) -> Iterator[Any]:
    """Yield each record as a dict, in order, with every checksum checked.

    Values are int, float or bytes. A feature is a list if `lists` or the manifest names it, or
    if its length is not one in any of the first records. A SequenceExample's feature lists are
    lists of steps. With `parse=False`, yield the payloads.
    """
    options = DatasetOptions(dataset, split=split, max_record_size=max_record_size)
    with open_dataset(options, warner := WarningListener()) as found:
        if not parse:
            for shard in found.shards:
                for block in shard.blocks(warner.note):
                    yield from block.payloads()
            return
        plain = PlainRecords(found, lists)
        for shard in found.shards:
            for block in shard.blocks(warner.note):
                if (records := RecordBlock.of(block)).is_worth_columns:
                    yield from plain.records(records)
                    continue
                for position, payload in block.placed_payloads():
                    yield plain.record(parsed(payload, shard, position))
