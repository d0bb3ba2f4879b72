"""The work that nobody can skip, in a bare pool on all cores. Nothing is resized or written."""

import io
import multiprocessing

import common
from common import CORES, MODE, SIZE
from PIL import Image


def decode_and_encode(path):
    image = Image.open(io.BytesIO(common.read(path)))
    image.draft("RGB", SIZE)
    image.crop((0, 0, *SIZE)).save(io.BytesIO(), "JPEG", quality=95)


def decode_small(path):
    image = Image.open(io.BytesIO(common.read(path)))
    image.draft("L", (1, 1))
    image.load()


if __name__ == "__main__":
    paths = [path for path, _ in common.labelled_photos()]
    with multiprocessing.Pool(CORES) as pool:
        work = decode_and_encode if MODE == "resize" else decode_small
        pool.map(work, paths, max(len(paths) // (50 * CORES), 1))
