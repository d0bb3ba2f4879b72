"""What the page counts beyond `inspect`'s own figures, and which records it shows."""

import heapq
import math
import random
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tfrec_cli.core.diagnostics import MODEL_CODES, Findings
from tfrec_cli.core.sample import Label
from tfrec_cli.features.boxes import (
    as_fractions,
    corners_of,
    has_boxes,
    object_classes,
    object_names,
)
from tfrec_cli.features.image.maskchecks import mask_class_name
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import label_names_of
from tfrec_cli.ops.checks.marks import MOST_MASK_CLASSES

RECORDS, OBJECTS, PIXELS = "record", "object", "pixel"  # what a class can be counted in
MOST_EXAMPLES = 24
_PLAIN_SIDE = 96  # pixels: an object of this size is as good an example as a larger one
_PLAIN_SHARE = 0.05  # of a mask, likewise
_MOST_NUMERIC_FEATURES = 48
_MOST_SUSPECTS = 200
_VALUES = 500_000  # of one feature


class Exhibit(NamedTuple):
    """A record that the page shows, and what to look at in it."""

    path: str
    record: int
    boxes: tuple[int, ...] = ()  # these stand out
    is_close_up: bool = False  # of the first of them
    label: Label | None = None  # the one class to tint, whose boxes stand out
    image: int = 0  # which of its images
    step: int | None = None  # of an episode or a clip
    is_small: bool = False  # as it stands beside a suspect


class PageFindings(Findings):
    """A person is to judge each of a model's suspects, so the page has more of those."""

    def most_shown(self, code: str) -> int:
        return _MOST_SUSPECTS if code in MODEL_CODES else self.SHOWN


class Shortlist:
    """The exhibits with the best scores. A random number breaks ties."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, float, Exhibit]] = []

    def offer(self, exhibit: Exhibit, score: float, tiebreak: float) -> None:
        push = heapq.heappush if len(self._heap) < MOST_EXAMPLES else heapq.heappushpop
        push(self._heap, (score, tiebreak, exhibit))

    def best(self, count: int) -> list[Exhibit]:
        return [entry[-1] for entry in heapq.nlargest(count, self._heap)]


@dataclass
class ClassTally:
    """One class: how often each split has it, and where it is seen best."""

    by_split: Counter[str] = field(default_factory=Counter)
    examples: Shortlist = field(default_factory=Shortlist)
    label: Label | None = None  # that gives it its colour


@dataclass
class NumberSample:
    """The values of a numeric feature. Long lists give only some of theirs."""

    values: "array[float]" = field(default_factory=lambda: array("d"))
    total: int = 0


class PageTally:
    """Takes each record that has been checked."""

    def __init__(self) -> None:
        self.classes: dict[str, dict[str, ClassTally]] = {
            unit: defaultdict(ClassTally) for unit in (RECORDS, OBJECTS, PIXELS)
        }
        self.records: dict[str, Shortlist] = defaultdict(Shortlist)  # by split
        self.objects: Counter[int] = Counter()  # records, by their number of objects
        self.box_sides = array("d")  # of a square of the same area, in pixels
        self.numbers: dict[str, NumberSample] = defaultdict(NumberSample)
        self._masks_hold_classes = True
        self._random = random.Random(0)

    def add(self, record: RecordCheck, exhibit: Exhibit, split: str, records: float) -> None:
        """`records` is about how many there will be in all."""
        tiebreak = self._random.random()
        self.records[split].offer(exhibit, bool(record.image_size), tiebreak)
        for name in label_names_of(record.example, record.spec):
            tally = self.classes[RECORDS][name]
            tally.by_split[split] += 1
            tally.examples.offer(exhibit, bool(record.image_size), tiebreak)
        self._add_objects(record, exhibit, split)
        if self._masks_hold_classes:
            self._add_mask(record, exhibit, split)
        self._add_numbers(record, max(int(_VALUES / records), 1))

    def _add_objects(self, record: RecordCheck, exhibit: Exhibit, split: str) -> None:
        example, spec, size = record.example, record.spec, record.image_size
        boxes = corners_of(example, spec) if has_boxes(spec) else []
        self.objects[len(boxes)] += 1
        if not boxes:
            return
        width, height = size or (1, 1)
        names, labels = object_names(example, spec), object_classes(example, spec)
        largest: dict[str, tuple[float, int]] = {}
        for number, (xmin, ymin, xmax, ymax) in enumerate(as_fractions(boxes, (width, height))):
            tally = self.classes[OBJECTS][names[number]]
            tally.by_split[split] += 1
            tally.label = labels[number]
            side = math.sqrt(abs((xmax - xmin) * width * (ymax - ymin) * height))
            if size and math.isfinite(side):
                self.box_sides.append(side)
                largest[names[number]] = max(largest.get(names[number], (0, 0)), (side, number))
        for name, (side, number) in largest.items():
            close_up = exhibit._replace(boxes=(number,), is_close_up=True)
            examples = self.classes[OBJECTS][name].examples
            examples.offer(close_up, min(side, _PLAIN_SIDE), self._random.random())

    def _add_mask(self, record: RecordCheck, exhibit: Exhibit, split: str) -> None:
        classes, spec, total = self.classes[PIXELS], record.spec, record.mask_pixels.total()
        for value, pixels in record.mask_pixels.items():
            tally = classes[mask_class_name(value, spec)]
            tally.by_split[split] += pixels
            tally.label = value
            score = min(pixels / total, _PLAIN_SHARE)
            tally.examples.offer(exhibit._replace(label=value), score, self._random.random())
        if len(classes) > MOST_MASK_CLASSES and not spec.class_names:
            self._masks_hold_classes = False
            classes.clear()

    def _add_numbers(self, record: RecordCheck, most: int) -> None:
        example, spec = record.example, record.spec
        steps = ((key, one) for key, ones in (example.sequences or {}).items() for one in ones)
        for key, (kind, found) in (*example.features.items(), *steps):
            is_target = kind == "float" and spec[key].role == "label" and len(found) == 1
            if kind not in ("float", "int64") or (spec[key].has_meaning and not is_target):
                continue
            if key in self.numbers or len(self.numbers) < _MOST_NUMERIC_FEATURES:
                sample = self.numbers[key]
                sample.total += len(found)
                sample.values.extend(
                    found if len(found) <= most else self._random.sample(found, most)
                )
