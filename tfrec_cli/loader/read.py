"""`read`: records as plain dictionaries."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, overload

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import WarningListener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.examples import examples_of
from tfrec_cli.dataset.finder import Dataset, DatasetOptions, open_dataset
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas.lists import is_per_object

_LOOKED_AHEAD = 64


@overload
def read(
    dataset: values.Paths,
    *,
    split: str | None = ...,
    lists: str | Iterable[str] = ...,
    parse: Literal[True] = ...,
    max_record_size: str | int = ...,
) -> Iterator[dict[str, Any]]: ...
@overload
def read(
    dataset: values.Paths,
    *,
    split: str | None = ...,
    parse: Literal[False],
    max_record_size: str | int = ...,
) -> Iterator[bytes]: ...
def read(
    dataset: values.Paths,
    *,
    split: str | None = None,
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
    with open_dataset(options, WarningListener()) as found:
        if not parse:
            yield from (payload for shard in found.shards for _, payload in shard.payloads())
            return
        listed = {lists} if isinstance(lists, str) else set(lists)
        listed |= {key for key, spec in found.features.items() if spec.get("list")}
        with contextlib.suppress(TfrecError):  # the records before a fault are delivered first
            for example in islice(_examples(found), _LOOKED_AHEAD):
                listed.update(list_keys(example))
        for example in _examples(found):
            record = {key: plain_value(key, one, listed) for key, one in example.features.items()}
            for key, steps in (example.sequences or {}).items():
                record[key] = [plain_value(key, step, listed) for step in steps]
            yield record


def _examples(dataset: Dataset) -> Iterator[Example]:
    return (example for shard in dataset.shards for _, example in examples_of(shard))


def list_keys(example: Example) -> Iterator[str]:
    sequences = (example.sequences or {}).items()
    steps = ((key, step) for key, features in sequences for step in features)
    for key, feature in chain(example.features.items(), steps):
        if is_per_object(key) or len(feature.values) != 1:
            yield key


def plain_value(key: str, feature: Feature, lists: set[str]) -> Any:
    is_scalar = len(feature.values) == 1 and key not in lists and not is_per_object(key)
    return feature.values[0] if is_scalar else list(feature.values)
