"""Each job and its contenders."""

import sys
from pathlib import Path
from typing import NamedTuple

RIVALS = Path(__file__).parent / "rivals"
TFREC = str(Path(sys.executable).with_name("tfrec"))
LOADERS = str(Path(__file__).with_name("loaders.py"))
IMPORT = "import tensorflow"
TABLE = "table/data/rows.csv"  # far from the photos, whose names its ids would match
SCRIPTS = {  # any other contender uses the tfrecord package
    **dict.fromkeys(("loop", "tf.data", "tf.data with antialias", IMPORT), "with_tensorflow"),
    "limit": "limit",
    "Grain": "with_grain",
}
PACKED = (
    ("zip", "photos.zip", "a deflated zip"),
    ("tar", "photos.tar", "a plain tar"),
    ("parquet", "parquet", "Parquet"),
    ("webdataset", "webdataset", "WebDataset"),
)


class Job(NamedTuple):
    key: str
    title: str
    commands: dict[str, list[str]]  # the ratio is of the first two, less IMPORT if it is there
    code: int = 0  # that tfrec exits with


def make_jobs(work: Path, rival_python: str) -> list[Job]:
    out = str(work / "out")

    def ours(command: str, source: str, *options: str) -> dict[str, list[str]]:
        output = ["-o", out] if command in ("convert", "shard", "extract") else []
        return {"tfrec": [TFREC, command, str(work / source), *output, *options]}

    def loader(mode: str, source: str) -> dict[str, list[str]]:
        return {"tfrec": [sys.executable, LOADERS, mode, str(work / source)]}

    def rivals(source: str, modes: dict[str, str]) -> dict[str, list[str]]:
        commands = {}
        for name, mode in modes.items():
            script = SCRIPTS.get(name, "with_tfrecord")
            python = rival_python if script in ("with_tfrecord", "with_grain") else sys.executable
            commands[name] = [python, str(RIVALS / f"{script}.py"), mode, str(work / source), out]
        return commands

    def resize(source: str) -> dict[str, list[str]]:
        modes = dict.fromkeys(("limit", "pool", "tf.data"), "resize")
        modes |= {"tf.data with antialias": "antialias", "loop": "loop-resize"}
        return ours("convert", source, "--resize", "224") | rivals(source, modes)

    def reading(command: str, source: str) -> dict[str, list[str]]:
        return ours(command, source) | rivals(source, {"tfrecord": "iterate"})

    def random_reads(mode: str, source: str) -> dict[str, list[str]]:
        return loader(mode, source) | rivals(f"{source}-array", {"Grain": mode})

    def small(command: str, *options: str) -> dict[str, list[str]]:
        return ours(command, "five-shards", *options) | rivals("five-shards", {"tfrecord": "load"})

    def mixed(own: dict[str, list[str]], mode: str = "load") -> dict[str, list[str]]:
        return own | rivals("mixed", {"tfrecord": mode})

    folder = {"folder": ours("convert", "photos")["tfrec"]}
    unchecked = ("convert", "photos", "--check", "structure")
    copying = {"cp": ["cp", "-r", str(work / "photo-shards"), out]}
    annotations = str(work / "coco/annotations/instances_train2017.json")
    loading = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", annotations]
    return [
        Job("resize", "10,000 photos, `--resize 224`", resize("photos")),
        Job("large", "200 photos of 12 MP, `--resize 224`", resize("large")),
        Job(
            "copy",
            "10,000 photos, copied and checked",
            ours("convert", "photos") | rivals("photos", {"limit": "check", "tf.data": "check"}),
        ),
        Job(
            "structure",
            "the same, `--check structure`",
            ours(*unchecked) | rivals("photos", {"pool": "copy", "loop": "loop-copy"}),
        ),
        Job(
            "gzip",
            "the same, with gzip",
            ours(*unchecked, "--compression", "gzip") | rivals("photos", {"loop": "loop-gzip"}),
        ),
        *(
            Job(key, f"10,000 photos from {title}", ours("convert", name) | folder)
            for key, name, title in PACKED
        ),
        Job(
            "idx",
            "60,000 images from gzipped IDX",
            ours("convert", "idx") | rivals("idx", {"tfrecord": "idx", "loop": "loop-idx"}),
        ),
        Job(
            "table",
            "A CSV of 300,000 rows and 4 columns",
            ours("convert", TABLE) | rivals(TABLE, {"tfrecord": "table"}),
        ),
        Job(
            "coco",
            "`convert --dry-run`, COCO of train2017's size",
            ours("convert", "coco", "--dry-run") | {"json.load": loading},
        ),
        Job(
            "extract",
            "`extract`, 10,000 photos",
            ours("extract", "photo-shards") | rivals("photo-shards", {"tfrecord": "extract"}),
        ),
        Job("count", "`count`, 10,000 photos", reading("count", "photo-shards")),
        Job(
            "count-small",
            "`count`, 1.2 million small records",
            reading("count", "small-shards"),
        ),
        Job("by", "`count --by label`, 300,000 small records", small("count", "--by", "label")),
        Job("inspect", "`inspect`, all of them", small("inspect", "--limit", "300000")),
        Job("deep", "`verify --deep`, the same", small("verify", "--deep")),
        Job(
            "verify",
            "`verify`, 10,000 photos",
            reading("verify", "photo-shards"),
        ),
        Job(
            "verify-small",
            "`verify`, 1.2 million small records",
            reading("verify", "small-shards"),
        ),
        Job("verify-file", "`verify`, the photos in one file", reading("verify", "photo-file")),
        Job(
            "shard",
            "`shard`, that file into 16",
            ours("shard", "photo-file", "--shards", "16") | copying,
        ),
        Job(
            "shuffle",
            "`shard --shuffle`, the same",
            ours("shard", "photo-file", "--shards", "16", "--shuffle") | copying,
        ),
        Job(
            "where",
            "`shard --where`, 300,000 small records, keeping a tenth",
            ours("shard", "five-shards", "--where", "label=3")
            | rivals("five-shards", {"tfrecord": "where"}),
        ),
        Job(
            "batches",
            "`batches` of 64 photos at 224x224",
            loader("batches", "photo-shards") | rivals("photo-shards", {"tf.data": "batches"}),
        ),
        Job(
            "batches-small",
            "`batches` of 256, 300,000 small records, shuffled",
            loader("small-batches", "five-shards")
            | rivals("five-shards", {"tf.data": "small-batches", IMPORT: "import"}),
        ),
        Job(
            "read",
            "`read`, the same records",
            loader("read", "five-shards") | rivals("five-shards", {"tfrecord": "load"}),
        ),
        Job(
            "dataset-small",
            "`Dataset`, each of them once at random",
            random_reads("pixels", "five-shards"),
        ),
        Job(
            "dataset",
            "`Dataset(decode=False)`, 10,000 photos likewise",
            random_reads("bytes", "photo-shards"),
        ),
        Job(
            "mixed-edit",
            "`convert --map-class`, 120,000 small records with names and an optional key",
            mixed(ours("convert", "mixed", "--map-class", "1=0"), "merge"),
        ),
        Job(
            "mixed-diff",
            "`diff` of those, nearly all changed",
            mixed(ours("diff", "mixed", str(work / "mixed-relabelled"))),
            code=1,
        ),
        Job(
            "mixed-deep",
            "`verify --deep`, the same",
            mixed(ours("verify", "mixed", "--deep")),
        ),
        Job(
            "mixed-batches",
            "`batches` of 256, the same, shuffled",
            mixed(loader("small-batches", "mixed")),
        ),
        Job(
            "help",
            "`tfrec --help`",
            {"tfrec": [TFREC, "--help"], "click": [sys.executable, "-c", "import click"]},
        ),
    ]
