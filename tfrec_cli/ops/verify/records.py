"""Checking the records of one shard, and keeping what the checks across shards need."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from tfrec_cli.core.findings import Fault, Finding, Findings, finding
from tfrec_cli.core.sample import Label
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.infer.roles import Described
from tfrec_cli.ops.verify.boxes import check_boxes
from tfrec_cli.ops.verify.images import check_pictures
from tfrec_cli.records.example import Example, parse
from tfrec_cli.records.reader import Position
from tfrec_cli.schemas.view import View

NULL = "null"  # the type of a feature that has no kind
Signature = tuple[tuple[str, str], ...]  # a record's keys, with the type of each
_MOST_TRACKED = 100_000  # keys, classes and names: records can be made to have any number
_UNLABELLED = -1


class Expected(NamedTuple):
    """A feature that `--expect-features` asks for."""

    kind: str
    is_required: bool


class ContentCheck(NamedTuple):
    """What the records of every shard are checked against."""

    name: str
    view: View | None  # None checks only the features' names and types
    described: Described
    expected: dict[str, Expected] | None
    max_pixels: int

    def begin(self, shard: Shard) -> "ShardContent":
        return ShardContent(self, shard)


class RecordPlace(NamedTuple):
    """Where a record is, and the name of the source file that it was made from."""

    path: str
    record: int
    offset: int
    filename: str | None = None

    def finding(self, code: str, message: str) -> Finding:
        return finding(code, self.path, message, self.record, self.offset, self.filename)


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


class ShardContent:
    """Checks one shard's records, and keeps what the checks across shards need."""

    def __init__(self, audit: ContentCheck, shard: Shard) -> None:
        self.shard, self._view, self._max_pixels = shard, audit.view, audit.max_pixels
        self.findings = Findings()
        self.unparsed = Findings()  # kept apart, as they count only where others are Examples
        self.signatures: Counter[Signature] = Counter()
        self.first_with: dict[Signature, RecordPlace] = {}
        self.labels = LabelRuns()
        self.namings: dict[tuple[int, str], RecordPlace] = {}  # each id and name that go together
        self.digests, self.digest_records = array("Q"), array("Q")  # of the images

    def add(self, position: Position, payload: bytes) -> Example | None:
        example, view = parse(payload), self._view
        filename = view.filename(example) if view and example else None
        place = RecordPlace(self.shard.name, position.record, position.offset, filename)
        if example is None:
            message = "it is not an Example or a SequenceExample"
            self.unparsed.add(place.finding("bad-payload", message))
            return None
        signature = _signature(example, view)
        if signature in self.first_with or len(self.first_with) < _MOST_TRACKED:
            self.first_with.setdefault(signature, place)
            self.signatures[signature] += 1
        if view:
            faults = check_pictures(example, view, self._max_pixels)
            if view.has_boxes:
                faults += check_boxes(example, view)
            faults += self._check_labels(example, view, place)
            for code, message in faults:
                self.findings.add(place.finding(code, message))
            self._remember_image(example, view, position.record)
        return example

    def _check_labels(self, example: Example, view: View, place: RecordPlace) -> Iterator[Fault]:
        label = view.label(example)
        if label is not None:
            self.labels.add(label)
        if isinstance(label, int):
            name = next(iter(view.values(example, "label_name")), None)
            yield from self._check_label(label, name, view, place)

        ids, names = view.numbers(example, "object_label"), view.values(example, "object_name")
        zero_is_background = view.roles.get("object_label") == "image/object/class/label"
        for number, name in zip_longest(ids, names if len(names) == len(ids) else ()):
            if (number, name) == (0, ""):
                yield Fault("unlabelled-object", "an object has the label 0 and no class name")
            elif number == 0 and zero_is_background and not view.class_names:
                message = "an object has the label 0, which detection models keep for background"
                yield Fault("label-range", message)
            else:
                yield from self._check_label(number, name, view, place)

    def _check_label(
        self, number: int, name: str | None, view: View, place: RecordPlace
    ) -> Iterator[Fault]:
        if view.class_names and number not in view.class_names:
            yield Fault("label-range", f"the label {number} is not in the class map")
        elif number < _UNLABELLED and not view.class_names:
            yield Fault("label-range", f"the label {number} is negative")
        elif name and len(self.namings) < _MOST_TRACKED:
            self.namings.setdefault((number, name), place)

    def _remember_image(self, example: Example, view: View, record: int) -> None:
        items = view.images[0].items(example) if view.images else ()
        if not items:
            return
        digest = hashlib.sha1(usedforsecurity=False)
        for item in items:
            digest.update(item if isinstance(item, bytes) else array("d", item))
        self.digests.append(int.from_bytes(digest.digest()[:8]))
        self.digest_records.append(record)


def _signature(example: Example, view: View | None) -> Signature:
    """An empty image or label is as good as none."""
    vital = (view.roles.get("image"), view.roles.get("label")) if view else ()
    kinds = {
        (key, kind or NULL)
        for key, (kind, found) in example.features.items()
        if key not in vital or (found and found[0] != b"")
    }
    for key, steps in (example.sequences or {}).items():
        kinds |= {(key, step.kind or NULL) for step in steps} or {(key, NULL)}
    return tuple(sorted(kinds))
