"""The rows of a table, as spreadsheets, Windows and scripts really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from tfrec_cli import storage, values
from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.locate import is_mask_name
from tfrec_cli.sources.source import SourceOptions
from tfrec_cli.storage.textfiles import decode, parse_json
from tfrec_cli.text import plural

Row = tuple[int, dict[str, Any]]
_Cells = tuple[int, list[str]]
_LINES_EXAMINED = 200
_LONGEST_PREAMBLE = 20
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


def folded(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


class Table:
    """`rows()` yields line numbers and cells by column. Delimited text gives only strings."""

    def __init__(
        self, path: str, options: SourceOptions, known_names: Collection[str], catalog: Catalog
    ) -> None:
        self.path, self._catalog = path, catalog
        text = decode(storage.read(path), path, options.text_encoding)
        self._data = text.encode(errors="surrogateescape")  # a StringIO takes four times as much
        self.is_json = storage.suffix_of(path) in (".jsonl", ".ndjson", ".json")
        self.has_header = True
        self._separator: str | None = None
        self._first_line = 1
        if self.is_json:
            self.columns = list({name: None for _, row in self.rows() for name in row})
        else:
            self._separator = self._choose_separator()
            self._find_header(values.names(options.columns), known_names)

    def first_rows(self) -> list[Row]:
        return list(islice(self.rows(quietly=True), _LINES_EXAMINED))

    def rows(self, *, quietly: bool = False) -> Iterator[Row]:
        if self.is_json:
            yield from self._json_rows()
            return
        width = len(self.columns)
        for line, cells in self._cells(self._separator, width):
            if line < self._first_line or (self.has_header and cells == self.columns):
                continue
            if len(cells) > width and any(cells[width:]):
                error = SampleError(
                    f"it has {len(cells)} cells for {plural(width, 'column')}", "bad-row"
                )
                if not quietly:
                    self._catalog.reject(error, "", f"{self.path}:{line}")
                continue
            if self._separator == ";":  # where this separates cells, the comma marks decimals
                cells = [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]
            yield line, dict(zip(self.columns, cells + [""] * (width - len(cells)), strict=False))

    def as_headerless(self) -> None:
        """Take what looked like the header for the first row."""
        self.columns = [f"column{number}" for number in range(1, len(self.columns) + 1)]
        self.has_header, self._first_line = False, self._first_line - 1

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8", "surrogateescape", newline="")

    def _json_rows(self) -> Iterator[Row]:
        rows: Iterator[tuple[int, Any]]
        if self._data.lstrip().startswith(b"["):
            rows = enumerate(parse_json(self._lines().read(), self.path), 1)
        else:
            lines = ((n, text) for n, text in enumerate(self._lines(), 1) if text.strip())
            rows = ((n, parse_json(text, self.path, n)) for n, text in lines)
        for line, row in rows:
            if not isinstance(row, dict):
                raise TfrecError(f"{self.path}:{line}: expected a JSON object for each row")
            yield line, row

    def _cells(self, separator: str | None, width: int = 0) -> Iterator[_Cells]:
        if separator is None:
            for line, text in enumerate(self._lines(), 1):
                if text.strip() and not text.startswith("# "):
                    yield line, _split_at_spaces(text.strip(), width)
            return
        reader = csv.reader(self._lines(), delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells) and not cells[0].startswith("# "):
                    if reader.line_num > line + 1 and self._data.count(b'"') % 2:
                        raise csv.Error("a quote opens here and is not closed")
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise TfrecError(f"{self.path}:{line}: {error}") from error

    def _choose_separator(self) -> str | None:
        """The one that gives most rows the same number of cells. None stands for spaces."""
        lines = list(islice(filter(str.strip, self._lines()), _LINES_EXAMINED))
        scores = {}
        for separator in "\t;|,":
            try:
                rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            widths = Counter(len(row) for row in rows if len(row) > 1)
            # In `a.jpg 1,2` the comma cuts a cell that starts with a path and goes on.
            cuts_lists = sum(
                len(_paths_first(row[0])[0]) == 1 < len(row[0].split())
                and not is_mask_name(row[0].strip())
                for row in rows
                if row
            )
            if widths and widths.total() >= len(rows) / 2 > cuts_lists:
                scores[separator] = max(widths.values())
        return max(scores, key=scores.__getitem__, default=None)

    def _find_header(self, given: list[str], known_names: Collection[str]) -> None:
        rows = list(islice(self._cells(self._separator, len(given)), _LINES_EXAMINED))
        if not rows:
            raise TfrecError(f"{self.path}: the table is empty")
        filled = [sum(map(bool, cells)) for _, cells in rows]
        usual = Counter(filled[len(filled) // 2 :]).most_common(1)[0][0]

        def first(wanted: Callable[[int, list[str]], object], stop: int) -> int | None:
            return next((i for i, (_, cells) in enumerate(rows[:stop]) if wanted(i, cells)), None)

        data = first(lambda _, cells: any(map(is_mask_name, cells)), _LONGEST_PREAMBLE)
        stop = _LONGEST_PREAMBLE if data is None else data

        def full(index: int, cells: list[str]) -> bool:
            return filled[index] + (not cells[0]) >= usual  # pandas gives its index no name

        def known(index: int, cells: list[str]) -> bool:
            return full(index, cells) and any(folded(cell) in known_names for cell in cells)

        start = first(known, stop if data is not None else 5)
        self.has_header = start is not None
        if given:
            self.has_header = start is not None and list(map(folded, rows[start][1])) == list(
                map(folded, given)
            )
            start = start if self.has_header else data if data is not None else first(full, stop)
        elif start is None:
            start = first(full, stop)
            numbers = start is not None and all(
                values.kind_of_text(c) != "bytes" for c in rows[start][1]
            )
            self.has_header = start is not None and not numbers
        start = (data or 0) if start is None else start
        if start:
            self._catalog.note(
                f"{self.path}: passed over {plural(start, 'line')} above the table, "
                f'from "{rows[0][1][0][:40]}"'
            )
        line, cells = rows[start]
        self._first_line = line + self.has_header
        width = max(max(i for i, cell in enumerate(row) if cell) + 1 for _, row in rows[start:])
        names = given or (cells[:width] if self.has_header else [""] * width)
        self.columns = [name or f"column{number}" for number, name in enumerate(names, 1)]
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise TfrecError(f'{self.path}:{line}: two columns are called "{twice[0]}"')


def _paths_first(text: str) -> tuple[list[str], str]:
    """Take the paths off the front of a line. A path can hold spaces, and ends at its extension."""
    paths, start = [], 0
    for word in re.finditer(r"\S+", text):
        if is_mask_name(word[0].strip('"')):
            paths.append(text[start : word.end()].strip().strip('"'))
            start = word.end()
    return paths, text[start:].strip()


def _split_at_spaces(text: str, width: int) -> list[str]:
    paths, rest = _paths_first(text)
    lead, _, path = paths[0].partition(" ") if paths else ("", "", "")
    if paths and not rest and len(paths) == 1 and width != 1 and lead.isdigit() and "/" in path:
        return [lead, path.strip()]  # `3 folder/a.jpg`
    words = rest.split()
    if paths and not width and all(values.kind_of_text(word) == "bytes" for word in words):
        return [*paths, rest] if rest else paths  # a label of several words
    is_text = any(values.kind_of_text(word) == "bytes" for word in words)
    return paths + rest.split(maxsplit=max(width - len(paths) - 1, 0) if width and is_text else -1)
