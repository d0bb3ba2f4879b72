"""Copies of a photo as they turn up in datasets: altered a little, or spoilt."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from tests.helpers.common import encoded


def _scaled(image, across, down):
    return image.resize((round(image.width * across), round(image.height * down)))


ALTERATIONS = {
    "recompressed": lambda image, rng: image,
    "resized": lambda image, rng: _scaled(image, *[rng.uniform(0.25, 0.8)] * 2),
    "stretched": lambda image, rng: _scaled(image, rng.uniform(1.1, 1.5), rng.uniform(0.6, 0.9)),
    "brightened": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(1.1, 1.4)),
    "gray": lambda image, rng: image.convert("L"),
    "mirrored": lambda image, rng: ImageOps.mirror(image),
}


def altered(image, kind, rng):
    quality = int(rng.integers(20, 60)) if kind == "recompressed" else 85
    return encoded(ALTERATIONS[kind](image.convert("RGB"), rng), quality=quality)


def _blurred(image, rng):
    return image.filter(ImageFilter.GaussianBlur(min(image.size) * rng.uniform(0.0075, 0.02)))


def _shaken(image, rng):
    length, axis = round(min(image.size) * rng.uniform(0.04, 0.08)), rng.integers(2)
    pixels = np.mean([np.roll(image, step, axis) for step in range(length)], 0)
    return Image.fromarray(pixels[length:, length:].astype(np.uint8)).resize(image.size)


def _faded(image, shade, kept):
    return image.point(lambda value: min(shade + (value - shade) * kept, 255))


# The code that each should get, and the change.
SPOILINGS = {
    "blurred": ("blurry-image", _blurred),
    "shaken": ("blurry-image", _shaken),
    "dark": ("dark-image", lambda image, rng: _faded(image, 0, rng.uniform(0.08, 0.3))),
    "pale": ("bright-image", lambda image, rng: _faded(image, 255, rng.uniform(0.15, 0.4))),
    "overexposed": ("bright-image", lambda image, rng: _faded(image, 0, rng.uniform(3, 6))),
    "hazy": ("bright-image", lambda image, rng: _faded(image, 150, rng.uniform(0.1, 0.25))),
    "small": ("odd-size", lambda image, rng: _scaled(image, *[rng.uniform(0.06, 0.2)] * 2)),
    "narrow": ("odd-size", lambda image, rng: _scaled(image, rng.uniform(0.08, 0.18), 1)),
}
