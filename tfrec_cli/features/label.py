"""Class labels: that of a whole image, and the check of the objects' labels."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, ClassVar, NamedTuple

from tfrec_cli.core.sample import Array, Label
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded, FeatureKind, RecordCheck
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec
from tfrec_cli.records.example import Example
from tfrec_cli.records.tensors import read_tensor

UNLABELLED_ID = -1
UNLABELLED = (UNLABELLED_ID, "")  # as an id, and as a name
LARGEST_MASK_CLASS = 0xFFFF
IGNORED_CLASS = 255  # in a mask
IGNORED_NAME = "__ignore__"  # LabelMe's name for it
NO_CLASS = (0, IGNORED_CLASS, UNLABELLED_ID)  # the values that a mask may have beside its classes
_LARGEST_PACKED_ID = 1 << 20


JOINED = "\0"  # it starts a label from `--join`, which is in no source's own terms


class LabelFormat(NamedTuple):
    """Whether an image can have several classes."""

    is_list: bool


class LabelKind(FeatureKind):
    """A sample's value is a class's name or number as the source spells it, or a tuple of them."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        "label": "int64",
        "label_name": "bytes",
        "synset": "bytes",
    }

    default_details = LabelFormat(is_list=False)

    def labels(self, value: Label | tuple[Label, ...]) -> Iterable[Label]:
        return as_tuple(value)

    def identity(self, value: Label | tuple[Label, ...], name_of: Callable[[Label], str]) -> Any:
        return tuple(map(name_of, as_tuple(value)))

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=optional)
        if self.details.is_list:
            specs = {role: replace(spec, is_list=True) for role, spec in specs.items()}
        return specs if settings.has_class_names else {"label": specs["label"]}

    def encode(self, value: Label | tuple[Label, ...], conversion: Conversion) -> Encoded:
        classes = classes_for(value, conversion)
        names = [as_bytes(name) for _, name in classes]
        return {"label": [number for number, _ in classes], "label_name": names, "synset": names}

    def is_in(self, spec: RecordSpec) -> bool:
        return any(map(spec.key, ("label", "label_name", "object_label")))

    def check(self, record: RecordCheck) -> None:
        example, spec = record.example, record.spec
        for label, stored in zip_longest(
            labels_of(example, spec), spec.values(example, "label_name")
        ):
            if isinstance(label, int):
                _check_id(label, stored, record)
        ids, names = spec.numbers(example, "object_label"), spec.values(example, "object_name")
        zero_is_background = Hint.DETECTOR_CLASSES in spec[spec.key("object_label") or ""].hints
        for number, name in zip_longest(ids, names if len(names) == len(ids) else ()):
            if (number, name) == (0, ""):
                record.report("unlabelled-object", "an object has the label 0 and no class name")
            elif number == 0 and zero_is_background and not spec.class_names:
                message = "an object has the label 0, which detection models keep for background"
                record.report("label-range", message)
            else:
                _check_id(number, name, record)

    def export(self, example: Example, spec: RecordSpec) -> dict[str, Any]:
        if has_label_lists(spec):
            lists = {"label": labels_of(example, spec), "label_name": label_names_of(example, spec)}
            return lists if spec.key("label") in example.features else {}
        label, name = label_of(example, spec), label_name_of(example, spec)
        if label is None:
            return {} if name is None else {"label": name}
        return {"label": label} if name == str(label) else {"label": label, "label_name": name}


def is_joined(value: object) -> bool:
    """Whether a sample's label, or its tuple of them, is from `--join`."""
    first = value[0] if isinstance(value, tuple) and value else value
    return isinstance(first, str) and first.startswith(JOINED)


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """ImageNet has two classes called "crane"; the later one gets its id added."""
    first = {name: number for number, name in sorted(names.items(), reverse=True)}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}


def as_tuple(value: Label | tuple[Label, ...] | None) -> tuple[Label, ...]:
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


def classes_for(value: Label | tuple[Label, ...], conversion: Conversion) -> list[tuple[int, str]]:
    """The id and name of each class of an image. Two of its labels may have been merged."""
    if not isinstance(value, tuple):
        return list(filter(None, [conversion.classes[value]]))
    found = [conversion.classes[label] for label in value]
    conversion.omit("unselected labels", found.count(None))
    return list(dict.fromkeys(filter(None, found)))


def has_label_lists(spec: RecordSpec) -> bool:
    key = spec.key("label")
    return key is not None and spec[key].is_list and spec[key].type == "int64"


def labels_of(example: Example, spec: RecordSpec) -> list[Label]:
    """All classes of a record's image."""
    if has_label_lists(spec):
        return spec.values(example, "label")
    return [] if (label := label_of(example, spec)) is None else [label]


def label_names_of(example: Example, spec: RecordSpec) -> list[str]:
    if not has_label_lists(spec):
        return [] if (name := label_name_of(example, spec)) is None else [name]
    stored = list(map(str, spec.values(example, "label_name")))
    return stored or list(map(spec.class_name, labels_of(example, spec)))


def label_of(example: Example, spec: RecordSpec) -> Label | None:
    """The one class of a record's image, unless images can have several."""
    if has_label_lists(spec):
        return None
    key = spec.key("label")
    found = example.values(key)
    if key is None or len(found) != 1:
        return found.index(1) if is_one_hot(found) else None
    if isinstance(label := found[0], bytes):
        dtype = spec[key].dtype
        if spec[key].tensor_dtype and (tensor := read_tensor(label)):
            label, dtype = bytes(tensor.content), None if tensor.dtype == "string" else tensor.dtype
        return unpack_label(label, dtype) if dtype else as_text(label)
    return int(label) if float(label).is_integer() else None


def label_width(example: Example, spec: RecordSpec) -> int:
    """The length of a one-hot row, even if it is packed into bytes. Other labels give 1."""
    key = spec.key("label")
    if key is None or has_label_lists(spec) or not (found := example.values(key)):
        return 1
    if not isinstance(found[0], bytes):
        return len(found)
    if spec[key].tensor_dtype and (tensor := read_tensor(found[0])):
        return math.prod(tensor.shape)
    bits = re.sub(r"\D", "", spec[key].dtype or "")
    return len(found[0]) * 8 // int(bits) if bits else 1


def label_name_of(example: Example, spec: RecordSpec) -> str | None:
    """The class's name, from the record or the class map; or its id where it has none."""
    if has_label_lists(spec):
        return "+".join(label_names_of(example, spec)) or None
    stored, label = spec.values(example, "label_name"), label_of(example, spec)
    if stored and stored[0]:
        return str(stored[0])
    return None if label is None else spec.class_name(label)


def _check_id(number: int, name: str | None, record: RecordCheck) -> None:
    class_names = record.spec.class_names
    if number == UNLABELLED_ID and any(one.layout for one in record.spec.with_role("label")):
        return  # TFDS's mark for a split whose labels are withheld
    if class_names and number not in class_names:
        record.report("label-range", f"the label {number} is not in the class map")
    elif number < UNLABELLED_ID and not class_names:
        record.report("label-range", f"the label {number} is negative")
    elif name:
        record.namings.append((number, name))


def is_one_hot(numbers: Sequence[Any]) -> bool:
    return len(numbers) > 1 and numbers.count(1) == 1 and numbers.count(0) == len(numbers) - 1


def unpack_label(blob: bytes, dtype: str) -> int | None:
    """A label that was stored as an array's raw bytes: one number, or a one-hot row."""
    import numpy as np

    size = np.dtype(dtype).itemsize
    if not 0 < len(blob) <= size * _LARGEST_PACKED_ID or len(blob) % size:
        return None
    numbers: Array = np.frombuffer(blob, np.dtype(dtype).newbyteorder("<"))
    if len(numbers) > 1:
        places = np.flatnonzero(numbers)
        return int(places[0]) if len(places) == 1 and numbers[places[0]] == 1 else None
    number = float(numbers[0])
    return int(number) if number.is_integer() and -1 <= number < _LARGEST_PACKED_ID else None
