"""Change some labels at random, and count those that `verify --model` ranks first."""

import argparse
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np

import tfrec_cli
from tfrec_cli.core.values import USUAL_MODEL
from tfrec_cli.ops.model import judge
from tfrec_cli.ops.model.ranking import score_labels, score_outliers

RIVAL = Path(__file__).parent / "rivals" / "cleanlab_labels.py"
SHARE, SEEDS = 0.05, range(100, 105)


def embeddings_of(dataset: Path, model: str) -> tuple[np.ndarray, np.ndarray]:
    with mock.patch.object(judge, "score_labels", wraps=score_labels) as spy:
        print("unchanged:", tfrec_cli.verify(dataset, model=model).counts)
    return spy.call_args.args[:2]


def changed(labels: np.ndarray, seed: int) -> np.ndarray:
    chance, classes, new = np.random.default_rng(seed), labels.max() + 1, labels.copy()
    rows = chance.choice(len(labels), round(SHARE * len(labels)), replace=False)
    new[rows] = (new[rows] + chance.integers(1, classes, len(rows))) % classes
    return new


def rankings(embeddings: np.ndarray, labels: np.ndarray, rival: str | None) -> dict[str, tuple]:
    """For each tool: its scores, of which the highest is the worst label, and what it lists."""
    wrong, likeliest = score_labels(embeddings, labels)
    odd = score_outliers(embeddings, labels, likeliest)
    is_listed = judge.is_listed(wrong, likeliest != labels, odd)
    found = {"tfrec": (np.where(is_listed, wrong, np.nan), is_listed)}
    if rival:
        with tempfile.TemporaryDirectory() as work:
            np.savez(path := Path(work, "labels.npz"), embeddings=embeddings, labels=labels)
            subprocess.run([rival, RIVAL, path], check=True, capture_output=True)
            with np.load(path) as results:
                found |= {name: (-rows[0], rows[1] > 0) for name, rows in results.items()}
    return found


def compare(embeddings: np.ndarray, truth: np.ndarray, rival: str | None) -> None:
    rows = {}
    for seed in SEEDS:
        is_wrong = (labels := changed(truth, seed)) != truth
        for tool, (scores, is_listed) in rankings(embeddings, labels, rival).items():
            top = np.argsort(-scores)[: is_wrong.sum()]
            hits = is_wrong[top] & ~np.isnan(scores[top])  # only what tfrec lists counts for it
            figures = hits.mean(), is_listed.sum(), is_listed[is_wrong].mean()
            rows.setdefault(tool, []).append(figures)
    print(f"| Tool | Changes among the top {is_wrong.sum()} | Listed | Changes listed |")
    for tool, figures in rows.items():
        print("| {} | {:.1%} | {:.0f} | {:.1%} |".format(tool, *np.mean(figures, 0)))


def scale(embeddings: np.ndarray, labels: np.ndarray, size: int, classes: int) -> None:
    """The real embeddings, repeated. Their values do not change the time."""
    rows = np.arange(size) % len(labels)
    many, spread = embeddings[rows], np.random.default_rng(0).integers(0, classes, size)
    tracemalloc.start()
    start = time.perf_counter()
    score_outliers(many, spread, score_labels(many, spread).likeliest)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"| {size:,} | {classes} | {seconds:.1f} s | {(many.nbytes + peak) / 1e6:,.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wronglabels", description=__doc__)
    parser.add_argument("dataset", type=Path, help="records with one label each")
    parser.add_argument("--model", default=USUAL_MODEL)
    parser.add_argument("--rival-python", help="an interpreter that has cleanlab[datalab]")
    parser.add_argument("--sizes", type=int, nargs="*", default=[], help="to time the ranking on")
    arguments = parser.parse_args()
    embeddings, labels = embeddings_of(arguments.dataset, arguments.model)
    compare(embeddings, labels, arguments.rival_python)
    for size in arguments.sizes:
        for classes in (10, 1000):
            scale(embeddings, labels, size, classes)


if __name__ == "__main__":
    main()
