"""`Dataset`: records by their number."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.common import class_folders, contents, shards, tf_payloads, tf_write, write
from tests.helpers.reading import detection, jpeg, pixels, png
from tfrec_cli import Dataset, TfrecError, UsageError, Writer, batches, convert, read, shard

RANDOM = {"transforms": ["distorted-crop=0.5", "flip-left-right=0.5"], "resize": 16, "seed": 3}


@pytest.fixture
def numbers():
    """The numbers from 0 to 22 in records of unequal size, with an empty shard among them."""
    for index, run in enumerate((range(4), (), range(4, 23))):
        tf_write(f"n/data-0000{index}-of-00003.tfrecord", [{"n": n, "x": "x" * n} for n in run])
    return "n"


def printed(script, *arguments):
    """A fresh process can fork, which one that has TensorFlow cannot."""
    path = write("script.py", script)
    done = subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_records_come_by_their_number(numbers):
    before, dataset = contents(numbers), Dataset(numbers)
    assert len(dataset) == 23
    assert [record["n"] for record in dataset] == list(range(23))
    assert (dataset[-1]["n"], dataset[np.int32(4)]["x"]) == (22, b"xxxx")
    with pytest.raises(IndexError, match="no record 23 among 23"):
        dataset[23]
    assert list(Dataset(numbers, decode=False)) == list(read(numbers))
    assert list(Dataset(numbers, parse=False)) == tf_payloads(shards(numbers))
    assert contents(numbers) == before


@pytest.mark.parametrize("options", [{}, RANDOM], ids=["as stored", "random"])
def test_a_record_is_a_row_of_batches(options):
    mask, boxes = png(pixels()[..., 0] // 64), [(0.1, 0.2, 0.9, 0.8)]
    more = [{"score": 0.5, "mask": mask}, {"score": 1.5}] * 3
    for name in "ab":
        tf_write(f"set/{name}.tfrecord", [detection(n, boxes * n) | more[n] for n in range(6)])
    dataset = Dataset("set", **options)
    for epoch, batch in enumerate(batches("set", 12, epochs=2, **options)):
        dataset.set_epoch(epoch)
        for number, record in enumerate(dataset):
            assert record.keys() == batch.keys()
            for key, value in record.items():
                assert type(value) is type(batch[key][number]), key
                np.testing.assert_array_equal(value, batch[key][number], strict=True)
            assert record["image/encoded"].flags.writeable


def test_classes_splits_and_parts():
    convert({"train": class_folders("a"), "val": class_folders("b", each=1)}, "out", workers=1)
    dataset = Dataset("out", split="train")
    assert (len(dataset), dataset.classes) == (8, {"cat": 0, "dog": 1})
    parts = [Dataset("out", split="train", part=(rank, 3)) for rank in range(3)]
    assert [r["filename"] for part in parts for r in part] == [r["filename"] for r in dataset]
    with pytest.raises(TfrecError, match="has the splits train, val"):
        Dataset("out")
    assert len(Dataset("out", split=["train", "val"])) == 10
    shards("out", "val")[0].unlink()
    with pytest.raises(TfrecError, match='no split "val"'):
        Dataset("out", split=["train", "val"])
    convert("a", "two", shards=2, workers=1)
    shards("two")[0].unlink()
    with pytest.raises(TfrecError, match="not there"):
        Dataset("two")


def test_a_copy_works_from_another_folder_and_has_its_own_epoch(monkeypatch):
    dataset = Dataset(tf_write("a.tfrecord", [{"image": jpeg()}]), **RANDOM)
    dataset.set_epoch(2)
    copy, image = pickle.loads(pickle.dumps(dataset)), dataset[0]["image"]
    monkeypatch.chdir("/")
    dataset.set_epoch(3)
    assert np.array_equal(copy[0]["image"], image)
    assert not np.array_equal(dataset[0]["image"], image)


def test_it_holds_a_few_bytes_a_record():
    with Writer("a.tfrecord") as writer:
        for number in range(20_000):
            writer.write({"n": number})
    assert len(pickle.dumps(Dataset("a.tfrecord"))) < 5 * 20_000


def test_a_damaged_record_is_named_and_costs_only_itself(numbers):
    path, dataset = shards(numbers)[0], Dataset(numbers)
    path.write_bytes(path.read_bytes().replace(b"xxx", b"xyx"))
    with pytest.raises(TfrecError, match=r"00003.tfrecord: record 3 at byte \d+: the payload's"):
        dataset[3]
    assert dataset[2]["n"] == 2
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(TfrecError, match="the file has changed"):
        dataset[3]
    with pytest.raises(TfrecError, match="cut short"):
        Dataset(numbers)


def test_what_it_cannot_do_is_refused(numbers):
    with pytest.raises(TfrecError, match=r"compressed with gzip.*--compression none"):
        Dataset(tf_write("a.tfrecord", [{"n": 1}], "GZIP"))
    with pytest.raises(UsageError, match="resize would have no effect"):
        Dataset(numbers, decode=False, resize=8)
    with pytest.raises(UsageError, match="pipe"):
        Dataset("-")


def test_index_files_spare_the_skimming(numbers, monkeypatch):
    shard(numbers, "out", shards=2, index=True, workers=1)
    monkeypatch.setattr("tfrec_cli.loader.dataset.skimmed_offsets", None)
    assert [record["n"] for record in Dataset("out")] == list(range(23))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: "",
        lambda text: text[:-20],
        lambda text: text + "7\n",
        lambda text: text.replace(" ", " -"),
        lambda text: "no index",
        lambda text: next(Path("other/index").iterdir()).read_text(),
    ],
)
def test_an_index_that_does_not_fit_is_passed_over(numbers, spoil):
    shard(numbers, "out", shards=1, index=True, workers=1)
    shard(numbers, "other", shards=1, index=True, shuffle=True, workers=1)
    (index,) = Path("out/index").iterdir()
    index.write_text(spoil(index.read_text()))
    assert [record["n"] for record in Dataset("out")] == list(range(23))


def test_an_index_that_only_seems_to_fit_loses_no_record_silently(numbers):
    shard(numbers, "out", shards=1, index=True, workers=1)
    Path("out/manifest.json").unlink()
    (index,) = Path("out/index").iterdir()
    lines = [list(map(int, line.split())) for line in index.read_text().splitlines()]
    lines[2][1] += lines.pop(3)[1]
    index.write_text("".join(f"{offset} {size}\n" for offset, size in lines))
    with pytest.raises(TfrecError, match="its index is wrong"):
        list(Dataset("out"))
    with pytest.raises(TfrecError, match="does not fit its shard"):
        list(batches("out", 5, part=(0, 2)))


@pytest.mark.torch
def test_a_forked_rank_has_an_epoch_of_its_own_which_its_workers_follow():
    tf_write("a.tfrecord", [{"image": jpeg()}])
    script = """
import json, os, torch, tfrec_cli
dataset = tfrec_cli.Dataset("a.tfrecord", transforms="brightness=-0.5:0.5")
first = int(dataset[0]["image"].sum())
if not os.fork():
    loader = torch.utils.data.DataLoader(dataset, num_workers=1, persistent_workers=True)
    next(iter(loader)), dataset.set_epoch(1)
    loaded = next(iter(loader))["image"].sum().item()
    print(json.dumps(first != loaded == int(dataset[0]["image"].sum())))
else:
    os.wait()
    assert dataset[0]["image"].sum() == first
"""
    assert printed(script) is True


@pytest.mark.slow
def test_thousands_of_shards_need_few_open_files():
    os.mkdir("many")
    data = tf_write("a.tfrecord", [{"n": 1}, {"n": 2}]).read_bytes()
    for number in range(3000):
        Path(f"many/{number}.tfrecord").write_bytes(data)
    script = """
import resource, tfrec_cli
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
print(sum(int(record["n"]) for record in tfrec_cli.Dataset("many")))
"""
    assert printed(script) == 9000


TORCH = """
import json, sys, torch, tfrec_cli
from torch.utils.data import DataLoader, DistributedSampler

def epochs(dataset, rank):
    sampler = DistributedSampler(dataset, num_replicas=2, rank=rank)
    loader = DataLoader(
        dataset, 2, sampler=sampler, num_workers=2, persistent_workers=True,
        multiprocessing_context=sys.argv[1],
    )
    for epoch in range(2):
        sampler.set_epoch(epoch), dataset.set_epoch(epoch)
        yield [[int(n), image.tolist()] for b in loader for n, image in zip(b["n"], b["image"])]

if __name__ == "__main__":
    dataset = tfrec_cli.Dataset("a.tfrecord", **json.loads(sys.argv[2]))
    print(json.dumps([list(epochs(dataset, rank)) for rank in range(2)]))
"""


@pytest.mark.torch
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_two_ranks_of_two_workers_get_each_record_once_in_each_epoch(start):
    tf_write("a.tfrecord", [{"image": jpeg(n), "n": n} for n in range(8)])
    ranks = printed(TORCH, start, json.dumps(RANDOM))
    for epoch, batch in enumerate(batches("a.tfrecord", 8, epochs=2, **RANDOM)):
        found = sorted(ranks[0][epoch] + ranks[1][epoch])
        assert found == [[n, image.tolist()] for n, image in enumerate(batch["image"])]


@pytest.mark.torch
def test_detection_records_pass_through_torch_and_grain():
    tf_write("a.tfrecord", [detection(n, [(0.25, 0.25, 0.5, 0.5)] * n) for n in range(6)])
    script = """
import json, warnings, grain, torch, tfrec_cli

def boxes(batches):
    return sorted(r["image/object/bbox/xmin"].tolist() for batch in batches for r in batch)

if __name__ == "__main__":
    dataset = tfrec_cli.Dataset("a.tfrecord", transforms="flip-left-right")
    loader = torch.utils.data.DataLoader(dataset, 4, True, num_workers=2, collate_fn=list)
    mapped = grain.MapDataset.source(dataset).shuffle(0).batch(4, batch_fn=list)
    sampler = grain.samplers.IndexSampler(len(dataset), shuffle=True, num_epochs=1, seed=0)
    workers = grain.DataLoader(data_source=dataset, sampler=sampler, worker_count=2)
    from absl import flags
    flags.FLAGS.mark_as_parsed()
    print(json.dumps([boxes(loader), boxes(mapped.to_iter_dataset()), boxes([workers])]))
"""
    assert printed(script) == [[[0.5] * n for n in range(6)]] * 3
