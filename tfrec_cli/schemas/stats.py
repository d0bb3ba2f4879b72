"""Tallies of the features in some records: their types, lengths, presence and bytes."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tfrec_cli.records.example import Example, Feature
from tfrec_cli.values import Kind

_BYTES_PER_VALUE = {"float": 4, "int64": 2}  # varints: roughly


@dataclass
class FeatureStats:
    kinds: Counter[Kind] = field(default_factory=Counter)
    present: int = 0
    shortest: int = sys.maxsize
    longest: int = 0
    size: int = 0
    has_blanks: bool = False  # some value is b""
    first: Sequence[Any] = ()

    @property
    def kind(self) -> Kind | None:
        return self.kinds.most_common(1)[0][0] if self.kinds else None

    def add(self, steps: list[Feature]) -> None:
        """Add one record's feature, or all the steps of its feature list."""
        for kind, found in steps:
            if kind is None:
                continue
            self.kinds[kind] += 1
            self.shortest = min(self.shortest, len(found))
            self.longest = max(self.longest, len(found))
            self.first = self.first or found
            if kind == "bytes":
                self.size += sum(map(len, found))
                self.has_blanks |= b"" in found
            else:
                self.size += len(found) * _BYTES_PER_VALUE[kind]
        self.present += not steps or any(step.kind for step in steps)


@dataclass
class Stats:
    examples: int = 0
    sequence_examples: int = 0
    others: int = 0
    features: dict[str, FeatureStats] = field(default_factory=lambda: defaultdict(FeatureStats))
    sequences: dict[str, FeatureStats] = field(default_factory=lambda: defaultdict(FeatureStats))

    @property
    def parsed(self) -> int:
        return self.examples + self.sequence_examples

    @property
    def payload(self) -> str:
        if not (self.features or self.sequences) or self.others > self.parsed:
            return "other"
        return "sequence_example" if self.sequence_examples else "example"

    def add(self, example: Example | None) -> None:
        if example is None:
            self.others += 1
            return
        self.examples += example.sequences is None
        self.sequence_examples += example.sequences is not None
        for key, feature in example.features.items():
            self.features[key].add([feature])
        for key, steps in (example.sequences or {}).items():
            self.sequences[key].add(steps)


def is_per_object(key: str) -> bool:
    """Such a key holds a list, even where every record seen has one object."""
    return key.startswith(("image/object/", "objects/"))
