"""`--drop`: the findings of `verify --deep`, for each record and in a few bytes a record.

Workers note what one record shows. What takes all records to see is settled in the parent.
"""

import marshal
import zlib
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import CODES
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.select import DUPLICATE, LEAK
from tfrec_cli.ops.verify.dataset import presence_fault
from tfrec_cli.ops.verify.records import (
    NULL,
    ContentCheck,
    Signature,
    image_digest,
    signature_of,
)
from tfrec_cli.records.example import parse

Fault = tuple[str, str]  # a code and a message
Naming = tuple[int, str]  # a class's id and name
_ROWS_PACKED_TOGETHER = 4096
_UNPARSED: Fault = "bad-payload", "it is not an Example or a SequenceExample"


class FaultLog:
    """What each record of one split's part shows on its own."""

    def __init__(self, split: str) -> None:
        self.split = split
        self.digests = array("Q")  # of the images, with 0 for none
        self.signatures: Counter[Signature] = Counter()
        self.namings: Counter[Naming] = Counter()
        self._numbers: dict[Signature, int] = {}
        self._packed: list[bytes] = []
        self._rows: list[tuple[Any, ...]] = []

    def add(self, found: bytes | SampleError, check: ContentCheck, codes: Collection[str]) -> None:
        example = parse(found) if isinstance(found, bytes) else None
        if example is None or check.spec is None:
            fault = _UNPARSED if isinstance(found, bytes) else _fault_in(found)
            self._add_row(0, "", fault if fault[0] in codes else None, -1, ())
            return
        record = check.apply(example)
        signature, namings = signature_of(example, check.spec), tuple(set(record.namings))
        self.signatures[signature] += 1
        self.namings.update(namings)
        self._add_row(
            image_digest(example, check.spec) or 0,
            check.spec.filename(example) or "",
            next((fault[:2] for fault in record.found if fault[0] in codes), None),
            self._numbers.setdefault(signature, len(self._numbers)),
            namings,
        )

    def _add_row(self, digest: int, *row: Any) -> None:
        self.digests.append(digest)
        self._rows.append(row)
        if len(self._rows) == _ROWS_PACKED_TOGETHER:
            self.pack()

    def pack(self) -> None:
        self._packed.append(zlib.compress(marshal.dumps(self._rows), 1))
        self._rows = []

    def rows(self) -> Iterator[tuple[str, Fault | None, Signature | None, tuple[Naming, ...]]]:
        """Each record's file name, its own first fault, its keys and types, and its classes."""
        signatures = [*self._numbers, None]
        for packed in self._packed:
            for name, fault, number, namings in marshal.loads(zlib.decompress(packed)):
                yield name, fault, signatures[number], namings


def _fault_in(error: SampleError) -> Fault:
    """A sample that gives no record. Most of the ways in which that happens are about its image."""
    return error.code if error.code in CODES else "bad-image", str(error)


class Dropped(NamedTuple):
    """One record that `--drop` leaves out."""

    part: int
    position: int  # in the part
    name: str
    code: str
    message: str
    twin: tuple[int, int] | None  # the part and position of the record that stays in its place


class Verdicts:
    """Judges all records together, and clears the flag of each one that is dropped."""

    def __init__(
        self,
        logs: Sequence[FaultLog],
        flags: Sequence[bytearray],
        check: ContentCheck,
        codes: Collection[str],
        divided: str | None,
    ) -> None:
        """Twins within the split `divided` count as leaks too: they are about to be dealt out."""
        self._logs, self._codes = logs, codes
        self._has_examples = any(any(log.signatures) for log in logs)
        self._by_signature = _signature_faults(logs, check)
        self._by_naming = _naming_faults(logs, check.spec or RecordSpec())
        self._starts = [0, *accumulate(len(log.digests) for log in logs)]
        wanted = np.frombuffer(b"".join(flags), bool)
        faulty = np.fromiter((bool(fault) for _, fault in self._faults()), bool, len(wanted))
        self._twins = np.full(len(wanted), -1, np.int64)
        if DUPLICATE in codes or LEAK in codes:
            self._find_twins(wanted, faulty, divided)
        self._dropped = wanted & (faulty | (self._twins >= 0))
        self.count = int(self._dropped.sum())
        for kept, (start, stop) in zip(flags, pairwise(self._starts), strict=True):
            kept[:] = (wanted[start:stop] & ~self._dropped[start:stop]).tobytes()

    def __iter__(self) -> Iterator[Dropped]:
        for number, (name, fault) in enumerate(self._faults() if self.count else ()):
            if not self._dropped[number]:
                continue
            part, index = self._place(number)
            if fault:
                yield Dropped(part, index, name, *fault, None)
                continue
            twin = self._place(int(self._twins[number]))
            is_leak = self._logs[twin[0]].split != self._logs[part].split
            code = LEAK if is_leak or DUPLICATE not in self._codes else DUPLICATE
            yield Dropped(part, index, name, code, "the same image as", twin)

    def _place(self, number: int) -> tuple[int, int]:
        part = bisect_right(self._starts, number) - 1
        return part, number - self._starts[part]

    def _faults(self) -> Iterator[tuple[str, Fault | None]]:
        """Each record's name, and the first of its faults that is to be dropped."""
        for log in self._logs:
            by_signature, by_naming = self._by_signature[log.split], self._by_naming[log.split]
            for name, fault, signature, namings in log.rows():
                if fault == _UNPARSED and not self._has_examples:
                    fault = None
                misnamed = filter(None, map(by_naming.get, namings))
                others = chain(by_signature.get(signature, ()), misnamed)
                yield name, fault or next((one for one in others if one[0] in self._codes), None)

    def _find_twins(self, wanted: Array, faulty: Array, divided: str | None) -> None:
        """Sorting by digest, and then by split, puts the copy that stays first among its twins."""
        splits = sorted(dict.fromkeys(log.split for log in self._logs), key=_claim_to_a_copy)
        digests = np.concatenate([np.frombuffer(log.digests, np.uint64) for log in self._logs])
        ranks = np.array([splits.index(log.split) for log in self._logs], np.int32)
        ranks = ranks.repeat(np.diff(self._starts))
        order = np.lexsort((ranks, digests))
        order = order[(digests != 0)[order] & ~faulty[order]]
        if LEAK in self._codes:
            firsts = _firsts(order, digests[order])
            is_leak = ranks[order] != ranks[firsts]
            self._twins[order[is_leak]] = firsts[is_leak]
            order = order[~is_leak]
        if DUPLICATE not in self._codes:
            order = order[ranks[order] == (splits.index(divided) if divided in splits else -1)]
        order = order[wanted[order]]
        firsts = _firsts(order, digests[order], ranks[order])
        self._twins[order[firsts != order]] = firsts[firsts != order]


def _claim_to_a_copy(split: str) -> tuple[bool, bool]:
    """Of an image in two splits, the one that is held out keeps it, and the test set above all."""
    return values.split_of_file(split) != "test", not values.is_held_out(split)


def _firsts(order: Array, *columns: Array) -> Array:
    """For each item of `order`, the first of its run of items that agree in all columns."""
    starts = np.arange(len(order))
    starts[1:][np.logical_and.reduce([column[1:] == column[:-1] for column in columns])] = 0
    return order[np.maximum.accumulate(starts, out=starts)]


def _signature_faults(
    logs: Sequence[FaultLog], check: ContentCheck
) -> dict[str, dict[Signature | None, list[Fault]]]:
    """By split, what is wrong with each set of keys and types."""
    by_split: dict[str, Counter[Signature]] = defaultdict(Counter)
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for log in logs:
        by_split[log.split].update(log.signatures)
        for signature, count in log.signatures.items():
            for key, kind in signature:
                kinds[key][kind] += count * (kind != NULL)
    usual = {key: counts.most_common(1)[0][0] for key, counts in kinds.items()}
    faults: dict[str, dict[Signature | None, list[Fault]]] = defaultdict(dict)
    for split, signatures in by_split.items():
        present, total = Counter(dict.fromkeys(check.described, 0)), signatures.total()
        for signature, count in signatures.items():
            present.update(dict.fromkeys(dict(signature), count))
        uneven = {key: presence_fault(check, key, n, total) for key, n in present.items()}
        for signature in signatures:
            faults[split][signature] = list(_faults_of(dict(signature), usual, uneven))
    return faults


def _faults_of(
    kinds: Mapping[str, str], usual: Mapping[str, str], uneven: Mapping[str, str | None]
) -> Iterator[Fault]:
    for key, kind in kinds.items():
        if kind not in (NULL, usual[key]):
            yield "feature-type", f'"{key}" is {kind} here, and {usual[key]} in most records'
        if uneven[key] == "optional-feature":
            yield "optional-feature", f'"{key}" is here, and not in most records of its split'
    for key, code in uneven.items():
        if code == "missing-feature" and key not in kinds:
            yield code, f'"{key}" is missing'


def _naming_faults(logs: Sequence[FaultLog], spec: RecordSpec) -> dict[str, dict[Naming, Fault]]:
    """By split, the pairs of an id and a name that the class map, or else the majority, denies."""
    names: dict[int, Counter[str]] = defaultdict(Counter)
    ids: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for log in logs:
        for (number, name), count in log.namings.items():
            names[number][name] += count
    mapped = set(spec.class_names.values())
    right = {number: counts.most_common(1)[0][0] for number, counts in names.items()}
    right |= {n: spec.class_name(n) for n in names if not mapped.isdisjoint(names[n])}
    faults: dict[str, dict[Naming, Fault]] = defaultdict(dict)
    for log in logs:
        for (number, name), count in log.namings.items():
            if name == right[number]:
                ids[name][log.split][number] += count
            else:
                message = f'the label {number} is "{name}" here, and "{right[number]}" elsewhere'
                faults[log.split][number, name] = "label-conflict", message
    for name, by_split in ids.items():  # one split can have two classes of a name
        usual = max(by_split.values(), key=Counter.total)
        for split, own in by_split.items():
            for number in own if usual.keys().isdisjoint(own) else ():
                message = f'"{name}" has the label {number} here, and {min(usual)} elsewhere'
                faults[split][number, name] = "label-conflict", message
    return faults
