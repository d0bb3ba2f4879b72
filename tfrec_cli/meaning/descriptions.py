"""Whether features that are named like an image's size or format really describe it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec
from tfrec_cli.meaning import keynames
from tfrec_cli.records.example import Example

_FORMAT = re.compile(rb"(|\.|image/)(jpe?g|png|gif|bmp|webp|tiff?|raw|rgba?|)", re.IGNORECASE)
_DTYPE = re.compile(rb".*(int|float|bool|double).*|[<>|=]?[uif]\d", re.IGNORECASE)
_IMAGES_TRIED, _NEARLY_ALL = 9, 0.8
_SIDES = Hint.HEIGHT | Hint.WIDTH
_Sides = tuple[int, int, int]
# Whether a feature's values are true of an image with this height, width and channels.
_FITS: dict[str, Callable[[Sequence[Any], _Sides], object]] = {
    "height": lambda found, sides: found[0] == sides[0],
    "width": lambda found, sides: found[0] == sides[1],
    "channels": lambda found, sides: found[0] in (sides[2], 1, 3, 4),  # scripts write 3 for any
    "shape": lambda found, sides: set(sides[:2]) <= set(found),
    "format": lambda found, _: isinstance(found[0], bytes) and _FORMAT.fullmatch(found[0]),
    "dtype": lambda found, _: isinstance(found[0], bytes) and _DTYPE.fullmatch(found[0]),
}


def with_true_descriptions(
    spec: RecordSpec, image: ImageStorage, examples: Sequence[Example]
) -> tuple[RecordSpec, ImageStorage]:
    """Remove the role of a feature that does not match most images, such as `depth` in metres.

    A plain `height` or `width` keeps its role, so that `verify` reports it.
    """
    shapes = ((one, sides) for one in examples for sides in image.shapes(one))
    measured = list(islice(shapes, _IMAGES_TRIED))
    in_use = image.size_keys if image.form != "encoded" else ()
    changed = {}
    for role, fits in _FITS.items():
        if not (key := spec.key(role)) or key in in_use:
            continue
        verdicts = [
            bool(fits(one.values(key), sides)) for one, sides in measured if one.values(key)
        ]
        if sum(verdicts) < len(verdicts) / 2:
            is_sure = keynames.IMAGE_SIDE.search(key)
            changed[key] = replace(
                spec[key], role=role if is_sure else None, contradicts_image=True
            )
    if any(changed[key].role is None for key in changed.keys() & image.size_keys):
        image = replace(image, size_keys=())
    return spec.updated(changed.values()), image


def false_sides(
    spec: RecordSpec, examples: Sequence[Example], keys: Collection[str]
) -> Iterator[FeatureSpec]:
    """Take the hint from a `width` that is something else's, lest it follow where it coincides."""
    for own in map(spec.__getitem__, keys):
        if own.has_meaning or not own.hints & _SIDES:
            continue
        axis, verdicts = 0 if Hint.HEIGHT in own.hints else 1, []
        for example in islice((one for one in examples if one.has(own.key)), _IMAGES_TRIED):
            shapes = (shape for one in (*spec.images, *spec.masks) for shape in one.shapes(example))
            found = [one.values for key, one in example.all_features() if key == own.key]
            verdicts.append(any([shape[axis]] == found[0] for shape in shapes))
        if sum(verdicts) < _NEARLY_ALL * len(verdicts):
            yield replace(own, hints=own.hints & ~_SIDES)
