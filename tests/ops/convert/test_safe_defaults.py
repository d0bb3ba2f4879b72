"""What would give wrong records under default options gives right ones, or stops the run."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    class_folders,
    contents,
    encoded,
    picture,
    shards,
    tf_decode,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.converting import column, converted, photos
from tests.helpers.media import archive, files_of
from tests.helpers.reading import detection
from tfrec_cli import TfrecError, convert, shard
from tfrec_cli.pipeline import output

STRIPES = np.tile(np.arange(16, dtype=np.uint8) % 3, (12, 1))


def with_masks(root="set"):
    for name in ("cat/a", "dog/b"):
        photos(f"{root}/{name}.png"), write(f"masks/{name}.png", Image.fromarray(STRIPES))
    return {"source": root, "masks": "masks"}


def mask_values(out):
    return {
        int(v) for one in tf_examples(shards(out)) for v in tf_decode(one["mask"][0], 1).ravel()
    }


@pytest.mark.parametrize("from_records", [False, True])
def test_masks_without_names_stop_a_change_of_classes(from_records):
    source = with_masks()
    if from_records:
        source = {"source": convert(out="ds", **source).out}
    with pytest.raises(TfrecError, match=r"have no names.*--map-mask 0=0"):
        convert(out="out", keep_classes="dog", **source)
    convert(out="kept", keep_classes="dog", map_mask="0=0", **source)
    convert(out="changed", keep_classes="dog", map_mask="1=0", **source)
    assert (mask_values("kept"), mask_values("changed")) == ({0, 1, 2}, {0, 2})
    assert convert(out="bare", keep_classes="dog", without="mask", **source).records == 1


def test_named_and_unnamed_masks_are_not_merged():
    photos("set/a.png"), write("masks/a.png", Image.fromarray(STRIPES))
    convert("set", "bare", masks="masks")
    convert("set", "named", masks="masks", classes=write("names.txt", "road\npath\nsky\n"))
    with pytest.raises(TfrecError, match=r"bare: .* have no names"):
        convert(["named", "bare"], "out")
    with pytest.raises(TfrecError, match="no names for its class ids"):
        shard(["named", "bare"], "out")
    with pytest.raises(TfrecError, match="--classes FILE names them"):
        convert("bare", "out", map_class="1=0")
    convert(["named", "bare"], "out", classes="names.txt", map_class="path=road")
    assert mask_values("out") == {0, 2}


def test_raw_masks_of_another_tool_follow_their_classes():
    record = {
        "image": encoded(picture(16, 12)),
        "mask": STRIPES.tobytes(),
        "height": 12,
        "width": 16,
    }
    tf_write("a.tfrecord", [record])
    convert(
        "a.tfrecord", "out", classes=write("names.txt", "road\npath\nsky\n"), drop_classes="path"
    )
    (found,) = tf_examples(shards("out"))
    assert found["mask"] == [np.where(STRIPES == 1, 255, STRIPES).astype(np.uint8).tobytes()]


def test_joins_combine_and_keep_every_id():
    photos("set/ant/a.jpg", "set/bee/b.jpg", "set/cow/c.jpg")
    tables = [write("1.csv", "filename,label\na.jpg,cow\n"), write("2.csv", "file,class\nb,ant\n")]
    result, records = converted("set", join=tables)
    assert result.classes == {"ant": 0, "bee": 1, "cow": 2}
    assert column(records, "label") == [2, 0, 2]
    with pytest.raises(TfrecError, match=r"3.csv:2: 1.csv:2 gives another"):
        converted("set", join=[*tables, write("3.csv", "filename,label\na.jpg,bee\n")])


@pytest.mark.parametrize(
    "table",
    [
        "class\na.jpg,dog",
        "category_id\na.jpg,1",
        "image/object/bbox/xmin\na.jpg,0.1",
        "x1,y1,x2,y2\na.jpg,1,1,5,5",
    ],
)
@pytest.mark.parametrize("source", ["set/t.csv", "ds"])
def test_a_join_does_not_seem_to_mend_boxes(source, table):
    photos("set/a.jpg")
    convert(write("set/t.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,2,2,9,9\n"), "ds")
    with pytest.raises(TfrecError, match="cannot mend boxes"):
        convert(source, "out", join=write("fix.csv", f"filename,{table}\n"))


def test_shard_refuses_two_meanings_of_one_id():
    for name, classes in (("a", ["cat", "dog"]), ("b", ["cat", "eel"])):
        records = [{"label": n, "label_name": text} for n, text in enumerate(classes)]
        tf_write(f"{name}.tfrecord", records)
    with pytest.raises(TfrecError, match=r'1 is "dog" in a.tfrecord and "eel" in b.tfrecord'):
        shard(["a.tfrecord", "b.tfrecord"], "out")
    assert shard(["a.tfrecord", "b.tfrecord"], "out", where="label=0").records == 2
    assert len(convert(["a.tfrecord", "b.tfrecord"], "merged").classes) == 3


@pytest.mark.parametrize("options", [{"encoding": "raw"}, {"encoding": "jpeg"}, {"color": "gray"}])
def test_a_drawing_does_not_vanish_with_its_alpha_channel(options):
    ink = np.zeros((32, 48, 4), np.uint8)
    ink[8:20, 8:40, 3] = 255
    write("ink/a.png", Image.fromarray(ink))
    with pytest.raises(TfrecError, match=r"a\.png.*transparent"):
        convert("ink", "out", **options)
    ink[8:20, 8:40, :3] = np.asarray(picture())[8:20, 8:40]
    write("ink/a.png", Image.fromarray(ink))
    assert convert("ink", "out", **options).records == 1


def test_twelve_bits_are_not_cut_to_four_but_one_image_may_be_dark():
    def scans(*factors):
        for n, factor in enumerate(factors):
            write(f"set/{n}.png", Image.fromarray(np.uint16(picture(seed=n, mode="L")) * factor))

    scans(16, 16, 16)
    with pytest.raises(TfrecError, match="3 of 3 16-bit images"):
        convert("set", "out", encoding="raw")
    convert("set", "out", encoding="raw", dtype="uint16")
    assert np.frombuffer(tf_examples(shards("out"))[0]["image"][0], "<u2").max() > 2048
    scans(16, 16, 256, 256, 256)
    stuck = np.array(Image.open("set/0.png"))
    stuck[0, 0] = 65535
    write("set/0.png", Image.fromarray(stuck))
    with pytest.raises(TfrecError, match="2 of 5 16-bit images"):
        convert("set", "mixed", encoding="raw")
    scans(16, 256, 256)
    assert convert("set", "dark", encoding="raw").records == 5


@pytest.mark.parametrize("changed", ["set/cat/0.jpg", "set/t.csv", "names.txt", "set.zip"])
def test_a_source_that_changes_stops_the_commit_and_the_rerun_mends_it(changed, monkeypatch):
    def make(seed):
        write("set/cat/0.jpg", picture(seed=seed)), write("set/dog/0.jpg", picture(seed=9))
        write("set/t.csv", f"file,label,n\ncat/0.jpg,cat,{seed}\ndog/0.jpg,dog,0\n")
        write("names.txt", "cat\ndog\n" + "eel\n" * bool(seed))
        archive("set.zip", files_of("set"))
        return Path(changed).read_bytes()

    new, _, join = make(10), make(0), output._join_shards
    source = "set.zip" if changed == "set.zip" else "set"
    options = {"from_": "table", "classes": "names.txt"}
    with monkeypatch.context() as patch, pytest.raises(TfrecError, match=f"{changed}: it changed"):
        patch.setattr(output, "_join_shards", lambda *a: write(changed, new) and join(*a))
        convert(source, "out", workers=1, **options)
    assert not shards("out")
    convert(source, "out", **options), convert(source, "fresh", **options)
    assert contents("out") == contents("fresh")


@pytest.mark.parametrize("name", ["labels.txt", "dataset_info.json"])
def test_overwrite_keeps_a_sidecar_that_was_edited(name):
    convert(class_folders(), "out", tfds=True)
    write(f"out/{name}", Path("out", name).read_bytes() + b"eel\n")
    before = contents("out")
    with pytest.raises(TfrecError, match=f"{name} has been edited"):
        convert("photos", "out", overwrite=True)
    assert contents("out") == before
    Path("out", name).unlink()
    assert convert("photos", "out", overwrite=True).records == 8


@pytest.mark.parametrize("sources", [["seg_train", "seg_test"], "ds"])
def test_a_name_that_two_splits_have_needs_its_split(sources):
    class_folders("seg_train", each=2), class_folders("seg_test", each=2)
    convert(["seg_train", "seg_test"], "ds")
    for prefix in ("", "test/"):
        write(f"{len(prefix)}.csv", f"filename,label\n{prefix}cat/1.jpg,dog\n")
        write(f"{len(prefix)}.txt", f"{prefix}cat/1.jpg\n")
    for options in ({"join": "0.csv"}, {"where": "filename not in @0.txt"}):
        with pytest.raises(TfrecError, match=r"can be (?=.*train/cat/1.jpg)(?=.*test/cat/1.jpg)"):
            convert(sources, "out", **options)
    assert convert(sources, "a", where="filename not in @5.txt").splits == {"train": 4, "test": 3}
    assert convert(sources, "b", where="filename not in @?0.txt").records == 6
    convert(sources, "c", join="5.csv")
    labels = [column(tf_examples(shards("c", split)), "label") for split in ("train", "test")]
    assert [one.count([1]) for one in labels] == [2, 3]


def test_convert_writes_no_class_map_for_ids_with_two_names():
    for name, classes in (("train", ["cat", "dog"]), ("test", ["dog", "cat"])):
        records = [{"label": n, "label_name": text} for n, text in enumerate(classes)]
        tf_write(f"ds/{name}.tfrecord", records)
    with pytest.raises(TfrecError, match="each is given as a source"):
        convert("ds", "out")
    convert(["ds/train.tfrecord", "ds/test.tfrecord"], "out")
    pairs = {(*one["label"], *one["label_name"]) for one in tf_examples(shards("out"))}
    assert pairs == {(0, b"cat"), (1, b"dog")}


def test_a_label_with_several_ids_does_not_go_stale():
    boxes = [(0.1, 0.1, 0.5, 0.5)] * 2
    records = [
        detection(n, boxes, label=[1, 2], text=["cat", "dog"]) | {"image/class/label": [1, 2][n:]}
        for n in range(2)
    ]
    tf_write("a.tfrecord", records)
    with pytest.raises(TfrecError, match=r"several values.*--without image/class/label$"):
        convert("a.tfrecord", "out", drop_classes="cat")
    convert("a.tfrecord", "out", drop_classes="cat", without="image/class/label")
    assert [one["image/object/class/label"] for one in tf_examples(shards("out"))] == [[1], [1]]


def test_joined_labels_are_cut_as_those_of_the_records_were():
    photos("set/a.jpg", "set/b.jpg")
    convert(write("set/t.csv", "file,label\na.jpg,ant bee\nb.jpg,cow\n"), "ds", multi_label=" ")
    convert("ds", "out", join=write("fix.csv", 'file,label\na.jpg,ant cow\nb.jpg,"bee,cow"\n'))
    assert sorted(one["label"] for one in tf_examples(shards("out"))) == [[0, 2], [1, 2]]
