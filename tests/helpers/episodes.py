"""Episodes as LIBERO, robomimic, ALOHA and LeRobot store them."""

import json
from pathlib import Path

import numpy as np

from tests.helpers.common import encoded, picture, write

FPS = 10


def frames(count, seed=0):
    return np.stack([np.asarray(picture(seed=seed * 1000 + step)) for step in range(count)])


def demo(length, seed=0):
    """One group of a robomimic file."""
    rng = np.random.default_rng(seed)
    return {
        "actions": rng.normal(size=(length, 7)),
        "rewards": np.arange(length, dtype="u1"),
        "dones": (np.arange(length) == length - 2).astype("i8"),
        "obs/agentview_rgb": frames(length, seed),
        "obs/joint_states": rng.normal(size=(length, 7)).astype("f4"),
    }


def write_hdf5(path, members, attributes=()):
    """`attributes` has a dict for some groups."""
    import h5py

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in members.items():
            file[name] = values
        for name, own in dict(attributes).items():
            file[name].attrs.update(own)
    return path


def write_demos(path, demos, attributes=(), **others):
    members = {f"data/demo_{n}/{k}": v for n, one in enumerate(demos) for k, v in one.items()}
    return write_hdf5(path, members | others, attributes)


def shade(episode, step):
    return 20 + 60 * episode + 10 * step


def write_video(path, shades):
    import av

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, width=48, height=32, options={"crf": "1"})
        for value in shades:
            frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), value, "u1"), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_lerobot(root, version, lengths=(3, 5, 2)):
    """Each action is its episode's number and its step, and each video frame has its `shade`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def table(path, rows):
        Path(root, path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows), Path(root, path), row_group_size=4)

    def lines(path, rows):
        write(f"{root}/{path}", "".join(json.dumps(row) + "\n" for row in rows))

    camera, tasks = "observation.images.top", ["lift", "push"]
    episodes = [
        [
            {
                "action": [float(number), float(step)],
                "observation.images.wrist": {
                    "bytes": encoded(picture(seed=step), "PNG"),
                    "path": "",
                },
                "next.reward": step / 2,
                "frame_index": step,
                "episode_index": number,
                "task_index": number % 2,
            }
            for step in range(length)
        ]
        for number, length in enumerate(lengths)
    ]
    shades = [[shade(n, step) for step in range(length)] for n, length in enumerate(lengths)]
    listed = [{"episode_index": n, "length": length} for n, length in enumerate(lengths)]
    named = [{"task_index": n, "task": task} for n, task in enumerate(tasks)]
    if version == 2:
        video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        lines("meta/episodes.jsonl", listed), lines("meta/tasks.jsonl", named)
        for n, rows in enumerate(episodes):
            table(f"data/chunk-000/episode_{n:06d}.parquet", rows)
            write_video(f"{root}/videos/chunk-000/{camera}/episode_{n:06d}.mp4", shades[n])
    else:
        video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        for n, row in enumerate(listed):
            times = sum(lengths[:n]) / FPS, sum(lengths[: n + 1]) / FPS
            names = "chunk_index", "file_index", "from_timestamp", "to_timestamp"
            row |= {f"videos/{camera}/{k}": v for k, v in zip(names, (0, 0, *times), strict=True)}
        table("meta/episodes/chunk-000/file-000.parquet", listed)
        table("meta/tasks.parquet", named)
        table("data/chunk-000/file-000.parquet", [row for rows in episodes for row in rows])
        write_video(f"{root}/videos/{camera}/chunk-000/file-000.mp4", np.concatenate(shades))
    info = {"codebase_version": f"v{version}.0", "fps": FPS, "video_path": video}
    info |= {"features": {camera: {"dtype": "video"}}, "splits": {"train": f"0:{len(lengths)}"}}
    write(f"{root}/meta/info.json", json.dumps(info))
    return root
