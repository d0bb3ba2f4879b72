"""Giving a value of a whole episode to each of its steps."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.steps import common_length
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.records.example import Example, Feature


class StepValues(NamedTuple):
    """What is done to an episode once its features have their final keys."""

    streams: Sequence[TensorLayout]  # they must agree in their number of steps
    repeated: Sequence[TensorLayout]  # where a record has only one element of these
    marks: Mapping[str, int] = {}  # keys that are true at one step, such as -1 for the last
    finite: Sequence[TensorLayout] = ()

    def applied(self, example: Example) -> Example:
        count = common_length({one.name: one.length(example) for one in self.streams})
        if not count and self.marks:
            raise SampleError("it has no steps", "step-count")
        for layout in self.finite:
            found = example.values(layout.key)
            if (place := next((n for n, x in enumerate(found) if not math.isfinite(x)), -1)) >= 0:
                message = f'"{layout.name}" is {found[place]} at step {place // layout.values_each}'
                raise SampleError(message.replace("nan at", "NaN at"), "non-finite")
        features = dict(example.features)
        for layout in self.repeated:
            if layout.length(example) == 1:
                own = {key: features[key] for key in layout.keys}
                features |= {k: Feature(kind, list(v) * count) for k, (kind, v) in own.items()}
            elif layout.length(example):
                common_length({self.streams[0].name: count, layout.name: layout.length(example)})
        for key, step in self.marks.items():
            features[key] = Feature("int64", [int(n == step % count) for n in range(count)])
        return Example(features)
