"""Timing two commands in turn, on inputs that a third has written."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.__main__ import measure

ROUNDS = 3


def python(module: str, call: str) -> list[str]:
    return [sys.executable, "-c", f"from benchmarks.{module} import *; {call}"]


@contextlib.contextmanager
def in_scratch_folder(write_inputs: list[str]) -> Iterator[None]:
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        # In another process, because a child's peak memory starts from its parent's.
        subprocess.run(write_inputs, check=True)
        yield


def compared(first: list[str], second: list[str], count: int = ROUNDS) -> tuple[str, float]:
    """Two cells with the median time and the peak memory, and the ratio of the times."""
    rounds = [[measure(one, Path("out")) for one in (first, second)] for _ in range(count)]
    runs = list(zip(*rounds, strict=True))
    times = [statistics.median(one.seconds for one in own) for own in runs]
    sizes = [max(one.megabytes for one in own) for own in runs]
    cells = (f"{s:.1f} s, {m:.0f} MB" for s, m in zip(times, sizes, strict=True))
    return " | ".join(cells), times[0] / times[1]
