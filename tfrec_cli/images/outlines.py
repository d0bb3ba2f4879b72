"""COCO's segmentations (polygons and both kinds of run lengths) to and from masks."""

import json
import warnings
from typing import Any

import numpy as np

from tfrec_cli.core.errors import SampleError, require
from tfrec_cli.core.sample import Array
from tfrec_cli.images.resize import Size

_FARTHEST = 10  # times the longer side: pycocotools' memory grows with the coordinates


def rasterize(outline: str | None, size: Size, *, relative: bool) -> Array:
    """One object's mask of 0 and 1, exactly as pycocotools draws it."""
    try:
        shape = json.loads(outline or "[]")
        if isinstance(shape, dict):
            return _from_runs(shape, size)
        return _from_polygons(shape, size, relative=relative)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise SampleError(f"an object's segmentation is unusable: {error}", "bad-mask") from error


def run_lengths(mask: Array) -> dict[str, Any]:
    """COCO's uncompressed form: runs down the columns, starting with a run of background."""
    flat = np.concatenate(([False], mask.ravel(order="F") != 0))
    edges = np.flatnonzero(flat[1:] != flat[:-1])
    return {"size": list(mask.shape), "counts": np.diff([0, *edges, mask.size]).tolist()}


def _from_polygons(polygons: list[Any], size: Size, *, relative: bool) -> Array:
    coco = require("pycocotools.mask", "coco", "working with instance masks")
    if polygons and isinstance(polygons[0], int | float):
        polygons = [polygons]
    scale = size if relative else (1, 1)
    outlines = [np.array(polygon, float).reshape(-1, 2) * scale for polygon in polygons]
    outlines = [points for points in outlines if len(points) >= 3]  # two would be taken for a box
    if not outlines:
        raise ValueError("it has no polygon; without --instance-masks, its box is enough")
    if not all((np.abs(points) < _FARTHEST * max(size)).all() for points in outlines):
        raise ValueError("a point lies far outside the image")
    width, height = size
    runs = coco.frPyObjects([points.ravel().tolist() for points in outlines], height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return np.asarray(coco.decode(coco.merge(runs)))


def _from_runs(shape: dict[str, Any], size: Size) -> Array:
    """pycocotools is not used here: it leaves a mask uninitialised where the runs stop short."""
    width, height = size
    if shape.get("size") != [height, width]:
        raise ValueError(
            f"its size {shape.get('size')!r:.40} is not the image's [{height}, {width}]"
        )
    counts = shape.get("counts") or []
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("its runs do not add up to the image's size")
    colours = (np.arange(len(runs)) % 2).astype(np.uint8)
    return np.repeat(colours, np.array(runs, np.int64)).reshape(width, height).T


def _unpacked(text: str) -> list[int]:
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
