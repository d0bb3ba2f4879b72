"""`batches`: order, decoding, and the threads behind it."""

import io
import threading
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    class_folders,
    encoded,
    mean_difference,
    picture,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tf_write,
    write,
)
from tfrec_cli import TfrecError, UsageError, batches, convert, shard
from tfrec_cli.storage.local import LocalStore


@pytest.fixture
def numbers():
    """The numbers from 0 to 22, in shards of unequal length."""
    for index, run in enumerate((range(4), range(4, 17), range(17, 23))):
        tf_write(f"n/data-0000{index}-of-00003.tfrecord", [{"n": n} for n in run])
    return "n"


def order(dataset, size=5, **options):
    return [batch["n"].tolist() for batch in batches(dataset, size, **options)]


def flat(lists):
    return [item for items in lists for item in items]


def test_the_last_batch_of_each_epoch_is_partial_or_dropped(numbers):
    assert flat(order(numbers)) == list(range(23))
    assert list(map(len, order(numbers, 10, epochs=2))) == [10, 10, 3] * 2
    assert list(map(len, order(numbers, 10, epochs=2, drop_remainder=True))) == [10] * 4
    assert order(numbers, 50, epochs=None, drop_remainder=True) == []
    assert len(list(islice(batches(numbers, 23, epochs=None), 7))) == 7


@pytest.mark.parametrize("buffer", [2, 7, 1000])
def test_each_epoch_has_each_record_once_in_an_order_of_its_own(numbers, buffer):
    epochs = order(numbers, 23, shuffle_buffer=buffer, epochs=3)
    assert [sorted(epoch) for epoch in epochs] == [list(range(23))] * 3
    assert len(set(map(tuple, epochs))) == 3
    assert epochs == order(numbers, 23, shuffle_buffer=buffer, epochs=3, workers=5)
    assert epochs != order(numbers, 23, shuffle_buffer=buffer, epochs=3, seed=1)


@pytest.mark.parametrize("world", [2, 5, 30])
def test_ranks_share_the_records_equally(numbers, world):
    parts = [flat(order(numbers, part=(rank, world), shuffle_buffer=4)) for rank in range(world)]
    assert sorted(flat(parts)) == list(range(23))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("options", [{}, {"index": True}, {"compression": "gzip"}])
@pytest.mark.parametrize("world", [2, 7])
def test_ranks_begin_anywhere_in_a_shard(numbers, world, options):
    shard(numbers, "out", shards=3, workers=1, **options)
    assert flat(flat(order("out", part=(rank, world)) for rank in range(world))) == list(range(23))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "count", "options"),
    [(50_000, 400, None), (1000, 20_000, {"shards": 8}), (1000, 20_000, {"index": True})],
    ids=["large records", "a manifest", "an index"],
)
def test_a_rank_reads_about_its_share(monkeypatch, size, count, options):
    path = tf_write("a.tfrecord", [{"n": n, "x": [0.5] * (size // 4)} for n in range(count)])
    if options:
        path = shard(path, "out", workers=1, **options).out
    sizes = []

    class Counted(io.FileIO):
        def read(self, size):
            sizes.append(len(data := super().read(size)))
            return data

    monkeypatch.setattr(LocalStore, "open", lambda _, path, stop=None: Counted(path))
    assert flat(order(path, 100, part=(2, 4))) == list(range(count // 2, count * 3 // 4))
    assert sum(sizes) < 0.25 * size * count + 7e6


def test_leaving_the_loop_stops_the_threads(numbers):
    before = set(threading.enumerate())
    for _ in batches(numbers, 2, epochs=None, workers=3):
        assert set(threading.enumerate()) > before
        break
    assert set(threading.enumerate()) == before


@pytest.mark.slow
def test_memory_does_not_grow_with_the_dataset():
    np.save("x.npy", np.zeros((2000, 100, 100, 3), np.uint8))  # 60 MB
    convert("x.npy", "out", workers=1)
    tracemalloc.start()
    total = sum(len(batch["image"]) for batch in batches("out", 8, shuffle_buffer=16, workers=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 2000
    assert peak < 20e6


def test_images_are_those_that_tensorflow_decodes():
    write("photos/cat/gray.jpg", picture(mode="L"))
    write("photos/cat/alpha.png", picture(mode="RGBA"))
    convert(class_folders(), "out", workers=1)
    (batch,) = batches("out", 100)
    examples = tf_examples(shards("out"))
    assert (batch["image"].dtype, batch["label"].dtype) == (np.uint8, np.int64)
    assert mean_difference(batch["image"], [tf_decode(e["image"][0]) for e in examples]) < 2
    for key in ("label", "filename"):
        assert batch[key].tolist() == [example[key][0] for example in examples]


def test_mixed_sizes_need_resize_which_restates_the_size():
    images = [picture(60 + n, 40, n) for n in range(3)]
    tf_write("a.tfrecord", [{"png": encoded(i, "PNG"), "w": i.width, "h": 40} for i in images])
    with pytest.raises(TfrecError, match="pass resize="):
        next(batches("a.tfrecord", 3))
    (batch,) = batches("a.tfrecord", 3, resize=(20, 10), transforms=["normalize=1/255,0"])
    expected = [tensorflow().image.resize(np.array(i), (10, 20), antialias=True) for i in images]
    assert batch["png"].dtype == np.float32
    assert mean_difference(batch["png"] * 255, expected) < 1
    assert (batch["w"].tolist(), batch["h"].tolist()) == ([20] * 3, [10] * 3)


def test_random_transforms_change_with_the_epoch_and_leave_held_out_splits_alone():
    convert({"train": class_folders("a"), "val": class_folders("b")}, "out", workers=1)

    def epochs(split, workers=1):
        found = batches("out", 8, split=split, epochs=2, transforms="hue=-1:1", workers=workers)
        return [batch["image"] for batch in found]

    assert not np.array_equal(*epochs("train"))
    assert np.array_equal(epochs("train"), epochs("train", workers=3))
    assert np.array_equal(epochs("val")[1], next(batches("out", 8, split="val"))["image"])
    with pytest.raises(TfrecError, match="has the splits train, val"):
        next(batches("out", 8))
    assert len(next(batches("out", 99, split=["train", "val"]))["image"]) == 16


def test_overrides_say_what_foreign_raw_bytes_are():
    pixels = np.random.default_rng(0).random((3, 7, 11, 1))
    tf_write("a.tfrecord", [{"blob": one.tobytes()} for one in pixels])
    (batch,) = batches("a.tfrecord", 3, image_key="blob", shape=(7, 11, 1), dtype=np.float64)
    assert np.array_equal(batch["blob"], pixels)


@pytest.mark.parametrize("encoding", ["keep", "raw"])
def test_masks_move_with_the_pixels(encoding):
    mask = np.random.default_rng(0).integers(0, 9, (32, 48), np.uint8)
    write("images/a.png", picture())
    write("masks/a.png", Image.fromarray(mask))
    convert("images", "out", masks="masks", encoding=encoding, workers=1)
    (batch,) = batches("out", 1, transforms=["flip-left-right"])
    assert np.array_equal(batch["image"][0], np.array(picture())[:, ::-1])
    assert np.array_equal(batch["mask"][0], mask[:, ::-1])


def test_a_crop_moves_boxes_and_takes_lost_objects_out_of_every_list():
    left, right = np.zeros((2, 40, 40), np.uint8)
    left[:4, :4] = right[10:20, 20:30] = 1
    objects = {
        "bbox/xmin": [0.0, 0.5],
        "bbox/xmax": [0.1, 0.75],
        "bbox/ymin": [0.0, 0.25],
        "bbox/ymax": [0.1, 0.5],
        "class/label": [1, 2],
        "area": [16.0, 100.0],
        "mask": [encoded(Image.fromarray(mask), "PNG") for mask in (left, right)],
    }
    record = {f"image/object/{key}": value for key, value in objects.items()}
    tf_write("a.tfrecord", [record | {"image/encoded": encoded(picture(40, 40))}])
    (batch,) = batches("a.tfrecord", 1, transforms="central-crop=0.5")
    found = {key: batch[f"image/object/{key}"][0].tolist() for key in objects}
    assert found == {
        "bbox/xmin": [0.5],
        "bbox/xmax": [1],
        "bbox/ymin": [0],
        "bbox/ymax": [0.5],
        "class/label": [2],
        "area": [100],
        "mask": [right[10:30, 10:30].tolist()],
    }


def test_lists_of_one_length_are_a_matrix_and_others_are_ragged_in_every_batch():
    tf_write("a.tfrecord", [{"xy": [1.0, 2.0], "ids": ids} for ids in ([1], [2], [3, 4])])
    first, second = batches("a.tfrecord", 2)
    assert (first["xy"].shape, first["xy"].dtype) == ((2, 2), np.float32)
    assert [ids.tolist() for ids in (*first["ids"], *second["ids"])] == [[1], [2], [3, 4]]


def test_a_sequence_example_gives_an_array_of_steps_for_each_record():
    examples = [tensorflow().train.SequenceExample() for _ in range(2)]
    for length, example in enumerate(examples, 1):
        for step in range(length):
            example.feature_lists.feature_list["xy"].feature.add().int64_list.value[:] = step, 9
    tf_write("a.tfrecord", [example.SerializeToString() for example in examples])
    (batch,) = batches("a.tfrecord", 2)
    assert [steps.tolist() for steps in batch["xy"]] == [[[0, 9]], [[0, 9], [1, 9]]]


def test_a_bad_record_is_named_and_no_value_is_cut_to_fit():
    jpeg = encoded(picture())
    tf_write("a.tfrecord", [{"image": jpeg}, {"image": jpeg[: len(jpeg) // 2]}])
    with pytest.raises(TfrecError, match=r"a\.tfrecord: record 1 at byte"):
        list(batches("a.tfrecord", 2))
    tf_write("b.tfrecord", [{"x": 1}, {"x": 1.5}])
    with pytest.raises(TfrecError, match='"x" is float and int64'):
        list(batches("b.tfrecord", 2))


@pytest.mark.parametrize(
    "options", [{"part": (2, 2)}, {"workers": 0}, {"transforms": "blur"}, {"color": "red"}]
)
def test_wrong_options_are_refused_at_the_call(options):
    with pytest.raises(UsageError):
        batches("nowhere", 2, **options)
