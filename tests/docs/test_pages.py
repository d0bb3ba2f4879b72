import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.common import REPOSITORY, class_folders, shards, tf_payloads, tfrec

DOCS = REPOSITORY / "docs"
PAGES = [*REPOSITORY.glob("*.md"), *DOCS.glob("*.md")]


def test_the_reference_is_generated_from_todays_commands():
    assert (
        runpy.run_path(DOCS / "generate.py")["reference"]() == (DOCS / "reference.md").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def in_a_shell(script, check=True):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"env": os.environ | {"PATH": path}, "stdout": subprocess.PIPE, "text": True}
    return subprocess.run(["bash", "-euc", script], check=check, **settings).stdout


@pytest.mark.slow
@pytest.mark.unix
def test_the_readme_shows_what_its_commands_print():
    readme = (REPOSITORY / "README.md").read_text()
    os.symlink(REPOSITORY / "examples", "examples")
    shown = re.findall(r"```console\n(.*?)```", readme, re.DOTALL)[1].splitlines()
    printed = in_a_shell("\n".join(line[2:] for line in shown if line[0] == "$"), check=False)
    sizes = re.compile(r"(?<=at byte )\d+|[\d.]+ KB")  # they depend on the JPEG library
    expected = "".join(f"{line}\n" for line in shown if line[0] != "$")
    assert sizes.sub("", printed) == sizes.sub("", expected)
    assert "ok: 119 records" in in_a_shell(re.search(r"```sh\n(.*?)```", readme, re.DOTALL)[1])
    assert len(list(runpy.run_path("reader.py")["dataset"]("val"))) == 22
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names := {})
    assert len(names["training"]) == len(tf_payloads(shards("clean", "train"))) == 97


@pytest.mark.slow
@pytest.mark.unix
def test_the_page_on_splits_runs_as_written():
    subprocess.run([sys.executable, REPOSITORY / "examples/draw_shapes.py", "photos"], check=True)
    script = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / "splits.md").read_text(), re.DOTALL))
    in_a_shell(script)
    assert len(tf_payloads(shards("records", "train"))) == 96
    assert [len(tf_payloads(shards("folds", f"fold{n}"))) for n in range(4)] == [24] * 4


def test_the_changelog_keeps_an_old_split():
    tfrec("convert", class_folders(each=10), "-o", "old", "--split-ratio", "train=0.7,val=0.3")
    changelog = (REPOSITORY / "CHANGELOG.md").read_text()
    exec(re.search(r"```python\n(.*?)```", changelog, re.DOTALL)[1], {})
    class_folders(classes=["eel"], each=3)
    tfrec(*re.search(r"`tfrec (convert .*splits\.csv)`", changelog)[1].split())
    assert sorted(tf_payloads(shards("new", "val"))) == sorted(tf_payloads(shards("old", "val")))
    assert len(tf_payloads(shards("new", "train"))) == 17


@pytest.mark.slow
@pytest.mark.unix
def test_the_benchmark_runs():
    options = [
        "--scale",
        "0.004",
        "--repeats",
        "1",
        "--only",
        "resize",
        "idx",
        "verify",
        "--without",
        "loop",
        "tf.data",
    ]
    command = [sys.executable, "-m", "benchmarks", *options]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert len(re.findall(r"MB \| (limit|tfrecord) .* s \| \d+\.\d\d \|", result.stdout)) == 3
