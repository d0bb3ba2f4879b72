"""Small videos whose frames show their own numbers."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from tfrec_cli.core.sample import Blob

BITS, WIDTH, HEIGHT = 8, 128, 64
QUICK = {"libx264": {"preset": "veryfast"}, "libx265": {"x265-params": "log-level=none"}}


def numbered(number):
    """A stripe for each bit, which no codec blurs away."""
    bits = (number >> np.arange(BITS) & 1).repeat(WIDTH // BITS)
    return np.tile((40 + 170 * bits).astype(np.uint8)[None, :, None], (HEIGHT, 1, 3))


def number_of(pixels):
    stripes = np.asarray(pixels).mean(axis=(0, 2)).reshape(BITS, -1).mean(axis=1)
    return int((stripes > 125) @ (1 << np.arange(BITS)))


def write_video(
    path,
    count=20,
    *,
    first=0,
    rate=10,
    milliseconds=None,
    frames=None,
    codec="libx264",
    sound=False,
    prepare=None,
    colours=None,
    options=None,
):
    """With `milliseconds`, each frame has its own time. `prepare` gets the track."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    count = len(milliseconds) if milliseconds else count
    frames = frames or [numbered(first + number) for number in range(count)]
    tick = Fraction(1, 1000) if milliseconds else 1 / Fraction(rate)
    with av.open(str(path), "w", options=options) as container:
        track = container.add_stream(codec, rate, options=QUICK.get(codec))
        encoder = track.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.time_base, encoder.gop_size, encoder.thread_count = tick, 8, 1
        if prepare:
            prepare(track)
        if sound:
            _add_silence(container, len(frames) / rate + 0.5)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = frame.reformat(format=encoder.pix_fmt, **(colours or {}))
            frame.pts, frame.time_base = milliseconds[number] if milliseconds else number, tick
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return str(path)


def _add_silence(container, seconds):
    track = container.add_stream("aac", 8000, layout="mono")
    silence = np.zeros((1, int(8000 * seconds)), np.float32)
    frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux([*track.encode(frame), *track.encode()])


def blob_of(path):
    return Blob(str(path), Path(path).stat().st_size, 0)
