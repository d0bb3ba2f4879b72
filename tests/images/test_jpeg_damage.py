"""JPEGs that decode although they are damaged, in `convert` and in `verify --deep`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, picture, problems, tf_decode, tf_write, write
from tests.helpers.jpegdamage import DAMAGES, damaged
from tests.helpers.reading import deep_findings
from tfrec_cli import TfrecError, convert, verify

PHOTO = encoded(picture(256, 192), quality=90)
SCAN = PHOTO.index(b"\xff\xda")
HARMLESS = {
    "before the scan": PHOTO[:SCAN] + b"junk" + PHOTO[SCAN:],
    "padding": PHOTO[:-2] + bytes(300) + PHOTO[-2:],
    "version": PHOTO.replace(b"JFIF\0\1", b"JFIF\0\2"),
}


def codes_for(*files):
    tf_write("a.tfrecord", [{"image/encoded": one} for one in files])
    return [found.code for found in deep_findings("a.tfrecord", all_findings=True)]


@pytest.mark.parametrize("options", [{}, {"resize": 64}, {"encoding": "png"}])
@pytest.mark.parametrize("kind", DAMAGES)
def test_lost_pixels_are_an_error_and_a_bad_sample(kind, options):
    data = damaged(PHOTO, kind, 1024, np.random.default_rng(1))
    assert not np.array_equal(tf_decode(data), tf_decode(PHOTO))
    assert codes_for(data) == ["corrupt-jpeg"]
    write("in/a.jpg", data), write("in/b.jpg", PHOTO)
    for check in ("decode", "strict"):
        with pytest.raises(TfrecError, match=r"a\.jpg.*lost"):
            convert("in", "out", check=check, **options)
    assert convert("in", "out", on_error="skip", **options).records == 1
    assert [(row["action"], row["code"]) for row in problems("out")] == [
        ("skipped", "corrupt-jpeg")
    ]
    assert convert("in", "dropped", drop="corrupt-jpeg", **options).records == 1


@pytest.mark.parametrize("data", HARMLESS.values(), ids=HARMLESS)
def test_a_whole_picture_is_only_a_warning_and_hides_no_damage(data):
    assert np.array_equal(tf_decode(data), tf_decode(PHOTO))
    assert codes_for(data) == ["odd-jpeg"] and verify("a.tfrecord", deep=True).ok
    write("in/a.jpg", data)
    assert convert("in", "out", check="strict").records == 1
    assert codes_for(data[:3000] + data[5000:]) == ["corrupt-jpeg"]


@pytest.mark.parametrize("settings", [{}, {"optimize": True}, {"progressive": True}])
def test_flat_and_regular_pictures_are_not_taken_for_zeroed_ones(settings):
    down, across = np.indices((384, 384))
    patterns = [down * 0, down * 0 + 128, across % 2 * 255, (across + down) % 8 * 9, across // 2]
    images = [Image.fromarray(one.astype(np.uint8)) for one in patterns]
    images += [image.convert("RGB") for image in images]
    files = {encoded(one, quality=q, **settings) for one in images for q in (20, 75, 100)}
    assert codes_for(*files) == []


@pytest.mark.parametrize(
    ("kind", "is_progressive"), [*((kind, False) for kind in DAMAGES), ("zeroed", True)]
)
def test_damage_to_real_photos_is_caught(data, kind, is_progressive):
    paths, rng = sorted(data.glob("photos/*.jpg")), np.random.default_rng(5)
    photos = [path.read_bytes() for path in paths]
    if is_progressive:
        photos = [encoded(Image.open(path), quality=90, progressive=True) for path in paths]
    assert codes_for(*photos) == []
    found = codes_for(*(damaged(one, kind, 512, rng) for one in photos))
    assert found.count("corrupt-jpeg") + found.count("bad-image") >= 0.95 * len(photos) > 0


@pytest.mark.parametrize("settings", [{"restart_marker_blocks": 4}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_cut_between_restart_markers_is_found(settings, mode):
    data = encoded(picture(200, 150, mode=mode), quality=90, **settings)
    cuts = [data[: len(data) * share // 100] + b"\xff\xd9" for share in range(30, 90)]
    assert codes_for(*cuts) == ["corrupt-jpeg"] * len(cuts)
    assert codes_for(data[:20] + b"odd" + data[20:]) == ["odd-jpeg"]


def test_images_that_are_copied_from_records_are_checked():
    codes_for(PHOTO, PHOTO[:3000] + PHOTO[5000:])
    write("in/a.jpg", PHOTO), write("in/b.jpg", PHOTO[:3000] + PHOTO[5000:])
    convert("in", "walked", check="structure")
    for source in ("a.tfrecord", "walked"):
        with pytest.raises(TfrecError, match=r"lost.*--check structure"):
            convert(source, "out")
        assert convert(source, "out", on_error="skip").records == 1
        assert verify("out", deep=True).ok
        assert convert(source, "copy", check="structure").records == 2
        assert convert(source, "clean", drop="errors").records == 1
        for made in ("out", "copy", "clean"):
            shutil.rmtree(made)
