"""FeatureSpec as a manifest holds it, and roles that have several keys."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import REPOSITORY, manifest, tf_write, write
from tests.helpers.detection import CAT, coco, convert, photo, write_json
from tests.helpers.reading import deep_findings, extracted, extracted_pixels, inspected, pixels
from tfrec_cli import batches, read, shard
from tfrec_cli.dataset.features import feature_as_json, feature_from_json

RELEASED = manifest(REPOSITORY / "tests/released/1.0")["features"]


@pytest.mark.parametrize(
    "stored",
    [
        *RELEASED.values(),
        {"type": "float", "role": "xmin", "list": True},
        {"type": "int64", "role": "column", "list": True, "optional": True},
        {"type": "int64", "role": "label", "list": True, "per_object": False},
        {"type": "bytes", "role": "mask", "encoding": "png", "shape": [4, None], "dtype": None},
        {"type": "int64", "role": "paired_height", "image": "depth", "of a later version": [1]},
    ],
)
def test_a_manifests_entry_is_written_back_as_it_was(stored):
    assert json.dumps(feature_as_json(feature_from_json("key", stored))) == json.dumps(stored)


def test_a_renamed_list_of_objects_is_a_list_to_every_reader():
    photo("a.jpg")
    convert(write_json("a.json", coco({"a.jpg": [CAT]})), rename="image/object/area=area")
    (area,) = next(read("out"))["area"]
    assert next(batches("out", 1))["area"][0].tolist() == [area]
    result = inspected("out", head=1, code="tf")
    assert result.head[0]["area"] == [area]
    assert '"area": tf.io.RaggedFeature' in result.code
    extracted("out", "a.jsonl")
    assert json.loads(Path("a.jsonl").read_text())["area"] == [area]


def test_each_of_two_images_in_a_manifest_has_its_own_size():
    colour, depth = pixels(16, 12), pixels(8, 6, mode="L")
    record = {"rgb": colour.tobytes(), "h": 12, "w": 16, "depth": depth.tobytes(), "dh": 6, "dw": 8}
    shard(tf_write("a.tfrecord", [record]), "two", workers=1)
    raw = {"type": "bytes", "role": "image", "encoding": "raw", "dtype": "uint8"}
    features = {
        "rgb": raw,
        "depth": raw,
        "h": {"type": "int64", "role": "height"},
        "w": {"type": "int64", "role": "width"},
        "dh": {"type": "int64", "role": "height", "image": "depth"},
        "dw": {"type": "int64", "role": "width", "image": "depth"},
    }
    write("two/manifest.json", json.dumps(manifest("two") | {"features": features}))
    assert deep_findings("two") == []
    batch = next(batches("two", 1))
    assert np.array_equal(batch["rgb"][0], colour) and np.array_equal(batch["depth"][0], depth)
    extracted("two")
    assert [image.shape for image in extracted_pixels()] == [colour.shape, depth.shape]
