"""Checking the JSON that tfrec has stored against the types that it should have."""

from typing import Any, TypeVar

T = TypeVar("T")


def as_typed(stored: Any, form: type[T]) -> T:
    """Raise a ValueError that names the place of a wrong type.

    The text is parsed by `json`, as msgspec refuses the escapes of names that are not UTF-8.
    """
    import msgspec

    try:
        return msgspec.convert(stored, form)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
