import gzip
import random
import zlib
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import sweeps
from tests.helpers.common import problems, shards, tf_payloads, tfrec, write
from tfrec_cli.records.framing import frame
from tfrec_cli.records.salvage import IntactRecord, salvage

PAYLOADS = [b"first", b"the middle one", b"last"]
INNER = frame(b"inner one") + frame(b"inner two")


def rescued(data):
    found = salvage(memoryview(bytes(data)))
    return [
        bytes(data[one.start + 12 : one.end - 4]) for one in found if isinstance(one, IntactRecord)
    ]


def joined(payloads):
    return bytearray(b"".join(map(frame, payloads)))


@sweeps.examples(600)
@given(st.integers(0, 2**32))
def test_every_untouched_record_is_kept_and_none_is_invented(seed):
    chance = random.Random(seed)
    fills = [chance.randbytes, bytes, lambda size: b"\x05\0\0\0\0\0\0\0" * (size // 8)]
    payloads = [bytes([n]) + chance.choice(fills)(chance.randrange(120)) for n in range(12)]
    original = joined(payloads)
    data = bytearray(original)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data))
        size = min(chance.choice([1, 1, 4, 13, 60, 300]), len(data) - start)
        data[start : start + size] = chance.choice([chance.randbytes, bytes])(size)
    if chance.random() < 0.3:
        del data[chance.randrange(len(data)) :]
    spans = pairwise(accumulate((len(payload) + 16 for payload in payloads), initial=0))
    untouched = [p for p, (a, b) in zip(payloads, spans, strict=True) if data[a:b] == original[a:b]]
    kept = rescued(data)
    assert kept == [payload for payload in payloads if payload in kept]
    assert set(untouched) <= set(kept)


@sweeps.examples(300)
@given(st.integers(0, 2**32))
def test_bytes_lost_or_added_in_the_middle_cost_only_the_records_there(seed):
    chance = random.Random(seed)
    payloads = [chance.randbytes(chance.randrange(4, 120)) for _ in range(10)]
    payloads.append(bytes(500))  # a record that reaches past the end looks cut, and is not searched
    data = joined(payloads)
    start = chance.randrange(len(data) - 516)
    if chance.random() < 0.5:
        del data[start : start + chance.randrange(1, 200)]
    else:
        data[start:start] = chance.randbytes(chance.randrange(1, 200))
    kept = rescued(data)
    assert kept == [payload for payload in payloads if payload in kept]
    assert {payload for payload in payloads if frame(payload) in data} <= set(kept)


@pytest.mark.parametrize("payload", [INNER, b"before" + INNER, b"before" + INNER + b"after"])
def test_records_inside_a_payload_are_never_taken_whichever_byte_is_flipped(payload):
    payloads = [b"first", payload, b"last"]
    for position in range(len(joined(payloads))):
        data = joined(payloads)
        data[position] ^= 0x10
        kept = rescued(data)
        assert set(kept) <= set(payloads), position
        assert len(kept) >= 2


def test_a_wiped_header_is_rebuilt_from_the_payloads_checksum():
    data = joined([b"first", b"before" + INNER + b"after", b"last"])
    data[21:33] = bytes(12)
    assert rescued(data) == [b"first", b"before" + INNER + b"after", b"last"]


def test_a_cut_record_is_not_searched():
    assert rescued(joined([b"first", INNER + b"and more"])[:-7]) == [b"first"]


def test_the_records_around_an_overwritten_length_are_kept_and_the_loss_is_reported():
    data = joined(PAYLOADS)
    data[21:37] = b"\xff" * 16
    write("damaged.tfrecord", bytes(data))
    assert "--salvage" in tfrec("shard", "damaged.tfrecord", "-o", "out", code=1).stderr
    result = tfrec("shard", "damaged.tfrecord", "-o", "out", "--salvage")
    assert tf_payloads(shards("out")) == [b"first", b"last"]
    assert "bytes 21 to 51 are lost" in result.stderr
    assert [row["action"] for row in problems("out")] == ["lost", "scanned"]
    tfrec("verify", "out", "--strict")


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_damaged_compression_yields_its_readable_beginning(compress):
    payloads = [random.Random(number).randbytes(1000) for number in range(100)]
    data = compress(joined(payloads))
    tfrec("shard", write("cut", data[: len(data) // 2]), "-o", "half", "--salvage")
    assert tf_payloads(shards("half")) == payloads[:49]
    tfrec("shard", write("bad-sum", data[:-4] + b"1234"), "-o", "all", "--salvage")
    assert tf_payloads(shards("all")) == payloads
    assert [row["code"] for row in problems("all")] == ["bad-compression"]


def test_nothing_to_salvage_is_an_error():
    result = tfrec("shard", write("junk.tfrecord", b"junk" * 50), "-o", "out", "--salvage", code=1)
    assert "no records" in result.stderr
    assert not shards("out")
