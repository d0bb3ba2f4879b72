"""The patterns of `--match`, such as `{split}/images/{id}_*.tif`, and of its short forms."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.values import checked_regex

SAMPLES, FILES = "image", "file"  # the names of the patterns that find the samples themselves
_PIECE = re.compile(
    r"(?P<brace>\{\{|\}\})|\{(?P<field>[^\W\d]\w*)(?::(?P<regex>(?:[^{}]|\{[\d,]+\})+))?\}"
    r"|(?P<stars>\*\*/|\*\*?)|(?P<stray>[{}])|[^{}*]+"
)
_STARS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_NAMED = re.compile(r"([^\W\d][\w.-]*)=(.+)", re.DOTALL)

Patterns = str | Iterable[str] | Mapping[str, str]


class Pattern(NamedTuple):
    """It takes a relative path apart into fields."""

    text: str
    regex: re.Pattern[str]
    folder: str = ""  # the literal start of `text`, under which `regex` applies

    @classmethod
    def of(cls, text: str, *, with_folder: bool = False) -> "Pattern":
        """A field takes as much of a name as it can. One that repeats is the same each time."""
        start = re.match(r"(?:[^{}*/]*/)*" if with_folder else r"(?:\./)?", text)
        assert start
        parts, fields = [], set[str]()
        for piece in _PIECE.finditer(text, start.end()):
            if piece["stray"]:
                raise UsageError(f'--match: "{text}" has a brace that is no {{field}}; double it')
            if (field := piece["field"]) in fields:
                parts.append(f"(?P={field})")
            elif field:
                parts.append(f"(?P<{field}>{piece['regex'] or '[^/]+'})")
                fields.add(field)
            else:
                literal = piece[0][0] if piece["brace"] else piece[0]
                parts.append(_STARS.get(piece["stars"]) or re.escape(literal))
        try:
            regex = re.compile("".join(parts), re.IGNORECASE | re.DOTALL)
        except re.error as error:
            raise UsageError(f'--match: "{text}": {error.msg}') from error
        return cls(text, regex, start[0] if with_folder else "")

    @classmethod
    def of_glob(cls, glob: str) -> "Pattern":
        """`--files`: such a name in any folder."""
        if "/" in (name := glob.removeprefix("**/")):
            raise UsageError(
                f"--files matches the names of files, as '*.wav' does, and not \"{glob}\""
            )
        return cls(name, re.compile(f"(?:.*/)?(?!.*/){fnmatch.translate(name)}", re.IGNORECASE))

    @classmethod
    def of_label_regex(cls, text: str) -> "Pattern":
        """`--label-regex`: it is searched for in the name, or with a slash in it, in the path."""
        regex = checked_regex("--label-regex", text)
        if not regex.groups:
            raise UsageError(r"--label-regex needs a group around the label, such as '^(\w+)\.'")
        return _LabelSearch(text, regex)

    def fields_of(self, path: str) -> dict[str, str] | None:
        match = self.regex.fullmatch(path)
        return match.groupdict("") if match else None


class _LabelSearch(Pattern):
    def fields_of(self, path: str) -> dict[str, str] | None:
        match = self.regex.search(path if "/" in self.text else path.rpartition("/")[2])
        return {"label": match[1]} if match and match[1] else None


def literal(text: str) -> str:
    """Text as a part of a pattern."""
    return text.replace("{", "{{").replace("}", "}}")


def spelled(name: str, text: str) -> str:
    """A pattern as a value of `--match`."""
    return text if name == SAMPLES and not _NAMED.fullmatch(text) else f"{name}={text}"


def parse_patterns(given: Patterns) -> tuple[dict[str, list[Pattern]], dict[str, list[Pattern]]]:
    """Those of the samples and those of their companions, by name.

    Where no pattern finds images, those called `file` find the samples.
    """
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = dict.fromkeys([given] if isinstance(given, str) else given)
        pairs = [(m[1], m[2]) if (m := _NAMED.fullmatch(t)) else (SAMPLES, t) for t in texts]
    own = SAMPLES if any(name == SAMPLES for name, _ in pairs) else FILES
    patterns: dict[str, list[Pattern]] = {}
    for name, text in pairs:
        patterns.setdefault(name, []).append(Pattern.of(text, with_folder=name != own))
    return {own: patterns.pop(own)} if own in patterns else {}, patterns
