"""`--where 'A!={B}'`: comparing the values of two features of one record."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfrec_cli.ops.select.conditions import as_number

COMPARED, INCOMPARABLE, AMBIGUOUS = "compared", "words and numbers", "ids or names"


class Operand(NamedTuple):
    """One feature of a record."""

    values: Sequence[Any]
    names: Sequence[str]  # of its classes, if the values are their ids and these say more
    is_unordered: bool  # as the labels of one image are


def paired(left: Operand, right: Operand) -> tuple[str, list[Any], list[Any]]:
    """Whether they can be compared, and if so, both as numbers, or else both as text."""
    sides = []
    for own, other in ((left, right), (right, left)):
        meets_numbers = None not in _as_numbers(other.values)
        if own.names and meets_numbers and None not in _as_numbers(own.names):
            return AMBIGUOUS, [], []
        sides.append(own.values if meets_numbers else own.names or own.values)
    numbers = list(map(_as_numbers, sides))
    if not any(None in one for one in numbers):
        sides[:] = numbers
    elif not all(isinstance(one[0], str) for one in sides):
        return INCOMPARABLE, [], []
    is_unordered = left.is_unordered or right.is_unordered
    first, second = (sorted(one) if is_unordered else list(one) for one in sides)
    return COMPARED, first, second


def any_pair(compare: Callable[[Any, Any], bool], first: list[Any], second: list[Any]) -> bool:
    """Lists go value by value, as the sides of boxes do. A lone value meets each of a list."""
    if 1 in (len(first), len(second)):
        return any(compare(one, other) for one in first for other in second)
    return any(map(compare, first, second))


def _as_numbers(values: Sequence[Any]) -> list[float | None]:
    return [as_number(one) if isinstance(one, str) else one for one in values]
