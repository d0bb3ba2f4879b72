"""Joining the parts of a shard inside an object store, so that they are not sent again."""

import os
import posixpath
from collections.abc import Callable, Sequence

from tfrec_cli.storage.base import Store

_LARGEST_COPIED_PART = 5 << 30
Part = tuple[str, int]  # a path and a size. Without a path, it stands for the tail


def join_objects(
    store: Store,
    parts: Sequence[Part],
    tail: bytes,
    merge: Callable[[str, list[str]], None],
    most_merged: int,
) -> str:
    """`merge` has the store make one object of up to `most_merged` others. Return the new path."""
    first = parts[0][0]
    if len(parts) == 1 and not tail:
        return first
    filled = [(path, size) for path, size in (*parts, ("", len(tail))) if size]
    can_merge = most_merged and all(size <= _LARGEST_COPIED_PART // 2 for _, size in parts)
    groups = _grouped(filled, store.smallest_part) if can_merge else [filled]
    pieces = [_joined_here(store, group, tail, first) for group in groups]
    while len(pieces) > 1:
        merge(joined := _name_beside(first), pieces[:most_merged])
        pieces[:most_merged] = [joined]
    return pieces[0]


def _grouped(parts: list[Part], smallest: int) -> list[list[Part]]:
    """A part that is too small for the store to join goes with those that follow it."""
    groups: list[list[Part]] = [[]]
    for part in parts:
        if groups[-1] and sum(size for _, size in groups[-1]) >= smallest:
            groups.append([])
        groups[-1].append(part)
    return groups


def _joined_here(store: Store, parts: list[Part], tail: bytes, beside: str) -> str:
    if len(parts) == 1 and parts[0][0]:
        return parts[0][0]
    with store.create(joined := _name_beside(beside)) as file:
        for path, size in parts:
            for start in range(0, size, store.read_size):
                stop = min(start + store.read_size, size)
                file.write(store.read_range(path, start, stop) if path else tail)
    return joined


def _name_beside(part: str) -> str:
    """A name that is new each time, as a worker that is presumed dead may still be writing."""
    return f"{posixpath.dirname(part)}/{os.urandom(10).hex()}.part.joined"
