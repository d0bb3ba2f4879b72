"""CRC-32C, TFRecord's masking of it, and the arithmetic that joins checksums of pieces."""

from collections.abc import Callable
from functools import cache

Buffer = bytes | bytearray | memoryview
MASK_DELTA = 0xA282EAD8
CRC32C_POLYNOMIAL = 0x82F63B78
CRC32_POLYNOMIAL = 0xEDB88320
_ADLER_MODULUS = 65521


def _fastest_crc32c() -> Callable[..., int]:
    try:
        from fastcrc.crc32 import iscsi
    except ImportError:  # it has no wheel for this processor
        from crcmod.predefined import mkPredefinedCrcFun

        portable: Callable[..., int] = mkPredefinedCrcFun("crc-32c")
        return portable
    return iscsi


# crc32c(data), or crc32c(data, crc_so_far)
crc32c = _fastest_crc32c()


def masked_crc(data: Buffer, before: int = 0) -> int:
    """`before` is the plain CRC of what precedes the data."""
    crc = crc32c(data, before)
    return ((crc >> 15 | crc << 17) + MASK_DELTA) & 0xFFFFFFFF


def join_crcs(first: int, second: int, second_length: int, polynomial: int) -> int:
    """The CRC of two pieces in a row: the first, times x^(8 * second_length), plus the second."""
    for bit in range(second_length.bit_length()):
        if first and second_length >> bit & 1:
            first = _multiply(first, _power(bit, polynomial), polynomial)
    return first ^ second


@cache
def _power(bit: int, polynomial: int) -> int:
    """x^(8 * 2^bit). The highest bit of a number stands for x^0."""
    if not bit:
        return 1 << 23
    root = _power(bit - 1, polynomial)
    return _multiply(root, root, polynomial)


def _multiply(left: int, right: int, polynomial: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        if left >> bit & 1:
            product ^= right
        right = right >> 1 ^ (polynomial if right & 1 else 0)
    return product


def join_adlers(first: int, second: int, second_length: int) -> int:
    carried = (first & 0xFFFF) - 1
    low = (carried + (second & 0xFFFF)) % _ADLER_MODULUS
    high = ((first >> 16) + (second >> 16) + carried * second_length) % _ADLER_MODULUS
    return high << 16 | low
