"""Work and memory grow with the input, and no faster. Calls and bytes are counted, not seconds."""

import cProfile
import pstats
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfrec_cli
from tests.helpers.common import COMMAND, encoded, picture, write
from tests.helpers.detection import CAT, voc
from tests.helpers.reading import extracted, inspected

TINY = encoded(picture(8, 8, mode="L"), "PNG")


def write_records(path, records):
    with tfrec_cli.Writer(path) as writer:
        for record in records:
            writer.write(record)
    return path


def masks_of_one_name(root, count):
    for number in range(count):
        write(f"{root}/images/train/v{number}/0.png", TINY)
        write(f"{root}/masks/train/v{number}/0.png", TINY)
    options = {"masks": f"{root}/masks", "from_": "folders", "dry_run": True}
    return lambda: tfrec_cli.convert(f"{root}/images", "out", **options)


def masks_that_fit_no_folder(root, count):
    for number in range(count):
        write(f"{root}/images/a{number}/0.png", TINY), write(f"{root}/masks/b{number}/0.png", TINY)
    write(f"{root}/images/x/own.png", TINY), write(f"{root}/masks/own.png", TINY)
    options = {"masks": f"{root}/masks", "from_": "folders", "dry_run": True}
    return lambda: tfrec_cli.convert(f"{root}/images", "out", **options)


def many_splits(root, count):
    write(f"{root}/images/a.png", TINY)
    rows = "".join(f"images/a.png,{number % 2},s{number}\n" for number in range(count))
    source = write(f"{root}/t.csv", f"image,label,split\n{rows}")
    return lambda: tfrec_cli.convert(source, "out", dry_run=True)


def voc_of_one_name(root, count):
    for number in range(count):
        write(f"{root}/JPEGImages/v{number}/0.png", TINY)
        write(f"{root}/Annotations/v{number}/0.xml", voc(CAT))
    write(f"{root}/ImageSets/Main/train.txt", "".join(f"v{n}/0\n" for n in range(count)))
    return lambda: tfrec_cli.convert(root, "out", dry_run=True)


def many_features(root, count):
    blobs = {f"b{number}": b"\0" for number in range(count)}
    records = [blobs | {f"f{number}": 1, "image": TINY} for number in range(3)]
    path = write_records(f"{root}.tfrecord", records)
    return lambda: (
        tfrec_cli.verify(path, deep=True),
        inspected(path, code="tf"),
        extracted(path, root),
    )


def a_feature_for_each_record(root, count):
    path = write_records(f"{root}.tfrecord", [{f"f{number}": 1} for number in range(count)])
    return lambda: tfrec_cli.verify(path, deep=True)


def shards_given_one_by_one(root, count):
    path = write_records(f"{root}.tfrecord", [{"n": number} for number in range(count)])
    tfrec_cli.shard(path, root, shards=count)
    paths = sorted(Path(root).glob("data-*"))
    return lambda: tfrec_cli.shard(paths, f"{root}-out", workers=1)


def calls(function):
    with cProfile.Profile() as profile:
        function()
    return pstats.Stats(profile).total_calls


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        masks_of_one_name,
        masks_that_fit_no_folder,
        many_splits,
        shards_given_one_by_one,
        voc_of_one_name,
        many_features,
        a_feature_for_each_record,
    ],
)
def test_four_times_the_input_takes_four_times_the_calls(make):
    make("warm", 2)()
    assert calls(make("large", 400)) < 4.5 * calls(make("small", 100))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["inspect", "verify --deep"])
@pytest.mark.unix
def test_a_large_value_takes_at_most_four_times_its_size(command):
    def peak(size):
        blobs = (np.random.default_rng(seed).bytes(size) for seed in range(3))
        write_records("a.tfrecord", ({"data": blob, "label": 1} for blob in blobs))
        # A child's peak starts from its parent's, so a small process stands between.
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        words = [sys.executable, "-c", script, *COMMAND, *command.split(), "a.tfrecord"]
        return int(subprocess.check_output(words).split()[-1]) * 1024

    assert peak(60_000_000) - peak(1000) < 4 * 60_000_000
