"""How running work tells of its progress, and of samples that it skips or mends."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_SHAPES_KEPT = 32


class Listener:
    """Collects notes and ignores progress. The command line overrides this to print both."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)

    def begin(self, activity: str, total: int, unit: str) -> None:
        """A stage of `total` units starts."""

    def advance(self, done: int) -> None:
        """`done` more units of the current stage are finished."""


class WarningListener(Listener):
    """For functions that return no result object to carry notes."""

    def note(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class Problem(NamedTuple):
    """A row of problems.jsonl: something skipped, re-encoded unasked or mended."""

    action: str
    code: str
    path: str
    message: str
    origin: str = ""

    @property
    def is_error(self) -> bool:
        """Whether `--on-error` and `--max-errors` apply to it."""
        return self.action == "skipped"

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.origin, self.path, self.message)))


@dataclass
class Report:
    """The problems, counts and image shapes that one task collects while it makes records."""

    problems: list[Problem] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    shapes: set[tuple[Any, ...]] = field(default_factory=set)  # of the images
    errors: int = 0

    def skip(self, problem: Problem) -> None:
        self.problems.append(problem)
        self.errors += 1

    def add_shape(self, shape: tuple[Any, ...]) -> None:
        self.shapes.add(shape)
        if len(self.shapes) > _SHAPES_KEPT:  # the extremes are enough to tell which sides vary
            sides = list(zip(*self.shapes, strict=True))
            self.shapes = {tuple(map(min, sides)), tuple(map(max, sides))}

    def shared_shape(self) -> tuple[Any, ...]:
        """The height, width, channels and format of all images, with None for what varies."""
        sides = zip(*self.shapes or [(None,) * 4], strict=True)
        return tuple(side[0] if len(set(side)) == 1 else None for side in sides)
