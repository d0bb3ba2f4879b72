"""A mask for each object, to and from COCO's segmentations: polygons and run lengths."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from tfrec_cli.core import values
from tfrec_cli.core.sample import Array
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxes import object_classes
from tfrec_cli.features.image.maskchecks import check_sizes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import (
    Change,
    Conversion,
    Encoded,
    FeatureKind,
    Masks,
    RecordCheck,
    Restated,
)
from tfrec_cli.features.mask import mask_at_size, mask_png
from tfrec_cli.features.segmentations import Segmentation, run_lengths
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.draw import Canvas
from tfrec_cli.images.geometry import Geometry, Remnant, Size, turn
from tfrec_cli.images.resize import nearest
from tfrec_cli.records.example import Example

_LazyMasks = Sequence[Callable[[], Array]]


class ObjectMasksKind(FeatureKind):
    """A sample's value has a COCO segmentation as JSON, or None, for each of its boxes.

    Loaded, it has a function that makes each mask: a hundred of a 12 MP photo take a gigabyte.
    """

    roles: ClassVar[Mapping[str, ValueType]] = {"object_mask": "bytes"}
    per_object = has_masks = is_bulky = True
    shown_as: ClassVar[Mapping[str, str]] = {"object_mask": "mask"}

    def load(self, value: Sequence[Any], conversion: Conversion) -> _LazyMasks:
        def make(outline: str | Callable[[], Array] | None) -> Array:
            if callable(outline):  # it is from a record
                return outline()
            size, turn_back = conversion.annotated_view()
            seen = Segmentation.of(outline, size, relative=conversion.in_fractions).mask()
            mask = turn(seen, turn_back)
            return nearest(mask, conversion.size) if conversion.drawn_size else mask

        return [partial(make, outline) for outline in value]

    def remnant(self, cell: Callable[[], Array], geometry: Geometry) -> Remnant | None:
        is_cut_away = not geometry.grid(mask := cell(), 0).any() and mask.any()
        return Remnant(None) if is_cut_away else None

    def move(self, value: Callable[[], Array], geometry: Geometry) -> Callable[[], Array]:
        return lambda: geometry.grid(value(), 0)

    def encode(self, value: _LazyMasks, conversion: Conversion) -> Encoded:
        return {"object_mask": [mask_png(make()) for make in value]}

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> _LazyMasks:
        stored = _storage(spec)
        return [
            partial(mask_at_size, stored, example, item, size) for item in stored.items(example)
        ]

    def restate(
        self, value: _LazyMasks, example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        stored = _storage(spec)
        return {stored.key: Masks(stored, (make() for make in value), are_objects=True)}

    def check(self, record: RecordCheck) -> None:
        check_sizes(_storage(record.spec), record)

    def draw(self, example: Example, spec: RecordSpec, canvas: Canvas) -> None:
        masks = self.decode(example, spec, None)
        for label, make in zip(object_classes(example, spec), masks, strict=False):
            canvas.tint(canvas.fitted(make()) != 0, label)

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        return {"segmentation": [run_lengths(make()) for make in self.decode(example, spec, None)]}


def _storage(spec: RecordSpec) -> ImageStorage:
    max_pixels = spec.images[0].max_pixels if spec.images else values.MAX_PIXELS
    return ImageStorage(spec.key("object_mask") or "", "encoded", max_pixels=max_pixels)
