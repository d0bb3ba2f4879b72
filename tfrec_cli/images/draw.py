"""Drawing boxes, captions and masks over an image, for people to look at."""

import colorsys
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfrec_cli.core.sample import Array, Label
from tfrec_cli.core.values import Colour
from tfrec_cli.images.geometry import Window
from tfrec_cli.images.pixels import Pixels, as_image, eight_bit
from tfrec_cli.images.resize import nearest

_GOLDEN_RATIO = 0.618034  # steps of this size keep neighbouring ids far apart in hue
_RING_OPACITY = 80


class Canvas:
    """An image to draw on. Each class's id, or else its name, picks a colour."""

    def __init__(self, pixels: Pixels, thumbnail: int | None = None) -> None:
        image = as_image(eight_bit(pixels)).convert("RGB")
        self.full_size = image.size
        if thumbnail:
            image.thumbnail((thumbnail, thumbnail))
        self.size, self._pixels = image.size, np.array(image)
        self._letter_size = max(10, max(image.size) // 45)
        self._boxes: list[tuple[Window, str, Colour]] = []
        self._rings: list[tuple[Array, Colour]] = []
        self._dots: list[tuple[tuple[float, float], Colour, bool]] = []

    def fitted(self, mask: Array) -> Array:
        return nearest(mask, self.size)

    def tint(self, region: Array, label: Label) -> None:
        """Colour the pixels that are true in a fitted mask."""
        self._pixels[region] = self._pixels[region] // 2 + np.array(colour_of(label), np.uint8) // 2

    def outline(self, corners: Window, caption: str, label: Label) -> None:
        is_drawable = caption.isascii() or isinstance(label, str)  # the font is Latin
        self._boxes.append((corners, caption if is_drawable else str(label), colour_of(label)))

    def ring(self, points: Array, label: Label) -> None:
        self._rings.append((np.clip(np.nan_to_num(points), -1, 2), colour_of(label)))

    def dot(self, place: tuple[float, float], label: Label, *, is_hollow: bool) -> None:
        self._dots.append((place, colour_of(label), is_hollow))

    def finish(self) -> Image.Image:
        """The image with its tints, and on top of them the rings, the boxes and the dots."""
        image = Image.fromarray(self._pixels)
        glaze = ImageDraw.Draw(image, "RGBA")
        for points, colour in self._rings:
            path = (np.r_[points, points[:1]] * self.size - 0.5).round().ravel().tolist()
            glaze.polygon(path, (*colour, _RING_OPACITY))
            glaze.line(path, colour, max(1, self._letter_size // 8), "curve")
        for corners, caption, colour in self._boxes:
            _outline(image, corners, caption, colour, self._letter_size)
        pen, radius = ImageDraw.Draw(image), max(2.5, max(self.size) / 160)
        for (x, y), colour, is_hollow in self._dots:
            centre = x * image.width - 0.5, y * image.height - 0.5
            pen.circle(centre, radius + 1, "black")
            pen.circle(centre, radius, "black" if is_hollow else colour, colour, int(radius / 2))
        return image


def colour_of(label: Label) -> Colour:
    number = label if isinstance(label, int) else zlib.crc32(ascii(label).encode())
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.75, 1.0)
    return round(red * 255), round(green * 255), round(blue * 255)


def drawable(corners: Window) -> Window:
    """Any box as one that is finite, inside its image and not reversed."""
    xmin, ymin, xmax, ymax = np.clip(np.nan_to_num(corners), 0, 1).tolist()
    return min(xmin, xmax), min(ymin, ymax), max(xmin, xmax), max(ymin, ymax)


def _outline(
    image: Image.Image, corners: Window, caption: str, colour: Colour, letter_size: int
) -> None:
    xmin, ymin, xmax, ymax = drawable(corners)
    left, right = (x * (image.width - 1) for x in (xmin, xmax))
    top, bottom = (y * (image.height - 1) for y in (ymin, ymax))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(letter_size)
    pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, letter_size // 6))
    tag_width, tag_height = pen.textlength(caption, font) + 4, letter_size * 1.2
    tag_top = top - tag_height if top >= tag_height else top  # above the box, if there is room
    pen.rectangle((left, tag_top, left + tag_width, tag_top + tag_height), fill=colour)
    pen.text((left + 2, tag_top), caption, "black", font)
