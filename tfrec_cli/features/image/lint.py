"""What `--lint` asks of a record's images: whether the first is blank, and their fingerprint."""

from collections.abc import Sequence

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.checks import CheckedImage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.images.fingerprint import fingerprint, joined, small_gray
from tfrec_cli.images.pixels import as_array

# The DCT coefficients of a blank picture are weaker, and those of nearly all photos stronger.
_FAINT = 2
_NOISE = 5  # of 255 shades: what JPEG and a sensor add to a flat picture


def lint_images(images: Sequence[tuple[str, CheckedImage]], record: RecordCheck) -> None:
    """Each image has its key. Only the first is expected to show something."""
    prints: list[bytes] = []
    for key, image in images:
        try:
            coefficients, colour = _fingerprint_or_colour(image)
        except SampleError as error:
            record.report("bad-image", f'"{key}": {error}')
            return
        if coefficients:
            prints.append(coefficients)
        elif not prints:  # the first shows nothing to compare
            if colour:
                record.report("blank-image", f'"{key}" is all of one colour ({colour})')
            return
    record.fingerprint = joined(prints)


def _fingerprint_or_colour(image: CheckedImage) -> tuple[bytes | None, str]:
    """An image's fingerprint, or if it is blank, its colour."""
    with np.errstate(all="ignore"):  # NaN has its own finding
        gray, reduction = image.gray or small_gray(image.pixels())
        width, height = image.size
        coefficients, strength = fingerprint(gray, width / reduction, height / reduction)
        if strength > _FAINT or not _is_blank(pixels := as_array(image.pixels())):
            return coefficients, ""
    return None, ", ".join(f"{value:g}" for value in pixels[0, 0, :4])


def _is_blank(pixels: Array) -> bool:
    """Low DCT frequencies miss a thin line, or a drawing that is only in colour or alpha."""
    noise = _NOISE if pixels.dtype == np.uint8 else 0
    return all(np.ptp(pixels[..., channel]) <= noise for channel in range(pixels.shape[2]))
