"""The text of docs/recipes.md, run as it stands."""

import gzip
import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from tests.helpers.common import (
    COMMAND,
    REPOSITORY,
    class_folders,
    mean_difference,
    picture,
    shards,
    tensorflow,
    tf_decode,
    write,
)

pytestmark = pytest.mark.slow


def blocks(number):
    page = (REPOSITORY / "docs/recipes.md").read_text()
    section = page.split(f"\n## {number}. ")[1].split("\n## ")[0]
    return re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)


def run_recipe(number):
    """Run a section's blocks in order, and return the names that its Python has set."""
    names = {}
    for language, text in blocks(number):
        if language == "python":
            exec(text, names)
        else:
            script = f'tfrec() {{ {shlex.join(COMMAND)} "$@"; }}\n{text}'
            result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
    return names


def parsed(paths, *, strings=(), integers=()):
    """Records that have exactly these keys, through `parse_single_example`."""
    tf = tensorflow()
    spec = {key: tf.io.FixedLenFeature([], tf.string) for key in strings}
    spec |= {key: tf.io.FixedLenFeature([], tf.int64) for key in integers}
    dataset = tf.data.TFRecordDataset(list(map(str, paths)))
    first = tf.train.Example.FromString(next(dataset.as_numpy_iterator()))
    assert set(first.features.feature) == set(spec)
    examples = dataset.map(lambda record: tf.io.parse_single_example(record, spec))
    columns = examples.batch(100_000).get_single_element()  # one by one is slow
    rows = zip(*(columns[key].numpy() for key in spec), strict=True)
    return [dict(zip(spec, row, strict=True)) for row in rows]


def raw(data, dtype="uint8"):
    return tensorflow().io.decode_raw(data, dtype).numpy()


def fashion(folder, name, offset):
    return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=offset)


def test_class_folders_become_raw_pixels_and_come_back_unscrambled():
    root = class_folders(each=3, size=(200, 120))
    resize = tensorflow().image.resize
    expected = [
        (resize(np.array(Image.open(path)), (80, 512), antialias=True), path.parent.name == "dog")
        for path in root.glob("*/*.jpg")
    ]
    records = list(run_recipe(1)["dataset"].as_numpy_iterator())
    assert len(parsed(["train.tfrecords"], strings=["img_raw"], integers=["label"])) == 6
    for pixels, label in expected:
        assert [n for image, n in records if mean_difference(image, pixels) < 1] == [label]
    for index, (image, label) in enumerate(records):
        as_jpeg = tf_decode(tensorflow().io.encode_jpeg(image))  # with the loss of any JPEG
        extracted = tf_decode(Path(f"pictures/{index}_Label_{label}.jpg").read_bytes())
        assert mean_difference(extracted, image) < mean_difference(as_jpeg, image) + 0.5


@pytest.mark.unix
def test_cats_and_dogs_are_shuffled_at_their_own_size_and_batched():
    by_width = {}
    for number in range(60):
        label, width = number // 30, 40 + number
        path = write(f"pets/{('cat', 'dog')[label]}.{number % 30}.jpg", picture(width, 33, number))
        by_width[width] = np.array(Image.open(path)), label
    names = run_recipe(2)
    integers = ["label", "image_width", "image_height"]
    records = parsed(["pets.tfrecords"], strings=["image"], integers=integers)
    assert sorted(record["image_width"] for record in records) == sorted(by_width)
    for record in records:
        pixels, label = by_width[record["image_width"]]
        shape = record["image_height"], record["image_width"], 3
        assert np.array_equal(raw(record["image"]).reshape(shape), pixels)
        assert record["label"] == label
    assert {record["label"] for record in records[:15]} == {0, 1}
    assert names["images"].shape == (30, 128, 128, 3)
    assert names["labels"].shape == (30,)


@pytest.mark.unix
def test_fashion_mnist_converts_from_idx_files_and_from_flat_rows(fashion_mnist):
    Path("mnist").symlink_to(fashion_mnist)
    images = fashion(fashion_mnist, "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    labels = fashion(fashion_mnist, "t10k-labels-idx1-ubyte.gz", 8)
    np.save("images.npy", images[:300])
    np.save("one_hot.npy", np.eye(10)[labels[:300]])
    run_recipe(3)

    train = tensorflow().data.TFRecordDataset(list(map(str, shards("digits", "train"))))
    assert sum(map(len, train.batch(10_000))) == 60_000
    for paths, label, size, count in (
        (shards("digits", "test"), "labels", "pixels", 10_000),
        (["flat.tfrecords"], "label", "length", 300),
    ):
        records = parsed(paths, strings=["image_raw"], integers=[label, size])
        rows = raw([record["image_raw"] for record in records])
        found = zip(map(bytes, rows), (record[label] for record in records), strict=True)
        assert sorted(found) == sorted(zip(map(bytes, images[:count]), labels, strict=False))
        assert {record[size] for record in records} == {784}


@pytest.mark.unix
def test_a_mean_image_is_subtracted_and_added_again():
    chance = np.random.default_rng(0)
    mean = chance.uniform(80, 160, (21, 34, 3))
    savemat("mean.mat", {"mean_image": mean, "count": np.ones((2, 2))})
    Path("masks").mkdir()
    expected = {}
    for number, label in enumerate((3, 0, 7)):
        image = np.array(Image.open(write(f"images/{number}.jpg", picture(34, 21, number))))
        mask = chance.integers(0, 5, (21, 34))
        savemat(f"masks/{number}.mat", {"seg_mask": mask, "edges": mask * 0})
        expected[f"images/{number}.jpg"] = image, mask, label
    lines = (f"images/{n}.jpg masks/{n}.mat {label}\n" for n, label in enumerate((3, 0, 7)))
    write("list.txt", "".join(lines))
    run_recipe(4)

    strings, integers = ["image_raw", "mask_raw", "name"], ["height", "width", "label"]
    records = parsed(["segments.tfrecords"], strings=strings, integers=integers)
    rows = Path("restored/metadata.jsonl").read_text().splitlines()
    assert len(records) == 3
    for record, row in zip(records, map(json.loads, rows), strict=True):
        image, mask, label = expected[record["name"].decode()]
        shape = record["height"], record["width"]
        assert np.array_equal(raw(record["image_raw"], "float64").reshape(*shape, 3), image - mean)
        assert np.array_equal(raw(record["mask_raw"], "float64").reshape(shape), mask)
        assert record["label"] == label
        assert np.array_equal(Image.open(f"restored/{row['file_name']}"), image)
        assert np.array_equal(Image.open(f"restored/{row['mask']}"), mask)


def test_plain_numbers_are_read_back_in_order():
    records = run_recipe(5)["records"]
    paths = sorted(map(str, Path().iterdir()))
    assert paths == ["data.tfrecord-00000-of-00002", "data.tfrecord-00001-of-00002"]
    assert records == [{"i": i, "j": j} for i in range(2) for j in range(3)]
    assert parsed(paths, integers=["i", "j"]) == records


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_numpy_and_keras_learn_fashion_mnist(fashion_mnist):
    Path("mnist").symlink_to(fashion_mnist)
    tensorflow().keras.utils.set_random_seed(0)
    names = run_recipe(6)
    assert names["accuracy"] > 0.8
    assert names["keras_accuracy"] > 0.8
