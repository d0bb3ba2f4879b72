"""CSV, TSV, JSON Lines, path lists and Hugging Face metadata."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.sample import (
    BOXES,
    IMAGE,
    LABEL,
    MASK,
    OBJECT_MASKS,
    Blob,
    BoxFormat,
    Field,
    Sample,
)
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.boxes import declare_boxes, object_fields, stated_size
from tfrec_cli.sources.folders import class_names
from tfrec_cli.sources.kind import (
    Certainty,
    ClassName,
    Found,
    Match,
    Source,
    SourceKind,
    Unannotated,
    ambiguity,
)
from tfrec_cli.sources.locate import PATHS_TRIED, FileFinder, Locator, is_mask_name, rejection
from tfrec_cli.sources.survey import HEAD_SIZE, IMAGE_FOLDER, TEXT_TABLE_SUFFIXES, Survey, is_junk
from tfrec_cli.sources.table.boxes import BOX_FIELDS, label_in, objects_in
from tfrec_cli.sources.table.cells import ColumnType, flat_cell
from tfrec_cli.sources.table.columns import KNOWN_NAMES, choose_columns
from tfrec_cli.sources.table.rows import Cells, JsonTable, folded, open_table

_NOT_A_TABLE = re.compile(r"readme|licen[cs]e|class|sample_?sub|problems", re.IGNORECASE)
_LARGEST_FRACTION = 1.01  # a corner can be rounded past the edge


class TableSource(SourceKind):
    """Tables with a row for each sample, or for each box. They share their columns' types."""

    options = (
        *("columns", "image_column", "label_column", "mask_column", "split_column"),
        *("box_format", "images", "instance_masks", "masks"),
    )
    labels_may_be_ids = True

    def __init__(self) -> None:
        self._types: dict[Field, ColumnType] = defaultdict(ColumnType)
        self._mentions = _Mentions()

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            is_table = storage.suffix_of(source.path) in (*TEXT_TABLE_SUFFIXES, ".json")
            return Match(source.path, Certainty.LIKELY) if is_table else None
        if not (names := list(map(storage.name_of, _table_files(source.survey)))):
            return None
        doubt, classes = None, class_names(source)
        if not names[0].startswith("metadata.") and _could_be_class_folders(classes):
            doubt = ambiguity(source, {"table": names[0], "folders": some_of(sorted(classes), 3)})
        # Detection sets bring lists of their own.
        if tables := [name for name in names if not name.endswith(".txt")]:
            return Match(tables[0], Certainty.SURE, doubt)
        return Match(names[0], Certainty.LIKELY, doubt)

    def read(self, source: Source) -> Iterator[Found]:
        paths = _table_files(source.survey) if source.is_dir else [source.path]
        if not paths:
            raise TfrecError(
                f"{source.path}: no table at the top of this folder; give the file itself"
            )
        for path in paths:
            yield from _TableReader(source, path, self._types, self._mentions).read()
        for field, column in self._types.items():
            if (surprise := column.surprise(field.name)) and surprise not in source.listener.notes:
                source.note(surprise)

    def finish(self) -> Iterator[Found]:
        yield from self._mentions.other_images()
        yield from (column.declaration(field) for field, column in self._types.items())


class _Mentions:
    """The files that the tables name, to account for the images among them that none does."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()
        self._folders: dict[str, tuple[str, FileFinder]] = {}  # with the split of their images

    def add(self, file: Blob) -> bool:
        """Say whether the file is new."""
        is_new = hash(file.path) not in self._hashes
        self._hashes.add(hash(file.path))
        return is_new

    def add_image(self, file: Blob, split: str, files: FileFinder) -> bool:
        self._folders.setdefault(storage.parent(file.path), (split, files))
        return self.add(file)

    def other_images(self) -> Iterator[Unannotated]:
        for folder, (split, files) in self._folders.items():
            for name in storage.store_for(folder).entries(folder)[1]:
                path = storage.join(folder, name)
                is_other = (
                    hash(path) not in self._hashes and is_image_name(name) and not is_junk(name)
                )
                if is_other and (image := files.stat(path)):
                    sample = Sample(files.readable(name), {IMAGE: image}, split=split)
                    yield Unannotated(sample, "no row names it")


class _TableReader:
    def __init__(
        self, source: Source, path: str, types: Mapping[Field, ColumnType], mentions: _Mentions
    ) -> None:
        self._source, self._options = source, source.options
        self._types, self._mentions = types, mentions
        named = self._options.image_column, self._options.label_column, self._options.mask_column
        known_names = KNOWN_NAMES | {folded(name) for name in named if name}
        self._table = open_table(path, source, known_names)
        self._columns = choose_columns(self._table, source)
        self._default_split = source.split_for(path)
        per_box = BOX_FIELDS if self._columns.has_boxes else ()
        others = self._columns.others(self._table)
        self._extras = [Field("value", name) for name in others if folded(name) not in per_box]
        self._is_typed = isinstance(self._table, JsonTable)
        self._locators: dict[tuple[str, str], Locator] = {}
        self._spoiled: set[str] = set()  # images with a row that was rejected

    def read(self) -> Iterator[Found]:
        self._explain_plain_table()
        labelled_splits = self._labelled_splits()
        for found in self._by_image() if self._columns.has_boxes else self._by_row():
            if not isinstance(found, Sample):
                yield found
                continue
            if LABEL in found.fields:
                labelled_splits.add(found.split)
            # A test table may leave its label column empty throughout.
            needs_label = found.split in labelled_splits or not values.is_held_out(found.split)
            lack = self._lack(found, needs_label)
            if not lack or self._options.unannotated == "keep":
                for field in self._extras:
                    if field in found.fields:
                        self._types[field].add(found.fields[field], found.origin)
            yield Unannotated(found, lack) if lack else found

    def _explain_plain_table(self) -> None:
        if self._columns.image:
            return
        table = self._table
        self._source.note(
            f"{table.path}: no column names image files, "
            "so the records hold only the columns; see --images and --image-column"
        )
        if not table.has_header and not self._options.columns:
            self._source.note(
                f"{table.path}: its first row is taken for data, so the features are called "
                f"{some_of(table.columns, 2)}; --columns names them"
            )

    def _labelled_splits(self) -> set[str]:
        rows = self._table.first_rows
        labelled = (row for row in rows if _cell(row, self._columns.label) is not None)
        return {split for split, _ in self._with_splits(labelled)}

    def _lack(self, sample: Sample, needs_label: bool) -> str | None:
        columns = self._columns
        if needs_label and columns.label and not columns.has_boxes and LABEL not in sample.fields:
            return "its label is empty"
        return "its mask is empty" if columns.mask and MASK not in sample.fields else None

    def _samples(self) -> Iterator[Found]:
        for line, row in self._table.rows_and_misfits():
            origin, names = f"{self._table.path}:{line}", list[ClassName]()
            if isinstance(row, SampleError):
                yield rejection(row, "", origin)
                continue
            try:
                found: Found = self._sample(row, origin, names)
            except SampleError as error:
                name = str(_cell(row, self._columns.image) or "")
                self._spoiled.add(name)
                found = rejection(error, name, origin)
            yield from names
            yield found

    def _by_row(self) -> Iterator[Found]:
        repeats, first_repeat = 0, ""
        for found in self._samples():
            if isinstance(found, Sample) and IMAGE in found.fields and not self._mention(found):
                repeats, first_repeat = repeats + 1, first_repeat or found.origin
            yield found
        if repeats:
            self._source.note(
                f"{first_repeat}: an earlier row names the same image; "
                f"each row is a record, so there are {plural(repeats, 'repeat')}"
            )

    def _by_image(self) -> Iterator[Found]:
        """Join the rows of each image, as they can hold a box each."""
        images: dict[tuple[str, Blob], Sample] = {}
        varying: set[Field] = set()
        for found in self._samples():
            if not isinstance(found, Sample):
                yield found
            elif (first := images.setdefault((found.split, found.fields[IMAGE]), found)) is found:
                self._mention(found)
            else:
                for field, value in found.fields.items():
                    if field in (BOXES, OBJECT_MASKS):
                        first.fields[field] = first.fields.get(field, ()) + value
                    elif field.kind == "value" and first.fields.get(field) != value:
                        varying.add(field)
        if varying:
            self._source.note(
                f"{self._table.path}: left out what differs between the boxes of one image: "
                f"{some_of(sorted(field.name for field in varying))}"
            )
        yield from declare_boxes(self._source, self._box_format(images.values()))
        for sample in images.values():
            # A picture with a box missing would teach the wrong thing.
            if sample.name not in self._spoiled:
                shared = {field: v for field, v in sample.fields.items() if field not in varying}
                yield sample._replace(fields=shared)

    def _box_format(self, samples: Iterable[Sample]) -> BoxFormat:
        corners = [n for sample in samples for box in sample.fields.get(BOXES, ()) for n in box[:4]]
        relative = any(n % 1 for n in corners) and max(corners) <= _LARGEST_FRACTION
        if relative:
            self._source.note(
                f"{self._table.path}: no corner is above 1, so boxes are taken as fractions"
            )
        return BoxFormat(self._columns.box_format, relative)

    def _mention(self, sample: Sample) -> bool:
        return self._mentions.add_image(sample.fields[IMAGE], sample.split, self._source.files)

    def _sample(self, row: Cells, origin: str, names: list[ClassName]) -> Sample:
        """`names` gets the names that the row gives to its classes."""
        columns, split = self._columns, self._split_of(row)
        fields = {
            field: flat_cell(cell, is_typed=self._is_typed)
            for field in self._extras
            if (cell := row.get(field.name)) is not None
        }
        if columns.label and not columns.has_boxes:
            cell, name = _cell(row, columns.label), _cell(row, columns.label_name)
            if (label := label_in(cell, name, origin, names)) is not None:
                fields[LABEL] = label
        if not columns.image:
            return Sample("", fields, origin, split)
        spelling = _cell(row, columns.image)
        if spelling is None:
            raise SampleError(f'its "{columns.image}" is empty', "bad-row")
        fields[IMAGE] = self._locator(columns.image, split).find(str(spelling))
        sample = Sample(str(spelling), fields, origin, split)
        try:
            if columns.mask and (spelling := _cell(row, columns.mask)) is not None:
                fields[MASK] = self._locator(columns.mask, split).find(str(spelling))
                self._mentions.add(fields[MASK])
            if columns.has_boxes:
                size = stated_size(*map(row.get, columns.size)) if columns.size else None
                fields |= object_fields(self._source, objects_in(row, columns, origin, names), size)
        except SampleError:
            self._mention(sample)  # it has a row, although a bad one
            raise
        return sample

    def _locator(self, column: str, split: str) -> Locator:
        if (column, split) not in self._locators:
            rows = self._with_splits(row for _, row in self._table.rows())
            cells = (_cell(row, column) for own_split, row in rows if own_split == split)
            tried = [str(cell) for cell in islice(cells, PATHS_TRIED) if cell is not None]
            if column == self._columns.image:
                folder, accept = self._options.images.for_split(split), is_image_name
            else:
                folder, accept = self._options.masks.for_split(split), is_mask_name
            self._locators[column, split] = Locator(
                self._source.files, self._table.path, split, folder, tried, accept
            )
        return self._locators[column, split]

    def _with_splits(self, rows: Iterator[Cells]) -> Iterator[tuple[str, Cells]]:
        """For a look ahead. A bad split is reported when its row's turn comes."""
        for row in rows:
            with contextlib.suppress(SampleError):
                yield self._split_of(row), row

    def _split_of(self, row: Cells) -> str:
        if not self._columns.split:
            return self._default_split
        cell = _cell(row, self._columns.split)
        if cell is None:
            raise SampleError(f'its "{self._columns.split}" is empty', "bad-row")
        text = str(cell)
        try:
            return (text.isalpha() and values.split_of_folder(text)) or values.split_name(text)
        except UsageError as error:
            raise SampleError(str(error), "bad-row") from error


def _cell(row: Cells, column: str | None) -> Any:
    """A cell, trimmed, or None if it is empty or there is no such column."""
    cell = row.get(column) if column else None
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _table_files(survey: Survey) -> list[str]:
    """Hugging Face's and Roboflow's own tables, else those at the top that are about images."""
    tables = survey.files(".csv", ".tsv", ".jsonl", depth=1)
    if described := [p for p in tables if storage.stem_of(p) in ("metadata", "_annotations")]:
        return described
    stems = survey.image_stems()
    at_top = survey.files(".csv", ".tsv", ".jsonl", ".txt", depth=0)
    tables = [path for path in at_top if not _NOT_A_TABLE.match(storage.name_of(path))]
    if not survey.images:
        return [path for path in tables if not path.endswith(".txt")]
    return [path for path in tables if _is_about_images(path, stems)]


def _is_about_images(path: str, stems: set[str]) -> bool:
    lines = storage.read(path, HEAD_SIZE).replace(b"\0", b"").decode(errors="replace").splitlines()
    rows = [re.split(r'[\s,;|"]+', line) for line in lines if line.strip()]
    if sum(any(map(is_image_name, row)) for row in rows) > len(rows) / 3:
        return True
    return not path.endswith(".txt") and any(map(stems.intersection, rows))


def _could_be_class_folders(names: set[str]) -> bool:
    special = (values.split_of_folder(name) or IMAGE_FOLDER.fullmatch(name) for name in names)
    return len(names) > 1 and not any(special)
