"""Turning the rows of one table into samples."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, UsageError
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
from tfrec_cli.sources.kind import ClassName, Found, Source, Unannotated
from tfrec_cli.sources.locate import PATHS_TRIED, FileFinder, Locator, is_mask_name, rejection
from tfrec_cli.sources.survey import is_junk
from tfrec_cli.sources.table.boxes import BOX_FIELDS, label_in, objects_in
from tfrec_cli.sources.table.cells import ColumnType, flat_cell
from tfrec_cli.sources.table.columns import KNOWN_NAMES, choose_columns
from tfrec_cli.sources.table.rows import Cells, JsonTable, folded, open_table

_LARGEST_FRACTION = 1.01  # a corner can be rounded past the edge


class Mentions:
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


class TableReader:
    """Reads one table. `types` and `mentions` are shared with the run's other tables."""

    def __init__(
        self, source: Source, path: str, types: Mapping[Field, ColumnType], mentions: Mentions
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
            # An image with a box missing would teach the wrong thing.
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
