"""`--map-class`, `--keep-classes` and `--drop-classes`: what becomes of each class."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of, suggestion


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """The options that change classes, as the user gives them."""

    map_class: str | Iterable[str] | Mapping[str, str] = ()
    keep_classes: str | Iterable[str] = ()
    drop_classes: str | Iterable[str] = ()


_Options = TypeVar("_Options", bound=ClassOptions)


class ClassChanges(NamedTuple):
    """ClassOptions, parsed and checked. It is false if all classes stay as they are."""

    renames: Mapping[str, str] = {}
    kept: tuple[str, ...] = ()  # each may be a list, or one name with commas in it
    dropped: tuple[str, ...] = ()
    inherited: frozenset[str] = frozenset()  # a dataset's own options may name absent classes
    typed: frozenset[str] = frozenset()  # the OLD names that the user has added to those
    admits_all: bool = False  # even a class that `--classes` lacks

    @classmethod
    def of(cls, options: ClassOptions, inherited: frozenset[str] = frozenset()) -> "ClassChanges":
        pairs = values.assignments("--map-class", options.map_class)
        renames = {str(old).strip(): str(new).strip() for old, new in pairs.items()}
        if not all(renames.values()):
            raise UsageError("--map-class: expected OLD=NEW; --drop-classes leaves a class out")
        kept, dropped = (
            tuple(map(str, [one] if isinstance(one, str | int) else one))
            for one in (options.keep_classes, options.drop_classes)
        )
        if kept and dropped and not inherited & {"keep_classes", "drop_classes"}:
            raise UsageError("give --keep-classes or --drop-classes, not both")
        return cls(renames, kept, dropped, inherited)

    def __bool__(self) -> bool:
        return bool(self.renames or self.kept or self.dropped)

    def by_name(self, classes: Mapping[str, int]) -> "ClassChanges":
        """The same for these classes, with names for ids. Classes are renamed, and then chosen."""
        by_id = {str(number): name for name, number in classes.items()}
        renames = {
            # After an id comes an id, unless a class has that name.
            name: new if name == old or new in classes else by_id.get(new, new)
            for old, new in self.renames.items()
            for name in self._named("map_class", old, classes, by_id)
        }
        by_id = {number: renames.get(name, name) for number, name in by_id.items()}
        names = {renames.get(name, name) for name in classes}
        kept = self._chosen("keep_classes", self.kept, names, by_id)
        dropped = self._chosen("drop_classes", self.dropped, names, by_id)
        return self._replace(renames=renames, kept=kept, dropped=dropped)

    def put_in(self, options: _Options) -> _Options:
        """The options with these changes, where they say something else."""
        given = ClassChanges.of(options)
        changed: dict[str, Any] = {}
        if self.renames != given.renames:
            changed["map_class"] = self.renames
        if set(self.kept) != set(values.names(given.kept)):
            changed["keep_classes"] = self.kept
        if set(self.dropped) != set(values.names(given.dropped)):
            changed["drop_classes"] = self.dropped
        return replace(options, **changed)

    def outcomes(self, classes: Mapping[str, int], listener: Listener) -> dict[str, str | None]:
        """The new name of each class, or None."""
        if not self:
            return {}
        renames, chosen, dropped, *_ = self.by_name(classes)
        names = {name: renames.get(name, name) for name in classes}
        kept = set(chosen if self.kept else names.values()) - set(dropped)
        for new in sorted(set(renames.values()) - classes.keys()):
            if near := suggestion(new, classes.keys() - renames.keys()):
                listener.note(f'--map-class makes the new class "{new}"{near}')
        outcomes = {name: new if new in kept else None for name, new in names.items()}
        self._note_inherited(outcomes, listener)
        return outcomes

    def _note_inherited(self, outcomes: Mapping[str, str | None], listener: Listener) -> None:
        """The user has not typed these options, and may not remember them."""
        renamed = [f"{name}={new}" for name, new in outcomes.items() if new and new != name]
        if renamed and "map_class" in self.inherited:
            listener.note(f"the dataset's --map-class holds: {some_of(renamed)}")
        lost = [name for name, new in outcomes.items() if not new]
        if lost and self.inherited & {"keep_classes", "drop_classes"}:
            listener.note(f"the dataset's choice of classes holds, and leaves out {some_of(lost)}")

    def _chosen(
        self, option: str, lists: Iterable[str], names: set[str], by_id: Mapping[str, str]
    ) -> tuple[str, ...]:
        words = (word for one in lists for word in ([one] if one in names else values.names(one)))
        return tuple(name for word in words for name in self._named(option, word, names, by_id))

    def _named(
        self, option: str, word: str, names: Collection[str], by_id: Mapping[str, str]
    ) -> list[str]:
        """The class that a name, or else an id, stands for."""
        if word in names:
            return [word]
        if option in self.inherited and not (option == "map_class" and word in self.typed):
            return []
        if word in by_id:
            return [by_id[word]]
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
