"""64 bits for each feature of each record: equal for equal values, however they are written."""

import hashlib
import marshal
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_bytes
from tfrec_cli.records.block import RecordBlock

PAYLOAD = "(payload)"  # stands for the key of a record that is no Example
ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads a small number over all bits


def feature_digests(block: RecordBlock) -> dict[str, Array]:
    """By key, with 0 where a record lacks it."""
    found: dict[str, Array] = defaultdict(lambda: np.zeros(len(block), np.uint64))
    for key in block.keys:
        column = block.column(key)
        form = (column.counts * 8 + column.types).astype(np.uint64)
        found[key] = _mixed(digests_of(column.packed()) + form * ODD, key) * column.is_present
    for row, lists in block.sequences.items():
        for key, steps in lists.items():
            content = marshal.dumps(list(map(tuple, steps)), 2)
            found[key][row : row + 1] += _mixed(digests_of([content]), key)
    if rows := block.unparsed:
        found[PAYLOAD][rows] = digests_of(map(block.payload, rows))
    return dict(found)


def digests_of(values: Iterable[bytes]) -> Array:
    listed = list(values)
    known = {one: hashlib.sha1(one, usedforsecurity=False).digest()[:8] for one in set(listed)}
    return np.frombuffer(b"".join(map(known.__getitem__, listed)), np.uint64)


def _mixed(digests: Array, key: str) -> Array:
    """A record's digests are added up, and must not cancel when two keys swap their values."""
    mixed = (digests ^ digests_of([as_bytes(key)])) * ODD
    return np.asarray((mixed ^ mixed >> np.uint64(32)) * ODD | np.uint64(1))
