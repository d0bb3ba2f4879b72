"""The splitter's folds beside those of StratifiedGroupKFold: python -m benchmarks.splits"""

import time
import warnings
from array import array
from functools import partial

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.ops.split.deal import deal
from tfrec_cli.ops.split.options import Splitting
from tfrec_cli.ops.split.traits import IDENTITY, Traits

FOLDS, SEEDS = 5, range(100, 150)


def draw_classes(random, classes, size):
    """The nth class is n times rarer than the first."""
    weights = 1 / np.arange(1, classes + 1)
    return random.choice(classes, size, p=weights / weights.sum())


def labelled(random, groups, classes, mean_size, is_pure=False):
    """The group, the number and the class of each sample."""
    group = np.arange(groups).repeat(random.geometric(1 / mean_size, groups))
    label = draw_classes(random, classes, groups)[group]
    if not is_pure:
        other = draw_classes(random, classes, len(group))
        label = np.where(random.random(len(group)) < 0.5, label, other)
    return group, np.arange(len(group)), label


def boxed(random, images, classes):
    """The group, the image and the class of each box."""
    image = np.arange(images).repeat(random.geometric(1 / 5, images))
    return image, image, draw_classes(random, classes, len(image))


SETS = {
    "2,000 samples, 10 classes": (partial(labelled, groups=2000, classes=10, mean_size=1), False),
    "600 groups of about 8, 5 classes": (
        partial(labelled, groups=600, classes=5, mean_size=8),
        True,
    ),
    "60 groups of about 30, each of one of 3 classes": (
        partial(labelled, groups=60, classes=3, mean_size=30, is_pure=True),
        True,
    ),
    "25 groups of about 40, 4 classes": (
        partial(labelled, groups=25, classes=4, mean_size=40),
        True,
    ),
    "2,000 images, boxes of 10 classes": (partial(boxed, images=2000, classes=10), False),
    "2,000 images, boxes of 10 classes, grouped": (partial(boxed, images=2000, classes=10), True),
    "2,000 images, boxes of 80 classes": (partial(boxed, images=2000, classes=80), False),
    "2,000 images, boxes of 80 classes, grouped": (partial(boxed, images=2000, classes=80), True),
}


def ours(group, sample, label, seed, is_grouped):
    """The fold of each row."""
    starts = np.flatnonzero(np.diff(sample, prepend=-1))
    identities = np.zeros(len(starts), IDENTITY)
    identities["name"] = np.arange(1, len(starts) + 1)
    traits = Traits.of(identities, (tuple(one.tolist()) for one in np.split(label, starts[1:])))
    lots = [array("d", group[starts] + 1.0)] if is_grouped else []
    splitting = Splitting({f"fold{n}": 1 / FOLDS for n in range(FOLDS)}, seed, (), False)
    flags = deal(splitting, lots, lambda: traits, Listener()).values()
    return np.array([np.frombuffer(one, bool) for one in flags]).argmax(axis=0)[sample]


def theirs(group, sample, label, seed, is_grouped):
    folds = np.zeros(len(label), int)
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer samples than folds
        for fold, (_, rows) in enumerate(splitter.split(label, label, group)):
            folds[rows] = fold
    return folds


def errors(folds, sample, label):
    """The mean error of a fold's share of the samples and of each class, in percentage points."""
    sizes = np.bincount(folds[np.unique(sample, return_index=True)[1]], minlength=FOLDS)
    table = np.array([np.bincount(folds[label == one], minlength=FOLDS) for one in set(label)])
    return [
        100 * abs(one / one.sum(-1, keepdims=True) - 1 / FOLDS).mean() for one in (sizes, table)
    ]


def main() -> None:
    print("| Data | tfrec: shares, classes | scikit-learn | Times |\n|---|---|---|---|")
    for title, (draw, is_grouped) in SETS.items():
        cells, times = [], []
        for splitter in (ours, theirs):
            found, start = [], time.perf_counter()
            for seed in SEEDS:
                group, sample, label = draw(np.random.default_rng(seed))
                found.append(
                    errors(splitter(group, sample, label, seed, is_grouped), sample, label)
                )
            cells.append("{:.2f}, {:.2f}".format(*np.mean(found, axis=0)))
            times.append(f"{(time.perf_counter() - start) / len(SEEDS):.2f} s")
        print(f"| {title} | {' | '.join(cells)} | {', '.join(times)} |")


if __name__ == "__main__":
    main()
