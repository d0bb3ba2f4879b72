"""CSV, TSV, JSON Lines, path lists and Hugging Face metadata."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tfrec_cli import values
from tfrec_cli.errors import SampleError, TfrecError, UsageError
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sample import File, Sample
from tfrec_cli.sources.catalog import Catalog, Column
from tfrec_cli.sources.detect import table_files
from tfrec_cli.sources.locate import Locator, is_mask_name
from tfrec_cli.sources.objects import frame_of
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.sources.tableboxes import BOX_FIELDS, boxes_of, label_of
from tfrec_cli.sources.tablecolumns import KNOWN_NAMES, choose_columns
from tfrec_cli.sources.tabletext import Table, folded
from tfrec_cli.text import some_of

_WIDTH: dict[values.Kind, int] = {"int64": 0, "float": 1, "bytes": 2}
_PATHS_TRIED = 50


def read(source: Source, catalog: Catalog) -> None:
    paths = table_files(source.survey) if source.is_dir else [source.path]
    if not paths:
        raise TfrecError(f"{source.path}: no table at the top of this folder; give the file itself")
    catalog.labels_may_be_ids = True
    for path in paths:
        _TableReader(source, path, catalog).read()


class _TableReader:
    def __init__(self, source: Source, path: str, catalog: Catalog) -> None:
        self._source, self._catalog, options = source, catalog, source.options
        named = (options.image_column, options.label_column, options.mask_column)
        self._table = Table(path, options, KNOWN_NAMES | {folded(n) for n in named if n}, catalog)
        self._split = source.split_for(path)
        self._columns = columns = choose_columns(self._table, options, self._split, catalog)
        if options.box_format:
            if not columns.has_boxes:
                raise TfrecError(
                    f"{path}: --box-format, but no columns hold boxes; name them xmin, ymin, "
                    "xmax, ymax"
                )
            box_format = values.choice("--box-format", options.box_format, ("xywh", "xyxy"))
            self._columns = columns._replace(box_format=box_format)
        per_box = BOX_FIELDS if columns.has_boxes else ()
        self._extras = [
            n for n in self._table.columns if n not in columns.taken() and folded(n) not in per_box
        ]
        self._locators: dict[tuple[str, str], Locator] = {}
        self._spoiled: set[str] = set()

    def read(self) -> None:
        catalog, columns = self._catalog, self._columns
        if not columns.image:
            catalog.note(
                f"{self._table.path}: no column names image files, "
                "so the records hold only the columns; see --images and --image-column"
            )
        samples = self._by_image() if columns.has_boxes else self._samples()
        # A test table may leave its label column empty throughout.
        labelled = {
            self._split_of(row, "")
            for _, row in self._table.first_rows()
            if row.get(columns.label or "") not in (None, "")
        }
        for split, sample in samples:
            if sample.label is not None:
                labelled.add(split)
            lacks_label = columns.label and not columns.has_boxes and sample.label is None
            if (
                lacks_label
                and (split in labelled or not values.is_held_out(split))
                and not catalog.keeps_unannotated(sample, "its label is empty")
            ):
                continue
            if (
                columns.mask
                and not sample.mask
                and not catalog.keeps_unannotated(sample, "its mask is empty")
            ):
                continue
            for name, cell in sample.columns:
                _widen(catalog.columns.setdefault(name, Column()), cell, typed=self._table.is_json)
            catalog.add(split, sample)

    def _samples(self) -> Iterator[tuple[str, Sample]]:
        for line, row in self._table.rows():
            origin = f"{self._table.path}:{line}"
            try:
                split = self._split_of(row, origin)
                yield split, self._sample(row, split, origin)
            except SampleError as error:
                self._catalog.reject(error, str(row.get(self._columns.image or "") or ""), origin)
                self._spoiled.add(str(row.get(self._columns.image or "")))

    def _sample(self, row: dict[str, Any], split: str, origin: str) -> Sample:
        columns, catalog, options = self._columns, self._catalog, self._source.options
        extras = tuple((n, _plain(row[n])) for n in self._extras if row.get(n) is not None)
        label = None
        if columns.label and not columns.has_boxes:
            label = label_of(
                row.get(columns.label), row.get(columns.label_name or ""), catalog, origin
            )
        if not columns.image:
            return Sample("", None, label, origin, extras)
        name = row.get(columns.image)
        if name in (None, ""):
            raise SampleError(f'its "{columns.image}" is empty', "bad-row")
        image = self._find(columns.image, str(name), split, is_image_name)
        mask = None
        if columns.mask and row.get(columns.mask):
            mask = self._find(columns.mask, str(row[columns.mask]), split, is_mask_name)
        sample = Sample(str(name), image, label, origin, extras, mask)
        if columns.has_boxes:
            boxes = boxes_of(row, columns, catalog, origin, outlines=options.instance_masks)
            frame = frame_of(*(row.get(n) for n in columns.frame)) if columns.frame else None
            sample = sample._replace(boxes=tuple(boxes), frame=frame)
        return sample

    def _find(self, column: str, spelling: str, split: str, accept: Callable[[str], bool]) -> File:
        is_image, options = column == self._columns.image, self._source.options
        if (column, split) not in self._locators:
            folder = path_for(options.images if is_image else options.masks, split)
            rows = (
                row for _, row in self._table.rows(quietly=True) if self._split_of(row, "") == split
            )
            tried = [
                str(row[column])
                for row in islice(rows, _PATHS_TRIED)
                if row.get(column) not in (None, "")
            ]
            self._locators[column, split] = Locator(
                self._catalog.files, self._table.path, split, folder, tried, accept
            )
        file = self._locators[column, split].find(spelling)
        self._catalog.mention(file, split if is_image else None)
        return file

    def _split_of(self, row: dict[str, Any], origin: str) -> str:
        cell = row.get(self._columns.split or "")
        if self._source.split or not self._columns.split:
            return self._split
        try:
            text = "" if cell is None else str(cell)
            return (text.isalpha() and values.split_of_folder(text)) or values.split_name(text)
        except UsageError as error:
            if not origin:
                return ""
            raise SampleError(str(error), "bad-row") from error

    def _by_image(self) -> Iterator[tuple[str, Sample]]:
        """Join the rows of each image."""
        images: dict[tuple[str, File | None], Sample] = {}
        varying: set[str] = set()
        for split, sample in self._samples():
            if first := images.get((split, sample.image)):
                cells = dict(first.columns)
                varying.update(name for name, cell in sample.columns if cells.get(name) != cell)
                sample = first._replace(boxes=first.boxes + sample.boxes)
            images[split, sample.image] = sample
        if varying:
            self._catalog.note(
                f"{self._table.path}: left out what differs between the boxes of one image: "
                f"{some_of(sorted(varying))}"
            )
        corners = [n for sample in images.values() for box in sample.boxes for n in box[:4]]
        relative = bool(corners) and max(corners) <= 1.01 and any(n % 1 for n in corners)
        if relative:
            self._catalog.note(
                f"{self._table.path}: no corner is above 1, so boxes are taken as fractions"
            )
        self._catalog.expect_boxes(self._columns.box_format, relative=relative)
        for (split, _), sample in images.items():
            if (
                sample.name not in self._spoiled
            ):  # a picture with a box missing teaches the wrong thing
                yield (
                    split,
                    sample._replace(
                        columns=tuple(c for c in sample.columns if c[0] not in varying)
                    ),
                )


def _plain(cell: Any) -> Any:
    """Keep a scalar or a flat list, and turn anything deeper into JSON text."""
    deep = isinstance(cell, list) and any(isinstance(c, list | dict | None) for c in cell)
    return json.dumps(cell, ensure_ascii=False) if deep or isinstance(cell, dict) else cell


def _widen(column: Column, cell: Any, *, typed: bool) -> None:
    column.is_list |= isinstance(cell, list)
    column.seen += 1
    column.filled += cell != ""
    for item in cell if isinstance(cell, list) else [cell]:
        if isinstance(item, str):
            kind = "bytes" if typed else values.kind_of_text(item) if item else "int64"
        else:
            kind = "float" if isinstance(item, float) else values.kind_of_text(str(int(item)))
        column.kind = max(column.kind, kind, key=_WIDTH.__getitem__)
