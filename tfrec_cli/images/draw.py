"""Drawing boxes, labels and masks over a picture, for people to look at."""

import colorsys
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfrec_cli.images.pixels import Pixels, as_image, eight_bit
from tfrec_cli.images.resize import nearest
from tfrec_cli.images.scene import IGNORED_CLASS, Marks
from tfrec_cli.sample import Label
from tfrec_cli.text import printable

_GOLDEN_RATIO = 0.618034  # steps of this size keep neighbouring ids far apart in hue


def colour_of(label: Label) -> tuple[int, int, int]:
    number = label if isinstance(label, int) else zlib.crc32(ascii(label).encode()) % 1009
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.75, 1.0)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw(pixels: Pixels, marks: Marks, longest_side: int | None = None) -> Image.Image:
    image = as_image(eight_bit(pixels)).convert("RGB")
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    canvas = np.array(image)
    regions = [
        (box.label, nearest(mask, image.size) != 0)
        for box, mask in zip(marks.boxes, marks.instances, strict=False)
    ]
    if marks.mask is not None:
        mask = nearest(marks.mask, image.size)
        classes = set(np.unique(mask).tolist()) - {0}
        shown = classes - {IGNORED_CLASS} or classes  # a two-valued mask is often 0 and 255
        regions += [(int(value), mask == value) for value in sorted(shown)[:256]]
    for label, region in regions:
        canvas[region] = canvas[region] // 2 + np.array(colour_of(label), np.uint8) // 2
    image = Image.fromarray(canvas)

    pen, (width, height) = ImageDraw.Draw(image), image.size
    font = ImageFont.load_default(max(10, max(image.size) // 50))
    for box in marks.boxes:
        left, right = sorted(np.clip(np.nan_to_num((box.xmin, box.xmax)), 0, 1) * (width - 1))
        top, bottom = sorted(np.clip(np.nan_to_num((box.ymin, box.ymax)), 0, 1) * (height - 1))
        colour, text = colour_of(box.label), printable(str(box.label))[:40]
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, width // 300))
        pen.rectangle(pen.textbbox((left + 2, top), text, font), fill=colour)
        pen.text((left + 2, top), text, "black", font)
    return image
