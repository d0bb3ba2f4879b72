"""Boxes and masks that first appear after the records from which meanings are guessed."""

import numpy as np
import pytest

from tests.helpers.common import problems, tensorflow, tf_examples, tf_write, tfrec
from tests.helpers.reading import CORNERS, deep_findings, detection, jpeg, pixels, png
from tfrec_cli import batches, convert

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


def test_batches_name_the_coordinates_that_they_cannot_move():
    dataset = after_backgrounds({"image/encoded": jpeg(), "landmarks": [0.1, 0.2]})
    with pytest.warns(UserWarning, match="landmarks: given as stored"):
        last_row(dataset, "flip-left-right")
