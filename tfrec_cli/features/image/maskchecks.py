"""What can be wrong with the masks in a record."""

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import size_text, some_of
from tfrec_cli.features.image.checks import CheckedImage, readable
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import NO_CLASS
from tfrec_cli.features.spec import Hint, RecordSpec
from tfrec_cli.images.pixels import Pixels, as_array, is_sixteen_bit, shape_of

_BLURRED = "is a JPEG, which blurs class values; save masks as PNG"
_COLOURED = "has colours, so its classes are unknown; save it as a gray PNG of class values"


def check_sizes(masks: ImageStorage, record: RecordCheck) -> list[CheckedImage]:
    """Return the masks that can be read."""
    found = readable(masks, record, is_mask=True)
    for mask in found:
        if record.image_size and record.image_size != mask.size:
            message = f"is {size_text(mask.size)}, but the image is {size_text(record.image_size)}"
            record.report("mask-size", f'"{masks.key}" {message}')
    return found


def check_class_masks(masks: ImageStorage, record: RecordCheck) -> None:
    name = f'"{masks.key}"'
    for mask in check_sizes(masks, record):
        if mask.header and mask.header.palette:
            continue
        if mask.header and mask.header.format == "jpeg":
            record.report("mask-range", f"{name} {_BLURRED}")
            continue
        try:
            pixels = mask.pixels()
        except SampleError as error:
            record.report("bad-image", f"{name}: {error}")
            continue
        if mask.header and is_sixteen_bit(pixels) and record.spec[masks.key].dtype != "uint16":
            message = "has 16 bits a pixel: decode that PNG with dtype=tf.uint16"
            record.report("risky-image", f"{name} {message}")
        if _has_colours(pixels):
            record.report("mask-channels", f"{name} {_COLOURED}")
            continue
        if (channels := shape_of(pixels)[2]) > 1:
            message = f"has {channels} channels where one is expected; take the first"
            record.report("mask-channels", f"{name} {message}", is_mild=True)
        _check_classes(name, _pixels_of_classes(pixels), record)


def check_unread_mask(key: str, image: CheckedImage, record: RecordCheck) -> None:
    """A further image that has a mask's name was not taken for one if it holds no classes."""
    if Hint.MASK not in record.spec[key].hints or record.spec[key].basis == "option":
        return
    is_mild = Hint.TRAINED_MASK not in record.spec[key].hints
    if image.header and image.header.format == "jpeg":
        record.report("mask-range", f'"{key}" {_BLURRED}', is_mild=is_mild)
    elif not (image.header and image.header.channels == 1):
        try:
            if _has_colours(image.pixels()):
                record.report("mask-channels", f'"{key}" {_COLOURED}', is_mild=is_mild)
        except SampleError as error:
            record.report("bad-image", f'"{key}": {error}')


def _has_colours(pixels: Pixels) -> bool:
    if shape_of(pixels)[2] < 3:
        return False
    colours = as_array(pixels)[..., :3]
    return bool((colours != colours[..., :1]).any())


def _pixels_of_classes(pixels: Pixels) -> dict[int, int]:
    """Empty for fractions, as of a soft mask, and for values that are not finite."""
    if isinstance(pixels, Image.Image):
        return {value: n for value, n in enumerate(pixels.histogram()[:256]) if n}
    values: Array = pixels[..., 0].ravel()
    if values.dtype in (np.uint8, np.uint16):
        counts = np.bincount(values)
        classes = np.flatnonzero(counts)
        return dict(zip(classes.tolist(), counts[classes].tolist(), strict=True))
    classes, counts = np.unique(values, return_counts=True)
    if not np.isfinite(classes).all() or (classes != np.rint(classes)).any():
        return {}
    return dict(zip(map(int, classes), counts.tolist(), strict=True))


def names_mask_classes(spec: RecordSpec) -> bool:
    """Where images or objects have labels, the class map is theirs."""
    return bool(spec.class_names) and not (spec.key("label") or spec.key("object_label"))


def mask_class_name(value: int, spec: RecordSpec) -> str:
    is_named = names_mask_classes(spec) and value in spec.class_names
    return spec.class_name(value) if is_named else f"mask value {value}"


def _check_classes(name: str, pixels: dict[int, int], record: RecordCheck) -> None:
    spec = record.spec
    record.mask_pixels.update(pixels)
    if not names_mask_classes(spec):
        return
    if unknown := [str(v) for v in pixels if v not in spec.class_names and v not in NO_CLASS]:
        record.report("mask-range", f"{name} has values outside the class map: {some_of(unknown)}")
