"""`extract --as yolo` and `--as voc`, by the rules of their readers, and the way back."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.helpers.common import class_folders, encoded, picture, tf_write, write
from tests.helpers.detection import (
    CAT,
    DOG,
    coco,
    convert,
    objects,
    photo,
    records,
    write_json,
)
from tests.helpers.labelling import class_mask, object_masks, write_export
from tests.helpers.reading import detection
from tfrec_cli import TfrecError, extract


def two_splits():
    for split, images in (
        ("train", {"a.jpg": [CAT, DOG], "b.jpg": []}),
        ("valid", {"c.jpg": [DOG]}),
    ):
        write_json(f"set/{split}/a.json", coco(images))
        for name in images:
            photo(f"set/{split}/{name}")
    return convert("set", "records").out


def test_yolo_has_dense_ids_and_both_keys_that_the_loader_needs():
    extract(two_splits(), "x", as_="yolo")
    config = yaml.safe_load(Path("x/data.yaml").read_text())
    assert config == {"train": "images/train", "val": "images/valid", "names": {0: "cat", 1: "dog"}}
    assert Path("x/labels/train/a.txt").read_text() == "0 0.3 0.5 0.4 0.5\n1 0.6 0.3 0.6 0.4\n"
    assert Path("x/labels/train/b.txt").read_text() == ""
    assert Path("x/images/valid/c.jpg").read_bytes() == Path("set/valid/c.jpg").read_bytes()


def test_voc_has_whole_numbers_where_the_source_had_and_a_list_for_each_split():
    extract(two_splits(), "x", as_="voc")
    root = ElementTree.parse("x/Annotations/c.xml")
    assert [root.findtext(tag) for tag in ("filename", "size/width", "object/name")] == [
        "c.jpg",
        "100",
        "dog",
    ]
    assert [int(side.text) for side in root.find("object/bndbox")] == list(DOG[1:])
    assert sorted(Path("x/ImageSets/Main/train.txt").read_text().split()) == ["a", "b"]


@pytest.mark.parametrize("kind", ["yolo", "voc"])
def test_the_export_converts_back(kind):
    extract(two_splits(), "x", as_=kind)
    assert convert("x").not_stored == {}
    assert (objects("train"), objects("val")) == (
        {"a.jpg": [CAT, DOG], "b.jpg": []},
        {"c.jpg": [DOG]},
    )


@pytest.mark.parametrize("kind", ["yolo", "voc"])
def test_odd_names_stay_text_and_each_image_keeps_its_own_objects(kind):
    files = {"a b.jpg": "no", "A_b.png": "<b>&: 'x'", "../a b.jpg": "猫"}
    rows = [
        detection(n, label=[n + 1], text=[name]) | {"image/filename": file}
        for n, (file, name) in enumerate(files.items())
    ]
    extract(tf_write("train.tfrecord", rows), "x", as_=kind)
    convert("x")
    found = {one["image/encoded"][0]: one["image/object/class/text"] for one in records().values()}
    assert found == {
        row["image/encoded"]: [name.encode()]
        for row, name in zip(rows, files.values(), strict=True)
    }


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_a_rotation_that_the_boxes_do_not_have_is_removed(image_format):
    (tags := Image.Exif())[0x0112] = 6
    data = encoded(picture(), image_format, exif=tags)
    extract(tf_write("train.tfrecord", [detection(0, encoded=data)]), "x", as_="yolo")
    (file,) = Path("x/images/train").iterdir()
    assert 0x0112 not in (image := Image.open(file)).getexif()
    assert np.array_equal(image, Image.open(write("before", data)))


def test_voc_keeps_class_masks_and_their_names():
    write_export("camvid", "set", {"a": [CAT, DOG]})
    before = convert("set", "records", schema="deeplab")
    extract("records", "x", as_="voc")
    assert Image.open("x/SegmentationClass/a.png").getpalette()[3:9] == [128, 0, 0, 0, 128, 0]
    assert convert("x", schema="deeplab").classes == before.classes
    assert np.array_equal(
        class_mask(records()["a.jpg"]), class_mask(records(out="records")["a.jpg"])
    )


def test_voc_gives_a_shared_pixel_to_the_smaller_object():
    write_export("labelme", "set", {"a": [CAT, DOG]})
    convert("set", "records", instance_masks=True)
    assert extract("records", "x", as_="voc").not_stored["mask overlaps"] == 1
    convert("x", instance_masks=True)
    assert [mask.sum() for mask in object_masks(records()["a.jpg"])] == [1600, 1520]


@pytest.mark.parametrize("kind", ["yolo", "voc"])
def test_records_without_boxes_are_refused(kind):
    with pytest.raises(TfrecError, match="is for boxes"):
        extract(convert(class_folders()).out, "x", as_=kind)
    assert not Path("x").exists()
