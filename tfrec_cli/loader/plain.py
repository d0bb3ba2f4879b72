"""Records as plain dictionaries, as `read` gives them."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.examples import examples_of
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.loader.templates import Record, Variation
from tfrec_cli.records.columns import Columns, FeatureColumn
from tfrec_cli.records.example import Example

_LOOKED_AHEAD = 64


class PlainRecords:
    """Gives a feature as a list if it is one, and otherwise as its single value."""

    def __init__(self, dataset: ShardSet, lists: str | Iterable[str]) -> None:
        named = [lists] if isinstance(lists, str) else lists
        listed = (FeatureSpec(key, is_list=True) for key in named)
        described = RecordSpec((*dataset.features.values(), *listed))
        self._spec = described.with_lengths(_first_examples(dataset))

    def record(self, example: Example) -> Record:
        record = {key: self._unwrapped(key, one.values) for key, one in example.features.items()}
        for key, steps in (example.sequences or {}).items():
            record[key] = [self._unwrapped(key, step.values) for step in steps]
        return record

    def records(self, columns: Columns) -> Iterator[Record]:
        rows = zip(*map(self._cells, columns, columns.values()), strict=True)
        return map(dict, map(zip, repeat(list(columns)), rows))

    def variation(self, _: Example) -> Variation:
        return Variation((), {}, lambda key, feature: self._unwrapped(key, feature.values))

    def _cells(self, key: str, column: FeatureColumn) -> Iterable[Any]:
        if column.width == 1 and self._spec[key].is_scalar:
            cells: list[Any] = column.values.tolist()
            return cells
        return map(self._unwrapped, repeat(key), column.lists())

    def _unwrapped(self, key: str, found: Any) -> Any:
        return found[0] if len(found) == 1 and self._spec[key].is_scalar else found


def _first_examples(dataset: ShardSet) -> Iterator[Example]:
    examples = (example for shard in dataset.shards for _, example in examples_of(shard))
    with contextlib.suppress(TfrecError):  # the records before a fault are delivered first
        yield from islice(examples, _LOOKED_AHEAD)
