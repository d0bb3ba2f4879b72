"""What a source that is records already tells `convert`, beside its samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from tfrec_cli.core.sample import Label
from tfrec_cli.core.values import ValueType
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features.boxes import has_boxes, object_classes
from tfrec_cli.features.label import (
    UNLABELLED_ID,
    has_label_lists,
    label_of,
    label_width,
    labels_of,
)
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.example import Example
from tfrec_cli.sources.classes import distinct_names

_MOST_TRACKED = 100_000  # keys and names: records can be made to have any number


class RecordAccess(Protocol):
    """The job's workers, scratch folder and limits, for a source that is large or packed."""

    max_record_size: int
    max_pixels: int
    workers: int
    takes_damage: bool  # `--drop` will leave out the records that fail their checksum
    tracks_ids: bool  # images' ids may have to be made unique

    def scratch(self, inputs: Iterable[str]) -> str:
        """A folder that all workers share. These files are never to be replaced."""

    def run(
        self, function: Callable[..., Any], items: Sequence[Any], name: Callable[[Any], str]
    ) -> list[Any]:
        """Call a function on each item in the workers. `name` is for an error about one."""


@dataclass
class Census:
    """The keys, types and class names of all records."""

    examples: int = 0
    objects: int = 0
    label_width: int = 1  # more for one-hot rows
    present: Counter[str] = field(default_factory=Counter)
    types: dict[str, set[ValueType]] = field(default_factory=dict)
    lists: set[str] = field(default_factory=set)  # the keys with other than one value somewhere
    sequences: set[str] | None = None  # the keys of feature lists, if there is a SequenceExample
    namings: Counter[tuple[int, str]] = field(default_factory=Counter)

    def add(self, example: Example, spec: RecordSpec) -> None:
        self.examples += 1
        for key, (kind, found) in example.features.items():
            if key in self.types or len(self.types) < _MOST_TRACKED:
                types = self.types.setdefault(key, set())
                if kind:
                    self.present[key] += 1
                    types.add(kind)
                    if len(found) != 1:
                        self.lists.add(key)
        self.label_width = max(self.label_width, label_width(example, spec))
        if example.sequences is not None:
            self.sequences = {*(self.sequences or ()), *example.sequences}
        if len(self.namings) < _MOST_TRACKED:
            self.namings.update(namings_in(example, spec))

    def merge(self, other: "Census") -> None:
        self.examples += other.examples
        self.objects += other.objects
        self.label_width = max(self.label_width, other.label_width)
        self.present.update(other.present)
        self.namings.update(other.namings)
        self.lists |= other.lists
        for key, types in other.types.items():
            self.types.setdefault(key, set()).update(types)
        if other.sequences is not None:
            self.sequences = other.sequences | (self.sequences or set())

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


class RecordForm(NamedTuple):
    """What a worker needs to know about one source's records."""

    spec: RecordSpec
    class_names: Mapping[int, str]  # of the ids that are classes, unless they are only numbers
    stored_names: Mapping[int, str]  # the name that most records give to each id
    is_closed: bool  # there is a class map, and an id that it lacks is wrong
    plain_keys: tuple[str, ...]  # those that are stored as they are under any schema
    maps: tuple[str, ...]  # the keys of further images whose values are no shades, such as ids

    @property
    def file_keys(self) -> list[str]:
        return [one.key for one in self.spec.with_role("file") if one.key not in self.plain_keys]

    def name_of(self, label: Label) -> str:
        return self.class_names.get(label, str(label)) if isinstance(label, int) else label

    def is_class(self, label: Label) -> bool:
        if isinstance(label, str) or label in self.class_names:
            return label != ""
        is_background = label == 0 and self.stored_names.get(0) == ""
        return not (self.is_closed or is_background or label <= UNLABELLED_ID)


class StoredRecords(NamedTuple):
    """One source of records, once all of them have been looked at."""

    form: RecordForm
    census: Census
    dataset: ShardSet
    formats: set[str]  # of the first images, such as "jpeg" or "raw"
    class_copies: list[str]  # the keys of features that seem to repeat the classes
    box_unit: str | None


def image_classes(example: Example, spec: RecordSpec) -> Label | tuple[Label, ...] | None:
    """A record's label, or a tuple of them, or its class's name if it has only that."""
    if has_label_lists(spec):
        return tuple(labels_of(example, spec)) if spec.key("label") in example.features else None
    if spec.key("label"):
        return label_of(example, spec)
    return next(map(str, spec.values(example, "label_name")), None)


def classes_of_objects(example: Example, spec: RecordSpec) -> Sequence[Label]:
    return (
        object_classes(example, spec) if has_boxes(spec) else spec.numbers(example, "object_label")
    )


def namings_in(example: Example, spec: RecordSpec) -> list[tuple[int, str]]:
    """The pairs of an id and a name that a record gives."""
    pairs: list[tuple[Any, Any]] = []
    if spec.key("label_name"):
        pairs += zip(labels_of(example, spec), spec.values(example, "label_name"), strict=False)
    if spec.key("object_name"):
        ids, names = spec.numbers(example, "object_label"), spec.values(example, "object_name")
        if len(ids) == len(names):
            pairs += zip(ids, names, strict=True)
    return [(number, str(name)) for number, name in pairs if isinstance(number, int)]
