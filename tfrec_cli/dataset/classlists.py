"""Classes as people write them down: a list, a table, YAML or JSON."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import some_of

Pairs = list[tuple[str, int]]  # each name with its id

_ID = re.compile(r"(-?[0-9]{1,9})(\.0*)?")
_ID_HEADER = re.compile(
    r".*(id|idx|index)|(class|label|category|pixel|mask|gr[ae]y)?(value|number|no|code)?"
)
_NAME_HEADER = re.compile(r"(class|label|category|display)?names?|class(es)?|labels?|category")
_YAML_LINE = re.compile(r"(nc|names) *:( .*)?|\[ *(['\"].*|.*,.*])?")
_COMMENT = re.compile(r"#.*\s.*|##+|//\s.*")
_NUMBERED = (
    r"(?P<id>[0-9]{1,9})[.)]?\s+(- )?(?P<name>.+)",
    r"(?P<name>.+?)[\s:=]+(?P<id>[0-9]{1,9})",
)
_KEYS = ("names", "id2label", "classes", "categories", "labels")  # that hold the classes
_IGNORED = (-1, 255)
_AS_JSON = 'write the classes as JSON, as ["cat", "dog"] or {"cat": 1, "dog": 2}'


def pairs_in_yaml(text: str, path: str) -> Pairs:
    import yaml

    try:  # this loader keeps `no` and `007` as text
        return pairs_in_document(yaml.load(text, yaml.BaseLoader), path)
    except (yaml.YAMLError, RecursionError) as error:
        raise TfrecError(f"{path}: not valid YAML: {' '.join(str(error).split()):.200}") from error


def pairs_in_document(document: Any, path: str) -> Pairs:
    """A list of names or of objects, or a map between ids and names, at the top or under a key."""
    if isinstance(document, dict):
        inner = (document[key] for key in _KEYS if isinstance(document.get(key), list | dict))
        document = next(inner, document)
    if isinstance(document, list) and document and all(isinstance(o, dict) for o in document):
        return _pairs_in_columns(
            {k: [str(o.get(k, "")) for o in document] for k in document[0]}, path
        )
    if isinstance(document, list) and all(map(_is_name, document)):
        return [(str(name), number) for number, name in enumerate(document)]
    if (
        isinstance(document, dict)
        and "nc" not in document
        and all(map(_is_name, document.values()))
    ):
        keys, cells = list(document), list(map(str, document.values()))
        for ids, names in ((keys, cells), (cells, keys)):
            if (numbers := _as_ids(ids)) is not None:
                return list(zip(names, numbers, strict=True))
    raise TfrecError(f"{path}: it has no list of names, and no map of names and ids; {_AS_JSON}")


def _is_name(item: Any) -> bool:
    return type(item) in (str, int) and item != ""


def pairs_in_text(text: str, path: str, *, is_table: bool) -> Pairs:
    """`is_table` is by the file's name. Elsewhere a comma can be part of a class's name."""
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    lines = [line for line in lines if not _COMMENT.fullmatch(line)]
    if not lines:
        return []
    if any(map(_YAML_LINE.fullmatch, filter("[".__ne__, lines))) or all(
        line.startswith("- ") for line in lines
    ):
        return pairs_in_yaml(text, path)
    if all(slim := [re.fullmatch(r"([0-9]{1,9}):(.+)", line) for line in lines]):  # TF-Slim's form
        return [(match[2].strip(), int(match[1])) for match in slim if match]
    if columns := _columns(lines, path, is_table=is_table):
        return _pairs_in_columns(columns, path)
    if numbered := _numbered(lines, path):
        return numbered
    first, *others = lines
    is_odd = re.fullmatch(r"#.+|.+:", first) and not any("#" in o or ":" in o for o in others)
    if others and (is_odd or _NAME_HEADER.fullmatch(_folded(first))):
        raise TfrecError(
            f'{path}: "{first:.40}" can be a heading or the first class; start a heading with '
            f'"# ", or {_AS_JSON}'
        )
    return [(name, number) for number, name in enumerate(lines)]


def _numbered(lines: list[str], path: str) -> Pairs | None:
    """Lines such as `1 cat` or `cat 1`. Numbers in names rarely count up from 0 or 1."""
    for pattern in _NUMBERED:
        has_header = any(_NAME_HEADER.fullmatch(_folded(word)) for word in lines[0].split())
        matches = [re.fullmatch(pattern, line) for line in lines]
        matches = matches[1:] if has_header and not matches[0] else matches
        pairs = [(match["name"], int(match["id"])) for match in matches if match]
        ids = set(dict(pairs).values())
        if len(ids) == len(matches) > 1 and min(ids) <= 1:
            if not _count_up(list(ids)):
                raise TfrecError(f"{path}: its numbers can be ids or parts of names; {_AS_JSON}")
            return pairs
    return None


def _columns(lines: list[str], path: str, *, is_table: bool) -> dict[str, list[str]] | None:
    """A table's cells by column. Columns without a header are called by their numbers."""
    separator = max("\t;|,", key=lambda one: sum(one in line for line in lines))
    try:
        cut = csv.reader(
            (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True
        )
        rows = [row for row in ([cell.strip() for cell in row] for row in cut) if any(row)]
    except csv.Error as error:
        raise TfrecError(f"{path}: {error}") from error
    if not rows:
        return None
    widths = [1 + max(place for place, cell in enumerate(row) if cell) for row in rows]
    width = Counter(reversed(widths)).most_common(1)[0][0]
    start = next((place for place, own in enumerate(widths) if own >= width), 0)  # below titles
    is_named = any(_NAME_HEADER.fullmatch(_folded(cell)) for cell in rows[start])
    has_header = is_named and len(rows[start]) > 1
    is_ragged = set(widths[start:]) != {width}
    is_list = (is_ragged and width == 1) if is_table else (is_ragged or width == 1)
    if is_list and not has_header:
        return None  # a list, in which some names may have commas
    if max(widths) > len(rows[start]):
        cells = separator.join(rows[widths.index(max(widths))])
        raise TfrecError(f'{path}: "{cells:.60}" has more cells than the first row')
    first, *below = (row + [""] * (max(widths) - len(row)) for row in rows[start:])
    columns = [[row[place] for row in below] for place in range(max(widths))]
    has_ids = [bool(below) and _as_ids(column) is not None for column in columns]
    if not (is_table or is_named or any(has_ids)):
        return None
    above_ids = [cell for cell, own in zip(first, has_ids, strict=False) if own]
    if below and (_as_ids(above_ids) is None if above_ids else is_named):
        return dict(zip(first, columns, strict=False))
    return {str(place + 1): [first[place], *column] for place, column in enumerate(columns)}


def _pairs_in_columns(columns: Mapping[str, Sequence[str]], path: str) -> Pairs:
    texts = [key for key, cells in columns.items() if any(cells) and _as_ids(cells) is None]
    named = [key for key in texts if _NAME_HEADER.fullmatch(_folded(key))]
    named = [key for key in named if _folded(key) == "name"] or named or texts
    named = named or [key for key in columns if "name" in _folded(key) or len(columns) == 1]
    if len(named) != 1 or not all(names := columns[named[0]]):
        raise TfrecError(
            f"{path}: no one column has a name for each class; give the table a header in which "
            'that column is "name", and the ids, if any, are "id"'
        )
    others = {key: cells for key, cells in columns.items() if key != named[0]}
    return list(zip(names, ids_in(others, names, path), strict=True))


def ids_in(columns: Mapping[str, Sequence[str]], names: Sequence[str], path: str) -> Sequence[int]:
    """Each row's id, from the one column that can hold them. Without one, rows count from 0."""
    found: dict[str, list[int]] = {}
    for key, cells in columns.items():
        ids, word = _as_ids(cells), _folded(key)
        if ids is None and word and _ID_HEADER.fullmatch(word) and any(map(_ID.fullmatch, cells)):
            raise TfrecError(f'{path}: "{key}" needs a whole number in every row')
        if ids is not None and word not in ("r", "g", "b", "red", "green", "blue"):
            kept = {pair for pair in zip(ids, names, strict=True) if pair[0] not in _IGNORED}
            if len(kept) == len(dict(kept)) or (word and _ID_HEADER.fullmatch(word)):
                found[key] = ids
    if not found:
        return range(len(names))
    # By falling certainty. The column that pandas adds has no name.
    for keys in (
        [key for key in found if _folded(key) == "id"],
        [key for key in found if re.fullmatch("(class|label|category)(id|index)", _folded(key))],
        [key for key in found if key and _ID_HEADER.fullmatch(_folded(key))],
        [key for key in found if key.isdecimal() or (key and _count_up(found[key]))],
        [key for key in found if not key and len(found) == 1],
    ):
        if keys and all(found[key] == found[keys[0]] for key in keys):
            return found[keys[0]]
        if keys:
            break
    raise TfrecError(
        f"{path}: do the numbers in {some_of(found)} give the classes' ids? Call the column that "
        'does "id" in the header, or add such a column'
    )


def _as_ids(cells: Sequence[str]) -> list[int] | None:
    matches = list(map(_ID.fullmatch, cells))
    return [int(match[1]) for match in matches if match] if all(matches) else None


def _count_up(ids: Sequence[int]) -> bool:
    kept = sorted(set(ids).difference(_IGNORED if len(ids) < 255 else ()))
    return kept in (list(range(len(kept))), list(range(1, len(kept) + 1)))


def _folded(header: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", header.casefold())
