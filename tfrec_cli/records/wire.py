"""Protobuf's wire format by hand, for values that are too large to be copied."""

from collections.abc import Iterator

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def wire_fields(data: memoryview) -> Iterator[tuple[int, int | memoryview, memoryview]]:
    """Each field's number, its integer or content, and all its bytes. Raises ValueError."""
    position = 0
    while (start := position) < len(data):
        tag, position = _varint(data, position)
        value: int | memoryview
        if tag & 7 == _VARINT:
            value, position = _varint(data, position)
        elif tag & 7 == _DELIMITED:
            size, position = _varint(data, position)
            value = data[position : position + size]
            position += size
        elif size := _FIXED_SIZES.get(tag & 7, 0):
            value = int.from_bytes(data[position : position + size], "little")
            position += size
        else:
            raise ValueError("an unknown wire type")
        if position > len(data):
            raise ValueError("a field is cut short")
        yield tag >> 3, value, data[start:position]


def wire_field(number: int, value: int | bytes | memoryview) -> bytes:
    """One field, which holds an integer that is not negative, or some bytes."""
    if isinstance(value, int):
        return varint_bytes(number << 3 | _VARINT) + varint_bytes(value)
    return field_start(number, len(value)) + value


def field_start(number: int, size: int) -> bytes:
    """The tag and the length that begin a field of `size` bytes."""
    return varint_bytes(number << 3 | _DELIMITED) + varint_bytes(size)


def varint_bytes(number: int) -> bytes:
    if number <= 0x7F:
        return number.to_bytes()
    groups = []
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*groups, number))


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise ValueError("a number does not end")
