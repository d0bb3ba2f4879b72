"""Choosing the frames of a part of a video by their times, whatever its frame rate."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import count, takewhile
from typing import NamedTuple

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.images.video import Shown, Video

_ROUNDING = Fraction(1, 2000)  # Matroska has a frame's time only to the millisecond
_WORTH_A_SEEK = 10  # seconds, and about the longest that encoders go without a keyframe


class Sampling(NamedTuple):
    """Which frames are taken. Without `fps` and `frames`, all from `start` to `end`."""

    start: Fraction = Fraction(0)
    end: Fraction | None = None  # that of the video
    fps: Fraction | None = None
    frames: int | None = None


class SampledFrames:
    """The pixels of the chosen frames. `end` and `rate` are known once all have been taken."""

    def __init__(self, video: Video, sampling: Sampling) -> None:
        self._video, self._sampling = video, sampling
        self._shown: Shown | None = None
        self._following: Iterator[Shown] = iter(())
        self.end = self.rate = Fraction(0)

    def __iter__(self) -> Iterator[Array]:
        start, end, fps, frames = self._sampling
        if frames and not fps:
            end = self._video.duration() if end is None else end
        if (first := self._at(start)).end <= start + _ROUNDING:
            raise _outside(f"it starts at {float(start):g} s", first)
        if fps:
            chosen = self._at_rate(fps, frames)
        elif frames and end:
            self.rate = frames / (end - start)
            chosen = (self._at(start + (n + Fraction(1, 2)) / self.rate) for n in range(frames))
        else:
            chosen = self._all(first)
        for shown in chosen:
            yield self._video.pixels(shown.frame)
        # An annotation's rounded end may lie a little past the last frame.
        if end and 2 * (last := self._at(end - 2 * _ROUNDING)).end - last.start + _ROUNDING < end:
            raise _outside(f"it ends at {float(end):g} s", last)
        assert self._shown
        self.end = end or self._shown.end
        if fps and frames:
            self.end = min(start + frames / fps, end or start + frames / fps)

    def _at(self, time: Fraction) -> Shown:
        """The frame on show, or the last one. Times must not fall."""
        if not self._shown or time - self._shown.end > _WORTH_A_SEEK:
            self._following = self._video.frames(time)
            self._shown = next(self._following)
        time += _ROUNDING
        while self._shown.end <= time and (following := next(self._following, None)):
            self._shown = following
        return self._shown

    def _is_before_end(self, time: Fraction) -> bool:
        return self._sampling.end is None or time + _ROUNDING < self._sampling.end

    def _all(self, first: Shown) -> Iterator[Shown]:
        shown, taken = first, 1
        yield first
        while self._is_before_end(shown.end) and (following := next(self._following, None)):
            self._shown = shown = following
            taken += 1
            yield shown
        self.rate = taken / (shown.end - first.start)

    def _at_rate(self, fps: Fraction, frames: int | None) -> Iterator[Shown]:
        self.rate, start, taken = fps, self._sampling.start, 0
        times = (start + number / fps for number in (range(frames) if frames else count()))
        for time in takewhile(lambda time: time == start or self._is_before_end(time), times):
            if (shown := self._at(time)).end <= time + _ROUNDING:
                break
            taken += 1
            yield shown
        if frames and taken < frames:
            message = f"it has only {taken:,} of {frames:,} frames at {float(fps):g} a second"
            raise SampleError(message, "short-clip")


def _outside(cause: str, last: Shown) -> SampleError:
    return SampleError(f"{cause}, and its video ends at {float(last.end):g} s", "bad-segment")
