"""The episodes and clips that the page shows: strips of frames, and actions as curves."""

from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.inspect.episodes import Episode
from tfrec_cli.ops.inspect.tally import Exhibit

_FRAMES, _MOST_CAMERAS, _MOST_TEXTS = 8, 6, 6
_MOST_CURVES, _MOST_SPANS = 32, 100


class Curve(NamedTuple):
    """One dimension over an episode's steps."""

    name: str
    path: str  # SVG's, in a square of 100
    ends: tuple[float, float] | None  # at the bottom and the top
    not_finite: int


class EpisodeCard(NamedTuple):
    """An episode or a clip as the page shows it."""

    place: str
    steps: int
    texts: list[tuple[str, str]]  # each with its stream
    strips: dict[str, list[Exhibit]]  # by camera
    curves: list[Curve]
    omitted: dict[str, int]  # what there was no room for


def episode_card(episode: Episode, spec: RecordSpec, text_streams: Container[str]) -> EpisodeCard:
    exhibit = episode.exhibit
    steps = np.linspace(0, episode.steps - 1, min(episode.steps, _FRAMES)).round().astype(int)
    cameras = [(n, spec[one.key]) for n, one in enumerate(spec.images) if spec[one.key].per_step]
    strips = {
        camera.name: [exhibit._replace(image=number, step=step) for step in steps.tolist()]
        for number, camera in cameras[:_MOST_CAMERAS]
    }
    texts = [
        (name, as_text(value))
        for name, values in episode.texts.items()
        for value in values
        if value and name in text_streams
    ]
    curves = list(islice(_curves(episode), _MOST_CURVES))
    omitted = {
        "text": len(texts[_MOST_TEXTS:]),
        "camera": len(cameras) - len(strips),
        "dimension": sum(one[0].size for one in episode.actions.values()) - len(curves),
    }
    place = f"{storage.name_of(exhibit.path)}, record {exhibit.record}"
    return EpisodeCard(place, episode.steps, texts[:_MOST_TEXTS], strips, curves, omitted)


def _curves(episode: Episode) -> Iterator[Curve]:
    for name, steps in episode.actions.items():
        for number, column in enumerate(steps.reshape(len(steps), -1).T):
            title = name.partition("/")[2] + f" {number}" * (steps.ndim > 1)
            yield _curve(title, column.astype(float))


def _curve(name: str, values: Array) -> Curve:
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return Curve(name, "", None, len(values))
    low, high = values[is_finite].min(), values[is_finite].max()
    span = high / 2 - low / 2  # halves cannot overflow
    heights = (values / 2 - low / 2) / span if span else np.full(len(values), 0.5)
    path, is_joined = "", False
    for step in _telling_steps(values):
        if is_finite[step]:
            point = f"{100 * step / max(len(values) - 1, 1):.1f} {100 - 100 * heights[step]:.0f}"
            path += f"L{point}" if is_joined else f"M{point}h0"  # a lone step is a dot
        is_joined = is_finite[step]
    return Curve(name, path, (low, high), int((~is_finite).sum()))


def _telling_steps(values: Array) -> Iterator[int]:
    """The lowest and the highest of each span and its first gap, so that no spike is lost."""
    for span in np.array_split(np.arange(len(values)), min(len(values), _MOST_SPANS)):
        is_finite = np.isfinite(values[span])
        finite = span[is_finite][values[span[is_finite]].argsort()]
        yield from sorted({*finite[:1], *finite[-1:], *span[~is_finite][:1]})
