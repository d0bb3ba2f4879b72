"""A table without files gives the same dataset by column as row by row."""

import csv
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import contents, shards, tf_examples, write
from tfrec_cli import TfrecError, convert
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.sources.formats.table.tosamples import TableReader

CELLS = {
    "whole": [0, 7, -3, 300, 2**24 + 1],
    "extreme": [2**63 - 1, -(2**63), 5],
    "fraction": [0.1, -2.5, 1e39, 1e-50, 3],
    "text": ["a", "b c", "猫", 'say "x", twice', "two\nlines", "# no comment"],
    "mixed": ["A/5", "12", "1,200", "007", "12 %"],
    "lists": [[1, 2], [], [3.5]],
    "label": ["cat", "dog", " owl "],
    "class": [2, 0, 1],
    "split": ["train", "Test", "val"],
}
ODD = ["", None, "nan", "x", "1\n2", 2**63, 1.5, True, "a/b", {"a": 1}, [None]]
OPTIONS = [
    {},
    {"on_error": "skip", "unannotated": "keep"},
    {"on_error": "skip", "max_record_size": 70, "compression": "gzip"},
    {"set": {"origin": "here"}, "shuffle": False, "split_ratio": {"train": 0.5, "val": 0.5}},
]


def save(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def outcome(path, options):
    try:
        result = convert(path, out := path.with_name("out"), overwrite=True, **options)
    except TfrecError as error:
        return str(error)
    files = contents(out)
    manifest = json.loads(next(files.pop(name) for name in list(files) if "manifest" in str(name)))
    for name in out.iterdir():
        name.unlink()
    return result.notes, files, list(manifest["features"].items()), manifest["classes"]


@given(
    st.lists(st.sampled_from(list(CELLS)), min_size=2, unique=True),
    st.lists(st.tuples(st.integers(0, 99), st.sampled_from(ODD)), max_size=3),
    st.sampled_from([".csv", ".jsonl"]),
    st.sampled_from(OPTIONS),
)
def test_both_ways_give_the_same(tmp_path_factory, names, odd_cells, suffix, options):
    path, rng = tmp_path_factory.mktemp("table") / f"t{suffix}", random.Random(0)
    rows = [{name: rng.choice(CELLS[name]) for name in names} for _ in range(100)]
    for number, cell in odd_cells:
        rows[number][rng.choice(names)] = cell
    save(path, rows)
    options = options | {"label_column": next((n for n in names if n in ("label", "class")), "")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfrec_cli.sources.formats.table.tosamples.ROWS_IN_A_RUN", 20)
        patch.setattr("tfrec_cli.ops.convert.work._ROWS_AT_ONCE", 30)
        by_column = outcome(path, options)
        patch.setattr("tfrec_cli.sources.formats.table.tosamples.has_only_values", lambda _: False)
        patch.setattr("tfrec_cli.ops.convert.work.can_encode_by_column", lambda *_: False)
        assert by_column == outcome(path, options)


def test_plain_rows_are_not_handled_one_by_one(monkeypatch):
    rows = "".join(f"{-n},{n / 4},{n % 3 or ''},t{n},{'ab'[n % 2]}\n" for n in range(200))
    monkeypatch.setattr(TableReader, "_sample", None)
    monkeypatch.setattr(Encoder, "record", None)
    path = write("t.csv", "id,x,rare,text,label\n" + rows)
    convert(path, "out", shuffle=False, label_column="label")
    assert tf_examples(shards("out")) == [
        {"id": [-n], "x": [n / 4], "text": [b"t%d" % n], "label": [n % 2]}
        | {"label_name": [b"ab"[n % 2 :][:1]]}
        | ({"rare": [n % 3]} if n % 3 else {})
        for n in range(200)
    ]


@pytest.mark.parametrize("rows", [15, 40])
def test_the_check_is_told_of_a_tables_rows_whatever_its_length(rows, monkeypatch):
    checked = []
    monkeypatch.setattr("tfrec_cli.sources.reading.check_reading", checked.append)
    convert(write("t.csv", "x,y\n" + "".join(f"{n},{n % 3}\n" for n in range(rows))), "out")
    assert [listing.samples for listing in checked] == [rows]
