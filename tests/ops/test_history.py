"""A dataset says how it was made, and the script of that makes it again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.common import (
    ON_WINDOWS,
    REPOSITORY,
    all_bytes,
    class_folders,
    manifest,
    picture,
    shards,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tfrec_cli import TfrecError, convert, inspect, shard
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.text import without_secrets
from tfrec_cli.pipeline.parts import Receipt
from tfrec_cli.pipeline.plan import ShardRange

needs_shell = pytest.mark.skipif(ON_WINDOWS, reason="the script is for a POSIX shell")


def shard_bytes(folder):
    return {path.name: path.read_bytes() for path in shards(folder)}


def run_script(dataset, sources, code=0):
    """In a new folder that has only the sources."""
    write("again/make.sh", tfrec("inspect", dataset, "--history").stdout)
    for source in sources:
        copy = shutil.copytree if os.path.isdir(source) else shutil.copy
        copy(source, Path("again", source))
    path = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    done = subprocess.run(
        ["sh", "make.sh"],
        cwd="again",
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stderr
    return done


@needs_shell
def test_every_step_through_a_merge_is_made_again():
    write("fixes.csv", "filename,label\ncat/1.jpg,dog\n"), write("keep.txt", "cat/0.jpg\n")
    convert(class_folders(), "a", resize=(16, 12), join=Path("fixes.csv"), shuffle=False)
    shard("a", "b.tfrecord", where="filename not in @keep.txt", drop=["duplicate", "errors"])
    convert(class_folders("week", ("dog", "eel")), "a", append=True)
    options = {"split_ratio": {"train": 0.75, "val": 0.25}, "set": {"n": True}, "seed": 3}
    convert(["a", "b.tfrecord"], "ds", where={"label": ["cat", "dog"]}, **options)
    steps = inspect("ds").history
    assert [(one["command"], one["out"]) for one in steps] == [
        ("convert", "a"),
        ("convert", "a"),
        ("shard", "b.tfrecord"),
        ("convert", "ds"),
    ]
    assert [(one["path"], one["files"]) for one in steps[0]["sources"]] == [("photos", 8)]
    run_script("ds", ["photos", "week", "fixes.csv", "keep.txt"])
    assert shard_bytes("again/ds") == shard_bytes("ds")


@needs_shell
def test_names_that_were_moved_or_used_twice_are_kept_apart():
    convert(class_folders(), "ds", resize=16, folds=2)
    shard("ds", "tmp", shuffle=True), shutil.rmtree("ds"), os.rename("tmp", "ds")
    convert(class_folders("week"), "ds", append=True)
    run_script("ds", ["photos", "week"])
    assert shard_bytes("again/ds") == shard_bytes("ds")


@needs_shell
@pytest.mark.parametrize(
    "name", ["$(touch x) `touch x`; 'a\"", "a\ntouch x\n", "-é\x1b[2J\u2028%s", "\udce9"]
)
def test_text_stays_text_in_the_script_and_on_the_page(name):
    convert(class_folders().rename(name), "ds", set=f"note=<b>{name}")
    run_script("ds", [name])
    assert shard_bytes("again/ds") == shard_bytes("ds") and not Path("again/x").exists()
    shown = tfrec("inspect", "ds", "--html", "page.html").stdout
    assert "history  tfrec convert" in shown and "\x1b" not in shown
    page = Path("page.html").read_text("utf-8")
    assert "note=&lt;b&gt;" in page and "note=<b>" not in page


@needs_shell
def test_a_script_stops_at_rows_from_python():
    convert([{"image": picture(), "label": "cat"}], "ds")
    assert "rows from Python" in run_script("ds", [], code=1).stderr


@pytest.mark.parametrize("dataset", ["a.tfrecord", REPOSITORY / "tests/released/1.1"])
def test_records_without_a_history_say_so(dataset):
    tf_write("a.tfrecord", [{"n": 1}])
    assert tfrec_json("inspect", dataset)["history"] == []
    with pytest.raises(TfrecError, match="has no history"):
        inspect(dataset, history=True)


def test_no_path_is_stored_that_was_not_typed():
    shutil.make_archive("set", "zip", ".", class_folders())
    convert("set.zip", "a"), shard("a/data-*", "ds")
    assert [one["sources"][0]["path"] for one in manifest("ds")["history"]] == [
        "set.zip",
        "a/data-*",
    ]
    assert not any(Path.cwd().name.encode() in data for data in all_bytes("ds").values())


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("https://me:p@ss@example.org/a.zip?sig=1&b=2#c", "https://example.org/a.zip"),
        ("train=HTTP://example.org/a?token=x: it is cut", "train=HTTP://example.org/a: it is cut"),
        ("s3://key:se/cret@bucket/a-?.tfrecord", "s3://bucket/a-?.tfrecord"),
        ("s3://bucket/me@home/a.png", "s3://bucket/me@home/a.png"),
        ("https://example.org:8080/@me/a.png", "https://example.org:8080/@me/a.png"),
        ("me@home/what?.png", "me@home/what?.png"),
    ],
)
def test_a_url_loses_its_secrets(given, stored):
    assert without_secrets(given) == stored


def test_a_receipt_in_staging_holds_no_secret():
    report = Report(
        [Problem("skipped", "bad-image", "http://me:SECRET@example.org/a?sig=SECRET", "")]
    )
    assert (
        b"SECRET" not in Receipt(ShardRange(0, 0, 1), "", "", 0, 0, 0, (0, 0), True, report).dumps()
    )
