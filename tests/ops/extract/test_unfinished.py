"""An extraction is whole or visibly unfinished, and one bad record does not end it."""

from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from tests.helpers.common import contents, tf_write, write
from tests.helpers.reading import detection, extracted, jpeg, metadata, png
from tfrec_cli import convert
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.ops.extract.folder import OutputFolder

MASK = png(np.ones((32, 48), np.uint8))


@pytest.fixture
def dataset():
    return tf_write("a.tfrecord", [detection(seed) for seed in range(3)])


def interrupt(monkeypatch, step, dataset, out, kind):
    """Stop just before or just after the run lists a file. Say whether there was such a step."""
    real, steps = OutputFolder._list, iter(range(step))

    def listing(self, name):
        if next(steps, None) is not None:
            real(self, name)
            if next(steps, None) is not None:
                return
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "_list", listing)
        try:
            extracted(dataset, out, as_=kind)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("images", ""),
        ("coco", ""),
        ("npz", ""),
        ("jsonl", ""),
        ("npz", "a.npz"),
        ("jsonl", "a.jsonl"),
    ],
)
def test_the_same_command_finishes_from_any_step(dataset, monkeypatch, kind, file):
    extracted(dataset, Path("whole", file), as_=kind)
    step = 1
    while interrupt(monkeypatch, step, dataset, out := Path(f"out{step}", file), kind):
        assert not [
            name for name in contents(f"out{step}") if name.endswith((".jsonl", ".json", ".npz"))
        ]
        if contents(f"out{step}") and not file:
            with pytest.raises(TfrecError, match="unfinished"):
                convert(out, "back", workers=1)
        write(f"out{step}/mine.txt", "mine")
        extracted(dataset, out, as_=kind)
        assert contents(f"out{step}") == contents("whole") | {"mine.txt": b"mine"}
        step += 1
    assert step > 3


def test_a_part_of_an_unfinished_folder_is_refused_too(dataset, monkeypatch):
    interrupt(monkeypatch, 4, dataset, "out", "images")
    with pytest.raises(TfrecError, match="out: unfinished"):
        convert("out/data", "back", workers=1)


@pytest.mark.parametrize(
    "text",
    [
        "my notes\n",
        "tfrec extract has not finished. Running it again replaces these files:\n../a.tfrecord\n",
    ],
)
def test_a_mark_that_tfrec_did_not_write_removes_nothing(dataset, text):
    write("out/_unfinished-extract.txt", text)
    with pytest.raises(TfrecError, match="is in the way"):
        extracted(dataset)
    assert dataset.exists() and Path("out/_unfinished-extract.txt").read_text() == text


def test_a_second_run_at_once_is_turned_away(dataset):
    with OutputFolder("out", None, overwrite=False) as folder:
        folder.write("a.jpg", b"a", 0)
        with pytest.raises(TfrecError, match="another run is writing"):
            extracted(dataset)
    assert contents("out") == {"a.jpg": b"a", ".tfrec-extract.txt": ANY}


@pytest.mark.parametrize("kind", ["images", "coco"])
def test_a_bad_object_mask_costs_only_itself(kind):
    masks = [MASK, MASK[:40], MASK]
    tf_write("a.tfrecord", [detection(n) | {"image/object/mask": m} for n, m in enumerate(masks)])
    result = extracted("a.tfrecord", as_=kind)
    assert (result.records, result.unwritten) == (3, 1)
    assert "record 1" in result.notes[0] and result.not_stored == {
        '"image/object/mask" features': 1
    }


def test_a_bad_raw_mask_costs_only_itself():
    sizes = [32 * 48, 32 * 48, 7]
    tf_write("a.tfrecord", [{"image": jpeg(), "mask": bytes(n), "h": 32, "w": 48} for n in sizes])
    assert extracted("a.tfrecord").unwritten == 1
    assert ["mask" in row for row in metadata()] == [True, True, False]


@pytest.mark.parametrize("bad", [{"image": jpeg()[:300], "label": 1}, {"label": 1}, b"\xff"])
def test_an_archive_leaves_out_a_bad_record_with_its_label(bad):
    tf_write("a.tfrecord", [{"image": jpeg(), "label": 0}, bad, {"image": jpeg(), "label": 2}])
    assert extracted("a.tfrecord", "a.npz").unwritten == 1
    with np.load("a.npz") as arrays:
        assert (len(arrays["images"]), arrays["labels"].tolist()) == (2, [0, 2])
