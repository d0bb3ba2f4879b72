"""Each finding about content is planted and found, and sound data gives no error."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    REPOSITORY,
    encoded,
    picture,
    tensorflow,
    tf_decode,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.reading import deep_findings, detection, jpeg, pixels, png
from tfrec_cli import convert, verify
from tfrec_cli.core.diagnostics import CODES

MASK = np.zeros((32, 48), "u1")
TURNED = Image.Exif()
TURNED[0x0112] = 6


def photo(seed=0, **changes):
    record = {"image": jpeg(seed), "height": 32, "width": 48, "filename": f"{seed}.jpg"}
    record |= {"label": 0, "label_name": "cat", "mask": png(MASK)} | changes
    return {key: value for key, value in record.items() if value is not None}


def raw(seed=0, **changes):
    return photo(
        seed,
        **{"image": pixels(seed=seed).tobytes(), "channels": 3, "mask": MASK.tobytes()} | changes,
    )


# The finding, what makes the records, and what is changed in record 2 of 4.
PLANTED = [
    ("missing-feature", photo, {"label": None}),
    ("missing-feature", photo, {"image": b""}),
    ("optional-feature", photo, {"extra": 1}),
    ("feature-type", photo, {"height": 32.0}),
    ("bad-image", photo, {"image": jpeg()[:-30]}),
    ("bad-image", photo, {"image": b"<html>Not found</html>"}),
    ("bad-image", photo, {"image": encoded(picture(), "TIFF")}),
    ("bad-image", photo, {"image": encoded(picture(mode="P"), "BMP")}),
    ("risky-image", photo, {"image": encoded(picture(), "GIF")}),
    ("risky-image", photo, {"image": encoded(picture(), exif=TURNED)}),
    ("image-as-text", photo, {"image": base64.b64encode(jpeg(2))}),
    ("image-as-text", photo, {"image": repr(jpeg(2))}),
    ("size-mismatch", photo, {"height": 48, "width": 32}),
    ("size-mismatch", raw, {"image": pixels().tobytes()[:-1]}),
    ("size-mismatch", raw, {"image": pixels(mode="L").tobytes()}),
    ("label-range", photo, {"label": -5}),
    ("label-range", detection, {"label": [0]}),
    ("unlabelled-object", detection, {"label": [0], "text": [""]}),
    ("label-conflict", photo, {"label_name": "dog"}),
    ("box-range", detection, {"xmax": [36.0]}),
    ("box-range", detection, {"ymin": [float("nan")]}),
    ("box-reversed", detection, {"xmax": [0.1]}),
    ("box-empty", detection, {"xmax": [0.25]}),
    ("box-lists", detection, {"xmax": [0.5, 0.6]}),
    ("box-lists", detection, {"label": [1, 1]}),
    ("mask-size", photo, {"mask": png(MASK.T)}),
    ("mask-size", raw, {"mask": MASK[1:].tobytes()}),
    ("mask-palette", photo, {"mask": encoded(picture(mode="P"), "PNG")}),
    ("duplicate", photo, {"image": jpeg(0)}),
]


def codes(dataset, **options):
    return [found.code for found in deep_findings(dataset, **options)]


@pytest.mark.parametrize("make", [photo, raw, detection])
def test_sound_records_give_no_finding(make):
    assert codes(tf_write("a.tfrecord", map(make, range(4)))) == []


@pytest.mark.parametrize(("code", "make", "changes"), PLANTED, ids=[one[0] for one in PLANTED])
def test_a_planted_fault_is_found_with_its_record_and_file_name(code, make, changes):
    tf_write("a.tfrecord", [make(0), make(1), make(2, **changes), make(3)])
    (found,) = deep_findings("a.tfrecord")
    assert (found.code, found.record, found.filename) == (code, 2, "2.jpg")
    assert verify("a.tfrecord").ok


def test_a_payload_that_does_not_parse_counts_only_among_examples():
    assert codes(tf_write("a.tfrecord", [photo(), b"\xff"])) == ["bad-payload"]
    assert codes(tf_write("b.tfrecord", [b"\xff", b"", b"text"])) == ["not-examples"]


def test_raw_pixels_as_text_and_no_images_at_all_are_warned_of():
    as_text = raw(image=base64.b64encode(pixels().tobytes()))
    assert codes(tf_write("a.tfrecord", [as_text])) == ["raw-as-text"]
    assert codes(tf_write("b.tfrecord", [detection(encoded=b"")])) == ["no-image"]


def test_a_label_outside_the_label_map_is_found():
    tf_write("set/train.record", [detection(), detection(1, label=[9], text=["bird"])])
    write("set/label_map.pbtxt", "item { id: 1 name: 'cat' }")
    assert codes("set") == ["label-range"]


def test_splits_are_compared_with_each_other():
    tf_write("set/train.tfrecord", [photo(0), photo(1)])
    tf_write("set/val.tfrecord", [photo(2, label=1), photo(3, image=jpeg(1), label=1)])
    conflict, leak = deep_findings("set")
    assert (
        conflict.message
        == '"cat" has the label 1 here, and 0 in train (the first of 2 such records)'
    )
    assert (leak.code, leak.filename) == ("split-leak", "3.jpg")
    assert leak.message.endswith("record 1 of set/train.tfrecord (1.jpg)")


def test_a_split_may_lack_labels_and_two_classes_may_share_a_name():
    tf_write("set/train.tfrecord", [photo(0), photo(1, label=1)])
    tf_write("set/test.tfrecord", [photo(2, label=None, label_name=None)])
    assert codes("set") == []


def test_sorted_classes_are_a_warning_that_strict_fails():
    labels = [0] * 100 + [1] * 100
    tf_write("a.tfrecord", [{"label": label} for label in labels])
    assert "warning [class-sorted]" in tfrec("verify", "a.tfrecord", "--deep").stdout
    assert not tfrec_json("verify", "a.tfrecord", "--deep", "--strict", code=1)["ok"]
    for seed in range(20):
        shuffled = np.random.default_rng(seed).permutation(labels[80:120]).tolist()
        assert codes(tf_write("b.tfrecord", [{"label": label} for label in shuffled])) == []


def test_floods_are_summarised_across_shards():
    for number in range(3):
        tf_write(f"set/{number}.tfrecord", [detection(xmax=[2.0])] * 20)
    findings = deep_findings("set")
    assert len(findings) == 22
    assert (findings[10].code, findings[10].message) == ("box-range", "and 50 more of this kind")
    assert (findings[21].code, findings[21].message) == ("duplicate", "and 49 more of this kind")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"a": 5, "b": "y"}, {"a": 6}], None),
        ([{"a": 0.5, "b": "y"}], '"a" is float, not int64'),
        ([{"a": 1, "b": "y", "c": 1}], '"c" is not expected'),
        ([{"b": "y"}], '"a" is expected, and in no record'),
        ([{"a": 1}, {"b": "y"}], '"a" is expected in every record, and missing here'),
    ],
)
def test_features_are_held_to_an_earlier_inspect(records, message):
    earlier = tf_write("old.tfrecord", [{"a": 1, "b": "x"}, {"a": 2}])
    write("features.json", json.dumps(tfrec_json("inspect", earlier)))
    findings = verify(tf_write("new.tfrecord", records), expect_features="features.json").findings
    assert [(f.code, f.message) for f in findings] == [("unexpected-features", message)] * bool(
        message
    )


@pytest.mark.parametrize("text", ["[1]", '{"features": {"a": 1}}', "{", ""])
def test_a_wrong_features_file_is_named(text):
    tf_write("a.tfrecord", [{"a": 1}])
    result = tfrec("verify", "a.tfrecord", "--expect-features", write("f.json", text), code=1)
    assert result.stderr.startswith("error: f.json")


def test_every_image_that_tensorflow_refuses_is_an_error(data):
    refused = 0
    for path in sorted(
        [*data.glob("image_edge_cases/*"), *data.glob("sets/fmt_bmpsuite/**/*.bmp")]
    ):
        image = path.read_bytes()
        tf_write("a.tfrecord", [{"image/encoded": jpeg()}, {"image/encoded": image}])
        try:
            tf_decode(image)
        except tensorflow().errors.OpError:
            refused += 1
            assert not verify("a.tfrecord", deep=True, workers=1).ok, path.name
    assert refused > 20


def test_no_real_records_give_an_error(data):
    paths = [
        *data.glob("records/*"),
        *data.glob("sets/**/*.record"),
        *data.glob("sets/**/*.tfrecords"),
    ]
    assert len(paths) > 10
    assert [path.name for path in paths if not verify(path, lint=True, workers=1).ok] == []


@pytest.mark.parametrize(
    "name",
    [
        "folders_clothing",
        "coco_tiny2017",
        "coco_labelme_example",
        "hf_jsonl_boxes",
        "voc_bccd",
        "voc_labelimg_starwars",
        "yolo_roboflow_cones",
        "seg_voc_labelme",
        "fmt_pngsuite",
    ],
)
def test_no_real_set_gives_an_error_with_or_without_its_manifest(data, name):
    convert(data / "sets" / name, "out", workers=1)
    assert [found for found in deep_findings("out") if found.severity == "error"] == []
    Path("out/manifest.json").unlink()
    assert [found for found in deep_findings("out") if found.severity == "error"] == []


def test_the_docs_list_every_code():
    page = (REPOSITORY / "docs/reference.md").read_text()
    rows = re.findall(
        r"^\| `([a-z-]+)` \| (error|warning)\*? \| [^|]* \| (.*) \|$", page, re.MULTILINE
    )
    assert {code: (severity, meaning) for code, severity, meaning in rows} == CODES
