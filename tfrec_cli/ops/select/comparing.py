"""`--where 'A!={B}'`: comparing the values of two features of one record."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfrec_cli.ops.select.conditions import as_number


class Operand(NamedTuple):
    """One feature of a record."""

    values: Sequence[Any]
    names: Sequence[str]  # of its classes, if the values are their ids
    is_unordered: bool  # as the labels of one image are


def paired(left: Operand, right: Operand) -> tuple[list[Any], list[Any]] | None:
    """Both as numbers, or else both as text. It is None if one has words and the other numbers."""
    first, second = _to_match(left, right), _to_match(right, left)
    numbers = _as_numbers(first), _as_numbers(second)
    if None not in numbers[0] and None not in numbers[1]:
        first, second = numbers
    elif not (_is_text(first) and _is_text(second)):
        return None
    order: Callable[[Sequence[Any]], list[Any]] = list
    if left.is_unordered or right.is_unordered:
        order = sorted
    return order(first), order(second)


def any_pair(compare: Callable[[Any, Any], bool], first: list[Any], second: list[Any]) -> bool:
    """Lists go value by value, as the sides of boxes do. A lone value meets each of a list."""
    if 1 in (len(first), len(second)):
        return any(compare(one, other) for one in first for other in second)
    return any(map(compare, first, second))


def _to_match(own: Operand, other: Operand) -> Sequence[Any]:
    """Classes go by name beside text, unless that spells numbers and their names are words."""
    if not (own.names and _is_text(other.values)):
        return own.values
    spells_ids = None in _as_numbers(own.names) and None not in _as_numbers(other.values)
    return own.values if spells_ids else own.names


def _is_text(values: Sequence[Any]) -> bool:
    return bool(values) and isinstance(values[0], str)


def _as_numbers(values: Sequence[Any]) -> list[float | None]:
    return [as_number(one) if isinstance(one, str) else one for one in values]
