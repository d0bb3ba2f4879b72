"""Pairs of records with one image, id or group. Sorting their digests brings them together."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.copynames import original_of
from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.classnames import class_text
from tfrec_cli.ops.checks.ledger import Row
from tfrec_cli.ops.checks.marks import ClassUse, Naming

_MOST_CLASSES_NAMED = 4


class RecordPairs(NamedTuple):
    """Records that have a finding, and for each the record that shows it."""

    code: str
    records: Array
    twins: Array
    is_mild: bool = False
    grouping: int = 0  # the number of the `--group-by`
    by_name: bool = False

    def only(self, chosen: Array) -> "RecordPairs":
        return self._replace(records=self.records[chosen], twins=self.twins[chosen])

    def sharing(self, digests: Array) -> Array:
        """Whether each record has the digest of one of these, as both sides of a leak do."""
        return np.isin(digests, digests[self.records])

    def fault(self, census: RecordCensus, row: Row, twin: Row) -> Fault:
        """The caller adds the twin's place to the message."""
        match self.code:
            case "conflicting-labels":
                own, other = _classes(census, row), _classes(census, twin)
                message = f"labelled {own}, and the same image is labelled {other} in"
            case "duplicate-id":
                message = f'another image has its id "{row.id}":'
            case "group-leak":
                message = f'its group "{row.groups[self.grouping]}" is in another split too:'
            case "near-leak" if self.by_name:
                message = "by its name it comes from the same image as"
            case "near-duplicate" | "near-leak":
                message = "its image looks the same as that of"
            case _:
                message = "the same image as"
        return Fault(self.code, message, self.is_mild)


def _classes(census: RecordCensus, row: Row) -> str:
    names = dict(census.check.spec.class_names) if census.check.spec else {}
    names |= {mark.number: mark.name for mark in row.marks if isinstance(mark, Naming)}
    labels = (one.label for one in row.marks if isinstance(one, ClassUse) and one.role != "mask")
    return some_of((class_text(one, names) for one in labels), _MOST_CLASSES_NAMED) or "by name"


def sorted_by(chosen: Array, *columns: Array) -> Array:
    """The numbers of the chosen records, by the first column, then the next, then their number."""
    numbers = np.flatnonzero(chosen)
    return numbers[np.lexsort([column[numbers] for column in reversed(columns)])]


def firsts(order: Array, *columns: Array) -> Array:
    """For each record of `order`, the first of its run of records that agree in all columns."""
    starts = np.arange(len(order))
    is_alike = [column[order[1:]] == column[order[:-1]] for column in columns]
    starts[1:][np.logical_and.reduce(is_alike)] = 0
    return order[np.maximum.accumulate(starts, out=starts)]


def _pairs(
    code: str, records: Array, twins: Array, chosen: Array, is_mild: bool = False
) -> RecordPairs:
    order = np.argsort(records[chosen])
    return RecordPairs(code, records[chosen][order], twins[chosen][order], is_mild)


def copies(census: RecordCensus) -> Iterator[RecordPairs]:
    """Each copy of an image, with the one before it."""
    images, ranks = census.facts["image"], census.ranks
    order = sorted_by(images != 0, images)
    later, earlier = order[1:], order[:-1]
    is_copy, is_leak = images[later] == images[earlier], ranks[later] != ranks[earlier]
    yield _pairs("duplicate", later, earlier, is_copy & ~is_leak)
    yield _pairs("split-leak", later, earlier, is_copy & is_leak)


def conflicts(census: RecordCensus, among: Array) -> Iterator[RecordPairs]:
    """Records whose classes are not those of the first with their image.

    It is an error only if nothing else tells the two apart, as a box or a question would.
    """
    images, labels, names, context = (
        census.facts[name] for name in ("image", "labels", "names", "context")
    )
    order = sorted_by(among & ((labels | names) != 0), images, context)
    is_sure = np.zeros(len(order), bool)
    for is_mild, columns in ((False, (images, context)), (True, (images,))):
        first = firsts(order, *columns)
        by_id, by_name = (_compare(column[order], column[first]) for column in (labels, names))
        # One class under two ids, or one id under two names, is a `label-conflict`.
        differs = (np.minimum(by_id, by_name) >= 0) & (by_id + by_name > 0) & ~is_sure
        yield _pairs("conflicting-labels", order, first, differs, is_mild)
        is_sure = differs


def _compare(digests: Array, others: Array) -> Array:
    """1 where they differ, -1 where they agree, and 0 where one is missing."""
    return np.where((digests == 0) | (others == 0), 0, np.where(digests == others, -1, 1))


def with_both_sides(census: RecordCensus, pairs: RecordPairs, among: Array) -> RecordPairs:
    """Every record of each image that is in a conflict, as nothing says which label is right."""
    images = census.facts["image"]
    disputed, first = np.unique(images[pairs.records], return_index=True)
    others = np.setdiff1d(np.flatnonzero(among & np.isin(images, disputed)), pairs.records)
    twins = pairs.records[first[np.searchsorted(disputed, images[others])]]
    return pairs._replace(records=np.r_[pairs.records, others], twins=np.r_[pairs.twins, twins])


def repeated_ids(census: RecordCensus, among: Array) -> RecordPairs:
    ids, images = census.facts["id"], census.facts["image"]
    order = sorted_by(among & (ids != 0), ids, census.ranks)
    first = firsts(order, ids, census.ranks)
    return _pairs("duplicate-id", order, first, images[order] != images[first])


def group_leaks(census: RecordCensus, grouping: int, among: Array) -> RecordPairs:
    pairs = _across_splits("group-leak", census.groups[grouping], census.ranks, among)
    return pairs._replace(grouping=grouping)


def originals(census: RecordCensus) -> Array:
    """A digest for Roboflow's copies, and for tiles or copies that have their image's name.

    A name that no split has twice proves nothing: each split may number its own files.
    """
    names, is_copy = np.zeros(census.size, np.int64), np.zeros(census.size, bool)
    filenames = chain.from_iterable(ledger.filenames() for ledger in census.ledgers)
    for number, name in enumerate(filenames):
        if name:
            original = original_of(name)
            names[number], is_copy[number] = hash(original or name), bool(original)
    if not census.check.has_source_splits:
        order = sorted_by(names != 0, names, census.ranks)
        is_copy |= np.isin(names, names[order[order != firsts(order, names, census.ranks)]])
    return np.where(is_copy, names, 0)


def name_leaks(originals: Array, ranks: Array, among: Array) -> RecordPairs:
    return _across_splits("near-leak", originals, ranks, among)._replace(by_name=True)


def _across_splits(code: str, groups: Array, ranks: Array, among: Array) -> RecordPairs:
    """The records of a group outside its split of top priority, with one of each group first."""
    order = sorted_by(among & (groups != 0), groups, ranks)
    first = firsts(order, groups)
    pairs = _pairs(code, order, first, ranks[order] != ranks[first])
    follows = np.ones(len(pairs.records), bool)
    follows[np.unique(pairs.twins, return_index=True)[1]] = False
    order = np.argsort(follows, kind="stable")
    return pairs.only(order)


def ungrouped_note(census: RecordCensus, grouping: int) -> str | None:
    """Raise if a whole split has no groups: it would pass for that reason alone."""
    sizes = np.bincount(census.ranks, minlength=len(census.splits))
    grouped = np.bincount(census.ranks[census.groups[grouping] != 0], minlength=len(sizes))
    for split, size, count in zip(census.splits, sizes, grouped, strict=True):
        if size and not count:
            raise TfrecError(
                f"--group-by: no record of {split} has a group: the feature is missing or empty, "
                "or the pattern does not match it"
            )
    lacking = int(sizes.sum() - grouped.sum())
    return f"--group-by finds no group in {plural(lacking, 'record')}" if lacking else None
