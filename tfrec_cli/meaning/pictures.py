"""Which keys hold pictures, and whether each further one is a photo, ids or a depth."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import COLUMN, MAPS, PICTURES, Doubt, FeatureSpec, RecordSpec
from tfrec_cli.meaning import keynames
from tfrec_cli.meaning.content import PictureSample
from tfrec_cli.meaning.descriptions import false_sides, with_true_descriptions
from tfrec_cli.meaning.images import ImageFinder
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.records.example import Example

PHOTO_OR_MAP = Doubt("recolour", "is a picture that could be a photo or a map", PICTURES)


def with_pictures(
    spec: RecordSpec,
    examples: Sequence[Example],
    keys: Collection[str],
    overrides: Overrides,
    *,
    is_described: bool,
) -> RecordSpec:
    """Find the pictures and files among some keys. Without a manifest, any of them may hold one."""
    finder = ImageFinder(examples, spec, overrides, has_manifest=is_described)
    free = [key for key in keys if spec[key].role in (None, COLUMN) and not spec[key].kind]
    free = [] if is_described else free
    images, masks = _find(finder, spec, examples, free)
    if images and not is_described and not spec.images:
        spec, images[0] = with_true_descriptions(spec, images[0], examples)
    if images and not spec.images:
        _refuse_unused(overrides, images, masks)
    found = [
        replace(spec[one.key], role=role, storage=one, basis=spec[one.key].basis or "content")
        for role, storages in (("image", images), ("mask", masks))
        for one in storages
    ]
    taken = {one.key for one in found}
    rest = (key for key in free if key not in taken and not spec[key].per_step)
    files = filter(finder.holds_files, rest)
    found += (replace(spec[key], role="file", basis="content") for key in files)
    # The images come first, so that the likeliest of them is the first with its role.
    specs = {one.key: one for one in (*(spec[one.key] for one in spec.images), *found)}
    result = RecordSpec((specs | spec.specs | specs).values(), spec.class_names)
    result = result.updated(_judged(result, examples, keys))
    result = result.updated(false_sides(result, examples, keys))
    result.guesses = [one.explanation for one in (*images, *masks)]
    result.undecided = finder.unread_masks if result.images else finder.undecided
    return result


def _find(
    finder: ImageFinder, spec: RecordSpec, examples: Sequence[Example], free: list[str]
) -> tuple[list[ImageStorage], list[ImageStorage]]:
    unread = [one for one in spec.with_role("image") if not one.storage]
    named = [one.key for one in unread if not (one.image or one.kind)]
    named_masks = [one.key for one in spec.with_role("mask") if not one.storage]
    stated = [one.key for one in unread if one.kind and not one.image]
    maybe_masks = [*free, *(key for key in stated if spec[key].kind == "mask")]
    mask_keys = named_masks or list(filter(keynames.CLASS_MASK.search, maybe_masks))
    is_chosen = any(one.basis == "option" and not one.kind for one in spec.with_role("image"))
    images = list(filter(None, map(finder.image, named)))
    if not (named or is_chosen):
        images += filter(None, map(finder.image, sorted(set(free) - set(mask_keys))))
    images += filter(None, (finder.image(key) for key in stated if spec[key].kind == "image"))
    if not named:
        images.sort(key=lambda one: (one.shape_guessed, not keynames.IMAGE.search(one.key)))
        images.sort(key=lambda one: bool(one.layout) and one.form != "encoded")
        if len(images) > 1 and not spec.images:  # a map never leads
            images.sort(key=lambda one: _is_plain_map(one, spec, examples))

    first, masks = next(iter((*spec.images, *images)), None), list[ImageStorage]()
    for mask in (finder.mask(key, first) for key in mask_keys if first or named_masks):
        is_first = not (masks or spec.masks)
        is_stated = mask and (named_masks or spec[mask.key].kind)
        if mask and (is_stated or _is_class_mask(mask, first, examples, is_first=is_first)):
            masks.append(mask)
    if not (named or is_chosen):  # such as `image_with_labels`, or ids in colour
        left = sorted(set(free).intersection(mask_keys) - {one.key for one in masks})
        images += filter(None, map(finder.image, left))

    for key in (key for key in stated if all(one.key != key for one in masks)):
        if spec[key].kind in MAPS and (found := finder.map(key, first)):
            images.append(found)
        if all(one.key != key for one in images) and any(key in e.filled_keys() for e in examples):
            raise TfrecError(f'--kind: "{key}" cannot be read as pictures', finder.undecided)
    return [*images, *filter(None, (finder.image(one.key) for one in unread if one.image))], masks


def _is_plain_map(image: ImageStorage, spec: RecordSpec, examples: Sequence[Example]) -> bool:
    sample = PictureSample(image, examples)
    is_free = not (spec[image.key].kind or sample.is_lossy or keynames.IMAGE.search(image.key))
    return is_free and (sample.has_regions or bool(keynames.DEPTH.search(image.key)))


def _is_class_mask(
    mask: ImageStorage, first: ImageStorage | None, examples: Sequence[Example], *, is_first: bool
) -> bool:
    """`gt` and `label` also name the target of a restoration."""
    sample = PictureSample(mask, examples)
    if not is_first:
        return sample.has_regions
    return not (first and sample.is_textured and sample.resembles(first))


def _judged(
    spec: RecordSpec, examples: Sequence[Example], keys: Collection[str]
) -> Iterator[FeatureSpec]:
    for storage in (*spec.images[1:], *spec.masks):
        own = spec[storage.key]
        if own.key not in keys or not storage.samples(examples):
            continue
        sample = PictureSample(storage, examples)
        if own.role == "image":
            own = own if own.kind else _with_kind(own, sample, spec.images[0], examples)
            if own.kind in MAPS and sample.form[0] == 1:
                own = replace(own, storage=replace(storage, channels=1))
            yield own
        elif own.basis == "content" and not sample.has_regions:
            yield replace(own, basis="name", doubt=PHOTO_OR_MAP if sample.is_textured else None)


def _with_kind(
    spec: FeatureSpec, sample: PictureSample, first: ImageStorage, examples: Sequence[Example]
) -> FeatureSpec:
    """A name counts only where the content allows its reading, and its use is noted."""
    if sample.is_lossy:
        return replace(spec, kind="image", basis="content")
    (channels, dtypes), lead = sample.form, PictureSample(first, examples)
    is_named_map = bool(keynames.ID_MAP.search(spec.key))
    if channels == 1 and keynames.DEPTH.search(spec.key):
        return replace(spec, kind="depth", basis="name")
    if sample.has_regions and not (lead.has_regions and lead.form == sample.form):
        if not (sample.is_noisy or sample.resembles(first)):  # as a dark or a pixelated photo does
            return replace(spec, kind="mask", basis="content")
    elif sample.resembles(first):
        return replace(spec, kind="image", basis="content")
    if is_named_map and (sample.has_regions or not sample.pictures):
        return replace(spec, kind="mask", basis="name")
    if sample.pictures and not sample.has_regions:
        is_colour, is_usual = (channels or 0) >= 3, dtypes == {"uint8"}
        is_like_first = lead.form == sample.form
        is_plain = is_usual and is_like_first and not is_named_map
        if is_plain or (is_colour and (is_usual or is_like_first)):
            return replace(spec, kind="image", basis="content")
    return replace(spec, doubt=PHOTO_OR_MAP)


def _refuse_unused(
    overrides: Overrides, images: list[ImageStorage], masks: list[ImageStorage]
) -> None:
    if all(one.form == "encoded" for one in (*images, *masks)):
        for flag, value in (("--shape", overrides.shape), ("--dtype", overrides.dtype)):
            if value:
                raise UsageError(f'{flag} describes raw pixels, and "{images[0].key}" holds files')
    if overrides.mask_dtype and all(one.form == "encoded" for one in (*images[1:], *masks)):
        raise UsageError("--mask-dtype describes raw masks, and none were found; see --mask-key")
