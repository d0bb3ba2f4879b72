"""Bits, bands, frames and orientation are kept, or their loss is counted."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import class_folders, encoded, picture, tensorflow, tf_decode, write
from tests.helpers.converting import converted
from tests.helpers.detection import CAT, coco, convert, objects, records, write_json
from tests.helpers.reading import extracted, pixels
from tfrec_cli import decode_image
from tfrec_cli.core.errors import TfrecError

DEEP = np.random.default_rng(0).integers(0, 1 << 16, (20, 30, 4), np.uint16)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_bit_of_a_sixteen_bit_png_is_kept(channels):
    tf, deep = tensorflow(), DEEP[..., :channels]
    source = write("set/a.png", tf.io.encode_png(deep).numpy())
    assert np.array_equal(decode_image(source.read_bytes()), deep)
    _, (raw,) = converted("set", encoding="raw", dtype="uint16", color="keep")
    assert raw["image"] == deep.tobytes()
    _, (flipped,) = converted("set", transforms="flip-up-down")
    assert np.array_equal(tf.io.decode_png(flipped["image"], dtype=tf.uint16), deep[::-1])
    assert converted("set", encoding="jpeg")[0].not_stored["low-byte planes"] == 1


def deep_tiff(order, *, in_planes=False, deflated=False):
    """Pillow does not write 16-bit colour. The header is followed by three lists of three."""
    values = DEEP[..., :3].astype(f"{order}u2")
    strips = [one.tobytes() for one in (values.transpose(2, 0, 1) if in_planes else [values])]
    strips = list(map(zlib.compress, strips)) if deflated else strips
    sizes = [len(strip) for strip in strips]
    starts = np.cumsum([44, *sizes]).tolist()
    tags = {256: (1, 30), 257: (1, 20), 258: (3, 8), 259: (1, 8 if deflated else 1), 262: (1, 2)}
    tags |= {273: (3, 20) if in_planes else (1, 44), 277: (1, 3), 278: (1, 20)}
    tags |= {279: (3, 32) if in_planes else (1, sizes[0]), 284: (1, 1 + in_planes)}
    lists = [16] * 3 + (starts[:3] + sizes if in_planes else [0] * 6)
    head = struct.pack(f"{order}2sHI9I", b"II" if order == "<" else b"MM", 42, starts[-1], *lists)
    entries = [struct.pack(f"{order}HHII", tag, 4, *entry) for tag, entry in tags.items()]
    return b"".join([head, *strips, struct.pack(f"{order}H", len(tags)), *entries, bytes(4)])


@pytest.mark.parametrize("deflated", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_every_bit_of_a_sixteen_bit_tiff_is_kept(order, deflated):
    write("set/a.tif", deep_tiff(order, deflated=deflated))
    _, (raw,) = converted("set", encoding="raw", dtype="uint16")
    assert raw["image"] == DEEP[..., :3].tobytes()


def test_a_tiff_in_planes_keeps_its_high_bytes_or_is_refused():
    write("set/a.tif", deep_tiff("<", in_planes=True, deflated=True))
    result, (record,) = converted("set")
    assert np.array_equal(tf_decode(record["image"]), DEEP[..., :3] >> 8)
    assert result.not_stored == {"low-byte planes": 1}
    write("set/a.tif", deep_tiff("<", in_planes=True))
    with pytest.raises(TfrecError, match="misreads 16-bit planes"):
        converted("set", encoding="jpeg")


@pytest.mark.parametrize("kind", ["tiff", "png"])
def test_frames_and_alpha_that_are_left_out_are_counted(kind):
    frames = [picture(seed=seed) for seed in range(3)]
    write(f"set/a.{kind}", encoded(frames[0], kind, save_all=True, append_images=frames[1:]))
    write("set/b.png", picture(mode="RGBA"))
    assert converted("set", encoding="jpeg")[0].not_stored == {"frames": 2, "alpha channels": 1}


def test_arrays_beside_photos_stay_exact():
    images = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
    np.save("a.npy", images)
    _, found = converted({"train": "a.npy", "val": class_folders()})
    assert np.array_equal([tf_decode(record["image"]) for record in found[:2]], images)


def test_planes_are_not_read_as_pixels():
    images = np.stack([pixels(32, 32, seed) for seed in range(4)])
    np.save("a.npy", images.transpose(0, 3, 1, 2).reshape(4, -1))
    with pytest.raises(TfrecError, match="--channels-first or --channels-last"):
        converted("a.npy", shape="32,32,3")
    _, found = converted("a.npy", shape="32,32,3", channels_first=True)
    assert [record["image"] for record in found] == [image.tobytes() for image in images]


def test_many_bands_before_the_rows_need_a_word():
    np.save("a.npy", np.zeros((2, 13, 64, 64), np.uint16))
    with pytest.raises(TfrecError, match="13 channels of 64x64 pixels, or 64 channels of 64x13"):
        converted("a.npy")
    assert converted("a.npy", channels_first=True)[1][0]["channels"] == 13


@pytest.mark.parametrize("exif_option", ["apply", "ignore"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tiff_is_turned_like_a_png(orientation, exif_option):
    exif, found = Image.Exif(), []
    exif[0x0112] = orientation
    for kind in ("png", "tiff"):
        write(f"{kind}/a.{kind}", encoded(picture(100, 80), kind, exif=exif))
        convert(write_json(f"{kind}/a.json", coco({f"a.{kind}": [CAT]})), exif=exif_option)
        image = tf_decode(records()[f"a.{kind}"]["image/encoded"][0])
        found.append((objects()[f"a.{kind}"], image.tolist()))
    assert found[0] == found[1]


def test_max_pixels_lifts_pillows_own_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert decode_image(encoded(picture(), "TIFF")).shape == (32, 48, 3)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_extract_has_the_limit_that_it_advises():
    convert(class_folders(each=1), "records")
    assert "--max-pixels" in extracted("records", "a", draw=True, max_pixels=100).notes[0]
