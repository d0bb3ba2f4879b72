"""What is taken for a table's label, and when a cell is several classes."""

import json
import os
import tempfile

import numpy as np
import pytest

from tests.helpers.common import shards, tf_examples, tfrec, write
from tests.helpers.converting import column, converted, photos
from tests.helpers.reading import deep_findings, extracted, inspected
from tfrec_cli import batches, convert
from tfrec_cli.core.errors import TfrecError


def table(header, cells, name="t.csv"):
    images = photos(*(f"{number}.jpg" for number in range(len(cells))))
    rows = (f"{image},{cell}" for image, cell in zip(images, cells, strict=True))
    return write(name, "\n".join([header, *rows]))


def test_one_hot_columns_are_the_label():
    table("filename, cat, dog", ["0, 1", "1, 0.0e+00"], "_classes.csv")
    _, records = converted(".")
    assert column(records, "label_name") == ["dog", "cat"]
    assert column(records, "cat") == [0, 1]


def test_flags_that_are_not_one_hot_are_labels_only_if_asked():
    source = table("image,old,male", ["1,1", "0,1", "0,0"])
    assert column(converted(source)[1], "label") == [None] * 3
    names = [record["label_name"] for record in converted(source, multi_label=",")[1]]
    assert names == [[b"old", b"male"], b"male", []]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["scab", "rust", "scab rust"], " "),
        (["a|b", "a", "b"], "|"),
        (["16 0", "7 1 2"], " "),
        (["\"['a', 'b']\"", "['c']"], ","),
        (["a b", "a c", "b c", "a b c", "a d", "a b d", "b c d", "a b c d"], " "),
    ],
)
def test_tags_are_not_taken_for_one_class(cells, separator):
    source = table("image,labels", cells)
    with pytest.raises(TfrecError, match=f"one class or several\n.*multi_label='[{separator}]'"):
        converted(source)
    assert len(converted(source, multi_label="")[0].classes) == len(cells)
    _, records = converted(source, multi_label=separator)
    assert any(isinstance(record["label"], list) for record in records)


def test_names_of_several_words_are_one_class():
    cards = [f"{rank} of {suit}" for rank in "AKQJ98" for suit in ("clubs", "hearts", "spades")]
    names = [*cards, "dog", "hot dog", "ski", "mask", "ski mask"]
    assert len(converted(table("image,label", names))[0].classes) == len(names)


def test_several_labels_go_through_every_command():
    source = table("image,labels", ["cat", "dog", "cat;dog"])
    convert(source, "records", multi_label=";", shuffle=False, workers=1)
    assert column(tf_examples(shards("records")), "label") == [[0], [1], [0, 1]]
    assert deep_findings("records") == []
    assert inspected("records").classes == {"cat": 2, "dog": 2}
    assert [one.tolist() for one in next(batches("records", 2))["label"]] == [[0], [1]]
    assert extracted("records", "dogs", where="label=dog").records == 2
    extracted("records")
    convert("out", "back", shuffle=False, workers=1)
    assert tf_examples(shards("back")) == tf_examples(shards("records"))


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([f'"{n},2,30,40,0 35,{n},60,20,1"' for n in range(3)], "holds lists of numbers"),
        ([f"patient {n}" for n in range(30)], "is different in most rows"),
    ],
)
def test_the_only_other_column_is_not_always_the_class(cells, doubt):
    source = table("image,other", cells)
    with pytest.raises(TfrecError, match=f'"other" {doubt}'):
        converted(source)
    assert not converted(source, label_column="")[0].classes


def test_a_column_of_paths_is_no_class_and_by_another_name_no_mask():
    source = table("", ["/old/0.jpg", "/old/1.jpg"])
    result, records = converted(source, columns="path,absolute")
    assert not result.classes and "mask" not in records[0]
    assert column(records, "absolute") == ["/old/0.jpg", "/old/1.jpg"]
    assert not converted(table("image,target", ["a.wav", "b.wav"]))[0].classes


def test_one_name_with_two_ids_makes_no_new_class():
    source = table("image,label,label_name", ["0,cat", "1,dog", "2,dog"])
    with pytest.raises(TfrecError, match=r't.csv:4: "dog" has the id 2 here and 1 above'):
        converted(source)
    assert converted(source, label_column="label_name")[0].classes == {"cat": 0, "dog": 1}


@pytest.mark.parametrize(("label", "key"), [("cat", "image/class/text"), ("indoor", "label")])
def test_an_image_with_objects_keeps_its_own_label(label, key):
    photos("a.jpg")
    row = {"image": "a.jpg", "label": label, "objects": [{"bbox": [1, 1, 5, 5], "label": "cat"}]}
    result, records = converted(write("t.jsonl", json.dumps(row)))
    assert (result.classes, column(records, key)) == ({"cat": 1}, [label])


@pytest.mark.unix
def test_json_lines_from_a_pipe_are_json():
    lines = b'{"id": 1, "text": "a, b"}\n{"id": 2, "text": "c"}\n'
    tfrec("convert", "/dev/stdin", "--from", "table", "-o", "out", "--no-shuffle", input=lines)
    assert column(tf_examples(shards("out", "data")), "id") == [[1], [2]]


@pytest.mark.unix
def test_images_in_shared_memory_are_not_beside_a_pipe():
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as shm:
        photos(f"{shm}/first.jpg", f"{shm}/second.jpg")
        lines = b"id,n\nfirst,5\nsecond,6\n"
        tfrec("convert", "/dev/stdin", "--from", "table", "-o", "out", "--no-shuffle", input=lines)
    assert column(tf_examples(shards("out", "data")), "id") == [[b"first"], [b"second"]]


def test_a_table_whose_name_starts_with_class_is_read():
    table("image,label", ["cat", "dog"], "classification.csv")
    assert converted(".")[0].classes == {"cat": 0, "dog": 1}


def test_one_row_that_is_not_one_hot_is_named():
    with pytest.raises(TfrecError, match=r"t.csv:4: most rows have one 1 among a, b"):
        converted(table("image,a,b", ["1,0", "0,1", "1,1", "1,0"]))


def test_a_row_for_each_tag_is_joined_without_the_absent_ones():
    photos("a.jpg")
    source = write("t.csv", "ImageID,LabelName,Confidence\na,cat,1\na,dog,0\na,pet,1\n")
    result, (record,) = converted(source, multi_label=",")
    assert (record["label_name"], result.problems) == ([b"cat", b"pet"], {"left out": 1})


def test_an_arrays_rows_of_flags_are_several_labels():
    np.savez("a.npz", x=np.ones((3, 8, 8), np.uint8), y=[[1, 0, 1], [0, 0, 0], [0, 1, 0]])
    assert column(converted("a.npz", multi_label=",")[1], "label") == [[0, 2], [], 1]
