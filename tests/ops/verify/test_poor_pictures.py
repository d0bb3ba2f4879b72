"""Blurry, dark, washed-out and oddly sized pictures, judged by the rest of their dataset."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers.common import encoded, picture, problems, tf_write, write
from tests.helpers.lookalikes import SPOILINGS
from tests.helpers.reading import png
from tfrec_cli import convert, count, shard, verify
from tfrec_cli.core.diagnostics import QUALITY_CODES


def scene(seed, size=(240, 180)):
    rng, image = np.random.default_rng(seed), picture(48, 36, seed).resize(size)
    for shade in (30, 200):
        left, top = rng.uniform(0.1, 0.6, 2) * size
        corners = left, top, left + size[0] / 4, top + size[1] / 4
        ImageDraw.Draw(image).rectangle(corners, (shade,) * 3)
    return image


def dimmed(image):
    return image.point(lambda value: value // 6)


def poor(dataset):
    findings = verify(dataset, lint=True, all_findings=True).findings
    return [(one.code, one.record) for one in findings if one.code in QUALITY_CODES]


def poor_among(images, **columns):
    rows = zip(map(encoded, images), *columns.values(), strict=True)
    return poor(
        tf_write("a.tfrecord", [dict(zip(("image", *columns), r, strict=True)) for r in rows])
    )


@pytest.mark.parametrize("kind", SPOILINGS)
def test_a_spoilt_picture_gets_its_code_and_can_be_dropped(kind):
    code, spoil = SPOILINGS[kind]
    spoilt = spoil(scene(99), np.random.default_rng(0))
    assert poor_among([*map(scene, range(30)), spoilt]) == [(code, 30)]
    assert shard("a.tfrecord", "out", drop="lint").records == 30
    assert [row["code"] for row in problems("out")] == [code]


def test_a_dark_dataset_class_or_split_is_ordinary():
    assert poor_among(map(dimmed, map(scene, range(30)))) == []
    mixed = [*map(scene, range(95)), *map(dimmed, map(scene, range(95, 100)))]
    assert len(poor_among(mixed)) == 5
    assert poor_among(mixed, label=[0] * 95 + [1] * 5) == []
    for split, images in (("train", mixed[:95]), ("val", mixed[95:])):
        tf_write(f"ds/{split}.tfrecord", [{"image": encoded(one)} for one in images])
    assert poor("ds") == []


def test_a_few_pictures_are_no_standard():
    assert poor_among([*map(scene, range(10)), dimmed(scene(99))]) == []


def test_one_size_among_nearly_all_makes_another_odd():
    assert poor_among([*map(scene, range(60)), scene(99, (250, 180))]) == [("odd-size", 60)]
    assert poor_among(scene(n, (240 + n % 2 * 10, 180)) for n in range(60)) == []


def test_the_worst_come_first_with_a_score():
    dark = [scene(n).point(lambda value, n=n: value // n) for n in (4, 12, 7)]
    poor_among([*map(scene, range(20, 80)), *dark])
    found = verify("a.tfrecord", lint=True).findings
    assert [one.record for one in found] == [61, 62, 60]
    assert 1 > found[0].score > found[1].score > found[2].score > 0.4


STORED = {
    "raw": lambda a: {"image": a.tobytes(), "height": 30, "width": 40},
    "planar": lambda a: {"image": a.transpose(2, 0, 1).tobytes(), "shape": [3, 30, 40]},
    "floats": lambda a: {"image": (a / np.float32(127.5) - 1).tobytes(), "height": 30, "width": 40},
    "12 bits": lambda a: {"image": png(a[..., 1].astype(np.uint16) * 16)},
}


@pytest.mark.parametrize("form", STORED)
def test_any_form_of_pixels_is_judged_alike_by_block_and_by_record(form, monkeypatch):
    images = [scene(seed, (40, 30)) for seed in range(100)]
    images[0], images[50] = Image.new("RGB", (40, 30)), dimmed(images[50])
    images[70] = images[3].point(lambda value: value * 0.9)
    path = tf_write("a.tfrecord", [STORED[form](np.asarray(one)) for one in images])
    found = verify(path, lint=True).findings
    assert {(one.code, one.record) for one in found} == {
        ("blank-image", 0),
        ("dark-image", 50),
        ("near-duplicate", 70),
    }
    monkeypatch.setattr("tfrec_cli.records.block._FEWEST_FOR_COLUMNS", 1000)
    assert verify(path, lint=True).findings == found


def test_an_append_is_judged_with_the_old_records():
    for seed in range(30):
        write(f"old/{('cat', 'dog')[seed % 2]}/{seed}.jpg", scene(seed))
    write("new/cat/good.jpg", scene(98)), write("new/cat/dark.jpg", dimmed(scene(99)))
    convert("old", "ds")
    convert("new", "ds", append=True, from_="folders", drop="dark-image")
    assert (count("ds"), count("ds", where="filename=cat/good.jpg")) == (31, 1)


def test_real_photos_that_were_spoilt_are_found_and_few_others(data):
    paths, rng = sorted(data.glob("photos/*.jpg")), np.random.default_rng(0)
    images = [Image.open(path).convert("RGB") for path in paths]
    for number, (_, spoil) in enumerate(SPOILINGS.values()):
        images[number] = spoil(images[number], rng)
    flagged = {record for _, record in poor_among(images)}
    assert len(flagged & set(range(8))) >= 7 and len(flagged - set(range(8))) <= 2
