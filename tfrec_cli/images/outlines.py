"""COCO's segmentations (polygons and both kinds of run lengths) to and from masks."""

import json
import warnings
from typing import Any

import numpy as np

from tfrec_cli.errors import SampleError
from tfrec_cli.extras import require
from tfrec_cli.images.pixels import Array


def _coco() -> Any:
    return require("pycocotools.mask", "coco", "working with instance masks")


def rasterize(outline: str | None, size: tuple[int, int], *, relative: bool) -> Array:
    width, height = size
    coco, shape = _coco(), json.loads(outline or "[]")
    try:
        if isinstance(shape, list):
            scale = size if relative else (1, 1)
            # pycocotools takes four numbers for a box, and its memory follows the coordinates.
            points = [np.reshape(np.array(p, float), (-1, 2)) * scale for p in shape if len(p) >= 6]
            if not points:
                raise ValueError("it has no polygon")
            if not all((np.abs(polygon) < 100 * max(size)).all() for polygon in points):
                raise ValueError("a point lies far outside the image")
            runs = coco.merge(coco.frPyObjects([p.ravel().tolist() for p in points], height, width))
        elif list(shape["size"]) != [height, width]:
            raise ValueError(f"its size {shape['size']} is not the image's [{height}, {width}]")
        elif isinstance(shape["counts"], list):
            if sum(shape["counts"]) != width * height:
                raise ValueError("its runs do not add up to the image's size")
            runs = coco.frPyObjects(shape, height, width)
        else:
            runs = shape
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return np.asarray(coco.decode(runs))
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise SampleError(f"an object's segmentation is unusable: {error}", "bad-mask") from error


def run_lengths(mask: Array) -> dict[str, Any]:
    """COCO's uncompressed form: runs down the columns, starting with a run of background."""
    flat = np.concatenate(([False], mask.ravel(order="F") != 0))
    edges = np.flatnonzero(flat[1:] != flat[:-1])
    return {"size": list(mask.shape), "counts": np.diff([0, *edges, mask.size]).tolist()}
