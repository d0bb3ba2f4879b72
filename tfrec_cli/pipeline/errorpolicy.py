"""`--on-error` and `--max-errors`: when bad samples stop a run."""

import math
from collections.abc import Iterable

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import plural

MOST_LISTED = 200


class ErrorPolicy:
    """Counts the samples that are skipped, and raises once there are too many."""

    def __init__(
        self, on_error: str | None = None, max_errors: int | None = None, *, has_option: bool = True
    ) -> None:
        self._has_option = has_option  # `shard` never skips a record
        values.at_least("--max-errors", max_errors, 0)
        default = "fail" if max_errors is None else "skip"
        self._skips = values.choice("--on-error", on_error or default) == "skip"
        if max_errors and not self._skips:
            raise UsageError("--max-errors limits --on-error skip, and has no meaning with fail")
        self._limit = math.inf if self._skips else 0
        if max_errors is not None:
            self._limit = max_errors
        self._errors: list[Problem] = []

    @property
    def still_allowed(self) -> float:
        return self._limit - len(self._errors)

    def admit(self, problems: Iterable[Problem]) -> None:
        self._errors += (problem for problem in problems if problem.is_error)
        if self.still_allowed >= 0:
            return
        errors = self._errors
        advice = (
            f"that is over --max-errors {self._limit}"
            if self._skips
            else "--on-error skip leaves such samples out and lists them"
        )
        if not self._has_option:
            raise TfrecError(str(errors[0]))
        if any(error.code == "missing-file" for error in errors):
            advice += "; --images DIR says where the files are"
        if len(errors) == 1:
            raise TfrecError(f"{errors[0]}; {advice}")
        lines = [str(error) for error in errors[:MOST_LISTED]]
        if more := len(errors) - len(lines):
            lines.append(f"and {more:,} more; --dry-run --json lists all that are missing")
        raise TfrecError(
            f"{plural(len(errors), 'sample')} cannot be stored; {advice}", details=lines
        )
