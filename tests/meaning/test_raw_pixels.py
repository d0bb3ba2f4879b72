"""The dtype and shape of raw pixels come back from the bytes, and other numbers give no picture."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.reading import pixels
from tfrec_cli.core.errors import SampleError
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.records.example import Example, Feature

STORED_AS = {
    "uint8": lambda a: a,
    "uint16, unscaled": lambda a: a.astype("u2"),
    "uint16, times 257": lambda a: a.astype("u2") * 257,
    "int16, centred": lambda a: a.astype("i2") - 128,
    "int64": lambda a: a.astype("i8"),
    "float16, 0 to 1": lambda a: (a / 255).astype("f2"),
    "float32, 0 to 1": lambda a: (a / 255).astype("f4"),
    "float32, less a mean": lambda a: (a - 117.37).astype("f4"),
    "float64": lambda a: a.astype("f8"),
    "float64, less a mean": lambda a: a - 117.37,
}
MODES = {"gray": "L", "rgb": "RGB", "rgba": "RGBA", "planar": "RGB"}
NOT_PICTURES = {
    "noise": lambda rng, n: rng.integers(0, 256, n, "u1"),
    "embedding": lambda rng, n: rng.normal(size=n).astype("f4"),
    "embedding after a ReLU": lambda rng, n: np.maximum(rng.normal(size=n), 0).astype("f4"),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum().astype("f4"),
    "one-hot": lambda rng, n: (np.arange(n) == rng.integers(n)).astype("f4"),
    "padded tokens": lambda rng, n: rng.integers(1, 30000, n) * (np.arange(n) < rng.integers(n)),
    "tone": lambda rng, n: np.sin(np.arange(n) * 0.41) + rng.normal(0, 0.02, n),
}


def record(array, *, planar=False, **numbers):
    data = (array.transpose(2, 0, 1) if planar else array).tobytes()
    features = {key: Feature("int64", np.ravel(one).tolist()) for key, one in numbers.items()}
    return Example({"x": Feature("bytes", [data])} | features)


def view_of(examples, **overrides):
    return resolve(examples, Declared(), Overrides(**overrides))


def assert_recovered(examples, arrays):
    (field,) = view_of(examples).images
    for example, array in zip(examples, arrays, strict=True):
        found = field.pixels(example, field.items(example)[0])
        assert (found.dtype, found.shape) == (array.dtype, array.shape)
        assert np.array_equal(found, array)
    return field


@pytest.mark.parametrize("sized", [False, True])
@pytest.mark.parametrize("layout", MODES)
@pytest.mark.parametrize("stored_as", STORED_AS)
def test_every_dtype_and_channel_order_is_recovered(stored_as, layout, sized):
    arrays = [STORED_AS[stored_as](pixels(53, 44, seed, MODES[layout])) for seed in range(6)]
    if layout == "planar":  # as in photos, the channels resemble each other
        arrays = [
            STORED_AS[stored_as](pixels(53, 44, s, "L") // 2 + pixels(53, 44, s + 9) // 4)
            for s in range(6)
        ]
    sizes = {"height": 44, "width": 53} if sized else {}
    assert_recovered([record(one, planar=layout == "planar", **sizes) for one in arrays], arrays)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_sizes_from_20_to_200_are_recovered(mode):
    drawn = np.random.default_rng(0).integers(20, 201, (20, 2)).tolist()
    for width, height in [(20, 20), (20, 200), (200, 20), (200, 200), *drawn]:
        arrays = [pixels(width, height, seed, mode) for seed in range(8)]
        assert_recovered([record(one) for one in arrays], arrays)


@pytest.mark.parametrize("size", [(63, 53), (51, 167), (150, 127), (96, 115)])
def test_smooth_gray_is_not_taken_for_colour_a_third_as_wide(size):
    arrays = [pixels(*size, seed, "L") for seed in range(8)]
    assert assert_recovered([record(one) for one in arrays], arrays).shape[:3] == (*size[::-1], 1)


@pytest.mark.parametrize("layout", MODES)
@pytest.mark.parametrize("size", [(512, 80), (173, 211), (28, 28), None])
def test_real_photos_are_recovered(data, size, layout):
    photos = [
        Image.open(path).convert(MODES[layout]) for path in sorted(data.glob("photos/*.jpg"))[:12]
    ]
    arrays = [np.atleast_3d(photo.resize(size) if size else photo) for photo in photos]
    assert_recovered([record(one, planar=layout == "planar") for one in arrays], arrays)


@pytest.mark.parametrize("stored_as", STORED_AS)
def test_fashion_mnist_is_recovered(fashion_mnist, stored_as):
    with gzip.open(fashion_mnist / "t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 20 * 784)[16:], "u1").reshape(-1, 28, 28, 1)
    arrays = [STORED_AS[stored_as](image) for image in images]
    assert_recovered([record(one) for one in arrays], arrays)


@pytest.mark.parametrize("kind", NOT_PICTURES)
@pytest.mark.parametrize("length", [256, 784, 2048, 3072, 49152])
@pytest.mark.parametrize("records", [1, 20])
def test_other_numbers_give_no_picture(kind, length, records):
    rng = np.random.default_rng(length)
    view = view_of([record(NOT_PICTURES[kind](rng, length)) for _ in range(records)])
    assert view.images == []
    assert "no layout clearly wins" in view.undecided[0]


def test_gray_stored_as_colour_keeps_three_channels():
    arrays = [pixels(40, 30, seed, "L").repeat(3, axis=2) for seed in range(4)]
    assert_recovered([record(one) for one in arrays], arrays)


def test_upright_and_sideways_photos_of_one_length_are_told_apart():
    arrays = [pixels(*size, seed) for seed, size in enumerate([(120, 90)] * 20 + [(90, 120)])]
    assert "the sizes vary" in assert_recovered([record(one) for one in arrays], arrays).guess


def test_a_later_record_of_another_size_gets_its_own_guess():
    (field,) = view_of([record(pixels(seed=seed)) for seed in range(4)]).images
    late = record(pixels(120, 90))
    assert field.pixels(late, field.items(late)[0]).shape == (90, 120, 3)


@pytest.mark.parametrize(
    "sizes",
    [
        {"rows": 32, "cols": 48},
        {"img_h": 32, "img_w": 48, "depth": 3},
        {"image/height": 32, "image/width": 48},
        {"image_shape": [32, 48, 3]},
    ],
)
def test_size_features_go_by_many_names_and_need_no_guess(sizes):
    noise = np.random.default_rng(0).integers(0, 256, (32, 48, 3), "u1")
    assert not assert_recovered([record(noise, **sizes)], [noise]).guessed


def test_a_shape_feature_can_put_the_channels_first():
    assert_recovered([record(pixels(), planar=True, shape=[3, 32, 48])], [pixels()])


def test_planes_are_noticed_beside_a_full_set_of_size_features():
    example = record(pixels(), planar=True, height=32, width=48, channels=3)
    assert "one channel after another" in assert_recovered([example], [pixels()]).guess


def test_swapped_size_features_are_noticed():
    field = assert_recovered([record(pixels(), height=48, width=32)], [pixels()])
    assert '"height" and "width" seem to be swapped' in field.guess


def test_size_features_of_the_photo_before_a_resize_are_passed_over():
    arrays = [pixels(seed=seed) for seed in range(4)]
    assert_recovered([record(one, height=375, width=500) for one in arrays], arrays)


def test_the_users_word_beats_the_guess():
    example = record(pixels())
    (field,) = view_of([example], shape="24,32,3", dtype="uint16").images
    assert field.pixels(example, field.items(example)[0]).shape == (24, 32, 3)
    assert not field.guessed


@given(st.lists(st.binary(min_size=1, max_size=12), min_size=1, max_size=3), st.integers(1, 300))
def test_any_bytes_give_a_picture_or_a_refusal_and_no_warning(pieces, repeats):
    examples = [record(np.frombuffer(piece * repeats, "u1")) for piece in pieces]
    view = view_of(examples, image_key="x")
    assert bool(view.images) != bool(view.undecided)
    for field in view.images:
        try:
            assert field.viewable(field.pixels(examples[0], pieces[0] * repeats)) is not None
        except SampleError as error:
            assert str(error)


def test_a_named_feature_that_begins_like_another_file_is_refused_with_the_cause():
    examples = [record(np.frombuffer(b"\x93NUMPY" * 2, "u1"))]
    (cause,) = view_of(examples, image_key="x").undecided
    assert "no picture; --shape" in cause
    assert view_of(examples, image_key="x", shape="2,2,3").images


def test_a_grainy_photo_with_pale_colours_keeps_three_channels():
    grain = np.random.default_rng(0).integers(0, 60, (90, 120, 1), "u1")
    array = pixels(120, 90, mode="L") // 2 + grain + np.array([14, 7, 0], "u1")
    array[1::2] = array[::2] + 1
    assert_recovered([record(array)], [array])
