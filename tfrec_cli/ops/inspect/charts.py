"""The figures of the page's charts."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural
from tfrec_cli.ops.inspect.tally import NumberSample, PageTally

_MOST_BARS, _MOST_DOTS = 32, 400


class Histogram(NamedTuple):
    """A chart of bars, each with its range as text and its count."""

    title: str
    bars: list[tuple[str, int]]
    ends: tuple[str, str]  # of the axis
    caption: str


def object_charts(tally: PageTally) -> Iterator[Histogram]:
    if len(sides := np.array(tally.box_sides)):
        powers = np.floor(2 * np.log2(np.maximum(sides, 1))).astype(int)  # two bars an octave
        edges = 2 ** (np.arange(powers.min(), powers.max() + 2) / 2)
        counts = np.bincount(powers - powers.min())
        caption = f"The side of a square of the same area, in pixels: {_spread(sides.round())}."
        yield _chart("Box sizes (log scale)", counts, edges.round(), caption)
    if any(tally.objects):
        counts = np.repeat(list(tally.objects), list(tally.objects.values()))
        caption = f"{_spread(counts)}; {plural(tally.objects[0], 'image')} with none."
        yield _chart("Objects an image", *_binned(counts), caption)


def steps_chart(counts: Array) -> Histogram:
    return _chart("Steps a record", *_binned(counts), f"{_spread(counts)}.")


def feature_charts(tally: PageTally) -> Iterator[Histogram]:
    """A feature that is the same in all records gets none."""
    for key, sample in sorted(tally.numbers.items()):
        values = np.array(sample.values)
        finite = values[np.isfinite(values)]
        if len(finite) and (finite.min() < finite.max() or len(finite) < len(values)):
            yield _chart(key, *_binned(finite), _caption(sample, finite))


def _caption(sample: NumberSample, finite: Array) -> str:
    part = f"{len(sample.values):,} of " if len(sample.values) < sample.total else ""
    odd = len(sample.values) - len(finite)
    moments = f"mean {_number(finite.mean())}, standard deviation {_number(finite.std())}"
    text = f"{part}{plural(sample.total, 'value')}: {_spread(finite)}, {moments}"
    return f"{text}; {odd:,} not finite." if odd else f"{text}."


def _binned(values: Array) -> tuple[Array, Array]:
    """Counts and edges. Where each whole number has a bar of its own, there are as many edges."""
    low, span = values.min(), float(values.max()) - float(values.min())
    is_whole = bool((values == values.round()).all())
    step = span // _MOST_BARS + 1 if is_whole else span / _MOST_BARS or 1
    counts = np.bincount(np.minimum((values - low) // step, _MOST_BARS - 1).astype(int))
    return counts, low + step * np.arange(len(counts) + (step != 1 or not is_whole))


def _chart(title: str, counts: Array, edges: Array, caption: str) -> Histogram:
    names = list(map(_number, edges))
    ends = names[0], names[-1]
    if len(edges) > len(counts):
        names = [f"{low} to {high}" for low, high in pairwise(names)]
    return Histogram(title, list(zip(names, counts.tolist(), strict=True)), ends, caption)


def _spread(values: Array) -> str:
    low, median, high = map(_number, np.percentile(values, (0, 50, 100)))
    return f"{low} to {high}, median {median}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def size_dots(sizes: Counter[tuple[int, int, int]]) -> dict[str, Any]:
    """Image sizes as a scatter plot, in hundredths of the longest side."""
    flat: Counter[tuple[int, int]] = Counter()
    for (width, height, _), count in sizes.items():
        flat[width, height] += count
    longest = max((max(size) for size in flat), default=1)
    most = max(flat.values(), default=1)
    points = [
        {
            "x": 100 * w / longest,
            "y": 100 - 100 * h / longest,
            "radius": 1 + 2 * (n / most) ** 0.5,
            "title": f"{w}\u00d7{h}: {n:,}",
        }
        for (w, h), n in flat.most_common(_MOST_DOTS)
    ]
    return {"longest": longest, "points": points}
