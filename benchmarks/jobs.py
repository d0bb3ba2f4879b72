"""Each job, its contenders, and the ratio that tfrec should stay under."""

import sys
from pathlib import Path
from typing import NamedTuple

RIVALS = Path(__file__).parent / "rivals"
TFREC = str(Path(sys.executable).with_name("tfrec"))
BATCHES = (
    "import sys, tfrec_cli\nfor _ in tfrec_cli.batches(sys.argv[1], 64, resize=224, "
    "shuffle_buffer=1000): pass"
)

PACKED = (
    ("zip", "photos.zip", "a deflated zip"),
    ("tar", "photos.tar", "a plain tar"),
    ("parquet", "parquet", "Parquet"),
    ("webdataset", "webdataset", "WebDataset"),
)


class Job(NamedTuple):
    key: str
    title: str
    commands: dict[str, list[str]]  # tfrec's is the first
    target: tuple[float, str] | None = None


def make_jobs(work: Path, rival_python: str) -> list[Job]:
    out = str(work / "out")

    def ours(command: str, source: str, *options: str) -> dict[str, list[str]]:
        output = ["-o", out] if command in ("convert", "shard") else []
        return {"tfrec": [TFREC, command, str(work / source), *output, *options]}

    def rivals(source: str, **modes: str) -> dict[str, list[str]]:
        commands = {}
        for name, mode in modes.items():
            script = {"limit": "limit", "loop": "with_tensorflow", "tfdata": "with_tensorflow"}.get(
                name, "with_tfrecord"
            )
            python = rival_python if script == "with_tfrecord" else sys.executable
            commands[name.replace("tfdata", "tf.data")] = [
                python,
                str(RIVALS / f"{script}.py"),
                mode,
                str(work / source),
                out,
            ]
        return commands

    def resize(source: str) -> dict[str, list[str]]:
        others = rivals(source, limit="resize", pool="resize", tfdata="resize", loop="loop-resize")
        return ours("convert", source, "--resize", "224") | others

    def reading(command: str, source: str) -> dict[str, list[str]]:
        return ours(command, source) | rivals(source, tfrecord="iterate")

    checked = ours("convert", "photos") | rivals("photos", limit="check", tfdata="check")
    folder = {"folder": ours("convert", "photos")["tfrec"]}
    unchecked = ours("convert", "photos", "--check", "structure") | rivals(
        "photos", pool="copy", loop="loop-copy"
    )
    idx = ours("convert", "idx") | rivals("idx", tfrecord="idx", loop="loop-idx")
    gzipped = ours("convert", "photos", "--check", "structure", "--compression", "gzip") | rivals(
        "photos", loop="loop-gzip"
    )
    copying = {"cp": ["cp", "-r", str(work / "photo-shards"), out]}
    batches = {"tfrec": [sys.executable, "-c", BATCHES, str(work / "photo-shards")]} | rivals(
        "photo-shards", tfdata="batches"
    )
    starting = {
        "tfrec": [TFREC, "--help"],
        "click": [sys.executable, "-c", "import click"],
    } | rivals("", loop="import")
    starting["import tensorflow"] = starting.pop("loop")
    return [
        Job("resize", "10,000 photos, `--resize 224`", resize("photos"), (1.2, "limit")),
        Job("large", "200 photos of 12 MP, `--resize 224`", resize("large"), (1.2, "limit")),
        Job("copy", "10,000 photos, copied and checked", checked, (1.3, "limit")),
        Job("structure", "the same, `--check structure`", unchecked, (1.25, "pool")),
        Job("gzip", "the same, with gzip", gzipped),
        *(
            Job(
                key, f"10,000 photos from {title}", ours("convert", name) | folder, (1.25, "folder")
            )
            for key, name, title in PACKED
        ),
        Job("idx", "60,000 images from gzipped IDX", idx, (0.5, "tfrecord")),
        Job("count", "`count`, 10,000 photos", reading("count", "photo-shards"), (0.5, "tfrecord")),
        Job(
            "count-small",
            "`count`, 1.2 million small records",
            reading("count", "small-shards"),
            (0.25, "tfrecord"),
        ),
        Job(
            "verify",
            "`verify`, 10,000 photos",
            reading("verify", "photo-shards"),
            (0.85, "tfrecord"),
        ),
        Job(
            "verify-small",
            "`verify`, 1.2 million small records",
            reading("verify", "small-shards"),
            (0.4, "tfrecord"),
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
            | rivals("five-shards", tfrecord="where"),
            (0.4, "tfrecord"),
        ),
        Job("batches", "`batches` of 64 at 224x224", batches),
        Job("help", "`tfrec --help`", starting, (2, "click")),
    ]
