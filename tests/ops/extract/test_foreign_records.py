"""Records that TensorFlow wrote, with no manifest, extract to the right pictures and labels."""

import base64
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import contents, mean_difference, tf_write, tfrec
from tests.helpers.reading import (
    detection,
    extracted,
    extracted_pixels,
    jpeg,
    metadata,
    opened,
    pixels,
    png,
    same_arrays,
    sequence_example,
)
from tfrec_cli.core.errors import TfrecError

DIGITS = [pixels(28, 28, seed, "L") for seed in range(12)]
LABELS_STORED_AS = {
    "one-hot integers": lambda n: np.eye(10, dtype=int)[n].tolist(),
    "one-hot floats": lambda n: np.eye(10)[n].tolist(),
    "raw one-hot float64": lambda n: np.eye(10)[n].tobytes(),
    "raw one-hot float32": lambda n: np.eye(10, dtype="f4")[n].tobytes(),
    "raw one-hot int64": lambda n: np.eye(10, dtype="i8")[n].tobytes(),
    "raw one-hot uint8": lambda n: np.eye(10, dtype="u1")[n].tobytes(),
    "a raw int32": lambda n: np.int32(n).tobytes(),
    "a raw uint8": lambda n: bytes([n]),
    "a float": float,
}


def test_resized_raw_photos_come_back_unscrambled_under_a_name_template():
    photos = [pixels(512, 80, seed) for seed in range(4)]
    tf_write(
        "a.tfrecords", [{"img_raw": p.tobytes(), "label": n % 2} for n, p in enumerate(photos)]
    )
    result = tfrec("extract", "a.tfrecords", "-o", "out", "--name", "{index}_Label_{label}.jpg")
    assert "= 80,512,3 (guessed from the values; override with --shape" in result.stderr
    for number, photo in enumerate(photos):
        path = Path(f"out/{number}_Label_{number % 2}.jpg")
        assert path.read_bytes().startswith(b"\xff\xd8")
        assert mean_difference(opened(path), photo) < 5


def test_raw_photos_at_their_own_size_come_back_exactly():
    photos = [pixels(30 + 7 * n, 50 - 3 * n, n) for n in range(4)]
    sizes = [{"image_height": p.shape[0], "image_width": p.shape[1]} for p in photos]
    tf_write(
        "a.tfrecords",
        [{"image": p.tobytes(), "label": 0} | s for p, s in zip(photos, sizes, strict=True)],
    )
    assert extracted("a.tfrecords").notes == []
    assert same_arrays(extracted_pixels(), photos)


@pytest.mark.parametrize("keys", [("labels", "pixels"), ("label", "length")])
@pytest.mark.parametrize(
    ("store", "explained"),
    [
        (lambda digit: digit, "784 bytes = 784 uint8 values = 28,28,1"),
        (lambda digit: digit / 255, "6272 bytes = 784 float64 values = 28,28,1"),
        (lambda digit: digit.astype(float), "6272 bytes = 784 float64 values = 28,28,1"),
    ],
)
def test_mnist_layouts_come_back_and_are_explained(keys, store, explained):
    tf_write(
        "a.tfrecords", [{"image_raw": store(d).tobytes(), keys[0]: 7, keys[1]: 784} for d in DIGITS]
    )
    assert explained in extracted("a.tfrecords").notes[0]
    assert same_arrays(extracted_pixels(), DIGITS)
    assert metadata()[0] == {
        "file_name": "data/7/000000.png",
        "split": "data",
        "label": 7,
        keys[1]: 784,
    }


def test_a_subtracted_mean_is_added_back_and_float_masks_become_png():
    import scipy.io

    photos, mean = [pixels(seed=n) for n in range(3)], pixels(seed=9) / 2 + 40.25
    masks = [(photo[..., :1] > 128).astype("u1") * 3 for photo in photos]
    scipy.io.savemat("mean.mat", {"mean_img": mean})
    rest = {"height": 32, "width": 48, "name": "x", "label": 1}
    tf_write(
        "a.tfrecords",
        [
            {"image_raw": (photo - mean).tobytes(), "mask_raw": mask.astype(float).tobytes()} | rest
            for photo, mask in zip(photos, masks, strict=True)
        ],
    )
    extracted("a.tfrecords", add_mean="mean.mat:mean_img")
    assert same_arrays(extracted_pixels(), photos)
    assert same_arrays(extracted_pixels(column="mask"), masks)
    assert any("--add-mean undoes" in note for note in extracted("a.tfrecords", "plain").notes)


@pytest.mark.parametrize("stored_as", LABELS_STORED_AS)
def test_labels_are_read_however_they_are_stored(stored_as):
    store = LABELS_STORED_AS[stored_as]
    tf_write("a.tfrecord", [{"image": jpeg(n), "label": store(n)} for n in range(10)])
    extracted("a.tfrecord")
    assert [row["label"] for row in metadata()] == list(range(10))
    assert extracted("a.tfrecord", "chosen", where="label=3").records == 1


def test_text_labels_name_the_folders():
    tf_write("a.tfrecord", [{"image": jpeg(), "label": name} for name in ("cat", "猫")])
    extracted("a.tfrecord")
    assert [row["file_name"] for row in metadata()] == ["data/cat/000000.jpg", "data/猫/000001.jpg"]


def test_a_list_of_tags_is_not_taken_for_a_class():
    tf_write("a.tfrecord", [{"image": jpeg(), "labels": tags} for tags in ([4, 9], [2])])
    extracted("a.tfrecord")
    assert [(row.get("label"), row["labels"]) for row in metadata()] == [(None, [4, 9]), (None, 2)]


@pytest.mark.parametrize(
    "wrap",
    [
        bytes,
        repr,
        base64.b64encode,
        base64.urlsafe_b64encode,
        base64.encodebytes,
        lambda data: b"data:image/jpeg;base64," + base64.b64encode(data),
    ],
)
def test_encoded_images_are_found_under_any_key_and_in_any_wrapping(wrap):
    tf_write("a.tfrecord", [{"state/obs": wrap(jpeg()), "note": "a long caption " * 30}])
    extracted("a.tfrecord")
    assert Path("out/data/000000.jpg").read_bytes() == jpeg()


def test_lists_of_numbers_are_pictures_too():
    tf_write("a.tfrecord", [{"x": (digit / 255 - 0.5).ravel().tolist()} for digit in DIGITS])
    extracted("a.tfrecord")
    assert same_arrays(extracted_pixels(), DIGITS)


def test_each_frame_of_a_sequence_example_gets_a_file():
    tf_write("a.tfrecord", [sequence_example({"label": 1}, {"frames": [jpeg(0), jpeg(1)]})])
    extracted("a.tfrecord")
    assert contents("out/data/1") == {"000000-000.jpg": jpeg(0), "000000-001.jpg": jpeg(1)}


def test_a_colour_picture_under_a_masks_key_is_a_second_image():
    tf_write("a.tfrecord", [{"image": jpeg(), "label": png(pixels(seed=1))}])
    extracted("a.tfrecord", draw=True)
    assert list(contents("out/data")) == ["000000-image.jpg", "000000-label.png"]


def test_noise_lists_the_candidates_and_writes_nothing_until_told():
    noise = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), "u1")
    tf_write("a.tfrecord", [{"x": one.tobytes()} for one in noise])
    assert (
        "Shapes that fit are 32,32,3;" in tfrec("extract", "a.tfrecord", "-o", "out", code=1).stderr
    )
    assert not Path("out").exists()
    extracted("a.tfrecord", shape="32,32,3")
    assert same_arrays(extracted_pixels(), noise)


def test_a_shape_that_does_not_fit_is_an_error_that_says_so():
    tf_write("a.tfrecord", [{"x": pixels().tobytes()}])
    with pytest.raises(TfrecError, match="4608 uint8 values, which do not make the shape 10,10,3"):
        extracted("a.tfrecord", shape="10,10,3")


def test_one_bad_record_is_named_and_the_others_are_written():
    blobs = [pixels().tobytes(), pixels().tobytes()[:-5], pixels().tobytes()]
    tf_write("a.tfrecord", [{"image": blob, "height": 32, "width": 48} for blob in blobs])
    result = tfrec("extract", "a.tfrecord", "-o", "out", code=1)
    assert "record 1 at byte" in result.stderr
    assert "1 image could not be written" in result.stdout
    assert list(contents("out/data")) == ["000000.png", "000002.png"]


def test_a_damaged_image_is_written_as_it_is_and_noted():
    tf_write("a.tfrecord", [{"image": jpeg()}, {"image": jpeg()[:-40]}, {"image": b"<html>"}])
    assert extracted("a.tfrecord").faults == 2
    assert list(contents("out/data").values()) == [jpeg(), jpeg()[:-40], b"<html>"]


@pytest.mark.parametrize(
    "box", [(0.25, 0.25, 0.75, 0.75), (12, 8, 36, 24), (12.0, 8.0, 36.0, 24.0)]
)
def test_boxes_are_drawn_and_listed_in_place_whatever_their_unit(box):
    tf_write("a.tfrecord", [detection(boxes=[box], encoded=png(np.zeros((32, 48, 3), "u1")))])
    extracted("a.tfrecord", draw=True)
    assert metadata()[0]["objects"]["bbox"] == [[12, 8, 24, 16]]
    drawn = extracted_pixels()[0].any(axis=2)
    assert drawn[23, 13:35].all() and not drawn[26:].any() and not drawn[:, :10].any()
