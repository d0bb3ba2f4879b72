"""What `inspect` counts along the time axis of episodes and clips."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.spec import FeatureSpec
from tfrec_cli.features.steps import count_steps
from tfrec_cli.features.tensorarrays import tensor_array
from tfrec_cli.ops.inspect.streams import NumberStream, TextStream
from tfrec_cli.ops.inspect.tally import Exhibit
from tfrec_cli.records.example import Example, Feature

_ACTION = "steps/action"
_SHOWN = 6
_DTYPES = {"float": "float32", "int64": "int64"}


class Episode(NamedTuple):
    """What the page needs of one, beside its pictures."""

    exhibit: Exhibit
    steps: int
    texts: dict[str, list[bytes]]  # the distinct ones of each stream
    actions: dict[str, Array]


def is_action(name: str) -> bool:
    """RLDS's action is one tensor, or a dict of them."""
    return f"{name}/".startswith(f"{_ACTION}/")


class EpisodeStats:
    """Takes each record, and keeps a random few for the page."""

    def __init__(self) -> None:
        self.lengths = Counter[int]()  # records, by their number of steps
        self.shown: list[Episode] = []
        self._numbers = defaultdict[str, NumberStream](NumberStream)
        self._texts = defaultdict[str, TextStream](TextStream)
        self._offered = 0
        self._first_misfit: str | None = None
        self._random = random.Random(0)

    def add(self, example: Example, streams: Sequence[FeatureSpec], exhibit: Exhibit) -> None:
        streams = [one for one in streams if one.layout or one.key in (example.sequences or ())]
        if not streams:
            return
        try:
            steps = count_steps(example, streams)
            found = list(_values_of(example, streams))
        except SampleError as error:
            self._first_misfit = self._first_misfit or error.message
            return
        self.lengths[steps] += 1
        if not steps:
            return
        episode = Episode(exhibit, steps, {}, {})
        for name, dtype, values in found:
            if isinstance(values, list):
                episode.texts[name] = values
                self._texts[name].add(values)
                continue
            self._numbers[name].add(values, dtype)
            if is_action(name) and values.dtype != object:
                episode.actions[name] = values
        self._offer(episode)

    def _offer(self, episode: Episode) -> None:
        self._offered += 1
        if len(self.shown) < _SHOWN:
            self.shown.append(episode)
        elif (place := self._random.randrange(self._offered)) < _SHOWN:
            self.shown[place] = episode

    def step_counts(self) -> Array:
        return np.repeat(list(self.lengths), list(self.lengths.values()))

    def summary(self, examined: int) -> dict[str, Any]:
        counts = self.step_counts() if self.lengths else np.zeros(1, int)
        median = float(np.median(counts))
        texts = {name: one.summary() for name, one in sorted(self._texts.items())}
        names = sorted(self._numbers, key=lambda name: (not is_action(name), name))
        return {
            "records": self.lengths.total(),
            "left_out": examined - self.lengths.total(),
            "first_misfit": self._first_misfit,
            "steps": int(counts.sum()),
            "min_steps": int(counts.min()),
            "median_steps": int(median) if median.is_integer() else median,
            "max_steps": int(counts.max()),
            "instructions": {name: one for name, one in texts.items() if one},
            "streams": {name: self._numbers[name].summary() for name in names},
        }


def _values_of(
    example: Example, streams: Sequence[FeatureSpec]
) -> Iterator[tuple[str, str, Array | list[bytes]]]:
    """Each stream's name and dtype, and an array of its steps or a list of its distinct texts."""
    for one in (one for one in streams if not (one.storage or one.tensor_dtype)):
        if not (layout := one.layout):
            yield from _values_of_list(one.key, (example.sequences or {})[one.key])
        elif layout.dtype == "string":
            yield one.name, layout.dtype, list(dict.fromkeys(example.values(one.key)))
        elif layout.encoding != "image":
            yield one.name, layout.dtype, tensor_array(example, layout)


def _values_of_list(
    key: str, steps: Sequence[Feature]
) -> Iterator[tuple[str, str, Array | list[bytes]]]:
    kinds = {step.kind for step in steps if step.kind}
    if len(kinds) > 1:
        raise SampleError(f'"{key}" changes its type from step to step')
    rows = [step.values for step in steps]
    if "bytes" in kinds:
        yield key, "string", list(dict.fromkeys(chain.from_iterable(rows)))
    elif kinds:
        dtype, is_even = _DTYPES[kinds.pop()], len(set(map(len, rows))) == 1
        yield key, dtype, np.array(rows, dtype) if is_even else np.empty(len(rows), object)
