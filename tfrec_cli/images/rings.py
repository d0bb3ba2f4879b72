"""The geometry of outlines: clipping them, tracing them from masks, and boxes around them.

A ring is an array of points x 2 whose last point leads back to its first. It encloses what the
even-odd rule says, as in pycocotools. So a hole can be a part of the ring around it, which reaches
it by a line that it runs along twice.
"""

from collections.abc import Callable, Sequence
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


def ring_around(corners: Window) -> Array:
    left, top, right, bottom = corners
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def overshoot(ring: Array) -> float:
    """How far a ring passes 0 to 1."""
    return float(max(-ring.min(), ring.max() - 1))


def clipped(rings: Rings) -> tuple[list[Array], float]:
    """The parts that lie within 0 to 1, and their share of the area. A ring may fall apart."""
    if all(overshoot(ring) <= MIN_SIDE for ring in rings):
        return [ring.clip(0, 1) for ring in rings], 1.0

    import shapely

    parts, before, after = list[Array](), 0.0, 0.0
    for ring in rings:
        whole = _enclosed(ring)
        before += whole.area
        if overshoot(ring) <= MIN_SIDE:  # it keeps its own points, in their order
            parts.append(ring.clip(0, 1))
            after += whole.area
            continue
        for piece in shapely.get_parts(whole.intersection(shapely.box(0, 0, 1, 1))):
            if piece.area > MIN_SIDE * piece.length:  # else it only touches the edge
                parts.append(_as_ring(piece).clip(0, 1))
                after += piece.area
    return parts, after / before if before else 0.0


def traced(mask: Array) -> list[Array]:
    """Rings along the edges of a mask's pixels. pycocotools draws the very same mask from them."""
    import shapely

    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return []
    inside = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] != 0, 1)
    # Where four pixels meet, the outline turns once, or twice if they are set like a chessboard.
    upper_left, upper_right, lower_left = inside[:-1, :-1], inside[:-1, 1:], inside[1:, :-1]
    turns_once = upper_left ^ upper_right ^ lower_left ^ inside[1:, 1:]
    is_corner = turns_once | ((upper_left != upper_right) & (upper_left != lower_left))
    places = np.flatnonzero(is_corner)
    down, across = np.divmod(places.repeat(2 - turns_once.ravel()[places]), is_corner.shape[1])
    corners = np.c_[across, down]
    # Along each row and each column, every second gap between two corners is an edge.
    edges = np.r_[corners, corners[across.argsort(kind="stable")]].reshape(-1, 2, 2)
    faces = _faces(shapely.linestrings(edges), lambda x, y: inside[np.intp(y) + 1, np.intp(x) + 1])
    rings = [np.add(_as_ring(face), (columns[0], rows[0])) for face in faces]
    return sorted(rings, key=lambda ring: (ring[:, 1].min(), ring[:, 0].min()))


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
    lines = shapely.get_parts(shapely.union_all(polygon.exterior))
    return shapely.union_all(_faces(lines, lambda x, y: shapely.contains_xy(polygon, x, y)))


def _faces(lines: Array, is_inside: Callable[[Array, Array], Array]) -> Any:
    """The polygons between some lines, which meet only at their ends, that belong to an object."""
    import shapely

    faces = shapely.get_parts(shapely.polygonize(lines))
    return faces[is_inside(*(shapely.get_coordinates(shapely.point_on_surface(faces)) + _NUDGE).T)]


def _as_ring(polygon: Any) -> Array:
    """Each hole is reached from the edge straight above it, so the highest hole comes first."""
    import shapely

    ring, *holes = (shapely.get_coordinates(one)[:-1] for one in shapely.get_rings(polygon))
    holes = [np.roll(hole, -np.lexsort(hole.T)[0], axis=0) for hole in holes]
    for hole in sorted(holes, key=lambda hole: hole[0, 1]):
        (x, y), ends = hole[0], np.roll(ring, -1, axis=0)
        crossing = np.flatnonzero((ring[:, 0] <= x) != (ends[:, 0] <= x))
        (x0, y0), (x1, y1) = ring[crossing].T, ends[crossing].T
        heights = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
        lowest = np.where(heights <= y + MIN_SIDE**2, heights, -np.inf).argmax()
        after, door = crossing[lowest] + 1, [(x, heights[lowest])]
        ring = np.concatenate((ring[:after], door, hole, hole[:1], door, ring[after:]))
    return np.asarray(ring)
