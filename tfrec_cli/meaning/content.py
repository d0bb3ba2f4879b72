"""Telling a photo from a map of ids by its pixels."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.pixels import as_array
from tfrec_cli.images.resize import resample
from tfrec_cli.records.example import Example

_PICTURES, _RECORDS_TRIED, _ROWS = 4, 16, 256
_FEW_VALUES = 32
_SHORTEST_MEAN_RUN = 4  # pixels of one value in a row, in a map of ids
_MOST_SINGLE_RUNS = 0.3  # antialiasing and gradients make runs of one pixel
_THUMBNAIL, _LEAST_CORRELATION = (16, 16), 0.9


class PictureSample:
    """A few pictures of one key. Blank ones show nothing, and are left out."""

    def __init__(self, storage: ImageStorage, examples: Sequence[Example]) -> None:
        self._storage, self._samples = storage, storage.samples(examples)[:_RECORDS_TRIED]
        self.channels: int | None = None  # once `pictures` has been read

    @property
    def is_lossy(self) -> bool:
        with contextlib.suppress(SampleError):
            files = self._samples if self._storage.form == "encoded" else ()
            return {sniff(self._storage.stored_bytes(item)) for _, item in files} == {"jpeg"}
        return False

    @cached_property
    def pictures(self) -> list[tuple[Example, Array]]:
        return list(islice(self._decoded(), _PICTURES))

    def _decoded(self) -> Iterator[tuple[Example, Array]]:
        for example, item in self._samples:
            with contextlib.suppress(SampleError):
                pixels = as_array(self._storage.pixels(example, item))
                self.channels = max(self.channels or 0, pixels.shape[2])
                if (pixels != pixels[:1, :1]).any():
                    yield example, pixels

    @property
    def form(self) -> tuple[int | None, set[str]]:
        dtypes = {pixels.dtype.name for _, pixels in self.pictures}
        return self.channels, dtypes

    @cached_property
    def has_regions(self) -> bool:
        """Whether each is made of regions of one value, with sharp edges."""
        return bool(self.pictures) and all(_has_regions(one) for _, one in self.pictures)

    @property
    def is_noisy(self) -> bool:
        """Whether most pixels differ from their neighbours."""
        return min((_changes(pixels).mean() for _, pixels in self.pictures), default=0) > 0.5

    @property
    def is_textured(self) -> bool:
        """Whether it is noisy and has many values, as a photo."""
        return self.is_noisy and not self.has_regions

    def resembles(self, other: ImageStorage) -> bool:
        """Whether each shows what its record's other image does, as a noisy copy would."""
        pairs = ((one, item, own) for one, own in self.pictures for item in other.items(one)[:1])
        try:
            found = [_correlation(as_array(other.pixels(*pair[:2])), pair[2]) for pair in pairs]
        except SampleError:
            return False
        return bool(found) and all(one > _LEAST_CORRELATION for one in found)


def _rows(pixels: Array) -> Array:
    return pixels[:: -(-len(pixels) // _ROWS)]


def _changes(pixels: Array) -> Array:
    """Whether each pixel of some rows starts a run. The ends of a row count as one change."""
    return np.asarray((_rows(pixels) != np.roll(_rows(pixels), 1, axis=1)).any(axis=2))


def _has_regions(pixels: Array) -> bool:
    changes = _changes(pixels)
    values = np.ascontiguousarray(_rows(pixels)[changes | (np.arange(changes.shape[1]) == 0)])
    distinct = len(np.unique(values.view(f"V{values[0].nbytes}")))
    if distinct <= min(_FEW_VALUES, changes.size // 4):
        return True
    singles = (changes[:, 1:] & changes[:, :-1]).sum()
    is_flat = changes.sum() * _SHORTEST_MEAN_RUN <= changes.size
    return bool(is_flat and singles < _MOST_SINGLE_RUNS * changes.sum())


def _correlation(*pictures: Array) -> float:
    grays = (one[..., :3].mean(axis=2, keepdims=True, dtype=np.float32) for one in pictures)
    with np.errstate(all="ignore"):
        thumbnails = [as_array(resample(gray, _THUMBNAIL, "bilinear")).ravel() for gray in grays]
        return float(np.corrcoef(thumbnails)[0, 1])
