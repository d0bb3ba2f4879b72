"""The tables that give each class its colour in the masks: CamVid's, CVAT's, and CSV."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.values import Colour
from tfrec_cli.dataset.classlists import ids_in
from tfrec_cli.features.label import IGNORED_CLASS, LARGEST_MASK_CLASS
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.locate import is_top
from tfrec_cli.storage.textfiles import read_text

TABLE_NAME = re.compile(
    r"(labelmap|(label|class)[-_]?(colou?rs?|dict)\w*|colou?r_?map)\.(txt|csv|tsv)", re.IGNORECASE
)
_GAP = r"[\s,;|]+"
_COLOUR = rf"(?P<r>\d+){_GAP}(?P<g>\d+){_GAP}(?P<b>\d+)"
_ROWS = (
    re.compile(
        r"(?P<name>.+?)(?P<is_cvats>:)(?:(?P<r>\d+), ?(?P<g>\d+), ?(?P<b>\d+))?:[^:]*:[^:]*"
    ),  # CVAT's
    re.compile(rf"(?P<id>\d+){_GAP}{_COLOUR}{_GAP}(?P<name>[^\s,;|\d].*)"),
    re.compile(rf"(?P<id>\d+){_GAP}(?P<name>[^\s,;|\d].*?){_GAP}{_COLOUR}"),
    re.compile(rf"(?P<name>\D.*?)\s*[,;|\t]\s*(?P<id>\d+)\s*[,;|\t]\s*{_COLOUR}"),
    re.compile(rf"{_COLOUR}{_GAP}(?P<name>[^\s,;|\d].*?)\s*[,;|\t]\s*(?P<id>\d+)"),
    re.compile(rf"{_COLOUR}{_GAP}(?P<name>.*[^\s,;|\d].*|\d+)"),  # CamVid's
    re.compile(rf"(?P<name>\D.*?)(?::|{_GAP}){_COLOUR}:*"),
)
_COLUMNS = {
    **{word: word[0] for word in ("r", "g", "b", "red", "green", "blue")},
    **dict.fromkeys(("name", "class", "label", "classname", "classnames", "labelname"), "name"),
    **dict.fromkeys(("color", "colour", "hex", "rgb"), "colour"),
}
_ANY_COLOUR = re.compile(rb"\d\W+\d+\W+\d|#\w{6}")
_FOLDERS_UP = 2


class ColourTable(NamedTuple):
    """Classes are numbered from 0 in the order of the rows, unless a column gives their ids."""

    path: str
    names: dict[int, str]
    colours: dict[Colour, int]


def table_in(folder: str) -> str | None:
    """A plain list of names is no table."""
    names = filter(TABLE_NAME.fullmatch, storage.reader_for(folder).entries(folder)[1])
    paths = (storage.join(folder, name) for name in names)
    return next(
        (path for path in paths if _ANY_COLOUR.search(storage.read(path).replace(b"\0", b""))), None
    )


def table_near(masks: str, look: Callable[[str], str | None] = table_in) -> str | None:
    """The table in a folder of masks or just above it."""
    for _ in range(_FOLDERS_UP):
        if look(masks) or is_top(masks):
            break
        masks = storage.join(masks, "..")
    return look(masks)


def read_table(path: str, encoding: str | None) -> ColourTable:
    lines = enumerate(map(str.strip, read_text(path, encoding).splitlines()), 1)
    filled = [(number, line) for number, line in lines if line.strip(" \t,;|") and line[0] != "#"]
    table = ColourTable(path, {}, {})
    for position, (line, row) in enumerate(_rows(filled, path)):
        number = whole_number(row["id"]) if "id" in row else position
        name, place = row.get("name") or str(number), f"{path}:{line}"
        colour = _colour(row, place)
        is_colourless = not colour and "is_cvats" not in row
        if is_colourless or number is None or not -1 <= number <= LARGEST_MASK_CLASS:
            raise TfrecError(
                f"{place}: expected a class and its colour, as `128 64 128 road`, "
                "`road:128,64,128::`, or under the header `name,r,g,b`"
            )
        if number >= 0 and table.names.setdefault(number, name) != name:
            raise TfrecError(f'{place}: the id {number} is "{table.names[number]}" already')
        number = IGNORED_CLASS if number < 0 else number
        if colour and table.colours.setdefault(colour, number) != number:
            other = table.names.get(table.colours[colour])
            raise TfrecError(
                f'{place}: "{name}" has the colour of "{other}"; give both rows one name and one '
                'id, in a column "id" that has the ids of all classes'
            )
    if not table.colours:
        raise TfrecError(f"{path}: it gives no class a colour")
    return table


def _rows(lines: Sequence[tuple[int, str]], path: str) -> Iterable[tuple[int, dict[str, str]]]:
    """Each row's cells by their meaning. What stands above a header is a title."""
    for start, (_, line) in enumerate(lines, 1):
        separator = max(",;\t|", key=line.count)
        header = [one.strip(' "') for one in line.split(separator)]
        meanings = set(map(_meaning, header))
        if meanings >= set("rgb") or "colour" in meanings:
            below = dict(lines[start:])
            rows = list(csv.reader(below.values(), delimiter=separator, skipinitialspace=True))
            columns = {
                key: ["".join(row[place : place + 1]).strip() for row in rows]
                for place, key in enumerate(header)
                if key or not place
            }
            return zip(below, _by_meaning(columns, path), strict=False)
    return [(number, _plain_row(line)) for number, line in lines]


def _meaning(header: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", header.lower()))


def _by_meaning(columns: dict[str, list[str]], path: str) -> list[dict[str, str]]:
    """The names and the ids are told by their cells, as a column called `class` can hold either."""
    meanings = {key: _meaning(key) for key in columns}
    found = {one: columns[key] for key, one in meanings.items() if one and one != "name"}
    others = {key: cells for key, cells in columns.items() if meanings[key] not in found}
    texts = [
        key for key, cells in others.items() if any(c and whole_number(c) is None for c in cells)
    ]
    named = [key for key in texts if meanings[key]] or [
        key for key in others if "name" in key.lower()
    ]
    rows = range(len(next(iter(columns.values()))))
    if named or texts:
        found["name"] = others.pop((named or texts)[0])
    found["id"] = list(map(str, ids_in(others, found.get("name") or list(map(str, rows)), path)))
    return [{key: cells[row] for key, cells in found.items()} for row in rows]


def _plain_row(line: str) -> dict[str, str]:
    match = next(filter(None, (row.fullmatch(line.replace('"', "")) for row in _ROWS)), None)
    return {key: cell.strip() for key, cell in match.groupdict("").items()} if match else {}


def _colour(row: dict[str, str], place: str) -> Colour | None:
    parts = (re.sub(r"\.0*$", "", row.get(channel, "")) for channel in "rgb")
    text = ",".join(filter(None, parts)) or row.get("colour", "")
    if text and not (colour := parse_colour(text)):
        raise TfrecError(f'{place}: "{text:.40}" is no colour, as 128,64,128 or #804080 is')
    return colour if text else None


def parse_colour(text: str) -> Colour | None:
    if digits := re.fullmatch(r"#?([0-9a-fA-F]{6})", text):
        parts = list(bytes.fromhex(digits[1]))
    elif numbers := re.fullmatch(_COLOUR.replace("+)", "{1,3})"), text.strip("()[] ")):
        parts = list(map(int, numbers.groups()))
    else:
        return None
    return (parts[0], parts[1], parts[2]) if max(parts) <= 255 else None
