"""Records in the layouts of other people's scripts, drawn from a seed.

Each image has one white square, the marker. Its masks, boxes and points all mark that square, so
whatever has followed the image rightly still does.
"""

import io
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from tests.helpers.common import tensorflow, tf_write
from tests.helpers.reading import sequence_example

WIDTH, HEIGHT, SIDE = 48, 32, 8
RECORDS, LATE = 104, 100  # a late key is not among the records that are sampled
CLASSES, FRAMES = 3, 2
IDS = (7, 200)  # of the marker and of a stripe; the rest is 0


class Layout(NamedTuple):
    path: str
    image_key: str
    label_key: str
    maps: list[str]
    points: list[str]  # the key of x and y, or one for each
    boxes: list[str]  # the keys of xmin, ymin, xmax and ymax; the marker's box is the last
    sizes: list[tuple[str, str]]  # the keys of a height and a width
    kinds: dict[str, str]  # what it takes to transform the records
    is_sequence: bool


def corner(number):
    return 16 + number % 3 * 4, 10 + number % 2 * 4


def photo(number):
    rng, (left, top) = np.random.default_rng(number), corner(number)
    coarse = Image.fromarray(rng.integers(0, 150, (4, 6, 3), np.uint8))
    smooth = np.array(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))
    pixels = smooth + rng.integers(0, 8, smooth.shape, np.uint8)
    pixels[top : top + SIDE, left : left + SIDE] = 255
    return pixels


def id_map(number, channels=1):
    ids, (left, top) = np.zeros((HEIGHT, WIDTH, channels), np.uint8), corner(number)
    ids[:, 34:38] = IDS[1]
    ids[top : top + SIDE, left : left + SIDE] = IDS[0]
    ids[..., 1:] = np.where(ids[..., 1:] == IDS[0], IDS[1], 0)
    return ids


def _png(pixels):
    Image.fromarray(pixels.squeeze()).save(buffer := io.BytesIO(), "PNG", compress_level=0)
    return buffer.getvalue()


def _label(form, number):
    label = number % CLASSES
    return [int(n == label) for n in range(CLASSES)] if form == "one-hot" else label


def _pictures(rng, form, columns):
    """The image's key, and the keys of its sizes."""
    key = rng.choice(["image", "image/encoded", "img_raw", "Bild", "x1st"])
    sizes = [rng.choice([("height", "width"), ("image/height", "image/width"), ("rows", "cols")])]
    if form == "raw":
        columns[key] = lambda n: photo(n).tobytes()
    elif form == "tensor":
        columns[key] = lambda n: tensorflow().io.serialize_tensor(photo(n)).numpy()
    else:
        columns[key] = lambda n: [_png(photo(n))] * (1 if form == "png" else FRAMES)
    sizes += [("img_h", "img_w")] * rng.randrange(2)
    for height, width in sizes:
        columns |= {height: lambda _: HEIGHT, width: lambda _: WIDTH}
    return key, sizes


def _maps(rng, frames, columns):
    keys = rng.sample(["mask", "panoptic", "parts", "Antwort", "seg/ids"], rng.randrange(3))
    for key in keys:
        channels, first = rng.choice([1, 1, 3]), rng.choice([0, 0, LATE])
        columns[key] = lambda n, c=channels, first=first: (
            [_png(id_map(n, c))] * frames if n >= first else None
        )
    return keys


def _places(rng, columns, kinds):
    points = rng.choice([[], [], ["landmarks"], ["nose_x", "nose_y"]])
    units = rng.choice([(1, 1), (WIDTH, HEIGHT)])

    def centre(number):
        return [(side + SIDE / 2) / unit for side, unit in zip(corner(number), units, strict=True)]

    for axis, key in enumerate(points):
        columns[key] = lambda n, axis=axis: centre(n)[axis] if points[1:] else centre(n)
        kinds[key] = "xy"[axis] if points[1:] else "xy"
    prefix = rng.choice([None, "image/object/bbox/", "region/", ""])
    boxes = [] if prefix is None else [prefix + one for one in ("xmin", "ymin", "xmax", "ymax")]
    for place, key in enumerate(boxes):
        whole, extent = (WIDTH, HEIGHT)[place % 2], SIDE * (place > 1)
        columns[key] = lambda n, place=place, whole=whole, extent=extent: [
            extent / 2 / whole,  # a box in the corner, which crops remove
            (corner(n)[place % 2] + extent) / whole,
        ]
    if boxes and rng.randrange(2):
        columns["gps"], kinds["gps"] = (lambda n: [48.0 + n, 111.5]), "value"
    if boxes and rng.randrange(2):
        columns["names"], kinds["names"] = (lambda _: [b"corner", b"marker"]), "objects"
    return points, boxes


def write_layout(seed):
    rng, columns, kinds = Random(seed), {}, {}
    form = ["png", "raw", "png", "tensor", "frames", "sequence"][seed % 6]
    image_key, sizes = _pictures(rng, form, columns)
    maps = _maps(rng, FRAMES if form in ("frames", "sequence") else 1, columns)
    label_key = rng.choice(["label", "class_id", "image/class/label"])
    label_form = rng.choice(["id", "id", "one-hot"])
    columns[label_key] = lambda n: _label(label_form, n)
    extras = {
        "file_name": lambda n: f"{n}.png",
        "weight (kg)": lambda n: n / 4 + 1000 if n % 3 else None,
        "späť": lambda n: n + 1000 if n >= LATE else None,
        "tokens": lambda n: list(range(-1000, n % 4 - 999)),
    }
    columns |= {key: make for key, make in extras.items() if rng.randrange(3)}
    points, boxes = _places(rng, columns, kinds)
    records = []
    for number in range(RECORDS):
        cells = {key: make(number) for key, make in rng.sample(list(columns.items()), len(columns))}
        record = {key: cell for key, cell in cells.items() if cell is not None}
        if form == "sequence":
            lists = {key: record.pop(key) for key in (image_key, *maps) if key in record}
            lists |= {key: [record.pop(key)] * FRAMES for key in boxes}
            record = sequence_example(record, lists)
        records.append(record)
    if form == "sequence" and "names" in kinds:  # the boxes are those of each frame
        kinds["names"] = "value"
    path = str(tf_write("in.tfrecord", records))
    return Layout(path, image_key, label_key, maps, points, boxes, sizes, kinds, form == "sequence")
