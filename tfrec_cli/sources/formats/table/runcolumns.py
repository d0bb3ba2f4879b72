"""Masks as run lengths in a table, with a row for each image, each object or each class."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import Blob
from tfrec_cli.features.label import LARGEST_MASK_CLASS
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.formats.table.parsing import Cells, Table, folded
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.masks.maskclasses import MASKS_TRIED

_KAGGLES = "encodedpixels"  # it goes down the columns, where other names have both orders
_ORDERS = {":columns": False, ":rows": True}
_NO_RUNS = ("", "-1", "None", "nan")


def without_order(option: str | None) -> tuple[str | None, bool | None]:
    """The column that `--mask-column NAME:rows` names, and whether its runs go along rows."""
    for ending, is_by_rows in _ORDERS.items():
        if option and option.endswith(ending):
            return option.removesuffix(ending), is_by_rows
    return option, None


def runs_in(cell: Any) -> str:
    text = " ".join(map(str, cell)) if isinstance(cell, list) else str(cell).strip()
    return "" if text in _NO_RUNS else text


def holds_runs(table: Table, column: str, *, is_mask: bool) -> bool:
    """`is_mask` says that its name or an option has it for masks. Other numbers prove less."""
    words = re.findall("[a-z]+", column.lower())
    if folded(column) == _KAGGLES:
        return True
    cells = [cell for cell in table.first_cells(column) if is_mask or isinstance(cell, str)]
    texts = list(filter(None, map(runs_in, cells)))
    if not all(re.fullmatch(r"[0-9 ]+", text) for text in texts):
        return False
    lists = [list(map(float, text.split())) for text in texts]
    are_runs = all(
        len(own) % 2 == 0 and all(a + n <= b for (a, n), (b, _) in pairwise(_pairs(own)))
        for own in lists
    )
    return are_runs and ("rle" in words or any(len(own) >= (2 if is_mask else 16) for own in lists))


def _pairs(numbers: list[float]) -> Iterator[tuple[float, float]]:
    return zip(numbers[::2], numbers[1::2], strict=True)


def with_class_apart(table: Table) -> Table:
    """Some tables have `a.jpg_3` in one cell, for the class 3 of the image a.jpg."""
    if _KAGGLES in map(folded, table.columns):
        for column in table.columns:
            names = [str(cell).rpartition("_")[0] for cell in table.first_cells(column)]
            if names and all(map(is_image_name, names)):
                return _ClassApart(table, column)
    return table


class _ClassApart(Table):
    """Another table, with one of its columns cut in two."""

    def __init__(self, table: Table, column: str) -> None:
        self._table, self._column = table, column
        self.path, self.is_typed = table.path, table.is_typed
        self.columns = list(dict.fromkeys([*table.columns, "class"]))

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        for line, row in self._table.rows_or_errors():
            if isinstance(row, dict):
                image, _, name = str(row.get(self._column)).rpartition("_")
                yield line, row | {self._column: image, "class": name}
            else:
                yield line, row


def number_classes(labels: Iterable[str], known: dict[str, int]) -> dict[int, str]:
    """Give new labels their values in `known`. Return the values' names, unless labels are ids."""
    new = {label: whole_number(label) for label in sorted(set(labels) - known.keys())}
    are_ids = all(whole_number(label) == value for label, value in known.items())
    if are_ids and all(0 < (number or 0) <= LARGEST_MASK_CLASS for number in new.values()):
        known |= {label: number or 0 for label, number in new.items()}
        return {}
    for label in sorted(new, key=lambda label: new[label] or 0):
        known[label] = max(known.values(), default=0) + 1
    return {0: "background"} | {value: label for label, value in known.items()}


def goes_by_rows(
    table: Table, column: str, source: Source, image_of: Callable[[Cells], Blob]
) -> bool:
    """The order of the runs: as given, or as the first masks show it, or as the name has it."""
    from tfrec_cli.features.runlengths import outline_lengths
    from tfrec_cli.images.decoders import open_image

    if (given := without_order(source.options.mask_column)[1]) is not None:
        return given
    down = along = 0
    filled = (row for _, row in table.rows() if runs_in(row.get(column)))
    for row in islice(filled, MASKS_TRIED):
        with contextlib.suppress(SampleError), storage.open_blob(image_of(row)) as file:
            size = open_image(file.read(), source.records.max_pixels).size
            lengths = outline_lengths(runs_in(row[column]), size)
            down, along = down + lengths[0], along + lengths[1]
    if max(down, along) > 1.5 * min(down, along):
        return along < down
    if folded(column) == _KAGGLES:
        return False
    raise TfrecError(
        f'{table.path}: "{column}" holds run lengths, and the masks do not show their order; '
        "tfrec inspect --html shows whether a choice is right",
        ways=[
            Way("if they go down the columns", {"mask_column": f"{column}:columns"}),
            Way("if they go along the rows", {"mask_column": f"{column}:rows"}),
            Way("to keep them as text", {"mask_column": "", "label_column": ""}),
        ],
    )
