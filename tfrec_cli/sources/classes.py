"""One class map for all splits: from each label as the source spells it to an id and a name."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import some_of, suggestion, valid_text
from tfrec_cli.dataset.classfiles import ClassFile, listed_name
from tfrec_cli.features.kind import ALL_SOURCES, Classes, classes_of_source
from tfrec_cli.features.label import IGNORED_CLASS, IGNORED_NAME, JOINED, distinct_names, is_joined
from tfrec_cli.sources.classchanges import ClassChanges

_MOST_NOTED = 10
_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(\.0+)?")  # pandas writes 3 as 3.0
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_FRACTION = re.compile(r"[-+]?[0-9]*\.[0-9]*[1-9][0-9]*([eE]-[0-9]+)?")
_BACKGROUND = re.compile(r"_*(background|bg)_*", re.IGNORECASE)


@dataclass
class SourceLabels:
    """The labels that occur in one source, and the names that it gives to them."""

    path: str
    may_be_ids: bool  # they are text from a file, such as "3"
    is_stored: bool = False  # they are from records
    are_of_masks: bool = False  # they are the values of pixels
    labels: dict[Label, None] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    def name_class(self, number: int, name: str, place: str) -> None:
        if self.names.setdefault(number, name) != name:
            raise TfrecError(
                f'{place}: the id {number} is "{name}" here but "{self.names[number]}" elsewhere; '
                "give each file as a source of its own, and classes are merged by name"
            )

    @property
    def is_named(self) -> bool:
        """A manifest names each class by its number, where there is no other name."""
        are_numbers = self.is_stored and all(name == str(n) for n, name in self.names.items())
        return bool(self.names) and not are_numbers

    @property
    def ids(self) -> dict[Label, int] | None:
        """The labels as numbers, if all are integers that a file gives. A folder is no id."""
        ids = {}
        for label in self.labels:
            number = whole_number(label)
            if number is None or (isinstance(label, str) and not self.may_be_ids):
                return None
            ids[label] = number
        return ids


class SeenLabels:
    """The labels of all of a run's sources."""

    def __init__(self, sources: Sequence[SourceLabels]) -> None:
        self.sources = sources
        self.codes: dict[Label, int] = {}  # in the order of their first appearance
        self.joined: dict[str, None] = {}

    def code_of(self, label: Label, source: int) -> int:
        if is_joined(label):
            self.joined[str(label)] = None
        else:
            self.sources[source].labels[label] = None
        return self.codes.setdefault(label, len(self.codes))


class ClassMap(NamedTuple):
    """The classes of a dataset, and the class of each label."""

    # By source, or for ALL_SOURCES. A label that `--classes` does not know is missing.
    labels: dict[int, Classes]
    classes: dict[str, int]
    has_names: bool  # false where the classes are only numbers
    unknown: dict[int, dict[Label, str]]  # the missing labels, with their names
    changes: ClassChanges  # by name, as the ids that the user may have given no longer hold
    aliases: Mapping[str, str]  # the names that `--classes` has replaced with its own

    def of_source(self, source: int) -> Classes:
        return classes_of_source(self.labels, source)


class _Naming(NamedTuple):
    """Some sources' labels by name, and the ids that they would have on their own."""

    names: dict[Label, str]
    classes: dict[str, int]
    has_ids: bool
    has_names: bool


def whole_number(label: Label) -> int | None:
    if isinstance(label, int):
        return label
    match = _WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else None


def is_background(name: str) -> bool:
    return _BACKGROUND.fullmatch(name) is not None


def is_fraction(text: str) -> bool:
    return _FRACTION.fullmatch(text) is not None


def make_class_map(
    seen: SeenLabels,
    given: ClassFile | None,
    first_id: int,
    changes: ClassChanges,
    earlier: Mapping[str, int] | None,
    listener: Listener,
    *,
    paints: bool = False,
) -> ClassMap:
    """`earlier` has the classes of a dataset that grows. They keep their ids.

    With `paints`, the background and what is ignored are not numbered, and get 0 and 255.
    """
    first = None if given or earlier else _settle_zero(seen.sources)
    fixed, groups = given.classes if given else None, _groups(seen, has_file=bool(given))
    lookup = fixed or _as_names_of_ids(earlier, groups, bool(first_id or changes), listener)
    namings = {number: _naming(own, lookup, listener) for number, own in groups.items()}
    classes, has_ids = _together(list(namings.values()), first, listener)
    names = {number: naming.names for number, naming in namings.items()}
    used = {name for own in names.values() for name in own.values()}
    every = (*classes, *(fixed or ()), *changes.renames.values())
    left = [name for name in every if paints and name not in changes.renames]
    fills = dict.fromkeys(filter(is_background, left), 0)
    fills |= {IGNORED_NAME: IGNORED_CLASS} if IGNORED_NAME in left else {}
    if fills:
        classes = {name: number for name, number in classes.items() if name not in fills}
        classes = classes if has_ids else {name: number for number, name in enumerate(classes)}
        fixed = fixed and {name: number for name, number in fixed.items() if name not in fills}
    if first_id and not (fixed or earlier):
        classes = _reserve_zero(classes, used, listener, given=has_ids)
    is_text = not (has_ids or fixed or earlier) and all(one.is_stored for one in groups.values())
    known = dict(fixed or earlier or classes)
    joined = _joined_names(seen.joined, classes, known, listener, takes_ids=not is_text)
    names = {number: own | joined for number, own in names.items()}
    spelled = names
    if given:
        names = _as_in_file(names, given)
    pairs = (
        pair for n in names for pair in zip(spelled[n].values(), names[n].values(), strict=True)
    )
    aliases = {old: new for old, new in pairs if old != new}
    before = {**fills, **classes, **(fixed or {})}
    outcomes = changes.outcomes(before, listener)
    numbered = {name: None if new in fills else new for name, new in outcomes.items()}
    if earlier is not None:
        kept = (numbered.get(name, name) for name in classes)
        classes = _extended(earlier, [n for n in kept if n and (not fixed or n in fixed)], first_id)
    elif fixed:
        classes = (
            _reserve_zero(dict(fixed), used, listener, given=True) if first_id else dict(fixed)
        )
    elif changes:
        classes = changes.dense(classes, numbered, first_id)
        _note_other_ids(changes, classes, listener)
    if changes.admits_all:
        classes = _extended(
            classes, (n for own in names.values() for n in own.values() if n not in fills), first_id
        )
    if garbled := [name for name in classes if valid_text(name) != name]:
        listener.note(
            f'the class "{valid_text(garbled[0])}" is not UTF-8, so labels.txt spells out its '
            "bytes; --text-encoding names its encoding"
        )
    labels, unknown = dict[int, Classes](), dict[int, dict[Label, str]]()
    ids = classes | fills
    for number, own in names.items():
        final = {label: outcomes.get(name, name) for label, name in own.items()}
        unknown[number] = {label: str(label) for label in groups[number].labels if label not in own}
        unknown[number] |= {label: n for label, n in final.items() if n and n not in ids}
        labels[number] = {
            label: (ids[name], name) if name else None
            for label, name in final.items()
            if label not in unknown[number]
        }
    is_renamed = bool(changes or joined) and any(name != str(n) for name, n in classes.items())
    return ClassMap(
        labels,
        dict(sorted(classes.items(), key=lambda item: item[1])),
        has_names=bool(fixed) or is_renamed or any(one.has_names for one in namings.values()),
        unknown=unknown,
        changes=changes.by_name(before) if changes else changes,
        aliases=aliases,
    )


def _settle_zero(sources: Sequence[SourceLabels]) -> str | None:
    """The class that keeps the value 0 in merged masks: the background, or that of all sources.

    Sources that spell the background differently get one name for it.
    """
    named = [one for one in sources if one.are_of_masks and 0 in one.names]
    backgrounds = [one for one in named if is_background(one.names[0])]
    for one in backgrounds:
        one.names[0] = backgrounds[0].names[0]
    names = {one.names[0] for one in backgrounds or named}
    return names.pop() if len(names) == 1 else None


def _groups(seen: SeenLabels, *, has_file: bool) -> dict[int, SourceLabels]:
    """All sources as one if an id means the same in each, and else each on its own."""
    sources = {number: one for number, one in enumerate(seen.sources) if one.labels or one.names}
    together = SourceLabels(
        "",
        may_be_ids=any(one.may_be_ids for one in seen.sources),
        is_stored=all(one.is_stored for one in sources.values()),
    )
    pairs: set[tuple[int, str]] = set()
    for one in sources.values():
        together.labels |= one.labels
        together.names |= one.names
        pairs |= set(distinct_names(one.names).items())
    agree = len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})
    bare = [one for one in sources.values() if one.ids and not one.is_named]
    has_stored = any(one.is_stored for one in sources.values())
    if bare and len(bare) < len(sources) and (has_stored or not agree):
        if not has_file:
            raise TfrecError(
                f"{bare[0].path} has class ids without names, so they cannot be merged with the "
                "classes of the other sources; --classes FILE names them"
            )
        agree = False
    return {ALL_SOURCES: together} if agree else dict(enumerate(seen.sources))


def _as_names_of_ids(
    earlier: Mapping[str, int] | None,
    groups: Mapping[int, SourceLabels],
    is_renumbered: bool,
    listener: Listener,
) -> Mapping[str, int] | None:
    """Bare ids that are added to a dataset with named classes are that dataset's ids."""
    if not earlier or None not in map(whole_number, earlier):
        return None
    if not any(own.ids and not own.is_named for own in groups.values()):
        return earlier
    if is_renumbered:
        raise TfrecError(
            "the source has class ids without names, and the dataset's ids may have been changed; "
            "--classes FILE names them"
        )
    listener.note("the source's class ids are taken for the dataset's own; --classes names others")
    return earlier


def _naming(own: SourceLabels, lookup: Mapping[str, int] | None, listener: Listener) -> _Naming:
    """`lookup` names ids for which the source has no names."""
    if (ids := own.ids) is None:
        names = {label: _name_of(label, own) for label in own.labels}
        classes = {name: number for number, name in enumerate(_in_order(set(names.values())))}
        if lookup is None:
            _note_surprises(own, classes, listener)
        return _Naming(names, classes, has_ids=False, has_names=True)
    by_id = {number: str(number) for number in ids.values()} | distinct_names(own.names)
    if renamed := [name for n, name in by_id.items() if name != own.names.get(n, name)]:
        listener.note(f"some classes share a name, so there is also {some_of(renamed, 3)}")
    if lookup is not None and not own.is_named and not set(by_id.values()) <= lookup.keys():
        by_id = {number: name for name, number in lookup.items()}
    names = {label: by_id[number] for label, number in ids.items() if number in by_id}
    return _Naming(names, {name: n for n, name in by_id.items()}, True, own.is_named)


def _together(
    namings: Sequence[_Naming], first: str | None, listener: Listener
) -> tuple[dict[str, int], bool]:
    """The classes of all sources, and whether they have the ids that the sources give them."""
    if len(namings) == 1:
        return dict(namings[0].classes), namings[0].has_ids
    listener.note("the sources' class ids disagree, so classes are merged by name and renumbered")
    names = _in_order({name for naming in namings for name in naming.classes})
    names.sort(key=lambda name: name != first)
    _note_similar_names(names, listener)
    return {name: number for number, name in enumerate(names)}, False


def _joined_names(
    labels: Iterable[str],
    classes: dict[str, int],
    known: Mapping[str, int],
    listener: Listener,
    *,
    takes_ids: bool,
) -> dict[Label, str]:
    """A label from `--join` is a class's name, or its id, or a new class, which joins `classes`."""
    by_id = {number: name for name, number in known.items()} if takes_ids else {}
    names = dict[Label, str]()
    by_loose = {_loose(name): name for name in known}
    by_loose = by_loose if len(by_loose) == len(known) else {}  # else the spelling does matter
    for label in labels:
        name = _composed(label.removeprefix(JOINED))
        name = by_loose.get(_loose(name), name)
        if name not in known and (number := whole_number(name)) is not None:
            if number not in by_id and None in map(whole_number, known):
                raise TfrecError(f"--join: no class has the id {number}; give a new class by name")
            name = by_id.get(number, str(number))
        names[label] = name
    for number, owner in by_id.items():
        if owner != str(number) and names.get(f"{JOINED}{number}") == str(number):
            listener.note(f'--join: {number} is taken for a name, and not for the id of "{owner}"')
            break
    new = _in_order(set(names.values()) - classes.keys())
    for name in [name for name in new if known and name not in known][:_MOST_NOTED]:
        listener.note(f'--join adds the class "{name}"{suggestion(name, known)}')
    classes |= _extended(classes, new, 0)
    return names


def _as_in_file(
    names: Mapping[int, Mapping[Label, str]], given: ClassFile
) -> dict[int, dict[Label, str]]:
    known = given.aliases | {name: name for name in given.classes}
    spellings = {_as_listed(spelling): name for spelling, name in known.items()}
    return {
        number: {label: spellings.get(_as_listed(name), name) for label, name in own.items()}
        for number, own in names.items()
    }


def _extended(classes: Mapping[str, int], names: Iterable[str], first_id: int) -> dict[str, int]:
    """Each new class gets the next id, or where classes are only numbers, its own number."""
    grown, next_id = dict(classes), max(classes.values(), default=first_id - 1) + 1
    are_numbers = not first_id and all(name == str(n) for name, n in classes.items())
    new = [name for name in dict.fromkeys(names) if name not in classes]
    if are_numbers and all(name == str(whole_number(name)) for name in new):
        return grown | {name: int(name) for name in new}
    return grown | {name: number for number, name in enumerate(new, next_id)}


def _name_of(label: Label, own: SourceLabels) -> str:
    return own.names.get(label, str(label)) if isinstance(label, int) else _composed(label)


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and the name is the same."""
    return unicodedata.normalize("NFC", name)


def _loose(name: str) -> str:
    """Equal for names that differ only in case, Unicode form, or dots and spaces at the ends."""
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def _as_listed(name: str) -> str:
    return _composed(listed_name(name))


def _in_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    return sorted(ordered, key=float) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def _reserve_zero(
    classes: dict[str, int], used: set[str], listener: Listener, *, given: bool
) -> dict[str, int]:
    """Keep 0 free for the background, as the readers of these schemas expect."""
    classes = {
        name: number
        for name, number in classes.items()
        if number or name in used or not is_background(name)
    }
    if negative := [name for name, number in classes.items() if number < 0]:
        raise TfrecError(f"this schema has no negative class ids (found: {some_of(negative)})")
    if 0 not in classes.values():
        return classes
    if given:
        listener.note("class ids are shifted up by one, because this schema keeps 0 for background")
    return {name: number + 1 for name, number in classes.items()}


def _note_other_ids(changes: ClassChanges, classes: Mapping[str, int], listener: Listener) -> None:
    """`--map-class 0=5` gives a name, where the user may expect an id."""
    for name in changes.renames.values():
        if name in classes and whole_number(name) not in (None, classes[name]):
            listener.note(
                f'ids have no gaps, so the class "{name}" has the id {classes[name]}; '
                "--classes FILE gives others"
            )
            break


def _note_surprises(own: SourceLabels, names: Collection[str], listener: Listener) -> None:
    """A typo in one cell makes a class of its own, and moves the ids of others."""
    _note_similar_names(names, listener)
    others = [name for name in names if whole_number(name) is None]
    if own.may_be_ids and 0 < len(others) < len(names):
        listener.note(
            f'the label "{others[0]}" is no integer, so all labels are taken for names '
            "and numbered anew"
        )


def _note_similar_names(names: Iterable[str], listener: Listener) -> None:
    first_spellings: dict[str, str] = {}
    twins = []
    for name in names:
        if (twin := first_spellings.setdefault(_loose(name), name)) != name:
            twins.append(f'"{twin}" and "{name}"')
    if twins:
        listener.note(f"these names are nearly the same, but are two classes: {some_of(twins, 3)}")
