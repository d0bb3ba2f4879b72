"""Finding the clips of a source: its videos, its folders of frames, or the rows of its tables."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import CLIP, Deferred, Sample
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.features.clip import deferred_clip
from tfrec_cli.sources.check.folders import refuse_unlikely_folders
from tfrec_cli.sources.files.survey import is_video_name
from tfrec_cli.sources.formats.clips.frames import clip_of_frames, declared_clips
from tfrec_cli.sources.formats.clips.segments import ClipTables
from tfrec_cli.sources.formats.folders import ClassFolders, class_names, refuse_options
from tfrec_cli.sources.formats.match import MatchSource, split_of_match
from tfrec_cli.sources.formats.table.finding import TABLE_SUFFIXES, tables_anywhere
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind
from tfrec_cli.sources.layouts.companions import unmatched
from tfrec_cli.sources.layouts.splitlists import lists_of_splits

_FOR_TABLES = ("columns", "file_column", "label_column", "split_column", "multi_label", "images")
_FOR_FOLDERS = ("files", "match")
_ClipAt = Callable[[str], Deferred | Problem]  # by its path from the source


class ClipsSource(SourceKind):
    """Videos and folders of frames, laid out as images are, or tables of videos' parts."""

    options: ClassVar[tuple[str, ...]] = ("fps", "frames")
    borrows = (*_FOR_TABLES, *_FOR_FOLDERS)
    schema = "video"

    def __init__(self) -> None:
        self._tables, self._matcher = ClipTables(), MatchSource()

    def recognise(self, source: Source) -> Match | None:
        options = source.options
        if options.schema == self.schema or options.fps or options.frames:
            return Match(source.path)
        if options.files:
            return None
        if not source.is_dir:
            return Match(source.path, Certainty.HINT) if is_video_name(source.path) else None
        videos = [] if source.survey.images else list(filter(is_video_name, source.survey.others))
        return Match.by_first(videos, Certainty.HINT)

    def read(self, source: Source) -> Iterator[Found]:
        options = source.options
        if options.split_list or options.companions:
            flag = "--split-list" if options.split_list else "a --match with a name"
            raise UsageError(f"{flag} does not apply to clips; a table can give splits and columns")
        is_table = source.path == STDIN or storage.suffix_of(source.path) in TABLE_SUFFIXES
        if source.is_dir:
            yield from self._of_folder(source, _videos_in(source))
        elif is_table:
            yield from self._of_tables(source, [source.path])
        else:
            refuse_options(source, (*_FOR_TABLES, *_FOR_FOLDERS), "one video")
            yield declared_clips(source, are_videos=True)
            named = [(storage.name_of(source.path), _video(source, source.path))]
            yield from ClassFolders(source).samples_in("", CLIP, named)

    def finish(self) -> Iterator[Found]:
        yield from self._tables.finish()
        yield from self._matcher.finish()

    def _of_tables(self, source: Source, paths: list[str]) -> Iterator[Found]:
        refuse_options(source, _FOR_FOLDERS, "a table of clips")
        for path in paths:
            yield from self._tables.read(source, path)

    def _of_folder(self, source: Source, videos: list[str]) -> Iterator[Found]:
        def clip_at(path: str) -> Deferred | Problem:
            if videos:
                return _video(source, storage.join(source.path, path))
            return clip_of_frames(
                source, storage.join(source.path, path), source.survey.names_in(path)
            )

        clips = _with_samples(source, videos or _folders_of_frames(source))
        if tables := _tables_to_read(clips):
            yield from self._of_tables(source, tables)
            return
        refuse_options(source, _FOR_TABLES, "a folder of clips")
        yield declared_clips(source, are_videos=bool(videos))
        if source.options.match:
            yield from self._matched(clips, clip_at)
            return
        if not source.options.from_:
            _refuse_unlikely_classes(clips)
        folders = ClassFolders(clips)
        for folder in clips.survey.images:
            paths = (posixpath.join(folder, one) for one in clips.survey.names_in(folder))
            named = ((_name(source, path), clip_at(path)) for path in paths)
            yield from folders.samples_in(folder, CLIP, named)

    def _matched(self, clips: Source, clip_at: _ClipAt) -> Iterator[Found]:
        patterns, is_found = [one for own in clips.options.match.values() for one in own], False
        for path in clips.survey.image_paths():
            all_fields = (pattern.fields_of(_name(clips, path)) for pattern in patterns)
            if (fields := next((one for one in all_fields if one is not None), None)) is None:
                continue
            is_found = True
            if isinstance(clip := clip_at(path), Problem):
                yield clip
                continue
            own = {CLIP: clip, **self._matcher.features(fields, storage.join(clips.path, path))}
            split = split_of_match(posixpath.dirname(path), fields, clips)
            yield Sample(_name(clips, path), own, split=split)
        if not is_found:
            raise unmatched(clips, patterns)


def _name(source: Source, path: str) -> str:
    return source.files.readable(path or storage.name_of(storage.absolute(source.path)))


def _video(source: Source, path: str) -> Deferred | Problem:
    return file if isinstance(file := source.files.listed(path), Problem) else deferred_clip([file])


def _with_samples(source: Source, paths: list[str]) -> Source:
    """The source with its clips where its images were, so that all rules for folders apply."""
    clips = replace(source, is_sample=is_video_name)
    vars(clips)["survey"] = source.survey.with_samples(paths)
    return clips


def _videos_in(source: Source) -> list[str]:
    """Images beside videos are their covers. Folders of images may be clips of their own."""
    survey = source.survey
    if source.options.files:
        if not survey.images:
            globs = some_of(one.text for one in source.options.files)
            raise TfrecError(f"{source.path}: no file matches --files {globs}")
        return list(survey.image_paths())
    videos = list(filter(is_video_name, survey.others))
    with_videos = {"", *map(posixpath.dirname, videos)}
    series = [f for f, found in survey.images.items() if found.total > 1 and f not in with_videos]
    if videos and series:
        kinds = sorted({f"*{posixpath.splitext(one)[1]}" for one in videos})
        without = source.options.excluding(f"**/{one}" for one in kinds)
        raise TfrecError(
            f"{source.path} holds videos ({videos[0]}) and folders of images ({series[0]})",
            ways=[
                Way("to read the videos", {"files": kinds, "schema": "video"}),
                Way("to read the frames", without),
            ],
        )
    return videos


def _folders_of_frames(source: Source) -> list[str]:
    survey, options = source.survey, source.options
    if not survey.images:
        seen = f" (it holds {some_of(survey.others, 3)})" if survey.others else ""
        raise TfrecError(f"{source.path}: no videos or frames found{seen}")
    if not (options.schema or options.from_):
        raise UsageError(
            f"{options.flag('fps' if options.fps else 'frames')} is for clips, and {source.path} "
            "holds no videos",
            ways=[Way("to read each folder of images as a clip", {"schema": "video"})],
        )
    return list(filter(None, survey.images)) or [""]


def _tables_to_read(clips: Source) -> list[str]:
    """Those that name the clips, if no folders give classes and each has a split of its own."""
    options = clips.options
    if options.from_ or options.match:
        return []
    if not (tables := tables_anywhere(clips) or lists_of_splits(clips)):
        return []
    splits = list(map(clips.split_for, tables))
    are_apart = len(set(splits)) == len(splits)
    if are_apart and len(class_names(clips)) < 2 and not options.files:
        return tables
    names = list(map(clips.survey.relative, tables))
    ways = [Way("to go by the folders alone", {"from_": "clips"})]
    for own in [tables] if are_apart else [[one] for one in tables[:3]]:
        given = {"source": own, "images": [clips.path], "schema": "video"}
        ways.append(Way(f"to read {some_of(map(clips.survey.relative, own), 3)}", given))
    raise TfrecError(
        f"{clips.path} holds tables that name its clips ({some_of(names, 3)})", ways=ways
    )


def _refuse_unlikely_classes(clips: Source) -> None:
    try:
        refuse_unlikely_folders(clips, "clips")
    except TfrecError as error:  # without the schema, --match would look for images
        error.ways = [Way(purpose, {**own, "schema": "video"}) for purpose, own in error.ways]
        raise
