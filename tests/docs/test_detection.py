"""The commands of docs/detection.md and docs/trainers.md, run on small sets."""

import re
import shlex
import shutil
from pathlib import Path

from PIL import Image

from tests.helpers.common import (
    REPOSITORY,
    class_folders,
    picture,
    shards,
    tensorflow,
    tf_examples,
    tfrec_json,
    write,
)
from tests.helpers.detection import CAT, HEIGHT, WIDTH, coco, photo, voc, write_json, yolo
from tests.helpers.labelling import labelme, shape, write_export
from tests.helpers.outlines import TRIANGLE, annotation, coco_set

PAGE = (REPOSITORY / "docs/detection.md").read_text()


def test_every_command_on_the_page_converts_its_set():
    mask = Image.new("L", (WIDTH, HEIGHT), 1)
    for folder in ("coco/val2017", "VOCdevkit/VOC2012/JPEGImages", "pets/images/train", "images"):
        photo(f"{folder}/a.jpg")
    document = coco({"a.jpg": [CAT]})
    document["annotations"][0]["segmentation"] = [[10, 20, 50, 20, 50, 60]]
    write_json("coco/annotations/instances_val2017.json", document)
    write("VOCdevkit/VOC2012/Annotations/a.xml", voc(CAT))
    write("VOCdevkit/VOC2012/ImageSets/Main/train.txt", "a\n")
    write("VOCdevkit/VOC2012/SegmentationClass/a.png", mask)
    write("pets/labels/train/a.txt", yolo(CAT))
    write("pets/data.yaml", "train: images/train\nnames: [cat]\n")
    write("train_labels.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,50,60\n")
    write("masks/a.png", mask), write("masks/b.png", mask)
    write("images/b.jpg", picture(WIDTH, HEIGHT, seed=1))
    class_folders("photos/train", each=1)

    page = PAGE.partition("## Labelling tools")[0] + (REPOSITORY / "docs/trainers.md").read_text()
    commands = re.findall(r"(?m)^tfrec (convert .*)$", page)
    assert commands
    for command in commands:
        assert tfrec_json(*shlex.split(command))["records"] == (
            2 if re.search("photos|--masks", command) else 1
        )


def test_every_command_for_a_labelling_tool_converts_its_export():
    for kind in ("labelme", "cvat", "labelstudio", "kitti", "dota", "cityscapes"):
        write_export(kind, kind, {"a": [CAT]})
    shutil.make_archive("cvat", "zip", "cvat")
    Path("labelstudio/tasks.json").rename("project-1.json")
    Path("labelstudio/images").rename("images")
    page = PAGE.partition("## Labelling tools")[2]
    results = [
        tfrec_json(*shlex.split(one)) for one in re.findall(r"(?m)^tfrec (convert .*)$", page)
    ]
    assert [result["records"] for result in results] == [1] * 6


def test_the_commands_for_outlines_run():
    coco_set(annotation([TRIANGLE]), root="coco")
    photo("labelme/a.jpg")
    write_json("labelme/a.json", labelme(shape("cat", [[1, 1], [30, 5], [9, 40]], "polygon")))
    commands = re.findall(r"(?m)^tfrec ([^#\n]*)", (REPOSITORY / "docs/outlines.md").read_text())
    assert [tfrec_json(*shlex.split(one))["records"] for one in commands] == [1] * 4
    (example,) = tf_examples(shards("records"))
    x, *lengths = (example[f"image/object/polygon/{key}"] for key in ("x", "num", "ring_size"))
    assert tensorflow().RaggedTensor.from_nested_row_lengths(x, lengths).to_list() == [[x]]
