"""Folders that TFDS has prepared: what tfrec reads from them, and what TFDS reads after an edit."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import encoded, picture, tf_write, tfrec, write
from tests.helpers.tfds import builder_of, episode, loaded, prepared, rlds, tfds
from tfrec_cli import Dataset, convert, count, extract, inspect, shard, verify
from tfrec_cli.core.errors import TfrecError, UsageError

pytestmark = pytest.mark.slow
equal = np.testing.assert_array_equal


def pixels(seed):
    return np.asarray(picture(seed=seed))


def pets(folder="toy/1.0.0", names=("zebra", "ant", "cat"), **splits):
    def features(f):
        return {
            "image": f.Image(shape=(32, 48, 3)),
            "label": f.ClassLabel(names=names),
            "coarse_label": f.ClassLabel(names=["big", "small"]),
            "words": f.Translation(["de", "en"]),
        }

    def rows(seeds):
        words = {"de": "Tier", "en": "animal"}
        return [
            {"image": pixels(n), "label": n % len(names), "coarse_label": n % 2, "words": words}
            for n in seeds
        ]

    return prepared(
        features, folder, **{k: rows(v) for k, v in (splits or {"train": range(6)}).items()}
    )


def errors(folder):
    return [(one.code, one.record) for one in verify(folder, deep=True).findings]


def test_the_splits_are_those_that_it_lists():
    folder = pets(trainA=range(2), testA=range(2, 5), test2015=[5])
    assert count("toy", by="split").counts == {"trainA": 2, "testA": 3, "test2015": 1}
    assert count(next(Path(folder).glob("*testA*")), by="split").counts == {"testA": 3}
    shard(folder, "out", split="testA")
    assert list(builder_of("out").info.splits) == ["testA"]


def test_each_label_has_its_own_names():
    extract(pets(), "fine"), extract("toy", "coarse", label_key="coarse_label")
    assert {one.name for one in Path("fine/train").iterdir()} == {"zebra", "ant", "cat"}
    assert {one.name for one in Path("coarse/train").iterdir()} == {"big", "small"}


def test_a_withheld_label_is_no_fault():
    spec = lambda f: {"label": f.ClassLabel(names=["a"])}  # noqa: E731
    assert errors(prepared(spec, test=[{"label": -1}])) == []


@pytest.mark.parametrize(
    "out", [["data", "--name", "pets"], ["data/pets/2.1.0"], ["data/pets", "--name", "pets"]]
)
@pytest.mark.parametrize("command", ["shard", "convert"])
def test_tfds_loads_the_result_by_name(command, out):
    tfrec(command, pets(), "-o", *out, "--where", "label_name=ant", "--shards", 2)
    builder = tfds().builder("pets", data_dir=str(Path("data").resolve()))
    rows = loaded(builder)
    equal([row["image"] for row in rows], [pixels(1), pixels(4)])
    assert builder.info.features["label"].names[rows[0]["label"]] == "ant"
    assert builder.info.splits["train"].num_examples == 2 and rows[0]["words"]["de"] == b"Tier"


def test_classes_keys_and_pixels_change_together():
    changes = {"rename": {"image": "view/small"}, "set": {"year": 2020}, "keep_classes": "cat,ant"}
    convert(pets(), "out", resize="12x8", color="gray", encoding="jpeg", **changes)
    features, rows = builder_of("out").info.features, loaded("out")
    assert features["view"]["small"].shape == rows[0]["view"]["small"].shape == (8, 12, 1)
    assert [features["label"].names[row["label"]] for row in rows] == ["ant", "cat"] * 2
    assert [features["coarse_label"].names[r["coarse_label"]] for r in rows] == [
        "small",
        "big",
        "big",
        "small",
    ]
    assert rows[0]["year"] == 2020 and features["label"].num_classes == 2 and errors("out") == []


def test_two_folders_are_merged_by_the_names_of_their_classes():
    both = pets(names=["a", "b"], train=[0, 1]), pets("other/1.0.0", ["c", "a"], train=[2, 3])
    with pytest.raises(TfrecError, match="class maps disagree"):
        shard(both, "failed")
    convert(both, "out", shuffle=False)
    names = builder_of("out").info.features["label"].names
    assert [names[row["label"]] for row in loaded("out")] == ["a", "b", "c", "a"]


def test_a_type_that_tfrec_does_not_know_is_named():
    assert any('"words" is a Translation' in one for one in inspect(pets()).explanations)


MAPS = {
    "float image": lambda f: f.Image(shape=(32, 48, 1), dtype=np.float32),
    "deep image": lambda f: f.Image(shape=(None, None, 1), dtype=np.uint16),
    "labelled image": lambda f: f.LabeledImage(labels=256, shape=(32, 48, 1)),
    "numbers": lambda f: f.Tensor(shape=(32, 48), dtype=np.float32),
    "planes": lambda f: f.Tensor(shape=(1, 32, 48), dtype=np.int32),
    "bytes": lambda f: f.Tensor(shape=(32, 48, 1), dtype=np.float64, encoding="bytes"),
    "zlib": lambda f: f.Tensor(shape=(32, 48), dtype=np.float32, encoding="zlib"),
    "any size": lambda f: f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
}


@pytest.mark.parametrize("form", MAPS)
@pytest.mark.parametrize("in_steps", [False, True])
def test_a_map_in_any_form_follows_its_image(form, in_steps):
    own = MAPS[form](tfds().features)
    sides = (32, 48, 1)[: len(own.shape)] if None in own.shape else own.shape
    rows = [
        {"image": pixels(n), "depth": pixels(n)[..., 0].astype(own.np_dtype).reshape(sides)}
        for n in range(3)
    ]

    def features(f):
        step = {"image": f.Image(shape=(32, 48, 3)), "depth": own}
        return {"steps": f.Dataset(step)} if in_steps else step

    folder = prepared(features, train=[{"steps": rows}, {"steps": rows[:1]}] if in_steps else rows)
    steps = ["flip-left-right", "random-crop=20x16", "resize=40x32"]
    convert(folder, "out", transforms=steps, interpolation="nearest")
    for row in (row.get("steps", row) for row in loaded("out")):
        assert row["image"].shape[-3:] == (32, 40, 3) and row["depth"].dtype == own.np_dtype
        equal(row["depth"].reshape(row["image"].shape[:-1]), row["image"][..., 0])
    assert errors("out") == []
    key = "steps/depth" if in_steps else "depth"
    equal(Dataset("out")[0][key], (row := loaded("out")[0]).get("steps", row)["depth"], strict=True)


def test_a_tensor_of_the_images_proportions_stops_a_transform():
    def features(f):
        return {"image": f.Image(), "heat": f.Tensor(shape=(8, 12), dtype=np.float32)}

    folder = prepared(features, train=[{"image": pixels(0), "heat": np.eye(8, 12, dtype="f4")}])
    with pytest.raises(TfrecError, match="--kind heat="):
        convert(folder, "out", transforms="flip-up-down")
    convert(folder, "out", transforms="flip-up-down", kinds="heat=depth")
    equal(loaded("out")[0]["heat"], np.eye(8, 12)[::-1])


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_an_image_becomes_a_tensor_and_the_reverse(encoding):
    def features(f):
        tensor = f.Tensor(shape=(32, 48, 3), dtype=np.uint8)
        return {"image": f.Image(shape=(32, 48, 3)) if encoding == "raw" else tensor}

    convert(prepared(features, train=[{"image": pixels(0)}]), "out", encoding=encoding)
    equal(loaded("out")[0]["image"], pixels(0), strict=True)


def test_objects_follow_a_flip_and_a_choice_of_classes():
    def features(f):
        one = {"box": f.BBoxFeature(), "kind": f.ClassLabel(names=["a", "b"]), "id": np.int64}
        return {"image": f.Image(), "faces": f.Sequence(one)}

    box = tfds().features.BBox
    faces = [
        {"box": box(0.0, 0.0, 0.5, 0.25), "kind": 0, "id": 7},
        {"box": box(0.25, 0.5, 1.0, 0.75), "kind": 1, "id": 8},
    ]
    folder = prepared(features, train=[{"image": pixels(0), "faces": faces}])
    convert(folder, "out", transforms="flip-left-right", keep_classes="b")
    found = {key: one.tolist() for key, one in loaded("out")[0]["faces"].items()}
    assert found == {"box": [[0.25, 0.25, 1, 0.5]], "kind": [0], "id": [8]}
    assert builder_of("out").info.features["faces"]["kind"].names == ["b"]


def test_episodes_are_filtered_resized_and_given_an_instruction():
    options = {"where": "steps/language_instruction~lift", "resize": "24x16", "encoding": "jpeg"}
    convert(rlds([3, 2, 1]), "out", set={"steps/language_instruction": "grasp"}, **options)
    for length, seed, found in zip((3, 1), (0, 2), loaded("out"), strict=True):
        given, steps = episode(length, seed)["steps"], found["steps"]
        equal(steps["action"], [one["action"] for one in given])
        equal(steps["observation"]["state"], [one["observation"]["state"] for one in given])
        equal(
            steps["observation"]["depth"],
            [one["observation"]["depth"][1::2, 1::2] for one in given],
        )
        assert steps["observation"]["image"].shape == (length, 16, 24, 3)
        assert list(steps["language_instruction"]) == [b"grasp"] * length


def test_compressed_shards_keep_their_description():
    said = shard(rlds([2]), "packed", compression="gzip").notes
    assert "TFDS cannot load packed" in said[0] and not Path("packed/dataset_info.json").exists()
    shard("packed", "out")
    assert loaded("out")[0]["steps"]["action"].shape == (2, 7)
    with pytest.raises(UsageError, match="--name: TFDS cannot read compressed"):
        shard("out", "named", name="a", compression="gzip")


GOOD = {
    "steps/n": [1.0] * 4,
    "steps/z": [zlib.compress(bytes(8))] * 2,
    "image": encoded(picture()),
    "rows/ragged_flat_values": [1, 2, 3],
    "rows/ragged_row_lengths_0": [1, 2],
    "id": 1,
}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, None),
        ({"steps/n": [1.0] * 3}, "tfds-unreadable"),
        ({"steps/n": [1.0] * 6}, "step-count"),
        ({"steps/n": [1] * 4}, "tfds-unreadable"),
        ({"steps/z": [zlib.compress(bytes(9))] * 2}, "tfds-unreadable"),
        ({"steps/z": [b"text"] * 2}, "tfds-unreadable"),
        ({"rows/ragged_row_lengths_0": [1, 1]}, "tfds-unreadable"),
        ({"id": [1, 2]}, "tfds-unreadable"),
        ({"id": None}, "tfds-unreadable"),
        ({"image": b""}, "tfds-unreadable"),
    ],
)
def test_verify_fails_what_tfds_cannot_read(change, code):
    def features(f):
        packed = f.Tensor(shape=(2,), dtype=np.float32, encoding="zlib")
        steps = f.Dataset({"n": f.Tensor(shape=(2,), dtype=np.float32), "z": packed})
        rows = f.Sequence(f.Sequence(np.int64))
        return {"steps": steps, "image": f.Image(), "rows": rows, "id": np.int64}

    folder = prepared(features, train=[])
    write(
        f"{folder}/dataset_info.json",
        Path(folder, "dataset_info.json").read_text().replace('["0"]', '["1"]'),
    )
    record = {key: value for key, value in (GOOD | change).items() if value is not None}
    tf_write(next(Path(folder).glob("toy-train*")), [record])
    if code:
        with pytest.raises(Exception, match=r"\S"):
            loaded(folder)
    else:
        assert loaded(folder)[0]["rows"] == [[1], [2, 3]]
    assert {one for one, _ in errors(folder)} - {"no-image"} == ({code} - {None})


def test_an_image_of_another_size_than_is_declared_fails():
    folder = pets(train=[0])
    row = {"image": encoded(picture(20, 10)), "label": 0, "coarse_label": 2}
    tf_write(next(Path(folder).glob("toy-train*")), [row | {"words/de": "a", "words/en": "b"}])
    assert sorted(errors(folder)) == [("label-range", 0), ("tfds-unreadable", 0)]


def test_features_in_the_form_of_older_versions_are_read():
    def typed(name, content):
        return {"type": f"tensorflow_datasets.core.features.{name}", "content": content}

    image = {"shape": [32, 48, 3], "dtype": "uint8", "encoding_format": "png"}
    features = {
        "image": typed("image_feature.Image", image),
        "label": typed("class_label_feature.ClassLabel", {"num_classes": 3}),
        "words": typed("translation_feature.Translation", {"languages": ["de", "en"]}),
    }
    write(f"{pets()}/features.json", json.dumps(typed("features_dict.FeaturesDict", features)))
    assert len(loaded("toy/1.0.0")) == 6
    convert("toy", "out", resize=8, keep_classes="cat")
    rows = loaded("out")
    assert [(row["image"].shape, row["label"], row["words"]["en"]) for row in rows] == [
        ((8, 8, 3), 0, b"animal")
    ] * 2


def test_a_damaged_description_is_a_fault_and_the_records_still_open():
    write(f"{pets()}/features.json", '{"featuresDict": 3}')
    assert errors("toy") == [("bad-manifest", None)] and count("toy") == 6


def test_a_sequence_loses_whole_items_with_a_class():
    def features(f):
        tag = {
            "label": f.ClassLabel(names=["a", "b"]),
            "sure": np.int64,
            "by": f.Sequence(np.int64),
        }
        return {"tags": f.Sequence(tag)}

    tags = [{"label": 0, "sure": 10, "by": [1]}, {"label": 1, "sure": 99, "by": [2, 3]}]
    convert(prepared(features, train=[{"tags": tags}]), "out", drop_classes="a")
    found = loaded("out")[0]["tags"]
    assert (list(found["label"]), list(found["sure"]), found["by"]) == ([0], [99], [[2, 3]])


@pytest.mark.parametrize("count", [2, 3])
def test_another_sequence_does_not_go_with_the_boxes(count):
    def features(f):
        label = f.ClassLabel(names=["a", "b"])
        boxed = f.Sequence({"bbox": f.BBoxFeature(), "label": label, "said": f.Sequence(f.Text())})
        return {
            "image": f.Image(),
            "bobjects": boxed,
            "objects": f.Sequence({"label": label, "n": np.int64}),
        }

    box = tfds().features.BBox
    boxes = [{"bbox": box(0.0, 0.0, 0.1, 0.1), "label": 0, "said": ["x"]}]
    boxes.append({"bbox": box(0.4, 0.4, 0.6, 0.6), "label": 1, "said": ["y", "z"]})
    row = {
        "image": pixels(0),
        "bobjects": boxes,
        "objects": [{"label": 0, "n": n} for n in range(count)],
    }
    folder = prepared(features, train=[row])
    assert errors(folder) == []
    options = {"transforms": "crop-or-pad=20x12"}
    if count == len(boxes):
        with pytest.raises(TfrecError, match="as long as the boxes"):
            convert(folder, "out", **options)
        options["kinds"] = {"objects/label": "value", "objects/n": "value"}
    convert(folder, "out", **options)
    (found,) = loaded("out")
    assert (list(found["bobjects"]["label"]), found["bobjects"]["said"]) == ([1], [[b"y", b"z"]])
    assert list(found["objects"]["n"]) == list(range(count))


@pytest.mark.parametrize("command", [shard, convert])
def test_a_lost_shard_stops_the_run(command):
    next(Path(pets(train=[0], test=[1])).glob("*-test.*")).unlink()
    with pytest.raises(TfrecError, match="but not there"):
        command("toy", "out")
    assert shard("toy", "out", split="train").records == 1


@pytest.mark.parametrize("command", [shard, convert])
def test_a_second_label_with_other_names_is_not_merged(command):
    both = pets(), pets("other/1.0.0")
    write("other/1.0.0/coarse_label.labels.txt", "small\nbig\n")
    with pytest.raises(TfrecError, match="--without coarse_label"):
        command(both, "out")
    assert convert(both, "out", without="coarse_label").records == 12


def test_groups_are_renamed_and_constants_keep_the_declared_types():
    changes = {"rename": {"steps/observation": "steps/seen"}, "without": "episode_metadata"}
    constants = ["steps/is_last=false", "steps/reward=1", "steps/language_instruction=42"]
    convert(rlds([2]), "out", set=constants, **changes)
    (found,) = loaded("out")
    assert found.keys() == {"steps"} and found["steps"]["seen"].keys() == {
        "image",
        "depth",
        "state",
    }
    equal(found["steps"]["is_last"], [False] * 2, strict=True)
    equal(found["steps"]["reward"], np.ones(2, "f4"), strict=True)
    assert list(found["steps"]["language_instruction"]) == [b"42"] * 2


def test_a_feature_takes_the_place_of_its_dict():
    rename = {"steps/observation/state": "steps/observation"}
    convert(
        rlds([2]), "out", rename=rename, without="steps/observation/image,steps/observation/depth"
    )
    assert loaded("out")[0]["steps"]["observation"].shape == (2, 3)


def test_a_table_gives_some_episodes_a_new_instruction():
    write("new.csv", "episode_id,steps/language_instruction\n1,wipe\n")
    convert(rlds([2, 3]), "out", join="new.csv", on="episode_metadata/episode_id")
    found = [list(one["steps"]["language_instruction"]) for one in loaded("out")]
    assert found == [[b"lift the cup"] * 2, [b"wipe"] * 3]


def test_where_takes_the_names_of_any_label_and_of_booleans():
    assert count(pets(), where="coarse_label=small") == count("toy", where="coarse_label=1") == 3
    flags = prepared(lambda f: {"won": np.bool_}, "flags", train=[{"won": n > 0} for n in range(3)])
    assert count(flags, where="won=true") == 2


@pytest.mark.parametrize("encoding", ["jpeg", "raw"])
def test_every_camera_is_declared_with_its_new_shape(encoding):
    def features(f):
        return {
            "steps": f.Dataset({name: f.Image(shape=(32, 48, 3)) for name in ("image", "wrist")})
        }

    steps = [{"image": pixels(n), "wrist": pixels(n + 5)} for n in range(2)]
    convert(
        prepared(features, train=[{"steps": steps}]),
        "out",
        resize="12x8",
        color="gray",
        encoding=encoding,
    )
    declared, (found,) = builder_of("out").info.features["steps"], loaded("out")
    for name in ("image", "wrist"):
        assert declared[name].shape == found["steps"][name].shape[1:] == (8, 12, 1)
