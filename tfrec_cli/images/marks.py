"""Lining up a sample's boxes and masks with the pixels as they are stored in its file."""

from dataclasses import replace
from functools import partial

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Box, Sample
from tfrec_cli.images import boxes
from tfrec_cli.images.arrayfiles import read_mask
from tfrec_cli.images.outlines import rasterize
from tfrec_cli.images.prepare import Remarks
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.images.resize import Size
from tfrec_cli.images.scene import LazyMasks, Marks, inverse, turn, turned_size


def read_marks(
    sample: Sample, mask: bytes | None, size: Size, orientation: int, recipe: Recipe, to: Remarks
) -> Marks:
    marks, seen = Marks(), None
    if mask is not None:
        values = _decode_mask(sample, mask, recipe)
        mask_size = values.shape[1], values.shape[0]
        if mask_size not in (size, turned_size(size, orientation)):
            path = sample.mask.path if sample.mask else ""
            cause = f"its mask {path} is {_spelled(mask_size)}, but it is {_spelled(size)}"
            raise SampleError(cause, "mask-size")
        seen = _orientation_told(mask_size, size, orientation) or _assumed(orientation, recipe, to)
        marks = Marks(mask=turn(values, inverse(seen)))
    if sample.boxes:
        told = _orientation_told(sample.frame, size, orientation)
        seen = told or seen or _assumed(orientation, recipe, to)
        objects = _read_objects(sample, turned_size(size, seen), recipe, to)
        marks = replace(objects.turned(inverse(seen)), mask=marks.mask)
    return marks


def _orientation_told(stated: Size | None, size: Size, orientation: int) -> int | None:
    """Whether the annotator saw the photo turned by its EXIF tag, if the stated size can tell."""
    upright = turned_size(size, orientation)
    if upright == size or stated not in (size, upright):
        return None
    return orientation if stated == upright else 1


def _assumed(orientation: int, recipe: Recipe, to: Remarks) -> int:
    if orientation == 1:
        return 1
    if recipe.apply_exif:
        guess = "upright; --exif ignore takes it as stored"
    else:
        guess = "as stored, because of --exif ignore"
    message = f"EXIF orientation {orientation}: the annotator is taken to have seen it {guess}"
    to.tell("assumed", "exif-frame", message)
    return orientation if recipe.apply_exif else 1


def _read_objects(sample: Sample, size: Size, recipe: Recipe, to: Remarks) -> Marks:
    if sample.frame and sample.frame != size:
        message = f"annotated as {_spelled(sample.frame)}, but it is {_spelled(size)}"
        to.tell("mended", "stated-size", message)
    kept = []
    for number, given in enumerate(sample.boxes):
        box = _in_pixels(given, size) if recipe.relative_boxes else given
        boxes.weigh(box, size, recipe.box_format, to.tally)
        if mended := boxes.mend(box, number, size, fail=recipe.fail_on_bad_boxes, tell=to.tell):
            kept.append(mended)
    if not recipe.instance_masks:
        return Marks(tuple(kept))
    draw = partial(rasterize, size=size, relative=recipe.relative_boxes)
    return Marks(tuple(kept), instances=LazyMasks(draw, [box.outline for box in kept]))


def _in_pixels(box: Box, size: Size) -> Box:
    width, height = size
    return box._replace(
        xmin=box.xmin * width, ymin=box.ymin * height, xmax=box.xmax * width, ymax=box.ymax * height
    )


def _decode_mask(sample: Sample, data: bytes, recipe: Recipe) -> Array:
    assert sample.mask
    try:
        return read_mask(data, recipe.mat_key, recipe.max_pixels)
    except SampleError as error:
        raise SampleError(f"its mask {sample.mask.path}: {error}", "bad-mask") from error


def _spelled(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
