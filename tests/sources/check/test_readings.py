"""A reading that may be wrong stops the run, and each command that it offers gives what it says."""

import pytest

from tests.helpers.advice import follow, ways
from tests.helpers.common import (
    class_folders,
    manifest,
    problems,
    shards,
    tf_examples,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.converting import column, converted, photos
from tests.helpers.detection import CAT, DOG, convert, objects, photo, voc, yolo
from tests.helpers.media import archive, files_of

BOX_TABLE = "filename,class,xmin,ymin,xmax,ymax\n"


def stop(*arguments):
    return tfrec("convert", *(arguments or ["set"]), "-o", "out", "--overwrite", code=1)


def labels(split=""):
    records = tf_examples(shards("out", split))
    return {
        one["filename"][0].decode(): one.get("label_name", [b""])[0].decode() for one in records
    }


@pytest.mark.parametrize("name", ["Label.cach", "more/boxes.bin", "boxes"])
def test_a_file_of_any_format_that_names_the_images_stops_a_run_with_annotations(name):
    for stem in ("first", "second"):
        photo(f"set/{stem}.jpg"), write(f"set/{stem}.xml", voc(CAT))
    write(f"set/{name}", b"\x80\x04\x8c\tfirst.jpg\x94K\x01\x8c\nsecond.jpg\x94")
    result = stop()
    assert f"name the images and would not be read ({name})" in result.stderr
    follow(result, "without them")
    assert objects() == {"first.jpg": [CAT], "second.jpg": [CAT]}


@pytest.mark.parametrize("name", ["train.py", "run.log", "README", "all.txt", "copy.zip"])
def test_programs_documents_and_plain_lists_stop_nothing(name):
    write(class_folders("set") / "notes" / name, "cat/0.jpg\ndog/1.jpg\n")
    assert convert("set").records == 8


def test_files_of_an_unknown_format_can_be_stored_beside_their_images():
    for split in ("train", "test"):
        photo(f"set/{split}/images/a.jpg"), write(f"set/{split}/notes/a.json", f'["{split}"]')
    follow(stop(), "store each .json")
    assert [one["annotation"] for one in tf_examples(shards("out", "test"))] == [[b'["test"]']]
    assert manifest("out")["classes"] == {}


def test_tables_in_a_folder_are_read_unless_they_overlap():
    photos(*(f"set/photos/frame{number}.jpg" for number in range(4)))
    write("set/meta/train.csv", "image,label\nframe0.jpg,a\nframe1.jpg,b\n")
    write("set/meta/val.csv", "image,label\nframe2.jpg,b\nframe3.jpg,a\n")
    convert("set")
    assert labels("val") == {"frame2.jpg": "b", "frame3.jpg": "a"}
    write("set/meta/val_old.csv", "image,label\nframe2.jpg,a\nframe3.jpg,a\n")
    follow(stop(), "meta/train.csv, meta/val.csv as the table")
    assert labels("val") == {"frame2.jpg": "b", "frame3.jpg": "a"}
    assert labels("train") == {"frame0.jpg": "a", "frame1.jpg": "b"}


def test_lists_of_splits_beside_annotations_are_offered():
    for stem, split in (
        ("first", "train"),
        ("second", "train"),
        ("third", "val"),
        ("fourth", "val"),
    ):
        photo(f"set/{stem}.jpg"), write(f"set/{stem}.xml", voc(CAT))
        with open(f"set/{split}.lst", "a") as file:
            file.write(f"{stem}\n")
    follow(stop(), "the splits")
    assert objects("val") == {"third.jpg": [CAT], "fourth.jpg": [CAT]}


@pytest.mark.parametrize("table", ["set/boxes.csv", "set/made/boxes.csv"])
def test_a_copy_of_the_boxes_in_another_format_is_no_doubt(table):
    for stem in "ab":
        photo(f"set/{stem}.jpg"), write(f"set/{stem}.xml", voc(CAT))
    write(table, BOX_TABLE + "a.jpg,cat,10,20,50,60\nb.jpg,cat,10,20,50,60\n")
    assert convert("set").kind == "voc"
    assert objects() == {"a.jpg": [CAT], "b.jpg": [CAT]}
    write(table, BOX_TABLE + "a.jpg,cat,10,20,50,60\nb.jpg,cat,10,20,55,60\n")
    assert "boxes.csv" in stop().stderr


def test_a_copy_of_the_boxes_is_no_doubt_where_their_unit_is_given():
    photo("set/a.jpg"), write("set/a.xml", voc(CAT))
    write("set/boxes.csv", BOX_TABLE + "a.jpg,cat,10,20,50,60\n")
    assert convert("set", box_units="image").kind == "voc"
    assert objects() == {"a.jpg": [CAT]}


def test_fractions_are_compared_with_pixels():
    photo("set/a.jpg"), write("set/a.xml", voc(CAT, DOG)), write("set/a.txt", yolo(DOG, CAT))
    write("set/classes.txt", "cat\ndog\n")
    assert convert("set").records == 1
    write("set/classes.txt", "dog\ncat\n")
    follow(stop(), "as yolo")
    assert [one[0] for one in objects()["a.jpg"]] == ["cat", "dog"]


def test_two_files_about_one_image_are_not_two_records():
    photo("set/a.jpg"), write("set/a.xml", voc(CAT)), write("set/b.xml", voc(DOG, filename="a.jpg"))
    follow(stop(), "leave such samples out")
    assert objects() == {"a.jpg": [CAT]}
    assert [row["code"] for row in problems("out")] == ["missing-file"]


@pytest.mark.parametrize("top", ["PetImages", "data/v1", "data/{}", "{}/images", "x/{0}/{0}"])
def test_a_lone_folder_above_the_classes_is_passed_through(top):
    for split in ("train", "test"):
        class_folders(f"set/{top.format(split)}", each=1)
    result = convert("set")
    assert list(result.classes) == ["cat", "dog"]
    assert result.splits == ({"train": 2, "test": 2} if "{" in top else {"data": 2})


def test_a_folder_called_images_in_one_split_is_no_class():
    class_folders("set/train"), photos("set/test/images/a.jpg")
    assert list(convert("set").classes) == ["cat", "dog"]
    assert labels("test") == {"test/images/a.jpg": ""}


def test_the_only_folder_of_a_split_may_be_no_class():
    class_folders("set/train", each=1), photos("set/test/unknown/a.jpg")
    follow(stop(), "without labels")
    assert labels("train") == {"train/cat/0.jpg": "cat", "train/dog/0.jpg": "dog"}
    assert labels("test") == {"test/unknown/a.jpg": ""}


def test_the_only_folder_of_a_split_may_be_a_class_of_the_others():
    class_folders("set/train"), photos("set/test/dog/a.jpg")
    convert("set")
    assert labels("test") == {"test/dog/a.jpg": "dog"}


@pytest.mark.parametrize("other", ["images/a.jpg", "more/cat/a.jpg more/dog/b.jpg"])
def test_an_unlikely_class_can_be_left_out(other):
    class_folders("set"), photos(*(f"set/{path}" for path in other.split()))
    follow(stop(), "to leave out")
    assert sorted(labels().values()) == ["cat"] * 4 + ["dog"] * 4


def test_splits_beside_another_folder_are_offered_alone():
    for top in ("seg_train", "seg_test", "seg_pred"):
        class_folders(f"set/{top}/{top}", each=1)
    class_folders("extra", each=1)
    follow(stop("set", "val=extra"), "named like splits")
    assert manifest("out")["splits"] == {"test": 2, "train": 2, "val": 2}
    assert set(labels().values()) == {"cat", "dog"}


def test_a_class_for_each_image_is_unlikely():
    photos(*(f"set/case{number}/scan.jpg" for number in range(10)))
    follow(stop(), "without labels")
    assert list(labels().values()) == [""] * 10


def test_names_that_may_hold_classes_are_offered():
    photos(*(f"set/{name}_{number}.jpg" for name in ("pug", "great_dane") for number in range(25)))
    follow(stop(), "from the names")
    assert labels()["great_dane_7.jpg"] == "great_dane"


def test_captions_beside_images_are_stored():
    for path in photos("set/a.jpg", "set/b.png"):
        write(path.with_suffix(".txt"), f"a painted {path.stem}, 2 of 3\n")
    result, records = converted("set")
    assert column(records, "caption") == ["a painted a, 2 of 3", "a painted b, 2 of 3"]
    assert result.not_stored == {}


def test_rows_of_coordinates_are_no_captions():
    write(photo("set/a.jpg").with_suffix(".txt"), "AB123\t1\t2\t30\t40\n")
    assert "named after the images" in stop().stderr


def test_records_beside_a_table_without_its_images_are_offered():
    write("set/train.csv", BOX_TABLE + "a.jpg,cat,10,20,50,60\n")
    tf_write("set/train.record", [{"image/encoded": photo("b.jpg").read_bytes()}] * 2)
    follow(stop(), "the records in set/train.record")
    assert len(tf_examples(shards("out"))) == 2


def test_an_archive_beside_a_table_without_its_images_is_offered():
    write("set/t.csv", "image,label\nphotos/cat/0.jpg,a\nphotos/dog/0.jpg,b\n")
    archive("set/all.zip", files_of(class_folders("x/photos", each=1).parent))
    follow(stop("set/t.csv"), "the images from set/all.zip")
    assert labels() == {"photos/cat/0.jpg": "a", "photos/dog/0.jpg": "b"}


def test_many_errors_are_grouped_by_cause_with_the_advice_last():
    photo("set/a.jpg")
    rows = [f"{number}.jpg,cat" for number in range(300)] + ["a.jpg,cat"] + [",dog"] * 40
    write("set/t.csv", "\n".join(["image,label", *rows]))
    result = stop("set/t.csv")
    lines = result.stderr.splitlines()
    assert len(lines) <= 15
    assert [line for line in lines if "more like" in line] == [
        "  and 296 more like this",
        "  and 36 more like this",
    ]
    assert lines[-1].endswith("--on-error skip --overwrite")
    assert "wrote 1 record" in follow(result).stdout


def test_a_way_keeps_the_other_options_and_is_in_the_json():
    photos("my set/only/a.jpg")
    arguments = "convert", "my set", "-o", "out", "--no-shuffle", "-t", "resize=8x8", "-q"
    (way, _) = tfrec_json(*arguments, code=1)["ways"]
    assert way["command"].replace('"', "'").startswith("tfrec convert 'my set' -o out ")
    first = next(iter(ways(tfrec(*arguments, code=1)).values()))
    assert {"--no-shuffle", "-q", "resize=8x8", "**/*"} <= set(first)


@pytest.mark.parametrize(
    ("purpose", "expected"),
    [('"cat"', {"cat", "dog"}), ('"ann/cat"', {"ann/cat", "ann/dog", "bob/cat", "bob/dog"})],
)
def test_folders_inside_the_class_folders_may_be_the_classes(purpose, expected):
    for split in ("train", "test"):
        class_folders(f"set/{split}/ann", each=1), class_folders(f"set/{split}/bob", each=1)
    result = stop()
    follow(result, purpose)
    assert set(labels("test").values()) == expected and len(labels("train")) == 4
    follow(result, "folders as classes")
    assert set(labels("test").values()) == {"ann", "bob"}


def test_splits_inside_the_class_folders_are_not_pooled():
    class_folders("set/cat", ("train", "test"), 1), class_folders("set/dog", ("train", "test"), 1)
    follow(stop(), '"cat"')
    assert labels("test") == {"cat/test/0.jpg": "cat", "dog/test/0.jpg": "dog"}


def test_a_folder_with_copies_of_all_classes_is_no_class():
    for name in ("cat", "dog", "eel"):
        for number in range(2):
            image = photo(f"set/{name}/{name}{number}.jpg")
            write(f"set/every/{image.name}", image.read_bytes())
    follow(stop(), "leave out every")
    assert sorted(labels().values()) == ["cat", "cat", "dog", "dog", "eel", "eel"]


def test_a_large_class_with_the_names_of_the_others_is_a_class():
    class_folders("set", ("cat", "dog"), 2), class_folders("set", ("ant", "bee", "eel"), 1)
    for number in range(5):
        photo(f"set/none/{number}.jpg")
    assert convert("set").records == 12


def test_many_images_without_labels_stop_at_any_text_and_at_classes_after_a_number():
    photos(*(f"set/{house}_{room}.jpg" for house in range(25) for room in ("bath", "porch")))
    write("set/Info.txt", "4 3 2000\n" * 25)
    follow(follow(stop(), "without them", code=1), "from the names")
    assert labels()["7_porch.jpg"] == "porch" and set(labels().values()) == {"bath", "porch"}


def test_a_file_that_only_looks_like_an_annotation_can_be_left_out():
    class_folders("set"), write("set/default.json", '{"info": {}, "annotations": []}')
    follow(stop(), "without default.json")
    assert len(labels()) == 8


@pytest.mark.parametrize("wrapper", ["", "my_test_project/"])
def test_a_split_may_be_one_word_of_a_folder_that_does_not_hold_everything(wrapper):
    for start, stem in (("", "a"), ("Validation_", "b")):
        photo(f"set/{wrapper}{start}Images/{stem}.jpg")
        write(f"set/{wrapper}{start}Annotations/{stem}.xml", voc(CAT))
    assert convert("set").splits == {"data": 1, "validation": 1}


def test_images_are_sought_above_an_annotation_and_through_many_folders():
    for number, name in enumerate(("cat", "dog", "eel", "fox")):
        photo(f"set/shots/all/{name}/frame{number}.jpg")
    write("set/meta/t.csv", "image,label\n" + "all/cat/frame0.jpg,a\nall/dog/frame1.jpg,b\n")
    follow(stop("set/meta/t.csv"), "from set/shots")
    assert labels() == {"all/cat/frame0.jpg": "a", "all/dog/frame1.jpg": "b"}
    write("set/t.csv", "name,label\n" + "".join(f"frame{n},{'ab'[n % 2]}\n" for n in range(4)))
    follow(stop("set/t.csv"), "names in set")
    assert list(map(labels().get, sorted(labels()))) == list("abab")


def test_boxes_that_do_pass_the_edge_can_be_confirmed():
    for number in range(12):
        photo(f"set/{number}.jpg"), write(f"set/{number}.xml", voc(("cat", 60, 50, 160, 140)))
    follow(stop(), "clip them")
    assert objects()["3.jpg"] == [("cat", 60, 50, 100, 80)]


def test_leaving_out_a_folder_of_label_files_spares_the_list_of_classes_in_it():
    for number in range(5):
        photo(f"set/images/a{number}.jpg"), write(f"set/labels/a{number}.txt", yolo(DOG))
        write(f"set/a{number}.txt", yolo(CAT))
    write("set/classes.txt", "cat\ndog\n")
    result = stop()
    assert ways(result)["to go on without them:"].count("--exclude") == 1
    follow(result, "without them")
    assert objects()["a3.jpg"] == [DOG]


def test_a_table_that_names_no_images_does_not_claim_the_folder():
    class_folders("set"), write("set/metadata.csv", "class,legs\ncat,4\ndog,4\n")
    assert convert("set").records == 8


def test_a_stop_about_one_file_also_offers_the_rest_of_the_folder():
    for stem in "ab":
        photo(f"set/images/{stem}.jpg")
    write("set/added.csv", "image,label\na.jpg,2\na.jpg,3\n")
    follow(stop(), "without added.csv")
    assert len(labels()) == 2


def test_two_tables_of_one_split_give_each_image_once_or_stop():
    photos("set/a.jpg", "set/b.jpg")
    for name in ("index", "copy"):
        write(f"set/{name}.csv", "image,label\na.jpg,cat\nb.jpg,dog\n")
    assert convert("set").records == 2
    write("set/copy.csv", "image,label\na.jpg,eel\n")
    result = stop()
    follow(result, "without copy.csv")
    assert labels() == {"a.jpg": "cat", "b.jpg": "dog"}
    follow(result, "once for each table")
    assert len(tf_examples(shards("out"))) == 3


def test_a_yolo_file_whose_paths_are_all_absent_still_names_the_classes():
    for split in ("train", "valid"):
        photo(f"set/sets/{split}/images/{split}.jpg")
        write(f"set/sets/{split}/labels/{split}.txt", yolo(DOG))
    write("set/data.yaml", "train: ../a/images\nval: ../b/images\nnames: [cat, dog]\n")
    assert convert("set").splits == {"train": 1, "valid": 1}
    assert objects("valid") == {"valid.jpg": [DOG]}


@pytest.mark.parametrize(
    "cells",
    [
        ("[10, 20, 40, 40]", "[30, 8, 60, 32]"),
        ("[(10, 20), (50, 20), (50, 60), (10, 60)]", "[[30, 8], [90, 8], [60, 40]]"),
    ],
)
def test_rows_of_one_image_with_their_own_coordinates_are_no_copies_of_it(cells):
    photo("set/a.jpg")
    write("set/t.csv", 'image,shape,class\na.jpg,"{}",cat\na.jpg,"{}",dog\n'.format(*cells))
    follow(stop(), "for the boxes")
    assert objects() == {"a.jpg": [CAT, DOG]}


def test_one_table_about_the_folders_of_two_splits_does_not_pool_them_unasked():
    photos("set/train/a.jpg", "set/test/b.jpg")
    write("set/t.csv", "image,label\ntrain/a.jpg,cat\ntest/b.jpg,dog\n")
    result = stop()
    follow(result, "splits from these folders")
    assert labels("test") == {"test/b.jpg": "dog"} and labels("train") == {"train/a.jpg": "cat"}
    follow(result, "pool them")
    assert len(labels("data")) == 2


def test_images_without_an_images_extension_are_offered():
    for name in ("ann.happy", "ann.sad", "bob.happy"):
        write(f"set/{name}", photo(f"{name}.jpg").read_bytes())
    follow(stop(), "from the names")
    assert labels() == {"ann.happy": "ann", "ann.sad": "ann", "bob.happy": "bob"}


def test_a_list_of_addresses_beside_the_images_is_not_their_table():
    class_folders("set"), write("set/more.txt", "http://127.0.0.1:9/far.jpg\n" * 3)
    assert convert("set").records == 8


def test_the_choice_of_a_format_keeps_the_lists_of_splits():
    for stem, split in (("first", "train"), ("second", "test")):
        photo(f"set/images/{stem}.jpg"), write(f"set/{split}.txt", f"{stem}.jpg\n")
        write(f"set/xml/{stem}.xml", voc(CAT)), write(f"set/labels/{stem}.txt", yolo(DOG))
    follow(stop(), "as voc")
    assert objects("test") == {"second.jpg": [CAT]}


def test_plain_lists_beside_class_folders_give_splits_and_may_name_excluded_images():
    photos(*(f"set/{name}/{name}{number}.jpg" for name in ("cat", "dog") for number in range(2)))
    write("set/train.txt", "cat/cat0.jpg\ndog/dog0.jpg\n")
    write("set/test.txt", "cat/cat1.jpg\ndog/dog1.jpg\n")
    convert("set", exclude="**/cat1.jpg")
    assert labels("test") == {"dog/dog1.jpg": "dog"} and len(labels("train")) == 2


def test_each_folder_may_have_its_own_table_with_the_same_names():
    for site, label in (("north", "cat"), ("south", "dog")):
        photo(f"set/{site}/images/a.jpg"), photo(f"set/{site}/images/b.jpg")
        write(f"set/{site}/t.csv", f"image,label\na.jpg,{label}\nb.jpg,eel\n")
    follow(stop(), "north/t.csv, south/t.csv as the table")
    found = sorted(one["label_name"][0] for one in tf_examples(shards("out")))
    assert found == [b"cat", b"dog", b"eel", b"eel"]


def test_two_sources_do_not_each_give_an_image_half_of_its_boxes():
    photo("set/a.jpg")
    for box in (CAT, DOG):
        write(f"set/{box[0]}.csv", BOX_TABLE + "a.jpg," + ",".join(map(str, box)))
    assert (
        "another source gives this image other boxes" in stop("set/cat.csv", "set/dog.csv").stderr
    )
