"""Reading the expressions of `--where`, `--split-by` and `--group-by`. None is ever run."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.values import checked_regex
from tfrec_cli.storage.textfiles import read_lines

ORDERINGS = ("<", "<=", ">", ">=")
_EXPRESSION = re.compile(
    r"(.*?)(?:(!=|!~|<=|>=|=|<|>|~)|\s((?i:not\s+in|in))(?:\s|$))(.*)", re.DOTALL
)
_SECOND_COMPARISON = re.compile(r"[<>]|^\s*=|&&|\|\||\s(and|or)\s", re.IGNORECASE)
_OTHER_KEY = re.compile(r"=?\s*\{([^{}]+)\}\s*")
_FORMS = "KEY=V, KEY!=V, KEY<V, KEY<=V, KEY>V, KEY>=V, KEY~REGEX, 'KEY in a,b' or 'KEY not in a,b'"


class Condition(NamedTuple):
    """One `--where`. It holds if any of a feature's values passes, or if negated, if none does."""

    text: str
    key: str
    operator: str  # "=", "in", "~" or one of ORDERINGS
    wanted: tuple[str, ...]  # with "=", the ways to read its one value
    is_negated: bool = False
    file: str | None = None  # that lists the values
    may_miss: bool = False  # some of the file's lines may match nothing
    by_name: bool = False  # the key holds ids, and only their classes' names are meant
    other: str | None = None  # the key whose values stand in place of `wanted`
    words: tuple[str, ...] = ()  # `key` and `other` as they were written
    by_place: bool = False  # the key is `record`, and no feature has that name

    @property
    def keys(self) -> list[str]:
        return [self.key, self.other] if self.other else [self.key]


def parse_conditions(
    given: str | Iterable[str] | Mapping[str, object], encoding: str | None
) -> tuple[Condition, ...]:
    if isinstance(given, Mapping):
        return tuple(_from_pair(key, value) for key, value in given.items())
    return tuple(_parse(text, encoding) for text in ([given] if isinstance(given, str) else given))


def _from_pair(key: str, value: object) -> Condition:
    if isinstance(value, list | tuple | set | frozenset):
        return Condition(f"{key} in ...", key, "in", tuple(sorted(map(str, value))))
    return Condition(f"{key}={value}", key, "=", (str(value),))


def _parse(text: str, encoding: str | None) -> Condition:
    match = _EXPRESSION.fullmatch(text)
    if not match or not match[1].strip():
        advice = "; quote it, or the shell takes < and >" if re.fullmatch(r"[\w/]+", text) else ""
        raise UsageError(f'--where: expected {_FORMS}, not "{text}"{advice}')
    key, sign, word, rest = match[1].strip(), match[2], match[3], match[4]
    if word:
        return _membership(text, key, rest.strip(), encoding, is_negated=word.lower() != "in")
    operator, is_negated = sign.removeprefix("!"), sign.startswith("!")
    if operator != "~" and (other := _OTHER_KEY.fullmatch(rest)):
        return Condition(
            text,
            key,
            operator,
            (),
            is_negated,
            other=other[1].strip(),
            words=(key, other[1].strip()),
        )
    if operator == "=":  # people write `a = 1` and `a == 1` too
        readings = dict.fromkeys((rest, rest.removeprefix("=").strip() or rest))
        return Condition(text, key, operator, tuple(readings), is_negated)
    if not rest.strip():
        raise UsageError(f'--where: "{text}" needs a value after {sign}')
    if operator == "~":
        checked_regex("--where", rest.strip())
    elif _SECOND_COMPARISON.search(rest):
        raise UsageError(f'--where: "{text}" is not one comparison; give each its own --where')
    return Condition(text, key, operator, (rest.strip(),), is_negated)


def _membership(
    text: str, key: str, listed: str, encoding: str | None, *, is_negated: bool
) -> Condition:
    file = listed[1:].removeprefix("?") if listed.startswith("@") else None
    if file and not (storage.is_file(file) or storage.is_dir(file)):
        raise TfrecError(f"--where: {file}: no such file")
    items = read_lines(file, encoding) if file else map(str.strip, listed.split(","))
    wanted = tuple(sorted(set(filter(None, items))))
    if file == "" or not (wanted or file):
        raise UsageError(f'--where: "{text}" needs values, as a,b or as @FILE with one a line')
    return Condition(text, key, "in", wanted, is_negated, file, listed.startswith("@?"))


class Grouping(NamedTuple):
    """The feature, and the part of its value, that names a record's group."""

    key: str
    pattern: re.Pattern[str] | None

    @classmethod
    def of(cls, option: str, text: str) -> "Grouping":
        key, tilde, regex = (part.strip() for part in text.partition("~"))
        if not key or (tilde and not regex):
            raise UsageError(f'{option}: expected KEY or KEY~REGEX, not "{text}"')
        return cls(key, checked_regex(option, regex) if tilde else None)

    def group_in(self, value: str) -> str | None:
        """The pattern's first group, or else all that it matches."""
        if self.pattern is None:
            return value
        match = self.pattern.search(value)
        return match[min(self.pattern.groups, 1)] if match else None


def parse_groupings(given: str | Iterable[str] | None) -> tuple[Grouping, ...]:
    texts = [given] if isinstance(given, str) else given or ()
    return tuple(Grouping.of("--group-by", text) for text in dict.fromkeys(texts))


def as_number(text: str) -> float | None:
    with contextlib.suppress(ValueError):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None
