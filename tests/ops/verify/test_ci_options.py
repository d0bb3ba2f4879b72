"""The options that fit `verify` into a pipeline."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.helpers.common import shards, tensorflow, tf_examples, tf_write, tfrec, tfrec_json, write
from tests.helpers.reading import detection, jpeg
from tfrec_cli import TfrecError, shard, verify
from tfrec_cli.ops.verify import spool


@pytest.fixture
def faulty():
    """Thirty boxes out of range, and one duplicate."""
    for part in range(3):
        records = [detection(10 * part + n, xmax=[1.5], filename="<a>\0\x1b") for n in range(10)]
        tf_write(f"set/train-{part}.tfrecord", records)
    tf_write("set/val.tfrecord", [detection(50)] * 2)
    return "set"


@pytest.mark.parametrize("workers", [1, 2])
def test_all_findings_lists_each_with_its_place(faulty, workers):
    result = tfrec_json("verify", faulty, "--deep", "--all-findings", "-j", workers, code=1)
    assert result["counts"] == {"box-range": 30, "duplicate": 1}
    assert result["splits"] == {"train": 30, "val": 2}
    *boxes, duplicate = result["findings"]
    expected = [(f"set/train-{part}.tfrecord", n) for part in range(3) for n in range(10)]
    assert [(one["path"], one["record"]) for one in boxes] == expected
    assert (duplicate["record"], duplicate["twin"]["record"]) == (1, 0)
    assert not any("twin" in one for one in boxes)


def test_findings_that_wait_in_files_come_back_the_same(faulty, monkeypatch):
    expected = verify(faulty, deep=True, all_findings=True, workers=1).findings
    monkeypatch.setattr(spool, "_HELD", 3)
    assert verify(faulty, deep=True, all_findings=True, workers=1).findings == expected


def test_a_fault_that_records_share_is_listed_for_each():
    tf_write("a.tfrecord", [{"a": 1} | ({} if n % 5 == 0 else {"b": 1}) for n in range(100)])
    assert verify("a.tfrecord", deep=True).counts == {"missing-feature": 20}
    findings = verify("a.tfrecord", deep=True, all_findings=True).findings
    assert [found.record for found in findings] == list(range(0, 100, 5))


def test_ignored_codes_pass_and_are_counted_in_a_note(faulty):
    assert not verify(faulty, deep=True, strict=True, ignore="box-range").ok
    result = verify(faulty, deep=True, strict=True, ignore="box-range,Duplicate")
    assert (result.ok, result.findings) == (True, [])
    assert result.notes == ["--ignore hides 31 findings: box-range 30, duplicate 1"]
    assert "box-range" in tfrec("verify", faulty, "--ignore", "box-rang", code=2).stderr


def test_ignoring_damage_does_not_let_an_empty_dataset_pass():
    result = verify(write("a.tfrecord", b"\1\2\3"), ignore="truncated,length-crc")
    assert [found.code for found in result.findings] == ["no-records"]


@pytest.mark.parametrize(
    ("counts", "messages"),
    [
        (["32", "train=30,val=2"], []),
        (["val=3"], ["2 records in val, where 3 are expected"]),
        (["test=0"], []),
        (["test=1"], ["0 records in test, where 1 are expected (the splits are: train, val)"]),
    ],
)
def test_counts_are_held_for_each_split(faulty, counts, messages):
    options = [word for one in counts for word in ("--expect-count", one)]
    result = tfrec_json("verify", faulty, *options, code=int(bool(messages)))
    assert [found["message"] for found in result["findings"]] == messages


@pytest.mark.parametrize("count", ["val=", "val=-1", "many", "val=1,val=2", "1.5"])
def test_a_count_that_is_none_is_refused(faulty, count):
    assert "--expect-count" in tfrec("verify", faulty, "--expect-count", count, code=2).stderr


def test_a_second_total_is_refused(faulty):
    error = tfrec("verify", faulty, "--expect-count", 3, "--expect-count", 32, code=2).stderr
    assert "the total is given twice" in error


def test_expected_features_keep_their_fixed_lengths():
    old = [detection(n) | {"fixed": [0.5] * 4, "free": [1] * (n + 1)} for n in range(2)]
    write("features.json", json.dumps(tfrec_json("inspect", tf_write("old.tfrecord", old))))
    new = detection(0, [(0.1, 0.1, 0.5, 0.5)] * 3) | {"fixed": [0.5] * 5, "free": [1] * 9}
    findings = verify(tf_write("new.tfrecord", [new]), expect_features="features.json").findings
    assert [found.message for found in findings] == ['"fixed" has 5 values, not 4']


def test_a_feature_without_a_kind_is_not_the_value_that_is_expected():
    write("features.json", json.dumps(tfrec_json("inspect", tf_write("old.tfrecord", [{"n": 1}]))))
    train = tensorflow().train
    null = train.Example(features=train.Features(feature={"n": train.Feature()}))
    tf_write("new.tfrecord", [{"n": 1}, null.SerializeToString()])
    assert [f.record for f in verify("new.tfrecord", expect_features="features.json").findings] == [
        1
    ]


@pytest.fixture
def patients():
    for split, numbers in {"train": [1, 2, 2, 3], "val": [2, 4]}.items():
        records = [
            {"image": jpeg(10 * len(split) + place), "patient": n, "filename": f"p{n}_{place}.jpg"}
            for place, n in enumerate(numbers)
        ]
        tf_write(f"set/{split}.tfrecord", records)
    return "set"


@pytest.mark.parametrize("group", ["patient", r"filename~^p(\d+)_"])
def test_a_group_in_two_splits_fails_and_can_be_dropped(patients, group):
    result = verify(patients, group_by=group)
    assert [(f.code, f.record, f.twin["path"]) for f in result.findings] == [
        ("group-leak", record, "set/val.tfrecord") for record in (1, 2)
    ]
    assert not result.ok
    shard(patients, "out", drop="group-leak", group_by=group)
    assert [one["patient"] for one in tf_examples(shards("out", "train"))] == [[1], [3]]
    assert verify("out", group_by=group).ok


@pytest.mark.parametrize("group", ["patinet", "filename~^video"])
def test_a_group_that_no_record_has_does_not_pass(patients, group):
    with pytest.raises(TfrecError, match="--group-by"):
        verify(patients, group_by=group)


def test_junit_has_a_test_for_each_code_and_keeps_text_as_text(faulty):
    tfrec("verify", faulty, "--deep", "--ignore", "box-empty", "--junit", "report.xml", code=1)
    suite = ElementTree.parse("report.xml").find("testsuite")
    cases = {case.get("name"): [part.tag for part in case] for case in suite}
    assert {name: tags for name, tags in cases.items() if tags} == {
        "box-range": ["failure"],
        "box-empty": ["skipped"],
        "duplicate": ["system-out"],
    }
    assert "corrupt-jpeg" in cases and "near-leak" not in cases
    assert (suite.get("tests"), suite.get("failures")) == (str(len(cases)), "1")
    assert "(<a>" in suite.find("testcase/failure").text


def test_a_run_that_stops_leaves_no_earlier_report_and_removes_nothing_else(faulty):
    assert verify(faulty, junit="report.xml") and Path("report.xml").exists()
    for name in ("report.xml", write("notes.xml", "<notes/>")):
        tfrec("verify", faulty, "--group-by", "nothing", "--junit", name, code=1)
    assert [path.name for path in Path().glob("*.xml")] == ["notes.xml"]


def test_junit_never_replaces_a_shard(faulty):
    before = Path("set/val.tfrecord").read_bytes()
    tfrec("verify", "--junit", "set/val.tfrecord", faulty, code=2)
    assert Path("set/val.tfrecord").read_bytes() == before
