"""Inputs and helpers for the tests of inspect, extract and verify --deep."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, picture, tensorflow, tf_feature
from tfrec_cli import verify
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.ops.extract import command as extract
from tfrec_cli.ops.inspect import command as inspect

CORNERS = ("xmin", "ymin", "xmax", "ymax")
LANGUAGES = ["tf", pytest.param("torch", marks=pytest.mark.torch)]  # of `inspect --code`


def pixels(width=48, height=32, seed=0, mode="RGB"):
    return np.atleast_3d(picture(width, height, seed, mode))


def jpeg(seed=0, width=48, height=32):
    return encoded(picture(width, height, seed))


def png(array):
    return encoded(Image.fromarray(array), "PNG")


def opened(path):
    with Image.open(path) as image:
        return np.atleast_3d(image)


def detection(seed=0, boxes=((0.25, 0.25, 0.75, 0.5),), **changes):
    """A record for the Object Detection API. Changes go by the end of their key."""
    record = {
        "image/encoded": jpeg(seed),
        "image/filename": f"{seed}.jpg",
        "image/height": 32,
        "image/width": 48,
        "image/object/class/label": [1] * len(boxes),
        "image/object/class/text": ["cat"] * len(boxes),
    }
    for place, corner in enumerate(CORNERS):
        record[f"image/object/bbox/{corner}"] = [box[place] for box in boxes]
    return {key: changes.get(key.rpartition("/")[2], value) for key, value in record.items()}


def sequence_example(context, lists):
    train = tensorflow().train
    steps = {key: train.FeatureList(feature=map(tf_feature, one)) for key, one in lists.items()}
    return train.SequenceExample(
        context=train.Features(feature={key: tf_feature(one) for key, one in context.items()}),
        feature_lists=train.FeatureLists(feature_list=steps),
    ).SerializeToString()


def inspected(dataset, **options):
    return inspect.run(inspect.InspectOptions(dataset, **options), Listener())


def run_reader(dataset, language):
    module = {}
    exec(inspected(dataset, code=language).code, module)
    return list(module["dataset"]())


def extracted(dataset, out="out", **options):
    return extract.run(extract.ExtractOptions(dataset, out, **options), Listener())


def deep_findings(dataset, **options):
    return verify(dataset, deep=True, workers=1, **options).findings


def metadata(folder="out"):
    return [json.loads(line) for line in Path(folder, "metadata.jsonl").read_text().splitlines()]


def extracted_pixels(folder="out", column="file_name"):
    return [opened(Path(folder, row[column])) for row in metadata(folder)]


def same_arrays(first, second):
    return len(first) == len(second) and all(map(np.array_equal, first, second))
