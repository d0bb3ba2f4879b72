"""Ranking wrong labels and outliers by their embeddings, in time and memory that grow linearly.

Each label is judged by a linear discriminant that was fitted without it. That has a closed form,
and wrong labels move it little, since it rests on the classes' means.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array

FEWEST = 5  # examples of a class, or it is neither judged nor suggested
_FOLDS, _LEAST_SHRINKAGE = 10, 0.3
_CHUNK = 4096
_CALIBRATED = 2_000_000  # scores: the rows of a sample, times the classes
_TEMPERATURES = np.geomspace(1 / 4, 64, 25)
_FIRST_NOISE, _MOST_NOISE, _ROUNDS = 0.02, 0.4, 20
_REFERENCES, _NEIGHBOURS = 512, 3
_FEWEST_FOR_OUTLIERS = 20
_SPREADS, _FARTHER, _NEAR = 2.5, 1.5, 0.1


class LabelScores(NamedTuple):
    """Each array has an item for each embedding."""

    wrong: Array  # the chance that its label is
    likeliest: Array  # class


def score_labels(embeddings: Array, labels: Array, keys: Array | None = None) -> LabelScores:
    """Labels are from 0, or -1 for none. Rows should be in a random order.

    Those with equal `keys` are one picture under several labels, and must not judge each other.
    """
    wrong, likeliest = np.zeros(len(labels)), labels.copy()
    classes = np.flatnonzero(np.bincount(labels + 1)[1:] >= FEWEST)
    if len(classes) < 2:
        return LabelScores(wrong, likeliest)
    rows = np.flatnonzero(np.isin(labels, classes))
    given = classes.searchsorted(labels[rows])
    discriminants = _Discriminants(embeddings, rows, given, rows if keys is None else keys[rows])
    sample = np.arange(len(rows))[:: -(-len(rows) * len(classes) // _CALIBRATED)]
    places, scores = map(np.concatenate, zip(*discriminants.scores(sample), strict=True))
    priors = np.bincount(given) / len(given)

    def fit(temperature: float) -> float:
        chances = _chances(scores / temperature, priors)[np.arange(len(places)), given[places]]
        return _noise_posterior(chances, given[places], priors)[1]

    # Where classes lie far apart, doubt about all labels fits as well as a few mistakes do.
    fits = np.array(list(map(fit, _TEMPERATURES.tolist())))
    temperature, own = float(_TEMPERATURES[fits > fits.max() - 1].min()), np.zeros(len(rows))
    for places, scores in discriminants.scores(np.arange(len(rows))):
        chances = _chances(scores / temperature, priors)
        own[places] = chances[np.arange(len(places)), given[places]]
        likeliest[rows[places]] = classes[chances.argmax(1)]
    wrong[rows] = _noise_posterior(own, given, priors)[0]
    return LabelScores(wrong, likeliest)


class _Discriminants:
    """One for each fold, from the sums of the other folds. A place is an index into `rows`."""

    def __init__(self, embeddings: Array, rows: Array, labels: Array, keys: Array) -> None:
        self._embeddings, self._rows = embeddings, rows
        self._folds = np.empty(len(rows), np.int8)
        by_class = np.argsort(labels, kind="stable")
        self._folds[by_class] = np.arange(len(rows)) % _FOLDS
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        self._folds = self._folds[firsts[copies]]
        self._centre = embeddings[rows[:_CHUNK]].mean(0, dtype=np.float32)
        classes, width = labels.max() + 1, embeddings.shape[1]
        counts, sums = np.zeros((_FOLDS, classes)), np.zeros((_FOLDS, classes, width), np.float32)
        products = np.zeros((_FOLDS, width, width), np.float32)
        for fold, places, chunk in self._chunks(by_class):
            present, starts, sizes = np.unique(
                labels[places], return_index=True, return_counts=True
            )
            counts[fold, present] += sizes
            sums[fold, present] += np.add.reduceat(chunk, starts)
            products[fold] += chunk.T @ chunk
        # Few examples say little about how the dimensions vary together.
        shrinkage = max(_LEAST_SHRINKAGE, 1.5 * width / (1.5 * width + len(rows)))
        totals = [one.sum(0, dtype=float) for one in (counts, sums, products)]
        self._fitted = [
            _discriminant(
                shrinkage, *(total - own for total, own in zip(totals, fold, strict=True))
            )
            for fold in zip(counts, sums, products, strict=True)
        ]

    def scores(self, places: Array) -> Iterator[tuple[Array, Array]]:
        """Some of the places at a time, with the log-likelihood of each class."""
        for fold, own, chunk in self._chunks(places):
            weights, biases = self._fitted[fold]
            yield own, chunk @ weights + biases

    def _chunks(self, places: Array) -> Iterator[tuple[int, Array, Array]]:
        for fold in range(_FOLDS):
            own = places[self._folds[places] == fold]
            for start in range(0, len(own), _CHUNK):
                some = own[start : start + _CHUNK]
                yield fold, some, self._embeddings[self._rows[some]] - self._centre


def _discriminant(
    shrinkage: float, counts: Array, sums: Array, products: Array
) -> tuple[Array, Array]:
    counts = counts.clip(1)
    means = sums / counts[:, None]
    spread = (products - sums.T @ means) / max(counts.sum() - len(counts), 1)
    sphere = max(np.trace(spread) / len(spread), 1e-9) * np.eye(len(spread))
    inverse = np.linalg.inv((1 - shrinkage) * spread + shrinkage * sphere)
    weights = inverse @ means.T
    # The mean of a small class is off by chance, which would put it farther from everything.
    biases = ((inverse * spread).sum() / counts - (means * weights.T).sum(1)) / 2
    return weights.astype(np.float32), biases.astype(np.float32)


def _chances(scores: Array, priors: Array) -> Array:
    weights = np.exp((scores - scores.max(1, keepdims=True)).clip(-60)) * priors
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _noise_posterior(chances: Array, labels: Array, priors: Array) -> tuple[Array, float]:
    """Each label's chance to have been drawn at random, and the log-likelihood of all labels.

    `chances` are those of the labels by the pictures. How often each class is given by mistake is
    estimated in turn with that, by expectation-maximisation.
    """
    noise, usual = _FIRST_NOISE * priors, np.bincount(labels, minlength=len(priors))
    for _ in range(_ROUNDS):
        likelihoods = noise[labels] + (1 - noise.sum()) * chances
        drawn = np.bincount(labels, posterior := noise[labels] / likelihoods, len(priors))
        # A class with few mistakes has the rate of the whole dataset.
        rates = (drawn + FEWEST * posterior.mean()) / (usual + FEWEST)
        noise = rates.clip(max=_MOST_NOISE) * priors
    return posterior * (1 - chances), float(np.log(likelihoods).sum())


def score_outliers(embeddings: Array, labels: Array, likeliest: Array) -> Array:
    """For each that is far from all others, its cosine distance. For the rest, 0."""
    if len(labels) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(len(labels))
    distances = 1 - _nearness(embeddings, labels, likeliest)
    median, high = np.quantile(distances, [0.5, 0.9])
    fences = np.full(len(labels), max(high + _SPREADS * (high - median), _FARTHER * high, _NEAR))
    for label, own in _by_class(labels).items():  # a class may be a mixed bag
        is_known = len(own) >= FEWEST or label < 0
        fences[own] = fences[own].clip(_FARTHER * np.median(distances[own]) if is_known else np.inf)
    return np.where(distances > fences, distances.clip(max=1), 0)


def _nearness(embeddings: Array, labels: Array, likeliest: Array) -> Array:
    """Each one's cosine with its nearest few, in its class, its likeliest, or among all."""
    everyone = np.arange(len(labels))
    found = _nearness_among(embeddings, everyone, everyone[: 2 * _REFERENCES])
    moved = np.flatnonzero(likeliest != labels)
    members, visitors = _by_class(labels), _by_class(likeliest[moved])
    for label, own in members.items():
        asked = np.r_[own, moved[visitors[label]]] if label in visitors else own
        found[asked] = np.maximum(
            found[asked], _nearness_among(embeddings, asked, own[:_REFERENCES])
        )
    return found


def _by_class(labels: Array) -> dict[int, Array]:
    order = np.argsort(labels, kind="stable")
    classes, starts = np.unique(labels[order], return_index=True)
    return dict(zip(classes.tolist(), np.split(order, starts[1:]), strict=False))


def _nearness_among(embeddings: Array, asked: Array, references: Array) -> Array:
    found, known = np.zeros(len(asked), np.float32), embeddings[references].astype(np.float32)
    if len(references) <= _NEIGHBOURS:
        return found
    for start in range(0, len(asked), _CHUNK):
        own = asked[start : start + _CHUNK]
        cosines = embeddings[own].astype(np.float32) @ known.T
        itself = np.flatnonzero(np.isin(own, references))
        cosines[itself, references.searchsorted(own[itself])] = -1
        nearest = np.partition(cosines, -_NEIGHBOURS)[:, -_NEIGHBOURS:]
        found[start : start + _CHUNK] = nearest.mean(1)
    return found
