"""--rename, --set, --only and --dtype, and what the manifest keeps of them."""

import numpy as np
import pytest

from tests.helpers.common import (
    class_folders,
    manifest,
    shards,
    tensorflow,
    tf_examples,
    tfrec,
    write,
)
from tests.helpers.converting import converted
from tfrec_cli import TfrecError, UsageError, batches, convert, verify


def test_constants_are_typed_like_columns():
    settings = ["n=784", "x=0.5", "code=007", "text=a=b", "empty="]
    _, records = converted(class_folders(each=1), set=settings, only="n,x,code,text,empty")
    assert records == [{"n": 784, "x": 0.5, "code": b"007", "text": b"a=b", "empty": b""}] * 2


def test_python_values_can_be_set():
    settings = {"b": b"\xff", "yes": True, "n": np.int64(3)}
    _, records = converted(class_folders(each=1), set=settings, only=["b", "yes", "n"])
    assert records[0] == {"b": b"\xff", "yes": 1, "n": 3}


def test_two_keys_can_swap_names():
    _, records = converted(class_folders(each=1), rename={"height": "width", "width": "height"})
    assert (records[0]["height"], records[0]["width"]) == (48, 32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": "imgae=x"}, 'no feature "imgae".*did you mean "image"'),
        ({"rename": "image=label"}, 'two features would be called "label"'),
        ({"rename": "image=x", "only": "image"}, '--only: there is no feature "image"'),
        ({"rename": "image=x", "set": "x=1"}, "--rename and --set both"),
        ({"rename": "image="}, "use --only"),
        ({"set": {"x": [1, 2]}}, "a number or text"),
        ({"dtype": "float32"}, "--encoding raw"),
    ],
)
def test_a_wrong_layout_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        converted(class_folders(each=1), **options)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int64", "float16", "float64"])
def test_a_dtype_never_rescales(dtype):
    source = class_folders(each=1)
    narrow, wide = (converted(source, encoding="raw", dtype=d)[1][0] for d in ("uint8", dtype))
    assert list(tensorflow().io.decode_raw(wide["image"], dtype).numpy()) == list(narrow["image"])


def test_a_value_that_does_not_fit_the_dtype_is_an_error():
    with pytest.raises(TfrecError, match=r"0\.jpg: the value \d+ does not fit int8"):
        converted(class_folders(each=1), encoding="raw", dtype="int8")


def test_noise_is_read_after_rename_and_only_because_the_manifest_knows_its_shape():
    pixels = np.random.default_rng(0).random((4, 5, 9, 2), np.float32)
    np.savez("a.npz", x=pixels, y=[0, 1, 2, 3])
    convert("a.npz", "out", rename=["image=p", "label=q"], only="p,q", shuffle=False, workers=1)
    described = manifest("out")["features"]["p"]
    assert [described[key] for key in ("role", "shape", "dtype")] == ["image", [5, 9, 2], "float32"]
    assert np.array_equal(next(batches("out", 4))["p"], pixels)
    assert verify("out", deep=True, workers=1)


def test_shard_name_gives_the_classic_names():
    template = "{split}.tfrecord-{index}-of-{total}"
    tfrec("convert", class_folders(), "-o", "out", "--shards", 2, "--shard-name", template)
    assert [path.name for path in shards("out")] == [
        f"data.tfrecord-0000{n}-of-00002" for n in (0, 1)
    ]
    assert len(tf_examples(shards("out"))) == 8


def test_rows_of_an_array_beside_image_files_have_no_file_name():
    np.save("a.npy", np.zeros((2, 8, 8), np.uint8))
    _, records = converted({"train": class_folders(each=1), "val": "a.npy"})
    assert [record.get("filename") for record in records] == [
        b"cat/0.jpg",
        b"dog/0.jpg",
        None,
        None,
    ]


def test_a_schema_of_images_refuses_rows_without_one():
    sources = {"train": class_folders(each=1), "val": write("t.csv", "a,b\n1,2\n")}
    with pytest.raises(UsageError, match="needs images, and there is none in 1 row"):
        converted(sources, schema="imagenet")
