"""The classes that one record names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import JOINED_OBJECTS, Label, Sample
from tfrec_cli.features.boxes import CORNERS, has_boxes, object_classes
from tfrec_cli.features.label import as_tuple, has_label_lists, label_of, label_width, labels_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.example import Example


class RecordClasses(NamedTuple):
    """What one record says about classes."""

    label: Label | tuple[Label, ...] | None
    objects: tuple[Label, ...]
    label_width: int
    namings: tuple[tuple[int, str], ...]

    @classmethod
    def of(cls, spec: RecordSpec, example: Example) -> "RecordClasses":
        objects, namings = classes_of_objects(example, spec), tuple(namings_in(example, spec))
        return cls(
            image_classes(example, spec), tuple(objects), label_width(example, spec), namings
        )


def class_keys(spec: RecordSpec) -> list[str]:
    return spec.keys(("label", "label_name", "object_label", "object_name", "boxes", *CORNERS))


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


def all_classes(spec: RecordSpec, example: Example) -> tuple[Label, ...]:
    return *as_tuple(image_classes(example, spec)), *classes_of_objects(example, spec)


def joined_classes(old: Sequence[Label], sample: Sample) -> list[Label]:
    """The classes of a record's objects, with those that `--join` has replaced."""
    labels = list(old)
    for number, label in sample.fields.get(JOINED_OBJECTS, ()):
        if number >= len(labels):
            raise SampleError(f"--join names object {number}, and its last is {len(labels) - 1}")
        labels[number] = label
    return labels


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
