"""Pascal VOC and labelImg: XML files, ImageSets, and roots with only masks."""

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, picture, problems, shards, tf_decode, tf_examples, write
from tests.helpers.detection import CAT, DOG, HEIGHT, WIDTH, convert, objects, photo, records, voc
from tfrec_cli.core.errors import TfrecError


def add(root, stem, *boxes):
    photo(f"{root}/JPEGImages/{stem}.jpg")
    write(f"{root}/Annotations/{stem}.xml", voc(*boxes))


def add_mask(path, value):
    mask = Image.new("P", (WIDTH, HEIGHT), value)
    mask.putpalette([shade for index in range(256) for shade in (255 - index, 0, 99)])
    mask.putpixel((0, 0), 255)
    write(path, mask)


def mask_values(split=""):
    masks = (e["image/segmentation/class/encoded"][0] for e in tf_examples(shards("out", split)))
    return sorted(np.unique(tf_decode(mask, 1)).tolist() for mask in masks)


@pytest.mark.parametrize(
    ("xml", "image", "source", "split"),
    [
        ("a.xml", "a.jpg", "", "data"),  # labelImg
        ("a.xml", "a.jpg", "a.xml", "data"),
        ("valid/a.xml", "valid/a.jpg", "", "valid"),  # Roboflow
        ("labels/a.xml", "data/a.jpg", "", "data"),  # FiftyOne
        ("annotations/a.xml", "images/a.png", "", "data"),
        ("annotations/xmls/a.xml", "images/a.jpg", "annotations/xmls", "data"),
        ("Annotations/a.xml", "JPEGImages/a.JPG", "Annotations", "data"),
        ("Annotations/a.xml", "JPEGImages/a.jpg", "Annotations/a.xml", "data"),
        ("annotations/test/a.xml", "images/test/a.jpg", "annotations/test", "test"),
        ("train/annotations/a.xml", "train/images/a.jpg", "", "train"),
    ],
)
def test_usual_layouts_convert(xml, image, source, split):
    photo(f"set/{image}")
    write(f"set/{xml}", voc(CAT, DOG))
    write("set/data/notes.md", "a folder that only looks as if it held the images")
    result = convert(f"set/{source}")
    assert (result.kind, result.splits) == ("voc", {split: 1})
    assert list(objects().values()) == [[CAT, DOG]]
    assert result.classes == {"cat": 1, "dog": 2}


def test_image_sets_give_the_splits_and_trainval_is_passed_over():
    for stem in ("a", "frame 1", "c", "unlisted"):
        add("set", stem, CAT)
    for name, text in {
        "train": "a",
        "val": "frame 1",
        "trainval": "a\nframe 1",
        "test": "c",
    }.items():
        write(f"set/ImageSets/Main/{name}.txt", f"{text}\r\n")
    write("set/ImageSets/Main/cat_train.txt", "a  1\nc -1\n")
    assert convert("set").splits == {"train": 1, "val": 1, "test": 1}
    assert list(objects("val")) == ["frame 1.jpg"]
    assert [row["path"] for row in problems("out")] == ["set/JPEGImages/unlisted.jpg"]
    assert convert("set/ImageSets/Main/cat_train.txt").splits == {"train": 2}
    assert convert({"val": "set"}).splits == {"val": 1}


def test_a_table_among_the_image_sets_is_read_as_one():
    add("set", "a", CAT)
    table = write("set/ImageSets/Main/train.csv", "filename,label\na.jpg,cat\n")
    result = convert(table, images="set/JPEGImages")
    assert (result.kind, result.splits, result.classes) == ("table", {"train": 1}, {"cat": 0})


def test_a_listed_name_without_files_is_missing():
    add("set", "a", CAT)
    write("set/ImageSets/Main/train.txt", "a\nlost\n")
    with pytest.raises(TfrecError, match=r"train\.txt: lost: no such file"):
        convert("set")


def test_namesakes_in_two_years_of_a_vocdevkit_stay_apart():
    for year, split, box in (("VOC2007", "test", CAT), ("VOC2012", "train", DOG)):
        add(f"VOCdevkit/{year}", "000001", box)
        write(f"VOCdevkit/{year}/ImageSets/Main/{split}.txt", "000001\n")
    convert("VOCdevkit")
    assert (objects("test"), objects("train")) == ({"000001.jpg": [CAT]}, {"000001.jpg": [DOG]})
    assert records("test")["000001.jpg"]["image/filename"] == [b"VOC2007/JPEGImages/000001.jpg"]


def test_namesakes_in_cvats_subfolders_stay_apart():
    for folder, split, box in (("day", "Train", CAT), ("night", "Test", DOG)):
        add("set", f"{folder}/0", box)
        write(f"set/ImageSets/Main/{split}.txt", f"{folder}/0\n")
    convert("set")
    assert (objects("train"), objects("test")) == ({"0.jpg": [CAT]}, {"0.jpg": [DOG]})


def test_trimaps_beside_the_xml_are_not_taken_for_the_photos():
    image = photo("pets/images/a.jpg")
    add_mask("pets/annotations/trimaps/a.png", 1)
    write("pets/annotations/xmls/a.xml", voc(CAT, filename="a.jpg"))
    assert convert("pets").unannotated == 0
    assert records()["a.jpg"]["image/encoded"] == [image.read_bytes()]


def test_the_image_decides_its_name_size_and_format():
    write("set/a.jpg", encoded(picture(WIDTH, HEIGHT), "PNG"))
    write("set/a.xml", voc(CAT, filename="b.jpg", size=(0, 0)))
    photo("set/b.jpg")
    write("set/b.xml", voc(DOG, filename=r"C:\old\name.jpeg", size=(640, 480)))
    photo("set/c.jpg")
    write("set/renamed.xml", voc(CAT, filename="c.jpg"))
    convert("set")
    assert objects() == {"a.jpg": [CAT], "b.jpg": [DOG], "c.jpg": [CAT]}
    assert records()["a.jpg"]["image/format"] == [b"png"]
    assert [row["code"] for row in problems("out")] == ["stated-size"]


def test_flags_and_pose_are_kept_and_parts_are_no_objects():
    head = voc(("head", 1, 1, 2, 2)).partition("<object>")[2].partition("</object>")[0]
    extra = f"<difficult>1</difficult><truncated>0</truncated><pose>Left</pose><part>{head}</part>"
    photo("set/a.jpg")
    write("set/a.xml", voc(CAT, extra=extra))
    convert("set")
    record = records()["a.jpg"]
    assert objects() == {"a.jpg": [CAT]}
    keys = ("difficult", "truncated", "view")
    assert [record[f"image/object/{key}"] for key in keys] == [[1], [0], [b"Left"]]


def test_images_without_xml_are_left_out_and_listed_unless_kept():
    add("set", "a", CAT)
    add("set", "empty")
    photo("set/JPEGImages/b.jpg")
    assert convert("set").records == 2
    assert [row["path"] for row in problems("out")] == ["set/JPEGImages/b.jpg"]
    convert("set", unannotated="keep")
    assert objects() == {"a.jpg": [CAT], "b.jpg": [], "empty.jpg": []}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (voc(("猫", *CAT[1:])).encode("utf-8-sig"), None),
        (voc(("猫", *CAT[1:])).encode("utf-16"), None),
        (('<?xml version="1.0" encoding="GBK"?>' + voc(("猫", *CAT[1:]))).encode("gbk"), "gbk"),
        ('\n<?xml version="1.0"?>' + voc(("\n 猫 ", "10.0", " 20 ", "50,0", "6e1")), None),
        (voc(("猫", *CAT[1:])).replace("<annotation>", '<annotation xmlns="urn:x">'), None),
    ],
)
def test_xml_as_other_tools_save_it(content, encoding):
    photo("set/a.jpg")
    write("set/a.xml", content)
    convert("set", text_encoding=encoding)
    assert objects() == {"a.jpg": [("猫", *CAT[1:])]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (voc(CAT)[:-9], "not valid XML"),
        (voc(("熊猫", *CAT[1:])).encode("gbk"), "--text-encoding"),
        (voc(("", *CAT[1:])), "object 0 has no <name>"),
        (voc(CAT).replace("ymax", "bottom"), "object 0 has no <bndbox><ymax>"),
        (voc(("cat", 1, 2, "1,024", 4)), "thousands or decimals"),
        (voc(CAT, extra="<difficult>maybe</difficult>"), 'difficult "maybe"'),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "name.txt">]>' + voc(("&e;", *CAT[1:])), "DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + voc(("&e;", *CAT[1:])), "DOCTYPE"),
    ],
)
def test_bad_xml_is_refused_by_name(content, cause):
    photo("set/a.jpg")
    write("set/name.txt", "cat")
    write("set/a.xml", content)
    with pytest.raises(TfrecError, match=rf"a\.xml: .*{cause}"):
        convert("set")


def test_xml_with_another_root_is_not_taken_for_voc():
    photo("set/a.jpg"), write("set/a.xml", "<annotations><photo/></annotations>")
    with pytest.raises(TfrecError, match=r"would not be read \(a\.xml\)"):
        convert("set")
    photo("set/b.jpg"), write("set/b.xml", voc(CAT))
    with pytest.raises(TfrecError, match=r"a\.xml: .*--from cvat reads"):
        convert("set")


def test_other_xml_files_are_passed_over_with_a_note():
    add("set", "a", CAT)
    write("set/build.xml", "<project/>")
    result = convert("set")
    assert result.records == 1
    assert "build.xml" in result.notes[0]


def test_the_schema_chooses_between_boxes_and_masks_and_their_lists():
    for stem in "ab":
        add("set", stem, CAT)
    add_mask("set/SegmentationClass/b.png", 7)
    add_mask("set/SegmentationObject/b.png", 1)
    write("set/ImageSets/Main/train.txt", "a\nb\n")
    write("set/ImageSets/Segmentation/val.txt", "b\n")
    assert convert("set").splits == {"train": 2}
    assert convert("set", schema="deeplab").splits == {"val": 1}
    assert mask_values() == [[7, 255]]
    add_mask("more/b.png", 9)
    assert convert("set", schema="deeplab", masks="more").splits == {"val": 1}
    assert mask_values() == [[9, 255]]


@pytest.mark.parametrize("source", ["kit", {"train": "kit/train", "val": "kit/val"}])
def test_each_root_has_its_own_masks(source):
    for root, value in (("train", 1), ("val", 2)):
        photo(f"kit/{root}/JPEGImages/a.jpg")
        add_mask(f"kit/{root}/SegmentationClass/a.png", value)
    convert(source, schema="deeplab")
    assert (mask_values("train"), mask_values("val")) == ([[1, 255]], [[2, 255]])


@pytest.mark.parametrize(
    ("folder", "names", "text"),
    [
        ("SegmentationClassPNG", "class_names.txt", "background\ncat\n"),
        ("SegmentationClass", "labelmap.txt", "# label:rgb\nbackground:0,0,0::\ncat:9,9,9::\n"),
    ],
)
def test_labelme_and_cvat_name_the_mask_values(folder, names, text):
    photo("set/JPEGImages/a.jpg")
    photo("set/SegmentationClassVisualization/a.jpg")
    add_mask(f"set/{folder}/a.png", 1)
    write(f"set/{names}", text)
    assert convert("set", schema="deeplab").classes == {"background": 0, "cat": 1}
    assert mask_values() == [[1, 255]]
