"""Spoil some of a folder's photos, and count those that `verify --lint` finds."""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image

import tfrec_cli
from tests.helpers.lookalikes import SPOILINGS
from tfrec_cli.core.diagnostics import QUALITY_CODES

RIVAL = Path(__file__).parent / "rivals" / "cleanvision_poor.py"
SHARE = 0.05


def plant(photos: Path, folder: Path, chance: np.random.Generator) -> dict[str, str]:
    """Write the set, and return how each spoilt photo was made."""
    paths = sorted(one for one in photos.rglob("*") if one.suffix.lower() in (".jpg", ".jpeg"))
    chosen = chance.choice(len(paths), round(SHARE * len(paths)), replace=False)
    kinds = dict(zip(chosen.tolist(), cycle(SPOILINGS)))
    for number, path in enumerate(paths):
        if number in kinds:
            spoilt = SPOILINGS[kinds[number]][1](Image.open(path).convert("RGB"), chance)
            spoilt.save(folder / f"{number}.jpg", quality=88)
        else:
            (folder / f"{number}.jpg").write_bytes(path.read_bytes())
    return {f"{number}.jpg": kind for number, kind in kinds.items()}


def print_row(tool: str, flagged: set[str], spoilt: dict[str, str]) -> None:
    found, planted = Counter(spoilt[n] for n in flagged & spoilt.keys()), Counter(spoilt.values())
    cells = " | ".join(f"{found[kind]}/{planted[kind]}" for kind in SPOILINGS)
    print(f"| {tool} | {cells} | {found.total()}/{len(spoilt)} | {len(flagged - spoilt.keys())} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.poorpictures", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs at any depth")
    parser.add_argument("--rival-python", help="an interpreter that has cleanvision")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        (folder := Path(work, "photos")).mkdir()
        spoilt = plant(arguments.photos, folder, np.random.default_rng(arguments.seed))
        tfrec_cli.convert(folder, records := Path(work, "records"), on_error="skip")
        findings = tfrec_cli.verify(records, lint=True, all_findings=True).findings
        print(f"| Tool | {' | '.join(SPOILINGS)} | all | Others flagged |")
        print_row("tfrec", {one.filename for one in findings if one.code in QUALITY_CODES}, spoilt)
        if arguments.rival_python:
            command = arguments.rival_python, RIVAL, folder
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            print_row("cleanvision", set(json.loads(output.splitlines()[-1])), spoilt)


if __name__ == "__main__":
    main()
