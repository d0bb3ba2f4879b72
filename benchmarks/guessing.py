"""Count how often the dtype and shape of raw pixels are guessed rightly, refused, or wrong."""

import argparse
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.helpers import rawpictures

OUTCOMES = ("right", "refused", "wrong")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guessing", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--photos", type=Path, help="a folder of photos, in place of drawn scenes")
    parser.add_argument("--fashion", type=Path, help="a folder with Fashion-MNIST's IDX files")
    parser.add_argument("--digits", type=Path, help="a folder with MNIST's IDX files")
    parser.add_argument("--list", action="store_true", help="name every case that is not right")
    return parser.parse_args()


def print_table(title: str, counts: dict[str, Counter[str]]) -> None:
    print(f"\n| {title} | Cases | Right | Refused | Wrong |\n|---|--:|--:|--:|--:|")
    for name, count in [*sorted(counts.items()), ("all", sum(counts.values(), Counter()))]:
        print(f"| {name} | {count.total()} | {' | '.join(str(count[o]) for o in OUTCOMES)} |")


def main() -> None:
    options = parse_arguments()
    photo = rawpictures.photos_in(options.photos) if options.photos else rawpictures.scene
    others = {
        name: rawpictures.idx_pictures(min(folder.glob("*-images-idx3-ubyte.gz")))
        for name, folder in (("Fashion-MNIST", options.fashion), ("MNIST", options.digits))
        if folder
    }
    tables: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    seconds = []
    for number, case in enumerate(rawpictures.cases(options.seed, options.cases, photo, others)):
        start = time.perf_counter()
        spec = rawpictures.inferred(case)
        seconds.append(time.perf_counter() - start)
        outcome, why = rawpictures.verdict(case, spec)
        tables["Content"][case.content][outcome] += 1
        if case.arrays:
            tables["Pictures stored as"][case.stored_as.partition(",")[0]][outcome] += 1
            tables["Pictures with"][case.layout][outcome] += 1
            amount = "1 or 2" if len(case.examples) <= 2 else "more than 2"
            tables["Records of pictures"][amount][outcome] += 1
        if options.list and outcome != "right":
            print(f"{outcome} {number}: {case}: {why}")
    for title, counts in tables.items():
        print_table(title, counts)
    slow = statistics.quantiles(seconds, n=100)[-1] if len(seconds) > 1 else seconds[0]
    print(
        f"\nInference takes {statistics.median(seconds):.3f} s at the median, "
        f"{slow:.3f} s at the 99th percentile and {max(seconds):.3f} s at most."
    )


if __name__ == "__main__":
    main()
