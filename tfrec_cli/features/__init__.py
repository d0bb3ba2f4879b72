"""The kinds of feature. Each module has one kind, and does all that is particular to it."""

from typing import TYPE_CHECKING

from tfrec_cli.core.imports import import_name

if TYPE_CHECKING:
    from tfrec_cli.features.kind import FeatureKind

# A sample's fields are converted in this order, so the image is first. Later kinds are drawn
# beneath earlier ones. A kind is imported when it is used: copying a JPEG needs no NumPy.
FEATURE_KINDS = {
    "image": "tfrec_cli.features.image:ImageKind",
    "mask": "tfrec_cli.features.mask:MaskKind",
    "object_masks": "tfrec_cli.features.objectmasks:ObjectMasksKind",
    "boxes": "tfrec_cli.features.boxes:BoxesKind",
    "label": "tfrec_cli.features.label:LabelKind",
    "value": "tfrec_cli.features.value:ValueKind",
}


def feature_kind(name: str) -> "FeatureKind":
    kind: FeatureKind = import_name(FEATURE_KINDS[name])()
    return kind
