"""`--kind`, and the stop at a feature that a transform could make untrue."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    encoded,
    manifest,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.layouts import id_map, photo
from tests.helpers.reading import (
    detection,
    extracted,
    inspected,
    jpeg,
    metadata,
    png,
    run_reader,
    sequence_example,
)
from tfrec_cli import (
    Dataset,
    Decoder,
    TfrecError,
    UsageError,
    batches,
    convert,
    count,
    shard,
    verify,
)

EYES = {"left_eye_x": "x", "left_eye_y": "y", "right_eye_x": "x", "right_eye_y": "y"}


def table_of_eyes(rows="a.jpg,10,8,30,12", **settings):
    write("set/a.jpg", encoded(Image.fromarray(photo(0)), **settings))
    return write("set/t.csv", f"image,{','.join(EYES)}\n{rows}\n")


def eyes_in(folder):
    return [[record.get(key) for key in EYES] for record in tf_examples(shards(folder))]


def test_a_tables_coordinates_stop_a_resize_until_their_kind_is_given():
    with pytest.raises(TfrecError, match=r"--kind left_eye_x=x\|y\|xy\|value"):
        convert(table_of_eyes(), "out", resize="24x8")
    convert(table_of_eyes(), "out", resize="24x8", kinds=EYES)
    assert eyes_in("out") == [[[5], [2], [15], [3]]]


def test_a_mirror_swaps_left_and_right_columns_even_if_one_is_empty():
    table = table_of_eyes("a.jpg,10,8,30,12\na.jpg,11,9,,")
    convert(table, "out", transforms="flip-left-right", kinds=EYES, shuffle=False)
    assert eyes_in("out") == [[[18], [12], [38], [8]], [[], [], [37], [9]]]


def test_a_tables_coordinates_are_about_the_upright_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    convert(table_of_eyes(exif=exif), "same", kinds=EYES)
    assert eyes_in("same") == [[[10], [8], [30], [12]]]
    convert(table_of_eyes(exif=exif), "half", resize="16x24", kinds=EYES)
    assert eyes_in("half") == [[[5], [4], [15], [6]]]


def test_the_manifest_keeps_a_kind_through_a_rename_and_a_shard():
    convert(table_of_eyes(), "first", kinds=EYES)
    convert("first", "second", rename=["left_eye_x=nose_x", "left_eye_y=nose_y"])
    shard("second", "third")
    assert manifest("third")["kinds"]["nose_x"] == "x"
    assert Dataset("third", resize=(96, 32))[0]["nose_x"] == 20
    described = inspected("third").features["nose_y"]
    assert (described["kind"], described["kind_from"]) == ("y", "manifest")


def test_several_points_need_their_order_in_a_mirror():
    tf_write("a.tfrecord", [{"image": jpeg(), "landmarks": [0.25, 0.5, 0.5, 0.25, -1.0, -1.0]}])

    def flipped(kind):
        dataset = Dataset("a.tfrecord", transforms="flip-left-right", kinds={"landmarks": kind})
        return dataset[0]["landmarks"].tolist()

    with pytest.raises(TfrecError, match="xy:same"):
        flipped("xy")
    assert flipped("xy:1,0,2") == [0.5, 0.25, 0.75, 0.5, -1, -1]
    assert flipped("xy:same") == [0.75, 0.5, 0.5, 0.25, -1, -1]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pair_is_a_map_by_its_content_whatever_its_name(channels):
    write("a/0.png", png(photo(0))), write("b/0.png", png(id_map(0, channels).squeeze()))
    convert("a", "out", pair="parts=b", resize=21, encoding="jpeg")
    (record,) = tf_examples(shards("out"))
    assert set(tf_decode(record["parts"][0], channels).ravel()) == {0, 7, 200}


def test_a_pair_named_like_a_mask_is_a_photo_by_its_content():
    write("a/0.png", png(photo(0)[..., 0])), write("b/0.png", png(photo(0)[..., 0]))
    convert("a", "out", pair="gt=b", resize=21)
    (record,) = tf_examples(shards("out"))
    assert record["gt"] == record["image"]


@pytest.mark.parametrize(
    ("kinds", "error", "message"),
    [
        ("left_eye_x", UsageError, "expected KEY=KIND"),
        ("left_eye_x=point", UsageError, "is not one of image, mask"),
        ("left_eye_x=mask", UsageError, "is no image"),
        ("left_eye_x=x:0,2", UsageError, "each number from 0 to 1 once"),
        ("left_eye_z=x", TfrecError, 'no feature "left_eye_z"'),
    ],
)
def test_a_wrong_kind_is_refused(kinds, error, message):
    with pytest.raises(error, match=message):
        convert(table_of_eyes(), "out", kinds=kinds)


def test_a_weak_guess_of_raw_pixels_is_shown_and_not_acted_on():
    tf_write("a.tfrecord", [{"x": (photo(n) / 255).astype("f4").tobytes()} for n in range(4)])
    assert "48,3" in inspected("a.tfrecord").explanations[0]
    with pytest.raises(TfrecError, match="give --shape 32,48,3 --source-dtype float32"):
        convert("a.tfrecord", "out", resize=16)
    for loader in (Dataset, Decoder, lambda path: next(batches(path, 1))):
        with pytest.raises(TfrecError, match=r'give shape=\(32,48,3\), dtype="float32"'):
            loader("a.tfrecord")
    assert Dataset("a.tfrecord", shape=(32, 48, 3), dtype="float32")[0]["x"].shape == (32, 48, 3)
    assert convert("a.tfrecord", "out", set="checked=1").records == 4


def test_each_frame_of_a_clip_is_extracted_with_its_mask():
    masks = [id_map(n)[..., 0] for n in range(3)]
    tf_write("a.tfrecord", [{"video": [jpeg(n) for n in range(3)], "masks": list(map(png, masks))}])
    extracted("a.tfrecord")
    assert np.array_equal([np.array(Image.open(f"out/{row['mask']}")) for row in metadata()], masks)
    extracted("a.tfrecord", "a.npz")
    assert np.array_equal(np.load("a.npz")["masks"], [masks])


def test_the_printed_reader_takes_a_record_without_frames():
    lists = [{"frames": [jpeg()] * 2, "time": [0.5]}, {"time": [0.5]}]
    tf_write("a.tfrecord", [sequence_example({}, one) for one in lists])
    assert [len(record["frames"]) for record in run_reader("a.tfrecord", "tf")] == [2, 0]


def test_a_description_beside_a_shard_is_no_shard_but_more_records_are():
    tf_write("set/run.tfrecord", [{"reward": 1.0}] * 3)
    tf_write("set/run.tfrecord.spec", [b"\x8a\x02\x08\x0a\x06reward"])
    tf_write("set/run.tfrecord.more", [{"reward": 2.0}] * 2)
    assert count("set").records == count("set/run*").records == 5


def mistyped(value):
    """Each way to give one part of a JSON value another type."""
    yield from ([[1]], {"a": [1]}, "text", 1.5, None)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for wrong in mistyped(value[key]):
                (changed := value.copy())[key] = wrong
                yield changed


def test_a_mistyped_manifest_is_never_taken_for_a_bug():
    convert(table_of_eyes(), "out", kinds={"left_eye_x": "x"}, only="image,left_eye_x")
    refused = 0
    for wrong in mistyped(manifest("out")):
        Path("out/manifest.json").write_text(json.dumps(wrong))
        with contextlib.suppress(TfrecError):
            refused += not verify("out", deep=True)
    assert refused


def test_the_columns_of_a_join_follow_like_any_other():
    tf_write("a.tfrecord", [{"image": jpeg(), "filename": "a.jpg"}])
    join = write("t.csv", "filename,noseX,noseY\na.jpg,10,20\n")
    with pytest.raises(TfrecError, match=r'"nose[XY]" is named like coordinates'):
        convert("a.tfrecord", "out", join=join, resize="24x16")
    for schema in (None, "simple"):
        options = {"join": join, "resize": "24x16", "schema": schema, "overwrite": True}
        convert("a.tfrecord", "out", kinds=["noseX=x", "noseY=y"], **options)
        (record,) = tf_examples(shards("out"))
        assert (record["noseX"], record["noseY"]) == ([5], [10])


@pytest.mark.parametrize(
    ("placeholder", "point", "flipped"),
    [([-1.0, -1.0], [10.0, 20.0], [38, 20]), ([-999.0, -999.0], [0.25, 0.5], [0.75, 0.5])],
)
def test_placeholders_stay_and_do_not_decide_the_unit(placeholder, point, flipped):
    records = [{"image": jpeg(), "nose": one} for one in [placeholder] * 100 + [point]]
    dataset = Dataset(
        tf_write("a.tfrecord", records), transforms="flip-left-right", kinds="nose=xy"
    )
    assert dataset[0]["nose"].tolist() == placeholder
    assert dataset[-1]["nose"].tolist() == flipped


def test_points_in_text_and_in_a_tensor_keep_their_form():
    points = np.array([[10, 20], [30, 6]], np.int32)
    tensor = tensorflow().io.serialize_tensor(points).numpy()
    tf_write("a.tfrecord", [{"image": jpeg(), "pts": "[[10, 20], [30, 6]]", "kept": tensor}])
    with pytest.raises(TfrecError, match="fit as points"):
        convert("a.tfrecord", "out", resize="24x16", kinds="kept=xy")
    convert("a.tfrecord", "out", resize="24x16", kinds=["pts=xy", "kept=xy"])
    item = Dataset("out")[0]
    assert item["pts"] == b"[[5, 10], [15, 3]]" and np.array_equal(item["kept"], points // 2)


def with_masks(count, masks):
    boxes = [(0.0, 0.0, 0.1, 0.1), *[(0.4, 0.4, 0.6, 0.6)] * (count - 1)]
    return detection(boxes=boxes) | {"masks": masks([id_map(n)[..., 0] for n in range(count)])}


def test_a_mask_for_each_box_goes_with_its_box_under_any_key():
    tf_write("a.tfrecord", [with_masks(n, lambda masks: list(map(png, masks))) for n in (3, 2)])
    convert("a.tfrecord", "out", transforms="central-crop=0.5")
    assert [len(record["masks"]) for record in tf_examples(shards("out"))] == [2, 1]
    masks = Dataset("a.tfrecord", transforms="central-crop=0.5")[1]["masks"]
    assert np.array_equal(masks, [id_map(1)[8:24, 12:36, 0]])


def test_a_tensor_with_a_plane_for_each_box_keeps_them_all_or_stops():
    def stacked(masks):
        return tensorflow().io.serialize_tensor(np.stack(masks)).numpy()

    tf_write("a.tfrecord", [with_masks(n, stacked) for n in (1, 6)])
    assert Dataset("a.tfrecord", resize=(24, 16))[1]["masks"].shape == (16, 24, 6)
    with pytest.raises(TfrecError, match="as many planes as there are boxes"):
        convert("a.tfrecord", "out", transforms="central-crop=0.5")


def test_the_sizes_of_frames_follow_and_a_gap_is_never_closed():
    masks = [png(id_map(0)[..., 0]), b"", png(id_map(2)[..., 0])]
    lists = {"frames": [jpeg()] * 3, "height": [32] * 3, "width": [48] * 3}
    tf_write("a.tfrecord", [sequence_example({}, lists | {"masks": masks})])
    with pytest.raises(TfrecError, match='"masks" is empty for some frames'):
        Dataset("a.tfrecord")[0]
    convert("a.tfrecord", "out", resize="24x16", without="masks")
    for dataset in (Dataset("out"), Dataset("out", resize=(12, 8))):
        item = dataset[0]
        assert [*item["height"], *item["width"]] == np.repeat(item["frames"].shape[1:3], 3).tolist()


def test_a_label_stays_the_images_when_the_first_box_comes_late():
    records = [{"image/encoded": jpeg(), "label": 1}] * 100
    corners = {"xmin": [0.1], "ymin": [0.1], "xmax": [0.5], "ymax": [0.5]}
    tf_write("a.tfrecord", [*records, records[0] | corners])
    assert convert("a.tfrecord", "out", resize=16).records == 101


def test_a_width_that_is_something_elses_stays_where_it_coincides():
    write("set/a.jpg", jpeg())
    rows = "".join(f"a.jpg,{width},32,500000.5,4000000\n" for width in range(46, 51))
    write("set/t.csv", f"image,w,h,utm_x,utm_y\n{rows}")
    convert("set/t.csv", "out", resize=16, shuffle=False)
    records = tf_examples(shards("out"))
    assert [(*one["w"], *one["h"]) for one in records] == [(w, 16) for w in range(46, 51)]


@pytest.mark.parametrize(
    "partner",
    [
        photo(0).reshape(8, 4, 12, 4, 3).mean((1, 3)).repeat(4, 0).repeat(4, 1),
        np.random.default_rng(0).poisson(3, (32, 48)),
    ],
    ids=["pixelated", "dark"],
)
def test_a_photo_that_looks_like_a_map_needs_its_kind(partner):
    write("a/0.png", png(photo(0))), write("b/0.png", png(partner.astype(np.uint8)))
    with pytest.raises(TfrecError, match="could be a photo or a map"):
        convert("a", "out", pair="low=b", resize=21)
