"""The ledgers of all records together. A record has one number throughout them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.sample import Array
from tfrec_cli.ops.checks.classnames import judge_classes
from tfrec_cli.ops.checks.featurelayout import judge_expected, judge_layout
from tfrec_cli.ops.checks.ledger import FACTS, Ledger, Row
from tfrec_cli.ops.checks.marks import Keys, Mark, marks_in
from tfrec_cli.ops.checks.record import ContentCheck


class RecordCensus:
    """What is known of all records once each has been checked."""

    def __init__(self, ledgers: Sequence[Ledger], check: ContentCheck) -> None:
        self.ledgers, self.check = ledgers, check
        self.starts = [0, *accumulate(ledger.size for ledger in ledgers)]
        self.size = self.starts[-1]
        self.tally: dict[str, Counter[Mark]] = defaultdict(Counter)
        for ledger in ledgers:
            self.tally[ledger.split].update({mark: count for mark, count, _ in ledger.marks()})
        self.splits = sorted(self.tally, key=_split_priority)

    @cached_property
    def has_examples(self) -> bool:
        """An empty payload parses too."""
        return any(keys.types for one in self.tally.values() for keys, _ in marks_in(one, Keys))

    @cached_property
    def facts(self) -> Array:
        return np.frombuffer(b"".join(ledger.facts for ledger in self.ledgers), FACTS)

    def appearances(self, field: str) -> tuple[Array, Array]:
        """The records that have an APPEARANCE, in order, and this field of it."""
        tables = [ledger.appearances.table() for ledger in self.ledgers]
        numbers = np.concatenate(
            [one["row"] + n for one, n in zip(tables, self.starts, strict=False)]
        )
        values = np.concatenate([one[field][np.argsort(one["row"])] for one in tables])
        return np.sort(numbers), values

    @cached_property
    def groups(self) -> Array:
        """A row of digests for each `--group-by`."""
        joined = np.frombuffer(b"".join(ledger.groups for ledger in self.ledgers), np.uint64)
        return joined.reshape(self.size, len(self.check.groups_of)).T

    @cached_property
    def ranks(self) -> Array:
        """The place of each record's split in `splits`."""
        ranks = np.array([self.splits.index(ledger.split) for ledger in self.ledgers], np.int32)
        return ranks.repeat(np.diff(self.starts))

    @cached_property
    def faults(self) -> dict[str, dict[Mark, list[Fault]]]:
        """By split, what is wrong with the records that have a mark."""
        check, tally = self.check, self.tally
        judged = chain(
            judge_expected(check.expected, tally) if check.expected is not None else (),
            judge_layout(check, tally) if check.spec else (),
            judge_classes(check, tally) if check.spec else (),
        )
        faults: dict[str, dict[Mark, list[Fault]]] = defaultdict(dict)
        for split, mark, fault in judged:
            faults[split].setdefault(mark, []).append(fault)
        return faults

    def faults_of(self, row: Row, split: str) -> list[Fault]:
        by_mark = self.faults[split]
        return [fault for mark in row.marks for fault in by_mark.get(mark, ())]

    def place(self, number: int) -> tuple[int, int]:
        """A record's ledger, and its row in that."""
        ledger = bisect_right(self.starts, number) - 1
        return ledger, number - self.starts[ledger]

    def row(self, number: int) -> tuple[Ledger, Row]:
        ledger, index = self.place(number)
        return self.ledgers[ledger], self.ledgers[ledger].row(index)


def _split_priority(split: str) -> tuple[bool, bool]:
    """An image in two splits stays in the first of: test, other held-out splits, the rest."""
    return values.split_of_file(split) != "test", not values.is_held_out(split)
