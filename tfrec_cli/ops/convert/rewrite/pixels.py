"""A record after its images have been through the transforms."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.boxes import corners_of, has_boxes, with_fractions
from tfrec_cli.features.image import ImageKind, for_stored_image
from tfrec_cli.features.image.paired import PairedImageKind
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import Conversion
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.geometry import Geometry, Size, show_different_parts
from tfrec_cli.images.pixels import as_array, encode, shape_of
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.rewrite.annotations import moved_annotations
from tfrec_cli.ops.convert.rewrite.descriptions import descriptions, other_sizes
from tfrec_cli.ops.convert.rewrite.forms import ImageChange, Shape, read_image, with_new_images
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.sources.stored import RecordForm


def with_changed_images(
    example: Example, form: RecordForm, recipe: Recipe, conversion: Conversion
) -> Example:
    """All of a record's images get the same steps, with the same random values."""
    features, sequences = dict(example.features), dict(example.sequences or {})
    spec, all_changes = form.spec, list[ImageChange]()
    pairs, boxes = _loaded_pairs(example, spec, recipe, conversion), Geometry()
    for image in spec.images:
        if image in spec.pairs:
            continue
        items = image.items(example)
        if not (items or all_changes):
            raise SampleError(f'it has no image under "{image.key}"')
        if image.key in form.maps:
            changes = [_moved_map(example, image, item, all_changes[0]) for item in items]
        else:
            stored = [read_image(example, image, item) for item in items]
            if image is spec.images[0] and has_boxes(spec):
                boxes = _boxes_of(example, spec, stored[0][1])
            changes = [_changed(one, boxes, recipe, conversion) for one in stored]
        all_changes += changes
        if any(show_different_parts(_view(all_changes[0]), _view(one)) for one in changes):
            raise TfrecError(
                f'"{image.key}" and "{spec.images[0].key}" are of two scales, and would show '
                "different parts of the scene; resize them before they are cropped or padded"
            )
        remaining = iter(changes)
        if image.in_sequence and image.key in sequences:
            sequences[image.key] = [
                with_new_images(step, image, remaining) for step in sequences[image.key]
            ]
        elif image.key in features:
            features[image.key] = with_new_images(features[image.key], image, remaining)
    main = all_changes[0]
    for kind, loaded, own in pairs:
        encoded, keys = kind.encode(loaded, own), spec.of_pair(kind.name)
        for role in keys.keys() - encoded.keys():
            features.pop(keys[role], None)
        features |= {keys[r]: Feature(kind.roles[r], encoded[r]) for r in keys if r in encoded}
    features |= other_sizes(example, spec, all_changes)
    conversion.shape = *main.shape, main.dtype or main.format
    if main.new is not main.old:
        features |= descriptions(example, spec, main)
    if main.geometry.steps:
        features |= moved_annotations(example, spec, main, conversion)
    if not main.dtype and main.old_format == "raw":
        features.pop(str(spec.key("dtype")), None)
    return Example(features, None if example.sequences is None else sequences)


def _loaded_pairs(
    example: Example, spec: RecordSpec, recipe: Recipe, conversion: Conversion
) -> list[tuple[PairedImageKind, Any, Conversion]]:
    """The further images that a manifest declares. They go through the steps with the first."""
    first, loaded = spec.images[0], []
    if not (spec.pairs and (items := first.items(example))):
        return []
    conversion.settings = conversion.settings._replace(has_pairs=True)
    _, shape, _ = read_image(example, first, items[0])
    for image in spec.pairs:
        for item in image.items(example):
            old, _, old_format = read_image(example, image, item)
            kind, own = PairedImageKind(), _own_conversion(shape, old_format, recipe, conversion)
            kind.name = image.key
            loaded.append((kind, kind.load(old, own), own))
    return loaded


def _view(change: ImageChange) -> tuple[Size, Geometry]:
    height, width, _ = change.old_shape
    return (width, height), change.geometry


def _boxes_of(example: Example, spec: RecordSpec, shape: Shape) -> Geometry:
    """`distorted-crop` chooses its window by the boxes, so every image needs those of the first."""
    relative = with_fractions(example, spec, (shape[1], shape[0])) or example
    return Geometry(corners_of(relative, spec))


def _own_conversion(
    shape: Shape, old_format: str, recipe: Recipe, shared: Conversion
) -> Conversion:
    steps = shared.settings.recipe.steps  # without the random ones, in a held-out split
    recipe = recipe._replace(steps=steps).for_source(keeps_raw=old_format == "raw")
    settings = shared.settings._replace(recipe=for_stored_image(recipe, (shape[1], shape[0])))
    return replace(shared, settings=settings)


def _changed(
    stored: tuple[bytes | Array, Shape, str],
    boxes: Geometry,
    recipe: Recipe,
    conversion: Conversion,
) -> ImageChange:
    old, shape, old_format = stored
    own = _own_conversion(shape, old_format, recipe, conversion)
    own.geometry = boxes
    kind = ImageKind()
    encoded = kind.encode(kind.load(old, own), own)
    conversion.partners[:] = own.partners
    assert own.shape
    (new,), (new_format,) = encoded["image"], encoded["format"]
    dtype = own.shape[3] if "dtype" in encoded else None
    return ImageChange(
        old, shape, old_format, new, own.shape[:3], new_format.decode(), dtype, own.geometry
    )


def _moved_map(example: Example, image: ImageStorage, item: Any, main: ImageChange) -> ImageChange:
    """Ids and depths follow the image's geometry, and are neither blended nor recoloured."""
    pixels = as_array(image.pixels(example, item))
    old_shape = shape_of(pixels)
    if not main.geometry.steps:
        return ImageChange(b"", old_shape, "", b"", old_shape, "", None, main.geometry)
    if old_shape[:2] != main.old_shape[:2]:
        raise SampleError(f'"{image.key}" is not the size of its image', "mask-size")
    moved = np.ascontiguousarray(main.geometry.grid(pixels, 0))
    dtype = None if image.form == "encoded" else moved.dtype.name
    data = moved.tobytes() if dtype else encode(moved, "png")[0]
    return ImageChange(pixels, old_shape, "", data, shape_of(moved), "", dtype, main.geometry)
