"""Which files are a dataset's shards, and what is said when they differ from its manifest."""

import os
import warnings
from pathlib import Path

import pytest

import tfrec_cli
from tests.helpers.common import (
    class_folders,
    problems,
    shards,
    tensorflow,
    tf_payloads,
    tf_write,
    write,
)
from tests.helpers.reading import extracted, inspected
from tfrec_cli.core.errors import TfrecError


def warned(function):
    def run(dataset):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(function(dataset))
        return [str(warning.message) for warning in caught]

    return run


READERS = {
    "count": lambda dataset: tfrec_cli.count(dataset).notes,
    "count --by": lambda dataset: tfrec_cli.count(dataset, by="label").notes,
    "inspect": lambda dataset: inspected(dataset).notes,
    "extract": lambda dataset: extracted(dataset).notes,
    "read": warned(tfrec_cli.read),
    "batches": warned(lambda dataset: tfrec_cli.batches(dataset, 2)),
}


@pytest.fixture(params=["records", "checksum"])
def changed(request):
    """A dataset whose shard is sound, but has lost a record or has them in another order."""
    tfrec_cli.convert(class_folders(), "records", workers=1)
    payloads = tf_payloads(shards("records"))
    tf_write(shards("records")[0], payloads[1:] if request.param == "records" else payloads[::-1])
    return request.param


@pytest.mark.parametrize("name", READERS)
def test_every_reader_says_when_a_shard_is_not_that_of_the_manifest(changed, name):
    if changed == "records" and name in ("extract", "batches"):
        with pytest.raises(TfrecError, match=r"but the manifest says .*--salvage"):
            READERS[name]("records")
        return
    notes = [note for note in READERS[name]("records") if "but the manifest says" in note]
    is_skimmed = (name, changed) == ("count", "checksum")
    assert [f": {changed}: " in note for note in notes] == ([] if is_skimmed else [True])


def test_shard_vouches_for_such_a_shard_only_with_salvage(changed):
    with pytest.raises(TfrecError, match=r"but the manifest says .*--salvage"):
        tfrec_cli.shard("records", "out", workers=1)
    assert not Path("out").exists()
    tfrec_cli.shard("records", "out", salvage=True, workers=1)
    assert [row["code"] for row in problems("out")] == ["manifest-mismatch"]


def test_shard_fails_on_a_lost_shard_of_the_splits_that_it_reads():
    tfrec_cli.convert(class_folders(), "records", split_ratio="train=0.5,val=0.5", workers=1)
    os.remove(shards("records", "val")[0])
    with pytest.raises(TfrecError, match="in the manifest, but not there"):
        tfrec_cli.shard("records", "out", workers=1)
    assert tfrec_cli.shard("records", "out", split="train", workers=1).records == 4


def test_shard_names_the_sidecars_that_it_leaves_behind():
    tfrec_cli.convert(class_folders(), "records", tfds=True, index=True, workers=1)
    result = tfrec_cli.shard("records", "out", compression="gzip", workers=1)
    assert result.not_stored == {"TFDS files": 2, "index files": 1}


@pytest.mark.parametrize("pattern", ["set", "set/*"])
def test_sidecars_are_told_from_shards_by_more_than_a_prefix(pattern):
    for name in ("a.tfrecord", "_journal_2020.tfrecord", "_staging_area.tfrecord"):
        tf_write(f"set/{name}", [{"x": 1}])
    for name in ("a.tfrecord.sha1", "a.tfrecord_index", "_journal_notes.json"):
        write(f"set/{name}", "no records are in this file")
    result = tfrec_cli.verify(pattern)
    assert (result.findings, result.files) == ([], 3)


def test_a_class_may_start_like_the_staging_folder():
    result = tfrec_cli.convert(class_folders(classes=("_staging_area", "yard")), "out", workers=1)
    assert result.records == 8


@pytest.mark.parametrize(
    ("text", "name"),
    [("version https://git-lfs.github.com/spec/v1\n", "Git LFS"), ("<!DOCTYPE html><p>", "HTML")],
)
def test_a_failed_download_is_named(text, name):
    (finding,) = tfrec_cli.verify(write("a.tfrecord", text)).findings
    assert name in finding.message


@pytest.mark.parametrize("size", [1, 9 << 20])
def test_an_example_is_read_as_tensorflow_reads_it(size):
    tf, blob = tensorflow(), bytes(range(256)) * (size // 256 + 1)
    first, second = tf_payloads(tf_write("a.tfrecord", [{"x": [blob, b"a"], "y": 1}, {"x": b"b"}]))
    payloads = [first + b"\x1a\x01a", first + second, second + first]
    spec = {"x": tf.io.RaggedFeature(tf.string), "y": tf.io.FixedLenFeature([], tf.int64)}
    found = tfrec_cli.read(tf_write("b.tfrecord", payloads), lists="x")
    for record, payload in zip(found, payloads, strict=True):
        expected = tf.io.parse_single_example(payload, spec)
        assert record == {"x": list(expected["x"].numpy()), "y": 1}
