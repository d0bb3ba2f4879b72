"""What an edit does to each record."""

from collections.abc import Mapping
from typing import NamedTuple

from tfrec_cli.core.values import ValueType
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.records.example import Feature


class Edits(NamedTuple):
    """What is done to records that keep their own keys."""

    recipe: Recipe | None  # as given, if pixels change: each image keeps its own form by default
    renumbers: bool  # some class is renamed, left out or given another id
    class_count: int | None  # the length of a one-hot label, if that changes
    joined: Mapping[str, ValueType]  # the features that `--join` gives
    new_keys: Mapping[str, str | None]  # of the features that are renamed, or with None, left out
    constants: Mapping[str, Feature]
    tracks_ids: bool
    mask_values: Mapping[int, Mapping[int, int]]  # by source, the values of masks that change
    unchecked: frozenset[int]  # the sources whose images tfrec has never decoded
