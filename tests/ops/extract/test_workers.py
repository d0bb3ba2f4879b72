"""Workers give the files that one process gives."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import contents, shards, tf_payloads, tf_write, tfrec
from tests.helpers.faults import ALWAYS, Sabotage
from tests.helpers.reading import detection, jpeg, metadata, pixels, png
from tfrec_cli import shard
from tfrec_cli.ops.extract.folder import OutputFolder

COUNT = 600


def records():
    """Names collide, some images are bad or absent, and every third record is large."""
    mask, noise = png(pixels()[..., 0] // 64), np.random.default_rng(0).bytes(20_000)
    for n in range(COUNT):
        image = {100: jpeg()[:300], 300: b"", 500: b"no image"}.get(n, jpeg(n % 9))
        image += noise * (n % 3 == 0 and n % 100 != 0)
        yield detection(n % 250, encoded=image) | {"mask": mask, "n": n}


@pytest.mark.slow
@pytest.mark.sweep
@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("kind", ["images", "jsonl", "coco", "yolo", "voc", "npz"])
def test_any_number_of_workers_writes_and_says_the_same(kind, compression):
    tf_write("a.tfrecord", records(), compression)
    with open("a.tfrecord", "rb") as file:
        data = file.read()
    copies = -(-3_000_000 // len(data)) if compression else 1  # it takes 2 MB to start workers
    names = [Path(f"{number}.tfrecord") for number in range(copies)]
    for name in names:
        name.write_bytes(data)
    said = []
    for workers in (1, 3):
        options = "--as", kind, "-j", workers, *(("--limit", 900) if compression else ())
        done = tfrec("extract", *names, "-o", "out", *options, code=int(kind == "npz"))
        said.append(done.stderr)
        os.rename("out", f"out{workers}")
    assert said[0] == said[1]
    assert contents("out1") == contents("out3")
    assert [path.name for path in Path("out3").glob(".*")] == [".tfrec-extract.txt"]


def large_records(path="a.tfrecord"):
    return tf_write(path, [{"image": jpeg(n) + bytes(20_000), "n": n} for n in range(200)])


@pytest.mark.parametrize("options", [(), ("--where", "n<500")])
def test_workers_notice_a_shard_that_is_not_the_manifests(options):
    shard(large_records(), "set", shards=2, workers=1)
    assert "manifest" not in tfrec("extract", "set", "-o", "out", "-j", 2, *options).stderr
    path = shards("set")[1]
    tf_write(path, tf_payloads([path])[::-1])
    said = tfrec("extract", "set", "-o", "again", "-j", 2, *options).stderr
    assert said.count("but the manifest says") == 1 and "checksum" in said


@pytest.mark.parametrize("end", [b"", b"0123456789"], ids=["cut", "changed"])
def test_the_records_before_a_damaged_one_are_written(end):
    path = large_records()
    path.write_bytes(path.read_bytes()[:-10] + end)
    assert "record 199" in tfrec("extract", path, "-o", "out", "-j", 2, code=1).stderr
    assert len(list(Path("out/data").iterdir())) == 199
    assert not list(Path("out").glob(".*"))


def test_a_rerun_removes_the_drafts_of_workers_that_were_killed():
    folder = OutputFolder("out", None, overwrite=False)
    folder.drafts().write(7, b"half an image")
    folder._open_files.close(), folder._lock.close()
    tfrec("extract", tf_write("a.tfrecord", [{"image": jpeg()}]), "-o", "out")
    assert sorted(os.listdir("out")) == [".tfrec-extract.txt", "data", "metadata.jsonl"]
    assert len(metadata()) == 1


@pytest.mark.slow
def test_a_killed_worker_changes_nothing():
    tf_write("a.tfrecord", [{"image": jpeg(), "padding": bytes(20_000)}] * COUNT)
    command = "extract", "a.tfrecord", "--name", "{index}.png", "-j", 2, "-o"
    tfrec(*command, "undisturbed")
    fault = Sabotage("kill", r"^open \S*drafts/300-")
    tfrec(*command, "out", env=fault.env)
    assert len(fault.steps()) == 2 and contents("out") == contents("undisturbed")
    always = Sabotage("kill", r"^open \S*drafts/300-", times=ALWAYS)
    assert "3 times" in tfrec(*command, "never", env=always.env, code=1).stderr
