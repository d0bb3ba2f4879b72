"""Declared tensors, episodes and their windows from the loaders, beside what TFDS gives."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import encoded, picture, tensorflow, tf_feature, tf_write
from tests.helpers.tfds import loaded, prepared, rlds
from tfrec_cli import Dataset, Decoder, batches, read
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.records.example import Example, Feature, serialize_example
from tfrec_cli.records.parse import parse
from tfrec_cli.records.skim import copied, skimmed

equal = np.testing.assert_array_equal


def flattened(row, above=""):
    if not isinstance(row, dict):
        return {above[:-1]: row}
    return {k: v for key, one in row.items() for k, v in flattened(one, f"{above}{key}/").items()}


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        equal(ours[key], value, key, strict=True)


@pytest.mark.slow
def test_an_episode_has_the_shapes_dtypes_and_values_that_tfds_gives():
    theirs = list(map(flattened, loaded(folder := rlds([3, 1, 2]))))
    for ours, own in zip(Dataset(folder), theirs, strict=True):
        assert_same(ours, own)
    for ours, own in zip(map(Decoder(folder), read(folder)), theirs, strict=True):
        for key, value in own.items():
            equal(np.asarray(ours[key]), value, key)


@pytest.mark.slow
def test_packed_and_ragged_tensors_are_arrays_under_their_names():
    def features(f):
        return {
            "grid": f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
            "wide": f.Tensor(shape=(2,), dtype=np.uint64),
            "rows": f.Sequence(f.Sequence(np.int32)),
            "video": f.Video((None, 32, 48, 3)),
        }

    grid, wide = np.arange(6, dtype="i2").reshape(2, 3), np.array([1, 2**64 - 1], "u8")
    video = [np.asarray(picture())]
    folder = prepared(
        features, train=[{"grid": grid, "wide": wide, "rows": [[1], [], [2, 3]], "video": video}]
    )
    (item,) = Dataset(folder)
    assert [one.tolist() for one in item.pop("rows")] == [[1], [], [2, 3]]
    assert_same(item, {"grid": grid, "wide": wide, "video": np.stack(video)})
    assert next(batches(folder, 1)).keys() == {"grid", "wide", "rows", "video"}


@pytest.mark.slow
def test_windows_are_the_runs_of_steps_of_each_episode():
    folder = rlds([5, 2, 3, 4])
    expected = [
        {key: one[start : start + 3] if "steps" in key else one for key, one in row.items()}
        for row in map(flattened, loaded(folder))
        for start in range(len(row["steps/action"]) - 2)
    ]
    with pytest.warns(UserWarning, match="1 record with fewer than 3 steps"):
        dataset, (batch,) = Dataset(folder, steps=3), batches(folder, 9, steps=3)
    assert len(dataset) == len(expected) == 6
    for number, own in enumerate(expected):
        assert_same(pickle.loads(pickle.dumps(dataset))[number], own)
        assert_same({key: one[number] for key, one in batch.items()}, own)
    assert all(one.dtype != object for key, one in batch.items() if "instruction" not in key)


@pytest.mark.slow
def test_a_window_decodes_only_its_steps_of_the_chosen_keys(monkeypatch):
    dataset = Dataset(rlds([30]), steps=4, keys=["steps/observation/image", "steps/action"])
    decoded, pixels = [], ImageStorage.pixels
    monkeypatch.setattr(ImageStorage, "pixels", lambda *a: decoded.append(a[0].key) or pixels(*a))
    assert dataset[7].keys() == {"steps/observation/image", "steps/action"}
    assert decoded == ["steps/observation/image"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("key", ["steps/observation/depth", "steps/observation", "steps/action"])
def test_a_key_is_transformed_alike_without_the_others(key):
    options = {"transforms": ["random-crop=20x20", "brightness=0.2"], "resize": 13, "steps": 2}
    whole, some = (
        Dataset(folder := rlds([3]), **options)[1],
        Dataset(folder, keys=key, **options)[1],
    )
    assert_same(some, {name: one for name, one in whole.items() if name.startswith(key)})


@pytest.mark.slow
def test_a_batch_holds_episodes_of_unequal_length():
    first, second = batches(rlds([3, 4, 2, 2]), 2, resize=16)
    assert [one.shape for one in first["steps/observation/image"]] == [
        (3, 16, 16, 3),
        (4, 16, 16, 3),
    ]
    assert [one.shape for one in first["steps/action"]] == [(3, 7), (4, 7)]
    assert {key: one.shape for key, one in first.items()} == {k: v.shape for k, v in second.items()}


def write_clips(lengths):
    tf = tensorflow()
    with tf.io.TFRecordWriter("clips.tfrecord") as writer:
        for length in lengths:
            lists = {"image/encoded": [encoded(picture(seed=n), "PNG") for n in range(length)]}
            lists["speed"] = [[float(n), 1.0] for n in range(length)]
            message = tf.train.SequenceExample(context={"feature": {"label": tf_feature(length)}})
            for key, steps in lists.items():
                message.feature_lists.feature_list[key].feature.extend(map(tf_feature, steps))
            writer.write(message.SerializeToString())
    return "clips.tfrecord"


def test_clips_have_windows_too():
    dataset = Dataset(path := write_clips([2, 4]), steps=2)
    assert len(dataset) == 4 and dataset[3]["label"] == 4
    equal(dataset[3]["image/encoded"], [np.asarray(picture(seed=seed)) for seed in (2, 3)])
    assert next(batches(path, 4, steps=2))["speed"][:, :, 0].tolist() == [
        [0, 1],
        [0, 1],
        [1, 2],
        [2, 3],
    ]
    assert [len(one) for one in next(batches(path, 2))["image/encoded"]] == [2, 4]


def test_a_damaged_record_gives_no_window():
    dataset = Dataset(path := write_clips([3]), steps=2)
    data = Path(path).read_bytes()
    with open(path, "r+b") as file:
        file.seek(len(data) // 2), file.write(bytes([data[len(data) // 2] ^ 1]))
    with pytest.raises(TfrecError, match="checksum"):
        dataset[0]


def test_what_has_no_steps_or_no_such_key_is_refused():
    tf_write("a.tfrecord", [{"image": encoded(picture()), "label": 1}])
    with pytest.raises(TfrecError, match="no episodes or clips"):
        Dataset("a.tfrecord", steps=2)
    with pytest.raises(UsageError, match='no feature "lable"'):
        Dataset("a.tfrecord", keys=["lable"])
    assert Dataset("a.tfrecord", keys="label")[0] == {"label": 1}


FEATURES = st.one_of(
    st.builds(Feature, st.just("bytes"), st.lists(st.binary(max_size=200), max_size=3)),
    st.builds(
        Feature, st.just("float"), st.lists(st.floats(width=32, allow_nan=False), max_size=3)
    ),
    st.builds(Feature, st.just("int64"), st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3)),
    st.just(Feature(None, [])),
)
KEYS = st.sampled_from(["a", "b", "é/c"])


@given(st.dictionaries(KEYS, FEATURES), st.dictionaries(KEYS, st.lists(FEATURES, max_size=3)))
def test_skimming_gives_what_protobuf_parses(features, lists):
    payload = b"".join(serialize_example(Example(features, lists or None)))
    assert copied(skimmed(memoryview(payload), ["a", "b", "é/c"])) == parse(payload)


def test_pictures_as_numbers_of_two_lengths_are_stacked_once_resized():
    sizes = [(16, 12), (20, 10)]
    rows = (
        {"image": np.asarray(picture(w, h)).ravel().tolist(), "height": h, "width": w}
        for w, h in sizes
    )
    (batch,) = batches(tf_write("a.tfrecord", list(rows)), 2, resize=8)
    assert batch["image"].shape == (2, 8, 8, 3)
