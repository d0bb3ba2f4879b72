"""`diff` compares content, whatever the order, the shards and the compression."""

import random
from collections import Counter

import pytest

from tests.helpers.common import class_folders, tf_write, tfrec, tfrec_json, write
from tests.helpers.reading import sequence_example
from tfrec_cli import TfrecError, convert, diff, inspect, shard
from tfrec_cli.ops.diff import command as operation
from tfrec_cli.records.example import Feature, serialize


def numbers(result):
    return result.added, result.removed, result.changed, result.moved


def test_order_shards_compression_and_the_order_of_keys_do_not_count():
    convert(class_folders(), "a", split_ratio="train=0.5,val=0.5")
    shard("a", "b", shuffle=True, shards=3, compression="gzip")
    assert tfrec("diff", "a", "b").stdout == "same: 8 records\n"
    x, y = (serialize({key: Feature("float", [float("nan")])}) for key in "xy")
    assert diff(tf_write("c.tfrecord", [x + y]), tf_write("d.tfrecord", [y + x])).same


@pytest.mark.parametrize("seed", range(5))
def test_random_changes_are_counted(seed, monkeypatch):
    monkeypatch.setattr(operation, "_LEAST_ROOM", 0)  # so that changes take several readings
    monkeypatch.setattr(operation, "_ROOM_A_RECORD", 1)
    chance, done, keys = random.Random(seed), Counter(), Counter()
    sides = {(side, split): [] for side in "ab" for split in ("train", "val")}
    for n in range(300):
        record, split = (
            {"filename": f"{n}.jpg", "x": n % 3, "y": [0.5]},
            chance.choice(["train", "val"]),
        )
        done.update(
            acts := chance.choice(
                [[], [], ["added"], ["removed"], ["changed"], ["moved"], ["changed", "moved"]]
            )
        )
        sides["a", split] += [record] * ("added" not in acts)
        if "changed" in acts:
            keys.update(edit := chance.choice([{"x": 1}, {"y": 1}, {"z": 1}, {"x": 1, "z": 1}]))
            record = record | dict.fromkeys(edit, "new")
        split = {"train": "val", "val": "train"}[split] if "moved" in acts else split
        sides["b", split] += [record] * ("removed" not in acts)
    for (side, split), records in sides.items():
        tf_write(f"{side}/{split}.tfrecord", chance.sample(records, len(records)))
    result = diff("a", "b")
    assert numbers(result) == tuple(done[act] for act in ("added", "removed", "changed", "moved"))
    assert (result.features, result.same, result.paired_by) == (keys, False, "filename")
    assert Counter(one["change"] for one in result.examples) == dict.fromkeys(done, 5)


def test_records_without_names_are_paired_by_content_or_by_a_key():
    old = tf_write("a.tfrecord", [{"id": 1, "x": 1}] * 3 + [{"id": 2, "x": 2}, b"\xff other"])
    new = tf_write("b.tfrecord", [{"id": 1, "x": 1}] * 2 + [{"id": 2, "x": 3}, b"\xff other"])
    assert numbers(diff(old, new)) == (1, 2, 0, 0)
    result = diff(old, new, key="id")
    assert numbers(result) == (0, 1, 1, 0)
    assert result.examples[1] == {
        "change": "changed",
        "name": "2",
        "old": {"path": "a.tfrecord", "record": 3, "split": "data"},
        "new": {"path": "b.tfrecord", "record": 2, "split": "data"},
        "features": {"x": {"old": 2, "new": 3}},
    }
    with pytest.raises(TfrecError, match='did you mean "id"'):
        diff(old, new, key="idd")


def test_feature_lists_are_compared():
    old, new = (
        sequence_example({"filename": "a"}, {"t": steps}) for steps in ([[1], [2]], [[1, 2]])
    )
    assert diff(tf_write("a.tfrecord", [old]), tf_write("b.tfrecord", [new])).features == {"t": 1}


def test_a_class_map_that_differs_is_a_difference():
    convert(class_folders(), "a")
    convert("photos", "b", classes=write("names.txt", "cat\ndog\neel\n"))
    result = tfrec_json("diff", "a", "b", code=1)
    assert (result["same"], result["classes"]) == (False, {"eel": {"old": None, "new": 2}})


def test_an_empty_file_and_a_file_without_a_split_can_be_compared():
    records = [{"n": n} for n in range(3)]
    assert diff(tf_write("train.tfrecord", records), tf_write("all.tfrecord", records)).same
    assert numbers(diff(tf_write("none.tfrecord", []), "all.tfrecord")) == (3, 0, 0, 0)
    assert numbers(diff("all.tfrecord", "none.tfrecord")) == (0, 3, 0, 0)
    assert inspect("all.tfrecord").records == 3
