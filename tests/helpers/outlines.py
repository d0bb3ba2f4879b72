"""Sets with outlines, and their records and masks as TensorFlow and pycocotools see them."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_masks

from tests.helpers.detection import HEIGHT, WIDTH, coco, photo, write_json

POLYGON = "image/object/polygon/"
TRIANGLE = [10.25, 10.5, 60.75, 12.0, 30.1, 50.9]
# It opens to the right, so that a cut through both arms gives two parts.
CLAMP = [20, 10, 90, 10, 90, 25, 35, 25, 35, 55, 90, 55, 90, 70, 20, 70]
DIAMOND = [50, 20, 70, 40, 50, 60, 30, 40]


def square(left, top, side):
    return [left, top, left + side, top, left + side, top + side, left, top + side]


def runs_of(mask):
    """COCO's compressed run lengths."""
    runs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return runs | {"counts": runs["counts"].decode()}


def drawn(segmentation, size=(WIDTH, HEIGHT)):
    width, height = size
    if not len(segmentation):
        return np.zeros((height, width), bool)
    if isinstance(segmentation, list):
        flat = [np.ravel(ring).astype(float).tolist() for ring in segmentation]
        runs = coco_masks.merge(coco_masks.frPyObjects(flat, height, width))
    elif isinstance(segmentation["counts"], list):
        runs = coco_masks.frPyObjects(segmentation, height, width)
    else:
        runs = segmentation
    return coco_masks.decode(runs).astype(bool)


def annotation(segmentation, category=1, **more):
    if isinstance(segmentation, dict):
        box = coco_masks.toBbox(runs_of(drawn(segmentation))).tolist()
    else:
        points = np.concatenate(segmentation).reshape(-1, 2)
        box = [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
    return {
        "image_id": 1,
        "category_id": category,
        "bbox": box,
        "segmentation": segmentation,
    } | more


def coco_set(*annotations, root="set", name="a.jpg"):
    """One image. Cats are 1, and dogs 3."""
    photo(f"{root}/{name}")
    write_json(f"{root}/instances.json", coco({name: ()}, annotations=annotations))
    return root


def outlines_of(example, size=None):
    """The rings of each object, in pixels."""
    size = size or (example["image/width"][0], example["image/height"][0])
    points = iter(np.c_[example[POLYGON + "x"], example[POLYGON + "y"]].astype(float) * size)
    rings = (np.array(list(islice(points, count))) for count in example[POLYGON + "ring_size"])
    found = [list(islice(rings, count)) for count in example[POLYGON + "num"]]
    assert len(found) == len(example["image/object/bbox/xmin"])
    assert next(points, None) is None
    return found


def flat(rings):
    return [np.ravel(ring).round(2).tolist() for ring in rings]


def exported_annotations(folder):
    (path,) = Path(folder).glob("annotations/*.json")
    return json.loads(path.read_text())["annotations"]


def yolo_rows(folder, size=(WIDTH, HEIGHT)):
    """The class and the points of each row, in pixels."""
    (path,) = Path(folder).glob("labels/*/*.txt")
    rows = [line.split() for line in path.read_text().splitlines()]
    return [(int(row[0]), np.array(row[1:], float).reshape(-1, 2) * size) for row in rows]
