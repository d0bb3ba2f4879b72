"""Boxes and masks that first appear after the records from which meanings are guessed."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import problems, tensorflow, tf_examples, tf_write, tfrec
from tests.helpers.converting import noted
from tests.helpers.reading import CORNERS, deep_findings, detection, extracted, jpeg, pixels, png
from tfrec_cli import TfrecError, batches, convert, count

BACKGROUNDS = 100
MASK = pixels(seed=1)[..., 0] // 64
LEFT, RIGHT = (0.0, 0.25, 0.125, 0.5), (0.5, 0.25, 0.625, 0.5)


def after_backgrounds(*records, key="image/encoded", **others):
    backgrounds = [{key: jpeg(1000 + seed), **others} for seed in range(BACKGROUNDS)]
    tf_write("a.tfrecord", [*backgrounds, *records])
    return "a.tfrecord"


def last_row(dataset, transforms):
    *_, last = batches(dataset, 8, transforms=transforms)
    return {key: cells[-1] for key, cells in last.items()}


@pytest.mark.parametrize(
    ("faulty", "code"),
    [
        (detection(1, boxes=[(12.0, 8.0, 36.0, 16.0)]), "box-range"),
        (detection(1, label=[1, 1]), "box-lists"),
        ({"image/encoded": jpeg(1), "mask": png(MASK[:16])}, "mask-size"),
    ],
)
def test_a_fault_is_found_and_dropped(faulty, code):
    dataset = after_backgrounds(detection(0), faulty)
    errors = [one for one in deep_findings(dataset) if one.severity == "error"]
    assert [(one.code, one.record) for one in errors] == [(code, BACKGROUNDS + 1)]
    tfrec("shard", dataset, "-o", "out", "--drop", "errors")
    assert [row["code"] for row in problems("out")] == [code]


def test_batches_move_the_boxes():
    row = last_row(after_backgrounds(detection(0, boxes=[LEFT, RIGHT])), "flip-left-right")
    assert row["image/object/bbox/xmin"].tolist() == [0.875, 0.375]
    assert row["image/object/bbox/xmax"].tolist() == [1.0, 0.5]


@pytest.mark.parametrize("boxes", [[LEFT], [LEFT, RIGHT]])
def test_batches_cut_a_strangers_lists_with_the_boxes(boxes):
    record = {corner: [box[place] for box in boxes] for place, corner in enumerate(CORNERS)}
    record |= {"img": jpeg(), "labels": [7, 8][: len(boxes)]}
    row = last_row(after_backgrounds(record, key="img"), "central-crop=0.5")
    assert row["labels"].tolist() == [8][: len(boxes) - 1]
    assert len(row["xmin"]) == len(boxes) - 1


@pytest.mark.parametrize("before", [{}, {"mask": b""}], ids=["absent", "empty"])
def test_a_mask_is_moved(before):
    dataset = after_backgrounds({"image/encoded": jpeg(), "mask": png(MASK)}, **before)
    assert np.array_equal(last_row(dataset, "flip-left-right")["mask"], MASK[:, ::-1])
    convert(dataset, "out.tfrecord", transforms="flip-left-right")
    stored = tf_examples("out.tfrecord")[-1]["mask"][0]
    assert np.array_equal(tensorflow().io.decode_png(stored)[..., 0], MASK[:, ::-1])


def test_batches_stop_at_the_coordinates_that_they_cannot_move():
    dataset = after_backgrounds({"image/encoded": jpeg(), "landmarks": [0.1, 0.2]})
    with pytest.raises(TfrecError, match=r"kinds=\{'landmarks': 'x' or"):
        last_row(dataset, "flip-left-right")


@pytest.mark.parametrize("before", [{}, {"truth": b""}], ids=["absent", "empty"])
def test_a_mask_can_be_named(before):
    dataset = after_backgrounds({"image/encoded": jpeg(), "truth": png(MASK)}, **before)
    convert(dataset, "out.tfrecord", transforms="flip-left-right", mask_key="truth")
    (stored,) = tf_examples("out.tfrecord")[-1]["truth"]
    assert np.array_equal(tensorflow().io.decode_png(stored)[..., 0], MASK[:, ::-1])
    with pytest.raises(TfrecError, match='no feature "trut"'):
        convert(dataset, "other", resize=16, mask_key="trut")


def test_a_list_that_shows_late_that_it_goes_with_the_boxes_is_cut():
    last = detection(1, boxes=[LEFT, RIGHT]) | {"score": [0.25, 0.5]}
    tf_write("a.tfrecord", [*[detection() | {"score": [0.25]}] * BACKGROUNDS, last])
    result = convert("a.tfrecord", "out.tfrecord", transforms="central-crop=0.5")
    assert tf_examples("out.tfrecord")[-1]["score"] == [0.5]
    assert noted(result, "score: taken to have a value for each box")


def test_a_late_list_that_is_only_as_long_as_the_boxes_needs_its_kind():
    last = detection(1, boxes=[LEFT, RIGHT]) | {"score": [0.25, 0.5]}
    tf_write("a.tfrecord", [*[detection(boxes=[LEFT, RIGHT])] * BACKGROUNDS, last])
    with pytest.raises(TfrecError, match=r"--kind score=objects\|value"):
        convert("a.tfrecord", "out.tfrecord", transforms="central-crop=0.5")
    convert("a.tfrecord", "out.tfrecord", transforms="central-crop=0.5", kinds="score=objects")
    assert tf_examples("out.tfrecord")[-1]["score"] == [0.5]


def test_one_faulty_list_does_not_keep_the_others_from_being_cut():
    good = [detection(boxes=[RIGHT] * n) | {"score": [0.5] * n} for n in (1, 2)]
    cut = detection(boxes=[LEFT, RIGHT]) | {"score": [0.25, 0.5]}
    faulty = detection(boxes=[RIGHT] * 2) | {"score": [0.5]}
    tf_write("a.tfrecord", [*good * BACKGROUNDS, faulty, cut])
    convert("a.tfrecord", "out.tfrecord", transforms="central-crop=0.5")
    assert tf_examples("out.tfrecord")[-1]["score"] == [0.5]


def test_a_size_is_not_cut_where_all_records_have_two_boxes():
    tf_write("a.tfrecord", [detection(boxes=[LEFT, RIGHT]) | {"orig_size": [480, 640]}])
    convert("a.tfrecord", "out.tfrecord", transforms="central-crop=0.5")
    assert tf_examples("out.tfrecord")[0]["orig_size"] == [480, 640]


@pytest.mark.parametrize("key", ["label", "image/object/class/label"])
def test_where_finds_the_classes(key):
    dataset = after_backgrounds(detection(0), detection(1, label=[2], text=["dog"]))
    assert count(dataset, where=f"{key}=dog").records == 1


def test_coco_gets_the_boxes():
    assert not extracted(after_backgrounds(detection()), as_="coco").not_stored
    (path,) = Path("out/annotations").glob("*.json")
    assert [one["bbox"] for one in json.loads(path.read_text())["annotations"]] == [[12, 8, 24, 8]]


def test_append_keeps_the_unit_of_the_boxes():
    convert(after_backgrounds(detection(0, boxes=[(12.0, 8.0, 36.0, 16.0)])), "ds")
    tf_write("b.tfrecord", [detection(1)])
    with pytest.raises(TfrecError, match="boxes are in fractions, and not in pixels"):
        convert("b.tfrecord", "ds", append=True)
