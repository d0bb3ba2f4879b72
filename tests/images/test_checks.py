"""Whatever tfrec stores, TensorFlow decodes to the right picture; the rest is refused by name."""

import csv
import io
import random
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.helpers import sweeps
from tests.helpers.common import (
    class_folders,
    encoded,
    mean_difference,
    picture,
    problems,
    shards,
    tensorflow,
    tf_decode,
    tf_examples,
    tfrec,
    write,
)
from tfrec_cli.core.errors import SampleError
from tfrec_cli.images import jpeg, probe

JPEG = encoded(picture())
SOUND = [
    JPEG,
    encoded(picture(), progressive=True),
    encoded(picture(mode="L"), restart_marker_blocks=2),
    encoded(picture(), "PNG"),
    encoded(picture(mode="P"), "PNG"),
]


def expected_picture(path):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        return np.repeat((np.asarray(image) >> 8)[..., None], 3, axis=2)
    return np.asarray(image.convert("RGBA"))[..., :3]


def convert_and_compare(folder, *options):
    """Return the names that were refused, having checked every other picture."""
    tfrec("convert", folder, "-o", "out", "--on-error", "skip", "--overwrite", *options)
    stored = {record["filename"][0].decode(): record for record in tf_examples(shards("out"))}
    for name, record in stored.items():
        pixels = tf_decode(record["image"][0])
        assert pixels.shape == (record["height"][0], record["width"][0], 3), name
        assert tf_decode(record["image"][0], 0).shape[2] == record["channels"][0], name
        if name in ("anccrc.png", "bigtext.png"):  # Pillow refuses their metadata
            assert mean_difference(pixels, tf_decode((folder / name).read_bytes())) == 0
        else:
            tolerance = 0 if record["format"] == [b"png"] else 3
            assert mean_difference(pixels, expected_picture(folder / name)) <= tolerance, name
    refused = {path.name for path in folder.iterdir()} - stored.keys()
    if refused:
        rows = [row for row in problems("out") if row["action"] == "skipped" and row["message"]]
        assert {row["path"].rpartition("/")[2] for row in rows} == refused
    return refused


@pytest.mark.parametrize("encoding", ["keep", "png"])
@pytest.mark.parametrize(
    ("name", "refused"),
    [
        ("fmt_pngsuite", set()),
        ("fmt_bmpsuite", {"rgb32bf.bmp"}),
        ("fmt_twelvemonkeys_jpeg", set()),
        ("fmt_exif_orientation", set()),
    ],
)
def test_real_format_suites(data, name, refused, encoding):
    assert convert_and_compare(data / "sets" / name, "--encoding", encoding) == refused


def test_real_edge_cases(data):
    with open(data / "image_edge_cases.tsv") as file:
        verdicts = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    unreadable = {
        name for name, row in verdicts.items() if row["tensorflow"] == row["pillow"] == "fails"
    }
    damaged = {
        "cut1.png",
        "idatcrc.png",
        "iendcrc.png",
        "noiend.png",
        "shortidat.png",
        "unkcrit.png",
        "noeoi_pad.jpg",
        "half_eoi.jpg",
        "prog_half_eoi.jpg",
        "zerohole.jpg",
    }
    assert convert_and_compare(data / "image_edge_cases") == unreadable | damaged


@pytest.mark.parametrize(
    "options",
    [
        ("--resize", 20),
        ("--resize", "30x9", "--fit", "pad", "--encoding", "jpeg", "--color", "gray"),
    ],
)
@pytest.mark.parametrize(
    "name", ["sets/fmt_pngsuite", "sets/fmt_twelvemonkeys_jpeg", "image_edge_cases"]
)
def test_every_real_format_can_be_resized(data, name, options):
    tfrec("convert", data / name, "-o", "out", "--on-error", "skip", *options)
    records = tf_examples(shards("out"))
    drawings = "jpeg" in options  # one picture of the suite is all in its alpha channel
    assert len(records) == {"sets/fmt_pngsuite": 161 - drawings, "image_edge_cases": 65}.get(
        name, 6
    )
    assert {tf_decode(r["image"][0]).shape for r in records} == {
        (20, 20, 3) if options[1] == 20 else (9, 30, 3)
    }


@pytest.mark.parametrize("options", [(), ("--resize", 100), ("--resize", "90x40", "--fit", "crop")])
def test_real_photos_come_out_upright(data, options):
    tfrec("convert", data / "sets/fmt_exif_orientation", "-o", "out", *options)
    pictures = {r["filename"][0]: tf_decode(r["image"][0]) for r in tf_examples(shards("out"))}
    for number in range(9):
        upright = pictures[b"Landscape_1.jpg"]
        assert mean_difference(pictures[b"Landscape_%d.jpg" % number], upright) < 5


@sweeps.examples(400)
@given(st.sampled_from(SOUND), st.integers(0, 2**32))
def test_a_file_that_passes_the_checks_decodes_in_tensorflow(original, seed):
    chance, data = random.Random(seed), bytearray(original)
    start = chance.randrange(3, len(data) if chance.random() < 0.5 else 200)
    size = chance.choice([1, 1, 2, 8, 100])
    data[start : start + chance.choice([size, size, 0, len(data)])] = chance.choice(
        [chance.randbytes, bytes]
    )(size)
    data = bytes(data)
    try:
        header = probe.read_header(data, 10**6)
        if header is None or header.unfit:
            return
        probe.check_pixels(data, header)
    except SampleError:
        return
    assert tf_decode(data).shape == (header.height, header.width, 3)


@pytest.mark.parametrize("original", SOUND)
def test_the_structure_check_finds_every_cut(original):
    assert probe.read_header(original + b"trailing bytes", 10**6)[1:3] == (48, 32)
    for length in range(8, len(original)):
        with pytest.raises(SampleError):
            probe.read_header(original[:length], 10**6)


@pytest.mark.parametrize("check", ["decode", "structure"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (JPEG[: len(JPEG) // 2], "cut short"),
        (b"<!DOCTYPE html><html>404</html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"", "empty file"),
    ],
)
def test_an_impostor_is_named_and_described(content, cause, check):
    write(class_folders() / "cat/bad.jpg", content)
    result = tfrec("convert", "photos", "-o", "out", "--check", check, code=1)
    assert "photos/cat/bad.jpg" in result.stderr
    assert cause in result.stderr
    assert "--on-error skip" in result.stderr
    assert not shards("out")


def test_only_the_decode_check_sees_bad_tables():
    table = JPEG.index(b"\xff\xc4") + 5
    bad = JPEG[:table] + b"\xff" * 4 + JPEG[table + 4 :]
    with pytest.raises(tensorflow().errors.InvalidArgumentError):
        tf_decode(bad)
    write("photos/bad.jpg", bad)
    assert "damaged JPEG" in tfrec("convert", "photos", "-o", "out", code=1).stderr
    tfrec("convert", "photos", "-o", "out", "--check", "structure")


def test_the_true_format_is_stored_and_only_unfit_files_are_re_encoded():
    png = encoded(picture(), "PNG")
    write("photos/really-png.jpg", png)
    write("photos/cmyk.jpg", encoded(picture(mode="CMYK"), quality=98))
    write("photos/palette.bmp", picture(mode="P"))
    tfrec("convert", "photos", "-o", "out", "--no-shuffle")
    cmyk, bmp, renamed = tf_examples(shards("out"))
    assert (renamed["image"], renamed["format"]) == ([png], [b"png"])
    assert Image.open(io.BytesIO(cmyk["image"][0])).mode == "RGB"
    assert mean_difference(tf_decode(cmyk["image"][0]), picture()) < 6
    assert mean_difference(tf_decode(bmp["image"][0]), picture(mode="P").convert("RGB")) == 0
    assert [(row["action"], row["path"]) for row in problems("out")] == [
        ("re-encoded", "photos/cmyk.jpg"),
        ("re-encoded", "photos/palette.bmp"),
    ]


def test_markers_are_found_alike_with_and_without_numpy(monkeypatch):
    chance = random.Random(0)
    stuffed = chance.randbytes(600_000).replace(b"\xff", b"\xff\0") + b"\xff\xd3\xff\xff\0"
    edges = (0, 2047, 2048, 2**18 - 1, 2**18, 2**19 - 1, len(stuffed))
    cases = [stuffed[:at] + b"\xff\xd9" + stuffed[at:] for at in edges] + [stuffed + b"\xff"]
    with_numpy = [jpeg._after_next_marker(data, 0) for data in cases]
    monkeypatch.delitem(sys.modules, "numpy")
    assert with_numpy == [jpeg._after_next_marker(data, 0) for data in cases]
    assert with_numpy == [*(at + 2 for at in edges), None]


@pytest.mark.parametrize("options", [(), ("--encoding", "jpeg"), ("--encoding", "raw")])
@pytest.mark.parametrize("name", ["sets/fmt_pngsuite", "sets/fmt_bmpsuite", "image_edge_cases"])
def test_what_convert_writes_has_no_error_in_its_images(data, name, options):
    tfrec("convert", data / name, "-o", "out", "--on-error", "skip", *options)
    tfrec("verify", "out", "--deep")
