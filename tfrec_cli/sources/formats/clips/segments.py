"""A table with a row for each clip: its video, and perhaps its start and its end."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import CLIP, LABEL, Blob, Deferred, Field, Label, Sample
from tfrec_cli.core.text import some_of
from tfrec_cli.features.clip import MICROSECONDS, deferred_clip
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.locate import PATHS_TRIED, Locator, MissingFile
from tfrec_cli.sources.files.survey import is_junk, is_video_name
from tfrec_cli.sources.formats.clips.frames import clip_of_frames, declared_clips
from tfrec_cli.sources.formats.table.cells import ColumnType, EmbeddedFile
from tfrec_cli.sources.formats.table.columnroles import KNOWN_NAMES, named_column, pick
from tfrec_cli.sources.formats.table.parsing import Cells, Table, TextTable, folded, open_table
from tfrec_cli.sources.formats.table.rows import rows_of, table_of_rows
from tfrec_cli.sources.formats.table.tosamples import Mentions, TableReader
from tfrec_cli.sources.kind import ClassName, Found, Source

# Folded names, the likeliest first.
_VIDEO = ("videopath", "video", "videofile", "videoid", "filename", "filepath", "path", "file")
_FORMS = ("{}", "{}time", "time{}", "{}timestamp", "{}seconds", "{}sec")
_START = tuple(form.format("start") for form in _FORMS)
_END = tuple(form.format(word) for word in ("end", "stop") for form in _FORMS)
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)", re.ASCII)
_MOST_WAYS, _LATEST = 4, 1 << 62


def microseconds(cell: Any) -> int | None:
    """Of seconds, m:ss or h:mm:ss. None for anything else."""
    if not (match := _TIME.fullmatch(str(cell).strip()[:100])):
        return None
    hours, minutes, seconds = (Fraction(part or 0) for part in match.groups())
    time = round(((hours * 60 + minutes) * 60 + seconds) * MICROSECONDS)
    return time if time < _LATEST else None


class ClipTables:
    """Reads the tables of a run, which share their columns' types."""

    def __init__(self) -> None:
        self._types: dict[Field, ColumnType] = defaultdict(ColumnType)

    def read(self, source: Source, path: str) -> Iterator[Found]:
        options = source.options
        named = map(folded, (*options.file_column, options.label_column or "label"))
        known = {*KNOWN_NAMES, *_VIDEO, *_START, *_END, *named}
        rows = rows_of(source)
        table = table_of_rows(rows, source) if rows else open_table(path, source, known)
        unknown = (name for name in table.columns if folded(name) not in known)
        if isinstance(table, TextTable) and any(_are_videos([n], table, source) for n in unknown):
            table.drop_header()
        video, times = _video_column(table, source), _time_columns(table, source)
        options = options._replace(schema="video", file_column=[video, *options.file_column[1:]])
        split = source.split_for(table.path)
        own = source.with_options(options), _Without(table, times), split
        folder = _folder_of_frames(list(map(str, table.first_cells(video))), table, source)
        if folder is not None and times:
            raise TfrecError(
                f"{table.path} names folders of frames, which have no times for {some_of(times)}"
            )
        yield declared_clips(source, are_videos=folder is None)
        for found in _ClipReader(*own, self._types, video, times, folder).read():
            if isinstance(found, Sample) and (label := found.fields.get(LABEL)) is not None:
                is_list = isinstance(label, tuple)
                found.fields[LABEL] = tuple(map(_as_id, label)) if is_list else _as_id(label)
            yield found
        for field, column in self._types.items():
            if surprise := column.surprise(field.name):
                source.note_once(surprise)

    def finish(self) -> Iterator[Found]:
        return (column.declaration(field) for field, column in self._types.items())


class _Without(Table):
    """Another table, of which some columns are to get no role. Its rows still have their cells."""

    def __init__(self, table: Table, hidden: tuple[str, ...]) -> None:
        self._table, self.path = table, table.path
        self.columns = [name for name in table.columns if name not in hidden]
        self.has_header, self.is_typed = table.has_header, table.is_typed
        self.embedded = table.embedded

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        return self._table.rows_or_errors()

    def place(self, line: int) -> str:
        return self._table.place(line)


class _ClipReader(TableReader):
    """It reads the videos as a column of files, and makes a clip of each."""

    def __init__(
        self,
        source: Source,
        table: Table,
        split: str,
        types: dict[Field, ColumnType],
        video: str,
        times: tuple[str, ...],
        folder: str | None,
    ) -> None:
        """With `folder`, the cells name folders of frames in it."""
        super().__init__(source, table, split, types, Mentions(), {})
        self._video, self._times, self._folder = video, times, folder

    def _file(self, row: Cells, column: str, split: str) -> Blob:
        if column != self._video:
            return super()._file(row, column, split)
        if self._folder is not None:
            return Blob(_joined(self._folder, row[column]), 0, "")
        file = super()._file(row, column, split)
        if not (
            is_video_name(file.path)
            or isinstance(row[column], EmbeddedFile)
            or _name_in(row[column]) == storage.name_of(file.path)
        ):
            raise MissingFile(storage.join(storage.parent(file.path), _name_in(row[column])))
        return file

    def _frames_in(self, folder: str) -> Deferred:
        names = storage.reader_for(folder).entries(folder)[1] if storage.is_dir(folder) else []
        if not (names := [one for one in names if is_image_name(one) and not is_junk(one)]):
            raise SampleError(f"{folder} is no folder of images", "missing-file")
        if isinstance(clip := clip_of_frames(self._source, folder, names), Problem):
            raise SampleError(f"{clip.path}: {clip.message}", clip.code)
        return clip

    def _sample(self, row: Cells, origin: str, names: list[ClassName]) -> Sample:
        sample = super()._sample(row, origin, names)
        if not (file := sample.fields.pop(Field("file", self._video), None)):
            raise SampleError(f'its "{self._video}" is empty', "bad-row")
        start, end = [_time_in(row, column) for column in self._times] or (None, None)
        if end is not None and end <= (start or 0):
            raise SampleError(f'its "{self._times[1]}" is not after its start', "bad-segment")
        name = sample.name and storage.normal(sample.name.replace("\\", "/"))
        is_video = self._folder is None
        clip = deferred_clip([file], start or 0, end) if is_video else self._frames_in(file.path)
        return sample._replace(name=name, fields={CLIP: clip, **sample.fields})


def _as_id(label: Label) -> Label:
    """A table's "3" is an id, unlike the name of a class folder."""
    return label if (number := whole_number(label)) is None else number


def _time_in(row: Cells, column: str) -> int | None:
    if (cell := row.get(column)) is None or not str(cell).strip():
        return None
    if (time := microseconds(cell)) is None:
        message = f'its "{column}" is "{cell!s:.40}", and not seconds or h:mm:ss'
        raise SampleError(message, "bad-segment")
    return time


def _are_videos(cells: list[str], table: Table, source: Source) -> bool:
    """Without extensions, only the files can tell."""
    split, cells = source.split_for(table.path), cells[:PATHS_TRIED]
    folder = source.options.images.for_split(split)
    found = sum(map(is_video_name, cells))
    found = found or Locator(source.files, table.path, split, folder, cells, is_video_name).hits
    return found > len(cells) / 2 or _folder_of_frames(cells, table, source) is not None


def _folder_of_frames(cells: list[str], table: Table, source: Source) -> str | None:
    """The folder in which most of some cells name folders, if there is one."""
    split, cells = source.split_for(table.path), cells[:PATHS_TRIED]
    given, own = source.options.images.for_split(split), storage.parent(table.path)
    found = (
        source.is_dir and source.survey.images and storage.parent(next(iter(source.survey.images)))
    )
    bases = [given] if given else [own, *([storage.join(source.path, found)] if found else [])]
    if any(map(is_video_name, cells)):
        return None
    return next(
        (
            base
            for base in bases
            if sum(_has_images(_joined(base, one)) for one in cells) > len(cells) / 2
        ),
        None,
    )


def _has_images(folder: str) -> bool:
    return storage.is_dir(folder) and any(
        map(is_image_name, storage.reader_for(folder).entries(folder)[1])
    )


def _joined(folder: str, cell: object) -> str:
    return storage.normal(storage.join(folder, str(cell).strip().replace("\\", "/")))


def _name_in(cell: object) -> str:
    return storage.name_of(_joined("", cell))


def _video_column(table: Table, source: Source) -> str:
    for given in source.options.file_column[:1]:
        if column := named_column(table, given, "--file-column"):
            return column
    cells = {name: list(map(str, table.first_cells(name))) for name in table.columns}
    found = [name for name, own in cells.items() if sum(map(is_video_name, own)) > len(own) / 2]
    found = found or list(filter(None, [pick(table.columns, _VIDEO)]))
    found = found or [name for name, own in cells.items() if _are_videos(own, table, source)]
    if len(found) == 1:
        return found[0]
    raise TfrecError(
        f"{table.path}: which column names the videos ({some_of(found or table.columns, 20)})?",
        ways=[
            Way(f'to take "{name}"', {"file_column": [name], "schema": "video"})
            for name in (found or table.columns)[:_MOST_WAYS]
        ],
    )


def _time_columns(table: Table, source: Source) -> tuple[str, ...]:
    """The start and the end, or none. Whole videos in place of their parts would go unnoticed."""
    found = tuple(filter(None, (pick(table.columns, _START), pick(table.columns, _END))))
    if len(found) == 2:
        return found
    if source.options.from_:
        return ()
    pairs = [pair for pair in pairwise(table.columns) if _could_be_times(table, *pair)]
    if not (found or pairs):
        return ()
    ways = [] if table.is_typed or found else [_way_to_name(table, pair) for pair in pairs]
    raise TfrecError(
        f"{table.path}: {some_of(found or pairs[0])} may say which part of a video is meant, "
        'and that takes columns called "start" and "end", in seconds or h:mm:ss',
        ways=[*ways[:_MOST_WAYS], Way("to store whole videos", {"from_": "clips"})],
    )


def _could_be_times(table: Table, first: str, second: str) -> bool:
    rows = (row for row in table.first_rows if row.get(second) not in (None, ""))
    times = [(microseconds(row.get(first)), microseconds(row.get(second))) for row in rows]
    rising = sum(start is not None and end is not None and start < end for start, end in times)
    return rising > 0.9 * len(times)  # a few rows may be wrong


def _way_to_name(table: Table, pair: tuple[str, str]) -> Way:
    new = dict(zip(pair, ("start", "end"), strict=True))
    names = ",".join(new.get(name, name) for name in table.columns)
    return Way(f'if "{pair[0]}" and "{pair[1]}" are those, in seconds', {"columns": names})
