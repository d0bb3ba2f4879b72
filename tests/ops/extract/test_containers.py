"""`extract --as parquet|webdataset|arrayrecord`, judged by datasets, webdataset and Grain."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers.common import (
    class_folders,
    contents,
    manifest,
    picture,
    shards,
    tensorflow,
    tf_examples,
    tf_feature,
    tf_payloads,
    tf_write,
    tfrec,
    write,
)
from tests.helpers.containers import grain_source, loaded, web_samples
from tests.helpers.detection import CAT, DOG, coco, write_json
from tests.helpers.media import archive, npy, tiff, wav
from tests.helpers.reading import detection, jpeg, pixels, sequence_example
from tfrec_cli import TfrecError, convert, diff, extract
from tfrec_cli.core.errors import UsageError

KINDS = ("parquet", "webdataset", "arrayrecord")
BANDS = np.random.default_rng(0).integers(0, 9000, (16, 12, 13), np.uint16)


def pets(**options):
    class_folders("photos/train", each=5), class_folders("photos/val", each=2)
    return convert("photos", "ds", **options).out


def make_dataset(name):
    if name in ("photos", "imagenet", "raw", "gzip"):
        options = {
            "imagenet": {"schema": name},
            "raw": {"encoding": name},
            "gzip": {"compression": name},
        }
        return pets(**options.get(name, {}))
    if name == "foreign":
        return tf_write(
            "ds/train.tfrecord", [detection(0), detection(1) | {"k": [1.5, 2.0]}]
        ).parent
    options = {}
    for seed in range(3):
        write(f"set/{seed}.jpg", picture(100, 80, seed))
        write(f"masks/{seed}.png", picture(100, 80, seed, "1"))
        write(f"large/{seed}.png", picture(200, 160, seed))
        write(f"sounds/{'ab'[seed % 2]}/{seed}.wav", wav(seed))
        write(f"tiles/{'ab'[seed % 2]}/{seed}.tif", tiff(BANDS + seed, planarconfig="contig"))
    if name == "boxes":
        write_json("set/a.json", coco({"0.jpg": [CAT, DOG], "1.jpg": [], "2.jpg": [DOG]}))
    elif name == "tags":
        write("set/t.csv", "image,label,age\n0.jpg,a b,1\n1.jpg,b,\n2.jpg,c a,3\n")
        options = {"multi_label": " "}
    elif name == "table":
        return convert(write("t.csv", "a,b\n1,x\n2.5,\n"), "ds").out
    sources = {
        "masks": ("set", {"masks": "masks"}),
        "pairs": ("set", {"pair": "hr=large"}),
        "sounds": ("sounds", {"files": "*.wav"}),
        "bands": ("tiles", {"encoding": "raw", "color": "keep"}),
    }
    source, options = sources.get(name, ("set", options))
    return convert(source, "ds", **options).out


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name",
    [
        "photos",
        "imagenet",
        "raw",
        "gzip",
        "foreign",
        "boxes",
        "tags",
        "table",
        "masks",
        "pairs",
        "sounds",
        "bands",
    ],
)
def test_each_export_converts_back_to_the_same_records(name, kind):
    result = extract(make_dataset(name), "out", as_=kind, shards=2)
    assert result.not_stored == {}
    convert("out", "back")
    assert diff("ds", "back").same
    compression = "GZIP" if name == "gzip" else ""
    assert tf_examples(shards("back")) == tf_examples(shards("ds"), compression)
    if name != "foreign":
        for key in ("features", "classes", "splits", "schema"):
            assert manifest("back")[key] == manifest("ds")[key]


@pytest.mark.parametrize("options", [{}, {"encoding": "raw"}, {"schema": "imagenet"}])
def test_datasets_gives_images_and_a_class_label(options):
    import datasets

    extract(pets(**options), "out", as_="parquet", shards=2)
    hub = loaded("out")
    assert hub.num_rows == {"train": 10, "val": 4}
    label = hub["train"].features["label"]
    assert isinstance(label, datasets.ClassLabel)
    for row in hub["val"]:
        name = row.get("filename") or row["image/filename"]
        assert label.int2str(row["label"]) == name.split("/")[1]
        original = datasets.Image().decode_example(
            {"bytes": Path("photos", name).read_bytes(), "path": None}
        )
        assert np.array_equal(row["image"], original)


def test_datasets_gives_boxes_in_pixels():
    extract(make_dataset("boxes"), "out", as_="parquet")
    (split,) = loaded("out").values()
    row = next(row for row in split if row["image/filename"] == "0.jpg")
    names = split.features["objects"]["category"].feature.int2str(row["objects"]["category"])
    assert names == ["cat", "dog"]
    _, left, top, right, bottom = CAT
    assert row["objects"]["bbox"][0] == pytest.approx(
        [left, top, right - left, bottom - top], abs=1e-4
    )


def test_webdataset_iterates_and_decodes():
    extract(pets(), "out", as_="webdataset", shards=3)
    samples, names = web_samples("out", "train"), Path("out/labels.txt").read_text().split()
    assert len({sample["__key__"] for sample in samples}) == 10
    assert len({sample["__url__"] for sample in samples}) == 3
    for sample in samples:
        assert sample["jpg"].size == (48, 32)
        assert names[sample["cls"]] == sample["json"]["filename"].split("/")[1]


def test_webdataset_decodes_masks_and_bands():
    extract(make_dataset("bands"), "out", as_="webdataset")
    arrays = {one["json"]["filename"]: one["npy"] for one in web_samples("out")}
    assert np.array_equal(arrays["b/1.tif"], BANDS + 1)
    extract(convert("set", "masked", masks="masks").out, "second", as_="webdataset")
    assert {one["mask.png"].size for one in web_samples("second")} == {(100, 80)}


def test_grain_indexes():
    extract(pets(), "out", as_="arrayrecord", shards=3)
    source, payloads = grain_source("out", "train"), tf_payloads(shards("ds", "train"))
    assert len(source) == 10
    assert [source[index] for index in (7, 0, 9)] == [payloads[index] for index in (7, 0, 9)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_bytes_are_the_same_from_any_number_of_workers(kind):
    if kind == "arrayrecord":
        import array_record  # noqa: F401  (the command needs it, and Windows has none)
    noise = np.random.default_rng(0).integers(0, 256, (60, 128, 128, 3), np.uint8)
    convert(write("x.npy", npy(noise)), "ds")
    for workers in (1, 2):
        tfrec(
            "extract",
            "ds",
            "-o",
            workers,
            "--as",
            kind,
            "--shard-size",
            "1MB",
            "--workers",
            workers,
        )
    assert contents("1") == contents("2")
    assert len(list(Path("1").rglob("data-*"))) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_records_are_chosen_as_for_other_formats(kind):
    assert extract(pets(), "out", as_=kind, where="label=dog", limit=6).records == 6
    result = convert("out", "back")
    assert (result.splits, result.classes) == ({"train": 5, "val": 1}, {"cat": 0, "dog": 1})
    assert {record["label"][0] for record in tf_examples(shards("back"))} == {1}


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"a": 1}, {"a": "x"}], '"a" is bytes and int64'),
        ([{"a": 1}, b"\xff junk"], "no Example"),
        (["sequence"], "a SequenceExample"),
    ],
)
def test_what_makes_no_table_is_refused_and_leaves_nothing(kind, records, message):
    if records == ["sequence"]:
        records = [sequence_example({"a": 1}, {"b": [1, 2]})]
    tf_write("a.tfrecord", records)
    with pytest.raises(TfrecError, match=f"{message}.*--as arrayrecord"):
        extract("a.tfrecord", "out", as_=kind)
    assert not Path("out").exists()
    assert extract("a.tfrecord", "out", as_="arrayrecord").records == len(records)


@pytest.mark.parametrize("kind", KINDS)
def test_damage_stops_an_export_and_nothing_is_overwritten(kind):
    extract(pets(), "out", as_=kind)
    before = contents("out")
    with pytest.raises(TfrecError, match="overwrites nothing"):
        extract("ds", "out", as_=kind)
    assert contents("out") == before
    data = bytearray((path := shards("ds")[0]).read_bytes())
    data[500] ^= 1
    path.write_bytes(data)
    with pytest.raises(TfrecError, match="checksum"):
        extract("ds", "second", as_=kind)
    assert not Path("second").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_shard_of_an_export_is_an_error(kind):
    extract(pets(), "out", as_=kind, shards=2)
    os.remove(max(Path("out").rglob("train-*")))
    with pytest.raises(TfrecError, match="which is gone"):
        convert("out", "back")


@pytest.mark.parametrize("spelled", ["a", 1, "AA!AA"])
def test_broken_base64_in_an_edited_export_is_named(spelled):
    extract(
        tf_write("a.tfrecord", [{"n": 1, "blobs": [b"\xff", b"\xfe"]}]), "out", as_="webdataset"
    )
    (path,) = Path("out").rglob("*.tar")
    cells = {"n": 1, "blobs": [{"base64": spelled}]}
    archive(path, {"0.json": json.dumps(cells).encode()})
    with pytest.raises(TfrecError, match=r"\.tar/0\.json: a cell is not valid base64"):
        convert("out", "back")


def test_options_of_other_formats_are_refused():
    for options in (
        {"shards": 2},
        {"as_": "parquet", "draw": True},
        {"as_": "parquet", "shards": 0},
    ):
        with pytest.raises(UsageError):
            extract("ds", "out", **options)


VALUES = {
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "text": st.text(max_size=5),
    "blob": st.binary(max_size=5) | st.sampled_from([jpeg(), wav(), pixels().tobytes()]),
}
KEYS = st.sampled_from(
    ["image", "label", "mask", "objects", "txt", "json", "a.b", "A/B", "__key__"]
)


@st.composite
def record_lists(draw):
    types = draw(st.dictionaries(KEYS, st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    cells = {key: st.lists(VALUES[one], min_size=1, max_size=2) for key, one in types.items()}
    rest = st.lists(st.fixed_dictionaries({}, optional=cells), max_size=3)
    return [draw(st.fixed_dictionaries(cells)), *draw(rest)]


@pytest.mark.parametrize("kind", KINDS[:2])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(records=record_lists())
def test_any_table_of_features_converts_back(kind, tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("case")
    extract(tf_write(folder / "a.tfrecord", records), folder / "out", as_=kind, workers=1)
    try:
        convert(folder / "out", folder / "back", workers=1)
    except TfrecError as error:  # a feature has other bytes among its images
        assert "--check structure copies it" in str(error)
        convert(folder / "out", folder / "back", workers=1, check="structure")
    assert tf_examples(shards(folder / "back")) == tf_examples(folder / "a.tfrecord")


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("splits", [["data"], ["train", "holdout", "train_extra"]])
def test_datasets_finds_splits_of_any_name(kind, splits):
    convert({split: class_folders(split + "_photos", each=2) for split in splits}, "ds")
    extract("ds", "out", as_=kind)
    assert loaded("out").num_rows == dict.fromkeys(splits, 4)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_features_without_a_type_convert_back(kind):
    train = tensorflow().train
    rows = [{"a": tf_feature(1), "b": train.Feature()}, dict.fromkeys("ab", train.Feature())]
    examples = (train.Example(features=train.Features(feature=row)) for row in rows)
    tf_write("a.tfrecord", [example.SerializeToString() for example in examples])
    assert extract("a.tfrecord", "out", as_=kind).not_stored == {}
    assert diff("a.tfrecord", convert("out", "back").out).same
