"""Records as the rows of a table: which columns all of them need, and each one's cells."""

import io
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.text import text_in, valid_text
from tfrec_cli.core.values import MAX_PIXELS
from tfrec_cli.dataset.exports import (
    BOX_ROLES,
    MAIN_MEMBER,
    OBJECTS,
    ExportColumn,
    folded,
    unfolded,
)
from tfrec_cli.dataset.spans import Span
from tfrec_cli.editing.classcensus import Census, class_lookup
from tfrec_cli.features.boxes import CORNERS
from tfrec_cli.features.file import suffix_of_file
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.label import UNLABELLED_ID, has_label_lists
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.arrayfiles import npy_bytes
from tfrec_cli.images.pixels import as_array, encode, fits_png
from tfrec_cli.images.turntags import without_turn
from tfrec_cli.ops.extract.export import has_geometry
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import runs_of
from tfrec_cli.schemas.keys import RECORD_PREFIX

_TAKES_ANY = "--as arrayrecord takes any records"
_WAYS = (Way("to write the records as they are", {"as_": "arrayrecord"}),)
MOST_CLASSES = 1_000_000
_LOWEST_CORNER, _HIGHEST_CORNER = -0.5, 1.5  # beyond them, corners are in pixels already
_FORMS = ("text", "png", "npy", "plain")  # each can hold what those before it do


def payloads_in(span: Span, tick: Tick) -> Iterator[bytes]:
    for framed in span.framed():
        yield framed[HEADER_SIZE:-FOOTER_SIZE]
    tick(span.records)


def examples_in(span: Span, tick: Tick) -> Iterator[Example]:
    return (_example(payload, span) for payload in payloads_in(span, tick))


def _example(payload: bytes, span: Span) -> Example:
    if (example := parse(payload)) is None or example.sequences is not None:
        what = "a payload that is no Example" if example is None else "a SequenceExample"
        raise TfrecError(
            f"{span.shard.name} has {what}, which makes no row; {_TAKES_ANY}", ways=_WAYS
        )
    return example


class FileType(NamedTuple):
    """What a value is when it is written as a file."""

    extension: str
    dtype: str = ""  # of an array, with its number of axes
    rank: int = 0


class Rows(NamedTuple):
    """The columns of an export."""

    spec: RecordSpec
    columns: list[ExportColumn]
    boxes: Mapping[str, str]  # the keys that go into `objects`, by role
    classes: Mapping[str, int]
    class_keys: frozenset[str]  # of the features whose numbers are ids of these classes
    files: Mapping[str, Counter[FileType]]  # by key

    def cells(self, example: Example) -> Iterator[tuple[ExportColumn, Any]]:
        """Each column with its cell, which is None where the record lacks the feature."""
        for column in self.columns:
            feature = example.features.get(column.key)
            if not (feature and feature.kind):
                yield column, None
                continue
            items: Any = feature.values
            if column.form == "text":
                items = [item.decode() for item in items]
            elif column.form in ("png", "npy") and items[0]:
                items = [self._as_file(example, column)]
            elif column.form == "image" and has_geometry(self.spec.for_record(example)):
                items = [without_turn(items[0], MAX_PIXELS)]
            yield column, list(items) if column.is_list else items[0]

    def objects(self, example: Example) -> dict[str, list[Any]] | None:
        return folded(example, self.boxes) if self.boxes else None

    def _as_file(self, example: Example, column: ExportColumn) -> bytes:
        image = self.spec[column.key].storage
        assert image
        pixels = as_array(image.pixels(example, example.first(column.key)))
        return encode(pixels, "png")[0] if column.form == "png" else npy_bytes(pixels)

    def shortcomings(self) -> Iterator[str]:
        for column in self.columns:
            if column.form == "npy":
                yield f'"{column.name}" is written as .npy files, as no image file holds its values'
            elif self.spec[column.key].storage and column.form not in ("image", "png"):
                yield f'"{column.name}" is written as it is stored, and not as one image file a row'


@dataclass
class Contents:
    """What decides the columns, from all records."""

    census: Census = field(default_factory=Census)
    forms: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # of bytes
    ids: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # of classes
    files: dict[str, Counter[FileType]] = field(default_factory=lambda: defaultdict(Counter))
    pixels: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # raw: dtypes
    typeless: Counter[str] = field(default_factory=Counter)
    boxes_fold: bool = True

    def add(self, example: Example, spec: RecordSpec, boxes: Mapping[str, str]) -> None:
        for key, (kind, found) in example.features.items():
            if kind == "bytes" and len(found) == 1:
                self.files[key][_file_type(found[0])] += 1
            if kind is None:
                self.typeless[key] += 1
            elif kind == "bytes" and "plain" not in self.forms[key]:
                image = spec[key].storage
                for form, dtype in (_form(example, image, item) for item in found if item):
                    self.forms[key].add(form)
                    self.pixels[key].add(dtype)
            elif kind == "int64" and spec[key].role in ("label", "object_label"):
                self.ids[key].update(found if len(self.ids[key]) <= MOST_CLASSES else ())
        self.boxes_fold = self.boxes_fold and bool(boxes) and _folds_exactly(example, boxes)

    def merge(self, other: "Contents") -> None:
        self.census.merge(other.census)
        for key, forms in other.forms.items():
            self.forms[key] |= forms
            self.pixels[key] |= other.pixels[key]
        for key, files in other.files.items():
            self.files[key] += files
        for key, ids in other.ids.items():
            self.ids[key] |= ids
        self.typeless += other.typeless
        self.boxes_fold &= other.boxes_fold

    def rows(self, spec: RecordSpec, dataset: str) -> Rows:
        types = {key: found or {"bytes"} for key, found in self.census.types.items()}
        for key, found in types.items():
            if len(found) > 1:
                both = " and ".join(sorted(found))
                raise TfrecError(
                    f'{dataset}: "{key}" is {both}, and a column has one type; {_TAKES_ANY}',
                    ways=_WAYS,
                )
        if not types:
            raise TfrecError(f"{dataset}: the records have no features; {_TAKES_ANY}", ways=_WAYS)
        boxes = _box_keys(spec) if self.boxes_fold else {}
        inside = {boxes[role] for role in BOX_ROLES if boxes}
        names = _column_names(spec, sorted(types.keys() - inside), has_objects=bool(boxes))
        columns = []
        for key, name in names.items():
            is_list = key in self.census.lists or spec[key].is_list or spec[key].per_object
            (value_type,) = types[key]
            form = self._form_of(key, spec, is_list=is_list) if value_type == "bytes" else "plain"
            is_typeless = 0 < self.typeless[key] == self.census.examples - self.census.present[key]
            columns.append(ExportColumn(name, key, value_type, is_list, form, "", is_typeless))
        class_keys, classes = self._classes(spec)
        files = {column.key: self._files_of(column) for column in columns}
        columns = _with_members(columns, spec)
        return Rows(spec, columns, boxes, classes, class_keys, files)

    def _files_of(self, column: ExportColumn) -> Counter[FileType]:
        if column.form not in ("png", "npy"):
            return self.files[column.key]
        return Counter(FileType(column.form, dtype, 3) for dtype in sorted(self.pixels[column.key]))

    def _form_of(self, key: str, spec: RecordSpec, *, is_list: bool) -> str:
        image = spec[key].storage
        if image and image.form == "encoded" and not (image.wrapping or is_list):
            return "image"
        form = max(self.forms[key], key=_FORMS.index, default="text")
        return "plain" if is_list and form != "text" else form

    def _classes(self, spec: RecordSpec) -> tuple[frozenset[str], dict[str, int]]:
        """An id that nothing names is its own name."""
        is_one_hot = spec.key("label") in self.census.lists and not has_label_lists(spec)
        roles = ("object_label",) if is_one_hot else ("label", "object_label")
        keys = frozenset(key for role in roles if (key := spec.key(role)) and key in self.ids)
        ids, names = {n for key in keys for n in self.ids[key]}, self.census.class_names(spec)
        lowest, highest = min(ids, default=0), max((*ids, *names), default=0)
        if not UNLABELLED_ID <= lowest <= highest < MOST_CLASSES:
            return frozenset(), {}
        names = {number: str(number) for number in ids if number >= 0} | names
        classes = {valid_text(name): number for number, name in sorted(names.items())}
        return (keys if len(classes) == len(names) > 0 else frozenset()), classes


def survey_spans(task: tuple[Span, RecordSpec], tick: Tick) -> Contents:
    span, spec = task
    contents, boxes = Contents(), _box_keys(spec)
    classes = class_lookup(spec)
    for run in runs_of(payloads_in(span, tick), lambda one: (1, len(one))):
        contents.census.add(RecordBlock.of_payloads(run), classes)
        for payload in run:
            contents.add(_example(payload, span), spec, boxes)
    return contents


def _file_type(data: bytes) -> FileType:
    if (extension := suffix_of_file(data)[1:]) != "npy":
        return FileType(extension)
    try:
        values = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # it fails in many ways on bad bytes
        return FileType(extension)
    return FileType(
        extension, values.dtype.name if values.dtype.kind in "biuf" else "", values.ndim
    )


def _form(example: Example, image: ImageStorage | None, item: bytes) -> tuple[str, str]:
    """The form, and the dtype of raw pixels. They become a file only if that gives them back."""
    if image is None or image.wrapping or image.form != "raw":
        return "text" if not image and text_in(item) is not None else "plain", ""
    if image.planar or (image.shape and image.shape.planar) or not image.states_size:
        return "plain", ""
    try:
        pixels = as_array(image.pixels(example, item))
    except SampleError:
        return "plain", ""
    return "png" if fits_png(pixels) else "npy", pixels.dtype.name


def _box_keys(spec: RecordSpec) -> dict[str, str]:
    keys = {role: key for role in (*BOX_ROLES, "width", "height") if (key := spec.key(role))}
    is_whole = len(keys) == len(BOX_ROLES) + 2
    return (
        keys if is_whole and not any(spec[key].contradicts_image for key in keys.values()) else {}
    )


def _folds_exactly(example: Example, keys: Mapping[str, str]) -> bool:
    stored = {keys[role]: example.features.get(keys[role]) for role in BOX_ROLES}
    if not any(stored.values()):
        return True
    corners = [corner for role in CORNERS for corner in example.values(keys[role])]
    try:
        if not all(_LOWEST_CORNER <= corner <= _HIGHEST_CORNER for corner in corners):
            return False
        again = unfolded(folded(example, keys), example, keys)
    except (SampleError, TypeError, ValueError):
        return False
    return all(
        (old := stored[key])
        and old.kind == kind
        and list(old.values) == (array("f", found).tolist() if kind == "float" else found)
        for key, (kind, found) in again.items()
    )


def _column_names(spec: RecordSpec, keys: list[str], *, has_objects: bool) -> dict[str, str]:
    """Other tools expect `image`, `mask` and `label`, whatever the schema calls them."""
    usual = {
        spec.images[0].key if spec.images else None: "image",
        spec.masks[0].key if spec.masks else None: "mask",
        spec.key("label"): "label",
    }
    names = {key: name for key, name in usual.items() if key in keys}
    taken = {*names.values(), *([OBJECTS] if has_objects else ())}
    for key in keys:
        if key not in names:
            name = valid_text(key)
            while name in taken or not name:
                name = RECORD_PREFIX + name
            names[key] = name
            taken.add(name)
    return names


def _with_members(columns: list[ExportColumn], spec: RecordSpec) -> list[ExportColumn]:
    """In a WebDataset sample, what is binary is a file of its own."""
    main, uses = spec.images[0].key if spec.images else spec.key("file"), Counter[str]()

    def member(column: ExportColumn) -> str:
        if column.is_list:
            return ""
        if column.key == spec.key("label") and column.type == "int64":
            return "cls"
        if column.type != "bytes" or column.form == "text":
            return "txt" if column.name == "txt" and column.form == "text" else ""
        if column.key == main:
            return MAIN_MEMBER
        word = re.sub("[^a-z0-9]+", "_", column.name.lower()).strip("_")[:40] or "file"
        uses[word] += 1
        return f"{word}." if uses[word] == 1 else f"{word}-{uses[word]}."

    return [column._replace(member=member(column)) for column in columns]
