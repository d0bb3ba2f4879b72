"""One record as LeRobot's features: columns of numbers and text, and videos."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import valid_text
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.steps import count_steps, streams_in
from tfrec_cli.images.videowriter import CODEC, QUALITY, encode_mp4
from tfrec_cli.ops.extract.episodes import streams
from tfrec_cli.ops.extract.episodes.archive import is_ragged
from tfrec_cli.ops.extract.episodes.cameras import cameras_in, own_rate, rate_key, rgb_frames
from tfrec_cli.ops.extract.episodes.lerobotstats import (
    Stats,
    camera_stats,
    sampled_pixels,
    stats_of,
)
from tfrec_cli.ops.extract.folder import Draft
from tfrec_cli.ops.extract.naming import free_name, safe_name
from tfrec_cli.records.example import Example

TASK = "task"
_INSTRUCTION = "language_instruction"
_RENAMED = {"reward": "next.reward", "is_terminal": "next.done"}
_RESERVED = (
    *("timestamp", "frame_index", "episode_index", "index", "task_index", TASK),
    *("language_persistent", "language_events"),
)
_MARKED_STEPS = {"is_first": 0, "is_last": -1}  # these follow from frame_index
_KEYFRAME_GAP = 2  # as in LeRobot's own videos, since training reads single frames
_MOST_AXES = 5


class LerobotStream(NamedTuple):
    """One feature of one episode."""

    source: str  # its name in the records
    description: dict[str, Any]  # as info.json has it
    content: Array | bytes | Draft  # a column or a video
    stats: Stats | None


class LerobotEpisode(NamedTuple):
    """An episode before it has its number."""

    length: int
    rate: Fraction
    streams: dict[str, LerobotStream]
    own_values: dict[str, Array]
    left_out: list[str]
    lost: list[str]  # of the frames


def lerobot_episode(example: Example, spec: RecordSpec, rate: Fraction | None) -> LerobotEpisode:
    if not (length := count_steps(example, streams_in(spec))):
        raise SampleError("it has no steps")
    written = [] if rate else [rate_key(spec)]
    if not (rate := rate or own_rate(example, spec)):
        raise SampleError("it states no rate; give --fps")
    cameras = [one.key for one in cameras_in(spec) if not _may_be_map(one)]
    found, own_values, lost = dict[str, LerobotStream](), dict[str, Array](), list[str]()
    taken = set(_RESERVED)
    for number, one in enumerate(sorted(streams.readable(example, spec), key=lambda f: f.key)):
        name = valid_text(streams.dotted_name(one))
        if one.key in cameras:
            name = name.removeprefix("observation.").removeprefix("images.")
            name = free_name(safe_name(f"observation.images.{name}"), number, taken)
            found[name] = _video(example, one, rate, lost)
        elif (values := _even_values(example, one)) is None:
            continue
        elif not one.per_step:
            own_values[valid_text(one.name)] = values
        elif name in _MARKED_STEPS:
            if not np.array_equal(
                values.ravel(), np.arange(length) == _MARKED_STEPS[name] % length
            ):
                continue  # as in an episode that was cut short
        elif name == _INSTRUCTION and values.dtype == object:
            found[TASK] = column(values, one.name)
        else:
            if (name := _RENAMED.get(name, name)).casefold() in taken:
                name = valid_text(one.name).replace("/", ".")
            found[free_name(name, number, taken)] = column(values, one.name)
        written.append(one.key)
    left_out = streams.left_out(example, spec, written)
    return LerobotEpisode(length, rate, found, own_values, left_out, lost)


def column(values: Array, source: str = "") -> LerobotStream:
    is_text = values.dtype == object
    dtype, shape = "string" if is_text else values.dtype.name, list(values.shape[1:] or [1])
    values = values.ravel() if shape == [1] else values
    description = {"dtype": dtype, "shape": shape, "names": None}
    return LerobotStream(source, description, values, None if is_text else stats_of(values))


def as_number(rate: Fraction) -> int | float:
    return int(rate) if rate.denominator == 1 else float(rate)


def _may_be_map(camera: FeatureSpec) -> bool:
    """The first picture is not judged, and in one channel it can be ids or a depth."""
    sides = camera.layout.shape if camera.layout else (None, None, None)
    return not camera.kind and (len(sides) < 3 or 1 in (sides[0], sides[-1]))


def _even_values(example: Example, one: FeatureSpec) -> Array | None:
    """None unless a column can hold this feature, and not only for this episode."""
    layout = streams.declared(one)
    if not one.per_step and not (layout and not (layout.levels or layout.optional or one.storage)):
        return None
    if layout and (layout.row_keys or (None in layout.shape and not one.storage)):
        return None
    values = streams.array_of(example, one)
    if is_ragged(values) or not values.size or values.ndim > _MOST_AXES + 1:
        return None
    if values.dtype != object:
        return values
    if values.size != (len(values) if one.per_step else 1):  # LeRobot loads no lists of text
        return None
    try:
        return np.array([text.decode() for text in values.flat], object).reshape(values.shape)
    except UnicodeDecodeError:
        return None


def _video(example: Example, one: FeatureSpec, rate: Fraction, lost: list[str]) -> LerobotStream:
    sampled: list[Array] = []

    def frames() -> Iterator[Array]:
        for frame in rgb_frames(example, one, lost):
            sampled.append(sampled_pixels(frame))
            yield frame

    with streams.naming(one):
        if not (one.storage and one.storage.items(example)):
            raise SampleError("it has no frames")
        video = encode_mp4(frames(), rate, pads=False, keyframe_gap=_KEYFRAME_GAP)
    facts = {
        "height": video.height,
        "width": video.width,
        "channels": 3,
        "fps": as_number(rate),
        "codec": CODEC,
        "pix_fmt": video.pixel_format,
        "g": _KEYFRAME_GAP,
        "crf": QUALITY,
    }
    description = {
        "dtype": "video",
        "shape": [video.height, video.width, 3],
        "names": ["height", "width", "channels"],
        "info": {f"video.{name}": fact for name, fact in facts.items()}
        | {"has_audio": False, "is_depth_map": False},
    }
    return LerobotStream(one.name, description, video.data, camera_stats(sampled))
