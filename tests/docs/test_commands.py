"""The commands of the pages that show each on its own, run on small inputs of the right kinds."""

import re
import shlex
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfrec_cli
from tests.helpers.common import REPOSITORY, class_folders, encoded, picture, tfrec, write
from tests.helpers.containers import write_array_record, write_parquet
from tests.helpers.detection import CAT, HEIGHT, WIDTH, coco, photo, write_json
from tests.helpers.media import archive, files_of, npy, tiff, wav

pytestmark = pytest.mark.slow

JPEG = encoded(picture())


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    assert lines and all(line.startswith("tfrec ") for line in lines)
    for line in lines:
        command, _, redirection = line.partition(" | ")[0].partition(" > ")
        yield shlex.split(command, comments=True)[1:], redirection


def files_and_tables():
    class_folders(each=1)
    for number, name in enumerate(("cat", "dog")):
        for path in (f"pets/{name}.0.jpg", f"faces/{name}_a.jpg", f"images/{name}.jpg"):
            write(path, picture(seed=number))
        write(f"masks/{name}.png", Image.new("L", (48, 32)))
        write(f"small/{name}.png", picture(64, 64)), write(f"large/{name}.png", picture(128, 128))
        write(f"speech/{name}/a.wav", wav(number))
    write("labels.csv", "file,label\ncat/0.jpg,cat\ndog/0.jpg,dog\n")
    for name in ("a.txt", "b.txt"):
        write(name, "images/cat.jpg 3 0\nimages/dog.jpg 7 1\n")
    write("leaves.csv", "image,labels\nimages/cat.jpg,scab rust\nimages/dog.jpg,rust\n")
    write("pairs.csv", "left,right\nimages/cat.jpg,images/dog.jpg\n")
    write("clips.csv", "video,label\nspeech/cat/a.wav,cat\n")
    write("colours.csv", "name,r,g,b\nnight,0,0,0\nday,255,255,255\n")
    write("CamVid/label_colors.txt", "128 64 128 Road\n0 0 0 Void\n")
    write("CamVid/train/a.png", picture())
    write("CamVid/train_labels/a_L.png", Image.new("RGB", (48, 32), (128, 64, 128)))
    write("mnist/train-images-idx3-ubyte", struct.pack(">4I", 0x803, 2, 28, 28) + bytes(1568))
    write("mnist/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, 2) + b"\0\1")
    write("images.npy", npy(np.zeros((2, 784), np.uint8))), write("labels.npy", npy(np.arange(2)))


def layouts():
    class_folders(each=1), write("photos/previews/a.jpg", JPEG), write("photos/cat/0.json", "{}")
    write("DRIVE/training/images/21_training.tif", picture())
    write("DRIVE/training/1st_manual/21_manual1.gif", Image.new("L", (48, 32)))
    for name, listing in (("cat_a", "first.txt"), ("dog_a", "second.txt")):
        write(f"faces/{name}.jpg", JPEG), write(listing, f"{name}.jpg\n")
    write("scans/a.jpg", JPEG), write("scans/reports/a.txt", "no finding")
    write("plates/a.jpg", JPEG), write("plates/marks/a.txt", "1 2 9 8 plate")


def pixels():
    class_folders(each=1)
    write("aerial/a.jpg", picture(1500, 1100))
    write("aerial/a.txt", "0 0.5 0.5 0.1 0.1\n"), write("aerial/classes.txt", "ship\n")
    write("tiles/a.tif", tiff(np.zeros((8, 8, 13), np.uint16), planarconfig="contig"))


def containers():
    archive("pets.zip", files_of(class_folders(each=1)))
    photo("train2017/a.jpg", (WIDTH, HEIGHT)), archive("train2017.zip", files_of("train2017"))
    write_json("notes/instances_train2017.json", coco({"a.jpg": [CAT]}))
    archive("annotations.zip", files_of("notes"))
    for name in ("n01", "n02"):
        write(f"inner/{name}.tar", Path(archive("one.tar", {f"{name}_1.JPEG": JPEG})).read_bytes())
    archive("ILSVRC2012_img_train.tar", files_of("inner"))
    for folder in ("beans/data", "data"):
        columns = {"image": [JPEG], "fine_label": [0]}
        write_parquet(f"{folder}/train-00000-of-00001.parquet", columns)
    Path("shards").mkdir()
    for number in range(13):
        archive(f"shards/train-{number:03}.tar", {f"{number}.jpg": JPEG, f"{number}.cls": b"0"})
    tfrec_cli.convert("photos", "records")
    payloads = [payload.read_bytes()[12:-4] for payload in map(one_record, ("cat", "dog"))]
    write_array_record("mnist-train.array_record-00000-of-00001", payloads)


def one_record(name):
    with tfrec_cli.Writer(f"{name}.tfrecord") as writer:
        writer.write({"image": JPEG, "name": name})
    return Path(writer.path)


def records():
    for number, split in enumerate(("train", "val")):
        write(f"set/{split}/a.jpg", picture(WIDTH, HEIGHT, seed=number))
        write(f"set/{split}/rows.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,9,9,50,60\n")
    tfrec_cli.convert({split: f"set/{split}/rows.csv" for split in ("train", "val")}, "records")


@pytest.mark.parametrize(
    ("page", "make_inputs"),
    [
        ("sources.md", files_and_tables),
        ("masks.md", files_and_tables),
        ("layouts.md", layouts),
        ("transforms.md", pixels),
        ("containers.md", containers),
        ("inspecting.md", records),
        ("extracting.md", records),
        ("verify.md", records),
    ],
)
def test_every_command_on_the_page_succeeds(page, make_inputs):
    make_inputs()
    for command, redirection in commands_of(page):
        out = command[command.index("-o") + 1] if "-o" in command else "-"
        shutil.rmtree(out, ignore_errors=True)
        printed = tfrec(*command).stdout
        if redirection:
            write(redirection, printed)
        assert out == "-" or any(Path(out).iterdir())
