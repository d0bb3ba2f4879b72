"""What has become of some names, such as those of classes or keys, after any number of steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Renaming:
    """A function from a name to its new one, or to None if it is left out."""

    changes: dict[str, str | None] = field(default_factory=dict)
    keeps_others: bool = True
    disputed: list[str] = field(default_factory=list)  # merged datasets treated these differently

    @classmethod
    def of(
        cls, renames: Mapping[str, str], kept: Sequence[str] = (), dropped: Sequence[str] = ()
    ) -> "Renaming":
        """Names are changed first, and then chosen."""
        chosen: dict[str, str | None] = {name: name for name in kept}
        return cls(dict(renames)).then(cls(chosen | dict.fromkeys(dropped), not kept))

    def __call__(self, name: str | None) -> str | None:
        return name and self.changes.get(name, name if self.keeps_others else None)

    def __bool__(self) -> bool:
        return bool(self.changes or self.disputed) or not self.keeps_others

    def then(self, later: "Renaming") -> "Renaming":
        names = [*self.changes, *(later.changes if self.keeps_others else ())]
        disputed = [name for name in (*names, *later.disputed) if self(name) in later.disputed]
        return Renaming(
            {name: later(self(name)) for name in names},
            self.keeps_others and later.keeps_others,
            sorted({*self.disputed, *disputed}),
        )

    def with_changes(self, changes: Mapping[str, str | None]) -> "Renaming":
        disputed = [name for name in self.disputed if name not in changes]
        return replace(self, changes={**self.changes, **changes}, disputed=disputed)

    def after(self, done: "Renaming") -> "Renaming":
        """What is left to do for names that have been through `done`.

        A name is disputed if `done` has given it to several that are to stay apart.
        """
        wanted: dict[str, set[str | None]] = {}
        for name in (*done.changes, *self.changes, *filter(None, done.changes.values())):
            if now := done(name):
                outcomes = wanted.setdefault(now, set())
                if name in self.changes or (name == now and self.keeps_others):
                    outcomes.add(self(name))
        changes = {now: next(iter(own), self(now)) for now, own in wanted.items() if len(own) < 2}
        disputed = [name for name in self.disputed if name not in done.changes]
        if any(self(name) != name for name in done.disputed):  # some have had it, and some not
            disputed += (name for name in self.changes if self(name) != name)
        return Renaming(changes, self.keeps_others, sorted({*disputed, *wanted.keys() - changes}))

    @classmethod
    def shared(cls, each: Sequence["Renaming"]) -> "Renaming":
        names: Iterable[str] = dict.fromkeys(name for one in each for name in one.changes)
        agreed = {name: each[0](name) for name in names if len({one(name) for one in each}) == 1}
        disputed = {name for one in each for name in (*one.disputed, *one.changes.keys() - agreed)}
        return cls(agreed, any(one.keeps_others for one in each), sorted(disputed))
