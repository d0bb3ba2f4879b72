"""One record, changed under its own keys. What no option changes stays as it is."""

import functools
from collections.abc import Mapping
from typing import TypeVar

from tfrec_cli.core.sample import JOINED_OBJECTS, LABEL
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.editing.edits import Edits
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.recordclasses import classes_of_objects, image_classes
from tfrec_cli.editing.relabel import (
    refuse_unread_labels,
    refuse_wrong_classes,
    with_image_classes,
    with_object_classes,
)
from tfrec_cli.features import kinds_beside_boxes
from tfrec_cli.features.image.first import source_id_for
from tfrec_cli.features.kind import Conversion, RecordCheck
from tfrec_cli.features.label import as_tuple, is_joined
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.value import typed_values
from tfrec_cli.records.example import Example, Feature

T = TypeVar("T")


def edited(example: Example, form: RecordForm, edits: Edits, conversion: Conversion) -> Example:
    fields, spec = conversion.sample.fields, form.spec
    # Features that are left out go first, unless they are needed to read the others.
    gone = (key for key, new in edits.new_keys.items() if new is None)
    carried = *form.plain_keys, *form.file_keys, *_keys_that_follow(spec)
    unread = (key for key in gone if key in carried or key not in example.features)
    example = _with_keys(example, dict.fromkeys(unread))
    if conversion.sample.source in edits.unchecked:
        from tfrec_cli.features.image.checks import refuse_damaged

        kept = (one for one in spec.images if edits.new_keys.get(one.key, one.key))
        refuse_damaged(kept, RecordCheck(example, spec, conversion.settings.recipe.max_pixels))
    has_joined_label = is_joined(fields.get(LABEL))
    if edits.renumbers:
        own = () if has_joined_label else as_tuple(image_classes(example, spec))
        refuse_wrong_classes(example, form, [*own, *classes_of_objects(example, spec)])
        if not has_joined_label:
            refuse_unread_labels(example, spec, edits.new_keys)
    if edits.renumbers or has_joined_label:
        example = with_image_classes(example, form, edits.class_count, conversion)
    if edits.renumbers or JOINED_OBJECTS in fields:
        example = with_object_classes(example, form, conversion)
    if mask_values := edits.mask_values.get(conversion.sample.source):
        from tfrec_cli.editing.storedforms import with_mask_values

        example = with_mask_values(example, spec, mask_values)
    changes = {
        field.name: Feature(edits.joined[field.name], typed_values(cell, edits.joined[field.name]))
        for field, cell in fields.items()
        if field.kind == "value"
    }
    if edits.tracks_ids and (key := spec.key("source_id")):
        changes |= _with_unique_id(example, key, conversion)
    example = example._replace(features=example.features | changes)
    if edits.recipe:
        from tfrec_cli.editing.reencode import with_changed_images

        example = with_changed_images(example, spec, edits.recipe, conversion)
    example = _with_keys(example, edits.new_keys)
    return example._replace(features={**example.features, **edits.constants})


@functools.lru_cache(maxsize=64)
def _keys_that_follow(spec: RecordSpec) -> list[str]:
    roles = (role for kind in kinds_beside_boxes(spec).values() for role in kind.roles)
    return [*spec.keys(roles), *(one.key for one in (*spec.images[1:], *spec.masks))]


def _with_keys(example: Example, new_keys: Mapping[str, str | None]) -> Example:
    sequences = example.sequences and _renamed(example.sequences, new_keys)
    return Example(_renamed(example.features, new_keys), sequences)


def _with_unique_id(example: Example, key: str, conversion: Conversion) -> dict[str, Feature]:
    """An id that is no number, such as a hash, is taken to be unique already."""
    stored = example.first(key)
    if not str(as_text(stored) if isinstance(stored, bytes) else stored).isdecimal():
        return {}
    own = source_id_for(conversion)
    value = as_bytes(own) if isinstance(stored, bytes) else int(own)
    return {key: example.features[key]._replace(values=[value])}


def _renamed(features: Mapping[str, T], new_keys: Mapping[str, str | None]) -> dict[str, T]:
    pairs = ((new_keys.get(key, key), feature) for key, feature in features.items())
    return {key: feature for key, feature in pairs if key is not None}
