"""What may already be in OUT, and what `--overwrite` removes."""

import json
import os
from pathlib import Path

import pytest

from tests.faults import photos
from tests.support import contents, manifest, tfrec, write

CONVERT = "convert", "photos", "-o"


@pytest.fixture(autouse=True)
def _photos(_in_temporary_folder):
    photos(each=3)


def refused(*arguments, code=1):
    """The error of a command that must leave everything as it was."""
    before = contents(".")
    error = tfrec(*arguments, code=code).stderr
    assert contents(".") == before
    return error


@pytest.mark.parametrize("out", ["out", "out.tfrecord", "deep/er/out.record.gz"])
def test_a_finished_dataset_is_replaced_only_on_request(out):
    tfrec(*CONVERT, out)
    assert "--overwrite" in refused(*CONVERT, out)
    tfrec(*CONVERT, out, "--overwrite", "--limit", 2)
    assert tfrec("count", out).stdout == "2\n"


def test_overwrite_removes_what_the_manifest_lists_and_nothing_else():
    write("photos/cat/broken.jpg", "not a picture")
    tfrec(*CONVERT, "out", "--shards", 3, "--index", "--tfds", "--on-error", "skip")
    os.remove("photos/cat/broken.jpg")
    mine = {"notes.txt": b"a", "index/mine.idx": b"b", "keep.tfrecord": b"c", "old/x.record": b"d"}
    for name, data in mine.items():
        write(f"out/{name}", data)
    assert "also holds keep.tfrecord" in tfrec(*CONVERT, "out", "--overwrite").stderr
    tfrec(*CONVERT, "fresh")
    assert contents("out") == contents("fresh") | mine


def test_a_failed_replacement_leaves_the_old_dataset_sound():
    tfrec(*CONVERT, "out")
    write("photos/cat/broken.jpg", "not a picture")
    assert "broken.jpg" in refused(*CONVERT, "out", "--overwrite")
    tfrec("verify", "out", "--strict")


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("manifest.json", "-q"),
        ("labels.txt", "-q"),
        ("data-00003-of-00008.tfrecord", "-q"),
        ("data-00000-of-00001.tfrecord/inside", "-q"),
        ("index/data-00000-of-00001.idx", "--index"),
        ("features.json", "--tfds"),
    ],
)
def test_files_that_no_manifest_lists_are_neither_destroyed_nor_mixed_in(name, option, flags):
    write(f"out/{name}", '{"mine": true}')
    error = tfrec(*CONVERT, "out", option, *flags, code=1).stderr
    assert name.removesuffix("/inside") in error
    assert [path for path in contents("out") if not path.startswith("_staging")] == [name]
    assert Path("out", name).read_text() == '{"mine": true}'


@pytest.mark.parametrize("left", [None, '{"format": "tfrec", "format_'])
def test_a_dataset_that_has_lost_its_manifest_can_be_overwritten(left):
    tfrec(*CONVERT, "out")
    whole = contents("out")
    os.remove("out/manifest.json")
    if left:
        write("out/manifest.json", left)
    assert "--overwrite" in refused(*CONVERT, "out")
    tfrec(*CONVERT, "out", "--overwrite")
    assert contents("out") == whole


def test_sidecars_whose_records_were_deleted_are_not_a_finished_dataset():
    tfrec(*CONVERT, "test.record")
    os.remove("test.record")
    tfrec(*CONVERT, "test.record")
    tfrec("verify", "test.record")


@pytest.mark.parametrize("name", ["../precious", "{here}/precious"])
def test_a_manifest_or_journal_cannot_have_files_outside_out_removed(name):
    write("precious", "mine")
    name = name.format(here=Path.cwd())
    tfrec(*CONVERT, "out")
    write("out/manifest.json", json.dumps(manifest("out") | {"sidecars": [name]}))
    tfrec(*CONVERT, "out", "--overwrite")
    journal = {"fingerprint": "", "manifest_digest": "", "old": [name], "moves": [["lock", "x"]]}
    write("out/_journal.json", json.dumps(journal))
    assert "the journal is damaged" in tfrec(*CONVERT, "out", code=1).stderr
    assert Path("precious").read_text() == "mine"


@pytest.mark.parametrize("out", ["out", "out.tfrecord"])
def test_shard_does_not_replace_its_own_input(out):
    tfrec(*CONVERT, out)
    assert "its own input" in refused("shard", out, "-o", f"./{out}", "--overwrite", code=2)


def test_out_cannot_be_another_kind_of_file():
    write("out", "mine")
    assert "is a file" in refused(*CONVERT, "out", "--overwrite")
