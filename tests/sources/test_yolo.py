"""YOLO, as Ultralytics, Roboflow, CVAT, FiftyOne, Label Studio, labelImg and darknet lay it out."""

from pathlib import Path

import pytest

from tests.helpers.common import problems, tf_decode, write
from tests.helpers.detection import CAT, DOG, convert, objects, photo, records, yolo
from tfrec_cli.core.errors import TfrecError

NAMES = "names: [cat, dog]\n"
LINES = "cat\ndog\n"
# name: the image, its label file, the other files, and the split
LAYOUTS = {
    "ultralytics": (
        "images/train/a.jpg",
        "labels/train/a.txt",
        {
            "pets.yaml": "path: ../datasets/pets\ntrain: images/train\ntest: # optional\n"
            "names:\n  0: cat\n  1: dog\n",
            "yolov5s.yaml": "nc: 2\ndepth_multiple: 0.33\n",
        },
        "train",
    ),
    "roboflow": (
        "valid/images/a.jpg",
        "valid/labels/a.txt",
        {"data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 2\n{NAMES}"},
        "val",
    ),
    "one folder too high": (
        "pets/train/images/a.jpg",
        "pets/train/labels/a.txt",
        {"pets/data.yaml": f"train: ../train/images\n{NAMES}"},
        "train",
    ),
    "yaml beside the set": (
        "pets/images/val/a.jpg",
        "pets/labels/val/a.txt",
        {"pets.yaml": f"path: /home/me/pets\nval: [images/val]\n{NAMES}"},
        "val",
    ),
    "paths from colab": (
        "train/images/a.jpg",
        "train/labels/a.txt",
        {"data.yaml": f"train: /content/pets/train\n{NAMES}"},
        "train",
    ),
    "paths from windows": (
        "images/val/a.jpg",
        "labels/val/a.txt",
        {"data.yml": f"val: D:\\pets\\images\\val\n{NAMES}"},
        "val",
    ),
    "another case": (
        "train/images/a.jpg",
        "train/labels/a.TXT",
        {"data.yaml": f"train: Train/Images\n{NAMES}"},
        "train",
    ),
    "fiftyone": (
        "images/val/a.jpg",
        "labels/val/a.txt",
        {"dataset.yaml": "names:\n- cat\n- dog\nval: ./images/val/\n"},
        "val",
    ),
    "cvat ultralytics": (
        "images/Train/a.jpg",
        "labels/Train/a.txt",
        {
            "data.yaml": f"Train: Train.txt\npath: .\n{NAMES}",
            "Train.txt": "data/images/Train/a.jpg",
        },
        "train",
    ),
    "cvat darknet": (
        "obj_train_data/a.jpg",
        "obj_train_data/a.txt",
        {
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
            "obj.names": LINES,
            "train.txt": "data/obj_train_data/a.jpg\n",
        },
        "train",
    ),
    "darknet lists": (
        "obj/a.jpg",
        "obj/a.txt",
        {"obj.names": LINES, "test.txt": "/home/me/darknet/data/obj/a.jpg\n"},
        "test",
    ),
    "roboflow darknet": ("test/a.jpg", "test/a.txt", {"test/_darknet.labels": LINES}, "test"),
    "labelimg": ("a.jpg", "a.txt", {"classes.txt": LINES}, "data"),
    "label studio": (
        "images/a.jpg",
        "labels/a.txt",
        {"classes.txt": LINES, "notes.json": '{"categories": [{"id": 0, "name": "cat"}]}'},
        "data",
    ),
    "voc folders": ("JPEGImages/a.jpg", "labels/a.txt", {"voc.names": LINES}, "data"),
    "annotations folder": ("Images/a.jpg", "Annotations/a.txt", {"classes.txt": LINES}, "data"),
    "prefixed folders": ("val_images/a.jpg", "val_labels/a.txt", {"classes.txt": LINES}, "val"),
}


def one_image(rows, config=NAMES):
    photo("set/images/a.jpg")
    write("set/labels/a.txt", rows)
    return write("set/data.yaml", f"train: images\n{config}")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("from_inside", [False, True])
def test_usual_layouts_convert(layout, from_inside, monkeypatch):
    image, labels, others, split = LAYOUTS[layout]
    photo(f"set/{image}")
    for name, text in {labels: yolo(CAT, DOG), **others}.items():
        write(f"set/{name}", text)
    if from_inside:
        monkeypatch.chdir("set")
    result = convert("." if from_inside else "set")
    assert (result.kind, result.splits) == ("yolo", {split: 1})
    assert result.classes == {"cat": 1, "dog": 2}
    assert objects() == {"a.jpg": [CAT, DOG]}
    assert not Path("out/problems.jsonl").exists()


def test_empty_and_absent_label_files_give_records_without_objects():
    config = one_image(yolo(CAT))
    photo("set/images/empty.jpg"), photo("set/images/absent.jpg")
    write("set/labels/empty.txt", "\n")
    assert convert(config).unannotated == 1
    assert objects() == {"a.jpg": [CAT], "empty.jpg": [], "absent.jpg": []}
    assert convert(config, unannotated="skip").records == 2


def test_a_set_whose_label_files_cannot_be_found_is_not_stored_as_backgrounds():
    config = one_image(yolo(CAT))
    Path("set/labels").rename("set/elsewhere")
    with pytest.raises(TfrecError, match="no image has a label file"):
        convert(config)


def test_absent_splits_repeated_splits_and_unnamed_images_are_noted():
    one_image(yolo(CAT), f"val: images\ntest: ../test/images\n{NAMES}")
    photo("set/more/b.jpg")
    result = convert("set")
    assert result.splits == {"train": 1}
    for words in ("passed over test", "val repeats train", "1 image that no split names"):
        assert words in " ".join(result.notes)


def test_a_label_file_without_an_image_is_listed():
    config = one_image(yolo(CAT))
    write("set/labels/lost.txt", yolo(DOG))
    write("set/labels/classes.txt", LINES)
    convert(config)
    assert [(row["code"], row["path"]) for row in problems("out")] == [
        ("no-image", "set/labels/lost.txt")
    ]


@pytest.mark.parametrize(
    ("row", "config"),
    [
        ("\ufeff0 0.3 0.5 0.4 0.5\r\n\r\n", NAMES),
        ("0.000e+00\t3e-01\t.5\t.4\t.5", NAMES),  # numpy.savetxt
        ("0 0,3 0,500 0,4 0,5", NAMES),
        ("0 0.3 0.5 0.4 0.5 0.87", NAMES),  # a score
        ("0 0.1 0.25 0.5 0.3 0.3 0.75", NAMES),  # a polygon
        ("0 0.3 0.5 0.4 0.5 0.9 0.9 2 0.1 0.1 0", f"kpt_shape: [2, 3]\n{NAMES}"),
    ],
)
def test_rows_as_other_tools_write_them(row, config):
    convert(one_image(row, config))
    assert objects() == {"a.jpg": [CAT]}


def test_polygon_rows_give_instance_masks():
    convert(one_image("1 0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75"), instance_masks=True)
    mask = tf_decode(records()["a.jpg"]["image/object/mask"][0], 1)
    assert mask[20:60, 10:50].all()
    assert mask.sum() == 40 * 40


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 0.3 0.5 0.4", "expected a class id"),
        ("cat 0.3 0.5 0.4 0.5", "expected a class id"),
        ("0.5 0.3 0.5 0.4 0.5", "expected a class id"),
        ("2 0.3 0.5 0.4 0.5", "class 2 is not among the 2 names"),
        ("0 0.3 0.5 0.4 0.5 0.9 0.9 2", "kpt_shape"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, cause):
    with pytest.raises(TfrecError, match=rf"a\.txt:2: .*{cause}"):
        convert(one_image(yolo(CAT) + row))


def test_yaml_is_only_text():
    config = "names: [no, 007]\ndownload: !!python/object/apply:os.mkdir [ran]\n"
    assert convert(one_image(yolo(CAT), config)).classes == {"no": 1, "007": 2}
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("names: [cat, dog\nnc: 2: 3", r":\d: not valid YAML"),
        ("names: {cat: 0}", "names must be a list"),
        ("names: [[cat]]", "names must be a list"),
        ("names: cat, dog", "neither a list nor a file"),
        pytest.param("names: " + "[" * 2000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_config_is_refused(config, cause):
    with pytest.raises(TfrecError, match=rf"data\.yaml.*{cause}"):
        convert(one_image(yolo(CAT), config))


def test_name_files_that_disagree_are_refused():
    for split, names in (("train", "cat\ndog"), ("val", "dog\ncat")):
        photo(f"set/{split}/a.jpg")
        write(f"set/{split}/a.txt", yolo(CAT))
        write(f"set/{split}/classes.txt", names)
    with pytest.raises(TfrecError, match="name the classes differently"):
        convert("set")
