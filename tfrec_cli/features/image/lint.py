"""What `--lint` asks of a record's main image: whether it is blank, and its fingerprint."""

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.checks import CheckedImage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.images.fingerprint import fingerprint, small_gray
from tfrec_cli.images.pixels import as_array

_NOISE = 5  # of 255 shades: what JPEG and a sensor add to a flat picture


def lint_image(key: str, image: CheckedImage, record: RecordCheck) -> None:
    try:
        with np.errstate(all="ignore"):  # NaN has its own finding
            gray, reduction = image.gray or small_gray(image.pixels())
            is_flat = float(gray.max()) - float(gray.min()) <= _NOISE
            if is_flat and _is_blank(pixels := as_array(image.pixels())):
                colour = ", ".join(f"{value:g}" for value in pixels[0, 0, :4])
                record.report("blank-image", f'"{key}" is all of one colour ({colour})')
                return
            width, height = image.size
            record.fingerprint = fingerprint(gray, width / reduction, height / reduction)
    except SampleError as error:
        record.report("bad-image", f'"{key}": {error}')


def _is_blank(pixels: Array) -> bool:
    """A small gray picture can lose a thin line, or a drawing that is only in colour or alpha."""
    spread = np.ptp(pixels, axis=(0, 1)).max()
    return bool(spread <= (_NOISE if pixels.dtype == np.uint8 else 0))
