"""What TFDS's description becomes when records are edited under their own keys."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.dataset.tfds.editing import feature_of, new_names, with_class_map, with_features
from tfrec_cli.dataset.tfds.featuretree import STEPS, TfdsFeature, image_node, tensor_node
from tfrec_cli.dataset.tfds.writing import lacking
from tfrec_cli.editing.edits import Edits
from tfrec_cli.editing.stepvalues import StepValues
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import MAPS, FeatureSpec, RecordSpec
from tfrec_cli.images.recipe import Recipe

_FILES = ("jpeg", "png")


def edited_description(
    description: TfdsDescription,
    spec: RecordSpec,
    edits: Edits,
    joined: Mapping[str, FeatureSpec],
    classes: Mapping[str, int],
) -> tuple[TfdsDescription, StepValues | None]:
    """Its pictures are still the old ones."""
    names, features = new_names(description, edits.new_keys), {}
    labels = spec.keys(("label", "object_label")) if classes and edits.renumbers else []
    for feature in description.features:
        if name := names[feature.layout.name]:
            is_label = feature.layout.key in labels and feature.leaf.field == "classLabel"
            features[name] = with_class_map(feature, classes) if is_label else feature
    for key, own in joined.items():
        if key not in names and (name := edits.new_keys.get(key, key)):
            if own.optional:
                raise UsageError(f"--join: {lacking(name)}")
            features[name] = feature_of(own, classes)
    declared = {one.layout.name: one for one in description.features if one.layout.dtype}
    for key, constant in edits.constants.items():
        features[key] = feature_of(FeatureSpec(key, constant.kind), {})
        if (old := declared.get(key)) and old.layout._replace(levels=()).is_scalar:
            features[key] = replace(features[key].with_leaf(old.leaf), class_names=old.class_names)
    new, repeated = with_features(description, features)
    streams = (key for key in joined if key in declared and declared[key].layout.per_step)
    repeated += filter(None, map(names.get, streams))
    return new, step_values(new, repeated) if repeated else None


def step_values(description: TfdsDescription, repeated: Collection[str]) -> StepValues:
    """`repeated` has the names of the features that are given once for a whole episode."""
    layouts = description.layouts
    axes = {one.levels[0].key for one in layouts if one.name in repeated} or {STEPS}
    in_time = (one for one in layouts if one.levels and one.levels[0].key in axes)
    streams = [one for one in in_time if one.name not in repeated]
    if not streams:
        raise UsageError("no feature is left that has a value for each step")
    return StepValues(streams, [one for one in layouts if one.name in repeated])


def refuse_other_keys(spec: RecordSpec, recipe: Recipe) -> None:
    for image in spec.images:
        if image.layout and image.layout.states_shapes and recipe.encoding in _FILES:
            raise UsageError(
                f'--encoding: "{image.layout.name}" is a tensor of any size, and stays one'
            )


def with_new_pictures(
    feature: TfdsFeature, old: FeatureSpec, stored: Sequence[Any], recipe: Recipe
) -> TfdsFeature:
    """`stored` is the height, width, channels and format or dtype that all now have, or None."""
    layout, (*size, channels, form) = feature.layout, stored
    image = old.storage or ImageStorage(old.key, "encoded")
    is_photo = old.role == "image" and old.kind not in MAPS
    is_tensor = layout.encoding != "image"
    if is_photo and recipe.encoding in _FILES and is_tensor:
        return feature.with_leaf(
            image_node(
                "uint16" if (layout.dtype, form) == ("uint16", "png") else "uint8",
                (*size, channels),
            )
        )
    if is_tensor or (is_photo and recipe.encoding == "raw" and image.form == "encoded"):
        new = image.declared_sides(size[0], size[1], channels if old.role == "image" else 1)
        if layout.states_shapes:
            new = tuple(now if side else None for side, now in zip(layout.shape, new, strict=True))
        elif None in new:
            raise TfrecError(
                f'"{layout.name}" would differ in size, and TFDS needs one; see --resize'
            )
        dtype = form if is_photo and form else layout.dtype
        return feature.with_leaf(tensor_node(dtype, new, layout.encoding if is_tensor else "bytes"))
    sides = [now if side else None for side, now in zip(layout.shape, size, strict=False)]
    if not is_photo or layout.dtype == "float32":
        return feature.with_shape((*sides, layout.shape[2]))
    channels = channels if recipe.color not in ("", "keep") else layout.shape[2]
    changes: dict[str, Any] = {
        "encodingFormat": form and feature.leaf.content.get("encodingFormat") and form
    }
    if form == "jpeg":
        channels, changes["dtype"] = 1 if channels in (1, 2) else 3, "uint8"
    if form == "jpeg" or channels != 1:
        changes["useColormap"] = None
    return feature.with_shape((*sides, channels), **changes)


def with_each(description: TfdsDescription, changed: Mapping[str, TfdsFeature]) -> TfdsDescription:
    """The description with the features under some keys replaced."""
    return replace(
        description,
        features=tuple(changed.get(one.layout.key, one) for one in description.features),
    )
