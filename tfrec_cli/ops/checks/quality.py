"""Poor pictures: those that are far lower in some measure than nine in ten of the dataset's."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.quality import MEASURES
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.suspects import Suspects, Suspicion

_FEWEST, _FEWEST_PEERS = 20, 5
_LOW = 0.1  # the quantile that stands for the lowest of the ordinary pictures
_ONE_SIZE = 0.98  # of a dataset whose pictures are meant to have the same


class _Test(NamedTuple):
    """A picture fails if its value is below `limit` times that of the ordinary ones."""

    values: Array
    limit: float
    message: str
    adapts: bool = True  # the limit falls where the values are widely spread
    applies: Array | bool = True


def poor_pictures(census: RecordCensus) -> Iterator[Suspects]:
    qualities = np.full((census.size, len(MEASURES) + 2), np.nan, np.float32)
    numbers, measures = census.appearances("measures")
    qualities[numbers] = np.c_[measures, census.appearances("size")[1]]
    light, shade, contrast, sharpness, width, height = qualities.T
    is_dark = light < shade / 2
    flat = "it has {share:.0%} of the contrast that nine in ten images have"
    exposure = {
        "dark-image": [
            _Test(light, 0.6, "it has {share:.0%} of the light that nine in ten images have"),
            _Test(contrast, 0.5, flat, applies=is_dark),
        ],
        "bright-image": [
            _Test(shade, 0.6, "it has {share:.0%} of the shadow that nine in ten images have"),
            _Test(contrast, 0.5, flat, applies=~is_dark),
        ],
        "blurry-image": [
            _Test(
                sharpness, 0.7, "it has {share:.0%} of the sharpness that nine in ten images have"
            )
        ],
    }
    is_free = np.ones(census.size, bool)  # a picture that is too dark is not also called blurry
    for code, tests in exposure.items():
        yield (found := _suspects(code, tests, is_free, census, qualities))
        is_free[found.records] = False
    yield _suspects("odd-size", list(_size_tests(width, height)), True, census, qualities)


def _size_tests(width: Array, height: Array) -> Iterator[_Test]:
    side, aspect, size = np.sqrt(width * height), width / height, "it is {width:.0f}x{height:.0f}"
    for values, limit, adjective in (
        (side, 1 / 3, "smaller"),
        (1 / side, 1 / 5, "larger"),
        (aspect, 0.4, "narrower"),
        (1 / aspect, 0.4, "wider"),
    ):
        yield _Test(values, limit, f"{size}, far {adjective} than nine in ten images", False)
    if (is_known := np.isfinite(side)).any():
        usual = np.median(width[is_known]), np.median(height[is_known])
        has_it = (width == usual[0]) & (height == usual[1])
        if has_it[is_known].mean() >= _ONE_SIZE:
            message = f"{size}, and nearly all images are {usual[0]:.0f}x{usual[1]:.0f}"
            yield _Test(np.where(is_known, 0.5 + has_it / 2, np.nan), 1, message, False)


def _suspects(
    code: str, tests: list[_Test], among: Array | bool, census: RecordCensus, qualities: Array
) -> Suspects:
    shares = np.array([np.where(one.applies & among, _shares(one, census), 1) for one in tests])
    records = np.flatnonzero((shares < 1).any(0))
    records = records[np.argsort(shares[:, records].min(0), kind="stable")]
    describe = partial(_described, tests, shares[:, records], qualities[records])
    return Suspects(code, records, 1 - shares[:, records].min(0), describe)


def _shares(test: _Test, census: RecordCensus) -> Array:
    """For a picture that fails, its value as a share of the ordinary. For the others, 1.

    It must stand out in its class and in its split too, which may be the one of night scenes.
    """
    values, shares = test.values, np.ones(census.size, np.float32)
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < _FEWEST:
        return shares
    low = np.quantile(values[known], _LOW, method="higher")
    failing = known[values[known] < test.limit * low]
    everyone = np.zeros(census.size, np.int8)
    for groups in (everyone, census.facts["labels"], census.facts["names"], census.ranks):
        failing = failing[values[failing] < _fences(test, groups, known, failing)]
    shares[failing] = values[failing] / low
    return shares


def _fences(test: _Test, groups: Array, known: Array, asked: Array) -> Array:
    """The least value that passes in the group of each record that is asked about."""
    if not len(asked):
        return np.zeros(0)
    # The bits of a float32 from 0 up sort as its value does, so one sort orders both.
    bits = test.values[known].astype(np.float32).view(np.uint32)
    ordered = np.sort(groups[known].astype(np.uint64) << np.uint64(32) | bits)
    owners, own = ordered >> np.uint64(32), groups[asked].astype(np.uint64)
    start = owners.searchsorted(own, "left")
    count = owners.searchsorted(own, "right") - start
    places = start + np.ceil(np.outer([_LOW, 0.5], count - 1)).astype(np.intp)
    low, median = ordered[places].astype(np.uint32).view(np.float32)
    spread = low / median.clip(np.finfo(np.float32).tiny)
    limit = np.minimum(test.limit, spread**2) if test.adapts else test.limit
    return np.where(count < _FEWEST_PEERS, np.inf, limit * low)


def _described(tests: list[_Test], shares: Array, qualities: Array, place: int) -> Suspicion:
    width, height = qualities[place, -2:]
    message, share = tests[shares[:, place].argmin()].message, shares[:, place].min()
    return Suspicion(message.format(share=share, width=width, height=height))
