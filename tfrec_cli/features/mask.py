"""Class masks: a class for each pixel of the image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import MASK, Array
from tfrec_cli.core.text import size_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.image.maskchecks import check_class_masks, names_mask_classes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import (
    Change,
    Conversion,
    ConvertSettings,
    Encoded,
    ExportedFile,
    ExportedFrames,
    FeatureKind,
    Masks,
    RecordCheck,
    Restated,
)
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.maskformat import MaskFormat
from tfrec_cli.features.maskvalues import classes_in, read_classes
from tfrec_cli.features.runlengths import Runs, mask_of_runs
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.arrayfiles import npy_bytes
from tfrec_cli.images.draw import Canvas
from tfrec_cli.images.formats import sniff, suffix_for
from tfrec_cli.images.geometry import (
    Geometry,
    Size,
    inverse_of,
    same_proportions,
    turn,
    turned_size,
)
from tfrec_cli.images.pixels import cast, encode
from tfrec_cli.images.resize import nearest
from tfrec_cli.records.example import Example

_MOST_CLASSES_DRAWN = 256
_BACKGROUND = re.compile(r"background|^_*(bg|none|void|unlabell?ed|0|unused_0)_*$", re.IGNORECASE)


_Masks = Mapping[str, Sequence[Array]]  # for each key, that of each frame


class MaskKind(FeatureKind):
    """A sample's value is the Blob of a PNG, .npy or .mat file, an array, or a tuple of `Runs`."""

    roles: ClassVar[Mapping[str, ValueType]] = dict.fromkeys(
        ("mask", "mask_dtype", "mask_format"), "bytes"
    )
    has_masks = True

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=optional)
        is_raw = bool(settings.recipe.mask_dtype)
        del specs["mask_format" if is_raw else "mask_dtype"]
        return specs | {"mask": replace(specs["mask"], encoding="raw" if is_raw else "png")}

    def load(self, value: bytes | Array | tuple[Runs, ...], conversion: Conversion) -> _Masks:
        return {self.name: [self._classes(value, conversion)]}

    def _classes(self, value: bytes | Array | tuple[Runs, ...], conversion: Conversion) -> Array:
        form = self.details_of.get(conversion.sample.source, MaskFormat())
        if isinstance(value, tuple):
            if conversion.size == (0, 0):  # `--where` reads no image
                return np.zeros((1, 1), np.uint8)
            return classes_in(mask_of_runs(value, conversion.size), form)
        if not isinstance(value, bytes):
            mask = classes_in(value, form)
            if conversion.size not in ((0, 0), size := mask.shape[::-1]):
                cause = f"its mask is {size_text(size)}, but it is {size_text(conversion.size)}"
                raise SampleError(cause, "mask-size")
            return mask
        recipe, path = conversion.settings.recipe, conversion.sample.fields[MASK].path
        try:
            mask = read_classes(value, form, recipe.mat_key, recipe.max_pixels)
        except SampleError as error:
            is_painted = error.code == "mask-colour" and not form.colours
            advice = ", or name its colours with --mask-colors FILE" if is_painted else ""
            raise SampleError(f"its mask {path}: {error}{advice}", "bad-mask") from error
        size = mask.shape[1], mask.shape[0]
        views = turned_size(conversion.size, conversion.orientation), conversion.size
        if size not in views:
            cause = f"its mask {path} is {size_text(size)}, but it is {size_text(conversion.size)}"
            # A square may as well be a crop of another.
            alike = [one for one in views if same_proportions(size, one) and len({*one}) > 1]
            if not (alike or form.scales):
                raise SampleError(cause, "mask-size")
            conversion.tell("scaled", "mask-size", cause)
            mask = nearest(mask, size := (*alike, *views)[0])
        return turn(mask, inverse_of(conversion.annotated_orientation(size)))

    def move(self, value: _Masks, geometry: Geometry) -> _Masks:
        return {
            key: [geometry.grid(one, IGNORED_CLASS) for one in frames]
            for key, frames in value.items()
        }

    def shows_object(self, value: _Masks, geometry: Geometry) -> bool:
        return any(geometry.grid(one, 0).any() for frames in value.values() for one in frames)

    def encode(self, value: _Masks, conversion: Conversion) -> Encoded:
        (mask,) = value[self.name]
        if dtype := conversion.settings.recipe.mask_dtype:
            raw = cast(mask, dtype, "choose a wider --mask-dtype").tobytes()
            return {"mask": [raw], "mask_dtype": [dtype.encode()]}
        dtype = png_dtype(mask)
        conversion.tally[f"{dtype} masks"] += 1
        if dtype == "uint16":
            message = "its mask has values over 255: decode that PNG with dtype=tf.uint16"
            conversion.tell("mended", "sixteen-bit", message)
        classes = cast(mask, dtype, "store such masks with --encoding raw and --mask-dtype")
        return {"mask": [mask_png(classes)], "mask_format": [b"png"]}

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        if spec.role != "mask":
            return spec
        depths = [dtype for dtype in ("uint8", "uint16") if report.tally[f"{dtype} masks"]]
        dtype = settings.recipe.mask_dtype or (depths[0] if len(depths) == 1 else None)
        return replace(spec, shape=report.shared_shape()[:2], dtype=dtype)

    def is_in(self, spec: RecordSpec) -> bool:
        return bool(spec.class_masks)

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> _Masks:
        return {
            one.key: [mask_at_size(one, example, item, size) for item in one.items(example)]
            for one in spec.class_masks
        }

    def restate(
        self, value: _Masks, example: Example, spec: RecordSpec, change: Change
    ) -> Restated:
        return {one.key: Masks(one, value[one.key]) for one in spec.class_masks}

    def check(self, record: RecordCheck) -> None:
        for masks in record.spec.masks:
            check_class_masks(masks, record)

    def draw(self, example: Example, spec: RecordSpec, canvas: Canvas) -> None:
        if (mask := mask_of(example, spec)) is None:
            return
        mask = canvas.fitted(mask)
        present = set(np.unique(mask[np.isfinite(mask)]).tolist())
        if not names_mask_classes(spec) or _BACKGROUND.search(spec.class_names.get(0, "none")):
            present.discard(0)
        shown = present - {IGNORED_CLASS} or present  # a two-valued mask is often 0 and 255
        for value in sorted(shown)[:_MOST_CLASSES_DRAWN]:
            canvas.tint(mask == value, int(value))

    def export(self, example: Example, spec: RecordSpec) -> dict[str, Any]:
        if not (spec.masks and (items := (stored := spec.masks[0]).items(example))):
            return {}
        spec.refuse_gaps(example)
        files = [_exported(stored, example, item) for item in items]
        return {"mask": ExportedFrames(files) if files[1:] else files[0]}


def _exported(stored: ImageStorage, example: Example, item: Any) -> ExportedFile:
    """A PNG of class values, or .npy if no PNG can hold them."""
    if stored.form == "encoded":
        data = stored.stored_bytes(item)
        return ExportedFile("masks", suffix_for(sniff(data) or "bin"), data)
    mask = stored.mask(example, item)
    try:
        return ExportedFile("masks", ".png", mask_png(cast(mask, png_dtype(mask), "")))
    except SampleError:
        return ExportedFile("masks", ".npy", npy_bytes(mask))


def mask_at_size(stored: ImageStorage, example: Example, item: Any, size: Size | None) -> Array:
    """A mask that is to move must cover its image, if only at another scale."""
    mask = stored.mask(example, item)
    if size and size != (own := (mask.shape[1], mask.shape[0])):
        if own[0] * size[1] == own[1] * size[0]:
            return nearest(mask, size)
        message = f"is {size_text(own)}, but the image is {size_text(size)}"
        raise SampleError(f'"{stored.key}" {message}', "mask-size")
    return mask


def mask_of(example: Example, spec: RecordSpec) -> Array | None:
    items = spec.masks[0].items(example) if spec.masks else ()
    return spec.masks[0].mask(example, items[0]) if items else None


def mask_png(mask: Array) -> bytes:
    return encode(mask[..., None], "png")[0]


def png_dtype(mask: Array) -> str:
    return "uint16" if mask.max() > 255 else "uint8"
