"""`--join` replaces or adds features of the samples that a table names."""

from pathlib import Path

import pytest

from tests.helpers.common import (
    class_folders,
    manifest,
    shards,
    tf_examples,
    tf_payloads,
    tf_write,
    write,
)
from tests.helpers.converting import column, converted, noted, photos
from tests.helpers.reading import deep_findings, jpeg
from tfrec_cli import TfrecError, convert


@pytest.fixture(params=["files", "records"])
def pets(request):
    photos("set/a/1.jpg", "set/a/2.jpg", "set/b/2.jpg", "set/b/3.jpg")
    rows = "image,label,age\na/1.jpg,dog,1.5\na/2.jpg,dog,2\nb/2.jpg,cat,3\nb/3.jpg,cat,4\n"
    table = write("set/t.csv", rows)
    return table if request.param == "files" else convert(table, "ds", shuffle=False).out


@pytest.mark.parametrize(
    "text",
    [
        "filename,label,age,vet\na/1.jpg,cat,,Lee\nb/3.jpg,,9,\n",
        "\ufeffFixes\r\n\r\nFile Name;Label;Age;vet\r\na\\1.jpg; Cat ;;Lee\r\n;;;\r\n3;;9;\r\n",
        "image\tclass\tage\tvet\n1.jpg\t0\t\tLee\n./b/3.jpg\t\t9\t\n1.jpg\t0\t\t\n",
        '{"file_name": "1.jpg", "label": "cat", "vet": "Lee"}\n{"file_name": "3.jpg", "age": 9}',
    ],
)
def test_a_table_as_people_save_it_changes_only_its_cells(pets, text):
    result, found = converted(pets, join=write("fixes.csv", text))
    assert column(found, "label") == [0, 1, 0, 0] and result.classes == {"cat": 0, "dog": 1}
    assert column(found, "label_name") == ["cat", "dog", "cat", "cat"]
    assert column(found, "age") == [1.5, 2, 3, 9] and type(found[3]["age"]) is float
    assert column(found, "vet") == ["Lee", None, None, None]
    assert deep_findings(result.out) == []


def test_a_new_class_gets_the_next_id_and_a_note(pets):
    result, found = converted(pets, join=write("fixes.csv", "filename,label\n1.jpg,cta\n"))
    assert result.classes == {"cat": 0, "dog": 1, "cta": 2} and column(found, "label") == [
        2,
        1,
        0,
        0,
    ]
    assert noted(result, 'adds the class "cta"; did you mean "cat"')


def test_a_row_can_match_by_any_feature_and_move_a_sample(pets):
    table = write("fixes.csv", "age,split,old\n3.0,val,yes\n4,,yes\n")
    result = convert(pets, "out", join=table, on="age", where="old=yes")
    assert result.splits == {"data": 1, "val": 1}
    assert tf_examples(shards("out", "val"))[0]["filename"] == [b"b/2.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,label\na/1.jpeg,cat\n", 'fixes.csv:2: "a/1.jpeg"; did you mean "a/1.jpg"'),
        ("filename,label\n2.jpg,cat\n", "can be a/2.jpg or b/2.jpg"),
        ("filename,label\n1.jpg,cat\n1.jpg,dog\n", "fixes.csv:3: line 2 says otherwise"),
        ("filename,label\n1.jpg,cat\na/1.jpg,dog\n", "both match a/1.jpg"),
        ("filename,label\n1.jpg,7\n", "no class has the id 7"),
        ("filename,label,label_name\n1.jpg,0,dog\n", "could both be the label"),
        ("patient,label\n1,cat\n", "no column of file names"),
        ("filename,label\n,cat\n", 'its "filename" is empty'),
    ],
)
def test_a_doubtful_table_is_refused(pets, text, message):
    with pytest.raises(TfrecError, match=message):
        convert(pets, "out", join=write("fixes.csv", text))
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("column_name", "cell", "message"),
    [("height", "9", "follows from the image"), ("year", "old", "is int64 in the records")],
)
def test_a_feature_of_records_stays_true_and_keeps_its_type(column_name, cell, message):
    convert(class_folders(), "ds", set="year=2020")
    with pytest.raises(TfrecError, match=message):
        convert("ds", "out", join=write("fixes.csv", f"filename,{column_name}\ncat/0.jpg,{cell}\n"))


def test_the_table_may_lie_among_the_images():
    table = write(class_folders(each=1) / "fixes.csv", "filename,label\ncat/0.jpg,dog\n")
    result, found = converted("photos", join=table)
    assert (result.kind, result.not_stored, column(found, "label_name")) == (
        "folders",
        {},
        ["dog"] * 2,
    )


def test_records_without_a_row_keep_their_bytes():
    path = tf_write("a.tfrecord", [{"id": n, "image": jpeg(n), "target": n % 2} for n in range(4)])
    convert(path, "out", join=write("fixes.csv", "id,target\n1,0\n"), on="id")
    old, new = tf_payloads(path), tf_payloads(shards("out"))
    assert [a == b for a, b in zip(old, new, strict=True)] == [True, False, True, True]
    assert tf_examples(shards("out"))[1] == tf_examples(path)[1] | {"target": [0]}


@pytest.mark.parametrize("from_records", [False, True])
def test_unlabelled_images_get_their_first_labels(from_records):
    photos("flat/x.jpg", "flat/y.jpg")
    source = convert("flat", "ds", shuffle=False).out if from_records else "flat"
    result, found = converted(source, join=write("labels.csv", "id,label\nx,dog\ny,cat\n"))
    assert (column(found, "label"), column(found, "label_name")) == ([1, 0], ["dog", "cat"])
    assert manifest(result.out)["features"]["label"] == {"type": "int64", "role": "label"}


def test_a_cell_does_not_replace_a_list():
    tf_write("a.tfrecord", [{"id": n, "label": [1, 1, 0]} for n in range(2)])
    with pytest.raises(TfrecError, match="is a list in the records"):
        convert("a.tfrecord", "out", join=write("fixes.csv", "id,label\n0,1\n"), on="id")


def test_a_cell_may_be_no_number(pets):
    _, found = converted(pets, join=write("fixes.jsonl", '{"filename": "3.jpg", "age": NaN}'))
    assert str(column(found, "age")) == "[1.5, 2.0, 3.0, nan]"


def test_a_number_is_no_id_where_labels_are_text():
    tf_write("a.tfrecord", [{"filename": f"{name}.jpg", "label": name} for name in ("cat", "dog")])
    with pytest.raises(TfrecError, match="no class has the id 1"):
        convert("a.tfrecord", "out", join=write("fixes.csv", "filename,label\ncat.jpg,1\n"))


def test_a_number_that_is_a_name_and_an_id_is_the_name_with_a_note():
    photos("set/1/a.jpg", "set/3/b.jpg", "set/3/c.jpg")
    result, found = converted("set", join=write("fixes.csv", "filename,label\nb.jpg,1\n"))
    assert column(found, "label") == [0, 0, 1] and noted(result, 'not for the id of "3"')
