"""`count --by KEY`. Each value of a list counts, so this also counts objects by class."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text, found_keys
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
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
    counts: Counter[object]
    keys: set[str]


def count_values(
    dataset: ShardSet,
    chosen: Mapping[Shard, OffsetIndex],
    name: str,
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> tuple[int, dict[str, int]]:
    """The number of records, and the count of each value. `name` is as in `--where`."""
    spec = spec_for_keys(dataset, [name], overrides)
    if (key := key_for(name, spec, spec.specs)) != name:
        listener.note(f'no record has "{name}", so this counts by "{key}"')
    shards = [shard for shard in dataset.shards if not chosen or chosen[shard].records]
    scanned = scan(partial(_count_span, key, spec, chosen), shards, executor, listener)
    found = [result for _, result in results_of(scanned, listener.note_once)]
    records, counts = sum(one.records for one in found), Counter[object]()
    for one in found:
        counts.update(one.counts)
    if records and key not in (keys := set[str]().union(*(one.keys for one in found))):
        raise TfrecError(f'--by: no record has "{name}" {found_keys(name, keys)}')
    by_text = Counter[str]()  # the number 1 and the text "1" share a row
    for value in sorted(counts, key=lambda value: (isinstance(value, str), value)):
        by_text[str(value)] += counts[value]
    return records, dict(by_text)


def _count_span(
    key: str, spec: RecordSpec, chosen: Mapping[Shard, OffsetIndex], reader: SpanReader
) -> _Counts:
    records, found, keys = 0, Counter[object](), set[str]()
    kept = np.array(chosen[reader.shard].kept) if chosen else None
    labels = Lookup([key], lambda example: stored_values(example, key, spec))
    for stored in joined(reader.checked()):
        block = RecordBlock.of(stored)
        if kept is not None:
            low, high = kept.searchsorted([stored.start.record, stored.end.record])
            block = block.take(kept[low:high] - stored.start.record)
        if not len(block):
            continue
        records, column = records + len(block), block.column(key)
        keys.update(block.keys)
        found[ABSENT] += int((column.counts == 0).sum())
        if key == spec.key("label"):
            found.update(chain.from_iterable(labels.over(block)))
            continue
        for kind in reversed(column.type_counts):  # 1 comes before 1.0, which equals it
            values = column.values(kind).tolist()
            if kind == "bytes" and (size := max(map(len, values), default=0)) > _LARGEST_VALUE:
                raise TfrecError(f'--by: "{key}" holds {size:,} bytes, too much to count by')
            found.update(values)
    counts = Counter[object]()
    for value, count in (+found).items():  # no NaN equals another
        counts[
            as_text(value) if isinstance(value, bytes) else value if value == value else "nan"
        ] += count
    return _Counts(records, counts, keys)
