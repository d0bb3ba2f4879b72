import hashlib
import json
import random
from pathlib import Path

import pytest

import tfrec_cli
from tests.helpers.common import (
    class_folders,
    contents,
    manifest,
    shards,
    tf_payloads,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tfrec_cli.ops.shard import buckets

PAYLOADS = [b"%d:" % n + random.Random(n).randbytes(n * 7 % 3000) for n in range(2500)]


@pytest.fixture
def parts():
    tf_write("in/a.tfrecord", PAYLOADS[:900])
    tf_write("in/b.tfrecord", [])
    tf_write("in/c.tfrecord", PAYLOADS[900:])


def test_real_files_keep_their_payloads(data):
    for number, known in enumerate(json.loads((data / "records.json").read_text())):
        tfrec("shard", data / "records" / known["file"], "-o", number, "--shards", 3)
        payloads = tf_payloads(shards(str(number)))
        assert len(payloads) == known["records"]
        assert hashlib.sha256(b"".join(payloads)).hexdigest() == known["payloads_sha256"]


def test_split_recompress_and_merge_keep_the_order(parts):
    tfrec("shard", "in", "-o", "seven", "--shards", 7, "--compression", "zlib", "-j", 3)
    assert [len(tf_payloads(path, "ZLIB")) for path in shards("seven")] == [357] * 6 + [358]
    tfrec("shard", "seven", "-o", "merged.tfrecord.gz", "-j", 3)
    assert tf_payloads("merged.tfrecord.gz", "GZIP") == PAYLOADS
    tfrec("shard", "-", "-o", "three", "--shards", 3, input=Path("merged.tfrecord.gz").read_bytes())
    assert tf_payloads(shards("three")) == PAYLOADS
    tfrec("verify", "seven", "merged.tfrecord.gz", "three", "--strict")


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_shard_size_holds_where_records_grow(compression):
    payloads = [bytes(size) for size in range(0, 4000, 4)]
    tfrec(
        "shard", tf_write("a.tfrecord", payloads, compression), "-o", "out", "--shard-size", "200KB"
    )
    assert tf_payloads(shards("out")) == payloads
    assert all(160_000 < path.stat().st_size < 210_000 for path in shards("out"))


def test_splits_stay_apart_and_the_description_is_carried_over():
    tfrec(
        "convert",
        class_folders(each=5),
        "-o",
        "in",
        "--split-ratio",
        "train=0.8,val=0.2",
        "--rename",
        "image=pixels",
    )
    assert tfrec_json("shard", "in", "-o", "out", "--shards", 4)["splits"] == {"train": 8, "val": 2}
    assert len(shards("out", "val")) == 2
    assert tf_payloads(shards("out", "train")) == tf_payloads(shards("in", "train"))
    assert [manifest("out")[key] for key in ("classes", "features")] == [
        manifest("in")[key] for key in ("classes", "features")
    ]
    assert Path("out/labels.txt").read_text() == "cat\ndog\n"
    assert "cannot go into one file" in tfrec("shard", "in", "-o", "all.tfrecord", code=2).stderr
    assert tfrec_json("shard", "in", "-o", "val.tfrecord", "--split", "val")["records"] == 2


def test_different_class_maps_are_not_merged_silently():
    tfrec("convert", class_folders("a"), "-o", "first")
    tfrec("convert", class_folders("b", ["dog", "eel"]), "-o", "second")
    refusal = tfrec("shard", "first", "second", "-o", "out", code=1).stderr
    assert '0 is "cat" in first/manifest.json and "dog" in second/manifest.json' in refusal
    assert not Path("out").exists()


def test_a_shuffle_is_global_and_depends_only_on_the_seed(parts, monkeypatch):
    tfrec("shard", "in", "-o", "one", "--shuffle", "--shards", 5, "-j", 1)
    tfrec("shard", "in", "-o", "four", "--shuffle", "--shards", 5, "-j", 4)
    assert contents("one") == contents("four")
    order = tf_payloads(shards("one"))
    assert sorted(order) == sorted(PAYLOADS)
    fifths = [PAYLOADS.index(payload) // 500 for payload in order[:500]]
    assert all(70 < fifths.count(fifth) < 130 for fifth in range(5))

    monkeypatch.setattr(buckets, "_BUCKET_BYTES", 100_000)  # as if memory were far too small
    tfrec_cli.shard(tf_write("all.gz", PAYLOADS, "GZIP"), "tight.tfrecord", shuffle=True, workers=2)
    tfrec_cli.shard("in", "tighter.tfrecord", shuffle=True, workers=2)
    assert tf_payloads("tight.tfrecord") == tf_payloads("tighter.tfrecord") == order
    tfrec("shard", "in", "-o", "other.tfrecord", "--shuffle", "--seed", 1)
    assert tf_payloads("other.tfrecord") != order


@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
def test_split_ratio_is_exact_and_draws_from_end_to_end(parts, shuffle):
    result = tfrec_json("shard", "in", "-o", "out", "--split-ratio", "train=0.9,val=0.1", *shuffle)
    assert result["splits"] == {"train": 2250, "val": 250}
    assert sorted(tf_payloads(shards("out"))) == sorted(PAYLOADS)
    positions = [PAYLOADS.index(payload) for payload in tf_payloads(shards("out", "val"))]
    assert min(positions) < 100 < 2400 < max(positions)
    assert (positions == sorted(positions)) == (not shuffle)


@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
def test_damage_is_never_copied(parts, shuffle):
    path = Path("in/c.tfrecord")
    write(path, path.read_bytes().replace(b"1000:", b"1000;"))
    result = tfrec("shard", "in", "-o", "out", *shuffle, code=1)
    assert "in/c.tfrecord: record 100 at byte" in result.stderr
    assert not shards("out")


def test_the_input_is_never_replaced(parts):
    before = contents("in")
    assert (
        "its own input" in tfrec("shard", "in", "-o", "in/a.tfrecord", "--overwrite", code=2).stderr
    )
    assert contents("in") == before
