"""The time axis of a record: the steps of an episode, or the frames of a clip."""

from collections.abc import Iterable, Mapping

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import plural
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.records.example import Example


def streams_in(spec: RecordSpec) -> list[FeatureSpec]:
    """The features that have a value for each step, without the keys that only describe these."""
    return [
        one
        for one in spec.specs.values()
        if one.in_sequence or (one.per_step and one.layout and one.key == one.layout.key)
    ]


def count_steps(example: Example, streams: Iterable[FeatureSpec]) -> int:
    """It raises unless all have equally many."""
    lists = example.sequences or {}
    return common_length(
        {
            one.name: one.layout.length(example) if one.layout else len(lists[one.key])
            for one in streams
            if one.layout or one.key in lists
        }
    )


def common_length(lengths: Mapping[str, int]) -> int:
    """The number of steps of all these streams."""
    counts = list(lengths.values())
    usual = max(counts, key=counts.count, default=0)
    if odd := next((name for name, count in lengths.items() if count != usual), None):
        other = next(name for name, count in lengths.items() if count == usual)
        message = f'"{odd}" has {plural(lengths[odd], "step")}, and "{other}" has {usual:,}'
        raise SampleError(message, "step-count")
    return usual


def between_steps(
    example: Example, streams: Iterable[FeatureSpec], start: int, stop: int
) -> Example:
    """The record with only some of its steps. Nothing is decoded."""
    features, lists = dict(example.features), dict(example.sequences or {})
    for one in streams:
        if one.layout:
            part = one.layout.between(example, start, stop).items()
            features |= {k: features[k]._replace(values=v) for k, v in part if k in features}
        elif one.key in lists:
            lists[one.key] = lists[one.key][start:stop]
    return Example(features, lists or None)
