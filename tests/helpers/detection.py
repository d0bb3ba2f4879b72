"""Small annotated sets in each format, and their records as TensorFlow reads them."""

import json
from pathlib import Path

import numpy as np

from tests.helpers.common import picture, shards, tf_examples, write
from tfrec_cli import convert as convert_with_workers

WIDTH, HEIGHT = 100, 80
CORNERS = ("xmin", "ymin", "xmax", "ymax")
CAT, DOG = ("cat", 10, 20, 50, 60), ("dog", 30, 8, 90, 40)


def convert(source, out="out", **options):
    return convert_with_workers(source, out, workers=1, overwrite=True, **options)


def photo(path, size=(WIDTH, HEIGHT)):
    return write(path, picture(*size, seed=list(str(path).encode(errors="replace"))))


def coco(images, /, **changes):
    """A COCO document from a dict of file name to objects, each a class name and four corners."""
    class_ids = {"cat": 1, "dog": 3}
    annotations = [
        {
            "image_id": number,
            "category_id": class_ids[name],
            "bbox": [xmin, ymin, xmax - xmin, ymax - ymin],
        }
        for number, objects in enumerate(images.values(), 1)
        for name, xmin, ymin, xmax, ymax in objects
    ]
    return {
        "images": [
            {"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for number, name in enumerate(images, 1)
        ],
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for name, number in class_ids.items()],
    } | changes


def write_json(path, document):
    return write(path, json.dumps(document))


def voc(*objects, filename="", size=(WIDTH, HEIGHT), extra=""):
    parts = [f"<filename>{filename}</filename>"]
    parts.append(f"<size><width>{size[0]}</width><height>{size[1]}</height></size>")
    for name, *corners in objects:
        sides = "".join(f"<{tag}>{n}</{tag}>" for tag, n in zip(CORNERS, corners, strict=True))
        parts.append(f"<object><name>{name}</name>{extra}<bndbox>{sides}</bndbox></object>")
    return f"<annotation>{''.join(parts)}</annotation>"


def yolo(*objects):
    rows = []
    for name, xmin, ymin, xmax, ymax in objects:
        x, y = (xmin + xmax) / 2 / WIDTH, (ymin + ymax) / 2 / HEIGHT
        width, height = (xmax - xmin) / WIDTH, (ymax - ymin) / HEIGHT
        rows.append(f"{['cat', 'dog'].index(name)} {x:f} {y:f} {width:f} {height:f}\n")
    return "".join(rows)


def records(split="", out="out"):
    """Each record by its file's name without the folders."""
    examples = tf_examples(shards(out, split))
    by_name = {Path(example["image/filename"][0].decode()).name: example for example in examples}
    assert len(by_name) == len(examples)
    return by_name


def pixel_boxes(example):
    width, height = example["image/width"][0], example["image/height"][0]
    fractions = np.array([example[f"image/object/bbox/{corner}"] for corner in CORNERS])
    return fractions.T * (width, height, width, height)


def objects_of(example):
    names = example["image/object/class/text"]
    boxes = pixel_boxes(example).round(2).tolist()
    return [(name.decode(), *box) for name, box in zip(names, boxes, strict=True)]


def objects(split="", out="out"):
    return {name: objects_of(example) for name, example in records(split, out).items()}
