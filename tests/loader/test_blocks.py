"""Decoding small records by column gives what their rows give."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import sweeps
from tests.helpers.common import tf_examples, tf_write
from tests.helpers.reading import pixels
from tfrec_cli import Dataset, TfrecError, Writer, batches, convert, read
from tfrec_cli.loader.rows import RowDecoder

COUNT = 130
FORMS = {
    "sized": lambda p: {"image": p.tobytes(), "height": 10, "width": 8},
    "floats": lambda p: {"image": (p / 255).astype("f4").tobytes(), "shape": [10, 8, 3]},
    "planar": lambda p: {"image": p.transpose(2, 0, 1).tobytes(), "shape": [3, 10, 8]},
    "gray": lambda p: {"image": p[..., 0].tobytes(), "height": 10, "width": 8, "depth": 1},
    "numbers": lambda p: {"image": p.ravel(), "height": 10, "width": 8},
    "masked": lambda p: FORMS["sized"](p) | {"mask": (p[..., 0] // 64).tobytes()},
    "table": lambda p: {"row": p[0, 0] / 3},
}
EXTRAS = {
    "label": lambda n: n * 37 % 300,
    "name": lambda n: "x" * (n % 5),
    "score": lambda n: n / 7,
    "ragged": lambda n: list(range(-1, n % 3)),
    "pair": lambda n: [n, -n],
    "objects/area": lambda n: [0.5],
}
ODDITIES = {
    "none": {},
    "turned": {"height": 8, "width": 10},
    "short": {"image": b"123"},
    "blank": {"image": b""},
    "text label": {"label": "cat"},
    "two labels": {"label": [1, 2]},
    "late key": {"late": 1},
}
CHANGES = [
    {},
    {"color": "gray"},
    {"color": "rgb", "transforms": ["normalize=1/255,-0.5", "subtract-mean=1,2,3"]},
    {"transforms": "standardize"},
    {"transforms": "flip-up-down"},
]


def described(array):
    cells = [described(c) if isinstance(c, np.ndarray) else c for c in array.ravel().tolist()]
    return array.dtype, array.shape, cells


def outcome(path, **options):
    found = []
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            for batch in batches(path, 50, workers=1, **options):
                found.append({key: described(array) for key, array in batch.items()})
        except TfrecError as error:
            found.append(str(error))
    return found, [str(one.message) for one in said]


def items(path, **options):
    found = []
    with warnings.catch_warnings(action="ignore"):
        try:
            dataset = Dataset(path, **options)
        except TfrecError as error:
            return str(error)
        for number in range(COUNT):
            try:
                record = dataset[number]
            except TfrecError as error:
                found.append(str(error))
                continue
            found.append([(k, type(v), described(np.array(v))) for k, v in record.items()])
            for value in record.values():  # what a caller does to one must not show in the next
                if isinstance(value, list | np.ndarray):
                    value[:] = value[::-1]
    return found


@pytest.mark.filterwarnings("ignore:.*parses a key as one type")
@sweeps.examples(100, usual=50)
@given(
    st.sampled_from(list(FORMS)),
    st.sets(st.sampled_from(list(EXTRAS))),
    st.sampled_from(list(ODDITIES)),
    st.sampled_from([range(3, 4), range(110, 111), range(100, COUNT)]),
    st.sampled_from(CHANGES),
)
def test_both_ways_give_the_same(tmp_path_factory, form, extras, oddity, odd_ones, changes):
    path, image = tmp_path_factory.mktemp("set") / "a.tfrecord", pixels(8, 10)
    with Writer(path) as writer:
        for n in range(COUNT):
            record = FORMS[form](np.roll(image, n)) | {key: EXTRAS[key](n) for key in extras}
            writer.write(record | (ODDITIES[oddity] if n in odd_ones else {}))

    def everything():
        by_number = items(path, **changes), items(path, decode=False)
        return outcome(path, **changes), list(read(path)), by_number

    with_shortcuts = everything()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfrec_cli.records.block._FEWEST_FOR_COLUMNS", COUNT + 1)
        patch.setattr("tfrec_cli.loader.templates._MOST_TEMPLATES", 0)
        assert with_shortcuts == everything()


@pytest.mark.parametrize("changes", CHANGES[:3])
def test_alike_records_are_not_decoded_one_by_one(monkeypatch, changes):
    tf_write("a.tfrecord", [FORMS["sized"](pixels(8, 10, n)) | {"label": n} for n in range(200)])
    rows, row = [], RowDecoder.row
    monkeypatch.setattr(RowDecoder, "row", lambda *given: rows.append(1) or row(*given))
    found = list(batches("a.tfrecord", 100, shuffle_buffer=50, **changes))
    assert len(rows) == 1
    assert all(array.flags.writeable for array in found[0].values())
    assert [record["label"] for record in Dataset("a.tfrecord", **changes)] == list(range(200))
    assert len(rows) == 3  # a label from 128 on takes another byte


def test_fashion_mnist_is_what_tensorflow_parses(fashion_mnist):
    convert(fashion_mnist, "out")
    expected = tf_examples(["out/test-00000-of-00001.tfrecord"])
    found = list(batches("out", 256, split="test"))
    images = b"".join(batch["image"].tobytes() for batch in found)
    assert images == b"".join(one["image"][0] for one in expected)
    assert [n for batch in found for n in batch["label"]] == [one["label"][0] for one in expected]
    assert list(read("out", split="test")) == [{k: v[0] for k, v in e.items()} for e in expected]
