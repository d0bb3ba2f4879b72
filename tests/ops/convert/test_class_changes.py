"""Merging sources by class name, and renaming, merging and leaving out classes."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import (
    class_folders,
    manifest,
    shards,
    tensorflow,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.converting import column, converted, noted
from tests.helpers.detection import CAT, DOG, coco, objects, photo, records, voc, write_json, yolo
from tests.helpers.reading import deep_findings, detection, jpeg, pixels, png
from tfrec_cli import TfrecError, convert

ANIMALS = ("cat", "dog", "eel", "puppy")


@pytest.fixture(params=["files", "records"])
def animals(request):
    root = class_folders(classes=ANIMALS, each=1)
    return root if request.param == "files" else convert(root, "ds", shuffle=False).out


@pytest.mark.parametrize(
    ("options", "names", "classes"),
    [
        ({"map_class": "puppy=dog"}, ["cat", "dog", "eel", "dog"], ["cat", "dog", "eel"]),
        (
            {"map_class": {"cat": "puppy"}},
            ["puppy", "dog", "eel", "puppy"],
            ["dog", "eel", "puppy"],
        ),
        (
            {"map_class": ["cat=dog", "dog=cat"], "drop_classes": "eel,3"},
            ["dog", "cat"],
            ["cat", "dog"],
        ),
        ({"keep_classes": "puppy,dog"}, ["dog", "puppy"], ["dog", "puppy"]),
        ({"map_class": "puppy=dog", "keep_classes": "dog"}, ["dog", "dog"], ["dog"]),
        (
            {"keep_classes": "cat,eel", "classes": "names.txt"},
            ["cat", "eel"],
            ["eel", "ant", "cat"],
        ),
    ],
)
def test_ids_are_dense_unless_a_file_fixes_them(animals, options, names, classes):
    write("names.txt", "eel\nant\ncat\n")
    result, found = converted(animals, **options)
    assert result.classes == {name: number for number, name in enumerate(classes)}
    assert column(found, "label_name") == names
    assert column(found, "label") == list(map(classes.index, names))
    assert result.not_stored.get("unselected records", 0) == 4 - len(names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map_class": "pupy=dog"}, 'did you mean "puppy"'),
        ({"keep_classes": "cat,dgo"}, 'did you mean "dog"'),
        ({"map_class": "puppy=dog", "drop_classes": "puppy"}, 'it is "dog" by then'),
        ({"drop_classes": ANIMALS}, "no sample is of a class that is kept"),
        ({"keep_classes": "cat", "drop_classes": "dog"}, "not both"),
    ],
)
def test_a_wrong_class_is_an_error(animals, options, message):
    with pytest.raises(TfrecError, match=message):
        convert(animals, "out", **options)
    assert not Path("out").exists()


LABELS = {
    "number": lambda number, _: number,
    "float": lambda number, _: float(number),
    "one-hot": lambda number, count: np.eye(count)[number].tolist(),
    "packed": lambda number, _: np.int32(number).tobytes(),
    "packed one-hot": lambda number, count: np.eye(count, dtype=np.float32)[number].tobytes(),
    "tensor": lambda number, _: tensorflow().io.serialize_tensor(np.int64(number)).numpy(),
}


@pytest.mark.parametrize("form", LABELS)
def test_a_label_is_stored_as_it_was(form):
    tf_write("a.tfrecord", [{"image": jpeg(n), "label": LABELS[form](n, 4)} for n in range(4)])
    result, found = converted("a.tfrecord", map_class="3=0", drop_classes="1")
    assert [one["label"] for one in found] == [LABELS[form](n, 2) for n in (0, 1, 0)]
    assert result.classes == {"0": 0, "2": 1}


def test_text_labels_stay_text_and_unlabelled_records_stay():
    tf_write("a.tfrecord", [{"label": name} for name in ANIMALS])
    result, found = converted("a.tfrecord", map_class="puppy=dog", drop_classes="cat")
    assert (column(found, "label"), result.classes) == (["dog", "eel", "dog"], {})
    tf_write("b.tfrecord", [{"label": number} for number in (-1, 4, 7)])
    assert column(converted("b.tfrecord", keep_classes="7")[1], "label") == [-1, 0]


@pytest.mark.parametrize("from_records", [False, True])
def test_tags_are_merged_and_a_sample_without_any_is_left_out(from_records):
    source = write(
        "t.csv",
        "image,label\n"
        + "".join(f"{photo(f'{n}.jpg')},{tags}\n" for n, tags in enumerate(["a b", "c", "b c"])),
    )
    options = {"multi_label": " "}
    if from_records:
        source, options = convert(source, "ds", shuffle=False, **options).out, {}
    result, found = converted(source, map_class="a=b", drop_classes="c", **options)
    assert column(found, "label_name") == ["b", "b"]
    assert result.not_stored == {"unselected labels": 1, "unselected records": 1}


def test_every_list_loses_the_objects_that_are_left_out():
    boxes = [(0.0, 0.0, 0.5, 0.5), (0.5, 0.5, 1.0, 1.0)]
    pair = {"image/object/pair": [1, 2, 3, 4], "num_objects": 2}
    tf_write(
        "a.tfrecord", [detection(0, boxes, label=[1, 5], text=["cat", "dog"]) | pair, detection(1)]
    )
    result = convert("a.tfrecord", "out", keep_classes="dog")
    assert objects() == {"0.jpg": [("dog", 24, 16, 48, 32)], "1.jpg": []}
    first = records()["0.jpg"]
    assert [first[key] for key in ("image/object/class/label", *pair)] == [[1], [3, 4], [1]]
    assert first["image/encoded"] == [jpeg(0)] and result.not_stored == {"unselected boxes": 2}
    assert Path("out/label_map.pbtxt").read_text() == "item {\n  id: 1\n  name: 'dog'\n}\n"


def test_a_list_that_cannot_be_cut_is_refused():
    boxes, uneven = (
        [(0.0, 0.0, 0.5, 0.5)] * 2,
        {"image/object/part/num": [3, 1], "image/object/part/id": [1] * 4},
    )
    tf_write("a.tfrecord", [detection(0, boxes, label=[1, 2], text=["cat", "dog"]) | uneven])
    with pytest.raises(TfrecError, match="--without image/object/part/num"):
        convert("a.tfrecord", "out", keep_classes="dog")


def test_a_misnamed_record_is_neither_copied_nor_renumbered():
    names = ["cat", "cat", "dog"]
    tf_write("a.tfrecord", [{"label": 5, "label_name": name} for name in names])
    for options in ({}, {"map_class": "cat=lion"}):
        with pytest.raises(TfrecError, match='record 2: the label 5 is "dog" here'):
            convert("a.tfrecord", "out", **options)
    assert column(converted("a.tfrecord", drop="label-conflict")[1], "label_name") == names[:2]


def test_sources_of_every_kind_are_merged_by_class_name():
    car = ("car", 5, 5, 20, 20)
    photo("voc/v.jpg"), write("voc/v.xml", voc(DOG, car))
    (
        photo("yolo/y.jpg"),
        write("yolo/y.txt", yolo(CAT, DOG)),
        write("yolo/classes.txt", "cat\ndog\n"),
    )
    photo("coco/c.jpg"), write_json("coco/a.json", coco({"c.jpg": [DOG]}))
    tf_write(
        "old.record",
        [detection(0, label=[1], text=["dog"]) | {"image/source_id": "1", "camera": 2}],
    )
    result = convert(["voc", "yolo", "coco", "old.record"], "out", keep_classes="dog,car")
    assert result.classes == {"car": 1, "dog": 2}
    assert objects() == {
        "v.jpg": [DOG, car],
        "y.jpg": [DOG],
        "c.jpg": [DOG],
        "0.jpg": [("dog", 12, 8, 36, 16)],
    }
    assert [one["image/object/class/label"][0] for one in records().values()] == [2] * 4
    assert len({one["image/source_id"][0] for one in records().values()}) == 4
    assert records()["0.jpg"]["camera"] == [2] and deep_findings("out") == []


def test_datasets_of_one_layout_keep_it_and_their_ids_are_mended():
    convert(class_folders("a", ["cat", "dog"], 1), "da", rename="label=y")
    convert(class_folders("b", ["ant", "cat"], 1), "db", rename="label=y")
    result, found = converted(["da", "db"])
    assert result.classes == {"ant": 0, "cat": 1, "dog": 2} and noted(result, "merged by name")
    assert {(one["label_name"], one["y"]) for one in found} == {
        (b"ant", 0),
        (b"cat", 1),
        (b"dog", 2),
    }


def test_ids_stay_where_the_sources_agree_and_images_ids_become_unique():
    for name, label in (("a", {"label": [7]}), ("b", {"label": [3], "text": ["dog"]})):
        tf_write(f"{name}.record", [detection(ord(name), **label) | {"image/source_id": "1"}])
    assert convert(["a.record", "b.record"], "out").classes == {"dog": 3, "cat": 7}
    assert len({one["image/source_id"][0] for one in records().values()}) == 2


def test_ids_without_names_are_not_merged_by_guess():
    tf_write("a.tfrecord", [{"image": jpeg(), "label": 0}])
    with pytest.raises(TfrecError, match="ids without names"):
        convert(["a.tfrecord", class_folders(each=1)], "out")
    _, found = converted(["a.tfrecord", "photos"], classes=write("names.txt", "dog\ncat\n"))
    assert column(found, "label_name") == ["dog", "cat", "dog"]


def test_arrays_share_a_split_with_each_other_and_with_files():
    images = np.stack([pixels(16, 16, seed) for seed in range(4)])
    (
        np.savez("a.npz", x=images[:2], y=["cat", "eel"]),
        np.savez("b.npz", x=images[2:], y=["dog", "eel"]),
    )
    convert(["a.npz", class_folders(each=1), "b.npz"], "out", drop_classes="cat")
    decode = tensorflow().io.decode_image
    found = {
        decode(one["image"][0]).numpy().tobytes(): one["label"]
        for one in tf_examples(shards("out"))
    }
    assert [found[image.tobytes()] for image in images[1:]] == [[1], [0], [1]]
    assert len(found) == 4 and manifest("out")["classes"] == {"dog": 0, "eel": 1}


def test_a_second_copy_of_the_classes_is_never_left_stale():
    rows = [
        {"label": n % 4, "one_hot": np.eye(4)[n % 4].tolist(), "superclass": n % 2}
        for n in range(8)
    ]
    tf_write("a.tfrecord", rows)
    with pytest.raises(TfrecError, match=r"without=\['one_hot'\]"):
        convert("a.tfrecord", "out", drop_classes="0")
    assert converted("a.tfrecord", drop_classes="0", without="one_hot")[1][0] == {
        "label": 0,
        "superclass": 1,
    }
    assert (
        converted("a.tfrecord", map_class="1=0", without="one_hot", where="label=1")[0].records == 2
    )
    assert converted("a.tfrecord", drop_classes="3")[1][:3] == rows[:3]


@pytest.mark.parametrize("change", [{"map_class": ["0=1", "1=0"]}, {"join": "fixes.csv"}])
def test_a_copy_of_the_classes_is_known_by_its_values(change):
    rows = [{"label": n % 2, "code": 7 + n % 2, "site": n % 3, "year": 2020} for n in range(12)]
    tf_write("a.tfrecord", rows), write("fixes.csv", "record,label\n0,1\n")
    with pytest.raises(TfrecError, match=r"without=\['code'\]"):
        convert("a.tfrecord", "out", **change)
    first = rows[0] | {"label": 1}
    assert converted("a.tfrecord", kinds={"code": "value"}, **change)[1][0] == first
    del first["code"]
    assert converted("a.tfrecord", without="code", **change)[1][0] == first


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("join", [(), "fixes.csv"])
def test_copies_of_the_classes_are_found_in_sorted_records_and_despite_gaps(gaps, join):
    rows = [{"label": n // 150, "code": 7 + n // 150, "serial": n, "year": 1} for n in range(450)]
    for row in rows[5::10] if gaps else ():
        del row["code"]
    tf_write("a.tfrecord", [row | {"twice": 2 * row["label"]} for row in rows])
    write("fixes.csv", "record,label,code\n0,1,8\n")
    with pytest.raises(TfrecError, match="repeated in code, twice,") as stop:
        convert("a.tfrecord", "out", map_class="1=0", join=join)
    first, second = stop.value.ways
    assert "code" not in converted("a.tfrecord", map_class="1=0", **first.options)[1][-1]
    assert converted("a.tfrecord", map_class="1=0", **second.options)[1][-1]["code"] == 9


def test_a_dataset_that_was_made_with_a_folder_of_images_is_read_as_records():
    photo("pictures/1.jpg"), write("rows.csv", "file,label\n1.jpg,cat\n")
    convert("rows.csv", "first", images=["pictures"])
    assert convert("first", "second", resize=8).kind == "records"


def test_our_own_detection_datasets_are_merged():
    photo("a/1.jpg"), write("a/1.xml", voc(DOG, ("ant", 1, 1, 9, 9)))
    photo("b/2.jpg"), write_json("b/a.json", coco({"2.jpg": [CAT]}))
    sources = [convert(name, f"{name}{n}").out for n, name in enumerate("abbb")]
    assert convert(sources, "out").classes == {"ant": 1, "cat": 2, "dog": 3}
    labels = sorted(one["image/object/class/label"] for one in tf_examples(shards("out")))
    assert labels == [[2], [2], [2], [3, 1]]


def test_boxes_are_not_left_without_the_masks_that_others_have():
    photo("voc/1.jpg"), write("voc/1.xml", voc(DOG))
    tf_write("a.record", [detection() | {"image/object/mask": [png(np.ones((32, 48), np.uint8))]}])
    with pytest.raises(TfrecError, match="--without image/object/mask"):
        convert(["a.record", "voc"], "out")


def test_ids_without_names_can_be_swapped_and_a_gap_is_told():
    tf_write("a.tfrecord", [{"image": jpeg(n), "target": n % 2} for n in range(3)])
    result, found = converted("a.tfrecord", map_class=["0=1", "1=0"])
    assert column(found, "target") == [1, 0, 1] and not result.notes
    assert noted(convert("a.tfrecord", "gap", map_class="1=5"), 'the class "5" has the id 1')


def test_unnamed_ids_of_two_layouts_are_pooled_only_with_names():
    tf_write("a.tfrecord", [{"image": jpeg(), "target": 1}])
    tf_write("b.tfrecord", [{"image": jpeg(1), "class": 1}])
    with pytest.raises(TfrecError, match="ids without names"):
        convert(["a.tfrecord", "b.tfrecord"], "out")
    convert(["a.tfrecord", "b.tfrecord"], "out", classes=write("names.txt", "cat\ndog\n"))
    assert [one["label"] for one in tf_examples(shards("out"))] == [[1], [1]]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_boxes_that_begin_after_many_backgrounds_are_merged_by_name(compression):
    backgrounds = [{"image/encoded": jpeg(), "image/filename": f"b{n}.jpg"} for n in range(120)]
    tf_write("a.tfrecord", [*backgrounds, detection(1, text=["dog"])], compression)
    tf_write("b.tfrecord", [detection(2)])
    result = convert(["a.tfrecord", "b.tfrecord"], "out")
    found = {
        one["image/filename"][0]: one.get("image/object/class/label")
        for one in tf_examples(shards("out"))
    }
    assert result.classes == {"cat": 1, "dog": 2}
    assert (found[b"1.jpg"], found[b"2.jpg"]) == ([2], [1])


def test_boxes_in_pixels_and_in_fractions_are_merged_as_fractions():
    tf_write("a.tfrecord", [detection(1)])
    tf_write("b.tfrecord", [detection(2, boxes=[(12.0, 8.0, 36.0, 16.0)])])
    convert(["a.tfrecord", "b.tfrecord"], "out")
    assert [one["image/object/bbox/xmax"] for one in tf_examples(shards("out"))] == [[0.75]] * 2


@pytest.mark.parametrize(
    ("renames", "ids", "names"),
    [(["0=1", "1=0"], [1, 0], ["dog", "cat"]), (["0=1"], [0, 0], ["dog", "dog"])],
)
def test_named_classes_can_be_mapped_from_id_to_id(renames, ids, names):
    pairs = enumerate(["cat", "dog"])
    tf_write("a.tfrecord", [{"image": jpeg(n), "label": n, "label_name": c} for n, c in pairs])
    _, found = converted("a.tfrecord", map_class=renames)
    assert (column(found, "label"), column(found, "label_name")) == (ids, names)
