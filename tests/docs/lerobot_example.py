"""Episodes to and from the real LeRobot, which has no TensorFlow. `make test-lerobot` runs it."""

import json
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets.compute_stats import aggregate_stats, compute_episode_stats
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

from tests.helpers.common import encoded, mean_difference, picture, tfrec
from tfrec_cli import Dataset, Writer
from tfrec_cli.dataset.tfds import featuretree as tree

TASKS = ("lift the cup", "push the box")
LOSS = 12  # yuv420p alone costs these colourful pictures 8, and another frame differs by 70
SIZES = {"top": (96, 64), "wrist": (47, 33)}


def frame(size, episode, step):
    return np.asarray(picture(*size, seed=episode * 100 + step))


def recorded(root, lengths=(4, 6), fps=10):
    """A dataset that LeRobot itself writes. Return the frames of each episode, as it got them."""
    camera = {"dtype": "video", "shape": (64, 96, 3), "names": ["height", "width", "channels"]}
    features = {
        "action": {"dtype": "float32", "shape": (7,), "names": None},
        "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "z"]},
        "observation.images.top": camera,
        "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
        "next.done": {"dtype": "bool", "shape": (1,), "names": None},
    }
    dataset = LeRobotDataset.create("test/recorded", fps, features, root=root)
    rng, episodes = np.random.default_rng(0), []
    for number, length in enumerate(lengths):
        steps = [
            {
                "action": rng.normal(size=7).astype(np.float32),
                "observation.state": rng.normal(size=3).astype(np.float32),
                "observation.images.top": frame(SIZES["top"], number, step),
                "next.reward": np.array([step == length - 1], np.float32),
                "next.done": np.array([step == length - 1]),
                "task": TASKS[number % 2],
            }
            for step in range(length)
        ]
        for step in steps:
            dataset.add_frame(dict(step))
        dataset.save_episode(parallel_encoding=False)
        episodes.append(steps)
    dataset.finalize()
    return episodes


def rlds(folder, undeclared=(), **splits):
    """Write episodes of these lengths. Return the streams of each."""
    steps = {
        "action": tree.tensor_node("float32", (7,)),
        "pose": tree.tensor_node("float32", (2, 4)),
        "reward": tree.tensor_node("float32"),
        "is_terminal": tree.tensor_node("bool"),
        "language_instruction": tree.tensor_node("string"),
        "remark": tree.tensor_node("string"),
    }
    observation = {
        "state": tree.tensor_node("float32", (3,)),
        "depth": tree.image_node("uint16", (16, 24, 1)),
        **{name: tree.image_node("uint8", (*size[::-1], 3)) for name, size in SIZES.items()},
    }
    step = tree.dict_node(), tree.steps_node(), tree.dict_node()
    paths = [(*step, node._replace(name=name)) for name, node in steps.items()]
    inside = *step, tree.dict_node("observation")
    paths += [(*inside, node._replace(name=name)) for name, node in observation.items()]
    paths.append((tree.dict_node(), tree.tensor_node("string")._replace(name="operator")))
    paths = [path for path in paths if path[-1].name not in undeclared]
    Path(folder).mkdir()
    Path(folder, "features.json").write_text(json.dumps(tree.tree_of(paths)))
    listed = [{"name": name, "shardLengths": [str(len(own))]} for name, own in splits.items()]
    info = {"name": "toy", "version": "1.0.0", "fileFormat": "tfrecord", "splits": listed}
    Path(folder, "dataset_info.json").write_text(json.dumps(info))

    episodes = []
    for split, lengths in splits.items():
        with Writer(f"{folder}/toy-{split}.tfrecord-00000-of-00001") as writer:
            for length in lengths:
                episodes.append(streams := episode(len(episodes), length))
                stored = {f"steps/{name}": as_stored(name, one) for name, one in streams.items()}
                writer.write(stored | {"operator": "Ada"})
    return episodes


def episode(number, length):
    rng, is_last = np.random.default_rng(number), np.arange(length) == length - 1
    return {
        "action": rng.normal(size=(length, 7)).astype(np.float32),
        "pose": rng.normal(size=(length, 2, 4)).astype(np.float32),
        "reward": is_last.astype(np.float32),
        "is_terminal": is_last.astype(np.int64),
        "language_instruction": [TASKS[(number + step // 3) % 2] for step in range(length)],
        "remark": [f"step {step}" for step in range(length)],
        "observation/state": rng.normal(size=(length, 3)).astype(np.float32),
        "observation/depth": rng.integers(0, 1 << 16, (length, 16, 24), np.uint16),
        **{
            f"observation/{name}": [frame(size, number, step) for step in range(length)]
            for name, size in SIZES.items()
        },
    }


def as_stored(name, values):
    if name.removeprefix("observation/") in (*SIZES, "depth"):
        return [encoded(Image.fromarray(one), "PNG") for one in values]
    return np.ravel(values).tolist()


def shown(tensor):
    return tensor.permute(1, 2, 0).numpy() * 255


@pytest.mark.parametrize("fps", [5, 29.97])
def test_lerobot_loads_every_step_of_an_export(fps):
    episodes = rlds("records", train=[5, 1, 9], val=[4])
    tfrec("extract", "records", "-o", "robot", "--as", "lerobot", "--fps", fps)
    dataset = LeRobotDataset("test/robot", root="robot")
    assert (dataset.fps, dataset.num_episodes, len(dataset)) == (fps, 4, 19)
    assert dataset.meta.info.splits == {"train": "0:3", "val": "3:4"}
    assert dataset.meta.episodes["operator"] == ["Ada"] * 4
    places = [(n, step) for n, one in enumerate(episodes) for step in range(len(one["action"]))]
    for index, (number, step) in enumerate(places):
        item, own = dataset[index], {name: one[step] for name, one in episodes[number].items()}
        assert (item["index"], item["episode_index"], item["frame_index"]) == (index, number, step)
        assert item["timestamp"] == pytest.approx(step / fps)
        assert (item["task"], item["remark"]) == (own["language_instruction"], own["remark"])
        assert (item["next.reward"], item["next.done"]) == (own["reward"], own["is_terminal"])
        for name in ("action", "pose", "observation/state"):
            np.testing.assert_array_equal(item[name.replace("/", ".")], own[name])
        np.testing.assert_array_equal(item["observation.depth"][..., 0], own["observation/depth"])
        for name in SIZES:
            image = shown(item[f"observation.images.{name}"])
            assert mean_difference(image, own[f"observation/{name}"]) < LOSS


def test_lerobot_chooses_episodes_and_windows_of_an_export():
    episodes = rlds("records", train=[5, 3], val=[4])
    tfrec("extract", "records", "-o", "robot", "--as", "lerobot", "--fps", 5)
    windows = {"action": [0, 0.2, 0.4], "observation.images.top": [-0.2, 0]}
    dataset = LeRobotDataset("test/robot", root="robot", episodes=[2], delta_timestamps=windows)
    item = dataset[2]
    assert len(dataset) == 4 and item["action_is_pad"].tolist() == [False, False, True]
    np.testing.assert_array_equal(item["action"][:2], episodes[2]["action"][2:])
    earlier = shown(item["observation.images.top"][0])
    assert mean_difference(earlier, episodes[2]["observation/top"][1]) < LOSS


def test_lerobot_edits_an_export():
    """It fails at a feature of several axes, in its own datasets too."""
    episodes = rlds("records", undeclared=("pose", "depth"), train=[5, 3], val=[4])
    tfrec("extract", "records", "-o", "robot", "--as", "lerobot", "--fps", 5)
    rest = delete_episodes(LeRobotDataset("test/robot", root="robot"), [0], "rest", "test/rest")
    assert len(rest) == 7
    np.testing.assert_array_equal(rest[0]["action"], episodes[1]["action"][0])


def test_an_export_has_the_statistics_that_lerobot_computes():
    episodes = rlds("records", train=[101, 201])
    tfrec("extract", "records", "-o", "robot", "--as", "lerobot", "--fps", 5)
    meta = LeRobotDataset("test/robot", root="robot").meta
    columns = [{name: one[name] for name in ("action", "pose")} for one in episodes]
    theirs = aggregate_stats([compute_episode_stats(one, meta.features) for one in columns])
    for name, stats in theirs.items():
        assert meta.stats[name].keys() == stats.keys()
        for key, values in stats.items():  # its quantiles come from histograms
            assert meta.stats[name][key].shape == values.shape
            np.testing.assert_allclose(
                meta.stats[name][key], values, atol=0.7 if "q" in key else 1e-5
            )
    frames = np.concatenate([one["observation/top"] for one in episodes]) / 255
    mean = meta.stats["observation.images.top"]["mean"]
    np.testing.assert_allclose(mean, frames.mean((0, 1, 2)).reshape(3, 1, 1), atol=0.01)


def test_an_export_is_described_like_a_dataset_that_lerobot_records():
    recorded("theirs")
    rlds("records", train=[3])
    tfrec("extract", "records", "-o", "ours", "--as", "lerobot", "--fps", 10)
    theirs, ours = (LeRobotDataset(f"test/{one}", root=one).meta for one in ("theirs", "ours"))
    assert set(theirs.episodes.column_names) <= set(ours.episodes.column_names)
    for name, feature in theirs.features.items():
        assert [ours.features[name][key] for key in ("dtype", "shape")] == [
            feature[key] for key in ("dtype", "shape")
        ]
        shapes = [{k: v.shape for k, v in one.stats[name].items()} for one in (theirs, ours)]
        assert shapes[0] == shapes[1]


def test_tfrec_reads_what_lerobot_has_written():
    episodes = recorded("recorded")
    tfrec("convert", "recorded", "-o", "records", "--no-shuffle")
    tfrec("verify", "records", "--deep")
    theirs = iter(LeRobotDataset("test/recorded", root="recorded", video_backend="pyav"))
    for steps, ours in zip(episodes, Dataset("records"), strict=True):
        keys = {"action": "action", "observation.state": "observation/state"}
        for name, key in (keys | {"next.reward": "reward", "next.done": "is_terminal"}).items():
            given = np.squeeze([step[name] for step in steps])
            np.testing.assert_array_equal(ours[f"steps/{key}"], given, strict=True)
        assert [one.decode() for one in ours["steps/language_instruction"]] == [
            one["task"] for one in steps
        ]
        for pixels in ours["steps/observation/top"]:
            decoded = next(theirs)["observation.images.top"].permute(1, 2, 0).numpy() * 255
            assert mean_difference(pixels, decoded) < LOSS
