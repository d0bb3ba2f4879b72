"""Public sets as they are downloaded, and every other set from a zip and from a tar.gz."""

import shutil
from collections import Counter

import numpy as np
import pytest

from tests.helpers.common import tf_decode
from tests.helpers.converting import column, converted
from tests.helpers.media import shard_bytes
from tfrec_cli import convert


def test_a_yolo_zip_from_a_mac(data):
    (source,) = (data / "sets/zip_yolo_squirrels").iterdir()
    result, records = converted(source)
    train = records[: result.splits["train"]]
    assert list(result.classes) == ["Squirrel", "Nut"]
    assert column(train, "image/object/class/text") == ["Squirrel"] * 11


@pytest.mark.parametrize("source", ["", "mnist_tiny.tgz"])
def test_a_tgz_with_a_table_that_only_numbers_its_folders(data, source):
    result, records = converted(data / "sets/tgz_mnist_tiny" / source)
    assert result.splits == {"train": 709, "valid": 699}
    assert Counter(column(records[:709], "label_name")) == {"3": 346, "7": 363}


def test_a_gzipped_webdataset_shard(data):
    _, records = converted(data / "sets/wds_sample/sample.tgz")
    assert np.bincount(column(records, "label")).tolist() == [7, 12, 7, 11, 12, 6, 10, 14, 2, 9]


def test_a_parquet_folder(data):
    result, records = converted(data / "sets/parquet_beans_standin")
    assert result.splits == {"train": 3, "validation": 3}
    assert column(records[:3], "label_name") == ["healthy", "bean_rust", "angular_leaf_spot"]
    assert tf_decode(records[0]["image"]).shape == (500, 500, 3)


def test_thirteen_bands(data):
    _, records = converted(data / "sets/tiff_eurosat_ms", encoding="raw", color="keep")
    sums = [np.frombuffer(record["image"], "<u2").sum() for record in records]
    assert (sums, records[0]["channels"]) == ([74728211, 96789334, 16333854], 13)


def test_an_iphone_photo(data):
    _, (record,) = converted(data / "sets/heic_iphone")
    pixels = tf_decode(record["image"])
    assert pixels.shape == (4032, 3024, 3)
    assert pixels.mean(axis=(0, 1)) == pytest.approx([163.2, 159.1, 155.0], abs=0.1)


@pytest.mark.parametrize("form", ["zip", "gztar"])
@pytest.mark.parametrize(
    ("name", "inner", "options"),
    [
        ("folders_clothing", "", {}),
        ("csv_clothing", "", {}),
        ("list_grocery", "", {"from_": "table"}),
        ("list_caffe_windows", "/dataset/train.txt", {}),
        ("hf_jsonl_boxes", "", {}),
        ("boxcsv_raccoon", "/data/test_labels.csv", {}),
        ("coco_tiny2017", "", {"instance_masks": True}),
        ("coco_labelme_example", "", {}),
        ("voc_bccd", "", {}),
        ("voc_labelimg_starwars", "", {}),
        ("yolo_roboflow_cones", "", {}),
        ("seg_voc_labelme", "", {}),
        ("fmt_pngsuite", "", {}),
        ("fmt_bmpsuite", "", {}),
        ("fmt_exif_orientation", "", {}),
        ("fmt_twelvemonkeys_jpeg", "", {}),
        ("parquet_beans_standin", "", {}),
    ],
)
def test_an_archive_gives_the_shards_of_its_folder(data, name, inner, options, form):
    packed = shutil.make_archive("packed", form, data / "sets", name)
    folder = convert(f"{data}/sets/{name}{inner}", "out", on_error="skip", **options)
    result = convert(packed + inner, "same", on_error="skip", **options)
    assert shard_bytes("same") == shard_bytes("out")
    assert (result.classes, result.not_stored) == (folder.classes, folder.not_stored)


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_images_and_masks_in_one_archive(data, form):
    folder = data / "sets/seg_binary_membrane"
    for out, root in (("out", folder), ("same", shutil.make_archive("packed", form, folder))):
        convert(f"{root}/train/image", out, masks=f"{root}/train/label")
    assert shard_bytes("same") == shard_bytes("out")
