"""`read`: records as plain dictionaries."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Literal, overload

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import WarningListener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.examples import examples_of
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.records.example import Example, Feature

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
    with open_dataset(options, warner := WarningListener()) as found:
        if not parse:
            for shard in found.shards:
                yield from (payload for _, payload in shard.payloads(warner.note))
            return
        named = [lists] if isinstance(lists, str) else lists
        listed = (FeatureSpec(key, is_list=True) for key in named)
        spec = RecordSpec((*found.features.values(), *listed)).with_lengths(_first_examples(found))
        for example in _examples(found, warner.note):
            record = {key: _unwrapped(one, spec[key]) for key, one in example.features.items()}
            for key, steps in (example.sequences or {}).items():
                record[key] = [_unwrapped(step, spec[key]) for step in steps]
            yield record


def _examples(dataset: ShardSet, note: Callable[[str], None] | None = None) -> Iterator[Example]:
    return (example for shard in dataset.shards for _, example in examples_of(shard, note))


def _first_examples(dataset: ShardSet) -> Iterator[Example]:
    with contextlib.suppress(TfrecError):  # the records before a fault are delivered first
        yield from islice(_examples(dataset), _LOOKED_AHEAD)


def _unwrapped(feature: Feature, spec: FeatureSpec) -> Any:
    found = feature.values
    return found[0] if spec.is_scalar and len(found) == 1 else list(found)
