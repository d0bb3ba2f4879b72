"""One class map for all splits: from each label as the source spells it to an id and a name."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfrec_cli.errors import TfrecError
from tfrec_cli.sample import Label
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.text import some_of

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(\.0+)?")  # pandas writes 3 as 3.0
_BACKGROUND = re.compile(r"_*(background|bg)_*", re.IGNORECASE)


class ClassMap(NamedTuple):
    labels: dict[Label, tuple[int, str]]  # a label that `--classes` does not know is left out
    classes: dict[str, int]
    has_names: bool  # false where the classes are only numbers


def whole_number(label: Label) -> int | None:
    if isinstance(label, int):
        return label
    match = _WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else None


def make_class_map(catalog: Catalog, fixed: Mapping[str, int] | None, first_id: int) -> ClassMap:
    numbers = {label: whole_number(label) for label in catalog.labels}
    are_ids = all(
        number is not None and (catalog.labels_may_be_ids or isinstance(label, int))
        for label, number in numbers.items()
    )
    if are_ids:
        own = {n: str(n) for n in numbers.values() if n is not None} | _distinct(catalog.names)
        names = {label: own[number] for label, number in numbers.items() if number is not None}
        classes = {name: number for number, name in own.items()}
        if fixed is not None and not catalog.names and not set(names.values()) <= fixed.keys():
            by_id = {number: name for name, number in fixed.items()}
            names = {label: by_id.get(classes[name], "") for label, name in names.items()}
    else:
        names = {
            label: catalog.names.get(label, str(label)) if isinstance(label, int) else label
            for label in numbers
        }
        classes = {name: number for number, name in enumerate(_in_order(set(names.values())))}
        _note_near_twins(catalog, classes)
    classes = dict(fixed) if fixed is not None else classes
    if first_id:
        given = are_ids or fixed is not None
        classes = _from_one(classes, set(names.values()), catalog, given=given)
    labels = {label: (classes[name], name) for label, name in names.items() if name in classes}
    ordered = dict(sorted(classes.items(), key=lambda item: item[1]))
    return ClassMap(labels, ordered, not are_ids or bool(catalog.names) or fixed is not None)


def _in_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    if all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", name) for name in ordered):
        return sorted(ordered, key=float)
    return ordered


def _distinct(names: Mapping[int, str]) -> dict[int, str]:
    """ImageNet has two classes called "crane"; the later one gets its id added."""
    first = {name: number for number, name in sorted(names.items(), reverse=True)}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}


def _from_one(
    classes: dict[str, int], used: set[str], catalog: Catalog, *, given: bool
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
        catalog.note("class ids are shifted up by one, because this schema keeps 0 for background")
    return {name: number + 1 for name, number in classes.items()}


def _note_near_twins(catalog: Catalog, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            catalog.note(f'"{twin}" and "{name}" differ only in case, and are two classes')
