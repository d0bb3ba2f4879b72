"""Each schema, parsed in TensorFlow with the features that its consumer asks for."""

import hashlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    class_folders,
    manifest,
    mean_difference,
    picture,
    shards,
    tensorflow,
    tf_payloads,
    write,
)
from tests.helpers.detection import CAT, DOG, HEIGHT, WIDTH, coco, convert, photo, write_json
from tfrec_cli.core.errors import UsageError


def parsed(one, many=(), sort_by="image/filename"):
    """`one` and `many` map keys to type names. No key has a default, so each must be there."""
    tf = tensorflow()
    spec = {key: tf.io.FixedLenFeature((), getattr(tf, kind)) for key, kind in one.items()}
    spec |= {key: tf.io.VarLenFeature(getattr(tf, kind)) for key, kind in dict(many).items()}
    examples = [tf.io.parse_single_example(data, spec) for data in tf_payloads(shards("out"))]
    plain = [{k: getattr(v, "values", v).numpy() for k, v in e.items()} for e in examples]
    return sorted(plain, key=lambda example: example[sort_by])


CORE = {
    "image/encoded": "string",
    "image/format": "string",
    "image/filename": "string",
    "image/height": "int64",
    "image/width": "int64",
}
BOXES = {f"image/object/bbox/{side}": "float32" for side in ("ymin", "xmin", "ymax", "xmax")}


def test_detection_has_what_the_object_detection_api_model_garden_and_efficientdet_read():
    tf, image = tensorflow(), photo("a.jpg")
    photo("b.png")
    document = coco({"a.jpg": [CAT, DOG], "b.png": []})
    document["images"][1]["id"] = "no number"
    convert(write_json("coco.json", document))
    per_object = {"class/label": "int64", "class/text": "string", "area": "float32"}
    per_object |= {"is_crowd": "int64", "difficult": "int64", "truncated": "int64"}
    lists = BOXES | {f"image/object/{key}": kind for key, kind in per_object.items()}
    full, empty = parsed(CORE | {"image/source_id": "string", "image/key/sha256": "string"}, lists)

    assert full["image/encoded"] == image.read_bytes()
    assert full["image/key/sha256"].decode() == hashlib.sha256(image.read_bytes()).hexdigest()
    assert (full["image/format"], empty["image/format"]) == (b"jpeg", b"png")
    assert (full["image/width"], full["image/height"]) == (WIDTH, HEIGHT)
    stacked = np.stack([full[key] for key in BOXES], axis=-1)
    assert np.allclose(stacked, [[0.25, 0.1, 0.75, 0.5], [0.1, 0.3, 0.5, 0.9]])
    assert full["image/object/class/label"].tolist() == [1, 3]
    assert full["image/object/class/text"].tolist() == [b"cat", b"dog"]
    assert {(len(full[key]), len(empty[key])) for key in lists} == {(2, 0)}
    ids = tf.strings.to_number([full["image/source_id"], empty["image/source_id"]], tf.int64)
    assert len(set(ids.numpy())) == 2


def test_imagenet_is_always_jpeg_and_counts_from_one():
    tf = tensorflow()
    class_folders(each=1)
    write("photos/dog/1.png", picture(mode="RGBA"))
    write("photos/dog/2.jpg", picture(mode="CMYK"))
    write("photos/dog/3.jpg", picture(mode="L"))
    assert convert("photos", schema="imagenet").classes == {"cat": 1, "dog": 2}
    one = {"image/class/label": "int64", "image/channels": "int64", "image/colorspace": "string"}
    one |= {"image/class/text": "string", "image/class/synset": "string"}
    examples = parsed(CORE | one, BOXES)
    assert [example["image/class/label"] for example in examples] == [1, 2, 2, 2, 2]
    for example in examples:
        data, name = example["image/encoded"], example["image/filename"].decode()
        assert example["image/class/text"].decode() == name.partition("/")[0]
        assert (example["image/format"], example["image/colorspace"]) == (b"JPEG", b"RGB")
        # The ResNet readers use these two, which take nothing but JPEG.
        height, width, _ = tf.io.extract_jpeg_shape(data)
        pixels = tf.io.decode_and_crop_jpeg(data, [0, 0, height, width], channels=3)
        with Image.open(f"photos/{name}") as original:
            assert mean_difference(pixels, original.convert("RGB")) < 8


def test_imagenet_names_a_numbered_class_as_the_manifest_does():
    photo("a.jpg"), photo("b.jpg")
    convert(write("list.csv", "image,label\na.jpg,0\nb.jpg,1\n"), schema="imagenet")
    examples = parsed(CORE | {"image/class/label": "int64", "image/class/text": "string"})
    stored = {e["image/class/text"].decode(): e["image/class/label"] for e in examples}
    assert stored == manifest("out")["classes"] == {"0": 1, "1": 2}


def test_deeplab_masks_decode_to_the_palettes_indices():
    tf = tensorflow()
    indices = np.random.default_rng(0).choice([0, 1, 15, 255], (HEIGHT, WIDTH)).astype(np.uint8)
    mask = Image.fromarray(indices)
    mask.putpalette([shade for index in range(256) for shade in (255 - index, 7, 99)])
    photo("images/a.jpg"), write("masks/a.png", mask)
    convert("images", masks="masks", schema="deeplab")
    one = {f"image/segmentation/class/{key}": "string" for key in ("encoded", "format")}
    (example,) = parsed(CORE | one | {"image/channels": "int64"})
    decoded = tf.io.decode_png(example["image/segmentation/class/encoded"], channels=1)
    assert np.array_equal(decoded[..., 0], indices)
    assert example["image/segmentation/class/format"] == b"png"
    assert tf.io.decode_jpeg(example["image/encoded"], channels=3).shape == (HEIGHT, WIDTH, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": "detection"}, "needs boxes"),
        ({"schema": "deeplab"}, "needs masks"),
        ({"schema": "imagenet", "encoding": "png"}, "holds jpeg"),
        ({"instance_masks": True}, "--instance-masks"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        convert(class_folders(each=1), **options)
