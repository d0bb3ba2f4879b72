"""`--tfds` read by TensorFlow Datasets, and `--index` compared with the tfrecord package's."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import class_folders, picture, shards, tf_decode, tfrec, write
from tests.helpers.detection import CAT, DOG, HEIGHT, WIDTH, coco, convert, photo, write_json
from tfrec_cli.core.errors import UsageError


@pytest.fixture
def builder(monkeypatch):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    return lambda: tfds.builder_from_directory(str(Path("out").resolve()))


def rows(builder, split="data", **options):
    return list(builder.as_dataset(split=split, **options).as_numpy_iterator())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "label_key"),
    [
        ({}, "label"),
        ({"schema": "imagenet"}, "image/class/label"),
        ({"shards": 3, "shard_name": "pets-{split}.tfrecord-{index}-of-{total}"}, "label"),
        ({"rename": {"label": "y", "image": "x"}, "only": "x,y"}, "y"),
    ],
)
def test_tfds_yields_our_images_labels_and_class_names(builder, options, label_key):
    for split in ("train", "val"):
        class_folders(f"photos/{split}", ("cat", "sea lion", "猫"), each=2)
    convert("photos", tfds=True, **options)
    loaded = builder()
    names = loaded.info.features[label_key].names
    for split in ("train", "val"):
        pairs = rows(loaded, split, as_supervised=True)
        files = Path("photos", split).glob("*/*.jpg")
        expected = [(path.parent.name, tf_decode(path.read_bytes()).tobytes()) for path in files]
        assert sorted((names[label], image.tobytes()) for image, label in pairs) == sorted(expected)
        assert loaded.info.splits[split].num_examples == 6
    assert len(rows(loaded, "train[:50%]")) == 3


@pytest.mark.parametrize(("color", "channels"), [("keep", 3), ("gray", 1)])
def test_tfds_reads_mixed_kinds_of_picture_at_a_fixed_size(builder, color, channels):
    for name, mode in (("a/0.png", "RGBA"), ("a/1.jpg", "L"), ("b/0.gif", "P"), ("b/1.jpg", "RGB")):
        write(f"photos/{name}", picture(mode=mode))
    convert("photos", tfds=True, resize="20x10", color=color)
    assert builder().info.features["image"].shape == (10, 20, channels)
    assert [row["image"].shape for row in rows(builder())] == [(10, 20, channels)] * 4


def test_tfds_reads_boxes_instance_masks_and_images_without_objects(builder):
    photo("a.jpg"), photo("b.jpg", (30, 20))
    document = coco({"a.jpg": [CAT, DOG], "b.jpg": []})
    for entry in document["annotations"]:
        entry["segmentation"] = [[30, 20, 50, 20, 50, 40, 30, 40]]
    convert(write_json("coco.json", document), tfds=True, instance_masks=True, shuffle=False)
    full, empty = rows(builder())
    names = builder().info.features["image/object/class/label"].names
    assert [names[label] for label in full["image/object/class/label"]] == ["cat", "dog"]
    assert np.allclose(full["image/object/bbox/xmin"], [0.1, 0.3])
    assert full["image/object/mask"].sum(axis=(1, 2, 3)).tolist() == [400, 400]
    assert len(empty["image/object/mask"]) == len(empty["image/object/bbox/xmin"]) == 0


@pytest.mark.parametrize("schema", ["simple", "deeplab"])
def test_tfds_pairs_images_with_their_masks(builder, schema):
    indices = np.random.default_rng(0).choice([0, 3, 255], (HEIGHT, WIDTH)).astype(np.uint8)
    photo("images/a.jpg"), write("masks/a.png", Image.fromarray(indices))
    convert("images", masks="masks", schema=schema, tfds=True)
    ((_, mask),) = rows(builder(), as_supervised=True)
    assert np.array_equal(mask[..., 0], indices)


def test_tfds_reads_a_tables_columns_and_constants(builder):
    photo("a.jpg")
    row = {"image": "a.jpg", "label": 2, "weight": 0.5, "tags": ["x", "y"], "image/note": "z"}
    convert(write_json("rows.jsonl", row), tfds=True, set={"version": 3})
    (found,) = rows(builder())
    assert [found[key] for key in ("label", "weight", "image/note", "version")] == [2, 0.5, b"z", 3]
    assert found["tags"].tolist() == [b"x", b"y"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("photos", {"compression": "gzip"}, "compressed"),
        ("photos", {"encoding": "raw"}, "only JPEG and PNG"),
        ("photos", {"out": "out/all.tfrecord"}, "give a folder"),
        ("photos", {"shard_name": "{split}-{index}.tfrecord"}, "--shard-name"),
        ("all=photos", {}, 'split named "all"'),
        ("a.b=photos", {}, 'split named "a.b"'),
        (["train=photos", "test=photos/cat"], {}, 'some lack "label"'),
        pytest.param("spaced", {}, "more than spaces", marks=pytest.mark.unix),
    ],
)
def test_what_tfds_cannot_read_is_refused_before_any_work(source, options, message):
    class_folders(each=1)
    if source == "spaced":
        class_folders("spaced", ("cat", "cat "), each=1)
    with pytest.raises(UsageError, match=message):
        convert(source, tfds=True, **options)
    assert not Path("out").exists()


@pytest.mark.slow
def test_indexes_equal_those_of_the_tfrecord_package():
    assert importlib.util.find_spec("tfrecord")  # for --skip-missing, without importing it
    tfrec("convert", class_folders(each=20), "-o", "out", "--index", "--shards", 3, "-j", 2)
    tfrec("shard", "out", "-o", "merged", "--index", "--shards", 1)
    paths = shards("out") + shards("merged")
    # That package cannot share a process with TensorFlow.
    script = (
        "import sys; from tfrecord.tools.tfrecord2idx import create_index\n"
        "for number, path in enumerate(sys.argv[1:]): create_index(path, f'{number}.idx')"
    )
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    ours = [(path.parent / "index" / f"{path.stem}.idx").read_bytes() for path in paths]
    assert ours == [Path(f"{number}.idx").read_bytes() for number in range(4)]
    assert sum(index.count(b"\n") for index in ours) == 80


def test_an_index_of_compressed_shards_is_refused():
    with pytest.raises(UsageError, match="uncompressed"):
        convert(class_folders(each=1), index=True, compression="gzip")
