"""The geometry of outlines: clipping them, joining them, and boxes around them.

A ring is an array of points x 2 whose last point leads back to its first. It encloses what the
even-odd rule says, as in pycocotools. So a hole can be a part of the ring around it, which reaches
it by a line that it runs along twice.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.geometry import MIN_SIDE, Window

Rings = Sequence[Array]  # one object, which is all that any of them encloses
FEWEST_POINTS = 3
_NUDGE = (1e-9, 3e-10)  # takes a point off a line that a ring runs along twice


def bounds_of(rings: Rings) -> Window:
    points = np.concatenate(rings)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, right, bottom


def bounds_of_each(objects: Sequence[Rings]) -> list[Window | None]:
    """All at once, as most are small. An object without rings has none."""
    counts = [sum(map(len, rings)) for rings in objects if rings]
    if not counts:
        return [None] * len(objects)
    points, starts = np.concatenate([*chain(*objects)]), [0, *accumulate(counts[:-1])]
    lows, highs = (pick.reduceat(points, starts).tolist() for pick in (np.minimum, np.maximum))
    found = ((*low, *high) for low, high in zip(lows, highs, strict=True))
    return [next(found) if rings else None for rings in objects]


def ring_around(corners: Window) -> Array:
    left, top, right, bottom = corners
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def overshoot(ring: Array) -> float:
    """How far a ring passes 0 to 1."""
    return float(max(-ring.min(), ring.max() - 1))


def enclosed_area(rings: Rings) -> float:
    import shapely

    parts = list(map(_enclosed, rings))
    return float((parts[0] if len(parts) == 1 else shapely.union_all(parts)).area)


def clipped(rings: Rings, noise: float = MIN_SIDE) -> tuple[list[Array], bool]:
    """The parts that lie within 0 to 1, and whether any was cut. A ring may fall apart.

    A point within `noise` of an edge is on it. Else a rounding error would leave a sliver there.
    """
    parts, is_cut = list[Array](), False
    for given in rings:
        edges = given.round().clip(0, 1)
        ring = np.where(np.abs(given - edges) <= noise, edges, given)
        if overshoot(ring) <= 0:  # it keeps its own points, in their order
            parts.append(ring)
            continue

        import shapely

        pieces = shapely.get_parts(_enclosed(ring).intersection(shapely.box(0, 0, 1, 1)))
        parts += (_as_ring(one).clip(0, 1) for one in pieces if one.area > noise * one.length / 4)
        is_cut = True
    return parts, is_cut


def with_holes(ring: Array, holes: Rings) -> Array:
    """Each hole is reached from the edge straight above it, so the highest hole comes first."""
    tops = ((hole, np.lexsort(hole.T)[0]) for hole in holes)
    for hole, top in sorted(tops, key=lambda one: one[0][one[1], 1]):
        (x, y), closed = hole[top], np.concatenate((ring, ring[:1]))
        is_left = closed[:, 0] <= x
        crossing = np.flatnonzero(is_left[1:] != is_left[:-1])
        (x0, y0), (x1, y1) = closed[crossing].T, closed[crossing + 1].T
        heights = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
        lowest = np.where(heights <= y + MIN_SIDE**2, heights, -np.inf).argmax()
        at, door = crossing[lowest] + 1, [(x, heights[lowest])]
        ring = np.concatenate((ring[:at], door, hole[top:], hole[: top + 1], door, ring[at:]))
    return ring


def joined(rings: Rings) -> Array:
    """One ring for all, which runs to each further part and back again."""
    if len(rings) > 1 and _overlap(rings):  # the even-odd rule would leave out what two share
        import shapely

        rings = list(map(_as_ring, shapely.get_parts(shapely.union_all([*map(_enclosed, rings)]))))
    whole, *others = sorted(rings, key=len, reverse=True)
    for ring in others:
        own = _nearest(ring, whole[_nearest(whole, ring.mean(axis=0))])
        at = _nearest(whole, ring[own])
        whole = np.concatenate((whole[: at + 1], ring[own:], ring[: own + 1], whole[at:]))
    return whole


def turned_box_around(rings: Rings) -> Array | None:
    """The rectangle of the least area, unless all points lie on one line."""
    import shapely

    box = shapely.oriented_envelope(shapely.linestrings(np.concatenate(rings)))
    return np.asarray(shapely.get_coordinates(box)[:4]) if box.area else None


def _overlap(rings: Rings) -> bool:
    import shapely

    parts = np.array(list(map(_enclosed, rings)))
    first, second = shapely.STRtree(parts).query(parts, "intersects")
    pairs = parts[first[first < second]], parts[second[first < second]]
    return not shapely.touches(*pairs).all()


def _nearest(ring: Array, point: Array) -> int:
    return int(np.square(ring - point).sum(axis=1).argmin())


def _enclosed(ring: Array) -> Any:
    """A ring that crosses or touches itself is no valid polygon to Shapely."""
    import shapely

    if (polygon := shapely.Polygon(ring)).is_valid:
        return polygon
    shapely.prepare(polygon)
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(polygon.exterior)]))
    probes = shapely.get_coordinates(shapely.point_on_surface(faces)) + _NUDGE
    return shapely.union_all(faces[shapely.contains_xy(polygon, probes)])


def _as_ring(polygon: Any) -> Array:
    import shapely

    ring, *holes = (shapely.get_coordinates(one)[:-1] for one in shapely.get_rings(polygon))
    return with_holes(ring, holes)
