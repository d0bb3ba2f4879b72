"""The readers that `inspect --code` prints run as they are, and give the right values."""

import base64
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.common import class_folders, tf_write, tfrec, write
from tests.helpers.reading import (
    LANGUAGES,
    detection,
    inspected,
    jpeg,
    pixels,
    png,
    run_reader,
    sequence_example,
)

ONE, TWO, WIDE = pixels(seed=1), pixels(seed=2), pixels(60, 20, seed=3)
MASK = ONE[..., :1] // 64
DEEP_MASK = MASK.astype("u2") * 300
SIZE = {"height": 32, "width": 48}
# name: the records, a key, and the value that it has in the last record
LAYOUTS = {
    "encoded": ([{"x": png(ONE)}, {"x": png(WIDE)}], "x", WIDE),
    "gray": ([{"x": png(ONE[..., 0])}], "x", ONE[..., :1]),
    "base64": ([{"x": base64.b64encode(png(ONE))}], "x", ONE),
    "raw, guessed": ([{"x": ONE.tobytes()}, {"x": TWO.tobytes()}], "x", TWO),
    "raw float64": ([{"x": (ONE / 255).tobytes()}], "x", ONE / 255),
    "raw, sized": (
        [{"x": ONE.tobytes()} | SIZE, {"x": WIDE.tobytes(), "height": 20, "width": 60}],
        "x",
        WIDE,
    ),
    "planar": ([{"x": ONE.transpose(2, 0, 1).tobytes(), "shape": [3, 32, 48]}], "x", ONE),
    "numbers": ([{"x": ONE.ravel().tolist()}], "x", ONE),
    "optional numbers": ([SIZE, {"x": ONE.ravel().tolist()} | SIZE], "x", ONE),
    "optional image": ([{"y": 1}, {"x": png(ONE)}], "x", ONE),
    "blank image": ([{"x": b""}, {"x": png(ONE)}], "x", ONE),
    "raw mask": ([{"x": ONE.tobytes(), "mask": MASK.tobytes()} | SIZE], "mask", MASK),
    "16-bit mask": ([{"x": jpeg(), "mask": png(DEEP_MASK[..., 0])}], "mask", DEEP_MASK),
    "images of mixed sizes": (
        [{"y": 1}, {"x": [png(ONE), png(WIDE)]}, {"x": [png(ONE), png(TWO)]}],
        "x",
        [ONE, TWO],
    ),
    "boxes": (
        [detection(boxes=[(0.0, 0.0, 1.0, 1.0)] * 2), detection()],
        "image/object/bbox/xmax",
        [0.75],
    ),
    "optional list": ([{"y": 1}, {"y": 2, "x": [4, 5]}], "x", [4, 5]),
    "changing type": ([{"x": 1, "y": 1}, {"x": "a", "y": 2}], "y", 2),
}


def as_array(value):
    value = value.to_tensor() if hasattr(value, "to_tensor") else value
    if isinstance(value, list):
        return np.array([np.asarray(one) for one in value])
    return np.asarray(value)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_decoded_under_its_own_key(layout, language):
    records, key, expected = LAYOUTS[layout]
    examples = run_reader(tf_write("a.tfrecord", records), language)
    assert len(examples) == len(records)
    assert np.array_equal(as_array(examples[-1][key]), expected)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("store", [png, np.ndarray.tobytes])
def test_frames_and_ragged_steps_are_read(language, store):
    lists = {"frames": [store(ONE), store(TWO)], "words": [[1], [2, 3]]}
    (example,) = run_reader(tf_write("a.tfrecord", [sequence_example({"id": 4}, lists)]), language)
    assert np.array_equal(as_array(example["frames"]), [ONE, TWO])
    assert [np.asarray(step).tolist() for step in example["words"]] == [[1], [2, 3]]


@pytest.mark.parametrize("language", LANGUAGES)
def test_files_of_mixed_compression_are_all_read(language):
    for number, compression in enumerate(["", "GZIP", "ZLIB"] * 4):
        tf_write(f"set/{number}.tfrecord", [{"n": number}], compression)
    assert sorted(int(one["n"]) for one in run_reader("set", language)) == list(range(12))


@pytest.mark.parametrize("language", LANGUAGES)
def test_many_shards_become_a_pattern(language):
    for number in range(12):
        tf_write(f"set/train-{number:05}-of-00012.tfrecord", [{"n": number}])
    assert "/set/train-000*-of-00012.tfrecord" in inspected("set", code=language).code
    assert [int(one["n"]) for one in run_reader("set", language)] == list(range(12))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.unix
def test_keys_and_file_names_stay_text(language):
    keys = ['a"b', "a'b\\", "two\nlines", '"""+1/0#', "<script>", "{x}", "猫\u2028"]
    path = tf_write(
        'it\'s "{a}"\n.tfrecord',
        [
            dict.fromkeys(keys, png(ONE)) | {"\n1/0": 1},
            dict.fromkeys(keys, png(ONE)) | {"\n1/0": "a"},
        ],
    )
    module = {}
    exec(tfrec("inspect", path, "--code", language).stdout, module)
    example = next(iter(module["dataset"]()))
    assert all(np.array_equal(as_array(example[key]), ONE) for key in keys)


def test_the_torch_reader_is_printed_without_torch():
    code = inspected(tf_write("a.tfrecord", [{"x": png(ONE[..., 0])}]), code="torch").code
    assert 'Decoder(FILES, color={"x": "gray"}, wrap=torch.from_numpy)' in code
    compile(code, "reader.py", "exec")


@pytest.mark.torch
def test_the_torch_reader_tells_lists_by_the_split_that_it_reads():
    tf_write("set/test-00000-of-00001.tfrecord", [{"label": [], "tags": [7]}] * 100)
    tf_write("set/train-00000-of-00001.tfrecord", [{"label": 3, "tags": t} for t in ([7], [7, 8])])
    exec(inspected("set", code="torch").code, module := {})
    assert next(iter(module["dataset"]("train"))) == {"label": 3, "tags": [7]}


@pytest.mark.torch
def test_the_torch_reader_has_what_the_user_said_and_what_only_late_records_show():
    tf_write("a.tfrecord", [{"x": ONE.tobytes()}])
    exec(inspected("a.tfrecord", code="torch", shape="48,32,3").code, module := {})
    assert next(iter(module["dataset"]()))["x"].shape == (48, 32, 3)
    late = tf_write("b.tfrecord", [{"x": png(ONE[..., 0])}] * 200 + [{"x": [png(ONE), b""]}])
    first, *_, last = run_reader(late, "torch")
    assert first["x"][0].shape == (32, 48, 3)
    assert np.array_equal(last["x"][0], ONE) and last["x"][1] == b""


@pytest.mark.torch
def test_the_torch_reader_of_a_described_dataset_is_a_dataset_that_outlives_an_append():
    from torch.utils.data import DataLoader

    tfrec("convert", class_folders(each=5), "-o", "out", "--split-ratio", "train=0.8,val=0.2")
    exec(inspected("out", code="torch").code, module := {})
    write("more/eel/0.jpg", jpeg(99))
    tfrec("convert", "train=more", "-o", "out", "--append", "--from", "folders")
    (batch,) = DataLoader(module["dataset"]("train", resize=(20, 10)), 32, shuffle=True)
    assert batch["image"].shape == (9, 10, 20, 3)
    assert sorted(batch["label"].tolist()) == [0] * 4 + [1] * 4 + [2]


@pytest.mark.torch
def test_the_torch_reader_stacks_all_that_has_one_shape():
    from torch.utils.data import DataLoader

    write("set/a.jpg", jpeg(0)), write("set/b.jpg", jpeg(1))
    rows = "a.jpg,cat,6,2,20,20,5", "b.jpg,cat,12,2,20,20,", "b.jpg,cat,24,2,30,20,"
    write("set/boxes.csv", "\n".join(("file,class,xmin,ymin,xmax,ymax,age", *rows)))
    tfrec("convert", "set/boxes.csv", "-o", "out", "--no-shuffle")
    exec(inspected("out", code="torch").code, module := {})
    (batch,) = DataLoader(module["dataset"](), 2, collate_fn=module["collate"])
    assert batch["image/encoded"].shape == (2, 32, 48, 3)
    assert [one.tolist() for one in batch["image/object/bbox/xmin"]] == [[0.125], [0.25, 0.5]]
    assert [one.tolist() for one in batch["age"]] == [[5], []]


@pytest.mark.torch
def test_the_torch_reader_shares_the_records_among_workers():
    tf_write("a.tfrecord", [{"image": jpeg(n), "label": n} for n in range(6)])
    write("reader.py", tfrec("inspect", "a.tfrecord", "--code", "torch").stdout)
    script = (
        "import reader, torch\n"
        "loader = torch.utils.data.DataLoader(reader.dataset(), batch_size=3, num_workers=2)\n"
        "print([[batch['label'].tolist(), list(batch['image'].shape)] for batch in loader])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert json.loads(printed) == [[[0, 2, 4], [3, 32, 48, 3]], [[1, 3, 5], [3, 32, 48, 3]]]


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_real_file_is_read(data, language):
    listed = json.loads((data / "records.json").read_text())
    counts = {data / "records" / one["file"]: one["records"] for one in listed}
    counts[data / "sets/boxcsv_raccoon/data/test.record"] = 40
    counts[data / "sets/list_caffe_windows/dataset/record/test224.tfrecords"] = 10
    for path, records in counts.items():
        examples, images = run_reader(path, language), inspected(path).images
        assert len(examples) == records, path
        assert not images or len(examples[0][images["key"]].shape) == 3, path


def test_a_reader_of_standard_input_is_refused():
    assert b"needs their names" in tfrec("inspect", "-", "--code", "tf", input=b"", code=2).stderr
