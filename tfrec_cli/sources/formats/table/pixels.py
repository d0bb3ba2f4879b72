"""Pixels in a table: all of an image's in one cell, or a column for each."""

import contextlib
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.images.channelorder import square_shape
from tfrec_cli.images.frames import Shape
from tfrec_cli.sources.formats.table.columnroles import named_column
from tfrec_cli.sources.formats.table.packed import PackedRows, PackedTable, RowPacker
from tfrec_cli.sources.formats.table.parsing import Table
from tfrec_cli.sources.kind import Source
from tfrec_cli.storage.archives import scratch_file

_FEWEST_PIXELS, _ROWS_JUDGED = 64, 32
_BYTES = {f"{value}{end}" for value in range(256) for end in ("", ".0")}
_BETWEEN = str.maketrans("[],;", "    ")


def refuse_pixels(table: Table) -> None:
    """Stop where numbers look like pixels, and only `--shape` is lacking."""
    rows = table.first_rows[:_ROWS_JUDGED]
    ways, what = list[Way](), ""
    for columns, label in _candidates(table):
        if any(isinstance(row.get(columns[0]), list) for row in rows):
            continue  # a list in JSON is a list
        words = [_words([row.get(name) for name in columns]) for row in rows]
        size = len(words[-1])
        fitting = [own for own in words if len(own) == size and _BYTES.issuperset(own)]
        if size < _FEWEST_PIXELS or len(fitting) <= len(rows) / 2 or len(set().union(*fitting)) < 3:
            continue
        if shape := square_shape(size):
            what = f'"{columns[0]}"' + (f' to "{columns[-1]}"' if columns[1:] else "")
            purpose = f"to make images of {shape[0]} x {shape[1]}"
            options = {"shape": ",".join(map(str, shape))}
            if label:
                purpose, options["label_column"] = f"{purpose}, labelled by {label}", label
            ways.append(Way(purpose, options))
    if ways:
        raise TfrecError(
            f"{table.path}: the numbers in {what} look like pixels; --shape H,W,C makes images",
            ways=[*ways, Way("to keep them as plain columns", {"from_": "table"})],
        )


def _candidates(table: Table) -> list[tuple[list[str], str | None]]:
    """Columns that may hold an image together, with the label that their place suggests."""
    series = defaultdict(list)
    for name in table.columns:
        series[re.sub(r"\d+", "0", name)].append(name)
    found: list[tuple[list[str], str | None]] = [(own, None) for own in series.values()]
    if not table.has_header and table.columns[2:]:
        found += (table.columns[1:], table.columns[0]), (table.columns[:-1], table.columns[-1])
    return found


def _words(cells: Sequence[Any]) -> list[str]:
    return " ".join(map(str, cells)).translate(_BETWEEN).split()


def _pixel_columns(table: Table, source: Source, size: int) -> list[str]:
    options, rows = source.options, table.first_rows[:_ROWS_JUDGED]
    label = named_column(table, options.label_column, "--label-column")
    if options.image_column:
        return [str(named_column(table, options.image_column[0], "--image-column"))]
    found, sizes = [], set()
    for columns, place in _candidates(table):
        own = {len(_words([row.get(name) for name in columns])) for row in rows}
        sizes |= own
        if size in own and label not in columns:
            found.append((columns, place))
    if not found:
        raise UsageError(
            f"{table.path}: --shape makes {size:,} values, and no column or series of columns has "
            f"as many in a row (the most: {max(sizes):,})"
        )
    if found[1:]:
        ways = [
            Way(f"to label the images by {place}", {"label_column": place})
            if place
            else Way(f'to take the pixels in "{columns[0]}"', {"image_column": columns[0]})
            for columns, place in found
        ]
        raise TfrecError(f"{table.path}: which columns hold the pixels?", ways=ways)
    return found[0][0]


class PixelTable(PackedTable):
    """Another table, with one column of images in place of its pixels. They wait on disk."""

    def __init__(self, table: Table, source: Source, shape: Shape) -> None:
        self._table, self._source, self._shape = table, source, shape
        self._pixels = _pixel_columns(table, source, math.prod(shape))
        self._is_planar = self._has_planes()
        # One type for all: the first row that is not of bytes makes it start anew.
        super().__init__(table.path, [self._packed("uint8") or self._packed("float32")])
        self.is_typed, self.has_header = table.is_typed, table.has_header

    def place(self, line: int) -> str:
        return self._table.place(self._lines_of_rows[line - 1])

    def _values(self, cells: Sequence[Any]) -> Array:
        import numpy as np

        try:
            values = np.array(_words(cells), np.float32)
        except ValueError as error:
            raise SampleError(f"a pixel is no number: {error!s:.80}") from error
        if values.size != (size := math.prod(self._shape)):
            raise SampleError(f"it has {values.size:,} values, and --shape makes {size:,}")
        return values

    def _has_planes(self) -> bool:
        from tfrec_cli.images.rawshape import looks_planar

        if (given := self._source.options.channels_first) is not None or self._shape[2] == 1:
            return bool(given)
        rows = []
        for row in self._table.first_rows[:_ROWS_JUDGED]:
            with contextlib.suppress(SampleError):  # it is reported when the row's turn comes
                rows.append(self._values([row.get(name) for name in self._pixels]))
        if rows and looks_planar(rows, self._shape):
            raise TfrecError(
                f"{self._table.path}: the rows look like one whole channel after another",
                ways=[
                    Way("to read them so", {"channels_first": True}),
                    Way("to read each pixel's channels together", {"channels_first": False}),
                ],
            )
        return False

    def _packed(self, dtype: str) -> Any:
        """The `PackedRows`, or None if a pixel does not fit the type."""
        table, (height, width, channels) = self._table, self._shape
        sides: tuple[int, ...] = (channels, height, width) if self._is_planar else self._shape
        sides = sides[:2] if channels == 1 and not self._is_planar else sides
        places = {name: place for place, name in enumerate(table.columns)}
        pixels = [places.pop(name) for name in self._pixels]
        spool = scratch_file(self._source.records.scratch([table.path]), table.path, dtype)
        packed, self._lines_of_rows = PackedRows(Blob(table.path, 0, "")), array("q")
        with RowPacker(packed, spool, list(places)) as packer:
            for line, cells in table.cells_or_errors():
                if not packed.count and cells == list(map(str, range(len(table.columns)))):
                    continue  # pandas numbers the columns that have no names
                self._lines_of_rows.append(line)
                try:
                    if isinstance(cells, SampleError):
                        raise cells
                    values = self._values(list(map(cells.__getitem__, pixels)))
                except SampleError as error:
                    packer.add(error)
                    continue
                if dtype == "uint8" and not (values == values.clip(0, 255).round()).all():
                    return None
                name = f"{storage.stem_of(table.path)}-{packed.count + 1}.npy"
                image = packer.array_cell(values.astype(dtype).reshape(sides), name)
                packer.add({self._pixels[0]: image} | {n: cells[at] for n, at in places.items()})
        packed.file = packed.file._replace(version=packer.checksum)
        return packed
