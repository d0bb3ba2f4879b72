"""`--where 'A!={B}'`, the key `record`, and `--per-class`."""

from collections import Counter
from pathlib import Path

import pytest

from tests.helpers.common import class_folders, shards, tf_examples, tf_write, tfrec, write
from tests.helpers.reading import detection
from tfrec_cli import TfrecError, UsageError, convert, count, extract, shard, verify

NAMES = ["cat", "dog", "eel"]


def predictions():
    """Every fourth is wrong."""
    records = []
    for n in range(12):
        guess = (n + (n % 4 == 0)) % 3
        own = {"label": n % 3, "label_name": NAMES[n % 3], "low": n, "high": 5.5}
        records.append(own | {"pred": NAMES[guess], "pred_id": guess, "as_text": str(guess)})
    return tf_write("a.tfrecord", records)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("pred!={label_name}", 3),
        ("pred != {label}", 3),
        ("label=={pred}", 9),
        ("pred_id!={label}", 3),
        ("as_text={pred_id}", 12),
        ("as_text!={label}", 3),
        ("low<{high}", 6),
        ("high<={low}", 6),
    ],
)
def test_two_features_are_compared(condition, expected):
    assert count(predictions(), where=condition) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("pred!=label_name", "write 'pred!={label_name}'"),
        ("pred=label", "write 'pred={label}'"),
        ("low<high", "write 'low<{high}'"),
        ("pred!={lable}", 'did you mean "label"'),
        ("pred_id!={label_name}", "one holds numbers and the other words"),
    ],
)
def test_a_comparison_that_cannot_be_meant_stops(condition, message):
    assert message in tfrec("count", predictions(), "--where", condition, code=1).stderr


def test_classes_that_are_named_by_numbers_need_a_word_on_what_is_meant():
    records = [{"label": n, "label_name": str(n + 1), "name": n + 1, "number": n} for n in range(4)]
    path = tf_write("a.tfrecord", records)
    with pytest.raises(TfrecError, match="write label_name or label_id"):
        count(path, where="name!={label}")
    assert count(path, where="name={label_name}") == count(path, where="number={label_id}") == 4


def test_words_cannot_be_compared_with_classes_that_have_no_names():
    with pytest.raises(TfrecError, match="one holds numbers and the other words"):
        count(tf_write("a.tfrecord", [{"label": 0, "pred": "cat"}]), where="pred={label}")


def test_a_value_may_be_named_like_a_feature_or_have_braces():
    path = tf_write("a.tfrecord", [{"kind": one, "note": "x"} for one in ("note", "{id}", "other")])
    assert count(path, where="kind!=note") == 2
    assert count(path, where="kind in {id}") == 1


def test_lists_go_value_by_value():
    boxes = [(0.1, 0.1, 0.2, 0.2), (0.5, 0.5, 0.9, 0.9)]
    path = tf_write("a.tfrecord", [detection(0, boxes), detection(1, boxes, xmin=[0.3, 0.5])])
    assert count(path, where="image/object/bbox/xmin>{image/object/bbox/xmax}") == 1


def test_a_source_is_filtered_by_two_of_its_columns():
    class_folders(each=1)
    write("t.csv", "file,label,pred\nphotos/cat/0.jpg,cat,dog\nphotos/dog/0.jpg,dog,dog\n")
    convert("t.csv", "out", where="pred!={label}")
    assert [one["label_name"] for one in tf_examples(shards("out"))] == [[b"cat"]]


def numbered():
    for split, sizes in (("train", (3, 4)), ("val", (2,))):
        for index, size in enumerate(sizes):
            start = sum(sizes[:index])
            records = [{"tag": f"{split}{start + n}", "label": n % 2} for n in range(size)]
            tf_write(f"ds/{split}-{index:05}-of-{len(sizes):05}.tfrecord", records)
    return "ds"


def ids(folder):
    return sorted(one["tag"][0].decode() for one in tf_examples(shards(folder)))


@pytest.mark.parametrize("command", [shard, convert])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("record=train/4", ["train4"]),
        ("record in train/0,val/1", ["train0", "val1"]),
        ("record>=5", ["train5", "train6"]),
        ("record!~^train/[1-6]", ["train0", "val0", "val1"]),
    ],
)
def test_a_record_is_found_by_its_split_and_number(command, condition, expected):
    command(numbered(), "out", where=condition)
    assert ids("out") == expected
    assert extract("ds", "out.jsonl", where=condition).records == len(expected)


@pytest.mark.parametrize(
    "condition", ["record!=train/7", "record not in train/1,test/0", "record!=1"]
)
def test_a_number_that_no_record_has_stops(condition):
    with pytest.raises(TfrecError, match='no "record" matches'):
        count(numbered(), where=condition)


def test_a_bare_number_will_do_in_one_split_and_a_feature_of_that_name_comes_first():
    assert count(numbered(), split="val", where="record!=1") == 1
    assert count(tf_write("a.tfrecord", [{"record": 5}, {"record": 5}]), where="record=5") == 2
    with pytest.raises(UsageError, match="one intact dataset"):
        convert(class_folders(), "out", where="record=0")


@pytest.mark.parametrize("on", [None, "record"])
def test_join_finds_records_by_number_and_passes_over_notes(on):
    write("fixes.csv", "record,label,#why\ntrain/4,0,blurred\nval/0,1,\n")
    convert(numbered(), "out", join="fixes.csv", on=on)
    before, after = (tf_examples(shards(one)) for one in ("ds", "out"))
    assert [new for old, new in zip(before, after, strict=True) if old != new] == [
        {"tag": [b"train4"], "label": [0]},
        {"tag": [b"val0"], "label": [1]},
    ]


def test_a_table_without_suspects_changes_nothing():
    write("fixes.csv", "record,label,#given,#code,#score,#checksum\n")
    convert(numbered(), "out", join="fixes.csv")
    assert tf_examples(shards("out")) == tf_examples(shards("ds"))


def test_numbers_are_refused_for_several_sources():
    write("fixes.csv", "record,label\n0,1\n")
    paths = [tf_write(f"{name}.tfrecord", [{"label": 0}]) for name in "ab"]
    with pytest.raises(UsageError, match="give several files as their folder"):
        convert(paths, "out", join="fixes.csv")


def test_a_finding_gives_the_key_of_a_record_without_a_name():
    numbered()
    tf_write(
        "ds/train-00001-of-00002.tfrecord", [{"tag": "a", "label": 0}, {"tag": "b", "label": -7}]
    )
    (found,) = verify("ds", deep=True).findings
    assert (found.record, found.record_key) == (1, "train/4") and "(train/4)" in str(found)


@pytest.mark.parametrize(
    ("row", "message"),
    [("0.jpg,1,dog", "names object 1"), ("0.jpg,-1,dog", "no object's number")],
)
def test_an_object_that_is_not_there_cannot_be_mended(row, message):
    write("fixes.csv", f"filename,object_index,label\n{row}\n")
    with pytest.raises(TfrecError) as error:
        convert(tf_write("a.tfrecord", [detection()]), "out", join="fixes.csv")
    assert message in f"{error.value} {error.value.details}"


def classes_in(folder, split):
    return Counter(one["label_name"][0].decode() for one in tf_examples(shards(folder, split)))


@pytest.mark.parametrize("command", [shard, convert])
def test_per_class_caps_the_training_split_after_it_is_made(command):
    class_folders(each=20), class_folders(classes=["eel"], each=4)
    convert("photos", "ds")
    result = command("ds", "out", per_class=5, split_ratio="train=0.5,val=0.5")
    assert classes_in("out", "train") == {"cat": 5, "dog": 5, "eel": 2}
    assert classes_in("out", "val") == {"cat": 10, "dog": 10, "eel": 2}
    assert result.not_stored == {"unselected records": 10}
    assert count("ds", per_class=3, by="label_name").counts == dict.fromkeys(NAMES, 3)
    assert extract("ds", "images", per_class=1, seed=1).records == 3
    assert len(list(Path("images").rglob("*.jpg"))) == 3


def test_per_class_counts_merged_classes_together():
    convert(class_folders(each=6), "out", per_class=4, map_class="dog=cat")
    assert classes_in("out", "data") == {"cat": 4}


def test_per_class_keeps_the_rare_objects_and_never_exceeds_its_limit():
    box = (0.1, 0.1, 0.5, 0.5)
    both = detection(99, [box] * 2, label=[1, 2], text=["cat", "dog"])
    shard(tf_write("a.tfrecord", [*map(detection, range(20)), both]), "out", per_class=3)
    found = [one["image/object/class/label"] for one in tf_examples(shards("out"))]
    assert sorted(found) == [[1], [1], [1, 2]]


def test_per_class_is_refused_where_it_could_do_nothing():
    with pytest.raises(UsageError, match="no record of data has a label"):
        count(tf_write("a.tfrecord", [{"x": 1}]), per_class=1)
    with pytest.raises(UsageError, match="leaves val alone"):
        count(numbered(), split="val", per_class=1)
