"""Images that cannot be copied: decode, turn upright, transform and encode them."""

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.features.kind import Conversion
from tfrec_cli.images import jpeg, png
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import ImageHeader, StoredImage
from tfrec_cli.images.pixels import (
    as_array,
    cast,
    eight_bit,
    encode,
    from_pillow,
    is_plain_jpeg,
    is_sixteen_bit,
    shape_of,
    with_color,
)
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import Transform, open_jpeg, resize_before_turning, run_steps

_ORIENTATION_TAG = 0x0112


class DecodedImage:
    """A sample's image, decoded. It is rendered once its annotations are lined up with it."""

    def __init__(
        self, value: bytes | Array, header: ImageHeader | None, conversion: Conversion
    ) -> None:
        recipe = conversion.settings.recipe
        self._first_steps: tuple[Transform, ...] = ()
        if not isinstance(value, bytes):
            dtype = np.uint8 if value.dtype == bool else value.dtype.name
            self._scene = Scene.of(value.astype(dtype, copy=False))
        elif header and is_plain_jpeg(header):
            turn = header.orientation if recipe.apply_exif else 1
            self._first_steps = resize_before_turning(recipe.steps, turn)
            self._scene = open_jpeg(value, header, self._first_steps, recipe.color)
        else:
            self._scene, header = _open_other(value, header, conversion)
        self._header = header  # None for an array
        conversion.size = self._scene.size
        conversion.orientation = header.orientation if header else 1

    def render(self, conversion: Conversion) -> StoredImage:
        recipe, header, scene = (
            conversion.settings.recipe,
            self._header,
            self._transformed(conversion),
        )
        if header is None:
            target = recipe.formats[0] if recipe.encoding == "keep" else recipe.encoding
        else:
            target = _target_format(header, recipe)
            is_unasked = recipe.encoding == "keep" and not recipe.steps
            if is_unasked and (reason := _why_unasked(header, recipe)):
                conversion.tell("re-encoded", "re-encoded", f"{reason}; stored as {target.upper()}")
        height, width, channels = shape_of(scene.pixels)
        if target == "raw":
            pixels = as_array(scene.pixels)
            dtype = recipe.dtype or pixels.dtype.name
            data = cast(pixels, dtype, "choose a wider --dtype").tobytes()
            return StoredImage(data, target, height, width, channels, dtype)
        # CMYK files are often graphics, whose edges halved colour resolution would smear.
        full_colour = header is not None and header.unfit == jpeg.CMYK
        data, channels = encode(scene.pixels, target, recipe.quality, full_colour=full_colour)
        return StoredImage(data, target, height, width, channels)

    def _transformed(self, conversion: Conversion) -> Scene:
        """Run the transforms, and leave their geometry for the other fields to follow."""
        recipe, before = conversion.settings.recipe, conversion.geometry
        pixels = with_color(self._scene.pixels, recipe.color)
        scene = Scene(pixels, self._scene.size, before, self._scene.extent)
        scene = run_steps(scene, self._first_steps, conversion.seed)
        scene = scene.turned(conversion.orientation if recipe.apply_exif else 1)
        scene = run_steps(scene, recipe.steps[len(self._first_steps) :], conversion.seed)
        conversion.geometry = scene.geometry
        if lost := scene.geometry.objects.count(None) - before.objects.count(None):
            conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
        return scene


def _open_other(
    data: bytes, header: ImageHeader | None, conversion: Conversion
) -> tuple[Scene, ImageHeader]:
    recipe = conversion.settings.recipe
    if header and header.format == "png":
        png.check_pixels(data)
    image = open_image(data, recipe.max_pixels)
    if header is None:
        name, tag = str(image.format), image.getexif().get(_ORIENTATION_TAG)
        frames = ", of which the first frame is kept" if getattr(image, "is_animated", 0) else ""
        unfit = f"a {name} file{frames}: TensorFlow reads only JPEG and PNG reliably"
        header = ImageHeader(
            name.lower(),
            *image.size,
            0,
            tag if isinstance(tag, int) and 1 <= tag <= 8 else 1,
            unfit,
        )
    pixels = from_pillow(image)
    wide_raw = recipe.encoding == "raw" and recipe.dtype not in ("uint8", "int8")
    wide_png = _target_format(header, recipe) == "png" and recipe.color != "rgb"
    if is_sixteen_bit(pixels) and not (wide_raw or wide_png):
        conversion.tell("mended", "sixteen-bit", "16-bit pixels are stored as their high 8 bits")
        pixels = eight_bit(pixels)
    return Scene.of(pixels), header


def _target_format(header: ImageHeader, recipe: Recipe) -> str:
    if recipe.encoding != "keep":
        return recipe.encoding
    was_lossy = header.format == "jpeg" and header.unfit in (None, jpeg.CMYK)
    return "jpeg" if was_lossy or "png" not in recipe.formats else "png"


def _why_unasked(header: ImageHeader, recipe: Recipe) -> str | None:
    if header.unfit:
        return header.unfit
    if header.orientation != 1 and recipe.apply_exif:
        return f"turned upright from EXIF orientation {header.orientation}"
    return None if header.format in recipe.formats else "the schema holds only JPEG"
