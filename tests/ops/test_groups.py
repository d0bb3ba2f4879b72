"""`verify --deep`, `inspect` and `count --by` say the same by the block as record by record."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import sweeps
from tfrec_cli import Writer, count, inspect, verify
from tfrec_cli.ops.checks.record import ContentCheck

COUNT = 600
ODDITIES = [
    {"label": -5},
    {"label": [1, 2]},
    {"label_name": "other"},
    {"height": 3},
    {"weight": float("nan")},
    {"image": bytes(80)},
    {"image": b"short"},
    {"late": 1},
]


def write_records(path, odd=()):
    rng = np.random.default_rng(0)
    with Writer(path) as writer:
        for n in range(COUNT):
            record = {"image": rng.bytes(80), "height": 10, "width": 8, "weight": n % 2 / 2}
            record |= {"label": n % 3, "label_name": "abc"[n % 3] * (n % 3 + 1)}
            for first, step, change in odd:
                record |= change if n >= first and (n - first) % step == 0 else {}
            writer.write(record)
    return path


def everything(path):
    results = verify(path, deep=True, all_findings=True), verify(path, deep=True), inspect(path)
    return repr(list(map(dataclasses.asdict, results))), count(path, by="label").counts


@sweeps.examples(100, usual=30)
@given(
    st.lists(
        st.tuples(st.integers(0, COUNT), st.sampled_from([7, COUNT]), st.sampled_from(ODDITIES)),
        max_size=3,
    )
)
def test_both_ways_give_the_same(tmp_path_factory, odd):
    path = write_records(tmp_path_factory.mktemp("set") / "a.tfrecord", odd)
    by_block = everything(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfrec_cli.records.block._FEWEST_FOR_COLUMNS", COUNT + 1)
        assert by_block == everything(path)


def test_alike_records_are_checked_once_and_their_copies_are_still_found(monkeypatch):
    path = write_records("a.tfrecord", [(300, 6 * 40, {"image": bytes(80)})])
    checked, apply = [], ContentCheck.apply
    monkeypatch.setattr(ContentCheck, "apply", lambda *given: checked.append(1) or apply(*given))
    (found,) = verify(path, deep=True).findings
    assert (found.code, found.record, found.twin["record"]) == ("duplicate", 540, 300)
    assert len(checked) < COUNT / 10  # six kinds of record in each block
