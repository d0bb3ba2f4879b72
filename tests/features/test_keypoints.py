"""Keypoints stay on their pixels, keep their sides, and suit the Object Detection API."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.common import (
    encoded,
    manifest,
    problems,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tf_payloads,
    tf_write,
    write,
)
from tests.helpers.detection import (
    CAT,
    DOG,
    HEIGHT,
    WIDTH,
    coco,
    convert,
    photo,
    records,
    write_json,
)
from tests.helpers.labelling import KEYPOINT, keypoints_of
from tests.helpers.reading import detection
from tfrec_cli import TfrecError, batches, extract, shard, verify
from tfrec_cli import convert as grow
from tfrec_cli.features.skeleton import Skeleton

NAMES = ["nose", "left_eye", "right_eye"]
POINTS = [30.5, 50.5, 2, 40.5, 25.5, 1, 15.5, 30.5, 2]
CAT_POINTS = {"nose": (30.5, 50.5, 2), "left_eye": (40.5, 25.5, 1), "right_eye": (15.5, 30.5, 2)}
FLIPPED = {"nose": (69.5, 50.5, 2), "left_eye": (84.5, 30.5, 2), "right_eye": (59.5, 25.5, 1)}


def posed(names=NAMES, points=POINTS, root="set", image="a.png", **category):
    """A cat with keypoints, each on a square of its own colour, and a dog without."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for channel, (x, y) in enumerate(zip(POINTS[0::3], POINTS[1::3], strict=True)):
        pixels[int(y) - 4 : int(y) + 5, int(x) - 4 : int(x) + 5, channel] = 255
    write(f"{root}/{image}", Image.fromarray(pixels))
    document = coco({image: [CAT, DOG]})
    document["categories"][0] |= {"keypoints": names} | category
    document["annotations"][0]["keypoints"] = points
    write_json(f"{root}/a.json", document)
    return root


def only(out="out"):
    (example,) = records(out=out).values()
    return example


def test_every_object_has_all_points_as_the_decoder_reshapes_them():
    document = json.loads(Path(posed(), "a.json").read_text())
    document["categories"][1]["keypoints"] = ["tail", "nose"]
    document["annotations"][1]["keypoints"] = [80, 30, 2, 35, 10, 0]
    document["images"].append({"id": 2, "file_name": photo("set/b.jpg").name})
    document["annotations"].append({"image_id": 2, "category_id": 1, "bbox": [1, 1, 9, 9]})
    write_json("set/a.json", document)
    convert("set", shuffle=False)
    tf, found = tensorflow(), []
    kinds = {"x": tf.float32, "y": tf.float32, "visibility": tf.int64}
    for payload in tf_payloads(shards("out")):
        wanted = {KEYPOINT + key: tf.io.VarLenFeature(kind) for key, kind in kinds.items()}
        parsed = tf.io.parse_single_example(payload, wanted)
        x, y, seen = (tf.sparse.to_dense(parsed[KEYPOINT + key]) for key in kinds)
        points = tf.reshape(tf.stack([y, x], 1), [-1, 4, 2]).numpy() * (HEIGHT, WIDTH)
        found.append(np.where(seen.numpy().reshape(-1, 4, 1) > 0, points.round(2), -1).tolist())
    gone = [-1, -1]
    cat, dog = [[50.5, 30.5], [25.5, 40.5], [30.5, 15.5], gone], [gone, gone, gone, [30, 80]]
    assert found == [[cat, dog], [[gone] * 4]]
    assert verify("out", deep=True, strict=True).findings == []


STEPS = st.sampled_from(
    [
        *("flip-left-right", "flip-up-down", "transpose", "central-crop=0.6", "crop-or-pad=70x120"),
        *("resize=150x90", "resize=90x90:crop", "resize=120x120:pad", "distorted-crop=0.3"),
    ]
)


@given(st.lists(STEPS, max_size=3), st.sampled_from(["files", "records", "schema", "batches"]))
def test_points_stay_on_their_pixels_through_any_transforms(steps, way):
    convert(posed(), "plain")
    if way == "batches":
        (batch,) = batches("plain", batch_size=1, transforms=steps, workers=1)
        pixels = batch["image/encoded"][0]
        example = {key: np.ravel(column[0]).tolist() for key, column in batch.items()}
    else:
        schema = "detection" if way == "schema" else None
        convert("set" if way == "files" else "plain", transforms=steps, schema=schema)
        pixels = tf_decode((example := only())["image/encoded"][0])
    is_mirrored = sum(step.startswith(("flip", "transpose")) for step in steps) % 2
    order = [0, 2, 1] if is_mirrored else [0, 1, 2]
    points = {name: one for own in keypoints_of(example) for name, one in own.items()}
    for name, channel in zip(NAMES, order, strict=True):
        if name in points:
            x, y, seen = points[name]
            row, column = min(int(y), len(pixels) - 1), min(int(x), pixels.shape[1] - 1)
            near = pixels[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2, channel]
            assert (near.max() > 200, seen) == (True, POINTS[3 * channel + 2])
        else:
            assert any("crop" in step for step in steps)


def test_padding_does_not_bring_back_a_point_that_a_crop_removed():
    convert(posed(), transforms=["crop-or-pad=60x80", "crop-or-pad=100x80"])
    assert keypoints_of(only())[0].keys() == {"nose", "left_eye"}


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_points_follow_an_exif_rotation(orientation, exif):
    upright = Image.open(Path(posed(), "a.png"))
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}[orientation]
    (tags := Image.Exif())[0x0112] = orientation
    write("set/a.png", encoded(upright.transpose(undo), "PNG", exif=tags))
    convert("set", exif=exif)
    found = keypoints_of(example := only())[0]
    if exif == "apply" or orientation < 5:  # a mirror or a half turn is then taken to be as stored
        assert found == CAT_POINTS
    else:
        pixels = tf_decode(example["image/encoded"][0])
        channels = [pixels[int(y), int(x)].argmax() for x, y, _ in map(found.get, NAMES)]
        assert channels == ([0, 2, 1] if orientation in (5, 7) else [0, 1, 2])


@pytest.mark.parametrize(
    ("names", "flip_idx"),
    [
        (["top-left", "top-right", "bright"], (1, 0, 2)),
        (["LAnkle", "Leg", "RAnkle"], (2, 1, 0)),
        (["l_paw", "r_paw", "LeftEar", "RightEar"], (1, 0, 3, 2)),
        (["left_eye", "nose"], None),
        (["1", "2"], None),
        (["left_eye", "right_eye", "LF_paw", "RF_paw", "spine1"], (1, 0, 3, 2, 4)),
        (["lsho", "rsho", "earL", "earR", "leftlip", "rightlip", "tail"], (1, 0, 3, 2, 5, 4, 6)),
        (["left_eye", "right_eye", *(f"face-{n}" for n in range(5))], None),
    ],
)
def test_names_say_which_points_change_places(names, flip_idx):
    assert Skeleton.of(names).flip_idx == flip_idx


def test_a_flip_needs_to_know_the_sides():
    convert(posed(["a", "b", "c"]), "plain")
    for source in ("set", "plain"):
        with pytest.raises(TfrecError, match="left and right keypoints"):
            convert(source, transforms="flip-left-right")
        without = [KEYPOINT + key for key in ("x", "y", "visibility", "text", "num")]
        assert convert(source, transforms="flip-left-right", without=without).records == 1
    with pytest.raises(TfrecError, match="left and right keypoints"):
        next(iter(batches("plain", batch_size=1, transforms="flip-up-down", workers=1)))
    convert(posed(["a", "b", "c"], flip_idx=[0, 2, 1]), "plain")
    convert("plain", transforms="flip-left-right")
    assert list(keypoints_of(only())[0].values()) == list(FLIPPED.values())


@pytest.mark.parametrize(
    ("shape", "numbers", "expected"),
    [
        ("[2, 2]", ".3 .5 0 0", {"0": (30, 40, 2)}),
        ("[2, 2]", "-1 -1 .3 .5", {"1": (30, 40, 2)}),
        ("[2, 3]", ".3 .5 1 .4 .6 0", {"0": (30, 40, 1)}),
        (
            "[2, 3]\nkpt_names: {0: [a, b]}",
            ".3 .5 2.0 .4 .6 0.93",
            {"a": (30, 40, 2), "b": (40, 48, 2)},
        ),
    ],
)
def test_yolo_has_two_or_three_numbers_a_point(shape, numbers, expected):
    photo("set/images/a.jpg"), write("set/labels/a.txt", f"0 .3 .5 .4 .5 {numbers}")
    write("set/data.yaml", f"train: images\nnames: [cat]\nkpt_shape: {shape}")
    convert("set")
    assert keypoints_of(only()) == [expected]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("kpt_shape: [3, 2]", r"a.txt:1: .*asks for 6 numbers after the box, and not 4"),
        ("kpt_shape: 17", r"data.yaml: kpt_shape must be"),
        ("kpt_shape: [2, 2]\nflip_idx: [1, 1]", r"data.yaml: flip_idx must hold each number"),
    ],
)
def test_a_pose_that_does_not_fit_its_yaml_is_refused(setting, message):
    photo("set/images/a.jpg"), write("set/labels/a.txt", "0 .3 .5 .4 .5 .3 .5 .4 .6")
    write("set/data.yaml", f"train: images\nnames: [cat]\n{setting}")
    with pytest.raises(TfrecError, match=message):
        convert("set")


def test_coco_points_that_do_not_fit_are_reported():
    with pytest.raises(TfrecError, match=r"image 1: .*each of 3 keypoints"):
        convert(posed(points=POINTS[:6]))
    convert(posed(points=[300, 50, 2, *POINTS[3:]]))
    assert [row["code"] for row in problems("out")] == ["keypoint-outside"]
    assert keypoints_of(only())[0].keys() == {"left_eye", "right_eye"}


def test_keypoint_files_are_taken_when_asked_for():
    Path(posed(), "a.json").rename("set/person_keypoints_val.json")
    write_json("set/instances_val.json", coco({"a.png": [DOG]}))
    convert("set")
    assert KEYPOINT + "x" not in only()
    convert("set", keypoints=True)
    assert keypoints_of(only()) == [CAT_POINTS, {}]


@pytest.mark.parametrize("kind", ["coco", "yolo", "images", "parquet", "webdataset"])
def test_an_export_converts_back_with_its_names_and_sides(kind):
    convert(posed(["a", "b", "c"], flip_idx=[0, 2, 1]), "plain")
    assert "keypoint" not in str(extract("plain", "export", as_=kind).not_stored)
    convert("export", transforms="flip-left-right")
    assert keypoints_of(only()) == [dict(zip("abc", FLIPPED.values(), strict=True)), {}]


@pytest.mark.parametrize("schema", [None, "detection"])
def test_the_points_of_a_class_that_is_left_out_go_with_it(schema):
    convert(posed(), "plain")
    convert("plain", keep_classes="cat", schema=schema)
    assert keypoints_of(only()) == [CAT_POINTS]
    convert("plain", keep_classes="dog", schema=schema)
    assert keypoints_of(only()) == [{}]


def test_sources_and_additions_are_matched_by_the_names_of_their_points():
    backwards = [n for start in (6, 3, 0) for n in POINTS[start : start + 3]]
    convert(posed(), "one"), convert(posed(NAMES[::-1], backwards, "other", "b.png"), "two")
    convert(["one", "two"])
    assert [keypoints_of(one)[0] for one in records().values()] == [CAT_POINTS] * 2
    grow("other", "one", append=True, workers=1)
    grown = records(out="one")
    assert grown["b.png"][KEYPOINT + "x"] == grown["a.png"][KEYPOINT + "x"]
    with pytest.raises(TfrecError, match="has other names"):
        grow(
            posed(["tail", *NAMES[1:]], root="third", image="c.png"), "one", append=True, workers=1
        )


def stranger(**lists):
    return detection(0) | {KEYPOINT + key: cells for key, cells in lists.items()}


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"x": [0.5, float("nan")], "y": [0.5, float("nan")]}, []),
        ({"x": [0.5, 7.0], "y": [0.5, 7.0], "visibility": [2, 0]}, []),
        ({"x": [1.1], "y": [0.5]}, [("keypoint-range", "warning")]),
        ({"x": [20.0], "y": [10.0]}, [("keypoint-range", "error")]),
        ({"x": [0.5], "y": [0.5], "visibility": [3]}, [("keypoint-range", "error")]),
        ({"x": [0.5, 0.5], "y": [0.5]}, [("box-lists", "error")]),
    ],
)
def test_anyones_keypoints_are_checked(lists, expected):
    findings = verify(tf_write("a.tfrecord", [stranger(**lists)]), deep=True, workers=1).findings
    assert [(one.code, one.severity) for one in findings] == expected


@pytest.mark.parametrize(("x", "flipped"), [([0.25, 0.5], [0.5, 0.75]), ([12.0, 24.0], [24, 36])])
def test_anyones_keypoints_are_flipped_in_their_own_unit(x, flipped):
    record = stranger(x=x, y=[0.5, 0.5], text=["left_ear", "right_ear"])
    convert(tf_write("a.tfrecord", [record]), transforms="flip-left-right")
    (example,) = tf_examples(shards("out"))
    assert example[KEYPOINT + "x"] == flipped
    assert example.keys() == record.keys()


def test_points_are_drawn_and_named_in_the_label_map():
    write(f"{posed()}/a.png", Image.new("RGB", (WIDTH, HEIGHT)))
    convert("set", keep_classes="cat")
    assert "keypoints { id: 1 label: 'left_eye' }" in Path("out/label_map.pbtxt").read_text()
    assert manifest("out")["features"][KEYPOINT + "x"]["flip_idx"] == [0, 2, 1]
    extract("out", "drawn", draw=True)
    pixels = np.asarray(Image.open("drawn/data/a.png"))
    assert (pixels[50, 30].any(), pixels[44, 30].any()) == (True, False)


def test_numbered_points_do_not_borrow_another_sources_sides():
    sources = [posed(None, flip_idx=[0, 2, 1]), posed(None, root="other", image="b.png")]
    with pytest.raises(TfrecError, match="left and right keypoints"):
        convert(sources, transforms="flip-left-right")


def test_shard_does_not_mix_two_orders_of_points():
    convert(posed(), "one"), convert(posed(NAMES[::-1], root="other"), "two")
    with pytest.raises(TfrecError, match="differ in the names or flip_idx"):
        shard(["one", "two"], "out")


def two_objects(**lists):
    boxes = detection(
        0, boxes=[(0.1, 0.1, 0.5, 0.5), (0.5, 0.5, 0.9, 0.9)], label=[1, 2], text=["cat", "dog"]
    )
    places = {"x": [0.25, 0.375, 0.625, 0.75], "y": [0.5] * 4}
    return boxes | {KEYPOINT + key: cells for key, cells in (places | lists).items()}


def test_each_of_a_strangers_objects_may_have_its_own_names():
    path = tf_write("a.tfrecord", [two_objects(text=["left_eye", "right_eye", "r_ear", "l_ear"])])
    convert(path, transforms="flip-left-right", schema="detection")
    cat, dog = keypoints_of(*tf_examples(shards("out")))
    assert cat == {"left_eye": (30, 16, 2), "right_eye": (36, 16, 2)}
    assert dog == {"r_ear": (12, 16, 2), "l_ear": (18, 16, 2)}


def test_lists_that_num_divides_unevenly_are_not_cut_evenly():
    path = tf_write("a.tfrecord", [two_objects(num=[3, 1])])
    assert [one.code for one in verify(path, deep=True, workers=1).findings] == ["box-lists"]
    with pytest.raises(TfrecError, match="differ in length"):
        convert(path, keep_classes="dog")


def test_uneven_points_are_found_under_a_new_key():
    path = tf_write("a.tfrecord", [two_objects(num=[3, 1])])
    convert(path, "renamed", rename={KEYPOINT + "x": "across"})
    with pytest.raises(TfrecError, match="differ in length"):
        convert("renamed", keep_classes="dog")


def test_points_that_only_a_late_record_has_are_exported_with_their_boxes():
    late = stranger(x=[0.25], y=[0.5], text=["nose"]) | {"image/filename": "late.jpg"}
    extract(tf_write("a.tfrecord", [*[detection(1)] * 120, late]), "x")
    convert("x", transforms="crop-or-pad=96x32")
    (example,) = (
        one for one in tf_examples(shards("out")) if one["image/filename"] == [b"late.jpg"]
    )
    assert keypoints_of(example) == [{"nose": (36, 16, 2)}]
