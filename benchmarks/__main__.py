"""Run the jobs and print a Markdown table."""

import argparse
import compileall
import importlib.util
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.jobs import IMPORT, Job, make_jobs

SHORT_JOB_SECONDS = 1.5  # such a job is repeated more, as noise weighs more
NO_WORKERS = 0.85  # of the parent, by a clock that ticks a hundred times a second
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Run(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process in its tree
    parent_share: float  # of the processor's time


def measure(command: list[str], out: Path, code: int = 0) -> Run:
    out.mkdir()
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        parent = own_seconds(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != code:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
    shutil.rmtree(out)
    share = parent / (usage.ru_utime + usage.ru_stime)
    return Run(seconds, usage.ru_maxrss * MAXRSS_UNIT / 1e6, share)


def own_seconds(pid: int) -> float:
    """Wait for a process. Only Linux tells its time apart from that of its children."""
    if sys.platform != "linux":
        return math.nan
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_job(job: Job, out: Path, repeats: int) -> str:
    runs: dict[str, list[Run]] = {name: [] for name in job.commands}
    for round_number in range(repeats * 3):
        for name, command in job.commands.items():
            if round_number < repeats or runs[name][0].seconds < SHORT_JOB_SECONDS < repeats:
                runs[name].append(measure(command, out, job.code if name == "tfrec" else 0))
    seconds = {name: statistics.median(one.seconds for one in own) for name, own in runs.items()}
    _, rival, *_ = runs
    ratio = seconds["tfrec"] / (seconds[rival] - seconds.get(IMPORT, 0))
    others = ", ".join(f"{name} {seconds[name]:.3g} s" for name in runs if name != "tfrec")
    ours = f"{seconds['tfrec']:.3g} s, {max(one.megabytes for one in runs['tfrec']):.0f} MB"
    share = statistics.median(one.parent_share for one in runs["tfrec"])
    parent = f"{share:.1%}" if share < NO_WORKERS else ""
    return f"| {job.title} | {ours} | {others} | {ratio:.2f} | {parent} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--photos", help="a folder of JPEG photos, repeated to 10,000; default: drawn ones"
    )
    parser.add_argument(
        "--rival-python", default=sys.executable, help="a Python with the tfrecord package"
    )
    parser.add_argument(
        "--only", nargs="+", metavar="JOB", help="run only the jobs with these keys"
    )
    parser.add_argument(
        "--without", nargs="+", default=[], metavar="NAME", help="leave out slow contenders"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of inputs")
    options = parser.parse_args()

    package = importlib.util.find_spec("tfrec_cli")
    for folder in (*package.submodule_search_locations, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as work:
        # In another process, because a child's peak memory starts from its parent's.
        arguments = [work, str(options.scale), *filter(None, [options.photos])]
        subprocess.run([sys.executable, "-m", "benchmarks.inputs", *arguments], check=True)
        print("| Job | tfrec | Others | Ratio | Parent |\n|---|---|---|---|---|", flush=True)
        for job in make_jobs(Path(work), options.rival_python):
            if job.key in (options.only or [job.key]):
                needed = [*list(job.commands)[:2], IMPORT]
                kept = {
                    n: c for n, c in job.commands.items() if n in needed or n not in options.without
                }
                print(
                    run_job(job._replace(commands=kept), Path(work, "out"), options.repeats),
                    flush=True,
                )


if __name__ == "__main__":
    main()
