"""Public exports of the labelling tools, unedited, against their known counts."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import shards, tf_examples, write
from tests.helpers.detection import convert, objects, records
from tests.helpers.labelling import KEYPOINT, class_mask, keypoints_of, object_masks, pixel_counts


def classes_of_boxes():
    return Counter(one[0] for own in objects().values() for one in own)


@pytest.mark.parametrize(
    ("source", "splits", "boxes", "some", "counted"),
    [
        ("labelme_2label", {"data": 3}, 23, {"strawberry": 17}, {"linestrips": 1}),
        ("cvat_2label", {"test": 4}, 23, {"strawberry": 17}, {"polylines": 2}),
        ("kitti_datumaro", {"train": 2}, 5, {"Van": 4, "Truck": 1}, {"occlusion levels": 2}),
        ("dota_datumaro", {"train": 2, "val": 1}, 4, {"label_0": 2, "label_1": 2}, {}),
        ("seg_voc_labelme", {"data": 3}, 12, {"person": 6}, {}),
    ],
)
def test_every_object_arrives_with_its_mask(data, source, splits, boxes, some, counted):
    result = convert(data / "sets" / source, instance_masks=True)
    assert (result.splits, result.not_stored) == (splits, counted)
    assert classes_of_boxes().total() == boxes
    assert some.items() <= classes_of_boxes().items()
    assert all(mask.any() for one in records().values() for mask in object_masks(one))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("data", {"white": 3, "parasites": 1}),
        ("data_polygons", {"Airplane": 1}),
        ("data_obb", {"Butterfly": 24, "butterfly": 1}),
    ],
)
def test_label_studio(data, name, expected):
    path = data / f"sets/labelstudio_sdk/{name}.json"
    for task in json.loads(path.read_text()):
        first = task["annotations"][0]["result"][0]
        size = first["original_width"], first["original_height"]
        write(f"images{task['data']['image']}.png", Image.new("L", size))
    convert(path, images="images")
    assert classes_of_boxes() == expected


@pytest.mark.parametrize(
    ("source", "boxes", "visibilities"),
    [("pose_tiger", 10, {2: 120}), ("cocokp_lego", 34, {2: 135, 1: 35})],
)
def test_every_keypoint_arrives(data, source, boxes, visibilities):
    convert(data / "sets" / source, transforms="flip-left-right")
    assert classes_of_boxes().total() == boxes
    assert (
        Counter(v for one in records().values() for v in one[KEYPOINT + "visibility"])
        == visibilities
    )


def test_cocos_keypoints_are_those_of_its_file(data):
    root = data / "sets/coco_tiny2017"
    convert(root, keypoints=True)
    document = json.loads((root / "annotations/person_keypoints_train2017.json").read_text())
    names, found = document["categories"][0]["keypoints"], records("train")
    for image in document["images"]:
        own = (
            one["keypoints"] for one in document["annotations"] if one["image_id"] == image["id"]
        )
        points = (zip(names, np.reshape(one, (-1, 3)).tolist(), strict=True) for one in own)
        expected = [{name: tuple(point) for name, point in one if point[2]} for one in points]
        assert keypoints_of(found[image["file_name"]]) == expected


def all_pixels():
    return sum(
        (Counter(pixel_counts(class_mask(one))) for one in tf_examples(shards("out"))), Counter()
    )


def test_coloured_masks(data):
    classes = convert(data / "sets/seg_rgb_quintal").classes
    expected = {"muro": 839936, "grama": 114816, "folhasSecas": 74048, "folhas": 19776}
    assert (len(classes), all_pixels()) == (11, {classes[name]: n for name, n in expected.items()})


def test_cityscapes(data):
    result = convert(data / "sets/seg_cityscapes_datumaro")
    assert result.splits == {"train": 1, "val": 1, "test": 2}
    assert all_pixels().keys() == {3, 11, 14, 16, 19} <= set(result.classes.values())


def test_black_and_white_masks(data):
    root = data / "sets/seg_binary_membrane"
    assert convert(root, masks=root, map_mask="255=1").splits == {"train": 5}
    assert all_pixels() == {0: 315131, 1: 995589}
