"""The hash of a sample's source: its name, the bytes of its files, and its annotations.

Datasets store these hashes, so what goes into them may never change.
"""

import marshal
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress, repeat
from typing import Any

from tfrec_cli.core.hashes import NO_NAME, Hashes, hash_of, name_hash
from tfrec_cli.core.sample import (
    BEFORE_JOIN,
    CLIP,
    IMAGE,
    LABEL,
    RECORD,
    Blob,
    Deferred,
    Field,
    Label,
    Sample,
)
from tfrec_cli.ops.convert.encoder import Contents, Encoder
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.spool import unspooled

SourceHashes = tuple[int, int, int]  # of the source, its name and its image
_FORMAT = 2  # of marshal: the last that gives equal bytes for equal values


def of_record(framed: bytes) -> SourceHashes:
    return hash_of(framed[HEADER_SIZE:-FOOTER_SIZE]), 0, 0


def of_sample(sample: Sample, contents: Contents, encoder: Encoder) -> SourceHashes:
    """A file that `contents` has not read goes by its size."""
    if RECORD in contents:
        return of_record(contents[RECORD])
    name_of, image = partial(_class_name, encoder.source_names.get(sample.source, {})), 0
    video = getattr(contents.get(CLIP), "content", None)  # a clip goes by it, and not by a path
    cells: dict[str, Any] = {"": sample.name} if sample.name and video is None else {}
    for field, value in _before_join(contents).items():
        if isinstance(value, Blob) and encoder.is_spooled(field):
            value = encoder.kinds[field].unpack(unspooled(value))
        if isinstance(value, Blob):
            cell: Any = value.size
        elif isinstance(value, Deferred):
            cell = [file.size for file in value.files], value.arguments
        elif field.kind != "value" and (isinstance(value, bytes) or hasattr(value, "tobytes")):
            cell = hash_of(value if isinstance(value, bytes) else value.tobytes())
            image = cell if field == IMAGE or (field.kind == "file" and not image) else image
        else:
            cell = encoder.kinds[field].identity(value, name_of)
            image = cell if field == CLIP else image
        cells[_key(field)] = cell
    keys = tuple(sorted(cells))
    name = name_hash(sample.name) if video is None else video | 1  # as for copies of an image
    return _row_hash(keys, tuple(map(cells.get, keys))), name, image


def of_columns(columns: Mapping[Field, Sequence[Any]], source: int, encoder: Encoder) -> Hashes:
    """What `of_sample` gives for each of some rows without a name, a file or a joined cell."""
    hashes, cells = Hashes.empty(), {_key(field): own for field, own in columns.items()}
    count = len(next(iter(columns.values())))
    if labels := columns.get(LABEL):
        name_of = partial(_class_name, encoder.source_names.get(source, {}))
        names = {one: encoder.kinds[LABEL].identity(one, name_of) for one in set(labels) - {None}}
        cells[_key(LABEL)] = list(map(names.get, labels))
    if IMAGE in columns:
        cells[_key(IMAGE)] = [hash_of(pixels.tobytes()) for pixels in columns[IMAGE]]
    keys = tuple(sorted(cells))
    rows = zip(*map(cells.__getitem__, keys), strict=True)
    if any(None in own for own in cells.values()):
        hashes.source.extend(_filled_row_hash(keys, row) for row in rows)
    else:
        hashes.source.extend(
            map(hash_of, map(marshal.dumps, rows, repeat(_FORMAT)), repeat(_seed(keys)))
        )
    hashes.name.extend(repeat(NO_NAME, count))
    hashes.image.extend(cells.get(_key(IMAGE), repeat(0, count)))
    hashes.stored.extend(repeat(0, count))
    return hashes


def add_to(hashes: Hashes, own: SourceHashes, stored: int = 0) -> None:
    """The hashes of one more record."""
    source, name, image = own
    hashes.source.append(source)
    hashes.name.append(name)
    hashes.image.append(image)
    hashes.stored.append(stored)


def _before_join(contents: Contents) -> dict[Field, Any]:
    """`--join` is a later edit, and makes no sample another one."""
    fields = {field: value for field, value in contents.items() if field.kind}
    for field in contents.keys() - fields.keys():
        if field.name.startswith(BEFORE_JOIN):
            fields[Field(*field.name.removeprefix(BEFORE_JOIN).split(" ", 1))] = contents[field]
    return {field: value for field, value in fields.items() if value is not None}


def _class_name(names: Mapping[int, str], label: Label) -> str:
    number = whole_number(label) if names else None
    return str(label) if number is None else names.get(number, str(label))


def _key(field: Field) -> str:
    return f"{field.kind} {field.name}"


def _filled_row_hash(keys: Iterable[str], row: Sequence[Any]) -> int:
    filled = [cell is not None for cell in row]
    return _row_hash(tuple(compress(keys, filled)), tuple(compress(row, filled)))


def _row_hash(keys: tuple[str, ...], row: tuple[Any, ...]) -> int:
    return hash_of(marshal.dumps(row, _FORMAT), _seed(keys))


@lru_cache(256)
def _seed(keys: tuple[str, ...]) -> int:
    return hash_of(marshal.dumps(keys, _FORMAT))
