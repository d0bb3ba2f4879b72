"""Public detection and segmentation sets, unedited, against what other readers make of them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from tests.helpers.common import problems, tf_decode, tf_examples
from tests.helpers.detection import CORNERS, convert, objects, pixel_boxes, records
from tests.helpers.labelling import class_mask
from tests.helpers.reading import extracted
from tfrec_cli.core.errors import TfrecError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


@pytest.mark.parametrize(
    ("source", "images_and_boxes"),
    [
        ("hf_jsonl_boxes", {"train": (25, 43)}),
        ("boxcsv_raccoon/data/test_labels.csv", {"test": (40, 44)}),
        ("coco_tiny2017", {"train": (8, 87), "val": (9, 82)}),
        ("coco_labelme_example", {"data": (3, 12)}),
        ("voc_labelimg_starwars", {"data": (10, 17)}),
        ("yolo_roboflow_cones", {"train": (20, 45), "val": (7, 20), "test": (4, 8)}),
        ("yolo_roboflow_cones/data.yaml", {"train": (20, 45), "val": (7, 20), "test": (4, 8)}),
    ],
)
def test_every_image_and_box_arrives(data, source, images_and_boxes):
    result = convert(data / "sets" / source)
    found = {split: objects(split) for split in result.splits}
    counts = {split: (len(o), sum(map(len, o.values()))) for split, o in found.items()}
    assert counts == images_and_boxes
    assert min(result.classes.values()) == 1


@pytest.mark.parametrize("source", ["data/test_labels.csv", "annotations", "."])
def test_raccoon_boxes_equal_those_in_its_authors_record(data, source):
    root = data / "sets/boxcsv_raccoon"
    convert(root / source, classes=root / "training/object-detection.pbtxt")
    ours, theirs = records(), tf_examples(root / "data/test.record")
    assert len(theirs) == 40
    keys = [f"image/object/bbox/{corner}" for corner in CORNERS]
    keys += ["image/object/class/label", "image/object/class/text", "image/height", "image/width"]
    for expected in theirs:
        found = ours[expected["image/filename"][0].decode()]
        assert {key: found[key] for key in keys} == {key: expected[key] for key in keys}


def test_raccoon_corners_read_as_sizes_are_noticed(data):
    with pytest.raises(TfrecError, match="box_format='xyxy'"):
        convert(data / "sets/boxcsv_raccoon/data/test_labels.csv", box_format="xywh")


@pytest.mark.parametrize(
    ("path", "crowds"),
    [
        ("coco_tiny2017/annotations/instances_train2017.json", 4),
        ("coco_tiny2017/annotations/instances_val2017.json", 3),
        ("coco_labelme_example/annotations.json", 0),
    ],
)
def test_coco_objects_and_instance_masks_equal_pycocotools(data, path, crowds):
    convert(data / "sets" / path, instance_masks=True)
    reference, ours = COCO(data / "sets" / path), records().values()
    assert sum(sum(record["image/object/is_crowd"]) for record in ours) == crowds
    for record in ours:
        entries = reference.imgToAnns[int(record["image/source_id"][0])]
        assert record["image/object/class/label"] == [entry["category_id"] for entry in entries]
        assert np.allclose(record["image/object/area"], [entry["area"] for entry in entries])
        stored = zip(entries, pixel_boxes(record), record["image/object/mask"], strict=True)
        for entry, box, png in stored:
            x, y, width, height = entry["bbox"]
            assert np.allclose(box, [x, y, x + width, y + height], atol=0.02)
            assert np.array_equal(tf_decode(png, 1)[..., 0], reference.annToMask(entry))


def test_bccd_keeps_its_splits_and_lists_its_two_empty_boxes(data):
    root = data / "sets/voc_bccd"
    assert convert(root).splits == {"train": 22, "val": 10, "test": 10}
    found = objects()
    assert sum(map(len, found.values())) == 808
    assert [row["code"] for row in problems("out")] == ["box-empty"] * 2
    for path in (root / "Annotations").iterdir():
        expected = [
            (element.findtext("name"), *(int(element.findtext(f"bndbox/{c}")) for c in CORNERS))
            for element in ElementTree.parse(path).iter("object")
        ]
        assert found[f"{path.stem}.jpg"] == [box for box in expected if box[1] < box[3]]


def test_hugging_face_boxes_are_read_as_origin_and_size(data):
    root = data / "sets/hf_jsonl_boxes"
    convert(root)
    found = records()
    for row in map(json.loads, (root / "train/metadata.jsonl").read_text().splitlines()):
        expected = [[x, y, x + w, y + h] for x, y, w, h in row["objects"]["bbox"]]
        assert np.allclose(pixel_boxes(found[row["file_name"]]), expected, atol=0.01)


def test_labelme_masks_keep_their_class_values(data):
    root = data / "sets/seg_voc_labelme"
    assert convert(root, schema="deeplab").records == 3
    values = set()
    for name, record in records().items():
        mask = tf_decode(record["image/segmentation/class/encoded"][0], 1)[..., 0]
        with Image.open((root / "SegmentationClass" / name).with_suffix(".png")) as original:
            assert np.array_equal(mask, original)
        values.update(np.unique(mask))
    assert values == {0, 5, 6, 7, 9, 15, 18, 255}


@pytest.mark.parametrize("split", ["train", "val"])
def test_cocos_outlines_come_back_and_give_its_masks(data, split):
    (path,) = (data / "sets/coco_tiny2017").rglob(f"instances_{split}2017.json")
    convert(data / "sets/coco_tiny2017", "outlines", polygons=True)
    extracted("outlines", "coco", as_="coco")
    given, back = COCO(path), COCO(f"coco/annotations/instances_{split}.json")
    convert(data / "sets/coco_tiny2017", schema="deeplab")
    convert("outlines", "later", schema="deeplab")
    direct, later = records(split), records(split, "later")
    for number, image in given.imgs.items():
        objects = given.imgToAnns[number]
        assert [one["segmentation"] for one in back.imgToAnns[number]] == [
            one["segmentation"] for one in objects
        ]
        mask = class_mask(direct[image["file_name"]])
        assert np.array_equal(class_mask(later[image["file_name"]]), mask)
        is_possible, is_covered = np.zeros((2, *mask.shape), bool)
        for one in objects:
            region = given.annToMask(one) != 0
            is_covered |= region
            is_possible |= region & (mask == one["category_id"])
        assert np.array_equal(mask != 0, is_covered)
        assert np.array_equal(is_possible, is_covered)


def test_masks_from_labelmes_polygons_are_nearly_its_own(data):
    convert(data / "sets/coco_labelme_example", schema="deeplab")
    for name, example in records().items():
        path = data / "sets/seg_voc_labelme/SegmentationClass" / name.replace(".jpg", ".png")
        with Image.open(path) as image:
            own = np.asarray(image)
        assert (class_mask(example) == own)[own != 255].mean() > 0.98
