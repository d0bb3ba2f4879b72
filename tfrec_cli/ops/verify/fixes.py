"""`--fixes`: a model's suspects as a table that a person corrects, and `--join` applies."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Finding
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import printable
from tfrec_cli.dataset.recordkeys import RECORD_KEY, Numbering, checksum_of
from tfrec_cli.ops.checks.findings import ShardContent
from tfrec_cli.sources.join import CHECKSUM_COLUMN, NOTE, OBJECT_COLUMN
from tfrec_cli.sources.namematch import lines_for, normalised

_FORMULA_SIGNS = ("=", "+", "-", "@")


def write_fixes(
    path: str, suspects: Sequence[Finding], contents: Sequence[ShardContent], numbering: Numbering
) -> None:
    text = io.StringIO()
    rows = zip(*_columns(suspects, contents, numbering), strict=True)
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    data = text.getvalue().encode(errors="backslashreplace")
    if storage.is_file(path) and storage.read(path) not in (data, b""):
        raise TfrecError(
            f"--fixes: {path} exists, and may hold corrections; remove it, or give another name"
        )
    with storage.store_for(path).create(path) as file:
        file.write(data)


def _columns(
    suspects: Sequence[Finding], contents: Sequence[ShardContent], numbering: Numbering
) -> Iterator[list[object]]:
    """Each begins with its heading. A number needs a checksum, as it changes with the dataset."""
    places = [(one.path, one.record or 0) for one in suspects]
    names, by_name = [one.filename for one in suspects], _names_suffice(suspects, contents)
    has_objects = any(one.object_index is not None for one in suspects)
    yield ["filename", *names] if by_name else [RECORD_KEY, *(numbering.key(*p) for p in places)]
    if has_objects:
        yield [OBJECT_COLUMN, *(one.object_index for one in suspects)]
    yield ["label", *(one.suggested for one in suspects)]
    for field in ("given", "code", "score", *["filename"] * (any(names) and not by_name)):
        yield [NOTE + field, *(getattr(one, field) for one in suspects)]
    if has_objects or not by_name:
        checksums = _checksums(places, contents)
        yield [CHECKSUM_COLUMN, *map(checksums.__getitem__, places)]


def _names_suffice(suspects: Sequence[Finding], contents: Sequence[ShardContent]) -> bool:
    """Whether `--join` finds just its own record by each file name."""
    names = [one.filename or "" for one in suspects]
    if not all(name and name == printable(name).strip() for name in names):
        return False
    lines = {normalised(name, is_path=True) for name in names}
    matches = Counter(
        line
        for ledger in (one.ledger for one in contents)
        for name in filter(None, ledger.filenames())
        for line in lines_for(f"{ledger.split}/{normalised(name, is_path=True)}", lines)
    )
    return all(matches[line] == 1 for line in lines)


def _checksums(
    places: Sequence[tuple[str, int]], contents: Sequence[ShardContent]
) -> dict[tuple[str, int], str]:
    wanted = defaultdict[str, set[int]](set)
    for path, record in places:
        wanted[path].add(record)
    return {
        (content.ledger.path, record): checksum_of(payload)
        for content in contents
        for record, payload in content.span.payloads_of(wanted[content.ledger.path])
    }


def _as_text(cell: object) -> object:
    """A space keeps a spreadsheet from running a name as a formula. `--join` takes it off."""
    return f" {cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_SIGNS) else cell
