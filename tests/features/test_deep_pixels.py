"""Every band and bit of a TIFF, a PNG or an array; and HEIC."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.helpers.common import manifest, mean_difference, picture, tensorflow, tf_decode, write
from tests.helpers.converting import column, converted, noted
from tests.helpers.media import npy, tiff
from tests.helpers.reading import LANGUAGES, deep_findings, extracted, inspected, run_reader
from tfrec_cli import TfrecError, batches, convert, diff

DEEP = {"encoding": "raw", "color": "keep"}
GRAY = {"photometric": "minisblack"}


def bands(count, dtype="uint16", seed=0):
    values = np.random.default_rng(seed).uniform(-1, 1, (20, 24, count))
    if np.dtype(dtype).kind == "f":
        return (values * 1e4).astype(dtype)
    return (np.abs(values) * np.iinfo(dtype).max * np.sign(values) ** ("u" not in dtype)).astype(
        dtype
    )


def stored(record):
    flat = tensorflow().io.decode_raw(record["image"], record["dtype"].decode()).numpy()
    return flat.reshape(record["height"], record["width"], record["channels"])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 13])
@pytest.mark.parametrize("layout", ["contig", "separate", "packed"])
def test_every_band_and_bit_of_a_tiff_is_stored(dtype, count, layout):
    values = bands(count, dtype)
    settings = (
        {"compression": "lzw", "tile": (16, 16), "byteorder": ">"} if layout == "packed" else {}
    )
    if count == 1:
        data = tiff(values[..., 0], **GRAY, **settings)
    elif layout == "separate":
        data = tiff(values.transpose(2, 0, 1), planarconfig=layout, **GRAY)
    else:
        data = tiff(values, planarconfig="contig", **GRAY, **settings)
    result, (record,) = converted(write("a.tif", data), **DEEP)
    assert (stored(record).dtype, result.not_stored) == (dtype, {})
    assert np.array_equal(stored(record), values)


@pytest.mark.parametrize("count", [1, 3, 4])
def test_every_bit_of_a_png_is_stored(count):
    values = bands(count)
    _, (record,) = converted(write("a.png", tensorflow().io.encode_png(values).numpy()), **DEEP)
    assert np.array_equal(stored(record), values)


def test_many_bands_are_not_cut_to_three_unasked():
    write("a.tif", tiff(bands(13), planarconfig="contig"))
    with pytest.raises(TfrecError, match="13 bands; --encoding raw --color keep stores them"):
        converted("a.tif")


def test_a_cut_tiff_is_a_bad_sample():
    whole = tiff(bands(13), planarconfig="contig", rowsperstrip=2)
    with pytest.raises(TfrecError, match=r"a\.tif: a TIFF"):
        converted(write("a.tif", whole[:-2000]), **DEEP)


@pytest.mark.parametrize("suffix", ["tif", "npy"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_every_command_handles_many_bands(suffix, language):
    tiles = [bands(13, seed=seed) for seed in range(2)]
    for name, values in zip("ab", tiles, strict=True):
        data = npy(values) if suffix == "npy" else tiff(values, planarconfig="contig")
        write(f"set/{name}/1.{suffix}", data)
    convert("set", "ds", shuffle=False, **DEEP)
    assert manifest("ds")["features"]["image"]["shape"] == [20, 24, 13]
    assert inspected("ds", html="page.html").images["channels"] == [13]
    assert deep_findings("ds") == []
    assert np.array_equal(next(batches("ds", 2))["image"], tiles)
    assert next(batches("ds", 2, resize=8))["image"].shape == (2, 8, 8, 13)
    assert np.array_equal(run_reader("ds", language)[1]["image"], tiles[1])
    assert extracted("ds").not_stored == {}
    read = np.load if suffix == "npy" else tifffile.imread
    assert np.array_equal(read(f"out/data/b/1.{suffix}"), tiles[1])
    convert("out", "back", **DEEP)
    assert diff("ds", "back").same


def test_a_tree_of_arrays_is_class_folders():
    for name in ("cat/1", "cat/2", "dog/1"):
        write(f"set/{name}.npy", npy(bands(3, "float32", len(name)).transpose(2, 0, 1)))
    result, records = converted("set")
    assert (result.kind, column(records, "label_name")) == ("folders", ["cat", "cat", "dog"])
    assert np.array_equal(stored(records[0]), bands(3, "float32", 5))
    assert stored(converted("set", channels_first=False)[1][0]).shape == (3, 20, 24)


def test_each_record_of_a_mixed_set_has_its_own_dtype():
    arrays = [bands(1, "uint8"), bands(1, "float32"), bands(1, "int32")]
    for number, values in enumerate(arrays):
        write(f"set/{number}.tif", tiff(values[..., 0]))
    result, _ = converted("set", **DEEP)
    assert noted(result, "several dtypes")
    assert deep_findings(result.out) == []
    for batch, values in zip(batches(result.out, 1), arrays, strict=True):
        assert np.array_equal(batch["image"][0], values)
    with pytest.raises(TfrecError, match="several dtypes, and a reader gives one"):
        inspected(result.out, code="tf")


def heic(image, orientation=1):
    import pillow_heif

    (exif := Image.Exif())[0x0112] = orientation
    pillow_heif.from_pillow(image).save("a.heic", quality=95, exif=exif.tobytes())
    return "a.heic"


def test_heic_is_turned_upright_once():
    original = picture(96, 64)
    _, (record,) = converted(heic(original, orientation=6))
    assert mean_difference(tf_decode(record["image"]), original.rotate(-90, expand=True)) < 10


def test_a_cut_heic_is_a_bad_sample():
    write("a.heic", Path(heic(picture(96, 64))).read_bytes()[:-300])
    with pytest.raises(TfrecError, match="a HEIC that cannot be decoded"):
        converted("a.heic")


@pytest.mark.parametrize("shape", [(9, 9, 30), (20, 24, 13)])
def test_an_array_that_tifffile_saved_as_it_was(shape):
    values = np.random.default_rng(0).integers(0, 9000, shape, np.uint16)
    _, (record,) = converted(write("a.tif", tiff(values)), **DEEP)
    assert np.array_equal(stored(record), values)


def test_a_deep_colour_png_is_extracted_whole():
    write("set/a.png", tensorflow().io.encode_png(bands(3)).numpy())
    assert extracted(convert("set", "ds", **DEEP).out).not_stored == {}
    again = tensorflow().io.decode_png(Path("out/data/a.png").read_bytes(), dtype="uint16")
    assert np.array_equal(again, bands(3))


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_tensorflows_reader_takes_wide_unsigned_pixels(dtype):
    result, _ = converted(write("a.tif", tiff(bands(1, dtype)[..., 0])), **DEEP)
    assert np.array_equal(run_reader(result.out, "tf")[0]["image"], bands(1, dtype))


def test_batches_warn_where_three_of_many_bands_stand_for_colours():
    result, _ = converted(write("a.tif", tiff(bands(13), planarconfig="contig")), **DEEP)
    with pytest.warns(UserWarning, match="13 bands"):
        next(batches(result.out, 1, color="rgb"))
