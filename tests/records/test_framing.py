import io
import random
import struct
import subprocess
import sys
import tracemalloc
import zlib

import pytest
from crcmod.predefined import mkPredefinedCrcFun
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import tensorflow, tf_payloads, tf_write, write
from tfrec_cli.core.errors import Damage
from tfrec_cli.records import crc
from tfrec_cli.records.framing import frame, header_for
from tfrec_cli.records.reader import BLOCK_SIZE, checked, read_blocks

LIMIT = 1 << 29
PAYLOADS = st.lists(st.binary(max_size=80), max_size=12)


class Trickle:
    """A stream that gives a few bytes at a time, as a pipe may."""

    def __init__(self, data, step):
        self._stream, self._step = io.BytesIO(data), step

    def read(self, size):
        return self._stream.read(min(size, self._step))


def read_all(stream, limit=LIMIT):
    return [p for block in checked(read_blocks(stream, limit)) for p in block.payloads()]


@pytest.mark.parametrize(
    ("payload", "record"),
    [
        (b"", "0000000000000000 29039807 d8ea82a2"),
        (b"hello", "0500000000000000 eab2043e 68656c6c6f bb1f1c19"),
        (b"123456789", "0900000000000000 37f97139 313233343536373839 e5b08ac7"),
    ],
)
def test_frames_equal_tensorflows_known_bytes(payload, record):
    assert frame(payload) == bytes.fromhex(record)


@given(st.binary(max_size=3000))
def test_hardware_crc_equals_crcmod(data):
    assert crc.crc32c(data) == mkPredefinedCrcFun("crc-32c")(data)


def test_crcmod_stands_in_where_fastcrc_has_no_wheel():
    path = tf_write("a.tfrecord", [b"hello", b"", b"x" * 5000])
    script = (
        "import sys; sys.modules['fastcrc'] = None; import tfrec_cli\n"
        f"assert tfrec_cli.verify({str(path)!r}).records == 3\n"
        f"tfrec_cli.shard({str(path)!r}, 'out'); assert tfrec_cli.verify('out').ok\n"
        "assert 'crcmod' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@given(st.binary(max_size=200), st.binary(max_size=70_000))
def test_checksums_of_pieces_join(first, second):
    whole, size = first + second, len(second)
    for function, polynomial in (
        (crc.crc32c, crc.CRC32C_POLYNOMIAL),
        (zlib.crc32, crc.CRC32_POLYNOMIAL),
    ):
        assert crc.join_crcs(function(first), function(second), size, polynomial) == function(whole)
    assert crc.join_adlers(zlib.adler32(first), zlib.adler32(second), size) == zlib.adler32(whole)


def test_tensorflow_and_tfrec_write_the_same_bytes_across_block_edges():
    chance = random.Random(1)
    sizes = [
        0,
        1,
        BLOCK_SIZE - 40,
        5,
        3 * BLOCK_SIZE,
        *(chance.randrange(90_000) for _ in range(40)),
    ]
    payloads = [chance.randbytes(size) for size in sizes]
    theirs = tf_write("theirs", payloads).read_bytes()
    ours = write("ours", b"".join(map(frame, payloads)))
    assert ours.read_bytes() == theirs
    assert tf_payloads(ours) == read_all(io.BytesIO(theirs)) == payloads
    assert sum(b.records for b in read_blocks(io.BytesIO(theirs), LIMIT, skim=True)) == len(sizes)


@given(PAYLOADS, st.integers(1, 50))
def test_short_reads_change_nothing(payloads, step):
    assert read_all(Trickle(b"".join(map(frame, payloads)), step)) == payloads


@given(
    PAYLOADS,
    st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=14)), max_size=3),
    st.integers(0, 2000),
)
def test_damaged_bytes_give_true_records_and_then_only_damage(payloads, edits, cut):
    data = bytearray(b"".join(map(frame, payloads)))
    for position, patch in edits:
        data[position : position + len(patch)] = patch
    delivered = []
    try:
        for block in checked(read_blocks(io.BytesIO(data[:cut]), LIMIT)):
            delivered += block.payloads()
    except Damage as damage:
        assert damage.record == len(delivered)
        assert damage.offset == sum(len(payload) + 16 for payload in delivered)
    assert delivered == payloads[: len(delivered)]


@pytest.mark.parametrize("missing", [1, 4, 5, 30_000, 100_003])
def test_a_cut_is_noticed_when_payloads_are_jumped_over(missing):
    data = frame(bytes(BLOCK_SIZE)) + frame(bytes(100_000)) * 2
    with pytest.raises(Damage, match=f"{100_016 - missing:,} of the record's 100,016") as caught:
        list(read_blocks(io.BytesIO(data[:-missing]), LIMIT, skim=True))
    assert (caught.value.code, caught.value.record) == ("truncated", 2)


@pytest.mark.parametrize(("length", "code"), [(2**60, "record-too-large"), (LIMIT, "truncated")])
def test_a_length_field_allocates_nothing(length, code):
    stream = io.BytesIO(header_for(length) + b"short")
    tracemalloc.start()
    with pytest.raises(Damage) as caught:
        read_all(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert caught.value.code == code
    assert peak < 4 * BLOCK_SIZE


def test_a_length_is_not_believed_before_its_checksum():
    data = frame(b"first") + struct.pack("<Q", 2**40) + frame(b"second")[8:]
    with pytest.raises(Damage, match="length's checksum") as caught:
        read_all(io.BytesIO(data))
    assert (caught.value.record, caught.value.offset) == (1, 21)


def test_the_referee_reads_and_refuses_as_tf_data_does():
    tf, data = tensorflow(), frame(b"a") + frame(b"") + frame(b"b\0")
    paths = [str(write("a.tfrecord", data)), str(write("empty.tfrecord", b""))] * 2
    assert tf_payloads(paths) == [one.numpy() for one in tf.data.TFRecordDataset(paths)]
    for damaged in (data[:-1], data.replace(b"b\0", b"c\0")):
        with pytest.raises(tf.errors.DataLossError):
            tf_payloads(write("damaged.tfrecord", damaged))
