"""HDF5, LeRobot's format and nested rows as RLDS, read back by TensorFlow Datasets."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.advice import follow
from tests.helpers.common import encoded, picture, problems, tfrec, write
from tests.helpers.episodes import demo, frames, shade, write_demos, write_hdf5, write_lerobot
from tests.helpers.tfds import loaded, tfds
from tfrec_cli import convert, count, verify
from tfrec_cli.core.errors import TfrecError

pytest.importorskip("h5py")
pytestmark = pytest.mark.slow
equal = np.testing.assert_array_equal


def converted(source, split="train", **options):
    out = convert(source, "out", shuffle=False, **options).out
    assert [one for one in verify(out, deep=True).findings if one.severity == "error"] == []
    return loaded(out, split)


def test_libero_is_loaded_by_name_with_all_of_rlds():
    demos = [demo(length, seed) for seed, length in enumerate([4, 1, *[2] * 9])]
    about = {"data": {"problem_info": json.dumps({"language_instruction": '"lift it"'})}}
    write_demos("lift.hdf5", demos, about | {f"data/demo_{n}": {"n": n} for n in range(11)})
    tfrec("convert", "lift.hdf5", "-o", "data", "--name", "lift", "--no-shuffle")
    episodes = loaded(tfds().builder("lift", data_dir=str(Path("data").resolve())))
    assert count("data") == len(episodes) == 11
    for number, (given, episode) in enumerate(zip(demos, episodes, strict=True)):
        steps, places = episode["steps"], np.arange(len(given["actions"]))
        equal(steps["action"], given["actions"].astype("f4"), strict=True)
        equal(steps["observation"]["agentview_rgb"], given["obs/agentview_rgb"], strict=True)
        equal(steps["observation"]["joint_states"], given["obs/joint_states"], strict=True)
        equal(steps["reward"], given["rewards"].astype("f4"), strict=True)
        equal(steps["is_terminal"], given["dones"] == 1, strict=True)
        equal(steps["is_first"], places == 0, strict=True)
        equal(steps["is_last"], places == places[-1], strict=True)
        assert set(steps["language_instruction"]) == {b"lift it"} and set(steps["discount"]) == {1}
        assert episode["episode_metadata"]["n"] == number
        assert episode["episode_metadata"]["file_path"] == b"lift.hdf5/data/demo_%d" % number


def test_aloha_has_a_file_for_each_episode_and_its_jpegs_are_copied():
    files = [encoded(picture(seed=seed)) for seed in range(3)]
    padded = np.stack([np.frombuffer(one.ljust(9000, b"\0"), "u1") for one in files])
    for number in (2, 10):
        members = {"action": np.full((3, 14), number, "f4"), "observations/images/top": padded}
        members["compress_len"] = [list(map(len, files))]
        write_hdf5(f"aloha/episode_{number}.hdf5", members, {"/": {"compress": True}})
    episodes = converted("aloha", set={"steps/language_instruction": "pour"})
    assert [one["steps"]["action"][0, 0] for one in episodes] == [2, 10]
    assert list(episodes[0]["steps"]["language_instruction"]) == [b"pour"] * 3
    assert episodes[0]["steps"]["is_terminal"].tolist() == [False, False, True]
    assert all(one in next(Path("out").glob("train*")).read_bytes() for one in files)


def test_robomimics_lists_give_the_splits():
    lists = {
        "mask/train": [b"demo_0", b"demo_2"],
        "mask/valid": [b"demo_1"],
        "mask/half": [b"demo_0"],
    }
    write_demos("a.hdf5", [demo(2, seed) for seed in range(3)], **lists)
    assert convert("a.hdf5", "out").splits == {"train": 2, "valid": 1}


def test_the_episodes_of_one_file_are_dealt_out_alone():
    write_demos("a.hdf5", [demo(2, seed) for seed in range(10)])
    assert convert("a.hdf5", "out", split_ratio="train=0.8,val=0.2").splits == {
        "train": 8,
        "val": 2,
    }


def test_rename_and_set_place_the_keys():
    one = demo(3) | {"start": np.arange(5.0), "score": np.ones(3)}
    del one["rewards"]
    write_demos("a.hdf5", [one], {"data/demo_0": {"task": "wipe"}})
    rename = {
        "steps/observation/agentview_rgb": "steps/observation/image",
        "episode_metadata/task": "steps/language_instruction",
        "steps/start": "episode_metadata/start",
        "steps/score": "steps/reward",
    }
    (episode,) = converted(
        "a.hdf5", rename=rename, set={"robot": "panda"}, without="steps/discount"
    )
    steps = episode["steps"]
    assert steps["observation"]["image"].shape == (3, 32, 48, 3) and "discount" not in steps
    assert list(steps["language_instruction"]) == [b"wipe"] * 3 and list(steps["reward"]) == [1] * 3
    assert list(episode["episode_metadata"]["start"]) == [0, 1, 2, 3, 4]
    assert episode["robot"] == b"panda"


@pytest.mark.parametrize(
    ("change", "options", "code", "message"),
    [
        (
            {"rewards": np.ones(2)},
            {},
            "step-count",
            '"steps/reward" has 2 steps, and "steps/action" has 3',
        ),
        (
            {"actions": np.array([[0.0] * 7] * 2 + [[np.nan] * 7])},
            {},
            "non-finite",
            "NaN at step 2",
        ),
        (demo(40), {"max_record_size": "60KB"}, "record-too-large", "--max-record-size"),
        ({key: one[:0] for key, one in demo(1).items()}, {}, "step-count", "no steps"),
        ({"actions": np.ones((3, 7), complex)}, {}, "bad-row", "actions: it holds complex128"),
    ],
)
def test_a_bad_episode_is_named_with_its_cause(change, options, code, message):
    write_demos("a.hdf5", [demo(3), demo(3, 1) | change])
    with pytest.raises(TfrecError) as raised:
        convert("a.hdf5", "failed", on_error="fail", **options)
    assert message in str(raised.value) and "data/demo_1" in str(raised.value)
    assert len(converted("a.hdf5", on_error="skip", **options)) == 1
    assert [row["code"] for row in problems("out")] == [code]


def test_a_cut_file_is_a_bad_sample():
    write_demos("set/a.hdf5", [demo(2)])
    write("set/b.hdf5", Path(write_demos("whole.hdf5", [demo(9, 1)])).read_bytes()[:9000])
    assert len(converted("set", on_error="skip")) == 1
    assert "cut short" in problems("out")[0]["message"]


def test_states_may_differ_in_length_but_actions_may_not():
    write_demos("a.hdf5", [demo(2, n) | {"states": np.ones((2, 5 + n))} for n in range(2)])
    assert [one["steps"]["states"].shape for one in converted("a.hdf5")] == [(2, 5), (2, 6)]
    write_demos("b.hdf5", [demo(2), demo(2, 1) | {"actions": np.ones((2, 6))}])
    stop = tfrec("convert", "b.hdf5", "-o", "other", code=1)
    assert "7 float64 in b.hdf5/data/demo_0, and 6 float64 in b.hdf5/data/demo_1" in stop.stderr
    follow(stop, "to leave it out")


def test_the_times_of_a_clock_keep_all_their_bits():
    write_demos("a.hdf5", [demo(3) | {"time": (times := 1.7e9 + np.arange(3) / 50)}])
    equal(converted("a.hdf5")[0]["steps"]["time"], times, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4", "f8"])
def test_a_map_follows_its_camera_exactly(dtype):
    pixels = frames(3)
    write_demos("a.hdf5", [demo(3) | {"obs/heat": pixels[..., 0].astype(dtype)}])
    with pytest.raises(TfrecError, match="--kind steps/observation/heat="):
        convert("a.hdf5", "failed", resize=16)
    steps = ["brightness=0.0001", "random-crop=20x12", "flip-left-right=0.5"]
    (episode,) = converted("a.hdf5", transforms=steps, kinds={"steps/observation/heat": "depth"})
    seen = episode["steps"]["observation"]
    equal(seen["heat"], seen["agentview_rgb"][..., :1].astype(dtype), strict=True)
    assert seen["heat"].shape == (3, 12, 20, 1)


def test_cameras_are_resized_and_encoded_as_asked():
    planes = np.moveaxis(frames(2, 5), 3, 1)
    write_demos("a.hdf5", [demo(2) | {"obs/wrist": planes}])
    seen = converted("a.hdf5", resize="24x16", encoding="jpeg")[0]["steps"]["observation"]
    small = np.asarray(Image.fromarray(frames(2, 5)[1]).resize((24, 16), Image.BILINEAR))
    assert seen["agentview_rgb"].shape == (2, 16, 24, 3)
    assert abs(seen["wrist"][1].astype(int) - small).mean() < 12


def test_episodes_are_chosen_appended_and_known_again():
    tasks = {f"data/demo_{n}": {"language_instruction": ("lift", "push")[n % 2]} for n in range(3)}
    write_demos("a.hdf5", [demo(2, seed) for seed in range(3)], tasks)
    options = {"name": "arm", "where": "steps/language_instruction=lift", "resize": 8}
    assert convert("a.hdf5", "data", **options).records == 2
    assert convert("a.hdf5", "data", **options).up_to_date
    write_demos("b.hdf5", [demo(4, 7)], {"data/demo_0": {"language_instruction": "turn"}})
    for _ in range(2):
        convert("b.hdf5", "data", name="arm", schema="rlds", append=True)
    shapes = [
        one["steps"]["observation"]["agentview_rgb"].shape for one in loaded("data/arm/1.0.0")
    ]
    assert shapes == [(2, 8, 8, 3), (2, 8, 8, 3), (4, 8, 8, 3)]
    write_demos(
        "c.hdf5", [demo(2) | {"actions": np.ones((2, 6))}], {"data": {"language_instruction": "x"}}
    )
    with pytest.raises(TfrecError, match='describe "steps/action" differently'):
        convert("c.hdf5", "data", name="arm", append=True)


def test_an_archive_is_read_in_place():
    write_demos("set/a.hdf5", [given := demo(2)])
    archive = shutil.make_archive("set", "zip", "set")
    equal(
        converted(archive)[0]["steps"]["observation"]["agentview_rgb"], given["obs/agentview_rgb"]
    )


@pytest.mark.parametrize("version", [2, 3])
def test_lerobots_episodes_keep_their_own_frames_and_tasks(version):
    pytest.importorskip("av")
    episodes = converted(write_lerobot("set", version))
    for number, (length, episode) in enumerate(zip((3, 5, 2), episodes, strict=True)):
        steps = episode["steps"]
        assert steps["action"].tolist() == [[number, step] for step in range(length)]
        shades = steps["observation"]["top"].mean(axis=(1, 2, 3))
        assert shades == pytest.approx([shade(number, step) for step in range(length)], abs=3)
        equal(steps["observation"]["wrist"], frames(length))
        assert list(steps["reward"]) == [step / 2 for step in range(length)]
        assert set(steps["language_instruction"]) == {(b"lift", b"push")[number % 2]}
        assert episode["episode_metadata"]["fps"] == 10
    assert convert("set", "out", shuffle=False).up_to_date


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("data/*/episode_000001.parquet", "no file in data/"),
        ("videos/*/*/episode_000001.mp4", "is missing"),
    ],
)
def test_lerobots_lost_files_are_bad_samples(lost, cause):
    pytest.importorskip("av")
    next(Path(write_lerobot("set", 2)).glob(lost)).unlink()
    assert len(converted("set", on_error="skip")) == 2
    assert cause in problems("out")[0]["message"]


def test_lerobots_vectors_are_read_from_every_type_of_list():
    pytest.importorskip("av")
    import pyarrow as pa
    import pyarrow.parquet as pq

    makers = [one for one in ("large_list", "list_view", "large_list_view") if hasattr(pa, one)]
    types = {one: getattr(pa, one)(pa.float32()) for one in makers}
    types["fixed"] = pa.list_(pa.float32(), 2)
    path = f"{write_lerobot('set', 2, [3])}/data/chunk-000/episode_000000.parquet"
    table, vectors = pq.read_table(path), [[1, 2], [3, 4], [5, 6]]
    for name, own in types.items():
        table = table.append_column(name, pa.array(vectors, own))
    pq.write_table(table, path)
    steps = converted("set")[0]["steps"]
    assert {name: steps[name].tolist() for name in types} == dict.fromkeys(types, vectors)


@pytest.mark.parametrize("by_step", [True, False])
def test_nested_rows_become_episodes(by_step):
    write("frame.png", picture(seed=3))

    def steps(length):
        shared = np.zeros(2, "f4")
        for step in range(length):
            shared[:] = step
            seen = {"a": frames(length)[step], "b": picture(seed=step), "c": Path("frame.png")}
            yield {"action": shared, "observation": seen, "language_instruction": "é", "ok": True}

    def columns(length):
        seen = {"a": frames(length), "b": [picture(seed=n) for n in range(length)]}
        seen["c"] = [Path("frame.png").read_bytes()] * length
        action = np.repeat(np.arange(length, dtype="f4")[:, None], 2, 1)
        return {
            "action": action,
            "observation": seen,
            "language_instruction": "é",
            "ok": [True] * length,
        }

    rows = (
        {"steps": (steps if by_step else columns)(n), "episode_metadata": {"id": n}} for n in (1, 3)
    )
    for length, episode in zip((1, 3), converted(rows, schema="rlds"), strict=True):
        own, seen = episode["steps"], episode["steps"]["observation"]
        assert own["action"].tolist() == [[step, step] for step in range(length)]
        equal(seen["a"], frames(length)), equal(seen["b"], frames(length))
        equal(seen["c"], [frames(4)[3]] * length)
        assert list(own["language_instruction"]) == ["é".encode()] * length
        assert own["ok"].dtype == bool and episode["episode_metadata"]["id"] == length


def test_a_step_that_lacks_a_key_is_a_bad_row():
    steps = [{"action": [1.0], "reward": 1.0}, {"action": [2.0]}]
    with pytest.raises(TfrecError, match=r'rows:1.*"steps/reward" has 1 step'):
        convert([{"steps": steps}], "out", schema="rlds", on_error="fail")


@pytest.mark.parametrize("name", ["depth", "camera"])
def test_files_of_sixteen_bits_keep_them(name):
    depth = frames(2)[..., 0].astype("u2") * 200
    files = [encoded(Image.fromarray(one), "PNG") for one in depth]
    (episode,) = converted([{"steps": {"action": [1.0, 2.0], name: files}}], schema="rlds")
    equal(episode["steps"][name], depth[..., None], strict=True)


def test_rows_are_dealt_out_alike_wherever_they_are_written():
    def dealt(out):
        rows = ({"steps": {"action": [float(n)]}} for n in range(20))
        convert(rows, out, schema="rlds", split_ratio="train=0.5,val=0.5")
        return sorted(one["steps"]["action"][0] for one in loaded(out, "val"))

    assert dealt("out") == dealt("elsewhere")


def test_rows_can_be_named_as_episodes():
    convert([{"steps": {"action": [1.0, 2.0]}}], "out", from_="episodes")
    assert [one["steps"]["action"].tolist() for one in loaded("out", "train")] == [[1, 2]]


def test_real_episodes_come_back_from_lerobots_format(data):
    pytest.importorskip("av")
    folder = data / "episodes/tfds_bridge/bridge_dataset/1.0.0"
    tfrec("extract", folder, "-o", "files", "--as", "lerobot", "--fps", 5)
    convert("files", "out", shuffle=False)
    for old, new in zip(loaded(folder, "val"), loaded("out", "val"), strict=True):
        for key in ("action", "reward", "language_instruction", "language_embedding"):
            equal(new["steps"][key], old["steps"][key], strict=True)
        seen, given = new["steps"]["observation"], old["steps"]["observation"]
        equal(seen["state"], given["state"], strict=True)
        assert abs(seen["image_0"].astype(int) - given["image_0"]).mean() < 6
        assert old["episode_metadata"].items() <= new["episode_metadata"].items()


def test_a_group_is_left_out_of_later_episodes_too_and_constants_get_rlds_types():
    for seed in range(2):
        write_demos(f"{seed}.hdf5", [demo(2, seed) | {"next_obs/a": [1, 2], "next_obs/b": [3, 4]}])
    convert(
        "0.hdf5",
        "out",
        without="steps/next_obs",
        set=["steps/is_terminal=false", "steps/discount=0"],
    )
    convert("1.hdf5", "out", append=True)
    for steps in (one["steps"] for one in loaded("out")):
        assert "next_obs" not in steps
        equal(steps["is_terminal"], [False] * 2, strict=True)
        equal(steps["discount"], np.zeros(2, "f4"), strict=True)


def test_the_options_of_clips_are_refused():
    with pytest.raises(TfrecError, match=r"--fps does not apply .* lerobot"):
        convert(write_lerobot("set", 3), "out", fps=5)
