"""Copies of a photo as they turn up in datasets, each saved as a JPEG."""

from PIL import ImageEnhance, ImageOps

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
