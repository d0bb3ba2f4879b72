"""The sections of samples.hashes as one table, in which records are traced to their sources."""

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import get_args

import numpy as np

from tfrec_cli.core.hashes import NO_NAME, Hashes
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.samplehashes import Section, State

STATES: tuple[State, ...] = get_args(State)
SOURCE, STORED, DROPPED, UNCHOSEN = range(len(STATES))
_MARKED_BITS = 20
_PARTS = 8  # in which rows are traced, to save memory
ROW = [*((name, "u8") for name in Hashes._fields), ("split", "u4"), ("state", "u1")]


class HashTable:
    """`rows` are of ROW. A row's split is its place in `splits`."""

    def __init__(self, sections: Sequence[Section]) -> None:
        numbers = {name: n for n, name in enumerate(dict.fromkeys(one.split for one in sections))}
        self.splits = list(numbers)
        self.rows, start = np.zeros(sum(len(one.hashes.record) for one in sections), ROW), 0
        for split, state, hashes in sections:
            rows = self.rows[start : (start := start + len(hashes.record))]
            rows["source"], rows["split"] = hashes.record, numbers[split]
            rows["state"] = STATES.index(state)
            for name, column in zip(Hashes._fields, hashes, strict=True):
                if column:
                    rows[name] = column

    @property
    def is_record(self) -> Array:
        return np.asarray(self.rows["state"] <= STORED)

    @cached_property
    def records(self) -> Array:
        return np.asarray(self.rows[self.is_record])

    def sections(self) -> list[Section]:
        found, codes = [], self.rows["split"].astype(np.int64) * len(STATES) + self.rows["state"]
        order = codes.argsort(kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            for split, state in self.rows[["split", "state"]][members[:1]].tolist():
                found.append(
                    Section(self.splits[split], STATES[state], as_hashes(self.rows, members))
                )
        return found

    def trace(self, rows: Array) -> Array:
        """Give the rows that were made from this table's records the sources of those.

        Such a row has no name, and its source is that record's hash. Return the records' places.
        """
        is_record, is_made, places = self.is_record, rows["name"] == 0, []
        known, wanted = (own.astype("u1") % _PARTS for own in (self.rows["record"], rows["source"]))
        for part in range(_PARTS):
            records = np.flatnonzero(is_record & (known == part))
            made = np.flatnonzero(is_made & (wanted == part))
            found, _, counts = matches(rows["source"][made], self.rows["record"][records])
            places.append(records[found[counts > 0]])
            made = made[counts > 0]
            rows[made] = _with_sources(rows[made], self.rows[places[-1]])
        return np.concatenate(places)


def as_hashes(rows: Array, chosen: Array) -> Hashes:
    return Hashes(*(array("Q", rows[name][chosen].tobytes()) for name in Hashes._fields))


def _with_sources(rows: Array, origins: Array) -> Array:
    for name in ("source", "name", "image"):
        rows[name] = origins[name]
    rows["stored"] = np.where(rows["stored"], rows["stored"], origins["stored"])
    rows["state"] = np.where(rows["state"] <= STORED, origins["state"], DROPPED)
    return rows


def passed_on(inputs: Sequence[Section], made: Sequence[Section]) -> list[Section]:
    """The sections of a dataset that is made from records. One that it lacks has been dropped."""
    old, new = HashTable(inputs), HashTable(made)
    old.rows = np.delete(old.rows, old.trace(new.rows))
    old.rows["state"][old.is_record] = DROPPED
    return [*new.sections(), *old.sections()]


def appended(
    old: Sequence[Section], inputs: Sequence[Section], made: Sequence[Section]
) -> list[Section]:
    """What a dataset gains: the new records, and the left-out samples that it does not know."""
    new = HashTable([*made, *(one for one in inputs if one.state in STATES[DROPPED:])])
    HashTable(inputs).trace(new.rows)
    sources = new.rows["source"][~new.is_record]
    known = table_near(old, [sources]).rows["source"] if len(sources) else sources
    is_known = is_among(new.rows["source"], known) | (new.rows["source"] == 0)
    new.rows = new.rows[new.is_record | ~is_known]
    return new.sections()


def completed(known: Sequence[Section], read: Sequence[Section]) -> list[Section]:
    """`read` has the hashes of all records. They stand in where `known` has none, or no name."""
    old, new = HashTable(known), HashTable(read)
    old.rows = old.rows[~old.is_record | (old.rows["name"] != 0)]
    new.rows = new.rows[~np.isin(new.rows["record"], old.rows["record"][old.is_record])]
    return [*old.sections(), *new.sections()]


def matches(wanted: Array, known: Array) -> tuple[Array, Array, Array]:
    """Pair equal values off in their order, and start again where the known ones run out.

    For each wanted value: the place of its partner, the number of equal ones before it, and the
    number of known ones that equal it. The place means nothing where that is 0.
    """
    known_order, order = known.argsort(kind="stable"), wanted.argsort(kind="stable")
    known, wanted = known[known_order], wanted[order]
    starts = known.searchsorted(wanted)
    counts = known.searchsorted(wanted, "right") - starts
    ranks = np.arange(len(wanted)) - wanted.searchsorted(wanted)
    places = np.r_[known_order, 0][starts + ranks % counts.clip(1)]
    found = np.empty((3, len(wanted)), np.int64)
    found[:, order] = places, ranks, counts
    return found[0], found[1], found[2]


def is_among(wanted: Array, known: Array) -> Array:
    """0 is among none."""
    return np.asarray(np.isin(wanted, known) & (wanted != 0))


def table_near(sections: Sequence[Section], wanted: Iterable[Array]) -> HashTable:
    """The rows with a hash that begins as a wanted one does. That spares sorting millions."""
    marks, shift = np.zeros(1 << _MARKED_BITS, bool), np.uint64(64 - _MARKED_BITS)
    for hashes in wanted:
        marks[hashes[hashes > NO_NAME] >> shift] = True
    near = []
    for section in (one for one in sections if one.hashes.record):
        columns = [np.frombuffer(one, np.uint64) for one in section.hashes]
        found = (marks[one >> shift] & (one > NO_NAME) for one in columns if len(one))
        rows = np.flatnonzero(reduce(np.logical_or, found))
        own = (array("Q", one[rows].tobytes() if len(one) else b"") for one in columns)
        near.append(section._replace(hashes=Hashes(*own)))
    return HashTable(near)
