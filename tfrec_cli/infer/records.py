"""Working out what anyone's records hold, from a few of them."""

import re
from collections.abc import Mapping, Sequence

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import Dataset
from tfrec_cli.infer.images import IMAGE_KEY, ImageFinder
from tfrec_cli.infer.overrides import Overrides
from tfrec_cli.infer.roles import Described, find_roles
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.packedlabels import packed_dtype
from tfrec_cli.schemas.view import View

_MASK_KEY = re.compile(r"mask|seg|label|annot|trimap|truth|(^|[/_])gt", re.IGNORECASE)


def infer_dataset(dataset: Dataset, overrides: Overrides) -> View:
    return infer_records(first_examples(dataset), dataset.features, classes_of(dataset), overrides)


def infer_records(
    examples: Sequence[Example],
    described: Described,
    classes: Mapping[str, int],
    overrides: Overrides,
) -> View:
    """Work out a dataset's meaning from some of its records, its manifest and the user's word."""
    if all(spec.get("role") == "column" for spec in described.values()):
        described = {}  # a plain table's manifest gives types, and no meanings
    keys = sorted({key for one in examples for key in (*one.features, *(one.sequences or ()))})
    roles = find_roles(examples, described)
    if overrides.label_key not in (None, roles.get("label")):  # the names are another label's
        roles.pop("label_name", None)
        classes = {}
    roles = _overridden(roles, overrides, keys)

    free = [] if described else [key for key in keys if key not in roles.values()]
    mask_keys = [roles["mask"]] if "mask" in roles else list(filter(_MASK_KEY.search, free))
    image_keys = [roles["image"]] if "image" in roles else [k for k in free if k not in mask_keys]
    finder = ImageFinder(examples, described, roles, overrides)
    images = list(filter(None, map(finder.image, image_keys)))
    images.sort(key=lambda image: (image.shape_guessed, not IMAGE_KEY.search(image.key)))
    mask = None
    if images or "mask" in roles:
        masks = (finder.mask(key, images[0] if images else None) for key in mask_keys)
        mask = next(filter(None, masks), None)
    if mask is None and "image" not in roles:  # such as `image_with_labels`, or a colour target
        images += filter(None, map(finder.image, mask_keys))

    if images:
        roles["image"] = images[0].key
    if mask:
        roles["mask"] = mask.key
    labels = [example.values(roles.get("label")) for example in examples]
    return View(
        images,
        mask,
        roles,
        class_names={number: name for name, number in classes.items()},
        undecided=[] if images else finder.undecided,
        label_dtype=packed_dtype(labels),
    )


def _overridden(roles: dict[str, str], overrides: Overrides, keys: list[str]) -> dict[str, str]:
    told = {"image": overrides.image_key, "mask": overrides.mask_key, "label": overrides.label_key}
    for role, key in told.items():
        if key is None:
            continue
        if key not in keys:
            found = some_of(keys, 20) or "no features"
            raise TfrecError(
                f'--{role}-key: no feature "{key}" (found: {found}){suggestion(key, keys)}'
            )
        roles = {other: held for other, held in roles.items() if held != key} | {role: key}
    return roles
