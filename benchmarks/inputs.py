"""Making the benchmark's inputs: python -m benchmarks.inputs WORK SCALE [PHOTOS]"""

import csv
import gzip
import io
import itertools
import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import tfrec_cli
from benchmarks.jobs import TABLE

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 10
PARQUET_FILES = 4


def with_grain(image: Image.Image, grain: float, chance: np.random.Generator) -> Image.Image:
    noise = chance.standard_normal((image.height, image.width, 1), np.float32) * grain
    return Image.fromarray(np.clip(np.asarray(image) + noise, 0, 255).astype(np.uint8))


def draw_photos(folder: Path, chance: np.random.Generator) -> list[Path]:
    """Like ImageNet's: small, of high quality, and most with colour at full resolution."""
    folder.mkdir()
    for number in range(100):
        layers = (
            Image.fromarray(chance.integers(0, 256, (side * 3, side * 4, 3), np.uint8))
            for side in (1, 4, 16, 64)
        )
        stack = [np.asarray(layer.resize((500, 375), Image.Resampling.BICUBIC)) for layer in layers]
        smooth = Image.fromarray(np.average(stack, 0, (8, 4, 2, 1)).astype(np.uint8))
        settings = {"quality": 96, "subsampling": "4:4:4" if number % 4 else "4:2:0"}
        with_grain(smooth, 4, chance).save(folder / f"{number}.jpg", **settings)
    return sorted(folder.iterdir())


def enlarge(photos: list[Path], folder: Path, chance: np.random.Generator) -> list[Path]:
    folder.mkdir()
    for number, path in enumerate(photos):
        large = Image.open(path).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC)
        with_grain(large, 3, chance).save(folder / f"{number}.jpg", quality=92)
    return sorted(folder.iterdir())


def fill_classes(root: Path, photos: list[Path], count: int) -> None:
    """Real copies, so that no file is warmer in the processor's cache than it would be."""
    for number, photo in enumerate(itertools.islice(itertools.cycle(photos), count)):
        folder = root / f"class{number % CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, folder / f"{number}.jpg")


def pack_photos(work: Path) -> None:
    """As people get them: a deflated zip, a plain tar, and shards without tfrec's own sidecar."""
    import datasets
    import webdataset

    for form in ("zip", "tar"):
        shutil.make_archive(str(work / "photos"), form, work, "photos")
    paths = sorted((work / "photos").glob("*/*"))
    labels = [int(path.parent.name.removeprefix("class")) for path in paths]
    (work / "webdataset").mkdir()
    (work / "parquet").mkdir()
    with webdataset.ShardWriter(f"{work}/webdataset/%06d.tar", maxcount=1250, verbose=0) as writer:
        for path, label in zip(paths, labels, strict=True):
            writer.write({"__key__": path.stem, "jpg": path.read_bytes(), "cls": label})
    names = datasets.ClassLabel(names=[f"class{number}" for number in range(CLASSES)])
    features = datasets.Features({"image": datasets.Image(), "label": names})
    datasets.disable_progress_bars()
    for number in range(PARQUET_FILES):
        own = slice(number, None, PARQUET_FILES)
        images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths[own]]
        rows = datasets.Dataset.from_dict({"image": images, "label": labels[own]}, features)
        rows.to_parquet(work / f"parquet/train-{number:05d}-of-{PARQUET_FILES:05d}.parquet")


def write_idx(folder: Path, count: int, chance: np.random.Generator) -> None:
    folder.mkdir()
    for name, shape in (("train-images-idx3", (28, 28)), ("train-labels-idx1", ())):
        real = FASHION_MNIST / f"{name}-ubyte.gz"
        if real.exists() and count == 60_000:
            shutil.copy(real, folder)
        else:
            header = struct.pack(f">HBB{len(shape) + 1}I", 0, 8, len(shape) + 1, count, *shape)
            values = chance.integers(0, CLASSES, (count, *shape), np.uint8)
            (folder / real.name).write_bytes(gzip.compress(header + values.tobytes(), 1))


def write_mixed(source: Path, folder: Path, shift: int) -> None:
    """Each record twice, with a name and a size, and a third of them with a further key."""
    folder.mkdir()
    records = itertools.chain(tfrec_cli.read(source), tfrec_cli.read(source))
    with tfrec_cli.Writer(folder / "all.tfrecord") as writer:
        for number, stored in enumerate(records):
            record = {key: stored[key] for key in ("image", "height", "width")}
            record["label"] = (stored["label"] + shift * (number % 100 > 0)) % CLASSES
            record["filename"] = f"images/{number}.png"
            writer.write(record if number % 3 else record | {"reviewer": number % 977})


def write_table(path: Path, count: int, chance: np.random.Generator) -> None:
    words = ("red", "small", "shirt", "with", "a pocket", "wool", "blue, or gray", "long")
    path.parent.mkdir(parents=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("id", "score", "text", "label"))
        for number, draws in enumerate(chance.integers(0, 10**6, (count, 4)).tolist()):
            text = " ".join(words[draw % len(words)] for draw in draws[1:])
            table.writerow((number, draws[0] / 1000, text, draws[0] % CLASSES))


def write_coco(root: Path, count: int, chance: np.random.Generator) -> None:
    """As in train2017: 7.3 objects to an image, in no order, and outlines that fill the file."""
    (root / "train2017").mkdir(parents=True)
    (root / "annotations").mkdir()
    Image.new("RGB", (640, 480)).save(pixels := io.BytesIO(), "JPEG", quality=1, optimize=True)
    images = []
    for number in range(count):
        (root / "train2017" / (name := f"{number:012d}.jpg")).write_bytes(pixels.getvalue())
        origin = {"coco_url": f"http://images.example/train2017/{name}", "license": 1}
        origin |= {"flickr_url": f"http://photos.example/{number:040d}_z.jpg"}
        size = {"height": 480, "width": 640, "date_captured": "2013-11-14 11:18:45"}
        images.append({"file_name": name, **origin, **size, "id": number})
    outlines = [(chance.random(2 * n) * 480).round(2).tolist() for n in range(4, 54)]
    boxes = (chance.random((round(count * 7.3), 4)) * 230 + 2).round(2).tolist()
    owners = chance.integers(0, count, len(boxes)).tolist()
    annotations = [
        {"segmentation": [outlines[number % len(outlines)]], "area": box[2] * box[3], "iscrowd": 0}
        | {"image_id": owner, "bbox": box, "category_id": number % 80 + 1, "id": number}
        for number, (box, owner) in enumerate(zip(boxes, owners, strict=True))
    ]
    for crowd in annotations[::100]:
        runs = chance.integers(1, 480, 400).tolist()
        crowd |= {"iscrowd": 1, "segmentation": {"counts": runs, "size": [480, 640]}}
    categories = [{"id": number, "name": f"class{number}"} for number in range(1, 81)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "annotations/instances_train2017.json").write_text(json.dumps(document))


def main(work: Path, scale: float, given: Path | None) -> None:
    chance = np.random.default_rng(0)
    if given:
        photos = sorted(p for p in given.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
        if not photos:
            sys.exit(f"{given}: no JPEG files")
    else:
        photos = draw_photos(work / "drawn", chance)
    large = max(round(200 * scale), 2)
    fill_classes(work / "photos", photos, round(10_000 * scale))
    fill_classes(
        work / "large", enlarge(photos[: min(large, 10)], work / "enlarged", chance), large
    )
    pack_photos(work)
    write_idx(work / "idx", round(60_000 * scale), chance)
    write_table(work / TABLE, round(300_000 * scale), chance)
    write_coco(work / "coco", round(118_000 * scale), chance)

    tfrec_cli.convert(work / "photos", work / "photo-shards", shards=8, check="structure")
    tfrec_cli.shard(work / "photo-shards", work / "photo-file/all.tfrecord")
    tfrec_cli.convert(work / "idx", work / "once.tfrecord")
    for folder, copies in (("small-shards", 20), ("five-shards", 5)):
        (work / folder).mkdir()
        for number in range(copies):
            shutil.copy(work / "once.tfrecord", work / f"{folder}/{number}.tfrecord")
    for folder, shift in (("mixed", 0), ("mixed-relabelled", 1)):
        write_mixed(work / "once.tfrecord", work / folder, shift)
    for folder in ("photo-shards", "five-shards"):
        tfrec_cli.extract(work / folder, work / f"{folder}-array", as_="arrayrecord")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]) if sys.argv[3:] else None)
