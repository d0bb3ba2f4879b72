"""From a mask to rings along the edges of its pixels, and back.

pycocotools draws the very same mask from these rings.
"""

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.rings import Rings, with_holes


def run_bounds(mask: Array) -> Array:
    """Where each run of set pixels starts and stops, with pixels counted down the columns."""
    flat = np.concatenate(([False], mask.ravel(order="F") != 0, [False]))
    return np.flatnonzero(flat[1:] != flat[:-1])


def traced(bounds: Array, height: int) -> list[Array]:
    """A ring for each set of pixels that share sides. `bounds` are as `run_bounds` gives them."""
    if not len(bounds):
        return []
    x, tops, bottoms = _in_columns(bounds, height)
    # A run has an edge one pixel wide at each end. Neighbours among these make the level edges.
    across, down = np.concatenate((x, x)), np.concatenate((bottoms, tops))
    is_top, stride = np.arange(len(down)) >= len(x), x[-1] + 2
    order = (keys := (is_top * (height + 1) + down) * stride + across).argsort(kind="stable")
    is_first = np.diff(keys[order], prepend=-2) > 1
    firsts, lasts = order[is_first], order[np.append(is_first[1:], True)]
    left, right, y, is_top = across[firsts], across[lasts] + 1, down[firsts], is_top[firsts]
    # Rings go clockwise. Down each line between columns, the nth end leads to the nth start.
    starts, ends = np.where(is_top, left, right), np.where(is_top, right, left)
    following = np.empty(len(y), int)
    by_end, by_start = ((one * (height + 1) + y).argsort(kind="stable") for one in (ends, starts))
    following[by_end] = by_start
    edge_of = np.empty(len(order), int)
    edge_of[order] = is_first.cumsum() - 1

    corners = np.stack((starts, y, ends, y), axis=1).astype(float)
    owners, parts = np.empty(len(y), int), list[list[Array]]()
    for edges in _cycles(following.tolist(), y.argsort(kind="stable").tolist()):
        if is_top[highest := edges[0]]:
            owner = len(parts)
            parts.append([])
        else:  # a hole belongs where the other end of the run above it does
            owner = owners[edge_of[firsts[highest] + len(x)]]
        owners[edges] = owner
        parts[owner].append(corners[edges].reshape(-1, 2))
    return [with_holes(outer, holes) for outer, *holes in parts]


def untraced(rings: Rings, size: Size) -> Array | None:
    """The mask that `traced` has made these rings of, if they run along the edges of pixels."""
    (width, height), mask = size, np.zeros(size[::-1], bool)
    for ring in rings:
        starts, ends = ring.astype(int), np.roll(ring, -1, axis=0).astype(int)
        if (starts != ring).any() or (starts != ends).all(axis=1).any():
            return None
        (left, top), (right, bottom) = starts.min(axis=0), starts.max(axis=0)
        if min(left, top) < 0 or right > width or bottom > height:
            return None
        # Each end of a level edge flips all that lies below it and to its right.
        level = np.r_[starts, ends][np.tile(starts[:, 1] == ends[:, 1], 2)] - (left, top)
        flips = np.zeros((bottom - top + 1, right - left + 1), np.uint8)
        np.add.at(flips, (level[:, 1], level[:, 0]), 1)
        inside = flips.cumsum(axis=0, dtype=np.uint8).cumsum(axis=1, dtype=np.uint8) % 2 == 1
        mask[top:bottom, left:right] |= inside[:-1, :-1]
    return mask


def _in_columns(bounds: Array, height: int) -> tuple[Array, Array, Array]:
    """The column, the top and the bottom of each run, cut where it goes on in the next column."""
    seams = np.arange(bounds[0] // height + 1, (bounds[-1] - 1) // height + 1) * height
    is_within = bounds.searchsorted(seams) & bounds.searchsorted(seams, "right") & 1 == 1
    starts, stops = np.sort(np.append(bounds, seams[is_within].repeat(2))).reshape(-1, 2).T
    columns, tops = np.divmod(starts, height)
    return columns, tops, tops + stops - starts


def _cycles(following: list[int], order: list[int]) -> list[Array]:
    """Each begins with its member that is first in `order`."""
    cycles = []
    for member in order:
        if following[member] >= 0:
            cycle = []
            while (after := following[member]) >= 0:
                cycle.append(member)
                following[member], member = -1, after
            cycles.append(np.array(cycle))
    return cycles
