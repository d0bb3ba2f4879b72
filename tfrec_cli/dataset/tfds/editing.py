"""The description of records whose keys, classes or pictures have been changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.classfiles import listed_name, names_by_id
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.dataset.tfds.featuretree import (
    Node,
    TfdsFeature,
    dict_node,
    image_node,
    key_of,
    label_node,
    levels_of,
    sequence_node,
    tensor_node,
)
from tfrec_cli.features.spec import FeatureSpec

DTYPES_OF_TYPES = {"bytes": "string", "int64": "int64", "float": "float32"}
_LABEL_ROLES = ("label", "object_label")


def feature_of(spec: FeatureSpec, classes: Mapping[str, int]) -> TfdsFeature:
    """For a feature as a manifest describes it."""
    if spec.role in ("image", "mask", "object_mask"):
        height, width, *channels = spec.shape or (None, None)
        dtype = "uint16" if spec.dtype == "uint16" else "uint8"
        leaf = image_node(dtype, (height, width, 1 if channels in ([], [1]) else 3))
    elif spec.role in _LABEL_ROLES and classes:
        leaf = label_node()
    else:
        leaf = tensor_node(DTYPES_OF_TYPES[str(spec.type)])
    first, *rest = [sequence_node(), leaf] if spec.is_list else [leaf]
    feature = TfdsFeature((dict_node(), first._replace(name=spec.key), *rest))
    return with_class_map(feature, classes) if leaf.field == "classLabel" else feature


def description_of(
    features: Mapping[str, FeatureSpec], classes: Mapping[str, int]
) -> TfdsDescription:
    keys = {feature.role: key for key, feature in features.items()}
    target = keys.get("label") or keys.get("mask") or keys.get("object_label")
    pair = {"input": keys.get("image"), "output": target}
    own = tuple(feature_of(spec, classes) for spec in features.values())
    return TfdsDescription(own, {"supervisedKeys": pair} if all(pair.values()) else {})


def with_class_map(feature: TfdsFeature, classes: Mapping[str, int]) -> TfdsFeature:
    return feature.with_classes(list(map(listed_name, names_by_id(classes))))


def new_names(
    description: TfdsDescription, new_keys: Mapping[str, str | None]
) -> dict[str, str | None]:
    """What becomes of each feature. `new_keys` has the keys that are renamed or left out."""
    names = {}
    for layout in (one.layout for one in description.features):
        inner = (key for key in new_keys if f"{key}/".startswith(f"{layout.name}/"))
        keys = layout.keys if layout.dtype else list(inner) or [layout.name]
        ends = [key.removeprefix(layout.name) for key in keys]
        first = new_keys.get(keys[0], keys[0])
        names[layout.name] = name = first and first.removesuffix(ends[0])
        if [new_keys.get(key, key) for key in keys] != [name and name + end for end in ends]:
            raise UsageError(
                f'TFDS stores "{layout.name}" under {some_of(keys)}; leave out all of these, or '
                "give all the same new beginning"
            )
    return names


def with_features(
    description: TfdsDescription, features: Mapping[str, TfdsFeature]
) -> tuple[TfdsDescription, list[str]]:
    """Some features under new names, in the dicts and sequences of a description.

    It also gives the names of those that were of the whole record, and now lie among its steps.
    """
    paths = (one.path[:depth] for one in description.features for depth in range(1, len(one.path)))
    dicts = {key_of(path): path for path in paths if path[-1].field == "featuresDict"}
    placed = {name: _placed(name, one, dicts, features) for name, one in sorted(features.items())}
    repeated = [
        n for n, one in placed.items() if one.layout.levels and not features[n].layout.levels
    ]
    return replace(description, features=tuple(placed.values())), repeated


def _placed(
    name: str, feature: TfdsFeature, dicts: Mapping[str, Sequence[Node]], names: Collection[str]
) -> TfdsFeature:
    above = ["", *accumulate(name.split("/")[:-1], "{}/{}".format)]
    path = dicts[owner := max(filter(dicts.__contains__, above), key=len)]
    levels, own = levels_of(path), levels_of(feature.path)
    if name == feature.layout.name and own[: len(levels)] == levels:
        return feature
    is_repeated = len(levels) == 1 and levels[0].is_time and not feature.layout.levels
    is_taken = name in dicts and any(one.startswith(f"{name}/") for one in names)
    if is_taken or not (own[: len(levels)] == levels or (is_repeated and feature.layout.dtype)):
        raise UsageError(
            f'"{name}" has no place in features.json; give it a name outside "{owner or name}"'
        )
    rest = name.removeprefix(f"{owner}/") if owner else name
    can_nest = all(parts := rest.split("/")) and not any(one in names for one in above)
    *outer, last = parts if can_nest else [rest]
    first, *inner = *(sequence_node() for _ in own[len(levels) :]), feature.leaf._replace(name="")
    return replace(feature, path=(*path, *map(dict_node, outer), first._replace(name=last), *inner))
