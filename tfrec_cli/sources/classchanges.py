"""`--map-class`, `--keep-classes` and `--drop-classes`: what becomes of each class."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.core.text import some_of, suggestion


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """The options that change classes, as the user gives them."""

    map_class: str | Iterable[str] | Mapping[str, str] = ()
    keep_classes: str | Iterable[str] = ()
    drop_classes: str | Iterable[str] = ()


class ClassChanges(NamedTuple):
    """ClassOptions, parsed and checked. It is false if all classes stay as they are."""

    renames: Mapping[str, str] = {}
    kept: tuple[str, ...] = ()  # each may be a list, or one name with commas in it
    dropped: tuple[str, ...] = ()
    earlier: Renaming = (
        Renaming()
    )  # of a dataset that grows, for the classes that these leave alone
    known: frozenset[str] = frozenset()  # that dataset's classes: a source need not have them
    admits_all: bool = False  # even a class that `--classes` lacks

    @classmethod
    def of(cls, options: ClassOptions) -> "ClassChanges":
        pairs = values.assignments("--map-class", options.map_class)
        renames = {str(old).strip(): str(new).strip() for old, new in pairs.items()}
        if not all(renames.values()):
            raise UsageError("--map-class: expected OLD=NEW; --drop-classes leaves a class out")
        kept, dropped = (
            tuple(map(str, [one] if isinstance(one, str | int) else one))
            for one in (options.keep_classes, options.drop_classes)
        )
        if kept and dropped:
            raise UsageError("give --keep-classes or --drop-classes, not both")
        return cls(renames, kept, dropped)

    def __bool__(self) -> bool:
        return bool(self.renames or self.kept or self.dropped or self.earlier)

    def by_name(self, classes: Mapping[str, int]) -> "ClassChanges":
        """The same for these classes, with names for ids. Classes are renamed, and then chosen."""
        by_id = {str(number): name for name, number in classes.items()}
        renames = {
            # After an id comes an id, unless a class has that name.
            name: new if name == old or new in classes else by_id.get(new, new)
            for old, new in self.renames.items()
            for name in [self._named("map_class", old, classes, by_id)]
        }
        by_id = {n: renames.get(name) or self.earlier(name) or name for n, name in by_id.items()}
        names = {renames.get(name) or self.earlier(name) or name for name in classes}
        kept = self._chosen("keep_classes", self.kept, names, by_id)
        dropped = self._chosen("drop_classes", self.dropped, names, by_id)
        return self._replace(renames=renames, kept=kept, dropped=dropped)

    def outcomes(self, classes: Mapping[str, int], listener: Listener) -> dict[str, str | None]:
        """The new name of each class, or None."""
        if not self:
            return {}
        renames, kept, dropped, earlier, *_ = self.by_name(classes)
        for new in sorted(set(renames.values()) - classes.keys() - self.known):
            if near := suggestion(new, classes.keys() - renames.keys()):
                listener.note(f'--map-class makes the new class "{new}"{near}')
        if unclear := [
            n for n in classes if n in earlier.disputed and n not in (*renames, *dropped)
        ]:
            raise TfrecError(
                f"--append: the dataset's recipe cannot tell what becomes of {some_of(unclear)}, "
                "as the datasets in it, or the records that are added, have had other changes of "
                "classes; --map-class OLD=NEW or --drop-classes says it"
            )
        followed = {name: earlier(name) for name in classes if name not in renames}
        _note_followed(followed, listener)
        choice, names = Renaming.of({}, kept, dropped), followed | dict(renames)
        return {name: choice(names[name]) for name in classes}

    def _chosen(
        self, option: str, lists: Iterable[str], names: set[str], by_id: Mapping[str, str]
    ) -> tuple[str, ...]:
        words = (word for one in lists for word in ([one] if one in names else values.names(one)))
        return tuple(self._named(option, word, names, by_id) for word in words)

    def _named(
        self, option: str, word: str, names: Collection[str], by_id: Mapping[str, str]
    ) -> str:
        """The class that a name, or else an id, stands for."""
        if word in names or word in self.known:
            return word
        if word in by_id:
            return by_id[word]
        if word in self.renames and option != "map_class":
            hint = f'; it is "{self.renames[word]}" by then'
        else:
            hint = suggestion(word, names)
        raise TfrecError(
            f'--{option.replace("_", "-")}: there is no class "{word}" '
            f"(found: {some_of(sorted(names), 20) or 'none'}){hint}"
        )

    @staticmethod
    def dense(
        classes: Mapping[str, int], outcomes: Mapping[str, str | None], first_id: int
    ) -> dict[str, int]:
        """Number the classes that are left in their old order, without gaps.

        A name that is still in use keeps its place, so a swap of names swaps the records' ids.
        """
        used = set(outcomes.values())
        places = {name: number for name, number in classes.items() if name in used}
        for name in sorted(classes, key=classes.__getitem__):
            if new := outcomes[name]:
                places.setdefault(new, classes[name])
        ordered = sorted(places, key=places.__getitem__)
        return {name: number for number, name in enumerate(ordered, first_id)}


def _note_followed(outcomes: Mapping[str, str | None], listener: Listener) -> None:
    """The user has not typed these changes, and may not remember them."""
    if renamed := [f"{name}={new}" for name, new in outcomes.items() if new and new != name]:
        listener.note(f"the dataset's --map-class holds: {some_of(renamed)}")
    if lost := [name for name, new in outcomes.items() if not new]:
        listener.note(f"the dataset's choice of classes holds, and leaves out {some_of(lost)}")
