"""A few bytes about each record of a shard, or of a part of one, for the checks across records."""

import hashlib
import marshal
import struct
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.features.boxes import corners_of, has_boxes
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import has_label_lists
from tfrec_cli.features.spec import Hint, RecordSpec
from tfrec_cli.images.quality import Grays
from tfrec_cli.ops.checks.appearances import Appearances
from tfrec_cli.ops.checks.groups import RecordGroups
from tfrec_cli.ops.checks.marks import (
    OTHER_SIZE,
    ClassUse,
    Length,
    Mark,
    Naming,
    class_uses,
    layout_marks,
    mask_marks,
)
from tfrec_cli.ops.checks.record import ContentCheck, digests_of_each, image_digest
from tfrec_cli.ops.checks.subjects import PACKED_SUBJECT, Subject, subjects_of
from tfrec_cli.records.example import Example

UNPARSED = Fault("bad-payload", "it is not an Example or a SequenceExample")
# Digests, with 0 for none. `context` is of whatever else may tell two records of one image apart.
FACTS = [
    *(("image", "<u8"), ("id", "<u8")),
    *(("labels", "<u4"), ("names", "<u4"), ("context", "<u4")),
]
_FACTS = struct.Struct("<QQIII")
_PAGE = 256  # rows that are compressed together
_MOST_TRACKED = 100_000  # marks of one kind: records can be made to have any number
_MOST_LENGTHS = 64  # of one feature


class Row(NamedTuple):
    """What it takes to name a record in a finding."""

    record: int
    offset: int
    filename: str | None
    id: str
    groups: Sequence[str]  # for each `--group-by`
    marks: Sequence[Mark]
    fault: Fault | None  # the first of its own for which it is dropped


class LedgerEntry(NamedTuple):
    """All that a ledger keeps of a record, but its place."""

    image: int
    facts: tuple[int, ...] | None  # the others of FACTS
    label: Label | None
    grays: Sequence[Grays]
    subjects: list[Subject]
    marks: list[int]
    row: tuple[Any, ...]


class LabelRuns:
    """How often each label occurs, and how often a record's label differs from the one before."""

    def __init__(self) -> None:
        self.counts: Counter[Label] = Counter()
        self.changes = 0
        self.first: Label | None = None
        self.last: Label | None = None

    def add(self, label: Label) -> None:
        if label not in self.counts and len(self.counts) >= _MOST_TRACKED:
            return
        self.counts[label] += 1
        if self.first is None:
            self.first = label
        elif label != self.last:
            self.changes += 1
        self.last = label


class Ledger:
    """Has a row for each record that is added, in order."""

    def __init__(self, split: str, path: str = "") -> None:
        self.split, self.path, self.size = split, path, 0
        self.labels = LabelRuns()
        self.facts = bytearray()  # FACTS for each row, unless only the features are checked
        self.groups = array("Q")  # the digest of each group of each row
        self.appearances = Appearances()
        self.subjects = bytearray()  # each a SUBJECT, with its label from `class_numbers`
        self.class_numbers: dict[str, int] = {}
        self._numbers: dict[Mark, int] = {}
        self._marks: list[Mark] = []
        self._counts: list[int] = []
        self._firsts: list[int] = []
        self._tracked: Counter[Any] = Counter()
        self._pages: list[bytes] = []
        self._rows: list[tuple[Any, ...]] = []
        self._open: tuple[int, list[tuple[Any, ...]]] = -1, []

    def add(
        self,
        example: Example,
        check: ContentCheck,
        place: tuple[int, int] = (0, 0),
        drops: Callable[[Fault], bool] | None = None,
    ) -> RecordCheck:
        """Check a record. Its place is its number and its offset."""
        record = check.apply(example)
        self._enter(self._entry_for(record, check, drops), place)
        return record

    def _entry_for(
        self,
        record: RecordCheck,
        check: ContentCheck,
        drops: Callable[[Fault], bool] | None = None,
        ahead: int = 0,
    ) -> LedgerEntry:
        """It is for the row that is `ahead` of the next."""
        example = record.example
        marks = layout_marks(record, check.expected or ())
        groups = [group_of(example, self.split) or "" for group_of in check.groups_of]
        name, label, own_id, image, labels = None, None, "", 0, (0, 0, 0)
        if spec := check.spec:
            uses = class_uses(record)
            marks += uses
            marks += map(Naming._make, dict.fromkeys(record.namings))
            marks += mask_marks(record) if record.mask_pixels else ()
            name = spec.filename(example)
            if image := image_digest(example, spec) or 0:
                own_id = id_text(example.values(id_key(example.features, spec)))
                labels = _label_facts(record, uses)
            if uses and uses[0].role == "label" and not has_label_lists(spec):
                label = uses[0].label
        facts = (_digest(own_id), *labels) if spec else None
        fault = next(filter(drops, record.found), None) if drops else None
        numbers = self._numbered(marks, self.size + ahead)
        row = name, own_id, groups, numbers, fault and tuple(fault)
        size = record.image_size if check.lists_subjects else None
        subjects = list(subjects_of(example, record.spec, size)) if size else []
        return LedgerEntry(image, facts, label, record.grays, subjects, numbers, row)

    def add_groups(
        self,
        groups: RecordGroups,
        checked: Mapping[int, RecordCheck],
        check: ContentCheck,
        rows: Sequence[tuple[int, int, str | None, str]],
    ) -> None:
        """`checked` has the model of each group. `rows` has each record's place, name and id."""
        entries = {n: self._entry_for(record, check, ahead=n) for n, record in checked.items()}
        models = np.zeros(len(rows), FACTS)
        for first, count in Counter(groups.firsts).items():
            models[first] = entries[first].image, *(entries[first].facts or ())
            for number in entries[first].marks:
                self._counts[number] += count
        facts, own = models[groups.firsts], list(map(entries.__getitem__, groups.firsts))
        has_image = facts["image"] != 0
        facts["image"][has_image] = digests_of_each(
            compress(groups.images.firsts(), has_image.tolist())
        )
        if facts["id"].any():
            facts["id"] = [_digest(row[3]) for row in rows]
            facts["id"] *= has_image
        self.facts += facts.tobytes()
        for alike, grays in groups.grays:
            if not (is_shown := np.array([bool(own[n].grays) for n in alike.tolist()])).all():
                alike, grays = alike[is_shown], grays._replace(pixels=grays.pixels[..., is_shown])
            if len(alike):
                self.appearances.add_many(alike + self.size, [grays])
        if check.lists_subjects:
            for ahead, digest in enumerate(facts["image"].tolist()):
                self._add_subjects(own[ahead].subjects, digest, self.size + ahead)
        for entry in own:
            if entry.label is not None:
                self.labels.add(entry.label)
        self._add_rows([row + entry.row[2:] for row, entry in zip(rows, own, strict=True)])

    def _add_subjects(self, subjects: Iterable[Subject], digest: int, row: int) -> None:
        numbers = self.class_numbers
        for one in subjects:
            label = -1 if one.name is None else numbers.setdefault(one.name, len(numbers))
            self.subjects += PACKED_SUBJECT.pack(
                digest ^ one.salt, row, one.object, label, one.side
            )

    def _enter(self, entry: LedgerEntry, place: tuple[int, int]) -> None:
        if entry.label is not None:
            self.labels.add(entry.label)
        if entry.grays:
            self.appearances.add(self.size, entry.grays)
        self._add_subjects(entry.subjects, entry.image, self.size)
        if entry.facts:
            self.facts += _FACTS.pack(entry.image, *entry.facts)
        self.groups.extend(map(_digest, entry.row[2]))
        for number in entry.marks:
            self._counts[number] += 1
        self._add_rows([place + entry.row])

    def add_unread(self, fault: Fault | None, check: ContentCheck) -> None:
        """Keep the place of a record that gives no Example."""
        self.facts += bytes(_FACTS.size)
        self.groups.extend([0] * len(check.groups_of))
        self._add_rows([(0, 0, None, "", [], [], fault and tuple(fault))])

    def _numbered(self, marks: list[Mark], row: int) -> list[int]:
        numbers = []
        for mark in marks:
            number = self._numbers.get(mark)
            if number is None:
                number = self._new(mark, row)
            if number is not None:
                numbers.append(number)
        return numbers

    def _new(self, mark: Mark, row: int) -> int | None:
        if isinstance(mark, Length):
            self._tracked[mark.key] += 1
            if self._tracked[mark.key] > _MOST_LENGTHS:
                mark = mark._replace(size=OTHER_SIZE)
        if mark not in self._numbers and self._tracked[type(mark)] < _MOST_TRACKED:
            self._tracked[type(mark)] += 1
            self._numbers[mark] = len(self._marks)
            self._marks.append(mark)
            self._counts.append(0)
            self._firsts.append(row)
        return self._numbers.get(mark)

    def _add_rows(self, rows: list[tuple[Any, ...]]) -> None:
        self.size += len(rows)
        self._rows += rows
        while len(self._rows) >= _PAGE:
            self._pages.append(zlib.compress(marshal.dumps(self._rows[:_PAGE]), 1))
            del self._rows[:_PAGE]

    def marks(self) -> Iterator[tuple[Mark, int, int]]:
        """Each mark with its number of records and the first of their rows, in that row's order."""
        return zip(self._marks, self._counts, self._firsts, strict=True)

    def row(self, index: int) -> Row:
        page, within = divmod(index, _PAGE)
        if page < len(self._pages) and self._open[0] != page:
            self._open = page, marshal.loads(zlib.decompress(self._pages[page]))
        rows = self._open[1] if page < len(self._pages) else self._rows
        record, offset, name, own_id, groups, numbers, fault = rows[within]
        marks = [self._marks[number] for number in numbers]
        return Row(record, offset, name, own_id, groups, marks, fault and Fault(*fault))

    def filenames(self) -> Iterator[str | None]:
        """Quicker than `rows`."""
        pages = (marshal.loads(zlib.decompress(page)) for page in self._pages)
        return map(itemgetter(2), chain(chain.from_iterable(pages), self._rows))

    def rows(self) -> Iterator[Row]:
        return map(self.row, range(self.size))


def id_key(keys: Iterable[str], spec: RecordSpec) -> str | None:
    """The likeliest is the most exact name."""
    found = (key for key in keys if Hint.IMAGE_ID in spec[key].hints)
    return max(found, key=lambda key: ("/" in key, len(key), key), default=None)


def id_text(found: Sequence[Any]) -> str:
    if len(found) != 1:
        return ""
    return as_text(found[0]) if isinstance(found[0], bytes) else str(found[0])


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(as_bytes(text), digest_size=8).digest()) if text else 0


def _label_facts(record: RecordCheck, uses: list[ClassUse]) -> tuple[int, int, int]:
    example, spec = record.example, record.spec
    names = {*example.values(spec.key("label_name")), *example.values(spec.key("object_name"))}
    names.discard(b"")
    if not (uses or names):
        return 0, 0, 0
    # A box, a question or a list of numbers may be what the label is about.
    context: list[Any] = [corners_of(example, spec)] if has_boxes(spec) else []
    for key, (kind, found) in example.features.items():
        is_telling = len(found) > 1 or (kind == "bytes" and found and b" " in found[0])
        is_telling = is_telling or Hint.SUBJECT in spec[key].hints
        if is_telling and not (spec[key].has_meaning or spec[key].per_object):
            context.append((key, found))
    return _checksum([use.label for use in uses]), _checksum(names), _checksum(context)


def _checksum(items: Collection[Any]) -> int:
    """The same for the same items in any order."""
    total = 0
    for item in items:
        total += zlib.crc32(marshal.dumps(item, 2)) ** 2 >> 16  # squared, as CRCs are linear
    return total % 0xFFFFFFFF + 1 if items else 0
