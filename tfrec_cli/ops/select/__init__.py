"""Choosing records by `--where`, `--sample` and `--drop`, for every command that has them.

This module only reads the options. The others import protobuf, which plain `count` does without.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import CODES, ERROR, FILE_CODES, WARNING
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import suggestion
from tfrec_cli.infer import Overrides
from tfrec_cli.ops.select.conditions import Condition, parse_conditions

DUPLICATE, LEAK = "duplicate", "split-leak"
_GROUPS = {"errors": ERROR, "warnings": WARNING}
_OTHER_CURES = {"class-sorted": "--shuffle mends it", "empty-shard": "no empty shard is written"}
_SALVAGED = ("truncated", "length-crc", "bad-compression", "missing-shard", "manifest-mismatch")


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """The options that choose records, as the user gives them."""

    where: str | Iterable[str] | Mapping[str, object] = ()
    sample: float | None = None
    drop: str | Iterable[str] = ()
    seed: int = 0


class Selection(NamedTuple):
    """SelectionOptions, parsed and checked. It is false if it keeps everything."""

    conditions: tuple[Condition, ...]
    share: float
    codes: tuple[str, ...]
    seed: int

    @classmethod
    def of(cls, options: SelectionOptions) -> "Selection":
        share = 1 if options.sample is None else options.sample
        if not 0 < share <= 1:
            advice = f"; {share:g}% is {share / 100:g}" if 1 < share <= 100 else ""
            raise UsageError(f"--sample is a share above 0 and up to 1, not {share:g}{advice}")
        codes = {code for word in values.names(options.drop) for code in _codes(word.lower())}
        return cls(parse_conditions(options.where), share, tuple(sorted(codes)), options.seed)

    def __bool__(self) -> bool:
        return bool(self.conditions or self.codes) or self.share < 1

    def refuse_idle(self, overrides: Overrides) -> None:
        """For a command that looks into records only to choose among them."""
        if not self.codes:
            unused = replace(overrides, label_key=None) if self.conditions else overrides
            unused.refuse_overrides("only --drop, and for labels --where, asks what records hold")

    def refuse_idle_seed(self) -> None:
        if self.seed and self.share == 1:
            raise UsageError("--seed would have no effect: only --sample is random")

    @property
    def inputs(self) -> list[str]:
        """The files of values that the conditions name."""
        return [condition.file for condition in self.conditions if condition.file]


def _codes(word: str) -> list[str]:
    of_records = [code for code in CODES if code not in FILE_CODES]
    if word in _GROUPS:
        return [code for code in of_records if CODES[code][0] == _GROUPS[word]]
    if word in FILE_CODES:
        cure = "shard --salvage keeps what is intact" if word in _SALVAGED else None
        advice = _OTHER_CURES.get(word, cure or "see tfrec verify")
        raise UsageError(f'--drop: "{word}" is about files, and not about a record; {advice}')
    if word not in CODES:
        known = [*of_records, *_GROUPS]
        hint = suggestion(word, known) or f" (there are: {', '.join(known)})"
        raise UsageError(f'--drop: verify has no code "{word}"{hint}')
    return [word]
