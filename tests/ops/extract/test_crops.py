"""`extract --crops`."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import class_folders, picture, tf_write, tfrec, write
from tests.helpers.detection import CAT, DOG, coco, convert, write_json
from tests.helpers.reading import detection, extracted, opened
from tfrec_cli import TfrecError, UsageError


def files(folder="crops"):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*g"))


@pytest.fixture
def pets():
    images = {"a.png": (CAT, DOG, ("cat", 0.5, 1.5, 3.2, 80)), "b.jpg": (DOG,), "c.png": ()}
    for number, name in enumerate(images):
        write(f"set/{name}", picture(100, 80, number))
    write_json("set/train.json", coco(images))
    return convert("set").out


@pytest.mark.parametrize("workers", [1, 2])
def test_each_object_goes_into_the_folder_of_its_class(pets, workers):
    result = extracted(pets, "crops", crops=True, workers=workers)
    names = ["cat/a-0.png", "cat/a-2.png", "dog/a-1.png", "dog/b-0.jpg"]
    assert files() == [f"train/{name}" for name in names]
    assert (result.files, result.not_stored["objectless images"]) == (4, 1)
    whole = np.asarray(picture(100, 80, 0))
    assert np.array_equal(opened("crops/train/cat/a-0.png"), whole[20:60, 10:50])
    assert np.array_equal(opened("crops/train/cat/a-2.png"), whole[1:80, 0:4])
    back = convert("crops", "back")
    assert (back.classes, back.splits) == ({"cat": 0, "dog": 1}, {"train": 4})


def test_a_name_can_use_the_objects_fields(pets):
    tfrec("extract", pets, "-o", "crops", "--crops", "--name", "{label}/{stem}_{object}.png")
    assert files() == ["1/a_0.png", "1/a_2.png", "3/a_1.png", "3/b_0.png"]


def test_classes_never_share_a_folder_and_a_box_without_pixels_is_counted():
    boxes = [(0.25, 0.25, 0.75, 0.5)] * 3 + [(0.5, 0.5, 0.5, 0.75)]
    record = detection(0, boxes, text=["a/b", "a_b", "A_b", "x"], label=[1, 2, 3, 4])
    result = extracted(tf_write("a.tfrecord", [record]), "crops", crops=True)
    assert len({Path(name).parent.name.casefold() for name in files()}) == len(files()) == 3
    assert result.not_stored["empty boxes"] == 1


def test_what_has_no_crops_is_refused(pets):
    for options in ({"draw": True}, {"as_": "coco"}):
        with pytest.raises(UsageError, match="--crops writes plain images"):
            extracted(pets, "crops", crops=True, **options)
    with pytest.raises(TfrecError, match="--crops is for boxes, and the records have none"):
        extracted(convert(class_folders(), "plain").out, "crops", crops=True)
