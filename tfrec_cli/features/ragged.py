"""Lists that have any number of values for each object, and the lists that count them."""

import functools
from itertools import islice

from tfrec_cli.features import kinds_beside_boxes
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.example import Example


@functools.lru_cache(maxsize=64)
def ragged_keys(spec: RecordSpec) -> dict[str, str | None]:
    """The key of each such list, and that of the list which counts its values."""
    own: dict[str, str | None] = {}
    for kind in kinds_beside_boxes(spec).values():
        pairs = ((spec.key(role), spec.key(counts)) for role, counts in kind.counted_by.items())
        own |= {key: counts for key, counts in pairs if key}
        # The outermost counts have one value for each object.
        own |= dict.fromkeys(spec.keys({*kind.counted_by.values()} - {*kind.counted_by}), "")
    return own


def partial_kinds(spec: RecordSpec) -> list[FeatureKind]:
    """Those of which records lack such a list, or one that counts it."""
    return [
        kind
        for kind in kinds_beside_boxes(spec).values()
        if not all(map(spec.key, (*kind.counted_by, *kind.counted_by.values())))
    ]


def values_per_object(example: Example, spec: RecordSpec, key: str) -> list[int] | None:
    """How many of a list's values each object has, or None if the counts do not add up."""
    length, counts_key = len(example.values(key)), ragged_keys(spec)[key]
    if counts_key == "":
        return [1] * length
    counts = example.values(counts_key)
    if not counts_key or not all(isinstance(count, int) and count >= 0 for count in counts):
        return None
    groups, rest = values_per_object(example, spec, counts_key), iter(counts)
    if groups is None or sum(counts) != length:
        return None
    return [sum(islice(rest, size)) for size in groups]
