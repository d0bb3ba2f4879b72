"""Each channel's mean and standard deviation, against NumPy on what TensorFlow decodes."""

import numpy as np
import pytest

from tests.helpers.common import encoded, picture, tf_decode, tf_write, tfrec_json
from tests.helpers.reading import inspected, pixels, png, sequence_example
from tfrec_cli.ops.inspect import channels


def assert_figures(images, arrays):
    values = np.concatenate([one.reshape(-1, one.shape[2]) for one in arrays]).astype(float)
    assert images["measured"] == len(arrays)
    assert images["mean"] == pytest.approx(np.nanmean(values, 0), rel=1e-6)
    assert images["std"] == pytest.approx(np.nanstd(values, 0), rel=1e-5)


@pytest.mark.parametrize(
    ("modes", "count"),
    [(["RGB"], 3), (["L"], 1), (["RGBA"], 4), (["L", "RGB", "RGBA", "LA"], 3), (["L", "LA"], 1)],
)
def test_every_pixel_counts_once_whatever_the_sizes_and_modes(modes, count):
    files = [encoded(picture(20 + 9 * n, 30, n, modes[n % len(modes)]), "PNG") for n in range(8)]
    images = inspected(tf_write("a.tfrecord", [{"image": one} for one in files])).images
    assert_figures(images, [tf_decode(one, count) for one in files])


def test_every_frame_of_a_video_counts():
    frames = [pixels(seed=n) // (n + 1) for n in range(3)]
    tf_write("a.tfrecord", [sequence_example({}, {"frames": list(map(png, frames))})])
    assert_figures(inspected("a.tfrecord").images, frames)


def test_sixteen_bits_are_kept_unless_they_are_mixed_with_eight():
    shallow = pixels(mode="L")
    deep = {"image": png(shallow[..., 0].astype(np.uint16) * 257)}
    assert_figures(inspected(tf_write("a.tfrecord", [deep])).images, [shallow * 257.0])
    mixed = tf_write("b.tfrecord", [deep, {"image": png(shallow[..., 0])}])
    assert_figures(inspected(mixed).images, [shallow] * 2)


def test_raw_floats_far_from_zero_keep_their_digits_and_nan_is_left_out():
    arrays = [np.dstack([pixels(seed=n)] * 2) / 255 + 1e7 for n in range(3)]
    arrays[0][0, 0, 0] = np.nan
    for one in arrays:
        one[..., 5] = np.nan
    tf_write("a.tfrecord", [{"image": one.tobytes()} for one in arrays])
    images = tfrec_json("inspect", "a.tfrecord", "--shape", "32,48,6", "--dtype", "float64")[
        "images"
    ]
    assert images["mean"].pop() is images["std"].pop() is None
    assert_figures(images, [one[..., :5] for one in arrays])


@pytest.mark.slow
def test_a_part_is_drawn_from_all_of_a_sorted_set_and_limit_takes_all(monkeypatch):
    monkeypatch.setattr(channels, "_MOST_IMAGES", 200)
    for part, shade in enumerate((0, 200)):
        records = [{"image": png(np.full((8, 8), shade + n // 20, "u1"))} for n in range(1000)]
        tf_write(f"set/{part}.tfrecord", records)
    images = inspected("set").images
    assert 150 < images["measured"] < 250 and images["mean"] == pytest.approx([124.5], abs=20)
    images = inspected("set", limit=2000).images
    assert (images["measured"], images["mean"]) == (2000, [124.5])
