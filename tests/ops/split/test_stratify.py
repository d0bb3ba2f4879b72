"""The splitter's arithmetic: shares, stability, and chains of relatives."""

from array import array
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.ops.split.deal import Earlier, deal
from tfrec_cli.ops.split.options import Splitting
from tfrec_cli.ops.split.traits import IDENTITY, Traits

FOLDS = {f"fold{n}": 0.2 for n in range(5)}
RATIO = {"train": 0.8, "val": 0.2}


def dealt(classes, shares, names=None, images=0, groups=None, is_whole=True):
    """The split of each sample."""
    identities = np.zeros(len(classes), IDENTITY)
    identities["name"] = np.arange(1, len(classes) + 1) if names is None else names
    identities["image"] = images
    lots = [] if groups is None else [array("d", (np.asarray(groups) + 1.0).tolist())]
    traits = Traits.of(identities, classes)
    flags = deal(
        Splitting(shares, 0, (), False),
        lots,
        lambda: traits,
        Listener(),
        None if is_whole else Earlier({}, {}),
    )
    table = np.array([np.frombuffer(one, bool) for one in flags.values()])
    assert (table.sum(axis=0) == 1).all()
    return np.array(list(flags))[table.argmax(axis=0)]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=300), st.integers(1, 8), st.integers(1, 8))
def test_every_class_and_every_total_gets_its_share(codes, second, third):
    total = 10 + second + third
    shares = {"a": 10 / total, "b": second / total, "c": third / total}
    splits = dealt([(code,) for code in codes], shares, is_whole=False)
    for name, share in shares.items():
        own = np.array(codes)[splits == name]
        assert abs(len(own) - len(codes) * share) < 2
        for code, count in Counter(codes).items():
            assert abs((own == code).sum() - count * share) <= 1


@pytest.mark.parametrize("kinds", [2, 50, 700])
@pytest.mark.parametrize("removed", [1, 20])
def test_removing_samples_moves_about_as_many_others(kinds, removed):
    random = np.random.default_rng(kinds)
    classes, names = random.integers(kinds, size=(2000, 1)), np.arange(1, 2001)
    before, moved = dealt(list(map(tuple, classes)), RATIO), []
    for _ in range(10):
        kept = random.permutation(2000)[removed:]
        after = dealt(list(map(tuple, classes[kept])), RATIO, names[kept])
        moved.append((after != before[kept]).sum())
    assert max(moved) <= removed + 1


def test_boxes_of_every_class_get_their_share():
    random, weights = np.random.default_rng(0), 1 / np.arange(1, 11)
    classes = [
        tuple(random.choice(10, random.integers(6), p=weights / weights.sum())) for _ in range(1500)
    ]
    is_val = dealt(classes, RATIO) == "val"
    boxes = np.array([np.bincount(np.array(one, int), minlength=10) for one in classes])
    assert abs(is_val.mean() - 0.2) < 0.005
    assert abs(boxes[is_val].sum(axis=0) / boxes.sum(axis=0) - 0.2).max() < 0.015


@pytest.mark.parametrize("images", [17, 100, 1000])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_rare_classes_do_not_shrink_a_split(images, is_grouped):
    random = np.random.default_rng(images)
    classes = [tuple(random.zipf(1.3, random.geometric(0.2)) % images) for _ in range(images)]
    splits = dealt(classes, RATIO, groups=range(images) if is_grouped else None)
    assert (splits == "val").sum() == round(images * 0.2)


@pytest.mark.parametrize("seed", range(5))
def test_groups_of_mixed_classes_give_even_folds(seed):
    random = np.random.default_rng(seed)
    groups = np.arange(200).repeat(random.geometric(0.1, 200))
    codes = (groups % 2 + random.integers(3, size=len(groups))) % 4
    splits = dealt([(code,) for code in codes], FOLDS, groups=groups)
    assert len(set(zip(groups, splits, strict=True))) == 200
    for fold in FOLDS:
        assert abs(np.bincount(codes[splits == fold]) - np.bincount(codes) / 5).max() <= 1.5


@given(st.lists(st.integers(1, 200), min_size=5, max_size=12))
def test_no_split_is_empty(sizes):
    groups = np.arange(len(sizes)).repeat(sizes)
    assert set(dealt([(one % 3,) for one in groups], FOLDS, groups=groups)) == set(FOLDS)


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 60)), min_size=1, max_size=80))
def test_a_chain_of_equal_names_and_images_stays_together(pairs):
    names, images = zip(*pairs, strict=True)
    splits = dealt([()] * len(pairs), FOLDS, names, images, is_whole=False)
    for column in (names, images):
        places = {(value, split) for value, split in zip(column, splits, strict=True) if value}
        assert len(places) == len(dict(places))
