"""How a line of `--join` or `--where` finds the sample that it names."""

import posixpath
import unicodedata
from collections.abc import Container

from tfrec_cli.core.text import as_text
from tfrec_cli.sources.classes import whole_number


def normalised(key: object, *, is_path: bool) -> str:
    """One spelling for 3 and 3.0, and for the paths of Windows and of Unix."""
    text = as_text(key) if isinstance(key, bytes) else str(key)
    if (number := whole_number(text)) is not None:
        return str(number)
    text = unicodedata.normalize("NFC", text)
    return text.replace("\\", "/").removeprefix("./") if is_path else text


def lines_for(path: str, lines: Container[str]) -> list[str]:
    """The most exact first. A file is also found by the end of its path, and by its stem."""
    parts = path.split("/")
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    spellings = dict.fromkeys((*ends, *(posixpath.splitext(end)[0] for end in ends)))
    return [one for one in spellings if one in lines]


def told_apart(first: tuple[str, str], second: tuple[str, str]) -> str:
    """Two samples that one line matches, each as its name and a longer spelling."""
    part = int(first[0] == second[0])
    return f"{first[part]} or {second[part]}"
