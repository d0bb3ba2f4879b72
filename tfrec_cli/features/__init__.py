"""The kinds of feature, their registry, and the helpers that they share."""

import functools
from typing import TYPE_CHECKING

from tfrec_cli.core.imports import import_name

if TYPE_CHECKING:
    from tfrec_cli.features.kind import FeatureKind
    from tfrec_cli.features.spec import RecordSpec

# Fields are converted and checked in this order, so the image is first. They are drawn and
# exported in the reverse order. A kind is imported when it is used: a copy needs no NumPy.
FEATURE_KINDS = {
    "image": "tfrec_cli.features.image.first:ImageKind",
    "paired_image": "tfrec_cli.features.image.paired:PairedImageKind",
    "clip": "tfrec_cli.features.clip:ClipKind",
    "stream": "tfrec_cli.features.stream:StreamKind",
    "file": "tfrec_cli.features.file:FileKind",
    "filename": "tfrec_cli.features.file:FilenameKind",
    "mask": "tfrec_cli.features.mask:MaskKind",
    "object_masks": "tfrec_cli.features.objectmasks:ObjectMasksKind",
    "boxes": "tfrec_cli.features.boxes:BoxesKind",
    "keypoints": "tfrec_cli.features.keypoints:KeypointsKind",
    "polygons": "tfrec_cli.features.polygons:PolygonsKind",
    "coordinates": "tfrec_cli.features.coordinates:CoordinatesKind",
    "label": "tfrec_cli.features.label:LabelKind",
    "value": "tfrec_cli.features.value:ValueKind",
}


def feature_kind(name: str, field_name: str = "") -> "FeatureKind":
    kind: FeatureKind = import_name(FEATURE_KINDS[name])(field_name)
    return kind


@functools.lru_cache(maxsize=64)
def kinds_beside_boxes(spec: "RecordSpec") -> "dict[str, FeatureKind]":
    """By name, the kinds of which some records hold a value for each box, such as its mask."""
    kinds = {name: feature_kind(name) for name in FEATURE_KINDS if name != "boxes"}
    return {name: k for name, k in kinds.items() if k.per_object and any(map(spec.key, k.roles))}


@functools.lru_cache(maxsize=64)
def kinds_in(spec: "RecordSpec") -> "tuple[FeatureKind, ...]":
    """The kinds that some records hold, each under its name."""
    kinds = (feature_kind(name, name) for name in FEATURE_KINDS)
    return tuple(kind for kind in kinds if kind.is_in(spec))
