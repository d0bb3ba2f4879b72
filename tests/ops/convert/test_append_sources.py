"""`--append` knows a sample by the hash of its source, through every later step."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.advice import follow
from tests.helpers.common import (
    class_folders,
    encoded,
    manifest,
    picture,
    shards,
    tf_decode,
    tf_examples,
    tf_write,
    tfrec,
    write,
)
from tests.helpers.converting import noted
from tests.helpers.detection import CAT, DOG, coco, photo, write_json, yolo
from tests.helpers.faults import watching
from tests.helpers.reading import jpeg
from tfrec_cli import Dataset, TfrecError, Writer, convert, count, extract, read, shard, verify
from tfrec_cli.storage.openfiles import close_all

HALVES = "train=0.5,val=0.5"


def names(folder, split=""):
    return sorted(one["filename"][0].decode() for one in tf_examples(shards(folder, split)))


def as_an_old_release(folder):
    """It stored neither a recipe nor hashes."""
    old = {k: v for k, v in manifest(folder).items() if k not in ("recipe", "history")}
    old["sidecars"].remove("samples.hashes"), os.remove(f"{folder}/samples.hashes")
    write_json(f"{folder}/manifest.json", old)


def test_a_fixed_cameras_new_frames_under_old_names_are_new():
    for week in (1, 2):
        frame = np.array(picture(320, 240))
        frame[100, 100 + week] = 0
        write(f"week{week}/0001.bmp", encoded(Image.fromarray(frame), "BMP"))
    convert("week1", "ds", resize=16)
    assert [convert(f"week{n}", "ds", append=True).added for n in (2, 1, 2)] == [1, 0, 0]


def test_other_boxes_make_another_sample_and_other_ids_do_not():
    photo("a/1.jpg"), write_json("a/a.json", coco({"1.jpg": [CAT]}))
    convert("a", "ds")
    write_json("a/a.json", coco({"1.jpg": [CAT, DOG]}))
    follow(tfrec("convert", "a", "-o", "ds", "--append", code=1), "add them as new")
    again = convert("a", "ds", append=True)
    assert (again.records, again.up_to_date, again.notes) == (2, True, [])
    photo("b/1.jpg"), write("b/1.txt", yolo(CAT)), write("b/classes.txt", "cat\ndog\n")
    convert("b", "other")
    write("b/1.txt", "1" + yolo(CAT)[1:]), write("b/classes.txt", "dog\ncat\n")
    assert convert("b", "other", append=True).already_there == 1


def test_a_row_is_there_as_often_as_the_dataset_has_it():
    convert(write("t.csv", "x,label\n1,a\n1,a\n2,b\n"), "ds")
    write("t.csv", "label,x\na,1\na,1\nb,2\na,1\nb,\n")
    assert [convert("t.csv", "ds", append=True, seed=n).added for n in (1, 2)] == [2, 0]


def test_the_stored_hashes_never_change():
    """Datasets that users have hold such numbers."""
    write("t.csv", "image,label,age\na.pgm,cat,3\n"), write("a.pgm", b"P5 2 1 255 ab")
    convert("t.csv", "ds"), convert(write("u.csv", "label,age\ncat,3\n"), "rows")
    files = (Path(out, "samples.hashes").read_bytes() for out in ("ds", "rows"))
    assert [data.partition(b"\n")[2][8:16].hex() for data in files] == [
        "d4202c2a80125139",
        "a90dc6723ebf7334",
    ]


@pytest.mark.parametrize(
    "step",
    [
        lambda: convert("photos", "ds", drop="duplicate"),
        lambda: convert("photos", "ds", where="filename!=cat/again.jpg"),
        lambda: shard("all", "ds", drop="duplicate", shuffle=True),
        lambda: shard("all", "ds", where="filename!=cat/again.jpg"),
        lambda: convert("all", "ds", where="filename!=cat/again.jpg", resize=8, without="filename"),
    ],
)
def test_a_dropped_sample_comes_back_only_on_request(step):
    shutil.copy(class_folders() / "cat/0.jpg", "photos/cat/again.jpg")
    convert("photos", "all", resize=16), step(), shard("ds", "later")
    write("photos/dog/new.jpg", picture(seed=99))
    result = convert("photos", "later", append=True)
    assert (result.added, result.already_there) == (1, 8) and noted(result, "--with-dropped")
    assert convert("photos", "later", append=True, with_dropped=True).added == 1
    assert convert("photos", "later", append=True).already_there == 10


def test_another_condition_asks_for_what_the_first_has_left_out():
    convert(class_folders(), "ds", where="label=cat")
    assert convert("photos", "ds", append=True, where="label=dog").added == 4


def test_a_mended_label_does_not_come_back_wrong():
    write("fixes.csv", "filename,label\ncat/1.jpg,dog\n")
    convert(class_folders(), "a", join="fixes.csv")
    convert("photos", "plain"), convert("plain", "b", join="fixes.csv")
    assert [convert("photos", out, append=True).already_there for out in "ab"] == [8, 8]


def test_another_tools_records_are_known_in_any_order_of_their_keys():
    with Writer("a.tfrecord") as writer:
        for n in range(3):
            writer.write({"jpg": jpeg(n), "n": n})
    # Two serialised Examples in a row are one, with the features of both.
    halves = [
        tf_write(f"{k}.tfrecord", [{k: jpeg(n) if k == "jpg" else n} for n in range(4)])
        for k in ("n", "jpg")
    ]
    with Writer("b.tfrecord") as writer:
        for first, second in zip(*(read(one, parse=False) for one in halves), strict=True):
            writer.write(first + second)
    shard("a.tfrecord", "sharded", where="n>0"), convert("a.tfrecord", "resized", resize=8)
    assert convert("b.tfrecord", "resized", append=True).added == 1
    assert convert("a.tfrecord", "sharded", append=True).added == 0


@pytest.mark.parametrize("route", ["at once", "by shard", "of an old release"])
def test_a_copy_goes_where_its_image_is_and_never_into_another_split(route):
    if route == "by shard":
        convert(class_folders(each=6), "a", resize=16), shard("a", "ds", split_ratio=HALVES)
    else:
        convert(class_folders(each=6), "ds", resize=16, split_ratio=HALVES)
    if route == "of an old release":
        as_an_old_release("ds")
    held = names("ds", "val")
    for name in held:
        write(f"more/{name.replace('/', '/copy')}", Path("photos", name).read_bytes())
    stop = tfrec("convert", "train=more", "-o", shutil.copytree("ds", "named"), "--append", code=1)
    assert "would go into train" in stop.stderr
    follow(stop, "leave such samples out")
    assert count("named") == 12 and manifest("named")["problems"] == {"dropped": 6}
    assert convert("more", "ds", append=True).splits == {"train": 6, "val": 12}


def test_roboflows_copies_are_relatives_and_a_mere_namesake_is_not():
    write("set/train/cat/1.jpg", picture(seed=1)), write("set/val/cat/0.jpg", picture(seed=2))
    write(f"set/val/cat/x.rf.{'a' * 32}.jpg", picture(seed=3))
    convert({"train": "set/train", "val": "set/val"}, "ds", from_="folders")
    write("more/cat/0.jpg", picture(seed=4))
    assert convert({"train": "more"}, "ds", append=True).added == 1
    write(f"more/cat/x.rf.{'b' * 32}.jpg", picture(seed=5))
    with pytest.raises(TfrecError, match=r"x\.rf\.b+\.jpg would go into train"):
        convert({"train": "more"}, "ds", append=True)


def test_groups_stay_whole_across_runs():
    def table(name, first):
        rows = (f"{n},{n % 10},{'ab'[n % 2]}\n" for n in range(first, first + 40))
        return write(name, "n,patient,label\n" + "".join(rows))

    convert(table("a.csv", 0), "ds", split_ratio=HALVES, group_by="patient")
    assert convert(table("b.csv", 45), "ds", append=True).added == 40
    assert verify("ds", group_by="patient")
    with pytest.raises(TfrecError, match="has its group in another split"):
        convert({"train": table("c.csv", 100)}, "ds", append=True)
    assert convert({"train": "c.csv"}, "ds", append=True, drop="group-leak").added == 20
    convert("ds", "anonymous", without="patient")
    with pytest.raises(TfrecError, match='lacks "patient"'):
        convert(table("d.csv", 200), "anonymous", append=True)


def test_samples_that_come_one_by_one_fill_every_split():
    convert(class_folders(each=5), "ds", split_ratio="train=0.8,val=0.2")
    for n in range(10):
        result = convert(
            write(f"new{n}/cat/n{n}.jpg", picture(seed=n)).parent.parent,
            "ds",
            append=True,
            from_="folders",
        )
    assert result.splits == {"train": 16, "val": 4}


@pytest.mark.parametrize(
    ("code", "split", "label", "quality"),
    [
        ("near-leak", "train", "cat", 70),
        ("near-leak", "test", "dog", 70),
        ("near-duplicate", "test", "cat", 70),
        ("conflicting-labels", "test", "dog", None),
    ],
)
def test_drop_looks_at_the_old_records(code, split, label, quality):
    class_folders("set/train", size=(160, 120)), class_folders("set/test", size=(160, 120))
    convert("set", "ds", resize=96, rename="image=jpg")
    origin = Path(
        "set/train/dog/0.jpg" if (code, split) == ("near-leak", "test") else "set/test/cat/0.jpg"
    )
    write(
        f"new/{label}/copy.jpg",
        encoded(Image.open(origin), quality=quality) if quality else origin.read_bytes(),
    )
    write("new/cat/fresh.jpg", picture(160, 120, seed=99))
    result = convert({split: "new"}, "ds", append=True, drop=code)
    assert (result.added, result.problems) == (1, {"dropped": 1}) and "cat/fresh.jpg" in names("ds")


def striped(root, values, table=None):
    write(f"{root}/images/{root}.jpg", picture(len(values), 4, seed=list(root.encode())))
    write(f"{root}/masks/{root}.png", Image.fromarray(np.uint8([values] * 4)))
    if table:
        write(f"{root}/label_colors.txt", table)
    return {"source": f"{root}/images", "masks": f"{root}/masks"}


def stripes(folder):
    return [tf_decode(one["mask"][0])[0, :, 0].tolist() for one in tf_examples(shards(folder))]


def test_mask_values_are_mapped_once_by_every_step():
    shift = {1: 0, 2: 1, 3: 2}
    convert(**striped("a", [1, 2, 3]), out="first", map_mask=shift)
    convert("first", "ds", map_mask={2: 7})
    convert(**striped("b", [1, 2, 3]), out="ds", append=True)
    convert(**striped("c", [1, 2, 3]), out="ds", append=True, map_mask=shift)
    (
        convert(**striped("d", [1, 2, 3]), out="half", map_mask=shift),
        convert("half", "ds", append=True),
    )
    convert(**striped("e", [1, 2, 3]), out="plain"), convert("plain", "ds", append=True)
    assert stripes("ds") == [[0, 1, 7]] * 5


def test_named_masks_follow_by_name_and_masks_without_names_get_the_datasets():
    colours = [[0, 0, 0], [200, 0, 0], [0, 200, 0], [0, 0, 200]]
    rows = ["0 0 0 ground\n", "200 0 0 road\n", "0 200 0 path\n", "0 0 200 sky\n"]
    convert(**striped("a", colours, "".join(rows)), out="first", map_mask="2=1")
    convert("first", "ds", drop_classes="ground")
    convert(**striped("b", colours, "".join(rows[::-1])), out="ds", append=True)
    convert(**striped("c", colours), out="ds", append=True)
    convert(**striped("d", [0, 1, 2, 3]), out="ds", append=True)
    assert stripes("ds") == [[255, 0, 0, 1]] * 4 and manifest("ds")["classes"] == {
        "road": 0,
        "sky": 1,
    }


def test_the_changes_of_classes_that_an_append_brings_hold_from_then_on():
    convert(class_folders(), "ds")
    convert(
        class_folders("b", ("puppy", "bug")),
        "ds",
        append=True,
        map_class="puppy=dog",
        drop_classes="bug",
    )
    result = convert(class_folders("c", ("puppy", "bug")), "ds", append=True)
    assert (result.added, result.classes) == (4, {"cat": 0, "dog": 1})


def test_a_merge_of_different_recipes_stops_where_they_differ():
    convert(class_folders(), "a", map_class="cat=dog", resize=16)
    convert(class_folders("b"), "c", resize=16, fit="crop"), convert(["a", "c"], "ds")
    with pytest.raises(TfrecError, match="cannot tell what becomes of cat"):
        convert(class_folders("new"), "ds", append=True)
    with pytest.raises(TfrecError, match="give --resize 16x16"):
        convert("new", "ds", append=True, map_class="cat=cat")
    assert convert("new", "ds", append=True, map_class="cat=cat", resize=16).added == 8


def test_an_old_dataset_stops_at_a_namesake_that_it_cannot_tell_apart():
    convert(class_folders(), "ds", resize=16), as_an_old_release("ds")
    write("photos/cat/new.jpg", picture(seed=98))
    result = convert("photos", "ds", append=True)
    assert (result.added, result.already_there) == (1, 8)
    write("photos/cat/0.jpg", picture(seed=99))
    stop = tfrec("convert", "photos", "-o", "ds", "--append", code=1)
    assert "up to date" in follow(stop, "leave out samples whose names").stdout
    follow(stop, "add them as new")
    assert count("ds") == 10 and convert("photos", "ds", append=True).added == 0


def test_an_old_dataset_that_dropped_samples_asks_what_to_do():
    shutil.copy(class_folders() / "cat/0.jpg", "photos/cat/again.jpg")
    convert("photos", "ds", drop="duplicate"), as_an_old_release("ds")
    assert convert(class_folders("week"), "ds", append=True).added == 8
    with pytest.raises(TfrecError, match="give that --drop or --where again"):
        convert("photos", "ds", append=True)
    assert convert("photos", "ds", append=True, drop="duplicate").added == 0


def test_an_old_manifests_inherited_options_become_its_recipe():
    convert(class_folders(classes=("ant", "cat")), "a", resize=24, map_class="ant=bee")
    convert("a", "ds", transforms="central-crop=0.5", map_class="bee=dog")
    recipe = manifest("ds")["recipe"]
    as_an_old_release("ds")
    write_json(
        "ds/manifest.json", manifest("ds") | {"inherited": {"resize": 24, "map_class": "ant=bee"}}
    )
    convert(class_folders("week", ("ant",)), "ds", append=True, namesakes="add")
    assert manifest("ds")["recipe"] == recipe and count("ds", where=["label=dog", "width=12"]) == 8


def test_records_that_went_through_a_container_are_known_by_what_they_are():
    convert(class_folders(), "a", resize=16), extract("a", "x", as_="parquet"), convert("x", "ds")
    assert convert("photos", "ds", append=True).already_there == 8


def test_damaged_hashes_are_named():
    convert(class_folders(), "ds"), write("ds/samples.hashes", b"x")
    with pytest.raises(TfrecError, match=r"samples\.hashes is damaged"):
        convert(class_folders("week"), "ds", append=True)
    os.remove("ds/samples.hashes")
    assert convert(["photos", "week"], "ds", append=True).added == 8


@pytest.mark.slow
def test_an_append_opens_only_a_few_old_shards():
    convert(class_folders(each=20), "ds", shards=20, split_ratio=HALVES)
    watch = watching(r"^open \S*\.tfrecord r")
    tfrec("convert", class_folders("week"), "-o", "ds", "--append", env=watch.env)
    assert len(set(watch.steps())) <= 16


def test_open_readers_go_on_during_an_append_and_say_if_the_dataset_is_gone():
    convert(class_folders(), "ds", shards=4)
    before, dataset, stream = list(read("ds")), Dataset("ds", decode=False), read("ds")
    first = next(stream)
    for name in ("week", "month"):
        close_all(), convert(class_folders(name), "ds", append=True)
        assert list(dataset) == list(pickle.loads(pickle.dumps(dataset))) == before
    assert [first, *stream] == before
    close_all(), convert("week", "ds", overwrite=True)
    with pytest.raises(TfrecError, match="has gone since it was opened"):
        dataset[0]


@pytest.mark.parametrize(
    "options",
    [
        {"map_class": ["cat=dog", "dog=cat"]},
        {"transforms": "flip-left-right"},
        {"map_mask": "1=2,2=3"},
    ],
)
def test_records_of_which_only_some_have_had_a_change_are_refused(options):
    sources = [
        striped(n, [1, 2]) if "map_mask" in options else {"source": class_folders(n)} for n in "abc"
    ]
    convert(**sources[0], out="ds", **options), convert(**sources[1], out="had", **options)
    convert(**sources[2], out="lacks"), convert(["had", "lacks"], "mixed")
    with pytest.raises(TfrecError, match="have had"):
        convert("mixed", "ds", append=True)


@pytest.mark.parametrize("is_later", [False, True])
def test_an_extracted_image_is_known_as_it_is_stored(is_later):
    sources = {"train": class_folders(), "test": class_folders("held")}
    convert(convert(sources, "first").out if is_later else sources, "resized", resize=16)
    convert("resized", "ds", rename="image=jpg"), extract("ds", "x", split="test")
    with pytest.raises(TfrecError, match="has its name and image"):
        convert("x", "ds", append=True)
    write("more/cat/copy.jpg", next(Path("x").rglob("*.jpg")).read_bytes())
    with pytest.raises(TfrecError, match="would go into train"):
        convert({"train": "more"}, "ds", append=True)


def test_a_sample_that_the_source_has_moved_into_a_held_out_split_is_noted():
    convert(write("t.csv", "n,split\n1,train\n2,train\n3,test\n"), "ds")
    write("t.csv", "n,split\n1,test\n2,train\n3,test\n")
    assert noted(convert("t.csv", "ds", append=True), "1 sample in test that the dataset keeps")


def test_the_first_steps_renaming_of_a_key_may_be_given_again():
    convert(class_folders(), "a", rename="label=y"), convert("a", "ds", rename="y=target")
    assert convert(class_folders("week"), "ds", append=True, rename="label=y").added == 8
    assert all("target" in one for one in tf_examples(shards("ds")))


def test_a_datasets_own_export_gives_its_very_records_and_adds_nothing():
    convert(class_folders(), "ds"), extract("ds", "x")
    assert convert("x", "ds", append=True).already_there == 8


def test_a_name_that_two_splits_have_binds_a_sample_to_neither():
    convert({"train": class_folders(), "val": class_folders("held")}, "ds")
    result = convert(class_folders("week"), "ds", append=True, split_ratio=HALVES)
    assert result.splits == {"train": 12, "val": 12}
