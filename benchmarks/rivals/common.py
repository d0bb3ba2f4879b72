"""What the rival scripts share. Each is run as: python SCRIPT MODE SOURCE OUT"""

import os
import random
import sys
from pathlib import Path

MODE, SOURCE, OUT = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SIZE = (224, 224)


def labelled_photos() -> list[tuple[str, int]]:
    folders = enumerate(sorted(SOURCE.iterdir()))
    photos = [(entry.path, label) for label, folder in folders for entry in os.scandir(folder)]
    random.Random(0).shuffle(photos)
    return photos


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def idx_rows() -> list[tuple[bytes, int]]:
    import gzip

    images = gzip.decompress((SOURCE / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((SOURCE / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    order = random.Random(0).sample(range(len(labels)), len(labels))
    return [(images[784 * row : 784 * (row + 1)], labels[row]) for row in order]


def pillow_photo(path: str) -> tuple[bytes, int, int]:
    """The image to store, with its width and height."""
    import io

    from PIL import Image

    data = read(path)
    image = Image.open(io.BytesIO(data))
    if MODE != "resize":
        return data, *image.size
    buffer = io.BytesIO()
    image.convert("RGB").resize(SIZE, Image.Resampling.BILINEAR).save(buffer, "JPEG", quality=95)
    return buffer.getvalue(), *SIZE
