"""One class map for all splits: from each label as the source spells it to an id and a name."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import some_of, valid_text
from tfrec_cli.dataset.classfiles import ClassFile, listed_name

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(\.0+)?")  # pandas writes 3 as 3.0
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_FRACTION = re.compile(r"[-+]?[0-9]*\.[0-9]*[1-9][0-9]*([eE]-[0-9]+)?")
_BACKGROUND = re.compile(r"_*(background|bg)_*", re.IGNORECASE)


class SeenLabels:
    """The labels that occur in a run's sources, and the names that the sources give to them."""

    def __init__(self, *, may_be_ids: bool) -> None:
        self.codes: dict[Label, int] = {}  # in the order of their first appearance
        self.names: dict[int, str] = {}
        self.may_be_ids = may_be_ids  # they are text from a file, such as "3"

    def code_of(self, label: Label) -> int:
        return self.codes.setdefault(label, len(self.codes))

    def name_class(self, number: int, name: str, place: str) -> None:
        if self.names.setdefault(number, name) != name:
            raise TfrecError(
                f'{place}: the id {number} is "{name}" here but "{self.names[number]}" elsewhere; '
                "convert each file on its own, with one --classes file for all"
            )


class ClassMap(NamedTuple):
    """The classes of a dataset, and the class of each label."""

    labels: dict[Label, tuple[int, str]]  # a label that `--classes` does not know is left out
    classes: dict[str, int]
    has_names: bool  # false where the classes are only numbers


def whole_number(label: Label) -> int | None:
    if isinstance(label, int):
        return label
    match = _WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else None


def is_fraction(text: str) -> bool:
    return _FRACTION.fullmatch(text) is not None


def make_class_map(
    seen: SeenLabels, given: ClassFile | None, first_id: int, listener: Listener
) -> ClassMap:
    fixed = given.classes if given else None
    ids = _given_ids(seen)
    if ids is None:
        names = {label: _name_of(label, seen) for label in seen.codes}
        classes = {name: number for number, name in enumerate(_in_order(set(names.values())))}
        if fixed is None:
            _note_surprises(seen, classes, listener)
    else:
        by_id = {number: str(number) for number in ids.values()} | _distinct(seen.names, listener)
        classes = {name: number for number, name in by_id.items()}
        if fixed is not None and not seen.names and not classes.keys() <= fixed.keys():
            by_id = {number: name for name, number in fixed.items()}  # it names the ids
        names = {label: by_id[number] for label, number in ids.items() if number in by_id}

    if fixed is not None:
        classes = dict(fixed)
        aliases = given.aliases if given else {}
        known = aliases | {name: name for name in fixed}
        spellings = {_as_listed(spelling): name for spelling, name in known.items()}
        names = {label: spellings.get(_as_listed(name), name) for label, name in names.items()}
    if first_id:
        has_ids = ids is not None or fixed is not None
        classes = _from_one(classes, set(names.values()), listener, given=has_ids)
    if garbled := [name for name in classes if valid_text(name) != name]:
        listener.note(
            f'the class "{valid_text(garbled[0])}" is not UTF-8, so labels.txt spells out its '
            "bytes; --text-encoding names its encoding"
        )
    return ClassMap(
        labels={label: (classes[name], name) for label, name in names.items() if name in classes},
        classes=dict(sorted(classes.items(), key=lambda item: item[1])),
        has_names=ids is None or bool(seen.names) or fixed is not None,
    )


def _given_ids(seen: SeenLabels) -> dict[Label, int] | None:
    """The labels as numbers, if all are integers that a file gives. A folder's name is no id."""
    ids = {}
    for label in seen.codes:
        number = whole_number(label)
        if number is None or (isinstance(label, str) and not seen.may_be_ids):
            return None
        ids[label] = number
    return ids


def _name_of(label: Label, seen: SeenLabels) -> str:
    return seen.names.get(label, str(label)) if isinstance(label, int) else _composed(label)


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and the name is the same."""
    return unicodedata.normalize("NFC", name)


def _as_listed(name: str) -> str:
    return _composed(listed_name(name))


def _in_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    return sorted(ordered, key=float) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def _distinct(names: Mapping[int, str], listener: Listener) -> dict[int, str]:
    """ImageNet has two classes called "crane"; the later one gets its id added."""
    first = {name: number for number, name in sorted(names.items(), reverse=True)}
    renamed = {n: f"{name} ({n})" for n, name in names.items() if first[name] != n}
    if renamed:
        listener.note(f"some classes share a name, so there is also {some_of(renamed.values(), 3)}")
    return {**names, **renamed}


def _from_one(
    classes: dict[str, int], used: set[str], listener: Listener, *, given: bool
) -> dict[str, int]:
    """Keep 0 free for the background, as the readers of these schemas expect."""
    classes = {
        name: number
        for name, number in classes.items()
        if number or name in used or not _BACKGROUND.fullmatch(name)
    }
    if negative := [name for name, number in classes.items() if number < 0]:
        raise TfrecError(f"this schema has no negative class ids (found: {some_of(negative)})")
    if 0 not in classes.values():
        return classes
    if given:
        listener.note("class ids are shifted up by one, because this schema keeps 0 for background")
    return {name: number + 1 for name, number in classes.items()}


def _note_surprises(seen: SeenLabels, names: Collection[str], listener: Listener) -> None:
    """A slip in one cell makes a class of its own, and moves the ids of others."""
    first_spellings: dict[str, str] = {}
    twins = []
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().strip(" .")
        if (twin := first_spellings.setdefault(plain, name)) != name:
            twins.append(f'"{twin}" and "{name}"')
    if twins:
        listener.note(f"these names are nearly the same, but are two classes: {some_of(twins, 3)}")
    others = [name for name in names if whole_number(name) is None]
    if seen.may_be_ids and 0 < len(others) < len(names):
        listener.note(
            f'the label "{others[0]}" is no integer, so all labels are taken for names '
            "and numbered anew"
        )
