"""An object's segmentation, as sources give it and exports write it: COCO's polygons or runs.

A list of polygons may also hold patches, which `_from_patch` reads.
"""

import base64
from functools import reduce
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import size_text
from tfrec_cli.images.arrayfiles import class_values, open_mask
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.resize import nearest
from tfrec_cli.images.rings import FEWEST_POINTS, Rings
from tfrec_cli.images.scene import cut
from tfrec_cli.images.tracing import run_bounds, traced

_FARTHEST = 10  # times the longer side: pycocotools' memory grows with the coordinates


class NoOutline(SampleError):
    """An object has only its box."""


class Segmentation(NamedTuple):
    """One object's, on an image of a known size."""

    polygons: Rings  # in pixels, and some maybe of too few points
    bounds: Array | None  # of the runs of its painted pixels, as `run_bounds` gives them
    size: Size

    @classmethod
    def of(cls, given: Any, size: Size, *, relative: bool = False) -> Self:
        """From JSON, or from what that holds. With `relative`, points are fractions."""
        try:
            shape = _parsed(given) if isinstance(given, str) else given or []
            if isinstance(shape, dict):
                return cls([], _bounds_in(shape, size), size)
            masks = [_from_patch(piece, size) for piece in shape if isinstance(piece, dict)]
            lists = [piece for piece in shape if not isinstance(piece, dict)]
            if lists and isinstance(lists[0], int | float):
                lists = [lists]
            elif len(lists) >= FEWEST_POINTS and all(len(one) == 2 for one in lists):
                lists = [lists]  # the points of one ring
            polygons = list(map(_points, lists))
            bounds = run_bounds(reduce(np.maximum, masks)) if masks else None
            return cls([one * size for one in polygons] if relative else polygons, bounds, size)
        except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise _unusable(error) from error

    @property
    def _enclosing(self) -> list[Array]:
        return [points for points in self.polygons if len(points) >= FEWEST_POINTS]

    @property
    def rings(self) -> list[Array]:
        """The polygons that enclose anything, and the outlines of the masks."""
        own = self._enclosing
        return own if self.bounds is None else own + traced(self.bounds, self.size[1])

    def mask(self) -> Array:
        """Of 0 and 1, exactly as pycocotools draws it."""
        polygons = self._enclosing
        if not polygons and self.bounds is None:
            raise NoOutline(
                "an object's segmentation is unusable: it has no polygon; "
                "without --instance-masks, its box is enough",
                "bad-mask",
            )
        parts = [_from_polygons(polygons, self.size) if polygons else None, self.bounds]
        return reduce(np.maximum, (_filled(one, self.size) for one in parts if one is not None))


def run_lengths(mask: Array) -> dict[str, Any]:
    """COCO's uncompressed form: runs down the columns, starting with a run of background."""
    counts = np.diff(run_bounds(mask), prepend=0, append=mask.size).tolist()
    return {"size": list(mask.shape), "counts": counts if counts[-1] else counts[:-1]}


def _unusable(cause: object) -> SampleError:
    return SampleError(f"an object's segmentation is unusable: {cause}", "bad-mask")


def _points(numbers: Any) -> Array:
    try:
        return np.array(numbers, float).reshape(-1, 2)
    except (ValueError, TypeError) as error:
        raise ValueError(f"expected pairs of x and y, not {numbers!r:.60}") from error


def _parsed(text: str) -> Any:
    return msgspec.json.decode(text or "[]") or []


def _from_polygons(polygons: Rings, size: Size) -> Array:
    coco = require("pycocotools.mask", "coco", "drawing masks from polygons")
    if not all((np.abs(points) < _FARTHEST * max(size)).all() for points in polygons):
        raise _unusable("a point lies far outside the image")
    width, height = size
    runs = coco.frPyObjects([points.ravel().tolist() for points in polygons], height, width)
    return _bounds_in(
        {"size": [height, width], "counts": coco.merge(runs)["counts"].decode()}, size
    )


def _from_patch(piece: dict[str, Any], size: Size) -> Array:
    """A rectangle of the image, with its pixels as a PNG, or as runs along its rows."""
    if "patch" not in piece:
        return _filled(_bounds_in(piece, size), size)
    left, top, width, height = piece["patch"]
    if piece.get("size", [size[1], size[0]]) != [size[1], size[0]]:
        raise ValueError(
            f"it was painted on {size_text(piece['size'][::-1])}, and not on this size"
        )
    if not 0 < width * height <= _FARTHEST * size[0] * size[1]:
        raise ValueError("it is empty, or far larger than the image")
    if "png" in piece:
        opened = open_mask(base64.b64decode(piece["png"]), None, _FARTHEST * size[0] * size[1])
        inside = nearest((class_values(opened) != 0).astype(np.uint8), (width, height))
    else:
        runs = [int(run) for run in piece.get("runs", "").split(",")]
        bounds = _bounds_in({"size": [width, height], "counts": runs}, (height, width))
        inside = _filled(bounds, (height, width)).T
    return cut(inside, -left, -top, size, 0)


def _bounds_in(shape: dict[str, Any], size: Size) -> Array:
    """pycocotools is not used here: it leaves a mask uninitialised where the runs stop short."""
    width, height = size
    if shape.get("size") != [height, width]:
        raise ValueError(
            f"its size {shape.get('size')!r:.40} is not the image's [{height}, {width}]"
        )
    counts = shape.get("counts") or []
    runs = _decompressed_runs(counts) if isinstance(counts, str) else counts
    if sum(runs) != width * height or (lengths := np.fromiter(runs, int, len(runs))).min() < 0:
        raise ValueError("its runs do not add up to the image's size")
    ends: Array = lengths[: len(runs) // 2 * 2].cumsum()
    if lengths[1 : len(ends)].all():
        return ends
    places, repeats = np.unique(ends, return_counts=True)  # an empty run joins its neighbours
    return places.compress(repeats % 2)


def _filled(bounds: Array, size: Size) -> Array:
    """Only the object's own pages are touched, so a small one in a large image costs little."""
    (width, height), edges = size, bounds.tolist()
    flat = np.zeros(width * height, np.uint8)
    for start, stop in zip(edges[0::2], edges[1::2], strict=False):
        flat[start:stop] = 1
    return flat.reshape(width, height).T


def _decompressed_runs(text: str) -> list[int]:
    """Compressed runs: signed numbers, five bits a character, low bits first."""
    runs: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        if not 0 <= bits < 64 or shift > 64:
            raise ValueError("its counts are not compressed run lengths")
        number |= (bits & 0x1F) << shift
        shift += 5
        if bits & 0x20:  # more follows
            continue
        if bits & 0x10:
            number -= 1 << shift
        # From the fourth on, each is a difference from the last run of its colour.
        runs.append(number + runs[-2] if len(runs) > 2 else number)
        number = shift = 0
    return runs
