"""The rows of a table, as spreadsheets, Windows and scripts really save them."""

import ast
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.text import as_bytes, plural, some_of
from tfrec_cli.core.values import is_number
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.records.compression import SNIFF_SIZE, holds_records, recognise
from tfrec_cli.sources.formats.table.boxlines import box_lines_as_json
from tfrec_cli.sources.formats.table.documents import json_document, xml_document
from tfrec_cli.sources.formats.table.lines import (
    SPACES,
    TableLine,
    TableStart,
    choose_separator,
    cut_at_separator,
    cut_at_spaces,
    find_start,
)
from tfrec_cli.sources.kind import Source
from tfrec_cli.storage.textfiles import decode_text, parse_json, read_text

Cells = dict[str, Any]
NumberedCells = tuple[int, list[Any] | SampleError]  # a line, and its cell in each column
_LINES_EXAMINED = 200
_JSON_START = re.compile(r'\s*(\[\s*)?{\s*"')  # a pipe has no name to tell by
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def folded(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def open_table(
    path: str, source: Source, known_names: Collection[str], *, may_be_empty: bool = False
) -> "Table":
    """`known_names` are the folded words by which a header is recognised."""
    encoding, document = source.options.text_encoding, None
    if path == STDIN:
        path = "stdin"  # its paths start at the current folder
        data = sys.stdin.buffer.read()
        if holds_records(data[:SNIFF_SIZE], recognise(data[:SNIFF_SIZE])):
            way = Way("to read them", {"from_": "records"})
            raise TfrecError("standard input holds records; add --from records", ways=[way])
        text = decode_text(data, path, encoding)
    elif storage.suffix_of(path) == ".xml":
        text = (document := xml_document(path, encoding)).rows
    else:
        text = read_text(path, encoding)
        if storage.suffix_of(path) == ".json" and (document := json_document(text, path)):
            text = document.rows
    for name in document.others if document else ():
        source.omit(f'"{name:.40}" values')
    if not (source.options.columns or source.options.label_column is not None):
        text = box_lines_as_json(text) or text
    source.used(path)
    if storage.suffix_of(path) in (".jsonl", ".ndjson", ".json") or _JSON_START.match(text):
        if source.options.columns:
            raise UsageError(
                f"--columns does not apply to {path}, whose rows name their own",
                ways=[Way("to go by those", {"columns": None})],
            )
        table: Table = JsonTable(path, text)
        table.is_document = document is not None
    else:
        table = TextTable(path, text, source, known_names)
    if not (any(table.rows()) or (may_be_empty and table.has_header)):
        raise TfrecError(f"{path}: the table has no rows")
    return table


class Table:
    """A table's text, which can be read as rows any number of times."""

    columns: list[str]
    has_header = True
    is_typed = False  # its cells have types of their own, so that "3" is text
    is_document = False  # it is in no known format, so no convention of boxes is usual
    names_files = False  # beside the files that it holds, it may have the paths of others
    embedded: Mapping[str, str] = {}  # the columns that hold files: "image", "map" or "file"
    # For a column, or a field of one, the lists of class names that its files give.
    class_names: Mapping[tuple[str, ...], Sequence[Sequence[str]]] = {}

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self._data = as_bytes(text)  # a StringIO takes four times as much memory

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        """Each row, or why it does not fit, with its line number. Each call starts anew."""
        raise NotImplementedError

    def cells_or_errors(self) -> Iterator[NumberedCells]:
        """The same with each row as a list, which has None where the row lacks a column."""
        for line, row in self.rows_or_errors():
            yield line, list(map(row.get, self.columns)) if isinstance(row, dict) else row

    def by_name(self, rows: Iterable[NumberedCells]) -> Iterator[tuple[int, Cells | SampleError]]:
        for line, cells in rows:
            if isinstance(cells, SampleError):
                yield line, cells
            else:
                yield line, dict(zip(self.columns, cells, strict=True))

    def place(self, line: int) -> str:
        return f"{self.path}:{line}"

    def rows(self) -> Iterator[tuple[int, Cells]]:
        return ((line, row) for line, row in self.rows_or_errors() if isinstance(row, dict))

    @cached_property
    def first_rows(self) -> list[Cells]:
        return [row for _, row in islice(self.rows(), _LINES_EXAMINED)]

    def first_cells(self, column: str) -> list[Any]:
        """A column's cells in the first rows, without the empty ones."""
        return [row[column] for row in self.first_rows if row.get(column) not in ("", None)]

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8", "surrogateescape", newline="")


class JsonTable(Table):
    """JSON Lines, or one JSON array of objects, whose rows are then numbered in place of lines."""

    is_typed = True

    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, text)
        self._array = parse_json(text, path) if re.match(r"\s*\[", text) else None
        self._has_surrogates = re.search(r"\\u[dD][89a-fA-F]", text) is not None
        self.columns = list({name: None for _, row in self.rows() for name in row})

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        for line, row in self._parsed_lines() if self._array is None else enumerate(self._array, 1):
            if not isinstance(row, dict):
                raise TfrecError(f"{self.path}:{line}: expected a JSON object for each row")
            if self._has_surrogates:
                self._check_text(row, line)
            yield line, row

    def _parsed_lines(self) -> Iterator[tuple[int, Any]]:
        for line, text in enumerate(self._lines(), 1):
            if text.strip():
                yield line, parse_json(text.rstrip(), self.path, line)

    def _check_text(self, row: Cells, line: int) -> None:
        try:
            as_bytes(json.dumps(row, ensure_ascii=False))
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            raise TfrecError(f"{self.path}:{line}: {half} is only half of a character") from error


class TextTable(Table):
    """CSV, TSV and lists. Every cell is a string."""

    def __init__(self, path: str, text: str, source: Source, known_names: Collection[str]) -> None:
        super().__init__(path, text)
        given_names = source.options.columns
        filled_lines = filter(str.strip, self._lines())
        self._separator = choose_separator(list(islice(filled_lines, _LINES_EXAMINED)))
        uncommented = (line for line in self._cut(len(given_names)) if not line.is_comment)
        lines = list(islice(uncommented, _LINES_EXAMINED))
        if not lines:
            raise TfrecError(f"{path}: the table is empty")

        known_names = {*known_names, *map(folded, given_names)}
        start = find_start(lines, lambda cell: folded(cell) in known_names)
        if given_names:
            start = _start_with_given_names(start, lines, given_names)
        if titles := lines.index(start.line):
            source.note(
                f"{path}: passed over {plural(titles, 'line')} above the table, "
                f'from "{lines[0].cells[0][:40]}"'
            )
        self._start, self.has_header = start.line, start.is_header
        self.columns = given_names or self._names(lines[titles:])
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            names = (
                f"{n}_{at}" if n in self.columns[: at - 1] else n
                for at, n in enumerate(self.columns, 1)
            )
            raise TfrecError(
                f'{path}:{start.line.number}: two columns are called "{twice[0]}"',
                ways=[Way("to name them apart", {"columns": ",".join(names)})],
            )

        self._comma_columns: list[str] = []
        if self._separator == ";":  # where this separates cells, the comma marks decimals
            self._comma_columns = self._columns_with_decimal_commas()
        if self._comma_columns:
            source.note(f"{path}: commas mark decimals in {some_of(self._comma_columns)}")

    def rows_or_errors(self) -> Iterator[tuple[int, Cells | SampleError]]:
        return self.by_name(self.cells_or_errors())

    def cells_or_errors(self) -> Iterator[NumberedCells]:
        width, first = len(self.columns), self._start.number
        header = self._start.cells if self.has_header else None  # joined files repeat it
        with_commas = list(map(self.columns.index, self._comma_columns))
        for line in self._cut(width):
            number, cells = line
            if number < first or cells == header:
                continue
            if "#" in cells[0] and line.is_comment and width > 1 and not any(cells[1:]):
                continue
            if len(cells) != width:
                if any(cells[width:]):
                    cause = f"it has {len(cells)} cells for {plural(width, 'column')}"
                    yield number, SampleError(cause, "bad-row")
                    continue
                cells = cells[:width] + [""] * (width - len(cells))
            for index in with_commas:
                cells[index] = cells[index].replace(",", ".")
            yield number, cells

    def drop_header(self) -> None:
        """Take what looked like the header for the first row."""
        renamed = {name: _unnamed(index) for index, name in enumerate(self.columns)}
        self.columns, self.has_header = list(renamed.values()), False
        self._comma_columns = [renamed[name] for name in self._comma_columns]
        self.__dict__.pop("first_rows", None)

    def _cut(self, width: int) -> Iterator[TableLine]:
        if self._separator == SPACES:
            return cut_at_spaces(self._lines(), width or None)
        return cut_at_separator(self._lines(), self._separator, self.path)

    def _names(self, lines: list[TableLine]) -> list[str]:
        """Spreadsheets leave empty columns on the right, and those get no name."""
        width = 1 + max(index for line in lines for index, cell in enumerate(line.cells) if cell)
        header = lines[0].cells[:width] if self.has_header else [""] * width
        return [name or _unnamed(index) for index, name in enumerate(header)]

    def _columns_with_decimal_commas(self) -> list[str]:
        with_commas, with_text = set(), set()
        ambiguous: dict[str, tuple[int, str]] = {}
        for line, row in self.rows():
            for name, cell in row.items():
                if _DECIMAL_COMMA.fullmatch(cell):
                    with_commas.add(name)
                elif _THOUSANDS_POINT.fullmatch(cell):
                    ambiguous.setdefault(name, (line, cell))
                elif cell and not is_number(cell):
                    with_text.add(name)
                    if _DECIMAL_COMMA.fullmatch(cell.replace(".", "")):  # 1.200,5
                        with_commas.add(name)
        if with_commas and (doubts := [ambiguous[n] for n in ambiguous if n not in with_text]):
            line, cell = doubts[0]
            raise TfrecError(
                f"{self.path}:{line}: commas mark decimals in this table, so {cell} is ambiguous; "
                "save it without thousands separators, and with one kind of decimal mark"
            )
        return [name for name in self.columns if name in with_commas - with_text]


def _unnamed(index: int) -> str:
    return f"column{index + 1}"


def _start_with_given_names(
    found: TableStart, lines: list[TableLine], names: list[str]
) -> TableStart:
    """`--columns` says that there is no header. One that is there all the same is no row."""
    if list(map(folded, found.line.cells)) == list(map(folded, names)):
        return TableStart(found.line, is_header=True)
    below = lines[lines.index(found.line) + 1 :]
    has_data_below = below and (below[0].names_a_file or any(map(is_number, below[0].cells)))
    if found.is_header and has_data_below:
        return TableStart(below[0], is_header=False)
    return TableStart(found.line, is_header=False)


def split_in(text: str) -> str:
    try:
        return (text.isalpha() and values.split_of_folder(text)) or values.split_name(text)
    except UsageError as error:
        raise SampleError(str(error), "bad-row") from error


def parsed_cell(cell: Any, code: str) -> Any:
    """A list inside a CSV cell is JSON, or a Python literal if pandas wrote it."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        try:
            return ast.literal_eval(cell)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
            raise SampleError(f"not a valid list: {cell:.60}", code) from error


def by_folded_name(fields: dict[Any, Any]) -> Cells:
    return {folded(str(name)): value for name, value in fields.items()}


def first_field(fields: Cells, names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
