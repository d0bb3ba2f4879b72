"""The options that choose records, as given and as parsed.

This module only reads the options. The others import protobuf, which plain `count` does without.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import (
    CODES,
    ERROR,
    FILE_CODES,
    LINT_CODES,
    MILD_CODES,
    MODEL_CODES,
    WARNING,
    Fault,
    unknown_code,
)
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.values import USUAL_MODEL
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.select.conditions import Condition, Grouping, parse_conditions, parse_groupings
from tfrec_cli.storage.textfiles import ONLY_UTF8, checked_encoding

DUPLICATE, LEAK = "duplicate", "split-leak"
NEAR_DUPLICATE, NEAR_LEAK, GROUP_LEAK = "near-duplicate", "near-leak", "group-leak"
_OF_RECORDS = [code for code in CODES if code not in FILE_CODES]
_ASKED_FOR = *LINT_CODES, *MODEL_CODES
_GROUPS = {
    "errors": [code for code in _OF_RECORDS if CODES[code][0] == ERROR],
    "warnings": [c for c in _OF_RECORDS if CODES[c][0] == WARNING and c not in _ASKED_FOR],
    "lint": list(LINT_CODES),
}
_IMPLIED = {NEAR_DUPLICATE: DUPLICATE, NEAR_LEAK: LEAK}  # an exact copy looks the same too
_OTHER_CURES = {"class-sorted": "--shuffle mends it", "empty-shard": "no empty shard is written"}
_SALVAGED = ("truncated", "length-crc", "bad-compression", "missing-shard", "manifest-mismatch")


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """The options that choose records, as the user gives them."""

    where: str | Iterable[str] | Mapping[str, object] = ()
    sample: float | None = None
    per_class: int | None = None
    drop: str | Iterable[str] = ()
    model: values.Path | None = None
    group_by: str | Iterable[str] | None = None
    seed: int = 0


class Selection(NamedTuple):
    """SelectionOptions, parsed and checked. It is false if it keeps everything."""

    conditions: tuple[Condition, ...]
    share: float
    codes: tuple[str, ...]
    seed: int
    mild_codes: tuple[str, ...]  # the errors that are dropped where they are only warnings
    groupings: tuple[Grouping, ...]  # for GROUP_LEAK
    per_class: int
    model: str | None  # for MODEL_CODES

    @classmethod
    def of(cls, options: SelectionOptions, *, splits_groups: bool = False) -> "Selection":
        """With `splits_groups`, the splitter has a use for `--group-by`."""
        share = 1 if options.sample is None else options.sample
        if not 0 < share <= 1:
            advice = f"; {share:g}% is {share / 100:g}" if 1 < share <= 100 else ""
            raise UsageError(f"--sample is a share above 0 and up to 1, not {share:g}{advice}")
        values.at_least("--per-class", options.per_class, 1)
        words = {word.lower() for word in values.names(options.drop)}
        codes = {code for word in sorted(words) for code in _codes(word)}
        codes |= {exact for near, exact in _IMPLIED.items() if near in codes}
        mild = tuple(code for code in MILD_CODES if words & {code, "warnings"})
        if (asked := codes.intersection(MODEL_CODES)) and not options.model:
            raise UsageError(f"--drop {min(asked)} needs --model, such as {USUAL_MODEL}")
        if options.model and not asked:
            raise UsageError(
                f"--model would have no effect without --drop {' or '.join(MODEL_CODES)}"
            )
        groupings = parse_groupings(options.group_by)
        if groupings and GROUP_LEAK not in codes and not splits_groups:
            raise UsageError(
                f"--group-by would have no effect without --drop {GROUP_LEAK}, or --split-ratio "
                "or --folds without --split-by"
            )
        if GROUP_LEAK in words and not groupings:
            raise UsageError(f"--drop {GROUP_LEAK} needs --group-by, which says what a group is")
        if not groupings:
            codes.discard(GROUP_LEAK)
        encoding = getattr(options, "text_encoding", ONLY_UTF8)  # only `convert` has the option
        conditions = parse_conditions(options.where, encoding and checked_encoding(encoding))
        return cls(
            conditions,
            share,
            tuple(sorted(codes)),
            options.seed,
            mild,
            groupings if GROUP_LEAK in codes else (),
            options.per_class or 0,
            values.path(options.model) if options.model else None,
        )

    def drops(self, fault: Fault) -> bool:
        return fault.code in (self.mild_codes if fault.is_mild else self.codes)

    def __bool__(self) -> bool:
        return bool(self.conditions or self.codes or self.per_class) or self.share < 1

    def refuse_idle(self, overrides: Overrides) -> None:
        """For a command that looks into records only to choose among them."""
        if not self.codes:
            reads_labels = self.conditions or self.per_class
            unused = replace(overrides, label_key=None) if reads_labels else overrides
            unused.refuse_overrides("only --drop, and for labels --where, asks what records hold")

    def refuse_idle_seed(self) -> None:
        if self.seed and self.share == 1 and not self.per_class:
            raise UsageError(
                "--seed would have no effect: only --sample and --per-class are random"
            )

    @property
    def inputs(self) -> list[str]:
        """The files of values that the conditions name."""
        return [condition.file for condition in self.conditions if condition.file]


def _codes(word: str) -> list[str]:
    if word in _GROUPS:
        return _GROUPS[word]
    if word in FILE_CODES:
        cure = "shard --salvage keeps what is intact" if word in _SALVAGED else None
        advice = _OTHER_CURES.get(word, cure or "see tfrec verify")
        raise UsageError(f'--drop: "{word}" is about files, and not about a record; {advice}')
    if word not in CODES:
        raise unknown_code("--drop", word, [*_OF_RECORDS, *_GROUPS])
    return [word]
