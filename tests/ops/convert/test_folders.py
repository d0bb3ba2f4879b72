import fnmatch
import os
import zlib
from collections import Counter
from pathlib import Path

import pytest
from crcmod.predefined import mkPredefinedCrcFun

from tests.helpers.common import (
    class_folders,
    contents,
    encoded,
    manifest,
    picture,
    problems,
    shards,
    tf_decode,
    tf_examples,
    tfrec,
    tfrec_json,
    write,
)


def labels(folder="out", split=""):
    records = tf_examples(shards(folder, split))
    return [(record["label_name"][0].decode(), record["label"][0]) for record in records]


def filenames(folder="out", split=""):
    return [record["filename"][0].decode() for record in tf_examples(shards(folder, split))]


def test_real_class_folders_keep_their_bytes_and_labels_both_ways(data):
    source = data / "sets/folders_clothing"
    result = tfrec_json("convert", source, "-o", "out", "--shards", 4)
    names = sorted(path.name for path in (source / "train").iterdir())
    assert result["splits"] == {"train": 50, "validation": 20, "test": 20}
    assert result["classes"] == {name: number for number, name in enumerate(names)}
    for split, count in result["splits"].items():
        assert len(shards("out", split)) == 4
        records = tf_examples(shards("out", split))
        assert len(records) == count
        for record in records:
            path = source / record["filename"][0].decode()
            assert record["image"] == [path.read_bytes()]
            assert (record["label"], path.parent.parent.name) == (
                [names.index(path.parent.name)],
                split,
            )
            assert tf_decode(record["image"][0]).shape == (*record["height"], *record["width"], 3)
    tfrec("extract", "out", "-o", "back")
    extracted = contents("back")
    del extracted["metadata.jsonl"], extracted[".tfrec-extract.txt"]
    assert extracted == contents(source)


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.parametrize("shard_count", [1, 3])
def test_the_bytes_do_not_depend_on_the_workers(compression, shard_count):
    class_folders(each=30, size=(300, 200))
    options = ["--encoding", "raw", "--compression", compression, "--shards", shard_count]
    tfrec("convert", "photos", "-o", "one", "-j", 1, *options)
    tfrec("convert", "photos", "-o", "five", "-j", 5, *options)
    assert contents("one") == contents("five")
    assert len(tf_examples(shards("five"), compression.upper().replace("NONE", ""))) == 60
    if compression == "gzip":
        inflater = zlib.decompressobj(31)
        inflater.decompress(shards("five")[0].read_bytes())
        assert inflater.eof
        assert not inflater.unused_data


def test_real_photos_do_not_depend_on_the_workers(data):
    for workers in (1, 5):
        tfrec("convert", data / "photos", "-o", f"{workers}/all.tfrecord.gz", "-j", workers)
    assert contents("1") == contents("5")
    assert len(tf_examples("5/all.tfrecord.gz", "GZIP")) == 100


def test_the_manifest_describes_the_files():
    tfrec("convert", class_folders(), "-o", "out", "--shards", 2, "--compression", "gzip")
    described, crc32c = manifest("out"), mkPredefinedCrcFun("crc-32c")
    assert described["format_version"] == 1
    assert described["features"]["image"] == {
        "type": "bytes",
        "role": "image",
        "encoding": "jpeg",
        "shape": [32, 48, 3],
        "dtype": "uint8",
    }
    assert Path("out/labels.txt").read_text() == "cat\ndog\n"
    for number, entry in enumerate(described["shards"]):
        stored = Path(f"out/data-0000{number}-of-00002.tfrecord.gz").read_bytes()
        assert (entry["records"], entry["bytes"]) == (4, len(stored))
        assert entry["checksum"] == f"crc32c:{crc32c(stored):08x}"
    assert len(os.listdir("out")) == 5


def test_one_class_map_serves_all_splits():
    class_folders("photos/Train", ["ant", "bee", "cat"], each=1)
    class_folders("photos/VAL", ["cat"], each=1)
    tfrec("convert", "photos", "-o", "out")
    assert labels(split="val") == [("cat", 2)]
    assert sorted(labels(split="train")) == [("ant", 0), ("bee", 1), ("cat", 2)]


def test_numeric_folders_are_numbered_in_numeric_order():
    result = tfrec_json(
        "convert", class_folders(classes=["0", "1", "2", "10"], each=1), "-o", "out"
    )
    assert list(result["classes"].items()) == [("0", 0), ("1", 1), ("2", 2), ("10", 3)]
    assert sorted(labels()) == sorted(result["classes"].items())


def test_classes_fixes_the_map_and_names_a_near_miss():
    class_folders(classes=["cat", "Dog"], each=1)
    result = tfrec(
        "convert", "photos", "-o", "out", "--classes", write("c.txt", "dog\nant\ncat\n"), code=1
    )
    assert (
        'photos/Dog/0.jpg: the label "Dog" is not in --classes; did you mean "dog"?'
        in result.stderr
    )
    tfrec("convert", "photos", "-o", "out", "--classes", write("c.txt", "Dog\nant\ncat\n"))
    tfrec("convert", "photos", "-o", "again", "--classes", "out/manifest.json")
    assert sorted(labels()) == sorted(labels("again")) == [("Dog", 0), ("cat", 2)]


def test_system_litter_is_neither_sample_nor_class():
    root = class_folders(each=2)
    for name in (
        ".DS_Store",
        "cat/._0.jpg",
        "cat/Thumbs.db",
        "__MACOSX/cat/0.jpg",
        ".ipynb_checkpoints/0.jpg",
        "dog/.ipynb_checkpoints/0.jpg",
    ):
        write(root / name, b"litter")
    result = tfrec_json("convert", root, "-o", "out")
    assert (result["records"], result["classes"], result["notes"]) == (4, {"cat": 0, "dog": 1}, [])


@pytest.mark.unix
def test_nested_folders_links_and_odd_names():
    root = class_folders(each=1)
    write(root / "cat/indoors/deep/A.JPEG", encoded(picture()))
    write(root / os.fsdecode(b"dog/caf\xe9 \x1b[31m.jpg"), encoded(picture()))
    (root / "dog/loop").symlink_to("..")
    (root / "ant").symlink_to(class_folders("elsewhere", each=1).resolve() / "cat")
    tfrec("convert", root, "-o", "out", "--no-shuffle")
    assert [record["filename"][0] for record in tf_examples(shards("out"))] == [
        b"ant/0.jpg",
        b"cat/0.jpg",
        b"cat/indoors/deep/A.JPEG",
        b"dog/0.jpg",
        b"dog/caf\xe9 \x1b[31m.jpg",
    ]


def test_out_inside_the_source_is_not_read_as_a_class():
    root = class_folders()
    write(root / "records/sample.jpg", picture())
    assert (
        "is OUT and holds images" in tfrec("convert", root, "-o", root / "records", code=1).stderr
    )
    (root / "records/sample.jpg").unlink()
    assert tfrec_json("convert", root, "-o", root / "records")["classes"] == {"cat": 0, "dog": 1}


def test_records_are_shuffled_by_seed_across_shards():
    class_folders(each=30, size=(8, 8))
    for name, options in {
        "a": (),
        "b": ("--seed", 0),
        "c": ("--seed", 1),
        "d": ("--no-shuffle",),
    }.items():
        tfrec("convert", "photos", "-o", name, "--shards", 2, *options)
    assert filenames("a") == filenames("b") != filenames("c")
    assert sorted(filenames("a")) == filenames("d")
    assert {name for name, _ in labels("a", "data-00000")} == {"cat", "dog"}


def test_split_ratio_is_stratified_and_limit_is_per_split():
    class_folders(classes=["rare"], each=5, size=(8, 8))
    class_folders(classes=["usual"], each=45, size=(8, 8))
    tfrec("convert", "photos", "-o", "out", "--split-ratio", "train=0.8,val=0.2")
    assert Counter(labels(split="val")) == {("rare", 0): 1, ("usual", 1): 9}
    assert len(set(filenames())) == len(filenames()) == 50
    limited = tfrec_json(
        "convert", "photos", "-o", "few", "--split-ratio", "train=0.8,val=0.2", "--limit", 12
    )
    assert limited["splits"] == {"train": 12, "val": 10}


def test_shard_size_is_approximate_and_no_shard_is_empty():
    class_folders(each=20, size=(200, 200))
    tfrec("convert", "photos", "-o", "sized", "--shard-size", "80KB")
    assert all(55_000 < path.stat().st_size < 95_000 for path in shards("sized"))
    write("photos/cat/bad.jpg", b"")
    tfrec("convert", "photos", "-o", "many", "--shards", 100, "--on-error", "skip")
    assert [path.name for path in shards("many")] == [
        f"data-{n:05d}-of-00040.tfrecord" for n in range(40)
    ]


@pytest.mark.parametrize(
    "name", ["train.record", "train.tfrecords.gz", "records.tfrec", "my.record.v2.tfrecord"]
)
def test_nothing_beside_a_single_file_matches_a_shard_glob(name):
    write(class_folders() / "cat/bad.jpg", b"")
    tfrec("convert", "photos", "-o", f"out/{name}", "--on-error", "skip", "-j", 3)
    assert len(tf_examples(f"out/{name}", "GZIP" if name.endswith(".gz") else "")) == 8
    sidecars = set(os.listdir("out")) - {name}
    assert len(sidecars) == 4
    assert not [
        found
        for pattern in ("train*", "*.record*", "*.tfrec*")
        for found in fnmatch.filter(sidecars, pattern)
    ]
    if name == "train.record":
        assert sidecars == {
            "manifest.train.json",
            "labels.train.txt",
            "problems.train.jsonl",
            "samples.train.hashes",
        }
    tfrec("verify", "out", "--strict")


def test_several_splits_cannot_go_into_one_file():
    result = tfrec(
        "convert",
        f"train={class_folders('a')}",
        f"val={class_folders('b')}",
        "-o",
        "all.tfrecord",
        code=2,
    )
    assert "train, val cannot go into one file" in result.stderr


@pytest.mark.unix
def test_skipped_files_are_listed_and_limited():
    root = class_folders()
    write(root / "cat/bad.jpg", b"<html>")
    (root / "dog/gone.jpg").symlink_to("nowhere")
    assert "--max-errors 1" in tfrec("convert", root, "-o", "out", "--max-errors", 1, code=1).stderr
    result = tfrec_json("convert", root, "-o", "out", "--on-error", "SKIP")
    assert (result["records"], result["skipped"]) == (8, 2)
    assert {(row["path"], row["code"]) for row in problems("out")} == {
        ("photos/cat/bad.jpg", "not-an-image"),
        ("photos/dog/gone.jpg", "missing-file"),
    }


def test_a_dry_run_writes_nothing_and_estimates_the_size():
    class_folders(each=10)
    assert "would write 20 records" in tfrec("convert", "photos", "-o", "out", "--dry-run").stdout
    estimate = tfrec_json("convert", "photos", "-o", "out", "--dry-run", "--resize", 100)
    assert not Path("out").exists()
    real = tfrec_json("convert", "photos", "-o", "out", "--resize", 100)
    assert estimate["bytes"] == pytest.approx(real["bytes"], rel=0.15)
    assert (estimate["kind"], estimate["classes"]) == ("folders", real["classes"])


def test_a_flat_folder_gives_unlabelled_records_and_says_so():
    result = tfrec("convert", class_folders() / "cat", "-o", "out")
    assert "no label" in result.stderr
    assert all("label" not in record for record in tf_examples(shards("out")))


def test_labels_from_file_names():
    for name in ("cat.0.jpg", "cat.1.jpg", "dog.0.jpg"):
        write(f"photos/{name}", picture())
    assert tfrec_json("convert", "photos", "-o", "out")["kind"] == "filenames"
    assert sorted(labels()) == [("cat", 0), ("cat", 0), ("dog", 1)]
    result = tfrec_json("convert", "photos", "-o", "other", "--label-regex", "^(c).t")
    assert (result["records"], result["classes"], result["unannotated"]) == (2, {"c": 0}, 1)


@pytest.mark.parametrize(
    ("folders", "hint"),
    [
        (["cat", "cat/young"], "one class"),
        (["train/cat", "cats"], "as splits"),
        (["images", "masks"], "mask=masks/"),
    ],
)
def test_an_ambiguous_folder_is_not_guessed(folders, hint):
    class_folders(classes=folders, each=1)
    assert hint in tfrec("convert", "photos", "-o", "out", code=1).stderr
    assert not Path("out").exists()
    assert tfrec_json("convert", "photos", "-o", "out", "--from", "folders")["records"] == 2


def test_a_folder_without_images_is_an_error():
    write("photos/readme.md", "nothing")
    assert "no images" in tfrec("convert", "photos", "-o", "out", code=1).stderr
