"""Drawing boxes, labels and masks over a picture, for people to look at."""

import colorsys
import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfrec_cli.core.sample import Box, Label
from tfrec_cli.core.text import printable
from tfrec_cli.images.pixels import Pixels, as_image, eight_bit
from tfrec_cli.images.resize import nearest
from tfrec_cli.images.scene import IGNORED_CLASS, Marks

_GOLDEN_RATIO = 0.618034  # steps of this size keep neighbouring ids far apart in hue
_MOST_CLASSES, _LONGEST_CAPTION = 256, 40
_Colour = tuple[int, int, int]


def draw(
    pixels: Pixels, marks: Marks, class_ids: Sequence[int], thumbnail: int | None = None
) -> Image.Image:
    """Objects are coloured by their class's id, if each has one, and else by its name."""
    image = as_image(eight_bit(pixels)).convert("RGB")
    if thumbnail:
        image.thumbnail((thumbnail, thumbnail))
    has_ids = len(class_ids) == len(marks.boxes)
    classes: Sequence[Label] = class_ids if has_ids else [box.label for box in marks.boxes]
    image = _tinted(image, marks, classes)
    # A page shows thumbnails at half their size.
    letter_size = max(10, max(image.size) // (18 if thumbnail else 45))
    for box, label in zip(marks.boxes, classes, strict=True):
        name = printable(str(box.label))[:_LONGEST_CAPTION]
        caption = name if name.isascii() or not has_ids else str(label)  # the font is Latin
        _outline(image, box, caption, _colour(label), letter_size)
    return image


def _colour(label: Label) -> _Colour:
    number = label if isinstance(label, int) else zlib.crc32(ascii(label).encode())
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.75, 1.0)
    return round(red * 255), round(green * 255), round(blue * 255)


def _tinted(image: Image.Image, marks: Marks, classes: Sequence[Label]) -> Image.Image:
    regions = [
        (label, nearest(mask, image.size) != 0)
        for label, mask in zip(classes, marks.instances, strict=False)
    ]
    if marks.mask is not None:
        mask = nearest(marks.mask, image.size)
        present = set(np.unique(mask[np.isfinite(mask)]).tolist()) - {0}
        shown = present - {IGNORED_CLASS} or present  # a two-valued mask is often 0 and 255
        regions += [(int(value), mask == value) for value in sorted(shown)[:_MOST_CLASSES]]
    canvas = np.array(image)
    for label, region in regions:
        canvas[region] = canvas[region] // 2 + np.array(_colour(label), np.uint8) // 2
    return Image.fromarray(canvas)


def _outline(image: Image.Image, box: Box, caption: str, colour: _Colour, letter_size: int) -> None:
    xmin, ymin, xmax, ymax = np.clip(np.nan_to_num(box[:4]), 0, 1)
    left, right = sorted(x * (image.width - 1) for x in (xmin, xmax))
    top, bottom = sorted(y * (image.height - 1) for y in (ymin, ymax))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(letter_size)
    pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, letter_size // 6))
    tag_width, tag_height = pen.textlength(caption, font) + 4, letter_size * 1.2
    tag_top = top - tag_height if top >= tag_height else top  # above the box, if there is room
    pen.rectangle((left, tag_top, left + tag_width, tag_top + tag_height), fill=colour)
    pen.text((left + 2, tag_top), caption, "black", font)
