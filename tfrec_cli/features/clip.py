"""A clip: the frames of a video, or of a part of one, as a SequenceExample's feature list."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from tfrec_cli.core.values import ValueType
from tfrec_cli.features.kind import ConvertSettings, FeatureKind
from tfrec_cli.features.spec import FeatureSpec, RecordSpec


class ClipKind(FeatureKind):
    """A sample's value is a Deferred."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        **dict.fromkeys(("image", "format"), "bytes"),
        **dict.fromkeys(("height", "width", "channels", "clip_start", "clip_end"), "int64"),
        "frame_rate": "float",
    }

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=False)
        return specs | {"image": replace(specs["image"], in_sequence=True)}

    def is_in(self, spec: RecordSpec) -> bool:
        return False  # `ImageKind` checks all images
