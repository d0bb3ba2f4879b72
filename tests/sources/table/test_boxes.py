"""Tables with boxes: a row for each box, or the boxes of an image nested in its row."""

import json

import pytest

from tests.helpers.common import write
from tests.helpers.detection import CAT, DOG, convert, objects, photo, records
from tfrec_cli.core.errors import TfrecError

XYWH = [[10, 20, 40, 40], [30, 8, 60, 32]]
NAMES = ["cat", "dog"]


@pytest.fixture(autouse=True)
def _photos(_in_temporary_folder):
    photo("a.jpg")


def row(**cells):
    return write("boxes.jsonl", json.dumps({"file_name": "a.jpg", **cells}))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            "a.jpg,100,80,cat,10,20,50,60\na.jpg,100,80,dog,30,8,90,40",
            {},
        ),
        ("image,label,x,y,w,h\na,cat,10,20,40,40\na,dog,30,8,60,32", {}),
        ("image;label;x1;y1;x2;y2\na;cat;10,0;20;50;60\na;dog;30;8,00;90;40", {}),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.1,.5,.25,.75\na,dog,.3,.9,.1,.5", {}),
        ('image,label,bbox\na,cat,"[10, 20, 40, 40]"\na,dog,"[30, 8, 60, 32]"', {}),
        ('image,label,bbox\na,cat,"[10,20,50,60]"\na,dog,"[30,8,90,40]"', {"box_format": "xyxy"}),
        (f'image,labels,boxes\na,"{NAMES}","{XYWH}"', {}),  # as pandas writes lists
        (
            "a.jpg,10,20,50,60,cat\na.jpg,30,8,90,40,dog",
            {"columns": "filename,xmin,ymin,xmax,ymax,class"},
        ),
    ],
)
def test_csv_spellings_give_the_same_boxes(text, options):
    convert(write("boxes.csv", text), **options)
    assert list(objects().values()) == [[CAT, DOG]]


@pytest.mark.parametrize(
    "cells",
    [
        {"objects": {"bbox": XYWH, "category": NAMES}},
        {"objects": {"bbox": XYWH, "category": [0, 1], "category_name": NAMES}},
        {"objects": [{"bbox": box, "name": name} for box, name in zip(XYWH, NAMES, strict=True)]},
        {"boxes": XYWH, "labels": NAMES},
        {
            "annotations": [
                {"label": "cat", "x": 10, "y": 20, "width": 40, "height": 40},
                {"label": "dog", "bbox": {"xmin": 30, "ymin": 8, "xmax": 90, "ymax": 40}},
            ]
        },
    ],
)
def test_nested_spellings_give_the_same_boxes(cells):
    convert(row(**cells))
    assert objects() == {"a.jpg": [CAT, DOG]}


@pytest.mark.parametrize(
    "cells",
    [
        {"objects": {"bbox": XYWH[0], "category": "cat"}},
        {"label": "cat", "bbox": {"x": 10, "y": 20, "w": 40, "h": 40}},
        {"label": "cat", "objects": [{"bbox": XYWH[0]}]},
    ],
)
def test_a_single_object_needs_no_lists(cells):
    convert(row(**cells))
    assert objects() == {"a.jpg": [CAT]}


def test_boxes_without_any_class_share_one():
    assert convert(row(boxes=XYWH)).classes == {"object": 1}


def test_a_row_with_empty_corners_is_an_image_without_objects():
    photo("b.jpg")
    header = "filename,class,xmin,ymin,xmax,ymax,difficult"
    convert(write("boxes.csv", f"{header}\na.jpg,cat,10,20,50,60,TRUE\nb.jpg,,,,,,"))
    assert objects() == {"a.jpg": [CAT], "b.jpg": []}
    assert records()["a.jpg"]["image/object/difficult"] == [1]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"objects": {"bbox": XYWH, "category": ["cat"]}}, "differ in length: bbox 2, category 1"),
        ({"objects": {"bbox": XYWH, "category": ["cat", None]}}, "a box has no class"),
        ({"objects": [{"label": "cat", "points": [1, 2]}]}, "has no bbox"),
        ({"objects": {"label": "cat", "cx": 5}}, "has no bbox"),
        ({"boxes": [[1, 2, 3]]}, "four numbers"),
        ({"boxes": "[[1, 2"}, "not a valid list"),
    ],
)
def test_objects_that_cannot_be_read_are_never_passed_over(cells, cause):
    with pytest.raises(TfrecError, match=rf"boxes\.jsonl:1: .*{cause}"):
        convert(row(**cells))
