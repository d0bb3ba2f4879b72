"""What TFDS's features.json settles about keys. The rest is guessed as for any records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.dataset.tfds.featuretree import TfdsFeature
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE
from tfrec_cli.features.spec import Doubt, FeatureSpec, Hint, RecordSpec
from tfrec_cli.meaning import keynames
from tfrec_cli.records.example import Example

_OTHER_BOXES = Doubt("non-stretch", "holds boxes in a form that tfrec cannot move", ("value",))


def declared_specs(description: TfdsDescription) -> Iterator[FeatureSpec]:
    roles = {one.layout.key: role for role, one in description.labels.items()}
    if description.boxes:
        roles[description.boxes.layout.key] = "boxes"
    for feature in description.features:
        layout = feature.layout
        is_of_objects = bool(description.objects) and layout.levels[:1] == description.objects
        has_rows = bool(layout.levels or (layout.shape and layout.encoding == "none"))
        for key in layout.keys if layout.dtype else ():
            own = replace(
                keynames.by_name(key), layout=layout, is_list=has_rows or key != layout.key
            )
            if description.objects or description.boxes:
                is_flat = is_of_objects and layout.keys == [key]
                own = replace(own, per_object=is_flat or roles.get(key) == "boxes", basis=None)
            if layout.per_step or key != layout.key:
                own = replace(own, hints=own.hints & Hint.MAY_BE_NAN)
            yield _with_meaning(own, feature, roles.get(key)) if key == layout.key else own


def _with_meaning(spec: FeatureSpec, feature: TfdsFeature, role: str | None) -> FeatureSpec:
    leaf, stated = feature.leaf, replace(spec, basis=FEATURES_FILE)
    if role:
        return replace(stated, role=role, type=feature.layout.value_type)
    if leaf.field == "boundingBox":
        return replace(stated, doubt=_OTHER_BOXES)
    if leaf.field == "classLabel":  # it keeps its own names, whatever becomes of the classes
        return replace(stated, hints=Hint(0))
    if feature.layout.encoding == "image" and feature.layout.dtype == "float32":
        return replace(stated, role="image", kind="depth")
    if "label" in leaf.content and not spec.per_object:  # a LabeledImage
        return replace(stated, role="image", kind="mask")
    return spec


def of_unknown_types(description: TfdsDescription, keys: Collection[str]) -> Iterator[FeatureSpec]:
    """Those of some keys that belong to a feature of a class that tfrec does not know."""
    for layout in (one.layout for one in description.features if not one.layout.dtype):
        for key in (key for key in keys if f"{key}/".startswith(f"{layout.name}/")):
            yield FeatureSpec(key, kind="value", basis=FEATURES_FILE, layout=layout)


def unknown_types(description: TfdsDescription) -> Iterator[str]:
    for one in (one for one in description.features if not one.layout.dtype):
        name = one.leaf.class_name.rpartition(".")[2]
        yield f'"{one.layout.name}" is a {name} that tfrec cannot read, and is never changed.'


def open_to_guesses(examples: Sequence[Example], spec: RecordSpec) -> Sequence[Example]:
    """The records without the keys whose declaration rules out a role that goes by names."""
    closed = {
        key
        for key, one in spec.specs.items()
        if (layout := one.layout)
        and (
            one.basis == FEATURES_FILE
            or layout.per_step
            or len(layout.keys) > 1
            or (spec.objects and layout.levels not in ((), spec.objects))
        )
    }
    if not closed:
        return examples
    return [Example({k: v for k, v in e.features.items() if k not in closed}) for e in examples]
