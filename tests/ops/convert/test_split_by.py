"""`--split-by` keeps a group together, and keeps it where it is as the data grows."""

import pytest

from tests.helpers.common import class_folders, shards, tf_examples, write
from tests.helpers.converting import photos
from tfrec_cli import TfrecError, convert, shard

RATIO = "train=0.8,val=0.2"


def visits(patients, name="t.csv", spelling="{}"):
    rows = (f"{spelling.format(patient)},{visit}\n" for visit in range(3) for patient in patients)
    return write(name, "patient,visit\n" + "".join(rows))


def splits_of(out, key="patient"):
    pairs = {
        (one[key][0], split)
        for split in ("train", "val")
        for one in tf_examples(shards(out, split))
    }
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def test_a_group_has_one_split_whatever_else_is_there():
    convert(visits(range(500)), "a", split_ratio=RATIO, split_by="patient")
    first = splits_of("a")
    assert 75 < list(first.values()).count("val") < 125
    grown = visits(range(900, 250, -1), "more.csv", "{}.0")
    convert(grown, "b", split_ratio="val=0.2,train=0.8", split_by="patient", where="visit>0")
    assert all(first.get(patient, split) == split for patient, split in splits_of("b").items())
    convert({"data": "a"}, "c", split_ratio=RATIO, split_by="patient")
    convert({"data": "a"}, "d", split_ratio=RATIO, split_by="patient", seed=1)
    assert splits_of("c") == first != splits_of("d")


def test_a_pattern_takes_the_group_from_a_name():
    photos(*(f"set/{label}/p{n}_{label}.jpg" for n in range(20) for label in "ab"))
    convert("set", "out", split_ratio=RATIO, split_by=r"filename~/(p\d+)_")
    found = {(name[2:-6], split) for name, split in splits_of("out", "filename").items()}
    assert len(found) == 20 and {split for _, split in found} == {"train", "val"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_by": "patient", "split_ratio": None}, "needs the shares"),
        ({"split_by": "patinet"}, 'did you mean "patient"'),
        ({"split_by": "patient~("}, "no regular expression"),
        ({"split_by": "patient~1"}, "t.csv:2: .* does not match the pattern"),
        ({"split_by": "patient"}, 't.csv:4: its "patient" is empty'),
    ],
)
def test_a_sample_without_a_group_stops_the_run(options, message):
    with pytest.raises(TfrecError, match=message):
        convert(visits([0, 1, ""]), "out", **{"split_ratio": RATIO} | options)


def test_a_class_keeps_its_split_when_its_id_changes():
    for out, names in (("a", "mnopqrst"), ("b", "amnopqrst")):
        photos(*(f"{out}-set/{name}/1.jpg" for name in names))
        convert(f"{out}-set", out, split_ratio="train=0.5,val=0.5", split_by="label")
    assert splits_of("a", "label_name").items() < splits_of("b", "label_name").items()


def test_shard_places_each_group_as_convert_does():
    convert(visits(range(100)), "whole")
    convert("t.csv", "a", split_ratio=RATIO, split_by="patient")
    shard("whole", "b", split_ratio=RATIO, split_by="patient")
    assert splits_of("a") == splits_of("b")


def test_what_limit_leaves_out_of_each_split_is_counted():
    result = convert(class_folders(each=5), "ds", split_ratio=RATIO, limit=3)
    assert result.splits == {"train": 3, "val": 2}
    assert result.not_stored == {"unselected records": 5}
