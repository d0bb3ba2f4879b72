"""Numbers, lengths, masks, names and labels that `--deep` holds against each other."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import encoded, picture, tensorflow, tf_write, write
from tests.helpers.reading import deep_findings, detection, jpeg, pixels, png, sequence_example
from tfrec_cli import count, inspect, verify

MASK = "image/segmentation/class/encoded"
NAN, INFINITY = float("nan"), float("inf")


def found(dataset):
    return [(one.code, one.severity, one.record) for one in deep_findings(dataset)]


def found_in(records):
    return found(tf_write("a.tfrecord", records))


def mask(*values):
    return png(np.resize(np.uint8(values), (32, 48)))


def tensor(values):
    return tensorflow().io.serialize_tensor(np.float32(values)).numpy()


def raw(value):
    (image := pixels().astype("f4") / 255)[3, 4, 1] = value
    return {"image": image.tobytes(), "height": 32, "width": 48, "channels": 3}


@pytest.mark.parametrize("bad", [NAN, INFINITY, -INFINITY])
@pytest.mark.parametrize(
    "make",
    [
        lambda value: {"target": value},
        lambda value: {"embedding": [0.5, value, 0.25]},
        lambda value: {"embedding": tensor([0.5, value])},
        lambda value: sequence_example({}, {"steps": [[0.5], [value]]}),
        raw,
    ],
)
def test_a_number_that_is_not_finite_is_found_however_it_is_stored(make, bad):
    assert found_in(map(make, (0.25, 0.5, bad, 0.75))) == [("non-finite", "error", 2)]


def test_large_numbers_and_hidden_keypoints_are_finite_enough():
    hidden = {f"image/object/keypoint/{axis}": [NAN] for axis in "xy"}
    assert found_in([{"v": [3e38, 3e38]} | hidden]) == []


@pytest.mark.parametrize(
    ("usual", "odd", "severity"),
    [([0.5] * 128, [0.5] * 127, "error"), (["a", "b"], ["a"], "warning"), ([1], [1, 2], "warning")],
)
def test_one_record_with_another_length_is_found(usual, odd, severity):
    records = [{"v": odd if n == 7 else usual} for n in range(200)]
    assert found_in(records) == [("odd-length", severity, 7)]
    assert count("a.tfrecord", drop="errors") == 200 - (severity == "error")
    assert count("a.tfrecord", drop="odd-length") == 199


def test_lists_that_vary_are_left_alone():
    assert found_in([{"tokens": [1] * (n % 9 + 1)} for n in range(200)]) == []
    assert (
        found_in([detection(n, [(0.1, 0.1, 0.5, 0.5)] * (1 + (n == 7))) for n in range(50)]) == []
    )


def test_one_photo_under_two_labels_is_an_error_and_both_are_dropped():
    records = [{"image": jpeg(seed), "label": n % 2} for n, seed in enumerate((0, 1, 2, 0))]
    conflict, _ = deep_findings(tf_write("a.tfrecord", records))
    assert (conflict.code, conflict.record, conflict.twin["record"]) == ("conflicting-labels", 3, 0)
    assert conflict.message.startswith("labelled 1, and the same image is labelled 0")
    assert (conflict.severity, count("a.tfrecord", drop="errors")) == ("error", 2)


def test_one_photo_with_two_questions_may_have_two_answers():
    records = [{"image": jpeg(), "question": f"is it {n}?", "label": n} for n in range(2)]
    assert {severity for _, severity, _ in found_in(records)} == {"warning"}


def test_regions_of_one_photo_may_have_different_labels():
    records = [{"image": jpeg(), "x": 5 * n, "y": 3, "label": n} for n in range(2)]
    assert {severity for _, severity, _ in found_in(records)} == {"warning"}


def test_records_that_share_only_their_first_image_are_neither_copies_nor_alike():
    pairs = [(0, 1), (0, 2), (1, 0), (0, 1)]
    records = [{"image_a": jpeg(a), "image_b": jpeg(b), "label": b % 2} for a, b in pairs]
    records.append(records[1] | {"image_b": encoded(picture(seed=2), quality=50)})
    findings = verify(tf_write("a.tfrecord", records), lint=True).findings
    assert [(f.code, f.record) for f in findings] == [("duplicate", 3), ("near-duplicate", 4)]


def test_a_dataset_in_which_no_image_is_found_says_so():
    tf_write("a.tfrecord", [{"video": tensor(np.ones((2, 9, 9, 3)))}])
    assert verify("a.tfrecord", deep=True).notes[0].startswith("no images were found")


def test_an_id_may_recur_in_another_split_and_not_in_its_own():
    tf_write(
        "set/train.tfrecord", [detection(n) | {"image/source_id": "ab"[n % 2]} for n in range(3)]
    )
    tf_write("set/val.tfrecord", [detection(3) | {"image/source_id": "a"}])
    assert found("set") == [("duplicate-id", "warning", 2)]


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        (mask(0, 1, 2, 255), []),
        (mask(0, 1, 7), [("mask-range", "error", 2)]),
        (encoded(picture(mode="L")), [("mask-range", "error", 2)]),
        (png(pixels()), [("mask-channels", "error", 2)]),
        (png(np.ones((32, 48, 3), np.uint8)), [("mask-channels", "warning", 2)]),
    ],
    ids=["sound", "value", "jpeg", "colours", "equal channels"],
)
def test_a_mask_must_hold_the_classes_of_the_class_map(odd, expected):
    masks = mask(0, 1), mask(2), odd
    tf_write("set/a.tfrecord", [{"image/encoded": jpeg(n), MASK: m} for n, m in enumerate(masks)])
    write("set/label_map.pbtxt", "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' }")
    assert found("set") == expected


def test_a_foreground_of_255_is_warned_of_unless_255_does_mean_ignore():
    records = [{"image/encoded": jpeg(n), MASK: mask(0, 255)} for n in range(3)]
    assert found_in(records) == [("mask-ignored", "warning", 0)]
    assert deep_findings("a.tfrecord")[0].message.endswith("(the first of 3 such records)")
    assert found_in([*records, {"image/encoded": jpeg(3), MASK: mask(0, 1, 255)}]) == []


@pytest.mark.parametrize(
    ("name", "is_right"), [("cat", True), ("/m/01", True), ("Cat", False), ("cat ", False)]
)
def test_class_names_must_be_exactly_the_label_maps(name, is_right):
    tf_write("set/train.record", [detection(n, text=[name]) for n in range(3)])
    write("set/label_map.pbtxt", "item { id: 1 name: '/m/01' display_name: 'cat' }")
    assert found("set") == [("label-conflict", "error", 0)] * (not is_right)


def depths(seed):
    return pixels(seed=seed, mode="L").astype(np.float32) / 10


@pytest.fixture
def tfds_folder(monkeypatch):
    """As TFDS itself writes it."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)

    def examples(seeds):
        return [(seed, {"image": depths(seed), "label": seed % 2}) for seed in seeds]

    image = tfds.features.Image(shape=(None, None, 1), dtype=np.float32)
    features = {"image": image, "label": tfds.features.ClassLabel(names=["a", "b"])}
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        name="pets",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": examples(range(6)), "test": examples(range(6, 9))},
        data_dir=str(Path("tfds").resolve()),
        disable_shuffling=True,
    )
    assert found(builder.data_dir) == []
    return Path(builder.data_dir)


@pytest.mark.slow
def test_a_tfds_folder_that_has_lost_a_split_fails(tfds_folder):
    next(tfds_folder.glob("pets-test.*")).unlink()
    assert [one.code for one in verify(tfds_folder).findings] == ["missing-shard"]
    assert verify(next(tfds_folder.glob("pets-train.*"))).ok


def test_a_tfds_folder_is_held_to_its_counts_and_classes(tfds_folder):
    tf_write(
        next(tfds_folder.glob("pets-test.*")), [{"image": png(depths(9).view("u1")), "label": 2}]
    )
    assert {code for code, _, _ in found(tfds_folder)} == {"manifest-mismatch", "label-range"}


@pytest.mark.slow
def test_the_floats_that_tfds_packs_into_pngs_are_measured_and_checked(tfds_folder):
    images = inspect(tfds_folder).images
    assert images["mean"] == pytest.approx([np.mean([depths(seed) for seed in range(9)])])
    (holed := depths(8))[5, 5] = NAN
    records = [{"image": png(one.view("u1")), "label": 0} for one in (depths(6), depths(7), holed)]
    tf_write(next(tfds_folder.glob("pets-test.*")), records)
    assert found(tfds_folder) == [("non-finite", "error", 2)]


def test_hugging_faces_file_of_the_same_name_is_not_taken_for_tfdss():
    tf_write("set/train.tfrecord", [{"n": 1}])
    write("set/dataset_info.json", json.dumps({"splits": {"train": {"num_examples": 5}}}))
    assert verify("set").findings == []
