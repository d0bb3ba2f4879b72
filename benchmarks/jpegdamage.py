"""Damage photos in known ways, and count those that the JPEG check catches."""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers.common import encoded
from tests.helpers.jpegdamage import damaged
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.values import MAX_PIXELS
from tfrec_cli.images import jpegcheck, probe
from tfrec_cli.images.decoders import decode_jpeg

SIZES, TRIES = (16, 64, 512, 4096), 5


def is_caught(data: bytes) -> bool:
    try:
        fault = jpegcheck.check(data, probe.read_header(data, MAX_PIXELS))[1]
    except SampleError:
        return True
    return bool(fault) and fault.code == jpegcheck.CORRUPT


def print_rows(form: str, photos: list[bytes]) -> None:
    chance = np.random.default_rng(0)
    print(f"{form}: {sum(map(is_caught, photos))} false alarms in {len(photos)} photos")
    for kind, sizes in (("zeroed", SIZES), ("lost", SIZES), ("missing", (0,))):
        for size in sizes:
            caught = [is_caught(damaged(one, kind, size, chance)) for one in photos * TRIES]
            print(f"  {kind} {size or 'the rest'}: {np.mean(caught):.1%}")


def print_times(photos: list[bytes]) -> None:
    headers = [probe.read_header(data, MAX_PIXELS) for data in photos]
    ways = {"the check": jpegcheck.check, "Pillow at 1/8": lambda *one: decode_jpeg(*one, "L", 8)}
    best = dict.fromkeys(ways, np.inf)
    for name in [*ways] * 9:
        start = time.perf_counter()
        list(map(ways[name], photos, headers))
        best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name}: {seconds / len(photos) * 1e6:,.0f} microseconds a photo")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jpegdamage", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of sound JPEGs")
    photos = [path.read_bytes() for path in sorted(parser.parse_args().photos.glob("*.jpg"))]
    print_rows("as they are", photos)
    opened = (Image.open(io.BytesIO(data)) for data in photos)
    print_rows("progressive", [encoded(one, quality=90, progressive=True) for one in opened])
    print_times(photos)


if __name__ == "__main__":
    main()
