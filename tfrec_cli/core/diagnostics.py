"""What tfrec tells its user: notes, progress, problems with samples, and findings in records."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from tfrec_cli.core.errors import Damage, UsageError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.text import suggestion, without_secrets

_SHAPES_KEPT = 32
_NOT_STORED = "not stored: "  # marks these counts in a tally, which travels in receipts
ERROR, WARNING = "error", "warning"

# What `verify` can find, with its severity. The codes are stable, and docs/reference.md lists them.
CODES = {
    "truncated": (ERROR, "The file ends inside a record, or inside its compressed stream."),
    "length-crc": (ERROR, "A header fails its checksum. The rest of the file is not read."),
    "payload-crc": (ERROR, "A payload fails its checksum."),
    "record-too-large": (ERROR, "A valid header claims more than `--max-record-size`."),
    "bad-compression": (ERROR, "The gzip or zlib data is damaged, or other bytes follow it."),
    "unreadable": (ERROR, "The file cannot be opened or read."),
    "gzip-members": (WARNING, "Several gzip members: TensorFlow can silently lose later ones."),
    "empty-shard": (WARNING, "One file holds no records."),
    "no-records": (ERROR, "The whole dataset holds no records."),
    "missing-shard": (ERROR, "The manifest, or the numbering, names a shard that is not there."),
    "stray-shard": (ERROR, "A shard is not in the manifest, or belongs to another numbering."),
    "bad-manifest": (ERROR, "The manifest, or one of TFDS's files, cannot be read."),
    "manifest-mismatch": (ERROR, "A shard's records, size or checksum differ from the manifest."),
    "unfinished": (ERROR, "The run that writes this dataset has not finished."),
    "unexpected-count": (ERROR, "The number of records is not that of `--expect-count`."),
    "unexpected-features": (ERROR, "The features are not those of `--expect-features`."),
    "bad-payload": (ERROR, "A payload does not parse, among others that are Examples."),
    "not-examples": (WARNING, "No payload is an Example, so `--deep` has nothing to check."),
    "missing-feature": (ERROR, "Some records of a split lack a feature that most have."),
    "optional-feature": (WARNING, "A feature is in no more than half of a split's records."),
    "feature-type": (ERROR, "A feature changes its type from record to record."),
    "odd-length": (ERROR, "A feature has another number of values than in nearly all records."),
    "tfds-unreadable": (ERROR, "A feature lacks the type or shape that `features.json` gives it."),
    "step-count": (ERROR, "The features of an episode differ in their number of steps."),
    "non-finite": (ERROR, "A value is NaN or infinite."),
    "bad-image": (ERROR, "TensorFlow would refuse or misread an image."),
    "corrupt-jpeg": (ERROR, "A JPEG decodes, but some of its pixels are lost or garbled."),
    "odd-jpeg": (WARNING, "A JPEG makes decoders warn, but its picture is whole."),
    "risky-image": (WARNING, "Needs care: GIF, BMP, WebP, CMYK, EXIF rotation, a 16-bit mask."),
    "bad-file": (ERROR, "A stored file is a Git LFS pointer, or a WAV or AVI cut short."),
    "image-as-text": (ERROR, "An encoded image is stored as base64 or `b'...'` text."),
    "raw-as-text": (WARNING, "Raw pixels are stored as such text, which a reader must undo."),
    "no-image": (WARNING, "No record holds anything under its image key."),
    "size-mismatch": (ERROR, "The stored size disagrees with the image or with its raw bytes."),
    "label-range": (ERROR, "A label is outside the class map."),
    "unlabelled-object": (WARNING, "An object has the label 0 and no class name."),
    "label-conflict": (ERROR, "One id names different classes, or one class has different ids."),
    "conflicting-labels": (ERROR, "The same image has different classes in two records."),
    "box-range": (ERROR, "A box lies outside 0 to 1."),
    "box-reversed": (ERROR, "A box's minimum is above its maximum."),
    "box-empty": (WARNING, "A box has no area."),
    "box-lists": (ERROR, "The lists that describe a record's objects differ in length."),
    "keypoint-range": (
        ERROR,
        "A keypoint lies outside 0 to 1, or its visibility is not 0, 1 or 2.",
    ),
    "polygon-points": (ERROR, "A ring of an outline has fewer than three points."),
    "polygon-range": (ERROR, "An outline lies outside 0 to 1."),
    "polygon-box": (ERROR, "An outline and its box disagree on where the object is."),
    "mask-size": (ERROR, "A mask is not the size of its image."),
    "mask-palette": (ERROR, "A mask has a palette, so TensorFlow reads colours and not classes."),
    "mask-channels": (ERROR, "A mask has colours, or several channels, in place of classes."),
    "mask-range": (ERROR, "A mask has a value that names no class, or is a JPEG."),
    "mask-ignored": (WARNING, "A mask's only foreground is 255, which trainers ignore."),
    "duplicate-id": (WARNING, "Different images of one split have the same id."),
    "duplicate": (WARNING, "The same image occurs twice in one split."),
    "split-leak": (ERROR, "The same image is in two splits."),
    "class-sorted": (WARNING, "A split is sorted by class, which a shuffle buffer cannot undo."),
    "group-leak": (ERROR, "A group of `--group-by` is in two splits."),
    "near-duplicate": (WARNING, "Two images of one split look the same."),
    "near-leak": (WARNING, "Two images of different splits look the same, or are named as copies."),
    "blank-image": (WARNING, "An image is all of one colour."),
    "blurry-image": (WARNING, "An image is far less sharp than the others."),
    "dark-image": (WARNING, "An image is far darker than the others."),
    "bright-image": (WARNING, "An image is washed out: far paler or hazier than the others."),
    "odd-size": (WARNING, "An image's size or proportions are far from those of the others."),
    "duplicate-box": (WARNING, "Two boxes of one class in one image share 90% of their area."),
    "tiny-box": (WARNING, "A box is at most 2 pixels wide or high, or has under 16 pixels."),
    "unseen-class": (WARNING, "A class of a held-out split is in no training record."),
    "suspect-label": (WARNING, "An image or an object looks like those of another class."),
    "outlier": (WARNING, "An image or an object looks like no others of the dataset."),
}

# These errors are only warnings where the data may well be meant so.
MILD_CODES = (
    *("odd-length", "label-conflict", "conflicting-labels"),
    *("keypoint-range", "polygon-box", "mask-channels", "mask-range"),
)
QUALITY_CODES = ("blurry-image", "dark-image", "bright-image", "odd-size")
LINT_CODES = (
    *("near-duplicate", "near-leak", "blank-image", *QUALITY_CODES),
    *("duplicate-box", "tiny-box", "unseen-class"),
)
SUSPECT_LABEL, OUTLIER = MODEL_CODES = "suspect-label", "outlier"
RANKED_CODES = *QUALITY_CODES, *MODEL_CODES  # these judge a record by all the others

# These are about a file or the whole dataset, so that `--drop` has no record to leave out.
FILE_CODES = (
    *("truncated", "length-crc", "record-too-large", "bad-compression", "unreadable"),
    *("gzip-members", "empty-shard", "no-records", "missing-shard", "stray-shard", "bad-manifest"),
    *("manifest-mismatch", "unfinished", "unexpected-count", "unexpected-features"),
    *("not-examples", "no-image", "class-sorted"),
)


class Listener:
    """Collects notes and what is not stored, and ignores progress. The command line prints them."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.not_stored: Counter[str] = Counter()
        self.remedies: dict[str, str] = {}  # for some of that, the option that would store it

    def note(self, text: str) -> None:
        self.notes.append(text)

    def note_once(self, text: str) -> None:
        if text not in self.notes:
            self.note(text)

    def omit(self, what: str, count: int = 1, remedy: str = "") -> None:
        """Count a part of the input that the output lacks. `what` ends in a plural noun."""
        if count > 0:
            self.not_stored[what] += count
            if remedy:
                self.remedies[what] = remedy

    def begin(self, activity: str, total: int, unit: str) -> None:
        """A stage of `total` units starts."""

    def advance(self, done: int) -> None:
        """`done` more units of the current stage are finished."""


class WarningListener(Listener):
    """For functions that return no result object to carry notes."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            super().note(text)
            warnings.warn(text, stacklevel=2)


class Problem(NamedTuple):
    """A row of problems.jsonl: something skipped, re-encoded unasked or mended."""

    action: str
    code: str
    path: str
    message: str
    origin: str = ""

    @classmethod
    def of_record(
        cls, action: str, code: str, shard: str, record: int, name: str, message: str
    ) -> "Problem":
        named = f" ({name})" if name else ""
        return cls(action, code, shard, f"record {record}{named}: {message}")

    @property
    def is_error(self) -> bool:
        """Whether `--on-error` and `--max-errors` apply to it."""
        return self.action == "skipped"

    def without_secrets(self) -> "Problem":
        return Problem(*map(without_secrets, self))

    def json_line(self) -> bytes:
        import json

        return f"{json.dumps(self.without_secrets()._asdict())}\n".encode()

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.origin, self.path, self.message)))


@dataclass
class Report:
    """The problems, counts and image shapes that one task collects while it makes records."""

    problems: list[Problem] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    shapes: set[tuple[Any, ...]] = field(default_factory=set)  # each ends with its image's name
    errors: int = 0
    hashes: Hashes = field(default_factory=Hashes.empty)  # of each record that was made

    def skip(self, problem: Problem) -> None:
        self.problems.append(problem)
        self.errors += 1

    def omit(self, counts: Mapping[str, int]) -> None:
        self.tally.update({_NOT_STORED + what: count for what, count in counts.items()})

    @property
    def not_stored(self) -> Counter[str]:
        marked = (what for what in self.tally if what.startswith(_NOT_STORED))
        return Counter({what.removeprefix(_NOT_STORED): self.tally[what] for what in marked})

    def add_shape(self, shape: tuple[Any, ...], image: str = "") -> None:
        """`image` is the name of a further image."""
        self.shapes.add((*shape, image))
        if len(self.shapes) > _SHAPES_KEPT:  # the extremes are enough to tell which sides vary
            sides = [self._sides(name) for name in {one[-1] for one in self.shapes}]
            self.shapes = {tuple(map(pick, own)) for own in sides for pick in (min, max)}

    def shared_shape(self, image: str = "") -> tuple[Any, ...]:
        """The height, width, channels and format of all images, with None for what varies."""
        sides = self._sides(image)[:-1] or [(None,)] * 4
        return tuple(side[0] if len(set(side)) == 1 else None for side in sides)

    def _sides(self, image: str) -> list[tuple[Any, ...]]:
        return list(zip(*(one for one in self.shapes if one[-1] == image), strict=True))


class Fault(NamedTuple):
    """One thing that is wrong with a record, wherever that is."""

    code: str
    message: str
    is_mild: bool = False  # for MILD_CODES

    @property
    def severity(self) -> str:
        return WARNING if self.is_mild else CODES[self.code][0]

    def at(
        self,
        path: str,
        record: int | None = None,
        offset: int | None = None,
        filename: str | None = None,
    ) -> "Finding":
        return Finding(self.code, self.severity, path, record, offset, self.message, filename)


class Finding(NamedTuple):
    """One thing that is wrong with a dataset, and where it is."""

    code: str
    severity: str
    path: str
    record: int | None
    offset: int | None
    message: str
    filename: str | None = None  # the source file that the record names, if it does
    twin: dict[str, Any] | None = None  # a second record's path, record, offset and filename
    record_key: str | None = None  # the record's split and number, if it names no file
    score: float | None = None  # of a finding that is ranked: the higher, the surer
    object_index: int | None = None  # the number of the box that a model has judged
    given: str | None = None  # the class that it, or the image, has
    suggested: str | None = None  # and the one that it looks like

    def __str__(self) -> str:
        record = f"record {self.record}" if self.record is not None else ""
        record += f" at byte {self.offset}" if self.offset is not None else ""
        record += f" ({name})" if (name := self.filename or self.record_key) else ""
        return ": ".join(filter(None, (self.path, record, self.message)))

    def as_json(self) -> dict[str, Any]:
        """The fields after `filename` are left out where they do not apply."""
        fields, optional = self._asdict(), self._fields[self._fields.index("filename") + 1 :]
        return {
            name: one for name, one in fields.items() if one is not None or name not in optional
        }


def finding(code: str, path: str, message: str) -> Finding:
    return Fault(code, message).at(path)


def no_records(path: str) -> Finding:
    return finding("no-records", path, "there are no records; did the step that writes them fail?")


def damage_finding(damage: Damage, path: str) -> Finding:
    return Fault(damage.code, damage.cause).at(path, damage.record, damage.offset)


class Findings:
    """Keeps the first few findings of each kind, and counts the flood that may follow."""

    SHOWN = 10
    lists_all = False

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()  # by code and severity
        self._kept: dict[tuple[str, str], list[Finding]] = {}
        self._unlisted: Counter[tuple[str, str]] = Counter()

    def most_shown(self, code: str) -> int:
        return self.SHOWN

    def fresh(self) -> "Findings":
        """An empty one that can be merged into this."""
        return Findings()

    def in_memory(self) -> "Findings":
        """The same for a worker on another machine."""
        return self.fresh()

    def add(self, found: Finding, times: int = 1) -> None:
        """A finding can stand for several records."""
        self.counts[found.code, found.severity] += times
        self._keep(found)

    def _keep(self, found: Finding) -> None:
        kept = self._kept.setdefault((found.code, found.severity), [])
        if len(kept) < self.most_shown(found.code):
            kept.append(found)
        else:
            self._unlisted[found.code, found.severity] += 1

    def extend(self, findings: Iterable[Finding]) -> None:
        for found in findings:
            self.add(found)

    def add_first(self, code: str, severity: str, total: int, found: Iterable[Finding]) -> None:
        """Count `total` findings of one kind, and take only those from `found` that are listed."""
        shown = total if self.lists_all else min(total, self.most_shown(code))
        self.extend(islice(found, shown))
        if more := total - shown:
            self.counts[code, severity] += more
            self._unlisted[code, severity] += more

    def put_away(self) -> None:
        """Nothing more is added for now."""

    def merge(self, other: "Findings") -> None:
        for kept in other._kept.values():
            for found in kept:
                self._keep(found)
        self.counts += other.counts
        self._unlisted += other._unlisted

    def listed(self) -> Iterator[Finding]:
        """Errors first. A flood ends with a finding that has no place and counts the rest."""
        for kind in sorted(self._kept, key=lambda kind: kind[1] != ERROR):
            yield from self._kept[kind]
            if more := self._unlisted[kind]:
                yield Finding(*kind, "", None, None, f"and {more:,} more of this kind")


def unknown_code(option: str, word: str, known: Collection[str]) -> UsageError:
    hint = suggestion(word, known) or f" (there are: {', '.join(known)})"
    return UsageError(f'{option}: verify has no code "{word}"{hint}')
