"""Users' text and JSON files, with errors that name the line."""

import json
import re
from collections.abc import Callable
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import as_bytes

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_ADVICE = "name its encoding with --text-encoding, such as gbk, big5, cp1252 or utf-16"


def checked_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError) as error:
        raise UsageError(f'--text-encoding: there is no text encoding "{encoding}"') from error
    return encoding


def readable_name(name: str, encoding: str | None) -> str:
    """A file's name as its owner saw it: an archive from Windows has it in the local encoding."""
    if not encoding or name.isascii():
        return name
    decoded = as_bytes(name).decode(encoding, "replace")
    # Some GBK characters are also valid UTF-8, as a letter below U+0800: 猫 reads as è.
    letters_for_letters = len(decoded) == len(name) and "\ufffd" not in decoded
    is_misread = max(name) < "\u0800" and letters_for_letters
    return decoded if is_misread or _UNDECODED_BYTE.search(name) else name


def decode_text(data: bytes, path: str, encoding: str | None = None) -> str:
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TfrecError(f"{path}:{line}: not {encoding or 'UTF-8'} text; {_ADVICE}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TfrecError(
            f"{path}:{line}: a NUL byte, so this is not {encoding or 'UTF-8'} text; {_ADVICE}"
        )
    return text


def read_text(path: str, encoding: str | None = None) -> str:
    return decode_text(storage.read(path), path, encoding)


def read_lines(path: str, encoding: str | None = None) -> list[str]:
    """The lines that are not blank, trimmed."""
    return list(filter(None, map(str.strip, read_text(path, encoding).splitlines())))


def parse_json(
    text: str, path: str, first_line: int = 1, hook: Callable[[Any], Any] | None = None
) -> Any:
    try:
        return json.loads(text, object_hook=hook)
    except json.JSONDecodeError as error:
        place = f"{path}:{first_line + error.lineno - 1}"
        raise TfrecError(f"{place}: not valid JSON: {error.msg} (column {error.colno})") from error
    except RecursionError as error:
        raise TfrecError(f"{path}:{first_line}: JSON that is nested too deeply") from error
    except ValueError as error:
        raise TfrecError(f"{path}:{first_line}: not valid JSON: {error}") from error
