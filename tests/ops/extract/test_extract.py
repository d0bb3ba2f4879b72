"""What `extract` writes, where, and that it converts back."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.common import (
    class_folders,
    contents,
    manifest,
    picture,
    shards,
    tf_decode,
    tf_examples,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.reading import detection, extracted, extracted_pixels, jpeg, metadata, pixels
from tfrec_cli import convert
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.ops.extract.naming import safe_name


def essentials(folder):
    """Each record's split, image, labels, boxes and masks, as TensorFlow reads them."""
    rows = []
    for shard in shards(folder):
        for example in tf_examples(shard):
            row = {"split": shard.name.partition("-")[0]}
            for key, found in example.items():
                if "/bbox/" in key:
                    row[key] = pytest.approx(found, abs=1e-4)
                elif key.endswith(("mask", "class/encoded")):
                    row[key] = [tf_decode(mask, 1).tobytes() for mask in found]
                elif key.endswith(("image", "encoded", "label", "label_name", "text", "is_crowd")):
                    row[key] = found
            rows.append(row)
    return sorted(rows, key=lambda row: row.get("image") or row["image/encoded"])


def assert_round_trip(source, kind="images", **options):
    convert(source, "first", workers=1, **options)
    extracted("first", as_=kind)
    options.pop("masks", None)
    convert("out", "second", workers=1, **options)
    first, second = essentials("first"), essentials("second")
    for row in second:
        row.update({key: value.expected for key, value in row.items() if "/bbox/" in key})
    assert second == first != []
    assert manifest("second")["classes"] == manifest("first")["classes"]


def coco_source():
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 32} for n in range(3)]
    for number in range(3):
        write(f"coco/train/{number}.jpg", picture(seed=number))
    annotations = [
        {
            "id": n,
            "image_id": n % 2,
            "category_id": (3, 7)[n // 2],
            "bbox": [4 + n, 5, 20, 10.5],
            "iscrowd": 0,
            "area": 99,
            "segmentation": [[4 + n, 5, 24 + n, 5, 10, 15]],
        }
        for n in range(3)
    ]
    categories = [{"id": 3, "name": "cat"}, {"id": 7, "name": "hot dog"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    write("coco/annotations/instances_train.json", json.dumps(document))
    return "coco"


@pytest.fixture
def pets():
    class_folders("photos/train")
    class_folders("photos/val", each=1)
    convert("photos", "pets", workers=1)
    return "pets"


def test_images_come_back_byte_for_byte_by_split_and_class(pets):
    assert tfrec_json("extract", pets, "-o", "out")["records"] == 10
    written = contents("out")
    del written["metadata.jsonl"], written[".tfrec-extract.txt"]
    assert written == contents("photos")


def test_class_folders_convert_back():
    class_folders("photos/train")
    class_folders("photos/test", classes=("dog",))
    assert_round_trip("photos")


@pytest.mark.parametrize("schema", ["simple", "deeplab"])
def test_masks_convert_back(schema):
    for number in range(3):
        write(f"photos/{number}.jpg", picture(seed=number))
        write(f"masks/{number}.png", Image.fromarray(pixels(seed=number)[..., 0] // 64))
    assert_round_trip("photos", masks="masks", schema=schema)


@pytest.mark.parametrize("kind", ["images", "coco"])
def test_boxes_convert_back(kind):
    assert_round_trip(coco_source(), kind)


@pytest.mark.parametrize("kind", ["images", "coco"])
def test_instance_masks_convert_back(kind):
    assert_round_trip(coco_source(), kind, instance_masks=True)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("folders_clothing", "images"),
        ("coco_tiny2017", "coco"),
        ("voc_bccd", "images"),
        ("yolo_roboflow_cones", "coco"),
    ],
)
def test_real_sets_convert_back(data, name, kind):
    assert_round_trip(data / "sets" / name, kind)


def test_npz_holds_the_stored_values_and_converts_back():
    images = np.stack([pixels(seed=n) / 7 for n in range(4)]).astype("f4")
    np.savez("a.npz", images=images, labels=[3, 1, 0, 1])
    convert("a.npz", "first", shuffle=False, workers=1)
    extracted("first", "b.npz")
    with np.load("b.npz") as arrays:
        assert np.array_equal(arrays["images"], images)
        assert arrays["labels"].tolist() == [3, 1, 0, 1]
    convert("b.npz", "second", shuffle=False, workers=1)
    assert essentials("second") == essentials("first")


def test_npz_refuses_mixed_sizes_and_leaves_no_archive():
    tf_write("a.tfrecord", [{"image": jpeg()}, {"image": jpeg(width=50)}])
    with pytest.raises(TfrecError, match=r"record 1 at byte \d+: an array needs one shape"):
        extracted("a.tfrecord", as_="npz")
    assert contents("out") == {}


def test_json_lines_stream_every_value():
    tf_write(
        "a.tfrecord", [{"b": b"\xff\0", "t": "é", "f": [0.1, float("inf")], "n": -(2**63)}, b"\xff"]
    )
    lines = tfrec("extract", "a.tfrecord", "-o", "-").stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        {
            "b": {"base64": base64.b64encode(b"\xff\0").decode()},
            "f": [0.1, "inf"],
            "n": -(2**63),
            "t": "é",
        },
        {"payload": {"base64": "/w=="}},
    ]


@pytest.mark.parametrize(
    ("options", "records"),
    [
        ({"where": "label=1"}, 5),
        ({"where": "label=dog"}, 5),
        ({"where": ["label_name=cat", "split=val"]}, 1),
        ({"where": "label=cat", "limit": 2}, 2),
        ({"split": "val"}, 2),
    ],
)
def test_records_can_be_chosen(pets, options, records):
    assert extracted(pets, **options).records == records


@pytest.mark.parametrize("kind", ["images", "jsonl", "npz", "webdataset"])
def test_a_value_that_no_record_has_is_an_error_and_nothing_is_written(pets, kind):
    command = "extract", pets, "-o", "out", "--as", kind, "--where", "height=1e99"
    assert "no record is left" in tfrec(*command, code=1).stderr
    assert not Path("out").exists()


def test_where_finds_an_object_among_several():
    two = detection(boxes=[(0.1, 0.1, 0.5, 0.5)] * 2, label=[1, 2], text=["cat", "dog"])
    tf_write("a.tfrecord", [detection(), two])
    assert extracted("a.tfrecord", where="image/object/class/text=dog").records == 1


def test_an_unknown_key_is_an_error_with_the_near_match(pets):
    with pytest.raises(TfrecError, match='did you mean "label"'):
        extracted(pets, where="lable=1")


@pytest.mark.parametrize(
    "options",
    [
        {"name": "../{index}"},
        {"name": "/tmp/{index}"},
        {"name": "{nothing}"},
        {"name": "{index"},
        {"as_": "npz", "draw": True},
        {"out": "-", "as_": "coco"},
        {"out": "a.npz", "as_": "images"},
    ],
)
def test_options_that_cannot_work_are_refused(pets, options):
    with pytest.raises(UsageError):
        extracted(pets, **options)
    assert contents("out") == {}


@pytest.mark.parametrize("name", [None, "{label}/{filename}", "{label}"])
def test_names_from_records_stay_inside_and_overwrite_nothing(name):
    names = [
        "../../up",
        "/root",
        "..",
        "C:\\x",
        "same",
        "same",
        "a\nb",
        "é" * 140,
        b"\xff\xfe",
        "metadata.jsonl",
    ]
    tf_write(
        "a.tfrecord",
        [{"image": jpeg(n), "filename": one, "label": one} for n, one in enumerate(names)],
    )
    extracted("a.tfrecord", "deep/out", name=name)
    assert all(path.startswith("deep/out/") for path in contents(".") if path != "a.tfrecord")
    written = [Path("deep/out", row["file_name"]).read_bytes() for row in metadata("deep/out")]
    assert written == [jpeg(n) for n in range(len(names))]


@given(st.text())
def test_any_text_makes_one_harmless_name(text):
    name = safe_name(text)
    assert name not in ("", ".", "..") and "/" not in name and "\0" not in name
    assert len(name.encode()) < 210


def test_a_second_run_is_refused(pets):
    extracted(pets)
    with pytest.raises(TfrecError, match="overwrites nothing"):
        extracted(pets)


@pytest.mark.unix
def test_a_link_out_is_refused(pets):
    Path("linked").mkdir()
    Path("linked/train").symlink_to(Path("photos/train").absolute())
    with pytest.raises(TfrecError, match="leads out of"):
        extracted(pets, "linked")


def test_draw_tints_a_mask_and_leaves_the_background():
    mask = np.zeros((32, 48), "u1")
    mask[:10] = 2
    tf_write(
        "a.tfrecord", [{"image": pixels().tobytes(), "mask": mask.tobytes(), "h": 32, "w": 48}]
    )
    extracted("a.tfrecord", draw=True)
    changed = (extracted_pixels()[0] != pixels()).any(axis=2)
    assert np.array_equal(changed, mask != 0)


def test_count_by_a_key_counts_each_value(pets):
    assert tfrec_json("count", pets, "--by", "label_name")["counts"] == {"cat": 5, "dog": 5}
    assert tfrec_json("count", pets, "--by", "split")["counts"] == {"train": 8, "val": 2}
    assert "did you mean" in tfrec("count", pets, "--by", "lable", code=1).stderr


def test_json_lines_convert_back_to_the_same_features():
    records = [
        {
            "image/encoded": jpeg(),
            "image/filename": f"{count}.jpg",
            "image/source_id": "7",
            "image/object/class/label": [3] * count,
            **{f"image/object/bbox/{side}min": [0.0] * count for side in "xy"},
            **{f"image/object/bbox/{side}max": [0.1] * count for side in "xy"},
        }
        for count in (1, 2)
    ]
    tfrec("extract", tf_write("a.tfrecord", records), "-o", "rows", "--as", "jsonl")
    tfrec("convert", "rows", "-o", "back", "--no-shuffle")
    assert tf_examples(shards("back")) == tf_examples("a.tfrecord")
    assert tfrec_json("inspect", "back")["images"]["key"] == "image/encoded"


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_file_without_records_gives_no_rows(kind):
    result = tfrec("extract", write("a.tfrecord", b""), "-o", "out", "--as", kind)
    assert "there are no records" in result.stderr and "extracted 0 records" in result.stdout


def test_raw_bytes_that_end_within_a_value_are_named():
    sized = {"height": 4, "width": 4, "channels": 1, "dtype": "float32", "format": "raw"}
    whole = np.linspace(0, 1, 16, dtype="<f4").tobytes()
    tf_write("a.tfrecord", [sized | {"image": one} for one in (*[whole] * 9, whole[:-1])])
    error = tfrec("extract", "a.tfrecord", "-o", "out.npz", code=1).stderr
    assert "record 9" in error and "63 bytes are not a whole number of float32 values" in error
