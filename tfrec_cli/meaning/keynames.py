"""What the name of a key suggests."""

import functools
import re
from collections.abc import Container
from dataclasses import replace

from tfrec_cli.core.sample import TILE_FIELDS
from tfrec_cli.features.spec import FeatureSpec, Hint
from tfrec_cli.schemas.keys import MODEL_KEYS, OBJECT_PREFIXES

_pattern = functools.partial(re.compile, flags=re.IGNORECASE)

IMAGE = _pattern(r"(^|/)(encoded|image|img|jpe?g|png)$|image_?(bytes|data)")
CLASS_MASK = _pattern(r"mask|seg|label|annot|trimap|truth|(^|[/_])gt")
ID_MAP = _pattern(
    rf"{CLASS_MASK.pattern}|instance|panoptic|semantic|(^|[/_])(cls|class(es)?|ids?)$"
)
DEPTH = _pattern(r"depth|disparity")
PIXEL_TENSOR = _pattern(r"image|img|pixel|pic|mask|seg|label|depth|^[xy]$")
OUTLINE = _pattern(
    r"^(?!.*(attention|input|token|text|pad))(.*[/_])?(masks?|segmentations?|rle|encoded_?pixels)"
    r"([/_](raw|bytes|encoded|counts|rle))?$"
)
OBJECT_LABELS = _pattern(r"^(.*[/_])?(label|class(e)?|categor(y|ie)|cls)(s|_?ids?)?$")
IMAGE_SIDE = _pattern(r"^((image|img|im)[/_.]?)?(height|width)$")
ANY_SIZE = _pattern(r"(size|shape|dims?|resolution)$")
OF_THE_ORIGINAL = _pattern(r"orig|source|^(tile/[xy])$")
NOT_COORDINATES = _pattern(
    r"(?<![a-z])(n|num|count|visib[a-z]*|text|names?|labels?|class|ids?|scores?|is|has"
    r"|difficult|truncated|occluded|crowd)(?![a-z])"
)
_COORDINATES = _pattern(
    r"(?<![a-z])(b?box|bndbox|(key)?point|landmark|joint|polygon|contour|rois?\b|kps\b)"
    r"|(^|[/_])([xy]\d|[xy]_?(min|max)|area)$"
)
_PARTNERS = {"x": "y", "y": "x", "X": "Y", "Y": "X", "left": "top"}  # one alone can be anything
_TILE_KEYS = {field.name for field in TILE_FIELDS}

_OF_AN_IMAGE = r"^(?!.*(orig|source|object|box))(.*[/_.])?"
_HINTS = {
    Hint.HEIGHT: _OF_AN_IMAGE + "(height|rows|h)$",
    Hint.WIDTH: _OF_AN_IMAGE + "(width|cols|columns|w)$",
    Hint.SHAPE: _OF_AN_IMAGE + "(shape|size|dims?)$",
    Hint.DIGEST: r"hash|md5|sha_?\d|checksum|digest",
    Hint.BYTE_COUNT: r"size|bytes|len",
    Hint.OBJECT_COUNT: r"^(.*[/_])?((num|n)_?(objects?|b?boxes)|(objects?|b?box)_?count)$",
    Hint.GROUP_SIZES: r"/num$",
    Hint.CLASSES: r"label|class|categor|target|one_?hot|synset",
    Hint.DETECTOR_CLASSES: r"^image/object/class/",
    Hint.IMAGE_ID: r"^((image/)?(source_)?id|image_id)$",
    Hint.SUBJECT: r"(^|[\W_])([xy](\d|min|max)?|left|top|b?box|crop|question|query|task)($|[\W_])",
    Hint.MASK: r"(^|[\W_])(masks?|seg|segmentation)($|[\W_])",
    Hint.TRAINED_MASK: f"^{MODEL_KEYS['mask']}$",
    Hint.MAY_BE_NAN: r"keypoint",  # NaN marks a point that is not in view
}


@functools.lru_cache(maxsize=4096)
def by_name(key: str) -> FeatureSpec:
    """All that is known of a key before any record is seen."""
    hints = Hint(sum(h.value for h, text in _HINTS.items() if re.search(text, key, re.IGNORECASE)))
    is_listed = key.startswith(OBJECT_PREFIXES)
    return FeatureSpec(key, per_object=is_listed, basis="name" if is_listed else None, hints=hints)


def with_hints(spec: FeatureSpec) -> FeatureSpec:
    return replace(spec, hints=by_name(spec.key).hints)


def is_like_coordinates(key: str, others: Container[str]) -> bool:
    """`others` are the keys without a role."""
    if key in _TILE_KEYS:  # they are about the image that it was cut from
        return False
    axes = re.finditer("[xyXY]|left$", key)
    partners = (key[: one.start()] + _PARTNERS[one[0]] + key[one.end() :] for one in axes)
    has_partner = any(partner in others for partner in partners)
    return has_partner or bool(_COORDINATES.search(key) and not NOT_COORDINATES.search(key))
