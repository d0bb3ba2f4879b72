"""Users' text and JSON files, with errors that name the line."""

import json
import re
from collections.abc import Callable
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.text import as_bytes

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
ONLY_UTF8 = "UTF-8"  # in place of an encoding, where the command has no --text-encoding
_ENCODINGS = {
    "utf-16": "as Excel's and PowerShell's Unicode text",
    "cp1252": "as Western text from Windows",
    "gbk": "as simplified Chinese",
    "big5": "as traditional Chinese",
}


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


def decode_text(data: bytes, path: str, encoding: str | None) -> str:
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _not_text(f"{path}:{line}:", data, encoding) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise _not_text(f"{path}:{line}: a NUL byte, so this is", data, encoding)
    return text


def _not_text(start: str, data: bytes, encoding: str | None) -> TfrecError:
    message = f"{start} not {encoding or 'UTF-8'} text"
    if encoding == ONLY_UTF8:
        return TfrecError(f"{message}; save it as UTF-8")
    ways = [
        Way(f"to read it {purpose}", {"text_encoding": name})
        for name, purpose in _ENCODINGS.items()
        if (name == "utf-16") == (b"\0" in data) and "\ufffd" not in data.decode(name, "replace")
    ]
    return TfrecError(f"{message}; name its encoding with --text-encoding", ways=ways)


def read_text(path: str, encoding: str | None = ONLY_UTF8) -> str:
    return decode_text(storage.read(path), path, encoding)


def read_lines(path: str, encoding: str | None) -> list[str]:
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
