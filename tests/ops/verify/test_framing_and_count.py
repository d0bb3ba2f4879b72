import gzip
import json
import os
from itertools import accumulate
from pathlib import Path

import pytest

import tfrec_cli
from tests.helpers.common import (
    class_folders,
    shards,
    tf_payloads,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tfrec_cli.dataset.finder import DatasetOptions, find_dataset
from tfrec_cli.ops.verify import ranges
from tfrec_cli.pipeline.executors.base import InlineExecutor
from tfrec_cli.records.framing import frame

PAYLOADS = [b"first", b"", b"a third, longer payload", b"first"]
STARTS = list(accumulate((len(payload) + 16 for payload in PAYLOADS), initial=0))


def findings(*arguments, code=1):
    result = tfrec_json("verify", *arguments, code=code)
    assert result["ok"] == (code == 0)
    return [(found["code"], Path(found["path"]).name) for found in result["findings"]]


@pytest.fixture
def converted():
    tfrec("convert", class_folders(), "-o", "out", "--shards", 3)
    return shards("out")


def test_flipping_any_byte_is_found_at_its_record():
    sound = tf_write("a.tfrecord", PAYLOADS).read_bytes()
    for position in range(len(sound)):
        record = sum(start <= position for start in STARTS) - 1
        for flip in (0x01, 0x80, 0xFF):
            data = bytearray(sound)
            data[position] ^= flip
            result = tfrec_cli.verify(write("a.tfrecord", bytes(data)))
            code = "length-crc" if position < STARTS[record] + 12 else "payload-crc"
            assert not result.ok
            assert [(f.code, f.record, f.offset) for f in result.findings] == [
                (code, record, STARTS[record])
            ]


def test_cutting_anywhere_but_between_records_is_found():
    sound = tf_write("a.tfrecord", PAYLOADS).read_bytes()
    for length in range(1, len(sound) + 1):
        result = tfrec_cli.verify(write("a.tfrecord", sound[:length]))
        assert [found.code for found in result.findings] == (
            [] if length in STARTS else ["truncated"]
        )


def test_a_cut_header_is_an_error_though_tensorflow_sees_a_normal_end():
    path = write("a.tfrecord", tf_write("whole", PAYLOADS).read_bytes()[: STARTS[2] + 5])
    assert tf_payloads(path) == PAYLOADS[:2]
    assert findings(path) == [("truncated", "a.tfrecord")]
    result = tfrec("count", path, code=1)
    assert result.stdout == ""
    assert (
        "a.tfrecord: record 2 at byte 37: the file is cut short: it ends 5 bytes into"
        in result.stderr
    )


def test_a_flip_in_the_second_shard_names_file_record_offset_and_checksum():
    tf_write("d/x-00000-of-00002", PAYLOADS)
    path = tf_write("d/x-00001-of-00002", PAYLOADS)
    write(path, path.read_bytes().replace(b"third", b"thirt"))
    assert (
        "d/x-00001-of-00002: record 2 at byte 37: the payload's checksum"
        in tfrec("verify", "d", code=1).stdout
    )
    assert tfrec_json("verify", "d", code=1)["records"] == 8


def test_a_flood_of_findings_is_summarised():
    path = tf_write("a.tfrecord", [b"payload"] * 500)
    write(path, path.read_bytes().replace(b"payload", b"Payload"))
    listed = tfrec_json("verify", path, code=1)["findings"]
    assert len(listed) == 11
    assert "490 more" in listed[-1]["message"]


def test_real_files_from_other_projects(data):
    kinds = {"Example": "example", "SequenceExample": "sequence_example"}
    for known in json.loads((data / "records.json").read_text()):
        path = data / "records" / known["file"]
        summary = tfrec_json("inspect", path)
        assert tfrec_cli.count(path).records == summary["records"] == known["records"]
        assert summary["payload"] == kinds.get(known["payload"], "other")
        assert summary["features"].keys() == known["features"].keys()
        assert tfrec_cli.verify(path, strict=True).ok


def test_a_missing_shard_fails_only_verify(converted):
    converted[1].unlink()
    assert findings("out") == [("missing-shard", converted[1].name)]
    result = tfrec("count", "out")
    assert result.stdout == "5\n"
    assert converted[1].name in result.stderr
    assert findings(converted[0], code=0) == findings("out/data-*", code=0) == []
    Path("out/manifest.json").unlink()
    assert findings("out") == [("missing-shard", converted[1].name)]


def test_a_stray_shard_is_counted_and_fails_verify(converted):
    tf_write("out/data-00000-of-00008.tfrecord", PAYLOADS)
    assert tfrec("count", "out").stdout == "12\n"
    assert findings("out") == [("stray-shard", "data-00000-of-00008.tfrecord")]
    Path("out/manifest.json").unlink()
    assert findings("out") == [("stray-shard", "data-00000-of-00008.tfrecord")]


def test_the_manifest_catches_what_the_records_checksums_cannot(converted):
    reordered = tf_payloads(converted[0])[::-1]
    tf_write(converted[0], reordered)
    tf_write(converted[1], tf_payloads(converted[1])[:-1])
    assert findings("out") == [("manifest-mismatch", path.name) for path in converted[:2]]
    assert tfrec("count", "out").stdout == "7\n"


@pytest.mark.parametrize(
    "text",
    [
        '{"format": "tfrec", "form',
        '{"format": "tfrec", "format_version": 1}',
        '{"format": "tfrec", "format_version": 99}',
    ],
)
def test_a_bad_manifest_fails_verify_and_stops_no_reader(converted, text):
    write("out/manifest.json", text)
    assert findings("out") == [("bad-manifest", "manifest.json")]
    assert tfrec("count", "out").stdout == "8\n"


def test_a_folder_passes_over_sidecars_and_counts_damaged_shards():
    tf_write("d/unusual name", PAYLOADS, "GZIP")
    for name in ("notes.txt", "x.tfrecord.idx", "photo.jpg", "._x.tfrecord"):
        write(f"d/{name}", b"not records at all")
    write("d/manifest.json", '{"some other": "tool"}')
    assert tfrec("count", "d").stdout == "4\n"
    write("d/x.tfrecord", b"not records at all")
    assert findings("d") == [("length-crc", "x.tfrecord")]


def test_no_records_is_an_error_with_a_hint():
    tf_write("top/inner/a.tfrecord", PAYLOADS)
    assert "inner" in tfrec("verify", "top", code=1).stdout
    assert "inner" in tfrec("count", "top", code=1).stderr
    assert ("no-records", "zero.tfrecord") in findings(write("zero.tfrecord", b""))


def test_strict_fails_on_warnings_and_expect_count_on_any_other_number():
    tf_write("d/a.tfrecord", PAYLOADS)
    tf_write("d/b.tfrecord", [])
    assert (
        findings("d", "--expect-count", 4, code=0)
        == findings("d", "--strict")
        == [("empty-shard", "b.tfrecord")]
    )
    assert findings("d/a.tfrecord", "--expect-count", 5) == [("unexpected-count", "a.tfrecord")]


def test_splits_come_from_the_names_of_files_and_folders():
    tf_write("d/pets_train.record", PAYLOADS)
    tf_write("d/valid/pets.tfrecord", PAYLOADS[:1])
    assert tfrec_json("count", "d", "--by", "split")["counts"] == {"train": 4, "valid": 1}
    assert tfrec("count", "d", "--split", "Valid").stdout == "1\n"
    assert "found: train, valid" in tfrec("count", "d", "--split", "test", code=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("command", ["count", "verify", "inspect"])
def test_standard_input(command, compress):
    data = compress(tf_write("a", [os.urandom(300_000)] * 9).read_bytes())
    assert tfrec_json(command, "-", input=data)["records"] == 9
    tfrec(command, "-", input=data[:-3], code=1)


@pytest.mark.parametrize("inner", [b"", frame(b"a record inside a payload") * 30])
def test_a_large_file_is_checked_in_stretches_with_the_same_result(monkeypatch, inner):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 10_000)
    payloads = [b"%d:" % n + inner + bytes(n % 50 * 20 + (n == 90) * 60_000) for n in range(200)]
    tfrec("shard", tf_write("a", payloads), "-o", "big.tfrecord")
    (shard,) = find_dataset(DatasetOptions("big.tfrecord")).shards
    whole = ranges.check_in_ranges(shard, InlineExecutor(), lambda _: None)
    assert (whole and whole.records) == (None if inner else 200)
    result = tfrec_cli.verify("big.tfrecord", workers=2)
    assert (result.records, result.findings) == (200, [])

    sound = Path("big.tfrecord").read_bytes()
    for data in (sound.replace(b"150:", b"150;"), sound[:-3], sound + b"\n", sound + frame(b"")):
        write("big.tfrecord", data)
        result = tfrec_cli.verify("big.tfrecord", workers=2)
        assert not result.ok
        assert result == tfrec_cli.verify("big.tfrecord", workers=1)


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        ([2.0, float("nan"), 1.0, float("nan"), float("nan")], {"1.0": 1, "2.0": 1, "nan": 3}),
        ([1, 1, "1", 2], {"1": 3, "2": 1}),
    ],
)
def test_values_that_are_shown_alike_are_counted_together(cells, counts):
    result = tfrec_cli.count(tf_write("a.tfrecord", [{"x": cell} for cell in cells]), by="x")
    assert list(result.counts.items()) == list(counts.items())


def test_count_by_takes_a_roles_name_for_the_records_own_key():
    tfrec_cli.convert(class_folders(each=3), "ds", schema="imagenet")
    found = tfrec_json("count", "ds", "--by", "label_name")
    assert found["counts"] == {"cat": 3, "dog": 3} and '"image/class/text"' in found["notes"][0]
    assert tfrec_cli.count("ds", by="width").counts == {"48": 6}
    assert 'no record has "colour"' in tfrec("count", "ds", "--by", "colour", code=1).stderr


def test_count_by_label_follows_the_label_key():
    path = tf_write("a.tfrecord", [{"breed": n, "age": 7} for n in (1, 1, 2)])
    assert tfrec_cli.count(path, by="label", label_key="breed").counts == {"1": 2, "2": 1}
    with pytest.raises(tfrec_cli.UsageError, match="--label-key would have no effect"):
        tfrec_cli.count(path, by="age", label_key="breed")
