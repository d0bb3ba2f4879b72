"""Episodes and clips as images, npz, mp4 and LeRobot's format. TFDS says what the records hold."""

import json
import os
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.helpers.common import (
    contents,
    encoded,
    mean_difference,
    picture,
    tf_examples,
    tf_write,
    tfrec,
    tfrec_json,
)
from tests.helpers.objectstores import serving
from tests.helpers.reading import metadata, sequence_example
from tests.helpers.tfds import episode, episode_features, loaded, prepared, rlds
from tfrec_cli.ops.extract.episodes import lerobottables

KINDS = [("images",), ("npz",), ("mp4",), ("lerobot", "--fps", 5)]
LOSS = 12  # yuv420p alone costs these colourful pictures 8, and another frame differs by 70
SHARD = "toy/1.0.0/toy-train.tfrecord-00000-of-00001"


def flat(tree, prefix=""):
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {k: v for key, one in tree.items() for k, v in flat(one, f"{prefix}{key}/").items()}


def extract(source, kind, *options, out="out", code=0):
    return tfrec_json("extract", source, "-o", out, "--as", kind, *options, code=code)


def refusal(source, *options, code=1):
    return tfrec("extract", source, "-o", "out", *options, code=code).stderr


def files(folder="out"):
    return [name for name in contents(folder) if not name.startswith(".")]


def played(path):
    with av.open(str(path)) as container:
        track = container.streams.video[0]
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(track)]
        return np.stack(frames), track.average_rate, track.codec_context.pix_fmt


def of_steps(step, *episodes):
    """A dataset whose steps have the features that `step` gives."""
    return prepared(lambda f: {"steps": f.Dataset(step(f))}, train=[{"steps": e} for e in episodes])


def clip(count=3, size=(48, 32), context=(), **lists):
    frames = [encoded(picture(*size, seed=number)) for number in range(count)]
    return sequence_example(dict(context), {"image/encoded": frames, **lists})


def assert_same(ours, theirs):
    theirs = np.asarray(theirs)
    theirs = theirs.astype(str) if theirs.dtype.kind in "OS" else theirs
    assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
    assert ours.dtype.kind == "U" or ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours, theirs)


def test_an_archive_holds_all_that_tfds_reads():
    result = extract(folder := rlds([3, 1]), "npz")
    assert files() == ["train/000000.npz", "train/000001.npz"] and not result["not_stored"]
    for name, theirs in zip(files(), map(flat, loaded(folder)), strict=True):
        with np.load(f"out/{name}") as ours:
            assert set(ours) == set(theirs)
            for key in theirs:
                assert_same(ours[key], theirs[key])


def test_ragged_streams_and_bytes_load_without_pickles():
    def step(f):
        return {
            "hits": f.Sequence(np.int32),
            "points": f.Tensor(shape=(None, 2), dtype=np.float64, encoding="zlib"),
            "grid": f.Tensor(shape=(None, None), dtype=np.int16, encoding="bytes"),
            **dict.fromkeys(("text", "latin", "packet"), np.str_),
        }

    steps = [
        {
            "hits": list(range(n)),
            "points": np.full((n + 1, 2), n / 3),
            "grid": np.full((1, n + 1), n, np.int16),
            "text": "é" * n,
            "latin": b"\xe9" * n,
            "packet": b"\0" * n,
        }
        for n in (2, 0)
    ]
    assert not extract(of_steps(step, steps), "npz")["not_stored"]
    with np.load("out/train/000000.npz") as archive:
        assert {key.removeprefix("steps/"): one.tolist() for key, one in archive.items()} == {
            "hits/values": [0, 1],
            "hits/row_lengths_0": [2, 0],
            "points/values": [[2 / 3] * 2] * 3 + [[0, 0]],
            "points/row_lengths_0": [3, 1],
            "grid/values": [2, 2, 2, 0],
            "grid/shapes": [[1, 3], [1, 1]],
            "text": ["éé", ""],
            "latin": [b"\xe9\xe9", b""],
            "packet/values": [0, 0],
            "packet/byte_lengths": [2, 0],
        }
    assert "--as npz" in refusal("toy/1.0.0")
    lost = extract("toy/1.0.0", "lerobot", "--fps", 1, out="robot")["not_stored"]
    assert set(lost) == {f'"steps/{key}" features' for key in ("hits", "points", "grid", "latin")}


def test_each_episode_has_a_folder_with_exact_frames_and_its_other_streams():
    folder = rlds([3, 1])
    assert not extract(folder, "images")["not_stored"]
    assert sorted(os.listdir("out/train")) == ["000000", "000001"]
    for number, theirs in enumerate(map(flat, loaded(folder))):
        own = Path(f"out/train/{number:06d}")
        photos = [Image.open(path) for path in sorted(own.glob("observation.image/00000?.png"))]
        assert_same(np.stack(photos), theirs.pop("steps/observation/image"))
        depths = [np.load(path) for path in sorted(own.glob("observation.depth/00000?.npy"))]
        assert_same(np.stack(depths), theirs.pop("steps/observation/depth"))
        with np.load(own / "streams.npz") as ours:
            assert set(ours) == set(theirs)
            for key in theirs:
                assert_same(ours[key], theirs[key])


def test_episodes_of_one_name_stay_apart():
    extract(rlds([2, 3]), "images", "--name", "same.png", "--image-key", "steps/observation/image")
    assert [len(os.listdir(f"out/{name}/observation.image")) for name in ("same", "same-1")] == [
        2,
        3,
    ]


def test_a_map_never_becomes_a_video_unasked():
    depth = np.random.default_rng(0).integers(0, 1 << 16, (2, 32, 48, 1), np.uint16)
    folder = of_steps(
        lambda f: {"range": f.Image(shape=(32, 48, 1), dtype=np.uint16)},
        [{"range": one} for one in depth],
    )
    assert "--kind steps/range=image" in refusal(folder, "--as", "mp4")
    shown = extract(folder, "mp4", "--kind", "steps/range=image")
    assert shown["not_stored"] == {"exact uint16 arrays": 2}
    assert not extract(folder, "lerobot", "--fps", 5, out="robot")["not_stored"]
    assert pq.read_table("robot/data")["range"].to_pylist() == depth.tolist()
    extract(folder, "images", out="frames")
    assert_same(np.asarray(Image.open("frames/train/000000/range/000001.png")), depth[1, ..., 0])


def test_each_camera_of_an_episode_is_a_video():
    result = extract(folder := rlds([5, 1]), "mp4")
    assert files() == [f"train/00000{number}/observation.image.mp4" for number in (0, 1)]
    assert result["not_stored"]['"steps/observation/depth" features'] == 2
    assert result["not_stored"]['"steps/action" features'] == 2
    assert sum("10 frames a second" in note for note in result["notes"]) == 1
    for name, theirs in zip(files(), loaded(folder), strict=True):
        frames, rate, pixel_format = played(f"out/{name}")
        assert (rate, pixel_format) == (10, "yuv420p")
        assert mean_difference(frames, theirs["steps"]["observation"]["image"]) < LOSS


def test_a_clip_keeps_its_class_its_name_and_its_rate():
    context = {"image/frame_rate": 30000 / 1001, "clip/start/timestamp": 5, "label": "a/b"}
    tf_write("a.tfrecord", [clip(n, context=context | {"filename": "x/Run.avi"}) for n in (7, 2)])
    result = extract("a.tfrecord", "mp4")
    assert result["not_stored"] == {'"clip/start/timestamp" features': 2}
    assert files() == ["data/a_b/Run-1.mp4", "data/a_b/Run.mp4"]
    frames, rate, _ = played("out/data/a_b/Run.mp4")
    assert (len(frames), rate) == (7, Fraction(30000, 1001))
    extract("a.tfrecord", "mp4", "--fps", 0.5, "--overwrite")
    assert played("out/data/a_b/Run.mp4")[1] == 0.5


def test_convert_reads_the_videos_of_clips_back():
    for split in ("train", "val"):
        contexts = ({"clip/label/text": name, "image/frame_rate": 12.5} for name in ("run", "sit"))
        tf_write(f"a/{split}.tfrecord", [clip(5, context=context) for context in contexts])
    extract("a", "mp4")
    assert files()[:2] == ["train/run/000000.mp4", "train/sit/000001.mp4"]
    tfrec("convert", "out", "-o", "again", "--schema", "video")
    lost = extract("again", "mp4", out="twice")["not_stored"]
    assert set(lost) <= {
        f'"clip/{key}" features' for key in ("start/timestamp", "end/timestamp", "media_id")
    }
    assert files("twice") == files()
    for frames, rate, _ in (played(f"twice/{name}") for name in files()):
        assert (len(frames), rate) == (5, 12.5)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (1280, 720)])
def test_a_video_of_any_size_has_the_right_colours(size):
    colours = [(255, 0, 0), (20, 200, 40), (0, 0, 0), (255, 255, 255)]
    frames = [encoded(Image.new("RGB", size, colour), "PNG") for colour in colours]
    tf_write("a.tfrecord", [sequence_example({}, {"image/encoded": frames})])
    notes = extract("a.tfrecord", "mp4")["notes"]
    shown, _, pixel_format = played("out/data/000000.mp4")
    assert shown.shape == (4, size[1] + size[1] % 2, size[0] + size[0] % 2, 3)
    assert pixel_format == "yuv420p" and any("odd side" in one for one in notes) == size[0] % 2
    assert np.abs(shown - np.array(colours)[:, None, None]).max() <= 4
    data = Path("out/data/000000.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open("out/data/000000.mp4") as container:
        assert next(container.decode()).colorspace == 6  # BT.601, which a player must be told


def test_clips_that_make_no_video_are_reported():
    good, other = encoded(picture()), encoded(picture(20, 20))
    lists = [good, good], [good, other], [good, b"", good], [good, good[:200]], []
    tf_write("a.tfrecord", [sequence_example({}, {"image/encoded": one}) for one in lists])
    result = extract("a.tfrecord", "mp4", code=1)
    assert (result["records"], result["unwritten"], files()) == (1, 4, ["data/000000.mp4"])
    for cause in ("frame 1 is 20x20", "empty for some", '"image/encoded": frame 1:', "no frames"):
        assert any(cause in note for note in result["notes"]), result["notes"]


def test_lerobot_gets_the_steps_under_its_names(monkeypatch):
    monkeypatch.setattr(lerobottables, "_ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(lerobottables, "TABLE_MEGABYTES", 0)
    monkeypatch.setattr(lerobottables, "FILES_IN_A_CHUNK", 2)
    splits = {"train": [episode(3, 0), episode(2, 1)], "val": [episode(4, 2)]}
    folder = prepared(episode_features, **splits)
    assert not extract(folder, "lerobot", "--fps", 5)["not_stored"]
    info = json.loads(Path("out/meta/info.json").read_text())
    assert (info["fps"], info["total_frames"]) == (5, 9)
    assert info["splits"] == {"train": "0:2", "val": "2:3"}
    tasks = pq.read_table("out/meta/tasks.parquet")["task"].to_pylist()
    episodes = [one["steps"] for split in splits for one in loaded(folder, split)]
    for row, steps in zip(pq.read_table("out/meta/episodes").to_pylist(), episodes, strict=True):
        place = {key: row[f"data/{key}"] for key in ("chunk_index", "file_index")}
        table = pq.read_table("out/" + info["data_path"].format(**place)).to_pydict()
        assert table["index"] == list(range(row["dataset_from_index"], row["dataset_to_index"]))
        assert row["episode_metadata/episode_id"] == row["episode_index"]
        assert table["action"] == steps["action"].tolist()
        assert table["next.reward"] == steps["reward"].tolist()
        for name in ("state", "depth"):
            assert table[f"observation.{name}"] == steps["observation"][name].tolist()
        said = [tasks[number].encode() for number in table["task_index"]]
        assert said == steps["language_instruction"].tolist()
        video = info["video_path"].format(video_key="observation.images.image", **place)
        assert mean_difference(played(f"out/{video}")[0], steps["observation"]["image"]) < LOSS
    actions = np.concatenate([steps["action"] for steps in episodes]).astype(float)
    stats = json.loads(Path("out/meta/stats.json").read_text())["action"]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(stats[name], getattr(actions, name)(0))


def test_lerobot_keeps_its_own_columns_and_counts_marks_that_do_not_follow():
    def step(_):
        return {"timestamp": np.int64, "task": np.str_, "is_last": np.bool_}

    steps = [{"timestamp": 70 + n, "task": "x", "is_last": False} for n in range(2)]
    result = extract(of_steps(step, steps), "lerobot", "--fps", 2)
    assert result["not_stored"] == {'"steps/is_last" features': 1}
    table = pq.read_table("out/data").to_pydict()
    assert (table["steps.timestamp"], table["timestamp"]) == ([70, 71], [0, 0.5])
    assert table["steps.task"] == ["x", "x"]


def test_lerobot_takes_the_rate_that_all_episodes_state():
    def features(f):
        return {"steps": f.Dataset({"action": np.float32}), "episode_metadata": {"fps": np.float32}}

    episodes = [{"steps": [{"action": 1}], "episode_metadata": {"fps": n}} for n in (29.97, 15)]
    extract(folder := prepared(features, train=episodes), "lerobot", "--limit", 1, out="first")
    assert json.loads(Path("first/meta/info.json").read_text())["fps"] == 29.97
    assert "15 after 29.97; give --fps" in refusal(folder, "--as", "lerobot")


def test_lerobot_takes_feature_lists_of_one_shape_and_splits_in_any_order():
    for name in ("a/train", "b/val", "c/train"):
        tf_write(f"{name}.tfrecord", [clip(2, action=[[1.0, 2.0], [3.0, 4.0]])])
    shards = sorted(Path().glob("*/*.tfrecord"))
    tfrec("extract", *shards, "-o", "robot", "--as", "lerobot", "--fps", 3)
    splits = json.loads(Path("robot/meta/info.json").read_text())["splits"]
    assert splits == {"train": "0:2", "val": "2:3"}
    assert pq.read_table("robot/data")["action"].to_pylist() == [[1, 2], [3, 4]] * 3
    tf_write("a.tfrecord", [clip(), clip(size=(20, 20))])
    assert "(20, 20, 3) video after" in refusal("a.tfrecord", "--as", "lerobot", "--fps", 3)


@pytest.mark.parametrize("options", KINDS, ids=lambda options: options[0])
def test_an_episode_whose_streams_differ_in_length_is_not_written(options):
    folder, records = rlds([2, 3, 2]), tf_examples(SHARD)
    records[1]["steps/reward"].pop()
    tf_write(SHARD, records)
    done = tfrec("extract", folder, "-o", "out", "--as", *options, code=1)
    assert 'not written: "steps/reward" has 2 steps' in done.stderr
    assert "extracted 2 records" in done.stdout and "1 record could not be written" in done.stdout


@pytest.mark.parametrize("options", KINDS, ids=lambda options: options[0])
def test_an_export_is_replaced_only_when_asked_and_then_whole(options):
    folder, chosen = rlds([2, 3, 2]), ("--where", "episode_metadata/episode_id>0", "--limit", 1)
    extract(folder, *options)
    before = contents("out")
    assert "--overwrite" in refusal(folder, "--as", *options) and contents("out") == before
    assert extract(folder, *options, *chosen, "--overwrite")["records"] == 1
    extract(folder, *options, *chosen, out="fresh")
    assert contents("out") == contents("fresh")


@pytest.mark.slow
@pytest.mark.parametrize("options", KINDS, ids=lambda options: options[0])
def test_any_number_of_workers_writes_the_same(options):
    folder = rlds([40] * 8)  # it takes 2 MB to start workers
    results = []
    for workers in (1, 2):
        results.append((extract(folder, *options, "-j", workers), contents("out")))
        shutil.rmtree("out")
    assert results[0] == results[1]


@pytest.mark.slow
def test_an_export_goes_into_a_bucket():
    folder = rlds([2, 3])
    with serving("gs") as store, store.in_environment():
        for kind, *options in KINDS:
            for out in (kind, f"{store.url}/{kind}"):
                extract(folder, kind, *options, out=out)
            assert store.contents(kind) == contents(kind)


def test_what_cannot_be_done_is_refused():
    folder, photos = rlds([2]), tf_write("a.tfrecord", [{"image": encoded(picture())}])
    assert "--as lerobot --fps 10" in refusal(folder, "--as", "lerobot")
    assert "--fps is for" in refusal(folder, "--as", "npz", "--fps", 5, code=2)
    assert "above 0" in refusal(folder, "--as", "mp4", "--fps", 0, code=2)
    assert "not for episodes" in refusal(folder, "--draw")
    assert "-o all --as npz" in tfrec("extract", folder, "-o", "all.npz", code=1).stderr
    for kind in ("mp4", "lerobot"):
        assert "no time axis" in refusal(photos, "--as", kind, "--fps", 5)
    assert not os.path.exists("out")


def test_a_declared_clip_of_one_frame_is_a_series():
    folder = prepared(
        lambda f: {"video": f.Video((None, 32, 48, 3)), "label": f.ClassLabel(names=["a", "b"])},
        train=[{"video": np.asarray(picture())[None], "label": "b"}],
    )
    extract(folder, "images")
    assert files() == ["metadata.jsonl", "train/b/000000-000.png"]
    extract(folder, "npz", out="arrays")
    with np.load("arrays/train.npz") as archive:
        assert archive["images"].shape == (1, 1, 32, 48, 3)
    assert not extract(folder, "mp4", out="videos")["not_stored"]
    assert files("videos") == ["train/b/000000.mp4"]


def test_the_declared_tensors_of_an_image_are_cells():
    def features(f):
        return {
            "image": f.Image(),
            "pose": f.Tensor(shape=(3,), dtype=np.float64, encoding="zlib"),
            "scale": f.Tensor(shape=(), dtype=np.int16, encoding="bytes"),
            "grid": f.Tensor(shape=(None, None), dtype=np.uint8, encoding="bytes"),
            "words": f.Sequence(f.Sequence(np.int32)),
        }

    cells = {"pose": [0.1, 2, np.inf], "scale": 300, "grid": [[65, 66]], "words": [[1], [2, 3]]}
    arrays = {"pose": np.array(cells["pose"]), "grid": np.array(cells["grid"], np.uint8)}
    record = cells | arrays | {"scale": np.int16(300), "image": np.asarray(picture())}
    assert not extract(prepared(features, train=[record]), "images")["not_stored"]
    (row,) = metadata()
    assert (row["pose"], row["scale"], row["grid"]) == ([0.1, 2, "inf"], 300, [[65, 66]])
    assert (row["words/ragged_flat_values"], row["words/ragged_row_lengths_0"]) == (
        [1, 2, 3],
        [1, 2],
    )
    tfrec("convert", "out", "-o", "again")
