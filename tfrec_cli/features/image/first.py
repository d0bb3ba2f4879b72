"""Images: copied where TensorFlow reads them rightly as they are, and otherwise encoded anew.

Copying needs neither NumPy nor Pillow, so the modules that do are imported where they are used.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import SOURCE_ID, Array
from tfrec_cli.core.text import as_bytes
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded, FeatureKind, RecordCheck
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images import png, probe
from tfrec_cli.images.formats import NUMPY_MAGIC, ImageHeader, StoredImage
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.recipe import Recipe

if TYPE_CHECKING:
    from tfrec_cli.features.image.storage import ImageStorage

_DEEP, _SHALLOW = "16-bit images", "8-bit images"


class ImageKind(FeatureKind):
    """A sample's value is an image file's Blob, or an array of height x width x channels."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        **dict.fromkeys(("image", "format", "dtype", "colorspace"), "bytes"),
        **dict.fromkeys(("height", "width", "channels"), "int64"),
        **dict.fromkeys(("filename", "source_id", "sha256"), "bytes"),
    }

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=False)
        if settings.recipe.encoding == "raw":
            specs["image"] = replace(specs["image"], encoding="raw")
        else:
            del specs["dtype"]
        if not (settings.has_filenames or settings.always_names):
            del specs["filename"]
        return specs

    def load(self, value: bytes | Array, conversion: Conversion) -> Picture:
        return Picture([open_frame(value, conversion)])

    def encode(self, value: Picture, conversion: Conversion) -> Encoded:
        encoded = roles_of(stored_image(value.frames[0], conversion))
        source_id = source_id_for(conversion)
        encoded["source_id"] = [as_bytes(source_id)]
        if conversion.sample.name or conversion.settings.always_names:
            encoded["filename"] = [as_bytes(conversion.sample.name or source_id)]
        if conversion.settings.stores_hash:
            encoded["sha256"] = [hashlib.sha256(encoded["image"][0]).hexdigest().encode()]
        return encoded

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        return completed_image(spec, report)

    def is_in(self, spec: RecordSpec) -> bool:
        return bool(spec.images)

    def check(self, record: RecordCheck) -> None:
        from tfrec_cli.features.image import checks, lint, maskchecks

        singles: list[tuple[ImageStorage, checks.CheckedImage]] = []  # frames are often alike
        for number, image in enumerate(record.spec.images):
            found = checks.check_image(image, record)
            if record.lint and len(found) == 1 and (singles or not number):
                singles.append((image, found[0]))
            if number and image not in record.spec.pairs:
                for one in found:
                    maskchecks.check_unread_mask(image.key, one, record)
        if singles:
            lint.lint_images(singles, record)


def open_frame(value: bytes | Array, conversion: Conversion) -> Frame:
    """An image that needs no change is not decoded."""
    settings, header = conversion.settings, None
    recipe = settings.recipe
    if isinstance(value, bytes) and value.startswith(NUMPY_MAGIC):
        from tfrec_cli.images.arrayfiles import read_image_array

        value = read_image_array(value, settings.channels_first, recipe.max_pixels)
    if isinstance(value, bytes):
        header = probe.read_header(value, recipe.max_pixels)
        if header and _can_copy(header, recipe):
            if recipe.check_pixels:
                conversion.suspect(probe.check_pixels(value, header))
            conversion.size = header.width, header.height
            conversion.orientation = header.orientation
            shape = header.height, header.width, header.channels
            return Frame(shape, None, StoredImage(value, header.format, *shape))
    elif is_stored_unchanged(value, recipe):
        height, width, channels = value.shape
        conversion.size, shape = (width, height), (height, width, channels)
        return Frame(shape, None, StoredImage(value.tobytes(), "raw", *shape, value.dtype.name))
    from tfrec_cli.features.image.render import decoded_frame

    return decoded_frame(value, header, conversion)


def stored_image(frame: Frame, conversion: Conversion, name: str = "") -> StoredImage:
    """What is stored of a frame from `open_frame`. `name` is that of a further image."""
    image: StoredImage = frame.origin
    if frame.scene:
        from tfrec_cli.features.image.render import encoded_frame

        image = encoded_frame(frame, conversion)
    data, image_format, height, width, channels, dtype = image
    if not dtype and probe.too_large_for_tensorflow(image_format, width, height, channels):
        message = f"{width}x{height} is more than TensorFlow decodes; use --resize"
        raise SampleError(message, "image-too-large")
    conversion.shape = height, width, channels, dtype or image_format
    if not dtype:
        count_depth(png.is_deep(data), conversion, name)
    return image


def count_depth(is_deep: bool, conversion: Conversion, name: str) -> None:
    conversion.tally[(_DEEP if is_deep else _SHALLOW) + name] += 1


def completed_image(spec: FeatureSpec, report: Report, name: str = "") -> FeatureSpec:
    """`name` is that of a further image."""
    if spec.role != "image":
        return spec
    *shape, form = report.shared_shape(name)
    if spec.encoding == "raw":
        return replace(spec, shape=tuple(shape), dtype=form)
    is_deep = report.tally[_DEEP + name] and not report.tally[_SHALLOW + name]
    dtype = "uint16" if is_deep else "uint8"
    return replace(spec, shape=tuple(shape), dtype=dtype, encoding=form or "mixed")


def roles_of(image: StoredImage) -> dict[str, Sequence[Any]]:
    """An image and the features that describe it."""
    data, image_format, height, width, channels, dtype = image
    encoded: dict[str, Sequence[Any]] = {
        "image": [data],
        "format": [image_format.encode()],
        "height": [height],
        "width": [width],
        "channels": [channels],
    }
    if dtype:
        encoded["dtype"] = [dtype.encode()]
    return encoded


def source_id_for(conversion: Conversion) -> str:
    """A number, as EfficientDet needs, that no other record of the split has."""
    settings = conversion.settings
    if conversion.tile is not None:  # a tile is not the image that its annotation has numbered
        entry = conversion.number + conversion.copy * settings.ids_per_copy
        return str(settings.last_given_id + entry + conversion.tile * settings.ids_per_tile + 1)
    own = conversion.sample.fields.get(SOURCE_ID) or settings.last_given_id + conversion.number + 1
    return str(int(own) + conversion.copy * settings.ids_per_copy if conversion.copy else own)


def for_stored_image(recipe: Recipe, size: Size | None) -> Recipe:
    """A record's image is seen as TensorFlow sees it, and not resized to its own size."""
    keeps_size = all(one.name == "resize" and one.arguments[0] == size for one in recipe.steps)
    return recipe._replace(apply_exif=False, steps=() if keeps_size else recipe.steps)


def is_stored_unchanged(pixels: Array, recipe: Recipe) -> bool:
    """Whether an array's own bytes go into the record."""
    dtype = pixels.dtype
    is_untouched = recipe.encoding == "raw" and recipe.color == "keep"
    is_untouched &= not (recipe.steps or recipe.is_moved)
    return (
        is_untouched and dtype.isnative and dtype.kind != "b" and recipe.dtype in (None, dtype.name)
    )


def _can_copy(header: ImageHeader, recipe: Recipe) -> bool:
    wanted_channels = {"rgb": 3, "gray": 1}.get(recipe.color, header.channels)
    return (
        recipe.encoding == "keep"
        and not (recipe.steps or recipe.is_moved)
        and not header.unfit
        and header.format in recipe.formats
        and header.channels == wanted_channels
        and (header.orientation == 1 or not recipe.apply_exif)
    )
