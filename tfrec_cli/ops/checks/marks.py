"""Marks: what a record has in common with others. Only their counts show which are faults."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, TypeVar

from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.sample import Label
from tfrec_cli.features.boxes import corners_of, has_boxes, lists_objects
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import (
    IGNORED_CLASS,
    NO_CLASS,
    UNLABELLED,
    has_label_lists,
    labels_of,
)
from tfrec_cli.features.spec import FeatureSpec

NULL = "null"  # the type of a feature that has no kind
VALUES, BYTES = "value", "byte"
OTHER_SIZE = -1  # stands for all further lengths of a feature that has very many
MOST_MASK_CLASSES = 256  # with more, it holds depths or instances


class Keys(NamedTuple):
    """A record's keys, with the type of each."""

    types: frozenset[tuple[str, str]]
    singles: frozenset[str]  # those with one value, which therefore need no Length


class Length(NamedTuple):
    """The size of one of a record's features."""

    key: str
    size: int
    unit: str  # VALUES, or BYTES for one value that is no text


class Naming(NamedTuple):
    """A class's id and name, as a record has them side by side."""

    number: int
    name: str


class ClassUse(NamedTuple):
    """A class that a record has."""

    role: str  # "label", "object_label" or "mask"
    label: Label


class IgnoreUse(NamedTuple):
    """A record's mask has the value that trainers ignore."""

    beside_classes: bool


# Marks are told apart as tuples, so no two of these have fields of the same types.
Mark = Keys | Length | Naming | ClassUse | IgnoreUse
M = TypeVar("M", bound=Mark)
Tally = Mapping[str, Counter[Mark]]  # by split, the number of records with each mark
Judged = Iterator[tuple[str, Mark, Fault]]  # a split, a mark, and what is wrong with it there


def marks_in(counts: Counter[Mark], kind: type[M]) -> list[tuple[M, int]]:
    return [(mark, count) for mark, count in counts.items() if isinstance(mark, kind)]


def layout_marks(record: RecordCheck, expected: Container[str]) -> list[Mark]:
    """`expected` has the keys whose lengths count even if such a feature usually varies."""
    example, spec = record.example, record.spec
    essential = spec.key("image"), None if has_label_lists(spec) else spec.key("label")
    types, singles, lengths = [], [], []
    for key, (kind, found) in example.features.items():
        if key in essential and (not found or found[0] == b""):  # as good as none
            continue
        types.append((key, kind or NULL))
        if len(found) == 1:
            singles.append(key)
            if kind == "bytes" and not spec[key].has_meaning and b"\0" in found[0]:
                lengths.append(Length(key, len(found[0]), BYTES))
        elif kind and (key in expected or not _may_vary(spec[key], len(found), record)):
            lengths.append(Length(key, len(found), VALUES))
    for key, steps in (example.sequences or {}).items():
        types += {(key, step.kind or NULL) for step in steps} or {(key, NULL)}
        sizes = sorted({len(step.values) for step in steps if step.kind})
        lengths += (Length(key, size, VALUES) for size in sizes if size != 1)
        if 1 in sizes:
            singles.append(key)
    return [Keys(frozenset(types), frozenset(singles)), *lengths]


def _may_vary(feature: FeatureSpec, size: int, record: RecordCheck) -> bool:
    if feature.storage or lists_objects(feature) or (feature.is_list and feature.has_meaning):
        return True
    return has_boxes(record.spec) and size == len(corners_of(record.example, record.spec))


def class_uses(record: RecordCheck) -> list[ClassUse]:
    """Those of a record's image and objects."""
    example, spec = record.example, record.spec
    labels = dict.fromkeys(labels_of(example, spec))
    uses = [ClassUse("label", one) for one in labels if one not in UNLABELLED]
    if spec.key("object_label") or spec.key("object_name"):
        objects = spec.numbers(example, "object_label") or spec.values(example, "object_name")
        uses += (
            ClassUse("object_label", one) for one in dict.fromkeys(objects) if one not in UNLABELLED
        )
    return uses


def mask_marks(record: RecordCheck) -> list[Mark]:
    classes = [value for value in record.mask_pixels if value not in NO_CLASS]
    marks: list[Mark] = [IgnoreUse(bool(classes))] if IGNORED_CLASS in record.mask_pixels else []
    if record.lint and len(classes) <= MOST_MASK_CLASSES:
        marks += (ClassUse("mask", value) for value in classes)
    return marks
