"""The summary of `inspect`, and its JSON."""

import base64
import json
from pathlib import Path

import pytest

from tests.helpers.common import tf_write, tfrec, tfrec_json, write
from tests.helpers.reading import detection, inspected, jpeg, pixels, sequence_example
from tfrec_cli.ops.inspect import stats

HOSTILE = "<script>document.title='run'</script>\x1b[2J\n\"'"


def test_the_summary_fits_a_screen_and_says_how_to_read_gzip():
    records = [{"image": jpeg(n, 40 + n), "label": n % 30} for n in range(60)]
    text = tfrec("inspect", tf_write("a.tfrecord", records, "GZIP")).stdout
    assert 'compression_type="GZIP"' in text
    assert "width 40 to 99, height 32, channels 3" in text
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 100


def test_json_gives_each_features_type_length_and_presence():
    tf_write("a.tfrecord", [{"a": [1, 2], "b": "x"}, {"a": [3], "c": 0.5}])
    result = tfrec_json("inspect", "a.tfrecord", "--head", 1)
    features = {k: (f["type"], f["length"], f["presence"]) for k, f in result["features"].items()}
    assert features == {
        "a": ("int64", [1, 2], 1),
        "b": ("bytes", [1, 1], 0.5),
        "c": ("float", [1, 1], 0.5),
    }
    assert (result["records"], result["payload"]) == (2, "example")
    assert result["head"] == [{"a": [1, 2], "b": "x"}]


def test_feature_lists_are_listed_apart():
    result = inspected(tf_write("a.tfrecord", [sequence_example({"id": 1}, {"steps": [0.5]})]))
    assert result.payload == "sequence_example"
    assert (list(result.features), list(result.feature_lists)) == (["id"], ["steps"])


def test_other_payloads_are_said_not_to_be_examples():
    text = tfrec("inspect", tf_write("a.tfrecord", [b"hello", b""]), "--head", 1).stdout
    assert "not Example or SequenceExample, 0 to 5 bytes" in text and '"hello"' in text


def test_real_files_give_their_count_payload_and_features(data):
    kinds = {"Example": "example", "SequenceExample": "sequence_example"}
    for listed in json.loads((data / "records.json").read_text()):
        result = inspected(data / "records" / listed["file"])
        assert result.records == listed["records"]
        assert result.payload == kinds.get(listed["payload"], "other")
        assert result.payload == "other" or result.features.keys() == listed["features"].keys()


@pytest.mark.parametrize(
    ("wrap", "said"), [(base64.b64encode, "base64"), (repr, "Python's b'...'")]
)
def test_an_image_stored_as_text_is_pointed_out(wrap, said):
    result = inspected(tf_write("a.tfrecord", [{"image": wrap(jpeg())}]))
    assert result.explanations == [f'"image" is {said} text, not bytes.']


def test_raw_pixels_show_their_spread_of_sizes_and_channels():
    arrays = [pixels(40, 30), pixels(20, 50, mode="L")]
    records = [
        dict(zip(("height", "width", "channels"), a.shape, strict=True), image=a.tobytes())
        for a in arrays
    ]
    assert inspected(tf_write("a.tfrecord", records)).images["sizes"] == {
        "40x30x3": 1,
        "20x50x1": 1,
    }


def test_a_limit_samples_every_file_and_says_so():
    for split in ("test", "train"):
        tf_write(f"set/{split}.tfrecord", [{"label": split}] * 50)
    text = tfrec("inspect", "set", "--limit", 10).stdout
    assert "100 (train 50, test 50)" in text and "all below is from 10 records" in text
    assert inspected("set", limit=10).classes == {"train": 5, "test": 5}


def test_a_large_dataset_is_estimated_from_some_of_its_files(monkeypatch):
    for name in ("_COUNTED_BYTES", "_SMALL_DATASET"):
        monkeypatch.setattr(stats, name, 100)
    for number in range(100):
        tf_write(f"set/{number}.tfrecord", [{"n": 1}] * 10)
    result = inspected("set")
    assert (result.records, result.records_source, result.sampled) == (1000, "estimated", True)
    assert result.examined <= 320


def test_a_cut_file_shows_what_is_readable_and_fails():
    whole = tf_write("a.tfrecord", [{"n": n} for n in range(3)]).read_bytes()
    result = tfrec_json("inspect", write("a.tfrecord", whole[:-3]), code=1)
    assert (result["records"], list(result["features"])) == (2, ["n"])
    assert [found["code"] for found in result["findings"]] == ["truncated"]


def test_features_that_change_type_upset_nothing():
    odd = detection(xmin=["a"], label=["b"], text=[3], height="tall", filename=7, encoded=5)
    tf_write("a.tfrecord", [detection(), odd, detection(1)])
    assert inspected("a.tfrecord", html="page.html").features["image/height"]["types"] == [
        "bytes",
        "int64",
    ]
    assert "feature-type" in Path("page.html").read_text()


def test_data_cannot_steer_the_terminal():
    tf_write("a.tfrecord", [{HOSTILE: HOSTILE, "label": HOSTILE}])
    assert "\x1b" not in tfrec("inspect", "a.tfrecord", "--head", 1).stdout


def test_the_page_never_replaces_a_shard():
    before = tf_write("a.tfrecord", [{"n": 1}]).read_bytes()
    tfrec("inspect", "--html", "a.tfrecord", tf_write("b.tfrecord", [{"n": 2}]), code=2)
    assert Path("a.tfrecord").read_bytes() == before
