"""`batches` and both printed readers give what was stored."""

import numpy as np
import pytest

from tests.helpers.common import class_folders, tensorflow, tf_write, write
from tests.helpers.detection import photo, voc
from tests.helpers.reading import (
    LANGUAGES,
    deep_findings,
    detection,
    extracted,
    extracted_pixels,
    inspected,
    jpeg,
    metadata,
    pixels,
    png,
)
from tfrec_cli import Decoder, UsageError, batches, convert, read, verify
from tfrec_cli.core.errors import TfrecError

ONE = pixels(seed=1)
DEEP = ONE.astype(np.uint16) * 15
MASK = ONE[..., :1] // 64
SHAPE = {"height": 32, "width": 48}


def printed(dataset, language, **options):
    module = {}
    exec(inspected(dataset, code=language, **options).code, module)
    return module["dataset"]


def rows(dataset, reader):
    if reader == "batches":
        return [{key: cells[0] for key, cells in batch.items()} for batch in batches(dataset, 1)]
    return list(printed(dataset, reader)())


def tensor(value):
    return tensorflow().io.serialize_tensor(value).numpy()


def same(found, expected):
    found = np.asarray(found)
    return found.dtype == expected.dtype and np.array_equal(found.squeeze(), expected.squeeze())


readers = pytest.mark.parametrize("reader", ["batches", *LANGUAGES])


@readers
@pytest.mark.parametrize("deep", [DEEP, DEEP[..., :1]], ids=["colour", "gray"])
def test_sixteen_bits_stay(reader, deep):
    write("set/a.png", tensorflow().io.encode_png(deep).numpy())
    convert("set", "records", rename="image=x", workers=1)
    assert same(rows("records", reader)[0]["x"], deep)


@readers
def test_masks_of_both_depths_keep_their_classes(reader):
    masks = [MASK[..., 0], MASK[..., 0].astype(np.uint16) * 300]
    found = rows(tf_write("a.tfrecord", [{"image": jpeg(), "mask": png(m)} for m in masks]), reader)
    assert all(
        np.array_equal(np.squeeze(np.asarray(r["mask"])), m)
        for r, m in zip(found, masks, strict=True)
    )


def test_a_decoder_takes_colours_for_all_or_by_key_and_refuses_idle_keywords():
    path = tf_write("a.tfrecord", [{"image": png(ONE), "mask": png(MASK[..., 0]), "n": 1}])
    (record,) = read(path)
    for color in ("gray", {"image": "gray"}):
        found = Decoder(path, color=color, cast={"mask": "int64"})(record)
        assert found["image"].shape == (32, 48, 1) and same(found["mask"], MASK.astype("int64"))
    for keywords in ({"lists": "n"}, {"color": {"mask": "gray"}}, {"cast": {"n": "int8"}}):
        with pytest.raises(UsageError, match="would have no effect"):
            Decoder(path, **keywords)


def test_images_of_both_depths_are_scaled_with_a_word():
    tf_write("a.tfrecord", [{"x": png(ONE[..., 0])}, {"x": png(DEEP[..., 0])}])
    with pytest.warns(UserWarning, match="mixes 8 and 16 bits"):
        assert next(batches("a.tfrecord", 2))["x"].dtype == np.uint8
    assert "mixes 8 and 16 bits" in inspected("a.tfrecord", code="tf").notes[0]


@readers
@pytest.mark.parametrize(
    ("stored", "more", "expected"),
    [
        (ONE, {}, ONE),
        (ONE / 255, {}, ONE / 255),
        (DEEP[..., 0], {}, DEEP[..., 0]),
        (ONE.transpose(2, 0, 1), {}, ONE),
        (ONE.ravel(), SHAPE, ONE),
        (png(ONE), {}, ONE),
    ],
    ids=["uint8", "float64", "rank 2", "planes", "flat", "a file"],
)
def test_serialized_tensors_are_parsed(reader, stored, more, expected):
    embedding = np.linspace(0, 1, 100, dtype=np.float32)[::-1].reshape(2, 50)
    record = {"image": tensor(stored), "mask": tensor(MASK), "vector": tensor(embedding)}
    (row,) = rows(tf_write("a.tfrecord", [record | more]), reader)
    assert same(row["image"], expected) and same(row["vector"], embedding)
    assert same(row["mask"], MASK)


def test_serialized_tensors_of_any_size_are_checked_and_extracted():
    images = [ONE, pixels(20, 60)]
    tf_write("a.tfrecord", [{"x": tensor(one), "label": tensor(n)} for n, one in enumerate(images)])
    assert deep_findings("a.tfrecord") == []
    extracted("a.tfrecord")
    assert all(map(np.array_equal, extracted_pixels(), images))
    assert [row["label"] for row in metadata()] == [0, 1]


def test_a_batch_has_every_key_in_one_form():
    records = [{"image": jpeg(), "age": 3, "mask": png(MASK[..., 0])}] * 3 + [{"image": jpeg()}] * 3
    found = list(batches(tf_write("a.tfrecord", records), 2))
    assert [[age.tolist() for age in batch["age"]] for batch in found] == [
        [[3], [3]],
        [[3], []],
        [[], []],
    ]
    assert [mask is None for batch in found for mask in batch["mask"]] == [False] * 3 + [True] * 3


def test_an_absent_number_is_not_one_that_is_stored():
    found = rows(tf_write("a.tfrecord", [{"x": -1, "y": 0}, {"y": 0}]), "tf")
    assert [row["x"].numpy().tolist() for row in found] == [[-1], []]


def test_the_reader_knows_from_the_manifest_what_later_records_lack_or_have():
    convert(write("t.csv", "id,early,late\n1,5,\n2,,6\n"), "records", shuffle=False, workers=1)
    _, last = printed("records", "tf", limit=1)()
    assert (last["early"], last["late"].numpy().tolist()) == (-1, [6])


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_reader_needs_a_split_where_there_are_several(language):
    class_folders("photos/train"), class_folders("photos/test", each=1)
    convert("photos", "records", workers=1)
    dataset = printed("records", language)
    assert [len(list(dataset(split=split))) for split in ("train", "test", ["train", "test"])] == [
        8,
        2,
        10,
    ]
    errors = {"tf": (ValueError, "give a split"), "torch": (TfrecError, "test, train; pick one")}
    with pytest.raises(errors[language][0], match=errors[language][1]):
        dataset()


def test_splits_of_different_compressions_are_picked_too():
    tf_write("set/train.tfrecord", [{"x": 1}]), tf_write("set/val.tfrecord.gz", [{"x": 2}], "GZIP")
    dataset = printed("set", "tf")
    assert [[row["x"] for row in dataset(split)] for split in ("train", "val")] == [[1], [2]]


@pytest.mark.parametrize("kind", [int, float])
def test_boxes_in_pixels_stay_in_pixels(kind):
    box = {"xmin": kind(10), "xmax": kind(30), "ymin": kind(4), "ymax": kind(20)}
    tf_write("a.tfrecord", [{"image": jpeg()} | box])
    batch = next(batches("a.tfrecord", 1, transforms="flip-left-right", resize=(96, 16)))
    assert [batch[corner][0].tolist() for corner in box] == [[36], [76], [2], [10]]
    assert type(batch["xmin"][0].tolist()[0]) is kind


def test_a_record_without_boxes_passes_among_those_in_pixels():
    box = {"xmin": 10, "xmax": 30, "ymin": 4, "ymax": 20}
    tf_write("a.tfrecord", [{"image": jpeg()} | box, {"image": jpeg()}])
    batch = next(batches("a.tfrecord", 2, transforms="flip-left-right"))
    assert [cell.tolist() for cell in batch["xmin"]] == [[18], []]


def test_a_tensor_with_a_row_for_each_object_follows_a_crop():
    codes = np.arange(6, dtype=np.int32).reshape(2, 3)
    record = detection(boxes=[(0.0, 0.0, 0.1, 0.1), (0.4, 0.4, 0.6, 0.6)])
    tf_write("a.tfrecord", [record | {"image/object/code": tensor(codes)}])
    batch = next(batches("a.tfrecord", 1, transforms="central-crop=0.5"))
    assert same(batch["image/object/code"][0], codes[1:])


def test_lists_of_tensors_stay_serialized_in_every_record():
    one = tensor(np.arange(3))
    tf_write("a.tfrecord", [{"codes": [one, one]}, {"codes": [one]}])
    assert [cell.tolist() for cell in next(batches("a.tfrecord", 2))["codes"]] == [[one] * 2, [one]]


def test_every_list_of_objects_follows_a_crop():
    lists = {"kinds": [b"a", b"b"], "image/object/pair": [1, 2, 3, 4], "tags": [7, 8, 9]}
    tf_write("a.tfrecord", [detection(boxes=[(0.0, 0.0, 0.1, 0.1), (0.4, 0.4, 0.6, 0.6)]) | lists])
    with pytest.raises(TfrecError, match='"kinds" is as long as the boxes'):
        next(batches("a.tfrecord", 1, transforms="central-crop=0.5"))
    batch = next(batches("a.tfrecord", 1, transforms="central-crop=0.5", kinds="kinds=objects"))
    assert [batch[key][0].tolist() for key in lists] == [[b"b"], [3, 4], [7, 8, 9]]


@pytest.mark.parametrize("sizes", [SHAPE, {}])
def test_a_similar_key_does_not_state_the_size(sizes):
    tf_write("a.tfrecord", [{"jpg": jpeg(), "original_width": 640, "original_height": 480} | sizes])
    assert deep_findings("a.tfrecord") == []
    assert next(batches("a.tfrecord", 1, resize=8))["original_width"] == [640]


@pytest.mark.parametrize(
    "job",
    [
        lambda path: next(batches(path, 1, dtype="float32")),
        lambda path: next(batches(path, 1, fit="crop")),
        lambda path: inspected(path, mask_dtype="int32"),
        lambda path: extracted(path, "a.jsonl", shape="32,48,3"),
        lambda path: verify(path, image_key="image"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(job):
    with pytest.raises(UsageError):
        job(tf_write("a.tfrecord", [{"image": jpeg()}]))


@pytest.mark.parametrize("language", LANGUAGES)
def test_renamed_lists_of_objects_follow_a_crop_and_stay_lists(language):
    photo("set/a.jpg"), write("set/a.xml", voc(("cat", 0, 0, 9, 9), ("dog", 40, 30, 60, 50)))
    names = {"image/object/class/text": "names", "image/object/bbox/xmin": "left"}
    convert("set", "records", rename=names | {"image/encoded": "x"}, workers=1)
    batch = next(batches("records", 1, transforms="central-crop=0.5"))
    assert (batch["names"][0].tolist(), batch["left"][0]) == ([b"dog"], pytest.approx([0.3]))
    (row,) = rows("records", language)
    assert (len(row["names"]), tuple(row["x"].shape)) == (2, (80, 100, 3))


def test_only_features_that_describe_the_image_follow_it():
    others = {"depth": 120, "w": 5, "h": 7}
    tf_write("a.tfrecord", [{"image": jpeg(), "shape": [32, 48, 3], "bbox": [0.1] * 4} | others])
    with pytest.raises(TfrecError, match='"bbox" is named like coordinates'):
        next(batches("a.tfrecord", 1, resize=(20, 10), fit="crop"))
    batch = next(batches("a.tfrecord", 1, resize=(20, 10)))  # fractions stay true
    assert {key: batch[key][0] for key in others} == others
    assert batch["shape"].tolist() == [[10, 20, 3]]


def test_a_crop_around_a_box_shows_the_same_part_of_every_image():
    box = {"xmin": [0.1], "ymin": [0.1], "xmax": [0.3], "ymax": [0.3]}
    tf_write("a.tfrecord", [{"left": png(ONE), "right": png(ONE)} | box] * 8)
    found = list(batches("a.tfrecord", 1, transforms="distorted-crop=0.5"))
    assert len({batch["left"].shape for batch in found}) > 1
    assert all(np.array_equal(batch["left"], batch["right"]) for batch in found)


def test_a_crop_that_shows_different_parts_of_two_scales_is_refused():
    tf_write("a.tfrecord", [{"hr": png(ONE), "lr": png(ONE[::2, ::2])}])
    with pytest.raises(TfrecError, match='"lr" and "hr" are of two scales'):
        next(batches("a.tfrecord", 1, transforms="random-crop=8x8"))
    batch = next(batches("a.tfrecord", 1, transforms="central-crop=0.5"))
    assert np.array_equal(batch["hr"][:, ::2, ::2], batch["lr"])
