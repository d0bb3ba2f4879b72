"""A clip: the frames of a video, or of a part of one, as a SequenceExample's feature list."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import ClassVar, NamedTuple

from xxhash import xxh3_64

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.sample import Array, Blob, Deferred, Label
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.image.first import completed_image, roles_of
from tfrec_cli.features.image.series import stored_frames
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded, FeatureKind
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.formats import StoredImage, check_pixel_count
from tfrec_cli.images.video import open_video
from tfrec_cli.images.videoframes import SampledFrames, Sampling

MICROSECONDS = 1_000_000
_TIMES = ("clip_start", "clip_end", "frame_rate")
_FILES_REMEMBERED, _READ_SIZE = 1 << 14, 1 << 20


class ClipFormat(NamedTuple):
    """What holds for the clips of one source."""

    are_videos: bool  # or else each frame is a file, and `fps` is the rate that they have
    fps: float | None
    frames: int | None
    most_bytes: int  # of a record

    @property
    def has_times(self) -> bool:
        return self.are_videos or bool(self.fps)


class Clip(NamedTuple):
    """A clip before it is decoded."""

    files: tuple[Blob, ...]  # a video, or the frames
    start: int  # in microseconds
    end: int | None
    content: int  # the hash of its files


def deferred_clip(files: Iterable[Blob], start: int = 0, end: int | None = None) -> Deferred:
    return Deferred(f"{__name__}:read_clip", tuple(files), (start, end))


def read_clip(files: tuple[Blob, ...], start: int, end: int | None) -> Clip:
    return Clip(files, start, end, hash_of_files(files))


def hash_of_files(files: Iterable[Blob]) -> int:
    return hash_of(b"".join(_digest(file, storage.absolute(file.path)) for file in files))


@lru_cache(_FILES_REMEMBERED)
def _digest(file: Blob, _place: str) -> bytes:
    """A long video has many clips, and a worker reads it once for all of them."""
    digest = xxh3_64()
    if file.size:  # a named pipe would never end
        with storage.open_blob(file) as stream:
            while data := stream.read(_READ_SIZE):
                digest.update(data)
    return digest.digest()


class ClipKind(FeatureKind):
    """A sample's value is a `deferred_clip`, and its source declares a ClipFormat."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        **dict.fromkeys(("image", "format", "media_id"), "bytes"),
        **dict.fromkeys(("height", "width", "channels", "clip_start", "clip_end"), "int64"),
        "frame_rate": "float",
    }

    def identity(self, value: Clip, name_of: Callable[[Label], str]) -> int:
        return hash_of(f"{value.content} {value.start} {value.end}".encode())

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = super().describe(settings, optional=False)
        have_times = [one.has_times for one in self.details_of.values()]
        for role in _TIMES:
            specs[role] = replace(specs[role], optional=not all(have_times))
            if not any(have_times):
                del specs[role]
        return specs | {"image": replace(specs["image"], in_sequence=True)}

    def encode(self, value: Clip, conversion: Conversion) -> Encoded:
        form: ClipFormat = self.details_of[conversion.sample.source]
        images, end, rate = (_of_video if form.are_videos else _of_files)(value, form, conversion)
        encoded = roles_of(images[0]) | {"image": [image.data for image in images]}
        # The same for a video whatever its path is, or how that is spelled.
        encoded["media_id"] = [b"%016x" % value.content]
        if form.has_times:
            encoded["clip_start"], encoded["clip_end"] = [value.start], [round(end * MICROSECONDS)]
            encoded["frame_rate"] = [float(rate)]
        return encoded

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        return completed_image(spec, report)

    def is_in(self, spec: RecordSpec) -> bool:
        return False  # `ImageKind` checks all images


_Frames = tuple[Sequence[StoredImage], Fraction, Fraction]  # with the end in seconds, and the rate


def _of_video(clip: Clip, form: ClipFormat, conversion: Conversion) -> _Frames:
    recipe = conversion.settings.recipe
    # A video's frames are no exact pixels, whose loss to JPEG would be counted.
    conversion.settings = conversion.settings._replace(recipe=recipe._replace(encoding="jpeg"))

    def checked(pixels: Array) -> Array:
        check_pixel_count(pixels.shape[1], pixels.shape[0], recipe.max_pixels)
        return pixels

    start, end = Fraction(clip.start, MICROSECONDS), clip.end and Fraction(clip.end, MICROSECONDS)
    fps = Fraction(str(form.fps)) if form.fps else None
    with open_video(clip.files[0]) as video:
        frames = SampledFrames(video, Sampling(start, end or None, fps, form.frames))
        images = stored_frames(map(checked, frames), conversion, most_bytes=form.most_bytes)
        conversion.omit("pixel aspect ratios", not video.has_square_pixels)
        for kind in video.other_tracks:
            conversion.omit(f"{'sound' if kind == 'audio' else kind} tracks")
    return images, frames.end, frames.rate


def _of_files(clip: Clip, form: ClipFormat, conversion: Conversion) -> _Frames:
    latest = clip.files[0]

    def contents() -> Iterator[bytes]:
        nonlocal latest
        read = storage.store_for(latest.stored_in).overlap(storage.read_blob, clip.files)
        for latest, data in zip(clip.files, read, strict=True):  # noqa: B007
            yield data

    try:
        images = stored_frames(contents(), conversion, most_bytes=form.most_bytes)
    except SampleError as error:
        raise SampleError(f"{error} (at {storage.name_of(latest.path)})", error.code) from error
    rate = Fraction(str(form.fps or 1))
    return images, len(images) / rate, rate
