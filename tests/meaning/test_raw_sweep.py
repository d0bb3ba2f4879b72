"""Over many kinds of raw pixels, a guess is right or is not made."""

import gzip
import re
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from tests.helpers import rawpictures
from tests.helpers.reading import pixels
from tests.meaning.test_raw_pixels import assert_recovered, record, view_of
from tfrec_cli.records.example import Example

SIZE = {"height": 40, "width": 56}


def scenes(count=4, height=40, width=56):
    return [rawpictures.scene(np.random.default_rng(n), height, width) for n in range(count)]


@pytest.mark.slow
def test_no_picture_is_wrong_and_few_are_refused():
    outcomes = Counter()
    for case in rawpictures.cases(seed=0, count=152):
        outcome, why = rawpictures.verdict(case, rawpictures.inferred(case))
        assert outcome != "wrong", f"{case}: {why}"
        outcomes[outcome] += 1
    assert outcomes["refused"] < outcomes.total() / 10


def test_every_sample_of_fashion_mnist_is_plain_bytes(fashion_mnist):
    with gzip.open(fashion_mnist / "t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 27 * 96 * 784)[16:], "u1").reshape(27, 96, 28, 28, 1)
    for sample in images:
        assert assert_recovered([record(one) for one in sample], sample).shape[:3] == (28, 28, 1)


@pytest.mark.parametrize(
    "store",
    [
        lambda a: np.dstack([a, np.full_like(a[..., :1], 255)]),
        lambda a: np.dstack([a, np.full_like(a[..., :1], 64)]),
        lambda a: (a[..., :1] / 255).astype("f4"),
        lambda a: a[..., :1].astype("i4"),
        lambda a: a[..., :2].astype("u2") * 13,
    ],
    ids=["opaque RGBA", "faint RGBA", "float32", "int32", "two of uint16"],
)
def test_four_bytes_for_each_pixel_are_told_apart(store):
    arrays = [store(scene) for scene in scenes()]
    assert_recovered([record(one, **SIZE) for one in arrays], arrays)


@pytest.mark.parametrize("times", [2, 3, 4])
def test_an_enlarged_picture_gains_no_channels_and_no_bits(times):
    arrays = [scene[..., :1].repeat(times, 0).repeat(times, 1) for scene in scenes()]
    assert_recovered([record(one) for one in arrays], arrays)


def test_a_tie_names_options_that_each_give_a_picture():
    two_shades = np.where(pixels(mode="L") > 128, 127, -128).astype("i1")
    view = view_of([record(two_shades)])
    assert view.images == []
    options = re.findall(r"--shape (\S+) --dtype (\w+)", view.undecided[0])
    assert sorted(options) == [("32,48,1", "int8"), ("32,48,1", "uint8")]
    for shape, dtype in options:
        assert view_of([record(two_shades)], shape=shape, dtype=dtype).images[0].dtype == dtype


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32", "float64"])
def test_one_small_object_in_a_large_mask_shows_its_dtype(dtype):
    mask = np.zeros((1200, 1600), dtype)
    mask[700:703, 900:904] = 1
    image = record(pixels(1600, 1200), height=1200, width=1600)
    example = Example(image.features | {"mask": record(mask).features["x"]})
    assert view_of([example]).masks[0].dtype == dtype


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_large_value_is_not_copied(dtype):
    width = 4000 // np.dtype(dtype).itemsize
    example = record(pixels(width, 4000).astype(dtype))  # 48 MB
    tracemalloc.start()
    try:
        (field,) = view_of([example]).images
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (field.dtype, field.shape[:3]) == (dtype, (4000, width, 3))
    assert peak < 24e6


def test_a_mask_of_no_known_dtype_is_named():
    noise = np.random.default_rng(0).integers(0, 256, (40, 56, 4), "u1")
    image = record(scenes(1)[0], **SIZE)
    view = view_of([Example(image.features | {"mask": record(noise).features["x"]})])
    assert view.masks == [] and "--mask-dtype" in view.undecided[0]
