"""Records as plain dictionaries, as `read` gives them."""

import contextlib
from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat
from typing import Any

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features.profile import Profile
from tfrec_cli.loader.templates import Record, Variation
from tfrec_cli.meaning import keynames
from tfrec_cli.meaning.tfdsfeatures import declared_specs
from tfrec_cli.records.block import Column, RecordBlock
from tfrec_cli.records.example import Example

_LOOKED_AHEAD = 64


class PlainRecords:
    """Gives a feature as a list if it is one, and otherwise as its single value."""

    def __init__(self, dataset: ShardSet, lists: str | Iterable[str]) -> None:
        self._profile, self._described = _first_profile(dataset), dataset.features
        if not self._described and (description := dataset.tfds):
            self._described = {one.key: one for one in declared_specs(description)}
        self._is_scalar = dict.fromkeys([lists] if isinstance(lists, str) else lists, False)

    def record(self, example: Example) -> Record:
        record = {key: self._unwrapped(key, one.values) for key, one in example.features.items()}
        for key, steps in (example.sequences or {}).items():
            record[key] = [self._unwrapped(key, step.values) for step in steps]
        return record

    def records(self, block: RecordBlock) -> Iterable[Record]:
        columns = {key: block.column(key) for key in block.keys}
        rows = zip(*map(self._cells, columns, columns.values()), strict=True)
        records: Iterable[Record] = map(dict, map(zip, repeat(list(columns)), rows))
        for key, column in columns.items():
            if not column.is_present.all():
                records = map(partial(_without_absent, key), records, column.is_present.tolist())
        return records if columns else [{} for _ in range(len(block))]

    def variation(self, _: Example) -> Variation:
        return Variation((), {}, lambda key, feature: self._unwrapped(key, feature.values))

    def _cells(self, key: str, column: Column) -> Iterable[Any]:
        if not self._has_one_value(key):
            return column.lists()
        if column.width == 1:
            return column.firsts()
        return [found[0] if len(found) == 1 else found for found in column.lists()]

    def _unwrapped(self, key: str, found: Any) -> Any:
        return found[0] if len(found) == 1 and self._has_one_value(key) else found

    def _has_one_value(self, key: str) -> bool:
        if key not in self._is_scalar:
            spec, seen = self._described.get(key) or keynames.by_name(key), self._profile[key]
            is_list = self._profile.is_ragged(spec) or seen.has_nulls
            self._is_scalar[key] = not is_list and (not seen.kinds or seen.longest == 1)
        return self._is_scalar[key]


def _without_absent(key: str, record: Record, is_present: bool) -> Record:
    if not is_present:
        del record[key]
    return record


def _first_profile(dataset: ShardSet) -> Profile:
    profile, left = Profile(), _LOOKED_AHEAD
    with contextlib.suppress(TfrecError):  # the records before a fault are delivered first
        for block in chain.from_iterable(shard.blocks() for shard in dataset.shards):
            first = block.between(0, block.start.record + left)
            profile.merge(Profile.of(RecordBlock.of(first)))
            if not (left := left - first.records):
                break
    return profile
