"""CSV, TSV, JSON Lines, path lists and Hugging Face metadata."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.sample import Blob, Sample
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.boxes import frame_of
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.detect import table_files
from tfrec_cli.sources.locate import Locator, is_mask_name
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.sources.table.boxes import BOX_FIELDS, boxes_of, label_in
from tfrec_cli.sources.table.cells import ColumnType, flat_cell
from tfrec_cli.sources.table.columns import KNOWN_NAMES, choose_columns
from tfrec_cli.sources.table.rows import Cells, JsonTable, folded, open_table

_PATHS_TRIED = 50
_LARGEST_FRACTION = 1.01  # a corner can be rounded past the edge


def read(source: Source, catalog: Catalog) -> None:
    paths = table_files(source.survey) if source.is_dir else [source.path]
    if not paths:
        raise TfrecError(f"{source.path}: no table at the top of this folder; give the file itself")
    catalog.labels_may_be_ids = True
    for path in paths:
        _TableReader(source, path, catalog).read()
    for name, column in catalog.columns.items():
        if surprise := column.surprise(name):
            catalog.note_once(surprise)


class _TableReader:
    def __init__(self, source: Source, path: str, catalog: Catalog) -> None:
        self._options, self._catalog = source.options, catalog
        named = self._options.image_column, self._options.label_column, self._options.mask_column
        known_names = KNOWN_NAMES | {folded(name) for name in named if name}
        self._table = open_table(path, source.options, known_names, catalog)
        self._columns = choose_columns(self._table, source, catalog)
        self._default_split = source.split_for(path)
        per_box = BOX_FIELDS if self._columns.has_boxes else ()
        self._extras = [n for n in self._columns.others(self._table) if folded(n) not in per_box]
        self._locators: dict[tuple[str, str], Locator] = {}
        self._spoiled: set[str] = set()  # images with a row that was rejected

    def read(self) -> None:
        self._explain_plain_table()
        labelled_splits = self._labelled_splits()
        is_typed = isinstance(self._table, JsonTable)
        for split, sample in self._by_image() if self._columns.has_boxes else self._by_row():
            if sample.label is not None:
                labelled_splits.add(split)
            # A test table may leave its label column empty throughout.
            needs_label = split in labelled_splits or not values.is_held_out(split)
            lack = self._lack(sample, needs_label)
            if lack and not self._catalog.keeps_unannotated(sample, lack):
                continue
            for name, cell in sample.columns:
                column = self._catalog.columns.get(name) or ColumnType()
                column.add(cell, sample.origin, is_typed=is_typed)
                self._catalog.columns[name] = column
            self._catalog.add(split, sample)

    def _explain_plain_table(self) -> None:
        if self._columns.image:
            return
        table = self._table
        self._catalog.note(
            f"{table.path}: no column names image files, "
            "so the records hold only the columns; see --images and --image-column"
        )
        if not table.has_header and not self._options.columns:
            self._catalog.note(
                f"{table.path}: its first row is taken for data, so the features are called "
                f"{some_of(table.columns, 2)}; --columns names them"
            )

    def _labelled_splits(self) -> set[str]:
        rows = self._table.first_rows
        labelled = (row for row in rows if _cell(row, self._columns.label) is not None)
        return {split for split, _ in self._with_splits(labelled)}

    def _lack(self, sample: Sample, needs_label: bool) -> str | None:
        columns = self._columns
        if needs_label and columns.label and not columns.has_boxes and sample.label is None:
            return "its label is empty"
        return "its mask is empty" if columns.mask and not sample.mask else None

    def _samples(self) -> Iterator[tuple[str, Sample]]:
        for line, row in self._table.rows(reject_to=self._catalog):
            origin = f"{self._table.path}:{line}"
            try:
                split = self._split_of(row)
                yield split, self._sample(row, split, origin)
            except SampleError as error:
                name = str(_cell(row, self._columns.image) or "")
                self._catalog.reject(error, name, origin)
                self._spoiled.add(name)

    def _by_row(self) -> Iterator[tuple[str, Sample]]:
        repeats, first_repeat = 0, ""
        for split, sample in self._samples():
            if sample.image and not self._catalog.mention(sample.image, split):
                repeats, first_repeat = repeats + 1, first_repeat or sample.origin
            yield split, sample
        if repeats:
            self._catalog.note(
                f"{first_repeat}: an earlier row names the same image; "
                f"each row is a record, so there are {plural(repeats, 'repeat')}"
            )

    def _by_image(self) -> Iterator[tuple[str, Sample]]:
        """Join the rows of each image, as they can hold a box each."""
        images: dict[tuple[str, Blob | None], Sample] = {}
        varying: set[str] = set()
        for split, sample in self._samples():
            if first := images.get((split, sample.image)):
                cells = dict(first.columns)
                varying.update(name for name, cell in sample.columns if cells.get(name) != cell)
                sample = first._replace(boxes=first.boxes + sample.boxes)
            elif sample.image:
                self._catalog.mention(sample.image, split)
            images[split, sample.image] = sample
        if varying:
            self._catalog.note(
                f"{self._table.path}: left out what differs between the boxes of one image: "
                f"{some_of(sorted(varying))}"
            )
        self._expect_boxes([n for s in images.values() for box in s.boxes for n in box[:4]])
        for (split, _), sample in images.items():
            # A picture with a box missing would teach the wrong thing.
            if sample.name not in self._spoiled:
                shared = tuple(pair for pair in sample.columns if pair[0] not in varying)
                yield split, sample._replace(columns=shared)

    def _expect_boxes(self, corners: list[float]) -> None:
        relative = any(n % 1 for n in corners) and max(corners) <= _LARGEST_FRACTION
        if relative:
            self._catalog.note(
                f"{self._table.path}: no corner is above 1, so boxes are taken as fractions"
            )
        self._catalog.expect_boxes(self._columns.box_format, relative=relative)

    def _sample(self, row: Cells, split: str, origin: str) -> Sample:
        columns, catalog = self._columns, self._catalog
        extras = tuple((n, flat_cell(row[n])) for n in self._extras if row.get(n) is not None)
        sample = Sample("", None, None, origin, extras)
        if columns.label and not columns.has_boxes:
            cell, name = _cell(row, columns.label), _cell(row, columns.label_name)
            sample = sample._replace(label=label_in(cell, name, catalog, origin))
        if not columns.image:
            return sample

        spelling = _cell(row, columns.image)
        if spelling is None:
            raise SampleError(f'its "{columns.image}" is empty', "bad-row")
        image = self._locator(columns.image, split).find(str(spelling))
        sample = sample._replace(name=str(spelling), image=image)
        try:
            return self._with_marks(sample, row, split)
        except SampleError:
            catalog.mention(image, split)  # it has a row, although a bad one
            raise

    def _with_marks(self, sample: Sample, row: Cells, split: str) -> Sample:
        columns, catalog = self._columns, self._catalog
        if columns.mask and (spelling := _cell(row, columns.mask)) is not None:
            mask = self._locator(columns.mask, split).find(str(spelling))
            catalog.mention(mask)
            sample = sample._replace(mask=mask)
        if columns.has_boxes:
            outlines = self._options.instance_masks
            boxes = boxes_of(row, columns, catalog, sample.origin, outlines=outlines)
            frame = frame_of(*map(row.get, columns.frame)) if columns.frame else None
            sample = sample._replace(boxes=tuple(boxes), frame=frame)
        return sample

    def _locator(self, column: str, split: str) -> Locator:
        if (column, split) not in self._locators:
            rows = self._with_splits(row for _, row in self._table.rows())
            cells = (_cell(row, column) for own_split, row in rows if own_split == split)
            tried = [str(cell) for cell in islice(cells, _PATHS_TRIED) if cell is not None]
            if column == self._columns.image:
                folder, accept = path_for(self._options.images, split), is_image_name
            else:
                folder, accept = path_for(self._options.masks, split), is_mask_name
            self._locators[column, split] = Locator(
                self._catalog.files, self._table.path, split, folder, tried, accept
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
