"""What earlier releases stored still opens whole. The files under released/ are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers.common import (
    REPOSITORY,
    manifest,
    shards,
    tf_decode,
    tf_examples,
    tf_payloads,
    tfrec,
    tfrec_json,
    write,
)
from tfrec_cli import Dataset, batches

RELEASE_1_0 = REPOSITORY / "tests/released/1.0"
# Made of `draw_faces("a", [0, 1])` and `draw_faces("b", [2])`:
#   tfrec convert a -o 1.1 --pair hr=a-large --resize 32x16 --encoding png --no-shuffle --index
#   tfrec convert b -o 1.1 --pair hr=b-large --append
RELEASE_1_1 = REPOSITORY / "tests/released/1.1"
# Made of `draw_triangles([0, 1, 2])`:
#   tfrec convert triangles -o first --polygons --resize 16x8
#   tfrec shard first -o 2.0 --where 'image/filename!~1'
RELEASE_2_0 = REPOSITORY / "tests/released/2.0"
CLASSES = ("cat", "dog", "eel", "fox")
RED, BLUE = [255, 0, 0], [0, 0, 255]


def eyes(number):
    """The left and the right one, as fractions of the image."""
    return np.array([[0.625, 0.25], [0.25, 0.5]]) + np.array([number / 16, 0])


def draw_faces(folder, numbers):
    """YOLO pose: each face has a class of its own, a red left eye and a blue right eye."""
    names = [CLASSES[number] for number in numbers]
    points = "kpt_shape: [2, 3]\nflip_idx: [1, 0]\n"
    write(f"{folder}/data.yaml", f"train: images/train\nnames: {names}\n{points}")
    for label, number in enumerate(numbers):
        for place, height in ((f"{folder}/images/train", 32), (f"{folder}-large", 64)):
            pixels = np.full((height, 2 * height, 3), height, np.uint8)
            for (x, y), colour in zip(
                eyes(number) * (2 * height, height), (RED, BLUE), strict=True
            ):
                pixels[int(y) - 6 : int(y) + 6, int(x) - 6 : int(x) + 6] = colour
            write(f"{place}/{number}.png", Image.fromarray(pixels))
        row = " ".join(f"{x} {y} 2" for x, y in eyes(number))
        write(f"{folder}/labels/train/{number}.txt", f"{label} 0.5 0.5 0.75 0.75 {row}\n")


def draw_triangles(numbers):
    """YOLO's polygons on PGM files, whose bytes depend on no library."""
    write("triangles/data.yaml", f"train: images/train\nnames: {list(CLASSES)}\n")
    for number in numbers:
        write(f"triangles/images/train/{number}.pgm", b"P5 32 16 255 " + bytes([number + 9] * 512))
        write(f"triangles/labels/train/{number}.txt", f"{number} 0.25 0.25 0.75 0.25 0.5 0.75\n")


def colours_at(pixels, xs, ys):
    height, width, _ = pixels.shape
    return [pixels[int(y * height), int(x * width)].tolist() for x, y in zip(xs, ys, strict=True)]


def test_release_1_0():
    assert tfrec_json("verify", RELEASE_1_0, "--deep", "--strict")["records"] == 4
    tfrec("extract", RELEASE_1_0, "-o", "images")
    colours = {
        path.parent.name: np.asarray(Image.open(path))[0, 0].tolist()
        for path in Path("images").glob("val/*/*")
    }
    assert colours == {"blue": [30, 30, 200], "red": [200, 30, 30]}
    tfrec("shard", RELEASE_1_0, "-o", "out")
    assert manifest("out")["classes"] == {"blue": 0, "red": 1}
    assert manifest("out")["features"]["pixels"]["shape"] == [4, None, 3]


def test_release_1_1_is_verified_and_copied():
    assert tfrec_json("verify", RELEASE_1_1, "--deep", "--strict")["records"] == 3
    tfrec("shard", RELEASE_1_1, "-o", "out")
    assert tf_payloads(shards("out")) == tf_payloads(shards(RELEASE_1_1))
    assert manifest("out")["classes"] == {"cat": 1, "dog": 2, "eel": 3}
    assert manifest("out")["features"] == manifest(RELEASE_1_1)["features"]


def test_release_1_1_gives_its_pair_and_its_keypoints_to_the_loaders():
    flipped = next(batches(RELEASE_1_1, 3, transforms="flip-left-right"))
    mirrored = [{key: cells[number] for key, cells in flipped.items()} for number in range(3)]
    stored = list(Dataset(RELEASE_1_1))
    assert len(stored) == 3
    for number, (record, mirror) in enumerate(zip(stored, mirrored, strict=True)):
        for one, points, colours in (
            (record, eyes(number), [RED, BLUE]),
            (mirror, abs(eyes(number)[::-1] - (1, 0)), [BLUE, RED]),
        ):
            xs, ys = one["image/object/keypoint/x"], one["image/object/keypoint/y"]
            assert np.array_equal(np.c_[xs, ys], points)
            assert (one["image/encoded"].shape, one["hr"].shape) == ((16, 32, 3), (32, 64, 3))
            assert colours_at(one["image/encoded"], xs, ys) == colours
            assert colours_at(one["hr"], xs, ys) == colours


def test_release_1_1_is_extracted_and_converted_back():
    assert tfrec_json("extract", RELEASE_1_1, "-o", "files")["not_stored"] == {}
    tfrec("convert", "files", "-o", "again")
    tfrec("diff", RELEASE_1_1, "again")


def test_release_1_1_grows_by_its_own_options():
    shutil.copytree(RELEASE_1_1, "out")
    draw_faces("c", [2, 3])
    pair = "--pair", "hr=c-large", "--kind", "hr=image"  # a flat drawing could be a map
    result = tfrec_json("convert", "c", "-o", "out", *pair, "--append")
    assert (result["added"], result["already_there"]) == (1, 1)
    *old, new = tf_examples(shards("out"))
    assert old == tf_examples(shards(RELEASE_1_1))
    assert (new["image/object/class/text"], new["image/object/class/label"]) == ([b"fox"], [4])
    assert new["image/object/keypoint/x"] == eyes(3)[:, 0].tolist()
    sizes = [tf_decode(new[key][0]).shape for key in ("image/encoded", "hr")]
    assert sizes == [(16, 32, 3), (32, 64, 3)]
    tfrec("verify", "out", "--deep", "--strict")


def test_release_2_0_knows_its_sources_and_its_recipe():
    assert tfrec_json("verify", RELEASE_2_0, "--deep", "--strict")["records"] == 2
    assert "tfrec shard first" in tfrec("inspect", RELEASE_2_0, "--history").stdout
    shutil.copytree(RELEASE_2_0, "out")
    draw_triangles([0, 1, 2, 3])
    assert tfrec_json("convert", "triangles", "-o", "out", "--append")["added"] == 1
    examples = tf_examples(shards("out"))
    assert sorted(one["image/object/class/label"] for one in examples) == [[1], [3], [4]]
    for one in examples:
        assert one["image/object/polygon/x"] == [0.25, 0.75, 0.5]
        assert tf_decode(one["image/encoded"][0]).shape[:2] == (8, 16)
