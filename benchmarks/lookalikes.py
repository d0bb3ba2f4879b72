"""Plant altered copies among different photos, and count those that `verify --lint` finds."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

import tfrec_cli
from tests.helpers.lookalikes import ALTERATIONS, altered
from tfrec_cli.images.fingerprint import SIZE, fingerprints
from tfrec_cli.images.quality import small_gray
from tfrec_cli.ops.checks.near import Search

DIFFERENT, COPIES = 1000, 600
RIVAL = Path(__file__).parent / "rivals" / "cleanvision_pairs.py"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lookalikes", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs that all differ")
    parser.add_argument("--rival-python", help="an interpreter that has cleanvision")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def quarters(path: Path) -> list[Image.Image]:
    image = Image.open(path).convert("RGB")
    width, height = image.width // 2, image.height // 2
    return [image.crop((x, y, x + width, y + height)) for x in (0, width) for y in (0, height)]


def plant(photos: Path, folder: Path, chance: np.random.Generator) -> dict[str, str]:
    """Write the set, and return how each copy was made. Quarters make up for too few photos."""
    paths = sorted(photos.iterdir())[:DIFFERENT]
    for number, path in enumerate(paths):
        (folder / f"{number}.jpg").write_bytes(path.read_bytes())
    largest = sorted(paths, key=lambda path: -path.stat().st_size)
    parts = islice(chain.from_iterable(map(quarters, largest)), DIFFERENT - len(paths))
    for number, part in enumerate(parts, len(paths)):
        part.save(folder / f"{number}.jpg", quality=92)
    copies = {}
    for number, kind in zip(chance.permutation(DIFFERENT)[:COPIES], cycle(ALTERATIONS)):
        copy = altered(Image.open(folder / f"{number}.jpg"), kind, chance)
        (folder / f"{number}.copy.jpg").write_bytes(copy)
        copies[str(number)] = kind
    return copies


def timed(commands: dict[str, tuple[str | Path, ...]]) -> tuple[dict[str, float], dict[str, str]]:
    """Each command's median time and its output. They take turns, as the machine's speed drifts."""
    seconds, outputs = {name: [] for name in commands}, {}
    for name, command in [*commands.items()] * 9:
        start = time.perf_counter()
        outputs[name] = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in seconds.items()}, outputs


def print_row(tool: str, pairs: list[list[str]], copies: dict[str, str], seconds: float) -> None:
    photos = {tuple(sorted(Path(name).name.partition(".")[0] for name in pair)) for pair in pairs}
    found = Counter(copies[one] for one, other in photos if one == other)
    planted, false = Counter(copies.values()), [pair for pair in photos if pair[0] != pair[1]]
    shares = [*(found[kind] / planted[kind] for kind in ALTERATIONS), found.total() / len(copies)]
    recalls = " | ".join(f"{share:.1%}" for share in shares)
    print(f"| {tool} | {recalls} | {len(false)} | {seconds:.2f} s |")


def compare(folder: Path, copies: dict[str, str], rival: str | None) -> None:
    records = folder.with_name("records")
    tfrec_cli.convert(folder, records, shards=8)
    verify = sys.executable, "-m", "tfrec_cli", "verify", records, "--json", "--all-findings"
    commands = {level: (*verify, f"--{level}") for level in ("deep", "lint")}
    seconds, outputs = timed(commands | ({"rival": (rival, RIVAL, folder)} if rival else {}))
    twins = (one for one in json.loads(outputs["lint"])["findings"] if "twin" in one)
    pairs = [[one["filename"], one["twin"]["filename"]] for one in twins]
    print(f"| Tool | {' | '.join(ALTERATIONS)} | all | False pairs | Time |")
    print_row("tfrec", pairs, copies, seconds["lint"])
    if rival:
        pairs = json.loads(outputs["rival"].splitlines()[-1])
        print_row("cleanvision", pairs, copies, seconds["rival"])
    print(f"--lint takes {seconds['lint'] / seconds['deep']:.2f} times --deep")


def unit_print(path: Path) -> np.ndarray:
    waves = fingerprints([small_gray(Image.open(path))[..., None]])[0].astype(np.float32)
    return waves / np.linalg.norm(waves)


def search(size: int, folder: Path, copies: dict[str, str], chance: np.random.Generator) -> None:
    """Fingerprints drawn with the real ones' covariance. A hundredth get a real copy's change."""
    real = np.array([unit_print(folder / f"{number}.jpg") for number in range(DIFFERENT)])
    unmirrored = (int(number) for number, kind in copies.items() if kind != "mirrored")
    changes = np.array([unit_print(folder / f"{n}.copy.jpg") - real[n] for n in unmirrored])
    mixing = np.linalg.qr(real - real.mean(0), "r") / np.float32(DIFFERENT**0.5)
    waves = chance.standard_normal((size, SIZE), np.float32) @ mixing + real.mean(0)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    planted = size // 100
    waves[-planted:] = waves[:planted] + chance.choice(changes, planted)
    prints = np.rint(waves * (127 / np.abs(waves).max(1, keepdims=True))).astype(np.int8)
    numbers, start = np.arange(size), time.perf_counter()
    twins = Search(prints, numbers, numbers, np.zeros(size, int), np.ones(size, bool)).twins()[0]
    seconds, found = time.perf_counter() - start, (twins[-planted:] == numbers[:planted]).sum()
    false = (twins >= 0).sum() - found
    print(f"{size:,} images: {seconds:.1f} s, {found / planted:.1%} found, {false} false pairs")


def main() -> None:
    arguments = parse_arguments()
    chance = np.random.default_rng(arguments.seed)
    with tempfile.TemporaryDirectory() as work:
        (folder := Path(work, "photos")).mkdir()
        copies = plant(arguments.photos, folder, chance)
        compare(folder, copies, arguments.rival_python)
        for size in arguments.sizes:
            search(size, folder, copies, chance)


if __name__ == "__main__":
    main()
