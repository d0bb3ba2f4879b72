"""What `--lint` takes from a record's images: whether the first is blank, and gray copies."""

from collections.abc import Sequence

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.checks import CheckedImage
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.spec import MAPS, RecordSpec
from tfrec_cli.images.pixels import as_array, is_sixteen_bit
from tfrec_cli.images.quality import Grays, small_gray

_NOISE = 5  # of 255 shades: what JPEG and a sensor add to a flat picture


def lint_images(images: Sequence[tuple[ImageStorage, CheckedImage]], record: RecordCheck) -> None:
    """Only the first is expected to show something."""
    found = []
    for storage, image in images:
        try:
            with np.errstate(all="ignore"):  # NaN has its own finding
                grays = _grays_of(storage, image, record.spec)
                colour = may_be_blank(grays.pixels)[0] and _only_colour(as_array(image.pixels()))
        except SampleError as error:
            record.report("bad-image", f'"{storage.key}": {error}')
            return
        if not colour:
            found.append(grays)
        elif not found:
            record.report("blank-image", f'"{storage.key}" is all of one colour ({colour})')
            return
    record.grays = found


def shades_of(storage: ImageStorage, spec: RecordSpec) -> tuple[float, float] | None:
    return None if spec[storage.key].kind in MAPS else storage.value_range


def may_be_blank(stack: Array) -> Array:
    return np.asarray(stack.max((0, 1)) - stack.min((0, 1)) <= _NOISE + 1)


def _grays_of(storage: ImageStorage, image: CheckedImage, spec: RecordSpec) -> Grays:
    gray, shades = image.gray, shades_of(storage, spec)
    if gray is None:
        gray = small_gray(pixels := image.pixels())
        if shades and storage.form == "encoded" and is_sixteen_bit(pixels):
            shades = 0, 0xFFFF
    return Grays(gray[..., None], image.size, shades)


def _only_colour(pixels: Array) -> str:
    """A small gray copy misses a thin line, or a drawing that is only in colour or alpha."""
    noise = _NOISE if pixels.dtype == np.uint8 else 0
    is_blank = all(np.ptp(pixels[..., channel]) <= noise for channel in range(pixels.shape[2]))
    return ", ".join(f"{value:g}" for value in pixels[0, 0, :4]) if is_blank else ""
