"""Encoding frames as an H.264 video in an MP4 file, with PyAV."""

import os
import tempfile
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import size_text

CODEC, QUALITY = "h264", 18
_OPTIONS = {
    "crf": str(QUALITY),
    "preset": "veryfast",
    "mbtree": "0",  # with it, x264 gives other bytes from run to run
    # FFmpeg converts by BT.601. A player that is not told so takes BT.709 for large frames.
    "colorspace": "smpte170m",
    "color_range": "tv",
    "color_primaries": "bt709",
    "color_trc": "bt709",
}
_NTSC = 1001  # as in 30000/1001


class Mp4(NamedTuple):
    """A file, and the size of the frames that it was given."""

    data: bytes
    height: int
    width: int
    pixel_format: str
    is_padded: bool


def video_library() -> Any:
    return require("av", "video", "writing videos")


def exact_rate(fps: float) -> Fraction:
    """The rate that a float, even of 32 bits, stands for."""
    return max(Fraction(fps).limit_denominator(_NTSC), Fraction(1, _NTSC))


def encode_mp4(
    frames: Iterable[Array], rate: Fraction, *, pads: bool, keyframe_gap: int | None = None
) -> Mp4:
    """Of one or more RGB frames, which are read one at a time.

    Browsers play only yuv420p, whose sides are even. With `pads` an odd side gets its last pixels
    twice, and without it the video is yuv444p.
    """
    av, rest = video_library(), iter(frames)
    height, width, _ = (first := next(rest)).shape
    is_odd = bool(height % 2 or width % 2)
    below, beside = (height % 2, width % 2) if pads else (0, 0)
    pixel_format = "yuv444p" if is_odd and not pads else "yuv420p"
    options = _OPTIONS | ({"g": str(keyframe_gap), "bf": "0"} if keyframe_gap else {})
    # Moving the index to the start, for streaming, takes a file with a name.
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "video.mp4")
        try:
            with av.open(path, "w", container_options={"movflags": "faststart"}) as container:
                track = container.add_stream("libx264", rate, options)
                encoder = track.codec_context
                encoder.height, encoder.width = height + below, width + beside
                encoder.pix_fmt = pixel_format
                encoder.thread_count = 1  # or the bytes would depend on the cores
                for number, pixels in enumerate(chain([first], rest)):
                    if pixels.shape != first.shape:
                        own, usual = size_text(pixels.shape[1::-1]), size_text((width, height))
                        raise SampleError(f"frame {number} is {own}, and the first is {usual}")
                    padded = np.pad(pixels, ((0, below), (0, beside), (0, 0)), "edge")
                    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(padded), "rgb24")
                    frame.pts, frame.time_base = number, 1 / rate
                    container.mux(track.encode(frame))
                container.mux(track.encode(None))
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # such as a full disk, which is no fault of the frames
                raise
            raise SampleError(f"FFmpeg cannot encode it as H.264: {error.strerror}") from error
        with open(path, "rb") as file:
            return Mp4(file.read(), height, width, pixel_format, is_odd and pads)
