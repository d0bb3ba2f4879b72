"""The lists of the files that `extract` has written: of an unfinished run, and of an export."""

import contextlib
from collections.abc import Iterable, Iterator

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.dataset.manifest import check_names
from tfrec_cli.dataset.names import UNFINISHED_EXTRACT

DRAFT = ".unfinished"
MARKER_START = b"tfrec extract has not finished. Running it again replaces these files:\n"

EXPORTED = ".tfrec-extract.txt"
_EXPORTED_START = b"tfrec extract has written these files, which its --overwrite replaces:\n"


def marker_for(one_file: str | None) -> str:
    return f"{one_file}{DRAFT}.txt" if one_file else UNFINISHED_EXTRACT


def name_lines(names: Iterable[str]) -> bytes:
    return as_bytes("".join(f"{name}\n" for name in names))


def exported(path: str) -> list[str]:
    return listed_in(path, _EXPORTED_START) if storage.is_file(path) else []


def add_to_exported(path: str, names: Iterable[str]) -> None:
    """Several exports can share a folder, such as one of each split."""
    lines = name_lines(sorted({*exported(path), *names}))
    storage.store_for(path).write(path, _EXPORTED_START + lines)


def in_the_way(path: str, is_exported: bool) -> TfrecError:
    if is_exported:
        return TfrecError(
            f"{path} exists, and extract overwrites nothing unasked",
            ways=[Way("to replace the earlier export", {"overwrite": True})],
        )
    return TfrecError(
        f"{path} exists, and extract overwrites nothing that it has not listed in {EXPORTED}; "
        "remove it or choose another DIR"
    )


def listed_in(marker: str, start: bytes = MARKER_START) -> list[str]:
    data = storage.read(marker)
    names = as_text(data.removeprefix(start)).split("\n")[:-1]
    try:
        check_names(names)
        if not start.startswith(data[: len(start)]):
            raise ValueError("tfrec did not write it")
    except ValueError as error:
        raise TfrecError(f"{marker} is in the way ({error}); move it away") from error
    return names


@contextlib.contextmanager
def locked(out: str, marker: str, *, create: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(storage.store_for(marker).lock(marker, create=create))
        except BlockingIOError as error:
            raise TfrecError(f"{out}: another run is writing here; wait for it to end") from error
        yield
