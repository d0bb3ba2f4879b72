"""What a schema is given, and what it must say about itself."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tfrec_cli.core.text import as_bytes
from tfrec_cli.images.recipe import Stored
from tfrec_cli.records.example import Feature

Features = dict[str, Feature]


class Item(NamedTuple):
    """All that goes into one record."""

    filename: str
    picture: Stored | None
    label: int | None = None
    label_name: str | None = None  # None where the classes are only numbers
    objects: list[tuple[int, str]] | None = None  # the id and name of each box's class
    source_id: str = "0"
    with_instances: bool = False


class Schema(NamedTuple):
    build: Callable[[Item], Features]
    roles: Mapping[str, str]  # key: what it means, as the manifest records it
    first_label: int = 0
    formats: tuple[str, ...] = ("jpeg", "png")
    allows_raw: bool = False
    needs: str | None = None  # "labels", "boxes" or "masks"


def number(value: int) -> Feature:
    return Feature("int64", (value,))


def blob(value: bytes) -> Feature:
    return Feature("bytes", (value,))


def text(value: str) -> Feature:
    return Feature("bytes", (as_bytes(value),))


def texts(many: Iterable[str]) -> Feature:
    return Feature("bytes", list(map(as_bytes, many)))
