"""One large shard gives the same results when it is divided among workers."""

import dataclasses

import numpy as np
import pytest

from tests.helpers.common import shards, tf_write
from tfrec_cli import convert, count, diff, shard, verify
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.dataset.finder import DatasetOptions, find_dataset
from tfrec_cli.pipeline.executors.running import make_executor
from tfrec_cli.pipeline.scan import scan

RECORDS = 3000


def large_shard(name, changed=()):
    rng = np.random.default_rng(0)
    records = (
        {"image": rng.bytes(1024), "height": 32, "width": 32, "filename": f"{n}.png"}
        | {"label": n % 3 + (n in changed)}
        | ({"late": 1.5} if n > 2500 else {})
        for n in range(RECORDS)
    )
    shard(tf_write(f"{name}.tfrecord", records), name)
    return name


def numbers_in(reader):
    return [n for block in reader.checked() for n in range(block.start.record, block.end.record)]


def test_the_spans_cover_the_shard_and_give_its_checksum():
    found = find_dataset(DatasetOptions(large_shard("set"))).shards
    with make_executor("local", 3) as executor:
        (scanned,) = scan(numbers_in, found, executor, Listener())
    assert len(scanned.results) == 3 and scanned.difference is None
    assert [n for _, numbers in scanned.results for n in numbers] == list(range(RECORDS))


def test_results_do_not_depend_on_the_division():
    old, new = large_shard("old"), large_shard("new", changed=(5, 2999))

    def results(workers):
        convert(old, out := f"out{workers}", map_class="1=0", workers=workers)
        found = verify(new, deep=True, workers=workers), diff(old, new, workers=workers)
        counts = count(new, by="label", where="filename~9", workers=workers).counts
        return list(map(dataclasses.asdict, found)), counts, shards(out)[0].read_bytes()

    assert results(1) == (divided := results(3))
    assert [one["new"]["record"] for one in divided[0][1]["examples"]] == [5, 2999]


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_damage_has_the_same_place(share):
    (path,) = shards(large_shard("set"))
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 1
    path.write_bytes(data)
    whole, divided = (verify("set", deep=True, workers=n).findings for n in (1, 3))
    assert whole == divided and whole[0].code.endswith("-crc")
