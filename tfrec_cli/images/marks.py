"""Lining up a sample's boxes and masks with the pixels as they are stored in its file."""

from tfrec_cli.errors import SampleError
from tfrec_cli.images import boxes
from tfrec_cli.images.arrayfiles import read_mask
from tfrec_cli.images.outlines import rasterize
from tfrec_cli.images.pixels import Array
from tfrec_cli.images.prepare import Remarks
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.images.resize import Size
from tfrec_cli.images.scene import Marks, inverse, turn, turned_size
from tfrec_cli.sample import Sample


def read_marks(
    sample: Sample, mask: bytes | None, size: Size, orientation: int, recipe: Recipe, to: Remarks
) -> Marks:
    marks = Marks()
    if sample.boxes:
        seen = _orientation_seen(sample.frame, size, orientation, to)
        frame = turned_size(size, seen)
        if sample.frame not in (None, frame):
            stated = "x".join(map(str, sample.frame or ()))
            to.tell("mended", "stated-size", f"annotated as {stated}, but {frame[0]}x{frame[1]}")
        marks = _read_objects(sample, frame, recipe, to).turned(inverse(seen))
    if mask is not None:
        marks = Marks(
            marks.boxes, _read_mask(sample, mask, size, orientation, recipe, to), marks.instances
        )
    return marks


def _orientation_seen(stated: Size | None, size: Size, orientation: int, to: Remarks) -> int:
    """Whether the annotator saw the photo turned by its EXIF tag. Only a size can tell."""
    upright = turned_size(size, orientation)
    if upright != size and stated in (size, upright):
        return 1 if stated == size else orientation
    if orientation != 1:
        message = f"EXIF orientation {orientation}: the annotation is taken to show it upright"
        to.tell("assumed", "exif-frame", message)
    return orientation


def _read_objects(sample: Sample, size: Size, recipe: Recipe, to: Remarks) -> Marks:
    relative = recipe.relative_boxes
    width, height = size if relative else (1, 1)
    kept = []
    for number, box in enumerate(sample.boxes):
        box = box._replace(
            xmin=box.xmin * width,
            ymin=box.ymin * height,
            xmax=box.xmax * width,
            ymax=box.ymax * height,
        )
        boxes.weigh(box, size, recipe.box_format, to.tally)
        if mended := boxes.mend(box, number, size, fail=recipe.fail_on_bad_boxes, tell=to.tell):
            kept.append(mended)
    outlined = kept if recipe.instance_masks else []
    instances = tuple(rasterize(box.outline, size, relative=relative) for box in outlined)
    return Marks(tuple(kept), None, instances)


def _read_mask(
    sample: Sample, data: bytes, size: Size, orientation: int, recipe: Recipe, to: Remarks
) -> Array:
    assert sample.mask
    try:
        mask = read_mask(data, recipe.mat_key, recipe.max_pixels)
    except SampleError as error:
        raise SampleError(f"its mask {sample.mask.path}: {error}", "bad-mask") from error
    height, width = mask.shape
    seen = _orientation_seen((width, height), size, orientation, to)
    if (width, height) != turned_size(size, seen):
        raise SampleError(
            f"its mask {sample.mask.path} is {width}x{height}, but it is {size[0]}x{size[1]}",
            "mask-size",
        )
    return turn(mask, inverse(seen))
