"""What all records of a source hold: their keys, and their classes."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

from tfrec_cli.core.values import ValueType
from tfrec_cli.editing.recordclasses import RecordClasses, class_keys
from tfrec_cli.features.label import distinct_names
from tfrec_cli.features.profile import Profile
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.block import Lookup, RecordBlock

_MOST_TRACKED = 100_000  # names: records can be made to have any number


@dataclass
class Census:
    """The profile of all records, and the classes that they name."""

    profile: Profile = field(default_factory=Profile)
    objects: int = 0
    label_width: int = 1  # more for one-hot rows
    namings: Counter[tuple[int, str]] = field(default_factory=Counter)

    @property
    def examples(self) -> int:
        return self.profile.parsed

    @cached_property
    def present(self) -> Counter[str]:
        return Counter({key: one.present for key, one in self.profile.features.items()})

    @cached_property
    def types(self) -> dict[str, set[ValueType]]:
        return {key: set(one.kinds) for key, one in self.profile.features.items()}

    @cached_property
    def lists(self) -> set[str]:
        """The keys with other than one value somewhere."""
        found = self.profile.features.items()
        return {key for key, one in found if one.kinds and not one.shortest == one.longest == 1}

    @property
    def sequences(self) -> Collection[str] | None:
        """The keys of feature lists, if there is a SequenceExample."""
        return self.profile.sequences.keys() if self.profile.sequence_examples else None

    @property
    def has_conflicts(self) -> bool:
        """Whether one id has two names."""
        ids = [number for number, name in self.namings if name and number >= 0]
        return len(set(ids)) < len(ids)

    def add(self, block: RecordBlock, classes: Lookup[RecordClasses]) -> list[RecordClasses]:
        """Return the classes of each record."""
        self.profile.merge(Profile.of(block))
        found = list(classes.over(block))
        for own, records in Counter(found).items():
            self.objects += len(own.objects) * records
            self.label_width = max(self.label_width, own.label_width)
            for naming in own.namings if len(self.namings) < _MOST_TRACKED else ():
                self.namings[naming] += records
        return found

    def merge(self, other: "Census") -> None:
        self.profile.merge(other.profile)
        self.objects += other.objects
        self.label_width = max(self.label_width, other.label_width)
        self.namings.update(other.namings)

    def usual_names(self, spec: RecordSpec) -> dict[int, str]:
        """The name that records give to each id: that of the class map, or else of the majority."""
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for (number, name), count in sorted(self.namings.items()):
            counts[number][name] = count
        mapped = set(spec.class_names.values())
        return {
            n: names.most_common(1)[0][0] if mapped.isdisjoint(names) else spec.class_name(n)
            for n, names in counts.items()
        }

    def class_names(self, spec: RecordSpec) -> dict[int, str]:
        usual = {n: name for n, name in self.usual_names(spec).items() if name and n >= 0}
        return distinct_names(spec.class_names or usual)


def class_lookup(spec: RecordSpec) -> Lookup[RecordClasses]:
    return Lookup(class_keys(spec), partial(RecordClasses.of, spec))
