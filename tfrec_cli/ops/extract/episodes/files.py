"""The exports in which each episode or clip has files of its own: images, npz and mp4."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.steps import count_steps, streams_in
from tfrec_cli.images.arrayfiles import npy_bytes
from tfrec_cli.images.pixels import as_array, encode
from tfrec_cli.images.videowriter import encode_mp4, video_library
from tfrec_cli.ops.extract.episodes import streams
from tfrec_cli.ops.extract.episodes.archive import npz_bytes
from tfrec_cli.ops.extract.episodes.cameras import cameras_in, own_rate, rate_key, rgb_frames
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.imagefiles import (
    FileName,
    ImageExporter,
    ImageFile,
    ImageFilesExport,
    drafted,
)
from tfrec_cli.ops.extract.naming import free_name, safe_name
from tfrec_cli.records.example import Example

_USUAL_RATE = 10


class _Files(NamedTuple):
    stem: str  # the path under DIR that the record asks for
    files: list[ImageFile]  # each name continues the stem
    left_out: list[str]
    notes: tuple[str, ...] = ()


class RecordFilesExport(ImageFilesExport[_Files]):
    """Gives each record a stem that no other has, so that their files never mix."""

    only_in_parent: ClassVar[tuple[str, ...]] = ("folder", "_stems")
    unit = "record"

    def __init__(self, folder: OutputFolder, spec: RecordSpec, template: str | None = None) -> None:
        super().__init__(folder, ImageExporter(spec, None, draws=False), template)
        self._stems: set[str] = set()
        self.has_episodes = streams.has_episodes(spec)

    def stem_for(self, record: ExportRecord) -> str:
        """Episodes go by their number, as many of them can name one source file."""
        name = None if self.has_episodes else self.spec.filename(record.example)
        stem = storage.stem_of((name or "").replace("\\", "/")) or f"{record.number:06d}"
        return f"{self.folder_for(record)}/{safe_name(stem)}"

    def prepare(self, record: ExportRecord) -> _Files:
        spec = self.spec.for_record(record.example)
        if self.has_episodes:
            count_steps(record.example, streams_in(spec))
        return self.files_of(record, spec)

    @abstractmethod
    def files_of(self, record: ExportRecord, spec: RecordSpec) -> _Files: ...

    def packed(
        self, record: ExportRecord, prepared: _Files, drafts: Drafts | None
    ) -> tuple[ExportRecord, _Files]:
        files = drafted(record, prepared.files, drafts)
        return record.without_content(), prepared._replace(files=files)

    def add(self, record: ExportRecord, prepared: _Files) -> None:
        stem = free_name(prepared.stem, record.number, self._stems)
        files = [file._replace(name=stem + file.name) for file in prepared.files]
        for file in files:
            self.folder.refuse_existing(file.name)
        self.write(record, files)
        self.left_out.update(prepared.left_out)
        self.notes += (note for note in prepared.notes if note not in self.notes)

    def close(self) -> None:
        pass


class EpisodeNpzExport(RecordFilesExport):
    """`--as npz`: an archive for each episode."""

    def files_of(self, record: ExportRecord, spec: RecordSpec) -> _Files:
        features = list(streams.readable(record.example, spec))
        file = ImageFile(".npz", _archive(record.example, features), None)
        left_out = streams.left_out(record.example, spec, [one.key for one in features])
        return _Files(self.stem_for(record), [file], left_out)


class EpisodeFolderExport(RecordFilesExport):
    """`--as images`: a folder for each episode, with its cameras' folders and streams.npz."""

    def files_of(self, record: ExportRecord, spec: RecordSpec) -> _Files:
        example, own = record.example, FileName(self.stem_for(record), "", picks_format=False)
        name = self.file_name(record) if self._template else own
        features, files, others = list(streams.readable(example, spec)), list[ImageFile](), []
        taken = {"streams.npz"}
        for number, one in enumerate(features):
            if not one.storage or streams.is_nested(one):
                others.append(one)
                continue
            stem = free_name(safe_name(streams.dotted_name(one)), number, taken)
            with streams.naming(one):
                files += self._pictures(example, one, one.storage, name._replace(stem=f"/{stem}"))
        files.append(ImageFile("/streams.npz", _archive(example, others), None))
        return _Files(name.stem, files, streams.left_out(example, spec, [f.key for f in features]))

    def _pictures(
        self, example: Example, one: FeatureSpec, stored: ImageStorage, name: FileName
    ) -> Iterator[ImageFile]:
        items = streams.picture_items(example, one, stored)
        for number, item in enumerate(items):
            is_numbered = stored.is_series or len(items) > 1
            own = name._replace(stem=f"{name.stem}/{number:06d}") if is_numbered else name
            if stored.form != "encoded" and not name.suffix:
                yield _exact_file(example, stored, item, own)
                continue
            file = self.exporter.file_or_fault(example, stored, item, own)
            if not file.data:
                raise SampleError(f"frame {number}: {file.fault}")
            yield file._replace(fault=file.fault and f'"{one.name}": frame {number}: {file.fault}')


class Mp4Export(RecordFilesExport):
    """`--as mp4`: a video for each clip, or for each camera in an episode's folder."""

    def __init__(self, folder: OutputFolder, spec: RecordSpec, rate: Fraction | None) -> None:
        super().__init__(folder, spec)
        video_library()
        self._rate = rate

    def files_of(self, record: ExportRecord, spec: RecordSpec) -> _Files:
        example, files, notes, taken = record.example, [], list[str](), set[str]()
        written = [spec.key("label"), spec.key("label_name")]
        written += [] if self.has_episodes else [spec.key("filename")]
        if not (rate := self._rate or own_rate(example, spec)):
            rate = Fraction(_USUAL_RATE)
            notes.append(f"videos without a stated rate play {rate} frames a second; see --fps")
        written += [] if self._rate else [rate_key(spec)]
        for number, one in enumerate(cameras := cameras_in(spec)):
            if not (one.storage and one.storage.items(example)):
                continue
            lost: list[str] = []
            with streams.naming(one):
                video = encode_mp4(rgb_frames(example, one, lost), rate, pads=True)
            if video.is_padded:
                notes.append(f'"{one.name}" has an odd side, so its last pixels are there twice')
            camera = free_name(safe_name(streams.dotted_name(one)), number, taken)
            name = f"/{camera}" if self.has_episodes else f"-{camera}" if cameras[1:] else ""
            files.append(ImageFile(f"{name}.mp4", video.data, None, not_stored=tuple(lost)))
            written.append(one.key)
        if not files:
            raise SampleError("it has no frames")
        left_out = streams.left_out(example, spec, written)
        return _Files(self.stem_for(record), files, left_out, tuple(notes))


def _archive(example: Example, features: Iterable[FeatureSpec]) -> bytes:
    return npz_bytes((one.name, streams.array_of(example, one)) for one in features)


def _exact_file(example: Example, stored: ImageStorage, item: Any, name: FileName) -> ImageFile:
    pixels = as_array(stored.pixels(example, item))
    if pixels.dtype.name in ("uint8", "uint16") and pixels.shape[2] <= 4:
        return ImageFile(name.for_format("png"), encode(pixels, "png")[0], None)
    return ImageFile(f"{name.stem}.npy", npy_bytes(pixels), None)
