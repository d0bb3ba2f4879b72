"""`--append` adds to a finished dataset, as that dataset was made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import (
    REPOSITORY,
    class_folders,
    contents,
    manifest,
    mean_difference,
    picture,
    problems,
    shards,
    tf_decode,
    tf_examples,
    tf_payloads,
    tf_write,
    write,
)
from tests.helpers.converting import noted
from tests.helpers.detection import CAT, DOG, coco, objects, photo, records, voc, write_json
from tests.helpers.reading import deep_findings, detection, jpeg, pixels
from tfrec_cli import TfrecError, convert, diff, shard, verify

GROUPED = {"split_ratio": "train=0.7,val=0.3", "split_by": "filename", "seed": 3}


def week(root="week", classes=("ant", "dog"), each=3, **settings):
    """Photos whose names no other folder has."""
    for path in list(class_folders(root, classes, each, **settings).glob("*/*")):
        path.rename(path.with_stem(f"{root}{path.stem}"))
    return root


def labels(folder):
    return {one["filename"][0]: one["label"][0] for one in tf_examples(shards(folder))}


def test_old_shards_are_renamed_and_a_new_class_gets_the_next_id():
    convert(class_folders(), "ds", shards=2, index=True, resize=16)
    old, inodes = labels("ds"), [path.stat().st_ino for path in shards("ds")]
    result = convert(week(), "ds", append=True)
    assert (result.added, result.records, result.classes) == (6, 14, {"cat": 0, "dog": 1, "ant": 2})
    assert [path.name for path in shards("ds")] == [
        f"data-0000{n}-of-00003.tfrecord" for n in range(3)
    ]
    assert [path.stat().st_ino for path in shards("ds")[:2]] == inodes
    new = {
        f"{name}/week{n}.jpg".encode(): label
        for name, label in (("ant", 2), ("dog", 1))
        for n in range(3)
    }
    assert labels("ds") == old | new and Path("ds/labels.txt").read_text() == "cat\ndog\nant\n"
    assert {tf_decode(one["image"][0]).shape for one in tf_examples(shards("ds"))} == {(16, 16, 3)}
    for path, index in zip(shards("ds"), sorted(Path("ds/index").iterdir()), strict=True):
        assert index.stem == path.stem
        assert np.loadtxt(index)[:, 1].tolist() == [len(one) + 16 for one in tf_payloads(path)]
    assert verify("ds", deep=True, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "compression": "gzip",
            "shard_name": "{split}.{index}.tfrecord",
            "rename": "label_name=text",
        },
        {"transforms": "random-crop=16x16", "copies": 2, "split_ratio": "train=0.5,val=0.5"},
        {"encoding": "raw", "only": "image,label"},
        {"schema": "imagenet", "map_class": "ant=cat", "from_": "folders"},
    ],
)
def test_a_rerun_changes_nothing(options):
    convert(class_folders(classes=("ant", "cat", "dog")), "ds", **options)
    assert convert(week(), "ds", append=True).added >= 6
    grown = contents("ds")
    for source, there in (("week", 6), ("photos", 12)):
        result = convert(source, "ds", append=True, **options)
        assert (result.added, result.already_there) == (0, there)
        assert not any("no samples are left" in note for note in result.notes)
        assert contents("ds") == grown and not list(Path("ds").glob("_*"))
    assert verify("ds", deep=True)


def test_growing_gives_what_one_run_would():
    convert(class_folders(each=10), "ds", resize=16, **GROUPED)
    shutil.copytree(week(classes=("cat", "dog"), each=8), "photos", dirs_exist_ok=True)
    result = convert("photos", "ds", append=True)
    convert("photos", "whole", resize=16, **GROUPED)
    assert (result.added, result.already_there) == (16, 20) and diff("ds", "whole").same


def test_a_derived_dataset_grows_as_its_first_source_would():
    convert(class_folders(classes=("ant", "cat", "dog"), each=6), "a", resize=16, **GROUPED)
    shard("a", "b", shuffle=True, seed=9)
    convert("b", "c", map_class="ant=dog", without="format")
    convert(week(each=8), "c", append=True)
    convert(
        ["photos", "week"], "whole", resize=16, map_class="ant=dog", without="format", **GROUPED
    )
    assert diff("c", "whole").same


def test_a_sample_with_a_known_name_or_image_is_told_apart():
    convert(class_folders(), "ds")
    write("week/cat/0.jpg", picture(seed=99))
    shutil.copy("photos/cat/1.jpg", "week/cat/again.jpg")
    result = convert("week", "ds", append=True, drop="duplicate")
    assert result.added == 1 and noted(result, "for other images")
    assert [(row["code"], row["path"]) for row in problems("ds")] == [
        ("duplicate", "week/cat/again.jpg")
    ]
    table = write("photos/t.csv", "image,label\ncat/2.jpg,dog\n")
    assert convert(table, "ds", append=True, namesakes="skip").added == 0
    with pytest.raises(TfrecError, match=r"t\.csv:2: .* has its name and image"):
        convert(table, "ds", append=True)
    assert convert(table, "ds", append=True, namesakes="add").added == 1


def test_problems_add_up_and_an_old_bad_sample_changes_nothing():
    write(class_folders() / "cat/bad.jpg", b"no image")
    convert("photos", "ds", on_error="skip")
    write(f"{week()}/dog/worse.jpg", b"no image")
    before = contents("ds")
    with pytest.raises(TfrecError, match=r"worse\.jpg"):
        convert("week", "ds", append=True)
    assert contents("ds") == before
    assert convert("week", "ds", append=True, on_error="skip").skipped == 1
    assert len(problems("ds")) == manifest("ds")["problems"]["skipped"] == 2
    before = contents("ds")
    assert convert("week", "ds", append=True, on_error="skip").added == 0
    assert contents("ds") == before


def test_detection_keeps_class_ids_and_gives_new_image_ids():
    photo("a/1.jpg"), write_json("a/a.json", coco({"1.jpg": [DOG]}))
    photo("b/2.jpg"), write_json("b/a.json", coco({"2.jpg": [CAT]}))
    photo("c/3.jpg"), write("c/3.xml", voc(("ant", 1, 1, 9, 9), DOG))
    convert("a", "out"), convert("b", "out", append=True)
    assert convert("c", "out", append=True).classes == {"cat": 1, "dog": 3, "ant": 4}
    assert records()["3.jpg"]["image/object/class/label"] == [4, 3] and objects()["2.jpg"] == [CAT]
    assert len({one["image/source_id"][0] for one in records().values()}) == 3
    assert "name: 'ant'" in Path("out/label_map.pbtxt").read_text()


def test_tables_and_arrays_grow_with_their_types_and_ids():
    convert(write("a.csv", "x,y\n0.5,a\n"), "table")
    convert(write("b.csv", "x,y\n2,3\n0.5,a\n"), "table", append=True)
    assert tf_examples(shards("table")) == [{"x": [0.5], "y": [b"a"]}, {"x": [2.0], "y": [b"3"]}]
    images = np.stack([pixels(16, 16, seed) for seed in range(4)])
    np.savez("a.npz", x=images[:2], y=[0, 5]), np.savez("b.npz", x=images[1:], y=[5, 2, 0])
    convert("a.npz", "arrays")
    assert convert("b.npz", "arrays", append=True).classes == {"0": 0, "2": 2, "5": 5}
    assert sorted(one["label"][0] for one in tf_examples(shards("arrays"))) == [0, 0, 2, 5]


def test_records_are_added_to_their_like():
    convert(class_folders(), "ds", resize=16), convert(week(), "more", resize=16)
    convert("more", "ds", append=True)
    assert labels("ds")[b"ant/week0.jpg"] == 2 and convert("more", "ds", append=True).added == 0
    tf_write("a.tfrecord", [{"jpg": jpeg(n), "target": n} for n in range(2)])
    tf_write("b.tfrecord", [{"jpg": jpeg(n), "target": n} for n in range(4)])
    shard("a.tfrecord", "own"), convert("b.tfrecord", "own", append=True)
    assert tf_payloads(shards("own")) == tf_payloads("b.tfrecord")
    with pytest.raises(TfrecError, match="another layout"):
        convert("more", "own", append=True)


@pytest.mark.parametrize(
    ("made", "options", "message"),
    [
        ({"resize": 16}, {"resize": 32}, "made with --resize 16"),
        ({}, {"resize": 32}, "would be 32x32x3"),
        ({}, {"encoding": "raw"}, "another layout"),
        ({"encoding": "raw"}, {}, "would be 32x40x3 uint8"),
        ({}, {"set": "a=1"}, 'they add "a"'),
        ({}, {"source": "week/ant"}, 'they lack "label"'),
        ({}, {"compression": "gzip"}, "--compression none"),
        ({}, {"index": True}, "without --index"),
        ({}, {"split_ratio": "a=0.5,b=0.5", "split_by": "filename"}, "without --split-by"),
        (GROUPED, {"seed": 4}, "with --seed 3"),
        (GROUPED, {"source": {"val": "week"}}, "decides what goes into val"),
        ({"source": {"train": "photos", "val": "week"}}, {}, "give it as train=PATH"),
        ({}, {"overwrite": True}, "not both"),
        ({}, {"source": "ds"}, "its own input"),
    ],
)
def test_what_does_not_fit_is_refused_and_the_dataset_stays(made, options, message):
    class_folders(), week(size=(40, 32))
    convert(**{"source": "photos", "out": "ds"} | made)
    before = contents("ds")
    with pytest.raises(TfrecError, match=message):
        convert(**{"source": "week", "out": "ds", "append": True} | options)
    assert contents("ds") == before and not list(Path("ds").glob("_*"))


def test_only_a_whole_dataset_in_a_folder_grows():
    for out, message in (("new", "no finished dataset"), ("a.tfrecord", "one file")):
        with pytest.raises(TfrecError, match=message):
            convert(class_folders(), out, append=True)
    convert("photos", "ds")
    shards("ds")[0].write_bytes(shards("ds")[0].read_bytes() * 2)
    with pytest.raises(TfrecError, match=r"bytes: \d+, but the manifest says"):
        convert(week(), "ds", append=True)


def test_a_dry_run_says_what_would_be_added():
    convert(class_folders(), "ds")
    before, result = contents("ds"), convert(week(), "ds", append=True, dry_run=True)
    assert (result.added, result.records, contents("ds")) == (6, 14, before)


def test_a_dataset_of_the_first_release_grows():
    shutil.copytree(REPOSITORY / "tests/released/1.0", "ds")
    old = tf_payloads(shards("ds", "train"), "GZIP")
    convert({"train": week(classes=("green", "red"), each=1, size=(6, 4))}, "ds", append=True)
    assert tf_payloads(shards("ds", "train"), "GZIP")[:-2] == old
    assert json.loads(Path("ds/manifest.json").read_text())["classes"] == {
        "blue": 0,
        "red": 1,
        "green": 2,
    }
    assert deep_findings("ds") == []


@pytest.mark.parametrize(
    "second",
    [
        {"resize": "32x16"},
        {"transforms": "central-crop=0.5"},
        {"transforms": "flip-up-down", "resize": 24},
    ],
)
def test_a_chain_of_changes_is_repeated_in_order_and_old_photos_are_known(second):
    def chained(source, out):
        convert(source, f"{out}-first", resize=40, fit="pad")
        convert(f"{out}-first", out, **second)

    chained(class_folders(), "ds"), chained(week(), "wanted")
    result = convert(["photos", "week"], "ds", append=True)
    assert (result.added, result.already_there) == (6, 8)
    found = {one["filename"][0]: tf_decode(one["image"][0]) for one in tf_examples(shards("ds"))}
    for one in tf_examples(shards("wanted")):
        assert mean_difference(found[one["filename"][0]], tf_decode(one["image"][0])) < 8
    write("photos/cat/0.jpg", picture(seed=99))
    assert convert("photos", "ds", append=True).added == 1


def test_records_do_not_get_the_transforms_twice():
    options = {"transforms": "flip-left-right=0.5", "copies": 2, "resize": 16}
    convert(class_folders(), "ds", **options), convert(week(), "more", **options)
    convert("more", "ds", append=True)
    images = [[one["image"] for one in tf_examples(shards(out))] for out in ("ds", "more")]
    assert sorted(images[0][16:]) == sorted(images[1])
    convert("week", "other", transforms="transpose")
    with pytest.raises(TfrecError, match="have had some already"):
        convert("other", "ds", append=True)


def test_every_earlier_choice_of_classes_holds():
    convert(class_folders(classes=("ant", "cat", "dog")), "a", drop_classes="ant")
    convert("a", "ds", drop_classes="cat")
    assert convert(week(classes=("ant", "cat", "dog")), "ds", append=True).classes == {"dog": 0}
    with pytest.raises(TfrecError, match="ids may have been changed"):
        convert(write("week/t.csv", "image,label\nant/week0.jpg,0\n"), "ds", append=True)


def test_a_strangers_labels_keep_their_names_and_their_length():
    for name, labels in (("a", ["cat", "dog"]), ("b", ["dog", "eel"])):
        tf_write(
            f"{name}.record",
            [{"n": name, "label": n, "label_name": s} for n, s in enumerate(labels)],
        )
    shard("a.record", "named"), convert("b.record", "named", append=True)
    assert [one["label"][0] for one in tf_examples(shards("named"))] == [0, 1, 1, 2]
    convert(tf_write("c.record", [{"label": row} for row in np.eye(2).tolist()]), "hot")
    with pytest.raises(TfrecError, match="a label has 3 values, and not 2"):
        convert(tf_write("d.record", [{"label": [0.0, 0.0, 1.0]}]), "hot", append=True)


def test_what_is_dropped_is_told_even_if_nothing_is_added():
    convert(class_folders(), "ds")
    write("week/cat/again.jpg", Path("photos/cat/0.jpg").read_bytes())
    assert convert("week", "ds", append=True, drop="duplicate").problems == {"dropped": 1}
    result = convert("week", "ds", append=True)
    assert result.added == 0 and noted(result, "1 sample that an earlier step has dropped")
    assert verify("ds", deep=True, strict=True)


def test_the_datasets_own_options_may_be_given_again():
    options = {"resize": 16, "fit": "inside", "transforms": "flip-up-down"}
    class_folders(), class_folders(classes=["eel"], size=(20, 40))
    convert("photos", "ds", **options)
    assert convert(week(), "ds", append=True, **options | {"resize": "16x16"}).added == 6


@pytest.mark.parametrize("renames", [["cat=dog", "dog=cat"], ["cat=dog", "dog=wolf"]])
def test_records_do_not_get_new_class_names_twice(renames):
    convert(class_folders(), "ds", map_class=renames)
    convert(week(classes=("cat", "dog")), "new", map_class=renames)
    convert("new", "ds", append=True)
    found = labels("ds")
    assert found[b"cat/week0.jpg"] == found[b"cat/0.jpg"] != found[b"dog/week0.jpg"]
    with pytest.raises(TfrecError, match="cannot tell what becomes of"):
        convert(["new", week("more")], "ds", append=True)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"keep_classes": "cat,dog"}, {"keep_classes": "ant"}),
        ({"drop_classes": "ant,bee"}, {"drop_classes": "bee"}),
    ],
)
def test_a_class_that_the_dataset_has_gained_is_wanted(first, then):
    convert(class_folders(classes=("ant", "bee", "cat", "dog")), "ds", **first)
    convert(week(classes=("ant", "bee")), "ds", append=True, **then)
    result = convert(week("more", ("ant", "bee")), "ds", append=True)
    assert result.added == 3 and noted(result, "leaves out bee")


@pytest.mark.parametrize(
    ("new", "options"),
    [
        (pixels(24, 16, 9), {}),
        (pixels(seed=9).astype("float32") / 255, {}),
        (pixels(seed=9), {"resize": 16, "shape": "32,48,3"}),
    ],
    ids=["size", "dtype", "resize"],
)
def test_a_strangers_raw_pixels_keep_their_shape(new, options):
    tf_write("a.tfrecord", [{"img_raw": pixels(seed=n).tobytes()} for n in range(8)])
    tf_write("b.tfrecord", [{"img_raw": new.tobytes()}])
    tf_write("c.tfrecord", [{"img_raw": pixels(seed=10).tobytes()}])
    convert("a.tfrecord", "ds")
    before = contents("ds")
    with pytest.raises(TfrecError, match=r"another layout.*img_raw"):
        convert("b.tfrecord", "ds", append=True, **options)
    assert contents("ds") == before and convert("c.tfrecord", "ds", append=True).added == 1


def test_a_strangers_boxes_keep_their_unit_and_late_ones_get_its_ids():
    tf_write("a.tfrecord", [detection()])
    tf_write("b.tfrecord", [detection(1, boxes=[(12.0, 8.0, 36.0, 16.0)])])
    convert("a.tfrecord", "ds")
    with pytest.raises(TfrecError, match="boxes are in pixels, and not in fractions"):
        convert("b.tfrecord", "ds", append=True)
    backgrounds = [
        {key: value for key, value in detection(n).items() if "object" not in key}
        for n in range(1, 120)
    ]
    tf_write("c.tfrecord", [*backgrounds, detection(120, text=["dog"])])
    assert convert("c.tfrecord", "ds", append=True).classes == {"cat": 1, "dog": 2}
    assert tf_examples(shards("ds"))[-1]["image/object/class/label"] == [2]


def test_raw_portraits_do_not_join_landscapes():
    tf_write("a.tfrecord", [{"img_raw": pixels(seed=n).tobytes()} for n in range(8)])
    tf_write("b.tfrecord", [{"img_raw": pixels(32, 48, n).tobytes()} for n in range(8)])
    convert("a.tfrecord", "ds")
    with pytest.raises(TfrecError, match="is 32x48, and not 48x32"):
        convert("b.tfrecord", "ds", append=True)


def test_raw_records_that_state_one_shape_keep_it():
    size = {"height": 32, "width": 48}
    tf_write("a.tfrecord", [{"img_raw": pixels().tobytes(), "depth": 3, **size}])
    tf_write("b.tfrecord", [{"img_raw": pixels(mode="L").tobytes(), "depth": 1, **size}])
    convert("a.tfrecord", "ds")
    with pytest.raises(TfrecError, match="is 32x48x1, and not 32x48x3"):
        convert("b.tfrecord", "ds", append=True)


@pytest.mark.parametrize(
    ("options", "classes"),
    [
        ({"map_class": "0=dog"}, {"dog": 0, "eel": 1}),
        ({"drop_classes": "0"}, {"dog": 0, "eel": 1}),
        ({"keep_classes": "0,2"}, {"cat": 0, "eel": 1}),
    ],
)
def test_classes_that_were_given_by_id_hold_by_name(options, classes):
    convert(class_folders(classes=("cat", "dog", "eel")), "ds", **options)
    assert convert(week(classes=("cat", "dog")), "ds", append=True).classes == classes


def test_a_further_renaming_must_name_a_class_of_the_source():
    convert(class_folders(), "ds", map_class="cat=dog")
    new = week(classes=["dog", "puppy"])
    with pytest.raises(TfrecError, match='no class "pupy"'):
        convert(new, "ds", append=True, map_class="pupy=dog")
    result = convert(new, "ds", append=True, map_class=["cat=dog", "puppy=dog"])
    assert result.classes == {"dog": 0}
