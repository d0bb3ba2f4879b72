"""All commands and loaders give the same values for the same records, or refuse alike."""

import base64
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import sweeps
from tests.helpers.common import tensorflow, tf_payloads
from tests.helpers.layouts import CLASSES, IDS, RECORDS, id_map, photo, write_layout
from tests.helpers.reading import extracted, inspected, metadata, opened, run_reader
from tfrec_cli import (
    Dataset,
    Decoder,
    TfrecError,
    batches,
    convert,
    count,
    diff,
    read,
    verify,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*is taken for a mask")
SEEDS = range(120 if sweeps.is_whole() else 12)
LOOKED_AT = [0, 1, 5, RECORDS - 1]
CHANGES = [
    {"resize": "36x40"},
    {"transforms": "flip-left-right"},
    {"transforms": ["central-crop=0.75", "transpose"]},
    {"transforms": ["crop-or-pad=40x40", "brightness=0.05"], "resize": 60},
    {"resize": "40x40", "fit": "crop"},
]


def stored_by_tensorflow(path):
    """Each key's values in a row, whether it is a feature or a feature list."""

    def values(feature):
        return list(getattr(feature, feature.WhichOneof("kind")).value)

    for message in map(tensorflow().train.SequenceExample.FromString, tf_payloads(path)):
        lists = message.feature_lists.feature_list.items()
        record = {key: values(one) for key, one in message.context.feature.items()}
        yield record | {key: flat([values(one) for one in steps.feature]) for key, steps in lists}


def flat(cell):
    if hasattr(cell, "to_list"):  # a ragged tensor
        cell = cell.to_list()
    elif hasattr(cell, "numpy"):
        cell = cell.numpy()
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.ravel().tolist()
    if isinstance(cell, list):
        return [value for one in cell for value in (flat(one) if _is_nested(one) else [one])]
    return [] if cell is None else [cell]


def _is_nested(cell):
    return cell is None or isinstance(cell, list | np.ndarray)


def filled(record):
    return {key: found for key, cell in record.items() if (found := flat(cell))}


def from_json(value):
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    if isinstance(value, float):
        return float(np.float32(value))
    return value.encode() if isinstance(value, str) else value


def row_of(batches_, number):
    batch = batches_[number // 52]
    return {key: column[number % 52] for key, column in batch.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_gives_what_is_stored(seed):
    layout = write_layout(seed)
    path, stored = layout.path, list(stored_by_tensorflow(layout.path))
    plain = list(read(path))
    assert list(map(filled, plain)) == stored
    assert list(map(filled, Dataset(path, decode=False))) == stored
    extracted(path, "all.jsonl")
    lines = map(json.loads, Path("all.jsonl").read_text().splitlines())
    assert [{k: list(map(from_json, v)) for k, v in filled(one).items()} for one in lines] == stored

    summary = inspected(path)
    described = summary.features | summary.feature_lists
    present = Counter(key for record in stored for key in record)
    assert {key: round(one["presence"] * RECORDS) for key, one in described.items()} == present
    assert summary.images["key"] == layout.image_key
    labels = Counter(str(number % CLASSES) for number in range(RECORDS))
    assert summary.classes == count(path, by="label").counts == labels
    assert count(path, where="label=1").records == labels["1"]
    errors = {one.code for one in verify(path, deep=True).findings if one.severity == "error"}
    assert errors <= {"missing-feature"}  # two records in three have a weight

    convert(path, "same.tfrecord", rename=f"{layout.label_key}=y", workers=1)
    convert("same.tfrecord", "back.tfrecord", rename=f"y={layout.label_key}", workers=1)
    assert diff(path, "back.tfrecord").same
    assert list(stored_by_tensorflow("back.tfrecord")) == stored


@pytest.mark.parametrize("seed", SEEDS)
def test_every_decoder_gives_the_same_pixels(seed):
    layout = write_layout(seed)
    path, pictures = layout.path, [layout.image_key, *layout.maps]
    dataset, decoder, plain = Dataset(path), Decoder(path), list(read(path))
    joined, printed = list(batches(path, 52, workers=1)), run_reader(path, "tf")
    for number in LOOKED_AT:
        item = filled(dataset[number])
        assert item == filled(row_of(joined, number)) == filled(decoder(plain[number]))
        shown = filled({key: printed[number][key] for key in pictures})
        assert shown == {key: item[key] for key in pictures if key in item}
        frames = np.reshape(item[layout.image_key], (-1, *photo(number).shape))
        assert (frames == photo(number)).all()
        for key in item.keys() & layout.maps:
            assert set(item[key]) == set(id_map(number).ravel())
    extracted(path, limit=1)
    assert any(np.array_equal(opened(f"out/{row['file_name']}"), photo(0)) for row in metadata())


def key_refused(function):
    try:
        function()
    except TfrecError as error:
        return re.match(r'"(.*?)" .* say which it is with', str(error))[1]
    return None


def marker_in(pixels):
    """The centre of the white square, as fractions."""
    pixels = pixels.reshape(-1, *pixels.shape[-3:])[0]
    rows, columns = np.nonzero(pixels.min(axis=2) > 220)
    return (columns.mean() + 0.5) / pixels.shape[1], (rows.mean() + 0.5) / pixels.shape[0]


def check_truth(item, layout):
    pixels = item[layout.image_key]
    (height, width), marker = pixels.shape[-3:-1], pytest.approx(marker_in(pixels), abs=0.03)
    for keys in layout.sizes:
        assert (item[keys[0]], item[keys[1]]) == (height, width)
    if layout.points:
        x, y = (value for key in layout.points for value in flat(item[key]))
        assert ((x / width, y / height) if x > 1 else (x, y)) == marker
    if layout.boxes:
        left, top, right, bottom = (flat(item[key])[-1] for key in layout.boxes)
        assert ((left + right) / 2, (top + bottom) / 2) == marker
    if layout.kinds.get("names") == "objects":
        assert flat(item["names"]) == [b"corner", b"marker"][-len(item[layout.boxes[0]]) :]
    if "gps" in item:
        assert len(item["gps"]) == 2
    for key in (key for key in layout.maps if item.get(key) is not None):
        assert set(flat(item[key])) <= {0, *IDS, 255}
        ids = np.reshape(item[key], (*pixels.shape[:-1], -1))
        assert marker_in(np.where(ids[..., :1] == IDS[0], 255, 0)) == marker


@pytest.mark.parametrize("seed", SEEDS)
def test_convert_and_the_loaders_transform_alike(seed):
    layout, change = write_layout(seed), CHANGES[seed % len(CHANGES)]
    path = layout.path
    refused = {
        key_refused(lambda: convert(path, "unasked.tfrecord", workers=1, **change)),
        key_refused(lambda: list(batches(path, 52, workers=1, **change))),
        key_refused(lambda: list(Dataset(path, **change))),
    }
    assert len(refused) == 1 and refused <= {None, *layout.kinds}
    kinds = {} if refused == {None} else layout.kinds
    convert(path, "out.tfrecord", kinds=kinds, workers=1, **change)
    stored, dataset = Dataset("out.tfrecord"), Dataset(path, kinds=kinds, **change)
    joined = list(batches(path, 52, workers=1, kinds=kinds, **change))
    for number in LOOKED_AT:
        item, written = filled(dataset[number]), filled(stored[number])
        assert item == filled(row_of(joined, number))
        assert item == written
        check_truth(dataset[number], layout)
