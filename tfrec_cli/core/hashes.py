"""The 64-bit hashes by which a record and its source are known again. Datasets store them."""

from array import array
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as hash_of

from tfrec_cli.core.copynames import original_of
from tfrec_cli.core.text import as_bytes

__all__ = ["NO_NAME", "Hashes", "hash_of", "name_hash"]

NO_NAME = 2


def name_hash(name: str) -> int:
    """It is odd for a name that shows the image to be a copy, and the same for all such copies."""
    original = original_of(name)
    return hash_of(as_bytes(original or name)) & ~1 | bool(original) if name else NO_NAME


class Hashes(NamedTuple):
    """Some records, a column for each hash. A column is empty or 0 where it is not known."""

    record: "array[int]"  # of the payload
    source: "array[int]"  # of the sample's name, files and annotations; if empty, as `record`
    name: "array[int]"
    image: "array[int]"
    stored: "array[int]"  # of the record's image, if that is not the source's

    @classmethod
    def empty(cls) -> "Hashes":
        return cls(*(array("Q") for _ in cls._fields))

    def extend(self, other: "Hashes") -> None:
        for own, more in zip(self, other, strict=True):
            own.extend(more)
