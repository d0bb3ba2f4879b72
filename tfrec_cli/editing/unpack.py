"""Taking a record apart into a sample's fields, so that a schema can lay it out anew."""

from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, FILENAME, IMAGE, LABEL, MASK, Box, Field, Sample
from tfrec_cli.core.text import as_text
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.recordclasses import classes_of_objects, image_classes, joined_classes
from tfrec_cli.editing.relabel import refuse_wrong_classes
from tfrec_cli.editing.storedforms import read_image
from tfrec_cli.features import kinds_beside_boxes
from tfrec_cli.features.boxes import (
    as_fractions,
    corners_of,
    has_boxes,
    has_shares_for_areas,
    uneven_lists,
)
from tfrec_cli.features.image.first import for_stored_image
from tfrec_cli.features.kind import Conversion
from tfrec_cli.features.label import as_tuple, is_joined
from tfrec_cli.images.geometry import Size
from tfrec_cli.records.example import Example

_PROPERTIES = {
    "crowd": "object_crowd",
    "area": "object_area",
    "difficult": "object_difficult",
    "truncated": "object_truncated",
    "view": "object_view",
}


def unpacked(example: Example, form: RecordForm, conversion: Conversion) -> dict[Field, Any]:
    """The record's fields, under those that its sample has already."""
    spec, given = form.spec, conversion.sample.fields
    if not is_joined(given.get(LABEL)):
        refuse_wrong_classes(example, form, as_tuple(image_classes(example, spec)))
    fields: dict[Field, Any] = {
        Field("value", key): list(feature.values)
        for key in form.plain_keys
        if (feature := example.features.get(key)) and feature.kind
    }
    fields |= {Field("file", key): found for key in form.file_keys for found in example.values(key)}
    if not spec.images:
        return fields | ({FILENAME: None} if conversion.sample.name else {}) | given
    if len(items := spec.images[0].items(example)) != 1:
        raise SampleError(f'it has {len(items)} images under "{spec.images[0].key}", and not one')
    fields[IMAGE], (height, width, _) = read_image(example, spec.images[0], items[0])
    size = width, height
    for image in spec.pairs:
        for item in image.items(example):
            fields[Field("paired_image", image.key)] = read_image(example, image, item)[0]
    recipe = for_stored_image(conversion.settings.recipe, size)
    conversion.settings, conversion.annotated_as = conversion.settings._replace(recipe=recipe), 1
    for masks in spec.class_masks[:1]:
        if len(items := masks.items(example)) > 1:
            raise SampleError(f'it has {len(items)} masks under "{masks.key}", and not one')
        if items:
            fields[MASK] = masks.mask(example, items[0])
    if has_boxes(spec) and (boxes := _boxes(example, form, size, conversion.sample)):
        fields[BOXES] = boxes
        for name, kind in kinds_beside_boxes(spec).items():
            if value := kind.as_given(example, spec, size):
                fields[Field(name, name)] = value
    source_id = example.first(spec.key("source_id"))
    if isinstance(source_id, bytes) and not as_text(source_id).isdecimal():
        conversion.omit("non-numeric image ids")
    return fields | given


def _boxes(example: Example, form: RecordForm, size: Size, sample: Sample) -> tuple[Box, ...]:
    spec = form.spec
    if fault := uneven_lists(example, spec):
        raise SampleError(fault, "box-lists")
    labels = classes_of_objects(example, spec)
    refuse_wrong_classes(example, form, labels)
    labels = joined_classes(labels, sample)
    if not all(map(form.is_class, labels)):
        raise SampleError("an object has no class", "unlabelled-object")
    columns = {name: spec.values(example, role) for name, role in _PROPERTIES.items()}
    if has_shares_for_areas(example, spec, size):
        columns["area"] = [area * size[0] * size[1] for area in columns["area"]]
    corners = as_fractions(corners_of(example, spec), size)
    return tuple(
        Box(*box, label, **{name: cells[place] for name, cells in columns.items() if cells})
        for place, (box, label) in enumerate(zip(corners, labels, strict=True))
    )
