"""`convert`, `count`, `verify`, `read` and `Writer`."""

import ast
import gc
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrec_cli
from tests.helpers.common import (
    REPOSITORY,
    class_folders,
    contents,
    tensorflow,
    tf_examples,
    tf_payloads,
    tf_write,
    tfrec,
    write,
)
from tfrec_cli import TfrecError, UsageError, Writer, convert, count, read, verify

SCRIPT = """
print("started")
from tfrec_cli import batches, convert, count, verify
convert("photos", "out", resize=16, shards=2, workers=2)
assert count("out", workers=2) == 8 and verify("out", deep=True, workers=2)
assert [len(batch["image"]) for batch in batches("out", 5, workers=2)] == [5, 3]
unfinished = batches("out", 2, epochs=None, workers=2)
next(unfinished)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    ["import tensorflow" + SCRIPT, SCRIPT + "import sys; assert 'tensorflow' not in sys.modules"],
    ids=["with tensorflow", "without"],
)
def test_a_script_needs_no_main_guard_and_ends_with_batches_unfinished(script):
    if script.startswith("import tensorflow"):
        tensorflow()  # for --skip-missing
    class_folders()
    command = [sys.executable, write("script.py", script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (0, "started\n"), result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("with_torch", [False, pytest.param(True, marks=pytest.mark.torch)])
def test_the_examples_in_the_docs_run(with_torch):
    class_folders(each=20)
    page, names = (REPOSITORY / "docs/python.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        if with_torch or "torch" not in code:
            exec(code, names)
    assert names["batch"]["image"].shape[1:] == (224, 224, 3)


def test_convert_writes_the_bytes_of_the_command():
    photos = class_folders()
    tfrec("convert", photos, "-o", "a", "--resize", "20x10", "-t", "transpose", "--seed", 3)
    once = iter(["transpose"])
    result = convert(photos, Path("b"), resize=(20, 10), transforms=once, seed=3, workers=1)
    assert (result.records, result.classes) == (8, {"cat": 0, "dog": 1})
    name = "data-00000-of-00001.tfrecord"
    assert contents("a")[name] == contents("b")[name]


def test_keywords_are_listed_and_a_wrong_one_gets_the_near_match():
    assert {"resize", "split_ratio", "from_"} <= inspect.signature(convert).parameters.keys()
    with pytest.raises(TypeError, match=r'convert\(\).*did you mean "transforms"'):
        convert("a", "b", transform="transpose")


def test_count_is_an_int():
    tf_write("a.tfrecord", [{"n": number % 2} for number in range(5)])
    counted = count(Path().glob("*.tfrecord"), by="n")
    assert counted == counted.records == 5
    assert (json.dumps(counted), f"{counted}", len(range(counted))) == ("5", "5", 5)
    assert counted.counts == {"0": 3, "1": 2}


def test_damage_is_reported_by_verify_and_raised_by_the_others():
    path = tf_write("a.tfrecord", [{"n": number} for number in range(3)])
    assert verify(path)
    path.write_bytes(path.read_bytes()[:-3])
    assert not verify(path)
    assert verify(path).findings[0].record == 2
    records = read(path)
    assert [next(records), next(records)] == [{"n": 0}, {"n": 1}]
    for call in (lambda: next(records), lambda: count(path)):
        with pytest.raises(TfrecError, match=r"a\.tfrecord: record 2"):
            call()


def test_read_keeps_a_list_a_list_when_it_holds_one_value():
    tf_write("a.tfrecord", [{"n": 1, "ids": [7], "s": "é"}, {"n": 2, "ids": [8, 9]}], "GZIP")
    assert list(read("a.tfrecord")) == [
        {"n": 1, "ids": [7], "s": "é".encode()},
        {"n": 2, "ids": [8, 9]},
    ]
    assert next(read("a.tfrecord", lists=["n"]))["n"] == [1]


def test_read_gives_payloads_that_are_no_examples_only_on_request():
    tf_write("a.tfrecord", [b"plain text"])
    assert list(read("a.tfrecord", parse=False)) == [b"plain text"]
    with pytest.raises(TfrecError, match="not an Example"):
        list(read("a.tfrecord"))


_LISTS = st.one_of(
    st.lists(values, min_size=1, max_size=4)
    for values in (
        st.integers(-(2**63), 2**63 - 1),
        st.floats(width=32, allow_nan=False),
        st.binary(),
    )
)


@given(record=st.dictionaries(st.text(), _LISTS, max_size=4))
def test_tensorflow_reads_what_a_writer_writes(tmp_path_factory, record):
    path = tmp_path_factory.getbasetemp() / "written.tfrecord"
    with Writer(path) as writer:
        writer.write(record)
    assert tf_examples(path) == [record] == list(read(path, lists=record))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, [1]),
        ("猫", ["猫".encode()]),
        ([1, 2.5], [1.0, 2.5]),
        (np.float16(0.5), [0.5]),
        (np.arange(4, dtype=np.uint8).reshape(2, 2).T, [0, 2, 1, 3]),
        (np.array([True, False]), [1, 0]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        ([[1, 2], [3, 4]], [1, 2, 3, 4]),
        (bytearray(b"a\0"), [b"a\0"]),
    ],
)
def test_a_writer_takes_python_and_numpy_values(value, expected):
    with Writer("a") as writer:
        writer.write({"x": value})
    assert repr(tf_examples("a")) == repr([{"x": expected}])


@pytest.mark.parametrize(
    "value", [None, {}, [1, "a"], [[1], [2, 3]], 2**63, np.array([2**63], np.uint64), 1e300, 1j]
)
def test_a_writer_refuses_what_a_feature_cannot_hold_and_leaves_the_old_file(value):
    write("a", "old")
    with pytest.raises(UsageError, match='"x"'), Writer("a") as writer:
        writer.write({"n": 1})
        writer.write({"x": value})
    assert contents(".") == {"a": b"old"}


def test_an_empty_list_parses_as_the_type_of_the_others():
    tf = tensorflow()
    with Writer("a") as writer:
        for xs in ([], [0.5], []):
            writer.write({"xs": xs})
    parsed = tf.io.parse_example(tf_payloads("a"), {"xs": tf.io.RaggedFeature(tf.float32)})
    assert parsed["xs"].to_list() == [record["xs"] for record in read("a")] == [[], [0.5], []]


def test_a_key_that_changes_type_is_warned_of():
    with Writer("a") as writer, pytest.warns(UserWarning, match='"x" was int64 and is now float'):
        writer.write({"x": 1})
        writer.write({"x": 1.5})


def test_the_warning_of_a_changed_type_names_the_callers_file():
    with Writer("a") as writer, pytest.warns(UserWarning) as warned:
        writer.write({"x": 1})
        writer.write({"x": 1.5})
    assert [one.filename for one in warned] == [__file__]


def test_type_checkers_see_every_public_name():
    nodes = ast.walk(ast.parse(inspect.getsource(tfrec_cli)))
    imported = {
        one.name for node in nodes if isinstance(node, ast.ImportFrom) for one in node.names
    }
    assert set(tfrec_cli.__all__) - imported == set()


def test_a_writer_writes_exactly_its_path_and_gz_means_gzip():
    writer = Writer("new/a.gz")
    writer.write(b"payload")
    os.chdir("new")
    writer.close()
    assert os.listdir() == ["a.gz"]
    assert tf_payloads("a.gz", "GZIP") == [b"payload"]
    with pytest.raises(UsageError, match="closed"):
        writer.write(b"more")
    with pytest.raises(UsageError, match="not a folder"):
        Writer(".")


def test_a_writer_that_is_never_closed_says_so_and_leaves_nothing():
    with pytest.warns(UserWarning, match="never closed"):
        Writer("a").write({"n": 1})
        gc.collect()
    assert not os.listdir()
