"""The built package works away from the checkout. Its dependencies are those already installed."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.helpers.common import REPOSITORY, class_folders, shards, tf_examples

pytestmark = [pytest.mark.slow, pytest.mark.unix]

INSTALLING = REPOSITORY / "docs/install.md"


def run(*command, **settings):
    subprocess.run(list(map(str, command)), check=True, **settings)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_command_does_the_main_job(way):
    shutil.copytree(
        REPOSITORY / "tfrec_cli", "source/tfrec_cli", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, "source")
    pip, offline = (
        [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if way == "wheel":
        run(*pip, "wheel", *offline, "./source")
        (package,) = Path().glob("tfrec_cli-*.whl")
    else:
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
            run(*git, *arguments)
        line = re.search(r'"(tfrec-cli.*)/path/to/checkout"', INSTALLING.read_text())
        package = f"{line[1]}{Path('source').resolve()}"
    run(*pip, "install", *offline, "--target", "site", package)
    shutil.rmtree("source")

    # Without `site`, the editable install of the checkout is out of reach.
    path = os.pathsep.join(["site", sysconfig.get_path("purelib")])
    command, environment = (
        [sys.executable, "-S", "site/bin/tfrec"],
        os.environ | {"PYTHONPATH": path},
    )
    run(*command, "convert", class_folders(), "-o", "out", "--resize", 16, env=environment)
    run(*command, "inspect", "out", "--html", "page.html", env=environment)
    assert len(tf_examples(shards("out"))) == 8
    assert "<img" in Path("page.html").read_text()
