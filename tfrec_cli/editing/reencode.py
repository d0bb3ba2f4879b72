"""A record that keeps its keys, after its images have been through the transforms."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from tfrec_cli.decoded.decode import decode
from tfrec_cli.decoded.model import Decoded
from tfrec_cli.decoded.restate import restated
from tfrec_cli.decoded.sizes import restated_sizes, sizes_of_steps
from tfrec_cli.decoded.transform import transform
from tfrec_cli.editing.fileproperties import descriptions
from tfrec_cli.editing.storedforms import as_stored, read_image, stored_mask, with_images
from tfrec_cli.features.image.first import ImageKind, for_stored_image, open_frame, stored_image
from tfrec_cli.features.image.paired import PairedImageKind
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import Carried, Conversion
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.formats import StoredImage
from tfrec_cli.images.frames import Frame
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.records.example import Example, Feature


class _Opened(NamedTuple):
    old: StoredImage
    conversion: Conversion  # of this image alone
    follower: PairedImageKind | None  # for a pair or a map


def with_changed_images(
    example: Example, spec: RecordSpec, recipe: Recipe, conversion: Conversion
) -> Example:
    """`recipe` is as the user gave it: by default each image keeps its own form."""
    steps = conversion.settings.recipe.steps  # without the random ones, in a held-out split
    opened: dict[str, list[_Opened]] = {}

    def opener(image: ImageStorage, item: Any, lead: Frame | None) -> Frame:
        old, shape = read_image(example, image, item)
        own = recipe._replace(steps=steps)
        if lead and image not in spec.pairs:
            own = own._replace(encoding="", dtype=None)
        own = own.for_source(keeps_raw=image.form != "encoded")
        own = for_stored_image(own, lead.size if lead else (shape[1], shape[0]))
        settings = conversion.settings._replace(
            recipe=own,
            has_pairs=bool(spec.pairs),
            carried={conversion.sample.source: Carried(spec)},
        )
        alone, follower = (
            replace(conversion, settings=settings),
            lead and PairedImageKind(image.key),
        )
        opened.setdefault(image.key, []).append(_Opened(as_stored(old, shape), alone, follower))
        return follower.load(old, alone).frames[0] if follower else open_frame(old, alone)

    moves = conversion.settings.recipe.moves
    recolours = conversion.settings.recipe.invents_values
    decoded = decode(example, spec, opener, moves=moves, recolours=recolours)
    moved, record = transform(decoded, steps, conversion.seed), example
    if moved.geometry.steps:
        record = _with_annotations(example, spec, moved, conversion)
    changes, features = {}, dict[str, Feature]()
    for (_, key), picture in moved.pictures.items():
        image, first = spec[key].storage, opened[key][0]
        assert image
        pairs = zip(picture.frames, opened[key], strict=True)
        new = [_stored(frame, one) for frame, one in pairs]
        changes[key] = first.old, new[0]
        if image.layout:  # its declared shape will follow
            conversion.other_shapes[key] = *new[0][2:5], new[0].dtype or new[0].format
        if image in spec.pairs and first.follower:
            encoded, keys = first.follower.described(picture, new[0], conversion), spec.of_pair(key)
            record = _without(record, {keys[role] for role in keys.keys() - encoded.keys()})
            roles = keys.keys() & encoded.keys()
            features |= {keys[r]: Feature(ImageKind.roles[r], encoded[r]) for r in roles}
        else:
            frames = zip(picture.frames, new, strict=True)
            record = with_images(record, image, (one if f.scene else None for f, one in frames))
    old, main = next(iter(changes.values()))
    conversion.shape = *main[2:5], main.dtype or main.format
    if any(frame.scene for picture in moved.pictures.values() for frame in picture.frames):
        shapes = {key: (before[2:5], after[2:5]) for key, (before, after) in changes.items()}
        features = restated_sizes(example, spec, shapes) | features
        if record.sequences:
            steps_sizes = sizes_of_steps(example, spec, list(shapes.values()))
            record = record._replace(sequences=record.sequences | steps_sizes)
        features |= descriptions(example, spec, old, main) if main.data != old.data else {}
    record = record._replace(features=record.features | features)
    return _without(record, spec.keys(["dtype"])) if old.dtype and not main.dtype else record


def _stored(frame: Frame, opened: _Opened) -> StoredImage:
    _, conversion, follower = opened
    return follower.stored(frame, conversion) if follower else stored_image(frame, conversion)


def _with_annotations(
    example: Example, spec: RecordSpec, moved: Decoded, conversion: Conversion
) -> Example:
    record, all_masks = restated(example, spec, moved, moved.change)
    if lost := moved.geometry.objects.count(None):
        conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
    for storage, arrays, _ in all_masks:
        record = with_images(record, storage, (stored_mask(storage, one) for one in arrays))
    if spec.masks and spec.masks[0].form == "encoded" and example.has(spec.masks[0].key):
        record.features.update(example.retyped({spec.key("mask_format"): [b"png"]}))
    return record


def _without(example: Example, keys: Collection[str]) -> Example:
    features = {key: one for key, one in example.features.items() if key not in keys}
    return example._replace(features=features)
