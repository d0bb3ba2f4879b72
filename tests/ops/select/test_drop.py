"""`--drop` leaves out just the records for which `verify` has a finding."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    class_folders,
    encoded,
    picture,
    problems,
    shards,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.media import wav
from tests.helpers.reading import detection, jpeg, png
from tests.helpers.tfds import loaded, prepared
from tfrec_cli import TfrecError, convert, count, extract, shard, verify
from tfrec_cli.core.diagnostics import CODES, FILE_CODES, RANKED_CODES

MASK = "image/segmentation/class/encoded"
TESTED_ALONE = (
    "tfds-unreadable",
    "step-count",
    "raw-as-text",
    "conflicting-labels",
    "group-leak",
    "unseen-class",
    *RANKED_CODES,
)


def sound(seed, **changes):
    others = {MASK: png(np.zeros((32, 48), np.uint8)), "year": 2020, "voice": wav()}
    others |= {"image/source_id": str(seed), "weight": 1.0, "embedding": [0.5] * 16}
    return detection(seed, **changes) | others


def outlined(seed, x, y):
    lists = {"x": x, "y": y, "ring_size": [len(x)], "num": [1]}
    return sound(seed) | {f"image/object/polygon/{key}": one for key, one in lists.items()}


def palette_mask():
    (image := Image.new("P", (48, 32))).putpalette([0, 0, 0, 255, 0, 0])
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def planted():
    """One record for each code. Its file name is the code."""
    faults = {
        "payload-crc": sound(100),
        "missing-feature": {key: value for key, value in sound(101).items() if key != "year"},
        "optional-feature": sound(102) | {"note": "odd"},
        "feature-type": sound(103) | {"year": "2020"},
        "bad-image": sound(104, encoded=jpeg(104)[:-200]),
        "risky-image": sound(105, encoded=encoded(picture(seed=105), "GIF")),
        "bad-file": sound(117) | {"voice": wav()[:-40]},
        "image-as-text": sound(106, encoded=base64.b64encode(jpeg(106))),
        "size-mismatch": sound(107, width=50),
        "label-range": sound(108, label=[9]),
        "unlabelled-object": sound(109, label=[0], text=[""]),
        "label-conflict": sound(110, text=["dog"]),
        "box-range": sound(111, xmax=[30.0]),
        "box-reversed": sound(112, xmin=[0.9]),
        "box-empty": sound(113, xmin=[0.75]),
        "box-lists": sound(114, ymin=[0.1, 0.2]),
        "keypoint-range": sound(131) | {f"image/object/keypoint/{axis}": [9.0] for axis in "xy"},
        "polygon-points": outlined(132, [0.25, 0.75], [0.25, 0.5]),
        "polygon-range": outlined(133, [0.25, 1.5, 0.5], [0.25, 0.25, 0.5]),
        "polygon-box": outlined(134, [0.25, 0.75, 0.5], [0.75, 0.75, 1.0]),
        "mask-size": sound(115) | {MASK: png(np.zeros((8, 8), np.uint8))},
        "mask-palette": sound(116) | {MASK: palette_mask()},
        "corrupt-jpeg": sound(118, encoded=jpeg(118)[:-200] + b"\xff\xd9"),
        "odd-jpeg": sound(119, encoded=jpeg(119).replace(b"\xff\xda", b"junk\xff\xda")),
        "non-finite": sound(120) | {"weight": float("nan")},
        "odd-length": sound(121) | {"embedding": [0.5] * 15},
        "mask-channels": sound(122) | {MASK: png(np.asarray(picture()))},
        "mask-range": sound(123) | {MASK: encoded(picture(mode="L"))},
        "mask-ignored": sound(124) | {MASK: png(np.eye(32, 48, dtype=np.uint8) * 255)},
        "duplicate-id": sound(125) | {"image/source_id": "2"},
        "near-duplicate": sound(126, encoded=encoded(picture(seed=3), quality=40)),
        "near-leak": sound(127, encoded=encoded(picture(seed=51), quality=40)),
        "blank-image": sound(128, encoded=encoded(Image.new("RGB", (48, 32)))),
        "duplicate-box": sound(129, boxes=[(0.1, 0.1, 0.5, 0.5)] * 2),
        "tiny-box": sound(130, xmax=[0.26]),
        "duplicate": sound(1),
        "split-leak": sound(50),
    }
    records = [record | {"image/filename": code} for code, record in faults.items()]
    # The conflict comes first, where it could pass for the right name.
    records.sort(key=lambda record: record["image/filename"] != "label-conflict")
    good = [sound(seed) for seed in range(20)]
    path = tf_write("in/train.tfrecord", [records[0], *good, *records[1:], b"\xff no Example"])
    data = bytearray(path.read_bytes())
    data[data.index(b"payload-crc") + 8] ^= 1
    path.write_bytes(data)
    tf_write("in/val.tfrecord", [sound(50), sound(51)])
    write("in/label_map.pbtxt", "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' }")
    return {*faults, "bad-payload"}


@pytest.mark.parametrize("command", [shard, convert])
def test_a_set_with_one_fault_of_each_kind_passes_strictly_afterwards(command):
    codes = planted()
    assert codes == CODES.keys() - {*FILE_CODES, *TESTED_ALONE}
    assert codes <= verify("in", lint=True, workers=1).counts.keys()
    result = command("in", "out", drop=",".join(codes))
    assert verify("out", lint=True, strict=True).findings == []
    assert result.splits == {"train": 20, "val": 2}
    assert tf_examples(shards("out", "train")) == tf_examples(
        tf_write("good", map(sound, range(20)))
    )
    assert sorted(row["code"] for row in problems("out")) == sorted(codes)
    for row in problems("out"):
        assert "payload" in row["code"] or f"({row['code']})" in row["message"]
        assert (row["action"], row["path"]) == ("dropped", "in/train.tfrecord")


@pytest.mark.slow
def test_each_code_drops_only_its_own_record():
    codes = planted()
    included = {"near-duplicate": ["duplicate"], "near-leak": ["split-leak"]}
    for code in codes - {"payload-crc"}:
        shard("in", code, drop=["payload-crc", "label-conflict", code])
        expected = {"payload-crc", "label-conflict", code, *included.get(code, [])}
        assert sorted(row["code"] for row in problems(code)) == sorted(expected)


def test_errors_and_warnings_name_all_of_theirs():
    errors = [code for code in planted() if CODES[code][0] == "error"]
    assert count("in", drop="errors") == 60 - len(errors)
    assert extract("in", "out", drop="errors,warnings,lint").records == 22
    assert len(problems("out")) == 38
    assert count("in", drop="errors,warnings") == 27
    with pytest.raises(TfrecError, match="checksum"):
        shard("in", "other", drop="duplicate")


def test_a_held_out_record_of_an_unseen_class_is_dropped():
    tf_write("in/train.tfrecord", [sound(0)])
    tf_write("in/val.tfrecord", [sound(1), sound(2, label=[2], text=["dog"])])
    assert shard("in", "out", drop="unseen-class").splits == {"train": 1, "val": 1}
    assert verify("out", lint=True).findings == []


def test_a_damaged_record_explains_its_manifests_checksum():
    convert(class_folders(), "ds")
    data = bytearray(shards("ds")[0].read_bytes())
    data[200] ^= 1
    shards("ds")[0].write_bytes(data)
    assert shard("ds", "a", drop="errors").records == convert("ds", "b", drop="errors").records == 7


def images(folder, split):
    return [example["n"][0] for example in tf_examples(shards(folder, split))]


@pytest.fixture
def twins():
    for split, seeds in {"train": [0, 0, 1, 1, 2, 3], "val": [1, 1, 2], "test": [2]}.items():
        records = [
            {"image": jpeg(seed), "n": 10 * seed + place} for place, seed in enumerate(seeds)
        ]
        tf_write(f"in/{split}.tfrecord", records)


@pytest.mark.parametrize(
    ("options", "train", "val"),
    [
        ({"drop": "duplicate"}, [0, 12, 24, 35], [10, 22]),
        ({"drop": "split-leak"}, [0, 1, 35], [10, 11]),
        ({"drop": "duplicate,split-leak"}, [0, 35], [10]),
        ({"drop": "duplicate", "where": "n!=0"}, [1, 12, 24, 35], [10, 22]),
        ({"drop": "split-leak", "split": "train"}, [0, 1, 35], None),
        ({"drop": "split-leak", "where": "split=train"}, [0, 1, 35], None),
    ],
)
def test_the_first_and_the_held_out_copy_stay(twins, options, train, val):
    result = shard("in", "out", **options)
    assert images("out", "train") == train
    assert (images("out", "val") if "val" in result.splits else None) == val


@pytest.mark.parametrize("command", [shard, convert])
def test_no_leak_is_made_by_dividing(command):
    tf_write("a.tfrecord", [{"image": jpeg(n % 10), "n": n} for n in range(40)])
    options = {"drop": "split-leak", "split_ratio": "train=0.5,val=0.5"}
    assert command("a.tfrecord", "out", **options).splits == {"train": 20, "val": 20}
    train, val = ({r["image"][0] for r in tf_examples(shards("out", s))} for s in ("train", "val"))
    assert not train & val
    assert command("a.tfrecord", "hashed", split_by="n", **options).records == 10


def test_image_files_are_dropped_by_the_same_codes():
    write(class_folders() / "cat/again.jpg", Path("photos/cat/0.jpg").read_bytes())
    write("photos/dog/cut.jpg", jpeg()[:-200])
    assert convert("photos", "out", drop="duplicate,errors", resize=16).records == 8
    rows = {row["path"]: row for row in problems("out")}
    assert {path: row["code"] for path, row in rows.items()} == {
        "photos/cat/again.jpg": "duplicate",
        "photos/dog/cut.jpg": "bad-image",
    }
    assert rows["photos/cat/again.jpg"]["message"] == "the same image as photos/cat/0.jpg"


def test_raw_pixels_as_text_are_dropped():
    raw = base64.b64encode(np.asarray(picture()).tobytes())
    tf_write("a.tfrecord", [{"image": raw, "height": 32, "width": 48}])
    with pytest.raises(TfrecError, match=r"takes 1 record, such as .* base64 text"):
        shard("a.tfrecord", "out", drop="raw-as-text")


@pytest.mark.slow
@pytest.mark.parametrize("command", [shard, convert])
def test_episodes_that_tfds_cannot_read_are_dropped(command):
    def features(f):
        return {"steps": f.Dataset({"a": f.Tensor(shape=(2,), dtype=np.int64), "b": np.int64})}

    folder = prepared(features, train=[{"steps": []}] * 3)
    records = [{"steps/a": list(range(count)), "steps/b": [5, 6]} for count in (3, 4, 6)]
    tf_write(f"{folder}/toy-train.tfrecord-00000-of-00001", records)
    command(folder, "out", drop="errors")
    assert [row["code"] for row in problems("out")] == ["tfds-unreadable", "step-count"]
    assert [one["steps"]["a"].tolist() for one in loaded("out")] == [[[0, 1], [2, 3]]]
