"""Working out what anyone's records hold, from a few of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import COLUMN, FeatureSpec, RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.descriptions import with_true_descriptions
from tfrec_cli.infer.images import IMAGE_KEY, MASK_KEY, ImageFinder
from tfrec_cli.infer.meanings import has_roles, infer_meanings, keys_in, keys_with_values
from tfrec_cli.records.example import Example


def infer_dataset(dataset: ShardSet, overrides: Overrides) -> RecordSpec:
    return infer_records(first_examples(dataset), dataset.features, classes_of(dataset), overrides)


def infer_records(
    examples: Sequence[Example],
    described: Mapping[str, FeatureSpec],
    classes: Mapping[str, int],
    overrides: Overrides,
) -> RecordSpec:
    """Work out what records hold from some of them, their manifest and the user's options."""
    values.at_least("--max-pixels", overrides.max_pixels, 1)
    spec = inferred = infer_meanings(examples, described, classes, overrides)
    is_described = has_roles(described)
    finder = ImageFinder(examples, spec, overrides, has_manifest=is_described)
    undescribed = [] if is_described else keys_in(examples)
    images, masks = _find_images(finder, spec, undescribed)
    _refuse_unused_overrides(overrides, images, masks)
    if images and not is_described:
        spec, images[0] = with_true_descriptions(spec, images[0], examples)
    # The images come first, so that the likeliest of them is the first with its role.
    specs = {one.key: replace(spec[one.key], role="image", storage=one) for one in images}
    specs |= {one.key: replace(spec[one.key], role="mask", storage=one) for one in masks}
    for key in undescribed:
        if key not in specs and not spec[key].has_meaning and finder.holds_files(key):
            specs[key] = replace(spec[key], role="file")
    specs |= {key: one for key, one in spec.specs.items() if key not in specs}
    guesses = [one.explanation for one in (*images, *masks)]
    if any(one.role == "label" for one in specs.values()):  # it may have turned out to be a mask
        guesses += inferred.guesses
    undecided = finder.unread_masks if images else finder.undecided
    sampled = None if is_described else keys_with_values(examples)
    return RecordSpec(specs.values(), inferred.class_names, guesses, undecided, sampled)


def _refuse_unused_overrides(
    overrides: Overrides, images: list[ImageStorage], masks: list[ImageStorage]
) -> None:
    if images and all(one.form == "encoded" for one in (*images, *masks)):
        for flag, value in (("--shape", overrides.shape), ("--dtype", overrides.dtype)):
            if value:
                raise UsageError(f'{flag} describes raw pixels, and "{images[0].key}" holds files')
    if images and overrides.mask_dtype and all(one.form == "encoded" for one in masks):
        raise UsageError("--mask-dtype describes raw masks, and none were found; see --mask-key")


def _find_images(
    finder: ImageFinder, spec: RecordSpec, keys: list[str]
) -> tuple[list[ImageStorage], list[ImageStorage]]:
    """The images and the masks. Where no key has one of these roles, any of `keys` may."""
    named_images, named_masks = (
        [one.key for one in spec.with_role(role) if not one.image] for role in ("image", "mask")
    )
    free = [key for key in keys if spec[key].role in (None, COLUMN)]
    mask_keys = named_masks or list(filter(MASK_KEY.search, free))
    image_keys = named_images or sorted(set(free) - set(mask_keys))
    images = list(filter(None, map(finder.image, image_keys)))
    if not named_images:
        images.sort(key=lambda image: (image.shape_guessed, not IMAGE_KEY.search(image.key)))
    masks = []
    if images or named_masks:
        found = filter(None, (finder.mask(key, images[0] if images else None) for key in mask_keys))
        masks = list(islice(found, len(named_masks) or 1))
    if not masks and not named_images:  # such as `image_with_labels`, or a colour target
        images += filter(None, map(finder.image, mask_keys))
    further = (one.key for one in spec.with_role("image") if one.image)
    return [*images, *filter(None, map(finder.image, further))], masks
