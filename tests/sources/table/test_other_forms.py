"""Tables from standard input, lists of boxes, and CreateML's JSON."""

import json

import pytest

from tests.helpers.common import picture, shards, tf_examples, tfrec, write
from tests.helpers.converting import converted
from tfrec_cli import TfrecError

SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def test_a_table_from_standard_input():
    write("a.jpg", picture())
    tfrec("convert", "-", "-o", "out", input=b"image,label\na.jpg,cat\n")
    assert tf_examples(shards("out"))[0]["label_name"] == [b"cat"]


def test_a_line_for_each_image_and_its_boxes():
    write("my a.jpg", picture(100, 80)), write("b.jpg", picture(100, 80, 1))
    write("list.txt", "my a.jpg 25,20,75,40,0 0,0,50,80,1\r\n\r\nb.jpg\r\n")
    _, (first, second) = converted("list.txt")
    assert [first[side] for side in SIDES] == [[0.25, 0], [0.25, 0], [0.75, 0.5], [0.5, 1]]
    assert (first["image/object/class/label"], second[SIDES[0]]) == ([1, 2], [])


def test_a_faulty_box_in_such_a_list_is_named_by_its_line():
    write("a.jpg", picture(100, 80)), write("b.jpg", picture(100, 80, 1))
    with pytest.raises(TfrecError, match=r"list\.txt:2"):
        converted(write("list.txt", "a.jpg 25,20,75,40,0\nb.jpg 25,20,75,0\n"))


@pytest.mark.parametrize("source", ["set", "set/_annotations.createml.json"])
def test_createml_gives_the_centres_of_its_boxes(source):
    write("set/a.jpg", picture(100, 80))
    box = {"label": "cat", "coordinates": {"x": 50, "y": 30, "width": 50, "height": 20}}
    write("set/_annotations.createml.json", json.dumps([{"image": "a.jpg", "annotations": [box]}]))
    _, (record,) = converted(source)
    assert [record[side] for side in SIDES] == [0.25, 0.25, 0.75, 0.5]
    assert record["image/object/class/text"] == b"cat"


def test_columns_are_one_hot_in_all_splits_or_in_none():
    for split, last in (("train", "1,1"), ("valid", "0,1")):
        write(f"set/{split}/a.jpg", picture()), write(f"set/{split}/b.jpg", picture(seed=1))
        write(f"set/{split}/_classes.csv", f"filename,cat,dog\na.jpg,1,0\nb.jpg,{last}\n")
    with pytest.raises(TfrecError, match="one 1 in each row of some tables"):
        converted("set")
    assert converted("set", multi_label=",")[0].classes == {"cat": 0, "dog": 1}
