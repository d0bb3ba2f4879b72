"""What the keys of records mean, as far as that shows without a look at any pixels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import found_keys
from tfrec_cli.features.boxes import CORNERS, corners_of, has_boxes
from tfrec_cli.features.spec import COLUMN, FeatureSpec, RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.roles import (
    guess_roles,
    is_named_like_object_labels,
    packed_dtype,
    tensor_dtypes,
)
from tfrec_cli.records.example import Example

Trait = tuple[str, bool | None]
_IMAGE_SIZE = re.compile(r"(size|shape|dims?|resolution)$", re.IGNORECASE)
_FIRST_IMAGES = {"image", "image/encoded"}
_DESCRIPTIONS = ("height", "width", "channels", "format", "dtype")


def keys_in(examples: Sequence[Example]) -> list[str]:
    return sorted({key for one in examples for key in (*one.features, *(one.sequences or ()))})


def keys_with_values(examples: Sequence[Example]) -> frozenset[str]:
    return frozenset(key for example in examples for key in example.filled_keys())


def traits_of(example: Example, spec: RecordSpec) -> set[Trait]:
    """Each key with a value, and where there are several boxes, whether it has one for each.

    A record can change what is inferred if it has a trait that the sampled records lack.
    """
    count = len(corners_of(example, spec)) if has_boxes(spec) else 0
    return {
        (key, len(found) == count if count > 1 else None)
        for key, (_, found) in example.features.items()
        if found and (found[0] != b"" or len(found) > 1)
    }


def has_roles(described: Mapping[str, FeatureSpec]) -> bool:
    """A plain table's manifest gives types, and no meanings."""
    return any(spec.role != COLUMN for spec in described.values())


def infer_meanings(
    examples: Sequence[Example],
    described: Mapping[str, FeatureSpec],
    classes: Mapping[str, int],
    overrides: Overrides,
) -> RecordSpec:
    keys, spec = keys_in(examples), RecordSpec(described.values())
    if not has_roles(described):
        spec = _with_guessed_roles(spec, examples)
    tensors = {
        key: replace(spec[key], tensor_dtype=d) for key, d in tensor_dtypes(examples).items()
    }
    spec = spec.updated(tensors)
    if overrides.label_key not in (None, spec.key("label")):  # the names are another label's
        spec, classes = _with_role(spec, "label_name", None), {}
    told = {"image": overrides.image_key, "mask": overrides.mask_key, "label": overrides.label_key}
    for role, key in told.items():
        if key is not None:
            if key not in keys:
                raise TfrecError(f'--{role}-key: no feature "{key}" {found_keys(key, keys)}')
            spec = _with_role(spec, role, key)
    specs, guesses, label = dict(spec.specs), [], spec.key("label")
    if label and label not in tensors:
        dtype = packed_dtype([example.values(label) for example in examples])
        if dtype:
            specs[label] = replace(specs[label], dtype=dtype)
            guesses.append(f'"{label}" is read as the raw bytes of {dtype} values.')
    return RecordSpec(specs.values(), {number: name for name, number in classes.items()}, guesses)


def _with_guessed_roles(spec: RecordSpec, examples: Sequence[Example]) -> RecordSpec:
    guessed = {
        key: replace(spec[key], role=role, is_list=spec[key].is_list or role in CORNERS)
        for key, role in guess_roles(examples).items()
    }
    spec = spec.updated(guessed)
    spec = spec.updated(_further_images(spec, set(keys_in(examples))))
    return _with_lists_of_objects(spec, examples) if has_boxes(spec) else spec


def _further_images(spec: RecordSpec, keys: set[str]) -> dict[str, FeatureSpec]:
    """Those that tfrec has stored beside a first image, in shards that have lost their manifest."""
    found: dict[str, FeatureSpec] = {}
    if not keys & _FIRST_IMAGES:
        return found
    for image in sorted(keys - _FIRST_IMAGES):
        own = {f"{image}/{role}": role for role in _DESCRIPTIONS if f"{image}/{role}" in keys}
        is_whole = set(own.values()) >= set(_DESCRIPTIONS) - {"dtype"}
        if is_whole and spec.key("height") not in own and "mask" not in image:
            own[image] = "image"
            found |= {key: replace(spec[key], role=role, image=image) for key, role in own.items()}
    return found


def _with_lists_of_objects(spec: RecordSpec, examples: Sequence[Example]) -> RecordSpec:
    """A list that is always as long as the boxes has a value for each, whatever it is called."""
    counts = [len(corners_of(example, spec)) for example in examples]
    if set(counts) <= {0} or set(counts) == {1}:  # then any single value would fit
        return spec
    specs, has_labels = dict(spec.specs), bool(spec.key("object_label"))
    kinds = {key: kind for one in examples for key, (kind, found) in one.features.items() if found}
    for key, kind in sorted(kinds.items()):
        lengths = [len(example.values(key)) for example in examples]
        is_free = spec[key].role in (None, COLUMN, "label", "label_name")
        if not (is_free and _goes_with_boxes(key, lengths, counts)):
            continue
        role = COLUMN if spec[key].role == COLUMN else None
        if kind == "int64" and not has_labels and is_named_like_object_labels(key):
            role, has_labels = "object_label", True
        specs[key] = replace(spec[key], role=role, is_list=True, per_object=True)
    return RecordSpec(specs.values())


def _goes_with_boxes(key: str, lengths: Sequence[int], counts: Sequence[int]) -> bool:
    """A list that some records lack must show it with several boxes."""
    held = set(filter(None, lengths))
    if held in ({2}, {3}) and _IMAGE_SIZE.search(key):
        return False
    pairs = [(length, count) for length, count in zip(lengths, counts, strict=True) if length]
    fitting = [length for length, count in pairs if length == count]
    if len(fitting) == len(pairs):
        return lengths == counts or max(held) > 1
    return len(set(fitting)) > 1 and len(fitting) >= 0.9 * len(pairs)  # the others are faulty


def _with_role(spec: RecordSpec, role: str, key: str | None) -> RecordSpec:
    """Give a role to one key alone, or to none."""
    changed = {one.key: replace(one, role=None) for one in spec.with_role(role)}
    if key is not None:
        changed[key] = replace(spec[key], role=role)
    return spec.updated(changed)
