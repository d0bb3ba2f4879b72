"""Testing records against the conditions of `--where`."""

import math
import operator
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import as_text, found_keys, some_of
from tfrec_cli.dataset.recordkeys import RECORD_KEY, Numbering
from tfrec_cli.features.boxes import object_names
from tfrec_cli.features.label import has_label_lists, label_names_of, labels_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.select.comparing import COMPARED, Operand, any_pair, paired
from tfrec_cli.ops.select.conditions import ORDERINGS, Condition, Grouping, as_number
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.keys import MODEL_KEYS
from tfrec_cli.sources.namematch import lines_for, normalised

SPLIT = "split"
LABEL_ID = "label_id"  # where two features are compared: the label without its name
_COMPARE = dict(zip(ORDERINGS, (operator.lt, operator.le, operator.gt, operator.ge), strict=True))
# A role's own name stands for its key, where no feature has that name.
_ROLES_BY_NAME = {
    "label": ("label", "object_label", "label_name", "object_name"),
    "label_name": ("label_name", "label", "object_name", "object_label"),
    **{role: (role,) for role in ("filename", "width", "height", "source_id")},
}
_HELPERS = {  # the roles that go into the names of a role's classes
    "label": ("label_name",),
    "object_label": ("object_name", "boxes", "xmin", "ymin", "xmax", "ymax"),
}
CLASS_ROLES = _ROLES_BY_NAME["label"]
_MOST_VALUES_KEPT, _LONGEST_KEPT = 5000, 200
Place = tuple[str, int]  # a shard's name, and a record's number in it
_NOWHERE: Iterator[Place] = iter(())


def needs_meaning(name: str) -> bool:
    return name in _ROLES_BY_NAME or name in (MODEL_KEYS["label"], MODEL_KEYS["object_label"])


def key_for(name: str, spec: RecordSpec, known: Collection[str]) -> str:
    keys = () if name in known else map(spec.key, _ROLES_BY_NAME.get(name, ()))
    return next(filter(None, keys), name)


def with_stored_key(condition: Condition, spec: RecordSpec, known: Collection[str]) -> Condition:
    """The condition with the records' own key, even if that has a sign such as < in it."""
    whole, equals, value = condition.text.partition("=")
    if equals and whole != condition.key and whole in known:
        return Condition(condition.text, whole, "=", (value,))
    key = key_for(condition.key, spec, known)
    if condition.other:
        is_alias = LABEL_ID not in known
        words = ("label" if is_alias and one == LABEL_ID else one for one in condition.words)
        key, other = (key_for(word, spec, known) for word in words)
        return condition._replace(key=key, other=other)
    if key == RECORD_KEY and key not in known:
        return condition._replace(by_place=True)
    has_ids = spec[key].role in _HELPERS and condition.operator in ("=", "in")
    if has_ids and condition.key == "label_name":
        return condition._replace(key=key, by_name=True)
    by_id = {str(number): name for number, name in spec.class_names.items()} if has_ids else {}
    names = set(by_id.values())
    for word in condition.wanted:
        if word in names and (other := by_id.get(word, word)) != word:
            raise UsageError(
                f'--where: {word} is the name of one class and the id of "{other}"; '
                f"write label_name={word} or label_name={other}"
            )
    return condition._replace(key=key)


def keys_read_for(key: str, spec: RecordSpec) -> list[str]:
    return [key, *filter(None, map(spec.key, _HELPERS.get(str(spec[key].role), ())))]


def stored_values(example: Example, key: str, spec: RecordSpec, split: str = "") -> Sequence[Any]:
    """A feature's numbers or texts. A label is its class's id, however that is stored."""
    if split and key == SPLIT and key not in example.features:
        return [split]
    found = (key == spec.key("label") and labels_of(example, spec)) or example.values(key)
    return [as_text(value) if isinstance(value, bytes) else value for value in found]


@dataclass
class Evidence:
    """The keys and values that the conditions have seen, to explain one that is wrong."""

    held: Counter[int] = field(default_factory=Counter)  # by the number of each condition
    keys: set[str] = field(default_factory=set)
    numbers: dict[str, tuple[float, float]] = field(default_factory=dict)  # the least and most
    texts: dict[str, set[str]] = field(default_factory=dict)  # some of each key's
    found: set[tuple[str, str]] = field(default_factory=set)  # the keys and texts that are wanted
    compared: set[tuple[int, str]] = field(default_factory=set)  # a condition, and how that went
    # For each condition that must find its values, two at most of what each has matched.
    matches: dict[tuple[int, Any], tuple[Any, ...]] = field(default_factory=dict)

    def add_match(self, number: int, wanted: Any, *found: Any) -> None:
        known = self.matches.get((number, wanted), ())
        self.matches[number, wanted] = tuple(dict.fromkeys((*known, *found)))[:2]

    def add_numbers(self, key: str, numbers: Sequence[float]) -> None:
        known = (*self.numbers.get(key, ()), *numbers)
        self.numbers[key] = min(known), max(known)

    def add_texts(self, key: str, texts: Collection[str]) -> None:
        if len(kept := self.texts.setdefault(key, set())) < _MOST_VALUES_KEPT:
            kept.update(text[:_LONGEST_KEPT] for text in texts)

    def merge(self, other: "Evidence") -> None:
        self.held += other.held
        self.keys |= other.keys
        self.found |= other.found
        self.compared |= other.compared
        for (number, wanted), found in other.matches.items():
            self.add_match(number, wanted, *found)
        for key, numbers in other.numbers.items():
            self.add_numbers(key, numbers)
        for key, texts in other.texts.items():
            self.add_texts(key, texts)


class RecordFilter:
    """Tests one split's records."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        spec: RecordSpec,
        split: str,
        numbering: Numbering | None = None,
    ) -> None:
        self.evidence = Evidence()
        self._spec, self._split, self._numbering = spec, split, numbering
        numbered = list(enumerate(conditions))
        self._by_place = [(number, one) for number, one in numbered if one.by_place]
        self._by_values = [(number, one) for number, one in numbered if not one.by_place]
        self._tests = {n: self._test_for(n, one) for n, one in numbered if not one.other}
        self._remembered = [
            set(one.wanted) if _names_words(one, spec) else set() for one in conditions
        ]
        keys = (key for condition in conditions for key in condition.keys)
        self._lookup = Lookup(
            (one for key in keys for one in keys_read_for(key, spec)), self._judge
        )

    def _test_for(self, number: int, condition: Condition) -> Callable[[Any], bool]:
        if lists_names(condition, self._spec):
            return self._name_test(number, condition)
        test = _test_for(condition)

        def is_value(value: Any) -> bool:
            if holds := test(value):
                self.evidence.add_match(number, value)
            return holds

        return is_value if must_match(condition, self._spec) else test

    def _name_test(self, number: int, condition: Condition) -> Callable[[Any], bool]:
        lines = {normalised(line, is_path=True) for line in condition.wanted}
        note = partial(self.evidence.add_match, number)

        def is_name(value: Any) -> bool:
            name = normalised(value, is_path=True)
            found = lines_for(place := f"{self._split}/{name}", lines)
            sample = name, place if condition.file and not condition.may_miss else ""
            for rank, line in enumerate(found):
                note(line, *[sample][rank:])  # a more exact line has the sample
            return bool(found)

        return is_name

    def over(self, block: RecordBlock, places: Iterator[Place] = _NOWHERE) -> Iterator[bool]:
        """A verdict for each record. `places` goes on from block to block."""
        verdicts = self._lookup.over(block)
        if not self._by_place:
            return verdicts
        return map(operator.and_, verdicts, map(self._judge_place, places))

    def _judge(self, example: Example) -> bool:
        self.evidence.keys.update(example.features)
        verdict = True
        for number, condition in self._by_values:
            if condition.other:
                operands = map(partial(self._operand, example), condition.keys, condition.words)
                holds = self._compare(number, condition, *operands)
            else:
                holds = self._test(number, condition, *self._values(example, condition.key))
            verdict &= self._counted(number, condition, holds)
        return verdict

    def _judge_place(self, place: Place) -> bool:
        assert self._numbering
        self.evidence.keys.add(RECORD_KEY)
        verdict = True
        for number, condition in self._by_place:
            found: Sequence[Any] = self._numbering.spellings(*place)
            found = [self._numbering.number(*place)] if condition.operator in ORDERINGS else found
            verdict &= self._counted(number, condition, self._test(number, condition, found, ()))
        return verdict

    def _counted(self, number: int, condition: Condition, passes: bool) -> bool:
        self.evidence.held[number] += (holds := passes != condition.is_negated)
        return holds

    def _values(self, example: Example, key: str) -> tuple[Sequence[Any], Sequence[str]]:
        """With their classes' names."""
        found = stored_values(example, key, self._spec, self._split)
        return found, class_names(example, key, self._spec)

    def _operand(self, example: Example, key: str, word: str) -> Operand:
        (found, names), spec = self._values(example, key), self._spec
        if word == "label_name" and names:
            found, names = names, ()
        elif word == LABEL_ID or list(names) == list(map(str, found)):
            names = ()
        return Operand(found, names, has_label_lists(spec) and spec[key].role in CLASS_ROLES)

    def _test(
        self, number: int, condition: Condition, found: Sequence[Any], names: Sequence[str]
    ) -> bool:
        evidence, key = self.evidence, condition.key
        if texts := [value for value in (*found, *names) if isinstance(value, str)]:
            evidence.add_texts(key, texts)
            evidence.found.update((key, one) for one in self._remembered[number] & set(texts))
        if found and not isinstance(found[0], str):
            evidence.add_numbers(key, found)
        tried = found if condition.operator in ORDERINGS else (*found, *names)
        return any([*map(self._tests[number], names if condition.by_name else tried)])

    def _compare(self, number: int, condition: Condition, left: Operand, right: Operand) -> bool:
        if not (left.values and right.values):
            return False
        outcome, *both = paired(left, right)
        self.evidence.compared.add((number, outcome))
        if outcome != COMPARED:
            return False
        compare = _COMPARE.get(condition.operator)
        return any_pair(compare, *both) if compare else both[0] == both[1]


def _names_words(condition: Condition, spec: RecordSpec) -> bool:
    """Whether it matters which of its values some record has. A list of names can be long."""
    is_named = spec[condition.key].role in CLASS_ROLES or condition.key == SPLIT
    return is_named or condition.operator != "in"


def lists_names(condition: Condition, spec: RecordSpec) -> bool:
    return condition.operator == "in" and spec[condition.key].role == "filename"


def must_match(condition: Condition, spec: RecordSpec) -> bool:
    """A list or a file name that is misspelt would leave out nothing. Classes have their check."""
    role, excludes = spec[condition.key].role, condition.is_negated
    if condition.may_miss or role in CLASS_ROLES or condition.operator not in ("=", "in"):
        return False
    return bool(condition.file) or condition.by_place or (excludes and role == "filename")


def class_names(example: Example, key: str, spec: RecordSpec) -> list[str]:
    if (layout := spec[key].layout) and not spec[key].has_meaning:
        return layout.names_of(example.values(key))
    if key == spec.key("label"):
        return label_names_of(example, spec)
    return object_names(example, spec) if key == spec.key("object_label") else []


@dataclass(frozen=True)
class GroupReader:
    """Gives a record's group for `--split-by` and `--group-by`, or None if it has none."""

    grouping: Grouping
    key: str  # as the records have it
    spec: RecordSpec

    def __call__(self, example: Example, split: str) -> str | None:
        # A class goes by its name, as its id changes when other classes come.
        stored: Sequence[Any] = class_names(example, self.key, self.spec)
        stored = stored or stored_values(example, self.key, self.spec, split)
        # A column of whole numbers can be one of floats in next week's table.
        texts = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in stored)
        return self.grouping.group_in(",".join(texts)) or None


def leak_groups(
    groupings: Sequence[Grouping], spec: RecordSpec, keys: Collection[str], splits: Collection[str]
) -> list[GroupReader]:
    """For `--group-by`, which must not pass only because it has nothing to compare."""
    if groupings and len(splits) < 2:
        raise TfrecError(
            f'--group-by compares splits, and there is only "{some_of(splits)}"; give all splits '
            "in one command, or make them with --split-ratio"
        )
    readers = [GroupReader(one, key_for(one.key, spec, keys), spec) for one in groupings]
    for key in (reader.key for reader in readers if reader.key not in keys):
        raise TfrecError(f'--group-by: there is no "{key}" {found_keys(key, keys)}')
    return readers


def as_float32(number: float) -> float:
    """Records hold 32-bit floats, in which 0.1 is not Python's 0.1."""
    return array("f", [number if abs(number) < 1e300 else math.inf * (1 if number > 0 else -1)])[0]


def _test_for(condition: Condition) -> Callable[[Any], bool]:
    """A test of one value, which is text or a number."""
    if condition.operator == "~":
        search = re.compile(condition.wanted[0]).search
        return lambda value: search(str(value)) is not None
    if condition.operator in ORDERINGS:
        return _comparison(_COMPARE[condition.operator], condition.wanted[0])
    numbers = [number for text in condition.wanted if (number := as_number(text)) is not None]
    wanted: dict[type, set[Any]] = {str: set(condition.wanted), int: set(numbers)}
    wanted[float] = set(map(as_float32, numbers))
    wants_nan = any(number != number for number in numbers)
    return lambda value: value in wanted[type(value)] or (wants_nan and value != value)


def _comparison(compare: Callable[[Any, Any], bool], text: str) -> Callable[[Any], bool]:
    """Numbers are compared as numbers, even if they are stored as text. Other text is by letter."""
    number = as_number(text)
    rounded = None if number is None else as_float32(number)

    def test(value: Any) -> bool:
        if not isinstance(value, str):
            limit = rounded if isinstance(value, float) else number
            return limit is not None and compare(value, limit)
        if number is None:
            return bool(value) and compare(value, text)
        if (own := as_number(value)) is not None:
            return compare(own, number)
        return value[:1].isdecimal() and compare(value, text)  # a date is after 2020, and NA is not

    return test
