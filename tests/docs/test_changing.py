"""The text of docs/changing.md, run as it stands, with TensorFlow judging each step."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers.common import (
    COMMAND,
    REPOSITORY,
    contents,
    manifest,
    mean_difference,
    problems,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tf_payloads,
    tfrec,
)

pytestmark = pytest.mark.slow
PAGE = (REPOSITORY / "docs/changing.md").read_text()


def run_section(title):
    section = PAGE.split(f"\n## {title}")[1].split("\n## ")[0]
    (block,) = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    script = f'tfrec() {{ {shlex.join(COMMAND)} "$@"; }}\n{block}'
    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def records(folder):
    """Each record by its file's name, with its split."""
    return {
        example["filename"][0].decode(): example | {"split": split}
        for split in ("train", "val")
        for example in tf_examples(shards(folder, split))
    }


@pytest.mark.unix
def test_one_dataset_goes_through_every_step():
    subprocess.run([sys.executable, REPOSITORY / "examples/draw_shapes.py", "photos"], check=True)
    run_section("Start")
    first = records("ds")
    assert len(first) == 116
    assert 12 < len(tf_payloads(shards("ds", "val"))) < 36

    counted = dict(re.findall(r"(?m)^(\w+) +(\d+)$", run_section("Choose")))
    narrow = Counter(
        one["label_name"][0].decode() for one in first.values() if one["width"] < [200]
    )
    assert {name: int(count) for name, count in counted.items()} == narrow
    wide = {
        name: one for name, one in first.items() if one["width"] >= [200] and one["label"] < [2]
    }
    assert records("wide") == wide
    clean = records("clean")
    (twin,) = first.keys() - clean.keys()
    assert twin in ("circle/again.jpg", "circle/circle00.jpg")
    assert twin in problems("clean")[0]["message"]
    tfrec("verify", "clean", "--deep", "--strict")
    assert len(list(Path("look").rglob("*.jpg"))) == 11

    run_section("Change the pixels")
    small = records("small")
    assert list(small) == list(clean)
    for name, one in small.items():
        wanted = tensorflow().image.resize(
            tf_decode(clean[name]["image"][0]), (64, 64), antialias=True
        )
        assert mean_difference(tf_decode(one["image"][0]), wanted) < 3
        assert one == clean[name] | {"image": one["image"], "width": [64], "height": [64]}

    run_section("Mend")
    mended = records("v2")
    for name, one in mended.items():
        is_circle = name.startswith("circle") and name != "circle/circle03.jpg"
        label = {
            "label": [int(not is_circle)],
            "label_name": [b"circle" if is_circle else b"polygon"],
        }
        checked = {"checked": [1]} if name[-6:] in ("03.jpg", "07.jpg") and "circle" in name else {}
        assert one == small[name] | label | checked

    run_section("Merge")
    merged = records("all")
    assert Counter(one["label_name"][0] for one in merged.values()) == {b"circle": 40, b"star": 1}
    assert {tf_decode(one["image"][0]).shape for one in merged.values()} == {(64, 64, 3)}
    assert manifest("all")["classes"] == {"circle": 0, "star": 1}

    old_shards = {data for name, data in contents("v2").items() if "tfrecord" in name}
    run_section("Grow")
    grown, new = records("v2"), len(list(Path("week42/polygon").iterdir()))
    assert {name: grown[name] for name in mended} == mended
    assert old_shards < set(contents("v2").values())
    added = [grown[name] for name in grown.keys() - mended.keys()]
    assert [(tf_decode(one["image"][0]).shape, one["label"]) for one in added] == [
        ((64, 64, 3), [1])
    ] * new
    again = json.loads(Path("again.json").read_text())
    assert (again["added"], again["already_there"]) == (0, new)
    tfrec("verify", "v2", "--deep")

    printed = run_section("Compare").splitlines()
    shown = re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    assert set(shown) - {"  ..."} <= set(printed)
    changed = sum(grown[name] != one for name, one in small.items())
    assert f"{new} added, {changed} changed" in printed[0]

    run_section("Reshard")
    assert sorted(tf_payloads(shards("mixed"))) == sorted(tf_payloads(shards("ds", "train")))
    tfrec("verify", "eight", "--strict")
    run_section("Rescue")
    rescued = tf_payloads("rescued.tfrecord")
    assert rescued == tf_payloads("train.tfrecord")[: max(len(rescued), 1)]
