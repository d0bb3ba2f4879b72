"""Decoding a video with PyAV, a frame at a time. Times are seconds from its first frame."""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import chain, dropwhile
from typing import Any, BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, describe_os_error
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.images.videolength import stated_length

# These hold their frames themselves. A playlist would make FFmpeg open other files, or hosts.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg",
    "protocol_whitelist": "none",
}
_LIMITED, _FULL = 1, 2  # FFmpeg's colour ranges


class Shown(NamedTuple):
    """A decoded frame, and the time in which it is on show."""

    start: Fraction
    end: Fraction
    frame: Any


def bad_video(cause: str) -> SampleError:
    return SampleError(cause, "bad-video")


class Video:
    """The main video track of a file. Only one of its iterators can be in use at a time."""

    def __init__(self, av: Any, stream: BinaryIO) -> None:
        self._av, self._stream = av, stream
        self._container: Any = None
        self._span: tuple[int, int] | None = None  # in ticks, of the packets that were read
        self._last_length = 0  # of the latest frame among them
        reformat = av.video.reformatter.VideoReformatter().reformat
        version = int(av.__version__.partition(".")[0])  # LeRobot needs 15
        threads = {"threads": 1} if version >= 17 else {}  # or it would use all cores
        lenient = {"metadata_errors": "replace"} if version < 19 else {}  # for tags not in UTF-8
        self._open = partial(av.open, stream, "r", container_options=_OPTIONS, **lenient)
        self._as_rgb = partial(reformat, format="rgb24", **threads)

    def open(self) -> None:
        self._rewind()
        self._unread: Iterator[tuple[int, Any]] | None = self._decoded()
        if (first := next(self._unread, None)) is None:
            raise bad_video("it has no frames")
        self._unread, self._origin = chain([first], self._unread), first[0]
        self._turn = _turn_of(first[1])

    def close(self) -> None:
        if self._container:
            self._container.close()

    def _rewind(self) -> None:
        """Seeking does not reach the first frame in every container."""
        self.close()
        self._stream.seek(0)
        self._container = self._open()
        self._track = self._container.streams.best("video")
        if (
            self._track is None
            or self._track.disposition & self._av.stream.Disposition.attached_pic
        ):
            raise bad_video("it has no video track")
        if self._track.codec_context is None:
            raise bad_video("FFmpeg has no decoder for its video track")
        self._track.codec_context.thread_count = 1  # each core has a worker
        self._tick = Fraction(self._track.time_base)
        self._is_avi = self._container.format.name == "avi"  # it has only times of decoding
        usual_length = max(1, round(1 / (self._track.guessed_rate or 1) / self._tick))
        self._last_length = self._last_length or usual_length

    @property
    def other_tracks(self) -> list[str]:
        """The type of each, such as "audio"."""
        return [one.type for one in self._container.streams if one.index != self._track.index]

    @property
    def has_square_pixels(self) -> bool:
        return (self._track.sample_aspect_ratio or 1) == 1

    def _packets(self) -> Iterator[Any]:
        for packet in self._container.demux(self._track):
            if packet.is_corrupt:
                raise bad_video("it is cut off or damaged: a frame's data is incomplete")
            if not packet.size:  # it would end the decoder
                continue
            time = packet.dts if self._is_avi else packet.pts
            if time is not None and not packet.is_discard:
                first, latest = self._span or (time, time)
                if time >= latest:
                    self._span = first, time
                    self._last_length = packet.duration or self._last_length
            yield packet

    def _refuse_early_end(self) -> None:
        """Matroska's reader passes over what it cannot parse, up to the end of the file."""
        if not (self._span and self._container.format.name.startswith("matroska")):
            return
        stated = (self._container.duration or 0) / self._av.time_base
        least = stated - max(1, 2 * self._last_length * self._tick)
        if self._span[1] * self._tick < least:  # another track may be the longest
            self._rewind()
            packets = (one for one in self._container.demux() if one.pts is not None)
            end = max((one.pts + (one.duration or 0)) * one.time_base for one in packets)
            if end < least:
                raise bad_video(f"it is damaged: it ends at {float(end):g} of {stated:g} s")

    def _decoded(self, *, from_keyframe: bool = False) -> Iterator[tuple[int, Any]]:
        """Each frame after its time in ticks."""
        packets = self._packets()
        if from_keyframe:
            packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
        previous = None
        for packet in chain(packets, [None]):
            for frame in self._track.codec_context.decode(packet):
                time = frame.dts if self._is_avi else frame.pts
                if time is None and previous is None and from_keyframe:
                    return
                if time is None:
                    time = 0 if previous is None else previous + self._last_length
                if frame.is_corrupt:
                    raise bad_video(f"the frame at {float(time * self._tick):g} s is damaged")
                if previous is not None and time < previous:
                    raise bad_video(f"its times run backwards at {float(time * self._tick):g} s")
                previous = time
                yield time, frame
        self._refuse_early_end()

    def _decoded_from(self, seconds: Fraction) -> Iterator[tuple[int, Any]]:
        """A seek may land too late, as an index has the times of decoding, or there is none."""
        unread, self._unread = self._unread, None
        if unread and not seconds:
            return unread
        wanted, margin = self._origin + seconds / self._tick, 0
        while margin <= seconds and self._container.format.name != "mpeg":  # its times would be off
            with contextlib.suppress(self._av.FFmpegError, SampleError):  # a true fault recurs
                self._container.seek(int(wanted - margin / self._tick), stream=self._track)
                frames = self._decoded(from_keyframe=True)
                if (first := next(frames, None)) and first[0] <= wanted:
                    return chain([first], frames)
            margin = 2 * margin or 1
        self._rewind()
        return self._decoded()

    def frames(self, seconds: Fraction) -> Iterator[Shown]:
        """All frames from one that starts no later than `seconds`."""
        start, shown = Fraction(0), None
        for ticks, frame in self._decoded_from(seconds):
            end = (ticks - self._origin) * self._tick
            if shown:
                yield Shown(start, end, shown)
            start, shown = end, frame
        yield Shown(start, start + self._last_length * self._tick, shown)

    def duration(self) -> Fraction:
        """By its packets, as a header may have none, or that of the sound. Nothing is decoded."""
        self._unread = None
        for _ in self._packets():
            pass
        if not self._span:
            raise bad_video("its frames have no times")
        first = self._span[0] if self._is_avi else self._origin
        return (self._span[1] + self._last_length - first) * self._tick

    def pixels(self, frame: Any) -> Array:
        """RGB by the frame's own matrix and range, and turned as a player shows it."""
        # Before version 17, PyAV heeds neither unless the ranges differ. RGB is always full.
        own, other = frame.color_range, _LIMITED if frame.color_range == _FULL else _FULL
        rgb: Array = self._as_rgb(frame, src_color_range=own, dst_color_range=other).to_ndarray()
        is_transposed, down, across = self._turn
        rgb = (rgb.swapaxes(0, 1) if is_transposed else rgb)[::down, ::across]
        return rgb if rgb.flags.c_contiguous else rgb.copy()


def _turn_of(frame: Any) -> tuple[bool, int, int]:
    """Whether rows become columns, and then the direction of each."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 1, 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if (a or d) and (b or c):
        raise bad_video(f"it is to be shown turned by {frame.rotation} degrees, not a right angle")
    return bool(b), -1 if b + d < 0 else 1, -1 if a + c < 0 else 1


@contextlib.contextmanager
def open_video(file: Blob) -> Iterator[Video]:
    """Whatever is wrong with the file, now or in the block, is raised as a SampleError."""
    av = require("av", "video", "reading videos")
    if not file.size:
        raise bad_video("the file is empty")
    try:
        with storage.open_blob(file, scattered=True) as stream:
            if (length := stated_length(stream)) > file.size:
                raise bad_video(f"it is cut off: it has {file.size:,} of {length:,} bytes")
            with contextlib.closing(Video(av, stream)) as video:
                video.open()
                yield video
    except av.FFmpegError as error:
        raise bad_video(f"FFmpeg cannot decode it as a video: {error.strerror}") from error
    except OSError as error:
        raise SampleError(describe_os_error(error), "unreadable") from error


def frames_at(file: Blob, seconds: Sequence[float], tolerance: float) -> Iterator[Array]:
    """For each of the ascending times, the frame whose timestamp is nearest."""
    if not len(seconds):
        return
    with open_video(file) as video:
        frames = video.frames(Fraction(float(seconds[0])))
        nearest, following = next(frames), next(frames, None)
        for time in map(float, seconds):
            while following and following.start - time < time - nearest.start:
                nearest, following = following, next(frames, None)
            if abs(nearest.start - time) > tolerance:
                found = f"the nearest is at {float(nearest.start):g} s"
                raise bad_video(f"it has no frame at {time:g} s; {found}")
            yield video.pixels(nearest.frame)
