"""LeRobot's format, versions 2 and 3: Parquet rows for the steps, and videos for the cameras."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, errors_about
from tfrec_cli.core.sample import Array, Blob, Deferred
from tfrec_cli.core.text import plural
from tfrec_cli.features.stream import FILES, VIDEO, StreamFormat
from tfrec_cli.schemas.keys import INSTRUCTION
from tfrec_cli.sources.files.locate import rejection
from tfrec_cli.sources.formats.episodes.listing import ListedEpisode, Spool, Stream, constant
from tfrec_cli.sources.formats.parquet.rowgroups import open_parquet
from tfrec_cli.sources.kind import Source
from tfrec_cli.storage.textfiles import parse_json

_SHORT_NAMES = {"actions": "action", "next.reward": "reward", "next.done": "is_terminal"}
_NUMBERING = ("index", "frame_index", "episode_index", "task_index")  # it follows from the rest
_METADATA = "episode_metadata/"
_Row = Mapping[str, Any]


class LeRobotFolder:
    """One dataset's folder."""

    def __init__(self, source: Source, spool: Spool) -> None:
        self._source, self._spool = source, spool
        self._info = parse_json(self._text(path := self._path("meta/info.json")), path)
        self._listed = {row["episode_index"]: row for row in self._rows("meta/episodes")}
        texts = ("task", "__index_level_0__")
        tasks = self._rows("meta/tasks")
        self._tasks = {row["task_index"]: next(row[k] for k in texts if k in row) for row in tasks}
        features = self._info.get("features", {})
        self._videos = {name: one for name, one in features.items() if one["dtype"] == "video"}
        self._names = set(features)
        source.passes_over(
            *(one for one in source.survey.files("") if "stats" in storage.name_of(one))
        )

    def _path(self, relative: str) -> str:
        return storage.join(self._source.path, relative)

    def _text(self, path: str) -> str:
        self._source.used(path)
        return self._source.text(path)

    def _parquet_files(self, start: str) -> list[Blob]:
        paths = sorted(
            p for p in self._source.survey.files(".parquet") if p.startswith(self._path(start))
        )
        self._source.used(*paths)
        return list(filter(None, map(self._source.files.stat, paths)))

    def _rows(self, stem: str) -> Iterator[_Row]:
        """Version 2 has JSON Lines where version 3 has Parquet."""
        if storage.is_file(path := self._path(f"{stem}.jsonl")):
            yield from map(json.loads, filter(str.strip, self._text(path).split("\n")))
        for file in self._parquet_files(stem):
            with open_parquet(file, self._source.records.scratch(())) as table:
                names = [one for one in table.schema_arrow.names if not one.startswith("stats/")]
                yield from table.read(names).to_pylist()

    def episodes(self) -> Iterator[ListedEpisode | Problem]:
        unseen = set(self._listed)
        for file in self._parquet_files("data/"):
            for number, columns in self._episodes_in(file):
                origin = f"episode {number}"
                try:
                    streams = self._streams(number, columns, file, is_new=number in unseen)
                    yield ListedEpisode(
                        f"episode_{number:06d}", origin, self._split_of(number), streams
                    )
                except SampleError as error:
                    yield rejection(error, file.path, origin)
                unseen.discard(number)
        for number in sorted(unseen):
            message = "it is listed in meta/, and no file in data/ has its steps"
            yield Problem(
                "skipped", "missing-file", self._source.path, message, f"episode {number}"
            )

    def _episodes_in(self, file: Blob) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each one's number, and its part of each column. Images stay in the file."""
        scratch = self._source.records.scratch(())
        with open_parquet(file, scratch) as parquet:
            fields = parquet.schema_arrow
            images = [one.name for one in fields if _holds_images(one)]
            table = parquet.read([name for name in fields.names if name not in images])
        numbers = _array(table["episode_index"]).ravel()
        bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
        for start, stop in pairwise(bounds) if len(numbers) else ():
            columns = {name: table[name].slice(start, stop - start) for name in table.column_names}
            for name in images:
                place = Deferred(f"{__name__}:read_images", (file,), (name, start, stop, scratch))
                columns[name] = Stream(StreamFormat(FILES), place)
            yield int(numbers[start]), columns

    def _streams(
        self, number: int, columns: _Row, file: Blob, *, is_new: bool
    ) -> dict[str, Stream]:
        if not is_new:
            cause = (
                "its steps are in several places" if number in self._listed else "meta/ lacks it"
            )
            raise SampleError(cause, "bad-row")
        count, listed = len(columns["episode_index"]), self._listed[number]
        if listed["length"] != count:
            raise SampleError(
                f"it has {plural(count, 'step')}, and meta/ says {listed['length']}", "step-count"
            )
        if (np.diff(_array(columns["frame_index"]).ravel()) != 1).any():
            raise SampleError("its frame_index does not count its steps in order", "step-count")
        found = {name: self._video(name, listed, count) for name in self._videos}
        for name in (name for name in columns if name not in _NUMBERING):
            with errors_about(f'"{name}"'):
                cells = columns[name]
                found[name] = (
                    cells
                    if isinstance(cells, Stream)
                    else self._spool.add(_array(cells), file.path)
                )
        streams = {self._key_of(name): one for name, one in found.items()}
        tasks = [self._tasks.get(task) for task in _array(columns["task_index"]).ravel().tolist()]
        if None in tasks:
            raise SampleError("its task_index is of no task in meta/", "bad-row")
        task_key = "steps/task" if INSTRUCTION in streams else INSTRUCTION
        own = {
            k: constant(v) for k, v in listed.items() if k.startswith(_METADATA) and v is not None
        }
        return streams | {
            task_key: self._spool.add(np.array(tasks, object), file.path),
            f"{_METADATA}episode_index": constant(number),
            **own,
            f"{_METADATA}fps": constant(float(self._info["fps"])),
        }

    def _key_of(self, name: str) -> str:
        """A name stays as it is where the short one is another feature's."""
        short = _SHORT_NAMES.get(name) or name.removeprefix("steps.").replace(".images.", ".", 1)
        return "steps/" + (name if short in self._names else short).replace(".", "/")

    def _video(self, name: str, listed: _Row, count: int) -> Stream:
        number, fps = listed["episode_index"], self._info["fps"]
        own = {
            k.rpartition("/")[2]: v for k, v in listed.items() if k.startswith(f"videos/{name}/")
        }
        fields = {
            "episode_index": number,
            "episode_chunk": number // self._info.get("chunks_size", 1000),
        }
        relative = _filled(self._info["video_path"], {"video_key": name, **fields, **own})
        if ".." in relative.split("/") or not (
            file := self._source.files.stat(self._path(relative))
        ):
            raise SampleError(f"its video {relative} is missing", "missing-file")
        start = own.get("from_timestamp", 0.0)
        if "to_timestamp" in own:  # what follows is the next episode's
            count = min(count, round((own["to_timestamp"] - start) * fps))
        details = self._videos[name].get("info") or self._videos[name].get("video_info") or {}
        is_depth = any(key.endswith("is_depth_map") and value for key, value in details.items())
        arguments = start, count, fps, name if is_depth else ""
        return Stream(StreamFormat(VIDEO), Deferred(f"{__name__}:read_video", (file,), arguments))

    def _split_of(self, number: int) -> str:
        for split, bounds in () if self._source.split else self._info.get("splits", {}).items():
            start, stop = map(int, bounds.split(":"))
            if start <= number < stop:
                return values.as_split(split)
        return self._source.split or "train"


def _filled(template: str, fields: _Row) -> str:
    """`str.format` would let a file's text reach into objects."""
    return re.sub(
        r"\{(\w+)(?::(\d{0,2}d))?\}", lambda m: format(fields[m[1]], m[2] or ""), template
    )


def _holds_images(field: Any) -> bool:
    return f"{field.name}.bytes" in (one.name for one in field.flatten())


def _array(column: Any) -> Array:
    """A column of lists has an axis for each depth of these."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array, shape = column.combine_chunks(), [len(column)]
    while not array.null_count:
        array = getattr(array, "storage", array)  # of an extension, as for two dimensions
        if not array.type.num_fields:  # in pyarrow 15, `is_nested` misses lists of a fixed size
            return np.asarray(array.to_numpy(zero_copy_only=False)).reshape(shape)
        if pa.types.is_struct(array.type) or pa.types.is_map(array.type):  # all else is a list
            break
        if len(lengths := pc.list_value_length(array).unique()) != 1:
            break
        array, shape = array.flatten(), [*shape, lengths[0].as_py()]
    raise SampleError("it has empty cells, or is not of one shape", "bad-row")


def read_images(
    files: Sequence[Blob], name: str, start: int, stop: int, scratch: str
) -> list[bytes]:
    with open_parquet(files[0], scratch) as parquet:
        sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        bounds = np.cumsum([0, *sizes])
        groups = np.flatnonzero((bounds[:-1] < stop) & (bounds[1:] > start)).tolist()
        cells = parquet.read_row_groups(groups, [name])[name].slice(
            start - bounds[groups[0]], stop - start
        )
        return [(cell or {}).get("bytes") or b"" for cell in cells.to_pylist()]


def read_video(
    files: Sequence[Blob], start: float, count: int, fps: float, depth: str
) -> Iterator[Array]:
    from tfrec_cli.images.video import frames_at

    if depth:
        raise TfrecError(f'"{depth}" is a video of depths, which would not be kept; see --without')
    with errors_about(files[0].path):
        yield from frames_at(files[0], [start + step / fps for step in range(count)], 0.45 / fps)
