"""`extract --as lerobot`: a dataset in version 3.0 of LeRobot's format."""

import json
from fractions import Fraction
from typing import Any

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import some_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.extract.episodes import lerobottables as tables
from tfrec_cli.ops.extract.episodes.lerobotepisode import (
    TASK,
    LerobotEpisode,
    LerobotStream,
    as_number,
    column,
    lerobot_episode,
)
from tfrec_cli.ops.extract.episodes.lerobotstats import Stats, joined_stats
from tfrec_cli.ops.extract.export import Export, ExportRecord
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder

_INFO = "meta/info.json"
_VIDEO_PATH = f"videos/{{video_key}}/{tables.FILE_PATH}.mp4"
_VIDEO_MEGABYTES = 200  # which LeRobot keeps to when it adds episodes


class LerobotExport(Export[LerobotEpisode]):
    """The first episode settles the features. Each video holds one episode of one camera."""

    only_in_parent = ("_folder", "_data", "_episodes")
    unit = "record"

    def __init__(self, folder: OutputFolder, spec: RecordSpec, rate: Fraction | None) -> None:
        super().__init__()
        tables.arrow("parquet")
        folder.refuse_existing(_INFO)
        self._folder, self._spec, self._rate = folder, spec, rate
        self._data = tables.TableFiles(folder, "data")
        self._episodes = tables.TableFiles(folder, "meta/episodes")
        self._first: LerobotEpisode | None = None  # without its content
        self._features: dict[str, Any] = {}
        self._stats: dict[str, Stats] = {}
        self._tasks: dict[str, int] = {}
        self._splits: dict[str, range] = {}
        self._count = self._frames = 0

    def prepare(self, record: ExportRecord) -> LerobotEpisode:
        return lerobot_episode(record.example, self._spec.for_record(record.example), self._rate)

    def drafts_in(self, folder: OutputFolder) -> Drafts:
        return folder.drafts()

    def packed(
        self, record: ExportRecord, prepared: LerobotEpisode, drafts: Drafts | None
    ) -> tuple[ExportRecord, LerobotEpisode]:
        videos = {
            name: one._replace(content=drafts.write(record.number, one.content))
            for name, one in prepared.streams.items()
            if drafts and isinstance(one.content, bytes)
        }
        return record.without_content(), prepared._replace(streams=prepared.streams | videos)

    def add(self, record: ExportRecord, prepared: LerobotEpisode) -> None:
        streams, own_values = self._like_the_first(prepared)
        length, task = prepared.length, streams.pop(TASK, None)
        tasks = list(task.content) if task and isinstance(task.content, np.ndarray) else []
        tasks = tasks or [""] * length
        streams |= {name: column(one) for name, one in self._indices(prepared, tasks).items()}
        row = {
            "episode_index": self._count,
            "tasks": list(dict.fromkeys(tasks)),
            "length": length,
            **self._data.place,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
        }
        columns, place = {}, tables.place_of_file(self._count)
        for name, (_, description, content, stats) in streams.items():
            self._features[name] = description
            if isinstance(content, np.ndarray):
                columns[name] = content
            else:
                self._folder.refuse_existing(path := _VIDEO_PATH.format(video_key=name, **place))
                self._folder.write(path, content, record.number)
                times = {"from_timestamp": 0.0, "to_timestamp": float(length / prepared.rate)}
                row |= {f"videos/{name}/{key}": cell for key, cell in (place | times).items()}
            if stats:
                row |= {f"stats/{name}/{key}": cell.tolist() for key, cell in stats.items()}
                earlier = self._stats.get(name)
                self._stats[name] = joined_stats(earlier, stats) if earlier else stats
        cells = {key: [cell] for key, cell in (row | self._episodes.place).items()}
        for name, values in own_values.items():
            if name in cells:
                self.left_out[name] += 1
            cells.setdefault(name, tables.arrow_column(values[None]))
        self._data.add(tables.steps_table(columns))
        self._episodes.add(tables.arrow().table(cells))
        start = self._splits[record.split].start if record.split in self._splits else self._count
        self._count, self._frames = self._count + 1, self._frames + length
        self._splits[record.split] = range(start, self._count)
        self.left_out.update(prepared.left_out)
        self.not_stored.update(prepared.lost)

    def _like_the_first(
        self, episode: LerobotEpisode
    ) -> tuple[dict[str, LerobotStream], dict[str, Array]]:
        """What the first episode lacks is left out. Anything else that differs stops the run."""
        if not (first := self._first):
            bare = {name: one._replace(content=b"") for name, one in episode.streams.items()}
            first = self._first = episode._replace(streams=bare)
        if episode.rate != first.rate:
            rates = f"{float(episode.rate):g} after {float(first.rate):g}"
            raise SampleError(f"a dataset needs one rate, and this is {rates}; give --fps")
        for name, usual in first.streams.items():
            own = episode.streams.get(name)
            if not own or (own.source, own.description) != (usual.source, usual.description):
                raise SampleError(
                    f'LeRobot needs one shape, and "{usual.source}" is {_form(own)} after '
                    f"{_form(usual)}; use --as npz, or convert the records to be alike"
                )
        for name in first.own_values.keys() - episode.own_values.keys():
            raise SampleError(f'"{name}" is not UTF-8, as LeRobot needs; use --as npz')
        self.left_out.update(v.source for k, v in episode.streams.items() if k not in first.streams)
        self.left_out.update(episode.own_values.keys() - first.own_values.keys())
        return (
            {name: episode.streams[name] for name in first.streams},
            {name: episode.own_values[name] for name in first.own_values},
        )

    def _indices(self, episode: LerobotEpisode, tasks: list[str]) -> dict[str, Array]:
        steps = np.arange(episode.length, dtype=np.int64)
        numbers = [self._tasks.setdefault(task, len(self._tasks)) for task in tasks]
        return {
            "timestamp": (steps / float(episode.rate)).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, self._count),
            "index": steps + self._frames,
            "task_index": np.array(numbers, np.int64),
        }

    def abandon(self) -> None:
        self._data.abandon()
        self._episodes.abandon()

    def close(self) -> None:
        if not (first := self._first):
            return
        self._data.close()
        self._episodes.close()
        with self._folder.create("meta/tasks.parquet") as file:
            tables.arrow("parquet").write_table(tables.tasks_table(list(self._tasks)), file)
        stats = {name: {k: v.tolist() for k, v in one.items()} for name, one in self._stats.items()}
        self._write_json("meta/stats.json", stats)
        self._write_json(_INFO, self._info(first.rate))
        if TASK not in first.streams:
            self.notes.append('the steps have no text "language_instruction", so the task is empty')
        if len(self._splits) > 1:
            ranges = some_of(f"{name} is {own}" for name, own in self._splits.items())
            self.notes.append(f"LeRobotDataset loads all splits unless given episodes: {ranges}")

    def _info(self, rate: Fraction) -> dict[str, Any]:
        has_videos = any(one["dtype"] == "video" for one in self._features.values())
        return {
            "codebase_version": "v3.0",
            "robot_type": None,
            "fps": as_number(rate),
            "total_episodes": self._count,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": tables.FILES_IN_A_CHUNK,
            "data_files_size_in_mb": tables.TABLE_MEGABYTES,
            "video_files_size_in_mb": _VIDEO_MEGABYTES,
            "splits": {name: f"{own.start}:{own.stop}" for name, own in self._splits.items()},
            "data_path": f"data/{tables.FILE_PATH}.parquet",
            "video_path": _VIDEO_PATH if has_videos else None,
            "features": self._features,
        }

    def _write_json(self, name: str, document: dict[str, Any]) -> None:
        with self._folder.create(name) as file:
            file.write(json.dumps(document, indent=2).encode() + b"\n")


def _form(stream: LerobotStream | None) -> str:
    if not stream:
        return "missing or uneven"
    return f"{tuple(stream.description['shape'])} {stream.description['dtype']}"
