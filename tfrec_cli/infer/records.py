"""Working out what anyone's records hold, from a few of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import found_keys
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import Dataset
from tfrec_cli.features.boxes import CORNERS, corners_of, has_boxes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import COLUMN, FeatureSpec, RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.descriptions import with_true_descriptions
from tfrec_cli.infer.images import IMAGE_KEY, ImageFinder
from tfrec_cli.infer.roles import (
    guess_roles,
    is_named_like_object_labels,
    packed_dtype,
    tensor_dtypes,
)
from tfrec_cli.records.example import Example

_MASK_KEY = re.compile(r"mask|seg|label|annot|trimap|truth|(^|[/_])gt", re.IGNORECASE)


def infer_dataset(dataset: Dataset, overrides: Overrides) -> RecordSpec:
    return infer_records(first_examples(dataset), dataset.features, classes_of(dataset), overrides)


def infer_records(
    examples: Sequence[Example],
    described: Mapping[str, FeatureSpec],
    classes: Mapping[str, int],
    overrides: Overrides,
) -> RecordSpec:
    """Work out what records hold from some of them, their manifest and the user's options."""
    keys = sorted({key for one in examples for key in (*one.features, *(one.sequences or ()))})
    # A plain table's manifest gives types, and no meanings.
    has_roles = any(spec.role != COLUMN for spec in described.values())
    spec = RecordSpec(described.values())
    if not has_roles:
        spec = _with_guessed_roles(spec, examples)
    values.at_least("--max-pixels", overrides.max_pixels, 1)
    tensors = {
        key: replace(spec[key], tensor_dtype=d) for key, d in tensor_dtypes(examples).items()
    }
    spec = RecordSpec((spec.specs | tensors).values())
    if overrides.label_key not in (None, spec.key("label")):  # the names are another label's
        spec, classes = _with_role(spec, "label_name", None), {}
    told = {"image": overrides.image_key, "mask": overrides.mask_key, "label": overrides.label_key}
    for role, key in told.items():
        if key is not None:
            if key not in keys:
                raise TfrecError(f'--{role}-key: no feature "{key}" {found_keys(key, keys)}')
            spec = _with_role(spec, role, key)

    finder = ImageFinder(examples, spec, overrides, has_manifest=has_roles)
    images, masks = _find_images(finder, spec, [] if has_roles else keys)
    _refuse_idle_overrides(overrides, images, masks)
    if images and not has_roles:
        spec, images[0] = with_true_descriptions(spec, images[0], examples)
    # The images come first, so that the likeliest of them is the first with its role.
    specs = {one.key: replace(spec[one.key], role="image", storage=one) for one in images}
    specs |= {one.key: replace(spec[one.key], role="mask", storage=one) for one in masks}
    specs |= {key: one for key, one in spec.specs.items() if key not in specs}
    guesses = [one.explanation for one in (*images, *masks)]
    label = spec.key("label")
    if (
        label
        and label not in tensors
        and (dtype := packed_dtype([example.values(label) for example in examples]))
    ):
        specs[label] = replace(specs[label], dtype=dtype)
        guesses.append(f'"{label}" is read as the raw bytes of {dtype} values.')
    return RecordSpec(
        specs.values(),
        class_names={number: name for name, number in classes.items()},
        guesses=guesses,
        undecided=finder.unread_masks if images else finder.undecided,
    )


def _refuse_idle_overrides(
    overrides: Overrides, images: list[ImageStorage], masks: list[ImageStorage]
) -> None:
    if images and all(one.form == "encoded" for one in (*images, *masks)):
        for flag, value in (("--shape", overrides.shape), ("--dtype", overrides.dtype)):
            if value:
                raise UsageError(f'{flag} describes raw pixels, and "{images[0].key}" holds files')
    if images and overrides.mask_dtype and all(one.form == "encoded" for one in masks):
        raise UsageError("--mask-dtype describes raw masks, and none were found; see --mask-key")


def _with_guessed_roles(spec: RecordSpec, examples: Sequence[Example]) -> RecordSpec:
    guessed = {
        key: replace(spec[key], role=role, is_list=spec[key].is_list or role in CORNERS)
        for key, role in guess_roles(examples).items()
    }
    spec = RecordSpec((spec.specs | guessed).values())
    return _with_lists_of_objects(spec, examples) if has_boxes(spec) else spec


def _with_lists_of_objects(spec: RecordSpec, examples: Sequence[Example]) -> RecordSpec:
    """A list that is always as long as the boxes has a value for each, whatever it is called."""
    counts = [len(corners_of(example, spec)) for example in examples]
    if set(counts) <= {0} or set(counts) == {1}:  # then any single value would fit
        return spec
    specs, has_labels = dict(spec.specs), bool(spec.key("object_label"))
    for key, (kind, _) in sorted(examples[counts.index(max(counts))].features.items()):
        lengths = (len(example.values(key)) for example in examples)
        if spec[key].role not in (None, COLUMN, "label", "label_name") or list(lengths) != counts:
            continue
        role = COLUMN if spec[key].role == COLUMN else None
        if kind == "int64" and not has_labels and is_named_like_object_labels(key):
            role, has_labels = "object_label", True
        specs[key] = replace(spec[key], role=role, is_list=True, per_object=True)
    return RecordSpec(specs.values())


def _with_role(spec: RecordSpec, role: str, key: str | None) -> RecordSpec:
    """Give a role to one key alone, or to none."""
    changed = {one.key: replace(one, role=None) for one in spec.with_role(role)}
    if key is not None:
        changed[key] = replace(spec[key], role=role)
    return RecordSpec((spec.specs | changed).values())


def _find_images(
    finder: ImageFinder, spec: RecordSpec, keys: list[str]
) -> tuple[list[ImageStorage], list[ImageStorage]]:
    """The images and the masks. Where no key has one of these roles, any of `keys` may."""
    named_images, named_masks = ([one.key for one in spec.with_role(r)] for r in ("image", "mask"))
    free = [key for key in keys if spec[key].role in (None, COLUMN)]
    mask_keys = named_masks or list(filter(_MASK_KEY.search, free))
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
    return images, masks
