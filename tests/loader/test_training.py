"""What a training script asks for: weights, standardised pixels, its own transform, batches."""

import pickle
import warnings

import numpy as np
import pytest

from tests.helpers.common import class_folders, tensorflow, tf_write
from tests.helpers.reading import detection, inspected, jpeg, pixels, png
from tfrec_cli import Dataset, TfrecError, UsageError, batches, convert, inspect

IMAGE = pixels()
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def test_class_weights_are_those_of_the_training_split_in_the_order_of_the_ids():
    labels = [10] * 6 + [2] * 3 + [7]
    tf_write("ds/train.tfrecord", [{"label": one} for one in labels])
    tf_write("ds/val.tfrecord", [{"label": 7}] * 5)
    weights = inspect("ds").class_weights
    assert list(weights) == ["2", "7", "10"]
    assert list(weights.values()) == pytest.approx([10 / 9, 10 / 3, 10 / 18], 1e-5)
    sampled = inspect("ds", limit=4)
    assert sampled.class_weights is None and "--limit" in sampled.notes[0]


def test_masks_are_counted_and_weighed_by_their_pixels():
    mask = np.zeros((32, 48), np.uint8)
    mask[:8], mask[8] = 1, 255
    result = inspect(tf_write("a.tfrecord", [{"image": jpeg(), "mask": png(mask)}] * 2))
    assert result.mask_pixels == {"mask value 0": 2208, "mask value 1": 768, "mask value 255": 96}
    expected = {"mask value 0": 1488 / 2208, "mask value 1": 1488 / 768}
    assert result.class_weights == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "transforms",
    [
        ["standardize=imagenet"],
        ["standardize=0.485,0.456,0.406:0.229,0.224,0.225"],
        ["standardize=123.675,116.28,103.53:58.395,57.12,57.375"],
        ["normalize=1/255,0", "standardize=ImageNet"],
    ],
)
def test_standardising_by_channel(transforms):
    path = tf_write("a.tfrecord", [{"image": IMAGE.tobytes(), "height": 32, "width": 48}] * 64)
    expected = (IMAGE / 255 - MEAN) / DEVIATION
    convert(path, "out", transforms=transforms, encoding="raw", dtype="float32")
    for found in (
        Dataset(path, transforms=transforms)[0]["image"],
        next(batches(path, 64, transforms=transforms))["image"][-1],
        Dataset("out", dtype="float32")[0]["image"],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_figures_that_do_not_fit_the_pixels_are_refused():
    path = tf_write("a.tfrecord", [{"image": png(IMAGE)}])
    with pytest.raises(TfrecError, match="from 0 to 1"):
        Dataset(path, transforms=["normalize=1,0", "standardize=imagenet"])[0]
    with pytest.raises(TfrecError, match="for 3 channels, and the image has 1"):
        Dataset(path, transforms="standardize=imagenet", color="gray")[0]
    for figures in ("1,2,3", "1,2,3:1,0,1", "1,2,3:1,2"):
        with pytest.raises(UsageError, match="expected standardize"):
            Dataset(path, transforms=f"standardize={figures}")


def as_pair(record):
    return record["image"].shape, record["label"]


def test_a_function_gets_each_record_last():
    path = tf_write("a.tfrecord", [{"image": jpeg(n), "label": n} for n in range(2)])
    dataset = pickle.loads(pickle.dumps(Dataset(path, resize=8, transform=as_pair)))
    assert list(dataset) == [((8, 8, 3), 0), ((8, 8, 3), 1)]
    with pytest.raises(UsageError, match="goes in Dataset's transform"):
        Dataset(path, transforms=[as_pair])


def warnings_of_passes(dataset, passes):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(passes):
            list(dataset)
    return [str(one.message) for one in caught]


def test_epochs_that_repeat_their_random_transforms_are_told_once():
    for split in ("train", "val"):
        tf_write(f"ds/{split}.tfrecord", [{"image": jpeg(n)} for n in range(20)])
    forgetful, careful, held_out = (
        Dataset("ds", split=split, transforms="flip-left-right=0.5")
        for split in ("train", "train", "val")
    )
    forgetful[0]
    assert warnings_of_passes(forgetful, 1) == []
    (message,) = warnings_of_passes(forgetful, 3)
    assert "set_epoch was never called" in message
    careful.set_epoch(0)
    assert warnings_of_passes(careful, 3) == warnings_of_passes(held_out, 3) == []


@pytest.mark.torch
@pytest.mark.unix
def test_a_data_loaders_fresh_workers_notice_it_too():
    from torch.utils.data import DataLoader

    path = tf_write("a.tfrecord", [{"image": jpeg(n)} for n in range(40)])
    dataset = Dataset(path, transforms="flip-left-right=0.5")
    loader = DataLoader(dataset, 4, True, num_workers=2, multiprocessing_context="fork")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*set_epoch")
        list(loader)
        with pytest.raises(UserWarning, match="set_epoch"):
            list(loader)


def printed_reader(dataset):
    tensorflow()
    exec(inspected(dataset, code="tf").code, module := {})
    return module


def test_the_printed_reader_names_classes_shuffles_and_batches():
    convert(class_folders(each=10), "ds", shards=4, shuffle=False)
    reader = printed_reader("ds")
    assert reader["CLASS_NAMES"] == {0: "cat", 1: "dog"}

    def names(**options):
        return [
            n for one in reader["dataset"](batch_size=8, **options) for n in one["filename"].numpy()
        ]

    mixed = names(shuffle_buffer=8, seed=1)
    assert mixed == names(shuffle_buffer=8, seed=1) != names() and sorted(mixed) == names()
    assert next(iter(reader["dataset"](batch_size=8)))["image"].numpy().shape == (8, 32, 48, 3)


def test_what_differs_in_size_is_batched_ragged():
    boxes = [(0.0, 0.0, 0.5, 0.5)] * 2
    records = [detection(), detection(1, boxes, encoded=png(pixels(20, 10)), width=20, height=10)]
    reader = printed_reader(tf_write("a.tfrecord", records))
    (batch,) = reader["dataset"](batch_size=2)
    assert batch["image/object/class/label"].to_list() == [[1], [1, 1]]
    assert batch["image/encoded"].row_lengths().numpy().tolist() == [32, 10]
    assert reader["CLASS_NAMES"] == {1: "cat"}
