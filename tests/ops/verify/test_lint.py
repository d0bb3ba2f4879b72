"""What `--lint` suspects: images that look the same, blank ones, odd boxes and unseen classes."""

from itertools import cycle

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, picture, tf_write
from tests.helpers.lookalikes import ALTERATIONS, altered
from tests.helpers.reading import deep_findings, detection, jpeg, pixels, png
from tfrec_cli import convert, count, verify
from tfrec_cli.core.diagnostics import QUALITY_CODES
from tfrec_cli.images.fingerprint import SIZE
from tfrec_cli.ops.checks.near import Search


def linted(dataset):
    return verify(dataset, lint=True, all_findings=True, workers=1).findings


def codes_in(records):
    return [found.code for found in linted(tf_write("a.tfrecord", records))]


def scene(seed):
    return picture(64, 48, seed).resize((320, 240), Image.BICUBIC)


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_an_altered_copy_is_found_in_its_split_and_in_another(kind):
    rng = np.random.default_rng(0)
    train = [*(encoded(scene(seed)) for seed in range(40)), altered(scene(3), kind, rng)]
    tf_write("set/train.tfrecord", [{"image": one} for one in train])
    tf_write("set/val.tfrecord", [{"image": altered(scene(9), kind, rng)}])
    assert deep_findings("set") == []
    assert [
        (f.code, f.path, f.record, f.twin["path"], f.twin["record"]) for f in linted("set")
    ] == [
        ("near-duplicate", "set/train.tfrecord", 40, "set/train.tfrecord", 3),
        ("near-leak", "set/train.tfrecord", 9, "set/val.tfrecord", 0),
    ]
    assert count("set", drop="lint", by="split").counts == {"train": 39, "val": 1}


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
def test_a_png_of_any_kind_looks_the_same_as_its_jpeg(mode):
    image = scene(0).convert("L").convert(mode) if mode == "I;16" else scene(0).convert(mode)
    files = encoded(scene(0)), encoded(scene(1)), encoded(image, "PNG")
    assert codes_in({"image": one} for one in files) == ["near-duplicate"]


def test_an_exact_copy_is_not_reported_twice():
    assert codes_in([{"image": jpeg()}] * 2) == ["duplicate"]


def test_bars_around_different_pictures_do_not_make_them_alike():
    framed = [Image.new("RGB", (320, 400)) for _ in range(20)]
    for seed, frame in enumerate(framed):
        frame.paste(scene(seed).point(lambda value: 128 + value // 3), (0, 80))
    assert codes_in({"image": encoded(frame)} for frame in framed) == []


def test_the_search_finds_copies_without_comparing_all_pairs(monkeypatch):
    rng, compared, compare = np.random.default_rng(0), [], Search._distances_of
    monkeypatch.setattr(
        Search, "_distances_of", lambda *given: compared.append(len(given[1])) or compare(*given)
    )
    waves = rng.normal(0, 25, (20_000, SIZE))
    waves[-200:] = waves[:200] + rng.normal(0, 5, (200, SIZE))
    prints, numbers = waves.clip(-127, 127).astype(np.int8), np.arange(len(waves))
    twins, _ = Search(prints, numbers, numbers, numbers * 0, numbers >= 0).twins()
    assert (twins[-200:] == numbers[:200]).sum() == (twins >= 0).sum() >= 198
    assert sum(compared) < len(waves)


def test_copies_of_real_photos_are_found_and_no_others(data):
    paths, rng = sorted(data.glob("photos/*.jpg")), np.random.default_rng(3)
    copies = [altered(Image.open(p), kind, rng) for p, kind in zip(paths, cycle(ALTERATIONS))]
    tf_write("a.tfrecord", [{"image": one} for one in (*(p.read_bytes() for p in paths), *copies)])
    others = [found for found in linted("a.tfrecord") if found.code not in QUALITY_CODES]
    gaps = [found.record - found.twin["record"] for found in others]
    assert set(gaps) == {len(paths)} and len(gaps) >= 0.97 * len(paths)


def test_fashion_mnist_does_not_flood_the_report(fashion_mnist):
    convert(fashion_mnist, "out")
    result = verify("out", lint=True)
    assert result.ok and 0 < sum(result.counts.values()) < result.records / 200


def test_only_a_picture_of_one_colour_is_blank():
    flat = np.full((200, 300, 3), (20, 90, 200), np.uint8)
    (dotted := flat.copy())[100, 100] = 255
    assert codes_in([{"image": encoded(Image.fromarray(flat))}]) == ["blank-image"]
    assert codes_in([{"image": png(flat[:4, :4])}]) == ["blank-image"]
    assert codes_in([{"image": png(dotted)}, {"image": png(pixels() // 16)}]) == []


@pytest.mark.parametrize(
    ("boxes", "labels", "codes"),
    [
        ([(0.1, 0.1, 0.6, 0.6), (0.11, 0.1, 0.6, 0.61)], [1, 1], ["duplicate-box"]),
        ([(0.1, 0.1, 0.6, 0.6), (0.11, 0.1, 0.6, 0.61)], [1, 2], []),
        ([(0.1, 0.1, 0.6, 0.6), (0.2, 0.1, 0.6, 0.6)], [1, 1], []),
        ([(0.5, 0.1, 0.5 + 2 / 48, 0.9)], [1], ["tiny-box"]),
        ([(0.5, 0.5, 0.5 + 4 / 48, 0.5 + 4 / 32)], [1], []),
    ],
)
def test_boxes_that_are_drawn_twice_or_too_small_to_see(boxes, labels, codes):
    assert codes_in([detection(0, boxes, label=labels, text=list(map(str, labels)))]) == codes


def test_a_class_that_only_the_test_set_has():
    tf_write("set/train.tfrecord", [{"image": jpeg(n), "label": n} for n in range(3)])
    tf_write("set/test.tfrecord", [{"image": jpeg(5), "label": 0}, {"image": jpeg(6), "label": 4}])
    assert [(f.code, f.path, f.record) for f in linted("set")] == [
        ("unseen-class", "set/test.tfrecord", 1)
    ]
    assert verify("set", lint=True, split="test").findings == []
