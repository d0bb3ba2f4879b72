"""The suspect labels and the outliers among all pictures, and among all objects."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tfrec_cli.core.diagnostics import OUTLIER, SUSPECT_LABEL, Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.subjects import PICTURE, SMALLEST_OBJECT, SUBJECT
from tfrec_cli.ops.checks.suspects import Suspects, Suspicion
from tfrec_cli.ops.model.cache import EmbeddingCache, open_cache
from tfrec_cli.ops.model.embeddings import Embedder
from tfrec_cli.ops.model.files import ModelFiles
from tfrec_cli.ops.model.ranking import FEWEST, score_labels, score_outliers
from tfrec_cli.records.example import Example

ExamplesOf = Callable[[int], Iterable[Example]]
_LISTED = 0.25  # the least chance of a wrong label that is worth a look
_JUDGED = [*SUBJECT, ("likeliest", "<i4"), (SUSPECT_LABEL, "<f8"), (OUTLIER, "<f8")]


def judged_by_model(
    model: ModelFiles, census: RecordCensus, examples_of: ExamplesOf, listener: Listener
) -> Iterator[Suspects]:
    """`examples_of` reads the records of a ledger again, if some are not cached."""
    names, subjects = _subjects_in(census)
    if not len(subjects):
        raise TfrecError(
            "--model: no record has a single image that can be read, or in one with boxes, "
            f"an object of {SMALLEST_OBJECT} pixels a side"
        )
    judged, is_object = np.zeros(len(subjects), _JUDGED), subjects["object"] != PICTURE
    judged[list(subjects.dtype.names or ())] = subjects
    for noun, chosen in (("image", ~is_object), ("object", is_object)):
        if chosen.any():
            rows = np.flatnonzero(chosen)
            with _filled_cache(model, census, examples_of, subjects[rows], listener) as (
                cache,
                lacking,
            ):
                rows = rows[~np.isin(subjects["key"][rows], lacking)]
                # The order of hashes is random, and the same however the records are ordered.
                distinct, inverse = np.unique(subjects[rows][["key", "label"]], return_inverse=True)
                embeddings = cache.read(np.ascontiguousarray(distinct["key"]))
            listener.begin("ranking", 0, f"{noun}s")
            wrong, likeliest = score_labels(embeddings, distinct["label"], distinct["key"])
            odd = score_outliers(embeddings, distinct["label"], likeliest)
            wrong *= is_listed(wrong, likeliest != distinct["label"], odd)
            judged["likeliest"][rows], judged[OUTLIER][rows] = likeliest[inverse], odd[inverse]
            judged[SUSPECT_LABEL][rows] = wrong[inverse]
            for note in _unjudged(distinct["label"], names, noun):
                listener.note(note)
    for code in (SUSPECT_LABEL, OUTLIER):
        found = judged[judged[code] > 0]
        found = found[np.argsort(-found[code], kind="stable")]
        yield Suspects(code, found["row"], found[code], partial(_described, code, found, names))


def is_listed(wrong: Array, has_suggestion: Array, odd: Array) -> Array:
    """No class is suggested for an outlier."""
    return np.asarray((wrong >= _LISTED) & has_suggestion & (odd == 0))


def _subjects_in(census: RecordCensus) -> tuple[list[str], Array]:
    """The classes' names, and the subjects with the census's numbers for records and classes."""
    names = sorted({name for ledger in census.ledgers for name in ledger.class_numbers})
    numbers, parts = {name: number for number, name in enumerate(names)}, [np.zeros(0, SUBJECT)]
    for ledger, start in zip(census.ledgers, census.starts, strict=False):
        parts.append(own := np.frombuffer(ledger.subjects, SUBJECT).copy())
        own["row"] += start
        own["label"] = np.array([*map(numbers.get, ledger.class_numbers), -1])[own["label"]]
    return names, np.concatenate(parts)


@contextlib.contextmanager
def _filled_cache(
    model: ModelFiles,
    census: RecordCensus,
    examples_of: ExamplesOf,
    subjects: Array,
    listener: Listener,
) -> Iterator[tuple[EmbeddingCache, Array]]:
    """With the keys that it still lacks, as their images could not be shown to the model."""
    # Half the side takes a quarter of the time, and loses little where pictures are far smaller.
    side = model.side // 2 if np.median(subjects["side"]) <= model.side / 4 else model.side
    with open_cache(model.digest(), side) as cache:
        if len(lacking := cache.lacking(np.unique(subjects["key"]))):
            records = subjects["row"][np.isin(subjects["key"], lacking)]
            needed = np.unique(np.searchsorted(census.starts, records, "right") - 1)
            examples = (one for number in needed.tolist() for one in examples_of(number))
            assert census.check.spec
            embedder = Embedder(model, side, census.check.spec, listener)
            embedder.fill(cache, lacking, census.facts["image"][records], examples)
            if len(lacking := cache.lacking(lacking)):
                listener.note(f"--model passes over {plural(len(lacking), 'unreadable image')}")
        yield cache, lacking


def _unjudged(labels: Array, names: Sequence[str], noun: str) -> Iterator[str]:
    counts = np.bincount(labels + 1)[1:]
    small = [names[number] for number in range(len(counts)) if 0 < counts[number] < FEWEST]
    if (counts >= FEWEST).sum() < 2:
        yield (
            f"--model judges no {noun}'s label: that takes one id from 0 or one name for each, "
            f"and two classes with {FEWEST} different {noun}s"
        )
    elif small:
        yield f"--model does not judge the classes of under {FEWEST} {noun}s: {some_of(small)}"


def _described(code: str, found: Array, names: Sequence[str], place: int) -> Suspicion:
    own = found[place]
    box = None if own["object"] == PICTURE else int(own["object"])
    given = names[own["label"]] if own["label"] >= 0 else None
    subject, score = "it" if box is None else f"box {box}", f"(score {own[code]:.2f})"
    start = f"{subject} " if given is None else f'{subject} is labelled "{given}", and '
    if code == OUTLIER:
        return Suspicion(f"{start}looks like nothing else here {score}", box, given)
    suggested = names[own["likeliest"]]
    return Suspicion(f'{start}looks like "{suggested}" {score}', box, given, suggested)
