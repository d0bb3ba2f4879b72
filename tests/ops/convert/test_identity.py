"""Image ids, class maps and objects stay what they were."""

import json
import os
from pathlib import Path

import pytest

import tfrec_cli
from tests.helpers.common import (
    class_folders,
    manifest,
    problems,
    shards,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.detection import CAT, DOG, coco, convert, objects, photo, voc, write_json
from tests.helpers.reading import LANGUAGES, detection, extracted, inspected, run_reader
from tfrec_cli.core.errors import TfrecError


def ids(out="out"):
    examples = tf_examples(shards(out))
    return sorted(
        (one["image/filename"][0].decode(), int(one["image/source_id"][0])) for one in examples
    )


def coco_set(folder, *names):
    for name in names:
        photo(f"{folder}/{name}")
    return write_json(f"{folder}/a.json", coco({name: [CAT] for name in names}))


def test_images_of_several_sources_get_different_ids():
    photo("c/e.jpg"), write("c/e.xml", voc(CAT))
    convert([coco_set("a", "a.jpg", "b.jpg"), coco_set("b", "c.jpg"), "c"])
    found = dict(ids())
    assert (found["a.jpg"], found["b.jpg"], len(set(found.values()))) == (1, 2, 4)
    assert [(row["code"], row["path"]) for row in problems("out")] == [("source-id", "b/c.jpg")]


def test_each_copy_has_an_id_of_its_own():
    convert(coco_set("a", "a.jpg", "b.jpg"), copies=3, transforms="flip-left-right=0.5")
    numbers = [number for _, number in ids()]
    assert len(set(numbers)) == 6 and {1, 2} < set(numbers)


@pytest.mark.parametrize("kind", ["coco", "images"])
def test_ids_survive_an_extraction(kind):
    convert(coco_set("a", *(f"{n}.jpg" for n in range(8))), "first")
    extracted("first", "files", as_=kind)
    convert("files", "second", seed=1)
    assert ids("second") == ids("first")


def test_coco_gets_new_ids_only_for_those_that_repeat():
    given = ["7", "7", "x", "3"]
    tf_write("a.tfrecord", [detection(n) | {"image/source_id": one} for n, one in enumerate(given)])
    assert extracted("a.tfrecord", as_="coco").not_stored == {
        "repeated or non-numeric image ids": 2
    }
    document = json.loads(Path("out/annotations/instances_data.json").read_text())
    assert [image["id"] for image in document["images"]] == [7, 8, 9, 3]
    assert [one["image_id"] for one in document["annotations"]] == [7, 8, 9, 3]


@pytest.mark.parametrize(
    "pool",
    [
        lambda both: tfrec_cli.shard(both, "out", workers=1),
        lambda both: next(tfrec_cli.batches(both, 2)),
        lambda both: extracted(both, as_="npz"),
        lambda both: inspected(both, code="tf"),
    ],
)
def test_class_maps_that_disagree_are_not_pooled(pool):
    convert(class_folders("a"), "first"), convert(class_folders("b", ["dog", "eel"]), "second")
    with pytest.raises(TfrecError, match="the class maps disagree"):
        pool(["first", "second"])


def test_label_maps_beside_foreign_records_are_compared_too():
    for folder, name in (("a", "cat"), ("b", "dog")):
        tf_write(f"{folder}/x.record", [detection()])
        write(f"{folder}/label_map.pbtxt", f"item {{ id: 1 name: '{name}' }}")
    with pytest.raises(TfrecError, match=r'1 is "cat" in a/label_map.pbtxt and "dog" in b/'):
        tfrec_cli.shard(["a", "b"], "out", workers=1)


def test_class_maps_that_agree_are_joined():
    (
        convert(class_folders("a"), "first"),
        convert(class_folders("b", ["cat", "dog", "eel"]), "second"),
    )
    tfrec_cli.shard(["first", "second"], "out", workers=1)
    assert manifest("out")["classes"] == {"cat": 0, "dog": 1, "eel": 2}


def test_a_crop_that_empties_a_mask_drops_its_object():
    photo("set/a.jpg")
    document = coco({"a.jpg": [("cat", 0, 0, 40, 30), DOG]})
    document["annotations"][0]["segmentation"] = [[0, 0, 40, 0, 0, 30]]  # the far half is empty
    document["annotations"][1]["segmentation"] = [[30, 8, 90, 8, 90, 40, 30, 40]]
    source = write_json("set/a.json", document)
    convert(source, instance_masks=True, transforms="central-crop=0.5")
    assert [name for name, *_ in objects()["a.jpg"]] == ["dog"]
    assert [row["code"] for row in problems("out")] == ["box-cropped"]
    convert(source, instance_masks=True)
    batch = next(tfrec_cli.batches("out", 1, transforms="central-crop=0.5"))
    assert batch["image/object/class/text"][0].tolist() == [b"dog"]
    assert len(batch["image/object/mask"][0]) == 1


@pytest.mark.unix
@pytest.mark.parametrize("language", LANGUAGES)
def test_names_that_are_not_utf8_reach_labels_txt_and_the_reader(language):
    class_folders(classes=("cat", os.fsdecode(b"caf\xe9")), each=1)
    out = os.fsdecode(b"d\xe9p\xf4t")
    first = convert("photos", out)
    assert Path(out, "labels.txt").read_text() == "caf\\xe9\ncat\n"
    again = convert("photos", classes=f"{out}/labels.txt")
    assert list(again.classes.values()) == list(first.classes.values())
    assert len(run_reader(out, language)) == 2


def test_coco_does_not_give_two_classes_one_id():
    tf_write("a.tfrecord", [detection(), detection(text=["dog"])])
    with pytest.raises(TfrecError, match='the label 1 is "dog" here, and "cat"'):
        extracted("a.tfrecord", as_="coco")


def test_classes_that_no_record_has_are_named_as_lost():
    convert(class_folders(), "records", classes=write("names.txt", "cat\ndog\neel\n"))
    assert extracted("records").not_stored == {"unused class names": 1}
