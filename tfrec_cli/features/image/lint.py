"""What `--lint` asks of a record's images: the quality of the first, and their fingerprint."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.checks import CheckedImage
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.spec import MAPS, RecordSpec
from tfrec_cli.images.fingerprint import fingerprints, joined
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.pixels import as_array, is_sixteen_bit
from tfrec_cli.images.quality import MEASURES, measured, small_gray

QUALITY = (*MEASURES, "width", "height")  # each is a float32, and NaN where it is not known
# The DCT coefficients of a blank picture are weaker, and those of nearly all photos stronger.
FAINT = 2
_NOISE = 5  # of 255 shades: what JPEG and a sensor add to a flat picture


class Appearances(NamedTuple):
    """Each array has a row for each of some pictures."""

    prints: Array
    strengths: Array  # 0 where there is no fingerprint
    qualities: Array


def looks_of(
    grays: Array, size: Size, image: ImageStorage, spec: RecordSpec, *, is_deep: bool = False
) -> Appearances:
    """`grays` is a stack of pictures that had this size. `is_deep` is for files of 16 bits."""
    qualities = np.full((grays.shape[2], len(QUALITY)), np.nan, np.float32)
    qualities[:, -2:] = size
    with np.errstate(all="ignore"):  # NaN has its own finding
        if spec[image.key].kind not in MAPS:
            qualities[:, :-2] = measured(grays, *((0, 0xFFFF) if is_deep else image.value_range))
        return Appearances(*fingerprints(grays), qualities)


def lint_images(images: Sequence[tuple[ImageStorage, CheckedImage]], record: RecordCheck) -> None:
    """Only the first is expected to show something."""
    prints: list[bytes] = []
    for storage, image in images:
        try:
            looks = _looks_of_one(storage, image, record.spec)
            colour = looks.strengths[0] <= FAINT and _only_colour(as_array(image.pixels()))
        except SampleError as error:
            record.report("bad-image", f'"{storage.key}": {error}')
            return
        if not (prints or colour):
            record.quality = looks.qualities.tobytes()
        if looks.strengths[0] and not colour:
            prints.append(looks.prints.tobytes())
        elif not prints:  # the first shows nothing to compare
            if colour:
                record.report("blank-image", f'"{storage.key}" is all of one colour ({colour})')
            return
    record.fingerprint = joined(prints)


def _looks_of_one(storage: ImageStorage, image: CheckedImage, spec: RecordSpec) -> Appearances:
    gray, is_deep = image.gray, False
    if gray is None:
        with np.errstate(all="ignore"):
            gray = small_gray(pixels := image.pixels())
        is_deep = storage.form == "encoded" and is_sixteen_bit(pixels)
    return looks_of(gray[..., None], image.size, storage, spec, is_deep=is_deep)


def _only_colour(pixels: Array) -> str:
    """Low DCT frequencies miss a thin line, or a drawing that is only in colour or alpha."""
    noise = _NOISE if pixels.dtype == np.uint8 else 0
    with np.errstate(all="ignore"):
        is_blank = all(np.ptp(pixels[..., channel]) <= noise for channel in range(pixels.shape[2]))
    return ", ".join(f"{value:g}" for value in pixels[0, 0, :4]) if is_blank else ""
