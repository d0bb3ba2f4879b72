"""`count --by KEY`. Each value of a list counts, so this also counts objects by class."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, product
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text, found_keys
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import OF_SHARDS, Shard
from tfrec_cli.dataset.spans import OffsetIndex, SpanReader
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.select.stored import spec_for_keys
from tfrec_cli.ops.select.where import key_for, stored_values
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.scan import results_of, scan
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.reader import joined

ABSENT = "(none)"
_LARGEST_VALUE = 200


class _Counts(NamedTuple):
    records: int
    counts: Counter[tuple[object, ...]]
    keys: set[str]


def count_values(
    dataset: ShardSet,
    chosen: Mapping[Shard, OffsetIndex],
    names: Sequence[str],
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> tuple[int, dict[tuple[str, ...], int]]:
    """The number of records, and the count of each row of values. `names` are as in `--where`."""
    spec = spec_for_keys(dataset, names, overrides)
    keys = {name: key_for(name, spec, spec.specs) for name in names if name not in OF_SHARDS}
    for name in (name for name, key in keys.items() if key != name):
        listener.note(f'no record has "{name}", so this counts by "{keys[name]}"')
    shards = [shard for shard in dataset.shards if not chosen or chosen[shard].records]
    count = partial(_count_span, list(keys.values()), spec, chosen)
    found = results_of(scan(count, shards, executor, listener), listener.note_once)
    records, counts = sum(one.records for _, one in found), Counter[tuple[object, ...]]()
    for span, one in found:
        for cells, number in one.counts.items():
            own = dict(zip(keys, cells, strict=True))
            counts[tuple(own[n] if n in own else OF_SHARDS[n](span.shard) for n in names)] += number
    present = set[str]().union(*(one.keys for _, one in found))
    for name in (name for name, key in keys.items() if records and key not in present):
        raise TfrecError(f'--by: no record has "{name}" {found_keys(name, present)}')
    by_text = Counter[tuple[str, ...]]()  # the number 1 and the text "1" share a row
    for row in sorted(counts, key=lambda row: [(isinstance(cell, str), cell) for cell in row]):
        by_text[tuple(map(str, row))] += counts[row]
    return records, by_text


def _count_span(
    keys: Sequence[str], spec: RecordSpec, chosen: Mapping[Shard, OffsetIndex], reader: SpanReader
) -> _Counts:
    records, found, present = 0, Counter[tuple[object, ...]](), set[str]()
    kept = np.array(chosen[reader.shard].kept) if chosen else None
    labels = Lookup([key := str(spec.key("label"))], lambda one: stored_values(one, key, spec))
    of_objects = [spec[one].per_object for one in keys]
    for stored in joined(reader.checked()):
        block = RecordBlock.of(stored)
        if kept is not None:
            low, high = kept.searchsorted([stored.start.record, stored.end.record])
            block = block.take(kept[low:high] - stored.start.record)
        if not len(block):
            continue
        records += len(block)
        present.update(block.keys)
        columns = [labels.over(block) if one == key else _values(block, one) for one in keys]
        if len(columns) == 1:
            found.update(zip(chain.from_iterable(cell or [ABSENT] for cell in columns[0])))
            continue
        for cells in zip(*columns, strict=True):
            found.update(_rows([cell or [ABSENT] for cell in cells], of_objects))
    counts = Counter[tuple[object, ...]]()
    for row, count in found.items():  # no NaN equals another
        plain = (as_text(v) if isinstance(v, bytes) else v if v == v else "nan" for v in row)
        counts[tuple(plain)] += count
    return _Counts(records, counts, present)


def _values(block: RecordBlock, key: str) -> list[list[Any]]:
    column = block.column(key)
    if "bytes" in column.type_counts:
        starts, stops = column.items()
        if (size := (stops - starts).max(initial=0)) > _LARGEST_VALUE:
            raise TfrecError(f'--by: "{key}" holds {size:,} bytes, too much to count by')
    return column.lists()


def _rows(cells: Sequence[Sequence[Any]], of_objects: Sequence[bool]) -> Iterator[tuple[Any, ...]]:
    """Every combination of a record's values, except that an object's own stay together."""
    objects = max(map(len, compress(cells, of_objects)), default=1)
    for number in range(objects):
        pairs = zip(cells, of_objects, strict=True)
        yield from product(*(c[number : number + 1] or [ABSENT] if own else c for c, own in pairs))
