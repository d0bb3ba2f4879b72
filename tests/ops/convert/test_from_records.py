"""Records as a source: what no option is about stays, and what describes an image stays true."""

import base64
import hashlib
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import (
    class_folders,
    contents,
    encoded,
    manifest,
    picture,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tf_payloads,
    tf_write,
    tfrec,
    write,
)
from tests.helpers.converting import converted, noted
from tests.helpers.detection import CAT, DOG, coco, objects, photo, records, write_json
from tests.helpers.reading import deep_findings, detection, jpeg, pixels, png, sequence_example
from tfrec_cli import TfrecError, UsageError, convert

ONE = pixels(seed=1)
SIZE = {"height": 32, "width": 48}
CROP = {"transforms": ["crop-or-pad=24x16", "flip-left-right"]}
CROPPED = ONE[8:24, 12:36][:, ::-1]


def tensor(value):
    return tensorflow().io.serialize_tensor(value).numpy()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def changed(record, **options):
    tf_write("a.tfrecord", [record])
    return converted("a.tfrecord", **options)[1][0]


def test_every_real_file_keeps_its_payloads(data):
    paths = [
        path
        for path in (data / "records").rglob("*")
        if path.suffix not in ("", ".pbtxt") or "-of-" in path.name
    ]
    assert len(paths) >= 10
    for number, path in enumerate(paths):
        convert(path, out := f"out{number}")
        assert tf_payloads(shards(out)) == tf_payloads(path, "GZIP" if path.suffix == ".gz" else "")
        assert not list(Path(out).glob("_*"))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_keys_splits_classes_and_order_stay(compression):
    options = {"split_ratio": "train=0.5,val=0.5", "shards": 2, "rename": "label=y", "set": "a=1"}
    convert(class_folders(), "ds", compression=compression, **options)
    convert("ds", "out")
    for split in ("train", "val"):
        wanted = tf_payloads(shards("ds", split), compression.upper().replace("NONE", ""))
        assert tf_payloads(shards("out", split)) == wanted
    for part in ("features", "classes", "schema", "splits"):
        assert manifest("out")[part] == manifest("ds")[part]


def test_a_dataset_can_be_a_glob_a_list_of_shards_or_standard_input():
    convert(class_folders(), "ds", shards=2)
    wanted = tf_payloads(shards("ds"))
    convert("ds/data-*", "a"), convert(shards("ds"), "b")
    data = b"".join(path.read_bytes() for path in shards("ds"))
    tfrec("convert", "-", "--from", "records", "-o", "c", input=data)
    assert [tf_payloads(shards(out)) for out in "abc"] == [wanted] * 3


@pytest.mark.parametrize("has_manifest", [True, False])
def test_the_indexes_of_shards_are_not_taken_for_idx_arrays(has_manifest):
    convert(class_folders(), "ds", index=True)
    if not has_manifest:
        os.remove("ds/manifest.json")
    convert("ds", "out")
    assert tf_payloads(shards("out")) == tf_payloads(shards("ds"))


def test_the_same_bytes_come_from_any_number_of_workers():
    convert(class_folders(each=10), "ds", compression="gzip", shards=3)
    options = {"transforms": "random-crop=16x16", "copies": 2, "shards": 2, "compression": "gzip"}
    convert("ds", "a", workers=1, **options), convert("ds", "b", workers=3, **options)
    assert contents("a") == contents("b")


def test_an_image_of_the_wanted_size_is_not_encoded_again():
    convert(class_folders(), "ds", resize=16)
    convert("ds", "out", resize=16)
    assert tf_payloads(shards("out")) == tf_payloads(shards("ds"))


FORMS = {  # how an array is stored, and how TensorFlow gets it back
    "png": (png, tf_decode),
    "raw": (np.ndarray.tobytes, lambda one: tensorflow().io.decode_raw(one, "uint8")),
    "floats": (lambda one: (one.ravel() / 1.0).tolist(), np.array),
    "integers": (lambda one: one.ravel().tolist(), np.array),
    "tensor": (tensor, lambda one: tensorflow().io.parse_tensor(one, "uint8")),
    "planes": (
        lambda one: tensor(one.transpose(2, 0, 1)),
        lambda one: tensorflow().io.parse_tensor(one, "uint8").numpy().transpose(1, 2, 0),
    ),
    "file in a tensor": (
        lambda one: tensor(png(one)),
        lambda one: tf_decode(tensorflow().io.parse_tensor(one, "string")),
    ),
    "base64": (
        lambda one: base64.urlsafe_b64encode(png(one)),
        lambda one: tf_decode(tensorflow().io.decode_base64(one)),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_stays_in_its_form(form):
    store, load = FORMS[form]
    others = {"id": "a", "weight": 0.5, "tags": [b"x", b"y"], "empty": []}
    record = changed({"image": store(ONE)} | SIZE | others, **CROP)
    image = record.pop("image")
    assert np.array_equal(np.ravel(load(image)), CROPPED.ravel())
    assert isinstance(image, bytes) or type(image[0]) is type(store(ONE)[0])
    assert record == {
        "height": 16,
        "width": 24,
        "id": b"a",
        "weight": 0.5,
        "tags": [b"x", b"y"],
        "empty": [],
    }


def test_sizes_hashes_and_formats_follow_the_image():
    old = jpeg()
    record = {
        "image/encoded": old,
        "image/format": "JPEG",
        "image/shape": [32, 48, 3],
        "image/key/sha256": hashlib.sha256(old).hexdigest(),
        "md5": hashlib.md5(old).digest(),
        "num_bytes": len(old),
        "commit_hash": "0" * 40,
        "original_width": 640,
    }
    found = changed(record, resize="10x6", encoding="png", color="gray")
    new = found.pop("image/encoded")
    assert tf_decode(new, 0).shape == (6, 10, 1)
    assert found == {
        "image/format": b"PNG",
        "image/shape": [6, 10, 1],
        "image/key/sha256": hashlib.sha256(new).hexdigest().encode(),
        "md5": hashlib.md5(new).digest(),
        "num_bytes": len(new),
        "commit_hash": b"0" * 40,
        "original_width": 640,
    }


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_another_encoding_is_in_the_manifest(encoding):
    convert(class_folders(), "ds", encoding="png" if encoding == "raw" else "raw")
    convert("ds", "out", encoding=encoding)
    convert("photos", "direct", encoding=encoding)
    assert manifest("out")["features"]["image"] == manifest("direct")["features"]["image"]
    images = [[one["image"] for one in tf_examples(shards(out))] for out in ("out", "direct")]
    assert images[0] == images[1] and deep_findings("out") == []


@pytest.mark.parametrize("schema", [None, "detection"])
@pytest.mark.parametrize(
    "options",
    [
        {"resize": "50x20"},
        {"resize": 64, "fit": "pad"},
        {"transforms": ["crop-or-pad=30x60", "transpose"]},
        {"transforms": "flip-up-down", "keep_classes": "dog", "map_mask": "1=255"},
    ],
)
def test_changing_records_gives_what_changing_their_source_would(options, schema):
    document = coco({"a.png": [CAT, DOG, ("cat", 0, 0, 9, 9)], "b.png": [], "c.png": [DOG]})
    for entry in document["annotations"]:
        x, y, width, height = entry["bbox"]
        entry |= {"segmentation": [[x, y, x + width, y, x, y + height]], "area": width * height / 2}
    write_json("set/a.json", document)
    for name in "abc":
        photo(f"set/{name}.png")
        write(f"masks/{name}.png", png(pixels(100, 80, mode="L")[..., 0] // 64))
    source = {"source": "set", "masks": "masks", "instance_masks": True}
    convert(out="ds", **source), convert(out="direct", **source, **options)
    convert("ds", "out", schema=schema, **options)
    found, wanted = records(), records(out="direct")
    for name, record in wanted.items():
        assert found[name].keys() == record.keys()
        for key, cell in record.items():
            assert found[name][key] == (
                pytest.approx(cell, 1e-5, 1e-6) if cell and isinstance(cell[0], float) else cell
            )
    assert manifest("out")["features"] == manifest("direct")["features"]
    assert manifest("out")["classes"] == manifest("direct")["classes"]


def test_boxes_stay_in_their_own_units_and_lists():
    corners = {"xmin": [0, 14], "ymin": [0, 10], "xmax": [4, 30], "ymax": [4, 20], "num_boxes": 2}
    found = changed(
        {"image": jpeg(), "names": [b"a", b"b"]} | corners, **CROP, kinds="names=objects"
    )
    assert [found[key] for key in (*corners, "names")] == [6, 2, 22, 12, 1, b"b"]
    flat = {"image": jpeg(), "objects/bbox": [0.0, 0.0, 0.5, 0.25], "objects/area": 192}
    found = changed(flat, resize="24x16", transforms="flip-left-right")
    assert (found["objects/bbox"], found["objects/area"]) == ([0.0, 0.75, 0.5, 1.0], 48)


def test_an_area_that_is_a_share_stays_one():
    record = detection() | {"image/object/area": 0.125}
    assert changed(record, resize=96)["image/object/area"] == 0.125


def test_a_raw_mask_stays_raw():
    mask = (ONE[..., 0] // 64).astype(np.int32)
    record = {"image": ONE.tobytes(), "mask": mask.tobytes()} | SIZE
    assert changed(record, **CROP)["mask"] == mask[8:24, 12:36][:, ::-1].tobytes()


def test_every_frame_of_a_sequence_is_changed_alike():
    lists = {"frames": [png(ONE)] * 3, "times": [0.5, 1.5, 2.5]}
    tf_write("a.tfrecord", [sequence_example({"id": 7, "note": "x"}, lists)])
    convert("a.tfrecord", "out", rename="times=t", without="note", **CROP)
    example = tensorflow().train.SequenceExample.FromString(tf_payloads(shards("out"))[0])
    steps = example.feature_lists.feature_list
    assert (list(example.context.feature), sorted(steps)) == (["id"], ["frames", "t"])
    assert [one.float_list.value[0] for one in steps["t"].feature] == lists["times"]
    for frame in steps["frames"].feature:
        assert np.array_equal(tf_decode(frame.bytes_list.value[0]), CROPPED)
    with pytest.raises(TfrecError, match="SequenceExamples"):
        convert("a.tfrecord", "other", schema="simple")


@pytest.mark.parametrize("schema", [None, "simple"])
@pytest.mark.parametrize(
    ("key", "value", "options"),
    [
        ("landmarks", [12.0, 30.0], {"resize": 16}),
        ("keypoints", [0.1, 0.9], {"transforms": "flip-left-right"}),
        ("x1", 12, {"resize": 16}),
        ("bbox", "[12, 8, 36, 16]", {"resize": 16}),
        ("bbox_raw", np.int32([12, 8, 36, 16]).tobytes(), {"resize": 16}),
        ("EncodedPixels", "10 5 74 5", {"resize": 16}),
        ("segmentation", "[[10,8,30,8,30,32]]", {"resize": 16}),
        ("gt", npy(ONE[..., 0]), {"resize": 16}),
        ("mask", np.packbits(ONE[..., 0] > 128).tobytes(), {"resize": 16}),
    ],
)
def test_what_cannot_stay_true_is_refused_until_it_is_left_out(key, value, options, schema):
    record = {"image": jpeg(), key: value}
    with pytest.raises(TfrecError, match=f"--without {key}"):
        changed(record, schema=schema, **options)
    assert key not in changed(record, schema=schema, without=key, **options)
    assert key in changed(record, schema=schema, transforms="brightness=0.1")


def test_fractions_stay_true_under_a_stretch():
    assert changed({"image": jpeg(), "keypoints": [0.25, 0.5]}, resize=16)["keypoints"] == [
        0.25,
        0.5,
    ]


@pytest.mark.parametrize("key", ["instance", "depth"])
def test_a_further_map_is_neither_blended_nor_recoloured(key):
    ids = ONE // 128 * 7
    record = {"image": jpeg(), "mask": png(ids[..., 0]), key: png(ids)}
    found = changed(record, resize="20x10", transforms="brightness=0.3", encoding="jpeg")
    assert np.array_equal(
        tf_decode(found[key]), tensorflow().image.resize(ids, (10, 20), "nearest")
    )
    with pytest.raises(TfrecError, match=f"--without {key}"):
        changed(record, resize=16, schema="simple")


def test_a_second_mask_follows_and_an_unread_array_of_the_images_size_is_refused():
    mask = png(ONE[..., 0] // 64)
    found = changed({"image": jpeg(), "mask": mask, "mask2": mask}, resize=16)
    assert found["mask"] == found["mask2"] and tf_decode(found["mask2"]).shape[:2] == (16, 16)
    noise = np.random.default_rng(0).bytes(32 * 48 * 7)
    with pytest.raises(TfrecError, match="looks like a picture or a mask"):
        changed({"image": jpeg(), "blob": noise}, resize=16, image_key="image")


def test_every_feature_that_states_a_size_follows():
    def sizes(height, width):
        packed = {
            "shape": np.int32([height, width, 3]).tobytes(),
            "x/dims": np.int64([3, height, width]).tobytes(),
        }
        of_mask = {"mask/height": height, "mask/width": width, "mask_shape": [height, width, 1]}
        return (
            packed
            | of_mask
            | {"crop_size": [width, height], "source_size": [32, 48], "font_size": 32}
        )

    found = changed({"image": jpeg()} | sizes(32, 48), resize="20x10", kinds="font_size=value")
    assert {key: found[key] for key in sizes(1, 1)} == sizes(10, 20)
    with pytest.raises(TfrecError, match='"font_size" equals a side of the image'):
        changed({"image": jpeg()} | sizes(32, 48), resize="20x10")


def test_a_pair_of_plain_coordinates_is_refused_and_a_flag_is_not():
    with pytest.raises(TfrecError, match="--without left"):
        changed({"image": jpeg(), "left": 3, "top": 4}, resize=16)
    assert changed(detection() | {"image/object/bbox/difficult": [2]}, **CROP)["image/width"] == 24


@pytest.mark.parametrize("fault", [{"ymin": [0.1, 0.2]}, {"encoded": b"\xff\xd8\xff junk"}])
def test_a_bad_record_is_a_bad_sample(fault):
    tf_write("a.tfrecord", [detection(0), detection(1, **fault), detection(2)])
    with pytest.raises(TfrecError, match=r"a\.tfrecord: record 1: "):
        convert("a.tfrecord", "out", resize=16)
    assert convert("a.tfrecord", "out", resize=16, on_error="skip").records == 2


def test_pixels_stay_as_tensorflow_sees_them():
    (exif := picture().getexif())[0x0112] = 6
    found = changed({"image": encoded(picture(), exif=exif)}, transforms="central-crop=0.5")
    assert tf_decode(found["image"]).shape == (16, 24, 3)


def test_a_schema_lays_a_strangers_records_out_anew():
    box = {"xmin": 12, "ymin": 8, "xmax": 36, "ymax": 16, "classes": 3, "camera": "left"}
    two = {key: [value] * 2 for key, value in box.items() if key != "camera"}
    tf_write(
        "a.tfrecord",
        [{"jpg": jpeg(), "file_name": "a.jpg"} | box, {"jpg": jpeg(1), "file_name": "b.jpg"} | two],
    )
    convert("a.tfrecord", "out", schema="detection")
    assert objects()["a.jpg"] == [("3", 12, 8, 36, 16)]
    assert records()["a.jpg"]["camera"] == [b"left"] and records()["a.jpg"]["image/encoded"] == [
        jpeg()
    ]


def test_raw_pictures_of_many_sizes_need_a_feature_for_it():
    tf_write("a.tfrecord", [{"image": jpeg(0, 48, 32)}, {"image": jpeg(1, 40, 32)}])
    with pytest.raises(TfrecError, match="no feature holds it"):
        convert("a.tfrecord", "out", encoding="raw")
    assert os.listdir() == ["a.tfrecord"]


def test_a_dataset_is_never_its_own_out_and_a_damaged_one_is_refused():
    convert(class_folders(), "ds", shards=2)
    before = contents("ds")
    with pytest.raises(UsageError, match="its own input"):
        convert("ds", "ds", overwrite=True, resize=8)
    assert contents("ds") == before
    shards("ds")[0].unlink()
    with pytest.raises(TfrecError, match="not there; tfrec shard --salvage"):
        convert("ds", "out")


def test_a_dry_run_leaves_nothing_behind():
    convert(class_folders(), "ds", compression="gzip")
    result = convert("ds", "out", where="label=cat", resize=8, dry_run=True)
    assert result.records == 4 and not Path("out").exists()


def test_tfds_files_are_written_anew_or_counted():
    convert(class_folders(), "ds", tfds=True)
    assert convert("ds", "a", compression="gzip").not_stored == {"TFDS files": 2}
    assert "TFDS files" not in convert("ds", "b", keep_classes="dog").not_stored
    assert json.loads(Path("b/dataset_info.json").read_text())["splits"][0]["shardLengths"] == ["4"]


@pytest.mark.parametrize("key", ["answer", "target"])  # before and after the photo's key
def test_a_mask_is_known_by_its_few_values(key):
    ids = ONE[..., :1] // 100 * 20
    tf_write("a.tfrecord", [{"input": jpeg(), key: png(ids[..., 0])}])
    result, (found,) = converted("a.tfrecord", resize="20x10", encoding="jpeg")
    wanted = tensorflow().image.resize(ids, (10, 20), "nearest")
    assert np.array_equal(tensorflow().io.decode_png(found[key]), wanted)
    assert noted(result, "taken for a mask")


def test_a_pair_of_two_scales_is_never_cropped_apart():
    tf_write("a.tfrecord", [{"hr": jpeg(0, 96, 64), "lr": jpeg()}])
    with pytest.raises(TfrecError, match="different parts of the scene"):
        convert("a.tfrecord", "out", transforms="random-crop=16x16")
    assert noted(convert("a.tfrecord", "out", resize=16, fit="crop"), "gives them one size")


@pytest.mark.parametrize(
    "value", [b"img/2020_01_02_03/7.png", b"yes", 1], ids=["path", "word", "flag"]
)
def test_a_feature_that_only_speaks_of_a_mask_passes_through(value):
    record = {"image": jpeg(), "mask": value, "attention_mask": [1, 1, 1, 1, 0, 0]}
    assert changed(record, resize=16)["attention_mask"] == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("side", [1, 32], ids=["fractions", "pixels"])
def test_a_crop_around_a_box_shows_the_same_part_of_every_image(side):
    box = {"xmin": [0.1 * side], "ymin": [0.1 * side], "xmax": [0.3 * side], "ymax": [0.3 * side]}
    tf_write("a.tfrecord", [{"left": png(ONE), "right": png(ONE)} | box] * 8)
    convert("a.tfrecord", "out", transforms="distorted-crop=0.5")
    found = tf_examples(shards("out"))
    assert len({one["left"][0] for one in found}) > 1
    assert all(one["left"] == one["right"] for one in found)
