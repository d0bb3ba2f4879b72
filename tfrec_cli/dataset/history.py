"""A dataset's history: every step that has led to it, from the first sources on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class StepSource:
    """One SOURCE or DATASET argument, as it was typed, and what it held then."""

    path: str
    split: str | None = None
    files: int = 0
    fingerprint: str = ""  # of their names, sizes and times; empty if a server states no time
    made_by: dict[str, str] = field(default_factory=dict)  # the last step of each dataset in it
    is_python_rows: bool = False


@dataclass(frozen=True)
class Step:
    """One run of `convert` or `shard`."""

    command: str
    sources: list[StepSource]
    out: str
    options: list[str]  # as words of a command line
    versions: list[str]  # of tfrec and its libraries
    fingerprint: str  # of all of that but `out`, and of the result
    samples: int = 0  # of the sources of a `convert`, those that the dataset then had
    follows: str | None = None  # the step whose dataset it has added to
    lacks_secrets: bool = False  # a URL had a password or a query, which is not kept

    @property
    def words(self) -> list[str]:
        """The whole command, without the program's name."""
        given = (f"{one.split}={one.path}" if one.split else one.path for one in self.sources)
        paths = (f"./{one}" if one.startswith("-") and one != "-" else one for one in given)
        return [self.command, *paths, "-o", self.out, *self.options]

    @property
    def can_be_compared(self) -> bool:
        return all(one.fingerprint for one in self.sources)

    def repeats(self, other: "Step") -> bool:
        """Whether it is the same command, even if its dataset has been moved since."""
        return replace(self, out="").words == replace(other, out="").words


def joined_histories(histories: Iterable[Sequence[Step]]) -> list[Step]:
    """A step that several have in common occurs once, before all that build on it."""
    steps: dict[str, Step] = {}
    for history in histories:
        for step in history:
            steps.setdefault(step.fingerprint, step)
    return list(steps.values())
