"""Random chains of commands on pictures that show their own classes, judged by TensorFlow.

A picture has a stripe for each of its classes, whose red says which. Its blue says its number.
"""

import random

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import manifest, shards, tf_decode, tf_examples, write
from tfrec_cli import convert, extract, shard

NAMES = ["ant", "bee", "cow", "doe"]
SIDE = 8


def classes_of(number):
    return [number % 4, (number // 4 + number + 1) % 4, 0]


def write_source(root, task, numbers, chance):
    """Each source numbers its classes in an order of its own. Returns `convert`'s options."""
    order, rows = chance.sample(range(4), 4), []
    for number in numbers:
        stripes = np.tile(np.repeat(classes_of(number), SIDE), (SIDE, 1))
        pixels = np.dstack([stripes * 60, 0 * stripes, 0 * stripes + number]).astype(np.uint8)
        folder = NAMES[number % 4] if task == "labels" else "images"
        write(f"{root}/{folder}/{number}.png", Image.fromarray(pixels))
        if task == "colours":
            write(f"{root}/masks/{number}.png", Image.fromarray(pixels * np.uint8([1, 0, 0])))
        elif task == "ids":
            write(
                f"{root}/masks/{number}.png", Image.fromarray(np.uint8(np.argsort(order)[stripes]))
            )
        rows += (
            f"images/{number}.png,{NAMES[kind]},{n * SIDE},0,{(n + 1) * SIDE},{SIDE}\n"
            for n, kind in enumerate(classes_of(number))
        )
    masks = {"source": f"{root}/images", "masks": f"{root}/masks"}
    if task == "colours":
        table = "".join(f"{kind * 60} 0 0 {NAMES[kind]}\n" for kind in order)
        return masks | {"mask_colors": write(f"{root}/colours.txt", table)}
    if task == "ids":
        return masks | {"classes": write(f"{root}/names.txt", "\n".join(NAMES[n] for n in order))}
    if task == "boxes":
        return {
            "source": write(f"{root}/t.csv", "file,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
        }
    return {"source": root}


def judge(folder, task, names):
    """`names` has each drawn class's present name, or None. Returns the pictures' numbers."""
    described = manifest(folder)
    by_id, splits = {n: name for name, n in described["classes"].items()}, {}
    for split in described["splits"]:
        for record in tf_examples(shards(folder, split)):
            pixels = tf_decode(record.get("image", record.get("image/encoded"))[0])
            number, shown = pixels[0, 0, 2], [names[red // 60] for red in pixels[0, :, 0]]
            assert splits.setdefault(number, split) == split
            if task == "labels":
                assert (
                    by_id[record["label"][0]]
                    == record["label_name"][0].decode()
                    == names[number % 4]
                )
            elif task == "boxes":
                boxes = record["image/object/bbox/xmin"], record["image/object/class/label"]
                found = {round(x * 3 * SIDE): by_id[n] for x, n in zip(*boxes, strict=True)}
                assert found == {x: name for x, name in enumerate(shown) if name and not x % SIDE}
            else:
                mask = tf_decode(record["mask"][0], channels=1)[0, :, 0].tolist()
                assert [None if value == 255 else by_id[value] for value in mask] == shown
    return set(splits)


def class_change(names, chance, step):
    """Some options, and the names afterwards."""
    present = sorted(set(filter(None, names)))
    if len(present) < 3:
        return {}, names
    a, b = chance.sample(present, 2)
    options, change = chance.choice(
        [
            ({"map_class": {a: b}}, {a: b}),
            ({"map_class": {a: b, b: a}}, {a: b, b: a}),
            ({"map_class": {a: f"new{step}"}}, {a: f"new{step}"}),
            ({"drop_classes": a}, {a: None}),
            ({"keep_classes": [one for one in present if one != a]}, {a: None}),
            (
                {"classes": write(f"{step}.txt", "\n".join(chance.sample(present, len(present))))},
                {},
            ),
        ]
    )
    return options, [change.get(name, name) for name in names]


@pytest.mark.parametrize("seed", range(40))
def test_classes_stay_true_and_no_picture_is_in_two_splits(seed):
    chance, names, numbers = random.Random(seed), NAMES, set(range(12))
    task = ["labels", "boxes", "colours", "ids"][seed % 4]
    convert(out="0", **write_source("first", task, numbers, chance))
    sources = ["0"]
    if chance.random() < 0.5:
        convert(out="other", **write_source("second", task, range(12, 20), chance))
        sources, numbers = ["0", "other"], set(range(20))
    for step in range(1, 4):
        options, names = class_change(names, chance, step)
        options |= chance.choice(
            [{}, {"tile": (SIDE, SIDE)} if step == 1 else {}, {"transforms": "flip-left-right"}]
        )
        if chance.random() < 0.3:
            options["where"] = f"filename!~^(\\w+/)?{step}\\.png"
            numbers -= {step}
        out, ratio = str(step), {"split_ratio": "train=0.6,val=0.4", "seed": step}
        sources = [f"data={one}" for one in sources]
        if chance.random() < 0.5:
            convert(sources, out, **options, **ratio)
        else:
            convert(sources, f"whole{step}", **options)
            shard(f"whole{step}", out, **ratio)
        numbers = {n for n in numbers if task != "labels" or names[n % 4]}
        assert judge(out, task, names) == numbers
        sources = [out]
        if chance.random() < 0.2:
            extract(out, f"export{step}", as_="webdataset")
            sources = [f"export{step}"]
