"""A record's boxes and masks after its image has moved, and the features that cannot follow."""

import functools
import re
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import as_text
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import has_boxes, in_pixels, with_fractions
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.image import ImageKind
from tfrec_cli.features.kind import Conversion, RecordCheck
from tfrec_cli.features.label import LabelKind
from tfrec_cli.features.mask import mask_png
from tfrec_cli.features.restate import may_hold_coordinates, restate_annotations
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.geometry import WHOLE, Geometry, Size
from tfrec_cli.ops.convert.rewrite.classes import counts_of_objects
from tfrec_cli.ops.convert.rewrite.descriptions import as_features
from tfrec_cli.ops.convert.rewrite.forms import ImageChange, with_new_mask
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import read_tensor

_UNMOVABLE = ("box-lists", "mask-size", "bad-image")
_FEWEST_PIXELS, _MOST_BYTES_A_PIXEL = 64, 32
_FEWEST_NUMBERS = 4
_OUTLINE_KEY = re.compile(
    r"(?!.*(attention|input|token|text|pad))(.*[/_])?(masks?|segmentations?|rle|encoded_?pixels)"
    r"([/_](raw|bytes|encoded|counts|rle))?",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\.[a-z]\w{1,4}$", re.IGNORECASE)
_kinds_in = functools.lru_cache(maxsize=64)(kinds_in)


def moved_annotations(
    example: Example, spec: RecordSpec, main: ImageChange, conversion: Conversion
) -> dict[str, Feature]:
    _refuse_what_cannot_follow(example, spec, main, conversion)
    old_size, size = main.old_shape[1::-1], main.shape[1::-1]
    relative = with_fractions(example, spec, old_size) if has_boxes(spec) else None
    cells: dict[str, Any] = {key: found.values for key, found in example.features.items()}
    geometry = restate_annotations(
        cells, relative or example, spec, _kinds_in(spec), main.geometry, (old_size, size)
    )
    if relative:
        in_pixels(cells, example, spec, size)
    features = {}
    if lost := geometry.objects.count(None):
        conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
        features = counts_of_objects(example, spec, geometry)
    for mask in spec.masks[:1]:
        if (moved := cells.pop(mask.key, None)) is not None:
            features[mask.key] = with_new_mask(mask, moved, example.features[mask.key])
            if mask.form == "encoded" and (key := spec.key("mask_format")) in cells:
                cells[str(key)] = [b"png"]
    if (key := spec.key("object_mask")) in cells:
        cells[str(key)] = list(map(mask_png, cells[str(key)]))
    changed = {key: cell for key, cell in cells.items() if cell is not example.values(key)}
    return features | as_features(changed, example)


def _refuse_what_cannot_follow(
    example: Example, spec: RecordSpec, main: ImageChange, conversion: Conversion
) -> None:
    size = main.old_shape[1::-1]
    record = RecordCheck(example, spec, conversion.settings.recipe.max_pixels, image_size=size)
    for kind in _kinds_in(spec):
        if not isinstance(kind, ImageKind | LabelKind):
            kind.check(record)
    for code, message, _ in record.found:
        if code in _UNMOVABLE:
            raise SampleError(message, code)
    for number, mask in enumerate(spec.masks):
        if len(mask.items(example)) > (0 if number or mask.in_sequence else 1):
            raise TfrecError(f"only one mask can follow the image; add --without {mask.key}")
    refuse_unmoved(example, spec, [one.key for one in spec.images], size, main.geometry)


def refuse_unmoved(
    example: Example, spec: RecordSpec, moved: Collection[str], size: Size, geometry: Geometry
) -> None:
    """Stop at a feature that is about places in the image, and that no kind moves with it."""
    only_stretches = all(one.window == WHOLE and one.orientation == 1 for one in geometry.steps)
    steps = ((key, step) for key, steps in (example.sequences or {}).items() for step in steps)
    for key, (kind, found) in chain(example.features.items(), steps):
        feature, advice = spec[key], ""
        is_unread = feature.role == "image" or (feature.role == "mask" and not feature.storage)
        if feature.role == "file" and kind == "bytes" and found:
            is_unread = file_type(found[0]) in (None, "npy")
        if not found or key in moved or (feature.has_meaning and not is_unread):
            continue
        # The key is tested first, as it takes milliseconds to look through a large value.
        is_named = may_hold_coordinates(key, "float", spec, example.features)
        if is_named and (kind != "bytes" or feature.tensor_dtype or _is_data(found[0])):
            if only_stretches and kind == "float" and not any(abs(n) > 1.05 for n in found):
                continue
            what = "is named like coordinates"
        elif feature.storage or _covers_image(found, kind, size):
            what = "looks like a picture or a mask"
            advice = ", or name it with --mask-key if it is a mask"
        elif _OUTLINE_KEY.fullmatch(key) and (
            _is_data(found[0]) if kind == "bytes" else len(found) > _FEWEST_NUMBERS
        ):
            what = "is named like a mask"
        else:
            continue
        raise TfrecError(
            f'"{key}" {what}, and would not be true of the changed image; leave it out with '
            f"--without {key}{advice}"
        )


def _is_data(value: bytes) -> bool:
    """Whether bytes are binary, or text full of numbers, such as run lengths. A path is neither."""
    text = as_text(value)
    if not "".join(text.split()).isprintable():
        return True
    return len(re.findall(r"\d+", text)) >= _FEWEST_NUMBERS and not _FILE_NAME.search(text)


def _covers_image(found: Sequence[Any], kind: str | None, size: Size) -> bool:
    if kind == "bytes" and sniff(found[0]) in ("jpeg", "png"):
        return True
    if kind == "bytes" and found[0].startswith(b"\x93NUMPY"):
        return len(found[0]) > size[0] * size[1]
    tensor = read_tensor(found[0]) if kind == "bytes" else None
    length = len(tensor.content if tensor else found[0] if kind == "bytes" else found)
    each, rest = divmod(length, size[0] * size[1])
    if length < _FEWEST_PIXELS or rest or each > _MOST_BYTES_A_PIXEL:
        return False
    return kind != "bytes" or bool(tensor) or not as_text(found[0]).isprintable()
