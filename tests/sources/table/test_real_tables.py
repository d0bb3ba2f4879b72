"""Real tables and lists, unedited."""

import csv

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import tf_decode
from tests.helpers.converting import column, converted
from tfrec_cli import TfrecError


def test_clothing_ids_without_extensions(data):
    root = data / "sets/csv_clothing"
    with pytest.raises(TfrecError, match="2 samples cannot be stored"):
        converted(root)
    result, records = converted(root, on_error="skip")
    assert (result.records, result.skipped, result.unannotated) == (60, 2, 3)
    rows = {
        row["image"]: row for row in csv.DictReader((root / "images.csv").read_text().split("\n"))
    }
    for record in records:
        row = rows[record["filename"].decode()]
        assert record["image"] == (root / f"images/{row['image']}.jpg").read_bytes()
        assert record["label_name"].decode() == row["label"]
        assert record["sender_id"] == int(row["sender_id"])


def test_grocery_lists_without_a_header(data):
    root = data / "sets/list_grocery"
    result, records = converted(root, from_="table")
    assert result.splits == {"train": 38, "val": 15}
    lines = (root / "train.txt").read_text().splitlines()
    found = [f"{r['filename'].decode()}, {r['label']}, {r['column3']}" for r in records[:38]]
    assert found == lines
    _, coarse = converted(root / "train.txt", columns="path,fine,coarse", label_column="coarse")
    assert column(coarse, "label") == column(records[:38], "column3")


def test_caffe_lists_from_windows(data):
    root = data / "sets/list_caffe_windows/dataset"
    lists = [root / f"{split}.txt" for split in ("train", "val", "test")]
    result, records = converted(lists, classes=root / "label.txt")
    assert result.splits == {"train": 25, "val": 15, "test": 10}
    assert len(result.classes) == 5
    folders = [name.split("\\")[1] for name in column(records, "filename")]
    assert column(records, "label_name") == folders


def test_labelme_palette_masks(data):
    root = data / "sets/seg_voc_labelme"
    _, records = converted(root / "JPEGImages", masks=root / "SegmentationClass")
    masks = [tf_decode(record["mask"], 1)[..., 0] for record in records]
    for mask, path in zip(masks, sorted(root.glob("SegmentationClass/*.png")), strict=True):
        assert np.array_equal(mask, Image.open(path))
    assert set(np.concatenate(masks, axis=None)) == {0, 5, 6, 7, 9, 15, 18, 255}
