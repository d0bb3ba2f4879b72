"""The long way to a stored picture: decode, turn upright, transform, encode."""

from collections.abc import Sequence

import numpy as np

from tfrec_cli.core.sample import Array, Sample
from tfrec_cli.images import jpeg, png
from tfrec_cli.images.decoders import decode_jpeg, open_image
from tfrec_cli.images.formats import ImageHeader
from tfrec_cli.images.geometry import plan_fit
from tfrec_cli.images.marks import read_marks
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
from tfrec_cli.images.prepare import Remarks
from tfrec_cli.images.recipe import Recipe, Stored
from tfrec_cli.images.scene import Marks, Scene, turned_size
from tfrec_cli.images.transforms import Step, run_steps

_ORIENTATION_TAG = 0x0112


def render_file(
    data: bytes,
    header: ImageHeader | None,
    sample: Sample,
    mask: bytes | None,
    recipe: Recipe,
    seed: str,
    remarks: Remarks,
) -> Stored:
    before: tuple[Step, ...] = ()
    if header and is_plain_jpeg(header):
        before = _shrink_first(recipe.steps, header.orientation if recipe.apply_exif else 1)
        scene = open_jpeg(data, header, before, recipe.color)
    else:
        scene, header = _open_other(data, header, recipe, remarks)
    marks = read_marks(sample, mask, scene.size, header.orientation, recipe, remarks)
    scene = Scene(with_color(scene.pixels, recipe.color), marks, scene.size, scene.extent)
    scene = run_steps(scene, before, seed).turned(header.orientation if recipe.apply_exif else 1)
    scene = run_steps(scene, recipe.steps[len(before) :], seed)

    if lost := len(marks.boxes) - len(scene.marks.boxes):
        remarks.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
    target = _target_format(header, recipe)
    if recipe.encoding == "keep" and not recipe.steps and (reason := _why_unasked(header, recipe)):
        remarks.tell("re-encoded", "re-encoded", f"{reason}; stored as {target.upper()}")
    # CMYK files are often graphics, whose edges halved colour resolution would smear.
    return _store(scene, target, recipe, remarks, full_colour=header.unfit == jpeg.CMYK)


def render_array(pixels: Array, recipe: Recipe, seed: str) -> Stored:
    pixels = pixels.astype(np.uint8 if pixels.dtype == bool else pixels.dtype.name, copy=False)
    scene = run_steps(Scene.of(with_color(pixels, recipe.color), Marks()), recipe.steps, seed)
    target = recipe.formats[0] if recipe.encoding == "keep" else recipe.encoding
    return _store(scene, target, recipe, Remarks())


def with_marks(
    copy: Stored,
    header: ImageHeader,
    sample: Sample,
    mask: bytes | None,
    recipe: Recipe,
    to: Remarks,
) -> Stored:
    marks = read_marks(sample, mask, (copy.width, copy.height), header.orientation, recipe, to)
    return _store_marks(copy, marks, recipe, to)


def _shrink_first(steps: tuple[Step, ...], orientation: int) -> tuple[Step, ...]:
    """A first resize, restated for the unturned photo so that only its small result is turned."""
    if not _starts_with_smooth_resize(steps):
        return ()
    size, *manner = steps[0].arguments
    return (Step("resize", (turned_size(size, orientation), *manner)),)


def _starts_with_smooth_resize(steps: Sequence[Step]) -> bool:
    return bool(steps) and steps[0].name == "resize" and steps[0].arguments[2] != "nearest"


def open_jpeg(data: bytes, header: ImageHeader, steps: Sequence[Step], color: str) -> Scene:
    """Decode at the smallest scale that still holds every pixel that a first resize needs."""
    size, reduction = (header.width, header.height), 1
    if _starts_with_smooth_resize(steps):
        (width, height), (left, top, right, bottom) = plan_fit(size, *steps[0].arguments[:2])
        room = min(size[0] * (right - left) / width, size[1] * (bottom - top) / height)
        reduction = next(factor for factor in (8, 4, 2, 1) if factor <= max(room, 1))
    mode = "L" if header.channels == 1 or color == "gray" else "RGB"
    image = decode_jpeg(data, header, mode, reduction)
    extent = size[0] / reduction / image.width, size[1] / reduction / image.height
    return Scene(image, Marks(), size, extent)


def _open_other(
    data: bytes, header: ImageHeader | None, recipe: Recipe, remarks: Remarks
) -> tuple[Scene, ImageHeader]:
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
        remarks.tell("mended", "sixteen-bit", "16-bit pixels are stored as their high 8 bits")
        pixels = eight_bit(pixels)
    return Scene.of(pixels, Marks()), header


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


def _store(
    scene: Scene, image_format: str, recipe: Recipe, remarks: Remarks, *, full_colour: bool = False
) -> Stored:
    height, width, channels = shape_of(scene.pixels)
    dtype = None
    if image_format == "raw":
        values = as_array(scene.pixels)
        dtype = recipe.dtype or values.dtype.name
        data = cast(values, dtype, "choose a wider --dtype").tobytes()
    else:
        data, channels = encode(scene.pixels, image_format, recipe.quality, full_colour=full_colour)
    stored = Stored(data, image_format, height, width, channels, dtype)
    return _store_marks(stored, scene.marks, recipe, remarks)


def _store_marks(stored: Stored, marks: Marks, recipe: Recipe, remarks: Remarks) -> Stored:
    if marks.mask is not None and recipe.mask_dtype:
        raw = cast(marks.mask, recipe.mask_dtype, "choose a wider --mask-dtype").tobytes()
        stored = stored._replace(mask=raw, mask_dtype=recipe.mask_dtype)
    elif marks.mask is not None:
        wide = marks.mask.max() > 255
        remarks.tally["uint16 masks" if wide else "uint8 masks"] += 1
        if wide:
            message = "its mask has values over 255: decode that PNG with dtype=tf.uint16"
            remarks.tell("mended", "sixteen-bit", message)
        advice = "store such masks with --encoding raw and --mask-dtype"
        stored = stored._replace(mask=_png(cast(marks.mask, "uint16" if wide else "uint8", advice)))
    if not marks.boxes:
        return stored
    boxes = []
    for box in marks.boxes:
        share = (box.xmax - box.xmin) * (box.ymax - box.ymin) if box.area is None else box.area
        boxes.append(box._replace(area=share * stored.width * stored.height))
    return stored._replace(boxes=tuple(boxes), instances=tuple(map(_png, marks.instances)))


def _png(mask: Array) -> bytes:
    return encode(mask[..., None], "png")[0]
