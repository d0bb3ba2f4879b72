"""The mean and the standard deviation of each channel, over all pixels of some images."""

import random
from collections import Counter
from typing import Any

import numpy as np
from PIL import Image

from tfrec_cli.core.sample import Array
from tfrec_cli.images.pixels import Pixels, is_sixteen_bit
from tfrec_cli.ops.inspect.moments import Moments

_PIXELS = 64_000_000  # about a second of decoding
_FEWEST_IMAGES, _MOST_IMAGES = 100, 10_000
_SHADES = np.arange(256.0)
_DEEP_PER_SHADE = 257
_RGB_OF = {1: [0, 0, 0], 2: [0, 0, 0], 3: [0, 1, 2], 4: [0, 1, 2]}


def _moments_of(pixels: Pixels) -> Moments:
    if not isinstance(pixels, Image.Image):
        return Moments.of(pixels.reshape(-1, pixels.shape[2]))
    counts = np.array(pixels.histogram(), float).reshape(-1, 256)
    mean = counts @ _SHADES / (values := counts.sum(1))
    return Moments(values, mean, (counts * (_SHADES - mean[:, None]) ** 2).sum(1))


class ChannelStats:
    """Measures all images that it is offered, or where that is slow, a random part of them."""

    def __init__(self, *, measures_all: bool) -> None:
        self._probability = 1.0 if measures_all else None
        self._random = random.Random(0)
        self._images: Counter[tuple[int, bool]] = Counter()  # by channels, and 16-bit file or not
        self._moments: dict[tuple[int, bool], Moments] = {}

    def wants(self, area: int, records: float) -> bool:
        """Whether to add the next record. `records` is about how many there will be in all."""
        if self._probability is None:
            self._probability = (
                min(max(_PIXELS / max(area, 1), _FEWEST_IMAGES), _MOST_IMAGES) / records
            )
        return self._random.random() < self._probability

    def add(self, pixels: Pixels, *, is_file: bool) -> None:
        is_deep = is_file and is_sixteen_bit(pixels)
        with np.errstate(all="ignore"):
            moments = _moments_of(pixels)
            kind = len(moments.mean), is_deep
            before = self._moments.get(kind)
            self._moments[kind] = before.joined(moments) if before else moments
        self._images[kind] += 1

    def summary(self) -> dict[str, Any]:
        """A mixture of gray, colour and alpha counts as RGB, and one of depths as 8-bit."""
        if not self._images:
            return {"mean": [], "std": [], "measured": 0}
        usual, _ = self._images.most_common(1)[0][0]
        kinds = [
            kind for kind in self._images if kind[0] == usual or max(kind[0], usual) in _RGB_OF
        ]
        counts, depths = map(set, zip(*kinds, strict=True))
        shared = usual
        if len(counts) > 1:
            shared = 3 if max(counts) > 2 else 1
        total = Moments(*np.zeros((3, shared)))
        with np.errstate(all="ignore"):
            for count, is_deep in kinds:
                channels = list(range(count)) if count == shared else _RGB_OF[count][:shared]
                divisor = _DEEP_PER_SHADE if is_deep and len(depths) > 1 else 1
                total = total.joined(self._moments[count, is_deep].restated(channels, divisor))
            std = np.sqrt(total.squares / total.values)
        return {
            "mean": _numbers(np.where(total.values > 0, total.mean, np.nan)),
            "std": _numbers(std),
            "measured": sum(self._images[kind] for kind in kinds),
        }


def _numbers(values: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values]
