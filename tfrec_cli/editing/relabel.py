"""A record's classes after a join, a merge or a choice, stored as the old ones were."""

from collections.abc import Mapping, Sequence

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import LABEL, Label
from tfrec_cli.core.text import as_bytes
from tfrec_cli.decoded.restate import without_objects
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.recordclasses import (
    classes_of_objects,
    image_classes,
    joined_classes,
    namings_in,
)
from tfrec_cli.features.boxes import UNSELECTED_BOXES
from tfrec_cli.features.kind import Conversion
from tfrec_cli.features.label import UNLABELLED_ID, as_tuple, classes_for, has_label_lists
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import WHOLE, Geometry
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import read_tensor, tensor_bytes


def refuse_wrong_classes(example: Example, form: RecordForm, labels: Sequence[Label]) -> None:
    """An id that names no class, or another than its record says, has no place in a new map."""
    for label in labels:
        if not form.is_class(label) and label not in (UNLABELLED_ID, 0, ""):
            raise SampleError(f"the label {label} is not in the class map", "label-range")
    for number, name in namings_in(example, form.spec):
        if number in labels and name and name != (usual := form.stored_names.get(number, name)):
            message = f'the label {number} is "{name}" here, and "{usual}" elsewhere'
            advice = "files with other ids are merged by name if each is given as a source"
            raise SampleError(f"{message}; {advice}", "label-conflict")


def refuse_unread_labels(example: Example, spec: RecordSpec, kept: Mapping[str, object]) -> None:
    """Several numbers can be ids or flags. `kept` has None for the keys that are left out."""
    keys = [key for key in spec.keys(("label", "label_name")) if kept.get(key, key)]
    found = example.values(spec.key("label"))
    if keys and len(found) > 1 and any(found) and image_classes(example, spec) is None:
        raise TfrecError(
            f'"{spec.key("label")}" holds several values, which cannot follow the classes; '
            f"leave it out with --without {','.join(keys)}"
        )


def with_image_classes(
    example: Example, form: RecordForm, class_count: int | None, conversion: Conversion
) -> Example:
    spec, given = form.spec, conversion.sample.fields.get(LABEL)
    old = as_tuple(image_classes(example, spec))
    if given is None:
        return example
    classes = classes_for(given, conversion)
    names = [as_bytes(name) for _, name in classes]
    is_renamed = [name for _, name in classes] != [form.name_of(label) for label in old]
    label_key, name_key = spec.key("label"), spec.key("label_name")
    features = dict(example.features)
    if label_key:
        stored = example.features.get(label_key)
        features[label_key] = _stored_like(stored, spec[label_key], spec, classes, class_count)
    if name_key and is_renamed:
        features[name_key] = Feature("bytes", names)
    if is_renamed and (synset := str(spec.key("synset"))) in features:
        if synset in form.plain_keys:
            raise TfrecError(f'"{synset}" would name the old class; add --without {synset}')
        features[synset] = Feature("bytes", names)
    return example._replace(features=features)


def _stored_like(
    stored: Feature | None,
    label: FeatureSpec,
    spec: RecordSpec,
    classes: Sequence[tuple[int, str]],
    class_count: int | None,
) -> Feature:
    """A label can be a number, a list of them, a one-hot row, a name, or any of these in bytes."""
    if has_label_lists(spec) or len(classes) != 1 or not (stored and stored.values):
        if label.type == "bytes" and not label.dtype:
            return Feature("bytes", [as_bytes(name) for _, name in classes])
        return Feature(label.type or "int64", [number for number, _ in classes])
    ((number, name),) = classes
    if stored.kind != "bytes":
        return Feature(stored.kind, _numbers(number, len(stored.values), class_count))
    tensor = read_tensor(stored.values[0]) if label.tensor_dtype else None
    dtype = tensor.dtype if tensor else label.dtype
    content, count = as_bytes(name), 1
    if dtype not in (None, "string"):
        import numpy as np

        packed = np.dtype(str(dtype)).newbyteorder("<")
        length = len(tensor.content if tensor else stored.values[0]) // packed.itemsize
        numbers = _numbers(number, length, class_count)
        if (array := np.array(numbers).astype(packed)).tolist() != numbers:
            raise TfrecError(f'"{label.key}" is {dtype}, which cannot hold the id {number}')
        content, count = array.tobytes(), len(numbers)
    if tensor:
        shape = (*tensor.shape[:-1], count) if count > 1 else tensor.shape
        content = tensor_bytes(tensor._replace(shape=shape, content=memoryview(content)))
    return Feature("bytes", [content])


def _numbers(number: int, length: int, class_count: int | None) -> list[int]:
    if length == 1:
        return [number]
    return [int(place == number) for place in range(class_count or max(length, number + 1))]


def with_object_classes(example: Example, form: RecordForm, conversion: Conversion) -> Example:
    spec = form.spec
    if not (old := classes_of_objects(example, spec)):
        return example
    ids, names = (list(example.values(spec.key(role))) for role in ("object_label", "object_name"))
    objects = []
    for place, label in enumerate(joined_classes(old, conversion.sample)):
        new = conversion.classes[label] if form.is_class(label) else (label, form.name_of(label))
        objects.append(WHOLE if new else None)
        if new and place < len(ids):
            ids[place] = new[0]
        if new and place < len(names) and new[1] != form.name_of(old[place]):
            names[place] = as_bytes(new[1])
    features = dict(example.features)
    for key, cell in ((spec.key("object_label"), ids), (spec.key("object_name"), names)):
        if key and cell:
            features[key] = features[key]._replace(values=cell)
    conversion.omit(UNSELECTED_BOXES, objects.count(None))
    return without_objects(example._replace(features=features), spec, Geometry(objects))
