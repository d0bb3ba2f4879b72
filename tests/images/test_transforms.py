"""Each transform against its namesake in `tf.image`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import class_folders, mean_difference, picture, tensorflow, write
from tests.helpers.converting import converted, noted
from tfrec_cli import TfrecError, UsageError
from tfrec_cli.images.pixels import as_array
from tfrec_cli.images.scene import Scene
from tfrec_cli.images.transforms import parse_steps, run_steps

sides = st.integers(1, 41)


def noise(width=37, height=23, channels=3):
    return np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)


def ours(pixels, *transforms, seed="0", interpolation="bilinear"):
    steps = parse_steps(transforms, None, "stretch", interpolation)
    return as_array(run_steps(Scene.of(pixels), steps, seed).pixels)


def stored(pixels, dtype="uint8", **options):
    """The same through `convert`, from a PNG file to TensorFlow's `decode_raw`."""
    write("in/a.png", tensorflow().io.encode_png(pixels).numpy())
    _, records = converted("in", encoding="raw", dtype=dtype, **options)
    shape = records[0]["height"], records[0]["width"], 3
    return tensorflow().io.decode_raw(records[0]["image"], dtype).numpy().reshape(shape)


@pytest.fixture(scope="module")
def image():
    return tensorflow().image


@given(sides, sides, sides, sides)
def test_crop_or_pad_and_nearest_resize_are_exact(image, width, height, new_width, new_height):
    pixels, size = noise(width, height), f"{new_width}x{new_height}"
    expected = image.resize_with_crop_or_pad(pixels, new_height, new_width)
    assert np.array_equal(ours(pixels, f"crop-or-pad={size}"), expected)
    expected = image.resize(pixels, (new_height, new_width), "nearest")
    assert np.array_equal(ours(pixels, f"resize={size}", interpolation="nearest"), expected)


@given(sides, sides, st.integers(1, 100))
def test_central_crop_is_exact(image, width, height, percent):
    pixels, share = noise(width, height), percent / 100
    assert np.array_equal(ours(pixels, f"central-crop={share}"), image.central_crop(pixels, share))


@pytest.mark.parametrize("name", ["flip-left-right", "flip-up-down", "transpose"])
def test_flips_and_transpose_are_exact(image, name):
    expected = getattr(image, name.replace("-", "_"))(noise())
    assert np.array_equal(stored(noise(), transforms=name), expected)


@pytest.mark.parametrize("size", [(19, 11), (50, 33), (131, 97), (150, 20), (7, 5)])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos", "area"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_resize_is_tensorflows_with_antialiasing(image, size, method, dtype):
    pixels = np.array(picture(101, 67), dtype)
    theirs = {"lanczos": "lanczos3"}.get(method, method)
    expected = image.resize(pixels, size[::-1], theirs, antialias=True).numpy()
    found = ours(pixels, "resize={}x{}".format(*size), interpolation=method)
    assert mean_difference(found, expected.clip(0, 255) if dtype == "uint8" else expected) < 1


@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        ("brightness", (-1, -0.3, 0, 0.123, 0.9)),
        ("contrast", (0, 0.4, 1, 2.5)),
        ("saturation", (0, 0.4, 1, 5)),
        ("hue", (-1, -0.37, 0, 0.05, 0.5)),
    ],
)
def test_colours_are_within_one_level(image, name, amounts):
    adjust = getattr(image, f"adjust_{name}")
    for amount in amounts:
        for pixels in (noise(), np.array(picture(33, 21)), noise(channels=1).repeat(3, axis=2)):
            assert mean_difference(ours(pixels, f"{name}={amount}"), adjust(pixels, amount)) < 1
            floats = (pixels / 255).astype(np.float32)
            assert mean_difference(ours(floats, f"{name}={amount}"), adjust(floats, amount)) < 1e-5


def test_colours_leave_alpha_alone_and_accept_gray():
    assert np.array_equal(ours(noise(channels=4), "contrast=2")[..., 3], noise(channels=4)[..., 3])
    assert np.array_equal(ours(noise(channels=1), "hue=0.3", "saturation=2"), noise(channels=1))


def test_brightness_refuses_wide_integers_as_it_would_swamp_them():
    with pytest.raises(TfrecError, match="whole range of int64"):
        ours(noise().astype(np.int64), "brightness=0.1")


@pytest.mark.parametrize("pixels", [noise(), np.full((5, 3, 3), 9, np.uint8)])
def test_standardize(image, pixels):
    found = stored(pixels, "float32", transforms="standardize")
    assert np.allclose(found, image.per_image_standardization(pixels), atol=1e-5)


def test_normalize_and_subtract_mean():
    found = stored(noise(), "float32", transforms="normalize=1/255,-0.5")
    assert np.allclose(found, noise() / 255 - 0.5)
    found = stored(noise(), "float64", transforms="subtract-mean=123.68,116.78,103.94")
    assert np.array_equal(found, noise() - np.array([123.68, 116.78, 103.94]))
    np.save("mean.npy", np.ones((5, 5, 3)))
    with pytest.raises(TfrecError, match="the mean is 5x5x3 but the image is 23x37x3"):
        stored(noise(), "float32", transforms="subtract-mean=mean.npy")


def places(width, height):
    """A picture whose pixels hold their own column and row."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.uint8)


def test_random_crop_reaches_every_place():
    crops = [ours(places(6, 5), "random-crop=4x3", seed=str(seed)) for seed in range(100)]
    assert {tuple(crop[0, 0]) for crop in crops} == {(x, y) for x in range(3) for y in range(3)}
    assert all(np.array_equal(crop - crop[0, 0], places(4, 3)) for crop in crops)
    with pytest.raises(TfrecError, match="6x5 is too small"):
        ours(places(6, 5), "random-crop=7x3")


@pytest.mark.parametrize("covered", [0.1, 0.5])
def test_distorted_crops_have_the_sizes_of_tensorflows(image, covered):
    pixels, whole = places(121, 90), np.array([[[0, 0, 1, 1]]], np.float32)
    found = np.array(
        [ours(pixels, f"distorted-crop={covered}", seed=str(seed)).shape for seed in range(600)]
    )
    sample = image.stateless_sample_distorted_bounding_box
    expected = np.array([sample((90, 121, 2), whole, (n, 0), covered)[1] for n in range(600)])
    assert found[:, :2].prod(axis=1).min() >= covered * 121 * 90
    assert np.allclose(found[:, :2].mean(axis=0), expected[:, :2].mean(axis=0), rtol=0.05)
    assert np.allclose(found[:, :2].std(axis=0), expected[:, :2].std(axis=0), rtol=0.15)


def test_probabilities_and_ranges_are_drawn_from():
    flips = [ours(places(2, 1), "flip-left-right=0.25", seed=str(n))[0, 0, 0] for n in range(400)]
    assert 70 < sum(map(int, flips)) < 130
    gray = np.full((1, 1, 3), 100, np.uint8)
    levels = [ours(gray, "brightness=-0.2:0.2", seed=str(n))[0, 0, 0] for n in range(400)]
    assert 49 <= min(levels) < 53 < 147 < max(levels) <= 151


def test_transforms_run_as_written_and_resize_follows_the_last_that_moves(image):
    transforms = ["transpose", "central-crop=0.5", "standardize"]
    found = stored(noise(), "float32", transforms=transforms, resize="9x7", interpolation="nearest")
    cropped = image.central_crop(image.transpose(noise()), 0.5)
    expected = image.per_image_standardization(image.resize(cropped, (7, 9), "nearest"))
    assert np.allclose(found, expected, atol=1e-5)


def test_copies_differ_follow_the_seed_and_leave_held_out_splits_alone():
    source = {"train": class_folders("a", each=1), "val": class_folders("b", each=1)}
    options = {"transforms": ["brightness=-0.3:0.3", "random-crop=20"], "copies": 3}
    result, records = converted(source, **options)
    assert result.splits == {"train": 6, "val": 2}
    assert len({record["image"] for record in records}) == 8
    assert records[6:] == converted(source["val"])[1]
    assert noted(result, "leave val alone")
    assert converted(source, **options)[1] == records != converted(source, seed=1, **options)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transforms": "flip-left"}, 'did you mean "flip-left-right"'),
        ({"transforms": "central-crop=0"}, "expected central-crop=F"),
        ({"transforms": "brightness=40"}, "-1 to 1"),
        ({"transforms": "hue=0.2:0.1"}, "LO:HI"),
        ({"transforms": "normalize=1/0,0"}, "SCALE,OFFSET"),
        ({"transforms": "resize=0x5"}, "resize=WxH"),
        ({"transforms": "standardize"}, "--encoding raw --dtype float32"),
        ({"transforms": "crop-or-pad=99999"}, "--max-pixels"),
        ({"transforms": "transpose", "copies": 2}, "identical records"),
    ],
)
def test_a_wrong_transform_is_refused_before_the_source_is_read(options, message):
    with pytest.raises(UsageError, match=message):
        converted("nowhere", **options)
