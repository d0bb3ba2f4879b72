"""Names of files, made from what records say."""

import functools
import os
import re
import string
from collections.abc import Hashable, Mapping

from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import some_of

_UNSAFE = re.compile(
    r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]|^[. ]+|[. ]+$'
)
# Windows takes these for devices, whatever the suffix.
_DEVICE = re.compile(r"(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])(?= *(\.|$))")
_LONGEST_NAME = 180  # bytes, leaving room for a suffix under the usual 255


@functools.lru_cache(maxsize=1024, typed=True)
def safe_name(text: Hashable) -> str:
    """One harmless part of a path, which Linux, macOS and Windows all allow."""
    name = _DEVICE.sub(r"\1_", _harmless(str(text)))
    stem, suffix = os.path.splitext(name) if len(name) - name.rfind(".") <= 6 else (name, "")
    return (stem.encode()[:_LONGEST_NAME].decode(errors="ignore") + suffix).rstrip(". ")


def free_name(name: str, number: int, taken: set[str]) -> str:
    """Take a name, with the number added if need be. Some file systems ignore case."""
    while name.casefold() in taken:
        name = f"{name}-{number}"
    taken.add(name.casefold())
    return name


def _harmless(text: str) -> str:
    return _UNSAFE.sub("_", text) or "_"


class NameTemplate(string.Formatter):
    """`--name`. Fields are looked up whole, so a key may hold dots or slashes."""

    def __init__(self, template: str) -> None:
        self._template = template = template.replace(os.sep, "/")
        if {"", ".", ".."}.intersection(template.split("/")):
            raise UsageError(f'--name: "{template}" is not a path under DIR')

    def fill(self, fields: Mapping[str, object]) -> str:
        try:
            pieces = [
                text + ("" if name is None else _harmless(format(fields[name], spec or "")))
                for text, name, spec, _ in self.parse(self._template)
            ]
        except KeyError as error:
            raise UsageError(
                f"--name: there is no field {error} (there are: {some_of(fields, 30)})"
            ) from error
        except (ValueError, TypeError) as error:
            raise UsageError(f"--name: {error}") from error
        return "/".join(map(safe_name, "".join(pieces).split("/")))
