"""A second pass over the records, for the pictures and objects that the cache lacks."""

from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
from PIL import Image

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.resources import map_ahead, worker_count
from tfrec_cli.core.sample import Array
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.pixels import as_image, eight_bit, stretched, with_color
from tfrec_cli.ops.checks.record import image_digest
from tfrec_cli.ops.checks.subjects import subjects_of
from tfrec_cli.ops.model.cache import EmbeddingCache
from tfrec_cli.ops.model.files import ModelFiles
from tfrec_cli.ops.model.network import Network
from tfrec_cli.records.example import Example

_BATCH, _MOST_THREADS = 32, 8


class Embedder:
    """Fills the cache of one model, at one side of its pictures."""

    def __init__(self, model: ModelFiles, side: int, spec: RecordSpec, listener: Listener) -> None:
        self._model, self._side, self._spec, self._listener = model, side, spec, listener

    def fill(
        self, cache: EmbeddingCache, keys: Array, digests: Array, examples: Iterable[Example]
    ) -> None:
        """`digests` are those of the images that have these keys."""
        self._listener.begin("embedding", len(keys), "images")
        network, pending = None, set(keys.tolist())
        pictures = self._pictures(examples, set(digests.tolist()), pending)
        while batch := dict(islice(pictures, _BATCH)):
            network = network or Network(self._model)
            cache.store(
                np.array(list(batch), np.uint64), network.embedded(np.stack(list(batch.values())))
            )
            self._listener.advance(len(batch))

    def _pictures(
        self, examples: Iterable[Example], digests: Container[int], pending: set[int]
    ) -> Iterator[tuple[int, Array]]:
        cut, threads = partial(self._cut, digests), min(worker_count(None), _MOST_THREADS)
        for key, picture in chain.from_iterable(map_ahead(cut, examples, threads)):
            if key in pending:
                pending.remove(key)
                yield key, picture
            if not pending:
                return

    def _cut(self, digests: Container[int], example: Example) -> list[tuple[int, Array]]:
        """Each is squeezed into a square, as a crop could lose what its label is about."""
        spec = self._spec.for_record(example)
        if (digest := image_digest(example, spec)) is None or digest not in digests:
            return []
        image, size = spec.images[0], (self._side, self._side)
        try:
            pixels = image.viewable(image.pixels(example, image.items(example)[0]))
            whole = as_image(with_color(eight_bit(stretched(pixels)), "rgb"))
        except SampleError:
            return []
        return [
            (
                digest ^ one.salt,
                np.asarray(whole.crop(one.window).resize(size, Image.Resampling.BICUBIC)),
            )
            for one in subjects_of(example, spec, whole.size)
        ]
