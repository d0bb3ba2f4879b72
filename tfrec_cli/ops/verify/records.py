"""Checking the records of one shard, and keeping what the checks across shards need."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.diagnostics import Finding, Findings, finding
from tfrec_cli.core.sample import Label
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import has_label_lists, label_of
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.records.example import Example, parse
from tfrec_cli.records.reader import Position

if TYPE_CHECKING:
    from tfrec_cli.infer.late import LateAnnotations

NULL = "null"  # the type of a feature that has no kind
Signature = tuple[tuple[str, str], ...]  # a record's keys, with the type of each
_MOST_TRACKED = 100_000  # keys, classes and names: records can be made to have any number


class Expected(NamedTuple):
    """A feature that `--expect-features` asks for."""

    kind: str
    is_required: bool


class ContentCheck(NamedTuple):
    """What the records of every shard are checked against."""

    name: str
    spec: RecordSpec | None  # None checks only the features' names and types
    described: Mapping[str, FeatureSpec]  # by the manifest
    expected: dict[str, Expected] | None
    max_pixels: int
    annotations: "LateAnnotations | None" = None  # None opens no image, box or label

    def with_annotations(self) -> "ContentCheck":
        from tfrec_cli.infer.late import LateAnnotations

        assert self.spec
        return self._replace(annotations=LateAnnotations(self.spec, self.max_pixels))

    def apply(self, example: Example) -> RecordCheck:
        """Let each kind of feature check its part of a record."""
        assert self.spec
        if not self.annotations:
            return RecordCheck(example, self.spec, self.max_pixels)
        spec, kinds, _ = self.annotations.meaning_of(example)
        record = RecordCheck(example, spec, self.max_pixels)
        for kind in kinds:
            kind.check(record)
        return record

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

    def __init__(self, check: ContentCheck, shard: Shard) -> None:
        self.shard, self._check = shard, check
        self.findings = Findings()
        self.unparsed = Findings()  # kept apart, as they count only where others are Examples
        self.signatures: Counter[Signature] = Counter()
        self.first_with: dict[Signature, RecordPlace] = {}
        self.labels = LabelRuns()
        self.namings: dict[tuple[int, str], RecordPlace] = {}  # each id and name that go together
        self.digests, self.digest_records = array("Q"), array("Q")  # of the images

    def __getstate__(self) -> dict[str, Any]:
        """What a worker sends back. The parent has the spec, whose class map can be large."""
        return vars(self) | {"_check": None}

    def add(self, position: Position, payload: bytes) -> Example | None:
        example, spec = parse(payload), self._check.spec
        filename = spec.filename(example) if spec and example else None
        place = RecordPlace(self.shard.name, position.record, position.offset, filename)
        if example is None:
            message = "it is not an Example or a SequenceExample"
            self.unparsed.add(place.finding("bad-payload", message))
            return None
        signature = signature_of(example, spec)
        if signature in self.first_with or len(self.first_with) < _MOST_TRACKED:
            self.first_with.setdefault(signature, place)
            self.signatures[signature] += 1
        if spec:
            self._keep(self._check.apply(example), place)
            if (digest := image_digest(example, spec)) is not None:
                self.digests.append(digest)
                self.digest_records.append(position.record)
        return example

    def _keep(self, record: RecordCheck, place: RecordPlace) -> None:
        for code, message, _ in record.found:
            self.findings.add(place.finding(code, message))
        for naming in record.namings:
            if len(self.namings) < _MOST_TRACKED:
                self.namings.setdefault(naming, place)
        if (label := label_of(record.example, record.spec)) is not None:
            self.labels.add(label)


def image_digest(example: Example, spec: RecordSpec) -> int | None:
    """64 bits that tell one record's main image, or else its files, from another's.

    One image with two partners, or with two sounds that a manifest declares, is two samples.
    """
    files = [one.key for one in spec.with_role("file") if one.type or not spec.images]
    items = [item for image in (*spec.images[:1], *spec.pairs) for item in image.items(example)]
    items += (one for key in files for one in example.values(key) if one and isinstance(one, bytes))
    digest = hashlib.sha1(usedforsecurity=False)
    for item in items:
        digest.update(item if isinstance(item, bytes) else array("d", item))
    return int.from_bytes(digest.digest()[:8]) if items else None


def signature_of(example: Example, spec: RecordSpec | None) -> Signature:
    """An empty image or label is as good as none."""
    vital = (spec.key("image"), has_label_lists(spec) or spec.key("label")) if spec else ()
    kinds = {
        (key, kind or NULL)
        for key, (kind, found) in example.features.items()
        if key not in vital or (found and found[0] != b"")
    }
    for key, steps in (example.sequences or {}).items():
        kinds |= {(key, step.kind or NULL) for step in steps} or {(key, NULL)}
    return tuple(sorted(kinds))
