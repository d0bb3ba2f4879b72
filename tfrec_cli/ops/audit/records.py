"""Checking the records of one shard, and keeping what the checks across shards need."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfrec_cli.dataset.findings import Finding, Findings, finding
from tfrec_cli.dataset.shardfile import Shard
from tfrec_cli.ops.audit.pictures import Fault, check_boxes, check_pictures
from tfrec_cli.records.example import Example, parse
from tfrec_cli.records.reader import Position
from tfrec_cli.sample import Label
from tfrec_cli.schemas.view import View

_MOST_TRACKED = 100_000  # keys, classes and names: records can be made to have any number
UNLABELLED = -1


class Audit(NamedTuple):
    name: str
    view: View | None  # None checks only the features' names and types
    described: Mapping[str, Mapping[str, Any]]
    expected: dict[str, str] | None
    max_pixels: int

    def begin(self, shard: Shard) -> "ShardAudit":
        return ShardAudit(self, shard)


class Spot(NamedTuple):
    path: str
    record: int
    offset: int
    filename: str | None = None

    def finding(self, code: str, message: str) -> Finding:
        return finding(code, self.path, message, self.record, self.offset, self.filename)


Signature = tuple[tuple[str, str], ...]  # a record's keys, with the type of each


class ShardAudit:
    def __init__(self, audit: Audit, shard: Shard) -> None:
        self.shard, self._view, self._max_pixels = shard, audit.view, audit.max_pixels
        self.findings, self.unparsed = Findings(), Findings()
        self.others = self.pictured = self.label_changes = 0
        self.signatures: Counter[Signature] = Counter()
        self.first_with: dict[Signature, Spot] = {}
        self.labels: Counter[Label] = Counter()
        self.label_ends: list[Label] = []
        self.namings: dict[tuple[int, str], Spot] = {}
        self.digests, self.digest_records = array("Q"), array("I")

    def add(self, position: Position, payload: bytes) -> Example | None:
        example, view = parse(payload), self._view
        filename = view.filename(example) if view and example else None
        spot = Spot(self.shard.name, *position, filename)
        if example is None:
            self.others += 1
            self.unparsed.add(
                spot.finding("bad-payload", "it is not an Example or a SequenceExample")
            )
            return None
        signature = _signature(example, view)
        if signature in self.first_with or len(self.first_with) < _MOST_TRACKED:
            self.first_with.setdefault(signature, spot)
            self.signatures[signature] += 1
        if view:
            faults: list[Fault] = []
            try:
                check_pictures(example, view, self._max_pixels, faults)
                faults += check_boxes(example, view) if view.has_boxes else ()
                self._check_labels(example, view, spot, faults)
            except (
                TypeError,
                ValueError,
            ):  # a feature of another type, which `feature-type` reports
                pass
            for code, message in faults:
                self.findings.add(spot.finding(code, message))
            self._remember_picture(example, view, position)
        return example

    def _check_labels(self, example: Example, view: View, spot: Spot, faults: list[Fault]) -> None:
        label = view.label(example)
        if label is not None and (label in self.labels or len(self.labels) < _MOST_TRACKED):
            self.labels[label] += 1
            self.label_changes += bool(self.label_ends) and label != self.label_ends[1]
            self.label_ends = [*(self.label_ends[:1] or [label]), label]
        pairs = [(label, name) for name in view.values(example, "label_name")[:1] or [None]]
        ids, names = view.values(example, "object_label"), view.values(example, "object_name")
        pairs += zip(ids, names if len(names) == len(ids) else [None] * len(ids), strict=True)
        for number, name in pairs:
            if not isinstance(number, int):
                continue
            if (number, name) == (0, ""):
                faults.append(("unlabelled-object", "an object has the label 0 and no class name"))
            elif number not in view.class_names and (view.class_names or number < UNLABELLED):
                faults.append(("label-range", f"the label {number} is not in the class map"))
            elif name and len(self.namings) < _MOST_TRACKED:
                self.namings.setdefault((number, name), spot)
        if (
            0 in ids
            and "" not in names
            and view.roles["object_label"] == "image/object/class/label"
            and not view.class_names
        ):
            faults.append(
                (
                    "label-range",
                    "an object has the label 0, which detection models keep for background",
                )
            )

    def _remember_picture(self, example: Example, view: View, position: Position) -> None:
        items = view.images[0].items(example) if view.images else ()
        if not items:
            return
        self.pictured += 1
        digest = hashlib.sha1(usedforsecurity=False)
        for item in items:
            digest.update(item if isinstance(item, bytes) else array("d", item))
        self.digests.append(int.from_bytes(digest.digest()[:8]))
        self.digest_records.append(position.record)


def _signature(example: Example, view: View | None) -> Signature:
    """A null is as good as any type. An empty image or label is as good as none."""
    vital = (view.roles.get("image"), view.roles.get("label")) if view else ()
    kinds = [
        (key, kind or "null")
        for key, (kind, found) in example.features.items()
        if key not in vital or (found and found[0] != b"")
    ]
    for key, steps in (example.sequences or {}).items():
        kinds += [(key, kind or "null") for kind in {step.kind for step in steps} or [None]]
    return tuple(sorted(kinds))
