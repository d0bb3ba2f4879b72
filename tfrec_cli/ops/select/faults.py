"""`--drop`: which records the content checks leave out, and why."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import CODES, QUALITY_CODES, Fault, Listener
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import plural
from tfrec_cli.ops.checks import twins
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.ledger import UNPARSED, Ledger, Row
from tfrec_cli.ops.checks.near import near_pairs
from tfrec_cli.ops.checks.quality import poor_pictures
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.checks.suspects import Suspects
from tfrec_cli.ops.checks.twins import RecordPairs
from tfrec_cli.ops.select.options import DUPLICATE, LEAK, NEAR_DUPLICATE, NEAR_LEAK, Selection
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse


def add_to_ledger(
    block: RecordBlock,
    errors: Mapping[int, SampleError],
    ledger: Ledger,
    check: ContentCheck,
    selection: Selection,
) -> None:
    for row in range(len(block)):
        _add_record(errors.get(row) or block.payload(row), ledger, check, selection)


def _add_record(
    found: bytes | SampleError, ledger: Ledger, check: ContentCheck, selection: Selection
) -> None:
    if isinstance(found, bytes) and (example := parse(found)):
        ledger.add(example, check, drops=selection.drops)
        return
    fault = UNPARSED
    if isinstance(found, SampleError):  # most ways to give no record are about the image
        fault = Fault(found.code if found.code in CODES else "bad-image", str(found))
    ledger.add_unread(fault if selection.drops(fault) else None, check)


def ranked_faults(
    census: RecordCensus,
    selection: Selection,
    blocks_of: Callable[[int], Iterable[RecordBlock]],
    listener: Listener,
) -> list[Suspects]:
    """Those of RANKED_CODES that are to be dropped. `blocks_of` reads a ledger's records again."""
    found = list(poor_pictures(census)) if set(QUALITY_CODES) & set(selection.codes) else []
    if selection.model:
        from tfrec_cli.ops.model.files import find_model
        from tfrec_cli.ops.model.judge import judged_by_model

        def examples_of(ledger: int) -> Iterator[Example]:
            for block in blocks_of(ledger):
                yield from filter(None, map(parse, block.payloads()))

        found += judged_by_model(
            find_model(selection.model, listener), census, examples_of, listener
        )
    return [one for one in found if one.code in selection.codes]


class Dropped(NamedTuple):
    """One record that `--drop` leaves out."""

    part: int
    position: int  # in the part
    name: str
    code: str
    message: str
    twin: tuple[int, int] | None  # the part and position of the record that ends the message


class Verdicts:
    """Judges all records together, and clears the flag of each one that is dropped."""

    def __init__(
        self,
        census: RecordCensus,
        flags: Sequence[bytearray],
        selection: Selection,
        divided: str | None,
        parts_copies: bool,
        ranked: Iterable[Suspects],
    ) -> None:
        """Twins within the split `divided` count as leaks too, if dealing it out can part them."""
        self._parts_copies = parts_copies
        self._census, self._selection = census, selection
        self._wanted = np.frombuffer(b"".join(flags), bool)
        self._divided = census.ranks == (
            census.splits.index(divided) if divided in census.splits else -1
        )
        faults = (self._fault(one, row) for one in census.ledgers for row in one.rows())
        self._left = np.fromiter((not fault for fault in faults), bool, census.size)
        self._twins = np.full(census.size, -1)
        self._reasons = np.zeros(census.size, np.uint8)  # of a record with a twin, in `_kinds`
        self._kinds: list[RecordPairs] = []
        self.notes: list[str] = []
        self._suspects: dict[int, tuple[Suspects, int]] = {}  # by record, with its place there
        for suspects in ranked:
            for place, record in enumerate(suspects.records.tolist()):
                if self._left[record]:
                    self._left[record], self._suspects[record] = False, (suspects, place)
        for pairs in self._pairs():
            self._take(pairs)
        self._dropped = self._wanted & ~self._left
        self.count = int(self._dropped.sum())
        for kept, (start, stop) in zip(flags, pairwise(census.starts), strict=True):
            kept[:] = (self._wanted[start:stop] & self._left[start:stop]).tobytes()

    def __iter__(self) -> Iterator[Dropped]:
        census = self._census
        for number in map(int, np.flatnonzero(self._dropped)):
            (ledger, row), twin = census.row(number), int(self._twins[number])
            fault: Fault | None
            if number in self._suspects:
                suspects, rank = self._suspects[number]
                fault, place = Fault(suspects.code, suspects.describe(rank).message), None
            elif twin < 0:
                fault, place = self._fault(ledger, row), None
            else:
                fault = self._kinds[self._reasons[number]].fault(census, row, census.row(twin)[1])
                place = census.place(twin)
            assert fault
            yield Dropped(*census.place(number), row.filename or "", *fault[:2], place)

    def _fault(self, ledger: Ledger, row: Row) -> Fault | None:
        """The first of a record's faults that is to be dropped, other than that of a pair."""
        if row.fault:
            return row.fault if row.fault != UNPARSED or self._census.has_examples else None
        return next(filter(self._selection.drops, self._census.faults_of(row, ledger.split)), None)

    def _take(self, pairs: RecordPairs) -> None:
        is_new = self._left[pairs.records]
        records = pairs.records[is_new]
        self._left[records], self._twins[records] = False, pairs.twins[is_new]
        self._reasons[records] = len(self._kinds)
        self._kinds.append(pairs)

    def _pairs(self) -> Iterator[RecordPairs]:
        """Each check sees only the records that those before it have left."""
        census, codes, left = self._census, self._selection.codes, self._left
        disputed = 0
        for pairs in list(twins.conflicts(census, left)):
            if self._selection.drops(Fault(pairs.code, "", pairs.is_mild)):
                yield twins.with_both_sides(census, pairs, left)
            elif not pairs.is_mild:
                disputed = len(pairs.records)
        if disputed and DUPLICATE in codes:
            self.notes.append(
                f"{plural(disputed, 'record')} with another label than the same image has "
                "elsewhere: --drop duplicate keeps the first, and conflicting-labels drops all"
            )
        for number in range(len(census.check.groups_of)):
            self.notes += filter(None, [twins.ungrouped_note(census, number)])
            yield twins.group_leaks(census, number, left)
        yield from self._copies()
        if "duplicate-id" in codes:
            yield twins.repeated_ids(census, left & self._wanted)
        if NEAR_DUPLICATE in codes or NEAR_LEAK in codes:
            yield from self._near_copies()

    def _copies(self) -> Iterator[RecordPairs]:
        """Sorting by image, and then by split, puts the copy that stays first among its twins."""
        codes, ranks = self._selection.codes, self._census.ranks
        images = self._census.facts["image"]
        if LEAK in codes:
            order = twins.sorted_by(self._left & (images != 0), images, ranks)
            first = twins.firsts(order, images)
            yield RecordPairs(LEAK, order, first).only(ranks[order] != ranks[first])
        if LEAK in codes or DUPLICATE in codes:
            counts = DUPLICATE in codes or self._divided & self._parts_copies
            among = self._left & self._wanted & (images != 0) & counts
            order = twins.sorted_by(among, images, ranks)
            first = twins.firsts(order, images, ranks)
            code = DUPLICATE if DUPLICATE in codes else LEAK
            yield RecordPairs(code, order, first).only(order != first)

    def _near_copies(self) -> Iterator[RecordPairs]:
        codes = self._selection.codes
        within, across = near_pairs(self._census, self._left, self._wanted)
        if NEAR_LEAK in codes:
            yield across
            yield twins.name_leaks(twins.originals(self._census), self._census.ranks, self._left)
        if NEAR_DUPLICATE in codes:
            yield within.only(self._left[within.twins])  # its twin may have gone as a leak
        else:
            yield within._replace(code=NEAR_LEAK).only(self._divided[within.records])
