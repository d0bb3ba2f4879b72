"""Wrong labels and outliers among drawn embeddings, of which the truth is known."""

import numpy as np
import pytest

from tfrec_cli.ops.model.judge import is_listed
from tfrec_cli.ops.model.ranking import score_labels, score_outliers


def clusters(sizes, seed, spread=1.5, width=48):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    points = rng.normal(size=(len(sizes), width))[labels] + rng.normal(
        0, spread, (len(labels), width)
    )
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float16), labels


def listed(embeddings, labels):
    wrong, likeliest = score_labels(embeddings, labels)
    return is_listed(wrong, likeliest != labels, 0)


@pytest.mark.parametrize("sizes", [[300, 300], [100] * 10, [600, 60, 60, 20], [12] * 50])
@pytest.mark.parametrize("seed", range(3))
def test_changed_labels_come_first_with_their_true_class(sizes, seed):
    embeddings, truth = clusters(sizes, seed, spread=1)
    count, labels = len(truth) // 20, truth.copy()
    labels[:count] += np.random.default_rng(seed).integers(1, len(sizes), count)
    wrong, likeliest = score_labels(embeddings, labels % len(sizes))
    assert (np.argsort(-wrong)[:count] < count).mean() >= 0.9
    assert (likeliest[:count] == truth[:count]).mean() >= 0.9
    assert listed(embeddings, truth).mean() < 0.01


def test_the_scores_are_chances():
    embeddings, truth = clusters([2000] * 4, 0, spread=3)
    labels = np.r_[(truth[:800] + np.arange(800) % 3 + 1) % 4, truth[800:]]
    wrong, _ = score_labels(embeddings, labels)
    for low, high in ((0, 0.1), (0.25, 0.6), (0.8, 1)):
        own = (wrong >= low) & (wrong <= high)
        assert (labels != truth)[own].mean() == pytest.approx(wrong[own].mean(), abs=0.1)


@pytest.mark.parametrize("sizes", [[200, 200], [950, 30, 20], [6] * 30])
def test_classes_that_the_model_cannot_tell_apart_are_not_accused(sizes):
    assert listed(*clusters(sizes, 0, spread=1000)).mean() < 0.01


def test_small_classes_and_unlabelled_images_are_neither_judged_nor_suggested():
    embeddings, labels = clusters([100, 100], 0, spread=0.5)
    labels[:4], labels[4:30] = 2, -1
    wrong, likeliest = score_labels(embeddings, labels)
    assert not wrong[:30].any() and set(likeliest[30:]) == {0, 1}


def test_equal_embeddings_give_no_nan():
    embeddings, labels = np.full((40, 4), 0.5, np.float16), np.arange(40) % 2
    assert not listed(embeddings, labels).any()
    assert not score_outliers(embeddings, labels, labels).any()


@pytest.mark.parametrize("is_labelled", [True, False])
def test_only_what_is_far_from_every_class_is_an_outlier(is_labelled):
    embeddings, labels = clusters([700] * 3, 0, spread=0.4)
    embeddings[-5:] = clusters([1] * 5, 1)[0]
    labels[:20] = (labels[:20] + 1) % 3
    labels = labels if is_labelled else labels * 0 - 1
    scores = score_outliers(embeddings, labels, score_labels(embeddings, labels).likeliest)
    assert np.flatnonzero(scores).tolist() == list(range(2095, 2100))


def test_of_one_picture_under_two_labels_only_the_wrong_one_is_listed():
    embeddings, labels = clusters([25] * 4, 0, spread=2, width=768)
    rows = np.r_[:100, :8]
    wrong, likeliest = score_labels(
        embeddings[rows], both := np.r_[labels, (labels[:8] + 1) % 4], rows
    )
    assert np.flatnonzero(is_listed(wrong, likeliest != both, 0)).tolist() == list(range(100, 108))
