"""Every option of `convert`, on every kind of source, changes the result or is refused."""

import json
from dataclasses import fields
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import contents, encoded, picture, shards, tf_payloads, write
from tests.helpers.containers import write_array_record, write_parquet, write_shards
from tests.helpers.detection import CAT, DOG, coco, voc, write_json, yolo
from tests.helpers.episodes import demo, write_demos, write_lerobot
from tests.helpers.labelling import EXPORTS, write_export
from tests.helpers.videos import write_video
from tfrec_cli import convert
from tfrec_cli.cli.convert import command
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.ops.convert.recording import step_of
from tfrec_cli.sources import SOURCE_KINDS

NAMES = [f"{('cat', 'dog')[number % 2]}.{number}" for number in range(6)]
OUTSIDE = ("cat", 60, 20, 101, 60)
VALUES = {
    "from_": "filenames",
    "match": "**/cat.{number}.jpg",
    "exclude": "**/cat.0.*",
    "split_list": "val=list.txt",
    "mask_edges": "snap",
    "scale_masks": True,
    "images": "elsewhere",
    "masks": "masks",
    "mask_name": "{stem}_L",
    "mask_colors": "colours.txt",
    "map_mask": "1=7",
    "labels": "labels.npy",
    "label_regex": r"(\d)",
    "columns": "a,b,c",
    "image_column": "label",
    "file_column": "image",
    "pair": "night=elsewhere",
    "files": "*.jpg",
    "label_column": "age",
    "mask_column": "age",
    "split_column": "age",
    "multi_label": " ",
    "box_format": "xyxy",
    "box_units": "fractions",
    "text_encoding": "no-such-encoding",
    "shape": "16,48,1",
    "channels_first": True,
    "instance_masks": True,
    "polygons": True,
    "keypoints": True,
    "fps": 2,
    "frames": 2,
    "unannotated": "fail",
    "classes": "names.txt",
    "schema": "imagenet",
    "encoding": "png",
    "quality": 30,
    "color": "gray",
    "exif": "ignore",
    "dtype": "float32",
    "mask_dtype": "int32",
    "resize": 12,
    "fit": "pad",
    "interpolation": "nearest",
    "transforms": "flip-up-down",
    "copies": 2,
    "tile": 12,
    "overlap": 2,
    "empty_tiles": 0,
    "min_box": 45,
    "min_visible": 0.5,
    "check": "structure",
    "bad_boxes": "fail",
    "mat_key": "seg",
    "max_pixels": 10,
    "rename": "label=class",
    "set": "year=2020",
    "only": "label",
    "name": "pets",
    "shards": 2,
    "shard_size": 100,
    "shard_name": "{split}.{index}.record",
    "compression": "gzip",
    "index": True,
    "seed": 1,
    "split_ratio": "a=0.5,b=0.5",
    "shuffle": False,
    "limit": 1,
    "max_record_size": 10,
    "tfds": True,
    "dry_run": True,
    "append": True,
    "with_dropped": True,
    "namesakes": "skip",
    "split_by": "label",
    "folds": 2,
    "where": "filename~cat",
    "sample": 0.5,
    "per_class": 1,
    "model": "model",
    "drop": "duplicate",
    "group_by": "label",
    "map_class": "1=eel",
    "keep_classes": "1",
    "drop_classes": "1",
    "join": "fixes.csv",
    "on": "label",
    "without": "label",
    "image_key": "filename",
    "mask_key": "filename",
    "kinds": "filename=value",
    "label_key": "height",
    "source_dtype": "uint16",
}
# These say where or how the job runs, and what to do about faults, of which there are none here.
NOT_ABOUT_RECORDS = {"source", "out", "overwrite", "executor", "workers", "on_error", "max_errors"}
# These hold where the result is the same: the limit is kept, or the word is true of the source.
ALREADY_TRUE = {
    "from_": {"filenames"},
    "unannotated": {"filenames", "parquet", "webdataset"},
    "mask_edges": {"camvid"},
    "mask_name": {"camvid"},
    "scale_masks": {"match", "camvid", "cityscapes"},
    "box_format": {"voc", "box table"},
    "box_units": {"yolo", "labelstudio"},
    "check": {*SOURCE_KINDS, "box table"} - {"arrays"},
    "max_pixels": {"arrays", "plain table", "records", "arrayrecord", "episodes"},
    "tfds": {"episodes", "lerobot"},
    "encoding": {"episodes"},
    "shuffle": {"records", "arrayrecord"},
    "drop": {*SOURCE_KINDS, "box table", "clip table"},
}


def photo(path):
    """A photo that is stored upside down, so that --exif has work."""
    exif = Image.Exif()
    exif[0x0112] = 3
    write(path, encoded(picture(100, 80, seed=list(Path(path).name.encode())), exif=exif))


def make_source(kind):
    if kind == "arrays":
        images = np.stack([picture(16, 16, seed) for seed in range(6)])
        np.savez("a.npz", x=images, y=np.arange(6) % 2)
        return "a.npz"
    if kind == "match":  # which is never recognised, and stands for images with masks here
        for number, name in enumerate(NAMES):
            photo(f"set/images/{name}.jpg")
            write(f"set/masks/{name}.png", Image.fromarray(np.tri(80, 100, number, np.uint8)))
        photo("set/images/stray.jpg")
        return "set"
    if kind in ("clips", "clip table"):
        for number, name in enumerate(NAMES):
            frames = [np.asarray(picture(100, 80, [number, step])) for step in range(8)]
            write_video(f"set/{name[:3]}/{name}.mp4", frames=frames)
        write_video("set/stray.mp4", 2)
        rows = (f"set/{name[:3]}/{name}.mp4,0,0.7,{name[:3]},{name[-1]}" for name in NAMES)
        write("t.csv", "\n".join(["video,start,end,label,age", *rows, "set/stray.mp4,,,,9"]))
        return "set" if kind == "clips" else "t.csv"
    if kind == "episodes":
        return write_demos("a.hdf5", [demo(2, seed) for seed in range(6)])
    if kind == "lerobot":
        return write_lerobot("set", 3)
    if kind == "records":
        return convert(make_source("folders"), "ds").out
    if kind == "arrayrecord":
        payloads = tf_payloads(shards(make_source("records")))
        return write_array_record("a.array_record", payloads)
    if kind in ("parquet", "webdataset"):
        files = [Path(make_source("filenames"), f"{name}.jpg").read_bytes() for name in NAMES]
        if kind == "parquet":
            columns = {"image": files, "label": [name[:3] for name in NAMES], "age": list(range(6))}
            return write_parquet("a.parquet", columns)
        rows = enumerate(files)
        samples = [{"__key__": str(n), "jpg": f, "cls": n % 2, "json": {"age": n}} for n, f in rows]
        write_shards("wds/%03d.tar", samples, each=6)
        return "wds"
    if kind in EXPORTS:
        write_export(kind, "set", dict.fromkeys(NAMES, (CAT, DOG, OUTSIDE)) | {"empty": ()}, photo)
        return "set"
    if kind == "plain table":
        return write("t.jsonl", "\n".join(json.dumps({"label": n, "age": n}) for n in range(6)))
    for name in NAMES:
        photo(f"set/{name[:3]}/{name}.jpg" if kind == "folders" else f"set/{name}.jpg")
    if kind != "filenames":
        photo("set/stray.jpg")
    for name in NAMES:
        if kind == "voc":
            write(f"set/{name}.xml", voc(CAT, DOG, OUTSIDE))
        elif kind == "yolo":
            write(f"set/{name}.txt", yolo(CAT, DOG, OUTSIDE))
    if kind == "coco":
        images = {f"{name}.jpg": [CAT, DOG, OUTSIDE] for name in NAMES} | {"stray.jpg": []}
        write_json("set/a.json", coco(images))
    elif kind == "table":
        rows = (f"{name}.jpg,{name[:3]},{name[-1]}" for name in NAMES)
        write("set/t.csv", "\n".join(["image,label,age", *rows]))
    elif kind == "box table":
        rows = (f"{name}.jpg,{name[:3]},10,20,101,60" for name in NAMES)
        write("set/t.csv", "\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    return "set"


def test_every_option_is_tried():
    assert {option.name for option in fields(ConvertOptions)} == VALUES.keys() | NOT_ABOUT_RECORDS


@pytest.mark.parametrize("kind", [*SOURCE_KINDS, "box table", "plain table", "clip table"])
def test_each_option_has_an_effect_or_is_refused(kind):
    source, numbers = make_source(kind), count()
    for name in NAMES:
        write(f"elsewhere/{name}.jpg", picture(100, 80))
        write(f"masks/{name}.png", picture(100, 80, mode="1"))
    write("colours.txt", "255 255 255 road\n0 0 0 sky\n")
    write("list.txt", "cat.0\n")
    write("fixes.csv", "filename,age\ncat.0.jpg,77\n")
    write("names.txt", "eel\ndog\ncat\n"), np.save("labels.npy", np.arange(6))

    def written(**options):
        options = {"schema": "video", **options} if kind == "clip table" else options
        convert(source, out := f"out{next(numbers)}", **options)
        files = contents(out)
        files.pop("samples.hashes", None)
        manifest = json.loads(files.pop("manifest.json", "{}"))
        return manifest.get("features"), manifest.get("kinds"), files

    plain, idle = written(), []
    for name, value in VALUES.items():
        try:
            is_same = written(**{name: value}) == plain
        except TfrecError:
            continue
        if is_same and kind not in ALREADY_TRUE.get(name, ()):
            idle.append(name)
    assert idle == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masks": {"tarin": "set"}}, 'no split "tarin"'),
        ({"masks": ["set", "set/cat"]}, "given twice"),
        ({"quality": 50, "encoding": "png"}, "--quality would have no effect"),
        ({"transforms": "hue=0.1", "color": "gray"}, "--transform would have no effect"),
        ({"channels_first": False, "from_": "folders"}, "--channels-last does not apply"),
    ],
)
def test_options_that_cancel_each_other_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        convert(make_source("folders"), "out", workers=1, **options)


@pytest.mark.parametrize("name", sorted(VALUES.keys() - {"dry_run"}))
def test_the_history_spells_each_option_as_the_command_takes_it(name):
    step = step_of(ConvertOptions("a", "b", **{name: VALUES[name]}))
    parsed = command.make_context("convert", step.words[1:]).params
    given = {key: one for key, one in parsed.items() if one not in (None, ())}
    del given["as_json"], given["quiet"]
    assert step.options and step_of(ConvertOptions(**given)).words == step.words
