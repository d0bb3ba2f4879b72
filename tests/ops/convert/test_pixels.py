import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.helpers.common import (
    encoded,
    manifest,
    mean_difference,
    picture,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tfrec,
    write,
)


def converted(*options):
    tfrec("convert", "photos", "-o", "out", "--no-shuffle", "--overwrite", *options)
    return tf_examples(shards("out"))


def pixels_of(record):
    if record["format"] != [b"raw"]:
        return tf_decode(record["image"][0], 0)
    flat = tensorflow().io.decode_raw(record["image"][0], record["dtype"][0].decode()).numpy()
    return flat.reshape(record["height"] + record["width"] + record["channels"])


@pytest.mark.parametrize(
    ("encoding", "stored", "tolerance"),
    [("keep", b"png", 0), ("png", b"png", 0), ("raw", b"raw", 0), ("JPEG", b"jpeg", 6)],
)
def test_encodings(encoding, stored, tolerance):
    write("photos/a.png", picture())
    (record,) = converted("--encoding", encoding)
    assert record["format"] == [stored]
    assert mean_difference(pixels_of(record), picture()) <= tolerance


def test_quality_applies_to_jpeg_sources_too():
    source = write("photos/a.jpg", encoded(picture(200, 200), quality=95))
    (record,) = converted("--encoding", "jpeg", "--quality", 30)
    assert len(record["image"][0]) < source.stat().st_size / 2


@pytest.mark.parametrize(
    ("options", "channels"),
    [
        ((), [1, 2, 3, 4]),
        (("--color", "rgb"), [3, 3, 3, 3]),
        (("--color", "gray"), [1, 1, 1, 1]),
        (("--encoding", "raw"), [3, 3, 3, 3]),
        (("--encoding", "raw", "--color", "keep"), [1, 2, 3, 4]),
        (("--encoding", "jpeg"), [1, 1, 3, 3]),
        (("--resize", 9), [1, 2, 3, 4]),
    ],
)
def test_color(options, channels):
    for mode in ("L", "LA", "RGB", "RGBA"):
        write(f"photos/{len(mode)}.png", picture(mode=mode))
    records = converted(*options)
    assert [record["channels"][0] for record in records] == channels
    assert [pixels_of(record).shape[2] for record in records] == channels


def test_gray_is_tensorflows_gray():
    write("photos/a.png", picture())
    expected = tensorflow().image.rgb_to_grayscale(np.asarray(picture()))
    assert mean_difference(pixels_of(converted("--color", "gray")[0]), expected) < 1


def test_resizing_keeps_the_colour_under_transparent_pixels():
    write("photos/a.png", Image.new("RGBA", (40, 40), (200, 100, 50, 0)))
    assert pixels_of(converted("--resize", 10)[0])[5, 5].tolist() == [200, 100, 50, 0]


def test_sixteen_bits_are_kept_or_scaled_and_never_clipped():
    values = np.linspace(0, 65535, 32 * 48).astype(np.uint16).reshape(32, 48)
    write("photos/a.png", Image.fromarray(values))
    assert (pixels_of(converted("--encoding", "raw")[0])[..., 0] == values >> 8).all()
    assert (
        pixels_of(converted("--encoding", "raw", "--dtype", "uint16")[0])[..., 0] == values
    ).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_is_applied_or_ignored(suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        write(
            f"photos/{orientation}.{suffix}",
            encoded(picture(), suffix.replace("jpg", "jpeg"), exif=exif),
        )
    applied, ignored = converted("--encoding", "png"), converted("--exif", "ignore")
    for orientation, turned, left in zip(range(1, 9), applied, ignored, strict=True):
        source = Image.open(f"photos/{orientation}.{suffix}")
        assert mean_difference(pixels_of(turned), ImageOps.exif_transpose(source)) == 0
        assert mean_difference(pixels_of(left), source) < 2


@pytest.mark.parametrize(
    ("fit", "reference"),
    [
        ("stretch", lambda image: image.resize((30, 40), Image.BILINEAR)),
        ("crop", lambda image: ImageOps.fit(image, (30, 40), Image.BILINEAR)),
        ("pad", lambda image: ImageOps.pad(image, (30, 40), Image.BILINEAR)),
        ("inside", lambda image: ImageOps.contain(image, (30, 40), Image.BILINEAR)),
    ],
)
def test_fits(fit, reference):
    write("photos/a.png", picture(120, 80))
    (record,) = converted("--resize", "30x40", "--fit", fit)
    assert mean_difference(pixels_of(record), reference(picture(120, 80))) < 0.5


@pytest.mark.parametrize(
    ("interpolation", "method"),
    [
        ("bilinear", "bilinear"),
        ("nearest", "nearest"),
        ("bicubic", "bicubic"),
        ("area", "area"),
        ("lanczos", "lanczos3"),
    ],
)
def test_interpolations_match_tensorflows(interpolation, method):
    write("photos/a.png", picture(123, 81))
    (record,) = converted("--resize", "41x27", "--interpolation", interpolation)
    expected = tensorflow().image.resize(
        np.asarray(picture(123, 81)), (27, 41), method, antialias=True
    )
    assert mean_difference(pixels_of(record), np.clip(expected, 0, 255)) <= (
        0 if method == "nearest" else 0.6
    )


@pytest.mark.parametrize(("size", "fit"), [(224, "stretch"), (100, "crop"), (50, "stretch")])
def test_reduced_decoding_of_real_photos_stays_close_to_a_full_decode(data, size, fit):
    tfrec(
        "convert", data / "photos", "-o", "out", "--resize", size, "--fit", fit, "--encoding", "raw"
    )
    differences = []
    for record in tf_examples(shards("out")):
        full = Image.open(data / "photos" / record["filename"][0].decode()).convert("RGB")
        expected = (
            ImageOps.fit(full, (size, size), Image.BILINEAR)
            if fit == "crop"
            else full.resize((size, size), Image.BILINEAR)
        )
        differences.append(mean_difference(pixels_of(record), expected))
    assert np.mean(differences) < 2


def test_nearest_never_decodes_at_reduced_scale():
    data = encoded(picture(400, 400))
    write("photos/a.jpg", data)
    (record,) = converted("--resize", 40, "--interpolation", "nearest", "--encoding", "raw")
    assert (pixels_of(record) == np.asarray(Image.open(io.BytesIO(data)))[5::10, 5::10]).all()


def test_raw_pictures_of_mixed_sizes_store_their_own_shapes():
    write("photos/a.jpg", picture(300, 200))
    write("photos/b.jpg", picture(300, 250, mode="L"))
    result = tfrec(
        "convert", "photos", "-o", "out", "--encoding", "raw", "--color", "keep", "--no-shuffle"
    )
    assert [pixels_of(record).shape for record in tf_examples(shards("out"))] == [
        (200, 300, 3),
        (250, 300, 1),
    ]
    assert manifest("out")["features"]["image"]["shape"] == [None, 300, None]
    assert "raw pixels will take about" in result.stderr
    assert "200 to 250" in tfrec("inspect", "out").stdout
