"""The keys, types and lengths of many records. The profiles of a dataset's parts can be merged."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from tfrec_cli.core.values import ValueType
from tfrec_cli.features.spec import FeatureSpec
from tfrec_cli.images import png
from tfrec_cli.records.block import Column, RecordBlock
from tfrec_cli.records.example import serialize

_BYTES_PER_VALUE = {"float": 4, "int64": 2}  # varints: roughly
_START_BYTES, _SMALLEST_IMAGE_FILE, _PNG_START = 4096, 25, 0x89
_MOST_KEYS = 100_000  # records can be made to have any number


@dataclass
class FeatureProfile:
    """One feature, or all steps of one feature list."""

    kinds: Counter[ValueType] = field(default_factory=Counter)
    present: int = 0  # the records that have it, and not as a null
    has_nulls: bool = False
    shortest: int = sys.maxsize
    longest: int = 0
    size: int = 0
    # The rest is known only `with_values`.
    has_blanks: bool = False  # some value is b""
    has_negatives: bool = False
    depths: set[int] = field(default_factory=set)  # the bits of its values, if they are image files
    first: Sequence[Any] = ()  # with a description in place of a large value
    start: bytes = b""  # of the first value, if that is bytes

    @classmethod
    def of(cls, column: Column, *, with_values: bool) -> "FeatureProfile":
        is_typed = column.is_typed
        counts, has_nulls = column.counts[is_typed], bool((column.is_present & ~is_typed).any())
        own = cls(Counter(column.type_counts), len(counts), has_nulls)
        if len(counts):
            own.shortest, own.longest = int(counts.min()), int(counts.max())
        if with_values:
            own._add_values(column)
        return own

    def _add_values(self, column: Column) -> None:
        for kind in self.kinds:
            if kind != "bytes":
                numbers = column.values(kind)
                self.size += len(numbers) * _BYTES_PER_VALUE[kind]
                self.has_negatives |= kind == "int64" and bool((numbers < 0).any())
                continue
            starts, stops = column.items()
            self.size += int((stops - starts).sum())
            self.has_blanks = bool((stops == starts).any())
            deep = sum(map(png.is_deep, column.beginnings(_SMALLEST_IMAGE_FILE, _PNG_START)))
            shallow = (stops - starts >= _SMALLEST_IMAGE_FILE).sum() - deep
            self.depths = {bits for bits, count in ((16, deep), (8, shallow)) if count}
        if self.longest:
            found = column.values_of(int((column.counts > 0).argmax()))
            self.first = list(map(_small, found))
            self.start = found[0][:_START_BYTES] if isinstance(found[0], bytes) else b""

    @property
    def kind(self) -> ValueType | None:
        return self.kinds.most_common(1)[0][0] if self.kinds else None

    def merge(self, other: "FeatureProfile") -> None:
        self.kinds += other.kinds
        self.present += other.present
        self.size += other.size
        self.shortest = min(self.shortest, other.shortest)
        self.longest = max(self.longest, other.longest)
        self.has_nulls |= other.has_nulls
        self.has_blanks |= other.has_blanks
        self.has_negatives |= other.has_negatives
        self.depths |= other.depths
        if not self.first:
            self.first, self.start = other.first, other.start


def _small(value: Any) -> Any:
    from tfrec_cli.features.jsonvalues import brief_value

    return brief_value(value) if isinstance(value, bytes) and len(value) > _START_BYTES else value


@dataclass
class Profile:
    """How many payloads are of each message, and what their features are like."""

    examples: int = 0
    sequence_examples: int = 0
    others: int = 0
    features: dict[str, FeatureProfile] = field(default_factory=dict)
    sequences: dict[str, FeatureProfile] = field(default_factory=dict)

    @classmethod
    def of(cls, block: RecordBlock, *, with_values: bool = False) -> "Profile":
        others, lists = len(block.unparsed), block.sequences.values()
        own = cls(len(block) - others - len(lists), len(lists), others)
        for key in block.keys:
            own.features[key] = FeatureProfile.of(block.column(key), with_values=with_values)
        for key in dict.fromkeys(chain.from_iterable(lists)):
            found = [steps[key] for steps in lists if key in steps]
            steps = RecordBlock.of_payloads([serialize({"": one}) for one in chain(*found)])
            own.sequences[key] = FeatureProfile.of(steps.column(""), with_values=with_values)
            own.sequences[key].present = sum(not one or any(s.kind for s in one) for one in found)
        return own

    @property
    def parsed(self) -> int:
        return self.examples + self.sequence_examples

    @property
    def payload(self) -> str:
        if not (self.features or self.sequences) or self.others > self.parsed:
            return "other"
        return "sequence_example" if self.sequence_examples else "example"

    def __getitem__(self, key: str) -> FeatureProfile:
        return self.features.get(key) or self.sequences.get(key) or FeatureProfile()

    def is_ragged(self, spec: FeatureSpec) -> bool:
        """Whether records can differ in their number of values."""
        return spec.is_list or spec.per_object or self[spec.key].shortest < self[spec.key].longest

    def merge(self, other: "Profile") -> None:
        self.examples += other.examples
        self.sequence_examples += other.sequence_examples
        self.others += other.others
        for own, more in ((self.features, other.features), (self.sequences, other.sequences)):
            for key, profile in more.items():
                if key in own or len(own) < _MOST_KEYS:
                    own.setdefault(key, FeatureProfile()).merge(profile)
