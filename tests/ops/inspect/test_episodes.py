"""Episodes, clips and declared tensors, against what TFDS reads."""

import json
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import tfds
from tests.helpers.browser import ask_chromium
from tests.helpers.common import tensorflow, tf_write, tfrec, tfrec_json
from tests.helpers.reading import LANGUAGES, inspected, pixels, png, run_reader, sequence_example
from tests.ops.inspect.test_page import HOSTILE, page_of, pictures_in
from tests.ops.inspect.test_streams import assert_figures
from tfrec_cli.ops.inspect import stats, streams


def of_steps(features, *episodes):
    examples = [{"steps": one} for one in episodes]
    return tfds.prepared(lambda f: {"steps": f.Dataset(features(f))}, train=examples)


def of_actions(*episodes):
    shape = episodes[0].shape[1:]
    steps = ([{"action": row} for row in one] for one in episodes)
    return of_steps(lambda f: {"action": f.Tensor(shape=shape, dtype=np.float32)}, *steps)


def clip(shades, **lists):
    frames = [png(np.full((8, 8), shade, "u1")) if shade else b"" for shade in shades]
    return sequence_example({"label": "wave"}, {"image/encoded": frames, **lists})


def test_episodes_have_their_steps_instructions_and_figures():
    folder = tfds.rlds([3, 9, 4, 5, 30])
    result = tfrec_json("inspect", folder)
    found, steps = result["episodes"], [one["steps"] for one in tfds.loaded(folder)]
    counts = [found[key] for key in ("records", "steps", "min_steps", "median_steps", "max_steps")]
    assert counts == [5, 51, 3, 5, 30]
    commonest = {"lift the cup": 3, "push the box": 2}
    assert found["instructions"] == {
        "steps/language_instruction": {"commonest": commonest, "distinct": 2, "complete": True}
    }
    expected = {key: [one[key] for one in steps] for key in ("action", "is_first", "is_last")}
    expected["observation/state"] = [one["observation"]["state"] for one in steps]
    expected["reward"] = [one["reward"] for one in steps]
    assert list(found["streams"]) == [f"steps/{key}" for key in expected]
    for stream, arrays in zip(found["streams"].values(), expected.values(), strict=True):
        assert_figures(stream, whole := np.concatenate(arrays))
        assert (stream["dtype"], stream["shape"]) == (whole.dtype.name, list(whole.shape[1:]))
    state = result["features"]["steps/observation/state"]
    assert (state["type"], state["dtype"], state["shape"]) == ("bytes", "float64", [None, 3])


def test_the_report_has_a_row_for_each_dimension_and_says_what_is_a_sample(monkeypatch):
    folder = tfds.rlds([3, 9, 4])
    text = tfrec("inspect", folder).stdout
    assert "16 in 3 records: 3 to 9 each, median 4" in text and '2  "lift the cup"' in text
    assert "float32[?,7]" in text and 'also ".../depth"' in text and "sample" not in text
    last = inspected(folder).episodes["streams"]["steps/action"]["q99"][6]
    assert re.search(rf"\n +6 .* {last:.4g} +\S+\n", text)
    assert "a sample of 2 records; --limit 3 reads" in tfrec("inspect", folder, "--limit", 2).stdout
    monkeypatch.setattr(streams, "_KEPT_VALUES", 70)
    assert 'sample of the steps for "steps/action" (10).' in tfrec("inspect", folder).stdout


def test_a_wide_stream_takes_one_row_and_nan_is_counted():
    actions = np.ones((4, 512), np.float32)
    actions[0, :3] = np.nan
    text = tfrec("inspect", of_actions(actions)).stdout
    assert re.search(r"steps/action +0-511 +1 +1 +3 not finite", text)
    assert len(text.splitlines()) < 16


def test_records_without_a_time_axis_have_no_episodes():
    result = inspected(tf_write("a.tfrecord", [{"steps/action": [0.5, 1.5]}]))
    assert result.episodes is result.features["steps/action"]["shape"] is None


@pytest.mark.parametrize(
    "odd", [{"steps/a": [9.0] * 3}, {"steps/a": [9.0] * 4}, {"steps/z": b"not zlib"}]
)
def test_a_record_that_does_not_fit_is_left_out_of_every_figure(odd):
    folder = of_steps(
        lambda f: {
            "a": f.Tensor(shape=(2,), dtype=np.float32),
            "z": f.Tensor(shape=(1,), dtype=np.uint8, encoding="zlib"),
        },
        [],
    )
    good = {"steps/a": [1.0, 2.0], "steps/z": zlib.compress(b"\1")}
    tf_write(next(Path(folder).glob("*.tfrecord*")), [good | {"steps/a": [9.0] * 2} | odd, good])
    found = inspected(folder, html="page.html").episodes
    assert (found["records"], found["left_out"], found["steps"]) == (1, 1, 1)
    assert found["streams"]["steps/a"]["max"] == [1, 2]
    assert "1 record left out (first: " in tfrec("inspect", folder).stdout


def test_clips_have_their_frames_counted_and_their_other_lists_measured():
    lists = {"speed": [1.0, 3.0], "words": [[1], [2, 3]], "codes": [b"\xff\0", b""]}
    tf_write("a.tfrecord", [clip([1, 2], **lists), clip([3, 4, 5]), clip([6], speed=[1.0] * 2)])
    found = inspected("a.tfrecord").episodes
    assert (found["steps"], found["median_steps"], found["left_out"]) == (5, 2.5, 1)
    assert (found["streams"]["speed"]["mean"], found["streams"]["words"]["mean"]) == ([2], [])
    assert not found["instructions"]


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_limit_reads_all_shards_of_a_large_dataset(monkeypatch, is_listed):
    for name in ("_COUNTED_BYTES", "_SMALL_DATASET"):
        monkeypatch.setattr(stats, name, 100)
    lengths = [1 + number % 3 for number in range(50)]
    for number, length in enumerate(lengths):
        path = f"set/toy-train.tfrecord-{number:05}-of-00050"
        tf_write(path, [sequence_example({}, {"n": [1] * (40 // length**2)})] * length)
    if is_listed:
        info = {"name": "toy", "splits": [{"name": "train", "shardLengths": lengths}]}
        Path("set/dataset_info.json").write_text(json.dumps(info))
    assert inspected("set").records_source == ("manifest" if is_listed else "estimated")
    result = inspected("set", limit=sum(lengths) if is_listed else 1000)
    assert (result.episodes["records"], result.sampled) == (sum(lengths), False)


def test_the_page_has_a_strip_for_each_camera_and_a_curve_for_each_dimension():
    html = page_of(tfds.rlds([15]))
    shown = pictures_in(html.partition('id="episodes"')[2])
    frames = [step["observation"]["image"] for step in tfds.episode(15, 0)["steps"]]
    assert len(shown) == 16 and all(map(np.array_equal, shown[:8], frames[::2]))
    assert html.count("Its value at each step") == 7
    assert all(text in html for text in ("<b>lift the cup</b>", "Steps a record", "<th>q99</th>"))


def test_a_clips_strip_keeps_the_place_of_an_empty_frame():
    html = page_of(tf_write("a.tfrecord", [clip([10, 0, 30])]))
    strip = re.search(r'class="strip">.*?</div>', html, re.DOTALL)[0]
    assert [one[0, 0, 0] for one in pictures_in(strip)] == [10, 30]
    assert re.findall(r'alt="[^"]*step (\d)', strip) == ["0", "2"] and "no image" in strip


def test_each_frame_of_a_strip_has_its_own_mask():
    frame, mask = png(np.full((32, 48, 3), 99, "u1")), np.zeros((32, 48), "u1")
    lists = {"image/encoded": [frame] * 2, "mask": [png(mask), png(mask + 1)]}
    html = page_of(tf_write("a.tfrecord", [sequence_example({}, lists)]))
    first, second = pictures_in(html.partition('id="episodes"')[2])[:2]
    assert (first == 99).all() and (second != 99).any()


def test_a_long_curve_is_short_and_keeps_its_spike_and_its_gap():
    action = np.zeros(5000, np.float32)
    action[1234], action[4000] = 1, np.nan
    (path,) = re.findall(r'each step"><path d="([^"]*)', page_of(of_actions(action)))
    assert len(path) < 3000 and "L24.7 0" in path and path.count("M") == 2


def test_the_page_shows_few_episodes_and_their_texts_stay_text():
    steps = [{"action": {HOSTILE: 1.0}, "say": text} for text in (HOSTILE, "long" * 9000)]
    folder = of_steps(lambda f: {"action": {HOSTILE: np.float32}, "say": f.Text()}, *[steps] * 40)
    html = page_of(folder)
    assert html.count('class="episode"') == 6 and len(html) < 40_000
    assert "<script" not in html and "\x1b" not in html + tfrec("inspect", folder).stdout


@pytest.mark.slow
def test_episodes_fit_a_phone():
    page_of(tfds.rlds([9, 2]))
    question = """const root = page.documentElement;
        return [root.scrollWidth - root.clientWidth, box(all(".curves path")[0]).width]"""
    overflow, curve = ask_chromium("page.html", question, 360, 740)
    assert overflow == 0 and curve > 100


def tensors_folder():
    """Returns what its one record holds, too."""
    rng = np.random.default_rng(0)
    values = {
        "depth": rng.random((32, 48, 1), np.float32),
        "packed": rng.normal(size=(2, 3)),
        "raw": rng.integers(99, size=5, dtype=np.int16),
        "photo": pixels(),
    }
    return values, tfds.prepared(
        lambda f: {
            "depth": f.Image(shape=(32, 48, 1), dtype=np.float32),
            "packed": f.Tensor(shape=(2, 3), dtype=np.float64, encoding="zlib"),
            "raw": f.Tensor(shape=(5,), dtype=np.int16, encoding="bytes"),
            "photo": f.Image(),
        },
        train=[values],
    )


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_reader_gives_declared_tensors(language):
    values, folder = tensors_folder()
    (example,) = run_reader(folder, language)
    for key, expected in values.items():
        np.testing.assert_array_equal(np.asarray(example[key]), expected, strict=True)


def test_the_tensorflow_reader_gives_episodes_as_tfds_does_from_any_of_its_files():
    folder = tfds.rlds([3, 5])
    found = run_reader(next(Path(folder).glob("*.tfrecord*")), "tf")
    for example, expected in zip(found, tfds.loaded(folder), strict=True):
        steps = example["steps"].batch(9).get_single_element()
        tensorflow().nest.map_structure(np.testing.assert_array_equal, steps, expected["steps"])


@pytest.mark.torch
def test_the_torch_reader_gives_episodes_an_axis_of_steps():
    folder = tfds.rlds([1, 5])
    for example, expected in zip(run_reader(folder, "torch"), tfds.loaded(folder), strict=True):
        steps = expected["steps"]
        streams = {f"observation/{key}": one for key, one in steps["observation"].items()}
        for key, array in (streams | {"action": steps["action"]}).items():
            np.testing.assert_array_equal(np.asarray(example[f"steps/{key}"]), array, strict=True)


def test_a_plain_tfds_folder_is_read_without_tfds():
    folder = tfds.prepared(lambda f: {"image": f.Image()}, train=[{"image": pixels()}])
    assert "tfds" not in inspected(folder, code="tf").code.replace(str(Path.cwd()), "")


def test_folders_with_one_description_share_a_reader():
    shutil.copytree(tfds.rlds([2]), "copy")
    assert len(run_reader(["toy/1.0.0", "copy"], "tf")) == 2
