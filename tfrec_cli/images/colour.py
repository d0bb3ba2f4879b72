"""The transforms that change pixel values and move nothing."""

from collections.abc import Callable

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import size_text
from tfrec_cli.images.pixels import rounded_like

IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])  # its means and deviations
_BEYOND_WHITE = 2  # a bicubic resize overshoots a little


def adjusted(pixels: Array, adjust: Callable[[Array, float], Array], amount: float) -> Array:
    """Adjust on the 0-1 scale and return to the pixels' dtype, as TensorFlow does. Alpha stays."""
    if adjust is brightness and pixels.dtype.kind != "f" and pixels.itemsize > 2:
        raise SampleError(
            f"brightness is a share of the whole range of {pixels.dtype}, which no picture "
            "fills; save the array as uint8, uint16 or floats from 0 to 1",
            "does-not-fit",
        )
    full = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    colours = {2: 1, 4: 3}.get(pixels.shape[2], pixels.shape[2])
    values = adjust(pixels[..., :colours] / np.float32(full), amount)
    return np.concatenate((rounded_like(values * full, pixels), pixels[..., colours:]), axis=2)


def brightness(values: Array, delta: float) -> Array:
    return values + delta


def contrast(values: Array, factor: float) -> Array:
    mean = values.mean(axis=(0, 1), dtype=np.float64).astype(values.dtype)
    return np.asarray((values - mean) * factor + mean)


def saturation(values: Array, factor: float) -> Array:
    """Move each channel towards or away from the brightest, until the darkest reaches zero."""
    if values.shape[2] != 3:
        return values
    high, spread = _brightest_and_spread(values)
    stretch = np.minimum(factor, high / np.maximum(spread, 1e-12))
    return np.asarray(high - (high - values) * stretch)


def hue(values: Array, delta: float) -> Array:
    if values.shape[2] != 3:
        return values
    high, spread = _brightest_and_spread(values)
    red, green, blue = np.split(values / np.maximum(spread, 1e-12), 3, axis=2)
    brightest = values.argmax(axis=2)[..., None]
    sextant = np.choose(brightest, (green - blue, blue - red + 2, red - green + 4))
    phase = (sextant + 6 * delta + np.array((5, 3, 1), np.float32)) % 6
    return np.asarray(high - spread * np.clip(np.minimum(phase, 4 - phase), 0, 1))


def _brightest_and_spread(values: Array) -> tuple[Array, Array]:
    red, green, blue = np.split(values, 3, axis=2)  # a reduction over three values is slower
    high = np.maximum(np.maximum(red, green), blue)
    return high, high - np.minimum(np.minimum(red, green), blue)


def standardize(pixels: Array, figures: Array | None = None) -> Array:
    """By the image's own figures, or by a row of means and a row of standard deviations.

    Figures up to 1 are shares of white, as models publish them.
    """
    values = pixels.astype(np.float64)
    if figures is None:
        return np.asarray((values - values.mean()) / max(values.std(), values.size**-0.5))
    if np.abs(figures).max() <= 1 and pixels.dtype in (np.uint8, np.uint16):
        values /= np.iinfo(pixels.dtype).max
    elif np.array_equal(figures, IMAGENET) and (largest := np.abs(values).max()) > _BEYOND_WHITE:
        raise SampleError(
            f"ImageNet's figures are for {pixels.dtype} from 0 to 1, and the image has "
            f"{largest:.4g}; scale it first, as the transform normalize=1/255,0 does",
            "does-not-fit",
        )
    if figures.shape[1] not in (1, channels := pixels.shape[2]):
        message = (
            f"standardize has figures for {figures.shape[1]} channels, and the image has {channels}"
        )
        raise SampleError(f"{message}; see --color", "mean-size")
    return np.asarray((values - figures[0]) / figures[1])


def normalize(pixels: Array, scale: float, offset: float) -> Array:
    return pixels.astype(np.float64) * scale + offset


def fitted_mean(mean: Array, pixels: Array) -> Array:
    """A mean image, or one value for each channel, checked against the pixels that it is for."""
    mean = mean[..., None] if mean.ndim == 2 else mean
    if mean.shape not in (pixels.shape, (*pixels.shape[:2], 1), pixels.shape[2:], (1,)):
        sizes = [size_text(values.shape) for values in (mean, pixels)]
        raise SampleError(
            f"the mean is {sizes[0]} but the image is {sizes[1]} (height x width x channels); "
            "see --resize and --color",
            "mean-size",
        )
    return mean


def subtract_mean(pixels: Array, mean: Array) -> Array:
    return np.asarray(pixels.astype(np.float64) - fitted_mean(mean, pixels))
