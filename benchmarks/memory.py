"""The memory that the commands need for each record: python -m benchmarks.memory [JOB...]"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import measure
from benchmarks.jobs import TFREC

SIZES = 100_000, 1_000_000
JOBS = {
    "where": "shard a -o out --where label!=3",
    "drop": "shard a -o out --drop duplicate,split-leak,errors",
    "classes": "convert a -o out --map-class 1=0 --shuffle",
    "choose": "convert a -o out --drop duplicate --split-ratio x=0.8,y=0.2 --split-by filename",
    "split": "shard a -o out --split-ratio x=0.8,y=0.2",
    "folds": "convert a -o out --folds 5 --group-by filename~[0-9]{7}",
    "deep": "verify a --deep --all-findings",
    "diff": "diff a b",
    "append": "convert new.tfrecord -o converted --append",
    "first append": "convert new.tfrecord -o sharded --append",
}


def write_inputs(count: int) -> None:
    """Raw 8x8 images with names. In `a` each occurs twice, and `b` has other labels throughout."""
    import tfrec_cli

    inputs = ("a", range(count), 0), ("b", range(count), 1), ("new", range(-100, 0), 0)
    for name, numbers, shift in inputs:
        with tfrec_cli.Writer(f"{name}.tfrecord") as writer:
            for number in numbers:
                image = (number // 2).to_bytes(8, signed=True) * 8
                sides = {"height": 8, "width": 8, "channels": 1}
                label = {"label": (number // 2 + shift) % 10, "filename": f"photos/{number:08}.png"}
                writer.write({"image": image} | sides | label)
    for name, source in (("a", "a"), ("b", "b"), ("sharded", "a")):
        tfrec_cli.shard(f"{source}.tfrecord", name, shards=4)
    tfrec_cli.convert("a.tfrecord", "converted", shards=4)


def main(names: list[str]) -> None:
    root, found = Path(__file__).parents[1], {name: [] for name in names or JOBS}
    for count in SIZES:
        with tempfile.TemporaryDirectory() as work:
            os.chdir(work)
            # In another process, because a child's peak memory starts from its parent's.
            script = f"from benchmarks.memory import write_inputs; write_inputs({count})"
            subprocess.run(
                [sys.executable, "-c", script],
                env=os.environ | {"PYTHONPATH": str(root)},
                check=True,
            )
            for name, runs in found.items():
                command = [TFREC, *JOBS[name].split()]
                runs.append(measure(command, Path("out"), code=int(name == "diff")))
            os.chdir(root)
    print(f"| Job | {SIZES[0]:,} records | {SIZES[1]:,} | Bytes a record |\n|---|---|---|---|")
    for name, runs in found.items():
        cells = " | ".join(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes, _ in runs)
        growth = (runs[1][1] - runs[0][1]) * 1e6 / (SIZES[1] - SIZES[0])
        print(f"| `{JOBS[name]}` | {cells} | {growth:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
