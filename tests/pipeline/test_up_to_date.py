"""A job that is done does nothing, and any change makes it another job."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import all_bytes, class_folders, picture, shards, tfrec, tfrec_json, write
from tests.helpers.faults import watching
from tfrec_cli import TfrecError, convert, extract, shard, verify

OPTIONS = {
    "images": "photos",
    "classes": "names.txt",
    "join": "fixes.csv",
    "where": "filename not in @bad.txt",
    "transforms": "subtract-mean=mean.npy",
    "encoding": "raw",
    "dtype": "float32",
    "index": True,
    "drop": "duplicate",
}


def make_inputs():
    class_folders()
    write(
        "t.csv",
        "image,label\n" + "".join(f"{c}/{n}.jpg,{c}\n" for c in ("cat", "dog") for n in range(4)),
    )
    write("names.txt", "cat\ndog\n"), write("bad.txt", "cat/0.jpg\n")
    write("fixes.csv", "filename,label\ncat/1.jpg,dog\n"), np.save("mean.npy", [1.0, 2.0, 3.0])


def flip_a_bit(path):
    """It keeps the file's size and its time of modification."""
    data, before = bytearray(Path(path).read_bytes()), os.stat(path)
    data[-2] ^= 1
    Path(path).write_bytes(data), os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_manifest():
    write(
        "out/manifest.json", Path("out/manifest.json").read_text().replace('"cat": 0', '"cot": 0')
    )


CHANGES = {
    "an image": lambda: write("photos/dog/1.jpg", picture(seed=99)),
    "the table": lambda: write(
        "t.csv", Path("t.csv").read_text().replace("3.jpg,dog", "3.jpg,cat")
    ),
    "the classes": lambda: write("names.txt", "dog\ncat\n"),
    "the joined table": lambda: write("fixes.csv", "filename,label\ncat/2.jpg,dog\n"),
    "the list": lambda: write("bad.txt", "cat/3.jpg\n"),
    "the mean": lambda: np.save("mean.npy", [1.0, 2.0, 4.0]),
    "a shard": lambda: flip_a_bit(shards("out")[0]),
    "an index": lambda: flip_a_bit(next(Path("out/index").iterdir())),
    "the hashes": lambda: flip_a_bit("out/samples.hashes"),
    "a lost class map": lambda: os.remove("out/labels.txt"),
    "the manifest": edit_manifest,
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_noticed(change):
    make_inputs()
    assert not convert("t.csv", "out", **OPTIONS).up_to_date
    assert convert("t.csv", "out", **OPTIONS).up_to_date
    CHANGES[change]()
    with pytest.raises(TfrecError, match="have changed since this command made it"):
        convert("t.csv", "out", **OPTIONS)
    assert not convert("t.csv", "out", overwrite=True, **OPTIONS).up_to_date
    assert convert("t.csv", "out", **OPTIONS).up_to_date and verify("out")


@pytest.mark.parametrize(
    "command",
    [
        "convert photos -o out --resize 16 --drop lint",
        "convert set.tar.gz -o out/all.tfrecord",
        "convert packed -o out --map-class cat=dog",
        "convert exported -o out",
        "convert more -o grown --append",
        "shard packed -o out --shuffle --where label=cat",
    ],
)
def test_a_rerun_changes_no_file_and_exits_with_0(command):
    shutil.make_archive("set", "gztar", class_folders()), class_folders("more")
    convert("photos", "packed", compression="gzip"), convert("photos", "grown")
    extract("packed", "exported", as_="parquet")
    first = tfrec_json(*command.split(), "-j", 1)
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}
    again = tfrec_json(*command.split(), "-j", 3, *["--overwrite"] * ("--append" not in command))
    assert (first["up_to_date"], again["up_to_date"], again["records"]) == (
        False,
        True,
        first["records"],
    )
    assert " is up to date" in tfrec(*command.split()).stdout
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()} == before
    assert not list(Path().glob("*/_*"))


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--drop", "duplicate"), ("--append",)])
def test_a_rerun_reads_no_image_and_no_shard(options):
    if "--append" in options:
        convert(class_folders("first"), "out")
    command = "convert", class_folders(), "--from", "folders", "-o", "out", *options
    tfrec(*command)
    watch = watching(r"^open \S*\.jpg" + r"|^open \S*\.tfrecord" * ("--append" not in options))
    assert "up to date" in tfrec(*command, env=watch.env).stdout
    assert watch.steps() == []


def test_a_copy_of_the_dataset_is_up_to_date_and_another_job_is_not():
    convert(class_folders(), "out", index=True)
    shutil.copytree("out", "copy", copy_function=shutil.copy), os.utime(shards("copy")[0])
    assert convert("photos", "copy", index=True).up_to_date
    assert not convert("photos", "copy", index=True, seed=1, overwrite=True).up_to_date
    write("photos/cat/9.jpg", picture(seed=9))
    assert convert("photos", "out", index=True, overwrite=True).records == 9


def test_a_changed_dataset_is_sharded_anew():
    convert(class_folders(), "a"), shard("a", "b")
    convert(class_folders("more"), "a", append=True)
    assert shard("a", "b", overwrite=True).records == 16


def test_rows_from_python_are_compared_by_their_content():
    def rows(seed):
        return [{"image": picture(seed=seed), "label": "cat"}]

    convert(rows(1), "out")
    before = all_bytes("out")
    assert convert(rows(1), "out").up_to_date and all_bytes("out") == before
    assert not convert(rows(2), "out", overwrite=True).up_to_date
    assert json.loads(before["manifest.json"])["history"][0]["sources"][0]["is_python_rows"]
