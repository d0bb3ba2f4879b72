"""What `inspect --html` shows, and how Chromium lays it out."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.browser import ask_chromium
from tests.helpers.common import encoded, mean_difference, picture, tf_write, tfrec, write
from tests.helpers.reading import detection, inspected, jpeg, pixels, png
from tfrec_cli import convert
from tfrec_cli.core.diagnostics import Finding

HOSTILE = "<script>document.title='run'</script>\x1b[2J\n\"'"


def page_of(dataset, **options):
    inspected(dataset, html="page.html", **options)
    return Path("page.html").read_text()


def part(page, name):
    return re.search(rf'id="{name}".*?(?=<div id=|</section>)', page, re.DOTALL)[0]


def pictures_in(text):
    found = re.findall(r'<img src="data:image/\w+;base64,([^"]*)', text)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(one)))) for one in found]


def counts_in(text):
    return re.findall(r'class="count" title="([^"]*)', text)


@pytest.fixture
def page():
    hostile = detection(text=[HOSTILE], filename=HOSTILE, xmax=[1.5]) | {HOSTILE: 1}
    tf_write("set/train.tfrecord", [hostile, detection(1, label=[2]) | {HOSTILE: 2}])
    tf_write("set/val.tfrecord", [detection(1, label=[2])])
    tfrec("inspect", "set", "--html", "page.html")
    return Path("page.html")


def test_the_page_is_one_file_with_pictures_charts_and_findings(page):
    html = page.read_text()
    assert set(re.findall(r'(?:src|href)="([^#,"][^,"]*)', html)) == {"data:image/png;base64"}
    titles = "Objects by class", "Image sizes", "Box sizes", "Objects an image", "Bytes by feature"
    assert all(title in html for title in (*titles, "box-range"))
    assert "<script" not in html and "url(" not in html and "\x1b" not in html


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_finding_has_its_picture_and_a_leak_has_both(compression):
    train = [{"image": png(pixels(seed=seed))} for seed in range(80)]
    train[70] = {"image": png(np.full((32, 48, 3), 77, np.uint8))}
    tf_write("set/train.tfrecord", train, compression)
    tf_write("set/val.tfrecord", [{"image": png(pixels(seed=60)[:, ::-1])}], compression)
    html = page_of("set")
    (blank,) = pictures_in(part(html, "warning-blank-image"))
    assert (blank == 77).all()
    first, second = pictures_in(part(html, "warning-near-leak"))
    assert np.array_equal(first, pixels(seed=60)) and np.array_equal(second, first[:, ::-1])


def test_an_image_that_does_not_decode_gives_the_cause_in_its_place():
    tf_write("a.tfrecord", [{"image": jpeg()}, {"image": b"<html>Not found</html>"}])
    shown = part(page_of("a.tfrecord"), "error-bad-image")
    assert not pictures_in(shown) and 'class="fault error"' in shown


def test_every_class_of_a_sorted_set_has_its_own_examples():
    shades = [(label, 7 * label) for label in range(30) for _ in range(5)]
    records = [{"image": png(np.full((8, 8), shade, "u1")), "label": n} for n, shade in shades]
    cards = part(page_of(tf_write("a.tfrecord", records)), "records").split('class="name"')[1:]
    assert len(cards) == 30
    for card in cards:
        label = int(re.match(r' title="(\d+)"', card)[1])
        assert [one[0, 0, 0] for one in pictures_in(card)] == [7 * label] * 4
        assert counts_in(card) == ["5 records of data"]


def test_an_object_is_shown_close_up_and_the_boxes_are_counted():
    scene = np.zeros((400, 800, 3), np.uint8)
    scene[40:80, 600:640] = 255
    record = detection(0, [(0.75, 0.1, 0.8, 0.2)], encoded=png(scene), width=800, height=400)
    html = page_of(tf_write("a.tfrecord", [record, detection(1, [])]))
    (close_up,) = pictures_in(part(html, "objects"))
    assert max(close_up.shape) < 60 and (close_up[..., 0] == 255).sum() == 40 * 40
    place = re.search(r"left: (.*?)%; top: (.*?)%; width: (.*?)%", part(html, "objects"))
    rows, columns = np.nonzero(close_up[..., 0])
    expected = np.array([columns.min(), rows.min(), 40]) / np.array(close_up.shape)[[1, 0, 1]]
    assert list(map(float, place.groups())) == pytest.approx(100 * expected, abs=0.1)
    assert "in pixels: 40 to 40, median 40." in html and "1 image with none" in html


def test_a_masks_classes_are_counted_and_each_is_tinted_alone():
    mask = np.zeros((32, 48), np.uint8)
    mask[:8], mask[8:12] = 1, 2
    write("set/images/a.png", picture()), write("set/masks/a.png", png(mask))
    convert("set/images", "out", masks="set/masks")
    shown = part(page_of("out"), "pixels")
    assert counts_in(shown) == [f"{rows * 48} pixels of data" for rows in (20, 8, 4)]
    for value, tinted in enumerate(pictures_in(shown)):
        assert np.array_equal((tinted != pixels()).any(2), mask == value)


def test_numeric_features_get_histograms_that_count_every_value():
    scores = [*np.random.default_rng(0).normal(size=99).tolist(), float("nan")]
    records = [{"age": n % 4, "score": one, "year": 2020} for n, one in enumerate(scores)]
    age, score = part(page_of(tf_write("a.tfrecord", records)), "numbers").split("<h3>")[1:]
    assert re.findall(r'<i title="([^"]*)', age) == [f"{n}: 25" for n in range(4)]
    expected, _ = np.histogram(np.float32(scores[:99]), 32)
    assert list(map(int, re.findall(r': (\d+)" style', score))) == expected.tolist()
    assert "1 not finite" in score


@pytest.mark.parametrize("values", [[-(2**63), 2**63 - 1], [3e38, -3e38], [1e-45, 0.0]])
def test_extreme_numbers_get_a_histogram(values):
    html = page_of(tf_write("a.tfrecord", [{"n": value} for value in values]))
    assert sum(map(int, re.findall(r': (\d+)" style', part(html, "numbers")))) == 2


def test_a_sample_does_not_claim_that_training_lacks_a_class():
    tf_write("set/train.tfrecord", [{"image": jpeg(n), "label": n // 10} for n in range(20)])
    tf_write("set/val.tfrecord", [{"image": jpeg(n), "label": 1} for n in range(20, 40)])
    assert "unseen-class" not in page_of("set", limit=10)


def test_twelve_bits_in_a_sixteen_bit_file_are_not_shown_black():
    deep = pixels(mode="L")[..., 0].astype(np.uint16) * 16
    (shown,) = pictures_in(page_of(tf_write("a.tfrecord", [{"image": png(deep)}])))
    assert shown.max() > 230


def test_a_large_photo_is_shrunk_and_still_looks_like_itself():
    photo = picture(75, 50).resize((1500, 1000))
    (shown,) = pictures_in(page_of(tf_write("a.tfrecord", [{"image": encoded(photo)}])))
    assert shown.shape[1] == 560 and mean_difference(shown, photo.resize(shown.shape[1::-1])) < 3


@pytest.mark.slow
def test_chromium_decodes_every_picture_and_keeps_keys_as_text(page):
    title, scripts, widths, keys = ask_chromium(
        page,
        """return [page.title, all("script").length, all("img").map(one => one.naturalWidth),
                   all("code").map(one => one.textContent)]""",
    )
    assert (title, scripts, set(widths)) == ("set - tfrec inspect", 0, {48})
    assert any(key.startswith("<script>document.title=") for key in keys)


@pytest.mark.slow
def test_a_click_enlarges_a_pair_and_names_its_boxes(page):
    before, after, again = ask_chromium(
        page,
        """const view = all("#error-split-leak .view")[0];
        const state = () => ({pictures: [...view.querySelectorAll("img")].map(box),
                              caption: box(view.querySelector("i b")).width});
        return [state(), (view.click(), state()), (view.click(), state())]""",
    )
    left, right = after["pictures"]
    assert left["width"] > 500 and left["right"] <= right["left"] and right["right"] <= 1280
    assert left["width"] / left["height"] == pytest.approx(1.5, abs=0.01)
    assert (before["caption"], after["caption"] > 0) == (0, True)
    assert again["pictures"][0]["width"] == before["pictures"][0]["width"] < 250


@pytest.mark.slow
def test_dark_mode_has_light_text_on_a_dark_ground(page):
    question = """const style = frames[0].getComputedStyle(page.body);
        return [style.color, style.backgroundColor].map(one => +one.match(/\\d+/)[0])"""
    (ink, paper), (dark_ink, dark_paper) = (ask_chromium(page, question, dark=d) for d in (0, 1))
    assert max(ink, dark_paper) < 50 and min(paper, dark_ink) > 200


FIT = """const root = page.documentElement, tops = all("img").map(one => box(one).bottom);
    return [root.scrollWidth - root.clientWidth, Math.min(...tops), all(".classes img").length]"""


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_a_thousand_classes_fit_the_width_and_pictures_come_first(width):
    names = [f"{n}_{'long' * 20}" for n in range(1000)]
    records = [{"image": jpeg(n, 160, 120), "label": name} for n, name in enumerate(names)]
    assert len(page_of(tf_write(f"{'long' * 30}.tfrecord", records))) < 12_000_000
    overflow, first_picture, examples = ask_chromium("page.html", FIT, width, 740)
    assert (overflow, examples) == (0, 1000) and first_picture < 740


@pytest.mark.parametrize("name", ["coco_tiny2017", "folders_clothing", "seg_voc_labelme"])
def test_real_sets_have_pictures_on_a_phones_first_screen(data, name):
    convert(data / "sets" / name, "out", workers=1)
    page_of("out")
    overflow, first_picture, examples = ask_chromium("page.html", FIT, 360, 740)
    assert overflow == 0 and first_picture < 740 and examples >= 8


def test_outliers_that_are_not_shown_are_listed_by_the_model(monkeypatch):
    def judge(check, contents, findings, *_):
        outlier = Finding("outlier", "warning", "a.tfrecord", 0, 0, "it is like no other")
        findings.extend([outlier] * 201)

    monkeypatch.setattr("tfrec_cli.ops.inspect.command.check_whole_dataset", judge)
    page = page_of(tf_write("a.tfrecord", [{"image": jpeg(0)}]))
    assert "tfrec verify --model NAME --all-findings lists all 201." in page
