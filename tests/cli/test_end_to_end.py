"""Each command as a real process with real workers, and the stand-in that other tests use."""

import logging
import os
import shutil
import sys
import warnings
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import COMMAND, class_folders, contents, shards, tf_examples, tfrec, write
from tests.helpers.inprocess import PicklingExecutor, run_command
from tfrec_cli.ops import count
from tfrec_cli.pipeline.executors import local

RECORDS = 48
JOBS = {  # the arguments, the exit code, and some of the output
    "convert": ("{0}/photos -o out --resize 8 --shards 3", 0, "wrote 48 records"),
    "inspect": ("{0}/records", 0, "records  48"),
    "extract": ("{0}/records -o out --name {{index}}.jpg", 0, "extracted 48 records"),
    "count": ("{0}/records --by label", 0, "24"),
    "shard": ("{0}/records -o out --shuffle --shards 3", 0, "wrote 48 records"),
    "verify": ("{0}/records --deep", 0, "ok: 48 records"),
    "diff": ("{0}/records {0}/fewer", 1, "1 removed"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """About 35 MB, as the commands that only read start no workers for less."""
    root, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    for number in range(RECORDS):
        noise = Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8))
        write(root / f"photos/{number % 2}/{number}.png", noise)
    options = "--encoding", "raw", "--resize", 500, "--shards", 4
    tfrec("convert", root / "photos", "-o", root / "records", *options)
    tfrec("shard", root / "records", "-o", root / "fewer", "--where", "filename!=0/0.png")
    assert len(tf_examples(shards(root / "records"))) == RECORDS
    return root.as_posix()


@pytest.mark.slow
@pytest.mark.parametrize("command", JOBS)
def test_a_real_process_does_what_the_stand_in_does(inputs, command):
    job, code, printed = JOBS[command]
    arguments = [command, *(word.format(inputs) for word in job.split()), "-j", "2"]
    real = tfrec(*arguments, code=code, command=COMMAND)
    assert printed in real.stdout
    written = contents(".")
    shutil.rmtree("out", ignore_errors=True)
    with mock.patch.object(local, "ProcessExecutor", wraps=PicklingExecutor) as workers:
        played = run_command(arguments)
    assert workers.called or command == "inspect"  # it has none
    assert (played.returncode, played.stdout, played.stderr) == (code, real.stdout, real.stderr)
    assert contents(".") == written


SEEDED_DRAWS = """
import sys
from tfrec_cli import Dataset, batches, convert, extract, shard
out, halves, crop = sys.argv[1], "train=0.5,val=0.5", ["random-crop=6"]
convert("photos", f"{out}/a", transforms=crop, copies=2, split_ratio=halves, sample=0.8)
convert("photos", f"{out}/b", split_ratio=halves, split_by="filename")
convert("photos", f"{out}/c")
convert(f"{out}/c", f"{out}/d", transforms=crop, split_ratio=halves)
shard(f"{out}/c", f"{out}/e", shuffle=True, split_ratio=halves, sample=0.8)
extract(f"{out}/c", f"{out}/f", sample=0.5)
print([one["image"].tolist() for one in batches(f"{out}/c", 4, shuffle_buffer=9, transforms=crop)])
print(Dataset(f"{out}/c", transforms=crop)[0]["image"].tolist())
"""


@pytest.mark.slow
def test_seeded_draws_are_the_same_in_every_process():
    """Within one process, a draw that depends on `hash` or on a set's order would pass."""
    class_folders("photos", ("cat", "dog", "eel"), 8)
    script = sys.executable, "-c", SEEDED_DRAWS
    first, second = (
        tfrec(seed, command=script, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        for seed in "12"
    )
    assert first == second != ""
    assert contents("1") == contents("2")


def test_the_stand_in_shows_all_that_would_reach_stderr(monkeypatch):
    def run(*_):
        os.write(2, b"from C\n")
        warnings.warn("from Python", stacklevel=1)
        logging.getLogger("library").warning("from a log")
        raise OSError("from tfrec")

    monkeypatch.setattr(count, "run", run)
    result = run_command(["count", "a.tfrecord"])
    assert (result.returncode, result.stdout) == (1, "")
    for text in ("from C", "UserWarning: from Python", "from a log", "error: from tfrec"):
        assert text in result.stderr


def append_one(item, _):
    item.append(1)
    return item


def test_the_stand_in_for_workers_copies_its_tasks_and_ends_them_in_any_order():
    items = [[number] for number in range(9)]
    outcomes = list(PicklingExecutor(3).map(append_one, items))
    assert outcomes != sorted(outcomes) == [(number, [number, 1]) for number in range(9)]
    assert items == [[number] for number in range(9)]
    with pytest.raises(TypeError, match="pickle"):
        list(PicklingExecutor(1).map(append_one, [[(one for one in items)]]))
